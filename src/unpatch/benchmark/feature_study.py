"""Chooses what the paper leaves open, the checkpoint and the pooling, without touching any test image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unpatch.benchmark.cache import FeatureCache
from unpatch.benchmark.images import Images
from unpatch.benchmark.pairs import Pair
from unpatch.metrics import bootstrap
from unpatch.models.encoders import AUGREG_VIT, GOOGLE_VIT, load_encoder
from unpatch.threats.dataset import Dataset, Sample

CANDIDATES = {
    GOOGLE_VIT: ("class", "mean", "max"),
    AUGREG_VIT: ("class", "mean", "max"),
    "vgg16.tv_in1k": ("flat", "mean", "fc7"),
}
VALIDATION_SHARE = 0.2
_SEEDS = 5  # SGD's result swings with the order of its samples.


@dataclass(frozen=True)
class CurvePoint:
    encoder: str
    pooling: str
    train_photos: int
    """In each class."""
    setting: str
    value: float
    low: float
    high: float
    n: int


def study_features(dataset: Dataset, train_patch: str, cache: FeatureCache) -> list[CurvePoint]:
    """Learning curves of each candidate + SGD, on a validation part of the dataset's training photos.

    A patched validation photo is tested with the training patch (seen) and with one other, in turn (unseen).
    """
    clean, patched = (
        [sample.photo for sample in dataset.samples if sample.split == "train" and sample.patch == patch]
        for patch in ("", train_patch)
    )
    held_out = max(1, round(min(len(clean), len(patched)) * VALIDATION_SHARE))
    others, images = [name for name in dataset.patch_names if name != train_patch], Images(dataset, [])

    def view(photos: Sequence[str], patches: Sequence[str]) -> list[Sample]:
        return [Sample(photo, "train", patches[index % len(patches)]) for index, photo in enumerate(photos)]

    validation = (
        view(clean[:held_out], [""]) + view(patched[:held_out], [train_patch]) + view(patched[:held_out], others)
    )
    most, points = min(len(clean), len(patched)) - held_out, []
    for name, poolings in CANDIDATES.items():
        encoder = load_encoder(name)
        for size in sorted({max(1, most >> halvings) for halvings in range(4)}):
            training = view(clean[held_out:][:size], [""]) + view(patched[held_out:][:size], [train_patch])
            for pooling in poolings:
                flagged = np.zeros(len(validation))
                for seed in range(_SEEDS):
                    pair = Pair(encoder, pooling, "sgd", cache, seed)
                    pair.fit(images.view(training), np.arange(2 * size) >= size)
                    flagged += (pair.score(images.view(validation)) > 0) / _SEEDS
                alarms, *hits = flagged.reshape(3, held_out)
                for setting, found in zip(("seen", "unseen"), hits, strict=True):
                    accuracy = bootstrap(lambda a, f: (1 - a.mean() + f.mean()) / 2, alarms, found)
                    points.append(CurvePoint(name, pooling, size, setting, **vars(accuracy)))
    return points
