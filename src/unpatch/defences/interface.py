"""What a defence is."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unpatch.detector import Scanner
from unpatch.media import Picture
from unpatch.models.classifiers import Classifier
from unpatch.models.compute import to_pictures, to_tensor
from unpatch.models.object_detectors import Detections, ObjectDetector


@dataclass(frozen=True)
class Answer:
    """A classifier's, through a defence."""

    scores: Tensor
    """One for each class. The highest is the answer."""
    certified: bool | None = None
    """None from a defence that certifies nothing."""


class Defence:
    """This one does nothing. To change the picture override `purify`, and to ask the model `classify`."""

    name = "none"
    asks_the_model = False
    """Whether it overrides `classify` or `detect`. If not, purified pictures are batched."""
    scanner: Scanner | None = None
    """If it has one, an adaptive attack also hides from that."""

    @property
    def settings(self) -> object:
        """All that decides its results, as plain values."""
        return self.name

    def purify(self, picture: Picture) -> Picture:
        """What the model is shown in place of `picture`."""
        return picture

    @torch.no_grad()
    def classify(self, picture: Picture, model: Classifier, certify: bool = False) -> Answer:
        """The answer of `model` on `picture`. `certify` asks for a certificate even where that takes extra work."""
        return Answer(model(to_tensor([self.purify(picture)], model.device))[0])

    def detect(self, picture: Picture, model: ObjectDetector) -> Detections:
        """What `model` finds in `picture`, through the defence."""
        return model.detect(self.purify(picture))

    def differentiable(self, pixels: Tensor, rng: np.random.Generator) -> Tensor:
        """What an adaptive attack shows the model: the purified batch, with the gradient passed straight through."""
        purified = to_tensor([self.purify(picture) for picture in to_pictures(pixels.detach())], pixels.device)
        return purified + (pixels - pixels.detach())
