"""The paper's baselines (its Figure 5): a mobile network fine-tuned to tell patched from clean.

The paper gives no recipe, so this one is ours. The layers down to stride 16 stay frozen, which lets their output be
cached; the last stages and a new head are trained with AdamW.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from unpatch.benchmark.cache import FeatureCache
from unpatch.media import Picture
from unpatch.models.backbones import Normalise, load_timm
from unpatch.models.compute import fast_precision, prepare_for_training
from unpatch.models.encoders import Encoder, load_nasnet

BASELINES = ("mobilenetv2", "nasnet-mobile")
EPOCHS = 5
BATCH = 32
RATE = 1e-3


def split_baseline(name: str, pretrained: bool = True) -> tuple[Encoder, nn.Module, int]:
    """The frozen trunk, the stages to fine-tune, and how many channels they give."""
    if name == "mobilenetv2":
        net = load_timm("mobilenetv2_100.ra_in1k", pretrained)
        trunk = nn.Sequential(net.conv_stem, net.bn1, *net.blocks[:5])
        top = nn.Sequential(*net.blocks[5:], net.conv_head, net.bn2)
        return Encoder(name, trunk, Normalise.like(net), _trunk), top, net.num_features
    features = load_nasnet(pretrained).features
    return Encoder(name, _NasnetTrunk(features), Normalise.imagenet(), _trunk), _NasnetTop(features.stage3), 1056


class FineTuned:
    def __init__(self, trunk: Encoder, top: nn.Module, width: int, cache: FeatureCache, seed: int = 0) -> None:
        self.trunk = trunk
        self.cache = cache
        self.seed = seed
        head = nn.Linear(width, 1)
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
        self.network = nn.Sequential(copy.deepcopy(top), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
        prepare_for_training(self.network, cache.device)

    def fit(self, pictures: Sequence[Picture], labels: np.ndarray, masks: Sequence[np.ndarray] = ()) -> None:
        features = self.cache.features(self.trunk, "trunk", pictures)
        rng = np.random.default_rng(self.seed)
        an_epoch = -(-len(labels) // BATCH)
        batches = [batch for _ in range(EPOCHS) for batch in np.array_split(rng.permutation(len(labels)), an_epoch)]
        adam = torch.optim.AdamW(self.network.train().parameters(), RATE, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, len(batches))
        for batch in batches:
            logits = self._logits(features[batch])
            adam.zero_grad()
            functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(labels[batch]).to(logits)).backward()
            adam.step()
            schedule.step()

    @torch.no_grad()
    def score(self, pictures: Sequence[Picture]) -> np.ndarray:
        def scorer(features: np.ndarray) -> np.ndarray:
            batches = (features[start : start + BATCH] for start in range(0, len(features), BATCH))
            return torch.cat(list(map(self._logits, batches))).cpu().numpy()

        self.network.eval()
        return self.cache.score(self.trunk, "trunk", pictures, scorer)

    def _logits(self, features: np.ndarray) -> Tensor:
        values = torch.from_numpy(features).to(self.cache.device, memory_format=torch.channels_last)
        with fast_precision(self.cache.device, self.cache.precision == "bfloat16"):
            return self.network(values)[:, 0].float()


def _trunk(network: nn.Module, pixels: Tensor) -> dict[str, Tensor]:
    return {"trunk": network(pixels).half()}


class _NasnetTrunk(nn.Module):
    """NASNet's cells take the two outputs before them. The pair crosses the cut joined along the channels."""

    def __init__(self, features: Any) -> None:
        super().__init__()
        self.stem = features.init_block
        self.cells = nn.ModuleList([features.stem1_unit, features.stem2_unit])
        self.stages = nn.ModuleList([features.stage1, features.stage2])

    def forward(self, pixels: Tensor) -> Tensor:
        first = self.stem(pixels)
        second = self.cells[0](first)
        pair = self.cells[1](second, first), second
        for stage in self.stages:
            pair = stage(*pair)
        return torch.cat(pair, 1)


class _NasnetTop(nn.Module):
    def __init__(self, stage: nn.Module) -> None:
        super().__init__()
        self.stage = stage

    def forward(self, pair: Tensor) -> Tensor:
        return self.stage(*pair.chunk(2, 1))[0].relu()
