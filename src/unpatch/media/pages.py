"""One decoded picture, frame or page, as its file holds it, and the RGB uint8 view of it that gets scanned."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from PIL import Image

type Picture = np.ndarray

_STRIP = 1 << 22  # pixels converted at a time, so that memory stays near the picture's own size
_SAMPLE = 1 << 20  # values from which a picture's range is judged
_OUTLIERS = 1e-4  # The share of them that may be hot or dead pixels.
_KEPT_MODES = {"L", "LA", "RGB", "RGBA", "CMYK"}
# For each EXIF orientation: whether rows become columns, and then the axis that OpenCV flips about.
_TURNS = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}


@dataclass(frozen=True)
class Page:
    stored: Image.Image | np.ndarray
    """Pillow's image for up to 8 bits. For more, height x width x grey or RGB, and perhaps alpha."""
    format: str | None
    orientation: int = 1
    metadata: dict[str, Any] = field(default_factory=dict)
    """What a cleaned copy keeps, as Pillow's options for saving."""

    def picture(self) -> Picture:
        rgb = self._rgb() if isinstance(self.stored, np.ndarray) else _in_mode(self.stored, "RGB")
        return upright(rgb, self.orientation)

    def samples(self) -> tuple[np.ndarray, str]:
        """Upright and at their own depth, as height x width x channels. With their mode: L, LA, RGB, RGBA or CMYK."""
        if isinstance(self.stored, np.ndarray):
            values = self.stored.copy()
            mode = ("L", "LA", "RGB", "RGBA")[values.shape[2] - 1]
        else:
            mode = _mode_to_keep(self.stored)
            values = _in_mode(self.stored, mode)
        return np.atleast_3d(upright(values, self.orientation)), mode

    @cached_property
    def levels(self) -> tuple[float, float]:
        """The stored values of black and white."""
        return _levels(_colour(self.stored)) if isinstance(self.stored, np.ndarray) else (0, 255)

    def _rgb(self) -> Picture:
        assert isinstance(self.stored, np.ndarray)
        black, white = self.levels
        picture = np.empty((*self.stored.shape[:2], 3), np.uint8)
        for rows in _strips(*picture.shape[:2]):
            values = np.nan_to_num(_colour(self.stored[rows]).astype(np.float32), nan=black).clip(black, white)
            picture[rows] = ((values - black) * (255 / (white - black))).round()
        return picture


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undoes an EXIF orientation."""
    transposed, axis = _TURNS.get(orientation, (False, None))
    if pixels.dtype != np.uint8:  # OpenCV is several times faster, but lacks some of these types.
        pixels = pixels.swapaxes(0, 1) if transposed else pixels
        return np.ascontiguousarray(np.flip(pixels, {None: (), -1: (0, 1)}.get(axis, axis)))
    pixels = cv2.transpose(pixels) if transposed else pixels
    return pixels if axis is None else cv2.flip(pixels, axis)


def _strips(height: int, width: int) -> list[slice]:
    rows = max(1, _STRIP // width)
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]


def _in_mode(image: Image.Image, mode: str) -> np.ndarray:
    strips = _strips(image.height, image.width)
    if len(strips) == 1:
        return np.atleast_3d(np.array(_converted(image, mode)))
    pixels = np.empty((image.height, image.width, len(mode)), np.uint8)
    for rows in strips:
        strip = _converted(image.crop((0, rows.start, image.width, rows.stop)), mode)
        pixels[rows] = np.atleast_3d(np.asarray(strip))
    return pixels


def _converted(image: Image.Image, mode: str) -> Image.Image:
    if image.mode == "P":  # Pillow warns of a palette's transparency on any other way.
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)


def _mode_to_keep(image: Image.Image) -> str:
    if image.mode in _KEPT_MODES and "transparency" not in image.info:
        return image.mode
    colour = "L" if image.mode in {"1", "L", "LA"} else "RGB"
    return f"{colour}A" if image.has_transparency_data else colour


def _colour(samples: np.ndarray) -> np.ndarray:
    return samples[..., :3] if samples.shape[2] >= 3 else samples[..., :1]


def _levels(samples: np.ndarray) -> tuple[float, float]:
    """Cameras keep 10, 12 or 14 bits in 16 without saying so, and wider types state no range at all."""
    step = max(1, round((samples.size / _SAMPLE) ** 0.5))
    values = samples[::step, ::step].astype(np.float64).ravel()
    values = values[np.isfinite(values)]
    if not values.size or not values.any():
        return 0, 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
    if samples.dtype.kind == "u" and samples.dtype.itemsize == 2 and not (values % 257).any():
        return 0, 65535  # Widened from 8 bits, however dark.
    low, high = np.quantile(values, (_OUTLIERS, 1 - _OUTLIERS), method="nearest").tolist()
    black = low if low < -0.05 * abs(high) else 0
    span = high - black
    if samples.dtype.kind != "f":
        bits = max(8, int(span).bit_length())
        return black, black + 2 ** (bits + bits % 2) - 1
    usual = [white for white in (1, 255, 65535) if white / 4 < span <= white * 1.1 and not black]
    return black, black + (usual[0] if usual else span if span > 0 else 1)
