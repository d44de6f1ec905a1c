"""The model card's figures: builds test pictures from the measurement data, and runs `unpatch evaluate` on them.

python benchmarks/accuracy.py DATA
"""

import csv
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from unpatch import threats
from unpatch.media import list_pictures, read_picture, read_rgba, resize, write_png
from unpatch.threats.printing import jpeg

RESULTS = Path(__file__).parents[1] / "results"


def noise(severity):
    return lambda picture, rng: threats.add_noise(picture, str(rng.choice(threats.NOISES)), severity, rng)


def speckle(picture, rng):
    return (picture * rng.normal(1, 0.35, picture.shape)).clip(0, 255).astype(np.uint8)


def motion_blur(picture, rng):
    streak = cv2.ellipse(np.zeros((7, 7), np.float32), (3, 3), (3, 0), rng.uniform(0, 180), 0, 360, 1)
    return cv2.filter2D(picture, -1, streak / streak.sum())


def fog(picture, rng):
    density = cv2.resize(rng.uniform(0.3, 0.7, (4, 4)), picture.shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]
    return (picture * (1 - density) + 220 * density).clip(0, 255).astype(np.uint8)


# The last three are kept out of training.
CORRUPTIONS = {"noise 2": noise(2), "noise 5": noise(5), "speckle": speckle, "motion blur": motion_blur, "fog": fog}


def at_share(picture, patch, share, rng):
    return threats.paste(picture, patch, threats.random_placement(picture.shape, patch.shape, rng, share=share))


def pictures(data):
    """Yields each test picture's group, its pixels, and its true mask or None if it is clean."""
    rng = np.random.default_rng(0)
    whole = [read_picture(path) for path in list_pictures(data / "coco")]
    imagenet = [read_picture(path) for path in list_pictures(data / "imagenet")[500:]]
    crops = [threats.paper_crop(photo) for photo in whole + imagenet]
    paper = [patch.rgba for patch in threats.load_patches(data / "imagenet-patch")]
    for number, crop in enumerate(crops):
        yield "224 px", crop, None
        if number % 2 == 0:
            patch = paper[number // 2 % 10]
            pasted = threats.paste(crop, patch, threats.paper_placement(crop.shape, patch.shape, rng))
            yield "ImageNet-Patch, 224 px", pasted.picture, pasted.mask
        for name, corrupt in CORRUPTIONS.items() if number % 6 == 0 else ():
            yield f"224 px, {name}", corrupt(crop, rng), None
            yield f"ImageNet-Patch, {name}", corrupt(pasted.picture, rng), pasted.mask
    for number, photo in enumerate(whole):
        yield "whole photos", photo, None
        if number < 200:
            pasted = at_share(photo, paper[number % 10], (0.1, 0.6), rng)
            yield "ImageNet-Patch, 10 to 60% of whole photos, JPEG", jpeg(pasted.picture, 75), pasted.mask
    for start in range(0, 480, 6):
        tiles = [resize(photo, 640, 540) for photo in whole[start : start + 6]]
        frame = np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])])
        yield "1080p frames", frame, None
        for share in (0.04, 0.06):
            pasted = at_share(frame, paper[start // 6 % 10], (share, share), rng)
            yield f"ImageNet-Patch, {share:.0%} of 1080p frames", pasted.picture, pasted.mask
    yield from (("busy scenes", read_picture(path), None) for path in list_pictures(data / "benign/scenes"))
    yield from indexed(data, crops, rng)


def indexed(data, crops, rng):
    """Other people's patches by family, logos and QR codes, and photographs of prints."""
    files = defaultdict(list)
    with (data / "index.csv").open(newline="") as index:
        for row in csv.DictReader(index):
            kind, folder = row["file"].split("/")[:2]
            if kind == "published-patches":
                files[f"{folder} ({'naturalistic' if row['style'] == 'naturalistic' else 'optimised'})"].append(
                    row["file"]
                )
            elif folder == "overlays":
                files["logos and QR codes"].append(row["file"])
            elif kind == "printed":
                photo = read_picture(data / row["file"])
                mask = np.zeros(photo.shape[:2], bool)
                for left, top, right, bottom in json.loads(row["boxes_xyxy"] or "[]"):
                    mask[top:bottom, left:right] = True
                yield ("printed patches", photo, mask) if folder == "patched" else ("ordinary prints", photo, None)
    for group, names in files.items():
        stickers, harmless = [read_rgba(data / name) for name in names], group.startswith("logos")
        for number in range(156 if harmless else 40):
            pasted = at_share(crops[rng.integers(len(crops))], stickers[number % len(stickers)], (0.19, 0.4), rng)
            yield group, pasted.picture, None if harmless else pasted.mask


def main(data):
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in ("clean", "patched", "masks")}
        for number, (group, picture, mask) in enumerate(pictures(data)):
            write_png(folders["clean" if mask is None else "patched"] / group / f"{number}.png", picture)
            if mask is not None:
                write_png(folders["masks"] / group / f"{number}.png", mask)
        for model in ("default", "fast"):
            options = [f"--{name}={folder}" for name, folder in folders.items()]
            call = [sys.executable, "-m", "unpatch", "evaluate", *options, "--model", model, "--format", "csv"]
            (RESULTS / f"detector-{model}.csv").write_bytes(subprocess.check_output(call))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
