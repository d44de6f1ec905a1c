"""Has a larger network check the few places that the localiser doubts."""

import cv2
import numpy as np

from unpatch.media import Picture, resize
from unpatch.scanning.detector_file import SecondLook
from unpatch.scanning.localising import Candidate, Network, SuspicionMap

MOST_LOOKS = 6  # a picture; further candidates keep the localiser's verdict
_CONTEXT = 1.1  # The window's side, over that of the candidate's bounds.


def weigh(
    picture: Picture,
    suspicion: SuspicionMap,
    candidates: list[Candidate],
    allowance: float,
    look: SecondLook,
    verifier: Network,
) -> list[float]:
    """Each candidate's evidence, with the verifier's opinion added. The candidates come strongest first."""
    weighed, looks = [], 0
    for candidate in candidates:
        evidence = candidate.evidence - allowance
        if evidence >= look.sure:
            opinion = look.limit
        elif evidence <= look.doubt:
            opinion = -look.limit
        elif (looks := looks + 1) <= MOST_LOOKS:
            logits = verifier(window(picture, suspicion.bounds(candidate), look.side)[None])[0]
            opinion = float(np.clip(opinion_of(logits), -look.limit, look.limit))
        else:
            opinion = 0
        weighed.append(evidence + look.weight * opinion)
    return weighed


def opinion_of(logits: np.ndarray) -> np.ndarray:
    """The mean over the middle of each window's map, where the candidate lies."""
    rim = logits.shape[-1] // 4
    return logits[..., rim:-rim, rim:-rim].mean(axis=(-2, -1))


def window(picture: np.ndarray, bounds: tuple[int, int, int, int], side: int) -> np.ndarray:
    """A candidate and a little around it, from the picture at its own resolution. Oblongs are partly squared up."""
    centre, size = np.add(bounds[:2], bounds[2:]) / 2, np.subtract(bounds[2:], bounds[:2])
    reach = np.maximum(size, size.max() / 1.5) * _CONTEXT / 2
    (left, top), (right, bottom) = np.floor(centre - reach).astype(int), np.ceil(centre + reach).astype(int)
    height, width = picture.shape[:2]
    inside = picture[max(0, top) : bottom, max(0, left) : right]
    outside = np.array([-top, bottom - height, -left, right - width]).clip(0)
    # Shrunk before it is padded, so that a window on a huge picture copies no pixels.
    pads = (outside * side / np.repeat([bottom - top, right - left], 2)).astype(int).tolist()
    small = resize(inside, side - pads[2] - pads[3], side - pads[0] - pads[1])
    return cv2.copyMakeBorder(small, *pads, cv2.BORDER_REFLECT)
