"""Image classifiers from any source, behind one interface."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
from torch import Tensor, nn

from unpatch.detector.session import open_session
from unpatch.errors import UnpatchError
from unpatch.models.backbones import Normalise, fetching_weights, load_timm
from unpatch.models.class_names import IMAGENET_CLASSES, ClassNames, are_imagenets
from unpatch.models.preprocessing import Preprocessing, processor_preprocessing, timm_preprocessing


class Classifier(nn.Module):
    """Takes batch x RGB x height x width, from 0 to 1, and gives a score for each class.

    Of ImageNet's classes with "background" before them, that one is left out, so the rest keep their usual indices.
    """

    def __init__(
        self,
        name: str,
        network: Callable[[Tensor], Any],
        preprocessing: Preprocessing,
        class_names: Sequence[str] = (),
        bgr: bool = False,
    ) -> None:
        super().__init__()
        self.name = name
        self.network = network
        self.preprocessing = preprocessing
        self.bgr = bgr
        self._may_have_background = not class_names or are_imagenets(len(class_names) - 1, class_names[1:])
        self.class_names = class_names[1:] if self._may_have_background else class_names
        self.normalise = Normalise(preprocessing.mean, preprocessing.std)

    @property
    def device(self) -> torch.device:
        return self.normalise.mean.device

    @cached_property
    def classes(self) -> ClassNames:
        return ClassNames(self.count_classes(), self.class_names)

    def forward(self, pixels: Tensor) -> Tensor:
        values = self.normalise(pixels)
        output = self.network(values.flip(1) if self.bgr else values)
        scores = torch.as_tensor(getattr(output, "logits", output))
        if scores.ndim != 2 or len(scores) != len(pixels) or scores.shape[1] < 2:
            raise UnpatchError(
                f"{self.name} must give a score for each picture and class, not shape {tuple(scores.shape)}"
            )
        has_background = self._may_have_background and scores.shape[1] == IMAGENET_CLASSES + 1
        return (scores[:, 1:] if has_background else scores).float()

    @torch.no_grad()
    def count_classes(self) -> int:
        """Runs the model once, which also shows that it takes its input."""
        try:
            return self(torch.zeros(2, 3, *self.preprocessing.size, device=self.device)).shape[1]
        except (RuntimeError, TypeError) as error:
            raise UnpatchError(f"{self.name} fails on pictures of size {self.preprocessing.size}: {error}") from error


def chances(scores: Tensor) -> Tensor:
    """One picture's scores as probabilities, which some models give already."""
    are_chances = (scores >= 0).all() and abs(scores.sum() - 1) < 0.02
    return scores if are_chances else scores.softmax(0)


def from_timm(name: str, pretrained: bool = True) -> Classifier:
    network = load_timm(name, pretrained)
    # Pictures come channels last, and weights in another layout would be copied at each call.
    nn.utils.convert_conv2d_weight_memory_format(network, torch.channels_last)
    return from_callable(network, name)


def from_timm_folder(folder: Path) -> Classifier:
    """As `timm.models.save_for_hf` writes one."""
    if not (folder / "model.safetensors").is_file():
        raise UnpatchError(f"{folder} has no model.safetensors, and pickled weights are not opened")
    with fetching_weights(str(folder), "save it again"):
        return from_callable(timm.create_model(f"local-dir:{folder}", pretrained=True), str(folder))


def from_callable(network: Any, name: str, preprocessing: Preprocessing | None = None) -> Classifier:
    """A timm model brings its own preprocessing. Any other gets 224 px crops from 0 to 1, unless told otherwise."""
    config = getattr(network, "pretrained_cfg", None) or {}
    preprocessing = preprocessing or (timm_preprocessing(config) if config else Preprocessing())
    class_names = getattr(network, "class_names", None) or _timm_names(network, config)
    return Classifier(name, network, preprocessing, class_names)


def _timm_names(network: Any, config: dict[str, Any]) -> list[str]:
    names = config.get("label_names") or []
    if isinstance(names, dict):  # As JSON has it, with gaps perhaps.
        names = [names.get(str(index), names.get(index, "")) for index in range(network.num_classes)]
    subset = timm.data.infer_imagenet_subset(network) if config and not names else None
    if subset and subset != "imagenet-1k":
        names = timm.data.ImageNetInfo(subset).label_names()
    return list(names) if len(names) == getattr(network, "num_classes", 0) else []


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
    preprocessing, is_bgr = processor_preprocessing(steps)
    class_names = [label for _, label in sorted(network.config.id2label.items())]
    return Classifier(name, network, preprocessing, class_names, is_bgr)


def from_onnx(path: Path, preprocessing: Preprocessing | None = None) -> Classifier:
    """One float input, channels first or last. A size that the graph fixes is used."""
    session = open_session(path, torch.get_num_threads())
    wanted, *others = session.get_inputs()
    if others or wanted.type != "tensor(float)" or len(wanted.shape) != 4 or 3 not in wanted.shape[1::2]:
        raise UnpatchError(f"{path} must take one float32 batch of RGB pictures, not {wanted.type} {wanted.shape}")
    channels_last = wanted.shape[1] != 3
    preprocessing = preprocessing or Preprocessing()
    height, width = wanted.shape[1:3] if channels_last else wanted.shape[2:]
    if isinstance(height, int) and isinstance(width, int) and (height, width) != preprocessing.size:
        short_side = round(height / 0.875) if height == width else None
        preprocessing = replace(preprocessing, size=(height, width), resize=short_side)
    outputs = [output.name for output in session.get_outputs() if output.type in ("tensor(float)", "tensor(double)")]
    if not outputs:
        raise UnpatchError(f"{path} must give a score for each class, and has no output of floats")
    fixed_batch = wanted.shape[0] if isinstance(wanted.shape[0], int) else None

    def network(pixels: Tensor) -> np.ndarray:
        values = (pixels.permute(0, 2, 3, 1) if channels_last else pixels).detach().contiguous().cpu().numpy()
        step = fixed_batch or len(values)
        filled = [np.resize(values[i : i + step], (step, *values.shape[1:])) for i in range(0, len(values), step)]
        # Before the scores there may be the label's confidence alone.
        runs = [[output.reshape(step, -1) for output in session.run(outputs, {wanted.name: part})] for part in filled]
        scores = [next((each for each in run if each.shape[1] > 1), run[0]) for run in runs]
        return np.concatenate(scores)[: len(values)]

    return Classifier(path.name, network, preprocessing)
