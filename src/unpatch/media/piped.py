"""A picture on standard input, which commands name as `-`."""

import sys

from unpatch.errors import TooLargeError, UnpatchError

STANDARD_INPUT = "-"
_LARGEST = 1 << 30  # bytes


class Piped(str):
    """Its name, which carries its bytes along."""

    content: bytes


def read_standard_input() -> Piped:
    if sys.stdin.isatty():
        raise UnpatchError("- means a picture on standard input, and that is a terminal")
    piped = Piped(STANDARD_INPUT)
    piped.content = sys.stdin.buffer.read(_LARGEST + 1)
    if len(piped.content) > _LARGEST:
        raise TooLargeError(f"standard input is over the limit of {_LARGEST >> 30} GB")
    return piped
