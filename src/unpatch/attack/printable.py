"""Optimises one printable patch against a user's own model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import torch
from torch import Tensor

from unpatch import defaults
from unpatch.attack.blinding import BlindTransformer
from unpatch.attack.designs import Pixels, SmoothedPixels
from unpatch.attack.objectives import ChangeAnswer, HideClass, HideObjects, Objective, ReachClass, Step
from unpatch.attack.optimiser import optimise, roughness
from unpatch.attack.victim import Victim
from unpatch.errors import UnpatchError
from unpatch.metrics import Estimate
from unpatch.models.classifiers import Classifier
from unpatch.models.compute import to_pictures, to_tensor
from unpatch.models.object_detectors import TransformersDetector
from unpatch.progress import Progress, silent
from unpatch.threats import Patch, rng_for
from unpatch.threats.pasting import as_rgba

_ROUGH_SHARE = 0.25  # of the steps
_FINAL_DECAY = 20
# A coarse stand-in for a printer's gamut: neither pure black nor the screen's brightest colours.
_INKS = torch.tensor(list(product((0.1, 0.3, 0.5, 0.7, 0.9), repeat=3)))

type Adaptation = Callable[[Step, Tensor], Tensor]
"""A step's loss on its pictures, for an attacker who knows the defence."""


@dataclass(frozen=True)
class Recipe:
    """How a patch of `size` pixels is optimised, over `steps` of `batch` photos."""

    target: str | int | None = None
    """A class, by name or index: a classifier's to reach, or an object detector's to hide.

    Without one, any wrong answer will do, and a detector is made to miss anything.
    """
    size: int = defaults.PATCH_SIDE
    steps: int = defaults.ATTACK_STEPS
    batch: int = defaults.ATTACK_BATCH
    step_size: float = 0.08
    smoothness: float = defaults.SMOOTHNESS
    printability: float = defaults.PRINTABILITY
    seed: int = defaults.SEED


@dataclass(frozen=True)
class Attack:
    """A patch, and how it did."""

    patch: Patch
    success: Estimate
    """On photos that it never saw: the share sent to the target, or changed, or the share of objects hidden."""


def attack(victim: Victim, recipe: Recipe, progress: Progress = silent, restarts: int = defaults.RESTARTS) -> Attack:
    """Optimises one printable patch.

    Args:
        victim: the model and its photos.
        recipe: the target, the size and the steps.
        progress: called with the stage, the units done and their total.
        restarts: fresh starts, of which the most successful counts.

    Returns:
        The patch, and its success on photos that it was not optimised on.

    Raises:
        UnpatchError: if the model gives no gradients, or the target or the size does not fit it.
    """
    objective = checked_objective(victim, recipe)
    seeds = range(recipe.seed, recipe.seed + restarts)
    patches = (make_patch(objective, replace(recipe, seed=seed), progress=progress) for seed in seeds)
    attacks = (Attack(patch, objective.success(objective.attacked(patch))) for patch in patches)
    return max(attacks, key=lambda each: each.success.value)


def checked_objective(victim: Victim, recipe: Recipe) -> Objective:
    """Refuses an attack that cannot work, before it starts."""
    if not 4 <= recipe.size <= min(victim.photos[0].shape[:2]):
        raise UnpatchError(f"the patch's size must lie between 4 and {min(victim.photos[0].shape[:2])} px")
    objective = _objective_for(victim, recipe.target)
    victim.require_gradients()
    return objective


def make_patch(
    objective: Objective,
    recipe: Recipe,
    adapt: Adaptation | None = None,
    progress: Progress = silent,
    name: str = "patch",
    start: Patch | None = None,
) -> Patch:
    """Finds the patch's rough shapes, on crops where the model takes them, and then refines it on whole photos.

    `adapt` takes the place of each step's own loss. A patch to `start` from is only refined.
    """
    rng = rng_for(recipe.seed, "patch", start.name if start else None)
    device = objective.victim.device

    def loss(step: Step, patch: Tensor) -> Tensor:
        pictures = step.render(patch)
        penalty = recipe.smoothness * roughness(patch) + recipe.printability * unprintability(patch)
        return (adapt(step, pictures) if adapt else step.loss(pictures)) + penalty

    def losses(numbers: range, crop: int | None = None) -> Iterator[Callable[[Tensor], Tensor]]:
        for number in numbers:
            progress(f"Optimising {name}", number + 1, recipe.steps)
            yield partial(loss, objective.step(recipe.size, recipe.batch, rng, crop))

    rough = range(0 if start else round(_ROUGH_SHARE * recipe.steps))
    fine = range(rough.stop, recipe.steps)
    if start:
        patch = to_tensor([start.rgba[..., :3]], device)
    else:
        grey = torch.from_numpy(rng.uniform(0.4, 0.6, (1, 3, recipe.size, recipe.size))).float()
        shapes = SmoothedPixels(grey.to(device), softness=0.7, breadth=0, togetherness=0)
        crop = _crop_side(objective, recipe)
        patch = optimise(shapes, losses(rough, crop), steps=len(rough), step_size=recipe.step_size)
    # With a schedule of its own, or the steps would be too small by now to learn from whole photos.
    patch = optimise(Pixels(patch), losses(fine), steps=len(fine), step_size=recipe.step_size, decay=_FINAL_DECAY)
    if not patch.isfinite().all():  # It would come out black, and the model seem robust.
        raise UnpatchError(f"{objective.victim.model.name} gave a gradient that is not a number, so the attack failed")
    return Patch(name, as_rgba(to_pictures(patch)[0]), objective.target)


def unprintability(patches: Tensor) -> Tensor:
    """The mean distance from each pixel to the nearest colour that prints."""
    pixels = patches.permute(0, 2, 3, 1).reshape(-1, 1, 3)
    return ((pixels - _INKS.to(patches)).square().sum(2).amin(1) + 1e-6).sqrt().mean()


def _objective_for(victim: Victim, target: str | int | None) -> Objective:
    if isinstance(victim.model, Classifier):
        return ChangeAnswer(victim) if target is None else ReachClass(victim, victim.model.classes.index(str(target)))
    if target is None:
        return HideObjects(victim)
    has_tokens = isinstance(victim.model, TransformersDetector) and victim.model.projection
    return (BlindTransformer if has_tokens else HideClass)(victim, victim.model.index_of(str(target)))


def _crop_side(objective: Objective, recipe: Recipe) -> int | None:
    side = -(-round(recipe.size * 1.8) // 32) * 32
    saves_work = side <= 0.7 * min(objective.victim.photos[0].shape[:2])
    return side if objective.learns_from_crops and saves_work and objective.victim.takes_size(side) else None
