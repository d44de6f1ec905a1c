"""The things that are done to a photo before the model sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

from unpatch.errors import UnpatchError
from unpatch.media import Picture
from unpatch.threats import NOISES, Patch, add_noise, paper_placement, paste, photograph, print_patch, rng_for
from unpatch.threats.noise import require_severity

CLEAN, PATCH, PRINTED = "clean", "patch", "printed"
USUAL = (CLEAN, PATCH, *NOISES, *(f"{noise}+patch" for noise in NOISES), *(f"patch+{noise}" for noise in NOISES))


@dataclass(frozen=True)
class Condition:
    name: str
    steps: tuple[str, ...]
    """In the order applied."""
    severity: int

    @property
    def has_patch(self) -> bool:
        return PATCH in self.steps or PRINTED in self.steps

    def apply(self, picture: Picture, photo: str, patch: Patch | None, seed: int) -> Picture:
        rng = rng_for(seed, photo, patch.name if patch else None, *self.steps)
        for step in self.steps:
            if step in NOISES:
                picture = add_noise(picture, step, self.severity, rng)
            elif patch:
                rgba = print_patch(patch.rgba, rng) if step == PRINTED else patch.rgba
                placement = paper_placement(picture.shape, rgba.shape, rng)
                picture = paste(picture, rgba, placement.tilted(0.1, rng) if step == PRINTED else placement).picture
                picture = photograph(picture, rng) if step == PRINTED else picture
        return picture


def make_conditions(names: Sequence[str], severities: Sequence[int]) -> list[Condition]:
    """The clean condition comes first, asked for or not. With several severities, names carry theirs: gaussian@3."""
    for severity in severities:
        require_severity(severity)
    conditions = {CLEAN: Condition(CLEAN, (), 0)}
    for name in (name for name in names if name != CLEAN):
        steps = tuple(name.split("+"))
        if not set(steps) <= {PATCH, PRINTED, *NOISES}:
            raise UnpatchError(f"unknown condition {name!r}; join any of patch, printed, {', '.join(NOISES)} with +")
        for severity in severities:
            label = "+".join(f"{s}@{severity}" if s in NOISES and len(set(severities)) > 1 else s for s in steps)
            conditions.setdefault(label, Condition(label, steps, severity))
    return list(conditions.values())
