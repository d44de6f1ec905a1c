"""Fills patches and reduces heavy noise."""

from itertools import product

import cv2
import numpy as np

from unpatch.media import Picture, resize
from unpatch.scanning.detector_file import WEIGHTS
from unpatch.scanning.findings import Finding
from unpatch.scanning.localising import Network

DENOISER = WEIGHTS / "denoiser.onnx"
# Standard deviations, in grey levels, above which noise counts as heavy. Chosen on the training photos.
COLOUR_NOISE, GREY_NOISE = 7.0, 11.0
_BLOCK = 16
_TILE, _OVERLAP = 512, 32
_FILL_SIDE = 48  # Fills are smooth, so they are worked out at no more than this size.


def clean_picture(picture: Picture, finding: Finding, denoiser: Network) -> Picture:
    cleaned = denoise(picture, denoiser) if is_noisy(picture, finding) else picture.copy()
    for region in finding.regions:
        _fill(cleaned, finding.mask, region.box)
    return cleaned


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


def _fill(picture: Picture, mask: np.ndarray, box: tuple[int, int, int, int]) -> None:
    """Inpaints in place, a little past the mask, whose corners are rounded."""
    left, top, right, bottom = box
    side = max(right - left, bottom - top)
    grow, margin = max(1, round(0.04 * side)), 4 + side // 4
    area = np.s_[max(0, top - margin) : bottom + margin, max(0, left - margin) : right + margin]
    hole = cv2.dilate(mask[area].astype(np.uint8) * 255, np.ones((2 * grow + 1,) * 2, np.uint8))
    small = [max(1, round(length * min(1, _FILL_SIDE / side))) for length in hole.shape[::-1]]
    small_hole = (cv2.resize(hole, small, interpolation=cv2.INTER_AREA) > 0).view(np.uint8)
    if small_hole.all():  # No surroundings to fill from.
        picture[area][hole > 0] = 128
        return
    filled = cv2.inpaint(resize(np.ascontiguousarray(picture[area]), *small), small_hole, 3, cv2.INPAINT_TELEA)
    np.copyto(picture[area], cv2.resize(filled, hole.shape[::-1]), where=hole[..., None] > 0)
