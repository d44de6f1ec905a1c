"""A varied bank of adversarial patches, optimised against pretrained networks.

Each batch pairs a victim with a style and draws its own size, step count and smoothness. Variety matters more to
the detector than any one patch's strength.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from unpatch.attack.designs import Pixels, Strokes, Waves
from unpatch.attack.optimiser import Scene, optimise, roughness
from unpatch.media import Picture
from unpatch.models.backbones import Normalise, load_timm
from unpatch.models.compute import fast_precision, to_pictures, to_tensor
from unpatch.progress import Progress
from unpatch.storage.writing import write_array
from unpatch.threats import Placement, rng_for
from unpatch.training.photos import random_crop

BATCH = 16
VICTIMS = (
    "resnet18.tv_in1k",
    "mobilenetv2_100.ra_in1k",
    "resnet50.tv_in1k",
    "deit_tiny_patch16_224.fb_in1k",
    "resnet18.tv_in1k",
    "vgg16.tv_in1k",
    "mobilenetv2_100.ra_in1k",
    "resnet18.tv_in1k",
    "resnet50.tv_in1k",
    "resnet18.tv_in1k",
    "resnet18.tv_in1k",
)  # The cheap ones come up more often. Eleven victims and ten styles meet in every pairing.
STYLES = ("waves", "pixels", "photo", "waves", "smooth", "coarse", "waves", "monochrome", "smoothed pixels", "tiled")
BOLD_VICTIMS = (*["resnet18.tv_in1k"] * 6, "resnet50.tv_in1k", "deit_tiny_patch16_224.fb_in1k")
# Whole families that training never sees: networks and a style of their own.
VALIDATION_VICTIMS = ("efficientnet_b0.ra_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k")
VALIDATION_STYLES = ("two inks", "waves", "smoothed pixels")


@dataclass(frozen=True)
class Bank:
    training: list[np.ndarray]
    validation: list[np.ndarray]
    objects: list[np.ndarray]
    """The training patches that still look like the photo that they started from."""


def make_bank(
    photos: Sequence[Picture], count: int, seed: int, folder: Path, device: torch.device, progress: Progress
) -> Bank:
    """About `count` training patches and a tenth as many for validation. Batches found in `folder` are reused."""
    quick, bold, objects = (-(-count * tenths // (10 * BATCH)) for tenths in (5, 3, 2))
    series = {
        "training": (quick, VICTIMS, STYLES),
        "validation": (-(-quick // 10), VALIDATION_VICTIMS, VALIDATION_STYLES),
        "training-bold": (bold, BOLD_VICTIMS, ("bold",)),
        "validation-bold": (-(-bold // 10), VALIDATION_VICTIMS, ("bold",)),
        "training-object": (objects, BOLD_VICTIMS, ("object",)),
        "validation-object": (-(-objects // 10), VALIDATION_VICTIMS, ("object",)),
    }
    plan = [(name, index) for name, (batches, _, _) in series.items() for index in range(batches)]
    bank = Bank([], [], [])
    for done, (name, index) in enumerate(plan, 1):
        _, victims, styles = series[name]
        if not (path := folder / f"{name}-{index:04}.npy").exists():
            rng = rng_for(seed, "bank", name, index)
            write_array(
                path, make_batch(photos, victims[index % len(victims)], styles[index % len(styles)], rng, device)
            )
        # Bold patches are the strongest, and take twice as long to make. They are drawn twice as often.
        getattr(bank, name.partition("-")[0]).extend([*np.load(path)] * (2 if "bold" in name else 1))
        bank.objects.extend(np.load(path) if name == "training-object" else [])
        progress("Optimising patches", done, len(plan))
    return bank


def make_batch(
    photos: Sequence[Picture],
    victim: str,
    style: str,
    rng: np.random.Generator,
    device: torch.device,
    evade: Callable[[Tensor], Tensor] | None = None,
) -> np.ndarray:
    """`BATCH` patches, each raising a class of its own. `evade` adds a loss, such as a detector's suspicion."""
    network = _victim(victim, device)
    side = 48 if "vgg" in victim else int(rng.choice([48, 60, 84, 108], p=[0.25, 0.35, 0.28, 0.12]))
    side = int(rng.choice([44, 58, 76], p=[0.4, 0.45, 0.15])) if style == "bold" else side
    side = int(rng.choice([58, 76])) if style == "object" else side
    grain = rng.uniform(0, 0.15) if style in {"bold", "object"} else 0
    design, step_size, smoothness = _design(style, side, photos, rng)
    targets = torch.from_numpy(rng.integers(1000, size=(BATCH, 1))).to(device)
    if style == "object":  # An attacker who starts from a photo takes one of the target, and exaggerates it.
        with torch.no_grad():
            targets = network(interpolate(design().to(device), 128, mode="bicubic")).argmax(1, keepdim=True)

    def loss(pictures: Tensor) -> Tensor:
        # Only high contrast survives noise and fading.
        seen = (
            0.1 + 0.8 * pictures + grain * torch.from_numpy(rng.standard_normal(pictures.shape, np.float32)).to(device)
            if grain
            else pictures
        )
        with fast_precision(device, enabled=victim.startswith(("resnet", "vgg", "deit", "vit"))):  # Not depthwise.
            logits = network(seen.contiguous(memory_format=torch.channels_last)).float()
        # In units of the victim's spread, so that one weight for smoothness or evasion suits every victim.
        lead = (logits.gather(1, targets) - logits.mean(1, keepdim=True)) / logits.std(1, keepdim=True).detach()
        return -lead.mean() + (evade(pictures) if evade else 0)

    patches = optimise(
        design.to(device),
        _scenes(photos, side, rng, device),
        loss,
        steps=int(rng.integers(40, 100)) + (70 if style == "bold" else 0),
        step_size=step_size,
        penalty=lambda patches: smoothness * roughness(patches),
    )
    return to_pictures(patches)


@cache
def _victim(name: str, device: torch.device) -> nn.Module:
    model = load_timm(name, **({"dynamic_img_size": True} if "_patch16" in name else {}))
    network = nn.Sequential(Normalise.like(model), _for_small_crops(model) if "vgg" in name else model)
    network.requires_grad_(False)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _for_small_crops(vgg: Any) -> nn.Module:
    """VGG's first dense layer wants a 7 x 7 map. Its summed kernel gives the same answer for a uniform one."""
    layers: list[nn.Module] = [vgg.features, nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    for convolution in (vgg.pre_logits.fc1, vgg.pre_logits.fc2):
        dense = nn.Linear(convolution.in_channels, convolution.out_channels)
        dense.weight.data, dense.bias = convolution.weight.data.sum((2, 3)), convolution.bias
        layers += [dense, nn.ReLU()]
    return nn.Sequential(*layers, vgg.head.fc)


def _design(
    style: str, side: int, photos: Sequence[Picture], rng: np.random.Generator
) -> tuple[nn.Module, float, float]:
    """The design, its step size, and the weight of its roughness."""
    generator = torch.Generator().manual_seed(int(rng.integers(1 << 62)))
    if style == "bold":
        grey = torch.full((BATCH, 3, side, side), 0.5)
        return (
            Strokes(grey, rng.uniform(0.55, 1.1), rng.uniform(0, 3), rng.uniform(0.2, 0.9)),
            rng.uniform(0.06, 0.11),
            rng.choice([0, 0, 3]),
        )
    if style == "object":
        start = to_tensor([random_crop(photos, side, rng, (side / 300, side / 160)) for _ in range(BATCH)])
        strokes = Strokes(start, rng.uniform(0.45, 1), 0, rng.uniform(0.2, 0.95))
        return strokes, rng.uniform(0.035, 0.08), 0
    if "pixels" in style or style == "coarse":
        cells = side // int(rng.integers(2, 5)) if style == "coarse" else side
        start = 0.5 + (torch.rand(BATCH, 3, cells, cells, generator=generator) - 0.5) * rng.choice([0.1, 1])
        smoothness = rng.uniform(10, 40) if style == "smoothed pixels" else 0
        return Pixels(start, side, blocky=rng.random() < 0.3), rng.uniform(0.05, 0.14), smoothness
    # From natural colours, whose channels move together, to fully independent ones.
    togetherness = torch.rand(BATCH, 1, 1, generator=generator) * 0.6
    colours = (1 - togetherness) * torch.eye(3) + togetherness / 3**0.5
    if style == "monochrome":
        colours = torch.ones(BATCH, 3, 1)
    elif style == "two inks":
        colours = torch.randn(BATCH, 3, 2, generator=generator) * 0.7
    base = to_tensor([random_crop(photos, side, rng, (0.2, 0.6)) for _ in range(BATCH)]) if style == "photo" else None
    decay = rng.uniform(1.3, 1.8) if style == "smooth" else rng.uniform(0.6, 1.3)
    tiles = int(rng.integers(2, 4)) if style == "tiled" and side > 48 else 1
    step_size = rng.uniform(0.18, 0.5) * (0.4 if style == "photo" else 1) * max(1, decay)
    return Waves(colours, side, decay, generator, base, tiles), step_size, rng.choice([0, 5, 15])


def _scenes(photos: Sequence[Picture], side: int, rng: np.random.Generator, device: torch.device) -> Iterator[Scene]:
    """Tight crops around the patch: a tenth of the arithmetic of whole pictures."""
    frame, turn = -(-(side + 4) // 16) * 16, rng.choice([8, 22.5, 45])
    backgrounds = to_tensor([random_crop(photos, frame, rng) for _ in range(BATCH)], device)
    while True:
        centres, scales = frame / 2 + rng.uniform(-5, 5, (BATCH, 2)), rng.uniform(0.85, 1.1, BATCH)
        placements = [
            Placement.at((x, y), side * scale, rng.uniform(-turn, turn))
            for (x, y), scale in zip(centres, scales, strict=True)
        ]
        backgrounds = backgrounds.roll(1, 0)
        yield backgrounds, placements
