"""Between trained networks and detector files."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch

from unpatch.detector import Scanner
from unpatch.detector.detector_file import DetectorInfo, ModelSource, write_detector
from unpatch.errors import UnpatchError
from unpatch.media import Picture, resize_short_side
from unpatch.parallel import ordered_map
from unpatch.scanning.calibration import calibrated
from unpatch.threats import paper_crop, rng_for
from unpatch.training.localiser import Localiser
from unpatch.training.photos import MAX_SHORT_SIDE

FALSE_ALARM_RATE = 0.005


def load_localiser(model: ModelSource | None = None) -> Localiser:
    """A detector file's localiser, back in torch for fine-tuning or for an adaptive attack."""
    path = Scanner(model, threads=1).path
    network, graph = Localiser(pretrained=False), onnx.load(path, load_external_data=False).graph
    branches = [attribute.g for node in graph.node if node.op_type == "If" for attribute in node.attribute]
    stored = {tensor.name: tensor for part in (graph, *branches) for tensor in part.initializer}
    wanted = [name for name in network.state_dict() if not name.endswith("num_batches_tracked")]
    if any(f"network.{name}" not in stored for name in wanted):
        raise UnpatchError(f"{path} holds no localiser that `unpatch train` made")
    weights = {name: torch.tensor(onnx.numpy_helper.to_array(stored[f"network.{name}"])) for name in wanted}
    network.load_state_dict(weights, strict=False)
    return network.eval()


def set_threshold(graph: bytes, info: DetectorInfo, photos: Sequence[Picture], seed: int) -> DetectorInfo:
    """Measures the allowance for size and then the threshold, on validation photos and through the real scanner."""
    crops, rng = _evidence(graph, info, map(paper_crop, photos)), rng_for(seed, "calibration")
    if not info.second_look:  # The allowance is in the localiser's units, so a second stage keeps it.
        # The highest of many exponential-tailed scores grows by the tail's scale for each e-fold more of them.
        tail = np.sort(crops)[-max(2, len(crops) // 20) :]
        info = replace(info, size_slope=round(float((tail[1:] - tail[0]).mean()), 3))
    # Each photo counts twice: as a 224 px crop, and whole, at a size between its own and the finest scale.
    wholes = (resize_short_side(photo, rng.uniform(min(photo.shape[:2]), MAX_SHORT_SIDE)) for photo in photos)
    evidence = crops + _evidence(graph, info, wholes)
    # Few photos cannot vouch for the usual rate. The detector then carries the lowest that they can.
    return calibrated(info, evidence, max(FALSE_ALARM_RATE, 1 / (len(evidence) + 1)))


def _evidence(graph: bytes, info: DetectorInfo, pictures: Iterator[Picture]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        write_detector(graph, info, path := Path(folder) / "draft.onnx")
        scanner = Scanner(path, threads=1)
        return list(ordered_map(lambda picture: next(scanner.examine([picture]))[0], pictures))
