"""From pixels to picture files."""

from pathlib import Path

import cv2
import numpy as np

from unpatch.storage.writing import write_bytes


def write_png(path: Path, pixels: np.ndarray, overwrite: bool = True) -> None:
    """Saves an RGB or RGBA picture, or a boolean mask as black and white."""
    if pixels.ndim == 2:
        stored = pixels.astype(np.uint8) * 255
    else:
        stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    options = [cv2.IMWRITE_PNG_BILEVEL, 1] if pixels.ndim == 2 else []
    write_bytes(path, cv2.imencode(".png", stored, options)[1].tobytes(), overwrite)
