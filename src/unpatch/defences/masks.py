"""Masks of which one is sure to hide a patch, and a classifier's scores under them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor

from unpatch.errors import UnpatchError
from unpatch.media import Box
from unpatch.models.classifiers import Classifier
from unpatch.parallel import batched

PATCH_SIZE = 67
"""The upright square that holds one of the paper's 50 px patches, turned by 22.5 degrees."""
_BATCH = 12

Masking = tuple[Box, ...]
"""The boxes that are hidden together."""


@dataclass(frozen=True)
class Mask:
    """Hides a square patch whose top left corner is at any of these places."""

    lefts: range
    tops: range
    patch_size: int

    @classmethod
    def whole(cls, pixels: Tensor, patch_size: int) -> "Mask":
        height, width = pixels.shape[-2:]
        if not 0 < patch_size <= min(height, width) / 2:
            raise UnpatchError(f"masking takes a patch size of up to half of the picture's side, not {patch_size} px")
        return cls(range(width - patch_size + 1), range(height - patch_size + 1), patch_size)

    @property
    def box(self) -> Box:
        return Box(self.lefts[0], self.tops[0], self.lefts[-1] + self.patch_size, self.tops[-1] + self.patch_size)

    def split(self, parts: int) -> list["Mask"]:
        """Smaller masks, that many a side. Whatever patch this one hides, one of them hides too."""
        return [
            Mask(lefts, tops, self.patch_size)
            for tops, lefts in product(_cut(self.tops, parts), _cut(self.lefts, parts))
        ]


def _cut(places: range, parts: int) -> list[range]:
    ends = np.linspace(0, len(places), parts + 1).round().astype(int).tolist()
    return [places[start:end] for start, end in pairwise(ends) if start < end]


def painted_over(pixels: Tensor, maskings: Sequence[Masking], grey: Tensor | float) -> Tensor:
    """A masking for each picture, or many for one."""
    hidden = torch.zeros(len(maskings), 1, *pixels.shape[-2:], dtype=torch.bool, device=pixels.device)
    for plane, masking in zip(hidden, maskings, strict=True):
        for box in masking:
            plane[0][box.slices] = True
    return torch.where(hidden, grey, pixels)


def randomly_masked(pixels: Tensor, patch_size: int, parts: int, rng: np.random.Generator) -> Tensor:
    """Half of the pictures get a mask. An attacker needs the patch to work under all that do not hide it."""
    masks = Mask.whole(pixels, patch_size).split(parts)
    maskings = [(masks[rng.integers(len(masks))].box,) if rng.random() < 0.5 else () for _ in pixels]
    return painted_over(pixels, maskings, 0.5)


class MaskedModel:
    """One picture before a classifier. `pixels` is channels first, and like `grey` is in the model's range."""

    def __init__(self, model: Callable[[Tensor], Any], pixels: Tensor, grey: Tensor | float, drop_tokens: bool) -> None:
        self.pixels = pixels
        self._model = model
        self._grey = grey
        network = model.network if isinstance(model, Classifier) else model
        self._transformer: Any = network if drop_tokens and type(network) is VisionTransformer else None

    @torch.no_grad()
    def scores(self, maskings: Sequence[Masking]) -> Tensor:
        """A row for each masking."""
        if self._transformer:
            return torch.cat([self._without_tokens(masking) for masking in maskings]).float()
        outputs = (self._model(painted_over(self.pixels, part, self._grey)) for part in batched(maskings, _BATCH))
        return torch.cat([getattr(output, "logits", output) for output in outputs]).float()

    def _without_tokens(self, masking: Masking) -> Tensor:
        """Each token that a mask touches is left out, which is also that much less work."""
        network = self._transformer
        pixels = self._model.normalise(self.pixels[None]) if isinstance(self._model, Classifier) else self.pixels[None]
        hidden = painted_over(torch.zeros_like(self.pixels[:1]), [masking], 1)
        touched = torch.nn.functional.max_pool2d(hidden, network.patch_embed.patch_size).flatten() > 0
        tokens = network.norm_pre(network._pos_embed(network.patch_embed(pixels)))
        kept = torch.cat([touched.new_ones(network.num_prefix_tokens), ~touched])
        return network.forward_head(network.norm(network.blocks(tokens[:, kept])))
