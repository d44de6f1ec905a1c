"""Fills patches and reduces heavy noise."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from unpatch.detector.detector_file import WEIGHTS
from unpatch.detector.findings import Finding, Region
from unpatch.detector.localising import Network
from unpatch.media import Picture

DENOISER = WEIGHTS / "denoiser.onnx"
# Standard deviations, in grey levels, above which noise counts as heavy. Chosen on the training photos.
COLOUR_NOISE, GREY_NOISE = 5.0, 11.0
_BLOCK = 16
_TILE, _OVERLAP = 512, 32
_SQUARISH = 0.82  # of the rectangle around it; a disc covers 0.79
_GROWTH = 0.03  # of its shorter side
_FILL_SIDE = 64  # Fills are smooth, so they are worked out at no more than this size.


@dataclass(frozen=True)
class Denoising:
    """When cleaning reduces heavy noise, and how far."""

    denoise: bool | None = None
    """True for every noisy picture, False for none, and None for those that hold a patch."""
    full_strength: bool = False
    """Leaves no grain. That helps a model that noise upsets, and harms one that copes with it."""

    def applies_to(self, finding: Finding) -> bool:
        return finding.patched if self.denoise is None else self.denoise


@dataclass(frozen=True)
class Cleaned:
    """A picture, and what cleaning did to it."""

    picture: Picture
    filled: int
    """How many regions were filled."""
    denoised: bool

    @property
    def changed(self) -> bool:
        return self.denoised or self.filled > 0


def clean_picture(picture: Picture, finding: Finding, denoising: Denoising, denoiser: Network) -> Cleaned:
    denoised = denoising.applies_to(finding) and is_noisy(picture, finding)
    cleaned = denoise(picture, denoiser) if denoised else picture.copy()
    for region in finding.regions:
        _fill(cleaned, region)
    return Cleaned(cleaned, len(finding.regions), denoised)


def is_noisy(picture: Picture, finding: Finding) -> bool:
    colour, grey = noise_levels(picture, finding.mask if finding.patched else None)
    return colour > COLOUR_NOISE or grey > GREY_NOISE


def noise_levels(picture: Picture, ignored: np.ndarray | None = None) -> tuple[float, float]:
    """Estimates of the noise between the channels, and of the noise that they share.

    Fine texture also changes from pixel to pixel, but it is nearly the same in each channel, and it leaves some part
    of the picture calm. Noise does neither.
    """
    rows, columns = (side // _BLOCK for side in picture.shape[:2])
    if not rows * columns:
        return 0, 0
    every = max(1, rows // 16), max(1, columns // 16)  # A few hundred blocks tell as much as all of them.

    def blocks(pixels: np.ndarray) -> np.ndarray:
        grid = pixels[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK, -1)
        return grid[:: every[0], :, :: every[1]].swapaxes(1, 2).reshape(-1, _BLOCK, _BLOCK, grid.shape[-1])

    sample = blocks(picture) if ignored is None else blocks(picture)[~blocks(ignored).any(axis=(1, 2, 3))]
    if not len(sample):
        return 0, 0
    second_difference = np.array([1, -2, 1]) / 6**0.5
    detail = cv2.sepFilter2D(sample.reshape(-1, _BLOCK, 3), cv2.CV_32F, second_difference, second_difference)
    red, green, blue = np.moveaxis(detail.reshape(sample.shape)[:, 1:-1, 1:-1], -1, 0)
    colour, grey = (np.sqrt(np.square(v).mean(axis=(1, 2))) for v in ((red - blue) / 2**0.5, green))
    return float(np.median(colour)), float(np.quantile(grey, 0.1))


def despeckle(picture: Picture) -> Picture:
    """Gives values stuck at black or white their neighbours' median, which spares the network most impulse noise."""
    return np.where((picture == 0) | (picture == 255), cv2.medianBlur(picture, 3), picture)


def denoise(picture: Picture, denoiser: Network) -> Picture:
    """In overlapping tiles, so that memory does not grow with the picture."""
    result = np.empty_like(picture)
    for top, left in product(*(range(0, side, _TILE) for side in picture.shape[:2])):
        y, x = min(top, _OVERLAP), min(left, _OVERLAP)
        tile = despeckle(picture[top - y : top + _TILE + _OVERLAP, left - x : left + _TILE + _OVERLAP])
        tile = cv2.copyMakeBorder(tile, 0, -tile.shape[0] % 16, 0, -tile.shape[1] % 16, cv2.BORDER_REFLECT)
        target = result[top : top + _TILE, left : left + _TILE]
        target[:] = denoiser(tile[None])[0, y : y + target.shape[0], x : x + target.shape[1]]
    return result


def _hole(region: Region, area: tuple[slice, slice], shape: tuple[int, ...]) -> np.ndarray:
    """The pixels to fill, as uint8: a little more than the mask, which rounds off a square patch's corners."""
    left, top, right, bottom = region.box
    hole = np.zeros(shape[:2], np.uint8)
    hole[top - area[0].start :, left - area[1].start :][: bottom - top, : right - left] = (
        1 if region.shape is None else region.shape
    )
    outline = np.vstack(cv2.findContours(hole, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    rectangle = cv2.minAreaRect(outline)
    if np.count_nonzero(hole) > _SQUARISH * np.prod(np.add(rectangle[1], 1)):
        cv2.fillConvexPoly(hole, cv2.boxPoints(rectangle).round().astype(np.int32), 1)
    grow = max(1, round(_GROWTH * min(right - left, bottom - top)))
    return cv2.dilate(hole, np.ones((2 * grow + 1,) * 2, np.uint8))


def _fill(picture: Picture, region: Region) -> None:
    """Fills in place with a smooth blend of the surroundings: sharper inpainting invents edges that mislead models."""
    left, top, right, bottom = region.box
    margin = 4 + max(right - left, bottom - top) // 4
    area = np.s_[max(0, top - margin) : bottom + margin, max(0, left - margin) : right + margin]
    pixels, hole = picture[area], _hole(region, area, picture[area].shape)
    known = cv2.merge([*cv2.split(pixels), np.full_like(hole, 255)]) * (1 - hole[..., None])
    size = [max(1, round(length * min(1, _FILL_SIDE / max(hole.shape)))) for length in hole.shape[::-1]]
    known = cv2.resize(known, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    # Each width of blur outweighs the next wider one wherever it reaches known pixels. Grey is the last resort.
    blend = sum(cv2.GaussianBlur(known, (0, 0), width) / width**2 for width in (1, 2, 4, 8, 16))
    blend += np.array([128, 128, 128, 255], np.float32) * 1e-9
    filled = (255 * blend[..., :3] / blend[..., 3:]).round().clip(0, 255).astype(np.uint8)
    np.copyto(pixels, cv2.resize(filled, hole.shape[::-1]), where=hole[..., None] > 0)
