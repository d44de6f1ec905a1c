import json
import socket
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from samples import crop, patched, run
from videos import sound_packets, write_video

from unpatch.media.video import read_video
from unpatch.metrics import iou
from unpatch.scanning import Finding, Region, Scanned, find_events, scan_files, scan_stream
from unpatch.scanning.tally import VideoTally

CLEAN, PATCHED = crop(1)[:160], patched(crop(1)[:160])
TIMES = [0, 40, 80, 200, 240, 500, 540, 580, 900, 940]
FRAMES = [CLEAN] * 3 + [PATCHED.picture] * 4 + [CLEAN] * 3
MOVING = [np.roll(CLEAN, 3 * shift, 1) for shift in range(75)]


def alarm(frame, left=0):
    return Finding(True, 0.9, 999, 999, (Region((left, 0, left + 50, 50), 0.9),), frame, frame / 25)


def test_events_follow_a_variable_frame_rate(tmp_path):
    video = write_video(tmp_path / "a:b.mp4", FRAMES, TIMES)
    result = run("scan", video, "--format", "jsonl", "--events", tmp_path / "e.jsonl", "--report", tmp_path / "r.html")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["frame"], round(row["time"] * 1000)) for row in rows] == list(enumerate(TIMES))
    event = json.loads((tmp_path / "e.jsonl").read_text())
    assert (result.exit_code, event["start"], event["end"], event["frames"]) == (1, 0.2, 0.54, 4)
    assert "Patch from 0.20 s to 0.54 s" in (tmp_path / "r.html").read_text()


def test_one_odd_frame_is_no_event(tmp_path):
    result = run("scan", write_video(tmp_path / "a.mp4", [CLEAN] * 4 + [PATCHED.picture] + [CLEAN] * 4))
    assert (result.exit_code, result.stdout.splitlines()[1].split()[0]) == (0, "clean")


def test_alarms_join_across_short_gaps_but_not_across_the_picture():
    events = find_events([*map(alarm, (0, 1, 9, 60, 61, 62)), alarm(200), alarm(201, 400), alarm(202, 800)])
    assert [(event.first_frame, event.last_frame) for event in events] == [(0, 9), (60, 62)]


def test_an_hours_timeline_stays_small_and_keeps_its_peak():
    video = VideoTally("a.mp4")
    for frame in range(90_000):
        video.add(
            Scanned("a.mp4", alarm(frame) if frame == 54_321 else Finding(False, 0.1, 9, 9, (), frame, frame / 25))
        )
    assert len(video.timeline) <= 1024
    assert max(video.timeline, key=lambda point: point[1]) == (54_321 / 25, 0.9)
    assert not video.tracker.events


def test_any_iterator_of_frames_scans(scanner):
    [event] = find_events(scan_stream(scanner, iter(FRAMES), rate=10))
    assert (event.start, event.end) == (0.3, 0.6)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotation_metadata_is_respected(scanner, tmp_path, turns):
    video = write_video(tmp_path / "a.mp4", [np.rot90(PATCHED.picture, -turns)], rotation=90 * turns)
    [record] = scan_files(scanner, [video])
    assert iou(record.finding.mask, PATCHED.mask) > 0.75


@pytest.mark.parametrize(("source", "output"), [("a.mp4", "a.mp4"), ("a.mov", "a.mov.mkv")])
def test_a_cleaned_video_keeps_its_sound_timing_and_colours(scanner, tmp_path, source, output):
    video = write_video(tmp_path / source, FRAMES, TIMES, sound=True)
    for _same_call_again in range(2):
        assert run("clean", video, "--out", tmp_path / "out").exit_code == 0
    frames = list(read_video(tmp_path / "out" / output))
    assert [round(frame.time * 1000) for frame in frames] == TIMES
    assert not any(scanner.scan(frame.picture).patched for frame in frames)
    assert np.abs(frames[0].picture.mean((0, 1)) - CLEAN.mean((0, 1))).max() < 4
    assert sound_packets(tmp_path / "out" / output) == sound_packets(video)


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"})])
def test_a_truncated_video_is_an_error_after_the_frames_that_remain(scanner, tmp_path, name, options):
    video = write_video(tmp_path / name, MOVING, options=options)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    *frames, last = scan_files(scanner, [video])
    assert len(frames) > 3
    assert "damaged" in last.error or "cut short" in last.error
    assert run("clean", video, "--out", tmp_path / "out").exit_code == 2
    [kept] = (tmp_path / "out").iterdir()
    assert (".incomplete." in kept.name, len(list(read_video(kept)))) == (True, len(frames))


@contextmanager
def serving(content, share):
    """An HTTP server on loopback that promises the whole video and sends a share of it."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            with server.accept()[0] as connection:
                connection.recv(9999)
                header = f"HTTP/1.1 200 OK\r\nContent-Length: {len(content)}\r\n\r\n".encode()
                connection.sendall(header + content[: int(len(content) * share)])

        threading.Thread(target=answer, daemon=True).start()
        yield f"http://user:secret@127.0.0.1:{server.getsockname()[1]}/camera"


@pytest.mark.parametrize(("share", "status"), [(1, 0), (0.5, 2)])
def test_a_stream_scans_and_a_dropped_one_keeps_its_results(tmp_path, share, status):
    with serving(write_video(tmp_path / "a.ts", MOVING).read_bytes(), share) as url:
        result = run("scan", url, "--format", "jsonl")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.exit_code, "error" in rows[-1], len(rows) == 75) == (status, share < 1, share == 1)
    assert rows[3]["frame"] == 3
    assert "secret" not in result.output


def test_metadata_that_is_not_utf8_does_not_stop_a_scan(tmp_path):
    video = write_video(tmp_path / "a.mp4", [CLEAN] * 3)
    content = video.read_bytes()
    assert b"Lavf" in content
    video.write_bytes(content.replace(b"Lavf", b"Caf\xe9"))
    assert len(list(read_video(video))) == 3
