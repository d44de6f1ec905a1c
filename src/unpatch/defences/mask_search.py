"""Asks a classifier whether its answer rests on one patch-sized place. See docs/defences.md."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import Tensor

from unpatch.defences.interface import Answer
from unpatch.defences.masks import Mask, MaskedModel, Masking
from unpatch.media import Box
from unpatch.models.classifiers import chances


class Level(NamedTuple):
    """One fineness of the search."""

    splits: int
    """Masks a side, into which each of the level above is split."""
    times_chance: float
    """An answer stands under a mask if it is the best there, or this many times as likely as a blind guess."""


# docs/defences.md says how these were set.
# A large mask leaves the model unsure, and so lets fewer answers pass without a closer look.
LEVELS = (Level(2, 10), Level(2, 5), Level(3, 1.1), Level(3, 1.1))


def plausible(scores: Tensor, level: Level) -> Tensor:
    """For each class, whether it stands under a mask that gave these scores."""
    return (scores == scores.max()) | (chances(scores) >= level.times_chance / len(scores))


def search_masks(model: MaskedModel, patch_size: int, suspect: Box | None = None) -> Answer:
    """The model's answer, unless a small mask takes away all support for it. Then that mask stays on, and so on.

    Whichever mask hides the patch, so does one at each finer level. So the answer that is returned is plausible on
    some view without the patch. The masks nearest to `suspect` go first, which ends the search early if it is right.
    """
    whole = Mask.whole(model.pixels, patch_size)
    kept_on: Masking = ()
    # Nearly every picture needs all of the first masks, and one batch costs less than two.
    scores, *_ = model.scores([kept_on, *((mask.box,) for mask in whole.split(LEVELS[0].splits))])
    while True:  # Each turn adds a new mask, of which there are only so many.
        search = _Search(model, kept_on, int(scores.argmax()), suspect)
        refutation = next(search.refutations(whole, LEVELS), None)
        if refutation is None:
            return Answer(scores, certified=search.unanimous and not kept_on)
        kept_on, scores = refutation


class _Search:
    def __init__(self, model: MaskedModel, kept_on: Masking, claim: int, suspect: Box | None) -> None:
        self.unanimous = True
        """Whether the claim has been the best answer under every mask where it stood."""
        self._model = model
        self._kept_on = kept_on
        self._claim = claim
        self._suspect = suspect

    def refutations(self, parent: Mask, levels: Sequence[Level]) -> Iterator[tuple[Masking, Tensor]]:
        """The finest maskings within `parent` under which the claim falls, each with its scores."""
        level, *finer = levels
        masks = sorted(parent.split(level.splits), key=self._distance)
        for group in (masks[:1], masks[1:]) if self._suspect and len(masks) > 1 else (masks,):
            maskings = [(*self._kept_on, mask.box) for mask in group]
            for mask, masking, scores in zip(group, maskings, self._model.scores(maskings), strict=True):
                if mask.box in self._kept_on or plausible(scores, level)[self._claim]:
                    self.unanimous &= int(scores.argmax()) == self._claim
                elif finer:
                    yield from self.refutations(mask, finer)
                else:
                    yield masking, scores

    def _distance(self, mask: Mask) -> float:
        return math.dist(mask.box.centre, self._suspect.centre) if self._suspect else 0
