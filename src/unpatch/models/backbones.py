"""What every pretrained network needs: its weights, and its own range of input values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
    def like(cls, timm_model: Any) -> Normalise:
        return cls(timm_model.pretrained_cfg["mean"], timm_model.pretrained_cfg["std"])

    @classmethod
    def imagenet(cls) -> Normalise:
        return cls(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std


def load_timm(name: str, pretrained: bool = True, **options: Any) -> Any:
    """The bare timm model, in evaluation mode. `options` go to `timm.create_model`."""
    name = name.removeprefix("timm/")
    if not timm.is_model(name):
        raise UnpatchError(f"timm has no model named {name!r}")
    with fetching_weights(name):
        return timm.create_model(name, pretrained=pretrained, **options).eval()


class WeightsUnavailableError(UnpatchError):
    """A model that exists, but whose weights cannot be had here. Studies report it as not measured."""


@contextmanager
def fetching_weights(
    name: str, local_copy: str = "point HF_HOME at a copy of the Hugging Face cache"
) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The download clients' errors share no base class.
        cause = str(error).partition("\n")[0]
        raise WeightsUnavailableError(
            f"the weights of {name} could not be loaded ({cause}). Check the name and the connection, or {local_copy}"
        ) from error
