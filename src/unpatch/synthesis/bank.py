"""A varied bank of adversarial patches, optimised against pretrained networks.

Variety matters more to the detector than any one patch's strength.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from unpatch.attack.optimiser import optimise, roughness
from unpatch.attack.pasting import paste_differentiably
from unpatch.media import Picture
from unpatch.models.backbones import Normalise, load_timm
from unpatch.models.compute import fast_precision, to_pictures, to_tensor
from unpatch.progress import Progress, counted
from unpatch.storage.writing import write_array
from unpatch.synthesis.sampling import pick, random_crop
from unpatch.synthesis.styles import MOBILENET, VGG, Style, make_design
from unpatch.threats import Placement, rng_for

BATCH = 16
_MAX_ANGLES = (8, 22.5, 45)
_MAX_SHIFT = 5  # pixels


def make_bank(
    photos: Sequence[Picture],
    count: int,
    styles: Mapping[str, Style],
    seed: int,
    folder: Path,
    device: torch.device,
    progress: Progress,
) -> list[np.ndarray]:
    """About `count` patches, shared out between the styles. Batches found in `folder` are reused."""
    plan = [(name, index) for name, style in styles.items() for index in range(round(count * style.share / BATCH))]
    plan = plan or [(next(iter(styles)), 0)]
    patches: list[np.ndarray] = []
    for name, index in counted(plan, progress, "Optimising patches", len(plan)):
        path = folder / f"{name}-{index:04}.npy"
        if not path.exists():
            style = styles[name]
            victim = style.victims[index % len(style.victims)]
            write_array(path, make_batch(photos, victim, style, rng_for(seed, "bank", name, index), device))
        patches.extend(np.load(path))
    return patches


def make_batch(
    photos: Sequence[Picture],
    victim: str,
    style: Style,
    rng: np.random.Generator,
    device: torch.device,
    evade: Callable[[Tensor], Tensor] | None = None,
) -> np.ndarray:
    """`BATCH` patches, each raising a class of its own. `evade` adds a loss, such as a detector's evidence."""
    network = _victim(victim, device)
    design = make_design(style, BATCH, photos, rng).to(device)
    start = design().detach()
    targets = torch.from_numpy(rng.integers(1000, size=(BATCH, 1))).to(device)
    if style.from_photo:  # An attacker who starts from a photo takes one of the target, and exaggerates it.
        targets = network(interpolate(start, 128, mode="bicubic")).argmax(1, keepdim=True)
    grain = rng.uniform(*style.grain)
    smoothness = rng.uniform(*style.smoothness)

    def loss(backgrounds: Tensor, placements: list[Placement], patches: Tensor) -> Tensor:
        pictures = seen = paste_differentiably(backgrounds, patches, placements)
        if grain:
            noise = torch.from_numpy(rng.standard_normal(pictures.shape, np.float32)).to(device)
            seen = 0.1 + 0.8 * pictures + grain * noise
        with fast_precision(device, enabled=victim != MOBILENET):  # Depthwise layers are slower in bfloat16.
            logits = network(seen.contiguous(memory_format=torch.channels_last)).float()
        # In units of the victim's spread, so that one weight for smoothness or evasion suits every victim.
        lead = (logits.gather(1, targets) - logits.mean(1, keepdim=True)) / logits.std(1, keepdim=True).detach()
        return -lead.mean() + (evade(pictures) if evade else 0) + smoothness * roughness(patches)

    losses = (partial(loss, *scene) for scene in _scenes(photos, start.shape[-1], style, rng, device))
    patches = optimise(design, losses, steps=round(rng.uniform(*style.steps)), step_size=rng.uniform(*style.step_size))
    return to_pictures(patches)


@cache
def _victim(name: str, device: torch.device) -> nn.Module:
    model = load_timm(name, **({"dynamic_img_size": True} if "_patch16" in name else {}))
    network = nn.Sequential(Normalise.like(model), _for_small_crops(model) if name == VGG else model)
    network.requires_grad_(False)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _for_small_crops(vgg: Any) -> nn.Module:
    """VGG's first dense layer wants a 7 x 7 map. Its summed kernel gives the same answer for a uniform one."""
    layers: list[nn.Module] = [vgg.features, nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    for convolution in (vgg.pre_logits.fc1, vgg.pre_logits.fc2):
        dense = nn.Linear(convolution.in_channels, convolution.out_channels)
        dense.weight.data = convolution.weight.data.sum((2, 3))
        dense.bias = convolution.bias
        layers += [dense, nn.ReLU()]
    return nn.Sequential(*layers, vgg.head.fc)


def _scenes(
    photos: Sequence[Picture], side: int, style: Style, rng: np.random.Generator, device: torch.device
) -> Iterator[tuple[Tensor, list[Placement]]]:
    """Tight crops around the patch: a tenth of the arithmetic of whole pictures."""
    max_angle = pick(_MAX_ANGLES, rng)
    backgrounds = to_tensor([random_crop(photos, 2 * side, rng) for _ in range(BATCH)], device)
    while True:
        shown = side * rng.uniform(*style.scale)
        frame = round(shown / 16 + 0.25) * 16
        centres = frame / 2 + rng.uniform(-_MAX_SHIFT, _MAX_SHIFT, (BATCH, 2))
        backgrounds = backgrounds.roll(1, 0)
        placements = [Placement.at((x, y), shown, rng.uniform(-max_angle, max_angle)) for x, y in centres]
        yield backgrounds[..., :frame, :frame], placements
