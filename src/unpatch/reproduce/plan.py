"""What a reproduction runs, and on how many photos."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unpatch import defaults
from unpatch.benchmark.methods import OURS, PAPER_PAIRS
from unpatch.models.loading import PAPER_CLASSIFIERS, PAPER_DETECTORS
from unpatch.threats import NOISES

BASELINES = ("finetune-mobilenetv2", "finetune-nasnet-mobile")
RECOMMENDED = "vit+sgd"
AUGMENTED = tuple(RECOMMENDED + suffix for suffix in ("", "+randaugment", "+cutout", "+colour-geometry", "+noise"))
OTHER_POOLINGS = ("vit:class+sgd", "vit:pooler+sgd")  # They tie with the maximum in the feature study.
OTHER_PAIRS = ("xception+sgd", "nasnet-mobile+sgd", "vit+knn", "vit+tree", "vit+gradient-boosting")
PAPER_CONDITIONS = ("clean", "patch", *(f"{noise}+patch" for noise in NOISES))
PARTS = ("features", "detection", "classifiers", "objects")
# The paper names no checkpoints. These show how far the choice moves Tables 3 and 4.
OTHER_CHECKPOINTS = {"google/vit-base-patch16-224": "vit", "resnet18.a1_in1k": "resnet18"}
# What runs where a model's own weights cannot be had: its nearest relative on huggingface.co.
STAND_INS = {
    "alexnet": "vgg16",
    "squeezenet": "mobilenetv4_conv_small.e2400_r224_in1k",
    "googlenet": "inception_v3.tv_in1k",
    "xception": "efficientnet_b0.ra_in1k",
    "xception+sgd": "efficientnet_b0.ra_in1k+sgd",
    "nasnet-mobile+sgd": "mobilenetv4_conv_small.e2400_r224_in1k+sgd",
    "finetune-nasnet-mobile": "finetune-mobilenetv2",
    **dict.fromkeys(PAPER_DETECTORS, "detr"),
}
LIGHT = ("alexnet", "resnet18", "squeezenet", "mobilenetv2", "googlenet", "resnet18.a1_in1k", STAND_INS["squeezenet"])
_QUICK_SIZES = {
    "photos": 8,
    "train_photos": 5,
    "study_photos": 5,
    "light_photos": 20,
    "heavy_photos": 10,
    "object_photos": 2,
}


@dataclass(frozen=True)
class Plan:
    """The defaults are the paper's sizes."""

    imagenet: Path
    coco: Path
    imagenet_labels: Path | None = None
    coco_annotations: Path | None = None
    imagenet_train: Path | None = None
    coco_train: Path | None = None
    """Other photos to train on, for each source. Its own are then all for testing."""
    feature_photos: Path | None = None
    """More photos for the comparison of checkpoints and poolings. By default it uses ImageNet's training side."""
    patches: Path | None = None
    photos: int = defaults.PAPER_PHOTOS
    """Clean photos for each source, and as many again that take patches."""
    study_photos: int = 300
    """In each class, for the comparison of checkpoints and poolings."""
    train_photos: int = defaults.PAPER_TRAINING_PHOTOS
    """In each class, where there are other photos to train on."""
    light_photos: int = defaults.PAPER_ATTACKED_PHOTOS
    heavy_photos: int = defaults.PAPER_ATTACKED_PHOTOS
    object_photos: int = defaults.PAPER_ATTACKED_PHOTOS
    parts: tuple[str, ...] = PARTS
    methods: tuple[str, ...] = (*PAPER_PAIRS, *OTHER_POOLINGS, *OTHER_PAIRS, *BASELINES, *OURS)
    augmented: tuple[str, ...] = AUGMENTED
    classifiers: tuple[str, ...] = (*PAPER_CLASSIFIERS, *OTHER_CHECKPOINTS)
    object_detectors: tuple[str, ...] = (*PAPER_DETECTORS, "detr")
    defended: tuple[str, ...] = ("resnet18", "swin", *PAPER_DETECTORS, "detr")
    seed: int = defaults.SEED
    precision: str = defaults.PRECISION

    def quick(self) -> Plan:
        """The same on a handful of photos: enough to check a setup, and too few to cite."""
        sizes: dict[str, Any] = {name: min(getattr(self, name), most) for name, most in _QUICK_SIZES.items()}
        return replace(self, **sizes)
