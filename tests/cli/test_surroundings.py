"""Odd files, little memory, forks and containers."""

import os
import subprocess
import sys

import pytest
from samples import crop, encoded, files_under, patched, photo_folder, records, run

from unpatch import OutOfMemoryError
from unpatch.media import write_png
from unpatch.media.pages import Page

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="pipes, forks and control groups are Linux's")


@pytest.mark.parametrize("name", ["pipe.png", "pipe.mp4"])
def test_a_named_pipe_is_one_error_and_the_rest_goes_on(tmp_path, name):
    for pipe in (name, "unnamed"):
        os.mkfifo(tmp_path / pipe)
    write_png(tmp_path / "z.png", crop(0))
    pipe, picture = records(run("scan", tmp_path, "--format", "jsonl"))
    assert ("pipe" in pipe["error"], picture["patched"]) == (True, False)


def test_a_picture_without_a_suffix_is_found_in_a_folder(tmp_path):
    (tmp_path / "upload-1").write_bytes(encoded(patched().picture, "JPEG"))
    assert run("scan", tmp_path).exit_code == 1


def test_a_refused_scan_leaves_the_earlier_outputs(tmp_path):
    write_png(tmp_path / "photos/a.png", patched().picture)
    (tmp_path / "out").mkdir()
    outputs = {"--report": "r.html", "--events": "e.jsonl", "--journal": "journal"}
    call = ("scan", tmp_path / "photos", *(f"{key}={tmp_path / 'out' / name}" for key, name in outputs.items()))
    assert run(*call).exit_code == 1
    before = files_under(tmp_path / "out")
    assert "other settings" in run(*call, "--false-alarm-rate", 0.2).stderr
    assert files_under(tmp_path / "out") == before


def test_a_lack_of_memory_is_named_and_the_rest_goes_on(scanner, tmp_path, monkeypatch):
    picture = Page.picture

    def only_small(page):
        if page.stored.width > 224:
            raise MemoryError
        return picture(page)

    write_png(photo_folder(tmp_path, 1) / "0.png", patched().picture)
    monkeypatch.setattr(Page, "picture", only_small)
    large, small = records(run("scan", tmp_path, "--format", "jsonl"))
    assert ("not enough memory" in large["error"], small["patched"]) == (True, False)
    with pytest.raises(OutOfMemoryError):
        scanner.scan(tmp_path / "0.png")


def test_a_forked_child_scans_cleans_and_exits(tmp_path):
    write_png(path := tmp_path / "a.png", patched().picture)
    code = """
import faulthandler, os, signal, sys, unpatch, unpatch.threats
scanner, noisy = unpatch.Scanner(threads=2), unpatch.threats.add_noise(sys.argv[1], "gaussian")
expected = scanner.clean(noisy)
if not os.fork():
    faulthandler.register(signal.SIGALRM, chain=True)  # So that a hang says where it is.
    signal.alarm(60)
    same = (scanner.clean(noisy) == expected).all()
    del scanner
    sys.exit(0 if same else 1)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 0


def test_a_containers_quota_sets_the_threads():
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    quota = "mount -t tmpfs none /sys/fs/cgroup && echo 100000 100000 > /sys/fs/cgroup/cpu.max"
    if os.cpu_count() < 2 or subprocess.run([*private, quota], capture_output=True).returncode:
        pytest.skip("needs two cores, and a mount namespace in which to fake a quota")
    script = f'{quota} && "$0" -c "import unpatch; print(unpatch.Scanner().threads)"'
    assert subprocess.check_output([*private, script, sys.executable]).strip() == b"1"
