"""From the localiser's maps to proposals, and from those to regions of the picture."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from unpatch.detector.findings import Region
from unpatch.media import Box, Picture

_DEPTH = 1.5  # A proposal is outlined at least this far below its peak.
_SOLID = 4  # The logit given to a hole in a proposal.
_SAME_PLACE = 0.4  # IoU
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_FRESH = 2  # In the flood's mask, where 1 is a cell that a stronger proposal has taken.
_FLOOD = 8 | _FRESH << 8 | cv2.FLOODFILL_MASK_ONLY | cv2.FLOODFILL_FIXED_RANGE

type Pair = tuple[float, float]


@dataclass(frozen=True)
class Proposal:
    """A connected group of suspect cells."""

    evidence: float
    cells: np.ndarray
    """Logits of its box and a rim around it; above 0 on the proposal itself."""
    origin: Pair
    """The cells' top left corner, in the picture's pixels."""
    cell: Pair
    """A cell's width and height, likewise."""
    limits: tuple[int, int]
    """The picture's width and height."""
    peak: Pair = (0, 0)
    """Where its evidence is highest, in the picture's pixels."""

    @property
    def is_clear(self) -> bool:
        """Whether it is outlined where the odds are even."""
        return self.evidence >= _DEPTH

    @property
    def bounds(self) -> Box:
        """The pixels under its cells."""
        rows, columns = self.cells.shape
        x, y = self.origin
        across, down = self.cell
        box = Box(math.floor(x), math.floor(y), math.ceil(x + columns * across), math.ceil(y + rows * down))
        return box.intersection(Box(0, 0, *self.limits))

    def region(self, score: float) -> Region:
        """The proposal at the picture's own resolution."""
        box = self.bounds
        across, down = self.cell
        first_column = (box.left + 0.5 - self.origin[0]) / across - 0.5
        first_row = (box.top + 0.5 - self.origin[1]) / down - 0.5
        to_cells = np.array([(1 / across, 0, first_column), (0, 1 / down, first_row)])
        chances = (255 / (1 + np.exp(-self.cells.clip(-20, 20)))).round().astype(np.uint8)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        chances = cv2.warpAffine(chances, to_cells, (box.width, box.height), None, flags, cv2.BORDER_REPLICATE)
        return Region.of_mask(chances >= min(128, chances.max()), score, (box.left, box.top))


@dataclass(frozen=True)
class EvidenceMap:
    """The localiser's output at one scale."""

    logits: np.ndarray
    evidence: np.ndarray
    """The logits' 3 x 3 means: one odd cell is no patch."""
    cell: Pair
    size: tuple[int, int]
    """The picture's width and height."""

    def proposals(self, above: float) -> list[Proposal]:
        """One for each peak of evidence above a level, strongest first, unless a stronger one's outline takes it in.

        A clear one is outlined where the odds are even, and a faint one a little below its own peak.
        """
        if self.evidence.max() <= above:
            return []
        is_peak = (self.evidence > above) & (self.evidence == cv2.dilate(self.evidence, _NEIGHBOURS))
        peaks = np.argwhere(is_peak)[np.argsort(-self.evidence[is_peak], kind="stable")].tolist()
        rows, columns = self.logits.shape
        taken = np.zeros((rows + 2, columns + 2), np.uint8)  # OpenCV's flood wants a border.
        return [self._grown(row, column, taken) for row, column in peaks if not taken[row + 1, column + 1]]

    def _grown(self, row: int, column: int, taken: np.ndarray) -> Proposal:
        peak = float(self.evidence[row, column])
        level = min(0, peak - _DEPTH)
        seed = float(self.logits[row, column])
        self.logits[row, column] = max(seed, peak)  # A peak may lie in a plain spot of its patch.
        reach = float(self.logits[row, column]) - level
        *_, flooded = cv2.floodFill(self.logits, taken, (column, row), 0, reach, math.inf, _FLOOD)
        area = Box.sized(*flooded).grown(1).slices
        marks = taken[1:-1, 1:-1][area]
        cells = _solid(self.logits[area] - level, marks == _FRESH)
        self.logits[row, column] = seed
        marks[cv2.dilate((cells > 0).view(np.uint8), _NEIGHBOURS) > 0] = 1
        across, down = self.cell
        origin = (area[1].start * across, area[0].start * down)
        return Proposal(peak, cells, origin, self.cell, self.size, ((column + 0.5) * across, (row + 0.5) * down))


@dataclass(frozen=True)
class EvidenceMaps:
    """One picture's. The scales stay apart, or a broad, faint blob at one would swallow a sharp peak at another."""

    scales: list[EvidenceMap]
    """Finest first."""
    finest: Picture
    """The picture at that scale."""

    @property
    def peak(self) -> float:
        return max(float(scale.evidence.max()) for scale in self.scales)

    def proposals(self, above: float) -> list[Proposal]:
        """Strongest first. A place that shows alike at several scales comes once."""
        found = [(proposal, scale) for scale, own in enumerate(self.scales) for proposal in own.proposals(above)]
        found.sort(key=lambda pair: -pair[0].evidence)
        boxes = np.array([proposal.bounds for proposal, _ in found]).reshape(-1, 4)
        scales = np.array([scale for _, scale in found])
        return [
            proposal
            for index, (proposal, scale) in enumerate(found)
            if not (_overlaps(boxes[index], boxes[:index][scales[:index] != scale]) > _SAME_PLACE).any()
        ]

    def strongest(self) -> Proposal:
        return self.proposals(self.peak - 1e-3)[0]


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(axis=1)
    return shared / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared)


def _solid(logits: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Logits that are positive only on a group of cells and on its holes, where a patch has a plain middle."""
    return np.where(own, logits.clip(0.01), np.where(without_holes(own), _SOLID, -np.abs(logits)))


def without_holes(mask: np.ndarray) -> np.ndarray:
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), outlines, -1, 1, cv2.FILLED) > 0
