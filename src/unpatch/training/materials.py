"""Gathers what training and validation scenes are made from, with nothing shared between the two."""

from collections.abc import Sequence

import numpy as np

from unpatch.media import Picture
from unpatch.threats import Pasted, rng_for
from unpatch.training.lookalikes import make_lookalike
from unpatch.training.scenes import Materials, make_scene


def gather(
    photos: Sequence[Picture], patches: Sequence[np.ndarray], own: Sequence[np.ndarray], seed: int, part: str
) -> Materials:
    """Adds two look-alikes for each patch."""
    rng = rng_for(seed, "look-alikes", part)
    return Materials(photos, patches, [make_lookalike(photos, rng) for _ in range(2 * len(patches))], own)


def validation_scenes(materials: Materials, seed: int) -> list[Pasted]:
    """Three scenes a photo, of which one is patched."""
    rng = rng_for(seed, "validation scenes")
    return [make_scene(materials, 192, index % 3 == 0, rng) for index in range(3 * min(len(materials.photos), 700))]
