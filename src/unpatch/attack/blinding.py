"""Features that blind a detection transformer to a class, for a patch to learn.

Its scores barely answer to a patch that is not yet strong, so their gradient is mostly noise. But one loud token on a
wearer draws its attention off them, and a patch can learn to make that token on small crops.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from unpatch.models.compute import fast_precision, to_tensor
from unpatch.models.object_detectors import TransformersDetector
from unpatch.threats.wearing import CHEST

_LOUDNESS = 6  # times a usual token's length. A printed patch reaches about that.
_STEP_SIZE = 0.02
_THRIFT = 3  # The weight against backbone features that cancel out in the token. No patch could make all those.
# In shares of the picture's side:
_LEAST_REACH = 0.06
_FULL_DIAGONAL = 0.6  # A smaller wearer's patch is smaller, and its token fainter.
_REACH_PER_DIAGONAL = 0.06

Scene = tuple[np.ndarray, np.ndarray]
"""A square photo, and its wearers' boxes."""


def blinding_token(model: TransformersDetector, kind: int, batches: Iterable[Sequence[Scene]]) -> Tensor:
    """Of length 1. It is made of backbone features that are not negative, as the backbone's own never are."""
    assert model.projection
    weights = model.projection.weight.detach().flatten(1)
    features = weights.new_full(weights.shape[1:], _STEP_SIZE / 4, requires_grad=True)
    adam = torch.optim.Adam([features], _STEP_SIZE)
    for scenes in batches:
        token = weights @ features
        waste = features.norm() * weights.norm(dim=0).mean() / token.norm()
        adam.zero_grad()
        (log_odds_with(token / token.norm(), model, kind, scenes) + _THRIFT * waste).backward(inputs=[features])
        adam.step()
        features.data.clamp_(min=0)
    return nn.functional.normalize(weights @ features.detach(), dim=0)


def log_odds_with(token: Tensor, model: TransformersDetector, kind: int, scenes: Sequence[Scene]) -> Tensor:
    """Those of seeing the class at all, with the token added on each wearer."""
    assert model.projection
    with model.projection.register_forward_hook(partial(_added, token, scenes)), fast_precision(model.device):
        chances = model(to_tensor([photo for photo, _ in scenes], model.device), kind)
    return (0.99999 * chances + 1e-30).logit().logsumexp(1).mean()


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
