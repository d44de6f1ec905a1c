"""A threshold from the user's own clean photos."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unpatch.detector.detector_file import DetectorInfo, ModelSource, write_detector
from unpatch.detector.scanner import Scanner
from unpatch.media import list_pictures
from unpatch.media.discovery import Sources
from unpatch.metrics import conformal_threshold, require_calibration_size
from unpatch.parallel import ordered_map
from unpatch.progress import Progress, silent
from unpatch.storage.writing import refuse_to_replace


def calibrate(
    photos: Sources,
    false_alarm_rate: float,
    out: str | os.PathLike[str],
    model: ModelSource | None = None,
    progress: Progress = silent,
) -> DetectorInfo:
    """Saves a copy of the detector that flags a fresh clean photo with a chance of at most `false_alarm_rate`.

    The guarantee is conformal: it holds on average over the choice of calibration photos, when those and the
    fresh one are drawn alike.
    """
    paths, scanner = list_pictures(photos), Scanner(model, threads=1)
    require_calibration_size(len(paths), false_alarm_rate)
    refuse_to_replace(Path(out), [scanner.path, *paths])

    def evidence(path: Path) -> float:
        return next(scanner.examine([path]))[0]

    scores = []
    for score in ordered_map(evidence, paths):
        scores.append(score)
        progress("Scanning clean photos", len(scores), len(paths))
    info = calibrated(scanner.info, scores, false_alarm_rate)
    info = replace(info, provenance={**info.provenance, "calibrated_on": f"{len(paths)} of the user's photos"})
    write_detector(scanner.path.read_bytes(), info, Path(out))
    return info


def calibrated(info: DetectorInfo, clean_evidence: Sequence[float], false_alarm_rate: float) -> DetectorInfo:
    threshold = conformal_threshold(clean_evidence, false_alarm_rate)
    return replace(info, threshold=threshold, false_alarm_rate=false_alarm_rate, calibration=sorted(clean_evidence))
