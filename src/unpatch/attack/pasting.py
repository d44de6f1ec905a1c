"""`unpatch.threats.paste` with gradients."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unpatch.threats import Placement

_FAR = 3  # in half widths of the patch


def paste_differentiably(pictures: Tensor, patches: Tensor, placements: Sequence[Placement]) -> Tensor:
    """One placement a picture, and either one patch a picture or one for all. Values run from 0 to 1.

    The first placement's `smooth` decides the sampling for the batch.
    """
    count, _, height, width = pictures.shape
    patch_height, patch_width = patches.shape[2:]
    # From the picture's pixels to grid_sample's coordinates, in which the patch spans -1 to 1.
    across = 1 / patch_width
    down = 1 / patch_height
    to_unit = np.array([(2 * across, 0, across - 1), (0, 2 * down, down - 1), (0, 0, 1)])
    inverses = to_unit @ np.linalg.inv([placement.matrix(patch_width, patch_height) for placement in placements])
    rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    pixels = torch.stack([columns, rows, torch.ones_like(rows)], -1).to(pictures).view(1, -1, 3)
    points = (pixels @ torch.from_numpy(inverses).to(pictures).transpose(1, 2)).view(count, height, width, 3)
    opaque = functional.pad(patches, (0, 0, 0, 0, 0, 1), value=1).expand(count, -1, -1, -1)
    mode = "bilinear" if placements[0].smooth else "nearest"
    # A tilted patch's horizon may cross the picture. Points there are infinitely far from it.
    grid = (points[..., :2] / points[..., 2:]).nan_to_num(_FAR).clamp(-_FAR, _FAR)
    layer = functional.grid_sample(opaque, grid, mode, align_corners=False)
    return pictures * (1 - layer[:, 3:]) + layer[:, :3]


def through_a_printer(patch: Tensor, placement: Placement, rng: np.random.Generator) -> Tensor:
    """At the size that it will have, and duller, as `print_patch` leaves it."""
    width, height = (max(2, round(side)) for side in placement.size)
    small = functional.interpolate(patch, (height, width), mode="bilinear", antialias=True)
    faded = small.lerp(small.mean(1, keepdim=True), rng.uniform(0, 0.3))
    black = rng.uniform(0, 0.15)
    white = torch.from_numpy(rng.uniform(0.75, 1) * rng.normal(1, 0.03, (1, 3, 1, 1))).to(patch)
    grain = torch.from_numpy(rng.normal(0, 0.03, small.shape)).to(patch)
    return (black + (white - black) * faded + grain).clamp(0, 1)
