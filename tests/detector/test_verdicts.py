"""Each place is judged alike, whatever else the picture holds."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import NAMES, PATCH, crop, patched, photo

from unpatch.detector import verdicts
from unpatch.detector.detector_file import VerifierRule
from unpatch.detector.proposals import EvidenceMap, EvidenceMaps
from unpatch.media import resize
from unpatch.threats import Placement, paste, paste_all

RULE = VerifierRule(side=16, reject_below=-5, accept_above=6, weight=1, limit=8)


def judged(scanner, peaks, opinion, coarser=()):
    """The verdict on a 224 px map that has a 3 x 3 plateau at each (row, column, logit), and how many looks it took."""
    logits = np.full((28, 28), -12, np.float32)
    for row, column, logit in peaks:
        logits[row - 1 : row + 2, column - 1 : column + 2] = logit
    looks = []

    def verifier(windows, **_):
        looks.append(windows)
        return np.full((1, 1, 1), opinion, np.float32)

    verifier.inputs = {}
    suspicion = EvidenceMaps([EvidenceMap(logits, cv2.blur(logits, (3, 3)), (8, 8), (224, 224)), *coarser], crop(0))
    verdict = verdicts.judge(crop(0), suspicion, replace(scanner.info, threshold=2, verifier=RULE), verifier)
    return verdict, len(looks)


@pytest.mark.parametrize("column", [9, 20], ids=["beside it", "far from it"])
def test_a_faint_place_gets_the_same_score_with_a_blatant_one_in_view(scanner, column):
    alone, _ = judged(scanner, [(5, column, -3)], opinion=7)
    together, _ = judged(scanner, [(5, 5, 12), (5, column, -3)], opinion=7)
    assert together.regions[1] == alone.regions[0]


def test_a_broad_blob_at_a_coarser_scale_does_not_swallow_a_peak(scanner):
    blob = np.full((11, 11), 1, np.float32)
    alone, _ = judged(scanner, [(9, 9, 7)], opinion=-8)
    together, _ = judged(scanner, [(9, 9, 7)], opinion=-8, coarser=[EvidenceMap(blob, blob, (20.4, 20.4), (224, 224))])
    assert together.regions == alone.regions != ()


GRID = [(row, column, 3) for row in range(2, 28, 6) for column in range(2, 28, 6)]


@pytest.mark.parametrize(("opinion", "flagged"), [(-8, 0), (8, 12)])
def test_the_twelfth_place_is_checked_as_the_first_is(scanner, opinion, flagged):
    verdict, _ = judged(scanner, GRID[:12], opinion)
    assert (len(verdict.regions), verdict.unverified) == (flagged, 0)


def test_places_past_the_bound_on_work_are_flagged_and_counted(scanner, monkeypatch):
    monkeypatch.setattr(verdicts, "VERIFICATIONS_PER_AREA", 20)
    verdict, looks = judged(scanner, GRID, opinion=-8)
    assert (looks, len(verdict.regions), verdict.unverified) == (20, 5, 5)


def test_the_record_says_when_the_bound_was_hit(scanner, monkeypatch):
    monkeypatch.setattr(verdicts, "VERIFICATIONS_PER_AREA", 0)
    monkeypatch.setattr(
        scanner, "info", replace(scanner.info, verifier=replace(scanner.info.verifier, accept_above=99))
    )
    finding = scanner.scan(patched().picture)
    assert finding.to_dict()["unverified"] == len(finding.regions) > 0


@given(
    name=st.sampled_from(NAMES),
    places=st.lists(
        st.tuples(st.floats(0, 1), st.floats(0, 1), st.integers(50, 130), st.integers(-45, 45)), max_size=14
    ),
)
def test_any_number_of_blatant_patches_lie_under_the_mask_and_are_gone_after_cleaning(scanner, name, places):
    scene = resize(photo(name), 800, 450)
    placements = [Placement.at((40 + 720 * x, 40 + 370 * y), side, angle) for x, y, side, angle in places]
    picture = paste_all(scene, [(PATCH, placement) for placement in placements]).picture
    finding = scanner.scan(picture)
    masks = [paste(scene, PATCH, placement).mask for placement in placements]
    for mask in masks:
        near = cv2.dilate(mask.view(np.uint8), np.ones((33, 33), np.uint8)) > 0
        in_a_pile = sum((other & near).any() for other in masks) > 1
        assert finding.mask[mask].mean() > (0.6 if in_a_pile else 0.85)
    assert not scanner.scan(scanner.clean(picture, finding)).patched


@pytest.mark.parametrize("side", [45, 90])
def test_a_patch_tiled_over_a_large_area_is_masked_whole(scanner, side):
    picture = resize(photo(), 1280, 720).copy()
    picture[90:630, 190:1090] = np.tile(resize(PATCH, side, side), (540 // side, 900 // side, 1))
    finding = scanner.scan(picture)
    assert finding.mask[90:630, 190:1090].mean() > 0.95
    assert not scanner.scan(scanner.clean(picture, finding)).patched


@pytest.mark.parametrize("upright", [False, True])
def test_a_patch_on_a_very_long_strip_scores_no_lower_than_on_a_short_one(scanner, upright):
    piece = resize(photo("cat"), 400, 200)
    faint = cv2.addWeighted(patched(piece, (180, 70, 230, 120)).picture, 0.8, piece, 0.2, 0)
    short, strip = faint, np.hstack([piece] * 30 + [faint] + [piece] * 19)
    findings = scanner.scan_batch([cv2.transpose(each) if upright else each for each in (short, strip)])
    assert [finding.patched for finding in findings] == [True, True]
    assert findings[1].score > findings[0].score - 0.01
