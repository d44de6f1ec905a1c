"""The page that `unpatch scan --report` writes."""

import heapq
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from unpatch.detector import Finding, Scanner
from unpatch.media import Picture, resize
from unpatch.media.addresses import shown_name
from unpatch.report.pages import picture_url, write_page
from unpatch.scanning import Scanned
from unpatch.scanning.tally import Tally, VideoTally

MOST_SHOWN = 200
_THUMBNAIL = 560  # long side


@dataclass(frozen=True, order=True)
class _Card:
    score: float
    source: str
    picture: str
    details: dict[str, Any] = field(compare=False)


class ScanReport:
    """Keeps only the most suspect pictures and videos, so that memory stays constant."""

    def __init__(self) -> None:
        self._cards: list[_Card] = []
        self._frames: list[_Card] = []
        self._videos: list[VideoTally] = []
        self._errors: list[dict[str, Any]] = []

    def add(self, record: Scanned) -> None:
        """A flagged record's product must be its `thumbnail`."""
        if not record.finding:
            self._errors = [*self._errors, record.to_dict()][:MOST_SHOWN]
        elif record.finding.patched:
            card = _Card(record.finding.score, shown_name(record.source), record.product, record.to_dict())
            _keep(self._cards if record.finding.time is None else self._frames, card)

    def add_video(self, video: VideoTally) -> None:
        """Follows the video's records. Each event, and each lone alarm, is shown by its most suspect frame."""
        for event in video.events + video.lone_frames:
            of_track = [card for card in self._frames if card.details.get("track") == event.track]
            if during := [card for card in of_track if event.first_frame <= card.details["frame"] <= event.last_frame]:
                _keep(self._cards, max(during))
        self._frames = []
        if video.frames:
            self._videos = sorted([*self._videos, video], key=lambda each: not each.flagged)[:MOST_SHOWN]

    def write(self, path: Path, tally: Tally, scanner: Scanner, passed_over: int = 0) -> None:
        write_page(
            path,
            "scan.html",
            tally=tally,
            cards=sorted(self._cards, reverse=True),
            videos=[(shown_name(video.source), video) for video in self._videos],
            errors=self._errors,
            detector=scanner.path.name,
            threshold=scanner.threshold,
            passed_over=passed_over,
            most_shown=MOST_SHOWN,
        )


def _keep(cards: list[_Card], card: _Card) -> None:
    (heapq.heappush if len(cards) < MOST_SHOWN else heapq.heappushpop)(cards, card)


def thumbnail(picture: Picture, finding: Finding) -> str:
    return picture_url(outlined(picture, finding))


def outlined(picture: Picture, finding: Finding, long_side: int = _THUMBNAIL) -> Picture:
    """A small copy with a line around each patch, edged in black to stand out on any colour."""
    scale = min(2, long_side / max(picture.shape[:2]))
    width, height = (max(1, round(side * scale)) for side in picture.shape[1::-1])
    small = resize(picture, width, height).copy()
    mask = resize(finding.mask.view(np.uint8) * np.uint8(255), width, height) > 127
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for colour, thickness in (((0, 0, 0), 6), ((255, 225, 0), 3)):
        cv2.drawContours(small, outlines, -1, colour, thickness, cv2.LINE_AA)
    return small
