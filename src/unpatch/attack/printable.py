"""Optimises one printable patch against a user's own model."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unpatch.attack.designs import Pixels
from unpatch.attack.optimiser import Scene, optimise, roughness
from unpatch.errors import UnpatchError
from unpatch.media import Picture, list_pictures, read_picture, resize
from unpatch.metrics import Estimate, bootstrap, rate
from unpatch.models.class_names import ClassNames
from unpatch.models.classifiers import Classifier
from unpatch.models.compute import fast_precision, pick_device, to_pictures, to_tensor
from unpatch.models.loading import Model, ModelSpec, load_model
from unpatch.parallel import batched, ordered_map
from unpatch.progress import Progress, silent
from unpatch.threats import Patch, paper_placement, paste, rng_for
from unpatch.threats.pasting import as_rgba

MOST_PHOTOS = 1000
HELD_OUT_SHARE = 0.2
_DETECTOR_SIDE = 320  # Scenes for an object detector, which then resizes them as it likes.
# A coarse stand-in for a printer's gamut: neither pure black nor the screen's brightest colours.
_INKS = torch.tensor(list(product((0.1, 0.3, 0.5, 0.7, 0.9), repeat=3)))

Loss = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Recipe:
    target: str | int | None = None
    """A classifier's class, by name or index. Without one, any wrong answer will do. Detectors are made to miss."""
    size: int = 50
    steps: int = 1200
    batch: int = 4
    step_size: float = 0.08
    smoothness: float = 1.0
    printability: float = 1.0
    seed: int = 0


@dataclass(frozen=True)
class Attack:
    patch: Patch
    success: Estimate
    """On photos that it never saw: the share sent to the target, or changed, or the share of objects hidden."""


class Victim:
    """A model and its photos, split into those that patches are optimised on and those that they are tried on."""

    def __init__(self, model: ModelSpec, images: str | os.PathLike[str], seed: int = 0, device: str = "auto") -> None:
        self.device, paths = pick_device(device), list_pictures(images)
        if len(paths) < 2:
            raise UnpatchError("an attack needs at least 2 photos: some to optimise on, and some to try the patch on")
        self.model: Model = load_model(model).to(self.device)
        crop = self.model.preprocessing.crop if isinstance(self.model, Classifier) else _detector_scene
        chosen = rng_for(seed, "attack").permutation(len(paths))[:MOST_PHOTOS]
        photos = list(ordered_map(lambda index: crop(read_picture(paths[index])), chosen))
        split = max(1, round(len(photos) * HELD_OUT_SHARE))
        self.held_out, self.photos = photos[:split], photos[split:]

    def check(self, recipe: Recipe) -> None:
        """Refuses an attack that cannot work, before it starts."""
        if not 4 <= recipe.size <= min(self.photos[0].shape[:2]):
            raise UnpatchError(f"the patch's size must lie between 4 and {min(self.photos[0].shape[:2])} px")
        self.target_index(recipe.target)
        if not self.model(to_tensor(self.photos[:1], self.device).requires_grad_()).requires_grad:
            raise UnpatchError(f"{self.model.name} gives no gradients, so no patch can be optimised against it")

    def target_index(self, target: str | int | None) -> int | None:
        if target is None:
            return None
        if not isinstance(self.model, Classifier):
            raise UnpatchError("a patch hides objects from a detector, and takes no target")
        return ClassNames(self.model.count_classes(), self.model.class_names).index(str(target))

    def patched(self, patch: Patch) -> list[Picture]:
        """The held-out photos, each with the patch placed as in the paper."""
        return [
            paste(photo, patch.rgba, paper_placement(photo.shape, patch.rgba.shape, index)).picture
            for index, photo in enumerate(self.held_out)
        ]

    def success(self, patch: Patch, attacked: Sequence[Picture]) -> Estimate:
        """How often the patch reached its aim on `attacked`, which are made from the held-out photos."""
        if patch.target is not None:
            return rate(self._answers(attacked) == patch.target)
        before, after = self._answers(self.held_out), self._answers(attacked)
        if isinstance(self.model, Classifier):
            return rate(before != after)
        return bootstrap(
            lambda rows: 1 - rows[:, 1].sum() / rows[:, 0].sum() if rows[:, 0].any() else 0, np.c_[before, after]
        )

    @torch.no_grad()
    def _answers(self, pictures: Sequence[Picture]) -> np.ndarray:
        """Each picture's class, or how many objects are seen in it."""
        if isinstance(self.model, Classifier):
            return (
                torch.cat([self.model(to_tensor(part, self.device)).argmax(1) for part in batched(pictures, 16)])
                .cpu()
                .numpy()
            )
        return np.array([np.count_nonzero(self.model.detect(picture).scores >= 0.5) for picture in pictures])


def attack(victim: Victim, recipe: Recipe, progress: Progress = silent) -> Attack:
    patch = make_patch(victim, recipe, progress=progress)
    return Attack(patch, victim.success(patch, victim.patched(patch)))


def make_patch(
    victim: Victim, recipe: Recipe, evade: Loss | None = None, progress: Progress = silent, name: str = "patch"
) -> Patch:
    """`evade` is a further loss on the patched pictures, such as a patch detector's suspicion."""
    victim.check(recipe)
    target, rng = victim.target_index(recipe.target), rng_for(recipe.seed, "patch")
    clean_classes = list[Tensor]()

    def scenes() -> Iterator[Scene]:
        for step in range(recipe.steps):
            pictures, placements = _scene(victim, recipe, step < warm_up, rng)
            if target is None and isinstance(victim.model, Classifier):
                with torch.no_grad(), fast_precision(victim.device):
                    clean_classes[:] = [victim.model(pictures).argmax(1)]
            progress(f"Optimising {name}", step + 1, recipe.steps)
            yield pictures, placements

    def loss(pictures: Tensor) -> Tensor:
        with fast_precision(victim.device):
            scores = victim.model(pictures.contiguous(memory_format=torch.channels_last))
        if not isinstance(victim.model, Classifier):
            harm = scores.topk(min(30, scores.shape[1])).values.sum(1).mean()
        elif target is None:
            harm = _margin(scores, clean_classes[0]).mean()
        elif pictures.shape[2:] != victim.photos[0].shape[:2]:
            # A crop is soon won. What carries over to whole photos is the target's own score, not its lead.
            harm = (scores.float().mean(1) - scores[:, target]).mean()
        else:
            harm = -_margin(scores, torch.full((len(scores),), target, device=scores.device)).mean()
        return harm + (evade(pictures) if evade else 0)

    warm_up = round(0.8 * recipe.steps) if _takes_crops(victim, recipe) else 0
    start = torch.from_numpy(rng.uniform(0.4, 0.6, (1, 3, recipe.size, recipe.size))).float()
    patches = optimise(
        Pixels(start).to(victim.device),
        scenes(),
        loss,
        steps=recipe.steps,
        step_size=recipe.step_size,
        penalty=lambda patch: recipe.smoothness * roughness(patch) + recipe.printability * unprintability(patch),
    )
    return Patch(name, as_rgba(to_pictures(patches)[0]), target)


def unprintability(patches: Tensor) -> Tensor:
    """The mean distance from each pixel to the nearest colour that prints."""
    pixels = patches.permute(0, 2, 3, 1).reshape(-1, 1, 3)
    return ((pixels - _INKS.to(patches)).square().sum(2).amin(1) + 1e-6).sqrt().mean()


def _margin(scores: Tensor, classes: Tensor) -> Tensor:
    """The log-odds of each picture's class. Unlike cross-entropy, it keeps pulling once the answer has changed."""
    own = functional.one_hot(classes, scores.shape[1]).bool()
    return scores[own] - scores.masked_fill(own, -torch.inf).logsumexp(1)


def _crop_side(recipe: Recipe) -> int:
    return -(-round(recipe.size * 1.8) // 32) * 32


def _takes_crops(victim: Victim, recipe: Recipe) -> bool:
    """A convolutional classifier sees a patch much the same in a small crop, at a fraction of the cost."""
    side = _crop_side(recipe)
    if not isinstance(victim.model, Classifier) or side > 0.7 * min(victim.photos[0].shape[:2]):
        return False
    try:
        victim.model(torch.zeros(2, 3, side, side, device=victim.device))
    except (AssertionError, RuntimeError, ValueError):  # It has one fixed input size.
        return False
    return True


def _scene(victim: Victim, recipe: Recipe, cropped: bool, rng: np.random.Generator) -> Scene:
    pictures = [victim.photos[index] for index in rng.integers(len(victim.photos), size=recipe.batch)]
    if cropped:
        side = _crop_side(recipe)
        corners = rng.integers(np.array(pictures[0].shape[:2]) - side + 1, size=(recipe.batch, 2))
        pictures = [picture[y : y + side, x : x + side] for picture, (y, x) in zip(pictures, corners, strict=True)]
    placements = [paper_placement(picture.shape, (recipe.size,) * 2, rng) for picture in pictures]
    return to_tensor(pictures, victim.device), placements


def _detector_scene(photo: Picture) -> Picture:
    top, left = ((side - min(photo.shape[:2])) // 2 for side in photo.shape[:2])
    side = min(photo.shape[:2])
    return resize(np.ascontiguousarray(photo[top : top + side, left : left + side]), _DETECTOR_SIDE, _DETECTOR_SIDE)
