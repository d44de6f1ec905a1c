import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from peers import FakeCamera, FakeWebhook
from samples import crop, patched, run, wait_for

from unpatch.detector.remembering import SceneScanner
from unpatch.media.live import LiveFrame
from unpatch.watching import Camera, Snapshots, health, patch_alerts, watch
from unpatch.watching.feed import Backlog

CLEAN = crop(1)
PATCHED = patched(CLEAN).picture


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(patch_alerts, "LINGER", 0.5)
    monkeypatch.setattr(health, "RECOVERY", 0.5)


class Alerts(list):
    def wait(self, camera, kind, state, count=1):
        def found():
            return [each for each in self if (each["camera"], each["type"], each["state"]) == (camera, kind, state)]

        return wait_for(lambda: found()[count - 1 :])[0]


@contextmanager
def watching(cameras, scanner, **options):
    alerts, stop = Alerts(), threading.Event()
    with ThreadPoolExecutor() as pool:
        done = pool.submit(watch, cameras, [alerts.append], scanner, stop=stop, **options)
        try:
            yield alerts
        finally:
            stop.set()
        done.result()


def test_events_start_and_end_live_at_each_camera(scanner, tmp_path):
    door, yard, dead = FakeCamera(CLEAN), FakeCamera(PATCHED), FakeCamera(CLEAN)
    dead.up = False
    cameras = [Camera("dead", dead.url), Camera("door", door.url), Camera("../yard", yard.url)]
    with watching(cameras, scanner, snapshots=Snapshots(tmp_path)) as alerts:
        alerts.wait("../yard", "patch", "start")
        alerts.wait("dead", "lost", "start")
        arrival = datetime.now(UTC)
        door.picture = PATCHED
        start = alerts.wait("door", "patch", "start")
        assert scanner.scan(start["snapshot"]).patched
        door.picture = CLEAN
        end = alerts.wait("door", "patch", "end")
    assert start["id"] == end["id"]
    assert start["box"] == pytest.approx([60, 40, 130, 110], abs=8)
    assert arrival.isoformat() <= end["start"] < end["end"] <= end["time"]
    assert alerts.wait("../yard", "patch", "end")["reason"] == "the watcher stopped"
    assert len(list(tmp_path.iterdir())) == 2
    assert "s3cret" not in json.dumps(alerts) + repr(cameras)


def test_a_lost_camera_is_an_alert_and_is_watched_again_when_it_returns(scanner):
    camera = FakeCamera(PATCHED)
    with watching([Camera("a", camera.url)], scanner) as alerts:
        alerts.wait("a", "patch", "start")
        camera.up = False
        lost = alerts.wait("a", "lost", "start")
        assert alerts.wait("a", "patch", "end")["reason"] == "the camera was lost"
        camera.up = True
        assert alerts.wait("a", "lost", "end")["id"] == lost["id"]
        alerts.wait("a", "patch", "start", count=2)


def test_a_frozen_camera_is_an_alert_and_a_still_scene_is_none(scanner):
    frozen, still = FakeCamera(CLEAN), FakeCamera(CLEAN)
    frozen.frozen = True
    with watching([Camera("a", frozen.url, frozen_after=1), Camera("b", still.url, frozen_after=1)], scanner) as alerts:
        alerts.wait("a", "frozen", "start")
        frozen.frozen = False
        alerts.wait("a", "frozen", "end")
    assert not [alert for alert in alerts if (alert["camera"], alert["type"]) == ("b", "frozen")]


def test_slow_scanning_is_an_alert_and_still_sees_the_newest_frame(scanner, monkeypatch):
    camera, scan, seen = FakeCamera(CLEAN), SceneScanner.scan, []

    def slowly(self, picture):
        time.sleep(0.3)
        seen.append(scan(self, picture))
        return seen[-1]

    monkeypatch.setattr(SceneScanner, "scan", slowly)
    with watching([Camera("a", camera.url, rate=20)], scanner) as alerts:
        alerts.wait("a", "behind", "start")
        before = len(seen)
        camera.picture = PATCHED
        wait_for(lambda: len(seen) > before + 3)
    assert seen[before + 3].patched  # Some twenty older frames had come, and would be waiting in a queue.


def test_an_ignored_zone_hides_what_is_in_it_and_nothing_beside_it(scanner):
    camera = FakeCamera(patched(PATCHED, (135, 40, 205, 110)).picture)
    with watching([Camera("a", camera.url, ignore=[[0.25, 0.15, 0.6, 0.52]])], scanner) as alerts:
        start = alerts.wait("a", "patch", "start")
    assert start["box"] == pytest.approx([135, 40, 205, 110], abs=8)
    assert len({alert["id"] for alert in alerts if alert["type"] == "patch"}) == 1


@pytest.mark.parametrize(("speed", "behind"), [(1, False), (0.99, False), (1.5, False), (0.8, True)])
def test_a_backlog_is_told_from_a_drifting_clock(speed, behind):
    backlog = Backlog()
    stamps = [second * speed % 500 for second in range(1000)]  # The clock is reset on the way.
    worst = max(backlog.seconds(LiveFrame(None, None, second, stamp)) for second, stamp in enumerate(stamps))
    assert (worst > 3) == behind


def test_the_command_reads_a_file_of_cameras_and_stops_on_sigterm(tmp_path):
    camera, webhook = FakeCamera(PATCHED), FakeWebhook()
    (tmp_path / "cameras.toml").write_text(f'[cameras.lobby]\nurl = "http://me:${{KEY}}@{camera.host}/live"')
    environment = os.environ | {"KEY": "s3/c@ret", "UNPATCH_WEBHOOK": f"http://{webhook.host}/hook"}
    call = [sys.executable, "-m", "unpatch", "watch", "cameras.toml"]
    with subprocess.Popen(call, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as watcher:
        alerts = [json.loads(watcher.stdout.readline())]
        watcher.send_signal(signal.SIGTERM)
        alerts += map(json.loads, watcher.stdout)
    assert watcher.returncode == 0
    assert [(alert["camera"], alert["state"]) for alert in alerts] == [("lobby", "start"), ("lobby", "end")]
    assert webhook.received == alerts
    assert (tmp_path / alerts[0]["snapshot"]).is_file()


@pytest.mark.parametrize("source", ["a.mp4", "missing.toml", "ftp://me:s3cret@127.0.0.1/"])
def test_a_wrong_source_is_refused_before_any_work(source):
    result = run("watch", source)
    assert (result.exit_code, result.stdout, "s3cret" in result.stderr) == (2, "", False)
