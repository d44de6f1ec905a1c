"""The small fully convolutional network that says, for each 8 x 8 cell, whether it lies on a patch."""

from torch import Tensor, nn
from torch.nn import functional

from unpatch.detector.detector_file import Pyramid
from unpatch.models.backbones import Normalise, load_timm

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
STRIDE = 8
PADDING = 16


class Localiser(nn.Module):
    """MobileNetV4's first three stages and a mask head. Height and width must be multiples of 16."""

    def __init__(self, pretrained: bool = True, architecture: str = BACKBONE) -> None:
        super().__init__()
        self.pyramid = Pyramid(STRIDE, PADDING, architecture)
        backbone = load_timm(architecture, pretrained)
        self.normalise = Normalise.like(backbone)
        self.fine = nn.Sequential(backbone.conv_stem, backbone.bn1, *backbone.blocks[:2])
        self.coarse = backbone.blocks[2]
        self.from_fine = nn.Conv2d(64, 32, 1)
        self.from_coarse = block(96, 32, kernel=1)
        self.head = nn.Sequential(block(32, 32, groups=32), block(32, 32, kernel=1), nn.Conv2d(32, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        """Logits, batch x height / 8 x width / 8, from pixel values between 0 and 1."""
        fine = self.fine(self.normalise(pixels))
        context = functional.interpolate(self.from_coarse(self.coarse(fine)), scale_factor=2)
        return self.head(self.from_fine(fine) + context)[:, 0]


def pooled(logits: Tensor) -> Tensor:
    """The 3 x 3 means whose highest is a picture's evidence, as the scanner takes them."""
    return functional.avg_pool2d(functional.pad(logits[:, None], (1, 1, 1, 1), "replicate"), 3, 1)[:, 0]


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1, groups: int = 1) -> nn.Module:
    """A convolution, normalised and rectified."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
