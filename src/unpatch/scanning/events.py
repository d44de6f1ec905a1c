"""Joins a video's alarms over time."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from unpatch.detector.findings import Box, Finding, Region

FEWEST_FRAMES = 3
LONG_HELD = 0.5  # A single frame that is shown for this many seconds makes an event too.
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
    track: int | None = None
    """Which picture track, in a video that has several."""


@dataclass
class _Sighting:
    """Alarms that are taken for one patch."""

    event: Event
    latest_box: Box
    long_held: bool = False

    @property
    def is_event(self) -> bool:
        return self.long_held or self.event.frames >= FEWEST_FRAMES

    def add(self, region: Region, frame: int, time: float) -> None:
        frames = self.event.frames + (frame > self.event.last_frame)
        self.event = replace(self.event, end=time, last_frame=frame, frames=frames)
        if region.score > self.event.score:
            self.event = replace(self.event, score=region.score, box=region.box)
        self.latest_box = region.box

    def hold(self, frame: int, until: float) -> None:
        """Says that a frame was shown until then."""
        if self.event.last_frame == frame and until - self.event.end >= LONG_HELD:
            self.event = replace(self.event, end=until)
            self.long_held = True


class EventTracker:
    """Takes one picture track's findings in order."""

    def __init__(self) -> None:
        self._open: list[_Sighting] = []
        self._closed: list[_Sighting] = []
        self._frames = 0

    def add(self, finding: Finding) -> None:
        frame = self._frames if finding.frame is None else finding.frame
        time = finding.time or 0.0
        self._frames += 1
        for sighting in list(self._open):
            sighting.hold(frame - 1, time)  # A live frame's duration is known only now.
            missed = frame - sighting.event.last_frame
            if missed > _GAP_FRAMES and (finding.time is None or time - sighting.event.end > LONGEST_GAP):
                self._open.remove(sighting)
                self._closed.append(sighting)
        moved = [region for region in finding.regions if not self._continues(region, frame, time)]
        for region in moved:
            self._follow(region, frame, time, finding.track)
        for sighting in self._open:
            sighting.hold(frame, time + (finding.duration or 0))

    @property
    def events(self) -> list[Event]:
        """Those so far, by their start."""
        return self._listed(events=True)

    @property
    def lone_frames(self) -> list[Event]:
        """The alarms that were too brief to make an event."""
        return self._listed(events=False)

    def _listed(self, events: bool) -> list[Event]:
        # In a video too short for an event, an alarm on every frame is one.
        listed = [
            sighting.event
            for sighting in self._closed + self._open
            if (sighting.is_event or sighting.event.frames == self._frames) == events
        ]
        return sorted(listed, key=lambda event: event.first_frame)

    def _continues(self, region: Region, frame: int, time: float) -> bool:
        for sighting in self._open:
            if _near(sighting.latest_box, region.box):
                sighting.add(region, frame, time)
                return True
        return False

    def _follow(self, region: Region, frame: int, time: float, track: int | None) -> None:
        """A patch in a new place is one that has just left another, if any has."""
        lost = [sighting for sighting in self._open if sighting.event.last_frame < frame]
        if lost:
            max(lost, key=lambda sighting: sighting.event.last_frame).add(region, frame, time)
        else:
            event = Event(time, time, frame, frame, 1, region.score, region.box, track)
            self._open.append(_Sighting(event, region.box))


def find_events(findings: Iterable[Finding]) -> list[Event]:
    """One video's events. A flagged frame that is part of none is a lone one: see `Finding.patched`."""
    trackers: dict[int | None, EventTracker] = defaultdict(EventTracker)
    for finding in findings:
        trackers[finding.track].add(finding)
    return [event for tracker in trackers.values() for event in tracker.events]


def _near(one: Box, other: Box) -> bool:
    """Within half a patch's width of touching."""
    reach = max(one[2] - one[0], one[3] - one[1]) / 2
    return all(one[axis] - reach < other[axis + 2] and other[axis] - reach < one[axis + 2] for axis in (0, 1))
