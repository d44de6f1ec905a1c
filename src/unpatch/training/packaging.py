"""Between trained networks and detector files."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from unpatch.detector import Scanner
from unpatch.detector.detector_file import DetectorInfo, ModelSource, stored_tensors, write_detector
from unpatch.errors import UnpatchError
from unpatch.media import Picture, resize_short_side
from unpatch.parallel import ordered_map
from unpatch.scanning.calibration import calibrated
from unpatch.synthesis.assets import Assets
from unpatch.synthesis.pictures import MAX_SHORT_SIDE
from unpatch.synthesis.sampling import pick
from unpatch.threats import NOISES, add_noise, paper_crop, rng_for
from unpatch.training.encoder import load_parts
from unpatch.training.localiser import Localiser
from unpatch.training.recipe import Recipe, VerifierRecipe
from unpatch.training.verifier import Head

_TAIL = 0.05  # of the clean scores, whose spread gives the allowance for size


def load_localiser(model: ModelSource | None = None) -> Localiser:
    """A detector file's localiser, back in torch for fine-tuning or for an adaptive attack."""
    scanner = Scanner(model, threads=1)
    foreign = UnpatchError(f"{scanner.path} holds no localiser that `unpatch train` made")
    if scanner.info.pyramid is None:
        raise foreign
    network = Localiser(pretrained=False, architecture=scanner.info.pyramid.architecture)
    stored = dict(stored_tensors(scanner.path))
    wanted = [name for name in network.state_dict() if not name.endswith("num_batches_tracked")]
    if any(f"network.{name}" not in stored for name in wanted):
        raise foreign
    network.load_state_dict({name: torch.tensor(stored[f"network.{name}"]) for name in wanted}, strict=False)
    return network.eval()


class _TorchVerifier(nn.Module):
    """Without the rounding and the early exit."""

    def __init__(self, recipe: VerifierRecipe, head: Head) -> None:
        super().__init__()
        self.front, self.back = load_parts(recipe)
        self.head = head

    def forward(self, window: Tensor, extent: float) -> Tensor:
        early, tokens = self.front(window)
        deep, _ = self.back(tokens)
        return self.head(torch.cat([early.new_full((1, 1), extent), early, deep], 1)).squeeze()


def load_verifier(scanner: Scanner) -> nn.Module | None:
    """A detector's verifier, back in torch. None if it has none, or one of format 1, whose encoder is unnamed."""
    stored = dict(stored_tensors(scanner.path))
    if "full/mean" not in stored:
        return None
    recipe = VerifierRecipe(**scanner.info.provenance["verifier"])
    head = Head(torch.zeros(2, 1 + len(stored["full/mean"])), recipe)
    head.load_state_dict({name: torch.tensor(stored[f"full/{name}"]) for name in head.state_dict()})
    return _TorchVerifier(recipe, head).eval()


def with_size_allowance(graph: bytes, info: DetectorInfo, validation: Assets) -> DetectorInfo:
    """The highest of many exponential-tailed scores grows by the tail's scale for each e-fold more of them."""
    crops = _evidence(graph, info, map(paper_crop, validation.photos))
    tail = np.sort(crops)[-max(2, round(len(crops) * _TAIL)) :]
    return replace(info, size_slope=round(float((tail[1:] - tail[0]).mean()), 3))


def with_threshold(graph: bytes, info: DetectorInfo, validation: Assets, recipe: Recipe) -> DetectorInfo:
    """Measured on the validation pictures, through the real scanner."""
    evidence = _evidence(graph, info, _views(validation, rng_for(recipe.seed, "calibration")))
    # Few photos cannot vouch for the usual rate. The detector then carries the lowest that they can.
    return calibrated(info, evidence, max(recipe.false_alarm_rate, 1 / (len(evidence) + 1)))


def _views(validation: Assets, rng: np.random.Generator) -> Iterator[Picture]:
    """Each picture three times: as a 224 px crop, whole at some size up to the finest scale, and once more."""
    for picture in validation.clean_pictures:
        yield paper_crop(picture)
        yield resize_short_side(picture, rng.uniform(min(picture.shape[:2]), MAX_SHORT_SIDE))
    yield from (add_noise(paper_crop(photo), pick(NOISES, rng), seed=rng) for photo in validation.photos)
    yield from validation.harmless


def _evidence(graph: bytes, info: DetectorInfo, pictures: Iterable[Picture]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        write_detector(graph, info, path := Path(folder) / "draft.onnx")
        return list(ordered_map(Scanner(path, threads=1).evidence, pictures))
