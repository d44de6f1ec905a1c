"""From a picture to a map of suspicion, through the localiser at several scales."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from unpatch.detector.candidates import SuspicionMap
from unpatch.detector.detector_file import Pyramid
from unpatch.detector.session import Network
from unpatch.errors import DamagedFileError
from unpatch.media import Picture, resize

# Long strips are scanned in overlapping pieces, so that memory does not grow with their length.
_PIECE, _OVERLAP = 2048, 128


def suspicion_maps(pictures: Sequence[Picture], pyramid: Pyramid, network: Network) -> Iterator[SuspicionMap]:
    """For pictures of one size: each cell's highest logit over all scales, on the grid of the finest."""
    levels = list(zip(*(_levels(picture, pyramid) for picture in pictures), strict=True))
    height, width = pictures[0].shape[:2]
    sizes = np.array([level[0].shape[1::-1] for level in levels])
    cell = (pyramid.stride * width / int(sizes[0, 0]), pyramid.stride * height / int(sizes[0, 1]))
    for logits, *coarser in zip(*(_logits(level, pyramid, network) for level in levels), strict=True):
        evidence = _pooled(logits)
        for coarse, (across, down) in zip(coarser, sizes[0] / sizes[1:], strict=True):
            grow = np.array([(across, 0, (across - 1) / 2), (0, down, (down - 1) / 2)])
            for fused, values in ((logits, coarse), (evidence, _pooled(coarse))):
                grown = cv2.warpAffine(values, grow, fused.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
                np.maximum(fused, grown, out=fused)
        yield SuspicionMap(logits, evidence, cell, (width, height))


def _levels(picture: Picture, pyramid: Pyramid) -> Iterator[Picture]:
    height, width = picture.shape[:2]
    short = min(height, width)
    # Thumbnails are enlarged, though never so far that a sliver becomes a huge picture.
    scale = min(pyramid.finest / short, max(1, min(pyramid.coarsest / short, 4, _PIECE / max(height, width))))
    while True:
        picture = resize(picture, max(1, round(width * scale)), max(1, round(height * scale)))
        yield picture
        scale /= pyramid.step
        if short * scale < pyramid.coarsest:
            return


def _logits(pictures: Sequence[Picture], pyramid: Pyramid, network: Network) -> np.ndarray:
    height, width = pictures[0].shape[:2]
    if height > max(width, _PIECE):
        turned = _logits([cv2.transpose(picture) for picture in pictures], pyramid, network)
        return np.ascontiguousarray(turned.swapaxes(1, 2))
    stride = pyramid.stride
    maps = []
    for start in range(0, width, _PIECE):
        left = max(0, start - _OVERLAP)
        right = min(width, start + _PIECE + _OVERLAP)
        padding = (0, -height % pyramid.padding, 0, (left - right) % pyramid.padding)
        pieces = np.stack([cv2.copyMakeBorder(each[:, left:right], *padding, cv2.BORDER_REFLECT) for each in pictures])
        logits = network(pieces)
        if logits.shape != (len(pieces), pieces.shape[1] // stride, pieces.shape[2] // stride):
            raise DamagedFileError(f"the detector is damaged: its map does not have the stride {stride} that it states")
        maps.append(logits[..., (start - left) // stride :][..., : _PIECE // stride])
    return np.ascontiguousarray(np.concatenate(maps, axis=2)[:, : -(-height // stride), : -(-width // stride)])


def _pooled(logits: np.ndarray) -> np.ndarray:
    return cv2.blur(logits, (3, 3), borderType=cv2.BORDER_REPLICATE)
