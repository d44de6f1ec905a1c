"""Frozen networks that turn 224 px pictures into features. One pass gives every pooling."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unpatch.errors import UnpatchError
from unpatch.models.backbones import Normalise, fetching_weights, load_timm

SIDE = 224
GOOGLE_VIT = "google/vit-base-patch16-224"
GOOGLE_VIT_21K = "google/vit-base-patch16-224-in21k"
AUGREG_VIT_21K = "vit_base_patch16_224.augreg_in21k"
NASNET = "nasnet_4a1056"
# The paper names neither checkpoints nor layers. docs/paper.md has the comparison that chose these.
PRESETS = {
    "vgg16": "vgg16.tv_in1k:fc7",
    "vit": f"{GOOGLE_VIT_21K}:max",
    "xception": "legacy_xception.tf_in1k:mean",
    "nasnet-mobile": f"{NASNET}:mean",
}

type Features = Callable[[Any, Tensor], dict[str, Tensor]]


class Encoder(nn.Module):
    """Takes batch x RGB x 224 x 224, from 0 to 1, and returns features by the name of their pooling."""

    def __init__(
        self, name: str, network: nn.Module, normalise: Normalise, features: Features, side: int = SIDE
    ) -> None:
        super().__init__()
        self.name = name
        self.network = network
        self.normalise = normalise
        self.features = features
        self.side = side
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        if self.side != SIDE:
            pixels = functional.interpolate(pixels, self.side, mode="bilinear")
        return self.features(self.network, self.normalise(pixels))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the weights, the preprocessing and the features taken."""
        digest = hashlib.sha256(repr((self.features.__name__, self.side)).encode())
        for values in (self.normalise.mean, self.normalise.std, *self.network.state_dict().values()):
            digest.update(values.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

    @cached_property
    def poolings(self) -> list[str]:
        return list(self(torch.zeros(1, 3, SIDE, SIDE, device=self.normalise.mean.device)))


def split_spec(spec: str) -> tuple[str, str]:
    """The network and pooling of a preset, or of NAME or NAME:POOLING."""
    name, _, pooling = spec.partition(":")
    name, _, usual = PRESETS.get(name, name).partition(":")
    return name, pooling or usual or "mean"


def load_encoder(name: str, pretrained: bool = True) -> Encoder:
    """`name` is a timm name, `GOOGLE_VIT`, `GOOGLE_VIT_21K` or `NASNET`."""
    if name in (GOOGLE_VIT, GOOGLE_VIT_21K):
        from transformers import ViTConfig, ViTForImageClassification, ViTModel

        kind: Any = ViTForImageClassification if name == GOOGLE_VIT else ViTModel  # Only the second has a pooler.
        with fetching_weights(name):
            vit = kind.from_pretrained(name) if pretrained else kind(ViTConfig())
        return Encoder(name, vit.base_model, Normalise([0.5] * 3, [0.5] * 3), _transformers_tokens)
    if name == NASNET:
        features = load_nasnet(pretrained).features
        features.final_pool = nn.Identity()
        return Encoder(name, features, Normalise.imagenet(), _feature_map)
    network = load_timm(name, pretrained)
    side = network.pretrained_cfg["input_size"][-1]
    return Encoder(name, network, Normalise.like(network), _timm_features, side)


def load_nasnet(pretrained: bool = True) -> Any:
    from pytorchcv.models.nasnet import nasnet_4a1056

    with fetching_weights("NASNet-Mobile", "put pytorchcv's file for it in ~/.torch/models"):
        return nasnet_4a1056(pretrained=pretrained).eval()


def require_pooling(encoder: Encoder, pooling: str) -> None:
    if pooling not in encoder.poolings:
        raise UnpatchError(f"{encoder.name} has no pooling {pooling!r}; choose from {', '.join(encoder.poolings)}")


def _pool_tokens(tokens: Tensor, prefix: int) -> dict[str, Tensor]:
    pooled = {"mean": tokens[:, prefix:].mean(1), "max": tokens[:, prefix:].amax(1)}
    return {"class": tokens[:, 0], **pooled} if prefix else pooled


def _transformers_tokens(network: Any, pixels: Tensor) -> dict[str, Tensor]:
    output = network(pixels)
    pooler = {} if output.pooler_output is None else {"pooler": output.pooler_output}
    return _pool_tokens(output.last_hidden_state, 1) | pooler


def _feature_map(network: Any, pixels: Tensor) -> dict[str, Tensor]:
    return _pool_tokens(network(pixels).flatten(2).transpose(1, 2), 0)


def _timm_features(network: Any, pixels: Tensor) -> dict[str, Tensor]:
    values = network.forward_features(pixels)
    if values.ndim == 3:
        return _pool_tokens(values, getattr(network, "num_prefix_tokens", 0))
    channels_last = str(getattr(network, "output_fmt", "")).endswith("NHWC")
    pooled = _pool_tokens(values.flatten(1, 2) if channels_last else values.flatten(2).transpose(1, 2), 0)
    if network.pretrained_cfg["architecture"].startswith("vgg"):
        pooled |= {"flat": values.flatten(1), "fc7": network.forward_head(values, pre_logits=True)}
    return pooled
