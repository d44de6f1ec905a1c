"""What differs between auditing a classifier and an object detector: inputs, predictions, truths and metrics."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from unpatch.audit.coco import Annotation, Matches, read_annotations
from unpatch.audit.labels import folder_labels, in_imagefolder_order, read_labels
from unpatch.defences import Defence
from unpatch.errors import UnpatchError
from unpatch.media import Picture, read_picture
from unpatch.metrics import Estimate, bootstrap, rate
from unpatch.models.class_names import category
from unpatch.models.classifiers import Classifier, chances
from unpatch.models.compute import fast_precision, to_tensor
from unpatch.models.loading import Model
from unpatch.models.object_detectors import CONFIDENT, Detections, ObjectDetector
from unpatch.threats import Patch, rng_for
from unpatch.threats.dataset import require_fit

_RESAMPLES = 200
_TRIED_PHOTOS = 64  # on which labels are checked before the audit
_PLAUSIBLE_ACCURACY = 0.3
_NEAR_CHANCE = 0.1  # of the way from guessing to being always right


class Classifying:
    """A prediction is the class, the confidence in it, and perhaps whether it is certified."""

    metric = "accuracy"
    cost = 1

    def __init__(self, model: Classifier, bfloat16: bool) -> None:
        self.model = model
        self.bfloat16 = bfloat16
        self.classes = model.classes
        self.prepare = model.preprocessing.crop
        self.settings = {"preprocessing": repr(model.preprocessing)}

    def require_fit(self, patches: Sequence[Patch]) -> None:
        require_fit(patches, min(self.model.preprocessing.size))

    def usual_target(self, patches: Sequence[Patch]) -> int | None:
        return patches[0].target if self._is_a_class(patches[0].target) else None

    def wearers(self, picture: Picture, truth: Any) -> list[list[float]]:
        raise UnpatchError("a classifier has no boxes to put a patch on")

    def truths(self, labels: Path | None, folder: Path, photos: Sequence[Path]) -> list[int] | None:
        """Checked against the model, since labels that are numbered otherwise give figures that mean nothing."""
        if labels:
            truths: list[int] | None = read_labels(labels, folder, photos, self.classes)
        else:
            truths = folder_labels(folder, photos, self.classes)
        if truths is None:
            return None
        tried = rng_for(0, "labels").permutation(len(photos))[:_TRIED_PHOTOS].tolist()
        pictures = (self.prepare(read_picture(photos[index])) for index in tried)
        answers = [found[0] for part in batched(pictures, 16) for found in self.predict(part)]

        def accuracy(reading: ArrayLike) -> float:
            return float(np.mean(np.take(reading, tried) == answers))

        pairs = zip(truths, photos, strict=True)
        is_numbered = all(str(truth) in photo.relative_to(folder).parts for truth, photo in pairs)
        if is_numbered and not labels and not self.model.class_names:
            truths = max(truths, in_imagefolder_order(truths, self.classes.count), key=accuracy)
        chance = 1 / self.classes.count
        if accuracy(truths) <= chance + _NEAR_CHANCE * (1 - chance):
            count_from_one = accuracy(np.subtract(truths, 1)) > _PLAUSIBLE_ACCURACY
            hint = " They seem to count from 1, and must count from 0." if count_from_one else ""
            raise UnpatchError(
                f"{self.model.name} gets {accuracy(truths):.0%} of {len(tried)} clean photos right. That is near "
                f"chance, so the labels or the preprocessing do not fit it.{hint} Or give --no-labels"
            )
        return truths

    @torch.no_grad()
    def predict(self, pictures: Sequence[Picture]) -> list[Any]:
        with fast_precision(self.model.device, self.bfloat16):
            return list(map(_prediction, self.model(to_tensor(pictures, self.model.device))))

    def predict_through(self, defence: Defence, picture: Picture, certify: bool) -> Any:
        with fast_precision(self.model.device, self.bfloat16):
            answer = defence.classify(picture, self.model, certify)
        return _prediction(answer.scores) + ([answer.certified] if certify and answer.certified is not None else [])

    def agree(self, one: Any, other: Any) -> bool:
        return one[0] == other[0] and abs(one[1] - other[1]) <= 0.05

    def as_truth(self, prediction: Any) -> Any:
        return prediction[0]

    def measure(
        self, photos: Sequence[int], truths: Sequence[Any], predictions: Sequence[Any], targets: Sequence[int | None]
    ) -> dict[str, Estimate]:
        classes = [prediction[0] for prediction in predictions]
        right = np.equal(classes, truths)
        figures = {"accuracy": _share(photos, right)}
        if aimed := [index for index, target in enumerate(targets) if self._is_a_class(target)]:
            figures["attack_success"] = _share([photos[i] for i in aimed], [classes[i] == targets[i] for i in aimed])
        if len(predictions[0]) > 2:
            figures["certified_accuracy"] = _share(photos, right & [prediction[2] for prediction in predictions])
        return figures

    def harm(self, truth: Any, clean: Any, attacked: Any) -> float:
        """Above 0 where the attack turned a right answer wrong; the surer the wrong answer, the higher."""
        return attacked[1] if clean[0] == truth != attacked[0] else 0

    def describe(self, prediction: Any) -> str:
        return f"{self.classes.name(prediction[0])} ({prediction[1]:.0%})"

    def _is_a_class(self, target: int | None) -> bool:
        return target is not None and target < self.classes.count


class Detecting:
    """A prediction is a list of COCO's boxes."""

    cost = 5

    def __init__(self, model: ObjectDetector, hide: str | None) -> None:
        self.model = model
        self.hidden = category(model.class_names[model.index_of(hide)]) if hide else None
        self.metric = "class_ap50" if hide else "map"  # One hidden class barely moves a mean over many.
        self.settings = {"preprocessing": model.input_size, "hide": self.hidden}

    def prepare(self, photo: Picture) -> Picture:
        return photo

    def require_fit(self, patches: Sequence[Patch]) -> None:
        pass

    def usual_target(self, patches: Sequence[Patch]) -> str | None:
        return self.hidden

    def wearers(self, picture: Picture, truth: Any) -> list[list[float]]:
        """The boxes of the class to hide: the true ones, or else those that the model sees."""
        boxes = self.as_truth(self.predict([picture])[0]) if truth is None else truth
        chosen = (box["bbox"] for box in boxes if box["category"] == self.hidden and not box.get("iscrowd"))
        return [[x, y, x + width, y + height] for x, y, width, height in chosen]

    def truths(self, labels: Path | None, folder: Path, photos: Sequence[Path]) -> list[list[Annotation]] | None:
        return read_annotations(labels, photos, self.model.class_names) if labels else None

    def predict(self, pictures: Sequence[Picture]) -> list[Any]:
        return [self._boxes(self.model.detect(picture)) for picture in pictures]

    def predict_through(self, defence: Defence, picture: Picture, certify: bool) -> Any:
        return self._boxes(defence.detect(picture, self.model))

    def agree(self, one: Any, other: Any) -> bool:
        return abs(len(self.as_truth(one)) - len(self.as_truth(other))) <= 1

    def as_truth(self, prediction: Any) -> Any:
        return [box for box in prediction if box["score"] >= CONFIDENT]

    def measure(
        self, photos: Sequence[int], truths: Sequence[Any], predictions: Sequence[Any], targets: Sequence[int | None]
    ) -> dict[str, Estimate]:
        of_the_class = [[box for box in truth if box["category"] == self.hidden] for truth in truths]
        rows = np.arange(len(photos)).reshape(len(set(photos)), -1)

        def precision(boxes: Sequence[Any], at_half: bool) -> Estimate:
            matches = Matches(boxes, predictions)
            return bootstrap(partial(matches.mean_average_precision, at_half=at_half), rows, resamples=_RESAMPLES)

        wanted = {"map": (truths, False), "class_ap50": (of_the_class, True)}
        return {metric: precision(boxes, at_half) for metric, (boxes, at_half) in wanted.items() if any(boxes)}

    def harm(self, truth: Any, clean: Any, attacked: Any) -> float:
        return len(self.as_truth(clean)) - len(self.as_truth(attacked))

    def describe(self, prediction: Any) -> str:
        count = len(self.as_truth(prediction))
        return f"{count} object{'' if count == 1 else 's'}"

    def _boxes(self, found: Detections) -> list[Annotation]:
        columns = (found.xyxy.tolist(), found.scores.tolist(), found.classes.tolist())
        return [
            {"bbox": [x, y, right - x, bottom - y], "score": score, "category": category(self.model.class_names[index])}
            for (x, y, right, bottom), score, index in zip(*columns, strict=True)
        ]


type Task = Classifying | Detecting


def task_for(model: Model, bfloat16: bool, hide: str | None) -> Task:
    if isinstance(model, Classifier):
        if hide:
            raise UnpatchError(f"{model.name} is a classifier, and only an object detector has objects to hide")
        return Classifying(model, bfloat16)
    if bfloat16:
        raise UnpatchError("bfloat16 is too coarse for box coordinates; audit an object detector in float32")
    return Detecting(model, hide)


def _prediction(scores: Tensor) -> list[Any]:
    confidence, answer = chances(scores).max(0)
    return [int(answer), float(confidence)]


def _share(photos: Sequence[int], outcomes: Any) -> Estimate:
    """Where each photo takes several patches, its outcomes are not independent, and photos are resampled."""
    by_photo = np.reshape(outcomes, (len(set(photos)), -1))
    return rate(outcomes) if by_photo.shape[1] == 1 else bootstrap(np.mean, by_photo)
