"""Training on more than the plain images: the paper's Table 10, and its noise injection."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torchvision.transforms import v2

from unpatch.benchmark.protocol import Detector
from unpatch.media import Picture
from unpatch.threats import rng_for

type Augmentation = Callable[[Picture, np.random.Generator], Picture]


def _from_torchvision(transform: Callable[[torch.Tensor], torch.Tensor]) -> Augmentation:
    def augment(picture: Picture, rng: np.random.Generator) -> Picture:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(1 << 62)))
            return transform(torch.tensor(picture).permute(2, 0, 1)).permute(1, 2, 0).contiguous().numpy()

    return augment


def uniform_noise(picture: Picture, rng: np.random.Generator) -> Picture:
    """None of the three kinds that the tests use. Its reach is drawn anew for each picture."""
    reach = rng.uniform(0.05, 0.4) * 255
    return (picture + (rng.random(picture.shape, np.float32) * 2 - 1) * reach).round().clip(0, 255).astype(np.uint8)


_JITTER = v2.ColorJitter(0.4, 0.4, 0.4, 0.1)
_WARP = v2.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 10)
AUGMENTATIONS: dict[str, Augmentation] = {
    "randaugment": _from_torchvision(v2.RandAugment()),
    "cutout": _from_torchvision(v2.RandomErasing(p=1, scale=(1 / 16, 1 / 16), ratio=(1, 1))),
    "colour-geometry": _from_torchvision(v2.Compose([_JITTER, v2.RandomHorizontalFlip(), _WARP])),
    "noise": uniform_noise,
}


class Augmented:
    """Trains a detector on each picture and on one augmented copy of it.

    A copy keeps its original's mask, so only an augmentation that moves nothing suits a detector that reads masks.
    """

    def __init__(self, detector: Detector, augmentation: str, seed: int = 0) -> None:
        self.detector = detector
        self.augmentation = augmentation
        self.seed = seed
        self.score = detector.score

    def fit(self, pictures: Sequence[Picture], labels: np.ndarray, masks: Sequence[np.ndarray]) -> None:
        augment = AUGMENTATIONS[self.augmentation]
        copies = [augment(picture, rng_for(self.seed, self.augmentation, i)) for i, picture in enumerate(pictures)]
        self.detector.fit([*pictures, *copies], np.tile(labels, 2), [*masks, *masks])
