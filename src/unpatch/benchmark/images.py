"""A dataset's images as plain sequences, rendered only when they are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from unpatch.media import Picture
from unpatch.threats.dataset import Dataset, Sample
from unpatch.threats.patch_sets import fingerprint


@dataclass(frozen=True)
class Images(Sequence[np.ndarray]):
    dataset: Dataset
    samples: Sequence[Sample]
    part: Literal["picture", "mask"] = "picture"
    digests: dict[Sample, str] = field(default_factory=dict)
    """Content hashes. Views of one dataset share this, so that each image is hashed once."""

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.view(self.samples[index], self.part)
        return getattr(self.dataset.render(self.samples[index]), self.part)

    def view(self, samples: Sequence[Sample], part: Literal["picture", "mask"] = "picture") -> Images:
        return Images(self.dataset, samples, part, self.digests)


def content_hashes(pictures: Sequence[Picture]) -> list[str]:
    if not isinstance(pictures, Images):
        return [fingerprint([picture]) for picture in pictures]
    for index, sample in enumerate(pictures.samples):
        if sample not in pictures.digests:
            pictures.digests[sample] = fingerprint([pictures[index]])
    return [pictures.digests[sample] for sample in pictures.samples]
