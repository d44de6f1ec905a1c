"""A model under attack, and its photos."""

import os
from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch

from unpatch import defaults
from unpatch.defences import Defence
from unpatch.errors import UnpatchError
from unpatch.media import Picture, list_pictures, read_picture, resize
from unpatch.models.classifiers import Classifier
from unpatch.models.compute import pick_device, to_tensor
from unpatch.models.loading import Model, ModelSpec, load_model
from unpatch.parallel import ordered_map
from unpatch.threats import rng_for

MOST_PHOTOS = 1000
HELD_OUT_SHARE = 0.2
_DETECTOR_SIDE = 320  # Scenes for an object detector, which then resizes them as it likes.


class Victim:
    """A model under attack, and its photos.

    Args:
        model: as for `audit`.
        images: a folder. Of up to 1,000 photos, a fifth are kept back to try patches on.
        seed: decides which.
        device: "auto", "cpu" or "cuda".

    Raises:
        UnpatchError: if the model or the photos cannot be read.
    """

    def __init__(
        self,
        model: ModelSpec,
        images: str | os.PathLike[str],
        seed: int = defaults.SEED,
        device: str = defaults.LAB_DEVICE,
    ) -> None:
        self.device = pick_device(device)
        paths = list_pictures(images)
        if len(paths) < 2:
            raise UnpatchError("an attack needs at least 2 photos: some to optimise on, and some to try the patch on")
        self.model: Model = load_model(model).to(self.device)
        crop = self.model.preprocessing.crop if isinstance(self.model, Classifier) else _detector_scene
        chosen = rng_for(seed, "attack").permutation(len(paths))[:MOST_PHOTOS]
        photos = list(ordered_map(lambda index: crop(read_picture(paths[index])), chosen))
        split = max(1, round(len(photos) * HELD_OUT_SHARE))
        self.held_out = photos[:split]
        self.photos = photos[split:]

    def require_gradients(self) -> None:
        """At the input itself. Otherwise a step such as JPEG would foil every attack, and the model seem robust."""
        pixels = to_tensor(self.photos[:2], self.device).requires_grad_()
        scores = self.model(pixels)
        total = (scores * torch.linspace(1, 2, scores.shape[1], device=self.device)).sum()
        [gradient] = torch.autograd.grad(total, pixels, allow_unused=True) if total.requires_grad else [None]
        if gradient is None or not gradient.any() or not gradient.isfinite().all():
            raise UnpatchError(
                f"{self.model.name} gives no gradients at its input, so no patch can be optimised against it. "
                "If one of its steps has none, such as JPEG or rounding, give that step as a --defence"
            )

    def takes_size(self, side: int) -> bool:
        """Whether the model runs on squares of that side."""
        try:
            self.model(torch.zeros(2, 3, side, side, device=self.device))
        except AssertionError, RuntimeError, ValueError:  # It has one fixed input size.
            return False
        return True

    @torch.no_grad()
    def classes(self, pictures: Sequence[Picture], defence: Defence | None = None) -> np.ndarray:
        """A classifier's answers."""
        assert isinstance(self.model, Classifier)
        if defence:
            return np.array([int(defence.classify(picture, self.model).scores.argmax()) for picture in pictures])
        scores = torch.cat([self.model(to_tensor(part, self.device)) for part in batched(pictures, 16)])
        return scores.argmax(1).cpu().numpy()


def _detector_scene(photo: Picture) -> Picture:
    side = min(photo.shape[:2])
    top, left = ((length - side) // 2 for length in photo.shape[:2])
    return resize(np.ascontiguousarray(photo[top : top + side, left : left + side]), _DETECTOR_SIDE, _DETECTOR_SIDE)
