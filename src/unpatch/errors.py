"""The error that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnpatchError(ValueError):
    """Something that the caller can put right. The message names the cause."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the imports of an optional extra, so that a missing one gets a line that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnpatchError(
            f"{error.name} is not installed. In unpatch's source folder, run: pip install '.[{extra}]'"
        ) from error
