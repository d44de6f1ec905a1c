"""Scans a fixed camera's frames, and runs the networks only on what has changed."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from unpatch.detector.changes import ShrunkFrames, boxes_around, changed_squares
from unpatch.detector.detector_file import DetectorInfo, Pyramid
from unpatch.detector.findings import Finding
from unpatch.detector.session import Graph, Stages
from unpatch.detector.verdicts import judge_pictures
from unpatch.media import Box, Picture

REFRESH_EVERY = 50  # frames, after which all is scanned afresh
_REACH = 2  # How many paddings away from a change the localiser's map is replaced.
_CONTEXT = 1  # How many more it is shown.
_MOST_REDONE = 0.6  # of the picture. Past that, one pass over all of it is cheaper.
_WINDOWS_KEPT = 128


class SceneScanner:
    """For one camera, and one thread.

    Each part is compared with what it was when it was last scanned, and not with the frame before. So slow change
    adds up until it counts.
    """

    def __init__(self, graph: Graph, info: DetectorInfo) -> None:
        self._graph = graph
        self._info = info
        self._stages: Stages = graph
        self._frames = 0
        self._shrunk = ShrunkFrames()
        self._latest: Finding | None = None

    def scan(self, picture: Picture) -> Finding:
        if self._info.pyramid and self._frames % REFRESH_EVERY == 0:
            self._stages = _Remembering(self._graph, self._info.pyramid)
            self._shrunk = ShrunkFrames()
        self._frames += 1
        if self._shrunk.take(picture) or self._latest is None:
            [verdict] = judge_pictures([picture], self._info, self._stages, self._shrunk.resize)
            self._latest = verdict.finding(picture)
        return self._latest


@dataclass(frozen=True)
class _Answer:
    pictures: np.ndarray
    stage: tuple
    output: np.ndarray


class _Remembering:
    """Stands in for a detector's graph."""

    def __init__(self, graph: Graph, pyramid: Pyramid) -> None:
        self.inputs = graph.inputs
        self._graph = graph
        self._pyramid = pyramid
        self._maps: dict[tuple[int, ...], _Answer] = {}
        self._windows: deque[_Answer] = deque(maxlen=_WINDOWS_KEPT)

    def __call__(self, pictures: np.ndarray, **others: np.ndarray) -> np.ndarray:
        return self._window(pictures, others) if others else self._map(pictures)

    def _window(self, pictures: np.ndarray, others: dict[str, np.ndarray]) -> np.ndarray:
        stage = tuple((name, value.tobytes()) for name, value in others.items())
        for earlier in reversed(self._windows):
            if earlier.stage == stage and not changed_squares(earlier.pictures[0], pictures[0]).any():
                return earlier.output
        self._windows.append(_Answer(pictures, stage, self._graph(pictures, **others)))
        return self._windows[-1].output

    def _map(self, pictures: np.ndarray) -> np.ndarray:
        earlier = self._maps.get(pictures.shape)
        if earlier is None or not self._update(earlier.pictures[0], earlier.output[0], pictures[0]):
            earlier = self._maps[pictures.shape] = _Answer(pictures, (), self._graph(pictures))
        return earlier.output

    def _update(self, scanned: Picture, logits: np.ndarray, picture: Picture) -> bool:
        """Brings the first two up to date, unless too much has changed."""
        unit = self._pyramid.padding  # Pieces on this grid meet the network's strides as the whole does.
        cells = unit // self._pyramid.stride
        changed = changed_squares(scanned, picture, unit)
        if not changed.any():
            return True
        stale = cv2.dilate(changed.view(np.uint8), np.ones((2 * _REACH + 1,) * 2, np.uint8))
        boxes = boxes_around(stale)
        if sum(box.grown(_CONTEXT).area for box in boxes) > _MOST_REDONE * stale.size:
            return False
        for box in boxes:
            shown = box.grown(_CONTEXT).intersection(Box(0, 0, stale.shape[1], stale.shape[0]))
            [fresh] = self._graph(np.ascontiguousarray(picture[shown.scaled(unit, unit).slices])[None])
            logits[box.scaled(cells, cells).slices] = fresh[box.within(shown).scaled(cells, cells).slices]
            pixels = box.scaled(unit, unit).slices
            scanned[pixels] = picture[pixels]
        return True
