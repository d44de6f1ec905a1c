"""Fills the holes where patches were."""

import cv2
import numpy as np

from unpatch.detector.findings import Finding, Region
from unpatch.media import Box, Picture, resize

_SIDE = 64  # Fills are soft, so a hole and its surroundings are worked on at this size.
_SQUARISH = 0.82  # of the rectangle around it; a disc covers 0.79
_GROWTH = 0.02  # of its shorter side
_BLURS = (1, 2, 4, 8, 16)
_FLATNESS = 0.5  # How far a grainy fill is drawn to its mean colour. Amid noise, models read shapes into a blur.
_GRAIN_SAMPLES = 2000
_GRAIN_SHARE = 0.95
_GREY = np.array([128, 128, 128, 255], np.float32)

type Area = tuple[slice, slice]


def fill(picture: Picture, finding: Finding, grainy: bool = False) -> None:
    """Fills each region in place. No pixel of any region has a say in what takes its place.

    In a `grainy` picture the fill gets grain too, since a smooth spot there draws a model's attention.
    """
    holes = [_hole(region, picture) for region in finding.regions]
    unknown = np.zeros(picture.shape[:2], np.uint8)
    for area, hole in holes:
        unknown[area] |= hole
    for area, hole in holes:
        filling = _blended(picture[area], unknown[area], hole, _FLATNESS if grainy else 0)
        if grainy and not unknown[area].all():
            filling = cv2.add(filling, _grain(picture[area], unknown[area]), dtype=cv2.CV_8U)
        cv2.copyTo(filling, hole, picture[area])
        unknown[area] &= ~hole


def _blended(pixels: Picture, unknown: np.ndarray, hole: np.ndarray, flatness: float) -> Picture:
    """The surroundings, blended inwards. Sharper inpainting invents edges that mislead models."""
    known = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
    known = resize(cv2.bitwise_and(known, known, mask=(unknown == 0).view(np.uint8)), _SIDE, _SIDE).astype(np.float32)
    # Each width of blur outweighs the next wider one wherever it reaches known pixels. Grey is the last resort.
    blend = sum(cv2.GaussianBlur(known, (0, 0), width) / width**2 for width in _BLURS) + _GREY * 1e-9
    colours = 255 * blend[..., :3] / blend[..., 3:]
    mean = cv2.mean(colours, resize(hole * np.uint8(255), _SIDE, _SIDE))[:3]
    colours += flatness * (mean - colours)
    return cv2.resize(colours.round().clip(0, 255).astype(np.uint8), unknown.shape[::-1])


def _grain(pixels: Picture, unknown: np.ndarray) -> np.ndarray:
    """The surroundings' own, shuffled, and without the strongest, which is edges."""
    clear = cv2.dilate(unknown, None) == 0
    detail = cv2.subtract(pixels, cv2.blur(pixels, (3, 3)), dtype=cv2.CV_16S)[clear if clear.any() else unknown == 0]
    rng = np.random.default_rng(0)
    detail = rng.choice(detail, _GRAIN_SAMPLES)
    weakest = detail[np.abs(detail).sum(axis=1).argsort()[: round(_GRAIN_SHARE * _GRAIN_SAMPLES)]]
    return weakest[rng.integers(len(weakest), size=unknown.shape)]


def _hole(region: Region, picture: Picture) -> tuple[Area, np.ndarray]:
    """The region's surroundings, and in them the pixels to fill, as uint8: a little more than its mask."""
    box = region.box
    margin = 4 + max(box.width, box.height) // 4
    around = box.grown(margin).intersection(Box(0, 0, picture.shape[1], picture.shape[0]))
    hole = np.zeros((around.height, around.width), np.uint8)
    hole[box.within(around).slices] = region.pixels
    outline = np.vstack(cv2.findContours(hole, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    rectangle = cv2.minAreaRect(outline)
    width, height = rectangle[1]
    if cv2.countNonZero(hole) > _SQUARISH * (width + 1) * (height + 1):  # The mask rounds off a square's corners.
        cv2.fillConvexPoly(hole, cv2.boxPoints(rectangle).round().astype(np.int32), 1)
    grow = max(1, round(_GROWTH * min(box.width, box.height)))
    return around.slices, cv2.dilate(hole, np.ones((2 * grow + 1,) * 2, np.uint8))
