"""The page that `unpatch scan --report` writes: each flagged place, to be reviewed."""

import json
import tempfile
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unpatch.detector import Finding, Region, Scanner
from unpatch.media.addresses import shown_name
from unpatch.report.cards import Thumbnails, group_near_duplicates
from unpatch.report.pages import data_url, write_page
from unpatch.scanning import Scanned
from unpatch.scanning.marks import FORMAT_VERSION
from unpatch.scanning.tally import Tally, VideoTally

MOST_LISTED = 200  # of the errors, and of the timelines
FIRST_PAGE = 60  # cards. The script brings in the rest as they are scrolled to.

type Stored = tuple[int, int]
"""Where some bytes lie in the spool, and how many they are."""


@dataclass(frozen=True)
class _Card:
    source: str
    finding: Finding
    region: Region
    overview: Stored
    crop: Stored
    signature: np.ndarray

    @property
    def place(self) -> str:
        """As the exported marks have it."""
        fields = {
            "source": self.source,
            "track": self.finding.track,
            "frame": self.finding.frame,
            "width": self.finding.width,
            "height": self.finding.height,
            "box": self.region.box,
        }
        return json.dumps({name: value for name, value in fields.items() if value is not None})


class ScanReport:
    """Its pictures wait in a temporary file, so that memory holds only a few hundred bytes for each."""

    def __init__(self) -> None:
        self._spool = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115 (`write` closes it)
        self._cards: list[_Card] = []
        self._frames: dict[int | None, list[_Card]] = defaultdict(list)
        self._videos: list[VideoTally] = []
        self._errors: list[dict[str, Any]] = []

    def add(self, record: Scanned) -> None:
        """A flagged record's product must be its `Thumbnails`."""
        if not (finding := record.finding):
            self._errors = [*self._errors, record.to_dict()][:MOST_LISTED]
        elif finding.patched:
            cards = self._cards if finding.time is None else self._frames[finding.track]
            cards += self._cards_of(shown_name(record.source), finding, record.product)

    def add_video(self, video: VideoTally) -> None:
        """Follows the video's records. Each event, and each lone alarm, is shown by its most suspect frame."""
        for event in video.events + video.lone_frames:
            cards = self._frames[event.track]
            first = bisect_left(cards, event.first_frame, key=_frame)
            during = cards[first : bisect_right(cards, event.last_frame, key=_frame)]
            self._cards.append(next(card for card in during if card.region == Region(event.box, event.score)))
        self._frames.clear()
        if video.frames:
            self._videos = sorted([*self._videos, video], key=lambda each: not each.flagged)[:MOST_LISTED]

    def write(self, path: Path, tally: Tally, scanner: Scanner, passed_over: int = 0) -> None:
        cards = sorted(self._cards, key=lambda card: -card.region.score)
        with self._spool:
            write_page(
                path,
                "scan.html",
                script="review.js" if cards else None,
                tally=tally,
                cards=list(zip(cards, group_near_duplicates([card.signature for card in cards]), strict=True)),
                jpeg=self._as_url,
                videos=[(shown_name(video.source), video) for video in self._videos],
                errors=self._errors,
                detector=scanner.path.name,
                threshold=scanner.threshold,
                passed_over=passed_over,
                most_listed=MOST_LISTED,
                first_page=FIRST_PAGE,
                marks_version=FORMAT_VERSION,
            )

    def _cards_of(self, source: str, finding: Finding, pictures: Thumbnails) -> list[_Card]:
        overview = self._store(pictures.overview)
        without_shapes = replace(finding, regions=())
        return [
            _Card(source, without_shapes, replace(region, shape=None), overview, self._store(crop), signature)
            for region, crop, signature in zip(finding.regions, pictures.crops, pictures.signatures, strict=True)
        ]

    def _store(self, content: bytes) -> Stored:
        return self._spool.tell(), self._spool.write(content)

    def _as_url(self, stored: Stored) -> str:
        self._spool.seek(stored[0])
        return data_url(self._spool.read(stored[1]), "jpeg")


def _frame(card: _Card) -> int:
    return card.finding.frame or 0
