"""Asks an object detector whether a faintly suspect place is hiding something."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torchvision.ops import box_iou

from unpatch.detector import Finding, Region, Scanner
from unpatch.detector.filling import fill
from unpatch.detector.verdicts import judge_pictures
from unpatch.media import Box, Picture
from unpatch.models.object_detectors import CONFIDENT, SAME_OBJECT, Detections

FAINT_RATE = 40  # A place is tried if it would be flagged at this many times the scanner's false-alarm rate.
MOST_PLACES = 3
REVEALED = 0.8  # the score of an object that comes to light
_ON_THE_OBJECT = 0.5  # of the place
_LARGEST_SHARE = 0.6  # of the object. A fill can itself be taken for a thing.


@dataclass(frozen=True)
class Uncovered:
    picture: Picture
    """With the places filled that hid something."""
    detections: Detections
    alarms: tuple[Region, ...]
    """Those places."""


def faint_places(picture: Picture, scanner: Scanner) -> tuple[Region, ...]:
    """Most suspect first."""
    return judge_pictures([picture], scanner.info.more_sensitive(FAINT_RATE), scanner.graph)[0].regions


def uncover(picture: Picture, scanner: Scanner, detect: Callable[[Picture], Detections]) -> Uncovered:
    """Fills the scanner's faint proposals one at a time, and keeps each fill that reveals a confident object."""
    result = Uncovered(picture, detect(picture), ())
    for place in faint_places(picture, scanner)[:MOST_PLACES]:
        covered = result.picture.copy()
        fill(covered, Finding(True, place.score, picture.shape[1], picture.shape[0], (place,)))
        detections = detect(covered)
        if _reveals(result.detections, detections, place):
            result = Uncovered(covered, detections, (*result.alarms, place))
    return result


def _reveals(before: Detections, after: Detections, place: Region) -> bool:
    for box, kind in zip(after.xyxy[after.scores >= REVEALED], after.classes[after.scores >= REVEALED], strict=True):
        seen = before.xyxy[(before.scores >= CONFIDENT) & (before.classes == kind)]
        is_new = not (box_iou(torch.tensor(box[None]), torch.tensor(seen)) >= SAME_OBJECT).any()
        shared = place.box.intersection(Box(*box)).area
        if is_new and _ON_THE_OBJECT * place.box.area <= shared <= _LARGEST_SHARE * Box(*box).area:
            return True
    return False
