"""From a photo to a classifier's input, as the classifier's own library does it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import timm
from PIL import Image
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from unpatch.errors import UnpatchError
from unpatch.media import Picture

_PROBE_SIZE = (400, 300)


@dataclass(frozen=True)
class Preprocessing:
    """From a photo to a model's input. Patches and noise come between the crop and the normalisation."""

    size: tuple[int, int] = (224, 224)
    """Height and width."""
    resize: int | None = 256
    """The short side before the central crop. Without it, the photo is stretched to `size`."""
    interpolation: str = "bilinear"
    mean: Sequence[float] = (0, 0, 0)
    std: Sequence[float] = (1, 1, 1)

    @classmethod
    def square(cls, side: int, **others: Any) -> Preprocessing:
        """ImageNet's usual crop, which keeps seven eighths of the short side."""
        return cls((side, side), round(side / 0.875), **others)

    def crop(self, photo: Picture) -> Picture:
        """`photo` at the size that the model takes."""
        size = [self.resize] if self.resize else list(self.size)
        resized = transforms.resize(Image.fromarray(photo), size, InterpolationMode(self.interpolation))
        return np.asarray(transforms.center_crop(resized, list(self.size)))


@dataclass(frozen=True, repr=False)
class _ProcessorCrop(Preprocessing):
    """Leaves the resizing to the library."""

    resizer: Callable[[Image.Image], np.ndarray] = field(default=np.asarray)

    def crop(self, photo: Picture) -> Picture:
        return np.ascontiguousarray(self.resizer(Image.fromarray(photo)))


def timm_preprocessing(config: Mapping[str, Any]) -> Preprocessing:
    """From a timm model's `pretrained_cfg`."""
    size = tuple(config["input_size"][1:])
    steps = (config["interpolation"], config["mean"], config["std"])
    if config.get("crop_mode", "center") == "center" and size[0] == size[1]:
        return Preprocessing(size, int(min(size) / config["crop_pct"]), *steps)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=config), normalize=False)
    return _ProcessorCrop(size, None, *steps, resizer=lambda image: transform(image).permute(1, 2, 0).numpy())


def processor_preprocessing(processor: Any) -> tuple[Preprocessing, bool]:
    """For a Hugging Face processor, and whether its model takes BGR.

    Its settings mean different things in each family, so what it does to colours is measured.
    """

    def processed(image: Image.Image) -> np.ndarray:
        return processor(image, return_tensors="pt").pixel_values[0].permute(1, 2, 0).double().numpy()

    probes = [processed(Image.new("RGB", _PROBE_SIZE, colour)) for colour in ("black", "white", "red")]
    height, width = probes[0].shape[:2]
    black, white, red = (probe[height // 2, width // 2] for probe in probes)
    if len(black) != 3:
        raise UnpatchError(f"the model takes {len(black)} channels, and not RGB")
    is_bgr = bool(((red - black) / (white - black)).argmax() == 2)

    def resizer(image: Image.Image) -> np.ndarray:
        values = ((processed(image) - black) / (white - black) * 255).round().clip(0, 255).astype(np.uint8)
        return values[..., ::-1] if is_bgr else values

    order = slice(None, None, -1 if is_bgr else 1)
    mean, std = ((values / (white - black))[order].round(6).tolist() for values in (-black, 1))
    return _ProcessorCrop((height, width), None, mean=mean, std=std, resizer=resizer), is_bgr
