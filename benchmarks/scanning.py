"""Timings of scanning and cleaning."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import av
import cv2
import numpy as np
import timm
import torch
from timing import Figure, command, median_ms, seconds

from unpatch import Scanner, threats
from unpatch.media import list_pictures, read_picture, resize
from unpatch.parallel import usable_cores
from unpatch.scanning import scan_files

MODELS = ("default", "fast")


def half_patched(data, width, height, count):
    patches, rng = threats.load_patches(data / "imagenet-patch"), np.random.default_rng(0)
    for number, path in enumerate(list_pictures(data / "coco")[-count:]):
        picture, patch = resize(read_picture(path), width, height), patches[number // 2 % 10].rgba
        placement = threats.random_placement(picture.shape, patch.shape, rng, share=(0.15, 0.3))
        yield threats.paste(picture, patch, placement).picture if number % 2 else picture


def startup(data, scratch):
    photo = list_pictures(data / "coco")[0]
    for job, call in {
        "--help": ["--help"],
        **{f"one scan, {m}": ["scan", photo, "--model", m] for m in MODELS},
    }.items():
        elapsed, peak = command(*call, repeats=5)
        yield Figure(job, "command", elapsed, "s", peak)


def sizes(data, scratch):
    """One thread, the mean over pictures of which half are patched, beside one pass of the paper's encoder."""
    torch.set_num_threads(1), cv2.setNumThreads(1)
    with torch.inference_mode():
        vit = median_ms(timm.create_model("vit_base_patch16_224").eval(), [torch.rand(4, 3, 224, 224)] * 3) / 4
    for width, height, count in ((224, 224, 100), (640, 480, 40), (1920, 1080, 20), (8000, 6000, 2)):
        pictures, size = list(half_patched(data, width, height, count)), f"{width} x {height}"
        for model in MODELS:
            scanner = Scanner(model, threads=1)
            scanner.scan(pictures[0])
            each = np.mean([seconds(lambda p, s=scanner: s.scan(p).mask, picture) for picture in pictures]) * 1000
            yield Figure(f"scan {size}, {model}", "Python", each, "ms", None, "ViT-B/16 at 224 px", vit)
        noisy = [threats.add_noise(picture, "gaussian") for picture in pictures[1::2][:10]]
        if width < 8000:
            cases = [(picture, scanner.scan(picture)) for picture in noisy]
            yield Figure(
                f"clean after a scan, {size}, noise and patch",
                "Python",
                median_ms(lambda c, s=scanner: s.clean(*c), cases),
                "ms",
            )
        cv2.imwrite(str(path := scratch / f"{width}.jpg"), pictures[1][..., ::-1])
        for name, options in (("scan", ()), ("clean", ("--out", scratch / "cleaned"))):
            elapsed, peak = command(name, path, *options)
            yield Figure(f"{name} one JPEG, {size}", "command", elapsed, "s", peak)
    cv2.setNumThreads(-1)


def folders(data, scratch):
    """ImageNet's photos at a short side of 256."""
    photos = list_pictures(data / "imagenet")
    for count in (10, 1000, 10_000):
        (folder := scratch / str(count)).mkdir()
        for number in range(count):
            shutil.copy(photos[number % len(photos)], folder / f"{number}.jpg")
        elapsed, peak = command("scan", folder, "--format", "jsonl", "--report", scratch / "report.html")
        yield Figure(f"scan {count} files, default", "command", elapsed, "s", peak)
    folder, scanner = scratch / "1000", Scanner("fast")
    paths, single = list_pictures(folder) * 3, scanner.on_one_thread()

    def bare(path):
        picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
        single._run(
            cv2.copyMakeBorder(picture, 0, -picture.shape[0] % 16, 0, -picture.shape[1] % 16, cv2.BORDER_REFLECT)[None]
        )

    with ThreadPoolExecutor(usable_cores()) as pool:
        ceiling = len(paths) / seconds(list, pool.map(bare, paths))
    rate = len(paths) / seconds(list, scan_files(scanner, paths))
    yield Figure("scan a folder, fast", "Python", rate, "files/s", None, "OpenCV's decoding + bare inference", ceiling)
    two, one = (10_000 / command("scan", scratch / "10000", "--model", "fast", cores=cores)[0] for cores in (2, 1))
    yield Figure("scan 10000 files on two cores, fast", "command", two, "files/s", None, "one core", one)


def write_video(data, path, frames):
    """A pan across a new photo every two seconds, half of them patched."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "crf": "23"})
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        for picture in half_patched(data, 2040, 1080, frames // 60):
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
    repeat_video(short, minute := scratch / "minute.mp4", 10)
    calls = {
        "scan 6 s of 1080p H.264, fast": (180, partial(command, "scan", short, "--model", "fast")),
        "scan 60 s of 1080p H.264, fast": (1800, partial(command, "scan", minute, "--model", "fast")),
        "scan 6 s of 1080p H.264, default": (180, partial(command, "scan", short)),
        "clean 6 s of 1080p H.264, fast": (
            180,
            partial(command, "clean", short, "--model", "fast", "--out", scratch / "video"),
        ),
    }
    for job, (frames, call) in calls.items():
        elapsed, peak = call()
        yield Figure(job, "command", frames / elapsed, "frames/s", peak)
    yield Figure(
        "scan 6 s of 1080p H.264, fast", "Python", 180 / seconds(list, scan_files(Scanner("fast"), [short])), "frames/s"
    )
