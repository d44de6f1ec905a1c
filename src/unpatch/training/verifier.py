"""The verifier: two small heads on the frozen encoder, and the rule by which its logit counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from unpatch.detector.detector_file import VerifierRule
from unpatch.training.descent import descend, learning_rate
from unpatch.training.recipe import Recipe, VerifierRecipe

BATCH = 128
PEAK_RATE = 1e-3
LIMIT = 10.0
WEIGHTS = (0.25, 2.0)  # The range of its weight against the localiser. More gains little, and costs under noise.
# What the short cuts may cost, as shares of the validation windows.
PATCHES_LOST_EARLY = 0.01
HARMLESS_ACCEPTED_EARLY = 0.0005
HARMLESS_ACCEPTED_UNSEEN = 0.001


class Head(nn.Module):
    """From a window's extent and features, in one row, to its logit."""

    mean: Tensor
    spread: Tensor

    def __init__(self, examples: Tensor, recipe: VerifierRecipe) -> None:
        super().__init__()
        self.side = recipe.side
        self.register_buffer("mean", examples[:, 1:].float().mean(0))
        self.register_buffer("spread", examples[:, 1:].float().std(0) + 1e-4)
        self.dropout = nn.Dropout(recipe.dropout)
        self.from_features = nn.Linear(len(self.mean), recipe.hidden)
        self.from_enlargement = nn.Linear(1, recipe.hidden, bias=False)
        self.logit = nn.Linear(recipe.hidden, 1)

    def forward(self, rows: Tensor) -> Tensor:
        enlargement = (self.side / rows[:, :1]).log().clamp(min=0)
        features = self.dropout((rows[:, 1:] - self.mean) / self.spread)
        hidden = functional.gelu(self.from_features(features) + self.from_enlargement(enlargement))
        return self.logit(self.dropout(hidden))[..., None]  # A map of one cell, like the localiser's.


@dataclass(frozen=True)
class Verifier:
    early: Head
    full: Head
    exits: tuple[float, float]
    """An early logit outside this range is the answer."""
    rule: VerifierRule


def fit_verifier(
    training: np.ndarray, validation: np.ndarray, early_width: int, clean_evidence: Sequence[float], recipe: Recipe
) -> Verifier:
    """The heads learn from the training windows. All else is chosen on projects and sources that they never saw."""
    early = fit_head(training, early_width, recipe)
    full = fit_head(training, None, recipe)
    early_logits = logits_of(early, validation)
    full_logits = logits_of(full, validation).clip(-LIMIT, LIMIT)
    evidence = validation["evidence"]
    patched = validation["patched"]
    accepted = patched & (full_logits >= np.median(full_logits))
    low = np.quantile(early_logits[accepted if accepted.any() else patched], PATCHES_LOST_EARLY)
    high = np.quantile(early_logits[~patched], 1 - HARMLESS_ACCEPTED_EARLY)
    of_localiser, of_verifier = LogisticRegression().fit(np.c_[evidence, full_logits], patched).coef_[0]
    rule = VerifierRule(
        side=recipe.verifier.side,
        reject_below=_rounded(np.quantile(clean_evidence, 1 - recipe.verifier.verified_share)),
        accept_above=_rounded(max(np.quantile(evidence[~patched], 1 - HARMLESS_ACCEPTED_UNSEEN), *clean_evidence)),
        weight=_rounded(np.clip(of_verifier / max(of_localiser, 1e-3), *WEIGHTS)),
        limit=LIMIT,
        context=recipe.verifier.context,
        smallness_slope=recipe.verifier.smallness_slope,
        grain_slope=recipe.verifier.grain_slope,
    )
    return Verifier(early, full, (_rounded(min(low, 0)), _rounded(max(high, 0))), rule)


def fit_head(windows: np.ndarray, width: int | None, recipe: Recipe) -> Head:
    """On the first `width` features. Takes seconds on a CPU."""
    torch.manual_seed(recipe.seed)
    rows = _rows(windows, width)
    patched = torch.tensor(windows["patched"]).float()
    head = Head(rows, recipe.verifier)
    steps = -(-recipe.verifier.epochs * len(windows) // BATCH)
    adam = torch.optim.AdamW(head.parameters(), PEAK_RATE, weight_decay=recipe.verifier.weight_decay, fused=True)
    for step, batch in enumerate(torch.randint(len(windows), (steps, BATCH))):
        loss = functional.binary_cross_entropy_with_logits(head(rows[batch].float()).flatten(), patched[batch])
        descend(adam, loss, learning_rate(PEAK_RATE, step, steps))
    return head.eval()


@torch.no_grad()
def logits_of(head: Head, windows: np.ndarray) -> np.ndarray:
    return head(_rows(windows, len(head.mean)).float()).flatten().numpy()


def _rows(windows: np.ndarray, width: int | None) -> Tensor:
    return torch.from_numpy(np.hstack([windows["extent"][:, None].astype(np.float16), windows["features"][:, :width]]))


def _rounded(value: float) -> float:
    return round(float(value), 3)
