"""A patch that hides people from DETR, beside a random one, written to results/hiding.csv. It resumes in WORK.

python benchmarks/hiding.py DATA WORK
"""

import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np

from unpatch.audit import Conditions, Preprocessing, Recipe, Victim, audit, write_attack
from unpatch.cli.shell import progress_display
from unpatch.models.loading import load_model
from unpatch.storage.tables import write_table
from unpatch.threats import Patch, load_patches, rng_for
from unpatch.threats.pasting import as_rgba

RESULTS = Path(__file__).parents[1] / "results" / "hiding.csv"
INPUT_SIDE = 320
RECIPE = Recipe("person", steps=800)
RESTARTS = 8
PHOTOS = 250


def rows(data, work, progress):
    model = load_model("detr", Preprocessing.square(INPUT_SIDE))
    if not (work / "attack/results.csv").exists():
        victim = Victim(model, data / "backgrounds/coco")
        write_attack(victim, RECIPE, work / "attack", restarts=RESTARTS, progress=progress)
    [hiding] = load_patches(work / "attack")
    control = Patch(
        "random", as_rgba(rng_for(0, "control").integers(256, size=(RECIPE.size, RECIPE.size, 3), dtype=np.uint8))
    )
    for name, patch, defences in (("hiding", hiding, ("unpatch", "guard")), ("random", control, False)):
        result = audit(
            model,
            data / "coco/val2017",
            work / f"audit-{name}",
            labels=data / "coco/instances_val2017.json",
            limit=PHOTOS,
            patches=[patch],
            conditions=Conditions(hide="person"),
            defence=defences,
            progress=progress,
        )
        result.write(work / f"audit-{name}")
        yield from ({"patch": name, **asdict(row)} for row in result.rows if row.metric == "class_ap50")


if __name__ == "__main__":
    with progress_display() as shown:
        write_table(RESULTS, rows(Path(sys.argv[1]), Path(sys.argv[2]), shown))
