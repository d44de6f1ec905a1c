"""Pictures for the tests, all made from the demo's public-domain photos and a patch of our own."""

import io
import json
import time
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from typer.testing import CliRunner

import unpatch.demo
from unpatch.cli import app
from unpatch.media import read_picture, resize, write_png
from unpatch.scanning.recall_check import known_patches
from unpatch.threats import Placement, paste

DEMO = Path(unpatch.demo.__file__).parent
# A blatant one, from the bank's optimiser: these tests check geometry and formats, and benchmarks/ measures accuracy.
PATCH = read_picture(Path(__file__).with_name("patch.png"))
POSTER = resize(np.ascontiguousarray(known_patches()[3].swapaxes(0, 1)[..., [1, 2, 0]]), 128, 128)
NAMES = ("coffee", "cat", "rocket", "astronaut")


@cache
def photo(name="coffee"):
    return read_picture(DEMO / f"{name}.jpg")


def crop(number, side=224):
    """A different clean picture for each number."""
    rng, source = np.random.default_rng(number), photo(NAMES[number % 4])
    extent = int(rng.integers(150, 290))
    top, left = (rng.integers(length - extent) for length in source.shape[:2])
    return resize(np.ascontiguousarray(source[top : top + extent, left : left + extent]), side, side)


def patched(picture=None, box=(60, 40, 130, 110)):
    return paste(photo() if picture is None else picture, PATCH, Placement.in_box(box))


def poster_view(number):
    """A poster that raises an alarm, at another size and place for each number."""
    rng = np.random.default_rng(number)
    where = Placement.at(rng.uniform(130, 190, 2), rng.uniform(115, 150), rng.uniform(-8, 8))
    return paste(resize(photo(NAMES[number % 4]), 400, 320), POSTER, where)


def encoded(image, kind="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def photo_folder(folder, count, first=0, side=224):
    for number in range(first, first + count):
        write_png(folder / f"{number:03}.png", crop(number, side))
    return folder


def patch_folder(folder, count=2):
    for number in range(count):
        write_png(folder / f"patch{number}.png", resize(np.ascontiguousarray(np.rot90(PATCH, number)), 50, 50))
    return folder


def files_under(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run(*arguments, **options):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False, **options)


def wait_for(condition, seconds=60):
    """Generous, so that a busy machine fails no test."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
