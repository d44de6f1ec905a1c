import json
import math

import numpy as np
import onnx
import pytest
from samples import photo_folder, run

from unpatch import DamagedFileError, Scanner, UnpatchError


@pytest.fixture(scope="module")
def small_detector(release):
    return release / "unpatch/weights/fast.onnx"


def with_metadata(source, path, change):
    model = onnx.load(source)
    fields = json.loads(model.metadata_props[0].value)
    onnx.helper.set_model_props(model, {"unpatch": json.dumps(fields | change)} if change else {})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (None, "not an unpatch detector"),
        ({"format_version": 99}, "newer format"),
        ({"pyramid": 3}, "damaged metadata"),
        ({"pyramid": None}, "input_side"),
        ({"pyramid": {"step": 1}}, "step"),
        ({"pyramid": {"coarsest": 0}}, "coarsest"),
        ({"pyramid": {"stride": 4}}, "stride"),
        ({"threshold": math.nan}, "threshold"),
        ({"threshold": math.inf}, "threshold"),
        ({"threshold": "high"}, "threshold"),
        ({"size_slope": math.nan}, "size_slope"),
        ({"calibration": [math.nan]}, "calibration"),
        ({"second_look": {"side": 112, "doubt": 0, "sure": 1, "weight": 1, "limit": 8}}, "second_look"),
    ],
)
def test_foreign_newer_and_damaged_metadata_is_refused(small_detector, tmp_path, change, cause):
    with pytest.raises(UnpatchError, match=cause):
        Scanner(with_metadata(small_detector, tmp_path / "model.onnx", change)).scan(np.zeros((64, 64, 3), np.uint8))


def test_truncated_and_missing_files_are_refused(scanner, tmp_path):
    with pytest.raises(UnpatchError, match="no such model"):
        Scanner(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(scanner.path.read_bytes()[:5000])
    with pytest.raises(DamagedFileError):
        Scanner(tmp_path / "model.onnx")


def test_one_changed_bit_in_the_weights_is_noticed(small_detector, tmp_path):
    call = ("calibrate", photo_folder(tmp_path / "photos", 3), "--false-alarm-rate", 0.5, "--model", small_detector)
    run(*call, "--out", path := tmp_path / "model.onnx")
    weights = max((tensor.raw_data for tensor in onnx.load(path).graph.initializer), key=len)
    content = bytearray(path.read_bytes())
    content[content.index(weights)] ^= 1
    path.write_bytes(content)
    with pytest.raises(DamagedFileError, match="damaged weights"):
        Scanner(path)


def test_version_1_weights_that_are_not_numbers_give_an_error_and_no_result(small_detector, tmp_path):
    model = onnx.load(small_detector)
    tensor = max(model.graph.initializer, key=lambda each: len(each.raw_data))
    tensor.raw_data = np.float32("nan").tobytes() + tensor.raw_data[4:]
    onnx.save(model, tmp_path / "model.onnx")
    result = run("scan", photo_folder(tmp_path / "photos", 1), "--model", tmp_path / "model.onnx", "--format", "jsonl")
    assert (result.exit_code, result.stdout, "damaged weights" in result.stderr) == (2, "", True)
