"""How long jobs say how far they are, without printing anything themselves."""

from collections.abc import Callable, Iterable, Iterator

type Progress = Callable[[str, int, int | None], None]
"""Called with the stage's name, the units done, and their total where it is known."""


def silent(stage: str, done: int, total: int | None) -> None:
    """The default `Progress`."""


def counted[Item](items: Iterable[Item], progress: Progress, stage: str, total: int | None = None) -> Iterator[Item]:
    """The items, each reported once the caller has dealt with it."""
    for done, item in enumerate(items, 1):
        yield item
        progress(stage, done, total)
