"""Our two defences: cleaning, and cleaning with a guard that asks the model."""

import hashlib
from dataclasses import replace

import numpy as np
from torch import Tensor

from unpatch.defences.interface import Answer, Defence
from unpatch.defences.mask_search import LEVELS, search_masks
from unpatch.defences.masks import PATCH_SIZE, Mask, MaskedModel, blended_in, randomly_masked
from unpatch.defences.uncovering import uncover
from unpatch.detector import Denoising, Finding, Scanner
from unpatch.detector.denoising import NARROW, WIDE
from unpatch.media import Picture
from unpatch.models.classifiers import Classifier
from unpatch.models.compute import to_tensor
from unpatch.models.object_detectors import Detections, ObjectDetector


class Unpatch(Defence):
    """`Scanner.clean`."""

    name = "unpatch"
    scanner: Scanner

    def __init__(self, scanner: Scanner | None = None, denoising: Denoising | None = None) -> None:
        self.scanner = scanner or Scanner()
        self.denoising = denoising or Denoising()

    @property
    def settings(self) -> dict[str, object]:
        networks = hashlib.sha256(b"".join(path.read_bytes() for path in (self.scanner.path, NARROW.path, WIDE.path)))
        return {"networks": networks.hexdigest(), "threshold": self.scanner.threshold, "denoising": str(self.denoising)}

    def purify(self, picture: Picture) -> Picture:
        return self.scanner.restore(picture, self.scanner.scan(picture), self.denoising).picture


class MaskingGuard(Unpatch):
    """Cleans, and then tries masks on a classifier, or uncovers what is hidden from an object detector."""

    name = "guard"
    asks_the_model = True

    def __init__(
        self, scanner: Scanner | None = None, denoising: Denoising | None = None, patch_size: int = PATCH_SIZE
    ) -> None:
        super().__init__(scanner, denoising)
        self.patch_size = patch_size

    @property
    def settings(self) -> dict[str, object]:
        return super().settings | {"patch_size": self.patch_size, "levels": LEVELS}

    def classify(self, picture: Picture, model: Classifier, certify: bool = False) -> Answer:
        finding = self.scanner.scan(picture)
        cleaned = self.scanner.restore(picture, finding, self.denoising)
        pixels = to_tensor([cleaned.picture], model.device)[0]
        return self.examine(MaskedModel(model, pixels), finding, cleaned.changed)

    def examine(self, model: MaskedModel, finding: Finding, was_cleaned: bool) -> Answer:
        """What cleaning does depends on the patch, so no mask can rule the patch out afterwards."""
        answer = search_masks(model, self.patch_size, finding.suspect)
        return replace(answer, certified=answer.certified and not was_cleaned)

    def detect(self, picture: Picture, model: ObjectDetector) -> Detections:
        return uncover(self.purify(picture), self.scanner, model.detect).detections

    def differentiable(self, pixels: Tensor, rng: np.random.Generator) -> Tensor:
        masks = Mask.whole(pixels, self.patch_size).split(LEVELS[0].splits * LEVELS[1].splits)
        return randomly_masked(super().differentiable(pixels, rng), masks, blended_in, rng)
