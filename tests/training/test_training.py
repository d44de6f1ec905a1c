import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import PATCH, crop, patch_folder, patched, photo, photo_folder, run

from unpatch import Scanner, UnpatchError
from unpatch.detector.localising import evidence_maps
from unpatch.detector.session import Graph
from unpatch.media import list_pictures, resize
from unpatch.metrics import auroc
from unpatch.models.compute import to_tensor, weights_fingerprint
from unpatch.synthesis import bank
from unpatch.synthesis.assets import Assets
from unpatch.synthesis.lookalikes import make_lookalike
from unpatch.synthesis.people import Person, find_people
from unpatch.synthesis.pictures import load_harmless, load_photos, load_real_patches, pixels_of
from unpatch.synthesis.scenes import make_scene
from unpatch.training import denoiser, fitting, pipeline
from unpatch.training.localiser import Localiser
from unpatch.training.packaging import load_localiser
from unpatch.training.recipe import Recipe, Run

CPU = torch.device("cpu")
PHOTOS = [crop(number) for number in range(8)]
SCENES = Recipe().scenes
LOOKALIKES = [make_lookalike(PHOTOS, SCENES.lookalike_kinds, np.random.default_rng(seed)) for seed in range(20)]
WEARER = Person(crop(3), np.array([(70, 60), (150, 60), (150, 170), (70, 170)], np.int32))
ASSETS = Assets(PHOTOS, [PATCH], LOOKALIKES, people=[WEARER])


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(bank, "BATCH", 2)
    monkeypatch.setattr(fitting, "BATCH", 4)


@pytest.mark.parametrize("released", [False, True])
def test_a_detector_loads_back_into_torch_with_the_same_logits(release, released):
    scanner = Scanner(release / "unpatch/weights/default.onnx" if released else None)
    picture = patched(crop(0)).picture
    [expected] = evidence_maps([picture], scanner.info.pyramid, Graph(scanner.path))
    assert np.allclose(
        load_localiser(scanner.path)(to_tensor([picture])).detach(), expected.scales[0].logits, atol=2e-3
    )


def test_only_patched_scenes_have_a_mask():
    for number in range(400):
        scene = make_scene(ASSETS, SCENES, 128, number % 2 == 1, np.random.default_rng(number))
        assert (scene.picture.shape, scene.mask.any()) == ((128, 128, 3), number % 2 == 1)


def test_a_texture_covers_the_garment_that_was_found(tmp_path):
    portrait = resize(photo("astronaut")[:, :330], 200, 310)
    [person] = find_people([crop(0), portrait], tmp_path, CPU, lambda *_: None)
    x, y, _ = person.chest
    assert (40 < x < 160, 140 < y < 290) == (True, True)
    recipe = replace(SCENES, printed=1, prints=replace(SCENES.prints, places={"garment": 1}))
    scene = make_scene(replace(ASSETS, people=[person]), recipe, 128, True, np.random.default_rng(0))
    assert 0.05 < scene.mask.mean() < 1


def test_photos_split_by_content(tmp_path):
    paths = [*photo_folder(tmp_path / "a", 8).iterdir(), *photo_folder(tmp_path / "b", 8).iterdir()]
    photos = load_photos(paths)
    assert (len(pixels_of(photos, "training")), len(pixels_of(photos, "validation"))) == (6, 2)
    with pytest.raises(UnpatchError, match="at least 8"):
        load_photos(paths[:7])


@pytest.mark.parametrize("load", [load_harmless, load_real_patches])
def test_whole_sources_are_held_out(tmp_path, load):
    for source in range(10):
        photo_folder(tmp_path / f"source{source}", 3, first=3 * source, side=32)
    entries = load(list_pictures(tmp_path))
    held_out = {entry.source for entry in entries if entry.split == "validation"}
    assert (len(held_out), len(pixels_of(entries, "validation"))) == (2, 6)


def test_a_users_few_patches_are_all_trained_on(tmp_path):
    assert {entry.split for entry in load_real_patches(list_pictures(patch_folder(tmp_path, 4)))} == {"training"}


def test_the_localiser_learns_where_a_patch_is(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "BATCH", 8)
    torch.manual_seed(0)
    recipe = Recipe(steps=80, scenes=replace(SCENES, printed=0, patches=replace(SCENES.patches, kinds={"bank": 1})))
    fitted = fitting.fit_localiser(Localiser(), ASSETS, ASSETS, Run(recipe, tmp_path, CPU, lambda *_: None))
    images = [patched(crop(number), box=(24, 112, 88, 176)) for number in range(20, 28)]
    logits = fitted.localiser(to_tensor([image.picture for image in images])).detach().numpy()
    on_patch = images[0].mask[4::8, 4::8]
    assert auroc(logits[:, ~on_patch], logits[:, on_patch]) > 0.95


@pytest.mark.usefixtures("small_batches")
def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path, monkeypatch):
    for name, value in (("ROUND", 3), ("SAVE_EVERY", 2), ("EVASIVE_BATCHES", 0)):
        monkeypatch.setattr(fitting, name, value)
    steps_run = []

    def fit(name, stop=None):
        def progress(stage, done, total):
            steps_run.append(done)
            if done == stop:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        fitted = fitting.fit_localiser(
            Localiser(False), ASSETS, ASSETS, Run(Recipe(steps=6), tmp_path / name, CPU, progress)
        )
        return weights_fingerprint(fitted.localiser), fitted.history

    with pytest.raises(KeyboardInterrupt):
        fit("resumed", stop=5)
    assert fit("resumed") == fit("straight")
    assert steps_run[:7] == [1, 2, 3, 4, 5, 5, 6]


@pytest.mark.usefixtures("small_batches")
def test_train_makes_working_detectors_from_the_shipped_one(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "find_people", lambda *_: [WEARER])  # It has a test of its own, and is slow.
    photos, out = photo_folder(tmp_path / "photos", 12), tmp_path / "mine.onnx"
    call = (
        "train",
        photos,
        "--out",
        out,
        "--patches",
        patch_folder(tmp_path / "own"),
        "--harmless",
        photo_folder(tmp_path / "harmless", 4, first=20),
        "--start-from",
        "default",
        "--bank",
        1,
    )
    assert run(*call, "--steps", 2, "--windows", 16).exit_code == 0
    full, fast = Scanner(out), Scanner(tmp_path / "mine-fast.onnx")
    assert (full.info.verifier is None, fast.info.verifier is None) == (False, True)
    assert all(scanner.scan(patched().picture).patched for scanner in (full, fast))
    assert weights_fingerprint(load_localiser(out)) != weights_fingerprint(load_localiser())
    with (tmp_path / "mine.work/pictures.csv").open() as listing:
        held_out = [row["kind"] for row in csv.DictReader(listing) if row["split"] == "validation"]
    assert held_out == ["photos"] * 3 + ["harmless"]
    assert full.info.provenance["scenes"]["printed"] == SCENES.printed
    assert "other settings (steps)" in run(*call, "--steps", 3, "--windows", 16).stderr


def test_a_short_run_of_the_denoiser_already_reduces_noise(tmp_path, monkeypatch):
    monkeypatch.setattr(
        denoiser, "NARROW", replace(denoiser.NARROW, perceptual_share=0.012)
    )  # One step for each loss network.
    photos = photo_folder(tmp_path / "photos", 8)
    assert run("train-denoiser", photos, "--out", tmp_path / "d.onnx", "--steps", 250).exit_code == 0
    noisy = (crop(20) + np.random.default_rng(0).normal(0, 40, (224, 224, 3))).clip(0, 255).astype(np.uint8)
    [noise] = Graph(tmp_path / "d.onnx")(noisy[None])
    assert (noisy - noise - crop(20)).std() < 0.7 * (noisy.astype(int) - crop(20)).std()
