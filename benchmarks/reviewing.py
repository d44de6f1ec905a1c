"""The review page at 5,000 alarms, and teaching with heat maps."""

import shutil
import time
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure as Plot
from playwright.sync_api import sync_playwright
from scanning import some_patched
from timing import Figure, command, seconds

from unpatch import Scanner, threats
from unpatch.media import list_pictures, read_picture
from unpatch.media.saving import encode_jpeg
from unpatch.metrics import is_located
from unpatch.parallel import ordered_map

ALARMS = 5000
COLOURS = ("viridis", "jet", "plasma", "turbo", "coolwarm", "hsv")


def review(data, scratch):
    (folder := scratch / "flagged").mkdir()
    for number, picture in enumerate(some_patched(data, 320, 240, ALARMS, every=1)):
        (folder / f"{number}.jpg").write_bytes(encode_jpeg(picture, 90))
    elapsed, peak = command("scan", folder, "--report", report := scratch / "report.html")
    yield Figure(f"scan {ALARMS} patched pictures into a report", "command", elapsed, "s", peak)
    yield Figure("its size", "page", report.stat().st_size / 1e6, "MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(report.as_uri())
        count = page.inner_text("#count").split()[0]
        yield Figure(f"open it in Chromium, with {count} places", "page", time.perf_counter() - start, "s")
        yield Figure("sort it by name", "page", 1000 * seconds(page.select_option, "#order", "name"), "ms")
        yield Figure(
            "mark a card", "page", 1000 * np.mean([seconds(page.keyboard.press, "h") for _ in range(100)]), "ms"
        )


def write_heat_maps(folder, seeds):
    """Random data, as Matplotlib shows it."""
    folder.mkdir()
    for seed in seeds:
        rng = np.random.default_rng(seed)
        axes = (plot := Plot()).subplots()
        values = (rng.random if seed % 2 else rng.standard_normal)((rng.integers(12, 64),) * 2)
        smoothing = str(rng.choice(["nearest", "nearest", "bicubic"]))
        plot.colorbar(axes.imshow(values, colormaps[COLOURS[seed // 2 % len(COLOURS)]], interpolation=smoothing))
        plot.savefig(folder / f"{seed}.png")
    return folder


def teaching(data, scratch):
    lesson = write_heat_maps(scratch / "lesson", range(20))
    others = [read_picture(path) for path in list_pictures(write_heat_maps(scratch / "others", range(20, 120)))]
    elapsed, peak = command("teach", lesson, "--out", scratch / "taught.onnx")
    yield Figure("teach 20 heat maps", "command", elapsed, "s", peak)
    scanners = Scanner(scratch / "taught.onnx", threads=1), Scanner(threads=1)
    patches = [patch.rgba for patch in threats.load_patches(data / "imagenet-patch")]
    crops = [threats.paper_crop(read_picture(path)) for path in list_pictures(data / "imagenet")[:500]]

    def pasted(pictures, place):
        return [threats.paste(each, patches[n % 10], place(each.shape, (50, 50), n)) for n, each in enumerate(pictures)]

    def anywhere(*arguments):
        return threats.random_placement(*arguments, share=(0.12, 0.25))

    on_photos = pasted(crops, threats.paper_placement)
    trials = {
        "alarms on 100 other heat maps": (others, lambda scanner, picture: scanner.scan(picture).patched),
        "patches found on or beside those 100": (
            pasted(others, anywhere),
            lambda scanner, case: scanner.scan(case.picture).mask[case.mask].mean() >= 0.5,
        ),
        "patches found on 500 photos": (
            on_photos,
            lambda scanner, case: is_located(scanner.scan(case.picture).mask, case.mask),
        ),
    }
    for job, (cases, outcome) in trials.items():
        after, before = (np.mean(list(ordered_map(partial(outcome, scanner), cases))) for scanner in scanners)
        yield Figure(job, "Python", after, "share", None, "before teaching", before)
