import csv

import numpy as np
import pytest
from samples import crop, run

from unpatch import UnpatchError
from unpatch.benchmark import FeatureCache, Method, make_methods, run_benchmark
from unpatch.benchmark.augmentations import AUGMENTATIONS
from unpatch.benchmark.images import Images
from unpatch.benchmark.summary import Results
from unpatch.models.encoders import load_encoder
from unpatch.threats import write_dataset

SMALL = "mobilenetv4_conv_small.e2400_r224_in1k"


class Oracle:
    """Knows the patch that it was trained on, and only without noise."""

    def fit(self, pictures, labels, masks):
        assert {sample.split for sample in pictures.samples} == {"train"}
        assert [mask.any() for mask in masks] == list(labels)
        [self.patch] = {sample.patch for sample in pictures.samples} - {""}

    def score(self, pictures):
        return np.array([1 if (s.patch, s.noise) == (self.patch, "") else -1 for s in pictures.samples])


def test_each_setting_tests_the_right_images(dataset, tmp_path):
    results = Results(run_benchmark(dataset, [Method("oracle", Oracle)], tmp_path))
    for metric in ("accuracy", "auroc"):
        found = [
            results.get("", "oracle", s, metric=metric).value for s in ("seen", "unseen", "seen+noise", "unseen+noise")
        ]
        assert found == [1, 0.5, 0.5, 0.5]


def test_our_method_learns_and_shuffled_labels_score_a_half(dataset, cache, tmp_path):
    windows, pair = make_methods(["windows", "resnet18.tv_in1k+logistic"], cache)

    class Shuffled:
        def __init__(self):
            self.pair, self.score = (inner := pair.make()), inner.score

        def fit(self, pictures, labels, masks):
            self.pair.fit(pictures, rng.permutation(labels), masks)

    rng = np.random.default_rng(0)
    shuffled = [Method(f"shuffled {number}", Shuffled) for number in range(8)]
    results = Results(run_benchmark(dataset, [windows, *shuffled], tmp_path))
    assert results.get("", "windows", "unseen").value > 0.85
    assert np.mean([results.get("", method.name, "seen").value for method in shuffled]) == pytest.approx(0.5, abs=0.12)


def test_a_changed_image_encoder_or_preprocessing_misses_the_cache(tmp_path):
    cache, encoder, pictures = FeatureCache(tmp_path, "cpu"), load_encoder(SMALL), [crop(0), crop(1).copy()]
    first = cache.features(encoder, "mean", pictures)
    again = FeatureCache(tmp_path, "cpu")
    assert np.array_equal(again.features(load_encoder(SMALL), "mean", pictures[::-1]), first[::-1])
    assert again.encoded == 0
    pictures[1][0, 0, 0] ^= 1
    again.fill(encoder, pictures)
    assert again.encoded == 1
    for change in (lambda e: e.network.conv_stem.weight, lambda e: e.normalise.mean):
        change(other := load_encoder(SMALL)).view(-1)[0] += 0.01
        again.fill(other, pictures)
    assert again.encoded == 5


def test_a_killed_encoding_resumes(dataset, tmp_path):
    def interrupt(stage, done, total):
        raise KeyboardInterrupt

    encoder, images = load_encoder(SMALL), Images(dataset, dataset.samples[:20])
    with pytest.raises(KeyboardInterrupt):
        FeatureCache(tmp_path, "cpu", progress=interrupt).fill(encoder, images)
    (cache := FeatureCache(tmp_path, "cpu")).fill(encoder, images)
    assert cache.encoded == 12


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_augmentations_are_seeded(name):
    first, second, third = (AUGMENTATIONS[name](crop(0), np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, second)
    assert not np.array_equal(first, third)


@pytest.mark.parametrize("name", ["vit", "nothing+sgd", f"{SMALL}:fc7+sgd", "windows+cutout"])
def test_unknown_methods_are_refused(cache, name):
    with pytest.raises(UnpatchError):
        make_methods([name], cache)


def test_weights_that_cannot_be_had_are_a_clear_error(cache, monkeypatch):
    monkeypatch.setattr("timm.create_model", lambda *a, **k: (_ for _ in ()).throw(ConnectionError("offline")))
    with pytest.raises(UnpatchError, match=r"weights of vgg16.* could not be loaded"):
        make_methods(["vgg16+sgd"], cache)


def test_the_command_takes_a_saved_dataset_and_the_worked_example(dataset, cache, tmp_path):
    write_dataset(dataset, tmp_path / "saved")
    methods = ["own_detector:Roughness", "shipped", "finetune-mobilenetv2", "windows+noise"]
    options = [f"--method={name}" for name in methods]
    result = run(
        "benchmark",
        tmp_path / "saved",
        "--out",
        tmp_path / "out",
        "--cache",
        cache.folder,
        "--train-patch",
        "patch1",
        *options,
    )
    assert result.exit_code == 0
    with (tmp_path / "out/results.csv").open() as table:
        seen = {
            r["method"]: float(r["value"])
            for r in csv.DictReader(table)
            if (r["setting"], r["metric"]) == ("seen", "auroc")
        }
    assert list(seen) == methods
    assert min(seen.values()) > 0.6
