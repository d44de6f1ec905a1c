"""From a decoded video frame to the picture that a player shows."""

from typing import Any

import cv2
import numpy as np

from unpatch.media.pages import Picture, upright

# FFmpeg's numbers for colour matrices
_BT709 = 1
_UNSPECIFIED = 2
_YCGCO = 8
_CONVERTIBLE = {0, 1, 2, 4, 5, 6, 7, 9}
_FULL_RANGE = 2
_FROM_YCGCO = np.array([(1, -1, 1), (1, 1, 0), (1, -1, -1)])
# The signs of a display matrix's turning part, and the EXIF orientation that does the same.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
SIDEWAYS = {5, 6, 7, 8}


def orientation_of(frame: Any) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    turning = np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]].astype(float)
    signs = np.sign(turning) * (np.abs(turning) > np.abs(turning).max() / 2)
    return _ORIENTATIONS.get(tuple(signs.astype(int).tolist()), 1)


def picture_of(frame: Any, converter: Any) -> Picture:
    matrix = frame.colorspace
    if matrix not in _CONVERTIBLE:  # FFmpeg's converter refuses these.
        frame.colorspace = _UNSPECIFIED if matrix == _YCGCO else _BT709
    if matrix == _YCGCO:
        rgb = _from_ycgco(converter.reformat(frame, format="yuv444p", threads=1))
    else:
        rgb = np.ascontiguousarray(converter.reformat(frame, format="rgb24", threads=1).to_ndarray())
    return upright(rgb, orientation_of(frame))


def _from_ycgco(frame: Any) -> Picture:
    black, gain = (0, 1.0) if frame.color_range == _FULL_RANGE else (16, 255 / 219)
    offsets = -_FROM_YCGCO @ (black, 128, 128)
    return cv2.transform(cv2.merge(list(frame.to_ndarray())), gain * np.c_[_FROM_YCGCO, offsets])
