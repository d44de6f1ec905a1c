"""Delivers alerts to one receiver, in order, however long that is down."""

import logging
import threading
from collections import deque

from unpatch.watching.alerts import Alert, Receiver

MOST_WAITING = 10_000
FIRST_WAIT = 0.25  # seconds before another try. Each failure doubles it.
LONGEST_WAIT = 4.0

_LOG = logging.getLogger(__name__)


class Outbox:
    def __init__(self, receiver: Receiver, most_waiting: int = MOST_WAITING) -> None:
        self._receiver = receiver
        self._name = getattr(receiver, "__name__", None) or str(receiver)
        self._waiting: deque[Alert] = deque(maxlen=most_waiting)
        self._sending = False
        self._dropped = 0
        self._changed = threading.Condition()
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="unpatch outbox", daemon=True).start()

    def put(self, alert: Alert) -> None:
        """Never waits. When the outbox is full, the oldest alert makes room."""
        with self._changed:
            self._dropped += len(self._waiting) == self._waiting.maxlen
            self._waiting.append(alert)
            self._changed.notify_all()

    def close(self, timeout: float) -> int:
        """Waits that long for the rest to be delivered. Returns how many alerts never were."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._waiting or self._sending), timeout)
            self._closed.set()
            self._changed.notify_all()
            lost = self._dropped + len(self._waiting) + self._sending
        if lost:
            _LOG.warning("%s never got %d alerts", self._name, lost)
        return lost

    def _run(self) -> None:
        while True:
            with self._changed:
                self._sending = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting or self._closed.is_set())
                if self._closed.is_set():
                    return
                alert = self._waiting.popleft()
                self._sending = True
            self._deliver(alert)

    def _deliver(self, alert: Alert) -> None:
        wait = FIRST_WAIT
        while not self._closed.is_set():
            try:
                self._receiver(dict(alert))
            except Exception as error:
                if wait == FIRST_WAIT:
                    _LOG.warning("%s is down, and its alerts are kept: %s", self._name, error)
                self._closed.wait(wait)
                wait = min(2 * wait, LONGEST_WAIT)
            else:
                if wait > FIRST_WAIT:
                    dropped = f"; {self._dropped} alerts did not fit so far" if self._dropped else ""
                    _LOG.warning("%s is back%s", self._name, dropped)
                return
