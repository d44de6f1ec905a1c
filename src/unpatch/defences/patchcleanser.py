"""PatchCleanser's double masking (Xiang et al. 2022), on a model that was not fine-tuned for it."""

import numpy as np
from torch import Tensor

from unpatch.defences.interface import Answer, Defence
from unpatch.defences.masks import PATCH_SIZE, Mask, MaskedModel, randomly_masked
from unpatch.errors import UnpatchError
from unpatch.media import Box, Picture
from unpatch.models.classifiers import Classifier
from unpatch.models.compute import to_tensor
from unpatch.models.object_detectors import Detections, ObjectDetector

MASKS_A_SIDE = 6


class PatchCleanser(Defence):
    """Its certificate says that no one patch within `patch_size` pixels square can change its answer."""

    name = "patchcleanser"
    asks_the_model = True

    def __init__(self, patch_size: int = PATCH_SIZE) -> None:
        self.patch_size = patch_size

    @property
    def settings(self) -> object:
        return self.patch_size

    def classify(self, picture: Picture, model: Classifier, certify: bool = False) -> Answer:
        masked = MaskedModel(model, to_tensor([picture], model.device)[0], greyed)
        boxes = [mask.box for mask in Mask.whole(masked.pixels, self.patch_size).split(MASKS_A_SIDE)]
        scores = masked.scores([(box,) for box in boxes])
        answers = scores.argmax(1)
        majority = int(answers.mode().values)
        for index in (answers != majority).nonzero().flatten().tolist():
            if _all_agree(masked, boxes[index], boxes, int(answers[index])):
                return Answer(scores[index], False if certify else None)
        certified = None
        if certify:
            pairs_agree = (_all_agree(masked, box, boxes[n + 1 :], majority) for n, box in enumerate(boxes[:-1]))
            certified = bool((answers == majority).all()) and all(pairs_agree)
        return Answer(scores[answers == majority].mean(0), certified)

    def detect(self, picture: Picture, model: ObjectDetector) -> Detections:
        raise UnpatchError("patchcleanser defends classifiers, and not object detectors")

    def differentiable(self, pixels: Tensor, rng: np.random.Generator) -> Tensor:
        return randomly_masked(pixels, Mask.whole(pixels, self.patch_size).split(MASKS_A_SIDE), greyed, rng)


def greyed(pixels: Tensor, visible: Tensor) -> Tensor:
    """Mid-grey, whatever the model's own mean colour."""
    return pixels.where(visible, 0.5)


def _all_agree(masked: MaskedModel, first: Box, seconds: list[Box], answer: int) -> bool:
    """A row of masks at a time, since the first row often settles it."""
    rows = (seconds[start : start + MASKS_A_SIDE] for start in range(0, len(seconds), MASKS_A_SIDE))
    return all((masked.scores([(first, second) for second in row]).argmax(1) == answer).all() for row in rows)
