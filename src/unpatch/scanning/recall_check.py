"""Measures what a change to a detector costs, on known patches that are pasted on the user's own pictures."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unpatch.detector.detector_file import WEIGHTS, DetectorInfo
from unpatch.detector.session import Graph
from unpatch.detector.verdicts import judge_pictures
from unpatch.errors import RecallLossError
from unpatch.media import Box, Picture, read_picture, resize_short_side
from unpatch.parallel import ordered_map
from unpatch.progress import Progress, counted
from unpatch.threats import Pasted, Placement, load_patches, paste, random_placement, rng_for

TRIALS = 60
LARGEST_LOSS = 0.05
_SHARES = (0.12, 0.3)  # of a picture's short side
_LARGEST_SHORT_SIDE = 768


@dataclass(frozen=True)
class RecallCheck:
    before: int
    after: int
    trials: int

    def __str__(self) -> str:
        return f"{self.before} of {self.trials} before, {self.after} after"

    def require_small_loss(self, of_what: str, advice: str) -> None:
        if self.before - self.after > LARGEST_LOSS * self.trials:
            raise RecallLossError(
                f"{of_what} found: {self}. Nothing was written. {advice}; or accept the loss with --accept-loss"
            )


@dataclass(frozen=True)
class Backdrop:
    picture: Picture
    places: Sequence[Box] = ()
    """Every other patch goes on one of these."""

    def shrunk(self) -> Backdrop:
        """To a size of which many fit in memory."""
        scale = min(1, _LARGEST_SHORT_SIDE / min(self.picture.shape[:2]))
        places = [box.scaled(scale, scale) for box in self.places]
        return Backdrop(resize_short_side(self.picture, scale * min(self.picture.shape[:2])), places)


def known_patches(source: str | os.PathLike[str] | None = None) -> list[np.ndarray]:
    """The user's own, or else those that ship: squares side by side in one picture."""
    if source:
        return [patch.rgba for patch in load_patches(source)]
    strip = read_picture(WEIGHTS / "known-patches.png")
    return [np.ascontiguousarray(patch) for patch in np.hsplit(strip, strip.shape[1] // strip.shape[0])]


def pasted_trials(backdrops: Sequence[Backdrop], patches: Sequence[np.ndarray], purpose: str) -> list[Pasted]:
    trials = []
    for number in range(TRIALS):
        rng = rng_for(0, purpose, number)
        backdrop = backdrops[number % len(backdrops)]
        patch = patches[number % len(patches)]
        placement = random_placement(backdrop.picture.shape, patch.shape, rng, share=_SHARES)
        if backdrop.places and rng.random() < 0.5:
            place = backdrop.places[int(rng.integers(len(backdrop.places)))]
            centre = (rng.uniform(place.left, place.right), rng.uniform(place.top, place.bottom))
            placement = Placement.at(centre, placement.size, rng.uniform(-20, 20))
        trials.append(paste(backdrop.picture, patch, placement))
    return trials


def check_recall(
    trials: Sequence[Pasted], graph: Graph, before: DetectorInfo, after: DetectorInfo, progress: Progress
) -> RecallCheck:
    """A patch is found when the mask covers half of it. An alarm elsewhere in the picture does not count."""

    def found(trial: Pasted, info: DetectorInfo) -> bool:
        [verdict] = judge_pictures([trial.picture], info, graph)
        return bool(verdict.finding(trial.picture).mask[trial.mask].sum() >= trial.mask.sum() / 2)

    both = ordered_map(lambda trial: (found(trial, before), found(trial, after)), trials)
    outcomes = list(counted(both, progress, "Checking recall", len(trials)))
    return RecallCheck(sum(was for was, _ in outcomes), sum(still for _, still in outcomes), len(trials))
