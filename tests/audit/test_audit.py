import csv
import json

import numpy as np
import pytest
import torch
from samples import PATCH, crop, patch_folder, photo, photo_folder, run

from unpatch import UnpatchError
from unpatch.audit import audit
from unpatch.audit.conditions import make_conditions
from unpatch.media import resize, write_png
from unpatch.models.object_detectors import Detections, ObjectDetector
from unpatch.threats import Patch
from unpatch.threats.pasting import as_rgba

PATCHES = [Patch(f"p{number}", as_rgba(resize(PATCH, 50, 50)), target=1) for number in range(2)]


def alarmist(pixels):
    """Says class 1 when some part of the picture is very rough."""
    roughness = torch.nn.functional.avg_pool2d(pixels.diff(dim=3).abs().mean(1, keepdim=True), 24, 4).amax((1, 2, 3))
    return torch.stack([torch.full_like(roughness, 0.08), roughness], 1).numpy() * 50


@pytest.fixture
def photos(tmp_path):
    for number in range(4):
        write_png(tmp_path / "photos/0" / f"{number}.png", resize(crop(number, 40), 224, 224))
    return tmp_path / "photos"


def test_the_defence_wins_back_what_patch_and_noise_take(photos, tmp_path):
    result = audit(alarmist, photos, tmp_path / "out", patches=PATCHES)
    assert result.labelled
    for condition in ("patch", "gaussian", "gaussian+patch", "patch+gaussian"):
        assert [result.row(condition, defence).value for defence in ("none", "unpatch")] == [0, 1]
    assert result.row("patch", metric="attack_success").value == result.row("clean").value == 1
    assert result.row("gaussian", metric="attack_success") is None
    assert [rows[0].n for rows in result.by_patch.values()] == [2, 2]
    assert len(result.examples.examples) == 8


def test_an_audit_resumes_and_refuses_other_settings_or_models(photos, tmp_path):
    calls = []

    def model(pixels):
        calls.append(len(pixels))
        return alarmist(pixels) * (-1 if calls[0] == "other" else 1)

    def once(**changes):
        options = {"patches": PATCHES, "conditions": ["patch"], "every_patch": True, "defence": False, "labels": False}
        return audit(model, photos, tmp_path / "out", **options | changes)

    first, calls_at_first = once(), len(calls)
    assert (once().rows, len(calls) - calls_at_first) == (first.rows, 2)  # The shape check, and the first photo.
    assert "own clean predictions" in first.verdict()[-1]
    with pytest.raises(UnpatchError, match="other settings"):
        once(seed=1)
    calls[0] = "other"
    with pytest.raises(UnpatchError, match="another model"):
        once()


def test_conditions_apply_in_the_order_named():
    _, before, after, printed = make_conditions(["impulse+patch", "patch+impulse", "printed"], [5])
    grey, green = np.full((224, 224, 3), 99, np.uint8), Patch("p", np.full((50, 50, 4), (9, 200, 9, 255), np.uint8))
    intact = [(each.apply(grey, "a", green, 0) == (9, 200, 9)).all(2).sum() for each in (before, after, printed)]
    assert intact == pytest.approx([2500, 2500 * 0.73**3, 0], abs=90)
    assert [each.name for each in make_conditions(["patch", "shot"], [1, 3])] == ["clean", "patch", "shot@1", "shot@3"]


def test_the_command_writes_tidy_results_and_fails_under_a_bar(tmp_path):
    write_png(tmp_path / "photos/espresso/<b>.png", photo())
    call = (
        "audit",
        "resnet18",
        "--images",
        tmp_path / "photos",
        "--patches",
        patch_folder(tmp_path / "patches"),
        "--no-defence",
    )
    assert run(*call, "--out", tmp_path / "a", "--condition", "clean", "--fail-under", 0.9).exit_code == 0
    assert (
        run(*call, "--out", tmp_path / "b", "--condition", "impulse", "--severity", 5, "--fail-under", 0.9).exit_code
        == 1
    )
    with (tmp_path / "b/results.csv").open() as table:
        header, clean, noisy = csv.reader(table)
    assert header == ["model", "condition", "defence", "metric", "value", "low", "high", "n"]
    assert (clean[:5], noisy[4]) == (["resnet18", "clean", "none", "accuracy", "1.0"], "0.0")
    page = (tmp_path / "b/report.html").read_text()
    assert "&lt;b&gt;.png" in page
    assert page.index("100.0% when clean") < page.index("<img")


def test_a_label_that_the_model_lacks_stops_the_audit_before_any_work(photos, tmp_path):
    photo_folder(photos / "7", 1)
    with pytest.raises(UnpatchError, match="no class '7'"):
        audit(alarmist, photos, tmp_path / "out", patches=PATCHES)
    assert not (tmp_path / "out").exists()


def test_an_object_detector_is_scored_by_category_name(photos, tmp_path):
    class SeesOneCup(ObjectDetector):
        def detect(self, picture):
            count = int(alarmist(torch.tensor(picture).permute(2, 0, 1)[None] / 255).argmax() == 0)
            return Detections(np.array([[10.0, 20, 60, 90]])[:count], np.array([0.9])[:count], np.array([0])[:count])

    images = [{"id": 100 + number, "file_name": f"{number}.png"} for number in range(4)]
    boxes = [{"image_id": image["id"], "category_id": 47, "bbox": [10, 20, 50, 70]} for image in images]
    (labels := tmp_path / "coco.json").write_text(
        json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 47, "name": "cup"}]})
    )
    model = SeesOneCup("cups", None, {0: "cup"})
    result = audit(model, photos, tmp_path / "out", labels=labels, patches=PATCHES, conditions=["patch"])
    assert [(row.metric, row.value) for row in result.rows] == [("map", 1), ("map", 1), ("map", 0), ("map", 1)]
