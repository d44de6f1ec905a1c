"""An attacker who knows the defence: patches against the model and the defence together, of which the best counts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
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
        figures = {name: value for name, value in vars(self).items() if isinstance(value, Estimate)}
        return [
            {"patch": self.patch.name, "metric": name, **vars(value), "defence": self.defence}
            for name, value in figures.items()
        ]


def adaptive_attack(
    victim: Victim,
    recipe: Recipe,
    weights: Sequence[float] = WEIGHTS,
    scanner: Scanner | None = None,
    progress: Progress = silent,
    defence: Defence | None = None,
    restarts: int = defaults.RESTARTS,
) -> list[AdaptiveResult]:
    """Optimises patches against a model and its defence together, in each way that the defence allows.

    Args:
        victim: the model and its photos.
        recipe: the target, the size and the steps.
        weights: of hiding from the scanner, against fooling the model. Weight 0 ignores the scanner, and a defence
            without one takes no weights.
        scanner: for the default defence.
        progress: called with the stage, the units done and their total.
        defence: cleaning with `scanner` if left out.
        restarts: fresh starts of each way.

    Returns:
        For each weight, the best of its patches, as tried on held-out photos through the real defence.

    Raises:
        UnpatchError: if the model gives no gradients, or the target or the size does not fit it.
    """
    defence = defence or Unpatch(scanner)
    objective = checked_objective(victim, recipe)
    evasion = Evasion(defence.scanner, victim.device) if defence.scanner and any(weights) else None
    results = []
    for weight in weights if defence.scanner else (0,):
        name = "".join(c if c.isalnum() else "-" for c in defence.name) + "-" if defence.name != "unpatch" else ""
        tries = []
        for seed in range(recipe.seed, recipe.seed + restarts):
            for adapt in _adaptations(defence, evasion if weight else None, weight, seed):
                patch = make_patch(objective, replace(recipe, seed=seed), adapt, progress, f"{name}evasion-{weight:g}")
                attacked = objective.attacked(patch)
                findings = defence.scanner.scan_batch(attacked) if defence.scanner else []
                detected = rate([finding.patched for finding in findings]) if findings else None
                successes = objective.success(attacked), detected, objective.success(attacked, defence)
                tries.append(AdaptiveResult(weight, patch, *successes, defence.name))
        results.append(max(tries, key=_strength))
    return results


def _strength(result: AdaptiveResult) -> tuple[float, float]:
    return result.success_after_cleaning.value, -result.detected.value if result.detected else 0


def _adaptations(defence: Defence, evasion: Evasion | None, weight: float, seed: int) -> Iterator[Adaptation | None]:
    rng = rng_for(seed, "adaptive")

    def through_the_defence(step: Step, pictures: Tensor) -> Tensor:
        is_a_crop = step.cropped and defence.asks_the_model  # Its masks are laid out for whole pictures.
        return step.loss(pictures if is_a_crop else defence.differentiable(pictures, rng))

    def as_if_unseen(step: Step, pictures: Tensor) -> Tensor:
        """A filled patch has no useful gradient, so this one counts on getting past the scanner."""
        return step.loss(pictures)

    def hiding(fooling: Adaptation, evasion_loss: Callable[[Tensor], Tensor]) -> Adaptation:
        return lambda step, pictures: fooling(step, pictures) + weight * evasion_loss(pictures)

    if evasion is None:
        yield None
        if not defence.scanner:
            yield through_the_defence
        return
    yield hiding(as_if_unseen, evasion.missed_by_localiser)
    if evasion.has_verifier:
        yield hiding(as_if_unseen, evasion.passed_by_verifier)
    yield hiding(
        through_the_defence, evasion.passed_by_verifier if evasion.has_verifier else evasion.missed_by_localiser
    )
