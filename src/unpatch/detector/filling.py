"""Fills the holes where patches were."""

import cv2
import numpy as np

from unpatch.detector.findings import Finding, Region
from unpatch.media import Picture, resize

_SIDE = 64  # Fills are soft, so a hole and its surroundings are worked on at this size.
_SQUARISH = 0.82  # of the rectangle around it; a disc covers 0.79
_GROWTH = 0.02  # of its shorter side
_BLURS = (1, 2, 4, 8, 16)
_GREY = np.array([128, 128, 128, 255], np.float32)

Area = tuple[slice, slice]


def fill(picture: Picture, finding: Finding) -> None:
    """Fills each region in place. No pixel of any region has a say in what takes its place."""
    holes = [_hole(region, picture) for region in finding.regions]
    unknown = np.zeros(picture.shape[:2], np.uint8)
    for area, hole in holes:
        unknown[area] |= hole
    for area, hole in holes:
        cv2.copyTo(_blended(picture[area], unknown[area]), hole, picture[area])
        unknown[area] &= ~hole


def _blended(pixels: Picture, unknown: np.ndarray) -> Picture:
    """The surroundings, blended inwards. Sharper inpainting invents edges that mislead models."""
    known = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
    known = resize(cv2.bitwise_and(known, known, mask=(unknown == 0).view(np.uint8)), _SIDE, _SIDE).astype(np.float32)
    # Each width of blur outweighs the next wider one wherever it reaches known pixels. Grey is the last resort.
    blend = sum(cv2.GaussianBlur(known, (0, 0), width) / width**2 for width in _BLURS) + _GREY * 1e-9
    colours = (255 * blend[..., :3] / blend[..., 3:]).round().clip(0, 255).astype(np.uint8)
    return cv2.resize(colours, unknown.shape[::-1])


def _hole(region: Region, picture: Picture) -> tuple[Area, np.ndarray]:
    """The region's surroundings, and in them the pixels to fill, as uint8: a little more than its mask."""
    left, top, right, bottom = region.box
    margin = 4 + max(right - left, bottom - top) // 4
    rows = slice(max(0, top - margin), bottom + margin)
    columns = slice(max(0, left - margin), right + margin)
    hole = np.zeros(picture[rows, columns].shape[:2], np.uint8)
    inner = hole[top - rows.start : bottom - rows.start, left - columns.start : right - columns.start]
    inner[:] = 1 if region.shape is None else region.shape
    outline = np.vstack(cv2.findContours(hole, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    rectangle = cv2.minAreaRect(outline)
    width, height = rectangle[1]
    if cv2.countNonZero(hole) > _SQUARISH * (width + 1) * (height + 1):  # The mask rounds off a square's corners.
        cv2.fillConvexPoly(hole, cv2.boxPoints(rectangle).round().astype(np.int32), 1)
    grow = max(1, round(_GROWTH * min(right - left, bottom - top)))
    return (rows, columns), cv2.dilate(hole, np.ones((2 * grow + 1,) * 2, np.uint8))
