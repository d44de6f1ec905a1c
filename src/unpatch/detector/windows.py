"""Cuts a place out of a picture, for a closer look."""

import math

import cv2
import numpy as np

from unpatch.detector.findings import Box, Region
from unpatch.media import resize

_MOST_STRETCH = 1.5


def window_box(bounds: Box, context: float, most_stretch: float = _MOST_STRETCH) -> Box:
    """Near to a square, and `context` times as wide as the bounds. It may reach past the picture."""
    left, top, right, bottom = bounds
    least = max(right - left, bottom - top) / most_stretch
    across = max(right - left, least) * context / 2
    down = max(bottom - top, least) * context / 2
    x = (left + right) / 2
    y = (top + bottom) / 2
    return math.floor(x - across), math.floor(y - down), math.ceil(x + across), math.ceil(y + down)


def extent_of(box: Box) -> np.ndarray:
    """The window's true resolution, by which the verifier tells a blown-up sprite from a patch."""
    left, top, right, bottom = box
    return np.array([[math.sqrt((right - left) * (bottom - top))]], np.float32)


def window(picture: np.ndarray, box: Box, side: int) -> np.ndarray:
    """The box as a square, from the picture at its own resolution."""
    left, top, right, bottom = box
    height, width = picture.shape[:2]
    above, below = (int(max(0, outside) * side / (bottom - top)) for outside in (-top, bottom - height))
    before, after = (int(max(0, outside) * side / (right - left)) for outside in (-left, right - width))
    # Shrunk before it is padded, so that a window on a huge picture copies no pixels.
    small = resize(picture[max(0, top) : bottom, max(0, left) : right], side - before - after, side - above - below)
    return cv2.copyMakeBorder(small, above, below, before, after, cv2.BORDER_REFLECT)


def cover_of(region: Region, box: Box, side: int) -> np.ndarray:
    """Which pixels of that window lie on the region."""
    across = (box[2] - box[0]) / side
    down = (box[3] - box[1]) / side
    to_region = np.array(
        [(across, 0, box[0] - region.box[0] + across / 2), (0, down, box[1] - region.box[1] + down / 2)]
    )
    shape = np.ascontiguousarray(region.pixels).view(np.uint8)
    return cv2.warpAffine(shape, to_region, (side, side), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP) > 0
