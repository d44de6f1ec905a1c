"""What a patch is made of. Each design is a module whose call returns count x RGB x side x side, from 0 to 1."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.transforms.v2.functional import gaussian_blur


class Pixels(nn.Module):
    """Free pixels. Fewer `cells` than `side` make a coarse patch, blocky or smooth."""

    def __init__(self, start: Tensor, side: int | None = None, blocky: bool = False) -> None:
        super().__init__()
        self.values = nn.Parameter(start.clone())
        self.side = side or start.shape[-1]
        self.mode = "nearest" if blocky else "bicubic"

    def forward(self) -> Tensor:
        self.values.data.clamp_(0, 1)  # Projected rather than squashed, so that pixels can reach black and white.
        patches = self.values.expand(-1, 3, -1, -1)
        if patches.shape[-1] == self.side:
            return patches
        return functional.interpolate(patches, self.side, mode=self.mode).clamp(0, 1)


class SmoothedPixels(Pixels):
    """Free pixels that move together with their neighbours and across channels.

    A long attack averages its gradient's grain away and ends in strong, coherent shapes. Smoothing each step's gradient
    gets there in a hundred steps instead of thousands.
    """

    def __init__(self, start: Tensor, softness: float, breadth: float, togetherness: float) -> None:
        super().__init__(start)

        def smoothed(gradient: Tensor) -> Tensor:
            blurred = gaussian_blur(gradient.lerp(gradient.mean(1, keepdim=True), togetherness), 7, softness)
            washes = functional.interpolate(functional.adaptive_avg_pool2d(gradient, 5), self.side, mode="bicubic")
            return blurred + breadth * washes

        self.values.register_hook(smoothed)


class Waves(nn.Module):
    """A spectrum whose amplitudes fall as frequency ** -decay, so that a step moves broad shapes more than grain.

    `colours` (count x 3 x channels) mixes the spectrum's channels into RGB, `base` is a picture to start from,
    and `tiles` repeats the result.
    """

    envelope: Tensor
    colours: Tensor
    base: Tensor

    def __init__(
        self,
        colours: Tensor,
        side: int,
        decay: float,
        generator: torch.Generator,
        base: Tensor | None = None,
        tiles: int = 1,
    ) -> None:
        super().__init__()
        self.side = side // tiles
        self.tiles = tiles
        frequency = torch.hypot(torch.fft.fftfreq(self.side)[:, None], torch.fft.rfftfreq(self.side))
        envelope = frequency.clamp(min=1.5 / self.side) ** -decay
        self.register_buffer("envelope", envelope / envelope.square().mean().sqrt())
        self.register_buffer("colours", colours)
        self.register_buffer("base", torch.zeros(1) if base is None else base.logit(0.03))
        shape = (len(colours), colours.shape[2], *envelope.shape, 2)
        self.spectrum = nn.Parameter(torch.randn(shape, generator=generator) * 0.05)

    def forward(self) -> Tensor:
        waves = torch.fft.irfft2(torch.view_as_complex(self.spectrum) * self.envelope, (self.side,) * 2, norm="ortho")
        coloured = torch.einsum("nrc,nchw->nrhw", self.colours, waves).repeat(1, 1, self.tiles, self.tiles)
        return (self.base + coloured).sigmoid()
