"""A region's local features, from the verifier's encoder, on a grid that is fine enough to show a small patch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unpatch.detector.detector_file import DetectorInfo
from unpatch.detector.findings import Region
from unpatch.detector.session import Stages
from unpatch.detector.windows import cover_of, window
from unpatch.media import Box, Picture

_LEAST_SHARE = 0.8  # A small region is enlarged until its longer side is this share of a window.
_OVERLAP = 0.125  # of a window
_INSIDE = 0.9  # A spot counts if this much of it lies on the region.


@dataclass(frozen=True)
class Spots:
    features: np.ndarray
    """A row for each spot."""
    boxes: np.ndarray
    """Likewise, in the picture's pixels."""


def window_side(picture: Picture, region: Region, info: DetectorInfo) -> int:
    """In the picture's pixels: as fine as the localiser sees it."""
    assert info.pyramid and info.verifier
    finest = info.verifier.side * max(1, min(picture.shape[:2]) / info.pyramid.finest)
    return math.ceil(min(finest, max(region.pixels.shape) / _LEAST_SHARE))


def spots_of(picture: Picture, region: Region, info: DetectorInfo, graph: Stages) -> Spots:
    assert info.verifier
    tiles = _tiles(region, window_side(picture, region, info))
    windows = [describe(window(picture, box, info.verifier.side), box, region, graph) for box in tiles]
    return Spots(np.vstack([spots.features for spots in windows]), np.vstack([spots.boxes for spots in windows]))


def _tiles(region: Region, side: int) -> Iterator[Box]:
    """Windows that cover the region's box."""
    for y in _starts(region.box.top, region.box.bottom, side):
        for x in _starts(region.box.left, region.box.right, side):
            yield Box.sized(x, y, side, side)


def describe(pixels: Picture, box: Box, region: Region, graph: Stages) -> Spots:
    """The spots that lie on the region, of the window `pixels` at `box`. A spot is the mean of 2 x 2 tokens."""
    [tokens] = graph(pixels[None], verify=np.array(True), describe=np.array(True))
    grid = math.isqrt(len(tokens))
    tokens = tokens[-grid * grid :]  # The class token comes first.
    tokens = (tokens - tokens.mean(axis=1, keepdims=True)) / tokens.std(axis=1, keepdims=True)
    features = _pooled(tokens.reshape(grid, grid, -1))
    cover = cover_of(region, box, 4 * grid).reshape(grid, 4, grid, 4).mean(axis=(1, 3))
    rows, columns = np.nonzero(_pooled(cover) >= _INSIDE)
    step = box.width / grid
    boxes = np.stack([columns, rows, columns + 2, rows + 2], axis=1) * step + (box.left, box.top, box.left, box.top)
    return Spots(features[rows, columns], boxes.round().astype(int))


def _starts(low: int, high: int, side: int) -> list[int]:
    if high - low <= side:
        return [(low + high - side) // 2]
    count = math.ceil((high - low - side) / (side * (1 - _OVERLAP))) + 1
    return np.linspace(low, high - side, count).round().astype(int).tolist()


def _pooled(grid: np.ndarray) -> np.ndarray:
    return (grid[:-1, :-1] + grid[:-1, 1:] + grid[1:, :-1] + grid[1:, 1:]) / 4
