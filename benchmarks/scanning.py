"""Timings of scanning and cleaning."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
from timing import Figure, command, mean_ms, seconds

from unpatch import Scanner, threats
from unpatch.media import list_pictures, read_picture, resize
from unpatch.scanning import scan_files

RELEASE = "1daa0ec"
_TIME_CLEANING = """
import sys, time, cv2, numpy, unpatch
cv2.setNumThreads(1)
scanner, frames = unpatch.Scanner(threads=1), numpy.load(sys.argv[1])
cases = [(frame, scanner.scan(frame)) for frame in frames]
scanner.clean(*cases[0])
start = time.perf_counter()
for case in cases:
    scanner.clean(*case)
print(1000 * (time.perf_counter() - start) / len(cases))
"""


def some_patched(data, width, height, count, every=10):
    patches = threats.load_patches(data / "imagenet-patch")
    paths = list_pictures(data / "coco")[::-1]
    rng = np.random.default_rng(0)
    for number in range(count):
        picture = resize(read_picture(paths[number % len(paths)]), width, height)
        patch = patches[number // every % 10].rgba
        placement = threats.random_placement(picture.shape, patch.shape, rng, share=(0.15, 0.3))
        yield threats.paste(picture, patch, placement).picture if number % every == every - 1 else picture


def startup(data, scratch):
    for job, call in {"print the help": ["--help"], "one scan": ["scan", list_pictures(data / "coco")[0]]}.items():
        elapsed, peak = command(*call, repeats=5)
        yield Figure(job, "command", elapsed, "s", peak)


def sizes(data, scratch):
    """One thread, the mean over pictures of which a tenth are patched, beside one pass of the paper's encoder."""
    import timm
    import torch

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with torch.inference_mode():
        vit = mean_ms(timm.create_model("vit_base_patch16_224").eval(), [torch.rand(4, 3, 224, 224)] * 3) / 4
    scanner = Scanner(threads=1)
    for width, height, count in ((224, 224, 300), (640, 480, 200), (1920, 1080, 100), (8000, 6000, 10)):
        pictures = list(some_patched(data, width, height, count))
        size = f"{width} x {height}"
        each = mean_ms(lambda picture: scanner.scan(picture).mask, pictures)
        yield Figure(f"scan {size}", "Python", each, "ms", None, "ViT-B/16 at 224 px", vit)
        cv2.imwrite(str(path := scratch / f"{width}.jpg"), pictures[9][..., ::-1])
        for name, options in (("scan", ()), ("clean", ("--out", scratch / "cleaned"))):
            elapsed, peak = command(name, path, *options)
            yield Figure(f"{name} one patched JPEG, {size}", "command", elapsed, "s", peak)
    cv2.setNumThreads(-1)


def cleaning(data, scratch):
    """On one thread, after the scan, beside the release's code from this repository's history."""
    source = subprocess.run(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[1], capture_output=True)
    subprocess.run(["tar", "-x", "-C", scratch], input=source.stdout, check=True)
    for width, height in ((224, 224), (640, 480), (1920, 1080)):
        noisy = [threats.add_noise(picture, "gaussian") for picture in some_patched(data, width, height, 10, every=1)]
        np.save(frames := scratch / "frames.npy", noisy)
        ours, theirs = (
            float(subprocess.check_output([sys.executable, "-c", _TIME_CLEANING, frames], env=os.environ | path))
            for path in ({}, {"PYTHONPATH": str(scratch / "src")})
        )
        yield Figure(f"clean noise and a patch, {width} x {height}", "Python", ours, "ms", None, RELEASE, theirs)


def folders(data, scratch):
    """ImageNet's photos at a short side of 256."""
    photos = list_pictures(data / "imagenet")
    for count in (10, 1000, 5000):
        (folder := scratch / str(count)).mkdir()
        for number in range(count):
            shutil.copy(photos[number % len(photos)], folder / f"{number}.jpg")
        elapsed, peak = command("scan", folder, "--format", "jsonl", "--report", scratch / "report.html")
        yield Figure(f"scan {count} files", "command", elapsed, "s", peak)
    two, one = (len(photos) / seconds(list, scan_files(Scanner(threads=threads), photos)) for threads in (2, 1))
    yield Figure("scan a folder on two threads", "Python", two, "files/s", None, "one thread", one)


def write_video(data, path, frames):
    """A pan across a new photo every two seconds, every other one patched."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "crf": "23"})
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        for picture in some_patched(data, 2040, 1080, frames // 60, every=2):
            for shift in range(0, 120, 2):
                view = np.ascontiguousarray(picture[:, shift : shift + 1920])
                container.mux(stream.encode(av.VideoFrame.from_ndarray(view, "rgb24")))
        container.mux(stream.encode())


def repeat_video(source, path, times):
    with av.open(str(path), "w") as output:
        stream = None
        for turn in range(times):
            with av.open(str(source)) as clip:
                stream = stream or output.add_stream_from_template(clip.streams.video[0])
                offset = turn * clip.streams.video[0].duration
                for packet in filter(lambda packet: packet.size, clip.demux()):
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                    output.mux(packet)


def video(data, scratch):
    write_video(data, short := scratch / "short.mp4", 180)
    repeat_video(short, long := scratch / "long.mp4", 5)
    calls = {
        "scan 6 s of 1080p H.264": (180, ["scan", short]),
        "scan 30 s of 1080p H.264": (900, ["scan", long]),
        "clean 6 s of 1080p H.264": (180, ["clean", short, "--out", scratch / "cleaned"]),
        "annotate 6 s of 1080p H.264": (180, ["annotate", short, "--out", scratch / "annotated"]),
    }
    for job, (frames, call) in calls.items():
        elapsed, peak = command(*call)
        yield Figure(job, "command", frames / elapsed, "frames/s", peak)
    yield Figure("scan 6 s of 1080p H.264", "Python", 180 / seconds(list, scan_files(Scanner(), [short])), "frames/s")
