"""What the verifier learns from: the windows that the localiser really proposes, as frozen DINOv2 features.

The features come from the very int8 graph that ships, so the head is fitted to its rounding too.
"""

import logging
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from unpatch.detector.detector_file import Pyramid, open_session, run_session
from unpatch.detector.localising import Network, suspicion_maps
from unpatch.detector.second_look import window
from unpatch.models.backbones import Normalise, load_timm
from unpatch.models.export import export_onnx
from unpatch.parallel import ordered_map
from unpatch.progress import Progress
from unpatch.storage.writing import write_array, write_bytes
from unpatch.threats import rng_for
from unpatch.training.scenes import Materials, make_scene

TEACHER = "vit_small_patch14_dinov2.lvd142m"
SIDE, GRID, LAYERS, WIDTH = 112, 8, (3, 5, 7, 9), 4 * 384
SHARD = 250  # windows to a file
_SCENE = 176
# `cover` is the share of the window's middle that a patch takes.
_RECORD = np.dtype([("features", np.float16, WIDTH), ("cover", float), ("evidence", float)])


class _Features(nn.Module):
    """Four layers' tokens, averaged over the middle of the window, where the candidate lies.

    The last two layers are left out: they say what an object is, and pass a patch that looks like one.
    """

    def __init__(self) -> None:
        super().__init__()
        self.teacher: Any = load_timm(TEACHER, img_size=SIDE)
        self.normalise = Normalise.like(self.teacher)

    def forward(self, pixels: Tensor) -> Tensor:
        options = {"norm": True, "output_fmt": "NLC", "intermediates_only": True, "stop_early": True}
        tokens = torch.cat(self.teacher.forward_intermediates(self.normalise(pixels), list(LAYERS), **options), 2)
        return tokens.view(-1, GRID, GRID, WIDTH)[:, GRID // 4 : -GRID // 4, GRID // 4 : -GRID // 4].mean((1, 2))


def feature_graph(path: Path) -> Path:
    """The teacher as int8 ONNX, in the form that is exact on AVX2 too: per channel, with a reduced range."""
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            model = export_onnx(_Features(), "features", SIDE, batch=1)
            del model.graph.value_info[:]
            logging.disable(logging.WARNING)
            try:
                options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
                quantize_dynamic(model, small := Path(folder) / "int8.onnx", ["MatMul"], **options)
            finally:
                logging.disable(logging.NOTSET)
            write_bytes(path, small.read_bytes())
    return path


def collect_windows(
    materials: Materials, localiser: Path, features: Path, count: int, seed: int, folder: Path, progress: Progress
) -> np.ndarray:
    """Records of windows, half from patched scenes. Those already in `folder` are reused."""
    propose, encode = (partial(run_session, open_session(path, 1)) for path in (localiser, features))

    def shard(index: int) -> np.ndarray:
        if not (path := folder / f"{index:04}.npy").exists():
            rng = rng_for(seed, "windows", folder.name, index)
            windows = [_window(materials, propose, number % 2 == 0, rng) for number in range(min(SHARD, count))]
            write_array(path, np.array([(encode(pixels[None])[0], *rest) for pixels, *rest in windows], _RECORD))
        return np.load(path)

    shards, total = [], -(-count // SHARD)
    for records in ordered_map(shard, range(total)):
        shards.append(records)
        progress(f"Encoding {folder.name}", len(shards), total)
    everything = np.concatenate(shards)
    return everything[(everything["cover"] == 0) | (everything["cover"] > 0.3)]  # A sliver of a patch is neither.


def _window(
    materials: Materials, localiser: Network, patched: bool, rng: np.random.Generator
) -> tuple[np.ndarray, float, float]:
    """The top candidate's window, and the rest of its record. Of several harmless scenes, the most suspect is taken."""
    scenes = [make_scene(materials, _SCENE, patched, rng) for _ in range(1 if patched else rng.choice([1, 3, 6]))]
    maps = suspicion_maps([scene.picture for scene in scenes], Pyramid(), localiser)
    scene, suspicion = max(zip(scenes, maps, strict=True), key=lambda pair: pair[1].evidence.max())
    candidate = suspicion.candidates(float(suspicion.evidence.max()) - 1e-3)[0]
    cover = window(scene.mask.astype(np.uint8), candidate.bounds, 32)[8:24, 8:24].mean()
    return window(scene.picture, candidate.bounds, SIDE), cover, candidate.evidence
