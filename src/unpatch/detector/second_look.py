"""Has a larger network check the few places that the localiser doubts."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from unpatch.detector.candidates import Candidate
from unpatch.detector.detector_file import SecondLook
from unpatch.detector.findings import Box
from unpatch.detector.localising import Network
from unpatch.media import Picture, resize

MOST_LOOKS = 6  # a picture; further candidates keep the localiser's verdict
_CONTEXT = 1.1  # The window's side, over that of the candidate's bounds.


def reconsider(
    picture: Picture, candidates: list[Candidate], look: SecondLook, verifier: Network
) -> Iterator[Candidate]:
    """The candidates, which come strongest first, with the verifier's opinion added to their evidence."""
    looks, doubt = 0, look.doubt
    for candidate in candidates:
        if candidate.evidence >= look.sure:
            # The verdict is settled, so a further place is now worth a look only at better than even odds.
            opinion, doubt = look.limit, max(doubt, 0)
        elif candidate.evidence <= doubt:
            opinion = -look.limit
        elif (looks := looks + 1) <= MOST_LOOKS:
            opinion = verifier(window(picture, candidate.bounds, look.side)[None]).clip(-look.limit, look.limit).item()
        else:
            opinion = 0
        yield replace(candidate, evidence=candidate.evidence + look.weight * opinion)


def window(picture: np.ndarray, bounds: Box, side: int) -> np.ndarray:
    """A candidate and a little around it, from the picture at its own resolution, as a square."""
    centre, size = np.add(bounds[:2], bounds[2:]) / 2, np.subtract(bounds[2:], bounds[:2])
    reach = np.maximum(size, size.max() / 1.5) * _CONTEXT / 2
    left, top, right, bottom = np.r_[np.floor(centre - reach), np.ceil(centre + reach)].astype(int).tolist()
    height, width = picture.shape[:2]
    outside = np.array([-top, bottom - height, -left, right - width]).clip(0)
    # Shrunk before it is padded, so that a window on a huge picture copies no pixels.
    pads = (outside * side / np.repeat([bottom - top, right - left], 2)).astype(int).tolist()
    small = resize(
        picture[max(0, top) : bottom, max(0, left) : right], side - pads[2] - pads[3], side - pads[0] - pads[1]
    )
    return cv2.copyMakeBorder(small, *pads, cv2.BORDER_REFLECT)
