"""Cuts a place out of a picture, for a closer look."""

import math

import cv2
import numpy as np

from unpatch.detector.findings import Region
from unpatch.media import Box, resize

_MOST_STRETCH = 1.5


def window_box(bounds: Box, context: float, most_stretch: float = _MOST_STRETCH) -> Box:
    """Near to a square, and `context` times as wide as the bounds. It may reach past the picture."""
    least = max(bounds.width, bounds.height) / most_stretch
    across = max(bounds.width, least) * context / 2
    down = max(bounds.height, least) * context / 2
    x, y = bounds.centre
    return Box(math.floor(x - across), math.floor(y - down), math.ceil(x + across), math.ceil(y + down))


def extent_of(box: Box) -> np.ndarray:
    """The window's true resolution, by which the verifier tells a blown-up sprite from a patch."""
    return np.array([[math.sqrt(box.area)]], np.float32)


def window(picture: np.ndarray, box: Box, side: int) -> np.ndarray:
    """The box as a square, from the picture at its own resolution."""
    height, width = picture.shape[:2]
    above = max(0, -box.top) * side // box.height
    below = max(0, box.bottom - height) * side // box.height
    before = max(0, -box.left) * side // box.width
    after = max(0, box.right - width) * side // box.width
    # Shrunk before it is padded, so that a window on a huge picture copies no pixels.
    small = resize(picture[box.slices], side - before - after, side - above - below)
    return cv2.copyMakeBorder(small, above, below, before, after, cv2.BORDER_REFLECT)


def cover_of(region: Region, box: Box, side: int) -> np.ndarray:
    """Which pixels of that window lie on the region."""
    across = box.width / side
    down = box.height / side
    corner = box.within(region.box)
    to_region = np.array([(across, 0, corner.left + across / 2), (0, down, corner.top + down / 2)])
    shape = np.ascontiguousarray(region.pixels).view(np.uint8)
    return cv2.warpAffine(shape, to_region, (side, side), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP) > 0
