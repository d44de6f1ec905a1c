"""Asks a classifier whether its answer rests on one patch-sized place. See docs/defences.md."""

from collections.abc import Iterator

from torch import Tensor

from unpatch.defences.interface import Answer
from unpatch.defences.masks import Mask, MaskedModel, Masking
from unpatch.media import Box

SPLITS = (3, 2, 2)
"""Masks a side, at each level of the search."""
_CLASSES_PER_RANK = 200


def plausible_ranks(classes: int) -> int:
    """An answer stands under a mask while it is among this many of the best: 6 of 1,000 classes, and 1 of a few."""
    return 1 + classes // _CLASSES_PER_RANK


def search_masks(model: MaskedModel, patch_size: int, suspect: Box | None = None) -> Answer:
    """The model's answer, unless a small mask takes away all support for it. Then that mask stays on, and so on.

    Whichever mask hides the patch, so does one at each finer level. So the answer that is returned is plausible on
    some view without the patch. The masks nearest to `suspect` go first, which ends the search early if it is right.
    """
    masks = Mask.whole(model.pixels, patch_size).split(SPLITS[0])
    kept_on: Masking = ()
    [scores] = model.scores([kept_on])
    while True:  # Each turn adds a new mask, of which there are only so many.
        search = _Search(model, kept_on, int(scores.argmax()), suspect)
        refutation = next(search.refutations(masks, SPLITS[1:]), None)
        if refutation is None:
            return Answer(scores, certified=search.unanimous and not kept_on)
        kept_on, scores = refutation


class _Search:
    def __init__(self, model: MaskedModel, kept_on: Masking, claim: int, suspect: Box | None) -> None:
        self.unanimous = True
        """Whether the claim has been the best answer under every mask so far."""
        self._model = model
        self._kept_on = kept_on
        self._claim = claim
        self._suspect = suspect

    def refutations(self, masks: list[Mask], splits: tuple[int, ...]) -> Iterator[tuple[Masking, Tensor]]:
        """The finest maskings under which the claim falls, each with its scores."""
        masks = sorted(masks, key=self._distance)
        for group in (masks[:1], masks[1:]) if self._suspect and len(masks) > 1 else (masks,):
            maskings = [(*self._kept_on, mask.box) for mask in group]
            answers = self._model.scores(maskings)
            for mask, masking, scores in zip(group, maskings, answers, strict=True):
                self.unanimous &= int(scores.argmax()) == self._claim
                if mask.box in self._kept_on or (scores > scores[self._claim]).sum() < plausible_ranks(len(scores)):
                    continue
                if splits:
                    yield from self.refutations(mask.split(splits[0]), splits[1:])
                else:
                    yield masking, scores

    def _distance(self, mask: Mask) -> float:
        if self._suspect is None:
            return 0
        x, y = mask.box.centre
        suspect_x, suspect_y = self._suspect.centre
        return abs(x - suspect_x) + abs(y - suspect_y)
