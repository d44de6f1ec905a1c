"""The verifier's frozen encoder, as the int8 graphs that ship. Its heads are fitted to their rounding too.

It is in two parts, so that a window which the first finds plain can leave early.
"""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn
from torch.nn import functional

from unpatch.detector.session import open_session
from unpatch.models.backbones import Normalise, load_timm
from unpatch.models.export import export_module, export_onnx
from unpatch.storage.writing import write_bytes
from unpatch.training.recipe import VerifierRecipe

_BRIGHTNESS = 0.47
_CONTRAST = 0.23
_MOST_GAIN = 3


class _Part(nn.Module):
    """Some blocks. Their features are their tokens, averaged with most weight on the middle, where the proposal is."""

    weights: Tensor

    def __init__(self, network: Any, blocks: range) -> None:
        super().__init__()
        self.network = network
        self.blocks = blocks
        taper = torch.hann_window(network.patch_embed.grid_size[0] + 2, periodic=False)[1:-1]
        weights = (taper[:, None] * taper / taper.sum() ** 2).flatten()
        self.register_buffer("weights", functional.pad(weights, (network.num_prefix_tokens, 0))[None], persistent=False)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        features = []
        for index in self.blocks:
            tokens = self.network.blocks[index](tokens)
            if index:  # The first block's say little more than colour.
                features.append(self.weights @ self.network.norm(tokens)[0])
        return torch.cat(features, 1), tokens


class _Front(_Part):
    def __init__(self, network: Any, blocks: range) -> None:
        super().__init__(network, blocks)
        self.normalise = Normalise.like(network)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(self.network._pos_embed(self.network.patch_embed(self.normalise(levelled(pixels)))))


def levelled(window: Tensor) -> Tensor:
    """At a standard brightness and contrast, and with half of its colour cast gone. A print in a dim room is dull."""
    rim = window.shape[-1] // 8
    middle = window[..., rim:-rim, rim:-rim]
    colour = middle.mean((2, 3), keepdim=True)
    contrast = ((middle - colour).square().mean((2, 3), keepdim=True) + 1e-6).sqrt().mean(1, keepdim=True)
    gain = (_CONTRAST / contrast).clamp(1, _MOST_GAIN)
    grey = (colour + colour.mean(1, keepdim=True)) / 2
    return (_BRIGHTNESS + gain * (window - grey)).clamp(0, 1)


def load_parts(recipe: VerifierRecipe) -> tuple[nn.Module, nn.Module]:
    """The front and the back, in torch."""
    network = load_timm(recipe.encoder, img_size=recipe.side)
    return _Front(network, range(recipe.early_blocks)), _Part(network, range(recipe.early_blocks, recipe.blocks))


@dataclass(frozen=True)
class EncoderFiles:
    front: Path
    """From `pictures`, one window, to `features` and `tokens`."""
    back: Path
    """From `tokens` to more `features`."""


def export_encoder(recipe: VerifierRecipe, folder: Path) -> EncoderFiles:
    """Graphs that are already in `folder` are kept."""
    files = EncoderFiles(folder / "encoder-front.onnx", folder / "encoder-back.onnx")
    if not files.back.exists():
        front, back = load_parts(recipe)
        _, tokens = front(torch.zeros(1, 3, recipe.side, recipe.side))
        write_bytes(files.front, _in_int8(export_onnx(front, ["features", "tokens"], recipe.side, batch=1)))
        write_bytes(files.back, _in_int8(export_module(back, tokens.detach(), "tokens", ["features", "unused"])))
    return files


class Encoder:
    def __init__(self, files: EncoderFiles) -> None:
        self._front = open_session(files.front, threads=1)
        self._back = open_session(files.back, threads=1)
        self.early_width: int = self._front.get_outputs()[0].shape[1]

    def features(self, window: np.ndarray) -> np.ndarray:
        """The front's, then the back's."""
        early, tokens = self._front.run(None, {"pictures": window[None]})
        [deep] = self._back.run(["features"], {"tokens": tokens})
        return np.concatenate([early[0], deep[0]])


def _in_int8(model: onnx.ModelProto) -> bytes:
    """Per channel and with a reduced range, which is the form that is exact on AVX2 too."""
    del model.graph.value_info[:]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        logging.disable(logging.WARNING)
        try:
            quantize_dynamic(model, path, ["MatMul"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)
        finally:
            logging.disable(logging.NOTSET)
        return path.read_bytes()
