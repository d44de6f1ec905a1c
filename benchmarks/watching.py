"""The watcher against MediaMTX and Mosquitto, which share its cores with the cameras."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from cameras import LOOP, PATCH_FROM, PATCH_UNTIL, Camera, Server, write_clip
from paho.mqtt import client, enums
from timing import Figure, processor_seconds, resident_mb

CAMERAS = 8
WARM_UP = 5  # seconds
_WATCHER = "from unpatch.detector import remembering; {}; from unpatch.cli import main; main()"
_EVERY_FRAME = "remembering.REFRESH_EVERY = 1"


@dataclass
class Run:
    cameras: list
    rtsp: Server
    broker: Server
    pid: int = 0
    printed: list = field(default_factory=list)
    published: list = field(default_factory=list)
    frames_a_second: float = 0

    def delays(self):
        """For each patch that was in view for long enough: the seconds until its alert was read, or infinity."""
        return np.array(
            [
                min([read - arrival for read in self._starts(number) if 0 < read - arrival < LOOP / 2], default=np.inf)
                for number, camera in enumerate(self.cameras)
                for arrival in camera.arrivals
                if arrival < self.printed[-1][0] - (PATCH_UNTIL - PATCH_FROM)
            ]
        )

    def count(self, kind):
        return sum((alert["type"], alert["state"]) == (kind, "start") for _, alert in self.printed)

    def _starts(self, number):
        wanted = (f"camera{number}", "patch", "start")
        return [read for read, alert in self.printed if (alert["camera"], alert["type"], alert["state"]) == wanted]


@contextmanager
def watched(data, scratch, rate=5, scene="still", change="pass"):
    clips = [scratch / f"{number}-{rate}-{scene}.mp4" for number in range(CAMERAS)]
    for number, clip in enumerate(clips):
        if not clip.exists():
            write_clip(data, clip, number, rate, scene)
    stop = threading.Event()
    with Server("mediamtx", scratch) as rtsp, Server("mosquitto", scratch) as broker:
        urls = [f"rtsp://127.0.0.1:{rtsp.port}/{number}" for number in range(CAMERAS)]
        run = Run(
            [Camera(clip, url, n / 7, stop) for n, (clip, url) in enumerate(zip(clips, urls, strict=True))],
            rtsp,
            broker,
        )
        subscriber = subscribe(broker.port, run.published)
        # The clips repeat exactly, which the watcher rightly takes for a frozen camera.
        tables = "".join(f'[cameras.camera{number}]\nurl = "{url}"\n' for number, url in enumerate(urls))
        (scratch / "cameras.toml").write_text(f'frozen_after = 0\nmqtt = "mqtt://127.0.0.1:{broker.port}"\n{tables}')
        time.sleep(1.5)
        call = [sys.executable, "-c", _WATCHER.format(change), "watch", "cameras.toml", "--snapshots-mb", "20"]
        with subprocess.Popen(call, cwd=scratch, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watcher:
            run.pid = watcher.pid
            reader = threading.Thread(
                target=lambda: [run.printed.append((time.time(), json.loads(line))) for line in watcher.stdout]
            )
            reader.start()
            watcher.stderr.readline()
            start = time.time()
            try:
                time.sleep(WARM_UP)
                yield run
            finally:
                elapsed = time.time() - start
                watcher.terminate()
                reader.join()
            run.frames_a_second = int(watcher.stderr.readlines()[-1].split()[0]) / elapsed / CAMERAS
        time.sleep(1)
        subscriber.loop_stop()
        stop.set()


def subscribe(port, alerts):
    subscriber = client.Client(enums.CallbackAPIVersion.VERSION2, "benchmark", clean_session=False)
    subscriber.on_message = lambda _client, _user, message: alerts.append(json.loads(message.payload))
    subscriber.reconnect_delay_set(1, 1)
    subscriber.connect("127.0.0.1", port)
    subscriber.subscribe("unpatch/events", qos=1)
    subscriber.loop_start()
    return subscriber


def cores_used(run, duration):
    before = processor_seconds(run.pid)
    time.sleep(duration)
    return (processor_seconds(run.pid) - before) / duration


def keeping_up(job, run):
    delays = run.delays()
    yield Figure(f"{job}: scanned at each, start-up included", "command", run.frames_a_second, "frames/s")
    yield Figure(
        f"{job}: mean delay of {len(delays)} alerts", "command", delays.mean(), "s", None, "longest", delays.max()
    )
    yield Figure(f"{job}: alerts of falling behind", "command", run.count("behind"), "alerts")


def watching(data, scratch):
    for rate in (5, 25):
        with watched(data, scratch, rate, "panning") as run:
            cores = cores_used(run, 2 * LOOP)
        job = f"eight panning 720p cameras that send {rate} frames/s"
        yield Figure(job, "command", cores, "cores")
        yield from keeping_up(job, run)


def stillness(data, scratch):
    for scene, job in (("still", "a third of the time"), ("busy", "all the time")):
        with watched(data, scratch, scene=scene, change=_EVERY_FRAME) as run:
            every_frame = cores_used(run, LOOP)
        with watched(data, scratch, scene=scene) as run:
            cores = cores_used(run, LOOP)
        yield Figure(
            f"eight fixed cameras, with a passer-by {job}",
            "command",
            cores,
            "cores",
            None,
            "scanning every frame",
            every_frame,
        )
        yield from keeping_up(f"eight fixed cameras, with a passer-by {job}", run)


def outages(data, scratch):
    """The broker is killed while patches come and go. Then the RTSP server is killed too, and both come back."""
    with watched(data, scratch) as run:
        run.broker.kill()
        time.sleep(LOOP)
        run.rtsp.kill()
        time.sleep(3)
        run.rtsp.start()
        run.broker.start()
        time.sleep(2 * LOOP)
    printed = {(alert["id"], alert["state"]) for _, alert in run.printed}
    published = {(alert["id"], alert["state"]) for alert in run.published}
    job = "a killed server and broker"
    delays = run.delays()
    yield Figure(f"{job}: patches alerted", "command", np.isfinite(delays).sum(), "events", None, "shown", len(delays))
    yield Figure(
        f"{job}: alerts through MQTT", "command", len(printed & published), "alerts", None, "raised", len(printed)
    )
    yield Figure(f"{job}: cameras reported lost", "command", run.count("lost"), "alerts", None, "cameras", CAMERAS)


def endurance(data, scratch):
    with watched(data, scratch) as run:
        sizes = []
        for _ in range(20 * 6):
            time.sleep(10)
            sizes.append(resident_mb(run.pid))
    job = f"memory in minutes 16 to 20, after {run.count('patch')} events"
    yield Figure(job, "command", np.mean(sizes[-30:]), "MB", max(sizes), "in minutes 2 to 6", np.mean(sizes[6:36]))
