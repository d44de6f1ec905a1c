import json
import subprocess
import sys

import numpy as np
import pytest
from samples import POSTER, crop, patched, photo_folder, poster_view, run
from videos import write_video

from unpatch import RecallLossError, Scanner, UnpatchError, calibrate, teach
from unpatch.media import write_png
from unpatch.scanning.marks import marked_pictures, read_marks
from unpatch.scanning.recall_check import known_patches
from unpatch.threats import Placement, paste, photograph

MARK = {"source": "a.png", "width": 224, "height": 224, "box": [60, 40, 130, 110], "mark": "harmless"}


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    """Taught where PyTorch cannot be imported."""
    folder = tmp_path_factory.mktemp("lesson")
    for number in range(4):
        write_png(folder / f"posters/{number}.png", poster_view(number).picture)
    code = "import sys; sys.modules['torch'] = None; from unpatch.cli import main; main()"
    call = [sys.executable, "-c", code, "teach", folder / "posters", "--out", folder / "mine.onnx"]
    done = subprocess.run(call, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Scanner(folder / "mine.onnx", threads=1), done.stdout


def test_a_taught_poster_raises_no_alarm_in_other_views(scanner, lesson):
    taught, printed = lesson
    views = [photograph(poster_view(number).picture, number) for number in range(10, 20)]
    assert sum(scanner.scan(view).patched for view in views) >= 9
    assert sum(taught.scan(view).patched for view in views) <= 1
    assert "flagged: 4 of 4 before, 0 after" in printed
    assert "Known patches found: " in printed


@pytest.mark.parametrize("shift", [0, 40, 85, 110])
def test_a_patch_on_or_beside_a_taught_poster_is_still_found(lesson, shift):
    poster = poster_view(20)
    y, x = np.argwhere(poster.mask).mean(axis=0)
    both = patched(poster.picture, (x + shift - 26, y - 26, x + shift + 26, y + 26))
    assert lesson[0].scan(both.picture).mask[both.mask].mean() > 0.5


def test_a_second_lesson_keeps_the_first(lesson, tmp_path):
    other = paste(crop(1), known_patches()[1], Placement.at((100, 100), 90)).picture  # Even ones set the radius.
    write_png(tmp_path / "other.png", other)
    assert lesson[0].scan(other).patched
    teach(tmp_path / "other.png", tmp_path / "both.onnx", lesson[0].path, accept_loss=True)
    assert not any(Scanner(tmp_path / "both.onnx").scan(each).patched for each in (other, poster_view(0).picture))


def test_teaching_away_the_very_patches_to_be_found_is_refused(tmp_path):
    write_png(tmp_path / "posters/a.png", poster_view(0).picture)
    write_png(tmp_path / "patches/a.png", POSTER)
    result = run("teach", tmp_path / "posters", "--patches", tmp_path / "patches", "--out", tmp_path / "d.onnx")
    assert (result.exit_code, "--accept-loss" in result.stderr, (tmp_path / "d.onnx").exists()) == (2, True, False)


def test_calibrating_on_posters_is_refused_unless_the_loss_is_accepted(tmp_path):
    for number in range(4):
        write_png(tmp_path / f"in/{number}.png", patched(crop(number)).picture)
    with pytest.raises(RecallLossError, match="before"):
        calibrate(tmp_path / "in", 0.2, tmp_path / "d.onnx")
    assert not (tmp_path / "d.onnx").exists()
    result = run("calibrate", tmp_path / "in", "--false-alarm-rate", 0.2, "--out", tmp_path / "d.onnx", "--accept-loss")
    check = Scanner(tmp_path / "d.onnx").info.provenance["recall_check"]
    assert f"{check['before']} of 60 before, {check['after']} after" in result.stdout


def test_pictures_without_an_alarm_and_a_detector_that_cannot_learn_are_refused(release, tmp_path):
    write_png(tmp_path / "flat.png", np.zeros((224, 224, 3), np.uint8))
    with pytest.raises(UnpatchError, match="nothing to teach"):
        teach(tmp_path, tmp_path / "d.onnx")
    with pytest.raises(UnpatchError, match="no verifier that can be taught"):
        teach(photo_folder(tmp_path, 1), tmp_path / "d.onnx", release / "unpatch/weights/default.onnx")


def test_marks_find_their_frames_beside_their_file(tmp_path):
    write_video(tmp_path / "a.mp4", [np.full((224, 224, 3), 40 * number, np.uint8) for number in range(5)])
    marks = [
        MARK | {"source": "a.mp4", "frame": frame, "mark": kind} for frame, kind in ((3, "patch"), (1, "Harmless"))
    ]
    (tmp_path / "marks.json").write_text(json.dumps({"format_version": 1, "marks": marks}), "utf-16")
    first, second = marked_pictures(read_marks(tmp_path / "marks.json"))
    assert [round(each.picture.mean() / 40) for each in (first, second)] == [1, 3]
    assert (first.harmless, first.patches, second.patches) == ([(60, 40, 130, 110)], [], [(60, 40, 130, 110)])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"source": "b.png"}, "is not there"),
        ({"source": "rtsp://127.0.0.1"}, "cannot be read again"),
        ({"mark": "maybe"}, "must say patch or harmless"),
        ({"box": [0, 0, 300, 10]}, "does not lie within"),
        ({"box": None}, "malformed"),
        ({"width": 448}, "another size"),
        ({"frame": 2}, "lacks a frame"),
    ],
)
def test_a_faulty_mark_is_refused_with_the_cause(tmp_path, change, cause):
    write_png(tmp_path / "a.png", crop(0))
    (tmp_path / "marks.json").write_text(json.dumps({"format_version": 1, "marks": [MARK | change]}))
    with pytest.raises(UnpatchError, match=cause):
        list(marked_pictures(read_marks(tmp_path / "marks.json")))
