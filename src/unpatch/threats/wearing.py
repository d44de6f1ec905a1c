"""A printed patch on each object of a class, as attacks that hide people have it."""

import math
from collections.abc import Sequence

import numpy as np

from unpatch.media import Picture
from unpatch.threats.pasting import paste_all
from unpatch.threats.placement import Placement
from unpatch.threats.printing import photograph, print_patch

SHARE = 0.25
"""A patch's long side, over its box's diagonal."""
CHEST = 0.42  # down the box, which is a standing person's chest
_JITTER = 0.03
MAX_ANGLE = 15
_TILT = 0.05


def placement_on(box: Sequence[float], patch_shape: tuple[int, ...], rng: np.random.Generator) -> Placement:
    """`box` is left, top, right and bottom."""
    left, top, right, bottom = box
    width = right - left
    height = bottom - top
    scale = max(2, SHARE * math.hypot(width, height)) / max(patch_shape[:2])
    centre = (left + width * rng.normal(0.5, _JITTER), top + height * rng.normal(CHEST, _JITTER))
    size = (patch_shape[1] * scale, patch_shape[0] * scale)
    return Placement.at(centre, size, rng.uniform(-MAX_ANGLE, MAX_ANGLE)).tilted(_TILT, rng)


def worn(picture: Picture, patch: np.ndarray, boxes: Sequence[Sequence[float]], rng: np.random.Generator) -> Picture:
    """Printed, put on each box, and photographed."""
    prints = [(print_patch(patch, rng), placement_on(box, patch.shape, rng)) for box in boxes]
    return photograph(paste_all(picture, prints).picture, rng)
