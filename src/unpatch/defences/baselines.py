"""Baselines that change the picture, and a user's own."""

from collections.abc import Callable

import numpy as np
from torch import Tensor
from torch.nn import functional

from unpatch.defences.interface import Defence
from unpatch.errors import UnpatchError
from unpatch.media import Picture
from unpatch.models.compute import to_pictures, to_tensor
from unpatch.threats.printing import jpeg


class Jpeg(Defence):
    """A round trip through JPEG (Dziugaite et al. 2016)."""

    def __init__(self, quality: int = 30) -> None:
        if not 1 <= quality <= 100:
            raise UnpatchError(f"JPEG's quality runs from 1 to 100, not {quality}")
        self.name = "jpeg"
        self.quality = quality

    @property
    def settings(self) -> object:
        return self.quality

    def purify(self, picture: Picture) -> Picture:
        return jpeg(picture, self.quality)


class LocalGradientSmoothing(Defence):
    """Darkens strong edges in the blocks that have many (Naseer et al. 2019), with that paper's settings."""

    name = "lgs"
    BLOCK = 15
    OVERLAP = 5
    THRESHOLD = 0.1
    SMOOTHING = 2.3

    def purify(self, picture: Picture) -> Picture:
        return to_pictures(self._smoothed(to_tensor([picture])))[0]

    def differentiable(self, pixels: Tensor, rng: np.random.Generator) -> Tensor:
        return self._smoothed(pixels)

    def _smoothed(self, pixels: Tensor) -> Tensor:
        grey = pixels.mean(1, keepdim=True)
        across = grey.diff(dim=3, append=grey[..., -1:])
        down = grey.diff(dim=2, append=grey[..., -1:, :])
        edges = (across**2 + down**2 + 1e-12).sqrt()
        low = edges.amin((2, 3), keepdim=True)
        high = edges.amax((2, 3), keepdim=True)
        edges = (edges - low) / (high - low + 1e-6)
        hop = self.BLOCK - self.OVERLAP
        busy = functional.avg_pool2d(edges.detach(), self.BLOCK, hop, ceil_mode=True) > self.THRESHOLD
        block = pixels.new_ones(1, 1, self.BLOCK, self.BLOCK)
        covered = functional.conv_transpose2d(busy.float(), block, stride=hop)
        in_a_busy_block = covered[..., : pixels.shape[2], : pixels.shape[3]] > 0
        return pixels * (1 - (self.SMOOTHING * edges * in_a_busy_block).clamp(max=1))


class Purifier(Defence):
    """Any function from a picture to another of its size."""

    def __init__(self, name: str, function: Callable[[Picture], Picture]) -> None:
        self.name = name
        self._function = function

    def purify(self, picture: Picture) -> Picture:
        result = np.asarray(self._function(picture.copy()))
        if result.shape != picture.shape or result.dtype != np.uint8:
            raise UnpatchError(
                f"the defence {self.name} must return a uint8 array of shape {picture.shape}, "
                f"not {result.dtype} of shape {result.shape}"
            )
        return np.ascontiguousarray(result)
