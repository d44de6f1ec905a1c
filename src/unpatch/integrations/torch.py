"""unpatch in PyTorch pipelines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from unpatch.detector import Denoising, Finding, Scanner
from unpatch.errors import UnpatchError
from unpatch.integrations.arrays import clean_values


class PatchFoundError(UnpatchError):
    """A guard that refuses was given a patched picture."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        flagged = [index for index, finding in enumerate(findings) if finding.patched]
        super().__init__(f"an adversarial patch was found in the batch, at {flagged}")
        self.findings = findings

    def __reduce__(self) -> tuple[type["PatchFoundError"], tuple[Sequence[Finding]]]:
        return type(self), (self.findings,)


class Clean:
    """A transform that fills patches. Put it before any normalisation.

    It takes a PIL image, an RGB uint8 array, or a channels-first tensor (uint8, or float from 0 to 1), and returns the
    same kind. By default it uses one thread, which suits DataLoader workers. `denoise` and `full_strength` are as for
    `Scanner.clean`.
    """

    def __init__(
        self, scanner: Scanner | None = None, denoise: bool | None = None, full_strength: bool = False
    ) -> None:
        self.scanner = scanner or Scanner(threads=1)
        self.denoising = Denoising(denoise, full_strength)

    def __call__(self, picture: Any, *others: Any) -> Any:
        """`others`, such as the labels that torchvision's v2 transforms pass along, come back as they are."""
        cleaned: Any
        if isinstance(picture, Tensor):
            batch, _ = _clean_tensor(self.scanner, self.denoising, picture.reshape(-1, *picture.shape[-3:]))
            cleaned = batch.view_as(picture).as_subclass(type(picture))
        else:
            pixels = self.scanner.clean(picture, None, self.denoising.denoise, self.denoising.full_strength)
            cleaned = Image.fromarray(pixels) if isinstance(picture, Image.Image) else pixels
        return (cleaned, *others) if others else cleaned


class Guard(nn.Module):
    """Cleans each batch before the model sees it or, with `refuse`, raises `PatchFoundError` at a patch.

    Batches are channels first, from 0 to 1. If they come normalised, give the `mean` and `std` that were used. A list
    of pictures, as torchvision's detectors take, works too. `findings` holds the latest batch's. `denoise` and
    `full_strength` are as for `Scanner.clean`.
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
    ) -> None:
        super().__init__()
        self.denoising = Denoising(denoise, full_strength)
        self.model, self.scanner, self.refuse = model, scanner or Scanner(), refuse
        self.mean, self.std = mean, std
        self.findings: list[Finding] = []

    def forward(self, pictures: Tensor | Sequence[Tensor], *arguments: Any, **options: Any) -> Any:
        batches = [pictures] if isinstance(pictures, Tensor) else [picture[None] for picture in pictures]
        results = [_clean_tensor(self.scanner, self.denoising, batch, self.mean, self.std) for batch in batches]
        self.findings = [finding for _, findings in results for finding in findings]
        if self.refuse and any(finding.patched for finding in self.findings):
            raise PatchFoundError(self.findings)
        cleaned = results[0][0] if isinstance(pictures, Tensor) else [batch[0] for batch, _ in results]
        return self.model(cleaned, *arguments, **options)


def _clean_tensor(
    scanner: Scanner,
    denoising: Denoising,
    batch: Tensor,
    mean: Sequence[float] = (0, 0, 0),
    std: Sequence[float] = (1, 1, 1),
) -> tuple[Tensor, list[Finding]]:
    if batch.ndim != 4 or batch.shape[1] != 3:
        raise UnpatchError(f"expected RGB pictures with their channels first, not shape {tuple(batch.shape)}")
    white = 255 if batch.dtype == torch.uint8 else 1
    values = batch.detach().permute(0, 2, 3, 1).float().cpu().numpy()
    cleaned, findings = clean_values(scanner, values, -np.divide(mean, std), (white - np.array(mean)) / std, denoising)
    replacement = torch.from_numpy(cleaned if white == 1 else cleaned.round()).permute(0, 3, 1, 2).to(batch)
    return torch.where(replacement == batch, batch, replacement), findings  # Untouched pixels keep their gradients.
