"""Each event's best frame, in a folder of bounded size."""

import logging
import os
import re
import threading
from pathlib import Path

from unpatch import defaults
from unpatch.errors import UnpatchError
from unpatch.media import Picture
from unpatch.media.saving import encode_jpeg
from unpatch.storage.writing import write_bytes
from unpatch.watching.alerts import Episode

_QUALITY = 92
_LONGEST_NAME = 40  # characters of a camera's
_OURS = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{12}-[\w-]*\.jpg")

_LOG = logging.getLogger(__name__)


class Snapshots:
    """Keeps each event's best frame.

    Args:
        folder: for the pictures. Other files in it are never touched.
        max_mb: past this the oldest are deleted, those of earlier runs included.

    Raises:
        UnpatchError: if the room is not positive.
    """

    def __init__(self, folder: str | os.PathLike[str], max_mb: float = defaults.SNAPSHOTS_MB) -> None:
        if not max_mb > 0:
            raise UnpatchError(f"the room for snapshots must be above 0 MB, not {max_mb}")
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._room = max_mb * 1e6
        earlier = sorted(path for path in self.folder.iterdir() if _OURS.fullmatch(path.name))
        self._sizes = {path: path.stat().st_size for path in earlier}
        self._lock = threading.Lock()

    def save(self, picture: Picture, episode: Episode) -> str | None:
        """Returns its path, or None if it could not be saved. That must not hold an alert back."""
        camera = re.sub(r"[^\w-]+", "_", episode.camera)[:_LONGEST_NAME]
        path = self.folder / f"{episode.id}-{camera}.jpg"
        content = encode_jpeg(picture, _QUALITY)
        try:
            with self._lock:
                self._make_room(path, len(content))
                write_bytes(path, content)
                self._sizes[path] = len(content)
        except (OSError, UnpatchError) as error:
            _LOG.warning("a snapshot could not be saved: %s", error)
            return None
        return str(path)

    def _make_room(self, path: Path, size: int) -> None:
        if size > self._room:
            raise UnpatchError("it is larger than the room for all of them")
        excess = sum(self._sizes.values()) - self._sizes.get(path, 0) + size - self._room
        while excess > 0:
            oldest = next(other for other in self._sizes if other != path)
            oldest.unlink(missing_ok=True)
            excess -= self._sizes.pop(oldest)
