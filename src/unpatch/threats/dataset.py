"""The paper's patch + noise dataset (its Table 2), made on demand from a folder of photos."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unpatch import defaults
from unpatch.errors import UnpatchError
from unpatch.media import Picture, list_pictures, read_picture
from unpatch.parallel import ordered_map
from unpatch.progress import Progress, silent
from unpatch.threats.noise import NOISES, add_noise, require_severity
from unpatch.threats.pasting import Pasted, paste
from unpatch.threats.patch_sets import Patch, fingerprint
from unpatch.threats.placement import PAPER_SIDE, paper_crop, paper_placement
from unpatch.threats.seeds import rng_for

TRAIN_SHARE = 0.6


@dataclass(frozen=True)
class Sample:
    """What one image is. `patch` and `noise` are empty where there is none."""

    photo: str
    split: str
    patch: str = ""
    noise: str = ""


class Example(NamedTuple):
    """One image, in a form that a PyTorch DataLoader batches."""

    picture: Picture
    mask: np.ndarray
    patched: bool
    photo: str
    split: str
    patch: str
    noise: str


class Dataset(Sequence[Example]):
    """Samples, ordered by photo, and a way to get each one's pixels."""

    samples: list[Sample]
    settings: dict[str, Any]
    """All that decides the pixels."""

    def render(self, sample: Sample) -> Pasted:
        """The pixels of `sample`, and its patch's mask."""
        raise NotImplementedError

    @property
    def patch_names(self) -> list[str]:
        """In order."""
        return list(dict.fromkeys(sample.patch for sample in self.samples if sample.patch))

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Example:  # type: ignore[override]
        sample = self.samples[index]
        image = self.render(sample)
        return Example(image.picture, image.mask, patched=bool(sample.patch), **vars(sample))


class PatchDataset(Dataset):
    """The paper's dataset, made on demand. It is split by photo, has noise on the test side, and suits a DataLoader.

    Args:
        photos: a folder. The chosen photos are all read once here, so that a bad one stops the job before it starts.
        patches: from `load_patches`.
        clean: how many photos stay as they are.
        patched: how many others take each patch.
        seed: decides everything random.
        severity: of the noise, from 1 to 5.
        progress: called with the stage, the units done and their total.
        train_share: of the photos.

    Raises:
        UnpatchError: if the photos are too few, or a patch is larger than 224 px.
    """

    def __init__(
        self,
        photos: str | os.PathLike[str],
        patches: Sequence[Patch],
        clean: int = defaults.PAPER_PHOTOS,
        patched: int = defaults.PAPER_PHOTOS,
        seed: int = defaults.SEED,
        severity: int = defaults.PAPER_SEVERITY,
        progress: Progress = silent,
        train_share: float = TRAIN_SHARE,
    ) -> None:
        if min(clean, patched) < 2:
            raise UnpatchError("a dataset needs at least 2 clean and 2 patched photos, one for each side of the split")
        require_fit(patches, PAPER_SIDE)
        require_severity(severity)
        self.folder = Path(photos)
        self.seed = seed
        self.severity = severity
        self.patches = {patch.name: patch.rgba for patch in patches}
        self.digests = _choose_photos(self.folder, clean + patched, seed, progress)
        names = list(self.digests)
        self.samples = _plan(names[:clean], [""], train_share) + _plan(names[clean:], list(self.patches), train_share)
        self.settings = {
            "clean": clean,
            "patched": patched,
            "seed": seed,
            "severity": severity,
            "photos": fingerprint([np.array(list(self.digests.items()))]),
            "patches": {name: fingerprint([rgba]) for name, rgba in self.patches.items()},
            **({} if train_share == TRAIN_SHARE else {"train_share": train_share}),
        }

    def render(self, sample: Sample) -> Pasted:
        """Made anew, the same each time."""
        rng = rng_for(self.seed, sample.photo, sample.patch, sample.noise)
        photo = _cached_crop(self.folder / sample.photo, self.digests[sample.photo])
        if sample.patch:
            patch = self.patches[sample.patch]
            image = paste(photo, patch, paper_placement(photo.shape, patch.shape, rng))
        else:
            image = Pasted(photo.copy(), np.zeros(photo.shape[:2], bool))
        return Pasted(add_noise(image.picture, sample.noise, self.severity, rng), image.mask) if sample.noise else image


class TwoSourceDataset(Dataset):
    """The training side of one dataset and the test side of another, for when neither has photos enough."""

    def __init__(self, train: PatchDataset, test: PatchDataset) -> None:
        if shared := set(train.digests.values()) & set(test.digests.values()):
            raise UnpatchError(f"{len(shared)} photos are both in {train.folder} and in {test.folder}")
        self._sides = {"train": train, "test": test}
        self.samples = [each for split, side in self._sides.items() for each in side.samples if each.split == split]
        self.settings = {split: side.settings for split, side in self._sides.items()}

    def render(self, sample: Sample) -> Pasted:
        """By the side that it is on."""
        return self._sides[sample.split].render(sample)


def require_fit(patches: Sequence[Patch], side: int) -> None:
    """The paper's placement does not scale a patch, so one that is larger than the picture would hide it."""
    for patch in patches:
        height, width = patch.rgba.shape[:2]
        if max(height, width) > side:
            raise UnpatchError(
                f"the patch {patch.name} is {width} x {height}, and is pasted unscaled on {side} px pictures; "
                "resize it, or give an audit --patch-size (the paper's are 50 px)"
            )


def _plan(photos: list[str], patches: list[str], train_share: float) -> list[Sample]:
    training = round(len(photos) * train_share)
    return [
        Sample(photo, "train" if index < training else "test", patch, noise)
        for index, photo in enumerate(photos)
        for patch in patches
        for noise in ("", *(() if index < training else NOISES))
    ]


def _choose_photos(folder: Path, count: int, seed: int, progress: Progress) -> dict[str, str]:
    """Names and content hashes of `count` photos. Copies count once, or they could land on both sides of the split."""
    if not folder.is_dir():
        raise UnpatchError(f"{folder}: no such folder")
    names = sorted(path.relative_to(folder).as_posix() for path in list_pictures(folder))
    chosen: dict[str, str] = {}
    if len(names) >= count:
        names = [names[index] for index in rng_for(seed, "photos").permutation(len(names))]
        digests = ordered_map(lambda name: fingerprint([paper_crop(read_picture(folder / name))]), names)
        for name, digest in zip(names, digests, strict=True):
            chosen.setdefault(digest, name)
            progress("Checking photos", len(chosen), count)
            if len(chosen) == count:
                return {name: digest for digest, name in chosen.items()}
    raise UnpatchError(
        f"{folder} holds {len(chosen) or len(names)} different photos, and {count} are needed; "
        "add photos, or lower --clean and --patched"
    )


@lru_cache(maxsize=1024)
def _cached_crop(path: Path, digest: str) -> Picture:
    """Keyed by content too, so that a photo that was edited between two datasets is read again."""
    return paper_crop(read_picture(path))
