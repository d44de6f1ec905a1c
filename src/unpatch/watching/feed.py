"""Keeps a camera connected, and holds its newest frame."""

import threading
from contextlib import closing
from time import monotonic

from unpatch.errors import UnpatchError
from unpatch.media import Limits
from unpatch.media.live import LiveFrame, read_live
from unpatch.scanning.batch import cause_of

SILENCE = 5.0  # seconds without a frame, after which a camera is lost
FIRST_WAIT = 0.5  # seconds before a new connection. Each failure doubles it.
LONGEST_WAIT = 8.0
LONGEST_BACKLOG = 3.0  # seconds
_CLOCK_DRIFT = 0.02  # Cameras' clocks run slow by up to this share.
_CLOCK_RESET = 1.0  # A stamp that goes back by more seconds than this starts a new clock.


class Feed:
    def __init__(self, url: str, limits: Limits, stop: threading.Event) -> None:
        self.error: str | None = None
        """Why the latest connection ended, until a frame comes again."""
        self.dropped_backlog_at: float | None = None
        self._url = url
        self._limits = limits
        self._stop = stop
        self._newest: LiveFrame | None = None
        self._arrived = threading.Condition()

    def has_a_frame(self, timeout: float) -> bool:
        """Whether one that has not been taken is there, or comes in time."""
        with self._arrived:
            return self._arrived.wait_for(lambda: self._newest is not None, timeout)

    def take(self) -> LiveFrame:
        with self._arrived:
            frame = self._newest
            self._newest = None
        assert frame
        return frame

    def run(self) -> None:
        wait = FIRST_WAIT
        while not self._stop.is_set():
            opened = monotonic()
            try:
                self._read()
            except UnpatchError as error:
                self.error = cause_of(error, self._url)
            except Exception as error:  # Whatever a camera sends, it is tried again. The text might hold its address.
                self.error = f"the stream cannot be read ({type(error).__name__})"
            if monotonic() - opened > SILENCE + LONGEST_WAIT:
                wait = FIRST_WAIT
            self._stop.wait(wait)
            wait = min(2 * wait, LONGEST_WAIT)

    def _read(self) -> None:
        backlog = Backlog()
        with closing(read_live(self._url, self._limits, SILENCE)) as frames:
            for frame in frames:
                if self._stop.is_set():
                    return
                if backlog.seconds(frame) > LONGEST_BACKLOG:  # Only a new connection is rid of it.
                    self.dropped_backlog_at = frame.arrival
                    return
                with self._arrived:
                    self.error = None
                    self._newest = frame
                    self._arrived.notify()
        raise UnpatchError("the stream ended")


class Backlog:
    """How much later a frame comes, by its own stamp, than the promptest one did."""

    def __init__(self) -> None:
        self._latest: LiveFrame | None = None
        self._seconds = 0.0

    def seconds(self, frame: LiveFrame) -> float:
        earlier = self._latest
        self._latest = frame
        if earlier is None or earlier.stamp is None or frame.stamp is None:
            return self._seconds
        if frame.stamp < earlier.stamp - _CLOCK_RESET:
            return self._seconds
        waited = (frame.arrival - earlier.arrival) * (1 - _CLOCK_DRIFT)
        self._seconds = max(0, self._seconds + waited - (frame.stamp - earlier.stamp))
        return self._seconds
