"""Has a larger network check the few places that the localiser doubts."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from unpatch.media import Picture, resize
from unpatch.scanning.candidates import Candidate, solid
from unpatch.scanning.detector_file import SecondLook
from unpatch.scanning.findings import Box
from unpatch.scanning.localising import Network

MOST_LOOKS = 6  # a picture; further candidates keep the localiser's verdict
CLOSE, WIDE = 1.1, 2.0  # A window's side, over that of the candidate's bounds.


def reconsider(
    picture: Picture, candidates: list[Candidate], look: SecondLook, threshold: float, verifier: Network
) -> Iterator[Candidate]:
    """The candidates, which come strongest first, with the verifier's opinion added to their evidence."""
    looks = 0
    for candidate in candidates:
        doubted = look.doubt < candidate.evidence < look.sure
        looks += doubted
        if not doubted or looks > MOST_LOOKS:
            opinion = 0 if doubted else look.limit if candidate.evidence >= look.sure else -look.limit
            yield replace(candidate, evidence=candidate.evidence + look.weight * opinion)
            continue
        [logits] = verifier(view(picture, window(candidate.bounds, CLOSE), look.side)[None])
        opinion = float(np.clip(opinion_of(logits), -look.limit, look.limit))
        weighed = replace(candidate, evidence=candidate.evidence + look.weight * opinion)
        yield _completed(picture, weighed, look.side, verifier) if weighed.evidence > threshold else weighed


def _completed(picture: Picture, candidate: Candidate, side: int, verifier: Network) -> Candidate:
    """The localiser may have seen only the boldest part of a faint patch. A wider look shows how far it reaches."""
    left, top, right, bottom = box = window(candidate.bounds, WIDE)
    [logits] = verifier(view(picture, box, side)[None])
    _, labels = cv2.connectedComponents((logits > 0).view(np.uint8), connectivity=4)
    middle = slice(len(labels) // 2 - 1, len(labels) // 2 + 1)
    own = (labels > 0) & np.isin(labels, labels[middle, middle])
    cell = ((right - left) / len(labels), (bottom - top) / len(labels))
    if own.sum() * np.prod(cell) < 1.5 * (candidate.cells > 0).sum() * np.prod(candidate.cell):
        return candidate  # They roughly agree, and the localiser's outline is the finer.
    return replace(candidate, cells=solid(logits, own), origin=(left, top), cell=cell)


def opinion_of(logits: np.ndarray) -> np.ndarray:
    """The mean over the middle of each window's map, where the candidate lies."""
    rim = logits.shape[-1] // 4
    return logits[..., rim:-rim, rim:-rim].mean(axis=(-2, -1))


def window(bounds: Box, context: float) -> Box:
    """The bounds and some of their surroundings, partly squared up. It may reach outside the picture."""
    centre, size = np.add(bounds[:2], bounds[2:]) / 2, np.subtract(bounds[2:], bounds[:2])
    reach = np.maximum(size, size.max() / 1.5) * context / 2
    left, top, right, bottom = np.r_[np.floor(centre - reach), np.ceil(centre + reach)].astype(int).tolist()
    return left, top, right, bottom


def view(picture: np.ndarray, box: Box, side: int) -> np.ndarray:
    """A window of the picture at its own resolution, resized to a square."""
    (left, top, right, bottom), (height, width) = box, picture.shape[:2]
    outside = np.array([-top, bottom - height, -left, right - width]).clip(0)
    # Shrunk before it is padded, so that a window on a huge picture copies no pixels.
    pads = (outside * side / np.repeat([bottom - top, right - left], 2)).astype(int).tolist()
    small = resize(
        picture[max(0, top) : bottom, max(0, left) : right], side - pads[2] - pads[3], side - pads[0] - pads[1]
    )
    return cv2.copyMakeBorder(small, *pads, cv2.BORDER_REFLECT)
