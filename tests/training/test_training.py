import csv

import numpy as np
import pytest
import torch
from samples import PATCH, crop, patch_folder, patched, photo_folder, run

from unpatch import Scanner, UnpatchError
from unpatch.detector.detector_file import open_session, run_session
from unpatch.models.compute import to_tensor, weights_fingerprint
from unpatch.training import bank, fitting
from unpatch.training.denoiser import train_denoiser
from unpatch.training.localiser import Localiser
from unpatch.training.materials import gather, validation_scenes
from unpatch.training.packaging import load_localiser
from unpatch.training.photos import load_photos
from unpatch.training.scenes import make_scene

CPU = torch.device("cpu")
PHOTOS = [crop(number) for number in range(8)]
MATERIALS = gather(PHOTOS, [PATCH] * 20, [], 0, "training")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(bank, "BATCH", 2)
    monkeypatch.setattr(fitting, "BATCH", 4)


@pytest.mark.parametrize("model", ["default", "fast"])
def test_a_detector_loads_back_into_torch_with_the_same_logits(model):
    picture = patched(crop(0)).picture
    expected = run_session(open_session(Scanner("fast").path, 1), picture[None])
    assert np.allclose(load_localiser(model)(to_tensor([picture])).detach(), expected, atol=2e-3)


def test_only_patched_scenes_have_a_mask():
    for number in range(200):
        scene = make_scene(MATERIALS, 128, number % 2 == 1, np.random.default_rng(number))
        assert (scene.picture.shape, scene.mask.any()) == ((128, 128, 3), number % 2 == 1)


def test_photos_split_by_content(tmp_path):
    paths = [*photo_folder(tmp_path / "a", 8).iterdir(), *photo_folder(tmp_path / "b", 8).iterdir()]
    photos = load_photos(paths)
    assert (len(photos.training), len(photos.validation)) == (6, 2)
    with pytest.raises(UnpatchError, match="at least 8"):
        load_photos(paths[:7])


@pytest.mark.usefixtures("small_batches")
def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path, monkeypatch):
    for name, value in (("ROUND", 3), ("SAVE_EVERY", 2), ("EVASIVE_BATCHES", 0)):
        monkeypatch.setattr(fitting, name, value)
    scenes, steps_run = validation_scenes(MATERIALS, 0), []

    def fit(name, stop=None):
        def progress(stage, done, total):
            steps_run.append(done)
            if done == stop:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        fitted = fitting.fit_localiser(Localiser(False), MATERIALS, scenes, 6, 0, tmp_path / name, CPU, progress)
        return weights_fingerprint(fitted.localiser), fitted.history

    with pytest.raises(KeyboardInterrupt):
        fit("resumed", stop=5)
    assert fit("resumed") == fit("straight")
    assert steps_run[:7] == [1, 2, 3, 4, 5, 5, 6]


@pytest.mark.usefixtures("small_batches")
def test_train_makes_working_detectors_from_the_shipped_one(tmp_path):
    photos, out = photo_folder(tmp_path / "photos", 12), tmp_path / "mine.onnx"
    call = (
        "train",
        photos,
        "--out",
        out,
        "--patches",
        patch_folder(tmp_path / "own"),
        "--start-from",
        "default",
        "--bank",
        1,
    )
    assert run(*call, "--steps", 2, "--windows", 16).exit_code == 0
    full, fast = Scanner(out), Scanner(tmp_path / "mine-fast.onnx")
    assert (full.info.second_look is None, fast.info.second_look is None) == (False, True)
    assert all(scanner.scan(patched().picture).patched for scanner in (full, fast))
    assert weights_fingerprint(load_localiser(out)) != weights_fingerprint(load_localiser())
    with (tmp_path / "mine.work/photos.csv").open() as listing:
        assert sorted(row["split"] for row in csv.DictReader(listing)) == ["training"] * 9 + ["validation"] * 3
    assert "other settings (steps)" in run(*call, "--steps", 3, "--windows", 16).stderr


def test_a_short_run_of_the_denoiser_already_reduces_noise(tmp_path):
    train_denoiser(photo_folder(tmp_path / "photos", 8), tmp_path / "d.onnx", steps=250)
    noisy = (crop(20) + np.random.default_rng(0).normal(0, 40, (224, 224, 3))).clip(0, 255).astype(np.uint8)
    [denoised] = run_session(open_session(tmp_path / "d.onnx", 1), noisy[None])
    assert (denoised.astype(int) - crop(20)).std() < 0.9 * (noisy.astype(int) - crop(20)).std()
