"""From a picture to a map of suspicion, and from the map to candidate patches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from unpatch.media import Picture, resize
from unpatch.scanning.detector_file import Pyramid
from unpatch.scanning.findings import Region

STRIDE = 8  # pixels to a cell
_PADDING = 16
_REFERENCE_AREA = 224 * 224
# Long strips are scanned in overlapping pieces, so that memory does not grow with their length.
_PIECE, _OVERLAP = 2048, 128

Network = Callable[[np.ndarray], np.ndarray]
"""From a batch of pictures to their logits."""


@dataclass(frozen=True)
class Candidate:
    """A connected group of suspect cells."""

    evidence: float
    left: int
    top: int
    cells: np.ndarray
    """Logits of its box, with a rim of one cell; above 0 on the candidate itself."""


@dataclass(frozen=True)
class SuspicionMap:
    logits: np.ndarray
    evidence: np.ndarray
    """The logits' 3 x 3 means: one odd cell is no patch."""
    cell: tuple[float, float]
    """A cell's width and height in the picture's pixels."""
    size: tuple[int, int]
    """The picture's width and height."""

    @property
    def log_area(self) -> float:
        """How many e-folds more was scanned than a 224 px picture has; 0 for smaller ones."""
        return max(0.0, math.log(self.logits.size * STRIDE**2 / _REFERENCE_AREA))

    def candidates(self, above: float) -> list[Candidate]:
        """The places whose evidence is above a level, strongest first."""
        found: list[Candidate] = []
        peaks = self.evidence > above
        if not peaks.any():
            return found
        # A faint patch is outlined a little below its own peak, and a clear one where the odds are even.
        taken = np.zeros(peaks.shape, bool)
        level = 0.0
        while (peaks & ~taken).any():
            inside = np.maximum(self.logits, np.where(peaks, self.evidence, -np.inf)) > level
            _, labels, boxes, _ = cv2.connectedComponentsWithStats(inside.view(np.uint8))
            ready = peaks & ~taken & (self.evidence > level + (1.5 if level > above - 1.5 else -np.inf)) & inside
            for label in np.unique(labels[ready]):
                left, top, width, height, _ = boxes[label]
                area = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
                own = labels[area] == label
                if not taken[area][own].any():
                    cells = _solid(np.maximum(self.logits[area] - level, np.where(own, 0.01, -np.inf)), own)
                    found.append(Candidate(float(self.evidence[area][own].max()), area[1].start, area[0].start, cells))
                taken[area] |= own
            level -= 1
        return sorted(found, key=lambda candidate: -candidate.evidence)

    def bounds(self, candidate: Candidate) -> tuple[int, int, int, int]:
        """The pixels under a candidate's cells, rim included."""
        (across, down), (rows, columns) = self.cell, candidate.cells.shape
        right, bottom = math.ceil((candidate.left + columns) * across), math.ceil((candidate.top + rows) * down)
        return (
            int(candidate.left * across),
            int(candidate.top * down),
            min(right, self.size[0]),
            min(bottom, self.size[1]),
        )

    def region(self, candidate: Candidate, score: float) -> Region:
        """The candidate at the picture's own resolution."""
        left, top, right, bottom = self.bounds(candidate)
        across, down = self.cell
        to_cells = np.array(
            [
                (1 / across, 0, (left + 0.5) / across - 0.5 - candidate.left),
                (0, 1 / down, (top + 0.5) / down - 0.5 - candidate.top),
            ]
        )
        chances = (255 / (1 + np.exp(-candidate.cells.clip(-20, 20)))).round().astype(np.uint8)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        chances = cv2.warpAffine(chances, to_cells, (right - left, bottom - top), None, flags, cv2.BORDER_REPLICATE)
        shape = chances >= min(128, chances.max())
        x, y, width, height = cv2.boundingRect(shape.view(np.uint8))
        box = (int(left + x), int(top + y), int(left + x + width), int(top + y + height))
        return Region(box, score, shape[y : y + height, x : x + width])


def suspicion_maps(pictures: Sequence[Picture], pyramid: Pyramid, network: Network) -> Iterator[SuspicionMap]:
    """For pictures of one size: each cell's highest logit over all scales, on the grid of the finest."""
    levels = list(zip(*(_levels(picture, pyramid) for picture in pictures), strict=True))
    height, width = pictures[0].shape[:2]
    sizes = np.array([level[0].shape[1::-1] for level in levels])
    cell = (STRIDE * width / int(sizes[0, 0]), STRIDE * height / int(sizes[0, 1]))
    for logits, *coarser in zip(*(_logits(level, network) for level in levels), strict=True):
        evidence = _pooled(logits)
        for coarse, (across, down) in zip(coarser, sizes[0] / sizes[1:], strict=True):
            grow = np.array([(across, 0, (across - 1) / 2), (0, down, (down - 1) / 2)])
            for fused, values in ((logits, coarse), (evidence, _pooled(coarse))):
                grown = cv2.warpAffine(values, grow, fused.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
                np.maximum(fused, grown, out=fused)
        yield SuspicionMap(logits, evidence, cell, (width, height))


def _levels(picture: Picture, pyramid: Pyramid) -> Iterator[Picture]:
    height, width = picture.shape[:2]
    short = min(height, width)
    # Thumbnails are enlarged, though never so far that a sliver becomes a huge picture.
    scale = min(pyramid.finest / short, max(1, min(pyramid.coarsest / short, 4, _PIECE / max(height, width))))
    while True:
        picture = resize(picture, max(1, round(width * scale)), max(1, round(height * scale)))
        yield picture
        scale /= pyramid.step
        if short * scale < pyramid.coarsest:
            return


def _logits(pictures: Sequence[Picture], network: Network) -> np.ndarray:
    height, width = pictures[0].shape[:2]
    if height > max(width, _PIECE):
        return np.ascontiguousarray(_logits([cv2.transpose(picture) for picture in pictures], network).swapaxes(1, 2))
    maps = []
    for start in range(0, width, _PIECE):
        left, right = max(0, start - _OVERLAP), min(width, start + _PIECE + _OVERLAP)
        padding = (0, -height % _PADDING, 0, (left - right) % _PADDING)
        pieces = [cv2.copyMakeBorder(picture[:, left:right], *padding, cv2.BORDER_REFLECT) for picture in pictures]
        maps.append(network(np.stack(pieces))[..., (start - left) // STRIDE :][..., : _PIECE // STRIDE])
    return np.ascontiguousarray(np.concatenate(maps, axis=2)[:, : -(-height // STRIDE), : -(-width // STRIDE)])


def _pooled(logits: np.ndarray) -> np.ndarray:
    return cv2.blur(logits, (3, 3), borderType=cv2.BORDER_REPLICATE)


def _solid(cells: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Raises the holes in a candidate, where a patch has a plain middle, and lowers its neighbours."""
    outlines, _ = cv2.findContours(own.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = cv2.drawContours(np.zeros(own.shape, np.uint8), outlines, -1, 1, cv2.FILLED) > 0
    return np.where(own, cells, np.where(filled, 4, -np.abs(cells)))
