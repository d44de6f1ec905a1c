"""The paper's detectors: a frozen encoder and a scikit-learn classifier with its default settings."""

import re
import warnings
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import sklearn
from onnx import compose, helper
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor, nn

from unpatch.benchmark.cache import FeatureCache
from unpatch.benchmark.images import Images
from unpatch.benchmark.protocol import Method, fit_on_patch
from unpatch.detector.detector_file import DetectorInfo, write_detector
from unpatch.media import Picture
from unpatch.models.encoders import SIDE, Encoder
from unpatch.models.export import OPSET, export_onnx
from unpatch.threats.dataset import Dataset

CLASSIFIERS: dict[str, Callable[..., Any]] = {
    "adaboost": AdaBoostClassifier,
    "sgd": SGDClassifier,
    "random-forest": RandomForestClassifier,
    "logistic": LogisticRegression,
    "svc": SVC,
    "knn": KNeighborsClassifier,
    "tree": DecisionTreeClassifier,
    "gradient-boosting": GradientBoostingClassifier,
}
_WITH_MARGINS = {"sgd", "logistic", "svc"}
# A tied vote means "clean" in scikit-learn. ONNX adds votes in float32, which would tip ties either way.
_TIE = 1e-5
_OPSETS = {"": OPSET, "ai.onnx.ml": 3}


class Pair:
    def __init__(self, encoder: Encoder, pooling: str, classifier: str, cache: FeatureCache, seed: int = 0) -> None:
        self.encoder = encoder
        self.pooling = pooling
        self.kind = classifier
        self.cache = cache
        self.classifier = CLASSIFIERS[classifier](**({} if classifier == "knn" else {"random_state": seed}))

    def fit(self, pictures: Sequence[Picture], labels: np.ndarray, masks: Sequence[np.ndarray] = ()) -> None:
        features = self.cache.features(self.encoder, self.pooling, pictures)
        if self.kind == "svc":  # The default, "scale", spelled out so that `_margins` can use it.
            self.classifier.set_params(gamma=1 / (features.shape[1] * float(features.var(dtype=float))))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Defaults are the protocol.
            self.classifier.fit(features, labels.astype(int))

    def score(self, pictures: Sequence[Picture]) -> np.ndarray:
        return self.cache.score(self.encoder, self.pooling, pictures, self._margins)

    def _margins(self, features: np.ndarray) -> np.ndarray:
        model = self.classifier
        if self.kind == "svc":  # The same sum as libsvm's, as one matrix product instead of a loop.
            kernel = rbf_kernel(features.astype(float), model.support_vectors_, model.gamma)
            return kernel @ model.dual_coef_[0] + model.intercept_[0]
        with sklearn.config_context(assume_finite=True):  # Ensembles would check it again for every tree.
            if self.kind in _WITH_MARGINS:
                return model.decision_function(features)
            return model.predict_proba(features) @ (-1, 1) - _TIE

    def save(self, path: Path, provenance: dict[str, Any]) -> None:
        """Writes the fitted pair as a whole-picture detector, for `Scanner(model=path)`."""
        from skl2onnx import to_onnx

        margins = self.kind in _WITH_MARGINS
        example = np.zeros((1, self.classifier.n_features_in_), np.float32)
        options = {"zipmap": False} | ({"raw_scores": True} if margins else {})
        head = to_onnx(self.classifier, example, options=options, target_opset=_OPSETS)
        # Both columns are there, clean then patched: -margin and margin, or the two shares of the vote.
        columns = head.graph.output[1].name
        constants = {"contrast": [-0.5, 0.5] if margins else [-1, 1], "tie": 0 if margins else _TIE}
        for name, value in constants.items():
            head.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value, np.float32), name))
        head.graph.node.append(helper.make_node("MatMul", [columns, "contrast"], ["lead"]))
        head.graph.node.append(helper.make_node("Sub", ["lead", "tie"], ["logits"]))
        del head.graph.output[:]
        head.graph.output.append(helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch"]))
        body = export_onnx(_OnePooling(self.encoder, self.pooling), "features", SIDE)
        joint = ("features", head.graph.input[0].name)
        graph = compose.merge_graphs(body.graph, head.graph, [joint], prefix1="", prefix2="")
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=body.ir_version)
        about = {"encoder": self.encoder.name, "pooling": self.pooling, "classifier": self.kind, **provenance}
        write_detector(model.SerializeToString(), DetectorInfo(0.0, input_side=SIDE, provenance=about), path)


def save_pairs(dataset: Dataset, methods: Sequence[Method], train_patches: Sequence[str], folder: Path) -> list[Path]:
    """Fits each encoder + classifier pair among the methods on each patch, and saves it as a detector file."""
    paths = []
    for method, patch in product(methods, train_patches):
        detector = method.make()
        if isinstance(pair := getattr(detector, "detector", detector), Pair):  # It may be wrapped in `Augmented`.
            fit_on_patch(detector, Images(dataset, []), patch)
            paths.append(folder / (re.sub(r"[^\w.+-]", "_", f"{method.name}-{patch}") + ".onnx"))
            pair.save(paths[-1], {"method": method.name, "train_patch": patch, "dataset": dataset.settings})
    return paths


class _OnePooling(nn.Module):
    def __init__(self, encoder: Encoder, pooling: str) -> None:
        super().__init__()
        self.encoder = encoder
        self.pooling = pooling

    def forward(self, pixels: Tensor) -> Tensor:
        return self.encoder(pixels)[self.pooling]
