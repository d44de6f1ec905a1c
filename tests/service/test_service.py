"""The service, on real sockets on loopback."""

import http.client
import io
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import numpy as np
import pytest
import uvicorn
from PIL import Image
from samples import crop, encoded, patched, records, run, wait_for

from unpatch import Scanner
from unpatch.media import read_picture
from unpatch.service import Settings, create_app

TOKEN = "a-token-for-the-tests"
CLEAN = encoded(crop(1), "JPEG", quality=92)
PATCHED = encoded(patched(crop(1)).picture, "JPEG", quality=92)


def animation(*pictures):
    first, *rest = map(Image.fromarray, pictures)
    return encoded(first, "PNG", save_all=True, append_images=rest)


@contextmanager
def serving(scanner, **settings):
    server = uvicorn.Server(uvicorn.Config(create_app(scanner, Settings(**settings)), log_level="error", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        with httpx.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60, trust_env=False
        ) as client:
            yield client
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def client():
    with serving(Scanner(threads=1, max_pixels=1_000_000, max_frames=3), max_body_mb=2) as client:
        yield client


@pytest.fixture
def held(scanner, monkeypatch):
    """Scans wait until this is set."""
    release, scan_frames = threading.Event(), scanner.scan_frames
    monkeypatch.setattr(scanner, "scan_frames", lambda source: release.wait(60) and scan_frames(source))
    yield release
    release.set()


def test_a_scan_gives_the_commands_record_raw_or_in_a_form(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "é a.jpg").write_bytes(PATCHED)
    [record] = records(run("scan", "é a.jpg", "--format", "jsonl"))
    assert record["patched"]
    assert client.post("/scan", files={"image": ("é a.jpg", PATCHED)}, data={"note": "x"}).json() == record
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.post("/scan", content=PATCHED, headers=as_curl_sends_it).json() == record | {"source": "-"}
    assert client.post("/scan", content=iter([PATCHED[:999], PATCHED[999:]])).json()["regions"] == record["regions"]
    assert client.post("/scan", content=animation(crop(1), patched(crop(1)).picture)).json()["frame"] == 1


def test_cleaning_fills_a_patch_and_returns_other_pictures_byte_for_byte(client, scanner):
    answer = client.post("/clean", content=PATCHED)
    assert (answer.headers["Content-Type"], answer.headers["Unpatch-Filled"]) == ("image/jpeg", "1")
    assert not scanner.scan(answer.content).patched
    webp = encoded(crop(1), "WEBP")
    answer = client.post("/clean", files={"file": webp})
    assert (answer.content, answer.headers["Content-Type"], answer.headers["Unpatch-Patched"]) == (
        webp,
        "image/webp",
        "false",
    )
    frames = zipfile.ZipFile(
        io.BytesIO(client.post("/clean", content=animation(crop(1), patched(crop(1)).picture)).content)
    )
    first, second = (read_picture(frames.read(name)) for name in frames.namelist())
    assert np.array_equal(first, crop(1))
    assert not scanner.scan(second).patched


@pytest.mark.parametrize("route", ["/scan", "/clean"])
@pytest.mark.parametrize(
    ("request_options", "status", "cause"),
    [
        (lambda: {"content": bytes(2_000_001)}, 413, "2 MB"),
        (lambda: {"content": iter([bytes(700_000)] * 3)}, 413, "2 MB"),
        (lambda: {"content": encoded(np.zeros((1001, 1000), np.uint8))}, 413, "pixel limit"),
        (lambda: {"content": animation(*map(crop, range(4)))}, 413, "3 frames"),
        (lambda: {"json": {"url": "file.jpg"}}, 415, "not a picture"),
        (lambda: {"content": CLEAN, "headers": {"Content-Encoding": "gzip"}}, 415, "encoding"),
        (lambda: {"files": {"file": ("a.NEF", encoded(crop(1), "TIFF"))}}, 415, "RAW"),
        (lambda: {"content": b""}, 422, "empty"),
        (lambda: {"content": CLEAN[:3000]}, 422, "truncated"),
        (lambda: {"files": [("a", ("a.jpg", CLEAN)), ("b", ("b.jpg", PATCHED))]}, 422, "Too many files"),
        (lambda: {"files": {"file": (None, "text")}}, 422, "no file"),
        (lambda: {"content": CLEAN, "headers": {"Content-Type": "multipart/form-data"}}, 422, "boundary"),
        (lambda: {"content": CLEAN, "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, 422, "form"),
    ],
)
def test_each_refusal_has_its_status_and_cause(client, route, request_options, status, cause):
    answer = client.post(route, **request_options())
    assert (answer.status_code, cause in answer.json()["error"]) == (status, True)


def test_a_large_form_never_touches_the_disk(client, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", None)
    large = encoded(np.tile(crop(1), (3, 4, 1)), "BMP")
    assert len(large) > 1 << 20
    assert client.post("/scan", files={"file": large}).status_code == 200


def test_a_full_queue_sheds_load_and_still_answers_health_checks(scanner, held):
    with serving(scanner, queue=1) as client, ThreadPoolExecutor() as pool:
        taken = [pool.submit(client.post, "/scan", content=CLEAN) for _ in range(2)]
        wait_for(lambda: "unpatch_jobs 2" in client.get("/metrics").text)
        refused = client.post("/scan", content=CLEAN)
        assert (refused.status_code, refused.headers["Retry-After"], client.get("/health").status_code) == (
            429,
            "1",
            200,
        )
        held.set()
        assert [answer.result().status_code for answer in taken] == [200, 200]
        client.get("/made/up")
        metrics = client.get("/metrics").text
    assert 'unpatch_requests_total{route="/scan",status="429"} 1' in metrics
    assert 'unpatch_pictures_total{patched="false"} 2' in metrics
    assert "made" not in metrics


def test_a_slow_scan_and_a_stalled_upload_run_out_of_time(scanner, held):
    with serving(scanner, timeout=0.3) as client:
        assert client.post("/scan", content=CLEAN).status_code == 503
        assert "unpatch_jobs 1" in client.get("/metrics").text  # Its core is not free until it ends.
        with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as stalled:
            stalled.request("POST", "/scan", CLEAN[:100], {"Content-Length": str(len(CLEAN))})
            assert stalled.getresponse().status == 503


def test_a_token_guards_all_but_health_and_the_schema(scanner):
    with serving(scanner, token=TOKEN) as client:
        for given, status in ((b"", 401), (b"Bearer wrong", 401), (b"Bearer \xe9", 401), (f"Bearer {TOKEN}", 200)):
            headers = {"Authorization": given}
            assert client.post("/scan", content=CLEAN, headers=headers).status_code == status
            assert client.post("/clean", content=CLEAN, headers=headers).status_code == status
            assert client.get("/metrics", headers=headers).status_code == status
        assert [client.get(route).status_code for route in ("/health", "/openapi.json")] == [200, 200]


def test_only_loopback_goes_without_a_token():
    result = run("serve", "--port", 0, env={"UNPATCH_HOST": "0.0.0.0"})
    assert (result.exit_code, "needs a token" in result.stderr) == (2, True)
    assert "at least 16" in run("serve", "--token", "short").stderr


def test_schemathesis_finds_no_fault(client, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    call = ["run", f"{client.base_url}/openapi.json", "--checks", checks, "--max-examples", "30", "--seed", "0"]
    done = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", *call], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "passed" in done.stdout) == (0, True), done.stdout + done.stderr


def test_sigterm_drains_and_the_log_is_json_without_secrets():
    call = [sys.executable, "-m", "unpatch", "serve"]
    environment = os.environ | {"UNPATCH_PORT": "0", "UNPATCH_TOKEN": TOKEN}
    with subprocess.Popen(call, env=environment, stderr=subprocess.PIPE, text=True) as server:
        port = json.loads(server.stderr.readline())["port"]
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/health")
        connection.getresponse().read()
        headers = {"Content-Length": str(len(PATCHED)), "Authorization": f"Bearer {TOKEN}", "Expect": "100-continue"}
        connection.request("POST", "/scan?private", headers=headers)
        assert b"100" in connection.sock.recv(99)
        server.send_signal(signal.SIGTERM)

        def refuses_connections():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) != 0

        wait_for(refuses_connections)
        connection.send(PATCHED)
        assert json.load(connection.getresponse())["patched"]
        log = server.stderr.read()
    request, stopped = map(json.loads, log.splitlines())
    assert (server.returncode, request["route"], request["patched"], stopped["message"]) == (
        0,
        "/scan",
        True,
        "stopped",
    )
    assert TOKEN not in log
    assert "private" not in log
