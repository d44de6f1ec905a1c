"""Draws a finding on its picture."""

import cv2
import numpy as np

from unpatch.detector.findings import Finding, Region
from unpatch.media import Picture, resize

_YELLOW = (255, 225, 0)
_BLACK = (0, 0, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SIDE_PER_LINE = 260  # Lines are a pixel wide for each this many of the picture's long side.


def drawn(picture: Picture, finding: Finding, labels: bool = True, long_side: int | None = None) -> Picture:
    """A copy with a line around each patch, edged in black to stand out on any colour."""
    scale = long_side / max(picture.shape[:2]) if long_side else 1
    canvas = resize(picture, max(1, round(finding.width * scale)), max(1, round(finding.height * scale))).copy()
    thickness = max(2, round(max(canvas.shape[:2]) / _SIDE_PER_LINE))
    outlines = [(outline * scale).round().astype(np.int32) for region in finding.regions for outline in _edges(region)]
    cv2.polylines(canvas, outlines, True, _BLACK, 2 * thickness, cv2.LINE_AA)
    cv2.polylines(canvas, outlines, True, _YELLOW, thickness, cv2.LINE_AA)
    for region in finding.regions if labels else ():
        box = region.box.scaled(scale, scale)
        _label(canvas, f"patch {region.score:.2f}", box.left, box.top, thickness)
    return canvas


def _edges(region: Region) -> list[np.ndarray]:
    shape = np.ascontiguousarray(region.pixels).view(np.uint8)
    return list(cv2.findContours(shape, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=region.box[:2])[0])


def _label(canvas: Picture, text: str, x: int, y: int, thickness: int) -> None:
    """Above the point, or as near to that as the picture allows."""
    size = thickness / 4
    (width, height), descent = cv2.getTextSize(text, _FONT, size, 1)
    left = max(0, min(x, canvas.shape[1] - width - 2 * thickness))
    top = max(0, y - height - descent - 2 * thickness)
    cv2.rectangle(canvas, (left, top), (left + width + 2 * thickness, top + height + descent), _YELLOW, cv2.FILLED)
    baseline = (left + thickness, top + height)
    cv2.putText(canvas, text, baseline, _FONT, size, _BLACK, max(1, thickness // 3), cv2.LINE_AA)
