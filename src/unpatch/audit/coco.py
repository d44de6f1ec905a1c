"""COCO annotations, and mAP in a form that can be resampled by photo."""

import contextlib
import io
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from unpatch.errors import UnpatchError
from unpatch.models.class_names import category
from unpatch.models.object_detectors import MOST_DETECTIONS

type Annotation = dict[str, Any]
"""COCO's record, with the category by its name: bbox (x, y, width, height), category, and iscrowd or score."""
_RECALLS = np.linspace(0, 1, 101)


def read_annotations(path: Path, photos: Sequence[Path], class_names: Mapping[int, str]) -> list[list[Annotation]]:
    """Each photo's boxes. Categories go by name, since COCO's ids run to 91 and many models' to 80."""
    try:
        data = json.loads(path.read_bytes())
        categories = {entry["id"]: category(entry["name"]) for entry in data["categories"]}
        boxes: dict[Any, list[Annotation]] = {image["id"]: [] for image in data["images"]}
        for entry in data["annotations"]:
            x, y, width, height = map(float, entry["bbox"])
            if not all(map(math.isfinite, (x, y, width, height))) or min(width, height) < 0:
                raise UnpatchError(f"{path}: a box of the image {entry['image_id']!r} is not a box: {entry['bbox']}")
            box = {"bbox": [x, y, width, height], "category": categories[entry["category_id"]]}
            boxes[entry["image_id"]].append(box | {"iscrowd": int(entry.get("iscrowd") or 0)})
        named = defaultdict(list)
        for image in data["images"]:
            name = PurePosixPath(image["file_name"].replace("\\", "/"))
            named[name.name].append((name, boxes[image["id"]]))
    except UnpatchError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UnpatchError(f"{path} is not a COCO annotation file ({type(error).__name__}: {error})") from error
    truths = []
    for photo in photos:
        entries = named[photo.name]
        entries = [entry for entry in entries if photo.parts[-len(entry[0].parts) :] == entry[0].parts] or entries
        if len(entries) != 1:
            raise UnpatchError(f"{path} has {len(entries) or 'no'} entries for {photo.name}")
        truths.append(entries[0][1])
    used = {box["category"] for truth in truths for box in truth}
    if lacking := sorted(used - set(map(category, class_names.values()))):
        raise UnpatchError(f"{path} has boxes of classes that the model lacks: {', '.join(lacking)}")
    return truths


class Matches:
    """pycocotools matches detections to boxes once. Only the cheap summing is done again for each resample."""

    def __init__(self, truths: Sequence[Sequence[Annotation]], detections: Sequence[Sequence[Annotation]]) -> None:
        self.photos = len(truths)
        categories = sorted({box["category"] for truth in truths for box in truth})
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = COCOeval(_as_coco(truths, categories), _as_coco(detections, categories), "bbox")
            evaluation.params.areaRng = [[0, 1e10]]
            evaluation.params.maxDets = [MOST_DETECTIONS]
            evaluation.evaluate()
        by_category = defaultdict(list)
        for entry in filter(None, evaluation.evalImgs):
            by_category[entry["category_id"]].append(entry)
        self._categories = [self._ranked(entries) for entries in by_category.values()]

    def _ranked(self, entries: list[dict[str, Any]]) -> tuple[np.ndarray, ...]:
        """A category's boxes on each photo; then, by falling score, each detection's photo, hits and misses."""
        boxes = np.zeros(self.photos)
        for entry in entries:
            boxes[entry["image_id"]] = np.count_nonzero(entry["gtIgnore"] == 0)
        order = np.argsort(-np.concatenate([entry["dtScores"] for entry in entries]), kind="mergesort")
        photos = np.concatenate([np.full(len(entry["dtScores"]), entry["image_id"]) for entry in entries])[order]
        matched = np.hstack([entry["dtMatches"] for entry in entries])[:, order] > 0
        ignored = np.hstack([entry["dtIgnore"] for entry in entries])[:, order] > 0
        return boxes, photos, matched & ~ignored, ~matched & ~ignored

    def mean_average_precision(self, chosen: np.ndarray, at_half: bool = False) -> float:
        """COCO's mAP at IoU 0.50 to 0.95, or at 0.5 alone. Each photo counts as often as it is chosen."""
        weights = np.bincount(chosen.ravel(), minlength=self.photos)
        overlaps = slice(1 if at_half else None)
        precisions = []
        for boxes, photos, hits, misses in self._categories:
            if total := boxes @ weights:
                found = np.cumsum(hits[overlaps] * weights[photos], axis=1)
                wrong = np.cumsum(misses[overlaps] * weights[photos], axis=1)
                precision = np.pad(found / np.maximum(found + wrong, 1), ((0, 0), (0, 1)))
                envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
                for row, recall in zip(envelope, found / total, strict=True):
                    precisions.append(row[np.searchsorted(recall, _RECALLS)])
        return float(np.mean(precisions)) if precisions else 0.0


def _as_coco(photos: Sequence[Sequence[Annotation]], categories: list[str]) -> COCO:
    boxes = [(photo, box) for photo, own in enumerate(photos) for box in own if box["category"] in categories]
    coco = COCO()
    annotations = []
    for number, (photo, box) in enumerate(boxes, 1):
        place = {"id": number, "image_id": photo, "category_id": categories.index(box["category"])}
        annotations.append({"iscrowd": 0, "area": 1, **box, **place})
    coco.dataset = {
        "images": [{"id": photo} for photo in range(len(photos))],
        "categories": [{"id": index} for index in range(len(categories))],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
