"""Runs a plan. Every step keeps its work in the output folder, so the same call resumes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from unpatch.audit import Audit, audit
from unpatch.audit.conditions import USUAL
from unpatch.benchmark import FeatureCache, Method, Result, run_benchmark, save_pairs
from unpatch.benchmark.feature_study import CurvePoint, study_features
from unpatch.benchmark.methods import MethodMaker
from unpatch.errors import UnpatchError
from unpatch.media import list_pictures
from unpatch.models.backbones import WeightsUnavailableError
from unpatch.models.loading import load_model
from unpatch.progress import Progress, silent
from unpatch.report.study import write_parts, write_study
from unpatch.reproduce import tables
from unpatch.reproduce.plan import LIGHT, PAPER_CONDITIONS, PARTS, RECOMMENDED, Plan
from unpatch.storage.tables import write_table
from unpatch.threats import Patch, PatchDataset, load_patches
from unpatch.threats.dataset import TRAIN_SHARE, Dataset, TwoSourceDataset
from unpatch.threats.dataset_files import contact_sheet

BEST_TEACHER = 4  # The paper's Table 10 trains on this patch.


@dataclass
class Reproduction:
    curves: list[CurvePoint] = field(default_factory=list)
    detection: list[Result] = field(default_factory=list)
    augmentation: list[Result] = field(default_factory=list)
    audits: list[Audit] = field(default_factory=list)
    not_measured: dict[str, str] = field(default_factory=dict)
    """Why, by model or method."""

    @contextmanager
    def unless_unavailable(self, name: str) -> Iterator[None]:
        try:
            yield
        except WeightsUnavailableError:
            self.not_measured[name] = "its weights could not be downloaded"


def reproduce(
    plan: Plan,
    out: str | os.PathLike[str],
    cache: Path | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Reproduction:
    """Writes CSV, Markdown and LaTeX tables, figures, report.html and the paper's recommended detector to `out`.

    A model whose weights cannot be had reads "not measured", and the rest go on.
    """
    if unknown := set(plan.parts) - set(PARTS):
        raise UnpatchError(f"there is no part named {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    for path in (plan.imagenet_labels, plan.coco_annotations):
        if path and not path.is_file():
            raise UnpatchError(f"{path}: no such file")
    folder, patches, found = Path(out), load_patches(plan.patches), Reproduction()
    datasets = {
        "coco": _dataset(plan.coco, plan.coco_train, plan, patches, progress),
        "imagenet": _dataset(plan.imagenet, plan.imagenet_train, plan, patches, progress),
    }
    features = FeatureCache(cache or folder / "cache", device, plan.precision, progress)
    teacher = patches[min(BEST_TEACHER, len(patches) - 1)].name
    methods = _available_methods(plan, features, found) if "detection" in plan.parts else {}
    if "features" in plan.parts:
        half = plan.feature_photos and len(list_pictures(plan.feature_photos)) // 2 - 1
        more = plan.feature_photos and half and PatchDataset(plan.feature_photos, patches, half, half, plan.seed)
        found.curves = study_features(more or datasets["imagenet"], features, plan.study_photos)
    if "detection" in plan.parts:
        for name, dataset in datasets.items():
            chosen = [methods[each] for each in plan.methods if each in methods]
            found.detection += run_benchmark(dataset, chosen, folder / "work" / name, name, progress=progress)
        chosen = [methods[each] for each in plan.augmented if each in methods]
        found.augmentation = run_benchmark(datasets["coco"], chosen, folder / "work/coco", "coco", [teacher], progress)
        save_pairs(datasets["coco"], [m for m in chosen if m.name == RECOMMENDED], [teacher], folder / "detectors")
    _run_audits(plan, patches, folder / "work", device, progress, found)
    _write(plan, found, datasets["imagenet"], folder)
    return found


def _dataset(photos: Path, training: Path | None, plan: Plan, patches: list[Patch], progress: Progress) -> Dataset:
    def made_of(folder: Path, count: int, train_share: float) -> PatchDataset:
        return PatchDataset(folder, patches, count, count, plan.seed, progress=progress, train_share=train_share)

    if training is None:
        return made_of(photos, plan.photos, TRAIN_SHARE)
    return TwoSourceDataset(made_of(training, plan.train_photos, 1), made_of(photos, plan.photos, 0))


def _available_methods(plan: Plan, features: FeatureCache, found: Reproduction) -> dict[str, Method]:
    maker, methods = MethodMaker(features, plan.seed), {}
    for name in dict.fromkeys(plan.methods + plan.augmented):
        # The paper's own two encoders are the study: without them, stop now.
        if name.partition("+")[0] in {"vgg16", "vit"}:
            methods[name] = maker.make(name)
            continue
        with found.unless_unavailable(name):
            methods[name] = maker.make(name)
    return methods


def _run_audits(
    plan: Plan, patches: list[Patch], work: Path, device: str, progress: Progress, found: Reproduction
) -> None:
    for name in plan.classifiers * ("classifiers" in plan.parts) + plan.object_detectors * ("objects" in plan.parts):
        classifies = name in plan.classifiers
        with found.unless_unavailable(name):
            result = audit(
                load_model(name),
                plan.imagenet if classifies else plan.coco,
                work / name.replace("/", "_"),
                labels=(plan.imagenet_labels if classifies else plan.coco_annotations) or True,
                patches=patches,
                conditions=USUAL if classifies and name in plan.defended else PAPER_CONDITIONS,
                defence=name in plan.defended,
                limit=(plan.light_photos if name in LIGHT else plan.heavy_photos) if classifies else plan.object_photos,
                seed=plan.seed,
                device=device,
                precision=plan.precision if classifies else "float32",
                progress=lambda stage, done, total, name=name: progress(f"{name}: {stage}", done, total),  # type: ignore[misc]
            )
            found.audits.append(result)


def _write(plan: Plan, found: Reproduction, dataset: Dataset, folder: Path) -> None:
    rows = [row for each in found.audits for row in each.rows]
    records = {
        "features": found.curves,
        "detection": found.detection,
        "augmentation": found.augmentation,
        "attacks": rows,
    }
    for name, results in records.items():
        if results:
            write_table(folder / f"{name}.csv", map(asdict, results))  # type: ignore[call-overload]
    parts = tables.detection_parts(plan, found.detection, found.augmentation) if found.detection else []
    parts += tables.attack_parts(plan, found.audits) + tables.feature_parts(found.curves)
    write_parts(folder, parts)
    sheet = tables.dataset_parts(dataset, contact_sheet(dataset))
    write_study(
        folder / "report.html",
        "The Unseen Adversaries, reproduced",
        tables.summary(plan, found.not_measured),
        sheet + parts,
    )
