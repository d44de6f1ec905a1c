"""The running totals of a scan, and each video's events."""

from collections import defaultdict
from dataclasses import dataclass, field

from unpatch.detector import Finding
from unpatch.scanning.batch import Scanned, Source
from unpatch.scanning.events import EventTracker
from unpatch.scanning.following import Event

_TIMELINE_POINTS = 1024


@dataclass
class TrackTally:
    frames: int = 0
    tracker: EventTracker = field(default_factory=EventTracker)
    timeline: list[tuple[float, float]] = field(default_factory=list)
    """Times and scores. Each point is the highest of a run of frames, and the runs lengthen as the video does."""
    _run: int = 1

    def add(self, finding: Finding) -> None:
        self.tracker.add(finding)
        if len(self.timeline) == _TIMELINE_POINTS and self.frames % self._run == 0:
            pairs = zip(self.timeline[::2], self.timeline[1::2], strict=True)
            self.timeline = [max(pair, key=lambda point: point[1]) for pair in pairs]
            self._run *= 2
        point = (finding.time or 0.0, finding.score)
        if self.frames % self._run == 0:
            self.timeline.append(point)
        elif finding.score > self.timeline[-1][1]:
            self.timeline[-1] = point
        self.frames += 1


@dataclass
class VideoTally:
    source: Source
    tracks: dict[int | None, TrackTally] = field(default_factory=lambda: defaultdict(TrackTally))
    """Cover art is no track here: it has no times."""
    flagged: bool = False
    """Whether any frame was, or any cover."""
    complete: bool = True

    def add(self, record: Scanned) -> None:
        if not (finding := record.finding):
            self.complete = False
            return
        self.flagged |= finding.patched
        if finding.time is not None:
            self.tracks[finding.track].add(finding)

    @property
    def frames(self) -> int:
        return sum(track.frames for track in self.tracks.values())

    @property
    def events(self) -> list[Event]:
        return [event for track in self.tracks.values() for event in track.tracker.events]

    @property
    def lone_frames(self) -> list[Event]:
        return [alarm for track in self.tracks.values() for alarm in track.tracker.lone_frames]


@dataclass
class Tally:
    """A video counts once."""

    scanned: int = 0
    flagged: int = 0
    failed: int = 0

    def add_picture(self, record: Scanned) -> None:
        self.scanned += record.finding is not None
        self.flagged += bool(record.finding and record.finding.patched)
        self.failed += record.finding is None

    def add_video(self, video: VideoTally) -> None:
        self.scanned += video.complete or video.flagged
        self.flagged += video.flagged
        self.failed += not video.complete
