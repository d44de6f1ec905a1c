"""Runs the model on a plan's cases, and keeps its predictions so that an audit resumes."""

import time
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from unpatch.audit.conditions import CLEAN
from unpatch.audit.plan import Case, Plan, Predictions
from unpatch.errors import UnpatchError
from unpatch.progress import Progress, counted
from unpatch.storage.journal import open_journal
from unpatch.threats.patch_sets import fingerprint

_BATCH = 16
_TIMED_PHOTOS = 20


def predict(plan: Plan, path: Path, progress: Progress) -> Predictions:
    predictions: Predictions = []
    with open_journal(path, {}) as journal:
        for photo in counted(range(len(plan.photos)), progress, "Auditing photos", len(plan.photos)):
            cases = plan.cases(photo)
            found = earlier = journal.get(photo)
            # Plain callables have no weights to fingerprint, so the first photo shows whether they are still the same.
            if earlier is None or photo == 0:
                found = _predict_photo(plan, cases)
                if earlier and not all(map(plan.task.agree, earlier, found, strict=True)):
                    raise UnpatchError(
                        f"{path.parent} holds the results of another model or defence; choose another folder"
                    )
                journal.put(found, photo)
            predictions += zip(cases, found, strict=True)
    return predictions


def _predict_photo(plan: Plan, cases: list[Case]) -> list[Any]:
    """A picture that a defence leaves untouched is not run twice."""
    keys: list[object] = []
    known: dict[object, Any] = {}
    for batch in batched(zip(cases, plan.pictures(cases), strict=True), _BATCH):
        fresh = {}
        for case, picture in batch:
            if case.defence.asks_the_model:
                keys.append(len(keys))
                known[keys[-1]] = plan.task.predict_through(case.defence, picture, case.condition.name == CLEAN)
            else:
                purified = case.defence.purify(picture)
                keys.append(key := fingerprint([purified]))
                if key not in known:
                    fresh[key] = purified
        if fresh:
            known.update(zip(fresh, plan.task.predict(list(fresh.values())), strict=True))
    return [known[key] for key in keys]


def milliseconds(plan: Plan) -> dict[str, float]:
    """For each defence and the model together: the mean for one clean photo at a time, without certifying."""
    if len(plan.defences) == 1:
        return {}
    spread = np.linspace(0, len(plan.photos) - 1, min(len(plan.photos), _TIMED_PHOTOS // plan.task.cost))
    pictures = [plan.original(photo) for photo in spread.round().astype(int)]
    times = {}
    for defence in plan.defences:
        start = time.perf_counter()
        for picture in pictures:
            plan.task.predict_through(defence, picture, certify=False)
        times[defence.name] = 1000 * (time.perf_counter() - start) / len(pictures)
    return times
