"""Runs a model over photos under every condition, without a defence and with each."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unpatch import defaults
from unpatch.attack.printable import Recipe, checked_objective
from unpatch.attack.victim import Victim
from unpatch.audit.adaptive import adaptive_attack
from unpatch.audit.conditions import CLEAN, Conditions
from unpatch.audit.measuring import measure, worst_examples
from unpatch.audit.plan import Plan, Predictions
from unpatch.audit.predicting import milliseconds, predict
from unpatch.audit.results import Audit
from unpatch.audit.tasks import task_for
from unpatch.defences import Defence, DefenceSpec, load_defence
from unpatch.detector import Scanner
from unpatch.errors import UnpatchError
from unpatch.media import list_pictures
from unpatch.models.compute import Compute, pick_device, wants_bfloat16
from unpatch.models.loading import ModelSpec, load_model
from unpatch.models.preprocessing import Preprocessing
from unpatch.progress import Progress, silent
from unpatch.storage.writing import claim_folder
from unpatch.threats import Patch, load_patches, rng_for

FORMAT_VERSION = 1


def audit(
    model: ModelSpec,
    images: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | bool = True,
    limit: int | None = None,
    preprocessing: Preprocessing | None = None,
    patches: Sequence[Patch] | str | os.PathLike[str] | None = None,
    conditions: Conditions | Sequence[str] | None = None,
    defence: DefenceSpec | Sequence[DefenceSpec] | bool = True,
    adaptive: Recipe | bool | None = None,
    seed: int = defaults.SEED,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Audit:
    """Measures a model under patches and noise, without a defence and with each.

    Args:
        model: a preset such as "resnet18", another name that `unpatch audit` takes, an `nn.Module` or a callable.
        images: a folder of photos.
        out: keeps the predictions, so that the same call resumes.
        labels: a table or a COCO file, True for class folders where there are any, or False for none. Without labels,
            the model's own clean predictions serve.
        limit: use a random sample of this many photos.
        preprocessing: for a model that brings none.
        patches: a folder, or patches already loaded. ImageNet-Patch if left out.
        conditions: what is done to the photos, or just the conditions' names.
        defence: one or several, as for `load_defence`. True is unpatch.
        adaptive: also optimise patches against the model and each defence together, by this recipe or the usual one.
        seed: decides everything random.
        compute: the device and the precision.
        progress: called with the stage, the units done and their total.

    Returns:
        The figures. Its `write` makes the tables and the report.

    Raises:
        UnpatchError: if the model, the photos or the labels cannot be read or do not fit each other, or if `out`
            holds another audit.
    """
    folder = Path(images)
    if not folder.is_dir():
        raise UnpatchError(f"{folder}: no such folder")
    photos = list_pictures(folder)
    compute = compute or Compute()
    conditions = conditions if isinstance(conditions, Conditions) else Conditions(conditions)
    listed = conditions.listed()
    if patches is None or isinstance(patches, str | os.PathLike):
        patches = load_patches(patches)
    defences = _defences(defence)
    device = pick_device(compute.device)
    bfloat16 = wants_bfloat16(compute.precision, device)
    task = task_for(load_model(model, preprocessing).to(device), bfloat16, conditions.hide)
    sizes = conditions.patch_sizes
    task.require_fit([patch.resized(max(sizes)) if sizes else patch for patch in patches])
    truths: list[Any] | None = None
    if labels is not False:
        truths = task.truths(None if labels is True else Path(labels), folder, photos)
    # A sample across the folder: its first photos would all be of one class.
    kept = sorted(rng_for(seed, "audit").permutation(len(photos))[:limit].tolist())
    photos = [photos[index] for index in kept]
    truths = truths and [truths[index] for index in kept]
    plan = Plan(task, folder, photos, truths, listed, patches, conditions.every_patch, defences, seed)
    settings = plan.settings(compute.precision, progress)
    recipe = Recipe(task.usual_target(patches), seed=seed) if adaptive is True else adaptive
    if recipe:
        victim = Victim(task.model, folder, seed, compute.device)
        checked_objective(victim, recipe)
    claim_folder(Path(out), "audit", FORMAT_VERSION, settings)
    result = _measured(plan, settings, predict(plan, Path(out) / "predictions.sqlite", progress))
    if recipe:
        for attacked in defences[1:] or [load_defence("unpatch")]:
            result.adaptive.extend(adaptive_attack(victim, recipe, defence=attacked, progress=progress))
    return result


def _measured(plan: Plan, settings: dict[str, Any], predictions: Predictions) -> Audit:
    task = plan.task
    clean = [found for case, found in predictions if case.condition.name == CLEAN and case.defence is plan.defences[0]]
    answers = plan.truths or [task.as_truth(found) for found in clean]
    rows, by_patch = measure(plan, answers, predictions)
    if not any(row.metric == task.metric for row in rows):
        raise UnpatchError("these photos have no boxes to measure against, or none of the class to hide")
    return Audit(
        model=task.model.name,
        metric=task.metric,
        photos=len(plan.photos),
        labelled=bool(plan.truths),
        settings=settings,
        rows=rows,
        by_patch=by_patch,
        examples=worst_examples(plan, answers, clean, predictions),
        adaptive=[],
        conditions=plan.conditions,
        milliseconds=milliseconds(plan),
    )


def _defences(given: DefenceSpec | Sequence[DefenceSpec] | bool) -> list[Defence]:
    if isinstance(given, bool):
        given = ["unpatch"] if given else []
    specs = [given] if isinstance(given, str | Defence | Scanner) or callable(given) else given
    defences = [Defence(), *map(load_defence, specs)]
    if len({defence.name for defence in defences}) < len(defences):
        raise UnpatchError("each defence needs a name of its own, other than none")
    return defences
