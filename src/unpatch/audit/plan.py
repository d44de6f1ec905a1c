"""Every picture that an audit shows the model, and all that decides them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unpatch.audit.conditions import WORN, Condition
from unpatch.audit.tasks import Task
from unpatch.defences import Defence
from unpatch.media import Picture, read_picture
from unpatch.models.compute import weights_fingerprint
from unpatch.parallel import ordered_map
from unpatch.progress import Progress, counted
from unpatch.threats import Patch
from unpatch.threats.patch_sets import fingerprint


@dataclass(frozen=True)
class Case:
    photo: int
    condition: Condition
    patch: Patch | None
    defence: Defence


type Predictions = list[tuple[Case, Any]]


@dataclass(frozen=True)
class Plan:
    task: Task
    folder: Path
    photos: list[Path]
    truths: list[Any] | None
    conditions: list[Condition]
    patches: Sequence[Patch]
    every_patch: bool
    defences: list[Defence]
    """The first does nothing."""
    seed: int

    def cases(self, photo: int) -> list[Case]:
        patches = self.patches if self.every_patch else [self.patches[photo % len(self.patches)]]
        return [
            Case(photo, condition, patch, defence)
            for condition in self.conditions
            for patch in (patches if condition.has_patch else [None])
            for defence in self.defences
        ]

    def name(self, photo: int) -> str:
        return self.photos[photo].relative_to(self.folder).as_posix()

    def original(self, photo: int) -> Picture:
        return self.task.prepare(read_picture(self.photos[photo]))

    def pictures(self, cases: Sequence[Case]) -> Iterator[Picture]:
        """Of one photo's cases, before the defence."""
        photo = cases[0].photo
        original = self.original(photo)
        wearers = []
        if any(WORN in case.condition.steps for case in cases):
            wearers = self.task.wearers(original, self.truths[photo] if self.truths else None)
        for case in cases:
            yield case.condition.apply(original, self.name(photo), case.patch, self.seed, wearers)

    def settings(self, precision: str, progress: Progress) -> dict[str, Any]:
        """Reading every photo for them also finds a bad one before the long work."""
        photos = hashlib.sha256()
        digests = ordered_map(lambda path: fingerprint([read_picture(path)]), self.photos)
        for index, digest in enumerate(counted(digests, progress, "Checking photos", len(self.photos))):
            photos.update(ascii((self.name(index), digest)).encode())
        return {
            "model": self.task.model.name,
            "weights": weights_fingerprint(self.task.model),
            **self.task.settings,
            "photos": photos.hexdigest(),
            "patches": {patch.name: fingerprint([patch.rgba]) for patch in self.patches},
            "every_patch": self.every_patch,
            "conditions": {condition.name: condition.severity for condition in self.conditions},
            "defence": [[defence.name, defence.settings] for defence in self.defences[1:]] or None,
            "seed": self.seed,
            "precision": precision,
        }
