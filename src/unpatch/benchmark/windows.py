"""Our method on the paper's protocol: its frozen encoder and linear classifier, applied to windows.

A patch covers a twentieth of the picture, and pooling over all of it drowns the patch. So each 32 px window is
classified, and the picture gets the highest score. Unlike the paper's detectors, this one trains on the paste masks.
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from unpatch.benchmark.augmentations import uniform_noise
from unpatch.benchmark.cache import FeatureCache
from unpatch.media import Picture
from unpatch.models.backbones import Normalise, load_timm
from unpatch.models.encoders import Encoder
from unpatch.threats import rng_for

BACKBONE = "resnet18.tv_in1k"
WINDOW = 32  # pixels
HOP = 16
_STRIDE = 8
# These were chosen on photos and noises that the benchmark does not use.
INVERSE_PENALTY = 0.1
BASELINE = 0.4  # Noise moves every window's score, so this share of the picture's median score is taken off.
FALSE_ALARMS = 0.01
MARGIN = 0.05  # of the way on to a typical patch's score. New photos score higher than those that were fitted.
_GRAIN_LEVELS = 4
_NOISY_COPIES = 2
_COVERED = 0.75
_CLEAN_SHARE = 0.15
_CHANNEL_ORDERS = [list(order) for order in permutations(range(3))][1:]


def window_encoder(pretrained: bool = True) -> Encoder:
    net = load_timm(BACKBONE, pretrained)
    layers = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, net.layer1, net.layer2)
    return Encoder("resnet18 windows", layers, Normalise.like(net), _windows_and_grain)


def _windows_and_grain(network: nn.Module, pixels: Tensor) -> dict[str, Tensor]:
    means = functional.avg_pool2d(network(pixels).float(), WINDOW // _STRIDE, HOP // _STRIDE)
    detail = pixels.float().diff(dim=2).diff(dim=3).square().mean(1, keepdim=True)
    grain = functional.avg_pool2d(detail, WINDOW, HOP).flatten(1).median(1).values.sqrt()
    return {"windows": means.flatten(2).transpose(1, 2).half(), "grain": grain}


class Windows:
    def __init__(self, encoder: Encoder, cache: FeatureCache, seed: int = 0) -> None:
        self.encoder = encoder
        self.cache = cache
        self.seed = seed
        self.classifier = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", max_iter=500)

    def fit(self, pictures: Sequence[Picture], labels: np.ndarray, masks: Sequence[np.ndarray]) -> None:
        # With one training patch, its colours would be the easiest thing to learn. Recoloured copies prevent that.
        recoloured = [picture[..., _CHANNEL_ORDERS[i % len(_CHANNEL_ORDERS)]] for i, picture in enumerate(pictures)]
        features = np.vstack([self.cache.features(self.encoder, "windows", each) for each in (pictures, recoloured)])
        cover = np.tile([_cover(mask) for mask in masks], (2, 1))
        some_clean = (cover == 0) & (np.random.default_rng(self.seed).random(cover.shape) < _CLEAN_SHARE)
        used = some_clean | (cover >= min(_COVERED, cover.max() * _COVERED))
        self.classifier.fit(features[used], cover[used] > 0)
        self._calibrate([picture for picture, patched in zip(pictures, labels, strict=True) if not patched])
        with_patches = [picture for picture, patched in zip(pictures, labels, strict=True) if patched]
        self._thresholds += MARGIN * np.median(self.score(with_patches))

    def score(self, pictures: Sequence[Picture]) -> np.ndarray:
        grain = self.cache.features(self.encoder, "grain", pictures)
        threshold = np.interp(grain, self._grains, self._thresholds)
        return self.cache.score(self.encoder, "windows", pictures, self._highest) - threshold

    def _calibrate(self, clean: list[Picture]) -> None:
        """Noise moves the scores, so each level of grain gets its own threshold. Uniform noise gives the levels."""
        copies = [uniform_noise(each, rng_for(self.seed, "grain", n)) for n, each in enumerate(clean * _NOISY_COPIES)]
        grain = self.cache.features(self.encoder, "grain", clean + copies)
        scores = self.cache.score(self.encoder, "windows", clean + copies, self._highest)
        levels = np.array_split(grain.argsort(), min(_GRAIN_LEVELS, len(clean)))
        self._grains = [np.median(grain[level]) for level in levels]
        self._thresholds = np.array([np.quantile(scores[level], 1 - FALSE_ALARMS) for level in levels])

    def _highest(self, features: np.ndarray) -> np.ndarray:
        scores = features @ self.classifier.coef_[0].astype(np.float32)
        return scores.max(axis=1) - BASELINE * np.median(scores, axis=1)


def _cover(mask: np.ndarray) -> np.ndarray:
    return functional.avg_pool2d(torch.tensor(mask)[None].float(), WINDOW, HOP).flatten().numpy()
