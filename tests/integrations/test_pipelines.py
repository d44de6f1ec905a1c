import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from art.attacks.evasion import AdversarialPatchPyTorch
from art.defences.detector.evasion import EvasionDetector
from art.estimators.classification import PyTorchClassifier
from PIL import Image
from samples import crop, patched
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from unpatch import UnpatchError
from unpatch.integrations.art import PatchDetector, PatchRemover
from unpatch.integrations.torch import Clean, Guard, PatchFoundError
from unpatch.media import write_png
from unpatch.models.compute import to_pictures, to_tensor
from unpatch.threats import add_noise

PICTURES = [crop(0), patched(crop(1)).picture]
BATCH = to_tensor(PICTURES)


@pytest.fixture(scope="module")
def cleaned(scanner):
    return np.stack([scanner.clean(picture) for picture in PICTURES])


def test_the_transform_returns_the_kind_it_was_given(cleaned):
    clean, as_bytes = Clean(), torch.tensor(PICTURES[1]).permute(2, 0, 1)
    assert np.array_equal(clean(PICTURES[1]), cleaned[1])
    assert clean(Image.fromarray(PICTURES[1])) == Image.fromarray(cleaned[1])
    assert torch.equal(clean(as_bytes), torch.tensor(cleaned[1]).permute(2, 0, 1))
    picture, label = v2.Compose([v2.ToImage(), clean, v2.ToDtype(torch.float32, scale=True)])(PICTURES[1], 7)
    assert (np.array_equal(to_pictures(picture[None])[0], cleaned[1]), label) == (True, 7)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_the_transform_works_in_dataloader_workers(tmp_path, cleaned, start):
    for number, picture in enumerate(PICTURES):
        write_png(tmp_path / "a" / f"{number}.png", picture)
    folder = ImageFolder(tmp_path, v2.Compose([Clean(), v2.PILToTensor()]))
    [(batch, _)] = DataLoader(folder, 2, num_workers=1, multiprocessing_context=start)
    assert np.array_equal(batch.permute(0, 2, 3, 1), cleaned)


def test_the_guard_cleans_normalised_batches_and_leaves_clean_ones_exact(cleaned):
    guard, normalised = Guard(torch.nn.Identity(), mean=(0.5,) * 3, std=(0.25,) * 3), (BATCH - 0.5) / 0.25
    seen = guard(normalised)
    assert torch.equal(seen[0], normalised[0])
    assert np.array_equal(to_pictures(seen * 0.25 + 0.5), cleaned)
    assert [finding.patched for finding in guard.findings] == [False, True]
    with pytest.raises(UnpatchError, match="normalised"):
        Guard(torch.nn.Identity())(normalised)


def test_each_adapter_denoises_a_picture_without_a_patch_only_when_asked(scanner):
    noisy = add_noise(crop(0), "gaussian")
    batch = to_tensor([noisy])
    for options in ({}, {"denoise": True}, {"denoise": True, "full_strength": True}):
        results = (
            Clean(scanner, **options)(batch),
            Guard(torch.nn.Identity(), scanner, **options)(batch),
            torch.tensor(PatchRemover(scanner, **options)(batch.numpy())[0]),
        )
        for result in results:
            assert np.array_equal(to_pictures(result)[0], scanner.clean(noisy, **options) if options else noisy)


def test_gradients_pass_the_guard_where_it_changed_nothing(cleaned):
    pixels = BATCH.clone().requires_grad_()
    [gradient] = torch.autograd.grad(3 * Guard(torch.nn.Identity())(pixels).sum(), pixels)
    assert torch.equal(gradient, 3 * (to_tensor(cleaned) == BATCH).float())


def test_the_guard_can_refuse_and_takes_lists():
    guard = Guard(torch.nn.Identity(), refuse=True)
    assert torch.equal(guard([BATCH[0]])[0], BATCH[0])
    with pytest.raises(PatchFoundError, match=r"at \[1\]"):
        guard(list(BATCH))


def test_art_runs_the_preprocessor_before_its_classifier(cleaned):
    defence = PatchRemover(clip_values=(0, 1))
    classifier = PyTorchClassifier(
        torch.nn.Flatten(), torch.nn.CrossEntropyLoss(), (3, 224, 224), 2, preprocessing_defences=defence
    )
    seen = torch.tensor(classifier.predict(BATCH.numpy())).view(BATCH.shape)
    assert np.array_equal(to_pictures(seen), cleaned)


def test_arts_patch_attack_runs_through_the_preprocessor():
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    classifier = PyTorchClassifier(
        network,
        torch.nn.CrossEntropyLoss(),
        (3, 224, 224),
        3,
        clip_values=(0, 1),
        preprocessing_defences=PatchRemover(),
    )
    attack = AdversarialPatchPyTorch(classifier, max_iter=3, learning_rate=0.1, patch_shape=(3, 20, 20), verbose=False)
    patch, _ = attack.generate(BATCH.contiguous().numpy(), np.eye(3, dtype=np.float32)[[2, 2]])
    assert patch[2].mean() > patch[0].mean() + 0.1


def test_the_transform_cleans_the_picture_in_a_dict(cleaned):
    mask = torch.ones(3, 224, 224)
    sample = Clean()({"image": Image.fromarray(PICTURES[1]), "mask": mask, "label": 7})
    assert (sample["image"], sample["mask"] is mask, sample["label"]) == (Image.fromarray(cleaned[1]), True, 7)
    with pytest.raises(UnpatchError, match="no picture"):
        Clean()({"data": mask})


def test_the_art_detector_flags_patched_pictures():
    detector = PatchDetector(clip_values=(0, 255), channels_first=False)
    report, adversarial = detector.detect(np.stack(PICTURES))
    assert isinstance(detector, EvasionDetector)
    assert (adversarial.tolist(), report["scores"].argmax()) == ([False, True], 1)


@pytest.mark.parametrize("name", ["dataloader", "guard", "art_defences"])
def test_the_examples_run(tmp_path, monkeypatch, capsys, name):
    for number, picture in enumerate(PICTURES):
        write_png(tmp_path / "a" / f"{number}.png", picture)
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"), run_name="__main__")
    assert ("(2, 3, 224, 224)" if name == "dataloader" else "[False, True]") in capsys.readouterr().out
