"""Watches all cameras at once."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

from unpatch.detector import Scanner
from unpatch.errors import UnpatchError
from unpatch.media.video import import_av
from unpatch.watching.alerts import Alert, Receiver
from unpatch.watching.cameras import Camera
from unpatch.watching.feed import Feed
from unpatch.watching.health import Health
from unpatch.watching.outbox import Outbox
from unpatch.watching.patch_alerts import PatchAlerts
from unpatch.watching.snapshots import Snapshots

LAST_DELIVERY = 5.0  # seconds that receivers get once the watcher stops
_POLL = 0.25  # seconds between checks on a camera that gives no frame


@dataclass
class Watched:
    """How a watch went."""

    frames: Counter[str] = field(default_factory=Counter)
    """How many were scanned, for each camera."""
    undelivered: int = 0
    """Alerts that a receiver never got."""


def watch(
    cameras: Sequence[Camera],
    receivers: Iterable[Receiver],
    scanner: Scanner | None = None,
    snapshots: Snapshots | None = None,
    stop: threading.Event | None = None,
) -> Watched:
    """Watches cameras until `stop` is set, or Ctrl-C.

    Args:
        cameras: each with a name of its own.
        receivers: each is called with an alert when a patch or a camera's fault starts or ends.
        scanner: decides the detector and the cores.
        snapshots: where each event's best frame is saved.
        stop: ends the watch, from another thread.

    Returns:
        The frames scanned, and the alerts that were never delivered.

    Raises:
        UnpatchError: if there is no camera, or two share a name. A camera's own faults are alerts.
    """
    import_av()
    if not cameras or len({camera.name for camera in cameras}) < len(cameras):
        raise UnpatchError("give at least one camera, and each a name of its own")
    scanner = scanner or Scanner()
    outboxes = [Outbox(receiver) for receiver in receivers]

    def send(alerts: list[Alert]) -> None:
        for alert in alerts:
            for outbox in outboxes:
                outbox.put(alert)

    job = _Job(scanner, threading.Semaphore(scanner.workers), snapshots, send, stop or threading.Event(), Watched())
    scanner.on_one_thread()  # Loaded here, and so only once.
    with ThreadPoolExecutor(len(cameras), "unpatch camera") as pool:
        running = [pool.submit(_watch_camera, job, camera) for camera in cameras]
        with suppress(KeyboardInterrupt):
            while not wait(running, _POLL, FIRST_EXCEPTION).done:  # On Windows an endless wait is deaf to Ctrl-C.
                pass
        job.stop.set()
    deadline = monotonic() + LAST_DELIVERY
    job.watched.undelivered = sum(outbox.close(max(0, deadline - monotonic())) for outbox in outboxes)
    for camera_thread in running:
        camera_thread.result()
    return job.watched


@dataclass(frozen=True)
class _Job:
    scanner: Scanner
    cores: threading.Semaphore
    snapshots: Snapshots | None
    send: Callable[[list[Alert]], None]
    stop: threading.Event
    watched: Watched


def _watch_camera(job: _Job, camera: Camera) -> None:
    feed = Feed(camera.url, job.scanner.limits, job.stop)
    threading.Thread(target=feed.run, name="unpatch feed", daemon=True).start()
    patches = PatchAlerts(camera, job.scanner, job.snapshots)
    health = Health(camera, feed, monotonic())
    period = 1 / camera.rate
    due = monotonic()
    while not job.stop.wait(min(due - monotonic(), _POLL)):
        if monotonic() >= due and feed.has_a_frame(_POLL):
            start = monotonic()
            # A frame that is a little late does not put the next one off.
            due = max(due, start - period / 2) + period
            with job.cores:
                frame = feed.take()  # Only now, since a newer one may have come meanwhile.
                picture = frame.picture()
                watched = camera.without_ignored(picture)
                job.send(patches.add(picture, watched, frame.arrival))
            health.note_scan(watched, start, monotonic())
            job.watched.frames[camera.name] += 1
        job.send(health.alerts(monotonic()))
        if health.is_lost:
            job.send(patches.end_all("the camera was lost"))
    job.send(patches.end_all("the watcher stopped") + health.alerts(monotonic(), stopping=True))
