"""From a map of suspicion to candidate patches, and from those to regions of the picture."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from unpatch.detector.findings import Box, Region

STRIDE = 8  # pixels to a cell, at the finest scale
_REFERENCE_AREA = 224 * 224
_DEPTH = 1.5  # A candidate is outlined at least this far below its peak.

Pair = tuple[float, float]


@dataclass(frozen=True)
class Candidate:
    """A connected group of suspect cells."""

    evidence: float
    cells: np.ndarray
    """Logits of its box and a rim around it; above 0 on the candidate itself."""
    origin: Pair
    """The cells' top left corner, in the picture's pixels."""
    cell: Pair
    """A cell's width and height, likewise."""
    limits: tuple[int, int]
    """The picture's width and height."""

    @property
    def bounds(self) -> Box:
        """The pixels under its cells."""
        far = np.add(self.origin, np.multiply(self.cell, self.cells.shape[::-1]))
        left, top = np.floor(self.origin).clip(0).astype(int).tolist()
        right, bottom = np.minimum(np.ceil(far), self.limits).astype(int).tolist()
        return left, top, right, bottom

    def region(self, score: float) -> Region:
        """The candidate at the picture's own resolution."""
        (left, top, right, bottom), (across, down) = self.bounds, self.cell
        x, y = left + 0.5 - self.origin[0], top + 0.5 - self.origin[1]
        to_cells = np.array([(1 / across, 0, x / across - 0.5), (0, 1 / down, y / down - 0.5)])
        chances = (255 / (1 + np.exp(-self.cells.clip(-20, 20)))).round().astype(np.uint8)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        chances = cv2.warpAffine(chances, to_cells, (right - left, bottom - top), None, flags, cv2.BORDER_REPLICATE)
        shape = chances >= min(128, chances.max())
        x, y, width, height = cv2.boundingRect(shape.view(np.uint8))
        return Region(
            (left + x, top + y, left + x + width, top + y + height), score, shape[y : y + height, x : x + width]
        )


@dataclass(frozen=True)
class SuspicionMap:
    logits: np.ndarray
    evidence: np.ndarray
    """The logits' 3 x 3 means: one odd cell is no patch."""
    cell: Pair
    size: tuple[int, int]
    """The picture's width and height."""

    @property
    def log_area(self) -> float:
        """How many e-folds more was scanned than a 224 px picture has; 0 for smaller ones."""
        return max(0.0, math.log(self.logits.size * STRIDE**2 / _REFERENCE_AREA))

    def candidates(self, above: float) -> list[Candidate]:
        """The places whose evidence is above a level, strongest first.

        Clear ones are outlined where the odds are even. The level then sinks, to outline ever fainter ones.
        """
        found, waiting, level = list[Candidate](), self.evidence > above, 0.0
        taken = np.zeros_like(waiting)
        while waiting.any():
            if (ready := waiting & (self.evidence > level + _DEPTH)).any():
                _, labels, boxes, _ = cv2.connectedComponentsWithStats(((self.logits > level) | ready).view(np.uint8))
                for label in np.unique(labels[ready]):
                    left, top, width, height, _ = boxes[label].tolist()
                    area = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
                    own = labels[area] == label
                    if not taken[area][own].any():  # Otherwise it is only the shoulder of a stronger one.
                        origin = (area[1].start * self.cell[0], area[0].start * self.cell[1])
                        cells, peak = _solid(self.logits[area] - level, own), float(self.evidence[area][own].max())
                        found.append(Candidate(peak, cells, origin, self.cell, self.size))
                    taken[area] |= own
                waiting &= ~taken
            level -= 1
        return sorted(found, key=lambda candidate: -candidate.evidence)


def _solid(logits: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Logits that are positive only on a group of cells and on its holes, where a patch has a plain middle."""
    outlines, _ = cv2.findContours(own.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = cv2.drawContours(np.zeros(own.shape, np.uint8), outlines, -1, 1, cv2.FILLED) > 0
    return np.where(own, logits.clip(0.01), np.where(filled, 4, -np.abs(logits)))
