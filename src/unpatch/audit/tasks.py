"""What differs between auditing a classifier and an object detector: inputs, predictions, truths and metrics."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unpatch.audit.coco import Box, Matches, read_annotations
from unpatch.audit.labels import folder_labels, read_labels
from unpatch.errors import UnpatchError
from unpatch.media import Picture
from unpatch.metrics import Estimate, bootstrap, rate
from unpatch.models.class_names import ClassNames, plain
from unpatch.models.classifiers import Classifier
from unpatch.models.compute import fast_precision, to_tensor
from unpatch.models.object_detectors import ObjectDetector

CONFIDENT = 0.5  # the score from which a detection counts as an object seen
_RESAMPLES = 200


class Classifying:
    metric = "accuracy"

    def __init__(self, model: Classifier, device: torch.device, bfloat16: bool) -> None:
        self.model, self.device, self.bfloat16 = model, device, bfloat16
        self.classes = ClassNames(model.count_classes(), model.class_names)
        self.prepare = model.preprocessing.crop

    def truths(self, labels: Path | None, folder: Path, photos: Sequence[Path]) -> list[int] | None:
        return (
            read_labels(labels, folder, photos, self.classes) if labels else folder_labels(folder, photos, self.classes)
        )

    @torch.no_grad()
    def predict(self, pictures: Sequence[Picture]) -> list[Any]:
        """Each picture's class, and the model's confidence in it."""
        with fast_precision(self.device, self.bfloat16):
            scores = self.model(to_tensor(pictures, self.device))
        are_chances = bool((scores >= 0).all() and (scores.sum(1) - 1).abs().max() < 0.02)
        confidence, classes = (scores if are_chances else scores.softmax(1)).max(1)
        return [list(pair) for pair in zip(classes.tolist(), confidence.tolist(), strict=True)]

    def as_truth(self, prediction: Any) -> Any:
        return prediction[0]

    def measure(
        self, photos: Sequence[int], truths: Sequence[Any], predictions: Sequence[Any], targets: Sequence[int | None]
    ) -> dict[str, Estimate]:
        classes = [prediction[0] for prediction in predictions]
        figures = {"accuracy": _share(photos, np.equal(classes, truths))}
        aimed = [index for index, target in enumerate(targets) if target is not None]
        if aimed:
            figures["attack_success"] = _share([photos[i] for i in aimed], [classes[i] == targets[i] for i in aimed])
        return figures

    def harm(self, truth: Any, clean: Any, attacked: Any) -> float:
        """Above 0 where the attack turned a right answer wrong; the surer the wrong answer, the higher."""
        return attacked[1] if clean[0] == truth != attacked[0] else 0

    def describe(self, prediction: Any) -> str:
        return f"{self.classes.name(prediction[0])} ({prediction[1]:.0%})"


class Detecting:
    metric = "map"

    def __init__(self, model: ObjectDetector, device: torch.device, bfloat16: bool) -> None:
        if bfloat16:
            raise UnpatchError("bfloat16 is too coarse for box coordinates; audit an object detector in float32")
        self.model = model

    def prepare(self, photo: Picture) -> Picture:
        return photo

    def truths(self, labels: Path | None, folder: Path, photos: Sequence[Path]) -> list[list[Box]] | None:
        return read_annotations(labels, photos, self.model.class_names) if labels else None

    def predict(self, pictures: Sequence[Picture]) -> list[Any]:
        return [
            [
                {
                    "bbox": [x, y, right - x, bottom - y],
                    "score": score,
                    "category": plain(self.model.class_names[index]),
                }
                for (x, y, right, bottom), score, index in zip(*(v.tolist() for v in vars(found).values()), strict=True)
            ]
            for found in map(self.model.detect, pictures)
        ]

    def as_truth(self, prediction: Any) -> Any:
        return [box for box in prediction if box["score"] >= CONFIDENT]

    def measure(
        self, photos: Sequence[int], truths: Sequence[Any], predictions: Sequence[Any], targets: Sequence[int | None]
    ) -> dict[str, Estimate]:
        if not any(truths):
            return {}
        matches, rows = Matches(truths, predictions), np.arange(len(photos)).reshape(len(set(photos)), -1)
        return {
            "map": bootstrap(lambda chosen: matches.mean_average_precision(chosen.ravel()), rows, resamples=_RESAMPLES)
        }

    def harm(self, truth: Any, clean: Any, attacked: Any) -> float:
        return len(self.as_truth(clean)) - len(self.as_truth(attacked))

    def describe(self, prediction: Any) -> str:
        count = len(self.as_truth(prediction))
        return f"{count} object{'' if count == 1 else 's'}"


Task = Classifying | Detecting


def _share(photos: Sequence[int], outcomes: Any) -> Estimate:
    """Where each photo takes several patches, its outcomes are not independent, and photos are resampled."""
    by_photo = np.reshape(outcomes, (len(set(photos)), -1))
    return rate(outcomes) if by_photo.shape[1] == 1 else bootstrap(np.mean, by_photo)
