"""One way to name any classifier or object detector."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torchvision
from torch import nn

from unpatch.errors import UnpatchError
from unpatch.importing import import_named, is_named_object
from unpatch.models import classifiers
from unpatch.models.backbones import fetching_weights
from unpatch.models.classifiers import Classifier
from unpatch.models.object_detectors import ObjectDetector, TorchvisionDetector, TransformersDetector, YoloDetector
from unpatch.models.preprocessing import Preprocessing

type Model = Classifier | ObjectDetector
type ModelSpec = str | Path | Callable[..., Any]

# The paper's Tables 3 and 9. It gives no YOLO sizes; these are the ones that its clean mAPs suggest.
PAPER_CLASSIFIERS = {
    "alexnet": "torchvision/alexnet",
    "resnet18": "timm/resnet18.tv_in1k",
    "squeezenet": "torchvision/squeezenet1_0",
    "resnet50": "timm/resnet50.tv_in1k",
    "mobilenetv2": "timm/mobilenetv2_100.ra_in1k",
    "vgg16": "timm/vgg16.tv_in1k",
    "vit": "timm/vit_base_patch16_224.augreg2_in21k_ft_in1k",
    "googlenet": "torchvision/googlenet",
    "swin": "timm/swin_tiny_patch4_window7_224.ms_in1k",
    "xception": "timm/legacy_xception.tf_in1k",
}
PAPER_DETECTORS = {
    "faster-rcnn": "torchvision/fasterrcnn_resnet50_fpn",
    "yolov8": "yolov8n",
    "yolov9": "yolov9c",
    "yolov10": "yolov10n",
    "yolov11": "yolo11s",
}
PRESETS = PAPER_CLASSIFIERS | PAPER_DETECTORS | {"detr": "facebook/detr-resnet-50"}


def load_model(spec: ModelSpec, preprocessing: Preprocessing | None = None, pretrained: bool = True) -> Model:
    """A preset, timm/NAME, torchvision/NAME, a YOLO release, a Hugging Face name or folder, an ONNX file,
    module:factory, an `nn.Module` or a plain callable. It is put in evaluation mode.

    `preprocessing` is for the last four, which may not bring their own. An object detector takes a size alone.
    """
    if isinstance(spec, Classifier | ObjectDetector):
        return spec.eval()
    if callable(spec):
        return classifiers.from_callable(spec, getattr(spec, "__name__", type(spec).__name__), preprocessing).eval()
    name = PRESETS.get(str(spec), str(spec))
    if name.lower().endswith(".onnx"):
        model: Model = classifiers.from_onnx(Path(name), preprocessing)
    elif is_named_object(name):
        model = load_model(_from_factory(name), preprocessing)
    else:
        model = _by_name(name, pretrained)
        if preprocessing:
            if isinstance(model, Classifier) or preprocessing != Preprocessing.square(preprocessing.size[0]):
                raise UnpatchError(f"{spec} brings its own size, mean and deviation; leave those options out")
            model.set_input_size(preprocessing.size[0])
    model.name = str(spec)
    return model.eval()


def _by_name(name: str, pretrained: bool) -> Model:
    library, _, rest = name.partition("/")
    if library == "torchvision":
        if rest in torchvision.models.list_models(torchvision.models.detection):
            return TorchvisionDetector(rest, pretrained)
        if rest in torchvision.models.list_models(torchvision.models):
            return classifiers.from_torchvision(rest, pretrained)
        raise UnpatchError(f"torchvision has no classifier or object detector named {rest!r}")
    if library == "timm" or timm.is_model(name):
        return classifiers.from_timm(name, pretrained)
    if re.fullmatch(r"yolo(v8|v9|v10|11)[a-z]", name):
        return YoloDetector(name, pretrained)
    if Path(name).is_file():
        raise UnpatchError(f"{name}: pickled weights are not opened. Give an ONNX file, or module:factory")
    if not rest and not Path(name).is_dir():
        raise UnpatchError(
            f"unknown model {name!r}. The presets are {', '.join(PRESETS)}; --help lists the other forms"
        )
    return _from_hugging_face(name)


def _from_hugging_face(name: str) -> Model:
    from transformers import AutoConfig

    with fetching_weights(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if config.model_type == "timm_wrapper" and Path(name).is_dir():
        return classifiers.from_timm_folder(Path(name))
    architectures = config.architectures or []
    if any("ObjectDetection" in each for each in architectures):
        return TransformersDetector(name)
    if any("ImageClassification" in each for each in architectures):
        return classifiers.from_transformers(name)
    raise UnpatchError(f"{name} is neither an image classifier nor an object detector")


def _from_factory(name: str) -> Callable[..., Any]:
    factory = import_named(name)
    model = factory if isinstance(factory, nn.Module) else factory()
    if not callable(model):
        raise UnpatchError(f"{name} must return an nn.Module or a callable, not {type(model).__name__}")
    return model
