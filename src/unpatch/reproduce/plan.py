"""What a reproduction runs, and on how many photos."""

from dataclasses import dataclass
from pathlib import Path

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
LIGHT = ("alexnet", "resnet18", "squeezenet", "mobilenetv2", "googlenet")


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
    photos: int = 2000
    """Clean photos for each source, and as many again that take patches."""
    study_photos: int = 300
    """In each class, for the comparison of checkpoints and poolings."""
    train_photos: int = 1200
    """In each class, where there are other photos to train on."""
    light_photos: int = 5000
    heavy_photos: int = 5000
    object_photos: int = 5000
    parts: tuple[str, ...] = PARTS
    methods: tuple[str, ...] = (*PAPER_PAIRS, *OTHER_POOLINGS, *OTHER_PAIRS, *BASELINES, *OURS)
    augmented: tuple[str, ...] = AUGMENTED
    classifiers: tuple[str, ...] = tuple(PAPER_CLASSIFIERS)
    object_detectors: tuple[str, ...] = (*PAPER_DETECTORS, "detr")
    defended: tuple[str, ...] = ("resnet18", "swin", *PAPER_DETECTORS, "detr")
    seed: int = 0
    precision: str = "float32"
