"""The clean photos that a detector learns from."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from unpatch.errors import UnpatchError
from unpatch.media import Picture, read_picture, resize, resize_short_side
from unpatch.parallel import ordered_map

MAX_SHORT_SIDE = 512  # The finest scale that is ever scanned.
VALIDATION_SHARE = 0.25
FEWEST_PHOTOS = 8

Item = TypeVar("Item")


@dataclass(frozen=True)
class Photos:
    training: list[Picture]
    validation: list[Picture]
    listing: list[tuple[Path, str, str]]
    """Each photo's path, SHA-256 and split."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256("".join(digest for _, digest, _ in self.listing).encode()).hexdigest()


def load_photos(paths: Sequence[Path]) -> Photos:
    """Reads every photo and splits them by content, so that a copy of a photo is never on the other side."""
    by_digest = {digest: (path, picture) for path, digest, picture in ordered_map(_load, paths)}
    if len(by_digest) < FEWEST_PHOTOS:
        raise UnpatchError(f"training needs at least {FEWEST_PHOTOS} different photos, and there are {len(by_digest)}")
    photos, held_out = Photos([], [], []), round(len(by_digest) * VALIDATION_SHARE)
    for rank, (digest, (path, picture)) in enumerate(sorted(by_digest.items())):
        split = "validation" if rank < held_out else "training"
        getattr(photos, split).append(picture)
        photos.listing.append((path, digest, split))
    return photos


def _load(path: Path) -> tuple[Path, str, Picture]:
    picture = read_picture(path)
    if min(picture.shape[:2]) > MAX_SHORT_SIDE:
        picture = resize_short_side(picture, MAX_SHORT_SIDE)
    return path, hashlib.sha256(path.read_bytes()).hexdigest(), picture


def pick(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_crop(
    photos: Sequence[Picture], side: int, rng: np.random.Generator, zoom: tuple[float, float] = (0.5, 1.5)
) -> Picture:
    """A square of any photo, magnified by a factor within `zoom`."""
    photo = pick(photos, rng)
    return crop_around(photo, rng.random(2) * photo.shape[1::-1], side / log_uniform(rng, *zoom), side)


def crop_around(photo: Picture, centre: np.ndarray, extent: float, side: int) -> Picture:
    """The square of `extent` pixels nearest to (x, y) that fits in the photo, resized to `side`."""
    extent = max(1, min(round(extent), *photo.shape[:2]))
    left, top = np.clip(centre - extent / 2, 0, np.array(photo.shape[1::-1]) - extent).astype(int)
    return resize(photo[top : top + extent, left : left + extent], side, side)
