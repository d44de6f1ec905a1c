import json
from types import SimpleNamespace

import av
import numpy as np
import pytest
from samples import crop, patched, records, run
from videos import sound_packets, sound_samples, write_tracks, write_video

from unpatch.media import resize
from unpatch.media.video import read_video
from unpatch.metrics import iou
from unpatch.scanning import Finding, Region, Scanned, find_events, scan_files, scan_stream
from unpatch.scanning.tally import VideoTally

CLEAN, PATCHED = crop(1)[:160], patched(crop(1)[:160])
TIMES = [0, 40, 80, 200, 240, 500, 540, 580, 900, 940]
FRAMES = [CLEAN] * 3 + [PATCHED.picture] * 4 + [CLEAN] * 3
MOVING = [np.roll(CLEAN, 3 * shift, 1) for shift in range(75)]


def verdicts(result):
    return [line.split()[0] for line in result.stdout.splitlines()[1:]]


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


def test_a_lone_flagged_frame_is_shown_and_is_not_clean(tmp_path):
    video = write_video(tmp_path / "a.mp4", [CLEAN] * 4 + [PATCHED.picture] + [CLEAN] * 4)
    result = run("scan", video, "--events", tmp_path / "e.jsonl", "--report", tmp_path / "r.html")
    assert (result.exit_code, verdicts(result), "frame 4" in result.stdout) == (1, ["LONE"], True)
    assert (tmp_path / "e.jsonl").read_text() == ""
    assert "Lone flagged frame 4" in (tmp_path / "r.html").read_text()


def test_alarms_join_across_short_gaps_but_not_across_long_ones():
    events = find_events(map(alarm, (0, 1, 9, 60, 61, 62, 200, 201)))
    assert [(event.first_frame, event.last_frame) for event in events] == [(0, 9), (60, 62)]


@pytest.mark.parametrize("lefts", [(0, 130, 260, 390), (0, 400, 0, 400)], ids=["fast", "hopping"])
def test_an_event_follows_a_patch_that_moves_fast_or_hops(tmp_path, lefts):
    scene = resize(CLEAN, 480, 160)
    frames = [scene, *(patched(scene, (left, 40, left + 70, 110)).picture for left in lefts), scene]
    result = run("scan", write_video(tmp_path / "a.mp4", frames, rate=5), "--events", tmp_path / "e.jsonl")
    assert (result.exit_code, verdicts(result)) == (1, ["PATCH"])
    assert json.loads((tmp_path / "e.jsonl").read_text())["frames"] == 4


def test_two_patches_in_view_make_two_events():
    regions = (*alarm(0).regions, *alarm(0, 500).regions)
    events = find_events(Finding(True, 0.9, 999, 999, regions, frame, frame / 25) for frame in range(3))
    assert [event.box[0] for event in events] == [0, 500]


def test_one_long_held_frame_is_an_event(scanner, tmp_path):
    video = write_video(tmp_path / "a.mp4", [CLEAN, CLEAN, PATCHED.picture, CLEAN], [0, 40, 80, 5000])
    [event] = find_events(record.finding for record in scan_files(scanner, [video]))
    assert (event.start, event.end, event.frames) == pytest.approx((0.08, 5, 1))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_every_picture_track_is_scanned_and_cleaned(scanner, tmp_path, name):
    video = write_tracks(tmp_path / name, [crop(2)] * 5, FRAMES)
    result = run("scan", video, "--format", "jsonl", "--masks", tmp_path / "masks")
    flagged = [(row["track"], row["frame"]) for row in records(result) if row["patched"]]
    assert (result.exit_code, flagged) == (1, [(1, 3), (1, 4), (1, 5), (1, 6)])
    assert (tmp_path / "masks" / f"{name}.track1.000003.png").exists()
    assert "track 1" in run("scan", video).stdout
    assert run("clean", video, "--out", tmp_path / "out").exit_code == 0
    after = [record.finding for record in scan_files(scanner, [tmp_path / "out" / name])]
    assert sorted((each.track, each.height, each.patched) for each in after) == (
        [(0, 224, False)] * 5 + [(1, 160, False)] * 10
    )


def test_cover_art_counts_as_a_picture(tmp_path):
    video = write_tracks(tmp_path / "a.mp4", [CLEAN] * 4, cover=PATCHED.picture)
    result = run("scan", video)
    assert (result.exit_code, verdicts(result)) == (1, ["PATCH"])
    assert run("clean", video, "--out", tmp_path / "out").exit_code == 0
    after = run("scan", tmp_path / "out/a.mp4", "--format", "jsonl")
    assert (after.exit_code, len(records(after))) == (0, 5)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mxf", "mpeg2video"), ("a.ogv", "libvpx"), ("a.vob", "mpeg2video"), ("a.hevc", "libx265"), ("a.ts", "libx264")],
)
def test_videos_of_rarer_kinds_are_found_in_a_folder(tmp_path, name, codec):
    write_video(tmp_path / name, [PATCHED.picture] * 4, codec=codec)
    (tmp_path / "program.ts").write_text("const a = 1;")
    result = run("scan", tmp_path)
    assert (result.exit_code, verdicts(result), "passed over: 1" in result.stderr) == (1, ["PATCH"], True)


def test_an_hours_timeline_stays_small_and_keeps_its_peak():
    video = VideoTally("a.mp4")
    for frame in range(90_000):
        video.add(
            Scanned("a.mp4", alarm(frame) if frame == 54_321 else Finding(False, 0.1, 9, 9, (), frame, frame / 25))
        )
    assert len(video.tracks[None].timeline) <= 1024
    assert max(video.tracks[None].timeline, key=lambda point: point[1]) == (54_321 / 25, 0.9)
    assert (video.events, len(video.lone_frames)) == ([], 1)


def test_any_iterator_of_frames_scans(scanner):
    [event] = find_events(scan_stream(scanner, iter(FRAMES), rate=10))
    assert (event.start, event.end) == (0.3, 0.6)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_a_turned_or_mirrored_video_is_read_as_a_player_shows_it(scanner, tmp_path, turns, mirrored):
    stored = np.rot90(PATCHED.picture[:, :: -1 if mirrored else 1], -turns)
    video = write_video(
        tmp_path / "a.mp4", [stored], prepare=lambda track: track.set_display_rotation(90 * turns, hflip=mirrored)
    )
    [record] = scan_files(scanner, [video])
    assert iou(record.finding.mask, PATCHED.mask) > 0.75


def test_a_repeated_timestamp_shifts_no_later_frame(tmp_path):
    times = [0, 40, 40, 80, 120, 160]
    video = write_video(tmp_path / "a.mkv", [PATCHED.picture] * 6, times)
    assert [round(frame.time * 1000) for frame in read_video(video)] == times
    assert run("clean", video, "--out", tmp_path / "out").exit_code == 0
    assert [frame.time * 1000 for frame in read_video(tmp_path / "out/a.mkv")] == pytest.approx(times, abs=1.1)


@pytest.mark.parametrize(("name", "rate"), [("a.mjpeg", 25), ("a.avi", 10)])
def test_mjpeg_has_a_players_times(tmp_path, name, rate):
    video = write_video(tmp_path / name, MOVING[:5], codec="mjpeg", rate=rate)
    assert [frame.time for frame in read_video(video)] == pytest.approx([number / rate for number in range(5)])


def test_ycgco_colour_is_converted(tmp_path):
    to_ycgco = np.array([(1, 2, 1), (-1, 2, -1), (2, 0, -2)]) / 4
    planes = (CLEAN @ to_ycgco.T + (0, 128, 128)).round().clip(0, 255).astype(np.uint8).transpose(2, 0, 1)
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        track = container.add_stream("libx264", 25, {"qp": "0"}, width=224, height=160, pix_fmt="yuv444p")
        track.codec_context.colorspace, track.codec_context.color_range = 8, 2
        container.mux([*track.encode(av.VideoFrame.from_ndarray(planes.copy(), "yuv444p")), *track.encode()])
    [frame] = read_video(tmp_path / "a.mp4")
    assert np.abs(frame.picture.astype(int) - CLEAN).max() <= 3


@pytest.mark.parametrize(("source", "output"), [("a.mp4", "a.mp4"), ("a.mov", "a.mov.mkv")])
def test_a_cleaned_video_keeps_its_sound_timing_and_colours(scanner, tmp_path, source, output):
    video = write_video(tmp_path / source, FRAMES, TIMES, sound="aac")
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


@pytest.mark.parametrize("missing", [1, 30])
@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.avi", {}), ("a.mp4", {"movflags": "faststart"})])
def test_a_video_cut_at_a_frames_boundary_is_an_error(scanner, tmp_path, name, options, missing):
    video = write_video(tmp_path / name, [picture[:48, :48] for picture in MOVING], options=options)
    with av.open(str(video)) as container:
        last = [bytes(packet) for packet in container.demux() if packet.size][-missing - 1]
    content = video.read_bytes()
    video.write_bytes(content[: content.rindex(last) + len(last)])
    *frames, error = scan_files(scanner, [video])
    assert (len(frames), "cut short" in error.error) == (75 - missing, True)


def test_an_avi_that_was_written_to_a_pipe_is_not_cut_short(tmp_path):
    video = write_video(tmp_path / "a.avi", [CLEAN] * 3)
    with (
        av.open(str(video)) as source,
        (tmp_path / "b.avi").open("wb") as file,
        av.open(SimpleNamespace(write=file.write), "w", "avi") as pipe,
    ):
        track = pipe.add_stream_from_template(source.streams.video[0])
        for packet in filter(bytes, source.demux()):
            packet.stream = track
            pipe.mux(packet)
    assert len(list(read_video(tmp_path / "b.avi"))) == 3


def test_a_video_without_a_patch_is_copied_byte_for_byte(tmp_path):
    video = write_video(tmp_path / "a.mov", MOVING[:5], sound="aac")
    [row] = records(run("clean", video, "--out", tmp_path / "out", "--format", "jsonl"))
    assert (row["copied"], (tmp_path / "out/a.mov").read_bytes()) == (True, video.read_bytes())


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.avi", "pcm_alaw"),
        ("a.mov", "pcm_mulaw"),
        ("a.avi", "adpcm_ms"),
        ("a.mov", "adpcm_ima_qt"),
        ("a.mp4", "pcm_s16le"),
    ],
)
def test_sound_is_converted_where_it_must_be(tmp_path, name, codec):
    video = write_video(tmp_path / name, FRAMES, sound=codec)
    [row] = records(run("clean", video, "--out", tmp_path / "out", "--format", "jsonl"))
    assert (row["filled"], "converted" in row["notes"][0]) == (4, True)
    before, after = sound_samples(video), sound_samples(row["output"])
    assert (len(after), after[1000:7000].std()) == pytest.approx((len(before), before[1000:7000].std()), rel=0.1)


def test_sound_in_an_unknown_codec_is_reported_and_stops_nothing(tmp_path):
    video = write_video(tmp_path / "a.mkv", FRAMES, sound="flac")
    video.write_bytes(video.read_bytes().replace(b"A_FLAC", b"A_ODDS"))
    result = run("clean", video, "--out", tmp_path / "out")
    assert (result.exit_code, "codec is unknown" in result.stderr) == (0, True)
    assert len(list(read_video(tmp_path / "out/a.mkv"))) == len(FRAMES)


def test_a_video_whose_size_changes_keeps_its_shapes(tmp_path):
    parts = [write_video(tmp_path / "a.ts", [each] * 3).read_bytes() for each in (PATCHED.picture, crop(2)[:, :128])]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    run("clean", tmp_path / "a.ts", "--out", tmp_path / "out")
    [output] = (tmp_path / "out").iterdir()
    assert [frame.picture.shape[:2] for frame in read_video(output)] == [(160, 224)] * 3 + [(224, 128)] * 3


def test_metadata_that_is_not_utf8_does_not_stop_a_scan(tmp_path):
    video = write_video(tmp_path / "a.mp4", [CLEAN] * 3)
    content = video.read_bytes()
    assert b"Lavf" in content
    video.write_bytes(content.replace(b"Lavf", b"Caf\xe9"))
    assert len(list(read_video(video))) == 3
