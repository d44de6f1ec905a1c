"""Timings of the dataset, the benchmark and audits, each beside its peer."""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from timing import Figure, command, python, seconds
from torchvision import transforms

from unpatch import threats
from unpatch.benchmark import FeatureCache, Method, run_benchmark
from unpatch.benchmark.images import Images
from unpatch.benchmark.pairs import Pair
from unpatch.media import list_pictures, read_picture, write_png
from unpatch.models.backbones import Normalise
from unpatch.models.encoders import Encoder, load_encoder


def small_dataset(data, count):
    return threats.PatchDataset(data / "coco", threats.load_patches(data / "imagenet-patch"), count, count)


def dataset(data, scratch):
    from imagecorruptions import corrupt

    torch.set_num_threads(1), cv2.setNumThreads(1)
    start = time.perf_counter()
    threats.write_dataset(images := small_dataset(data, 50), scratch / "ours", workers=1)
    ours, crop = (
        len(images) / (time.perf_counter() - start),
        transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)]),
    )
    place, sampled = transforms.RandomAffine(22.5, (68 / 224, 68 / 224)), images.samples[::3]

    def usual_way():
        for number, sample in enumerate(sampled):
            picture = transforms.functional.to_tensor(crop(Image.open(images.folder / sample.photo).convert("RGB")))
            if sample.patch:
                layer = place(
                    torch.nn.functional.pad(transforms.functional.to_tensor(images.patches[sample.patch]), (87,) * 4)
                )
                picture = picture * (1 - layer[3]) + layer[:3] * layer[3]
            pixels = np.asarray(transforms.functional.to_pil_image(picture))
            pixels = corrupt(pixels, 2, f"{sample.noise}_noise") if sample.noise else pixels
            Image.fromarray(pixels).save(scratch / f"{number}.png")

    peer = "PIL + torchvision + imagecorruptions"
    yield Figure("dataset, one core", "Python", ours, "images/s", None, peer, len(sampled) / seconds(usual_way))
    cv2.setNumThreads(-1)
    options = ("--patches", data / "imagenet-patch", "--clean", 250, "--patched", 250, "--out", scratch / "dataset")
    elapsed, peak = command("dataset", data / "coco", *options)
    yield Figure("dataset of 6,050 images", "command", 6050 / elapsed, "images/s", peak)


def encoding(data, scratch):
    torch.set_num_threads(1)
    encoder, images = load_encoder("vgg16.tv_in1k"), small_dataset(data, 5)
    view, batches = (
        Images(images, images.samples[:64]),
        [torch.rand(8, 3, 224, 224).contiguous(memory_format=torch.channels_last)] * 8,
    )
    encoder(batches[0]), encoder.fingerprint
    bare, ours = (
        64 / seconds(list, map(encoder, batches)),
        64 / seconds(FeatureCache(scratch / "cache", "cpu").fill, encoder, view),
    )
    yield Figure(
        "encode with VGG16 into the cache, one core", "Python", ours, "images/s", None, "the bare encoder", bare
    )


def audits(data, scratch):
    options = ("--labels", data / "imagenet/labels.csv", "--patches", data / "imagenet-patch", "--limit", 20)
    elapsed, peak = command("audit", "resnet18", "--images", data / "imagenet", *options, "--out", scratch / "audit")
    yield Figure("audit ResNet-18 on 20 photos, 22 cases each", "command", elapsed, "s", peak)


def memory(data, scratch):
    elapsed, peak = python(__file__, data, scratch)
    yield Figure("benchmark at full size, with stand-in features as wide as VGG16's", "Python", elapsed, "s", peak)


def as_wide_as_vgg16(network, pixels):
    return {"flat": torch.nn.functional.adaptive_avg_pool2d(pixels, 92).flatten(1)[:, :25088]}


def run_at_full_size(data, scratch):
    """48,400 images through the real cache and the hungriest classifiers. Real VGG16 would take hours."""
    for number, path in enumerate(list_pictures(data / "backgrounds")[:2010]):
        for mirrored in (1, -1):
            write_png(
                scratch / f"photos/{number}_{mirrored}.png", threats.paper_crop(read_picture(path)[:, ::mirrored])
            )
    images = threats.PatchDataset(scratch / "photos", threats.load_patches(data / "imagenet-patch"))
    encoder = Encoder("stand-in", load_encoder("vgg16.tv_in1k").network, Normalise.imagenet(), as_wide_as_vgg16)
    cache = FeatureCache(scratch / "features", "cpu")
    methods = [Method(name, lambda name=name: Pair(encoder, "flat", name, cache)) for name in ("logistic", "svc")]
    run_benchmark(images, methods, scratch / "full", train_patches=["patch4"])


if __name__ == "__main__":
    run_at_full_size(Path(sys.argv[1]), Path(sys.argv[2]))
