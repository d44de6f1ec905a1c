"""unpatch in PyTorch pipelines."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from unpatch.detector import Denoising, Finding, Scanner
from unpatch.errors import UnpatchError
from unpatch.integrations.arrays import as_pictures, clean_values

_PICTURE_KEYS = ("image", "images", "img", "picture", "pixel_values")


class PatchFoundError(UnpatchError):
    """A guard that refuses was given a patched picture."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        flagged = [index for index, finding in enumerate(findings) if finding.patched]
        super().__init__(f"an adversarial patch was found in the batch, at {flagged}")
        self.findings = findings

    def __reduce__(self) -> tuple[type[PatchFoundError], tuple[Sequence[Finding]]]:
        return type(self), (self.findings,)


class Clean:
    """A transform that fills patches. Put it before any normalisation.

    It takes a PIL image, an RGB uint8 array, or a channels-first tensor (uint8, or float from 0 to 1), and returns the
    same kind. Of a dict it cleans the `image`.

    Args:
        scanner: by default the shipped one on one thread, which suits DataLoader workers.
        denoise: as for `Scanner.clean`.
        full_strength: likewise.
    """

    def __init__(
        self, scanner: Scanner | None = None, denoise: bool | None = None, full_strength: bool = False
    ) -> None:
        self.scanner = scanner or Scanner(threads=1)
        self.denoising = Denoising(denoise, full_strength)

    def __call__(self, picture: Any, *others: Any) -> Any:
        """`others`, such as the labels that torchvision's v2 transforms pass along, come back as they are."""
        cleaned: Any
        if isinstance(picture, Mapping):
            cleaned = self._clean_sample(picture)
        elif isinstance(picture, Tensor):
            batch, _ = _clean_tensor(self.scanner, self.denoising, picture.reshape(-1, *picture.shape[-3:]))
            cleaned = batch.view_as(picture).as_subclass(type(picture))
        else:
            pixels = self.scanner.clean(picture, None, self.denoising.denoise, self.denoising.full_strength)
            cleaned = Image.fromarray(pixels) if isinstance(picture, Image.Image) else pixels
        return (cleaned, *others) if others else cleaned

    def _clean_sample(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        keys = [key for key in _PICTURE_KEYS if key in sample]
        keys = keys or [key for key, value in sample.items() if isinstance(value, Image.Image)]
        if not keys:
            raise UnpatchError(f"the sample has no picture under any of the keys {', '.join(_PICTURE_KEYS)}")
        cleaned = dict(sample)
        for key in keys:
            cleaned[key] = list(map(self, sample[key])) if isinstance(sample[key], list) else self(sample[key])
        return cleaned


class Guard(nn.Module):
    """Cleans each batch before the model sees it.

    Args:
        model: takes batches with their channels first, or a list of pictures as torchvision's detectors do.
        scanner: the shipped one if left out.
        mean: what was subtracted from values of 0 to 1, if they come normalised.
        std: what they were then divided by.
        refuse: raise `PatchFoundError` at a patch, in place of cleaning.
        denoise: as for `Scanner.clean`.
        full_strength: likewise.
        patch_size: for a classifier. Also masks parts of each picture and compares the answers, so that a patch within
            this many pixels square cannot decide the result, even if the scanner misses it. It passes no gradients.
        uncover: for a detector with torchvision's outputs. Also fills the scanner's faint proposals one at a time, and
            takes each that was hiding a confident object for a patch.

    Attributes:
        findings: the latest batch's.
        certified: with `patch_size`, for each of its answers: whether it is the model's own with any such patch hidden.
    """

    def __init__(
        self,
        model: nn.Module,
        scanner: Scanner | None = None,
        mean: Sequence[float] = (0, 0, 0),
        std: Sequence[float] = (1, 1, 1),
        refuse: bool = False,
        denoise: bool | None = None,
        full_strength: bool = False,
        patch_size: int | None = None,
        uncover: bool = False,
    ) -> None:
        super().__init__()
        if patch_size is not None and uncover:
            raise UnpatchError("patch_size is for a classifier and uncover for an object detector; give one")
        self.model = model
        self.scanner = scanner or Scanner()
        self.mean = mean
        self.std = std
        self.refuse = refuse
        self.denoising = Denoising(denoise, full_strength)
        self.patch_size = patch_size
        self.uncover = uncover
        self.findings: list[Finding] = []
        self.certified: list[bool] = []

    def forward(self, pictures: Tensor | Sequence[Tensor], *arguments: Any, **options: Any) -> Any:
        """What the model gives for the cleaned `pictures`. Other arguments go to it as they are."""
        batches = [pictures] if isinstance(pictures, Tensor) else [picture[None] for picture in pictures]
        results = [_clean_tensor(self.scanner, self.denoising, batch, self.mean, self.std) for batch in batches]
        self.findings = [finding for _, findings in results for finding in findings]
        self._refuse_patches()
        cleaned = results[0][0] if isinstance(pictures, Tensor) else [batch[0] for batch, _ in results]
        if self.patch_size is not None:
            return self._searched(pictures, cleaned, self.patch_size)
        if self.uncover:
            outputs = [self._uncovered(index, pixels) for index, pixels in enumerate(cleaned)]
            self._refuse_patches()
            return outputs
        return self.model(cleaned, *arguments, **options)

    def _refuse_patches(self) -> None:
        if self.refuse and any(finding.patched for finding in self.findings):
            raise PatchFoundError(self.findings)

    def _searched(self, originals: Iterable[Tensor], cleaned: Iterable[Tensor], patch_size: int) -> Tensor:
        from unpatch.defences import MaskingGuard
        from unpatch.defences.masks import MaskedModel

        guard = MaskingGuard(self.scanner, self.denoising, patch_size)
        answers = [
            guard.examine(MaskedModel(self.model, pixels), finding, not pixels.equal(original))
            for original, pixels, finding in zip(originals, cleaned, self.findings, strict=True)
        ]
        self.certified = [bool(answer.certified) for answer in answers]
        return torch.stack([answer.scores for answer in answers])

    @torch.no_grad()
    def _uncovered(self, index: int, pixels: Tensor) -> dict[str, Tensor]:
        from unpatch.defences.uncovering import uncover
        from unpatch.models.object_detectors import Detections

        black, white = _range_of(pixels, self.mean, self.std)
        [picture] = as_pictures(pixels[None].permute(0, 2, 3, 1).float().cpu().numpy(), black, white)
        outputs = {}

        def detect(view: np.ndarray) -> Detections:
            values = torch.from_numpy(view / 255 * (white - black) + black).permute(2, 0, 1).to(pixels)
            [output] = self.model([pixels if view is picture else values])
            found = Detections(*(output[key].cpu().numpy() for key in ("boxes", "scores", "labels")))
            outputs[id(found)] = found, output
            return found

        result = uncover(picture, self.scanner, detect)
        if result.alarms:
            finding = self.findings[index]
            self.findings[index] = replace(finding, patched=True, regions=finding.regions + result.alarms)
        return outputs[id(result.detections)][1]


def _range_of(pixels: Tensor, mean: Sequence[float], std: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """The values of black and white."""
    white = 255 if pixels.dtype == torch.uint8 else 1
    return -np.divide(mean, std), (white - np.array(mean)) / std


def _clean_tensor(
    scanner: Scanner,
    denoising: Denoising,
    batch: Tensor,
    mean: Sequence[float] = (0, 0, 0),
    std: Sequence[float] = (1, 1, 1),
) -> tuple[Tensor, list[Finding]]:
    if batch.ndim != 4 or batch.shape[1] != 3:
        raise UnpatchError(f"expected RGB pictures with their channels first, not shape {tuple(batch.shape)}")
    values = batch.detach().permute(0, 2, 3, 1).float().cpu().numpy()
    cleaned, findings = clean_values(scanner, values, *_range_of(batch, mean, std), denoising)
    cleaned = cleaned.round() if batch.dtype == torch.uint8 else cleaned
    replacement = torch.from_numpy(cleaned).permute(0, 3, 1, 2).to(batch)
    return torch.where(replacement == batch, batch, replacement), findings  # Untouched pixels keep their gradients.
