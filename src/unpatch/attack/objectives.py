"""What a patch is for. An objective says where the patch goes, what it minimises, and when it has won."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from unpatch.attack.pasting import paste_differentiably
from unpatch.attack.printing import print_differentiably
from unpatch.attack.victim import Victim
from unpatch.defences import Defence
from unpatch.errors import UnpatchError
from unpatch.media import Picture
from unpatch.metrics import Estimate, bootstrap, rate
from unpatch.models.compute import fast_precision, to_tensor
from unpatch.models.object_detectors import CONFIDENT, SAME_OBJECT, ObjectDetector
from unpatch.threats import Patch, paper_placement, paste, rng_for
from unpatch.threats.wearing import placement_on, worn

_CANDIDATES = 30  # of a detector's, the surest, which are pressed down


@dataclass(frozen=True)
class Step:
    """One batch of the optimisation."""

    render: Callable[[Tensor], Tensor]
    """From the patch to the pictures that hold it."""
    loss: Callable[[Tensor], Tensor]
    """Of the pictures as the model gets them."""
    cropped: bool = False


class Objective:
    target: int | None = None
    """The class that is stored with the patch."""
    learns_from_crops = False
    """Whether a patch may start on small crops, which cost a convolutional network far less."""

    def __init__(self, victim: Victim) -> None:
        self.victim = victim

    def step(self, size: int, count: int, rng: np.random.Generator, crop: int | None = None) -> Step:
        """On `count` photos, or on as many crops of that side as have the same area."""
        height, width = self.victim.photos[0].shape[:2]
        photos = self._crops(count * (height * width // crop**2), crop, rng) if crop else self._photos(count, rng)
        placements = [paper_placement(photo.shape, (size, size), rng) for photo in photos]
        pixels = to_tensor(photos, self.victim.device)
        render = partial(paste_differentiably, pixels, placements=placements)
        return Step(render, self._loss(pixels, bool(crop)), bool(crop))

    def attacked(self, patch: Patch) -> list[Picture]:
        """The held-out photos, each with the patch placed as in the paper."""
        photos = enumerate(self.victim.held_out)
        return [paste(each, patch.rgba, paper_placement(each.shape, patch.rgba.shape, n)).picture for n, each in photos]

    def success(self, attacked: Sequence[Picture], defence: Defence | None = None) -> Estimate:
        """How often the patch reached its aim on `attacked`, which are made from the held-out photos."""
        raise NotImplementedError

    def _photos(self, count: int, rng: np.random.Generator) -> list[Picture]:
        return [self.victim.photos[index] for index in rng.integers(len(self.victim.photos), size=count)]

    def _crops(self, count: int, side: int, rng: np.random.Generator) -> list[Picture]:
        photos = self._photos(count, rng)
        corners = rng.integers(np.array(photos[0].shape[:2]) - side + 1, size=(count, 2))
        return [photo[y : y + side, x : x + side] for photo, (y, x) in zip(photos, corners, strict=True)]

    def _loss(self, clean: Tensor, cropped: bool) -> Callable[[Tensor], Tensor]:
        raise NotImplementedError

    def _scores(self, pixels: Tensor, *arguments: object) -> Tensor:
        with fast_precision(pixels.device):
            return self.victim.model(pixels.contiguous(memory_format=torch.channels_last), *arguments)


class ReachClass(Objective):
    learns_from_crops = True

    def __init__(self, victim: Victim, target: int) -> None:
        super().__init__(victim)
        self.target = target

    def success(self, attacked: Sequence[Picture], defence: Defence | None = None) -> Estimate:
        return rate(self.victim.classes(attacked, defence) == self.target)

    def _loss(self, clean: Tensor, cropped: bool) -> Callable[[Tensor], Tensor]:
        def loss(pixels: Tensor) -> Tensor:
            scores = self._scores(pixels)
            if cropped:  # A crop is soon won. What carries over to whole photos is the target's own score.
                return (scores.mean(1) - scores[:, self.target]).mean()
            return -_margin(scores, torch.full((len(scores),), self.target or 0, device=scores.device)).mean()

        return loss


class ChangeAnswer(Objective):
    learns_from_crops = True

    def success(self, attacked: Sequence[Picture], defence: Defence | None = None) -> Estimate:
        return rate(self.victim.classes(attacked, defence) != self._clean_classes)

    @cached_property
    def _clean_classes(self) -> np.ndarray:
        return self.victim.classes(self.victim.held_out)

    def _loss(self, clean: Tensor, cropped: bool) -> Callable[[Tensor], Tensor]:
        with torch.no_grad():
            answers = self._scores(clean).argmax(1)
        return lambda pixels: _margin(self._scores(pixels), answers).mean()


class HideObjects(Objective):
    """One patch anywhere in the picture, against objects of every class."""

    def success(self, attacked: Sequence[Picture], defence: Defence | None = None) -> Estimate:
        """The share of the objects that are no longer seen."""
        pairs = zip(self._clean_boxes, attacked, strict=True)
        counts = np.array([(len(boxes), _lost(boxes, self._boxes(each, defence))) for boxes, each in pairs])
        return bootstrap(lambda rows: rows[:, 1].sum() / max(1, rows[:, 0].sum()), counts)

    @cached_property
    def _clean_boxes(self) -> list[np.ndarray]:
        return [self._boxes(photo) for photo in self.victim.held_out]

    def _boxes(self, picture: Picture, defence: Defence | None = None) -> np.ndarray:
        assert isinstance(self.victim.model, ObjectDetector)
        found = (defence or Defence()).detect(picture, self.victim.model)
        return found.xyxy[(found.scores >= CONFIDENT) & self._counts(found.classes)]

    def _counts(self, classes: np.ndarray) -> np.ndarray:
        return np.ones(len(classes), bool)

    def _loss(self, clean: Tensor, cropped: bool) -> Callable[[Tensor], Tensor]:
        return lambda pixels: _surest(self._scores(pixels)).sum(1).mean()


class HideClass(HideObjects):
    """A printed patch on each object of one class, scaled to it. The objects are those that the model sees."""

    def __init__(self, victim: Victim, kind: int) -> None:
        super().__init__(victim)
        self._kind = kind
        self._known: dict[int, np.ndarray] = {}

    def step(self, size: int, count: int, rng: np.random.Generator, crop: int | None = None) -> Step:
        chosen = [self._a_photo_with_the_class(rng) for _ in range(count)]
        pixels = to_tensor([photo for photo, _ in chosen], self.victim.device)
        owners = [index for index, (_, boxes) in enumerate(chosen) for _ in boxes]
        placements = [placement_on(box, (size, size), rng) for _, boxes in chosen for box in boxes.tolist()]

        def render(patch: Tensor) -> Tensor:
            return paste_differentiably(pixels, print_differentiably(patch, placements, rng), placements, owners)

        # The log-odds, which still pull on an object that the model is all but certain of.
        return Step(render, lambda seen: -torch.log1p(-0.9999 * _surest(self._scores(seen, self._kind))).sum(1).mean())

    def attacked(self, patch: Patch) -> list[Picture]:
        pairs = zip(self.victim.held_out, self._clean_boxes, strict=True)
        return [worn(photo, patch.rgba, boxes.tolist(), rng_for(0, n)) for n, (photo, boxes) in enumerate(pairs)]

    def _counts(self, classes: np.ndarray) -> np.ndarray:
        return classes == self._kind

    def _a_photo_with_the_class(self, rng: np.random.Generator) -> tuple[Picture, np.ndarray]:
        for index in rng.permutation(len(self.victim.photos)).tolist():
            if index not in self._known:
                self._known[index] = self._boxes(self.victim.photos[index])
            if len(self._known[index]):
                return self.victim.photos[index], self._known[index]
        raise UnpatchError("the model sees no object of that class in the photos")


def _lost(before: np.ndarray, after: np.ndarray) -> int:
    """A box elsewhere in the picture does not make up for one that is gone."""
    return int((box_iou(torch.tensor(before), torch.tensor(after)) < SAME_OBJECT).all(1).sum())


def _surest(scores: Tensor) -> Tensor:
    return scores.topk(min(_CANDIDATES, scores.shape[1])).values


def _margin(scores: Tensor, classes: Tensor) -> Tensor:
    """The log-odds of each picture's class. Unlike cross-entropy, it keeps pulling once the answer has changed."""
    own = functional.one_hot(classes, scores.shape[1]).bool()
    return scores[own] - scores.masked_fill(own, -torch.inf).logsumexp(1)
