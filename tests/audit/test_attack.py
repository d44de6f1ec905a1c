from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import PATCH, crop, patched, photo, photo_folder, run

from unpatch import Box, UnpatchError
from unpatch.attack import blinding
from unpatch.attack.objectives import HideClass, ReachClass
from unpatch.attack.optimiser import roughness
from unpatch.attack.pasting import paste_differentiably
from unpatch.attack.printable import Recipe, attack, checked_objective, make_patch, unprintability
from unpatch.attack.printing import print_differentiably
from unpatch.audit import Preprocessing, Victim, adaptive_attack
from unpatch.audit.evading import Evasion
from unpatch.defences import Defence, load_defence
from unpatch.detector.windows import window
from unpatch.media import resize, write_png
from unpatch.metrics import Estimate
from unpatch.models.compute import to_pictures, to_tensor
from unpatch.models.loading import load_model
from unpatch.models.object_detectors import Detections, ObjectDetector
from unpatch.threats import Placement, load_patches, paper_placement, paste, print_patch
from unpatch.training.packaging import load_verifier


class Blueness(torch.nn.Module):
    """Class 1 wins where some window is very much bluer than it is green."""

    def __init__(self, bar=16):
        super().__init__()
        self.bar = bar

    def forward(self, pixels):
        blue = torch.nn.functional.avg_pool2d(pixels[:, 2] - pixels[:, 1], 16, 8).flatten(1).mul(30).logsumexp(1)
        return torch.stack([torch.full_like(blue, self.bar), blue], 1)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return photo_folder(tmp_path_factory.mktemp("photos"), 20)


@given(st.integers(0, 10**6), st.booleans())
def test_the_differentiable_paste_matches_the_plain_one(seed, smooth):
    patch = resize(PATCH, 50, 40)
    placement = (
        Placement.at((100, 90), (55, 44), seed).tilted(0.1, seed)
        if smooth
        else paper_placement((224, 224), (40, 50), seed)
    )
    [result] = to_pictures(paste_differentiably(to_tensor([crop(0)]), to_tensor([patch]), [placement]))
    assert (np.abs(result.astype(int) - paste(crop(0), patch, placement).picture) > 8).sum() < 40


def test_a_tilted_patch_whose_horizon_crosses_the_picture_stays_in_its_place():
    placement = Placement(((7.5, 8.5), (9.5, 8.5), (10.5, 12.5), (6.5, 12.5)))  # Its sides meet on the row 4.
    pasted = paste_differentiably(torch.zeros(1, 3, 16, 16), torch.ones(1, 3, 4, 4), [placement])
    assert (pasted[0, 0, 10, 8], pasted[..., :7, :].abs().sum()) == (1, 0)


def test_several_patches_go_on_the_pictures_that_own_them():
    boxes = [(0, 0, 8, 8), (4, 4, 12, 12), (8, 8, 16, 16)]
    patch = torch.full((1, 3, 8, 8), 0.5)
    pasted = paste_differentiably(torch.ones(3, 3, 16, 16), patch, list(map(Placement.in_box, boxes)), owners=[0, 0, 2])
    assert (pasted[:, 0] < 0.9).sum((1, 2)).tolist() == [2 * 64 - 16, 0, 64]
    assert pasted.min() == pytest.approx(0.5)


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (255, 0, 0), (30, 120, 200)])
def test_the_differentiable_print_has_the_colours_of_the_plain_one(colour):
    patch = np.full((32, 32, 3), colour, np.uint8)
    plain = np.array([print_patch(patch, seed)[16, 16, :3] for seed in range(400)]) / 255
    prints = print_differentiably(to_tensor([patch]), [Placement.at((0, 0), 32)] * 400, np.random.default_rng(0))
    quartiles = partial(np.quantile, q=(0.25, 0.5, 0.75), axis=0)
    assert quartiles(prints[:, :, 16, 16].numpy()) == pytest.approx(quartiles(plain), abs=0.04)


def test_a_gradient_that_is_not_a_number_stops_the_attack(photos):
    victim = Victim(Blueness(), photos)
    with pytest.raises(UnpatchError, match="not a number"):
        make_patch(ReachClass(victim, 1), Recipe(1, steps=2), lambda step, pictures: (pictures - 2).sqrt().sum())


@pytest.mark.parametrize("target", [1, None])
def test_an_attack_works_on_photos_that_it_never_saw(photos, target):
    victim = Victim(Blueness(), photos)
    assert not {photo.tobytes() for photo in victim.photos} & {photo.tobytes() for photo in victim.held_out}
    assert attack(victim, Recipe(target, steps=1)).success.value == 0
    assert attack(victim, Recipe(target, steps=25)).success.value == 1


@pytest.mark.parametrize("successes", [(0.1, 0.7, 0.3), (0.2, 0.1, 0.9)])
def test_of_several_starts_the_best_counts(photos, monkeypatch, successes):
    victim = Victim(Blueness(), photos)
    best = attack(victim, Recipe(1, steps=2, seed=int(np.argmax(successes)))).patch
    estimates = (Estimate(value, 0, 1, 4) for value in successes)
    monkeypatch.setattr(ReachClass, "success", lambda *_: next(estimates))
    result = attack(victim, Recipe(1, steps=2), restarts=3)
    assert result.success.value == max(successes)
    assert (result.patch.rgba == best.rgba).all()


class Blinded(ObjectDetector):
    """Sees a thing in the top left quarter, unless something there is very blue."""

    def forward(self, pixels, kind=None):
        return self.network(pixels[..., : self.reach, : self.reach]).softmax(1)[:, :1].pow(0.05)

    def detect(self, picture):
        scores = self.network(to_tensor([picture])[..., : self.reach, : self.reach]).softmax(1)[:, 0].numpy()
        return Detections(np.array([[0.0, 0, 110, 110]]), scores, np.zeros(1))


@pytest.mark.parametrize(("target", "reach"), [(None, 320), ("Thing", 110)])
def test_a_patch_hides_objects_from_anywhere_or_from_on_top_of_them(photos, target, reach):
    detector = Blinded("d", Blueness(10), {0: "thing"})
    detector.reach = reach
    victim = Victim(detector, photos)
    assert attack(victim, Recipe(target, steps=1)).success.value == 0
    assert attack(victim, Recipe(target, steps=25, smoothness=0, printability=0)).success.value >= 0.75
    with pytest.raises(UnpatchError, match="no class 'dog'"):
        attack(victim, Recipe("dog"))


def test_a_box_in_another_place_does_not_make_up_for_a_hidden_object(photos):
    class Displaced(Blinded):
        def detect(self, picture):
            corner = 0.0 if picture.any() else 200.0
            return Detections(np.array([[corner, corner, corner + 50, corner + 50]]), np.ones(1), np.zeros(1))

    victim = Victim(Displaced("d", Blueness(), {0: "thing"}), photos)
    objective = HideClass(victim, 0)
    assert objective.success(victim.held_out).value == 0
    assert objective.success([np.zeros_like(each) for each in victim.held_out]).value == 1


def test_a_token_blinds_detr_and_a_patch_learns_to_make_it(tmp_path, monkeypatch):
    monkeypatch.setattr(blinding, "TOKEN_STEPS", 12)
    monkeypatch.setattr(blinding, "TOKEN_BATCH", 1)
    for name in "ab":
        write_png(tmp_path / f"{name}.png", photo("astronaut"))
    victim = Victim(load_model("detr", Preprocessing.square(192)), tmp_path)
    objective = checked_objective(victim, Recipe("person"))
    scenes = [objective._a_photo_with_the_class(np.random.default_rng(0))]
    without, blinded = (objective.log_odds_with(weight * objective.token, scenes) for weight in (0, 1))
    assert blinded < 0 < without
    patch = to_tensor([make_patch(objective, Recipe("person", steps=16, batch=2)).rgba[..., :3]])
    step = objective.step(50, 8, np.random.default_rng(1))
    assert step.loss(step.render(patch)) < step.loss(step.render(torch.full_like(patch, 0.5))) - 1
    [result] = adaptive_attack(victim, Recipe("person", steps=1, batch=1), [0], defence=load_defence("guard"))
    assert result.defence == "guard"


def test_the_penalties_smooth_the_patch_and_keep_it_printable(photos):
    victim = Victim(Blueness(), photos)
    free, smooth, printable = (
        to_tensor([make_patch(ReachClass(victim, 1), Recipe(1, steps=25, smoothness=s, printability=p)).rgba[..., :3]])
        for s, p in ((0, 0), (100, 0), (0, 300))
    )
    assert roughness(smooth) < roughness(free)
    assert unprintability(printable) < unprintability(free) / 2


def test_an_attacker_who_knows_the_detector_lowers_its_score(photos, scanner):
    victim = Victim("resnet18", photos)
    naive, knowing = adaptive_attack(victim, Recipe("banana", steps=25, batch=2), [0, 10], scanner)
    assert naive.detected.value == 1
    assert knowing.detected.value < 1


def test_the_verifier_in_torch_agrees_with_the_one_that_ships_and_gives_gradients(scanner):
    verifier = load_verifier(scanner)
    for picture in (crop(1), patched(crop(1)).picture):
        pixels = window(picture, Box(55, 35, 135, 115), scanner.info.verifier.side)
        shipped = scanner.graph(pixels[None], verify=np.array(True), extent=np.full((1, 1), 80, np.float32)).item()
        assert np.sign(verifier(to_tensor([pixels]), 80).item()) == np.sign(shipped)
    pictures = to_tensor([picture]).requires_grad_()
    evasion = Evasion(scanner, torch.device("cpu"))
    [gradient] = torch.autograd.grad(before := evasion.passed_by_verifier(pictures), pictures)
    assert evasion.passed_by_verifier(pictures - 0.01 * gradient.sign()) < before


def test_the_gradient_passes_straight_through_a_defence_that_has_none(photos):
    def darker(picture):
        return picture // 8 * 7

    class RedForBlue(Defence):
        def purify(self, picture):
            return np.ascontiguousarray(picture[..., ::-1])

        def differentiable(self, pixels, rng):
            return pixels.flip(1)

    victim, recipe = Victim(Blueness(), photos), Recipe(1, steps=25)
    for defence in (load_defence(darker), RedForBlue()):
        [result] = adaptive_attack(victim, recipe, defence=defence)
        assert (result.success_after_cleaning.value, result.detected) == (1, None)
    pixels = to_tensor([crop(0)]).requires_grad_()
    seen = load_defence(darker).differentiable(pixels, None)
    assert np.array_equal(to_pictures(seen.detach())[0], darker(crop(0)))
    assert (torch.autograd.grad(seen.sum(), pixels)[0] == 1).all()


def test_the_command_attacks_each_defence(photos, tmp_path):
    call = ("attack", "resnet18", "--images", photos, "--steps", 2, "--batch", 1, "--target", "toaster", "--evade", 1)
    assert run(*call, "--defence", "guard", "--defence", "jpeg:50", "--out", tmp_path).exit_code == 0
    assert [patch.name for patch in load_patches(tmp_path)] == ["guard-evasion-1", "jpeg-50-evasion-0"]


def test_the_command_writes_a_folder_that_patches_takes(photos, tmp_path):
    call = ("attack", "resnet18", "--images", photos, "--steps", 2, "--batch", 2, "--size", 32, "--out", tmp_path)
    assert run(*call, "--target", "unicorn").exit_code == 2
    assert run(*call, "--target", "toaster").exit_code == 0
    [patch] = load_patches(tmp_path)
    assert (patch.rgba.shape, patch.target) == ((32, 32, 4), 859)


@pytest.mark.parametrize(
    "step", [lambda x: (x * 255).round() / 255, lambda x: x.detach(), lambda x: torch.tensor(x.detach().numpy())]
)
def test_a_model_with_a_step_that_has_no_gradient_is_refused(photos, step):
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 2))
    with pytest.raises(UnpatchError, match="no gradients"):
        attack(Victim(lambda pixels: network(step(pixels)), photos), Recipe(steps=1))
