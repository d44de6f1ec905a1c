"""Measures a detector on folders of clean and patched pictures."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from unpatch.detector import Scanner
from unpatch.errors import UnpatchError
from unpatch.media import Picture, list_pictures, read_picture
from unpatch.metrics import Estimate, auroc, bootstrap, iou, is_located, rate
from unpatch.parallel import ordered_map
from unpatch.progress import Progress, counted, silent

ALL = "all"
type Folder = str | os.PathLike[str]


class Scorer(Protocol):
    """A user's own detector."""

    def score(self, pictures: Sequence[Picture]) -> np.ndarray:
        """A number for each picture, above 0 for a patch."""


@dataclass(frozen=True)
class Evaluation:
    """Figures with 95% intervals. `evaluation["recall"]` is that over all pictures."""

    figures: dict[tuple[str, str], Estimate]
    """By metric and group. The groups are "all" and each subfolder of the clean and patched folders."""

    def __getitem__(self, metric: str) -> Estimate:
        return self.figures[metric, ALL]

    def records(self) -> Iterator[dict[str, Any]]:
        """Plain values, as `unpatch evaluate` prints them."""
        for (metric, group), estimate in self.figures.items():
            yield {"metric": metric, "group": group, **vars(estimate)}


@dataclass(frozen=True)
class _Outcome:
    flagged: bool
    score: float
    overlap: float = 0
    located: bool = False


def evaluate(
    clean: Folder,
    patched: Folder,
    masks: Folder | None = None,
    scanner: Scanner | Scorer | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Measures a detector on pictures whose truth you know.

    Args:
        clean: a folder of pictures without a patch.
        patched: a folder of pictures with one.
        masks: mirrors `patched`. The mask of `a/b.jpg` is `a/b.jpg.png` or `a/b.png`, white on the patch.
        scanner: the shipped one if left out. It may be a detector of your own, already fitted, whose `score(pictures)`
            is above 0 for a patch. That gets one picture at a time, and gives no masks.
        progress: called with the stage, the units done and their total.

    Returns:
        `false_alarms`, `recall` and `auroc`, and with true masks `located` and `mask_iou`. A patch is located when the
        mask found covers at least half of it and is at most four times as large.

    Raises:
        UnpatchError: if a picture or a mask is missing or cannot be read.

    Examples:
        >>> figures = unpatch.evaluate(clean="cat.png", patched="astronaut-patch.png")
        >>> figures["recall"].value, figures["false_alarms"].value
        (1.0, 0.0)
    """
    scanner = scanner or Scanner()
    if masks and not isinstance(scanner, Scanner):
        raise UnpatchError("a detector of your own gives scores alone, so leave the masks out")
    pictures = [(path, _group(path, clean), False) for path in list_pictures(clean)]
    pictures += [(path, _group(path, patched), True) for path in list_pictures(patched)]
    paths = [path for path, _, _ in pictures]
    truths = {path: _mask_path(path, Path(patched), Path(masks)) for path, _, has in pictures if masks and has}
    if isinstance(scanner, Scanner):
        single = scanner.on_one_thread()
        measured = ordered_map(lambda path: _scanned(single, path, truths.get(path)), paths, scanner.workers)
    else:
        measured = (_scored(scanner, path) for path in paths)
    outcomes: dict[tuple[bool, str], list[_Outcome]] = defaultdict(list)
    measured = counted(measured, progress, "Scanning", len(paths))
    for (_, group, is_patched), outcome in zip(pictures, measured, strict=True):
        for name in dict.fromkeys((ALL, group)):
            outcomes[is_patched, name].append(outcome)
    return _summarised(outcomes, has_masks=bool(masks))


def _summarised(outcomes: dict[tuple[bool, str], list[_Outcome]], has_masks: bool) -> Evaluation:
    figures = {}
    clean_scores = [outcome.score for outcome in outcomes[False, ALL]]
    for (is_patched, group), results in outcomes.items():
        figures["recall" if is_patched else "false_alarms", group] = rate([result.flagged for result in results])
        if is_patched:
            figures["auroc", group] = bootstrap(auroc, clean_scores, [result.score for result in results])
        if is_patched and has_masks:
            figures["located", group] = rate([result.located for result in results])
            figures["mask_iou", group] = bootstrap(np.mean, [result.overlap for result in results])
    return Evaluation(figures)


def _scanned(scanner: Scanner, path: Path, mask: Path | None) -> _Outcome:
    finding = scanner.scan(path)
    if mask is None:
        return _Outcome(finding.patched, finding.score)
    grey = read_picture(mask).max(axis=2)
    truth = grey > grey.max() / 2  # So that masks of 0 and 1 read like masks of 0 and 255.
    if truth.shape != finding.mask.shape or not truth.any():
        raise UnpatchError(f"{mask} must be {finding.width} x {finding.height}, and white on the patch")
    return _Outcome(finding.patched, finding.score, iou(finding.mask, truth), is_located(finding.mask, truth))


def _scored(detector: Scorer, path: Path) -> _Outcome:
    scores = np.asarray(detector.score([read_picture(path)]), float)
    if scores.shape != (1,) or not np.isfinite(scores[0]):
        raise UnpatchError(f"{path}: the detector must give one finite score for each picture, not {scores}")
    return _Outcome(bool(scores[0] > 0), float(scores[0]))


def _group(path: Path, folder: Folder) -> str:
    parts = path.relative_to(folder).parts if Path(folder).is_dir() else ()
    return parts[0] if len(parts) > 1 else ALL


def _mask_path(path: Path, patched: Path, masks: Path) -> Path:
    relative = path.relative_to(patched) if patched.is_dir() else Path(path.name)
    choices = (masks / f"{relative}.png", masks / relative.with_suffix(".png"))
    if mask := next((choice for choice in choices if choice.is_file()), None):
        return mask
    raise UnpatchError(f"{path} has no mask: looked for {choices[0]} and {choices[1]}")
