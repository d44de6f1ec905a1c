"""Cameras behind a real RTSP server, and a real MQTT broker, all on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from unpatch import threats
from unpatch.media import list_pictures, read_picture, resize

LOOP = 12  # seconds
PATCH_FROM, PATCH_UNTIL = 6, 9
_PROGRAMS = Path(sys.prefix) / "programs"
_OFF = ("rtmp", "hls", "webrtc", "srt", "api", "metrics", "playback")


def program(name):
    """From the PATH, or else installed: MediaMTX from conda-forge into this environment, and Mosquitto from Debian."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(_PROGRAMS / "bin")])
    installs = {
        "mediamtx": ["micromamba", "create", "-q", "-y", "-p", _PROGRAMS, "-c", "conda-forge", "mediamtx"],
        "mosquitto": ["apt-get", "install", "-qq", "mosquitto"],
    }
    if not shutil.which(name, path=path):
        subprocess.run(installs[name], check=True)
    return shutil.which(name, path=path)


class Server:
    def __init__(self, name, scratch):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        settings = {
            "mediamtx": f"rtspAddress: 127.0.0.1:{self.port}\nrtspTransports: [tcp]\npaths: {{all_others: {{}}}}\n"
            + "".join(f"{protocol}: false\n" for protocol in _OFF),
            "mosquitto": f"listener {self.port} 127.0.0.1\nallow_anonymous true\nuser {getpass.getuser()}\n"
            f"persistence true\npersistence_location {scratch}/\nautosave_on_changes true\nautosave_interval 1\n",
        }
        (config := scratch / f"{name}.yml").write_text(settings[name])
        self._call = [program(name), *(["-c"] if name == "mosquitto" else []), config]
        self._folder = scratch

    def start(self):
        self._process = subprocess.Popen(
            self._call, cwd=self._folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while self._process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return self
            time.sleep(0.05)
        raise RuntimeError(f"{self._call[0]} did not start")

    def kill(self, *_):
        self._process.kill()
        self._process.wait()

    __enter__, __exit__ = start, kill


def write_clip(data, path, number, rate, scene_kind):
    """A 720p scene with sensor noise, in which a patch shows for three seconds.

    Someone walks through a still one for a third of the time, and through a busy or panning one all the time.
    """
    rng = np.random.default_rng(number)
    photos = list_pictures(data / "coco")
    scene = resize(read_picture(photos[number]), 1280 + 20 * LOOP, 720)
    passer_by = resize(read_picture(photos[-1 - number]), 110, 280)
    patch = threats.load_patches(data / "imagenet-patch")[number].rgba
    where = threats.random_placement((430, 1280), patch.shape, rng, share=(0.2, 0.35))
    grain = rng.normal(0, 2, (760, 1280, 1)).astype(np.int16)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", rate, {"preset": "veryfast", "tune": "zerolatency", "g": str(2 * rate)}
        )
        stream.codec_context.width, stream.codec_context.height = 1280, 720
        for frame in range(LOOP * rate):
            second = frame / rate
            picture = scene[:, round(20 * second * (scene_kind == "panning")) :][:, :1280].copy()
            if scene_kind != "still" or second < LOOP / 3:
                picture[435:715, round(90 * second) :][:, :110] = passer_by
            if PATCH_FROM <= second < PATCH_UNTIL:
                picture = threats.paste(picture, patch, where).picture
            picture = (picture + grain[rng.integers(40) :][:720]).clip(0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return path


class Camera:
    """Plays a clip to the server in a loop, and starts again if the server goes away."""

    def __init__(self, clip, url, delay, stop):
        self.url = url
        self.arrivals = []
        """When each patch's first frame was sent."""
        threading.Thread(target=self._run, args=(clip, delay, stop), daemon=True).start()

    def _run(self, clip, delay, stop):
        stop.wait(delay)
        while not stop.wait(0.2):
            with suppress(av.FFmpegError):
                self._publish(clip, stop)

    def _publish(self, clip, stop):
        with av.open(str(clip)) as source, av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as server:
            track = server.add_stream_from_template(source.streams.video[0])
            frames = [(bytes(packet), packet.is_keyframe) for packet in source.demux() if packet.size]
            rate = len(frames) // LOOP
            start, number = time.time(), 0
            while not stop.wait(start + number / rate - time.time()):
                content, is_keyframe = frames[number % len(frames)]
                packet = av.Packet(content)
                packet.stream, packet.is_keyframe, packet.time_base = track, is_keyframe, Fraction(1, rate)
                packet.pts = packet.dts = number
                sent = time.time()
                server.mux(packet)
                if number % len(frames) == PATCH_FROM * rate:
                    self.arrivals.append(sent)
                number += 1
