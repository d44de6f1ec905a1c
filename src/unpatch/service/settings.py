"""What the service takes on, and from whom."""

from dataclasses import dataclass, field

from unpatch import defaults
from unpatch.errors import UnpatchError

_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Settings:
    """What the service takes on, and from whom.

    Raises:
        UnpatchError: if the token is too short, or a limit is not positive.
    """

    token: str | None = field(default=None, repr=False)
    """If given, each request but those for `/health` and `/openapi.json` must bear it."""
    max_body_mb: float = defaults.MAX_BODY_MB
    queue: int = defaults.QUEUE
    """How many pictures may wait for a core."""
    timeout: float = defaults.TIMEOUT
    """Seconds from a request's first byte to its answer."""

    def __post_init__(self) -> None:
        if self.token is not None and (len(self.token) < _SHORTEST_TOKEN or not _is_one_word(self.token)):
            raise UnpatchError(f"the token must have at least {_SHORTEST_TOKEN} ASCII characters, and no spaces")
        if not (0 < self.max_body_mb < float("inf") and 0 < self.timeout < float("inf") and self.queue >= 0):
            raise UnpatchError("the body limit and the timeout must be above 0, and the queue at least 0")

    @property
    def max_body(self) -> int:
        """In bytes."""
        return round(self.max_body_mb * 1e6)


def _is_one_word(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text
