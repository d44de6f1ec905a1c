"""unpatch as defences for the Adversarial Robustness Toolbox."""

from typing import Any

import numpy as np

from unpatch.detector import Denoising, Scanner
from unpatch.errors import needs_extra
from unpatch.integrations.arrays import as_pictures, clean_values

with needs_extra("art"):
    import torch
    from art.defences.detector.evasion import EvasionDetector
    from art.defences.preprocessor.preprocessor import PreprocessorPyTorch


class PatchRemover(PreprocessorPyTorch):
    """Fills patches. Gradients pass through unchanged.

    Args:
        scanner: the shipped one if left out.
        clip_values: those of black and white.
        channels_first: whether batches have their channels before their rows.
        apply_fit: whether ART uses it in training.
        apply_predict: whether ART uses it in predicting.
        denoise: as for `Scanner.clean`.
        full_strength: likewise.
    """

    params = ["clip_values", "channels_first"]  # noqa: RUF012 (ART's convention)

    def __init__(
        self,
        scanner: Scanner | None = None,
        clip_values: tuple[float, float] = (0, 1),
        channels_first: bool = True,
        apply_fit: bool = False,
        apply_predict: bool = True,
        denoise: bool | None = None,
        full_strength: bool = False,
    ) -> None:
        super().__init__(is_fitted=True, apply_fit=apply_fit, apply_predict=apply_predict)
        self.scanner = scanner or Scanner()
        self.clip_values = clip_values
        self.channels_first = channels_first
        self.denoising = Denoising(denoise, full_strength)

    def __call__(self, x: np.ndarray, y: Any = None) -> tuple[np.ndarray, Any]:
        """The cleaned batch, and its labels as they are."""
        values = _channels_last(x, self.channels_first)
        cleaned, _ = clean_values(self.scanner, values, *self.clip_values, self.denoising)
        return np.ascontiguousarray(np.moveaxis(cleaned, -1, 1) if self.channels_first else cleaned), y

    def forward(self, x: torch.Tensor, y: Any = None) -> tuple[torch.Tensor, Any]:
        """For tensors."""
        cleaned = torch.from_numpy(self(x.detach().cpu().numpy())[0]).to(x)
        return cleaned + (x - x.detach()), y

    def estimate_gradient(self, x: np.ndarray, grad: np.ndarray) -> np.ndarray:
        """Straight through."""
        return grad


class PatchDetector(EvasionDetector):
    """Says which pictures hold a patch.

    Args:
        scanner: the shipped one if left out.
        clip_values: those of black and white.
        channels_first: whether batches have their channels before their rows.
    """

    defence_params = ["clip_values", "channels_first"]  # noqa: RUF012

    def __init__(
        self, scanner: Scanner | None = None, clip_values: tuple[float, float] = (0, 1), channels_first: bool = True
    ) -> None:
        super().__init__()
        self.scanner = scanner or Scanner()
        self.clip_values = clip_values
        self.channels_first = channels_first

    def fit(self, x: np.ndarray, y: np.ndarray, batch_size: int = 128, nb_epochs: int = 20, **kwargs: Any) -> None:
        """Not offered."""
        raise NotImplementedError("The detector comes trained. `unpatch calibrate` and `unpatch train` make others.")

    def detect(self, x: np.ndarray, batch_size: int = 128, **kwargs: Any) -> tuple[dict[str, Any], np.ndarray]:
        """A report with each picture's score and finding, and which pictures are adversarial."""
        findings = self.scanner.scan_batch(as_pictures(_channels_last(x, self.channels_first), *self.clip_values))
        report = {"scores": np.array([finding.score for finding in findings]), "findings": findings}
        return report, np.array([finding.patched for finding in findings])


def _channels_last(x: np.ndarray, channels_first: bool) -> np.ndarray:
    return np.moveaxis(x, 1, -1) if channels_first else x
