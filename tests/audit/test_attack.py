import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import PATCH, crop, photo_folder, run

from unpatch import UnpatchError
from unpatch.attack.optimiser import roughness
from unpatch.attack.pasting import paste_differentiably
from unpatch.attack.printable import Recipe, Victim, attack, make_patch, unprintability
from unpatch.audit import adaptive_attack
from unpatch.media import resize
from unpatch.models.compute import to_pictures, to_tensor
from unpatch.models.object_detectors import Detections, ObjectDetector
from unpatch.threats import Placement, load_patches, paper_placement, paste


class Blueness(torch.nn.Module):
    """Class 1 wins where some window is very much bluer than it is green."""

    def forward(self, pixels):
        blue = torch.nn.functional.avg_pool2d(pixels[:, 2] - pixels[:, 1], 16, 8).flatten(1).mul(30).logsumexp(1)
        return torch.stack([torch.full_like(blue, 16), blue], 1)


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


@pytest.mark.parametrize("target", [1, None])
def test_an_attack_works_on_photos_that_it_never_saw(photos, target):
    victim = Victim(Blueness(), photos)
    assert not {photo.tobytes() for photo in victim.photos} & {photo.tobytes() for photo in victim.held_out}
    assert attack(victim, Recipe(target, steps=1)).success.value == 0
    assert attack(victim, Recipe(target, steps=25)).success.value == 1


def test_a_patch_hides_objects_from_a_detector(photos):
    class Blinded(ObjectDetector):
        def forward(self, pixels):
            return self.network(pixels).softmax(1)[:, :1].pow(0.05)

        def detect(self, picture):
            return Detections(
                np.zeros((1, 4)), self.network(to_tensor([picture])).softmax(1)[:, 0].numpy(), np.zeros(1)
            )

    assert (
        attack(
            Victim(Blinded("d", Blueness(), {0: "thing"}), photos), Recipe(steps=25, smoothness=0, printability=0)
        ).success.value
        == 1
    )


def test_the_penalties_smooth_the_patch_and_keep_it_printable(photos):
    victim = Victim(Blueness(), photos)
    free, smooth, printable = (
        to_tensor([make_patch(victim, Recipe(1, steps=25, smoothness=s, printability=p)).rgba[..., :3]])
        for s, p in ((0, 0), (100, 0), (0, 300))
    )
    assert roughness(smooth) < roughness(free)
    assert unprintability(printable) < unprintability(free) / 2


def test_an_attacker_who_knows_the_detector_lowers_its_score(photos, scanner):
    victim = Victim("resnet18", photos)
    naive, knowing = adaptive_attack(victim, Recipe("banana", steps=40, batch=2), [0, 10], scanner)
    assert naive.detected.value == 1
    assert knowing.detected.value < 1


def test_the_command_writes_a_folder_that_patches_takes(photos, tmp_path):
    call = ("attack", "resnet18", "--images", photos, "--steps", 2, "--batch", 2, "--size", 32, "--out", tmp_path)
    assert run(*call, "--target", "unicorn").exit_code == 2
    assert run(*call, "--target", "toaster").exit_code == 0
    [patch] = load_patches(tmp_path)
    assert (patch.rgba.shape, patch.target) == ((32, 32, 4), 859)


def test_a_model_without_gradients_is_refused(photos):
    with pytest.raises(UnpatchError, match="no gradients"):
        attack(Victim(lambda pixels: np.zeros((len(pixels), 2)), photos), Recipe(steps=1))
