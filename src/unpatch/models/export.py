"""From torch modules to ONNX graphs that take pictures as they flow through the project."""

import logging
import warnings
from typing import Any

import onnx
import torch
from onnxscript import optimizer
from torch import Tensor, nn

OPSET = 20


class _FromPictures(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pictures: Tensor) -> Tensor:
        return self.network(pictures.permute(0, 3, 1, 2).float() / 255)


def export_onnx(
    network: nn.Module,
    output: str | list[str],
    side: int | None = None,
    optimise: bool = True,
    batch: int | None = None,
) -> onnx.ModelProto:
    """The graph takes `pictures`, batch x height x width x RGB uint8, and gives the network values from 0 to 1.

    Pictures are `side` pixels square or, without it, of any size that is a multiple of 16. `batch` fixes their count.
    Without `optimise` the weights stay as they are, each named "network." and its key in the state dict.
    """
    example = torch.zeros(batch or 2, side or 64, side or 96, 3, dtype=torch.uint8)
    free = {} if batch else {0: torch.export.Dim("batch")}
    if side is None:
        free |= {1: 16 * torch.export.Dim("rows"), 2: 16 * torch.export.Dim("columns")}
    return export_module(_FromPictures(network), example, "pictures", output, free, optimise)


def export_module(
    module: nn.Module,
    example: Tensor,
    entry: str,
    output: str | list[str],
    free: dict[int, Any] | None = None,
    optimise: bool = True,
) -> onnx.ModelProto:
    """`free` names the input's dimensions that may differ from the example's."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval().cpu(),
            (example,),
            input_names=[entry],
            output_names=[output] if isinstance(output, str) else output,
            dynamic_shapes=(free,) if free else None,
            opset_version=OPSET,
            optimize=optimise,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    if not optimise:
        # Left as exported, each missing bias is computed at run time, and ONNX Runtime then fuses no layers.
        optimizer.fold_constants(model, onnx_shape_inference=True)
        optimizer.remove_unused_nodes(model)
    # The exporter notes each node's source line, with the paths of the machine that ran it.
    onnx.helper.strip_doc_string(model)
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.initializer):
        del part.metadata_props[:]
    return model
