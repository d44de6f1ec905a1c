"""The outliner: a small U-Net that takes a window and the localiser's rough mask, and gives the patch's own outline."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from unpatch.detector.detector_file import Pyramid
from unpatch.detector.localising import evidence_maps
from unpatch.detector.outlining import outliner_inputs
from unpatch.detector.session import Graph, Network
from unpatch.detector.windows import window
from unpatch.models.compute import fast_precision, prepare_for_training
from unpatch.models.export import export_module
from unpatch.progress import counted
from unpatch.storage.writing import replacing, write_bytes
from unpatch.synthesis.assets import Assets
from unpatch.synthesis.sampling import pick
from unpatch.synthesis.scenes import make_scene
from unpatch.threats import rng_for
from unpatch.training.descent import descend, learning_rate
from unpatch.training.localiser import block
from unpatch.training.recipe import Recipe, Run

SIDE = 96
BATCH = 16
EPOCHS = 6
PEAK_RATE = 4e-3
MISS_WEIGHT = 1.5  # A rim of the patch that is left in costs more than a rim of the scene that is lost.


def _up(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1), nn.Upsample(scale_factor=2))


class Outliner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down1 = nn.Sequential(nn.Conv2d(4, 16, 4, 2, 1), nn.ReLU(), block(16, 16))
        self.down2 = nn.Sequential(block(16, 32, stride=2), block(32, 32))
        self.down3 = block(32, 48, stride=2)
        self.context = nn.ModuleList(block(48, 48, dilation=dilation) for dilation in (1, 2, 3))
        self.up3 = _up(48, 32)
        self.up2 = nn.Sequential(block(32, 32), _up(32, 16))
        self.up1 = nn.Sequential(block(16, 16), nn.Conv2d(16, 4, 1), nn.PixelShuffle(2))

    def forward(self, pictures: Tensor) -> Tensor:
        """A logit for each pixel, from uint8 windows whose fourth channel is the rough mask."""
        fine = self.down1(pictures.permute(0, 3, 1, 2) / 64 - 2)
        middle = self.down2(fine)
        coarse = self.down3(middle)
        for layer in self.context:
            coarse = coarse + layer(coarse)
        return self.up1(fine + self.up2(middle + self.up3(coarse)))[:, 0]


def export_outliner(outliner: Outliner) -> onnx.ModelProto:
    return export_module(outliner, torch.zeros(1, SIDE, SIDE, 4, dtype=torch.uint8), "pictures", "logits")


class OutliningStage:
    """The outliner alone, called as a detector's graph is."""

    def __init__(self, outliner: Outliner, path: Path) -> None:
        write_bytes(path, export_outliner(outliner).SerializeToString())
        self._graph = Graph(path)
        self.inputs = {"outline": np.array(False), "rough": np.zeros((1, SIDE, SIDE), np.uint8)}

    def __call__(self, pictures: np.ndarray, **others: np.ndarray) -> np.ndarray:
        return self._graph(np.concatenate([pictures, others["rough"][..., None]], axis=3))


def fit_outliner(assets: Assets, pyramid: Pyramid, localiser: Network, run: Run) -> Outliner:
    """Takes a few minutes. Weights that the run has already saved are kept."""
    recipe = run.recipe
    checkpoint = run.work / "outliner.pt"
    torch.manual_seed(recipe.seed)
    network = Outliner()
    if checkpoint.exists():
        network.load_state_dict(torch.load(checkpoint, "cpu", weights_only=True))
        return network.eval()
    count = max(BATCH, round(recipe.windows * recipe.outlines))
    rng = rng_for(recipe.seed, "outlines")
    with tempfile.TemporaryFile(dir=run.work) as file:
        examples = np.memmap(file, np.uint8, "w+", shape=(count, SIDE, SIDE, 5))
    for index in counted(range(count), run.progress, "Cutting outlines", count):
        examples[index] = _example(assets, recipe, pyramid, localiser, rng)
    prepare_for_training(network, run.device)
    adam = torch.optim.AdamW(network.parameters(), PEAK_RATE, weight_decay=0.02, fused=True)
    steps = EPOCHS * count // BATCH
    for step in counted(range(steps), run.progress, "Training the outliner", steps):
        batch = np.rot90(examples[rng.integers(count, size=BATCH)], pick((0, 0, 1, 2, 3), rng), (1, 2))
        windows, truth = torch.from_numpy(batch[:, :, :: pick((1, -1), rng)].copy()).to(run.device).split(4, dim=3)
        with fast_precision(run.device):
            logits = network(windows.contiguous()).float()
        weight = logits.new_tensor(MISS_WEIGHT)
        loss = functional.binary_cross_entropy_with_logits(logits, truth[..., 0] / 255, pos_weight=weight)
        descend(adam, loss, learning_rate(PEAK_RATE, step, steps))
    with replacing(checkpoint) as partial:
        torch.save(network.state_dict(), partial)
    return network.eval()


def _example(
    assets: Assets, recipe: Recipe, pyramid: Pyramid, localiser: Network, rng: np.random.Generator
) -> np.ndarray:
    """A window on the top proposal of a patched scene: its colours, its rough mask and its true one."""
    while True:
        scene = make_scene(assets, recipe.scenes, pick(recipe.verifier.scene_sides, rng), True, rng)
        [maps] = evidence_maps([scene.picture], pyramid, localiser)
        region = maps.strongest().region(score=1)
        box, pixels, rough = outliner_inputs(scene.picture, region, SIDE)
        truth = window(scene.mask.astype(np.uint8) * 255, box, SIDE)
        if (truth[rough > 127] > 127).any():
            return np.dstack([pixels, rough, truth])
