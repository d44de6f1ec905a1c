"""An attacker who knows the defence: one patch against the model and the detector together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import functional

from unpatch.attack.printable import Loss, Recipe, Victim, make_patch
from unpatch.detector import Denoising, Scanner
from unpatch.metrics import Estimate, rate
from unpatch.progress import Progress, silent
from unpatch.threats import Patch
from unpatch.training.localiser import pooled
from unpatch.training.packaging import load_localiser

WEIGHTS = (0.3, 1.0, 3.0)


@dataclass(frozen=True)
class AdaptiveResult:
    weight: float
    """Of hiding from the detector, against fooling the model."""
    patch: Patch
    success: Estimate
    detected: Estimate
    success_after_cleaning: Estimate

    def records(self) -> list[dict[str, Any]]:
        figures = {name: value for name, value in vars(self).items() if isinstance(value, Estimate)}
        return [{"patch": self.patch.name, "metric": name, **vars(value)} for name, value in figures.items()]


def adaptive_attack(
    victim: Victim,
    recipe: Recipe,
    weights: Sequence[float] = WEIGHTS,
    scanner: Scanner | None = None,
    progress: Progress = silent,
    denoising: Denoising | None = None,
) -> list[AdaptiveResult]:
    """A patch for each weight, tried on held-out photos through the real scanner. Weight 0 ignores the detector.

    The gradients come from the localiser. A verifier sees only what that proposes, so hiding from it is enough.
    """
    scanner, results = scanner or Scanner(), []
    for weight in weights:
        evade = _suspicion(scanner, victim, weight) if weight else None
        patch = make_patch(victim, recipe, evade, progress, f"evasion-{weight:g}")
        attacked = victim.patched(patch)
        findings = scanner.scan_batch(attacked)
        cleaned = [
            scanner.restore(*pair, denoising or Denoising()).picture for pair in zip(attacked, findings, strict=True)
        ]
        after_cleaning = victim.success(patch, cleaned)
        detected = rate([finding.patched for finding in findings])
        results.append(AdaptiveResult(weight, patch, victim.success(patch, attacked), detected, after_cleaning))
    return results


def _suspicion(scanner: Scanner, victim: Victim, weight: float) -> Loss:
    localiser = load_localiser(scanner.path).to(victim.device).requires_grad_(False)
    look = scanner.info.second_look
    unnoticed = (look.doubt if look else scanner.info.threshold) - 1

    def loss(pictures: Tensor) -> Tensor:
        padded = functional.pad(pictures, (0, -pictures.shape[3] % 16, 0, -pictures.shape[2] % 16), "reflect")
        # The several highest cells, since pressing on one alone only moves the peak.
        highest = pooled(localiser(padded)).flatten(1).topk(4).values
        return weight * functional.softplus(highest - unnoticed).mean()

    return loss
