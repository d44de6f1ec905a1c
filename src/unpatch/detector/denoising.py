"""Tells heavy sensor noise from fine detail, and reduces it."""

import math
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from unpatch.detector.detector_file import WEIGHTS
from unpatch.detector.session import Network
from unpatch.media import Picture


@dataclass(frozen=True)
class Denoiser:
    path: Path
    gentle_strength: float
    """The share of the noise that goes by default. Models that cope with noise lose accuracy on a smooth picture."""


WIDE = Denoiser(WEIGHTS / "denoiser-wide.onnx", gentle_strength=0.7)
NARROW = Denoiser(WEIGHTS / "denoiser-narrow.onnx", gentle_strength=0.5)
_MOST_PIXELS_FOR_WIDE = 384 * 384
# Standard deviations, in grey levels, above which noise counts as heavy. Chosen on the training pictures.
COLOUR_NOISE = 5.0
GREY_NOISE = 10.0
PALETTE_NOISE = 45.0  # A picture of few colours is dithered, unless it counts a handful of photons.
_BLOCK = 16
_BLOCKS_A_SIDE = 16  # A few hundred blocks tell as much as all of them.
_CALM_SHARE = 0.3  # of the blocks, and of the frequencies. Texture leaves that many calm, and noise does not.
_FLATNESS = (0.2, 2.0)  # The finest detail's power, over that of detail twice as coarse. White noise has 1.
_PALETTE_COLOURS = 256
_PALETTE_GREYS = 16
_PALETTE_SHARE = 0.95
_TAPER = np.outer(np.hanning(_BLOCK + 2)[1:-1], np.hanning(_BLOCK + 2)[1:-1]).astype(np.float32)
_TAPER /= np.linalg.norm(_TAPER)
# In cycles a pixel, along the axis on which a wave is slower. Edges and stripes have their power near 0.
_ROWS = np.abs(np.fft.fftfreq(_BLOCK))[:, None]
_COLUMNS = np.fft.rfftfreq(_BLOCK)
_FREQUENCY = np.minimum(_ROWS, _COLUMNS)
_DETAIL = _FREQUENCY > 0.1
_FINE = _FREQUENCY > 0.3
_COARSER = _DETAIL & (np.maximum(_ROWS, _COLUMNS) < 0.3)
_TILE = 640
_OVERLAP = 24
_PADDING = 8  # The denoiser's coarsest stride.
_STUCK = np.isin(np.arange(256), (0, 255)).astype(np.uint8)


def is_noisy(picture: Picture, ignored: np.ndarray | None = None) -> bool:
    """Whether the picture has heavy noise, outside the pixels `ignored`.

    Codes, dither and weave also change from pixel to pixel. But they take few colours, or their power lies at a few
    frequencies, or it is the same in each channel and leaves part of the picture calm. Noise does none of these.
    """
    blocks = _blocks(picture)
    if ignored is not None:
        blocks = blocks[~_blocks(ignored).any(axis=(1, 2, 3))]
    if not len(blocks):
        return False
    red, green, blue = np.moveaxis(blocks.astype(np.float32), -1, 0)
    colour = _noise_level((red - blue) / 2**0.5)
    grey = _noise_level(green)
    if colour <= COLOUR_NOISE and grey <= GREY_NOISE:
        return False
    colours = _palette_size(blocks)
    return colours is None or (colours > 2 and max(colour, grey) > PALETTE_NOISE)


def grain_of(picture: Picture) -> float:
    """How noisy it is: 0 for a quiet picture, about 1 at ImageNet-C's severity 2, and under 2 at the heaviest."""
    blocks = _blocks(picture)
    if not len(blocks):
        return 0
    return math.log(max(1, _noise_level(blocks[..., 1].astype(np.float32)) / GREY_NOISE))


def _blocks(pixels: np.ndarray) -> np.ndarray:
    """An even sample of the picture, as count x side x side x channels."""
    pixels = np.atleast_3d(pixels)
    rows, columns = (side // _BLOCK for side in pixels.shape[:2])
    grid = pixels[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK, pixels.shape[2])
    sample = grid[:: max(1, rows // _BLOCKS_A_SIDE), :, :: max(1, columns // _BLOCKS_A_SIDE)]
    return sample.swapaxes(1, 2).reshape(-1, _BLOCK, _BLOCK, pixels.shape[2])


def _palette_size(blocks: np.ndarray) -> int | None:
    """How many colours make up nearly all of the picture, if they are as few as a palette's."""
    packed = cv2.cvtColor(blocks.reshape(-1, _BLOCK, 3), cv2.COLOR_RGB2RGBA).view(np.uint32)
    counts = np.sort(np.unique(packed, return_counts=True)[1])[::-1]
    colours = 1 + int(counts.cumsum().searchsorted(_PALETTE_SHARE * packed.size))
    is_grey = (blocks[..., 0] == blocks[..., 2]).mean() >= _PALETTE_SHARE
    return colours if colours <= (_PALETTE_GREYS if is_grey else _PALETTE_COLOURS) else None


def _noise_level(blocks: np.ndarray) -> float:
    """The deviation of the white noise in them; 0 where their spectrum is not flat enough for noise."""
    tapered = (blocks - blocks.mean((1, 2), keepdims=True)) * _TAPER
    power = np.abs(np.fft.rfft2(tapered)) ** 2
    # White noise's power at each frequency is exponential, with the noise's variance as its mean.
    spectrum = np.quantile(power, _CALM_SHARE, axis=0) / -np.log(1 - _CALM_SHARE)
    flatness = np.median(spectrum[_FINE]) / (np.median(spectrum[_COARSER]) + 1e-6)
    if not _FLATNESS[0] < flatness < _FLATNESS[1]:
        return 0
    return float(np.sqrt(np.quantile(spectrum[_DETAIL], _CALM_SHARE)))


def denoiser_for(picture: Picture) -> Denoiser:
    """A model sees each pixel of a small picture. A large one is shrunk for it, which averages errors away."""
    return WIDE if picture.shape[0] * picture.shape[1] <= _MOST_PIXELS_FOR_WIDE else NARROW


def despeckle(picture: Picture) -> Picture:
    """Gives values stuck at black or white their neighbours' median, which spares the network most impulse noise."""
    return cv2.copyTo(cv2.medianBlur(picture, 3), cv2.LUT(picture, _STUCK), picture.copy())


def denoise(picture: Picture, denoiser: Network, strength: float) -> Picture:
    """Takes off the share `strength` of the noise. In overlapping tiles, so that memory does not grow with the size."""
    result = np.empty_like(picture)
    height, width = picture.shape[:2]
    for top, left in product(range(0, height, _TILE), range(0, width, _TILE)):
        above = min(top, _OVERLAP)
        before = min(left, _OVERLAP)
        tile = despeckle(picture[top - above : top + _TILE + _OVERLAP, left - before : left + _TILE + _OVERLAP])
        tile = cv2.copyMakeBorder(tile, 0, -tile.shape[0] % _PADDING, 0, -tile.shape[1] % _PADDING, cv2.BORDER_REFLECT)
        [noise] = denoiser(tile[None])
        target = result[top : top + _TILE, left : left + _TILE]
        inner = np.s_[above : above + target.shape[0], before : before + target.shape[1]]
        cv2.addWeighted(tile[inner], 1, noise[inner], -strength, 0, target, cv2.CV_8U)
    return result
