"""The verifier: a small head on frozen DINOv2 tokens, which carry over to printed patches and to other attacks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import compose, helper
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from unpatch.models.compute import fast_precision
from unpatch.models.export import export_module
from unpatch.progress import Progress
from unpatch.scanning.detector_file import SecondLook
from unpatch.scanning.second_look import opinion_of
from unpatch.threats import rng_for
from unpatch.training.fitting import learning_rate
from unpatch.training.windows import GRID, SIDE, WIDTH

EPOCHS, BATCH, PEAK_RATE, HIDDEN = 4, 64, 1e-3, 256
LIMIT = 8.0
LOOK_SHARE = 0.35  # of clean 224 px pictures, which keeps the typical scan as fast as the localiser alone


class Head(nn.Module):
    """A logit for each token, from the token itself and from the window's mean."""

    def __init__(self) -> None:
        super().__init__()
        self.own, self.context = nn.Linear(WIDTH, HIDDEN), nn.Linear(WIDTH, HIDDEN)
        self.dropout, self.out = nn.Dropout(0.2), nn.Linear(HIDDEN, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = functional.gelu(self.own(tokens) + self.context(tokens.mean(1, keepdim=True)))
        return self.out(self.dropout(hidden)).float().view(-1, GRID, GRID)


def fit_head(shards: Sequence[np.ndarray], seed: int, device: torch.device, progress: Progress) -> Head:
    torch.manual_seed(seed)
    head, rng = Head().to(device), rng_for(seed, "verifier")
    places = [(shard, row) for shard, records in enumerate(shards) for row in range(len(records))]
    order = np.concatenate([rng.permutation(len(places)) for _ in range(EPOCHS)])
    batches = np.array_split(order, -(-len(order) // BATCH))
    adam = torch.optim.AdamW(head.parameters(), PEAK_RATE, weight_decay=0.1, fused=True)
    for step, batch in enumerate(batches):
        records = [shards[places[index][0]][places[index][1]] for index in batch]
        tokens, cover = (
            torch.from_numpy(np.stack([r[key] for r in records])).to(device).float() for key in ("tokens", "cover")
        )
        adam.param_groups[0]["lr"] = learning_rate(PEAK_RATE, step, len(batches))
        with fast_precision(device):
            logits = head(tokens)
        adam.zero_grad()
        functional.binary_cross_entropy_with_logits(logits.flatten(1), cover).backward()
        adam.step()
        progress("Training the verifier", step + 1, len(batches))
    return head.cpu().eval()


@torch.no_grad()
def choose_second_look(head: Head, validation: Sequence[np.ndarray], clean_evidence: Sequence[float]) -> SecondLook:
    """How much the verifier's opinion weighs is fitted on the validation families, which neither network has seen."""
    logits = np.concatenate(
        [head(torch.from_numpy(records["tokens"].astype(np.float32))).numpy() for records in validation]
    )
    cover, evidence = (np.concatenate([records[key] for records in validation]) for key in ("cover", "evidence"))
    patched, weight = opinion_of(cover.reshape(-1, GRID, GRID)) > 0.3, 1.0
    if patched.any():
        both = np.c_[evidence, opinion_of(logits).clip(-LIMIT, LIMIT)]
        localiser, verifier = LogisticRegression().fit(both, patched).coef_[0]
        weight = float(np.clip(verifier / max(localiser, 1e-3), 0.25, 4))
    doubt = float(np.quantile(clean_evidence, 1 - LOOK_SHARE))
    # So high that it lets through few look-alikes and only a small part of the false alarms allowed.
    sure = float(max(np.quantile(evidence[~cover.any(axis=1)], 0.99), np.quantile(clean_evidence, 0.999)))
    return SecondLook(SIDE, round(doubt, 3), round(sure, 3), round(weight, 3), LIMIT)


def join_stages(localiser: onnx.ModelProto, tokens: Path, head: Head) -> onnx.ModelProto:
    """One graph, whose input `verify` chooses the stage. Both take pictures and give a map of logits."""
    top = export_module(head, torch.zeros(1, GRID**2, WIDTH), "values", "logits")
    verifier = compose.merge_graphs(
        onnx.load(tokens).graph, compose.add_prefix_graph(top.graph, "head/"), [("tokens", "head/values")]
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
