"""Follows patches from frame to frame, and adds up the evidence for each."""

from dataclasses import dataclass, replace

from unpatch.detector import Finding, Region
from unpatch.media import Box

LONG_HELD = 0.5  # A single flagged frame that is shown for this many seconds makes an event.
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


@dataclass(frozen=True)
class EventRules:
    """When flagged frames make an event, and when that ends."""

    fewest_frames: int = 3
    """Flagged frames that make an event."""
    linger: float = LONGEST_GAP
    """Seconds for which an event outlasts its patch, in case that comes back."""
    faint_score: float = 0
    """A region that scores no more than this is faint."""
    faint_frames: int = 1
    """Frames with a faint region in one place that make an event."""


@dataclass(eq=False)
class Sighting:
    """Regions that are taken for one patch."""

    event: Event
    latest_box: Box
    evidence: float = 0
    """From 1 on, it is an event."""
    latest_evidence: float = 0
    """What its latest frame added."""
    faint: bool = False
    """Whether it was in its latest frame."""

    @property
    def is_event(self) -> bool:
        """Whether it has lasted long enough."""
        return self.evidence > 1 - 1e-9


class Follower:
    """Takes one picture track's findings in order."""

    def __init__(self, rules: EventRules) -> None:
        self.rules = rules
        self.open: list[Sighting] = []
        self.frames = 0

    def add(self, finding: Finding) -> list[Sighting]:
        """Returns the sightings that are now over."""
        frame = self.frames if finding.frame is None else finding.frame
        time = finding.time or 0.0
        self.frames += 1
        for sighting in self.open:
            _hold(sighting, frame - 1, time)  # A live frame's duration is known only now.
        over = [sighting for sighting in self.open if self._is_over(sighting, frame, finding.time)]
        self.open = [sighting for sighting in self.open if sighting not in over]
        moved = []
        for region in finding.regions:
            if near := next((each for each in self.open if _near(each.latest_box, region.box)), None):
                self._extend(near, region, frame, time)
            else:
                moved.append(region)
        for region in moved:
            self._extend(self._moved_to(region, frame, time, finding.track), region, frame, time)
        for sighting in self.open:
            _hold(sighting, frame, time + (finding.duration or 0))
        return over

    def _is_over(self, sighting: Sighting, frame: int, time: float | None) -> bool:
        gap = self.rules.linger if sighting.is_event else LONGEST_GAP
        return frame - sighting.event.last_frame > _GAP_FRAMES and (time is None or time - sighting.event.end > gap)

    def _moved_to(self, region: Region, frame: int, time: float, track: int | None) -> Sighting:
        """A patch in a new place is one that has just left another, if any has. Faint ones are too common for that."""
        lost = [sighting for sighting in self.open if sighting.event.last_frame < frame and not sighting.faint]
        if lost and region.score > self.rules.faint_score:
            return max(lost, key=lambda sighting: sighting.event.last_frame)
        self.open.append(Sighting(Event(time, time, frame, frame, 1, region.score, region.box, track), region.box))
        return self.open[-1]

    def _extend(self, sighting: Sighting, region: Region, frame: int, time: float) -> None:
        event = sighting.event
        if frame > event.last_frame:
            event = replace(event, end=time, last_frame=frame, frames=event.frames + 1)
            sighting.latest_evidence = 0
        if region.score > event.score:
            event = replace(event, score=region.score, box=region.box)
        faint = region.score <= self.rules.faint_score
        evidence = 1 / (self.rules.faint_frames if faint else self.rules.fewest_frames)
        if evidence > sighting.latest_evidence:  # Of several regions in one frame, the strongest counts.
            sighting.evidence += evidence - sighting.latest_evidence
            sighting.latest_evidence = evidence
            sighting.faint = faint
        sighting.event = event
        sighting.latest_box = region.box


def _hold(sighting: Sighting, frame: int, until: float) -> None:
    """Says that a frame was shown until then."""
    event = sighting.event
    if event.last_frame == frame and until - event.end >= LONG_HELD and not sighting.faint:
        sighting.event = replace(event, end=until)
        sighting.evidence += 1


def _near(one: Box, other: Box) -> bool:
    """Within half a patch's width of touching."""
    reach = max(one.width, one.height) / 2
    nearest = one.intersection(other)  # Inside out by the gap, where there is one.
    return min(nearest.width, nearest.height) > -reach
