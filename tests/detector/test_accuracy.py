"""The shipped detector on our own patches and photos. The floors lie a little under what it scores."""

import numpy as np
import pytest
from samples import crop

from unpatch import threats
from unpatch.metrics import iou, is_located
from unpatch.scanning.recall_check import known_patches


def pasted(number, patch):
    placement = threats.random_placement((224, 224), patch.shape, number, share=(0.22, 0.35))
    return threats.paste(crop(number), patch, placement)


def seen(condition, picture, seed):
    if condition == "noise":
        return threats.add_noise(picture, threats.NOISES[seed % 3], seed=seed)
    return threats.photograph(picture, seed) if condition == "print" else picture


@pytest.mark.parametrize(("condition", "floor"), [("plain", 28), ("noise", 26), ("print", 24)])
def test_it_finds_the_thirty_known_patches_and_leaves_their_photos_alone(scanner, condition, floor):
    found = alarms = 0
    for number, patch in enumerate(known_patches()):
        image = pasted(number, threats.print_patch(patch, number) if condition == "print" else patch)
        found += is_located(scanner.scan(seen(condition, image.picture, number)).mask, image.mask)
        alarms += scanner.scan(seen(condition, crop(number), number)).patched
    assert found >= floor
    assert alarms <= 1


def test_its_masks_are_tight(scanner):
    images = [pasted(number, patch) for number, patch in enumerate(known_patches())]
    assert np.mean([iou(scanner.scan(image.picture).mask, image.mask) for image in images]) > 0.92


def test_a_print_in_a_dim_room_scores_nearly_as_it_does_in_a_bright_one(scanner):
    found = 0
    for number, patch in enumerate(known_patches()):
        found += scanner.scan((pasted(number, patch).picture * 0.45).astype(np.uint8)).patched
    assert found >= 26
