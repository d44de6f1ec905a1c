"""A flagged picture's small copies, made on the worker while its pixels are in memory."""

from dataclasses import dataclass, replace

import numpy as np

from unpatch.detector import Finding, Region
from unpatch.detector.drawing import drawn
from unpatch.detector.filling import fill
from unpatch.detector.windows import window, window_box
from unpatch.media import Box, Picture, resize
from unpatch.media.saving import encode_jpeg

_OVERVIEW = 320  # long side
_CROP = 160
_CONTEXT = 1.35  # A crop's side, over its region's.
_QUALITY = 72
_SIGNATURE_SIDE = 8
_COMPARED_IN_TURN = (np.s_[:6], np.s_[90:120], np.s_[:])  # Most pairs differ in their first few values.
_ALIKE = 28  # grey levels by which each part of two near-duplicates may differ


@dataclass(frozen=True)
class Thumbnails:
    overview: bytes
    """The whole picture, outlined, as a JPEG."""
    crops: list[bytes]
    """For each region: enlarged, as it is and with the patch filled, side by side."""
    signatures: list[np.ndarray]
    """For each region: a few pixels, by which near-duplicates are told."""


def thumbnails(picture: Picture, finding: Finding) -> Thumbnails:
    overview = drawn(picture, finding, labels=False, long_side=_OVERVIEW)
    crops = [encode_jpeg(_before_and_after(picture, finding, region), _QUALITY) for region in finding.regions]
    places = (picture[region.box.slices] for region in finding.regions)
    signatures = [resize(place, _SIGNATURE_SIDE, _SIGNATURE_SIDE).ravel() for place in places]
    return Thumbnails(encode_jpeg(overview, _QUALITY), crops, signatures)


def _before_and_after(picture: Picture, finding: Finding, region: Region) -> Picture:
    """Filled at the crop's size, which looks the same and spares a copy of the whole picture."""
    box = window_box(region.box, _CONTEXT, most_stretch=1)
    before = window(picture, box, _CROP)
    mask = window(finding.mask.view(np.uint8), box, _CROP) > 0
    after = before.copy()
    if mask.any():
        fill(after, replace(finding, regions=(Region(Box(0, 0, _CROP, _CROP), region.score, mask),)))
    return np.hstack([before, after])


def group_near_duplicates(signatures: list[np.ndarray]) -> list[int]:
    """For each signature, the index of the first that it is like.

    Every part must match, and not just the average, so that a patch on a familiar poster gets a group of its own.
    """
    groups = []
    leaders: list[int] = []
    known = np.empty((len(signatures), 3 * _SIGNATURE_SIDE**2), np.int16)
    for index, signature in enumerate(signatures):
        alike = np.arange(len(leaders))
        for part in _COMPARED_IN_TURN:
            alike = alike[abs(known[alike, part] - signature[part]).max(axis=1) <= _ALIKE]
        if not len(alike):
            known[len(leaders)] = signature
            leaders.append(index)
        groups.append(leaders[alike[0]] if len(alike) else index)
    return groups
