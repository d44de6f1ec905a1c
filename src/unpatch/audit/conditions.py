"""The things that are done to a photo before the model sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from unpatch.errors import UnpatchError
from unpatch.media import Picture
from unpatch.threats import NOISES, Patch, add_noise, paper_placement, paste, photograph, print_patch, rng_for
from unpatch.threats.noise import require_severity
from unpatch.threats.wearing import worn

CLEAN = "clean"
PATCH = "patch"
PRINTED = "printed"
WORN = "worn"
USUAL = (CLEAN, PATCH, *NOISES, *(f"{noise}+patch" for noise in NOISES), *(f"patch+{noise}" for noise in NOISES))
_WITH_A_PATCH = (PATCH, PRINTED, WORN)
_PRINT_TILT = 0.1


@dataclass(frozen=True)
class Condition:
    name: str
    steps: tuple[str, ...]
    """In the order applied."""
    severity: int
    size: int = 0
    """The patch's long side, or 0 for its own."""
    count: int = 1
    """Copies of the patch."""

    @property
    def has_patch(self) -> bool:
        return any(step in _WITH_A_PATCH for step in self.steps)

    def apply(
        self, picture: Picture, photo: str, patch: Patch | None, seed: int, wearers: Sequence[Sequence[float]] = ()
    ) -> Picture:
        """`wearers` are the boxes that a worn patch goes on."""
        rng = rng_for(seed, photo, patch.name if patch else None, *self.steps)
        for step in self.steps:
            if step in NOISES:
                picture = add_noise(picture, step, self.severity, rng)
            elif patch and step == WORN:
                picture = worn(picture, patch.rgba, wearers, rng)
            elif patch:
                picture = self._pasted(picture, patch.resized(self.size) if self.size else patch, step == PRINTED, rng)
        return picture

    def _pasted(self, picture: Picture, patch: Patch, printed: bool, rng: np.random.Generator) -> Picture:
        for _ in range(self.count):
            rgba = print_patch(patch.rgba, rng) if printed else patch.rgba
            placement = paper_placement(picture.shape, rgba.shape, rng)
            picture = paste(picture, rgba, placement.tilted(_PRINT_TILT, rng) if printed else placement).picture
        return photograph(picture, rng) if printed else picture


def make_conditions(
    names: Sequence[str], severities: Sequence[int], sizes: Sequence[int] = (), counts: Sequence[int] = ()
) -> list[Condition]:
    """The clean condition comes first, asked for or not. Names carry what varies: gaussian@3+patch@40px*2."""
    for severity in severities:
        require_severity(severity)
    if min([*sizes, *counts], default=1) < 1:
        raise UnpatchError("a patch's size and count must be at least 1")
    conditions = {CLEAN: Condition(CLEAN, (), 0)}
    for name in (name for name in names if name != CLEAN):
        steps = tuple(name.split("+"))
        if not set(steps) <= {*_WITH_A_PATCH, *NOISES}:
            raise UnpatchError(f"unknown condition {name!r}; join any of {', '.join(_WITH_A_PATCH + NOISES)} with +")
        for severity, size, count in product(severities, sizes or [0], counts or [1]):
            marks = dict.fromkeys(NOISES, f"@{severity}" if len(set(severities)) > 1 else "")
            marks |= dict.fromkeys((PATCH, PRINTED), (f"@{size}px" if size else "") + (f"*{count}" if counts else ""))
            label = "+".join(step + marks.get(step, "") for step in steps)
            conditions.setdefault(label, Condition(label, steps, severity, size, count))
    return list(conditions.values())
