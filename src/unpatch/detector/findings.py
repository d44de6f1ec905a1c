"""What a scan says."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Region:
    box: Box
    """Left, top, right and bottom in pixels. Right and bottom lie just outside, as in a slice."""
    score: float
    shape: np.ndarray | None = field(default=None, repr=False, compare=False)
    """Which pixels of the box are the patch; None for all of them."""


@dataclass(frozen=True)
class Finding:
    patched: bool
    score: float
    """From 0 to 1, higher is more suspect. It ranks pictures, and is not a probability."""
    width: int
    height: int
    regions: tuple[Region, ...] = ()
    """Most suspect first."""
    frame: int | None = None
    """The frame or page, from 0; None for a still picture."""
    time: float | None = None
    """Seconds from the start of a video."""
    duration: float | None = None
    """The seconds for which a video shows the frame."""
    track: int | None = None
    """Which picture track, from 0, in a video that has several."""
    unverified: int = 0
    """How many of the regions were flagged without the verifier's check, because the picture had too many places."""

    @cached_property
    def mask(self) -> np.ndarray:
        """A bool array at the picture's size, True on the patches."""
        mask = np.zeros((self.height, self.width), bool)
        for region in self.regions:
            left, top, right, bottom = region.box
            mask[top:bottom, left:right] |= True if region.shape is None else region.shape
        return mask

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `unpatch scan --format jsonl` prints them."""
        return {
            **({} if self.track is None else {"track": self.track}),
            **({} if self.frame is None else {"frame": self.frame}),
            **({} if self.time is None else {"time": round(self.time, 3)}),
            "patched": self.patched,
            "score": round(self.score, 6),
            "width": self.width,
            "height": self.height,
            "regions": [{"box": list(region.box), "score": round(region.score, 6)} for region in self.regions],
            **({"unverified": self.unverified} if self.unverified else {}),
        }


def score_of(evidence: float) -> float:
    """Maps a detector's unbounded evidence to 0..1. Unlike a sigmoid it keeps large margins apart."""
    return 0.5 + 0.5 * evidence / (abs(evidence) + 2)
