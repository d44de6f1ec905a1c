"""Rates and rankings, with 95% intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unpatch.errors import UnpatchError

Z_95 = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A measured value, its 95% interval and its sample size."""

    value: float
    low: float
    high: float
    n: int


def rate(outcomes: ArrayLike) -> Estimate:
    """The share of independent outcomes that are true, with Wilson's interval, which stays honest at 0 and 1."""
    hits = np.asarray(outcomes, bool)
    n = hits.size
    share = float(hits.mean())
    pull = Z_95**2 / n
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach)), n)


def bootstrap(statistic: Callable[..., float], *groups: ArrayLike, resamples: int = 1000, seed: int = 0) -> Estimate:
    """`statistic(*groups)`, with a percentile interval from resampling each group along its first axis.

    Give a row to each photo, so that pictures made from one photo stay together. The statistic runs from 0 to 1.
    Each resample also gives a random share of its weight to one more row, at 0 for the low end and at 1 for the high.
    So few rows that all agree get Clopper and Pearson's interval, and not one of no width.
    """
    return bootstrap_each(statistic, *groups, resamples=resamples, seed=seed)[0]


def bootstrap_each(
    statistics: Callable[..., ArrayLike], *groups: ArrayLike, resamples: int = 1000, seed: int = 0
) -> list[Estimate]:
    """`bootstrap` for a function that returns several figures at once."""
    arrays = [np.asarray(group) for group in groups]
    rng = np.random.default_rng(seed)
    draws = [statistics(*(rows[rng.integers(len(rows), size=len(rows))] for rows in arrays)) for _ in range(resamples)]
    n = sum(map(len, arrays))
    unseen = 1 - ((np.arange(resamples)[:, None] + 0.5) / resamples) ** (1 / n)  # Beta(1, n), evenly sampled
    kept = (1 - unseen) * np.array(draws).reshape(resamples, -1)
    values = np.ravel(statistics(*arrays))
    lows = np.minimum(values, np.quantile(kept, 0.025, axis=0)).tolist()
    highs = np.maximum(values, np.quantile(kept + unseen, 0.975, axis=0)).tolist()
    return [Estimate(*figures, n) for figures in zip(values.tolist(), lows, highs, strict=True)]


def auroc(clean_scores: ArrayLike, patched_scores: ArrayLike) -> float:
    """The chance that a patched picture outscores a clean one; a tie counts half."""
    clean = np.sort(np.ravel(clean_scores))
    patched = np.ravel(patched_scores)
    beaten = np.searchsorted(clean, patched, "left") + np.searchsorted(clean, patched, "right")
    return float(beaten.mean() / (2 * clean.size))


def recall_at(clean_scores: ArrayLike, patched_scores: ArrayLike, false_alarm_rate: float) -> float:
    """Recall at the lowest threshold that flags at most that share of these clean pictures."""
    clean = np.sort(np.ravel(clean_scores))
    return float(np.mean(np.asarray(patched_scores) > clean[-1 - math.floor(false_alarm_rate * clean.size)]))


def iou(mask: np.ndarray, truth: np.ndarray) -> float:
    """Intersection over union of two boolean masks; 1 when both are empty."""
    union = np.count_nonzero(mask | truth)
    return float(np.count_nonzero(mask & truth) / union) if union else 1.0


def is_located(mask: np.ndarray, truth: np.ndarray) -> bool:
    """Whether the mask covers half of the patch, and is at most four times as large."""
    area = np.count_nonzero(truth)
    return bool(np.count_nonzero(mask & truth) >= area / 2 and np.count_nonzero(mask) <= 4 * area)


def require_calibration_size(count: int, false_alarm_rate: float) -> None:
    """Refuses a rate that `count` clean photos cannot vouch for."""
    if not 0 < false_alarm_rate < 1:
        raise UnpatchError(f"the false-alarm rate must lie between 0 and 1 (0.01 is 1%), not {false_alarm_rate}")
    needed = math.ceil(1 / false_alarm_rate - 1e-9) - 1
    if count < needed:
        raise UnpatchError(
            f"a false-alarm rate of {false_alarm_rate:g} needs at least {needed} clean photos to calibrate on, "
            f"and there are {count}"
        )


def conformal_threshold(clean_scores: ArrayLike, false_alarm_rate: float) -> float:
    """The score that a fresh clean photo, drawn like the given ones, exceeds with at most the given chance.

    The fresh score is equally likely to take any rank among the n + 1, so it beats the k-th highest of the n
    with chance k / (n + 1).
    """
    scores = np.sort(np.ravel(clean_scores))
    require_calibration_size(scores.size, false_alarm_rate)
    rank = math.floor(false_alarm_rate * (scores.size + 1) + 1e-9)
    return float(scores[-min(max(rank, 1), scores.size)])
