"""From a picture to maps of evidence, through the localiser at several scales."""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from unpatch.detector.detector_file import Pyramid
from unpatch.detector.proposals import EvidenceMap, EvidenceMaps
from unpatch.detector.session import Network
from unpatch.errors import DamagedFileError
from unpatch.media import Picture, resize

# Long strips are scanned in overlapping pieces, so that memory does not grow with their length.
_PIECE = 2048
_OVERLAP = 128

type Resize = Callable[[Picture, int, int], Picture]


def evidence_maps(
    pictures: Sequence[Picture], pyramid: Pyramid, network: Network, shrink: Resize = resize
) -> Iterator[EvidenceMaps]:
    """For pictures of one size."""
    levels = list(zip(*(_levels(picture, pyramid, shrink) for picture in pictures), strict=True))
    height, width = pictures[0].shape[:2]
    cells = [(pyramid.stride * width / each.shape[1], pyramid.stride * height / each.shape[0]) for each, *_ in levels]
    for finest, *maps in zip(levels[0], *(_logits(level, pyramid, network) for level in levels), strict=True):
        scales = [EvidenceMap(own, _pooled(own), cell, (width, height)) for own, cell in zip(maps, cells, strict=True)]
        yield EvidenceMaps(scales, finest)


def _levels(picture: Picture, pyramid: Pyramid, shrink: Resize) -> Iterator[Picture]:
    height, width = picture.shape[:2]
    short = min(height, width)
    # Thumbnails are enlarged, though never so far that a sliver becomes a huge picture.
    scale = min(pyramid.finest / short, max(1, min(pyramid.coarsest / short, 4, _PIECE / max(height, width))))
    while True:
        picture = shrink(picture, max(1, round(width * scale)), max(1, round(height * scale)))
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
