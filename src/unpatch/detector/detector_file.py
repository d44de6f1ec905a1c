"""The one detector format: an ONNX graph, with everything else as JSON in its metadata. See docs/formats.md."""

import json
import math
import os
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from unpatch.detector.session import Graph
from unpatch.detector.taught import Taught
from unpatch.errors import DamagedFileError, UnsupportedFileError
from unpatch.metrics import conformal_threshold
from unpatch.storage.writing import write_bytes

FORMAT_VERSION = 2
METADATA_KEY = "unpatch"
WEIGHTS = Path(__file__).parent.parent / "weights"
_LARGEST_SIDE = 8192
_LARGEST_EVIDENCE = 1e9
# What version 1 left unsaid.
_VERSION_1_LOCALISER = {"stride": 8, "padding": 16, "architecture": "mobilenetv4_conv_small.e2400_r224_in1k"}

type ModelSource = str | os.PathLike[str]


def _require(name: str, value: float, least: float, most: float, kind: type = float) -> None:
    if isinstance(value, bool) or not isinstance(value, kind | int) or not least <= value <= most:
        raise ValueError(f"{name} is {value!r}")


@dataclass(frozen=True)
class Pyramid:
    """How a localiser sees a picture. Scales are lengths of the short side."""

    stride: int
    """Pixels to a cell of its map."""
    padding: int
    """Its input's sides are multiples of this."""
    architecture: str
    """The timm backbone that loads it back into torch."""
    finest: int = 512
    coarsest: int = 112
    step: float = 2.5

    def __post_init__(self) -> None:
        _require("stride", self.stride, 1, 128, int)
        _require("padding", self.padding, self.stride, 128, int)
        _require("coarsest", self.coarsest, self.padding, _LARGEST_SIDE)
        _require("finest", self.finest, self.coarsest, _LARGEST_SIDE)
        _require("step", self.step, 1.1, _LARGEST_SIDE)


@dataclass(frozen=True)
class VerifierRule:
    """When and how a verifier checks the localiser's proposals. Levels are in units of the localiser's evidence."""

    side: int
    """The window that the verifier takes, in pixels."""
    reject_below: float
    accept_above: float
    """Outside these two, a proposal is settled without the verifier."""
    weight: float
    limit: float
    """The verifier's logit is clipped to plus or minus this, and added to the evidence times `weight`."""
    context: float = 1.1
    """The window's side, over that of what it is cut around."""
    smallness_slope: float = 0.0
    """Taken off for each e-fold by which a place is under a twentieth of the picture, which has many such to err in."""
    grain_slope: float = 0.0
    """Taken off for each e-fold of heavy noise, under which the verifier errs more."""

    def __post_init__(self) -> None:
        _require("side", self.side, 1, _LARGEST_SIDE, int)
        for name in ("reject_below", "accept_above"):
            _require(name, getattr(self, name), -_LARGEST_EVIDENCE, _LARGEST_EVIDENCE)
        for name in ("weight", "limit", "smallness_slope", "grain_slope"):
            _require(name, getattr(self, name), 0, _LARGEST_EVIDENCE)
        _require("context", self.context, 1, 4)

    @property
    def max_adjustment(self) -> float:
        """That the verifier can add or take away."""
        return self.weight * self.limit


@dataclass(frozen=True)
class DetectorInfo:
    threshold: float
    """A picture is flagged when its evidence is above this."""
    pyramid: Pyramid | None = None
    """A localiser's preprocessing."""
    input_side: int | None = None
    """A whole-picture detector's preprocessing: the picture is resized to a square of this side."""
    verifier: VerifierRule | None = None
    size_slope: float = 0.0
    """Evidence taken off for each e-fold of scanned area, since a larger picture has more places to err in."""
    false_alarm_rate: float | None = None
    calibration: list[float] = field(default_factory=list)
    """The evidence of the clean pictures that the threshold came from."""
    provenance: dict[str, Any] = field(default_factory=dict)
    taught: Taught | None = None

    def __post_init__(self) -> None:
        _require("threshold", self.threshold, -_LARGEST_EVIDENCE, _LARGEST_EVIDENCE)
        _require("size_slope", self.size_slope, 0, _LARGEST_EVIDENCE)
        if self.pyramid is None:
            _require("input_side", self.input_side or 0, 1, _LARGEST_SIDE, int)
        if not all(map(math.isfinite, self.calibration)):
            raise ValueError("the calibration holds a value that is not a number")

    def at_rate(self, false_alarm_rate: float) -> DetectorInfo:
        """With the threshold that its calibration gives for that share of false alarms."""
        threshold = conformal_threshold(self.calibration, false_alarm_rate)
        return replace(self, threshold=threshold, false_alarm_rate=false_alarm_rate)

    def more_sensitive(self, times: float) -> DetectorInfo:
        """At that many times its own false-alarm rate, if it has one and the result is a rate."""
        rate = times * (self.false_alarm_rate or 1)
        return self.at_rate(rate) if rate < 1 else self


def detector_path(model: ModelSource | None) -> Path:
    return WEIGHTS / "default.onnx" if model is None or model == "default" else Path(model)


def read_info(graph: Graph) -> DetectorInfo:
    """The metadata of a detector of any version, once it and the weights have been checked."""
    if METADATA_KEY not in graph.metadata:
        raise UnsupportedFileError(f"{graph.path} is an ONNX model, but not an unpatch detector")
    try:
        fields = json.loads(graph.metadata[METADATA_KEY])
        version = fields.pop("format_version")
        if version > FORMAT_VERSION:
            raise UnsupportedFileError(
                f"{graph.path} has the newer format {version}; this unpatch reads up to {FORMAT_VERSION}, so upgrade it"
            )
        intact = _is_intact(graph.path, fields.pop("checksum", None))
        if fields["pyramid"] is not None:
            fields["pyramid"] = Pyramid(**((_VERSION_1_LOCALISER if version == 1 else {}) | fields["pyramid"]))
        rule = fields.pop("second_look")
        if rule is not None:
            fields["verifier"] = VerifierRule(reject_below=rule.pop("doubt"), accept_above=rule.pop("sure"), **rule)
        if ("verify" in graph.inputs) != (rule is not None):
            raise ValueError("second_look does not match the graph")
        if fields.get("taught") is not None:
            fields["taught"] = Taught(**fields["taught"])
        info = DetectorInfo(**fields)
    except UnsupportedFileError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DamagedFileError(f"{graph.path} has damaged metadata ({error!r})") from error
    if not intact:
        raise DamagedFileError(f"{graph.path} has damaged weights")
    return info


def write_detector(graph: bytes, info: DetectorInfo, path: Path) -> None:
    """Saves a serialised ONNX model as a detector."""
    import onnx  # Slow to import, and scanning does without it.

    model = onnx.load_from_string(graph)
    del model.metadata_props[:]
    network = model.SerializeToString()
    checksum = {"bytes": len(network), "crc32": zlib.crc32(network)}
    fields = {"format_version": FORMAT_VERSION, "checksum": checksum, **asdict(info)}
    fields["second_look"] = rule = fields.pop("verifier")  # The format has its own words for these three.
    if rule is not None:
        rule.update(doubt=rule.pop("reject_below"), sure=rule.pop("accept_above"))
    metadata = onnx.ModelProto()
    onnx.helper.set_model_props(metadata, {METADATA_KEY: json.dumps(fields)})
    write_bytes(path, network + metadata.SerializeToString())  # Protocol buffers merge what is joined.


def stored_tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The weights of the graph and of its branches, by name."""
    import onnx

    graphs = [onnx.load(path, load_external_data=False).graph]
    for graph in graphs:
        graphs += [attribute.g for node in graph.node if node.op_type == "If" for attribute in node.attribute]
        yield from ((tensor.name, onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer)


def _is_intact(path: Path, checksum: dict[str, int] | None) -> bool:
    if checksum is None:  # As in version 1.
        return all(np.isfinite(values).all() for _, values in stored_tensors(path) if values.dtype.kind == "f")
    return zlib.crc32(np.memmap(path, mode="r")[: checksum["bytes"]].data) == checksum["crc32"]
