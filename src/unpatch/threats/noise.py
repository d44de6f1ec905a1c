"""ImageNet-C's Gaussian, shot and impulse noise.

Each draws 16 random bits a value and looks the result up in a table of its distribution's quantiles, which is
several times faster than sampling floats.
"""

from functools import cache
from statistics import NormalDist

import cv2
import numpy as np

from unpatch import defaults
from unpatch.errors import UnpatchError
from unpatch.media import Picture, PictureSource, read_picture
from unpatch.threats.seeds import Seed

STRENGTHS = {
    "gaussian": (0.08, 0.12, 0.18, 0.26, 0.38),  # standard deviation, on values from 0 to 1
    "shot": (60, 25, 12, 5, 3),  # photons at full brightness
    "impulse": (0.03, 0.06, 0.09, 0.17, 0.27),  # share of channel values set to black or white
}
NOISES = tuple(STRENGTHS)
_DRAWS = 1 << 16
_SHOT_BITS = 12  # Keeps the table of 256 levels within a core's cache.


def add_noise(picture: PictureSource, kind: str, severity: int = defaults.PAPER_SEVERITY, seed: Seed = 0) -> Picture:
    """Adds one of ImageNet-C's sensor noises.

    Args:
        picture: a path, bytes, a PIL image, or a height x width x RGB uint8 array.
        kind: gaussian, shot or impulse.
        severity: from 1 to 5.
        seed: a number, or a NumPy generator to draw from.

    Returns:
        A noisy copy.

    Raises:
        UnpatchError: if the kind or the severity is unknown.

    Examples:
        >>> noisy = add_noise("cat.png", "shot", severity=2, seed=1)
        >>> np.array_equal(noisy, add_noise("cat.png", "shot", severity=2, seed=1))
        True
    """
    if kind not in STRENGTHS:
        raise UnpatchError(f"unknown noise {kind!r}; choose from {', '.join(NOISES)}")
    require_severity(severity)
    pixels = read_picture(picture)
    strength = STRENGTHS[kind][int(severity) - 1]
    bits = np.random.default_rng(seed).bit_generator.random_raw(-(-pixels.size // 4))
    draws = bits.view(np.uint16)[: pixels.size].reshape(pixels.shape)
    if kind == "shot":
        return _shot_table(strength).take((pixels.astype(np.int32) << _SHOT_BITS) | (draws >> (16 - _SHOT_BITS)))
    offsets = _gaussian_offsets(strength) if kind == "gaussian" else _impulse_offsets(strength)
    return cv2.add(pixels, offsets.take(draws), dtype=cv2.CV_8U)


def require_severity(severity: int) -> None:
    """Refuses any but 1 to 5."""
    if severity not in range(1, 6):
        raise UnpatchError(f"the severity must be 1, 2, 3, 4 or 5, not {severity}")


@cache
def _normal_quantiles() -> np.ndarray:
    return np.array(list(map(NormalDist().inv_cdf, ((np.arange(_DRAWS) + 0.5) / _DRAWS).tolist())))


@cache
def _gaussian_offsets(sigma: float) -> np.ndarray:
    return (_normal_quantiles() * sigma * 255).round().astype(np.int16)


@cache
def _impulse_offsets(share: float) -> np.ndarray:
    offsets = np.zeros(_DRAWS, np.int16)
    each = round(share * _DRAWS / 2)
    offsets[:each] = -255
    offsets[-each:] = 255
    return offsets


@cache
def _shot_table(photons: int) -> np.ndarray:
    """For each grey level, the quantiles of Poisson(photons x level) / photons, clipped at white."""
    means = np.arange(256)[:, None] / 255 * photons
    ratios = np.hstack([np.exp(-means), means / np.arange(1, photons)])
    cumulative = ratios.cumprod(axis=1).cumsum(axis=1)
    quantiles = (np.arange(1 << _SHOT_BITS) + 0.5) / (1 << _SHOT_BITS)
    counts = np.array([np.searchsorted(row, quantiles) for row in cumulative])
    return (counts / photons * 255).round().astype(np.uint8).ravel()
