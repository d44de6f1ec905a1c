"""The errors that users see."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

_OPENCV_NO_MEMORY = -4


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


class RecallLossError(UnpatchError):
    """A changed detector would miss many patches that it found before."""


@contextmanager
def naming_the_cause(subject: object = None) -> Iterator[None]:
    """Turns a full disk and a lack of memory into errors of their own, and puts `subject` before any of ours."""
    prefix = "" if subject is None else f"{subject}: "
    try:
        yield
    except UnpatchError as error:
        if str(error).startswith(prefix):
            raise
        raise type(error)(f"{prefix}{error}") from error
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "code", None) == _OPENCV_NO_MEMORY:
            raise OutOfMemoryError(f"{prefix}there is not enough memory for the picture") from error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFullError(f"{prefix}the disk is full") from error
        raise


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the imports of an optional extra, so that a missing one gets a line that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
        if not [name for name in modules if "importlib" not in name][-1].startswith("unpatch."):
            raise  # It was someone else's import, such as the user's own.
        raise UnpatchError(
            f"{error.name} is not installed. In unpatch's source folder, run: pip install '.[{extra}]'"
        ) from error
