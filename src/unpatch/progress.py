"""How long jobs say how far they are, without printing anything themselves."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with the stage's name, the units done, and their total where it is known."""


def silent(stage: str, done: int, total: int | None) -> None:
    """The default `Progress`."""
