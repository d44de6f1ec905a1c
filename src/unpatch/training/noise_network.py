"""The network that predicts a picture's noise."""

import torch
from torch import Tensor, nn

from unpatch.models.export import export_module

STRIDE = 8


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU())


class NoiseNetwork(nn.Module):
    """A three-level U-Net that starts at half resolution and predicts the noise. `widths` are its levels' channels."""

    def __init__(self, widths: tuple[int, int, int]) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.stem = nn.Conv2d(3, fine, 4, 2, 1)
        self.down1 = _convolution(fine, fine)
        self.down2 = nn.Sequential(_convolution(fine, middle, 2), _convolution(middle, middle))
        self.bottom = nn.Sequential(
            _convolution(middle, coarse, 2),
            _convolution(coarse, coarse),
            nn.Conv2d(coarse, middle, 1),
            nn.Upsample(scale_factor=2),
        )
        self.up2 = nn.Sequential(_convolution(middle, middle), nn.Conv2d(middle, fine, 1), nn.Upsample(scale_factor=2))
        self.up1 = _convolution(fine, fine)
        self.noise = nn.Conv2d(fine, 12, 3, 1, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        """The noise, for values from 0 to 1."""
        return _unpacked(self.packed_noise((pixels - 0.5) * 4)).permute(0, 3, 1, 2).float() / 4

    def packed_noise(self, centred: Tensor) -> Tensor:
        """Each 2 x 2 pixels' noise, as 12 channels."""
        stem = self.stem(centred)
        fine = self.down1(stem)
        middle = self.down2(fine)
        # The stem's path is linear, since so few rectified channels could not carry the noise through.
        return self.noise(stem + self.up1(fine + self.up2(middle + self.bottom(middle))))


def _unpacked(packed: Tensor) -> Tensor:
    """Channels last, which ONNX Runtime reaches with far less copying than a pixel shuffle takes."""
    count, _, rows, columns = packed.shape
    pairs = packed.permute(0, 2, 3, 1).reshape(count, rows, columns, 2, 6)
    return pairs.transpose(2, 3).reshape(count, 2 * rows, 2 * columns, 3)


class _NoiseInGreyLevels(nn.Module):
    def __init__(self, denoiser: NoiseNetwork) -> None:
        super().__init__()
        self.denoiser = denoiser

    def forward(self, pictures: Tensor) -> Tensor:
        centred = pictures.permute(0, 3, 1, 2).float() * (4 / 255) - 2
        return _unpacked(self.denoiser.packed_noise(centred) * (255 / 4))


def export_denoiser(network: NoiseNetwork) -> bytes:
    """A graph from pictures to their noise, in grey levels."""
    example = torch.zeros(2, 64, 96, 3, dtype=torch.uint8)
    size = torch.export.Dim
    free = {0: size("batch"), 1: STRIDE * size("rows"), 2: STRIDE * size("columns")}
    return export_module(_NoiseInGreyLevels(network), example, "pictures", "noise", free).SerializeToString()
