"""What a scan says."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from unpatch.errors import UnpatchError
from unpatch.media import Box, Limits, Picture, PictureSource, read_frames
from unpatch.media.limits import DEFAULT_LIMITS


@dataclass(frozen=True)
class Region:
    """One patch: its `box`, and its `score` from 0 to 1."""

    box: Box
    """Left, top, right and bottom in pixels. Right and bottom lie just outside, as in a slice."""
    score: float
    shape: np.ndarray | None = field(default=None, repr=False, compare=False)
    """Which pixels of the box are the patch; None for all of them."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "box", Box(*self.box))

    @classmethod
    def of_mask(cls, mask: np.ndarray, score: float, origin: tuple[int, int] = (0, 0)) -> Region:
        """With this `score`, from the bool array `mask`, whose top left corner is at `origin`, as (x, y)."""
        box = Box.sized(*cv2.boundingRect(mask.view(np.uint8)))
        x, y = origin
        return cls(Box.sized(x + box.left, y + box.top, box.width, box.height), score, mask[box.slices])

    @property
    def pixels(self) -> np.ndarray:
        """A bool array of the box's size, True on the patch."""
        return np.ones((self.box.height, self.box.width), bool) if self.shape is None else self.shape

    def joined_with(self, other: Region) -> Region:
        """It and `other` as one, with its own score."""
        box = self.box.union(other.box)
        shape = np.zeros((box.height, box.width), bool)
        for each in (self, other):
            shape[each.box.within(box).slices] |= each.pixels
        return Region(box, self.score, shape)

    def share_under(self, other: Region) -> float:
        """How much of it `other` covers, from 0 to 1."""
        shared = self.box.intersection(other.box)
        if not shared.area:
            return 0
        own = self.pixels[shared.within(self.box).slices]
        others = other.pixels[shared.within(other.box).slices]
        return float(np.count_nonzero(own & others) / np.count_nonzero(self.pixels))


@dataclass(frozen=True)
class Finding:
    """What a scan says of one picture: whether it is `patched`, and where."""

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
            mask[region.box.slices] |= region.pixels
        return mask

    def draw(self, source: PictureSource) -> Picture:
        """Outlines each patch, and labels it with its score.

        Args:
            source: the picture that was scanned.

        Returns:
            An RGB copy.

        Raises:
            UnpatchError: if it cannot be read, or is another picture.
        """
        from unpatch.detector.drawing import drawn

        return drawn(self.picture_in(source), self)

    def crops(self, source: PictureSource) -> list[Picture]:
        """Cuts each region's box out.

        Args:
            source: the picture that was scanned.

        Returns:
            An RGB array for each region.

        Raises:
            UnpatchError: if it cannot be read, or is another picture.
        """
        picture = self.picture_in(source)
        return [picture[region.box.slices].copy() for region in self.regions]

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
        record = {
            "track": self.track,
            "frame": self.frame,
            "time": self.time and round(self.time, 3),
            "patched": self.patched,
            "score": round(self.score, 6),
            "width": self.width,
            "height": self.height,
            "regions": [{"box": list(region.box), "score": round(region.score, 6)} for region in self.regions],
            "unverified": self.unverified or None,
        }
        return {name: value for name, value in record.items() if value is not None}


def score_of(evidence: float) -> float:
    """Maps a detector's unbounded evidence to 0..1. Unlike a sigmoid it keeps large margins apart."""
    return 0.5 + 0.5 * evidence / (abs(evidence) + 2)
