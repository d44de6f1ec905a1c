"""Fits the localiser in rounds. Between rounds it mines its own false alarms, and is attacked."""

import sys
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset

from unpatch.media import Picture, resize
from unpatch.metrics import recall_at
from unpatch.models.compute import fast_precision, prepare_for_training, to_tensor
from unpatch.parallel import usable_cores
from unpatch.storage.writing import replacing
from unpatch.synthesis.assets import Assets, HardNegative
from unpatch.synthesis.bank import make_batch
from unpatch.synthesis.sampling import pick
from unpatch.synthesis.scenes import make_scene
from unpatch.synthesis.styles import RESNET18
from unpatch.threats import Pasted, rng_for
from unpatch.training.descent import descend, learning_rate
from unpatch.training.localiser import STRIDE, Localiser, pooled
from unpatch.training.recipe import Recipe, Run

BATCH = 32
CROP = 128
ROUND = 2000  # steps
SAVE_EVERY = 200
PEAK_RATE = 1.2e-3
EVASIVE_BATCHES = 2  # a round
EVASION_WEIGHT = 0.7
VALIDATION_SIDE = 192
MOST_VALIDATION_SCENES = 2400
VALIDATION_FALSE_ALARMS = 0.02
MINED_PICTURES = 2000  # a round, of which the most suspect eighth give hard negatives
MOST_HARD_NEGATIVES = 1000


@dataclass(frozen=True)
class Fitted:
    localiser: Localiser
    history: list[dict[str, float]]
    """Each round's step count and validation recall."""
    hard_negatives: list[HardNegative]


class _Batches(Dataset[tuple[np.ndarray, np.ndarray]]):
    """A step's scenes depend on the seed and the step alone, so a run resumes where it stopped."""

    def __init__(self, assets: Assets, recipe: Recipe) -> None:
        self.assets = assets
        self.recipe = recipe

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = rng_for(self.recipe.seed, "scenes", step)
        scenes = [make_scene(self.assets, self.recipe.scenes, CROP, index % 2 == 0, rng) for index in range(BATCH)]
        return np.stack([scene.picture for scene in scenes]), np.stack([scene.mask for scene in scenes])


def fit_localiser(network: Localiser, training: Assets, validation: Assets, run: Run) -> Fitted:
    """Returns the running average of the weights, from the round with the best validation recall."""
    steps = run.recipe.steps
    device = run.device
    checkpoint = run.work / "localiser.pt"
    prepare_for_training(network, device)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - min(0.5, 25 / steps)), use_buffers=True)
    adam = torch.optim.AdamW(network.parameters(), PEAK_RATE, weight_decay=0.02, fused=True)
    parts: dict[str, Any] = {"network": network, "average": average, "adam": adam}
    state: dict[str, Any] = {"step": 0, "history": [], "best": None, "spots": [], "evasive": []}
    if checkpoint.exists():
        state = torch.load(checkpoint, "cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(state[name])
    workers = usable_cores() - 1 if device.type == "cuda" else 0
    # Forked workers share the pictures. Any other kind is sent a copy of them all, each round.
    start_method = "fork" if workers and sys.platform == "linux" else None
    while (start := state["step"]) < steps:
        end = min(steps, (start // ROUND + 1) * ROUND)
        evasive = [patch for batch in state["evasive"] for patch in batch.numpy()]
        current = replace(training, bank=[*training.bank, *evasive], hard_negatives=_hard_negatives_in(state))
        batches = DataLoader(
            _Batches(current, run.recipe),
            None,
            sampler=range(start, end),
            num_workers=workers,
            multiprocessing_context=start_method,
        )
        for pictures, masks in batches:
            with fast_precision(device):
                logits = network.train()(pictures.to(device).permute(0, 3, 1, 2) / 255)
            rate = learning_rate(PEAK_RATE, state["step"], steps)
            descend(adam, _loss(logits.float(), masks.to(device)), rate, max_norm=2)
            average.update_parameters(network)
            state["step"] += 1
            if state["step"] == end:
                _end_round(average.module.eval(), training, validation, state, run)
            if state["step"] % SAVE_EVERY == 0 or state["step"] == end:
                with replacing(checkpoint) as partial:
                    torch.save(state | {name: part.state_dict() for name, part in parts.items()}, partial)
            run.progress("Training the localiser", state["step"], steps)
    best = Localiser(pretrained=False, architecture=network.pyramid.architecture)
    best.load_state_dict(state["best"])
    return Fitted(best.eval(), state["history"], _hard_negatives_in(state))


def _hard_negatives_in(state: dict[str, Any]) -> list[HardNegative]:
    return [HardNegative(*negative) for negative in state["spots"]]


def _loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Every cell counts for the mask. The verdict hangs on two places: the worst clean one, and the patch's best."""
    cover = functional.avg_pool2d(masks[:, None].float(), STRIDE)
    cells = functional.binary_cross_entropy_with_logits(logits, cover[:, 0])
    evidence = pooled(logits)
    near = functional.max_pool2d(cover, 3, 1, 1)[:, 0] > 0
    worst_clean = evidence.masked_fill(near, -30).flatten(1).amax(1)
    best_patched = evidence.masked_fill(~near, -30).flatten(1).amax(1)[near.flatten(1).any(1)]
    # Some patches are lost to blur and noise; the floor keeps them from dominating.
    verdicts = functional.softplus(worst_clean).mean() + 0.3 * functional.softplus(-best_patched.clamp(min=-4)).mean()
    return 4 * cells + 0.5 * verdicts


def _end_round(network: nn.Module, training: Assets, validation: Assets, state: dict[str, Any], run: Run) -> None:
    recipe = run.recipe
    recall = _validation_recall(network, _validation_scenes(validation, recipe), run.device)
    if all(recall >= entry["recall"] for entry in state["history"]):
        state["best"] = {name: value.cpu().clone() for name, value in network.state_dict().items()}
    state["history"].append({"step": state["step"], "recall": recall})
    if state["step"] == recipe.steps:
        return
    rng = rng_for(recipe.seed, "round", state["step"])
    negatives = _hard_negatives(network, training.clean_pictures, rng, run.device)
    state["spots"] = [*state["spots"], *map(astuple, negatives)][-MOST_HARD_NEGATIVES:]

    def evasion_loss(pictures: Tensor) -> Tensor:
        return EVASION_WEIGHT * functional.softplus(pooled(network(pictures)).flatten(1).amax(1)).mean()

    for _ in range(EVASIVE_BATCHES):
        style = pick(list(recipe.styles.values()), rng)
        patches = make_batch(training.photos, RESNET18, style, rng, run.device, evasion_loss)
        state["evasive"].append(torch.from_numpy(patches))


@torch.no_grad()
def _evidence(network: nn.Module, pictures: Sequence[Picture], device: torch.device) -> Tensor:
    with fast_precision(device):
        maps = [network(to_tensor(batch, device)).float() for batch in batched(pictures, 8)]
    return pooled(torch.cat(maps)).cpu()


def _validation_scenes(assets: Assets, recipe: Recipe) -> list[Pasted]:
    """Three scenes a photo, of which one is patched."""
    rng = rng_for(recipe.seed, "validation scenes")
    count = min(3 * len(assets.photos), MOST_VALIDATION_SCENES)
    return [make_scene(assets, recipe.scenes, VALIDATION_SIDE, index % 3 == 0, rng) for index in range(count)]


def _validation_recall(network: nn.Module, scenes: Sequence[Pasted], device: torch.device) -> float:
    scores = _evidence(network, [scene.picture for scene in scenes], device).flatten(1).amax(1).numpy()
    patched = np.array([scene.mask.any() for scene in scenes])
    return recall_at(scores[~patched], scores[patched], VALIDATION_FALSE_ALARMS)


def _hard_negatives(
    network: nn.Module, pictures: Sequence[Picture], rng: np.random.Generator, device: torch.device
) -> list[HardNegative]:
    """The most suspect place in the most suspect eighth of the pictures, each seen at a random size."""
    width = pick((192, 288, 384), rng)
    height = pick((192, 288), rng)
    chosen = rng.permutation(len(pictures))[:MINED_PICTURES].tolist()
    maps = _evidence(network, [resize(pictures[index], width, height) for index in chosen], device)
    peaks, places = maps.flatten(1).max(1)
    negatives = []
    for rank in peaks.argsort(descending=True)[: -(-len(chosen) // 8)].tolist():
        row, column = divmod(int(places[rank]), maps.shape[2])
        down = pictures[chosen[rank]].shape[0] / height
        across = pictures[chosen[rank]].shape[1] / width
        x = (column + 0.5) * STRIDE * across
        y = (row + 0.5) * STRIDE * down
        negatives.append(HardNegative(chosen[rank], x, y, (down * across) ** -0.5))
    return negatives
