"""Streams from servers that the tests start on loopback."""

import json
import pickle
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from samples import crop, encoded, files_under, patched, records, run
from videos import write_video

from unpatch import UnpatchError
from unpatch.media.addresses import shown_name
from unpatch.media.video import read_video
from unpatch.scanning import scan_files

CLEAN = crop(1)[:160]
PATCHED = patched(CLEAN).picture
MOVING = [np.roll(CLEAN, 3 * shift, 1) for shift in range(75)]
PACKET = 188  # bytes, in a transport stream


@contextmanager
def serving(*parts, header="", tls=None, pause=0):
    """An HTTP server on loopback that answers each request with the parts. Yields its host and port."""

    def answer(server):
        with suppress(OSError):
            while True:
                connection = server.accept()[0]
                with suppress(OSError), tls.wrap_socket(connection, True) if tls else connection as channel:
                    channel.recv(9999)
                    channel.sendall(f"HTTP/1.1 200 OK\r\n{header}\r\n".encode())
                    for part in parts:
                        channel.sendall(part)
                        time.sleep(pause)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=[server], daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}"


def serving_whole(content, **options):
    return serving(content, header=f"Content-Length: {len(content)}\r\n", **options)


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def clip(tmp_path_factory):
    return lambda frames: write_video(tmp_path_factory.mktemp("clip") / "a.ts", frames).read_bytes()


@pytest.mark.parametrize(("share", "status"), [(1, 0), (0.5, 2)])
def test_a_stream_scans_and_a_dropped_one_keeps_its_results(clip, share, status):
    content = clip(MOVING)
    with serving(content[: int(len(content) * share)], header=f"Content-Length: {len(content)}\r\n") as host:
        result = run("scan", f"http://{host}/camera", "--format", "jsonl")
    rows = records(result)
    assert (result.exit_code, "error" in rows[-1], len(rows) == 75) == (status, share < 1, share == 1)
    assert rows[3]["frame"] == 3


def test_a_stream_goes_on_past_a_lost_packet_and_a_reset_clock(clip):
    first = clip(MOVING[:30])
    middle = len(first) // PACKET // 2 * PACKET
    with serving_whole(first[:middle] + first[middle + PACKET :] + clip([PATCHED] * 5)) as host:
        *frames, last = records(run("scan", f"http://{host}/", "--format", "jsonl"))
    assert [row["patched"] for row in frames[-5:]] == [True] * 5
    assert np.diff([row["time"] for row in frames]).min() > 0
    assert "some of it was not seen" in last["error"]


def test_a_live_mjpeg_stream_is_timed_by_its_arrival():
    picture = encoded(CLEAN, "JPEG")
    part = b"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(picture), picture)
    with serving(*[part] * 6, header="Content-Type: multipart/x-mixed-replace; boundary=cut\r\n", pause=0.2) as host:
        frames = read_video(f"http://{host}/")
        times = [next(frames).time for _ in range(6)]
    assert times[-1] > 0.5  # At FFmpeg's guess of 25 frames a second it would be 0.2.


def test_https_opens_with_a_valid_certificate_and_with_no_other(clip, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost", "127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with serving_whole(clip([PATCHED] * 3), tls=context) as host:
        assert run("scan", f"https://{host}/").exit_code == 2
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert run("scan", f"https://{host}/").exit_code == 1


def test_no_output_holds_a_password_and_two_streams_of_a_host_stay_distinct(clip, tmp_path):
    with serving_whole(clip([PATCHED] * 3)) as host:
        urls = [
            f"http://me:hunter2@{host}/a",
            f"http://{host}/hunter2/b?password=hunter2",
            f"http://me:a/hunter2@{host}/",
        ]
        outputs = {"--report": "r.html", "--events": "e.jsonl", "--masks": "masks", "--journal": "journal"}
        scan = run("scan", *urls, "--format", "jsonl", *(f"{key}={tmp_path / name}" for key, name in outputs.items()))
        clean = run("clean", *urls, "--out", tmp_path / "out")
    names = [f"http://{host}", f"http://{host}#2", f"http://{host}#3"]
    assert [row["source"] for row in records(scan)] == [name for name in names for _ in range(3)]
    assert (clean.exit_code, len(files_under(tmp_path / "out"))) == (0, 3)
    assert "hunter2" not in scan.output + clean.output + repr(files_under(tmp_path))


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:hunter2@{}/a",
        "rtspt://me:hunter2@{}/a",
        "RTSP://{}/user=me_password=hunter2_channel=1",
        "srt://{}?passphrase=hunter2",
        "rtmp://{}/live/hunter2",
        "odd+scheme://me:hunter2@{}/",
    ],
)
def test_no_error_holds_a_password(scanner, closed_port, tmp_path, url):
    url = url.format(closed_port)
    [record] = scan_files(scanner, [url])
    shown = [repr(record), f"{record.source}", json.dumps(pickle.loads(pickle.dumps(record)).to_dict())]
    for call in (scanner.scan, lambda source: list(read_video(source))):
        with pytest.raises(UnpatchError, match=closed_port) as raised:
            call(url)
        shown += traceback.format_exception(raised.value)
    shown.append(run("calibrate", url, "--false-alarm-rate", 0.5, "--out", tmp_path / "d.onnx").output)
    assert record.error
    assert "hunter2" not in "".join(shown)


@given(
    secret=st.lists(st.sampled_from(["zq", "77", "/", "@", ":", "?", "#", "%", "&", " ", "."]), max_size=6).map(
        "".join
    ),
    form=st.sampled_from(["rtsp://me:{}@cam.lan:554/a", "http://cam.lan/a?key={}", "rtsp://me:{0}@cam.lan/a?key={0}"]),
)
def test_no_part_of_any_password_is_shown(secret, form):
    assert shown_name(form.format(secret)).partition("://")[2] in {"cam.lan", "cam.lan:554", "(host hidden)"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_live_scan_with_its_outputs_written(clip, tmp_path, stop):
    with serving(*[clip([PATCHED] * 25)] * 200, pause=0.05) as host:
        outputs = ["--report", tmp_path / "r.html", "--events", tmp_path / "e.jsonl"]
        call = [sys.executable, "-m", "unpatch", "scan", f"http://{host}/", "--format", "jsonl", *outputs]
        heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job inherits deafness to it.
        with subprocess.Popen(call, stdout=subprocess.PIPE, preexec_fn=heeding) as process:
            for _ in range(5):
                process.stdout.readline()
            process.send_signal(stop)
            process.communicate(timeout=60)
    assert process.returncode == 130
    assert json.loads((tmp_path / "e.jsonl").read_text())["frames"] >= 5
    assert "interrupted" in (tmp_path / "r.html").read_text()
