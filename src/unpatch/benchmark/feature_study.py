"""Chooses what the paper leaves open, the checkpoint and the pooling, without touching any test image."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier

from unpatch.benchmark.cache import FeatureCache
from unpatch.benchmark.images import Images
from unpatch.metrics import Estimate, bootstrap
from unpatch.models.encoders import AUGREG_VIT_21K, GOOGLE_VIT, GOOGLE_VIT_21K, load_encoder
from unpatch.threats.dataset import Dataset, Sample

CANDIDATES = {
    GOOGLE_VIT_21K: ("class", "mean", "max", "pooler"),
    AUGREG_VIT_21K: ("class", "mean", "max"),
    GOOGLE_VIT: ("class", "mean", "max"),
    "vgg16.tv_in1k": ("flat", "mean", "fc7"),
}
VALIDATION_SHARE = 1 / 3
_SIZES = 3  # Each is half of the next.
_SEEDS = 3  # SGD's result swings with the order of its samples.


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


def study_features(dataset: Dataset, cache: FeatureCache, most_photos: int) -> list[CurvePoint]:
    """Learning curves of each candidate + SGD, as means over all training patches.

    It uses up to `most_photos` of each class of the dataset's training photos, and a third of those to validate.
    """
    patches = dataset.patch_names
    training = [sample for sample in dataset.samples if sample.split == "train"]
    clean = [sample.photo for sample in training if not sample.patch][:most_photos]
    patched = [sample.photo for sample in training if sample.patch == patches[0]][:most_photos]
    count = min(len(clean), len(patched))
    held_out = max(1, round(count * VALIDATION_SHARE))
    samples = [Sample(photo, "train") for photo in clean[:count]]
    samples += [Sample(photo, "train", patch) for patch in patches for photo in patched[:count]]
    images = Images(dataset, samples)
    sizes = sorted({max(1, (count - held_out) >> halvings) for halvings in range(_SIZES)})
    points = []
    for name, poolings in CANDIDATES.items():
        encoder = load_encoder(name)
        for pooling in poolings:
            features = cache.features(encoder, pooling, images).reshape(1 + len(patches), count, -1)
            for size in sizes:
                for setting, accuracy in _accuracies(features[:, held_out:][:, :size], features[:, :held_out]):
                    points.append(CurvePoint(name, pooling, size, setting, **vars(accuracy)))
    return points


def _accuracies(training: np.ndarray, validation: np.ndarray) -> Iterator[tuple[str, Estimate]]:
    """Both are class x photo x feature, where the first class is clean and each other is a patch."""
    patches = len(training) - 1
    labels = np.repeat((0, 1), training.shape[1])
    flagged = np.zeros((patches, *validation.shape[:2]))  # training patch x class x photo
    for patch, seed in product(range(patches), range(_SEEDS)):
        sgd = SGDClassifier(random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            sgd.fit(np.vstack([training[0], training[1 + patch]]), labels)
        flagged[patch] += (validation @ sgd.coef_[0] + sgd.intercept_[0] > 0) / _SEEDS
    alarms = flagged[:, 0].mean(axis=0)
    is_seen = np.eye(patches, dtype=bool)
    for setting, tested in (("seen", is_seen), ("unseen", ~is_seen)):
        found = flagged[:, 1:][tested].mean(axis=0)
        yield setting, bootstrap(lambda false, true: (1 - false.mean() + true.mean()) / 2, alarms, found)
