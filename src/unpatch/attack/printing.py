"""`unpatch.threats.print_patch` with gradients, and for many prints at once. It has no glare, and covers no edge."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unpatch.threats import Placement
from unpatch.threats.printing import BEND, BLACK, GAMMA, MARGIN, ON_PAPER, SATURATION, WHITE

_FOCUS = (0.3, 0.6)  # the camera's blur, in the picture's pixels


def print_differentiably(patch: Tensor, placements: Sequence[Placement], rng: np.random.Generator) -> Tensor:
    """A print for each placement, with only the detail that a camera would see at that size."""
    count = len(placements)
    side = patch.shape[-1]

    def tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(patch)

    def drawn(limits: tuple[float, float]) -> Tensor:
        return tensor(rng.uniform(*limits, (count, 1, 1, 1)))

    def swell(channels: int) -> Tensor:
        return functional.interpolate(tensor(rng.standard_normal((count, channels, 3, 3))), side, mode="bicubic")

    upright = functional.affine_grid(tensor(np.eye(2, 3))[None], list(patch.shape), align_corners=False)
    with_margin = 1 + 2 * drawn(MARGIN) * (drawn((0, 1)) < ON_PAPER)
    grid = upright * with_margin + 2 * BEND * drawn((0, 1)) * swell(2).permute(0, 2, 3, 1)
    colour = 1 - functional.grid_sample(1 - patch.expand(count, -1, -1, -1), grid, align_corners=False)
    colour = colour.mean(1, keepdim=True).lerp(colour, drawn(SATURATION)).clamp(min=0.01) ** drawn(GAMMA)
    light = tensor(rng.normal(1, 0.05, (count, 3, 1, 1))) * (1 + 0.1 * swell(1))
    colour = drawn(BLACK).lerp(drawn(WHITE), colour) * light
    shrinkage = tensor(np.array([side / max(placement.size) for placement in placements])).view(-1, 1, 1, 1)
    return _blurred(colour.clamp(0, 1), drawn(_FOCUS) * shrinkage.clamp(min=1))


def _blurred(prints: Tensor, sigmas: Tensor) -> Tensor:
    places = torch.arange(prints.shape[-1]).to(prints)
    weights = (-(((places[:, None] - places) / sigmas) ** 2) / 2).softmax(-1)
    return weights @ prints @ weights.mT
