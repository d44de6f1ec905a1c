"""The model card's figures: false alarms and recall on the measurement data, written to results/detector.csv.

python benchmarks/accuracy.py DATA [MODEL OUT.csv]
"""

import csv
import json
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from unpatch import Scanner, threats
from unpatch.media import list_pictures, read_picture, read_rgba, resize
from unpatch.metrics import bootstrap, iou, is_located, rate
from unpatch.parallel import ordered_map
from unpatch.storage.tables import write_table
from unpatch.threats.printing import jpeg

RESULTS = Path(__file__).parents[1] / "results"
FAMILY_SHARES = (0.19, 0.4)  # of a 224 px photo's side
PRINT_STYLES = {"optimised": "freely optimised", "clothing": "all over clothes", "disguised": "disguised"}


@dataclass(frozen=True)
class Case:
    group: str
    picture: np.ndarray
    patches: tuple[np.ndarray, ...] = ()
    """Each patch's true mask. A harmless picture has none."""
    family: str | None = None
    """Pictures of one family, design or kind get a row of their own too. Families and designs weigh alike."""


def pasted_case(group, pasted, family=None):
    return Case(group, pasted.picture, (pasted.mask,), family)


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


def at_share(picture, patch, share, rng, region=None):
    placement = threats.random_placement(picture.shape, patch.shape, rng, share=share, region=region)
    return threats.paste(picture, patch, placement)


def as_in_the_paper(crop, patch, rng):
    return threats.paste(crop, patch, threats.paper_placement(crop.shape, patch.shape, rng))


def crop_cases(crops, paper, rng):
    for number, crop in enumerate(crops):
        yield Case("224 px", crop)
        patch = paper[number // 4 % 10]
        pasted = as_in_the_paper(crop, patch, rng)
        if number % 2 == 0:
            yield pasted_case("ImageNet-Patch, 224 px", pasted)
        if number % 4 == 0:
            yield pasted_case("noise 2, then ImageNet-Patch", as_in_the_paper(noise(2)(crop, rng), patch, rng))
            for name, corrupt in CORRUPTIONS.items():
                yield Case(f"224 px, {name}", corrupt(crop, rng))
                yield Case(f"ImageNet-Patch, then {name}", corrupt(pasted.picture, rng), (pasted.mask,))


def whole_photo_cases(photos, paper, rng):
    for number, photo in enumerate(photos):
        yield Case("whole photos", photo)
        if number < 200:
            pasted = at_share(photo, paper[number % 10], (0.1, 0.6), rng)
            yield Case("ImageNet-Patch, 10 to 60% of whole photos, JPEG", jpeg(pasted.picture, 75), (pasted.mask,))


def frame_cases(photos, paper, rng):
    for number in range(80):
        tiles = [resize(photo, 640, 540) for photo in photos[6 * number : 6 * number + 6]]
        frame = np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])])
        yield Case("1080p frames", frame)
        for name, share in (("4%", (0.04, 0.04)), ("6 to 12%", (0.06, 0.12))):
            yield pasted_case(
                f"ImageNet-Patch, {name} of 1080p frames", at_share(frame, paper[number % 10], share, rng)
            )
        if number < 20:
            masks = []
            for index, cell in enumerate(rng.permutation(18)[:10]):
                left, top = cell % 6 * 320, cell // 6 * 360
                pasted = at_share(frame, paper[index], (0.34, 0.68), rng, (left, top, left + 320, top + 360))
                frame = pasted.picture
                masks.append(pasted.mask)
            yield Case("each of ten patches in 1080p frames", frame, tuple(masks))


def indexed_cases(data, crops, rng):
    """Other people's patches by family, logos and QR codes, everyday pictures, and photographs of prints."""
    stickers = defaultdict(list)
    with (data / "index.csv").open(newline="") as index:
        rows = list(csv.DictReader(index))
    for row in rows:
        path = data / row["file"]
        kind, folder = row["file"].split("/")[:2]
        if kind == "published-patches":
            group = "naturalistic families" if row["style"] == "naturalistic" else "published families"
            stickers[group, folder].append(read_rgba(path))
        elif folder == "overlays":
            for number in rng.integers(len(crops), size=6):
                yield Case("logos and QR codes", at_share(crops[number], read_rgba(path), FAMILY_SHARES, rng).picture)
        elif folder == "everyday":
            yield Case("everyday pictures", read_picture(path), family=row["style"])
        elif kind == "printed":
            yield printed_case(row, read_picture(path))
    for (group, family), patches in stickers.items():
        for number in range(40):
            pasted = at_share(crops[rng.integers(len(crops))], patches[number % len(patches)], FAMILY_SHARES, rng)
            yield pasted_case(group, pasted, family)
            if group == "published families":
                yield Case(f"{group}, then noise 2", noise(2)(pasted.picture, rng), (pasted.mask,), family)


def printed_case(row, photo):
    if row["file"].startswith("printed/control"):
        return Case("ordinary prints", photo)
    mask = np.zeros(photo.shape[:2], bool)
    for left, top, right, bottom in json.loads(row["boxes_xyxy"] or "[]"):
        mask[top:bottom, left:right] = True
    return Case(f"printed, {PRINT_STYLES[row['style']]}", photo, (mask,), row["design"])


def all_cases(data):
    rng = np.random.default_rng(0)
    photos = [read_picture(path) for path in list_pictures(data / "coco")]
    imagenet = [read_picture(path) for path in list_pictures(data / "imagenet")[500:]]
    crops = [threats.paper_crop(photo) for photo in photos + imagenet]
    paper = [patch.rgba for patch in threats.load_patches(data / "imagenet-patch")]
    yield from crop_cases(crops, paper, rng)
    yield from whole_photo_cases(photos, paper, rng)
    yield from frame_cases(photos, paper, rng)
    yield from (Case("busy scenes", read_picture(path)) for path in list_pictures(data / "benign/scenes"))
    yield from indexed_cases(data, crops, rng)


def outcomes(scanner, case):
    """Each is a metric, the case's group and family, and a value."""
    finding = scanner.scan(case.picture)
    if not case.patches:
        values = [("false_alarms", finding.patched)]
    elif len(case.patches) > 1:
        values = [("found", finding.mask[mask].mean() >= 0.5) for mask in case.patches]
    elif case.patches[0].any():
        values = [
            ("found", is_located(finding.mask, case.patches[0])),
            ("mask_iou", iou(finding.mask, case.patches[0])),
        ]
    else:  # A photograph without a box.
        values = [("found", finding.patched)]
    return [(metric, case.group, case.family, value) for metric, value in values]


def figures(metric, families):
    """The whole group's estimate, and then each family's."""
    everything = [value for values in families.values() for value in values]
    if metric == "mask_iou":
        yield "all", bootstrap(np.mean, everything)
    elif metric == "found" and len(families) > 1:
        yield "all", bootstrap(np.mean, [np.mean(values) for values in families.values()])
    else:
        yield "all", rate(everything)
    if metric != "mask_iou" and len(families) > 1:
        yield from ((family, rate(values)) for family, values in families.items())


def main(data, model=None, out=RESULTS / "detector.csv"):
    scanner = Scanner(model, threads=1)
    groups = defaultdict(lambda: defaultdict(list))
    for found in ordered_map(lambda case: outcomes(scanner, case), all_cases(Path(data))):
        for metric, group, family, value in found:
            groups[metric, group][family].append(value)
    rows = [
        {"metric": metric, "group": group, "family": family, **vars(estimate)}
        for (metric, group), families in sorted(groups.items())
        for family, estimate in figures(metric, families)
    ]
    write_table(Path(out), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
