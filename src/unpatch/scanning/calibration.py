"""A threshold from the user's own clean photos."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from unpatch.detector import Scanner
from unpatch.detector.detector_file import DetectorInfo, ModelSource, write_detector
from unpatch.media import list_pictures, read_picture
from unpatch.media.discovery import Sources
from unpatch.metrics import require_calibration_size
from unpatch.parallel import ordered_map
from unpatch.progress import Progress, counted, silent
from unpatch.scanning.recall_check import TRIALS, Backdrop, check_recall, known_patches, pasted_trials
from unpatch.storage.writing import refuse_to_replace


def calibrate(
    photos: Sources,
    false_alarm_rate: float,
    out: str | os.PathLike[str],
    model: ModelSource | None = None,
    progress: Progress = silent,
    patches: str | os.PathLike[str] | None = None,
    accept_loss: bool = False,
) -> DetectorInfo:
    """Saves a copy of the detector, with a threshold from your own clean photos.

    A fresh photo, drawn like these, is then flagged with a chance of at most the rate. The guarantee is conformal: it
    holds on average over the choice of calibration photos.

    Args:
        photos: files, folders or globs. A rate R needs at least 1/R - 1.
        false_alarm_rate: such as 0.01.
        out: the detector file to write.
        model: the detector to start from. The shipped one if left out.
        progress: called with the stage, the units done and their total.
        patches: a folder of patches to check recall with, in place of those that ship.
        accept_loss: write the detector even if recall falls by more than five points.

    Returns:
        Its metadata. `provenance["recall_check"]` says how many pasted patches are found `before` and `after`.

    Raises:
        RecallLossError: if recall falls by more than five points.
        UnpatchError: if the photos are too few, or one cannot be read.
    """
    paths = list_pictures(photos)
    scanner = Scanner(model, threads=1)
    require_calibration_size(len(paths), false_alarm_rate)
    refuse_to_replace(Path(out), [scanner.path, *paths])
    to_measure = known_patches(patches)

    evidence = ordered_map(scanner.evidence, paths)
    scores = list(counted(evidence, progress, "Scanning clean photos", len(paths)))
    info = calibrated(scanner.info, scores, false_alarm_rate)
    backdrops = [Backdrop(read_picture(path)).shrunk() for path in paths[:: -(-len(paths) // TRIALS)]]
    check = check_recall(pasted_trials(backdrops, to_measure, "recall"), scanner.graph, scanner.info, info, progress)
    if not accept_loss:
        check.require_small_loss("Known patches", "Some of the photos look like patches; `unpatch teach` them first")
    facts = {"calibrated_on": f"{len(paths)} of the user's photos", "recall_check": asdict(check)}
    info = replace(info, provenance=info.provenance | facts)
    write_detector(scanner.path.read_bytes(), info, Path(out))
    return info


def calibrated(info: DetectorInfo, clean_evidence: Sequence[float], false_alarm_rate: float) -> DetectorInfo:
    """With the threshold that the evidence of those clean pictures gives."""
    return replace(info, calibration=sorted(clean_evidence)).at_rate(false_alarm_rate)
