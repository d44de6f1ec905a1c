"""Where networks run, at what precision, and how pictures get there."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from unpatch.errors import UnpatchError
from unpatch.media import Picture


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
    native = torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and native)


def to_tensor(pictures: Sequence[Picture] | np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    """Pictures of one size as batch x channels x height x width, from 0 to 1."""
    return torch.from_numpy(np.stack(list(pictures))).to(device).permute(0, 3, 1, 2) / 255


def to_pictures(pixels: Tensor) -> np.ndarray:
    """The inverse of `to_tensor`."""
    return (pixels.detach().float().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
