"""Random draws that the generators share."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from unpatch.media import Picture, resize

type Range = tuple[float, float]


def pick[Item](items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def weighted[Item](weights: Mapping[Item, float], rng: np.random.Generator) -> Item:
    """One key, with a chance in proportion to its weight."""
    totals = np.cumsum(list(weights.values()))
    return list(weights)[int(totals.searchsorted(rng.random() * totals[-1], "right"))]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_crop(photos: Sequence[Picture], side: int, rng: np.random.Generator, zoom: Range = (0.5, 1.5)) -> Picture:
    """A square of any photo, magnified by a factor within `zoom`."""
    photo = pick(photos, rng)
    x = rng.random() * photo.shape[1]
    y = rng.random() * photo.shape[0]
    return resize(photo[square_around(photo, x, y, side / log_uniform(rng, *zoom))], side, side)


def square_around(photo: Picture, x: float, y: float, extent: float) -> tuple[slice, slice]:
    """The square of `extent` pixels nearest to the point that fits in the photo."""
    height, width = photo.shape[:2]
    extent = max(1, min(round(extent), height, width))
    left = int(min(max(x - extent / 2, 0), width - extent))
    top = int(min(max(y - extent / 2, 0), height - extent))
    return np.s_[top : top + extent, left : left + extent]
