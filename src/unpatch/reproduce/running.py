"""Runs a plan. Every step keeps its work in the output folder, so the same call resumes."""

import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from unpatch import defaults
from unpatch.audit import Audit, Compute, audit
from unpatch.audit.conditions import USUAL
from unpatch.benchmark import FeatureCache, Result, run_benchmark, save_pairs
from unpatch.benchmark.feature_study import CurvePoint, study_features
from unpatch.benchmark.methods import MethodMaker
from unpatch.errors import UnpatchError
from unpatch.media import list_pictures
from unpatch.models.backbones import WeightsUnavailableError
from unpatch.models.classifiers import Classifier
from unpatch.models.loading import load_model
from unpatch.progress import Progress, silent
from unpatch.report.study import write_parts, write_study
from unpatch.reproduce import tables
from unpatch.reproduce.plan import LIGHT, PAPER_CONDITIONS, PARTS, RECOMMENDED, STAND_INS, Plan
from unpatch.storage.tables import write_table
from unpatch.threats import PatchDataset, load_patches
from unpatch.threats.dataset import TRAIN_SHARE, Dataset, TwoSourceDataset
from unpatch.threats.dataset_files import contact_sheet

TABLE_10_PATCH = 4


@dataclass
class Reproduction:
    """What a run measured."""

    curves: list[CurvePoint] = field(default_factory=list)
    detection: list[Result] = field(default_factory=list)
    augmentation: list[Result] = field(default_factory=list)
    audits: list[Audit] = field(default_factory=list)
    not_measured: dict[str, str] = field(default_factory=dict)
    """Why, by model or method."""


def reproduce(
    plan: Plan,
    out: str | os.PathLike[str],
    cache: Path | None = None,
    device: str = defaults.LAB_DEVICE,
    progress: Progress = silent,
) -> Reproduction:
    """Runs the paper, and writes its tables, figures, report.html and recommended detector.

    A model whose weights cannot be had reads "not measured", and a labelled stand-in runs beside it.

    Args:
        plan: the photos, the parts and their sizes.
        out: the folder to write. The same call again resumes in it.
        cache: where features are kept. In `out` if left out.
        device: "auto", "cpu" or "cuda".
        progress: called with the stage, the units done and their total.

    Returns:
        The records behind the tables.

    Raises:
        UnpatchError: if an input is missing or too small, or the weights of VGG16 or ViT cannot be had.
    """
    if unknown := set(plan.parts) - set(PARTS):
        raise UnpatchError(f"there is no part named {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    for path in (plan.imagenet_labels, plan.coco_annotations):
        if path and not path.exists():
            raise UnpatchError(f"{path}: no such file")
    run = _Run(plan, Path(out), device, progress)
    features = FeatureCache(cache or run.folder / "cache", device, plan.precision, progress)
    if "features" in plan.parts:
        run.study_features(features)
    if "detection" in plan.parts:
        run.benchmark(features)
    if "classifiers" in plan.parts:
        run.audit_each(plan.classifiers)
    if "objects" in plan.parts:
        run.audit_each(plan.object_detectors)
    run.write()
    return run.found


class _Run:
    def __init__(self, plan: Plan, folder: Path, device: str, progress: Progress) -> None:
        self.plan = plan
        self.folder = folder
        self.device = device
        self.progress = progress
        self.found = Reproduction()
        self.patches = load_patches(plan.patches)
        sources = {"coco": (plan.coco, plan.coco_train), "imagenet": (plan.imagenet, plan.imagenet_train)}
        self.datasets = {name: self._dataset(*folders) for name, folders in sources.items()}

    def study_features(self, features: FeatureCache) -> None:
        dataset = self.datasets["imagenet"]
        if photos := self.plan.feature_photos:
            half = len(list_pictures(photos)) // 2 - 1
            dataset = PatchDataset(photos, self.patches, half, half, self.plan.seed)
        self.found.curves = study_features(dataset, features, self.plan.study_photos)

    def benchmark(self, features: FeatureCache) -> None:
        make = MethodMaker(features, self.plan.seed).make
        methods = self._each_available(self.plan.methods, make)
        for source, dataset in self.datasets.items():
            work = self.folder / "work" / source
            self.found.detection += run_benchmark(dataset, methods, work, source, progress=self.progress)
        coco = self.datasets["coco"]
        patch = self.patches[min(TABLE_10_PATCH, len(self.patches) - 1)].name
        augmented = self._each_available(self.plan.augmented, make)
        work = self.folder / "work" / "coco"
        self.found.augmentation = run_benchmark(coco, augmented, work, "coco", [patch], self.progress)
        recommended = [method for method in augmented if method.name == RECOMMENDED]
        save_pairs(coco, recommended, [patch], self.folder / "detectors")

    def audit_each(self, models: Iterable[str]) -> None:
        self.found.audits += self._each_available(models, self._audit)

    def write(self) -> None:
        found = self.found
        records: dict[str, list] = {
            "features": found.curves,
            "detection": found.detection,
            "augmentation": found.augmentation,
            "attacks": [row for each in found.audits for row in each.rows],
        }
        for name, results in records.items():
            if results:
                write_table(self.folder / f"{name}.csv", map(asdict, results))
        parts = tables.detection_parts(self.plan, found.detection, found.augmentation) if found.detection else []
        parts += tables.attack_parts(self.plan, found.audits) + tables.feature_parts(found.curves)
        write_parts(self.folder, parts)
        imagenet = self.datasets["imagenet"]
        sheet = tables.dataset_parts(imagenet, contact_sheet(imagenet))
        summary = tables.summary(self.plan, self.datasets, found.not_measured)
        write_study(self.folder / "report.html", "The Unseen Adversaries, reproduced", summary, sheet + parts)

    def _dataset(self, photos: Path, training: Path | None) -> Dataset:
        plan = self.plan
        made_of = partial(PatchDataset, patches=self.patches, seed=plan.seed, progress=self.progress)
        own = made_of(photos, clean=plan.photos, patched=plan.photos, train_share=0 if training else TRAIN_SHARE)
        if training is None:
            return own
        others = made_of(training, clean=plan.train_photos, patched=plan.train_photos, train_share=1)
        return TwoSourceDataset(others, own)

    def _each_available[Made](self, names: Iterable[str], make: Callable[[str], Made]) -> list[Made]:
        """A stand-in takes its turn after the rest."""
        queue = list(names)
        made = []
        for name in queue:
            try:
                made.append(make(name))
            except WeightsUnavailableError:
                if name.startswith(("vgg16+", "vit+")):  # The paper's own two encoders are the study.
                    raise
                self.found.not_measured[name] = "its weights could not be downloaded"
                if name in STAND_INS and STAND_INS[name] not in queue:
                    queue.append(STAND_INS[name])
        return made

    def _audit(self, name: str) -> Audit:
        plan = self.plan
        model = load_model(name)
        classifies = isinstance(model, Classifier)
        limit = plan.light_photos if name in LIGHT else plan.heavy_photos
        return audit(
            model,
            plan.imagenet if classifies else plan.coco,
            self.folder / "work" / name.replace("/", "_"),
            labels=(plan.imagenet_labels if classifies else plan.coco_annotations) or True,
            patches=self.patches,
            conditions=USUAL if classifies and name in plan.defended else PAPER_CONDITIONS,
            defence=name in plan.defended,
            limit=limit if classifies else plan.object_photos,
            seed=plan.seed,
            compute=Compute(self.device, plan.precision if classifies else "float32"),
            progress=lambda stage, done, total: self.progress(f"{name}: {stage}", done, total),
        )
