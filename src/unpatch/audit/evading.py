"""The scanner's evidence, with gradients, for an attacker who knows it."""

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from unpatch.detector import Scanner
from unpatch.detector.proposals import EvidenceMap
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
        self.losses = [self.missed_by_localiser, self.passed_by_verifier] if verifier else [self.missed_by_localiser]

    def missed_by_localiser(self, pictures: Tensor) -> Tensor:
        """Below the level at which the verifier is asked."""
        rule = self._info.verifier
        level = rule.reject_below if rule else self._info.threshold
        peaks = pooled(self._logits(pictures)).flatten(1).topk(_PEAK_CELLS).values
        return functional.softplus(peaks - level + _MARGIN).mean()

    def passed_by_verifier(self, pictures: Tensor) -> Tensor:
        """Noticed perhaps, but below the threshold once the verifier has spoken. That judges the first picture."""
        rule = self._info.verifier
        pyramid = self._info.pyramid
        assert rule and pyramid and self._verifier
        logits = self._logits(pictures)
        peaks = pooled(logits).flatten(1).topk(_PEAK_CELLS).values.mean(1)
        cells = logits[0].detach().cpu().numpy().copy()
        size = (pictures.shape[3], pictures.shape[2])
        evidence = EvidenceMap(cells, cv2.blur(cells, (3, 3)), (pyramid.stride, pyramid.stride), size)
        strongest = evidence.proposals(float(evidence.evidence.max()) - 1e-3)[0]
        box = window_box(strongest.region(score=1).box, rule.context)
        window = pictures[:1, :, *box.slices]
        with fast_precision(pictures.device):
            logit = self._verifier(functional.interpolate(window, rule.side, mode="bilinear"), extent_of(box).item())
        judged = functional.softplus(peaks[0] + rule.weight * logit.float() - self._info.threshold + _MARGIN)
        return judged / max(1, rule.weight) + functional.softplus(peaks - rule.accept_above + _MARGIN).mean()

    def _logits(self, pictures: Tensor) -> Tensor:
        assert self._info.pyramid
        height, width = (-side % self._info.pyramid.padding for side in pictures.shape[2:])
        return self._localiser(functional.pad(pictures, (0, width, 0, height), "reflect"))
