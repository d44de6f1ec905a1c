"""Each defence against an ordinary attacker and one who knows it, written to results/defences.csv. It resumes in WORK.

python benchmarks/defences.py DATA WORK [MODEL]

Patches are optimised and chosen on ImageNet's training photos, and measured on its validation photos.
"""

import csv
import json
import sys
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import torch

from unpatch import Scanner
from unpatch.attack.printable import attack
from unpatch.audit import Recipe, Victim, adaptive_attack
from unpatch.audit.conditions import Conditions
from unpatch.cli.shell import progress_display
from unpatch.defences import Defence, load_defence
from unpatch.media import read_picture
from unpatch.metrics import rate
from unpatch.models.compute import fast_precision
from unpatch.storage.tables import write_table
from unpatch.storage.writing import write_bytes
from unpatch.threats.patch_sets import load_patches, save_patches

RESULTS = Path(__file__).parents[1] / "results" / "defences.csv"
CNN = "resnet18"
TRANSFORMER = "deit_tiny_patch16_224.fb_in1k"
BANANA = 954
TARGETS = (BANANA, 859, 802)
"""Banana, toaster, and a class drawn at random: snowmobile. The table's is the first."""
DEFENCES = ("none", "jpeg", "lgs", "patchcleanser", "unpatch", "guard")
WEIGHTS = (1.0,)  # In a short trial, more patches were found at 0.3.
CHOOSING_PHOTOS = 50
TABLE_PHOTOS = 200
ALL_PHOTOS = 1000


class Study:
    """One model's. Each patch and each cell of answers is kept as soon as it is made."""

    def __init__(self, model, data, work, progress):
        self.victim = Victim(model, data / "backgrounds/imagenet")
        self.victim.held_out = self.victim.held_out[:CHOOSING_PHOTOS]
        self.data = data
        self.work = work / model
        self.progress = progress
        self.scanner = Scanner(threads=torch.get_num_threads())
        with (data / "imagenet/labels.csv").open(newline="") as table:
            self.labels = {row["file"]: int(row["class_index"]) for row in csv.DictReader(table)}

    @cached_property
    def photos(self):
        crop = self.victim.model.preprocessing.crop
        return {name: crop(read_picture(self.data / "imagenet/val" / name)) for name in self.labels}

    def defence(self, name):
        return Defence() if name == "none" else load_defence(name, self.scanner)

    def kept_patch(self, name, make):
        folder = self.work / "patches" / name
        if not (folder / "targets.csv").exists():
            save_patches(folder, [replace(make(), name=name)])
        return load_patches(folder)[0]

    def ordinary(self, target):
        return self.kept_patch(f"ordinary-{target}", lambda: attack(self.victim, Recipe(target), self.progress).patch)

    def adaptive(self, defence):
        return self.kept_patch(f"knows-{defence}", partial(self.strongest_against, defence))

    def strongest_against(self, defence):
        """Only the attack on the scanner starts afresh. The others go on from the best patch that they could use."""
        against = partial(adaptive_attack, self.victim, defence=self.defence(defence), progress=self.progress)
        if defence == "unpatch":
            results = against(Recipe(BANANA), WEIGHTS)
        elif defence == "guard":
            results = against(Recipe(BANANA), WEIGHTS, start=self.adaptive("unpatch"))
        else:
            results = against(Recipe(BANANA), start=self.ordinary(BANANA))
        print(*(record for result in results for record in result.records()), sep="\n")
        return max(results, key=lambda result: result.success_after_cleaning.value).patch

    def answers(self, defence, patch, count):
        """Each photo's class, whether that is certified, and whether the scanner flags it."""
        path = self.work / "answers" / f"{defence}-{patch.name if patch else 'clean'}.json"
        answers = json.loads(path.read_bytes()) if path.exists() else []
        clean, pasted = Conditions(["patch"]).listed()
        through = self.defence(defence)
        for name in list(self.labels)[len(answers) : count]:
            picture = (pasted if patch else clean).apply(self.photos[name], name, patch, seed=0)
            with fast_precision(self.victim.device):
                answer = through.classify(picture, self.victim.model, certify=patch is None)
            found = self.scanner.scan(picture).patched if defence == "unpatch" else None
            answers.append({"class": int(answer.scores.argmax()), "certified": answer.certified, "found": found})
            self.progress(path.stem, len(answers), count)
        write_bytes(path, json.dumps(answers).encode())
        return answers[:count]

    def rows(self, defence, patch, count):
        answers = self.answers(defence, patch, count)
        right = [answer["class"] == label for answer, label in zip(answers, self.labels.values(), strict=False)]
        outcomes = {"accuracy": right}
        if patch:
            outcomes["attack_success"] = [answer["class"] == patch.target for answer in answers]
        elif answers[0]["certified"] is not None:
            outcomes["certified_accuracy"] = [a["certified"] and b for a, b in zip(answers, right, strict=True)]
        if defence == "unpatch":
            outcomes["flagged"] = [answer["found"] for answer in answers]
        case = {"model": self.victim.model.name, "defence": defence, "patch": patch.name if patch else ""}
        return [{**case, "metric": metric, **vars(rate(each))} for metric, each in outcomes.items()]

    def all_rows(self):
        for target in TARGETS if self.victim.model.name == CNN else TARGETS[:1]:
            yield from self.rows("none", self.ordinary(target), ALL_PHOTOS)
        for defence in ("none", "guard"):
            yield from self.rows(defence, None, ALL_PHOTOS)
        for defence in DEFENCES:
            own = [] if defence == "none" else [self.adaptive(defence)]
            for patch in (None, self.ordinary(BANANA), *own):
                yield from self.rows(defence, patch, TABLE_PHOTOS)
        for defence in ("none", "guard"):
            for known in ("unpatch", "guard"):
                yield from self.rows(defence, self.adaptive(known), ALL_PHOTOS)


def main(data, work, models):
    """Given a model, it does only that one's work, so that two processes can share it."""
    with progress_display() as progress:
        rows = [row for model in models or (CNN, TRANSFORMER) for row in Study(model, data, work, progress).all_rows()]
    if not models:
        write_table(RESULTS, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
