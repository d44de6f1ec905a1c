"""The running totals of a scan, and each video's events."""

from dataclasses import dataclass, field

from unpatch.scanning.batch import Scanned, Source
from unpatch.scanning.events import EventTracker

_TIMELINE_POINTS = 1024


@dataclass
class VideoTally:
    source: Source
    frames: int = 0
    complete: bool = True
    tracker: EventTracker = field(default_factory=EventTracker)
    timeline: list[tuple[float, float]] = field(default_factory=list)
    """Times and scores. Each point is the highest of a run of frames, and the runs lengthen as the video does."""
    _run: int = 1

    def add(self, record: Scanned) -> None:
        if not (finding := record.finding):
            self.complete = False
            return
        self.tracker.add(finding)
        if len(self.timeline) == _TIMELINE_POINTS and self.frames % self._run == 0:
            pairs = zip(self.timeline[::2], self.timeline[1::2], strict=True)
            self.timeline, self._run = [max(pair, key=lambda point: point[1]) for pair in pairs], 2 * self._run
        point = (finding.time or 0.0, finding.score)
        if self.frames % self._run == 0:
            self.timeline.append(point)
        elif finding.score > self.timeline[-1][1]:
            self.timeline[-1] = point
        self.frames += 1


@dataclass
class Tally:
    """A video counts once, and as flagged only if it has an event."""

    scanned: int = 0
    flagged: int = 0
    failed: int = 0

    def add_picture(self, record: Scanned) -> None:
        self.scanned += record.finding is not None
        self.flagged += bool(record.finding and record.finding.patched)
        self.failed += record.finding is None

    def add_video(self, video: VideoTally) -> None:
        has_events = bool(video.tracker.events)
        self.scanned += video.complete or has_events
        self.flagged += has_events
        self.failed += not video.complete
