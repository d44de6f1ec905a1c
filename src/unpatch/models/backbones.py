"""Networks from timm that take pixel values from 0 to 1."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from unpatch.errors import UnpatchError


class Normalise(nn.Module):
    """From values between 0 and 1 to the range that a network was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(1, -1, 1, 1), persistent=False)

    @classmethod
    def like(cls, timm_model: Any) -> "Normalise":
        return cls(timm_model.pretrained_cfg["mean"], timm_model.pretrained_cfg["std"])

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std


def load_timm(name: str, pretrained: bool = True, **options: Any) -> Any:
    """The bare timm model, in evaluation mode. `options` go to `timm.create_model`."""
    name = name.removeprefix("timm/")
    if not timm.is_model(name):
        raise UnpatchError(f"timm has no model named {name!r}")
    try:
        return timm.create_model(name, pretrained=pretrained, **options).eval()
    except Exception as error:  # The hub client's errors share no base class.
        raise UnpatchError(
            f"the weights of {name} could not be loaded ({error}). Check the name and the connection, "
            "or point HF_HOME at a local copy of the Hugging Face cache"
        ) from error
