"""The two certificates, checked by brute force on toy models."""

from itertools import product

import numpy as np
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import crop, patched

from unpatch import Box
from unpatch.defences import PatchCleanser
from unpatch.defences.mask_search import LEVELS, plausible, search_masks
from unpatch.defences.masks import Mask, MaskedModel, blended_in, visible_under
from unpatch.integrations.torch import Guard
from unpatch.models.compute import to_tensor
from unpatch.models.loading import load_model
from unpatch.models.preprocessing import Preprocessing

SIDE, SIZE = 8, 2


def toy(seed):
    """Three classes. It leans towards the picture's mean colour, and a pixel at black or white can outweigh that."""
    weights = torch.randn(SIDE * SIDE, 3, generator=torch.Generator().manual_seed(seed))
    return lambda pixels: 60 * pixels.mean((2, 3)) + 30 * ((2 * pixels[:, 0].flatten(1) - 1) ** 5) @ weights


def a_picture(seed):
    return (
        np.random.default_rng(seed)
        .normal((128, 128, 128 + 4 * seed), 12, (SIDE, SIDE, 3))
        .clip(0, 255)
        .astype(np.uint8)
    )


def every_attack(picture):
    """Each place, with each black and white patch."""
    for top, left, bits in product(range(SIDE - SIZE + 1), range(SIDE - SIZE + 1), product((0, 255), repeat=SIZE**2)):
        attacked = picture.copy()
        attacked[top : top + SIZE, left : left + SIZE] = np.reshape(bits, (SIZE, SIZE, 1))
        yield left, top, attacked


def hides(box, left, top, size=SIZE):
    return box[0] <= left and box[1] <= top and left + size <= box[2] and top + size <= box[3]


@given(st.integers(40, 300), st.integers(40, 300), st.integers(1, 20), st.floats(0, 1), st.floats(0, 1))
def test_some_mask_at_each_level_hides_a_patch_wherever_it_is(width, height, size, x, y):
    left, top = round(x * (width - size)), round(y * (height - size))
    mask = Mask.whole(torch.empty(3, height, width), size)
    for level in LEVELS:
        hiding = [each for each in mask.split(level.splits) if left in each.lefts and top in each.tops]
        assert [hides(each.box, left, top, size) for each in hiding] == [True]
        [mask] = hiding


def test_no_patch_chooses_an_answer_of_the_guard():
    model, picture = toy(5), a_picture(5)
    clean = MaskedModel(model, to_tensor([picture])[0])
    masks, views = [Mask.whole(clean.pixels, SIZE)], []
    for level in LEVELS:
        masks = [part for mask in masks for part in mask.split(level.splits)]
        views += [(mask.box, level, clean.scores([(mask.box,)])[0]) for mask in masks]
    fooled = certified = 0
    for left, top, attacked in every_attack(picture):
        pixels = to_tensor([attacked])
        answer = search_masks(MaskedModel(model, pixels[0]), SIZE)
        hiding = [(level, scores) for box, level, scores in views if hides(box, left, top)]
        best = {int(scores.argmax()) for _, scores in hiding}
        assert not answer.certified or int(answer.scores.argmax()) in best
        if answer.scores.equal(model(pixels)[0]):
            assert any(plausible(scores, level)[answer.scores.argmax()] for level, scores in hiding)
        fooled += int(model(pixels).argmax()) not in best
        certified += answer.certified
    assert min(fooled, certified) > 50


@given(st.integers(0, 10**6), st.integers(9, 70), st.integers(9, 70))
def test_a_mask_is_filled_from_around_it_and_never_from_under_it(seed, width, height):
    pixels, other = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(seed))
    visible = visible_under([(Box(seed % 5, 3, width - seed % 2, 8),)], pixels)
    assert blended_in(pixels, visible).equal(blended_in(pixels.where(visible[0], other), visible))
    assert torch.allclose(blended_in(torch.where(visible[0], 0.7, other), visible), torch.tensor(0.7))


def test_a_class_is_plausible_when_it_is_the_best_or_well_above_chance():
    chances = torch.tensor([0.6, 0.2, 0.1] + [0.1 / 7] * 7)
    for scores in (chances, chances.log() + 3):
        assert [plausible(scores, level).nonzero().flatten().tolist() for level in LEVELS[::2]] == [[0], [0, 1]]


def test_no_patch_changes_an_answer_that_patchcleanser_certifies():
    model, defence = load_model(toy(9), Preprocessing((SIDE, SIDE))), PatchCleanser(SIZE)
    assert not defence.classify(a_picture(0), model, certify=True).certified
    clean = defence.classify(a_picture(9), model, certify=True)
    attacks = [attacked for *_, attacked in every_attack(a_picture(9))]
    assert clean.certified
    assert {int(defence.classify(each, model).scores.argmax()) for each in attacks} == {int(clean.scores.argmax())}
    assert (model(to_tensor(attacks)).argmax(1) != clean.scores.argmax()).sum() > 50


def test_a_transformer_without_the_masked_tokens_cannot_see_what_is_under_the_mask():
    network = timm.create_model("test_vit", img_size=224).eval()
    plain, marked = (MaskedModel(network, to_tensor([each])[0]) for each in (crop(0), patched(crop(0)).picture))
    assert torch.allclose(plain.scores([()]), network(plain.pixels[None]), atol=1e-5)
    assert torch.equal(*(each.scores([(Box(60, 40, 130, 110),)]) for each in (plain, marked)))
    assert not torch.equal(*(each.scores([(Box(60, 40, 128, 110),)]) for each in (plain, marked)))


def test_the_guard_overrules_a_trigger_that_the_scanner_cannot_see(scanner):
    class Backdoored(torch.nn.Module):
        def forward(self, pixels):
            is_white = torch.nn.functional.avg_pool2d(pixels.amin(1), 20, 1).amax((1, 2)) > 0.99
            return torch.stack([torch.ones(len(pixels)), 2.0 * is_white], 1)

    triggered = crop(1).copy()
    triggered[100:130, 60:90] = 255
    batch, guard = (
        to_tensor([crop(1), triggered, patched(crop(1)).picture]),
        Guard(Backdoored(), scanner, patch_size=40),
    )
    assert Guard(Backdoored(), scanner)(batch).argmax(1).tolist() == [0, 1, 0]
    assert (guard(batch).argmax(1).tolist(), guard.certified) == ([0, 0, 0], [True, False, False])
