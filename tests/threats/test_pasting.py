import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import PATCH, crop, photo

from unpatch import UnpatchError
from unpatch.threats import Placement, paper_placement, paste, paste_all, photograph, print_patch, random_placement

seeds = st.integers(0, 10**6)
SQUARE = np.random.default_rng(0).integers(256, size=(50, 50, 3), dtype=np.uint8)


def test_an_unscaled_patch_lands_pixel_for_pixel():
    result, expected = paste(photo(), SQUARE, Placement.in_box((10, 20, 60, 70))), photo().copy()
    expected[20:70, 10:60] = SQUARE
    assert np.array_equal(result.picture, expected)
    assert result.mask[20:70, 10:60].sum() == result.mask.sum() == 2500


def test_angles_turn_anticlockwise():
    result = paste(photo(), SQUARE, Placement.at((25, 25), 50, 90, smooth=False))
    assert np.array_equal(result.picture[:50, :50], np.rot90(SQUARE))


@given(seeds, st.integers(60, 700), st.integers(60, 700))
def test_the_mask_is_the_placements_area_inside_its_region(seed, width, height):
    picture, region = np.zeros((height + 9, width + 7, 3), np.uint8), (7, 9, width + 7, height + 9)
    placement = random_placement(picture.shape, (30, 50), seed, share=(0.4, 0.6), tilt=0.2, region=region)
    result = paste(picture, np.full((30, 50, 3), 255, np.uint8), placement)
    assert result.mask.sum() == pytest.approx(cv2.contourArea(np.float32(placement.corners)), rel=0.1)
    assert np.array_equal(result.mask, result.picture[..., 0] > 127)
    assert not result.mask[:9].any()
    assert not result.mask[:, :7].any()


def test_alpha_gives_the_shape_and_hides_its_colours():
    disc = np.full((50, 50, 4), (255, 0, 0, 0), np.uint8)
    cv2.circle(disc, (25, 25), 20, (0, 255, 0, 255), cv2.FILLED)
    result = paste(np.zeros((200, 200, 3), np.uint8), disc, Placement.at((100, 100), 100, 17))
    assert result.mask.sum() == pytest.approx(np.pi * 40**2, rel=0.05)
    assert not result.picture[..., 0].any()


def test_several_patches_may_hang_over_the_edge():
    boxes = [(-25, 0, 25, 50), (100, 100, 150, 150), (900, 900, 950, 950)]
    assert paste_all(photo(), [(SQUARE, Placement.in_box(box)) for box in boxes]).mask.sum() == 1250 + 2500


def test_the_papers_placement_spans_its_ranges():
    corners = np.array([paper_placement((224, 224), (50, 50), seed).corners for seed in range(500)])
    top = corners[:, 1] - corners[:, 0]
    assert np.allclose(np.hypot(*top.T), 50)
    assert 22 < np.abs(np.degrees(np.arctan2(top[:, 1], top[:, 0]))).max() <= 22.5
    assert np.abs(corners.mean(1) - 112).max() == pytest.approx(68)


@given(seeds)
def test_printing_is_seeded_and_dulls_the_patch(seed):
    printed = print_patch(SQUARE, seed)
    assert np.array_equal(printed, print_patch(SQUARE, seed))
    assert printed[15:35, 15:35, :3].std() < SQUARE.std()
    assert np.array_equal(photograph(crop(0), seed), photograph(crop(0), seed))


def test_bad_placements_and_patches_are_refused():
    with pytest.raises(UnpatchError, match="convex"):
        Placement(((0, 0), (9, 9), (9, 0), (0, 9)))
    with pytest.raises(UnpatchError, match="uint8"):
        paste(photo(), PATCH / 255, Placement.at((9, 9), 9))
