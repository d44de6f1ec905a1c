"""Image classifiers from any source, behind one interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from unpatch.detector.session import open_session
from unpatch.errors import UnpatchError
from unpatch.media import Picture
from unpatch.models.backbones import Normalise, fetching_weights, load_timm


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
    def square(cls, side: int, **others: Any) -> "Preprocessing":
        """ImageNet's usual crop, which keeps seven eighths of the short side."""
        return cls((side, side), round(side / 0.875), **others)

    def crop(self, photo: Picture) -> Picture:
        size = [self.resize] if self.resize else list(self.size)
        resized = transforms.resize(Image.fromarray(photo), size, InterpolationMode(self.interpolation))
        return np.asarray(transforms.center_crop(resized, list(self.size)))


class Classifier(nn.Module):
    """Takes batch x RGB x height x width, from 0 to 1, and gives a score for each class."""

    def __init__(
        self, name: str, network: Callable[[Tensor], Any], preprocessing: Preprocessing, class_names: Sequence[str] = ()
    ) -> None:
        super().__init__()
        self.name, self.network, self.preprocessing, self.class_names = name, network, preprocessing, class_names
        self.normalise = Normalise(preprocessing.mean, preprocessing.std)

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.network(self.normalise(pixels))
        scores = torch.as_tensor(getattr(output, "logits", output))
        if scores.ndim != 2 or len(scores) != len(pixels) or scores.shape[1] < 2:
            raise UnpatchError(
                f"{self.name} must give a score for each picture and class, not shape {tuple(scores.shape)}"
            )
        return scores.float()

    @torch.no_grad()
    def count_classes(self) -> int:
        """Runs the model once, which also shows that it takes its input."""
        try:
            return self(torch.zeros(2, 3, *self.preprocessing.size, device=self.normalise.mean.device)).shape[1]
        except (RuntimeError, TypeError) as error:
            raise UnpatchError(f"{self.name} fails on pictures of size {self.preprocessing.size}: {error}") from error


def from_timm(name: str, pretrained: bool = True) -> Classifier:
    return from_callable(load_timm(name, pretrained), name)


def from_callable(network: Any, name: str, preprocessing: Preprocessing | None = None) -> Classifier:
    """A timm model brings its own preprocessing. Any other gets 224 px crops from 0 to 1, unless told otherwise."""
    if preprocessing is None and (config := getattr(network, "pretrained_cfg", None)):
        size = tuple(config["input_size"][1:])
        resize = None if config.get("crop_mode") == "squash" else int(min(size) / config["crop_pct"])
        preprocessing = Preprocessing(size, resize, config["interpolation"], config["mean"], config["std"])
    return Classifier(name, network, preprocessing or Preprocessing(), getattr(network, "class_names", ()))


def from_torchvision(name: str, pretrained: bool = True) -> Classifier:
    weights = torchvision.models.get_model_weights(name)["DEFAULT"]
    with fetching_weights(name, "put torchvision's file for it under TORCH_HOME/hub/checkpoints"):
        network = torchvision.models.get_model(name, weights=weights if pretrained else None)
    steps = weights.transforms()
    size = (steps.crop_size[0], steps.crop_size[0])
    preprocessing = Preprocessing(size, steps.resize_size[0], steps.interpolation.value, steps.mean, steps.std)
    return Classifier(name, network, preprocessing, weights.meta["categories"])


def from_transformers(name: str) -> Classifier:
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    with fetching_weights(name):
        network = AutoModelForImageClassification.from_pretrained(name, use_safetensors=True, trust_remote_code=False)
        steps = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    # The processor's settings mean different things for each family, so it is left to do its own resizing.
    size = steps(Image.new("RGB", (400, 300)), return_tensors="pt").pixel_values.shape[2:]
    scale = 255 * steps.rescale_factor if steps.do_rescale else 255
    mean, std = (
        np.broadcast_to(v, 3) / scale for v in ((steps.image_mean, steps.image_std) if steps.do_normalize else (0, 1))
    )
    preprocessing = _ProcessorCrop(tuple(size), None, mean=mean.tolist(), std=std.tolist(), processor=steps)
    return Classifier(name, network, preprocessing, [label for _, label in sorted(network.config.id2label.items())])


@dataclass(frozen=True, repr=False)
class _ProcessorCrop(Preprocessing):
    processor: Any = None

    def crop(self, photo: Picture) -> Picture:
        pixels = self.processor(Image.fromarray(photo), do_rescale=False, do_normalize=False, return_tensors="pt")
        return pixels.pixel_values[0].permute(1, 2, 0).float().round().clamp(0, 255).byte().contiguous().numpy()


def from_onnx(path: Path, preprocessing: Preprocessing | None = None) -> Classifier:
    """One float input, channels first or last. A size that the graph fixes is used."""
    session = open_session(path, torch.get_num_threads())
    wanted, *others = session.get_inputs()
    if others or wanted.type != "tensor(float)" or len(wanted.shape) != 4 or 3 not in wanted.shape[1::2]:
        raise UnpatchError(f"{path} must take one float32 batch of RGB pictures, not {wanted.type} {wanted.shape}")
    channels_last, preprocessing = wanted.shape[1] != 3, preprocessing or Preprocessing()
    height, width = wanted.shape[1:3] if channels_last else wanted.shape[2:]
    if isinstance(height, int) and isinstance(width, int) and (height, width) != preprocessing.size:
        preprocessing = replace(
            preprocessing, size=(height, width), resize=round(height / 0.875) if height == width else None
        )
    fixed_batch = wanted.shape[0] if isinstance(wanted.shape[0], int) else None

    def network(pixels: Tensor) -> np.ndarray:
        values = (pixels.permute(0, 2, 3, 1) if channels_last else pixels).detach().contiguous().cpu().numpy()
        step = fixed_batch or len(values)
        filled = [np.resize(values[i : i + step], (step, *values.shape[1:])) for i in range(0, len(values), step)]
        return np.concatenate([session.run(None, {wanted.name: part})[0].reshape(step, -1) for part in filled])[
            : len(values)
        ]

    return Classifier(path.name, network, preprocessing)
