import numpy as np
import pytest
import supervision
from samples import crop, encoded, patched, records, run
from videos import sound_packets, write_video

from unpatch import UnpatchError
from unpatch.integrations.supervision import to_detections
from unpatch.media import read_picture
from unpatch.media.video import read_video

TWO = patched(patched(crop(1), (20, 30, 80, 90)).picture, (140, 130, 210, 200))


def yellow(picture):
    return np.abs(picture.astype(int) - (255, 225, 0)).max(axis=2) < 50


def test_a_finding_is_drawn_and_cropped_and_spares_its_picture(scanner):
    original = TWO.picture.copy()
    finding = scanner.scan(TWO.picture)
    drawn = finding.draw(TWO.picture)
    assert yellow(drawn)[196:205, 150:200].any(axis=0).all()
    assert np.array_equal(drawn[150:, :100], original[150:, :100])
    for region, cut in zip(finding.regions, finding.crops(encoded(original)), strict=True):
        left, top, right, bottom = region.box
        assert np.array_equal(cut, original[top:bottom, left:right])
    assert np.array_equal(TWO.picture, original)
    with pytest.raises(UnpatchError, match="another picture"):
        finding.draw(crop(1, 100))


def test_supervision_takes_findings(scanner):
    finding = scanner.scan(TWO.picture)
    detections = to_detections(finding)
    assert detections.xyxy.tolist() == [list(region.box) for region in finding.regions]
    assert np.array_equal(detections.mask.any(axis=0), finding.mask)
    assert not detections.mask.all(axis=0).any()
    labelled = supervision.LabelAnnotator().annotate(TWO.picture.copy(), detections)
    assert not np.array_equal(labelled, TWO.picture)
    assert len(to_detections(scanner.scan(crop(1)))) == 0


def test_an_annotated_video_outlines_its_patched_frames_and_keeps_its_sound(tmp_path):
    video = write_video(tmp_path / "a.mp4", [crop(1)] * 3 + [TWO.picture] * 3, sound="aac")
    result = run("annotate", video, "--out", tmp_path / "out")
    frames = [frame.picture for frame in read_video(tmp_path / "out/a.mp4")]
    assert (result.exit_code, result.stdout.split()[0]) == (0, "outlined")
    assert [yellow(frame)[190:210, 140:210].sum() > 60 for frame in frames] == [False] * 3 + [True] * 3
    assert sound_packets(tmp_path / "out/a.mp4") == sound_packets(video)


def test_a_picture_comes_through_standard_input(scanner, tmp_path):
    result = run("scan", "-", "--format", "jsonl", "--masks", tmp_path, input=encoded(TWO.picture))
    assert (result.exit_code, records(result)) == (1, [{"source": "-", **scanner.scan(TWO.picture).to_dict()}])
    assert np.array_equal(read_picture(tmp_path / "stdin.png")[..., 0] > 0, scanner.scan(TWO.picture).mask)
    assert records(run("scan", "-", "--format", "jsonl", input=b"")) == [{"source": "-", "error": "the file is empty"}]
    cleaned = run("clean", "-", "--out", "-", input=encoded(TWO.picture)).stdout_bytes
    assert np.array_equal(read_picture(cleaned), scanner.clean(TWO.picture))
    jpeg = encoded(crop(1), "JPEG")
    assert run("clean", "-", "--out", "-", input=jpeg).stdout_bytes == jpeg
    run("clean", "-", "--out", tmp_path, input=jpeg)
    assert (tmp_path / "stdin.jpg").read_bytes() == jpeg


def test_the_version_is_printed():
    result = run("--version")
    assert (result.exit_code, result.stdout[:10]) == (0, "unpatch 0.")
