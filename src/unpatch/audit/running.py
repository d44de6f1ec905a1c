"""Runs a model over photos under every condition, without a defence and with each."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unpatch.attack.printable import Recipe, checked_objective
from unpatch.attack.victim import Victim
from unpatch.audit.adaptive import adaptive_attack
from unpatch.audit.conditions import CLEAN, USUAL, WORN, make_conditions
from unpatch.audit.measuring import measure, worst_examples
from unpatch.audit.plan import Plan
from unpatch.audit.predicting import milliseconds, predict
from unpatch.audit.results import Audit
from unpatch.audit.tasks import task_for
from unpatch.defences import Defence, DefenceSpec, load_defence
from unpatch.detector import Denoising, Scanner
from unpatch.errors import UnpatchError
from unpatch.media import list_pictures
from unpatch.models.compute import pick_device, wants_bfloat16
from unpatch.models.loading import ModelSpec, load_model
from unpatch.models.preprocessing import Preprocessing
from unpatch.progress import Progress, silent
from unpatch.storage.writing import claim_folder
from unpatch.threats import Patch, load_patches, rng_for
from unpatch.threats.noise import PAPER_SEVERITY

FORMAT_VERSION = 1


def audit(
    model: ModelSpec,
    images: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | bool = True,
    patches: Sequence[Patch] | str | os.PathLike[str] | None = None,
    every_patch: bool = False,
    conditions: Sequence[str] | None = None,
    severities: Sequence[int] = (PAPER_SEVERITY,),
    patch_sizes: Sequence[int] = (),
    patch_counts: Sequence[int] = (),
    hide: str | None = None,
    defence: DefenceSpec | Sequence[DefenceSpec] | bool = True,
    denoise: bool | None = None,
    full_strength: bool = False,
    adaptive: Recipe | bool | None = None,
    limit: int | None = None,
    preprocessing: Preprocessing | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "float32",
    progress: Progress = silent,
) -> Audit:
    """Measures a model under patches and noise.

    Args:
        model: as for `load_model`, with `preprocessing` if it brings none.
        images: a folder of photos, of which `limit` are sampled.
        out: keeps the predictions, so that the same call resumes.
        labels: a table or a COCO file, True for class folders where there are any, or False for none. Without labels,
            the model's own clean predictions serve.
        patches: ImageNet-Patch if left out. Each photo takes one in turn, or all with `every_patch`.
        conditions: by default each noise, the patch, and both in each order.
        severities: of the noise. Like `patch_sizes` and `patch_counts`, each makes a condition of its own.
        hide: an object detector's class. The default condition is then `worn`, which puts a printed patch on each of
            its objects, and that class's AP at IoU 0.5 is measured too.
        defence: one or several, as for `load_defence`. True is unpatch, with `denoise` and `full_strength`.
        adaptive: also optimise patches against the model and each defence together, by this recipe or the usual one.
    """
    folder = Path(images)
    if not folder.is_dir():
        raise UnpatchError(f"{folder}: no such folder")
    photos = list_pictures(folder)
    chosen = make_conditions(conditions or ([WORN] if hide else USUAL), severities, patch_sizes, patch_counts)
    if not hide and any(WORN in condition.steps for condition in chosen):
        raise UnpatchError("the condition worn needs a class to hide")
    patch_set = load_patches(patches) if patches is None or isinstance(patches, str | os.PathLike) else patches
    defences = _defences(defence, Denoising(denoise, full_strength))
    where = pick_device(device)
    task = task_for(load_model(model, preprocessing).to(where), wants_bfloat16(precision, where), hide)
    task.require_fit([patch.resized(max(patch_sizes)) if patch_sizes else patch for patch in patch_set])
    truths = None if labels is False else task.truths(None if labels is True else Path(labels), folder, photos)
    # A sample across the folder: its first photos would all be of one class.
    kept = sorted(rng_for(seed, "audit").permutation(len(photos))[:limit].tolist())
    plan = Plan(
        task,
        folder,
        [photos[i] for i in kept],
        truths and [truths[i] for i in kept],
        chosen,
        patch_set,
        every_patch,
        defences,
        seed,
    )
    settings = plan.settings(precision, progress)
    recipe = Recipe(task.usual_target(patch_set), seed=seed) if adaptive is True else adaptive
    if recipe:
        victim = Victim(task.model, folder, seed, device)
        checked_objective(victim, recipe)
    claim_folder(Path(out), "audit", FORMAT_VERSION, settings)
    predictions = predict(plan, Path(out) / "predictions.sqlite", progress)
    clean = [found for case, found in predictions if case.condition.name == CLEAN and case.defence is defences[0]]
    answers = plan.truths or [task.as_truth(found) for found in clean]
    rows, by_patch = measure(plan, answers, predictions)
    if not rows:
        raise UnpatchError("these photos have no boxes to measure mAP against")
    examples = worst_examples(plan, answers, clean, predictions)
    result = Audit(
        task.model.name,
        task.metric,
        len(kept),
        bool(truths),
        settings,
        rows,
        by_patch,
        examples,
        [],
        chosen,
        milliseconds(plan),
    )
    if not recipe:
        return result
    attacked = defences[1:] or [load_defence("unpatch")]
    return replace(
        result,
        adaptive=[each for one in attacked for each in adaptive_attack(victim, recipe, defence=one, progress=progress)],
    )


def _defences(given: DefenceSpec | Sequence[DefenceSpec] | bool, denoising: Denoising) -> list[Defence]:
    if isinstance(given, bool):
        given = ["unpatch"] if given else []
    specs = [given] if isinstance(given, str | Defence | Scanner) or callable(given) else given
    defences = [Defence(), *(load_defence(spec, denoising=denoising) for spec in specs)]
    if len({defence.name for defence in defences}) < len(defences):
        raise UnpatchError("each defence needs a name of its own, other than none")
    return defences
