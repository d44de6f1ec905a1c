"""Fits the localiser in rounds. Between rounds it mines its own false alarms, and is attacked."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset

from unpatch.detector.candidates import STRIDE
from unpatch.media import Picture, resize
from unpatch.metrics import recall_at
from unpatch.models.compute import fast_precision, prepare_for_training, to_tensor
from unpatch.parallel import usable_cores
from unpatch.progress import Progress
from unpatch.storage.writing import replacing
from unpatch.threats import Pasted, rng_for
from unpatch.training.bank import STYLES, VICTIMS, make_batch
from unpatch.training.localiser import Localiser, pooled
from unpatch.training.scenes import Materials, Spot, make_scene

BATCH, CROP = 32, 128
ROUND = 1000  # steps
SAVE_EVERY = 100
PEAK_RATE = 1.2e-3
EVASIVE_BATCHES = 2  # a round


@dataclass(frozen=True)
class Fitted:
    localiser: Localiser
    history: list[dict[str, float]]
    """Each round's step count and validation recall."""
    hard_spots: list[Spot]


class _Batches(Dataset[tuple[np.ndarray, np.ndarray]]):
    """A step's scenes depend on the seed and the step alone, so a run resumes where it stopped."""

    def __init__(self, materials: Materials, seed: int) -> None:
        self.materials, self.seed = materials, seed

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = rng_for(self.seed, "scenes", step)
        scenes = [make_scene(self.materials, CROP, index % 2 == 0, rng) for index in range(BATCH)]
        return np.stack([scene.picture for scene in scenes]), np.stack([scene.mask for scene in scenes])


def fit_localiser(
    network: Localiser,
    materials: Materials,
    validation: Sequence[Pasted],
    steps: int,
    seed: int,
    checkpoint: Path,
    device: torch.device,
    progress: Progress,
) -> Fitted:
    """Returns the running average of the weights, from the round with the best validation recall."""
    prepare_for_training(network, device)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - min(0.5, 25 / steps)), use_buffers=True)
    adam = torch.optim.AdamW(network.parameters(), PEAK_RATE, weight_decay=0.02, fused=True)
    parts = {"network": network, "average": average, "adam": adam}
    state: dict = {"step": 0, "history": [], "best": None, "spots": [], "evasive": []}
    if checkpoint.exists():
        state = torch.load(checkpoint, "cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(state[name])  # type: ignore[attr-defined]
    while (start := state["step"]) < steps:
        end = min(steps, (start // ROUND + 1) * ROUND)
        current = replace(
            materials,
            patches=[*materials.patches, *(patch for batch in state["evasive"] for patch in batch.numpy())],
            hard_spots=[Spot(*spot) for spot in state["spots"]],
        )
        workers = usable_cores() - 1 if device.type == "cuda" else 0
        for pictures, masks in DataLoader(
            _Batches(current, seed), None, sampler=range(start, end), num_workers=workers
        ):
            adam.param_groups[0]["lr"] = learning_rate(PEAK_RATE, state["step"], steps)
            with fast_precision(device):
                logits = network.train()(pictures.to(device).permute(0, 3, 1, 2) / 255)
            adam.zero_grad()
            _loss(logits.float(), masks.to(device)).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
            adam.step()
            average.update_parameters(network)
            state["step"] += 1
            if state["step"] == end:
                _end_round(average.module.eval(), materials, validation, state, steps, seed, device)
            if state["step"] % SAVE_EVERY == 0 or state["step"] == end:
                with replacing(checkpoint) as partial:
                    torch.save(state | {name: part.state_dict() for name, part in parts.items()}, partial)  # type: ignore[attr-defined]
            progress("Training the localiser", state["step"], steps)
    best = Localiser(pretrained=False)
    best.load_state_dict(state["best"])
    return Fitted(best.eval(), state["history"], [Spot(*spot) for spot in state["spots"]])


def learning_rate(peak: float, step: int, steps: int) -> float:
    """A short warm-up, then half a cosine."""
    return peak * min(1, (step + 1) / (0.02 * steps)) * (0.505 + 0.495 * math.cos(math.pi * step / steps))


def _loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Every cell counts for the mask. The verdict hangs on two places: the worst clean one, and the patch's best."""
    cover = functional.avg_pool2d(masks[:, None].float(), STRIDE)
    cells = functional.binary_cross_entropy_with_logits(logits, cover[:, 0])
    evidence, near = pooled(logits), functional.max_pool2d(cover, 3, 1, 1)[:, 0] > 0
    worst_clean = evidence.masked_fill(near, -30).flatten(1).amax(1)
    best_patched = evidence.masked_fill(~near, -30).flatten(1).amax(1)[near.flatten(1).any(1)]
    # Some patches are lost to blur and noise; the floor keeps them from dominating.
    verdicts = functional.softplus(worst_clean).mean() + 0.3 * functional.softplus(-best_patched.clamp(min=-4)).mean()
    return 4 * cells + 0.5 * verdicts


def _end_round(
    network: torch.nn.Module,
    materials: Materials,
    validation: Sequence[Pasted],
    state: dict,
    steps: int,
    seed: int,
    device: torch.device,
) -> None:
    recall, step = _validation_recall(network, validation, device), state["step"]
    if all(recall >= entry["recall"] for entry in state["history"]):
        state["best"] = {name: value.cpu().clone() for name, value in network.state_dict().items()}
    state["history"].append({"step": step, "recall": recall})
    if step == steps:
        return
    rng = rng_for(seed, "round", step)
    state["spots"] = [*state["spots"], *map(astuple, _hard_spots(network, materials.photos, rng, device))][-1000:]

    def suspicion(pictures: Tensor) -> Tensor:
        return 0.7 * functional.softplus(pooled(network(pictures)).flatten(1).amax(1)).mean()

    for _ in range(EVASIVE_BATCHES):
        batch = make_batch(materials.photos, VICTIMS[0], str(rng.choice(STYLES)), rng, device, suspicion)
        state["evasive"].append(torch.from_numpy(batch))


@torch.no_grad()
def _evidence(network: torch.nn.Module, pictures: Sequence[Picture], device: torch.device) -> Tensor:
    with fast_precision(device):
        maps = [network(to_tensor(pictures[i : i + 8], device)).float() for i in range(0, len(pictures), 8)]
    return pooled(torch.cat(maps)).cpu()


def _validation_recall(network: torch.nn.Module, scenes: Sequence[Pasted], device: torch.device) -> float:
    """The share of patched scenes that outscore 99% of the others."""
    scores = _evidence(network, [scene.picture for scene in scenes], device).flatten(1).amax(1).numpy()
    patched = np.array([scene.mask.any() for scene in scenes])
    return recall_at(scores[~patched], scores[patched], 0.01)


def _hard_spots(
    network: torch.nn.Module, photos: Sequence[Picture], rng: np.random.Generator, device: torch.device
) -> list[Spot]:
    """The most suspect place in the most suspect eighth of the photos, each seen at a random size."""
    width, height = int(rng.choice([192, 288, 384])), int(rng.choice([192, 288]))
    chosen = rng.permutation(len(photos))[:2000]
    maps = _evidence(network, [resize(photos[index], width, height) for index in chosen], device)
    peaks, places = maps.flatten(1).max(1)
    spots = []
    for rank in peaks.argsort(descending=True)[: -(-len(chosen) // 8)].tolist():
        row, column = divmod(int(places[rank]), maps.shape[2])
        down, across = (np.array(photos[chosen[rank]].shape[:2]) / (height, width)).tolist()
        x, y = (column + 0.5) * STRIDE * across, (row + 0.5) * STRIDE * down
        spots.append(Spot(int(chosen[rank]), x, y, (down * across) ** -0.5))
    return spots
