"""Puts patches on pictures, and says which pixels they cover."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from unpatch.errors import UnpatchError
from unpatch.media import Box, Picture, PictureSource, read_picture, read_rgba, resize
from unpatch.threats.placement import Placement


@dataclass(frozen=True)
class Pasted:
    """A `picture` with patches on it, and their `mask`."""

    picture: Picture
    mask: np.ndarray
    """True where a patch covers at least half of the pixel, or half of its own greatest opacity."""


def paste(picture: PictureSource, patch: PictureSource, placement: Placement) -> Pasted:
    """Puts a patch on a copy of a picture.

    Args:
        picture: a path, bytes, a PIL image, or a height x width x RGB uint8 array.
        patch: likewise. Its alpha channel, if it has one, gives its shape.
        placement: where it goes.

    Returns:
        The picture and the mask.

    Raises:
        UnpatchError: if either cannot be read.

    Examples:
        >>> patch = np.zeros((50, 50, 3), np.uint8)
        >>> int(paste("cat.png", patch, Placement.in_box((10, 10, 30, 40))).mask.sum())
        600
    """
    return paste_all(picture, [(patch, placement)])


def paste_all(picture: PictureSource, patches: Iterable[tuple[PictureSource, Placement]]) -> Pasted:
    """Puts several patches on a copy of a picture, each over the ones before it.

    Args:
        picture: as for `paste`.
        patches: pairs of a patch and its placement.

    Returns:
        The picture, and one mask of them all.

    Raises:
        UnpatchError: if any cannot be read.
    """
    canvas = read_picture(picture).copy()
    mask = np.zeros(canvas.shape[:2], bool)
    for patch, placement in patches:
        _draw(canvas, mask, as_rgba(patch), placement)
    return Pasted(canvas, mask)


def as_rgba(patch: PictureSource) -> np.ndarray:
    """Opaque, if it has no alpha of its own."""
    if not isinstance(patch, np.ndarray):
        return read_rgba(patch)
    if patch.dtype != np.uint8 or patch.ndim != 3 or patch.shape[2] not in (3, 4) or patch.size == 0:
        raise UnpatchError(
            f"expected a patch as a height x width x RGB or RGBA array of uint8, "
            f"not {patch.dtype} of shape {patch.shape}"
        )
    return patch if patch.shape[2] == 4 else cv2.cvtColor(patch, cv2.COLOR_RGB2RGBA)


def _draw(canvas: Picture, mask: np.ndarray, patch: np.ndarray, placement: Placement) -> None:
    xs, ys = zip(*placement.corners, strict=True)
    box = Box(math.floor(min(xs)), math.floor(min(ys)), math.ceil(max(xs)), math.ceil(max(ys))).grown(1)
    box = box.intersection(Box(0, 0, canvas.shape[1], canvas.shape[0]))
    if not box.area:
        return
    # Premultiplied, so that colours hidden under transparent pixels do not bleed into the edge.
    layer = cv2.cvtColor(patch, cv2.COLOR_RGBA2mRGBA)
    width, height = (max(1, round(side)) for side in placement.size)
    if placement.smooth and not 0.8 < width * height / (patch.shape[0] * patch.shape[1]) < 4:
        layer = resize(layer, width, height)  # Warping alone would alias a shrunk patch and fade a grown one's edge.
    into_the_box = np.array([(1, 0, -box.left), (0, 1, -box.top), (0, 0, 1)])
    matrix = into_the_box @ placement.matrix(layer.shape[1], layer.shape[0])
    sampling = cv2.INTER_LINEAR if placement.smooth else cv2.INTER_NEAREST
    layer = cv2.warpPerspective(layer, matrix, (box.width, box.height), flags=sampling)
    area = box.slices
    alpha = layer[..., 3]
    behind = cv2.multiply(canvas[area], cv2.cvtColor(255 - alpha, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    canvas[area] = cv2.add(behind, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB))
    mask[area] |= alpha > patch[..., 3].max() // 2
