import numpy as np
import onnx
import pytest
import timm
import torch
import transformers
from PIL import Image
from samples import crop, photo

from unpatch import UnpatchError
from unpatch.audit import Preprocessing
from unpatch.models.compute import to_tensor
from unpatch.models.export import export_module
from unpatch.models.loading import PAPER_CLASSIFIERS, PAPER_DETECTORS, load_model


def scores(model, picture):
    return model(to_tensor([model.preprocessing.crop(picture)])).detach()


@pytest.mark.parametrize("preset", PAPER_CLASSIFIERS)
def test_every_classifier_of_table_3_runs_on_its_real_architecture(preset):
    model = load_model(preset, pretrained=False)
    assert scores(model, photo()).shape == (1, 1000)
    assert model.preprocessing.size == ((299, 299) if preset == "xception" else (224, 224))


@pytest.mark.parametrize("name", ["resnet18.tv_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k"])
def test_timms_own_preprocessing_is_applied_once(name):
    network = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    expected = network(transform(Image.fromarray(photo()))[None]).detach()
    for model in (load_model(f"timm/{name}"), load_model(network)):
        assert np.allclose(scores(model, photo()), expected, atol=1e-3)


def test_a_hugging_face_models_own_size_mean_and_deviation_are_applied_once(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], id2label={0: "tea", 1: "coffee"})
    network = transformers.ResNetForImageClassification(config).eval()
    processor = transformers.ConvNextImageProcessor(
        size={"shortest_edge": 96}, image_mean=[0.1, 0.2, 0.3], image_std=[0.3] * 3
    )
    network.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    model, expected = load_model(tmp_path), network(**processor(Image.fromarray(photo()), return_tensors="pt")).logits
    assert np.allclose(scores(model, photo()), expected.detach(), atol=1e-4)
    assert (model.class_names, model.preprocessing.size) == (["tea", "coffee"], (96, 96))


@pytest.mark.parametrize("crop_mode", ["squash", "border"])
def test_a_saved_timm_folder_keeps_its_crop_mode_and_its_own_label_names(tmp_path, crop_mode):
    overlay = {"crop_mode": crop_mode, "crop_pct": 0.9}
    network = timm.create_model("test_resnet", num_classes=2, pretrained_cfg_overlay=overlay).eval()
    timm.models.save_for_hf(network, tmp_path, {"label_names": ["n07753592", "tench"]}, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    model = load_model(tmp_path)
    assert np.allclose(scores(model, photo()), network(transform(Image.fromarray(photo()))[None]).detach(), atol=1e-4)
    assert [model.classes.index(name) for name in ("banana", "n01440764")] == [0, 1]


@pytest.mark.parametrize(
    "processor",
    [
        lambda: transformers.EfficientNetImageProcessor(size={"height": 64, "width": 64}),
        lambda: transformers.EfficientNetImageProcessor(
            rescale_factor=1 / 127.5, rescale_offset=True, include_top=False
        ),
        lambda: transformers.MobileViTImageProcessor(),
    ],
    ids=["EfficientNet", "with an offset", "BGR"],
)
def test_processors_with_steps_of_their_own_give_the_librarys_predictions(tmp_path, processor):
    network = transformers.ResNetForImageClassification(
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    )
    network.eval().save_pretrained(tmp_path), processor().save_pretrained(tmp_path)
    model, expected = load_model(tmp_path), network(**processor()(Image.fromarray(photo()), return_tensors="pt")).logits
    assert np.allclose(scores(model, photo()), expected.detach(), rtol=1e-3, atol=1e-3)
    red, _, blue = model.preprocessing.crop(photo()).mean(axis=(0, 1))
    assert red > blue + 50  # So a patch keeps its colours.


def test_an_onnx_file_may_give_the_label_first(tmp_path):
    class Labelling(torch.nn.Module):
        def forward(self, pixels):
            means = pixels.mean((2, 3))
            return means.argmax(1), means.amax(1), means

    onnx.save(
        export_module(Labelling(), torch.zeros(1, 3, 8, 8), "x", ["label", "best", "scores"]), tmp_path / "a.onnx"
    )
    batch = torch.rand(2, 3, 8, 8)
    assert np.allclose(load_model(tmp_path / "a.onnx")(batch), batch.mean((2, 3)), atol=1e-6)


def test_yolov10s_gradients_come_from_the_head_that_predicts_and_it_reports_to_nobody(monkeypatch):
    from ultralytics.utils.events import events

    monkeypatch.setattr(events, "enabled", True)
    model = load_model("yolov10", Preprocessing.square(64), pretrained=False)
    assert not events.enabled
    head = model.network.model[-1]
    head.end2end = True  # As its released weights have it.
    for branches, bias in ((head.cv3, 1.0), (head.one2one_cv3, -1.0)):
        for branch in branches:
            torch.nn.init.constant_(branch[-1].bias, bias)
    assert model(to_tensor([crop(0, 64)])).max().item() == pytest.approx(model.detect(crop(0, 64)).scores[0], abs=0.01)


def test_onnx_files_and_factories_match_the_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_net.py").write_text(
        "import torch\ndef make():\n torch.manual_seed(0)\n"
        " return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 4))"
    )
    steps = Preprocessing.square(32, mean=(0.5,) * 3, std=(0.2,) * 3)
    model = load_model("my_net:make", steps)
    onnx.save(export_module(model.network, torch.zeros(1, 3, 32, 32), "x", "y"), "net.onnx")
    exported, batch = load_model("net.onnx", Preprocessing(mean=steps.mean, std=steps.std)), torch.rand(3, 3, 32, 32)
    assert exported.preprocessing == steps
    assert np.allclose(exported(batch), model.network((batch - 0.5) / 0.2).detach(), atol=1e-4)


@pytest.mark.parametrize("preset", PAPER_DETECTORS)
def test_every_detector_of_table_9_detects_and_gives_gradients_on_its_real_architecture(preset, monkeypatch):
    monkeypatch.setattr("unpatch.models.object_detectors.YoloDetector.SIDE", 64)
    torch.manual_seed(0)
    model = load_model(preset, pretrained=False)
    if preset == "faster-rcnn":
        model.network.transform.min_size, model.network.rpn._post_nms_top_n["testing"] = (64,), 20
        model.network.roi_heads.score_thresh = 0
    found = model.detect(crop(0)[:32])
    assert found.xyxy.shape == (len(found.scores), 4)
    assert set(found.classes) <= set(model.class_names)
    pixels = to_tensor([crop(0, 64)]).requires_grad_()
    assert torch.autograd.grad(model(pixels).sum(), pixels)[0].any()


def test_detr_finds_the_cat_and_agrees_with_its_differentiable_form():
    model = load_model("detr", Preprocessing.square(256))
    found = model.detect(photo("cat"))
    assert model.class_names[found.classes[0]] == "cat"
    assert found.xyxy[0, 2] == pytest.approx(photo("cat").shape[1], rel=0.2)
    assert model(to_tensor([photo("cat")])).max().item() == pytest.approx(found.scores[0], abs=0.05)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("resnet1", "unknown model"), ("weights.pt", "pickled"), ("weights.onnx", "damaged"), ("os:nothing", "imported")],
)
def test_other_models_are_refused(tmp_path, monkeypatch, name, cause):
    monkeypatch.chdir(tmp_path)
    for suffix in (".pt", ".onnx"):
        (tmp_path / f"weights{suffix}").write_bytes(b"anything")
    with pytest.raises(UnpatchError, match=cause):
        load_model(name)
