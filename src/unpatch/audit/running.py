"""Runs a model over photos under every condition, with and without the defence."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from unpatch.attack.printable import Recipe, Victim
from unpatch.audit.adaptive import adaptive_attack
from unpatch.audit.conditions import CLEAN, USUAL, Condition, make_conditions
from unpatch.audit.results import DEFENDED, UNDEFENDED, Audit, Row
from unpatch.audit.tasks import Classifying, Detecting, Task
from unpatch.detector import Denoising, Scanner
from unpatch.detector.denoising import DENOISER
from unpatch.errors import UnpatchError
from unpatch.media import Picture, list_pictures, read_picture
from unpatch.models.classifiers import Classifier, Preprocessing
from unpatch.models.compute import pick_device, wants_bfloat16, weights_fingerprint
from unpatch.models.loading import Model, ModelSpec, load_model
from unpatch.parallel import batched, ordered_map
from unpatch.progress import Progress, silent
from unpatch.report.study import Gallery
from unpatch.storage.journal import open_journal
from unpatch.storage.writing import claim_folder
from unpatch.threats import Patch, load_patches, rng_for
from unpatch.threats.dataset import require_fit
from unpatch.threats.noise import PAPER_SEVERITY
from unpatch.threats.patch_sets import fingerprint

FORMAT_VERSION = 1
_BATCH, _EXAMPLES = 16, 8


@dataclass(frozen=True)
class _Case:
    photo: int
    condition: Condition
    patch: Patch | None
    defence: str


@dataclass(frozen=True)
class _Plan:
    task: Task
    folder: Path
    photos: list[Path]
    conditions: list[Condition]
    patches: Sequence[Patch]
    every_patch: bool
    scanner: Scanner | None
    denoising: Denoising
    seed: int

    def cases(self, photo: int) -> list[_Case]:
        patches = self.patches if self.every_patch else [self.patches[photo % len(self.patches)]]
        return [
            _Case(photo, condition, patch, defence)
            for condition in self.conditions
            for patch in (patches if condition.has_patch else [None])
            for defence in (UNDEFENDED, DEFENDED)[: 1 + bool(self.scanner)]
        ]

    def name(self, photo: int) -> str:
        return self.photos[photo].relative_to(self.folder).as_posix()

    def pictures(self, cases: Sequence[_Case]) -> Iterator[Picture]:
        """Of one photo's cases."""
        original, name = self.task.prepare(read_picture(self.photos[cases[0].photo])), self.name(cases[0].photo)
        for case in cases:
            picture = case.condition.apply(original, name, case.patch, self.seed)
            if self.scanner and case.defence == DEFENDED:
                picture = self.scanner.restore(picture, self.scanner.scan(picture), self.denoising).picture
            yield picture


def audit(
    model: ModelSpec,
    images: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | bool = True,
    patches: Sequence[Patch] | str | os.PathLike[str] | None = None,
    every_patch: bool = False,
    conditions: Sequence[str] = USUAL,
    severities: Sequence[int] = (PAPER_SEVERITY,),
    defence: Scanner | bool = True,
    denoise: bool | None = None,
    full_strength: bool = False,
    adaptive: Recipe | None = None,
    limit: int | None = None,
    preprocessing: Preprocessing | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "float32",
    progress: Progress = silent,
) -> Audit:
    """Measures a model under patches and noise. `out` keeps its predictions, so the same call resumes.

    `labels` is a table or a COCO file, True for class folders where there are any, or False for none. Without labels,
    the model's own clean predictions serve. Each photo takes one patch in turn, or all with `every_patch`.
    With `adaptive`, patches are also optimised against the model and the defence together. `denoise` and
    `full_strength` are as for `Scanner.clean`.
    """
    folder, where = Path(images), pick_device(device)
    if not folder.is_dir():
        raise UnpatchError(f"{folder}: no such folder")
    photos, chosen_conditions = list_pictures(folder), make_conditions(conditions, severities)
    patch_set = load_patches(patches) if patches is None or isinstance(patches, str | os.PathLike) else patches
    loaded = load_model(model, preprocessing).to(where)
    task = _task_for(loaded, patch_set, where, wants_bfloat16(precision, where))
    truths = None if labels is False else task.truths(None if labels is True else Path(labels), folder, photos)
    # A sample across the folder: its first photos would all be of one class.
    kept = sorted(rng_for(seed, "audit").permutation(len(photos))[:limit].tolist())
    photos, truths = [photos[i] for i in kept], truths and [truths[i] for i in kept]
    scanner = Scanner() if defence is True else defence or None
    denoising = Denoising(denoise, full_strength)
    plan = _Plan(task, folder, photos, chosen_conditions, patch_set, every_patch, scanner, denoising, seed)
    settings = _settings(plan, loaded, precision, progress)
    if adaptive:
        victim = Victim(loaded, folder, seed, device)
        victim.check(adaptive)
    claim_folder(Path(out), "audit", FORMAT_VERSION, settings)
    predictions = _predict(plan, Path(out) / "predictions.sqlite", progress)
    clean = [found for case, found in predictions if case.condition.name == CLEAN and case.defence == UNDEFENDED]
    labelled, truths = truths is not None, truths or [task.as_truth(found) for found in clean]
    rows, by_patch = _measure(loaded.name, task, truths, predictions)
    if not rows:
        raise UnpatchError("these photos have no boxes to measure mAP against")
    examples = _worst_examples(plan, truths, clean, predictions)
    evasions = (
        adaptive_attack(victim, adaptive, scanner=scanner, progress=progress, denoising=denoising) if adaptive else []
    )
    return Audit(loaded.name, task.metric, len(photos), labelled, settings, rows, by_patch, examples, evasions)


def _task_for(model: Model, patches: Sequence[Patch], device: torch.device, bfloat16: bool) -> Task:
    if not isinstance(model, Classifier):
        return Detecting(model, device, bfloat16)
    require_fit(patches, min(model.preprocessing.size))
    return Classifying(model, device, bfloat16)


def _settings(plan: _Plan, model: Model, precision: str, progress: Progress) -> dict[str, Any]:
    """All that decides the predictions. Reading every photo for it also finds a bad one before the long work."""
    photos = hashlib.sha256()
    for index, digest in enumerate(ordered_map(lambda path: fingerprint([read_picture(path)]), plan.photos)):
        photos.update(ascii((plan.name(index), digest)).encode())
        progress("Checking photos", index + 1, len(plan.photos))
    networks = (plan.scanner.path, DENOISER) if plan.scanner else ()
    defence = hashlib.sha256(b"".join(path.read_bytes() for path in networks)).hexdigest()
    return {
        "model": model.name,
        "weights": weights_fingerprint(model),
        "preprocessing": repr(model.preprocessing) if isinstance(model, Classifier) else None,
        "photos": photos.hexdigest(),
        "patches": {patch.name: fingerprint([patch.rgba]) for patch in plan.patches},
        "every_patch": plan.every_patch,
        "conditions": {condition.name: condition.severity for condition in plan.conditions},
        "defence": plan.scanner and [defence, plan.scanner.threshold],
        "denoising": plan.scanner and str(plan.denoising),
        "seed": plan.seed,
        "precision": precision,
    }


def _predict(plan: _Plan, path: Path, progress: Progress) -> list[tuple[_Case, Any]]:
    predictions: list[tuple[_Case, Any]] = []
    with open_journal(path, {}) as journal:
        for photo in range(len(plan.photos)):
            cases, found = plan.cases(photo), journal.get(photo)
            # A plain callable has no weights to fingerprint, so the first photo shows whether it is still the same.
            if found is None or photo == 0:
                earlier, found = found, _predict_photo(plan, cases)
                if isinstance(plan.task, Classifying) and earlier and _differ(earlier, found):
                    raise UnpatchError(f"{path.parent} holds the results of another model; choose another folder")
                journal.put(found, photo)
            predictions += zip(cases, found, strict=True)
            progress("Auditing photos", photo + 1, len(plan.photos))
    return predictions


def _differ(earlier: list[list[float]], now: list[list[float]]) -> bool:
    return any(old[0] != new[0] or abs(old[1] - new[1]) > 0.05 for old, new in zip(earlier, now, strict=True))


def _predict_photo(plan: _Plan, cases: list[_Case]) -> list[Any]:
    """A picture that the defence leaves untouched is not run twice."""
    keys, known = [], dict[str, Any]()
    for pictures in batched(plan.pictures(cases), _BATCH):
        hashes = [fingerprint([picture]) for picture in pictures]
        fresh = {key: picture for key, picture in zip(hashes, pictures, strict=True) if key not in known}
        known.update(zip(fresh, plan.task.predict(list(fresh.values())) if fresh else [], strict=True))
        keys += hashes
    return [known[key] for key in keys]


def _measure(
    model: str, task: Task, truths: Sequence[Any], predictions: list[tuple[_Case, Any]]
) -> tuple[list[Row], dict[str, list[Row]]]:
    groups: dict[tuple[str | None, str, str], list[tuple[_Case, Any]]] = defaultdict(list)
    for case, found in predictions:
        for patch in (None, case.patch.name) if case.patch else (None,):
            groups[patch, case.condition.name, case.defence].append((case, found))
    rows, by_patch = list[Row](), defaultdict[str, list[Row]](list)
    for (patch, condition, defence), members in groups.items():
        photos, targets = (
            [case.photo for case, _ in members],
            [case.patch.target if case.patch else None for case, _ in members],
        )
        figures = task.measure(photos, [truths[photo] for photo in photos], [found for _, found in members], targets)
        for metric, estimate in figures.items():
            (rows if patch is None else by_patch[patch]).append(
                Row(model, condition, defence, metric, **vars(estimate))
            )
    return rows, dict(by_patch)


def _worst_examples(
    plan: _Plan, truths: Sequence[Any], clean: list[Any], predictions: list[tuple[_Case, Any]]
) -> Gallery:
    task, worst = plan.task, dict[int, tuple[float, int]]()
    for index, (case, found) in enumerate(predictions):
        if case.defence == UNDEFENDED and (harm := task.harm(truths[case.photo], clean[case.photo], found)) > 0:
            worst[case.photo] = max(worst.get(case.photo, (0, 0)), (harm, index))
    examples = []
    for _, index in sorted(worst.values(), reverse=True)[: _EXAMPLES // (1 + bool(plan.scanner))]:
        shown = predictions[index : index + 1 + bool(plan.scanner)]  # The defended case follows the undefended.
        for (case, found), picture in zip(shown, plan.pictures([case for case, _ in shown]), strict=True):
            before = (
                f"{plan.name(case.photo)}: {task.describe(clean[case.photo])} when clean. Under {case.condition.name}"
            )
            examples.append(
                (picture, f"{before if case.defence == UNDEFENDED else 'After unpatch'}: {task.describe(found)}.")
            )
    return Gallery("The worst examples", examples)
