"""From one camera's frames to the start and end of each patch's stay."""

import math
from dataclasses import dataclass, replace

from unpatch.detector import Scanner
from unpatch.detector.remembering import SceneScanner
from unpatch.media import Picture
from unpatch.scanning.following import EventRules, Follower, Sighting
from unpatch.watching.alerts import Alert, Episode
from unpatch.watching.cameras import Camera
from unpatch.watching.snapshots import Snapshots

CLEAR_SECONDS = 0.4  # for which a patch must be flagged
FAINT_SECONDS = 2.0  # for which a faint one must stay in view
FAINT_RATE = 3  # A faint patch is one that would be flagged at this many times the false-alarm rate.
LINGER = 3.0  # seconds


@dataclass
class _Stay:
    best_frame: Picture
    best_score: float
    episode: Episode | None = None
    """Once it has been announced."""
    saved_frame: Picture | None = None
    snapshot: str | None = None


class PatchAlerts:
    def __init__(self, camera: Camera, scanner: Scanner, snapshots: Snapshots | None) -> None:
        self._name = camera.name
        self._snapshots = snapshots
        self._scanner = SceneScanner(scanner.on_one_thread().graph, scanner.info.more_sensitive(FAINT_RATE))
        self._follower = Follower(
            EventRules(
                fewest_frames=math.ceil(CLEAR_SECONDS * camera.rate),
                linger=LINGER,
                faint_score=scanner.threshold,
                faint_frames=max(2, round(FAINT_SECONDS * camera.rate)),
            )
        )
        self._stays: dict[Sighting, _Stay] = {}

    def add(self, frame: Picture, watched: Picture, arrival: float) -> list[Alert]:
        """`watched` is the frame without its ignored zones."""
        finding = replace(self._scanner.scan(watched), time=arrival)
        alerts = self._end(self._follower.add(finding))
        for sighting in self._follower.open:
            stay = self._stays.setdefault(sighting, _Stay(frame, sighting.event.score))
            if sighting.event.score > stay.best_score:
                stay.best_frame = frame
                stay.best_score = sighting.event.score
            if sighting.is_event and not stay.episode:
                stay.episode = Episode("patch", self._name, sighting.event.start)
                alerts.append(stay.episode.start(**self._details(sighting, stay)))
        return alerts

    def end_all(self, reason: str) -> list[Alert]:
        over = self._follower.open
        self._follower.open = []
        return self._end(over, reason=reason)

    def _end(self, sightings: list[Sighting], **details: object) -> list[Alert]:
        stays = [(sighting, self._stays.pop(sighting)) for sighting in sightings]
        return [
            stay.episode.end(sighting.event.end, **self._details(sighting, stay), **details)
            for sighting, stay in stays
            if stay.episode
        ]

    def _details(self, sighting: Sighting, stay: _Stay) -> dict[str, object]:
        if self._snapshots and stay.episode and stay.saved_frame is not stay.best_frame:
            stay.snapshot = self._snapshots.save(stay.best_frame, stay.episode) or stay.snapshot
            stay.saved_frame = stay.best_frame
        height, width = stay.best_frame.shape[:2]
        event = sighting.event
        return {
            "score": round(event.score, 6),
            "box": list(event.box),
            "width": width,
            "height": height,
            "frames": event.frames,
            "snapshot": stay.snapshot,
        }
