"""A whole video's events."""

from collections import defaultdict
from collections.abc import Iterable

from unpatch.detector import Finding
from unpatch.scanning.following import Event, EventRules, Follower, Sighting


class EventTracker:
    """Takes one picture track's findings in order."""

    def __init__(self) -> None:
        self._follower = Follower(EventRules())
        self._over: list[Sighting] = []

    def add(self, finding: Finding) -> None:
        """The next frame's."""
        self._over += self._follower.add(finding)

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
            for sighting in self._over + self._follower.open
            if (sighting.is_event or sighting.event.frames == self._follower.frames) == events
        ]
        return sorted(listed, key=lambda event: event.first_frame)


def find_events(findings: Iterable[Finding]) -> list[Event]:
    """Joins a video's flagged frames into events.

    Args:
        findings: one video's, in order.

    Returns:
        Each stay of a patch. One or two flagged frames alone make none.

    Examples:
        >>> from unpatch.scanning import scan_stream
        >>> frames = ["astronaut.png"] * 2 + ["astronaut-patch.png"] * 3
        >>> [event] = find_events(scan_stream(unpatch.Scanner(), frames, rate=10))
        >>> event.start, event.frames
        (0.2, 3)
    """
    trackers: dict[int | None, EventTracker] = defaultdict(EventTracker)
    for finding in findings:
        trackers[finding.track].add(finding)
    return [event for tracker in trackers.values() for event in tracker.events]
