"""Joins the localiser, the verifier's parts and the outliner into the one graph of a detector file."""

from collections.abc import Mapping

import numpy as np
import onnx
import torch
from onnx import TensorProto, compose, helper, numpy_helper

from unpatch.models.export import export_module
from unpatch.training.encoder import EncoderFiles
from unpatch.training.outliner import SIDE, Outliner, export_outliner
from unpatch.training.verifier import Head, Verifier


def join_stages(localiser: onnx.ModelProto, encoder: EncoderFiles, verifier: Verifier, outliner: Outliner) -> bytes:
    """The inputs `verify` and `outline` choose the stage, which takes `pictures` and gives logits.

    With `describe` as well, the verifier gives its encoder's early tokens in their place.
    """
    outlining = _branch(
        "outliner/logits",
        _constant("last_axis", [3]),
        helper.make_node("Unsqueeze", ["rough", "last_axis"], ["rough_channel"]),
        helper.make_node("Concat", ["pictures", "rough_channel"], ["with_rough"], axis=3),
        _part("outliner", export_outliner(outliner), {"pictures": "with_rough"}),
    )
    others = _if("outline", "other_map", outlining, _branch("logits", localiser.graph))
    stage = _if("verify", "map", _verifying(encoder, verifier), _branch("other_map", others))
    inputs = [
        localiser.graph.input[0],
        helper.make_tensor_value_info("verify", TensorProto.BOOL, []),
        helper.make_tensor_value_info("describe", TensorProto.BOOL, []),
        helper.make_tensor_value_info("extent", TensorProto.FLOAT, [1, 1]),
        helper.make_tensor_value_info("outline", TensorProto.BOOL, []),
        helper.make_tensor_value_info("rough", TensorProto.UINT8, [1, SIDE, SIDE]),
    ]
    output = helper.make_tensor_value_info("map", TensorProto.FLOAT, ["batch", "map_rows", "map_columns"])
    graph = helper.make_graph([stage], "detector", inputs, [output])
    model = helper.make_model(graph, opset_imports=localiser.opset_import, ir_version=localiser.ir_version)
    return model.SerializeToString()


def _verifying(encoder: EncoderFiles, verifier: Verifier) -> onnx.GraphProto:
    low, high = verifier.exits
    deeper = _branch(
        "full/logits",
        _part("back", onnx.load(encoder.back), {"tokens": "front/tokens"}),
        helper.make_node("Concat", ["early_row", "back/features"], ["full_row"], axis=1),
        _part("full", _exported(verifier.full), {"row": "full_row"}),
    )
    leaving = _branch("early_answer", helper.make_node("Identity", ["early/logits"], ["early_answer"]))
    judging = _branch(
        "verifier_logit",
        helper.make_node("Concat", ["extent", "front/features"], ["early_row"], axis=1),
        _part("early", _exported(verifier.early), {"row": "early_row"}),
        _constant("low", np.float32(low)),
        _constant("high", np.float32(high)),
        helper.make_node("Clip", ["early/logits", "low", "high"], ["clipped"]),
        helper.make_node("Equal", ["early/logits", "clipped"], ["undecided"]),
        _if("undecided", "verifier_logit", deeper, leaving),
    )
    describing = _branch("description", helper.make_node("Identity", ["front/tokens"], ["description"]))
    front = _part("front", onnx.load(encoder.front), {"pictures": "pictures"})
    return _branch("answer", front, _if("describe", "answer", describing, judging))


def _if(condition: str, result: str, then: onnx.GraphProto, otherwise: onnx.GraphProto) -> onnx.NodeProto:
    return helper.make_node("If", [condition], [result], then_branch=then, else_branch=otherwise)


def _exported(head: Head) -> onnx.ModelProto:
    example = torch.ones(1, 1 + len(head.mean))
    return export_module(head, example, "row", "logits", optimise=False)  # So that the weights keep their names.


def _constant(name: str, value: object) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(value)))


def _part(name: str, model: onnx.ModelProto, inputs: Mapping[str, str]) -> onnx.GraphProto:
    """The model with its names under `name/`, and its inputs taken from the values outside."""
    graph = compose.add_prefix_graph(model.graph, f"{name}/")
    for own, outside in inputs.items():
        graph.node.insert(0, helper.make_node("Identity", [outside], [f"{name}/{own}"]))
    return graph


def _branch(result: str, *steps: onnx.GraphProto | onnx.NodeProto) -> onnx.GraphProto:
    graph = helper.make_graph([], result, [], [helper.make_tensor_value_info(result, TensorProto.FLOAT, None)])
    for step in steps:
        if isinstance(step, onnx.NodeProto):
            graph.node.append(step)
        else:
            graph.node.extend(step.node)
            graph.initializer.extend(step.initializer)
    return graph
