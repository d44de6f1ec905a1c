"""Joins a video's alarms over time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from unpatch.detector.findings import Box, Finding, Region

FEWEST_FRAMES = 3
LONGEST_GAP = 0.5  # seconds
_GAP_FRAMES = 2  # A time-lapse's neighbouring frames are joined however far apart they are.


@dataclass(frozen=True)
class Event:
    """A patch that stayed in view. Times are in seconds."""

    start: float
    end: float
    first_frame: int
    last_frame: int
    frames: int
    """How many frames it was found in."""
    score: float
    box: Box
    """Where it was in the frame with that highest score."""


class EventTracker:
    """Takes one video's findings in order. An alarm counts once it has recurred near the same place."""

    def __init__(self) -> None:
        self._open: list[tuple[Event, Box]] = []
        self._closed: list[Event] = []
        self._frames = 0

    def add(self, finding: Finding) -> None:
        frame = self._frames if finding.frame is None else finding.frame
        time = finding.time or 0.0
        self._frames += 1
        for track in list(self._open):
            event, missed = track[0], frame - track[0].last_frame
            if missed > _GAP_FRAMES and (finding.time is None or time - event.end > LONGEST_GAP):
                self._open.remove(track)
                self._closed += [event] * (event.frames >= FEWEST_FRAMES)
        for region in finding.regions:
            self._extend(region, frame, time)

    @property
    def events(self) -> list[Event]:
        """Those so far, by their start."""
        going_on = [event for event, _ in self._open if event.frames >= min(FEWEST_FRAMES, self._frames)]
        return sorted(self._closed + going_on, key=lambda event: event.first_frame)

    def _extend(self, region: Region, frame: int, time: float) -> None:
        for index, (event, latest) in enumerate(self._open):
            if _near(latest, region.box):
                event = replace(event, end=time, last_frame=frame, frames=event.frames + (frame > event.last_frame))
                if region.score > event.score:
                    event = replace(event, score=region.score, box=region.box)
                self._open[index] = event, region.box
                return
        self._open.append((Event(time, time, frame, frame, 1, region.score, region.box), region.box))


def find_events(findings: Iterable[Finding]) -> list[Event]:
    tracker = EventTracker()
    for finding in findings:
        tracker.add(finding)
    return tracker.events


def _near(one: Box, other: Box) -> bool:
    """Within half a patch's width of touching, which allows for fast movement."""
    reach = max(one[2] - one[0], one[3] - one[1]) / 2
    return all(one[axis] - reach < other[axis + 2] and other[axis] - reach < one[axis + 2] for axis in (0, 1))
