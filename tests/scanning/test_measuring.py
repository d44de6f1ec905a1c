import json

import numpy as np
import pytest
from samples import crop, patched, photo_folder, records, run

from unpatch import Scanner, UnpatchError, evaluate
from unpatch.media import write_png


def test_a_calibrated_detector_keeps_its_rate_on_fresh_photos(tmp_path):
    photos, out = photo_folder(tmp_path / "photos", 199, side=112), tmp_path / "mine.onnx"
    assert run("calibrate", photos, "--false-alarm-rate", 0.2, "--out", out).exit_code == 0
    fresh = Scanner(out).scan_batch(crop(number, 112) for number in range(200, 600))
    assert np.mean([finding.patched for finding in fresh]) == pytest.approx(0.2, abs=0.09)  # 2.5 standard errors


def test_calibration_says_how_many_photos_it_needs_and_spares_its_inputs(tmp_path):
    photos = photo_folder(tmp_path, 4)
    too_few = run("calibrate", photos, "--false-alarm-rate", 0.01, "--out", tmp_path / "d.onnx")
    assert (too_few.exit_code, "at least 99" in too_few.stderr) == (2, True)
    assert (
        "one of the inputs" in run("calibrate", photos, "--false-alarm-rate", 0.5, "--out", photos / "000.png").stderr
    )


def test_evaluation_counts_hits_and_misses_by_subfolder(tmp_path):
    photo_folder(tmp_path / "clean", 4)
    for number in range(4):
        image, name = patched(crop(number)), f"{'real' if number else 'absent'}/{number}.png"
        write_png(tmp_path / "patched" / name, image.picture if number else crop(number))
        write_png(tmp_path / "masks" / name, image.mask)
    folders = [f"--{name}={tmp_path / name}" for name in ("clean", "patched", "masks")]
    rows = map(json.loads, run("evaluate", *folders, "--format", "jsonl").stdout.splitlines())
    found = {(row["metric"], row["group"]): row["value"] for row in rows}
    assert [found["recall", group] for group in ("all", "real", "absent")] == [0.75, 1, 0]
    assert (found["false_alarms", "all"], found["auroc", "real"], found["located", "real"]) == (0, 1, 1)
    assert found["mask_iou", "real"] > 0.8
    (tmp_path / "masks/real/1.png").unlink()
    with pytest.raises(UnpatchError, match="has no mask"):
        evaluate(tmp_path / "clean", tmp_path / "patched", tmp_path / "masks")


def test_evaluation_takes_a_users_own_detector(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_scorer.py").write_text(
        "class Bright:\n def score(self, pictures):\n  return [picture.mean() - 100 for picture in pictures]"
    )
    for name, level in {"clean/a": 10, "clean/b": 110, "patched/a": 120, "patched/b": 200}.items():
        write_png(tmp_path / f"{name}.png", np.full((8, 8, 3), level, np.uint8))
    result = run(
        "evaluate", "--clean", "clean", "--patched", "patched", "--model", "own_scorer:Bright", "--format", "jsonl"
    )
    assert {row["metric"]: row["value"] for row in records(result)} == {"false_alarms": 0.5, "recall": 1, "auroc": 1}
