"""What a scan says."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from unpatch.errors import UnpatchError
from unpatch.media import Limits, Picture, PictureSource, read_frames
from unpatch.media.limits import DEFAULT_LIMITS

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Region:
    box: Box
    """Left, top, right and bottom in pixels. Right and bottom lie just outside, as in a slice."""
    score: float
    shape: np.ndarray | None = field(default=None, repr=False, compare=False)
    """Which pixels of the box are the patch; None for all of them."""

    @classmethod
    def of_mask(cls, mask: np.ndarray, score: float, origin: tuple[int, int] = (0, 0)) -> "Region":
        """From a bool array whose top left corner is at `origin`, as (x, y)."""
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        left = origin[0] + x
        top = origin[1] + y
        return cls((left, top, left + width, top + height), score, mask[y : y + height, x : x + width])

    @property
    def area(self) -> tuple[slice, slice]:
        """The box's rows and columns."""
        left, top, right, bottom = self.box
        return slice(top, bottom), slice(left, right)

    @property
    def pixels(self) -> np.ndarray:
        """A bool array of the box's size, True on the patch."""
        left, top, right, bottom = self.box
        return np.ones((bottom - top, right - left), bool) if self.shape is None else self.shape

    def joined_with(self, other: "Region") -> "Region":
        left, top = map(min, self.box[:2], other.box[:2])
        right, bottom = map(max, self.box[2:], other.box[2:])
        shape = np.zeros((bottom - top, right - left), bool)
        for each in (self, other):
            shape[each.box[1] - top : each.box[3] - top, each.box[0] - left : each.box[2] - left] |= each.pixels
        return Region((left, top, right, bottom), self.score, shape)

    def share_under(self, other: "Region") -> float:
        """How much of this one the other covers."""
        left, top = map(max, self.box[:2], other.box[:2])
        right, bottom = map(min, self.box[2:], other.box[2:])
        if left >= right or top >= bottom:
            return 0
        own, others = (
            each.pixels[top - each.box[1] : bottom - each.box[1], left - each.box[0] : right - each.box[0]]
            for each in (self, other)
        )
        return float(np.count_nonzero(own & others) / np.count_nonzero(self.pixels))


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
    suspect: Box | None = field(default=None, compare=False)
    """The most suspect place that was looked at and not flagged."""

    @cached_property
    def mask(self) -> np.ndarray:
        """A bool array at the picture's size, True on the patches."""
        mask = np.zeros((self.height, self.width), bool)
        for region in self.regions:
            mask[region.area] |= region.pixels
        return mask

    def draw(self, source: PictureSource) -> Picture:
        """A copy of the scanned picture, with each patch outlined and labelled with its score."""
        from unpatch.detector.drawing import drawn

        return drawn(self.picture_in(source), self)

    def crops(self, source: PictureSource) -> list[Picture]:
        """Each region's box, cut out of the scanned picture."""
        picture = self.picture_in(source)
        return [picture[region.area].copy() for region in self.regions]

    def picture_in(self, source: PictureSource, limits: Limits = DEFAULT_LIMITS) -> Picture:
        """The picture that this is the finding of: for an animation, its own frame."""
        for number, picture in read_frames(source, limits):
            if self.frame is None or number is None or number == self.frame:
                if picture.shape[:2] != (self.height, self.width):
                    raise UnpatchError(f"the finding is of another picture, of {self.width} x {self.height}")
                return picture
        raise UnpatchError(f"the finding is of frame {self.frame}, which this picture does not have")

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
