"""The kinds of patch that the bank holds, as a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import nn

from unpatch.attack.designs import Pixels, SmoothedPixels, Waves
from unpatch.media import Picture
from unpatch.models.compute import to_tensor
from unpatch.synthesis.sampling import Range, pick, random_crop

RESNET18 = "resnet18.tv_in1k"
RESNET50 = "resnet50.tv_in1k"
MOBILENET = "mobilenetv2_100.ra_in1k"
DEIT = "deit_tiny_patch16_224.fb_in1k"
VGG = "vgg16.tv_in1k"
# Taken in turn. The cheap ones come up more often.
CHEAP = (RESNET18, RESNET18, RESNET50, RESNET18, RESNET18, DEIT)
VARIED = (RESNET18, MOBILENET, VGG, RESNET18, RESNET50, DEIT)


@dataclass(frozen=True)
class Style:
    """Each batch of a style draws its own values from these ranges."""

    design: Literal["pixels", "smoothed", "waves"]
    share: float
    """Of the bank."""
    sides: tuple[int, ...]
    steps: Range
    step_size: Range
    victims: tuple[str, ...] = CHEAP
    smoothness: Range = (0, 0)
    """The weight of the penalty on roughness."""
    grain: Range = (0, 0)
    """Noise between the patch and the victim. Only high contrast survives it."""
    scale: Range = (0.85, 1.1)
    """Of the patch as the victim sees it. A wide range, as printed attacks use, leaves broad shapes."""
    from_photo: bool = False
    coarseness: tuple[int, ...] = (1,)
    """For pixels: the side of each free cell."""
    softness: Range = (0.55, 1.1)
    """For smoothed pixels: the blur of each step's gradient."""
    breadth: Range = (0, 3)
    """For smoothed pixels: the weight of broad washes of colour."""
    togetherness: Range = (0.2, 0.9)
    """For smoothed pixels and waves: how far the channels move together, as natural colours do."""
    decay: Range = (0.6, 1.3)
    """For waves: how fast amplitudes fall with frequency."""
    monochrome: bool = False
    tiles: tuple[int, ...] = (1,)


_CONTRASTY = Style("smoothed", 0.25, (44, 58, 58, 76), (110, 160), (0.06, 0.11), smoothness=(0, 2), grain=(0, 0.15))
_OBJECT = replace(
    _CONTRASTY, share=0.08, sides=(58, 76), steps=(40, 100), step_size=(0.035, 0.08), from_photo=True, breadth=(0, 0)
)
_WAVES = Style("waves", 0.11, (48, 60, 76), (50, 90), (0.12, 0.4), VARIED, (0, 15), togetherness=(0, 0.6))
_PIXELS = Style("pixels", 0.06, (44, 60), (40, 80), (0.05, 0.14), VARIED, coarseness=(1, 1, 2, 3, 4))
# Made to be printed: large, smooth, and seen from near and far.
_POSTER = replace(
    _WAVES,
    share=0.2,
    sides=(92, 108),
    steps=(90, 130),
    step_size=(0.08, 0.2),
    victims=(RESNET18,),
    smoothness=(10, 30),
    grain=(0.02, 0.1),
    scale=(0.55, 1),
    decay=(1.2, 1.5),
)

# A name seeds its batches, so another name gives another bank.
STYLES = {
    "bold": _CONTRASTY,
    "object": _OBJECT,
    "poster": _POSTER,
    "bold poster": replace(
        _POSTER, design="smoothed", share=0.12, step_size=(0.03, 0.06), smoothness=(5, 15), softness=(1.2, 2)
    ),
    "waves": _WAVES,
    "painted over": replace(_WAVES, share=0.04, step_size=(0.08, 0.2), victims=CHEAP, from_photo=True),
    "monochrome": replace(_WAVES, share=0.06, step_size=(0.2, 0.6), victims=CHEAP, monochrome=True),
    "tiled": replace(_WAVES, share=0.03, sides=(84,), victims=CHEAP, decay=(0.9, 1.5), tiles=(2, 3)),
    "pixels": _PIXELS,
    "smoothed pixels": replace(_PIXELS, share=0.05, steps=(60, 100), smoothness=(10, 40), coarseness=(1,)),
}


def make_design(style: Style, count: int, photos: Sequence[Picture], rng: np.random.Generator) -> nn.Module:
    """The parameters of `count` patches of one size, before any optimising."""
    side = pick(style.sides, rng)
    generator = torch.Generator().manual_seed(int(rng.integers(1 << 62)))
    start = torch.full((count, 3, side, side), 0.5)
    if style.from_photo:
        start = to_tensor([random_crop(photos, side, rng, (side / 300, side / 160)) for _ in range(count)])
    if style.design == "smoothed":
        spans = (style.softness, style.breadth, style.togetherness)
        return SmoothedPixels(start, *(rng.uniform(*span) for span in spans))
    if style.design == "pixels":
        cells = side // pick(style.coarseness, rng)
        static = torch.rand(count, 3, cells, cells, generator=generator) - 0.5
        return Pixels(0.5 + static * pick((0.1, 1), rng), side, blocky=rng.random() < 0.3)
    togetherness = torch.empty(count, 1, 1).uniform_(*style.togetherness, generator=generator)
    colours = (1 - togetherness) * torch.eye(3) + togetherness / 3**0.5
    if style.monochrome:
        colours = torch.ones(count, 3, 1)
    base = start if style.from_photo else None
    return Waves(colours, side, rng.uniform(*style.decay), generator, base, pick(style.tiles, rng))
