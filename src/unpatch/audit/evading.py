"""The scanner's evidence, with gradients, for an attacker who knows it."""

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from unpatch.detector import Scanner
from unpatch.detector.candidates import SuspicionMap
from unpatch.detector.windows import extent_of, window_box
from unpatch.models.compute import fast_precision
from unpatch.training.localiser import pooled
from unpatch.training.packaging import load_localiser, load_verifier

_MARGIN = 1.0
_PEAK_CELLS = 4  # Pressing on the highest cell alone only moves the peak.


class Evasion:
    """Two losses, which fall as a batch of pictures gets past the localiser, or past it and the verifier together."""

    def __init__(self, scanner: Scanner, device: torch.device) -> None:
        self._info = scanner.info
        self._localiser = load_localiser(scanner.path).to(device).requires_grad_(False)
        verifier = load_verifier(scanner)
        self._verifier = verifier and verifier.to(device).requires_grad_(False)

    @property
    def has_verifier(self) -> bool:
        return self._verifier is not None

    def unnoticed(self, pictures: Tensor) -> Tensor:
        """Below the level at which the verifier is asked."""
        look = self._info.second_look
        level = look.doubt if look else self._info.threshold
        peaks = pooled(self._logits(pictures)).flatten(1).topk(_PEAK_CELLS).values
        return functional.softplus(peaks - level + _MARGIN).mean()

    def acquitted(self, pictures: Tensor) -> Tensor:
        """Noticed perhaps, but below the threshold once the verifier has spoken. That judges the first picture."""
        look, pyramid = self._info.second_look, self._info.pyramid
        assert look and pyramid and self._verifier
        logits = self._logits(pictures)
        peaks = pooled(logits).flatten(1).topk(_PEAK_CELLS).values.mean(1)
        cells = logits[0].detach().cpu().numpy().copy()
        size = (pictures.shape[3], pictures.shape[2])
        suspicion = SuspicionMap(cells, cv2.blur(cells, (3, 3)), (pyramid.stride, pyramid.stride), size)
        left, top, right, bottom = box = window_box(
            suspicion.candidates(float(suspicion.evidence.max()) - 1e-3)[0].region(1).box, look.context
        )
        window = pictures[:1, :, max(top, 0) : bottom, max(left, 0) : right]
        with fast_precision(pictures.device):
            opinion = self._verifier(functional.interpolate(window, look.side, mode="bilinear"), extent_of(box).item())
        judged = functional.softplus(peaks[0] + look.weight * opinion.float() - self._info.threshold + _MARGIN)
        return judged / max(1, look.weight) + functional.softplus(peaks - look.sure + _MARGIN).mean()

    def _logits(self, pictures: Tensor) -> Tensor:
        assert self._info.pyramid
        height, width = (-side % self._info.pyramid.padding for side in pictures.shape[2:])
        return self._localiser(functional.pad(pictures, (0, width, 0, height), "reflect"))
