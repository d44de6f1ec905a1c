"""What scenes are made from. Training and validation share none of it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unpatch.media import Picture
from unpatch.synthesis.lookalikes import make_lookalike
from unpatch.synthesis.people import Person
from unpatch.synthesis.pictures import Entry, pixels_of
from unpatch.synthesis.recipe import SceneRecipe
from unpatch.threats import rng_for

BANK_HELD_OUT_EVERY = 10
_MOST_LOOKALIKES = 3000


@dataclass(frozen=True)
class HardNegative:
    """A place in a clean picture that the detector took for a patch."""

    picture: int
    """Its index in `Assets.clean_pictures`."""
    x: float
    y: float
    zoom: float


@dataclass(frozen=True)
class Assets:
    photos: Sequence[Picture]
    bank: Sequence[np.ndarray]
    lookalikes: Sequence[np.ndarray]
    harmless: Sequence[Picture] = ()
    real_patches: Sequence[np.ndarray] = ()
    people: Sequence[Person] = ()
    hard_negatives: Sequence[HardNegative] = ()

    @property
    def clean_pictures(self) -> list[Picture]:
        return [*self.photos, *self.harmless]

    def clean_picture(self, index: int) -> Picture:
        return self.photos[index] if index < len(self.photos) else self.harmless[index - len(self.photos)]


def gather(
    split: str, entries: Mapping[str, Sequence[Entry]], bank: Sequence[np.ndarray], recipe: SceneRecipe, seed: int
) -> Assets:
    """One split's assets but its people, from the entries of "photos", "harmless" and "patches"."""
    pictures = pixels_of(entries["photos"], split)
    held_out = split == "validation"
    patches = [patch for index, patch in enumerate(bank) if (index % BANK_HELD_OUT_EVERY == 0) == held_out]
    rng = rng_for(seed, "look-alikes", split)
    count = min(2 * len(pictures), _MOST_LOOKALIKES)
    lookalikes = [make_lookalike(pictures, recipe.lookalike_kinds, rng) for _ in range(count)]
    real = _balanced([entry for entry in entries["patches"] if entry.split == split])
    return Assets(pictures, patches, lookalikes, pixels_of(entries["harmless"], split), real)


def _balanced(patches: Sequence[Entry]) -> list[np.ndarray]:
    """Repeats patches so that a project weighs as the root of its count. One project's patches are much alike."""
    projects = defaultdict(list)
    for entry in patches:
        projects[entry.source].append(entry.pixels)
    largest = max(map(len, projects.values()), default=0)
    return [patch for project in projects.values() for patch in project * round((largest / len(project)) ** 0.5)]
