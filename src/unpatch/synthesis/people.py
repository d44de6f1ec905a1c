"""People in the training pictures, and their upper garments: where prints get worn and held."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch

from unpatch.media import Picture, resize
from unpatch.models.compute import fast_precision, to_tensor
from unpatch.models.object_detectors import TransformersDetector
from unpatch.progress import Progress
from unpatch.storage.writing import write_bytes

PERSON_DETECTOR = "facebook/detr-resnet-50"
_SIDE = 224  # Only large people are wanted, and those are found at a small size.
_BATCH = 8
_SHARD = 200  # pictures to a file
_LEAST_SCORE = 0.9
_LEAST_WIDTH = 45
_LEAST_HEIGHT = 110
_UPRIGHT = 1.2  # height over width
_LEAST_GARMENT = 0.14  # of the person's box


@dataclass(frozen=True)
class Person:
    picture: Picture
    garment: np.ndarray
    """The upper garment's outline, as points (x, y)."""

    @property
    def chest(self) -> tuple[float, float, float]:
        """The garment's centre, x and y, and about its width without the arms."""
        moments = cv2.moments(self.garment)
        return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"], 0.8 * moments["m00"] ** 0.5


def find_people(pictures: Sequence[Picture], folder: Path, device: torch.device, progress: Progress) -> list[Person]:
    """Those large enough to wear a print. Results found in `folder` are reused."""
    people = []
    for start in range(0, len(pictures), _SHARD):
        shard = pictures[start : start + _SHARD]
        path = folder / f"{start:07}.json"
        if not path.exists():
            write_bytes(path, json.dumps(_garments(shard, device)).encode())
        for picture, outlines in zip(shard, json.loads(path.read_bytes()), strict=True):
            people += [Person(picture, np.array(outline, np.int32)) for outline in outlines]
        progress("Finding people", start + len(shard), len(pictures))
    return people


def _garments(pictures: Sequence[Picture], device: torch.device) -> list[list[list]]:
    garments = []
    for batch in batched(pictures, _BATCH):
        for picture, boxes in zip(batch, _person_boxes(batch, device), strict=True):
            outlines = [_garment(picture, box) for box in boxes]
            garments.append([outline.tolist() for outline in outlines if outline is not None])
    return garments


@cache
def _detector(device: torch.device) -> TransformersDetector:
    return TransformersDetector(PERSON_DETECTOR).eval().to(device)


@torch.no_grad()
def _person_boxes(pictures: Sequence[Picture], device: torch.device) -> list[np.ndarray]:
    """For each picture, rows of centre x, centre y, width and height."""
    detector = _detector(device)
    pixels = to_tensor([resize(picture, _SIDE, _SIDE) for picture in pictures], device)
    with fast_precision(device):
        found = detector.network(detector.normalise(pixels))
    person = next(index for index, name in detector.class_names.items() if name == "person")
    confident = found.logits.float().softmax(-1)[..., person] > _LEAST_SCORE
    return [
        boxes[chosen].float().cpu().numpy() * np.tile(picture.shape[1::-1], 2)
        for picture, boxes, chosen in zip(pictures, found.pred_boxes, confident, strict=True)
    ]


def _garment(picture: Picture, box: np.ndarray) -> np.ndarray | None:
    """Grown by GrabCut from the middle of the chest. None for a person who is small, lying down or mostly hidden."""
    x, y, width, height = box.tolist()
    if width < _LEAST_WIDTH or height < max(_LEAST_HEIGHT, _UPRIGHT * width):
        return None
    # The squatter the box, the less of the body is in it, and the lower the chest lies.
    neck = float(np.interp(height / width, (1.2, 2.6), (0.36, 0.16)))
    waist = float(np.interp(height / width, (1.2, 2.6), (0.98, 0.56)))
    labels = np.full(picture.shape[:2], cv2.GC_BGD, np.uint8)
    for label, reach, inset in ((cv2.GC_PR_BGD, 0.52, 0), (cv2.GC_PR_FGD, 0.33, 0.08), (cv2.GC_FGD, 0.1, 0.35)):
        top = y + height * (neck + inset * (waist - neck) - 0.5)
        bottom = y + height * (waist - inset * (waist - neck) - 0.5)
        corners = np.round([(x - reach * width, top), (x + reach * width, bottom)]).astype(int)
        cv2.rectangle(labels, *corners.tolist(), label, cv2.FILLED)
    cv2.setRNGSeed(0)
    cv2.grabCut(picture, labels, None, None, None, 1, cv2.GC_INIT_WITH_MASK)
    cloth = cv2.medianBlur(np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.uint8), 7)
    outlines, _ = cv2.findContours(cloth, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = max(outlines, key=cv2.contourArea, default=None)
    if outline is None or cv2.contourArea(outline) < _LEAST_GARMENT * width * height:
        return None
    return cv2.approxPolyDP(outline, 1, True)[:, 0]
