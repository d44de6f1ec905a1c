"""Runs detectors through the paper's four settings."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from unpatch.benchmark.images import Images
from unpatch.errors import UnpatchError
from unpatch.media import Picture
from unpatch.metrics import auroc, bootstrap_each, recall_at
from unpatch.progress import Progress, silent
from unpatch.storage.writing import claim_folder, write_array
from unpatch.threats import NOISES
from unpatch.threats.dataset import Dataset

FORMAT_VERSION = 1
SETTINGS = ("seen", "unseen", "seen+noise", "unseen+noise")
METRICS = ("accuracy", "accuracy_sd", "auroc", "recall_at_1pct")
MEAN = "mean"
_RESAMPLES = 400


class Detector(Protocol):
    """What the benchmark needs of a detector of your own."""

    def fit(self, pictures: Sequence[Picture], labels: np.ndarray, masks: Sequence[np.ndarray]) -> object:
        """Learns from 224 px pictures. A label is True where there is a patch, and its mask says where."""

    def score(self, pictures: Sequence[Picture]) -> np.ndarray:
        """A number for each picture, above 0 for one that it takes to be patched."""


@dataclass(frozen=True)
class Method:
    """A detector under its `name`."""

    name: str
    make: Callable[[], Detector]
    """Called for a fresh detector for each training patch."""
    version: str = ""
    """Scores are kept under the name and this, so that a run resumes. A method without one is run afresh."""
    learns: bool = True
    """False for a detector that was trained elsewhere, which is scored once."""


@dataclass(frozen=True)
class Result:
    """One figure, from 0 to 1, and its 95% interval."""

    source: str
    method: str
    setting: str
    train_patch: str
    metric: str
    value: float
    low: float
    high: float
    n: int
    """Test photos."""


def run_benchmark(
    dataset: Dataset,
    methods: Sequence[Method],
    out: str | os.PathLike[str],
    source: str = "",
    train_patches: Sequence[str] | None = None,
    progress: Progress = silent,
) -> list[Result]:
    """Trains each method on each patch in turn, and tests it on seen and unseen ones, with and without noise.

    Args:
        dataset: such as a `PatchDataset` or a `SavedDataset`.
        methods: from `make_methods`.
        out: keeps the test scores, so that the same call resumes.
        source: the dataset's name in the results.
        train_patches: the names of those to train on. All of them if left out.
        progress: called with the stage, the units done and their total.

    Returns:
        A record for each method, setting, training patch and metric.

    Raises:
        UnpatchError: if there are fewer than two patches, or `out` holds another run.
    """
    names = dataset.patch_names
    folder = Path(out)
    train_patches = list(train_patches or names)
    if len(names) < 2:
        raise UnpatchError("the benchmark needs at least two patches: one to train on, and one that stays unseen")
    if unknown := set(train_patches) - set(names):
        raise UnpatchError(f"there is no patch named {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    claim_folder(folder, "benchmark", FORMAT_VERSION, dataset.settings)
    test = Images(dataset, [sample for sample in dataset.samples if sample.split == "test"])
    results: list[Result] = []
    is_patched = np.array([bool(sample.patch) for sample in test.samples])
    for method in methods:
        runs: list[np.ndarray] = []
        for patch in train_patches:
            runs.append(_test_scores(method, patch, test, folder) if method.learns or not runs else runs[0])
            progress(f"{source} {method.name}".strip(), len(runs), len(train_patches))
        scores = np.stack(runs, axis=-1)
        clean = scores[~is_patched].reshape(-1, 1 + len(NOISES), len(runs))
        patched = scores[is_patched].reshape(-1, len(names), 1 + len(NOISES), len(runs))
        results += _summarise(source, method.name, clean, patched, names, train_patches)
    return results


def fit_on_patch(detector: Detector, images: Images, patch: str) -> None:
    """Trains on the clean training photos and on those with this patch."""
    samples = [s for s in images.dataset.samples if s.split == "train" and s.patch in ("", patch)]
    detector.fit(images.view(samples), np.array([bool(s.patch) for s in samples]), images.view(samples, "mask"))


def _test_scores(method: Method, patch: str, test: Images, folder: Path) -> np.ndarray:
    key = repr((method.name, method.version, patch if method.learns else None))
    path = folder / "scores" / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.npy"
    if method.version and path.exists():
        return np.load(path)
    detector = method.make()
    if method.learns:
        fit_on_patch(detector, test, patch)
    scores = np.asarray(detector.score(test), float)
    if scores.shape != (len(test),) or not np.isfinite(scores).all():
        raise UnpatchError(f"{method.name} must give one finite score for each of the {len(test)} pictures")
    if method.version:
        write_array(path, scores)
    return scores


def _summarise(
    source: str, method: str, clean: np.ndarray, patched: np.ndarray, names: list[str], train_patches: list[str]
) -> Iterator[Result]:
    """`clean` is photo x noise x run, and `patched` photo x patch x noise x run, with a run a training patch."""
    for setting in SETTINGS:
        noises = slice(1, None) if setting.endswith("noise") else slice(0, 1)
        seen = setting.startswith("seen")
        tested = [[(name == patch) == seen for name in names] for patch in train_patches]
        chosen = np.stack([patched[..., run][:, tested[run], noises] for run in range(len(tested))], axis=-1)
        estimates = iter(bootstrap_each(_metrics, clean[:, noises], chosen, resamples=_RESAMPLES))
        for patch in (*train_patches, MEAN):
            for metric, estimate in zip(METRICS, estimates, strict=False):
                if not (seen and metric == "accuracy_sd"):
                    yield Result(source, method, setting, patch, metric, **vars(estimate))


def _metrics(clean: np.ndarray, patched: np.ndarray) -> np.ndarray:
    """A row of `METRICS` for each run, then their mean. Clean and patched weigh alike; noises are averaged."""
    by_patch = ((clean <= 0).mean(axis=(0, 1)) + (patched > 0).mean(axis=(0, 2))) / 2
    ranking = np.zeros((*clean.shape[1:], 2))
    for noise, run in np.ndindex(clean.shape[1:]):
        scores = (clean[:, noise, run], patched[:, :, noise, run])
        ranking[noise, run] = auroc(*scores), recall_at(*scores, 0.01)
    rows = np.column_stack([by_patch.mean(axis=0), by_patch.std(axis=0), ranking.mean(axis=0)])
    return np.vstack([rows, rows.mean(axis=0)])
