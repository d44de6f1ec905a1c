"""Takes samples of a harmless place's features, for `teach`."""

import math

import numpy as np

from unpatch.detector import Region, Scanner
from unpatch.detector.describing import describe, window_side
from unpatch.detector.windows import window
from unpatch.media import Box
from unpatch.scanning.marks import Marked
from unpatch.threats import photograph

_ZOOM = 1.6  # Each place is also seen up to this much nearer and farther.
_RIM = 0.06  # of a place's side. An alarm's outline is never exact, so its surroundings are taught too.


def sample_place(example: Marked, box: Box, windows: int, scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    """Rows of features, from windows at random places and sizes. Every other one is seen as another camera might."""
    assert scanner.info.verifier
    place = _with_rim(box, example.patches)
    usual_side = window_side(example.picture, Region(box, score=1), scanner.info)
    rows = []
    for number in range(windows):
        side = math.ceil(usual_side * _ZOOM ** rng.uniform(-1, 1))
        x = _start(place.box.left, place.box.right, side, rng)
        y = _start(place.box.top, place.box.bottom, side, rng)
        cut = Box.sized(x, y, side, side)
        pixels = window(example.picture, cut, scanner.info.verifier.side)
        rows.append(describe(photograph(pixels, rng) if number % 2 else pixels, cut, place, scanner.graph).features)
    return np.vstack(rows)


def _with_rim(box: Box, patches: list[Box]) -> Region:
    """Without the places that are marked as patches."""
    box = box.grown(round(_RIM * min(box.width, box.height)))
    shape = np.ones((box.height, box.width), bool)
    for patch in patches:
        shape[patch.within(box).slices] = False
    return Region(box, score=1, shape=shape)


def _start(low: int, high: int, side: int, rng: np.random.Generator) -> int:
    """Often at an end, or the edges would seldom be seen."""
    first, last = sorted((low, high - side))
    return round(np.clip(rng.uniform(first - side / 4, last + side / 4), first, last))
