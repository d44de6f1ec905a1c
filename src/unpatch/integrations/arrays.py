"""Batches of floats in a declared range, as other libraries keep pictures."""

import numpy as np
from numpy.typing import ArrayLike

from unpatch.detector import Denoising, Finding, Scanner
from unpatch.errors import UnpatchError

_OVERSHOOT = 0.25  # Bicubic resizing and half precision leave values a little out of range.


def as_pictures(values: np.ndarray, black: ArrayLike, white: ArrayLike) -> np.ndarray:
    """From batch x height x width x RGB between `black` and `white`, to uint8."""
    if values.ndim != 4 or values.shape[3] != 3:
        raise UnpatchError(f"expected a batch of RGB pictures, not shape {values.shape}; check the order of the axes")
    lowest = np.asarray(black, np.float32)
    unit = (values - lowest) / (np.asarray(white, np.float32) - lowest)
    if unit.size and not (unit.min() >= -_OVERSHOOT and unit.max() <= 1 + _OVERSHOOT):
        raise UnpatchError(
            f"values run from {values.min():.2f} to {values.max():.2f}, outside the declared range; "
            "clean pictures before they are normalised, or say how they were"
        )
    return (unit.clip(0, 1) * 255).round().astype(np.uint8)


def clean_values(
    scanner: Scanner, values: np.ndarray, black: ArrayLike, white: ArrayLike, denoising: Denoising
) -> tuple[np.ndarray, list[Finding]]:
    """Only the values that cleaning changes are rounded to 8 bits."""
    pictures = as_pictures(values, black, white)
    findings = scanner.scan_batch(pictures)
    results = [scanner.restore(*pair, denoising) for pair in zip(pictures, findings, strict=True)]
    cleaned = np.reshape([result.picture for result in results], pictures.shape)
    lowest = np.asarray(black)
    restored = cleaned / 255 * (np.asarray(white) - lowest) + lowest
    restored = restored if np.issubdtype(values.dtype, np.floating) else restored.round()
    return np.where(cleaned == pictures, values, restored.astype(values.dtype)), findings
