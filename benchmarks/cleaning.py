"""What cleaning does to classifiers' accuracy, written to results/cleaning.csv.

python benchmarks/cleaning.py DATA
"""

import csv
import sys
from itertools import batched
from pathlib import Path

import numpy as np
import torch

from unpatch import Scanner, threats
from unpatch.media import list_pictures, read_picture
from unpatch.metrics import rate
from unpatch.models.backbones import Normalise, load_timm
from unpatch.models.compute import fast_precision, to_tensor
from unpatch.parallel import ordered_map
from unpatch.storage.tables import write_table

RESULTS = Path(__file__).parents[1] / "results" / "cleaning.csv"
PHOTOS = 500
MODELS = ("resnet18.tv_in1k", "resnet50.a1_in1k", "swin_tiny_patch4_window7_224.ms_in1k")
CLEANINGS = {
    "none": None,
    "default": {},
    "denoise": {"denoise": True},
    "full strength": {"denoise": True, "full_strength": True},
}
# Each condition's steps, in the order applied, and the cleanings that differ under it.
CONDITIONS = {
    "clean": ("none",),
    "patch": ("none", "default"),
    "gaussian": ("none", "denoise", "full strength"),
    "gaussian+patch": ("none", "default", "full strength"),
    "patch+shot": ("none", "default"),
    "patch+impulse": ("none", "default"),
}


def attacked(photo, condition, patch, seed):
    for step in condition.split("+"):
        if step == "patch":
            photo = threats.paste(photo, patch, threats.paper_placement(photo.shape, patch.shape, seed)).picture
        elif step != "clean":
            photo = threats.add_noise(photo, step, seed=seed)
    return photo


@torch.inference_mode()
def predictions(model, pictures):
    normalise = Normalise.like(model)
    with fast_precision(torch.device("cpu")):
        return np.concatenate([model(normalise(to_tensor(batch))).argmax(1) for batch in batched(pictures, 16)])


def rows(data):
    photos = [threats.paper_crop(read_picture(path)) for path in list_pictures(data / "imagenet")[-PHOTOS:]]
    with (data / "imagenet/labels.csv").open(newline="") as table:
        labels = [int(row["class_index"]) for row in csv.DictReader(table)][-PHOTOS:]
    patches = [patch.rgba for patch in threats.load_patches(data / "imagenet-patch")]
    models = {name: load_timm(name).to(memory_format=torch.channels_last) for name in MODELS}
    scanner = Scanner(threads=1)
    for condition, cleanings in CONDITIONS.items():
        pictures = [attacked(photo, condition, patches[seed % 10], seed) for seed, photo in enumerate(photos)]
        findings = list(ordered_map(scanner.scan, pictures))
        for cleaning in cleanings:
            options = CLEANINGS[cleaning]
            seen = pictures
            if options is not None:
                seen = [scanner.clean(*pair, **options) for pair in zip(pictures, findings, strict=True)]
            for name, model in models.items():
                accuracy = rate(predictions(model, seen) == labels)
                yield {"model": name, "condition": condition, "cleaning": cleaning, **vars(accuracy)}


if __name__ == "__main__":
    write_table(RESULTS, rows(Path(sys.argv[1])))
