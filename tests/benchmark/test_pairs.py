import numpy as np
import pytest
import torch
from samples import crop, photo

from unpatch import Scanner, UnpatchError
from unpatch.benchmark import make_methods, save_pairs
from unpatch.benchmark.finetuning import split_baseline
from unpatch.benchmark.images import Images
from unpatch.benchmark.pairs import CLASSIFIERS, Pair
from unpatch.benchmark.protocol import fit_on_patch
from unpatch.models.backbones import Normalise
from unpatch.models.compute import to_tensor
from unpatch.models.encoders import PRESETS, Encoder, load_encoder, load_nasnet, split_spec


def one_layer(network, pixels):
    return {"mean": network(pixels).abs().amax((2, 3)) - 1.5}


def assert_same_verdicts(pair, path, images):
    findings = Scanner(path).scan_batch(images)
    expected = pair.classifier.predict(pair.cache.features(pair.encoder, pair.pooling, images)).astype(bool).tolist()
    assert [finding.patched for finding in findings] == (pair.score(images) > 0).tolist() == expected
    assert all(finding.mask.all() == finding.patched for finding in findings)
    evidence, scores = list(map(Scanner(path).evidence, images)), pair.score(images)
    assert np.allclose(evidence, scores, atol=1e-3 * np.ptp(scores))
    assert np.ptp(scores) > 0


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_every_classifier_saves_with_the_same_verdicts(dataset, cache, tmp_path, classifier):
    torch.manual_seed(0)
    encoder = Encoder("one layer", torch.nn.Conv2d(3, 24, 3, 2), Normalise.imagenet(), one_layer)
    pair, images = Pair(encoder, "mean", classifier, cache), Images(dataset, dataset.samples)
    fit_on_patch(pair, images, "patch0")
    pair.save(tmp_path / "pair.onnx", {})
    assert_same_verdicts(pair, tmp_path / "pair.onnx", images)
    assert Scanner(tmp_path / "pair.onnx").scan(photo()).mask.shape == photo().shape[:2]
    with pytest.raises(UnpatchError, match="no mask"):
        Scanner(tmp_path / "pair.onnx").clean(photo())


def test_a_vision_transformer_with_sgd_saves_with_the_same_verdicts(dataset, cache, tmp_path):
    [method] = make_methods(["vit_tiny_patch16_224.augreg_in21k_ft_in1k:max+sgd"], cache)
    [path] = save_pairs(dataset, [method], ["patch0"], tmp_path)
    fit_on_patch(pair := method.make(), images := Images(dataset, dataset.samples[::4]), "patch0")
    assert_same_verdicts(pair, path, images)


@pytest.mark.parametrize("preset", [*PRESETS, "swin_tiny_patch4_window7_224"])
def test_each_encoder_gives_a_vector_a_picture_on_its_real_architecture(preset):
    name, pooling = split_spec(preset)
    features = load_encoder(name, pretrained=False)(to_tensor([crop(0)]))
    assert features[pooling].ndim == 2
    assert features["mean"].shape[1] == {"vgg16": 512, "xception": 2048, "nasnet-mobile": 1056}.get(preset, 768)


def test_nasnet_cut_in_two_is_still_nasnet():
    torch.manual_seed(0)
    trunk, top, width = split_baseline("nasnet-mobile", pretrained=False)
    torch.manual_seed(0)
    whole, pixels = load_nasnet(pretrained=False).features, trunk.normalise(to_tensor([crop(0)]))
    halves = top(trunk.network(pixels)).mean((2, 3)).detach()
    assert halves.shape[1] == width
    assert np.allclose(halves, whole(pixels).flatten(1).detach(), rtol=1e-3)
