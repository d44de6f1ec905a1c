"""Where a fixed camera's picture has changed."""

import math

import cv2
import numpy as np

from unpatch.media import Box, Picture, resize

BLOCK = 8
_CHANGE = 6  # A block has changed when its values differ by more than this many grey levels, on average.
_GLIMPSE_SIDE = 320


def changed_squares(before: Picture, after: Picture, unit: int = BLOCK) -> np.ndarray:
    """For each square of `unit` pixels, whether a block in it has changed."""
    height, width = after.shape[:2]
    blocks = cv2.resize(cv2.absdiff(before, after), (width // BLOCK, height // BLOCK), interpolation=cv2.INTER_AREA)
    changed = cv2.transform(blocks, np.full((1, 3), 1 / 3)) > _CHANGE
    return cv2.resize(changed * np.float32(1), (width // unit, height // unit), interpolation=cv2.INTER_AREA) > 0


def boxes_around(changed: np.ndarray) -> list[Box]:
    """Each group of squares."""
    outlines, _ = cv2.findContours(changed.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [Box.sized(*cv2.boundingRect(outline)) for outline in outlines]


class ShrunkFrames:
    """Shrinks a camera's frames only where they have changed, since that is a quarter of the work of a scan."""

    def __init__(self) -> None:
        self._frame: Picture | None = None
        self._glimpse = np.empty(0, np.uint8)
        """Some of each part's pixels, as they were when it was last shrunk."""
        self._changed = np.ones((1, 1), bool)
        self._shrunk: Picture | None = None

    def take(self, frame: Picture) -> bool:
        """Says whether any of it has changed."""
        step = max(1, min(frame.shape[:2]) // _GLIMPSE_SIDE)
        height, width = (max(1, side // step // BLOCK) * BLOCK for side in frame.shape[:2])
        glimpse = cv2.resize(frame, (width, height), interpolation=cv2.INTER_NEAREST)
        if self._frame is None or self._frame.shape != frame.shape:
            self._frame = frame
            self._glimpse = glimpse
            self._shrunk = None
            return True
        self._frame = frame
        # With a rim, for the edge of a thing that reaches only a little into a block.
        self._changed = cv2.dilate(changed_squares(self._glimpse, glimpse).view(np.uint8), None)
        cv2.copyTo(glimpse, cv2.resize(self._changed, (width, height), interpolation=cv2.INTER_NEAREST), self._glimpse)
        return bool(self._changed.any())

    def resize(self, picture: Picture, width: int, height: int) -> Picture:
        if picture is not self._frame or width >= picture.shape[1]:
            return resize(picture, width, height)
        if self._shrunk is None:
            self._shrunk = resize(picture, width, height)
            return self._shrunk
        # On the grid where the edges of both pictures' pixels meet, a piece shrinks as it would within the whole.
        rows = math.gcd(height, picture.shape[0])
        columns = math.gcd(width, picture.shape[1])
        for box in boxes_around(self._changed):
            top, bottom = _span(box.top, box.bottom, self._changed.shape[0], rows)
            left, right = _span(box.left, box.right, self._changed.shape[1], columns)
            piece = Box(left, top, right, bottom)
            source = piece.scaled(picture.shape[1] // columns, picture.shape[0] // rows)
            target = piece.scaled(width // columns, height // rows)
            self._shrunk[target.slices] = resize(picture[source.slices], target.width, target.height)
        return self._shrunk


def _span(start: int, end: int, squares: int, parts: int) -> tuple[int, int]:
    return start * parts // squares, math.ceil(end * parts / squares)
