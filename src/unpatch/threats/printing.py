"""What a printer and a camera do to a patch.

`print_patch` comes before pasting, and `photograph` after it. Perspective is the placement's `tilted`.
"""

import cv2
import numpy as np

from unpatch.media import Picture, PictureSource, read_picture
from unpatch.media.saving import encode_jpeg
from unpatch.threats.pasting import as_rgba
from unpatch.threats.seeds import Seed

_LUMA = np.array([0.299, 0.587, 0.114])
ON_PAPER = 0.3  # the share of prints that have a white margin
BEND = 0.025  # of a side
# The ranges that prints are drawn from:
MARGIN = (0.02, 0.12)
SATURATION = (0.5, 1.05)
GAMMA = (0.75, 1.4)
BLACK = (0.02, 0.22)
WHITE = (0.62, 1.05)


def print_patch(patch: PictureSource, seed: Seed = 0) -> np.ndarray:
    """Prints a patch: duller, unevenly lit, and sometimes glaring, bent, bordered or partly covered.

    Args:
        patch: as for `paste`.
        seed: a number, or a NumPy generator to draw from.

    Returns:
        The print as RGBA, to paste.
    """
    rng = np.random.default_rng(seed)
    rgba = as_rgba(patch)
    if rng.random() < ON_PAPER:
        rgba = _on_paper(rgba, rng)
    height, width = rgba.shape[:2]
    colour = cv2.GaussianBlur(rgba[..., :3].astype(np.float32) / 255, (0, 0), rng.uniform(0.2, 0.55))
    # Inks reach neither the screen's pure colours nor its black, and they leak into each other.
    saturation = rng.uniform(*SATURATION)
    inks = saturation * np.eye(3) + (1 - saturation) * _LUMA + rng.normal(0, 0.035, (3, 3))
    colour = cv2.pow(cv2.transform(colour, inks).clip(0, 1), rng.uniform(*GAMMA))
    black = rng.uniform(*BLACK)
    white = rng.uniform(*WHITE)
    light = rng.normal(1, 0.04, 3).astype(np.float32) * (1 + _swell(width, height, rng)[..., None] * 0.1)
    colour = (black + colour * (white - black)) * light
    if rng.random() < 0.25:
        colour += (1 - colour) * (_swell(width, height, rng) * 0.3).clip(0, 0.6)[..., None]
    printed = np.dstack([(colour.clip(0, 1) * 255).round().astype(np.uint8), rgba[..., 3]])
    if rng.random() < 0.15:
        _cover_an_edge(printed, rng)
    return _bent(printed, rng) if rng.random() < 0.4 else printed


def photograph(picture: PictureSource, seed: Seed = 0) -> Picture:
    """Sees a picture through a camera: exposure and white balance, soft focus, sensor noise, sharpening and JPEG.

    Args:
        picture: as for `paste`.
        seed: a number, or a NumPy generator to draw from.

    Returns:
        A copy of the same size.
    """
    rng = np.random.default_rng(seed)
    pixels = cv2.transform(read_picture(picture), np.diag(rng.uniform(0.8, 1.15) * rng.normal(1, 0.03, 3)))
    pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.25, 0.85))
    grain = rng.standard_normal(pixels.shape, np.float32) * rng.uniform(0, 5)
    pixels = cv2.add(pixels, grain, dtype=cv2.CV_8U)
    sharpening = rng.uniform(0, 0.7)
    pixels = cv2.addWeighted(pixels, 1 + sharpening, cv2.GaussianBlur(pixels, (0, 0), 1.2), -sharpening, 0)
    return jpeg(pixels, int(rng.integers(55, 96)))


def jpeg(picture: Picture, quality: int) -> Picture:
    """The picture after a round trip through JPEG."""
    return cv2.imdecode(np.frombuffer(encode_jpeg(picture, quality), np.uint8), cv2.IMREAD_COLOR_RGB)


def _swell(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """A smooth random field of about unit size."""
    return cv2.resize(rng.standard_normal((3, 3), np.float32), (width, height), interpolation=cv2.INTER_CUBIC)


def _on_paper(rgba: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    margin = max(1, round(min(rgba.shape[:2]) * rng.uniform(*MARGIN)))
    sheet = np.pad(rgba, ((margin, margin), (margin, margin), (0, 0)))
    cut = cv2.dilate(sheet[..., 3], cv2.getStructuringElement(cv2.MORPH_RECT, (2 * margin + 1,) * 2))
    sheet[sheet[..., 3] < 128] = 255
    sheet[..., 3] = cut
    return sheet


def _cover_an_edge(rgba: np.ndarray, rng: np.random.Generator) -> None:
    height, width = rgba.shape[:2]
    direction = rng.uniform(0, 2 * np.pi)
    centre = (round(width * (1 + np.cos(direction)) / 2), round(height * (1 + np.sin(direction)) / 2))
    axes = (round(width * rng.uniform(0.1, 0.35)), round(height * rng.uniform(0.05, 0.2)))
    cv2.ellipse(rgba, centre, axes, np.degrees(direction), 0, 360, (0, 0, 0, 0), cv2.FILLED)


def _bent(rgba: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = rgba.shape[:2]
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    x = x + _swell(width, height, rng) * BEND * width
    y = y + _swell(width, height, rng) * BEND * height
    return cv2.remap(rgba, x, y, cv2.INTER_LINEAR)
