"""What users stored with the release, written here by the release's own code."""

import csv

import pytest
from samples import crop, files_under, patch_folder, patched, photo_folder, records, run

from unpatch import Scanner
from unpatch.media import write_png
from unpatch.threats import SavedDataset


@pytest.fixture
def photos(tmp_path):
    write_png(tmp_path / "photos/patched.png", patched(crop(9)).picture)
    return photo_folder(tmp_path / "photos", 6)


@pytest.mark.parametrize("name", ["default", "fast"])
def test_a_version_1_detector_gives_the_verdicts_that_it_gave(release, run_release, photos, name):
    call = ("scan", photos, "--format", "jsonl", "--model", release / f"unpatch/weights/{name}.onnx")
    then, now = records(run_release(*call)), records(run(*call))
    assert [row["patched"] for row in now] == [row["patched"] for row in then] == [False] * 6 + [True]
    assert now[-1] == then[-1]


def test_a_detector_that_the_release_calibrated_opens_and_calibrates_again(run_release, photos, tmp_path):
    run_release("calibrate", photos, "--false-alarm-rate", 0.3, "--out", tmp_path / "old.onnx")
    old = Scanner(tmp_path / "old.onnx")
    assert (old.info.false_alarm_rate, len(old.info.calibration)) == (0.3, 7)
    call = ("calibrate", photos, "--false-alarm-rate", 0.5, "--model", old.path, "--out", tmp_path / "new.onnx")
    assert run(*call).exit_code == 0
    assert Scanner(tmp_path / "new.onnx").scan(patched().picture) == old.scan(patched().picture)


def test_a_version_1_journal_resumes_but_vouches_for_nothing(run_release, photos, tmp_path):
    pictures = [crop(0), patched(crop(1)).picture]
    (photos / "two.ppm").write_bytes(b"".join(b"P6 224 224 255\n" + picture.tobytes() for picture in pictures))
    call = ("scan", photos, "--format", "jsonl", "--journal", tmp_path / "journal")
    assert not records(run_release(*call))[-1]["patched"]
    assert records(run(*call)) == records(run(*call[:-2]))
    assert records(run(*call))[-1]["patched"]


def test_a_version_1_dataset_opens_and_resumes_to_the_same_bytes(run_release, photos, tmp_path):
    out = tmp_path / "dataset"
    call = ("dataset", photos, "--patches", patch_folder(tmp_path / "own"), "--clean", 3, "--patched", 3, "--out", out)
    assert run_release(*call).returncode == 0
    written = files_under(out)
    with (out / "manifest.csv").open() as manifest:
        rows = list(csv.DictReader(manifest))
    assert len(SavedDataset(out).samples) == len(rows)
    for name in ("manifest.csv", rows[-1]["file"]):
        (out / name).unlink()
    assert run(*call).exit_code == 0
    assert files_under(out) == written


def test_a_version_1_audit_resumes_to_the_same_results(run_release, photos, tmp_path):
    options = ("--patches", patch_folder(tmp_path / "own"), "--condition", "patch", "--no-defence", "--limit", 3)
    call = ("audit", "resnet18.tv_in1k", "--images", photos, *options, "--out", tmp_path / "audit")
    assert run_release(*call).returncode == 0
    results = (tmp_path / "audit/results.csv").read_bytes()
    (tmp_path / "audit/results.csv").unlink()
    assert run(*call).exit_code == 0
    assert (tmp_path / "audit/results.csv").read_bytes() == results
