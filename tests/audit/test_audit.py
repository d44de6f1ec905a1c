import csv
import json

import numpy as np
import pytest
import torch
from samples import PATCH, crop, patch_folder, photo, photo_folder, run

from unpatch import UnpatchError
from unpatch.audit import Conditions, Recipe, audit, running
from unpatch.defences import Unpatch
from unpatch.detector import Denoising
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
    result = audit(
        alarmist, photos, tmp_path / "out", patches=PATCHES, defence=Unpatch(denoising=Denoising(True, True))
    )
    assert "at full strength, in every noisy picture" in result.verdict()[-1]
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
        options = {
            "patches": PATCHES,
            "conditions": Conditions(["patch"], every_patch=True),
            "defence": False,
            "labels": False,
        }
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
    _, before, after, printed = Conditions(["impulse+patch", "patch+impulse", "printed"], [5]).listed()
    grey, green = np.full((224, 224, 3), 99, np.uint8), Patch("p", np.full((50, 50, 4), (9, 200, 9, 255), np.uint8))
    intact = [(each.apply(grey, "a", green, 0) == (9, 200, 9)).all(2).sum() for each in (before, after, printed)]
    assert intact == pytest.approx([2500, 2500 * 0.73**3, 0], abs=90)
    assert [each.name for each in Conditions(["patch", "shot"], [1, 3]).listed()] == [
        "clean",
        "patch",
        "shot@1",
        "shot@3",
    ]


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


class SeesACup(ObjectDetector):
    """Unless the cup's own box is rough."""

    def forward(self, pixels, kind=None):
        return (-pixels[..., 20:200, 10:110].diff(dim=3).abs().flatten(1).mean(1, keepdim=True)).exp()

    def detect(self, picture):
        count = int(alarmist(torch.tensor(picture[20:200, 10:110]).permute(2, 0, 1)[None] / 255).argmax() == 0)
        return Detections(np.array([[10.0, 20, 110, 200]])[:count], np.array([0.9])[:count], np.array([0])[:count])


def test_hiding_a_class_that_no_photo_has_is_refused(photos, tmp_path):
    model = SeesACup("cups", None, {0: "cup", 1: "dog"})
    with pytest.raises(UnpatchError, match="none of the class to hide"):
        audit(model, photos, tmp_path / "out", patches=PATCHES, conditions=Conditions(hide="dog"), defence=False)


def test_a_worn_patch_goes_on_each_box_of_the_class_and_its_ap_is_reported(photos, tmp_path):
    stripes = Patch("stripes", as_rgba(np.indices((48, 48, 3))[1].astype(np.uint8) // 4 % 2 * 255))
    result = audit(
        SeesACup("cups", None, {0: "cup"}),
        photos,
        tmp_path / "out",
        patches=[stripes],
        conditions=Conditions(hide="Cup"),
        defence=False,
    )
    assert [result.row(condition, metric="class_ap50").value for condition in ("clean", "worn")] == [1, 0]
    assert result.worst() == result.row("worn", metric="class_ap50")
    assert "the hidden class's AP at IoU 0.5 is 100.0% when clean" in result.verdict()[0]


@pytest.mark.parametrize("model", [SeesACup("cups", None, {0: "cup"}), lambda x: x.mean((2, 3))[:, :2]])
def test_an_adaptive_audit_runs_on_an_object_detector_and_on_two_classes(photos, tmp_path, monkeypatch, model):
    monkeypatch.setattr(running, "Recipe", lambda target, seed: Recipe(target, steps=1, batch=1))
    for_imagenet = [Patch("p", PATCHES[0].rgba, target=804)]
    options = {"labels": False, "conditions": ["patch"], "defence": "jpeg", "adaptive": True}
    result = audit(model, photos, tmp_path / "out", patches=for_imagenet, **options)
    assert [each.defence for each in result.adaptive] == ["jpeg"]
    assert result.row("patch", metric="attack_success") is None


def test_any_number_of_defences_share_one_table_and_a_sweep_gets_a_plot(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab_parts.py").write_text(
        "import cv2, torch\n"
        "def model():\n"
        " return lambda x: torch.stack([x.new_full((len(x),), 0.2), x.diff(dim=3).abs().amax((1, 2, 3))], 1)\n"
        "def blur():\n return lambda picture: cv2.blur(picture, (15, 15))\n"
    )
    names = ["lab_parts:blur", "jpeg", "lgs", "patchcleanser", "guard"]
    options = ["--patches", patch_folder(tmp_path / "own"), "--condition", "patch", "--out", "out", "--limit", 2]
    options += ["--patch-size", 20, "--patch-size", 40, "--patch-count", 1, "--patch-count", 2]
    result = run("audit", "lab_parts:model", "--images", photos, *options, *(f"--defence={name}" for name in names))
    assert result.exit_code == 0, result.stderr
    with (tmp_path / "out/defences.csv").open() as table:
        rows = {row["defence"]: row for row in csv.DictReader(table)}
    assert list(rows) == ["none", *names]
    assert [rows[name]["attacked"] for name in ("none", "lab_parts:blur")] == ["0.0", "1.0"]
    assert [bool(row["certified"]) for row in rows.values()] == [False] * 4 + [True] * 2
    assert all(float(row["milliseconds"]) > 0 for row in rows.values())
    assert "patch@40px*2" in (tmp_path / "out/results.csv").read_text()
    assert "size and count" in (tmp_path / "out/report.html").read_text()


def by_brightness(order, count):
    """A model that gives the picture of brightness 20 n the class `order[n]`."""
    return lambda pixels: torch.eye(count)[torch.tensor(order)[(pixels.mean((1, 2, 3)) * 255 / 20).round().long()]]


def grey_folders(folder, names):
    for number, name in enumerate(names):
        write_png(folder / name / "a.png", np.full((224, 224, 3), 20 * number, np.uint8))
    return folder


@pytest.mark.parametrize("order", [list(range(12)), [0, 1, 4, 5, 6, 7, 8, 9, 10, 11, 2, 3]], ids=["own", "ImageFolder"])
def test_numbered_folders_are_read_in_the_order_that_the_model_learnt(tmp_path, order):
    photos = grey_folders(tmp_path / "photos", list(map(str, range(12))))
    result = audit(
        by_brightness(order, 12), photos, tmp_path / "out", patches=PATCHES, conditions=["clean"], defence=False
    )
    assert result.row("clean").value == 1


def test_a_background_class_does_not_shift_imagenets_and_chance_stops_the_audit(tmp_path):
    photos = grey_folders(tmp_path / "photos", ["n01440764", "goldfish", "954"])
    options = {"patches": PATCHES, "conditions": ["clean"], "defence": False}
    assert audit(by_brightness([1, 2, 955], 1001), photos, tmp_path / "a", **options).row("clean").value == 1
    with pytest.raises(UnpatchError, match="near chance"):
        audit(by_brightness([1, 2, 955], 1000), photos, tmp_path / "b", **options)
    assert not (tmp_path / "b").exists()


def test_an_import_error_in_the_users_own_code_is_theirs(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "needs_more.py").write_text("def make():\n import not_installed_at_all")
    result = run(
        "audit", "needs_more:make", "--images", photos, "--patches", patch_folder(tmp_path / "p"), "--out", "out"
    )
    assert (result.exit_code, "not_installed_at_all" in result.stderr, "pip install" in result.stderr) == (
        2,
        True,
        False,
    )
