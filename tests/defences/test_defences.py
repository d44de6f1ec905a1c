from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import crop, patched

from unpatch import Scanner, UnpatchError
from unpatch.defences import load_defence
from unpatch.integrations.torch import Guard, PatchFoundError
from unpatch.models.compute import to_tensor

PATCHED = patched(crop(1))


def test_local_gradient_smoothing_darkens_a_patch_and_spares_a_smooth_scene():
    scene = np.tile(np.linspace(90, 160, 224).astype(np.uint8)[:, None], (224, 1, 3))
    image = patched(scene)
    smoothed = load_defence("lgs").purify(image.picture)
    assert smoothed[image.mask].mean() < 0.75 * image.picture[image.mask].mean()
    assert np.array_equal(smoothed[140:], scene[140:])


def test_a_number_sets_jpegs_quality():
    coarse, fine = (
        np.abs(load_defence(name).purify(crop(1)).astype(int) - crop(1)).mean() for name in ("jpeg:5", "jpeg:95")
    )
    assert coarse > 3 * fine > 0


@pytest.mark.parametrize(
    ("spec", "cause"), [("jpg", "unknown"), ("lgs:3", "unknown"), ("jpeg:0", "quality"), ("os:getcwd", "must return")]
)
def test_other_defences_are_refused(spec, cause):
    with pytest.raises(UnpatchError, match=cause):
        load_defence(spec)


def test_a_defence_that_returns_floats_is_not_guessed_at():
    with pytest.raises(UnpatchError, match="uint8"):
        load_defence(lambda picture: picture / 255).purify(crop(0))


class Person(torch.nn.Module):
    """Sees someone around the patch's place: always, or only while that is smooth."""

    def __init__(self, always):
        super().__init__()
        self.always = always

    def forward(self, pictures):
        is_smooth = pictures[0][:, 50:100, 70:120].diff(dim=2).abs().mean() < 0.03
        score = torch.tensor([0.95 if self.always or is_smooth else 0.1])
        return [{"boxes": torch.tensor([[40.0, 10, 150, 220]]), "scores": score, "labels": torch.tensor([1])}]


def test_a_faint_place_is_an_alarm_only_if_it_hides_a_confident_object():
    scanner = Scanner(threads=1)
    evidence = scanner.evidence(PATCHED.picture)
    scanner.info = replace(scanner.info, calibration=[evidence - 1] * 198 + [evidence + 1]).at_rate(0.005)
    batch = list(to_tensor([PATCHED.picture]))
    assert Guard(Person(False), scanner)(batch)[0]["scores"] < 0.5
    for always in (False, True):
        guard = Guard(Person(always), scanner, uncover=True)
        assert guard(batch)[0]["scores"] > 0.5
        assert guard.findings[0].patched != always
    with pytest.raises(PatchFoundError):
        Guard(Person(False), scanner, refuse=True, uncover=True)(batch)
