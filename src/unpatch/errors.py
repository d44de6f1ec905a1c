"""The errors that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnpatchError(ValueError):
    """Something that the caller can put right. The message names the cause."""


class DamagedFileError(UnpatchError):
    """A picture, video or detector that is empty, cut short or corrupt."""


class UnsupportedFileError(UnpatchError):
    """A file that is no picture or video, or is one in a format that cannot be read."""


class TooLargeError(UnpatchError):
    """An input past a stated limit."""


class DiskFullError(UnpatchError):
    """There is no room for an output."""


class OutOfMemoryError(UnpatchError):
    """An input within the limits needed more memory than there is."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the imports of an optional extra, so that a missing one gets a line that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnpatchError(
            f"{error.name} is not installed. In unpatch's source folder, run: pip install '.[{extra}]'"
        ) from error
