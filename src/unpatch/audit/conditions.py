"""The things that are done to a photo before the model sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product, starmap

import numpy as np

from unpatch import defaults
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
    """One way to attack a photo."""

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
        """Whether any step puts one on."""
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


@dataclass(frozen=True)
class Conditions:
    """What an audit does to each photo. Each severity, size and count makes a condition of its own.

    Attributes:
        names: steps joined by +, in the order applied. By default each noise, the patch, and both in each order.
        severities: of the noise, from 1 to 5.
        patch_sizes: long sides, in pixels. By default a patch keeps its own.
        patch_counts: copies of the patch.
        every_patch: give each photo every patch, and not one in turn.
        hide: an object detector's class. The default condition is then `worn`, which puts a printed patch on each of
            its objects, and that class's AP at IoU 0.5 is measured too.
    """

    names: Sequence[str] | None = None
    severities: Sequence[int] = (defaults.PAPER_SEVERITY,)
    patch_sizes: Sequence[int] = ()
    patch_counts: Sequence[int] = ()
    every_patch: bool = False
    hide: str | None = None

    def listed(self) -> list[Condition]:
        """The clean one comes first, asked for or not. Names carry what varies: gaussian@3+patch@40px*2."""
        for severity in self.severities:
            require_severity(severity)
        if min([*self.patch_sizes, *self.patch_counts], default=1) < 1:
            raise UnpatchError("a patch's size and count must be at least 1")
        names = [name for name in self.names or ([WORN] if self.hide else USUAL) if name != CLEAN]
        conditions = {CLEAN: Condition(CLEAN, (), 0)}
        variants = product(names, self.severities, self.patch_sizes or [0], self.patch_counts or [1])
        for condition in starmap(self._condition, variants):
            conditions.setdefault(condition.name, condition)
        return list(conditions.values())

    def _condition(self, name: str, severity: int, size: int, count: int) -> Condition:
        steps = tuple(name.split("+"))
        if not set(steps) <= {*_WITH_A_PATCH, *NOISES}:
            raise UnpatchError(f"unknown condition {name!r}; join any of {', '.join(_WITH_A_PATCH + NOISES)} with +")
        if WORN in steps and not self.hide:
            raise UnpatchError("the condition worn needs a class to hide")
        patch_mark = (f"@{size}px" if size else "") + (f"*{count}" if self.patch_counts else "")
        marks = dict.fromkeys(NOISES, f"@{severity}" if len(set(self.severities)) > 1 else "")
        marks |= dict.fromkeys((PATCH, PRINTED), patch_mark)
        return Condition("+".join(step + marks.get(step, "") for step in steps), steps, severity, size, count)
