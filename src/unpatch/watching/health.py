"""Notices when a camera is not really being watched."""

import zlib
from collections import deque

import numpy as np

from unpatch.media import Picture
from unpatch.watching.alerts import Alert, Episode
from unpatch.watching.cameras import Camera
from unpatch.watching.feed import SILENCE, Feed

BEHIND_SHARE = 0.5  # Scanning is behind when it takes so long that less than this share of the rate can be kept.
RECOVERY = 10.0  # seconds for which it must keep up again
_LONGEST_START = 15.0  # seconds. A camera may be slow to give its first key frame.
_SCANS_AVERAGED = 10
_PICTURES_REMEMBERED = 256  # A still that is encoded over and over cycles through a few pictures.
_ROW_STEP = 8


class Health:
    """Times are by `time.monotonic`."""

    def __init__(self, camera: Camera, feed: Feed, now: float) -> None:
        self._camera = camera
        self._feed = feed
        self._started = now
        self._frame_at: float | None = None
        self._new_picture_at = now
        self._slow_at: float | None = None
        self._pictures: deque[int] = deque(maxlen=_PICTURES_REMEMBERED)
        self._scan_seconds: deque[float] = deque([0] * _SCANS_AVERAGED, _SCANS_AVERAGED)
        self._faults: dict[str, Episode] = {}

    @property
    def is_lost(self) -> bool:
        return "lost" in self._faults

    def note_scan(self, picture: Picture, start: float, end: float) -> None:
        checksum = zlib.crc32(np.ascontiguousarray(picture[::_ROW_STEP]).data)
        if checksum not in self._pictures:
            self._pictures.append(checksum)
            self._new_picture_at = start
        self._frame_at = end
        self._scan_seconds.append(end - start)
        if np.mean(self._scan_seconds) * self._camera.rate * BEHIND_SHARE > 1:
            self._slow_at = end

    def alerts(self, now: float, stopping: bool = False) -> list[Alert]:
        """For the faults that have started or ended since the last call."""
        faults = {} if stopping else self._current_faults(now)
        ended = [kind for kind in self._faults if kind not in faults]
        details = {"reason": "the watcher stopped"} if stopping else {}
        alerts = [self._faults.pop(kind).end(now, **details) for kind in ended]
        for kind, (since, reason) in faults.items():
            if kind not in self._faults:
                self._faults[kind] = Episode(kind, self._camera.name, since)
                alerts.append(self._faults[kind].start(reason=reason))
        return alerts

    def _current_faults(self, now: float) -> dict[str, tuple[float, str]]:
        """When each began, and why."""
        faults = {}
        last_seen = self._frame_at or self._started
        patience = _LONGEST_START if self._frame_at is None else SILENCE + 1 / self._camera.rate
        if self._feed.error or now - last_seen > patience:
            faults["lost"] = last_seen, self._feed.error or "no frame comes"
        elif 0 < self._camera.frozen_after < last_seen - self._new_picture_at:
            faults["frozen"] = self._new_picture_at, "its frames show nothing new, not even noise"
        if self._slow_at and now - self._slow_at < RECOVERY:
            faults["behind"] = self._slow_at, "scanning cannot keep half of the rate"
        elif self._feed.dropped_backlog_at and now - self._feed.dropped_backlog_at < 2 * RECOVERY:
            faults["behind"] = self._feed.dropped_backlog_at, "its frames come more and more late"
        return faults
