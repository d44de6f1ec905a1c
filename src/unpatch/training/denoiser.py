"""Trains the blind denoisers that `Scanner.clean` uses.

Pixel error alone smooths away what models need. So the last steps also ask pretrained classifiers
how differently they see the result and the original: a perceptual loss.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from unpatch import defaults
from unpatch.detector.denoising import despeckle
from unpatch.media import Picture, list_pictures
from unpatch.media.discovery import Sources
from unpatch.models.backbones import Normalise, load_timm
from unpatch.models.compute import fast_precision, pick_device, prepare_for_training, to_tensor
from unpatch.progress import Progress, silent
from unpatch.storage.writing import claim_folder, replacing, write_bytes
from unpatch.synthesis.pictures import fingerprint_of, load_photos, pixels_of
from unpatch.synthesis.sampling import pick, random_crop, weighted
from unpatch.threats import NOISES, add_noise, rng_for
from unpatch.threats.printing import jpeg
from unpatch.training.descent import descend, learning_rate
from unpatch.training.noise_network import STRIDE, NoiseNetwork, export_denoiser

WORK_VERSION = 2
PIXEL_BATCH = 16
PIXEL_CROP = 64
PERCEPTUAL_BATCH = 6
PERCEPTUAL_CROP = 136
# Each with the stages that are compared. Noise upsets the first, and the others cope with it.
LOSS_NETWORKS = {
    "resnet18.tv_in1k": (2, 3, 4),
    "convnext_tiny.fb_in1k": (2, 3),
    "deit_tiny_patch16_224.fb_in1k": (7, 11),
}
GRID_WEIGHT = 2.0  # against the perceptual loss
ZOOM = (0.7, 1.1)
SEVERITIES = {1: 0.2, 2: 0.4, 3: 0.2, 4: 0.1, 5: 0.1}
MONOCHROME_SHARE = 0.06
JPEG_SHARE = 0.12
SAVE_EVERY = 500


@dataclass(frozen=True)
class DenoiserRecipe:
    """What differs between the two denoisers."""

    widths: tuple[int, int, int]
    peak_rate: float
    perceptual_share: float
    """After the steps on pixel error, this share of their count has the perceptual loss too."""
    perceptual_weight: float
    strengths: tuple[float, ...]
    """At which that loss sees the result."""


NARROW = DenoiserRecipe(
    (16, 32, 48), peak_rate=3e-3, perceptual_share=0.2, perceptual_weight=0.5, strengths=(0.5, 0.5, 1)
)
WIDE = DenoiserRecipe((48, 64, 96), peak_rate=1.5e-3, perceptual_share=0.1, perceptual_weight=2, strengths=(1,))


def train_denoiser(
    photos: Sources,
    out: str | os.PathLike[str],
    steps: int = defaults.DENOISER_STEPS,
    seed: int = defaults.SEED,
    device: str = defaults.LAB_DEVICE,
    progress: Progress = silent,
    wide: bool = False,
) -> None:
    """Trains a denoiser, and writes it as an ONNX graph from pictures to their noise.

    Args:
        photos: clean ones, as files, folders or globs.
        out: the file. The folder NAME.work keeps the progress, so the same call resumes.
        steps: on pixel error alone.
        seed: decides everything random.
        device: "auto", "cpu" or "cuda".
        progress: called with the stage, the units done and their total.
        wide: the larger one, for small pictures.

    Raises:
        UnpatchError: if the photos are too few, or the `.work` folder holds another run.
    """
    recipe = WIDE if wide else NARROW
    where = pick_device(device)
    path = Path(out)
    entries = load_photos(list_pictures(photos))
    work = path.with_suffix(".work")
    settings = {"photos": fingerprint_of(entries), "steps": steps, "seed": seed, "wide": wide}
    claim_folder(work, "denoiser training", WORK_VERSION, settings)
    torch.manual_seed(seed)
    denoiser = NoiseNetwork(recipe.widths)
    losses = [_PerceptualLoss(name, recipe) for name in LOSS_NETWORKS]
    for network in (denoiser, *losses):
        prepare_for_training(network, where)
    adam = torch.optim.Adam(denoiser.parameters(), recipe.peak_rate, betas=(0.9, 0.99), fused=True)
    checkpoint = work / "denoiser.pt"
    start = 0
    if checkpoint.exists():
        start, weights, moments = torch.load(checkpoint, "cpu", weights_only=True)
        denoiser.load_state_dict(weights)
        adam.load_state_dict(moments)
    training = pixels_of(entries, "training")
    total = steps + round(steps * recipe.perceptual_share)
    for step in range(start, total):
        rng = rng_for(seed, "denoiser", step)
        if step < steps:
            rate = learning_rate(recipe.peak_rate, step, steps)
            loss = _pixel_loss(denoiser, *_batch(training, PIXEL_BATCH, PIXEL_CROP, rng, where))
        else:
            rate = learning_rate(recipe.peak_rate / 3, step - steps, total - steps)
            noisy, clean = _batch(training, PERCEPTUAL_BATCH, PERCEPTUAL_CROP, rng, where)
            loss = losses[step % len(losses)](denoiser, noisy, clean, rng)
        descend(adam, loss, rate, max_norm=0.2)
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == total:
            with replacing(checkpoint) as partial:
                torch.save((step + 1, denoiser.state_dict(), adam.state_dict()), partial)
        progress("Training the denoiser", step + 1, total)
    write_bytes(path, export_denoiser(denoiser))


class _PerceptualLoss(nn.Module):
    def __init__(self, name: str, recipe: DenoiserRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        any_size = {"dynamic_img_size": True} if "_patch16" in name else {}
        self.network = load_timm(name, features_only=True, out_indices=LOSS_NETWORKS[name], **any_size)
        self.normalise = Normalise.like(self.network)
        self.requires_grad_(False)

    def forward(self, denoiser: NoiseNetwork, noisy: Tensor, clean: Tensor, rng: np.random.Generator) -> Tensor:
        """With the pixel loss."""
        with fast_precision(noisy.device):
            noise = denoiser(noisy)
        restored = (noisy - pick(self.recipe.strengths, rng) * noise).clamp(0, 1)
        # Shifted at random, or the denoiser would learn where the classifier's strides fall.
        top, left = rng.integers(STRIDE, size=2).tolist()
        shifted = np.s_[..., top : top - STRIDE, left : left - STRIDE]
        pairs = zip(self._features(restored[shifted]), self._features(clean[shifted]), strict=True)
        distances = [_distance(seen / wanted.std(), wanted / wanted.std()) for seen, wanted in pairs]
        perceived = torch.stack(distances).mean()
        grid = _grid(noisy - noise - clean)
        return _distance(noisy - noise, clean) + self.recipe.perceptual_weight * (perceived + GRID_WEIGHT * grid)

    def _features(self, pixels: Tensor) -> list[Tensor]:
        with fast_precision(pixels.device):
            stages = self.network(self.normalise(pixels).contiguous(memory_format=torch.channels_last))
        return [stage.float() for stage in stages]


def _distance(one: Tensor, other: Tensor) -> Tensor:
    """The root of each picture's own error, so that the heaviest noise does not drown out the rest."""
    return (functional.mse_loss(one, other, reduction="none").flatten(1).mean(1) + 1e-5).sqrt().mean()


def _grid(error: Tensor) -> Tensor:
    """How much of the error repeats with the network's stride, which the eye sees as a grid."""
    by_phase = functional.pixel_unshuffle(error, STRIDE).mean((0, 2, 3)).view(3, -1)
    return (by_phase.var(1).mean() + 1e-10).sqrt()


def _pixel_loss(denoiser: NoiseNetwork, noisy: Tensor, clean: Tensor) -> Tensor:
    with fast_precision(noisy.device):
        noise = denoiser(noisy)
    return _distance(noisy - noise, clean)


def _batch(
    photos: Sequence[Picture], count: int, side: int, rng: np.random.Generator, device: torch.device
) -> tuple[Tensor, Tensor]:
    noisy, clean = zip(*(_pair(photos, side, rng) for _ in range(count)), strict=True)
    return to_tensor(noisy, device), to_tensor(clean, device)


def _pair(photos: Sequence[Picture], side: int, rng: np.random.Generator) -> tuple[Picture, Picture]:
    clean = np.ascontiguousarray(random_crop(photos, side, rng, ZOOM)[:, :: pick((1, -1), rng)])
    noisy = add_noise(clean, pick(NOISES, rng), weighted(SEVERITIES, rng), rng)
    if rng.random() < MONOCHROME_SHARE:
        clean = cv2.cvtColor(cv2.extractChannel(clean, 1), cv2.COLOR_GRAY2RGB)
        noisy = cv2.cvtColor(cv2.extractChannel(noisy, 1), cv2.COLOR_GRAY2RGB)
    if rng.random() < JPEG_SHARE:
        noisy = jpeg(noisy, int(rng.integers(70, 96)))
    return despeckle(noisy), clean
