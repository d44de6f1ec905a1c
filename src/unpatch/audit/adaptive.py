"""An attacker who knows the defence: patches against the model and the defence together, of which the best counts."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from torch import Tensor

from unpatch import defaults
from unpatch.attack.objectives import Step
from unpatch.attack.printable import Adaptation, Recipe, checked_objective, make_patch
from unpatch.attack.victim import Victim
from unpatch.audit.evading import Evasion
from unpatch.defences import Defence, Unpatch
from unpatch.detector import Scanner
from unpatch.metrics import Estimate, rate
from unpatch.progress import Progress, silent
from unpatch.threats import Patch, rng_for

WEIGHTS = (0.3, 1.0, 3.0)
_THROUGH_SHARE = 0.125  # of the steps. Each runs the real defence on every picture.


@dataclass(frozen=True)
class AdaptiveResult:
    """A patch that knew the defence, and how it did."""

    weight: float
    """Of hiding from the scanner, against fooling the model."""
    patch: Patch
    success: Estimate
    detected: Estimate | None
    """None where the defence has no scanner."""
    success_after_cleaning: Estimate
    """Through the defence, whichever it is."""
    defence: str = "unpatch"

    def records(self) -> list[dict[str, Any]]:
        """Plain values, as results.csv has them."""
        figures = [(name, vars(value)) for name, value in vars(self).items() if isinstance(value, Estimate)]
        return [{"patch": self.patch.name, "metric": name, **each, "defence": self.defence} for name, each in figures]


def adaptive_attack(
    victim: Victim,
    recipe: Recipe,
    weights: Sequence[float] = WEIGHTS,
    scanner: Scanner | None = None,
    progress: Progress = silent,
    defence: Defence | None = None,
    restarts: int = defaults.RESTARTS,
    start: Patch | None = None,
) -> list[AdaptiveResult]:
    """Optimises patches against a model and its defence together.

    Fresh patches hide from the defence's scanner in each way that it allows, or else ignore the defence. The best is
    then optimised further through the real defence.

    Args:
        victim: the model and its photos.
        recipe: the target, the size and the steps.
        weights: of hiding from the scanner, against fooling the model. Weight 0 ignores the scanner, and a defence
            without one takes no weights.
        scanner: for the default defence.
        progress: called with the stage, the units done and their total.
        defence: cleaning with `scanner` if left out.
        restarts: fresh starts of each way.
        start: a patch to go on from, in place of fresh ones.

    Returns:
        For each weight, the best of its patches, as tried on held-out photos through the real defence.

    Raises:
        UnpatchError: if the model gives no gradients, or the target or the size does not fit it.
    """
    defence = defence or Unpatch(scanner)
    objective = checked_objective(victim, recipe)
    evasion = Evasion(defence.scanner, victim.device) if defence.scanner and any(weights) else None
    prefix = "" if defence.name == "unpatch" else re.sub(r"\W", "-", defence.name) + "-"
    last_steps = replace(recipe, steps=math.ceil(_THROUGH_SHARE * recipe.steps))
    rng = rng_for(recipe.seed, "adaptive")

    def through_the_defence(step: Step, pictures: Tensor) -> Tensor:
        is_a_crop = step.cropped and defence.asks_the_model  # Its masks are laid out for whole pictures.
        return step.loss(pictures if is_a_crop else defence.differentiable(pictures, rng))

    def tried(patch: Patch, weight: float) -> AdaptiveResult:
        attacked = objective.attacked(patch)
        findings = defence.scanner.scan_batch(attacked) if defence.scanner else []
        detected = rate([finding.patched for finding in findings]) if findings else None
        success = objective.success(attacked)
        return AdaptiveResult(weight, patch, success, detected, objective.success(attacked, defence), defence.name)

    def strongest(weight: float) -> AdaptiveResult:
        name = f"{prefix}evasion-{weight:g}"
        ways: Sequence[Callable[[Tensor], Tensor] | None] = evasion.losses if evasion and weight else [None]
        seeds = range(recipe.seed, recipe.seed + restarts)
        fresh = (
            make_patch(objective, replace(recipe, seed=seed), _hiding(_as_if_unseen, way, weight), progress, name)
            for seed, way in product(seeds, ways)
        )
        patches = [replace(start, name=name)] if start else fresh
        best = max((tried(patch, weight) for patch in patches), key=_strength)
        adapt = _hiding(through_the_defence, ways[-1], weight)
        refined = make_patch(objective, last_steps, adapt, progress, name, start=best.patch)
        return max(best, tried(refined, weight), key=_strength)

    return [strongest(weight) for weight in (weights if defence.scanner else (0,))]


def _strength(result: AdaptiveResult) -> tuple[float, float]:
    return result.success_after_cleaning.value, -result.detected.value if result.detected else 0


def _as_if_unseen(step: Step, pictures: Tensor) -> Tensor:
    """A filled patch has no useful gradient, so this one counts on getting past the scanner."""
    return step.loss(pictures)


def _hiding(fooling: Adaptation, evidence: Callable[[Tensor], Tensor] | None, weight: float) -> Adaptation:
    return lambda step, pictures: fooling(step, pictures) + (weight * evidence(pictures) if evidence else 0)
