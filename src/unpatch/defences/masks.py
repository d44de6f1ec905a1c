"""Masks of which one is sure to hide a patch, and a classifier's scores under them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, pairwise, product
from typing import Any

import numpy as np
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor
from torch.nn import functional

from unpatch.errors import UnpatchError
from unpatch.media import Box
from unpatch.models.classifiers import Classifier

PATCH_SIZE = 67
"""The upright square that holds one of the paper's 50 px patches, turned by 22.5 degrees."""
_BATCH = 12

type Masking = tuple[Box, ...]
"""The boxes that are hidden together."""
type Fill = Callable[[Tensor, Tensor], Tensor]
"""From pixels and where they are visible, to what the model is shown."""


@dataclass(frozen=True)
class Mask:
    """Hides a square patch whose top left corner is at any of these places."""

    lefts: range
    tops: range
    patch_size: int

    @classmethod
    def whole(cls, pixels: Tensor, patch_size: int) -> Mask:
        height, width = pixels.shape[-2:]
        if not 0 < patch_size <= min(height, width) / 2:
            raise UnpatchError(f"masking takes a patch size of up to half of the picture's side, not {patch_size} px")
        return cls(range(width - patch_size + 1), range(height - patch_size + 1), patch_size)

    @property
    def box(self) -> Box:
        return Box(self.lefts[0], self.tops[0], self.lefts[-1] + self.patch_size, self.tops[-1] + self.patch_size)

    def split(self, parts: int) -> list[Mask]:
        """Smaller masks, that many a side. Whatever patch this one hides, one of them hides too."""
        places = product(_cut(self.tops, parts), _cut(self.lefts, parts))
        return [Mask(lefts, tops, self.patch_size) for tops, lefts in places]


def _cut(places: range, parts: int) -> list[range]:
    ends = np.linspace(0, len(places), parts + 1).round().astype(int).tolist()
    return [places[start:end] for start, end in pairwise(ends) if start < end]


def visible_under(maskings: Sequence[Masking], pixels: Tensor) -> Tensor:
    """A plane for each masking, as large as `pixels`, which is True where it hides nothing."""
    visible = torch.ones(len(maskings), 1, *pixels.shape[-2:], dtype=torch.bool, device=pixels.device)
    for plane, masking in zip(visible, maskings, strict=True):
        for box in masking:
            plane[0][box.slices] = False
    return visible


def blended_in(pixels: Tensor, visible: Tensor) -> Tensor:
    """What is hidden takes the colours around it. The edges of a plain square would themselves sway the model."""
    weight = visible.to(pixels.dtype)
    known = functional.pad(pixels, (0, 0, 0, 0, 0, 1), value=1).contiguous() * weight
    # The same means as pooling gives, in the layouts that take half of the time.
    halved = functional.interpolate(known.float(), scale_factor=0.5, mode="bilinear")
    spread = _spread(halved.contiguous(memory_format=torch.channels_last))
    return functional.interpolate(spread, pixels.shape[-2:], mode="bilinear")[:, :-1].to(pixels).lerp(pixels, weight)


def _spread(known: Tensor) -> Tensor:
    """`known` holds colours times their weight, and then that weight. Gaps are filled from half the resolution."""
    weight = known[:, -1:]
    if max(known.shape[2:]) == 1:
        return known / weight.clamp(min=1e-6)
    coarse = _spread(functional.avg_pool2d(known, 2, ceil_mode=True))
    return known.addcmul(1 - weight, functional.interpolate(coarse, known.shape[2:], mode="bilinear"))


def randomly_masked(pixels: Tensor, masks: Sequence[Mask], fill: Fill, rng: np.random.Generator) -> Tensor:
    """Half of the pictures get a mask. An attacker needs the patch to work under all that do not hide it."""
    maskings = [(masks[int(rng.integers(len(masks)))].box,) if rng.random() < 0.5 else () for _ in pixels]
    return fill(pixels, visible_under(maskings, pixels))


class MaskedModel:
    """One picture before a classifier. `pixels` is channels first, and in the model's range.

    Without a `fill`, masks are blended in, or a timm ViT is not shown the tokens that they touch.
    """

    def __init__(self, model: Callable[[Tensor], Any], pixels: Tensor, fill: Fill | None = None) -> None:
        self.pixels = pixels
        self._model = model
        self._fill = fill or blended_in
        self._known: dict[Masking, Tensor] = {}
        network = model.network if isinstance(model, Classifier) else model
        self._transformer: Any = network if fill is None and type(network) is VisionTransformer else None

    @torch.no_grad()
    def scores(self, maskings: Sequence[Masking]) -> Tensor:
        """A row for each masking. The model is shown each only once."""
        for part in batched([masking for masking in maskings if masking not in self._known], _BATCH):
            self._known.update(zip(part, self._scores(visible_under(part, self.pixels)).float(), strict=True))
        return torch.stack([self._known[masking] for masking in maskings])

    def _scores(self, visible: Tensor) -> Tensor:
        if self._transformer:
            return torch.cat([self._without_hidden_tokens(plane) for plane in visible])
        output = self._model(self._fill(self.pixels, visible))
        return getattr(output, "logits", output)

    @cached_property
    def _tokens(self) -> Tensor:
        network = self._transformer
        pixels = self._model.normalise(self.pixels[None]) if isinstance(self._model, Classifier) else self.pixels[None]
        return network.norm_pre(network._pos_embed(network.patch_embed(pixels)))

    def _without_hidden_tokens(self, visible: Tensor) -> Tensor:
        network = self._transformer
        touched = functional.max_pool2d((~visible).float(), network.patch_embed.patch_size).flatten() > 0
        kept = torch.cat([touched.new_ones(network.num_prefix_tokens), ~touched])
        return network.forward_head(network.norm(network.blocks(self._tokens[:, kept])))
