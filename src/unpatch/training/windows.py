"""What the verifier learns from: the windows that the localiser really proposes, as frozen DINOv2 tokens.

The tokens come from the very int8 graph that ships, so the head is fitted to its rounding too.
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

from unpatch.media import resize
from unpatch.media.writing import write_array, write_bytes
from unpatch.models.backbones import Normalise, load_timm
from unpatch.models.export import export_onnx
from unpatch.parallel import ordered_map
from unpatch.progress import Progress
from unpatch.scanning.detector_file import Pyramid, open_session, run_session
from unpatch.scanning.localising import Network, suspicion_maps
from unpatch.scanning.second_look import CLOSE, WIDE, view, window
from unpatch.threats import rng_for
from unpatch.training.scenes import Materials, make_scene

TEACHER = "vit_small_patch14_dinov2.lvd142m"
SIDE, GRID, LAYERS, WIDTH = 112, 8, (3, 7, 11), 3 * 384
SHARD = 250  # windows to a file
_SCENE = 176
_RECORD = np.dtype([("tokens", np.float16, (GRID**2, WIDTH)), ("cover", np.float16, GRID**2), ("evidence", np.float32)])


class _Tokens(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.teacher: Any = load_timm(TEACHER, img_size=SIDE)
        self.normalise = Normalise.like(self.teacher)

    def forward(self, pixels: Tensor) -> Tensor:
        options = {"norm": True, "output_fmt": "NLC", "intermediates_only": True, "stop_early": True}
        return torch.cat(self.teacher.forward_intermediates(self.normalise(pixels), list(LAYERS), **options), 2)


def token_graph(path: Path) -> Path:
    """The teacher as int8 ONNX, in the form that is exact on AVX2 too: per channel, with a reduced range."""
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            model = export_onnx(_Tokens(), "tokens", SIDE, batch=1)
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
    materials: Materials, localiser: Path, tokens: Path, count: int, seed: int, folder: Path, progress: Progress
) -> list[np.ndarray]:
    """Shards of records, half from patched scenes. They stay on disk, and those already in `folder` are reused."""
    propose, encode = (partial(run_session, open_session(path, 1)) for path in (localiser, tokens))

    def shard(index: int) -> np.ndarray:
        if not (path := folder / f"{index:04}.npy").exists():
            rng = rng_for(seed, "windows", folder.name, index)
            windows = [_window(materials, propose, number % 2 == 0, rng) for number in range(min(SHARD, count))]
            write_array(path, np.array([(encode(pixels[None])[0], *rest) for pixels, *rest in windows], _RECORD))
        return np.load(path, mmap_mode="r")

    shards, total = [], -(-count // SHARD)
    for records in ordered_map(shard, range(total)):
        shards.append(records)
        progress(f"Encoding {folder.name}", len(shards), total)
    return shards


def _window(
    materials: Materials, localiser: Network, patched: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """The top candidate's window, cover and evidence. Of several harmless scenes, the most suspect is taken."""
    scenes = [make_scene(materials, _SCENE, patched, rng) for _ in range(1 if patched else rng.choice([1, 3, 6]))]
    maps = suspicion_maps([scene.picture for scene in scenes], Pyramid(), localiser)
    scene, suspicion = max(zip(scenes, maps, strict=True), key=lambda pair: pair[1].evidence.max())
    candidate = suspicion.candidates(float(suspicion.evidence.max()) - 1e-3)[0]
    box = window(candidate.bounds, CLOSE if rng.random() < 0.75 else WIDE)
    cover = resize(view(scene.mask.astype(np.uint8) * 255, box, SIDE), GRID, GRID) / 255
    return view(scene.picture, box, SIDE), cover.ravel(), candidate.evidence
