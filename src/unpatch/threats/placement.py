"""Where a patch goes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from unpatch.errors import UnpatchError
from unpatch.media import Picture, resize_short_side
from unpatch.threats.seeds import Seed

type Point = tuple[float, float]

PAPER_SIDE = 224
PAPER_SHIFT = 68
PAPER_ANGLE = 22.5
_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)


@dataclass(frozen=True)
class Placement:
    """Where a patch goes. Four free corners cover rotation, scale and perspective.

    Attributes:
        corners: as (x, y): top left, top right, bottom right, bottom left. They are on pixel edges, so (0, 0) is the
            picture's outer corner.
        smooth: False samples the nearest pixel, as the paper does.

    Raises:
        UnpatchError: if the corners do not run around a convex area.
    """

    corners: tuple[Point, ...]
    smooth: bool = True

    def __post_init__(self) -> None:
        corners = np.array(self.corners, np.float32)
        if corners.shape != (4, 2) or not np.isfinite(corners).all() or not cv2.isContourConvex(corners):
            raise UnpatchError(f"a placement needs four corners, in order around a convex area, not {self.corners}")

    @classmethod
    def at(cls, centre: Point, size: float | Point, angle: float = 0, smooth: bool = True) -> Placement:
        """A rectangle around a point.

        Args:
            centre: as (x, y).
            size: a square's side, or (width, height).
            angle: degrees anticlockwise.
            smooth: False samples the nearest pixel.

        Returns:
            Its placement.

        Raises:
            UnpatchError: if the size is not positive.
        """
        if np.min(size) <= 0:
            raise UnpatchError(f"a patch's size must be positive, not {size}")
        cos = math.cos(math.radians(angle))
        sin = math.sin(math.radians(angle))
        corners = ((_UNIT_SQUARE - 0.5) * np.asarray(size, float)) @ np.array([(cos, -sin), (sin, cos)]) + centre
        return cls(_points(corners), smooth)

    @classmethod
    def in_box(cls, box: Sequence[float]) -> Placement:
        """Fills `box`: left, top, right and bottom."""
        left, top, right, bottom = box
        return cls.at(((left + right) / 2, (top + bottom) / 2), (right - left, bottom - top))

    @property
    def size(self) -> Point:
        """The longer of the two widths and the longer of the two heights."""
        top, right, bottom, left = (math.dist(self.corners[i], self.corners[(i + 1) % 4]) for i in range(4))
        return max(top, bottom), max(left, right)

    def tilted(self, amount: float, seed: Seed = 0) -> Placement:
        """Sees it at a slant.

        Args:
            amount: how far each corner may move, as a share of the shorter side.
            seed: a number, or a NumPy generator to draw from.

        Returns:
            A new placement.

        Raises:
            UnpatchError: unless the amount is at least 0 and below 0.25.
        """
        if not 0 <= amount < 0.25:
            raise UnpatchError(f"the tilt must be at least 0 and below 0.25, not {amount}")
        moves = np.random.default_rng(seed).uniform(-amount, amount, (4, 2)) * min(self.size) / math.sqrt(2)
        return replace(self, corners=_points(np.array(self.corners) + moves))

    def matrix(self, width: int, height: int) -> np.ndarray:
        """The homography from the pixel centres of a patch of this size to the picture's."""
        source = _UNIT_SQUARE * np.array((width, height), np.float32) - 0.5
        return cv2.getPerspectiveTransform(source, np.array(self.corners, np.float32) - 0.5)


def paper_crop(picture: Picture) -> Picture:
    """The paper's view of `picture`: short side 256, then the central 224 x 224."""
    resized = resize_short_side(picture, 256)
    top, left = ((side - PAPER_SIDE) // 2 for side in resized.shape[:2])
    return resized[top : top + PAPER_SIDE, left : left + PAPER_SIDE].copy()


def paper_placement(picture_shape: tuple[int, ...], patch_shape: tuple[int, ...], seed: Seed = 0) -> Placement:
    """Draws a placement as the paper does.

    Args:
        picture_shape: the picture's, height first.
        patch_shape: the patch's.
        seed: a number, or a NumPy generator to draw from.

    Returns:
        One that is unscaled, turned within 22.5 degrees, and within 68 px of a 224 px picture's centre, or in
        proportion on others.
    """
    rng = np.random.default_rng(seed)
    height, width = picture_shape[:2]
    x = width / 2 + round(rng.uniform(-1, 1) * width * PAPER_SHIFT / PAPER_SIDE)
    y = height / 2 + round(rng.uniform(-1, 1) * height * PAPER_SHIFT / PAPER_SIDE)
    return Placement.at((x, y), (patch_shape[1], patch_shape[0]), rng.uniform(-PAPER_ANGLE, PAPER_ANGLE), smooth=False)


def random_placement(
    picture_shape: tuple[int, ...],
    patch_shape: tuple[int, ...],
    seed: Seed = 0,
    *,
    share: tuple[float, float] = (0.1, 0.4),
    max_angle: float = PAPER_ANGLE,
    tilt: float = 0,
    region: Sequence[float] | None = None,
) -> Placement:
    """Draws a placement anywhere in a picture.

    Args:
        picture_shape: the picture's, height first.
        patch_shape: the patch's.
        seed: a number, or a NumPy generator to draw from.
        share: the range of the patch's long side, over the area's short side.
        max_angle: in degrees, either way.
        tilt: as for `Placement.tilted`.
        region: left, top, right and bottom of the area to keep to, in place of the whole picture.

    Returns:
        One that lies wholly in the area.
    """
    rng = np.random.default_rng(seed)
    left, top, right, bottom = region or (0, 0, picture_shape[1], picture_shape[0])
    scale = rng.uniform(*share) * min(right - left, bottom - top) / max(patch_shape[:2])
    size = (patch_shape[1] * scale, patch_shape[0] * scale)
    corners = np.array(Placement.at((0, 0), size, rng.uniform(-max_angle, max_angle)).tilted(tilt, rng).corners)
    nearest = (left, top) - corners.min(axis=0)
    farthest = (right, bottom) - corners.max(axis=0)
    return Placement(_points(corners + nearest + rng.random(2) * (farthest - nearest)))


def _points(corners: np.ndarray) -> tuple[Point, ...]:
    return tuple((x, y) for x, y in corners.tolist())
