"""The one detector format: an ONNX graph, with everything else as JSON in its metadata. See docs/formats.md."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from unpatch.errors import UnpatchError
from unpatch.storage.writing import write_bytes

FORMAT_VERSION = 1
METADATA_KEY = "unpatch"
WEIGHTS = Path(__file__).parent.parent / "weights"
SHIPPED = ("default", "fast")

ModelSource = str | os.PathLike[str]


@dataclass(frozen=True)
class Pyramid:
    """The scales at which a localiser sees a picture, as lengths of the short side."""

    finest: int = 512
    coarsest: int = 112
    step: float = 2.5


@dataclass(frozen=True)
class SecondLook:
    """When and how a verifier checks the localiser's candidates. Levels are in units of the localiser's evidence."""

    side: int
    """The window that the verifier takes, in pixels."""
    doubt: float
    """Below this, a candidate counts as rejected without a look."""
    sure: float
    """Above this, it counts as confirmed without a look."""
    weight: float
    limit: float
    """The verifier's logit is clipped to plus or minus this, and added to the evidence times `weight`."""


@dataclass(frozen=True)
class DetectorInfo:
    threshold: float
    """A picture is flagged when its evidence is above this."""
    pyramid: Pyramid | None = None
    """A localiser's preprocessing."""
    input_side: int | None = None
    """A whole-picture detector's preprocessing: the picture is resized to a square of this side."""
    second_look: SecondLook | None = None
    size_slope: float = 0.0
    """Evidence taken off for each e-fold of scanned area, since a larger picture has more places to err in."""
    false_alarm_rate: float | None = None
    calibration: list[float] = field(default_factory=list)
    """The evidence of the clean pictures that the threshold came from."""
    provenance: dict[str, Any] = field(default_factory=dict)


def detector_path(model: ModelSource | None) -> Path:
    return WEIGHTS / f"{model or 'default'}.onnx" if model is None or model in SHIPPED else Path(model)


def open_session(path: Path, threads: int, device: str = "cpu") -> onnxruntime.InferenceSession:
    if device not in {"cpu", "cuda"}:
        raise UnpatchError(f"unknown device {device!r}; choose cpu or cuda")
    if not path.is_file():
        raise UnpatchError(f"{path}: no such model file")
    no_cuda = UnpatchError("CUDA cannot be used: it needs an NVIDIA GPU, and onnxruntime-gpu in place of onnxruntime")
    provider = f"{device.upper()}ExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        raise no_cuda
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Plans are kept for each input size, and photos come in endless sizes.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = onnxruntime.InferenceSession(path, options, providers=[provider])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise UnpatchError(f"{path} is damaged, or is not an ONNX file ({error})") from error
    if provider not in session.get_providers():  # It falls back to the CPU where the driver is missing.
        raise no_cuda
    return session


def run_session(session: onnxruntime.InferenceSession, pictures: np.ndarray, **inputs: np.ndarray) -> np.ndarray:
    return session.run(None, {"pictures": pictures, **inputs})[0]


def read_info(session: onnxruntime.InferenceSession, path: Path) -> DetectorInfo:
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    if text is None:
        raise UnpatchError(f"{path} is an ONNX model, but not an unpatch detector")
    try:
        fields = json.loads(text)
        version = fields.pop("format_version")
        if version <= FORMAT_VERSION:
            for name, record in (("pyramid", Pyramid), ("second_look", SecondLook)):
                fields[name] = fields[name] and record(**fields[name])
            return DetectorInfo(**fields)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UnpatchError(f"{path} has damaged metadata ({error!r})") from error
    raise UnpatchError(
        f"{path} has the newer format {version}; this unpatch reads up to {FORMAT_VERSION}, so upgrade it"
    )


def write_detector(graph: bytes, info: DetectorInfo, path: Path) -> None:
    """Saves a serialised ONNX model as a detector."""
    import onnx  # Slow to import, and scanning does without it.

    model = onnx.load_from_string(graph)
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **asdict(info)})})
    write_bytes(path, model.SerializeToString())
