"""Where networks run, at what precision, and how pictures get there."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from unpatch import defaults
from unpatch.errors import UnpatchError
from unpatch.media import Picture


@dataclass(frozen=True)
class Compute:
    """Where a model runs.

    Attributes:
        device: "auto", "cpu" or "cuda".
        precision: "float32", or "bfloat16", which is faster where the hardware has it.
    """

    device: str = defaults.LAB_DEVICE
    precision: str = defaults.PRECISION


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA where there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.partition(":")[0] not in {"cpu", "cuda"}:
        raise UnpatchError(f"unknown device {name!r}; choose auto, cpu or cuda")
    if name != "cpu" and not torch.cuda.is_available():
        raise UnpatchError("PyTorch finds no CUDA device here; use the device 'cpu'")
    return torch.device(name)


def fast_precision(device: torch.device, enabled: bool = True) -> torch.autocast:
    """bfloat16 where the hardware has it, which is two to three times faster; float32 elsewhere."""
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and wants_bfloat16("bfloat16", device))


def wants_bfloat16(precision: str, device: torch.device) -> bool:
    """Whether it was asked for and the hardware has it."""
    if precision not in {"float32", "bfloat16"}:
        raise UnpatchError(f"unknown precision {precision!r}; choose float32 or bfloat16")
    native = torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return precision == "bfloat16" and native


def weights_fingerprint(network: nn.Module) -> str:
    """A hash of its whole state."""
    digest = hashlib.sha256()
    for values in network.state_dict().values():
        digest.update(values.cpu().contiguous().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()


class _Float32Convolution(nn.Conv2d):
    def forward(self, values: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):
            return super().forward(values.float()).to(values.dtype)


def prepare_for_training(network: nn.Module, device: torch.device) -> None:
    """Moves it to the device in the layout that trains fastest under `fast_precision`."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer in network.modules():
        # On the CPU, depthwise gradients are several times slower in bfloat16 than in float32.
        if device.type == "cpu" and type(layer) is nn.Conv2d and layer.groups > 1:
            layer.__class__ = _Float32Convolution


def to_tensor(pictures: Sequence[Picture] | np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    """Pictures of one size as batch x channels x height x width, from 0 to 1."""
    return torch.from_numpy(np.stack(list(pictures))).to(device).permute(0, 3, 1, 2) / 255


def to_pictures(pixels: Tensor) -> np.ndarray:
    """The inverse of `to_tensor`."""
    return (pixels.detach().float().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
