"""Teaches a detector what is harmless, from marks or from a folder. Nothing is trained, so it needs no PyTorch."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from unpatch.detector import Region, Scanner
from unpatch.detector.describing import spots_of
from unpatch.detector.detector_file import DetectorInfo, ModelSource, write_detector
from unpatch.detector.taught import Taught
from unpatch.detector.verdicts import judge_pictures
from unpatch.errors import UnpatchError
from unpatch.media import Picture, list_pictures, read_picture
from unpatch.media.discovery import Sources
from unpatch.parallel import ordered_map
from unpatch.progress import Progress, counted, silent
from unpatch.scanning.marks import Marked, marked_pictures, read_marks
from unpatch.scanning.recall_check import TRIALS, Backdrop, RecallCheck, check_recall, known_patches, pasted_trials
from unpatch.scanning.sampling_places import sample_place
from unpatch.storage.writing import refuse_to_replace
from unpatch.threats import Pasted, rng_for

MOST_SAMPLES = 8000
_WINDOWS = 320  # to sample, over all places
_WINDOWS_A_PLACE = (4, 80)
_NEAR_ALARMS = 20  # In a folder, a place is taught if it would be flagged at this many times the false-alarm rate.
# Familiar things lie nearer than all but a few known patches do, with a margin for unknown ones.
_NEAREST_PATCHES = 0.1
_MARGIN = 0.72


@dataclass(frozen=True)
class Lesson:
    """What teaching changed."""

    places: int
    """How many were taught."""
    pictures: int
    """Of those that hold them, how many were scanned again: up to 60."""
    alarms_before: int
    alarms_after: int
    pasted: RecallCheck
    """Of known patches, on and beside them."""
    marked: RecallCheck
    """Of the places that were marked as patches, up to 60 of those."""


def teach(
    sources: Sources,
    out: str | os.PathLike[str],
    model: ModelSource | None = None,
    patches: str | os.PathLike[str] | None = None,
    accept_loss: bool = False,
    progress: Progress = silent,
) -> Lesson:
    """Saves a copy of the detector that no longer alarms on the harmless places, or on their like.

    Args:
        sources: `.json` files of marks from the review page, and harmless pictures or folders of them.
        out: the detector file to write.
        model: the detector to teach. What it was taught before is kept.
        patches: a folder of patches to measure recall with, in place of those that ship.
        accept_loss: write the detector even if recall falls by more than five points.
        progress: called with the stage, the units done and their total.

    Returns:
        The alarms and the recall, before and after.

    Raises:
        RecallLossError: if recall falls by more than five points.
        UnpatchError: if there is nothing to teach, or the detector has no verifier that can be taught.
    """
    scanner = Scanner(model, threads=1)
    if "describe" not in scanner.graph.inputs:
        raise UnpatchError(f"{scanner.path} has no verifier that can be taught; use the default one, or train anew")
    names = [Path(name) for name in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    marks = [mark for name in names if name.suffix.lower() == ".json" for mark in read_marks(name)]
    paths = list_pictures(name for name in names if name.suffix.lower() != ".json")
    refuse_to_replace(Path(out), [scanner.path, *names, *paths, *(mark.source for mark in marks)])
    # Half of the shipped patches set the radius, and the other half measure it.
    to_measure = known_patches(patches) if patches else known_patches()[1::2]
    from_folders = ordered_map(lambda path: _alarming_places(read_picture(path), scanner), paths)
    study = _study(chain(marked_pictures(marks), from_folders), len(marks) + len(paths), scanner, progress)
    if not study.samples:
        raise UnpatchError("there is nothing to teach: no place is marked harmless, and no picture raises an alarm")
    before = scanner.info
    after = replace(before, taught=_taught(study, scanner))
    trials = pasted_trials(study.backdrops, to_measure, "recall")
    lesson = Lesson(
        places=len(study.samples),
        pictures=len(study.backdrops),
        alarms_before=_alarms(study.backdrops, before, scanner),
        alarms_after=_alarms(study.backdrops, after, scanner),
        pasted=check_recall(trials, scanner.graph, before, after, progress),
        marked=check_recall(study.marked_patches, scanner.graph, before, after, progress),
    )
    if not accept_loss:
        advice = "Some of what is taught as harmless looks like a patch; leave that out"
        lesson.pasted.require_small_loss("Known patches", advice)
        lesson.marked.require_small_loss("Marked patches", advice)
    info = replace(after, provenance={**after.provenance, "taught": asdict(lesson)})
    write_detector(scanner.path.read_bytes(), info, Path(out))
    return lesson


@dataclass(frozen=True)
class _Study:
    samples: list[np.ndarray] = field(default_factory=list)
    """For each harmless place."""
    backdrops: list[Backdrop] = field(default_factory=list)
    marked_patches: list[Pasted] = field(default_factory=list)


def _alarming_places(picture: Picture, scanner: Scanner) -> Marked:
    [verdict] = judge_pictures([picture], scanner.info.more_sensitive(_NEAR_ALARMS), scanner.graph)
    return Marked(picture, [region.box for region in verdict.regions], [])


def _study(examples: Iterable[Marked], count: int, scanner: Scanner, progress: Progress) -> _Study:
    """`count` is roughly how many places there are. Each gets a like share of the work, and of the samples."""
    windows = int(np.clip(_WINDOWS // max(1, count), *_WINDOWS_A_PLACE))
    kept = max(8, 2 * MOST_SAMPLES // max(1, count))

    def sampled(numbered: tuple[int, Marked]) -> tuple[Marked, list[np.ndarray]]:
        number, example = numbered
        rng = rng_for(0, "teaching", number)
        samples = (sample_place(example, box, windows, scanner, rng) for box in example.harmless)
        return example, [rng.permutation(rows)[:kept].copy() for rows in samples if len(rows) > 1]

    study = _Study()
    for example, samples in counted(ordered_map(sampled, enumerate(examples)), progress, "Studying pictures"):
        study.samples.extend(samples)
        if samples and len(study.backdrops) < TRIALS:
            study.backdrops.append(Backdrop(example.picture, example.harmless).shrunk())
        if boxes := example.patches[: TRIALS - len(study.marked_patches)]:
            study.marked_patches.extend(_as_trials(Backdrop(example.picture, boxes).shrunk()))
    return study


def _as_trials(marked: Backdrop) -> Iterator[Pasted]:
    for box in marked.places:
        mask = np.zeros(marked.picture.shape[:2], bool)
        mask[box.slices] = True
        yield Pasted(marked.picture, mask)


def _taught(study: _Study, scanner: Scanner) -> Taught:
    rng = rng_for(0, "samples")
    lessons = [np.vstack(study.samples)]
    if scanner.info.taught:
        lessons.append(scanner.info.taught.rows)
    rows = np.vstack([rng.permutation(rows)[: MOST_SAMPLES // len(lessons)] for rows in lessons])

    def features(trial: Pasted) -> np.ndarray:
        return spots_of(trial.picture, Region.of_mask(trial.mask, score=1), scanner.info, scanner.graph).features

    # Each half is measured against a lesson from the other, as a patch of a new kind would be.
    halves = []
    for first in (0, 2):
        trials = pasted_trials(study.backdrops, known_patches()[first::4], f"radius {first}")[: TRIALS // 2]
        halves.append([spots for spots in ordered_map(features, trials) if len(spots)])
    if not all(halves):
        raise UnpatchError("the pictures are too small to try patches on")
    strangest = []
    for fitted, measured in (halves, halves[::-1]):
        lesson = Taught.of(rows, np.vstack(fitted))
        strangest += [lesson.strangeness(spots).max() for spots in measured]
    radius = round(_MARGIN * float(np.quantile(strangest, _NEAREST_PATCHES)), 4)
    return replace(Taught.of(rows, np.vstack(halves[0] + halves[1])), radius=radius)


def _alarms(backdrops: Sequence[Backdrop], info: DetectorInfo, scanner: Scanner) -> int:
    def is_flagged(backdrop: Backdrop) -> bool:
        return bool(judge_pictures([backdrop.picture], info, scanner.graph)[0].regions)

    return sum(ordered_map(is_flagged, backdrops))
