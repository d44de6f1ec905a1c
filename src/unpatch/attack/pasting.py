"""`unpatch.threats.paste` with gradients."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unpatch.threats import Placement

_FAR = 3  # in half widths of the patch


def paste_differentiably(
    pictures: Tensor, patches: Tensor, placements: Sequence[Placement], owners: Sequence[int] | None = None
) -> Tensor:
    """One patch for each placement, or one for all. Values run from 0 to 1.

    `owners` says which picture each placement is on; by default there is one on each. Patches that overlap are mixed.
    The first placement's `smooth` decides the sampling for the batch.
    """
    count = len(placements)
    height, width = pictures.shape[2:]
    patch_height, patch_width = patches.shape[2:]
    # From the picture's pixels to grid_sample's coordinates, in which the patch spans -1 to 1.
    across = 1 / patch_width
    down = 1 / patch_height
    to_unit = np.array([(2 * across, 0, across - 1), (0, 2 * down, down - 1), (0, 0, 1)])
    inverses = to_unit @ np.linalg.inv([placement.matrix(patch_width, patch_height) for placement in placements])
    rows, columns = torch.meshgrid(torch.arange(height).to(pictures), torch.arange(width).to(pictures), indexing="ij")
    pixels = torch.stack([columns, rows, torch.ones_like(rows)], -1).view(1, -1, 3)
    points = (pixels @ torch.from_numpy(inverses).to(pictures).transpose(1, 2)).view(count, height, width, 3)
    opaque = functional.pad(patches, (0, 0, 0, 0, 0, 1), value=1).expand(count, -1, -1, -1)
    mode = "bilinear" if placements[0].smooth else "nearest"
    # A tilted patch's horizon may cross the picture. Points there are infinitely far from it.
    grid = (points[..., :2] / points[..., 2:]).nan_to_num(_FAR).clamp(-_FAR, _FAR)
    layer = functional.grid_sample(opaque, grid, mode, align_corners=False)
    if owners is not None:
        indices = torch.tensor(owners, device=layer.device)
        layer = layer.new_zeros(len(pictures), *layer.shape[1:]).index_add(0, indices, layer)
        layer = layer / layer[:, 3:].clamp(min=1)
    return pictures * (1 - layer[:, 3:]) + layer[:, :3]
