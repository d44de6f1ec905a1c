"""Object detectors from torchvision, Hugging Face and Ultralytics, behind one interface."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from unpatch.errors import UnpatchError, needs_extra
from unpatch.media import Picture
from unpatch.models.backbones import Normalise, fetching_weights
from unpatch.models.class_names import category
from unpatch.models.compute import to_tensor

MOST_DETECTIONS = 100  # COCO's limit for a picture
CONFIDENT = 0.5  # the score from which a detection counts as an object seen
SAME_OBJECT = 0.5  # the IoU from which two boxes show one object


@dataclass(frozen=True)
class Detections:
    xyxy: np.ndarray
    scores: np.ndarray
    classes: np.ndarray


class ObjectDetector(nn.Module):
    input_size: int | None = None
    """If it was changed from the model's own."""

    def __init__(self, name: str, network: Any, class_names: Mapping[int, str]) -> None:
        super().__init__()
        self.name = name
        self.network = network
        self.class_names = class_names

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def index_of(self, name: str) -> int:
        for index, own in self.class_names.items():
            if name == str(index) or category(name) == category(own):
                return index
        raise UnpatchError(f"{self.name} has no class {name!r}")

    def set_input_size(self, side: int) -> None:
        """The short side that pictures are resized to. For YOLO, the long one."""
        raise UnpatchError(f"{self.name} brings its own size; leave that option out")

    def detect(self, picture: Picture) -> Detections:
        """Down to very low scores, as mAP needs, and with the model's own preprocessing."""
        raise NotImplementedError

    def forward(self, pixels: Tensor, kind: int | None = None) -> Tensor:
        """Batch x candidates: how sure it is of an object in each, or of one of the class `kind`. With gradients."""
        raise NotImplementedError


def _detections(boxes: Tensor, scores: Tensor, classes: Tensor) -> Detections:
    best = scores.argsort(descending=True)[:MOST_DETECTIONS]
    return Detections(*(values[best].cpu().numpy() for values in (boxes.float(), scores.float(), classes.long())))


class TorchvisionDetector(ObjectDetector):
    def __init__(self, name: str, pretrained: bool = True) -> None:
        weights = torchvision.models.get_model_weights(name)["DEFAULT"]
        with fetching_weights(name, "put torchvision's file for it under TORCH_HOME/hub/checkpoints"):
            network = torchvision.models.get_model(name, weights=weights if pretrained else None, weights_backbone=None)
        super().__init__(name, network, dict(enumerate(weights.meta["categories"])))

    @torch.no_grad()
    def detect(self, picture: Picture) -> Detections:
        [found] = self.network(to_tensor([picture], self.device))
        return _detections(found["boxes"], found["scores"], found["labels"])

    def forward(self, pixels: Tensor, kind: int | None = None) -> Tensor:
        scores = [found["scores"] * (kind is None or found["labels"] == kind) for found in self.network(list(pixels))]
        return nn.utils.rnn.pad_sequence([functional.pad(row, (0, 1)) for row in scores], batch_first=True)

    def set_input_size(self, side: int) -> None:
        self.input_size = side
        self.network.transform.min_size = (side,)


class TransformersDetector(ObjectDetector):
    def __init__(self, name: str) -> None:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        with fetching_weights(name):
            network = AutoModelForObjectDetection.from_pretrained(name, use_safetensors=True, trust_remote_code=False)
            steps = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        super().__init__(name, network, network.config.id2label)
        self.processor = steps
        self.normalise = Normalise(steps.image_mean, steps.image_std) if steps.do_normalize else nn.Identity()

    @torch.no_grad()
    def detect(self, picture: Picture) -> Detections:
        output = self.network(**self.processor(Image.fromarray(picture), return_tensors="pt").to(self.device))
        [found] = self.processor.post_process_object_detection(output, 0, [picture.shape[:2]])
        return _detections(found["boxes"], found["scores"], found["labels"])

    def forward(self, pixels: Tensor, kind: int | None = None) -> Tensor:
        size = self.resized(*pixels.shape[2:])
        logits = self.network(self.normalise(functional.interpolate(pixels, size, mode="bilinear"))).logits.float()
        has_no_object_class = logits.shape[-1] > len(self.class_names)
        chances = logits.softmax(-1)[..., :-1] if has_no_object_class else logits.sigmoid()
        return chances.amax(-1) if kind is None else chances[..., kind]

    def resized(self, height: int, width: int) -> tuple[int, int]:
        """The size at which it sees such a picture."""
        return self.processor(Image.new("RGB", (width, height)), return_tensors="pt").pixel_values.shape[2:]

    @property
    def projection(self) -> nn.Conv2d | None:
        """DETR's layer from its backbone's features to its tokens. Models of other designs have none."""
        return getattr(self.network.base_model, "input_projection", None)

    def tokens(self, pixels: Tensor) -> Tensor:
        """What `projection` gives, as batch x channels x rows x columns. The pixels are not resized."""
        assert self.projection
        outputs = []

        def keep(_layer: nn.Module, _inputs: object, tokens: Tensor) -> None:
            outputs.append(tokens)
            raise StopIteration  # On a small crop, the transformer would cost more than the backbone.

        with self.projection.register_forward_hook(keep), suppress(StopIteration):
            self.network(self.normalise(pixels))
        return outputs[0].float()

    def set_input_size(self, side: int) -> None:
        self.input_size = side
        self.processor.size = {"shortest_edge": side, "longest_edge": 2 * side}


class YoloDetector(ObjectDetector):
    """Ultralytics' own releases only: their files are pickles, so a stranger's could run code."""

    SIDE = 640

    def __init__(self, name: str, pretrained: bool = True) -> None:
        os.environ.setdefault("YOLO_AUTOINSTALL", "false")
        os.environ.setdefault("YOLO_OFFLINE", "true")  # No probing of the network. The named download still works.
        pillows_own = Image.open
        with needs_extra("yolo"):
            import ultralytics
            from ultralytics.utils.events import events
        events.enabled = False  # Its analytics, in case the program had imported it already.
        Image.open = pillows_own  # The import swaps in one that answers any unreadable file with a missing HEIC plugin.
        folder = ultralytics.utils.USER_CONFIG_DIR / "weights"  # Not the working folder, where anyone's file may lie.
        with fetching_weights(name, f"put Ultralytics' {name}.pt in {folder}"):
            yolo = ultralytics.YOLO(folder / f"{name}.pt" if pretrained else f"{name}.yaml", verbose=False)
        super().__init__(name, yolo.model, yolo.names)
        self._predict: Any = yolo.predict
        self._predictor: Any = lambda: yolo.predictor

    def detect(self, picture: Picture) -> Detections:
        options = {"conf": 0.001, "max_det": MOST_DETECTIONS, "device": self.device, "verbose": False}
        boxes = self._predict(Image.fromarray(picture), imgsz=self.input_size or self.SIDE, **options)[0].boxes
        return _detections(boxes.xyxy, boxes.conf, boxes.cls)

    def forward(self, pixels: Tensor, kind: int | None = None) -> Tensor:
        if self._predictor() is None:
            self.detect(np.zeros((32, 32, 3), np.uint8))
        longest = self.input_size or self.SIDE
        size = [max(32, round(side * longest / max(pixels.shape[2:]) / 32) * 32) for side in pixels.shape[2:]]
        head = self.network.model[-1]
        features = list[Tensor]()
        # Of v10's two heads, the one that predicts. Its class branch, since its own output is cut off from gradients.
        branches = head.one2one_cv3 if self._predictor().model.end2end else head.cv3
        with head.register_forward_pre_hook(lambda _, inputs: features.extend(inputs[0])):
            self.network(functional.interpolate(pixels, size, mode="bilinear"))
        logits = [branch(level).flatten(2) for branch, level in zip(branches, features, strict=True)]
        chances = torch.cat(logits, 2).float().sigmoid()
        return chances.amax(1) if kind is None else chances[:, kind]

    def set_input_size(self, side: int) -> None:
        self.input_size = side
