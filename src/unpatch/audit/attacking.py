"""A whole attack, kept in a folder that audits take as their patches."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from unpatch import defaults
from unpatch.attack.printable import Recipe, attack, checked_objective
from unpatch.attack.victim import Victim
from unpatch.audit.adaptive import WEIGHTS, adaptive_attack
from unpatch.defences import Defence, Unpatch
from unpatch.models.compute import weights_fingerprint
from unpatch.progress import Progress, silent
from unpatch.storage.tables import write_table
from unpatch.storage.writing import claim_folder
from unpatch.threats.patch_sets import fingerprint, save_patches

FORMAT_VERSION = 1


def write_attack(
    victim: Victim,
    recipe: Recipe,
    out: str | os.PathLike[str],
    defences: Sequence[Defence] = (),
    weights: Sequence[float] = (),
    restarts: int = defaults.RESTARTS,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Runs an attack, and writes its patches, their targets and results.csv.

    Args:
        victim: the model and its photos.
        recipe: the target, the size and the steps.
        out: the folder, which audits then take as their patches.
        defences: with these it is `adaptive_attack`, against each.
        weights: as for `adaptive_attack`. With these alone, the defence is cleaning.
        restarts: fresh starts, of which the best counts.
        progress: called with the stage, the units done and their total.

    Returns:
        The records of results.csv.

    Raises:
        UnpatchError: if the model gives no gradients, or the target or the size does not fit it.
    """
    checked_objective(victim, recipe)
    if weights and not defences:
        defences = [Unpatch()]
    settings = {
        "model": victim.model.name,
        "weights": weights_fingerprint(victim.model),
        "photos": fingerprint(victim.photos),
        **asdict(recipe),
        "evade": list(weights) or None,
        "defences": [[defence.name, defence.settings] for defence in defences] or None,
        "restarts": restarts if defences or restarts > 1 else None,
    }
    claim_folder(Path(out), "attack", FORMAT_VERSION, settings)
    if defences:
        against = partial(adaptive_attack, victim, recipe, weights or WEIGHTS, progress=progress, restarts=restarts)
        results = [result for defence in defences for result in against(defence=defence)]
        patches = [result.patch for result in results]
        records = [record for result in results for record in result.records()]
    else:
        plain = attack(victim, recipe, progress, restarts)
        patches = [plain.patch]
        records = [{"patch": plain.patch.name, "metric": "success", **vars(plain.success)}]
    save_patches(Path(out), patches)
    write_table(Path(out) / "results.csv", records)
    return records
