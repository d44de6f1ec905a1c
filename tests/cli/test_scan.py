import csv
import io
import subprocess
import sys

import pytest
from samples import crop, files_under, patched, photo_folder, records, run

from unpatch import Scanner
from unpatch.media import read_picture, write_png
from unpatch.metrics import iou


def test_the_exit_status_says_clean_then_found_then_failed(tmp_path):
    write_png(tmp_path / "c.png", crop(0))
    assert run("scan", tmp_path).exit_code == 0
    write_png(tmp_path / "b.png", patched().picture)
    assert run("scan", tmp_path).exit_code == 1
    (tmp_path / "a.png").write_bytes(b"")
    result = run("scan", tmp_path, tmp_path / "missing.jpg", "--format", "jsonl")
    empty, found, clean, missing = records(result)
    assert result.exit_code == 2
    assert empty == {"source": str(tmp_path / "a.png"), "error": "the file is empty"}
    assert list(found) == ["source", "patched", "score", "width", "height", "regions"]
    assert (list(found["regions"][0]), clean["patched"]) == (["box", "score"], False)
    assert "No such file" in missing["error"]


@pytest.mark.parametrize("options", [["--format", "xml"], ["--model", "none.onnx"], ["--report", "000.png"]])
def test_a_wrong_call_exits_with_2_and_prints_no_result(tmp_path, options):
    result = run("scan", photo_folder(tmp_path, 1), *options)
    assert (result.exit_code, result.stdout) == (2, "")


def test_names_stay_text_everywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["<script>.png", "=1+1.png", "[red]x.png", "a\x1b[2J\nb.png", "bad\udcff.png"]
    for name in names:
        write_png(tmp_path / name, patched(crop(0)).picture)
    table = run("scan", ".", "--report", "report.html").stdout
    assert "[red]x.png" in table
    assert "\x1b" not in table
    assert len(table.splitlines()) == 6
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;.png" in page
    assert "<script>.png" not in page
    assert list(csv.DictReader(io.StringIO(run("scan", ".", "--format", "csv").stdout)))[1]["source"] == "'=1+1.png"
    assert [row["source"] for row in records(run("scan", ".", "--format", "jsonl"))] == names


def test_masks_mirror_the_folders_and_the_report_puts_the_most_suspect_first(tmp_path):
    images = {name: patched(crop(number)) for number, name in enumerate(("a/x.png", "b/x.png", "b/y.png"))}
    for name, image in images.items():
        write_png(tmp_path / "in" / name, image.picture)
    result = run(
        "scan", tmp_path / "in", "--masks", tmp_path / "masks", "--report", tmp_path / "r.html", "--format", "jsonl"
    )
    for name, image in images.items():
        assert iou(read_picture(tmp_path / "masks" / name)[..., 0] > 0, image.mask) > 0.75
    page = (tmp_path / "r.html").read_text()
    scores = [row["score"] for row in sorted(records(result), key=lambda row: page.index(row["source"]))]
    assert scores == sorted(scores, reverse=True)
    assert page.count('src="data:image/jpeg') == page.count("src=") == 6


def test_a_journal_spares_clean_files_and_notices_changed_ones(tmp_path, monkeypatch):
    photos = photo_folder(tmp_path / "photos", 5)
    call = ("scan", photos, "--format", "jsonl", "--journal", tmp_path / "journal")
    first, scanned, scan = run(*call), [], Scanner.scan_batch
    monkeypatch.setattr(Scanner, "scan_batch", lambda *arguments: scanned.append(1) or scan(*arguments))
    assert (run(*call).stdout, scanned) == (first.stdout, [])
    write_png(photos / "002.png", patched(crop(2)).picture)
    assert [row["patched"] for row in records(run(*call))] == [False, False, True, False, False]
    assert len(scanned) == 1
    assert "other settings" in run(*call, "--false-alarm-rate", 0.1).stderr
    before = files_under(photos)
    assert run("scan", photos, "--journal", photos / "000.png").exit_code == 2
    assert files_under(photos) == before


def test_the_demo_finds_and_cleans_exactly_its_patched_pictures(tmp_path):
    result = run("demo", "--out", tmp_path)
    _, *lines = result.stdout.partition("\n\n")[0].splitlines()
    assert (result.exit_code, len(lines)) == (0, 6)
    assert (result.stdout.count("filled 1"), run("scan", tmp_path / "cleaned").exit_code) == (3, 0)
    assert all(line.startswith("PATCH") == ("-patch" in line.rpartition("/")[2]) for line in lines)
    assert "Patches found in 3 of 6" in (tmp_path / "report.html").read_text()


def test_a_missing_extra_gets_one_line_that_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from unpatch.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", code, "train", tmp_path, "--out", "d.onnx"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("\n"), "[lab]" in result.stderr) == (2, 1, True)
