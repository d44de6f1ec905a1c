"""Each way to refuse a request, and its status."""

from unpatch.errors import OutOfMemoryError, TooLargeError, UnpatchError, UnsupportedFileError


class UnauthorisedError(UnpatchError):
    """The token is missing or wrong."""


class BusyError(UnpatchError):
    """There is no room to wait."""


class OutOfTimeError(UnpatchError):
    """The request's time is up."""


MEANINGS = {
    401: "The token is missing or wrong",
    413: "The body, its pixels or its frames are over the limit",
    415: "The body is not a picture in a known format",
    422: "The picture is empty or damaged, or the request is malformed",
    429: "The queue is full; try again",
    503: "The request ran out of time or memory; try again",
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_STATUSES = {
    UnauthorisedError: 401,
    TooLargeError: 413,
    UnsupportedFileError: 415,
    BusyError: 429,
    OutOfTimeError: 503,
    OutOfMemoryError: 503,
}


def status_of(error: UnpatchError) -> int:
    return _STATUSES.get(type(error), 422)
