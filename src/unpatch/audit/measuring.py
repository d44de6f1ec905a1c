"""From an audit's predictions to its figures and its worst examples."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from unpatch.audit.plan import Plan, Predictions
from unpatch.audit.results import Row
from unpatch.report.study import Gallery

_EXAMPLES = 8


def measure(plan: Plan, truths: Sequence[Any], predictions: Predictions) -> tuple[list[Row], dict[str, list[Row]]]:
    """Over all patches, and for each."""
    groups: dict[tuple[str | None, str, str], Predictions] = defaultdict(list)
    for case, found in predictions:
        for patch in (None, case.patch.name) if case.patch else (None,):
            groups[patch, case.condition.name, case.defence.name].append((case, found))
    rows: dict[str | None, list[Row]] = defaultdict(list)
    for (patch, condition, defence), members in groups.items():
        photos = [case.photo for case, _ in members]
        targets = [case.patch.target if case.patch else None for case, _ in members]
        answers = [found for _, found in members]
        figures = plan.task.measure(photos, [truths[photo] for photo in photos], answers, targets)
        for metric, estimate in figures.items():
            rows[patch].append(Row(plan.task.model.name, condition, defence, metric, **vars(estimate)))
    return rows[None], {patch: own for patch, own in rows.items() if patch is not None}


def worst_examples(plan: Plan, truths: Sequence[Any], clean: list[Any], predictions: Predictions) -> Gallery:
    """Each as it is, and then through each defence."""
    task = plan.task
    worst: dict[int, tuple[float, int]] = {}
    for index, (case, found) in enumerate(predictions):
        if case.defence is plan.defences[0] and (harm := task.harm(truths[case.photo], clean[case.photo], found)) > 0:
            worst[case.photo] = max(worst.get(case.photo, (0, 0)), (harm, index))
    examples = []
    for _, index in sorted(worst.values(), reverse=True)[: max(1, _EXAMPLES // len(plan.defences))]:
        shown = predictions[index : index + len(plan.defences)]
        for (case, found), picture in zip(shown, plan.pictures([case for case, _ in shown]), strict=True):
            lead = f"After {case.defence.name}"
            if case.defence is plan.defences[0]:
                before = task.describe(clean[case.photo])
                lead = f"{plan.name(case.photo)}: {before} when clean. Under {case.condition.name}"
            examples.append((case.defence.purify(picture), f"{lead}: {task.describe(found)}."))
    return Gallery("The worst examples", examples)
