"""Detectors by name."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from unpatch import defaults
from unpatch.benchmark.augmentations import AUGMENTATIONS, Augmented
from unpatch.benchmark.cache import FeatureCache
from unpatch.benchmark.finetuning import BASELINES, FineTuned, split_baseline
from unpatch.benchmark.pairs import CLASSIFIERS, Pair
from unpatch.benchmark.protocol import Detector, Method
from unpatch.benchmark.windows import MARGIN, Windows, window_encoder
from unpatch.detector import Scanner
from unpatch.errors import UnpatchError
from unpatch.importing import import_named
from unpatch.media import Picture
from unpatch.models.encoders import load_encoder, require_pooling, split_spec
from unpatch.parallel import ordered_map

PAPER_CLASSIFIERS = ("adaboost", "sgd", "random-forest", "logistic", "svc")
PAPER_PAIRS = tuple(f"{encoder}+{classifier}" for encoder in ("vgg16", "vit") for classifier in PAPER_CLASSIFIERS)
OURS = ("windows", "windows+noise", "shipped")


def make_methods(
    names: Sequence[str], features: FeatureCache, seed: int = defaults.SEED, pretrained: bool = True
) -> list[Method]:
    """Loads every method's weights at once, so that any that cannot be had stop the run before it starts.

    Args:
        names: ENCODER+CLASSIFIER, finetune-BASELINE or windows, each with an optional +AUGMENTATION; shipped; a
            detector file; or module:factory for your own `Detector`.
        features: where encoded pictures are kept.
        seed: decides everything random.
        pretrained: False leaves the encoders untrained.

    Returns:
        The methods, for `run_benchmark`.

    Raises:
        UnpatchError: if a name is unknown, or weights cannot be had.
    """
    return list(map(MethodMaker(features, seed, pretrained).make, dict.fromkeys(names)))


class MethodMaker:
    """Methods that name one encoder share it."""

    def __init__(self, features: FeatureCache, seed: int = defaults.SEED, pretrained: bool = True) -> None:
        self.features = features
        self.seed = seed
        self.pretrained = pretrained
        self._load = cache(partial(load_encoder, pretrained=pretrained))

    def make(self, name: str) -> Method:
        """From one of the names that `make_methods` takes."""
        if name == "shipped" or name.endswith(".onnx"):
            scanner = Scanner(None if name == "shipped" else Path(name), threads=1)
            version = hashlib.sha256(scanner.path.read_bytes()).hexdigest()
            return Method(name, partial(_Pretrained, scanner), version, learns=False)
        base, *rest = name.split("+")
        make: Callable[[], Detector]
        variant = ""  # What else decides its scores, so that those of another are not reused.
        if base == "windows":
            encoder = window_encoder(self.pretrained)
            variant = f"margin {MARGIN}"
            make = partial(Windows, encoder, self.features, self.seed)
        elif base.removeprefix("finetune-") in BASELINES and base.startswith("finetune-"):
            encoder, top, width = split_baseline(base.removeprefix("finetune-"), self.pretrained)
            make = partial(FineTuned, encoder, top, width, self.features, self.seed)
        elif rest and rest[0] in CLASSIFIERS:
            network, pooling = split_spec(base)
            require_pooling(encoder := self._load(network), pooling)
            variant = pooling
            make = partial(Pair, encoder, pooling, rest.pop(0), self.features, self.seed)
        elif ":" in name and not rest:
            return Method(name, import_named(name))
        else:
            raise UnpatchError(
                f"unknown method {name!r}. Give ENCODER+CLASSIFIER (one of {', '.join(CLASSIFIERS)}), "
                f"finetune-NAME (one of {', '.join(BASELINES)}), {', '.join(OURS)}, a detector file or module:factory"
            )
        # The others would move the patch off its mask.
        allowed = ["noise"] if base == "windows" else list(AUGMENTATIONS)
        if len(rest) > 1 or not set(rest) <= set(allowed):
            raise UnpatchError(f"{name}: the augmentation must be one of {', '.join(allowed)}")
        version = repr((encoder.fingerprint, variant, self.features.precision, self.seed))
        return Method(name, (lambda: Augmented(make(), rest[0], self.seed)) if rest else make, version)


class _Pretrained:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner

    def fit(self, pictures: Sequence[Picture], labels: np.ndarray, masks: Sequence[np.ndarray]) -> None:
        raise UnpatchError(f"{self.scanner.path} was trained elsewhere, and is only scored")

    def score(self, pictures: Sequence[Picture]) -> np.ndarray:
        scores = [finding.score for finding in ordered_map(self.scanner.scan, pictures)]
        return np.array(scores) - self.scanner.threshold
