"""Where a patch goes."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from unpatch.errors import UnpatchError
from unpatch.media import Picture, resize_short_side
from unpatch.threats.seeds import Seed

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # left, top, right, bottom

PAPER_SIDE = 224
PAPER_SHIFT = 68
PAPER_ANGLE = 22.5
_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)


@dataclass(frozen=True)
class Placement:
    """Where a patch's corners land, as (x, y): top left, top right, bottom right, bottom left.

    Coordinates are on pixel edges, so (0, 0) is the picture's outer corner. Four free corners cover rotation,
    scale and perspective. `smooth=False` samples the nearest pixel, as the paper does.
    """

    corners: tuple[Point, ...]
    smooth: bool = True

    def __post_init__(self) -> None:
        corners = np.array(self.corners, np.float32)
        if corners.shape != (4, 2) or not np.isfinite(corners).all() or not cv2.isContourConvex(corners):
            raise UnpatchError(f"a placement needs four corners, in order around a convex area, not {self.corners}")

    @classmethod
    def at(cls, centre: Point, size: float | Point, angle: float = 0, smooth: bool = True) -> "Placement":
        """A square of side `size`, or a (width, height) rectangle, turned anticlockwise by `angle` degrees."""
        if np.min(size) <= 0:
            raise UnpatchError(f"a patch's size must be positive, not {size}")
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        corners = ((_UNIT_SQUARE - 0.5) * np.asarray(size, float)) @ np.array([(cos, -sin), (sin, cos)]) + centre
        return cls(_points(corners), smooth)

    @classmethod
    def in_box(cls, box: Box) -> "Placement":
        """Fills (left, top, right, bottom)."""
        left, top, right, bottom = box
        return cls.at(((left + right) / 2, (top + bottom) / 2), (right - left, bottom - top))

    @property
    def size(self) -> Point:
        """The longer of the two widths and the longer of the two heights."""
        top, right, bottom, left = (math.dist(self.corners[i], self.corners[(i + 1) % 4]) for i in range(4))
        return max(top, bottom), max(left, right)

    def tilted(self, amount: float, seed: Seed = 0) -> "Placement":
        """Seen at a slant: each corner moves by up to `amount` (below 0.25) of the shorter side."""
        if not 0 <= amount < 0.25:
            raise UnpatchError(f"the tilt must be at least 0 and below 0.25, not {amount}")
        moves = np.random.default_rng(seed).uniform(-amount, amount, (4, 2)) * min(self.size) / math.sqrt(2)
        return replace(self, corners=_points(np.array(self.corners) + moves))

    def matrix(self, width: int, height: int) -> np.ndarray:
        """The homography from the pixel centres of a patch of this size to the picture's."""
        source = _UNIT_SQUARE * np.array((width, height), np.float32) - 0.5
        return cv2.getPerspectiveTransform(source, np.array(self.corners, np.float32) - 0.5)


def paper_crop(picture: Picture) -> Picture:
    """The paper's view of a photo: short side 256, then the central 224 x 224."""
    resized = resize_short_side(picture, 256)
    top, left = ((side - PAPER_SIDE) // 2 for side in resized.shape[:2])
    return resized[top : top + PAPER_SIDE, left : left + PAPER_SIDE].copy()


def paper_placement(picture_shape: tuple[int, ...], patch_shape: tuple[int, ...], seed: Seed = 0) -> Placement:
    """Unscaled, turned within 22.5 degrees, and within 68 px of a 224 px picture's centre (in proportion on others)."""
    rng, size = np.random.default_rng(seed), np.array(picture_shape[1::-1])
    x, y = size / 2 + (rng.uniform(-1, 1, 2) * size * PAPER_SHIFT / PAPER_SIDE).round()
    return Placement.at((x, y), (patch_shape[1], patch_shape[0]), rng.uniform(-PAPER_ANGLE, PAPER_ANGLE), smooth=False)


def random_placement(
    picture_shape: tuple[int, ...],
    patch_shape: tuple[int, ...],
    seed: Seed = 0,
    *,
    share: tuple[float, float] = (0.1, 0.4),
    max_angle: float = PAPER_ANGLE,
    tilt: float = 0,
    region: Box | None = None,
) -> Placement:
    """Anywhere inside the picture, or inside `region`. The patch's long side is a `share` of that area's short side."""
    rng = np.random.default_rng(seed)
    left, top, right, bottom = region or (0, 0, picture_shape[1], picture_shape[0])
    scale = rng.uniform(*share) * min(right - left, bottom - top) / max(patch_shape[:2])
    size = (patch_shape[1] * scale, patch_shape[0] * scale)
    corners = np.array(Placement.at((0, 0), size, rng.uniform(-max_angle, max_angle)).tilted(tilt, rng).corners)
    nearest, farthest = (left, top) - corners.min(axis=0), (right, bottom) - corners.max(axis=0)
    return Placement(_points(corners + nearest + rng.random(2) * (farthest - nearest)))


def _points(corners: np.ndarray) -> tuple[Point, ...]:
    return tuple((x, y) for x, y in corners.tolist())
