"""The verifier: a small head on frozen DINOv2 features, which carry over to printed patches and to other attacks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import compose, helper
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from unpatch.detector.detector_file import SecondLook
from unpatch.models.export import export_module
from unpatch.training.fitting import learning_rate
from unpatch.training.packaging import FALSE_ALARM_RATE
from unpatch.training.windows import SIDE, WIDTH

EPOCHS, BATCH, PEAK_RATE, HIDDEN = 3, 64, 1e-3, 128
# Heavy noise blurs DINOv2's view. With more weight, its guesses overrule the localiser and raise false alarms.
MOST_WEIGHT = 1.5
LIMIT = 8.0
LOOK_SHARE = 0.35  # of clean pictures, which keeps the typical scan as fast as the localiser alone


class Head(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", features.mean(0))
        self.register_buffer("spread", features.std(0) + 1e-6)
        self.layers = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Dropout(0.3), nn.Linear(HIDDEN, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers((features - self.mean) / self.spread)[..., None]  # A map of one cell, like the localiser's.


def fit_head(windows: np.ndarray, seed: int) -> Head:
    """Takes seconds on a CPU."""
    torch.manual_seed(seed)
    features, patched = torch.tensor(windows["features"].astype(np.float32)), torch.tensor(windows["cover"] > 0)
    head, steps = Head(features), -(-EPOCHS * len(windows) // BATCH)
    adam = torch.optim.AdamW(head.parameters(), PEAK_RATE, weight_decay=0.1, fused=True)
    for step, batch in enumerate(torch.randint(len(windows), (steps, BATCH))):
        adam.param_groups[0]["lr"] = learning_rate(PEAK_RATE, step, steps)
        adam.zero_grad()
        functional.binary_cross_entropy_with_logits(head(features[batch]).flatten(), patched[batch].float()).backward()
        adam.step()
    return head.eval()


@torch.no_grad()
def choose_second_look(head: Head, validation: np.ndarray, clean_evidence: Sequence[float]) -> SecondLook:
    """How much the verifier's opinion weighs is fitted on the validation families, which neither network has seen."""
    opinions = head(torch.tensor(validation["features"].astype(np.float32))).flatten().clamp(-LIMIT, LIMIT).numpy()
    evidence, patched = validation["evidence"], validation["cover"] > 0
    localiser, verifier = LogisticRegression().fit(np.c_[evidence, opinions], patched).coef_[0]
    weight = float(np.clip(verifier / max(localiser, 1e-3), 0.25, MOST_WEIGHT))
    doubt = float(np.quantile(clean_evidence, 1 - LOOK_SHARE))
    # So high that it lets through few look-alikes and at most half of the false alarms allowed.
    sure = float(max(np.quantile(evidence[~patched], 0.99), np.quantile(clean_evidence, 1 - FALSE_ALARM_RATE / 2)))
    return SecondLook(SIDE, round(doubt, 3), round(sure, 3), round(weight, 3), LIMIT)


def join_stages(localiser: onnx.ModelProto, features: Path, head: Head) -> onnx.ModelProto:
    """One graph, whose input `verify` chooses the stage. Both take pictures and give logits."""
    top = export_module(head, torch.zeros(1, WIDTH), "values", "logits")
    verifier = compose.merge_graphs(
        onnx.load(features).graph, compose.add_prefix_graph(top.graph, "head/"), [("features", "head/values")]
    )
    verifier = compose.add_prefix_graph(verifier, "verifier/")
    branches = {}
    for name, graph in (("else_branch", localiser.graph), ("then_branch", verifier)):
        entry, result = graph.input[0].name, graph.output[0].name
        nodes = [helper.make_node("Identity", ["pictures"], [entry])] * (entry != "pictures") + list(graph.node)
        branches[name] = helper.make_graph(
            nodes, name, [], [helper.make_tensor_value_info(result, onnx.TensorProto.FLOAT, None)], graph.initializer
        )
    inputs = [localiser.graph.input[0], helper.make_tensor_value_info("verify", onnx.TensorProto.BOOL, [])]
    output = helper.make_tensor_value_info("map", onnx.TensorProto.FLOAT, ["batch", "map_rows", "map_columns"])
    graph = helper.make_graph([helper.make_node("If", ["verify"], ["map"], **branches)], "detector", inputs, [output])
    return helper.make_model(graph, opset_imports=localiser.opset_import, ir_version=localiser.ir_version)
