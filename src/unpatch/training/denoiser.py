"""Trains the blind denoiser that `Scanner.clean` uses."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from unpatch.detector.cleaning import despeckle
from unpatch.media import Picture, list_pictures
from unpatch.media.discovery import Sources
from unpatch.models.backbones import Normalise, load_timm
from unpatch.models.compute import fast_precision, pick_device, prepare_for_training, to_tensor
from unpatch.models.export import export_onnx
from unpatch.progress import Progress, silent
from unpatch.storage.writing import claim_folder, replacing, write_bytes
from unpatch.threats import NOISES, add_noise, rng_for
from unpatch.threats.printing import jpeg
from unpatch.training.fitting import learning_rate
from unpatch.training.photos import load_photos, random_crop

BATCH, CROP, PEAK_RATE = 16, 64, 1.5e-3
JUDGE = "resnet18.tv_in1k"
FEATURE_SHARE, FEATURE_WEIGHT = 0.2, 1.0  # A fifth as many steps again add the judge's loss.
SAVE_EVERY = 500


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU())


class Denoiser(nn.Module):
    """A three-level U-Net that starts at half resolution and predicts the correction."""

    def __init__(self) -> None:
        super().__init__()
        self.down1 = nn.Sequential(nn.PixelUnshuffle(2), _convolution(12, 32), _convolution(32, 32))
        self.down2 = nn.Sequential(_convolution(32, 64, 2), _convolution(64, 64))
        self.bottom = nn.Sequential(_convolution(64, 96, 2), _convolution(96, 96), nn.ConvTranspose2d(96, 64, 2, 2))
        self.up2 = nn.Sequential(_convolution(64, 64), nn.ConvTranspose2d(64, 32, 2, 2))
        self.up1 = nn.Sequential(_convolution(32, 32), nn.Conv2d(32, 12, 3, 1, 1), nn.PixelShuffle(2))

    def forward(self, pixels: Tensor) -> Tensor:
        fine = self.down1((pixels - 0.5) * 4)
        middle = self.down2(fine)
        return pixels + self.up1(fine + self.up2(middle + self.bottom(middle))).float() / 4


def _distance(one: Tensor, other: Tensor) -> Tensor:
    """The root of each picture's own error, so that the heaviest noise does not drown out the rest."""
    return (functional.mse_loss(one, other, reduction="none").mean((1, 2, 3)) + 1e-5).sqrt().mean()


class _Judge(nn.Module):
    """How differently a classifier sees two pictures. Pixel error alone smooths away the textures that models need."""

    def __init__(self) -> None:
        super().__init__()
        net = load_timm(JUDGE)
        self.stem = nn.Sequential(Normalise.like(net), net.conv1, net.bn1, net.act1, net.maxpool, net.layer1)
        self.stages = nn.ModuleList([net.layer2, net.layer3])
        self.requires_grad_(False)

    def forward(self, restored: Tensor, originals: Tensor) -> Tensor:
        distances = []
        with fast_precision(restored.device):
            seen, wanted = (
                self.stem(restored.contiguous(memory_format=torch.channels_last)),
                self.stem(originals.contiguous(memory_format=torch.channels_last)),
            )
            for stage in self.stages:
                seen, wanted = stage(seen), stage(wanted)
                spread = wanted.float().std()
                distances.append(_distance(seen.float() / spread, wanted.float() / spread))
        return torch.stack(distances).mean()


class _ToPictures(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels * 255 + 0.5).clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)


def train_denoiser(
    photos: Sources,
    out: str | os.PathLike[str],
    steps: int = 20_000,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> None:
    """Writes an ONNX graph from pictures to pictures. Resumes from the folder NAME.work."""
    where, loaded, work = pick_device(device), load_photos(list_pictures(photos)), Path(out).with_suffix(".work")
    claim_folder(work, "denoiser training", 1, {"photos": loaded.fingerprint, "steps": steps, "seed": seed})
    torch.manual_seed(seed)
    network, checkpoint, start = Denoiser(), work / "denoiser.pt", 0
    prepare_for_training(network, where)
    adam = torch.optim.Adam(network.parameters(), PEAK_RATE, betas=(0.9, 0.99), fused=True)
    if checkpoint.exists():
        start, weights, moments = torch.load(checkpoint, "cpu", weights_only=True)
        network.load_state_dict(weights)
        adam.load_state_dict(moments)
    judge, total = _Judge().to(where), steps + round(steps * FEATURE_SHARE)
    for step in range(start, total):
        rng = rng_for(seed, "denoiser", step)
        noisy, clean = zip(*(_pair(loaded.training, rng) for _ in range(BATCH)), strict=True)
        stage = (PEAK_RATE, step, steps) if step < steps else (PEAK_RATE / 2, step - steps, total - steps)
        adam.param_groups[0]["lr"] = learning_rate(*stage)
        with fast_precision(where):
            restored = network(to_tensor(noisy, where))
        loss = _distance(restored, originals := to_tensor(clean, where))
        if step >= steps:
            # Shifted at random, or the denoiser would draw a grid that lines up with the judge's strides.
            top, left = rng.integers(4, size=2).tolist()
            loss = loss + FEATURE_WEIGHT * judge(restored[..., top:, left:], originals[..., top:, left:])
        adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.2)
        adam.step()
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == total:
            with replacing(checkpoint) as partial:
                torch.save((step + 1, network.state_dict(), adam.state_dict()), partial)
        progress("Training the denoiser", step + 1, total)
    write_bytes(Path(out), export_onnx(nn.Sequential(network, _ToPictures()), "denoised").SerializeToString())


def _pair(photos: Sequence[Picture], rng: np.random.Generator) -> tuple[Picture, Picture]:
    clean = np.ascontiguousarray(random_crop(photos, CROP, rng, (0.7, 1.1))[:, :: rng.choice([1, -1])])
    noisy = add_noise(clean, str(rng.choice(NOISES)), int(rng.choice(5, p=[0.2, 0.4, 0.2, 0.1, 0.1])) + 1, rng)
    if rng.random() < 0.06:  # A monochrome camera.
        clean, noisy = (cv2.cvtColor(np.ascontiguousarray(each[..., 1]), cv2.COLOR_GRAY2RGB) for each in (clean, noisy))
    if rng.random() < 0.15:
        noisy = jpeg(noisy, int(rng.integers(70, 96)))
    return despeckle(noisy), clean
