"""Features that blind a detection transformer to a class, for a patch to learn.

Its scores barely answer to a patch that is not yet strong, so their gradient is mostly noise. But one loud token on a
wearer draws its attention off them, and a patch can learn to make that token on small crops.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from unpatch.attack.objectives import HideClass, Step
from unpatch.attack.pasting import paste_differentiably
from unpatch.attack.printing import print_differentiably
from unpatch.models.compute import fast_precision, to_tensor
from unpatch.models.object_detectors import TransformersDetector
from unpatch.threats import Placement, rng_for
from unpatch.threats.wearing import CHEST, MAX_ANGLE

TOKEN_STEPS = 100
TOKEN_BATCH = 4
_LOUDNESS = 2  # times a usual token's length. A small print adds about that.
_CROPS_A_PHOTO = 3
_STEP_SIZE = 0.02
_THRIFT = 4  # The weight against backbone features that cancel out in the token. No patch could make all those.
# In shares of the picture's side:
_CROP = 0.2
_WORN_SIDES = (0.04, 0.15)  # Most wearers are small.
_LEAST_REACH = 0.06
_FULL_DIAGONAL = 0.6  # A smaller wearer's patch is smaller, and its token fainter.
_REACH_PER_DIAGONAL = 0.06

type Scene = tuple[np.ndarray, np.ndarray]
"""A square photo, and its wearers' boxes."""


class BlindTransformer(HideClass):
    """Hides a class from DETR, with a patch that learns to make a blinding token."""

    def step(self, size: int, count: int, rng: np.random.Generator, crop: int | None = None) -> Step:
        scene = len(self.victim.photos[0])
        side = round(_CROP * scene)
        pixels = to_tensor(self._crops(_CROPS_A_PHOTO * count, side, rng), self.victim.device)
        placements = [_near_the_middle(side, scene, rng) for _ in pixels]

        def render(patch: Tensor) -> Tensor:
            return paste_differentiably(pixels, print_differentiably(patch, placements, rng), placements)

        def loss(seen: Tensor) -> Tensor:
            seen = functional.interpolate(seen, round(_CROP * self._seen_side), mode="bilinear")
            with fast_precision(seen.device):
                tokens = self._model.tokens(seen.contiguous(memory_format=torch.channels_last))
            return -(tokens.mean((2, 3)) @ self.token).mean()

        return Step(render, loss, cropped=True)

    @cached_property
    def token(self) -> Tensor:
        """Of length 1. It is made of backbone features that are not negative, as the backbone's own never are."""
        assert self._model.projection
        weights = self._model.projection.weight.detach().flatten(1)
        features = weights.new_full(weights.shape[1:], _STEP_SIZE / 4, requires_grad=True)
        adam = torch.optim.Adam([features], _STEP_SIZE)
        rng = rng_for(0, "token")
        for _ in range(TOKEN_STEPS):
            scenes = [self._a_photo_with_the_class(rng) for _ in range(TOKEN_BATCH)]
            token = weights @ features
            waste = features.norm() * weights.norm(dim=0).mean() / token.norm()
            adam.zero_grad()
            (self.log_odds_with(token / token.norm(), scenes) + _THRIFT * waste).backward(inputs=[features])
            adam.step()
            features.data.clamp_(min=0)
        return functional.normalize(weights @ features.detach(), dim=0)

    def log_odds_with(self, token: Tensor, scenes: Sequence[Scene]) -> Tensor:
        """Those of seeing the class at all, with the token added on each wearer."""
        assert self._model.projection
        with self._model.projection.register_forward_hook(partial(_added, token, scenes)):
            chances = self._scores(to_tensor([photo for photo, _ in scenes], self.victim.device), self._kind)
        return (0.99999 * chances + 1e-30).logit().logsumexp(1).mean()

    @property
    def _model(self) -> TransformersDetector:
        assert isinstance(self.victim.model, TransformersDetector)
        return self.victim.model

    @cached_property
    def _seen_side(self) -> int:
        return self._model.resized(*self.victim.photos[0].shape[:2])[0]


def _near_the_middle(crop: int, scene: int, rng: np.random.Generator) -> Placement:
    x, y = crop * rng.uniform(1 / 3, 2 / 3, 2)
    return Placement.at((x, y), scene * rng.uniform(*_WORN_SIDES), rng.uniform(-MAX_ANGLE, MAX_ANGLE))


def _added(token: Tensor, scenes: Sequence[Scene], _layer: nn.Module, _inputs: object, tokens: Tensor) -> Tensor:
    nearness = torch.stack([_nearness(boxes / len(photo), tokens.shape[-1]) for photo, boxes in scenes]).to(token)
    loudness = _LOUDNESS * tokens.detach().float().norm(dim=1).mean()
    return tokens + (loudness * nearness[:, None] * token[:, None, None]).to(tokens.dtype)


def _nearness(boxes: np.ndarray, side: int) -> Tensor:
    """Of each of side x side tokens to a wearer's patch, from 0 to 1."""
    left, top, right, bottom = torch.from_numpy(boxes).T[..., None, None]
    diagonal = torch.hypot(right - left, bottom - top)
    places = (torch.arange(side) + 0.5) / side
    distance = torch.hypot(places - (left + right) / 2, places[:, None] - top.lerp(bottom, CHEST))
    reach = _LEAST_REACH + _REACH_PER_DIAGONAL * diagonal
    return (torch.exp(-((distance / reach) ** 2) / 2) * (diagonal / _FULL_DIAGONAL).clamp(max=1)).amax(0)
