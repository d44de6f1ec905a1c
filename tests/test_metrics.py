import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest
from sklearn.metrics import roc_auc_score

from unpatch import UnpatchError
from unpatch.metrics import auroc, bootstrap, conformal_threshold, rate, recall_at
from unpatch.parallel import ordered_map

scores = st.lists(st.integers(0, 9), min_size=1, max_size=30)


@given(scores, scores)
def test_auroc_equals_scikit_learns(clean, patched):
    assert auroc(clean, patched) == pytest.approx(roc_auc_score([0] * len(clean) + [1] * len(patched), clean + patched))


@given(st.lists(st.booleans(), min_size=1, max_size=200))
def test_rates_have_wilsons_interval(outcomes):
    found, expected = rate(outcomes), binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-6)


def test_bootstrap_keeps_a_photos_pictures_together():
    photos = np.random.default_rng(0).random(100)
    once, tenfold = bootstrap(np.mean, photos), bootstrap(np.mean, np.repeat(photos[:, None], 10, 1))
    assert tenfold.high - tenfold.low == pytest.approx(once.high - once.low)
    assert once.high - once.low == pytest.approx(2 * 1.96 * photos.std() / 10 + 1 / 100, rel=0.1)


@pytest.mark.parametrize("truth", [0.5, 0.7, 0.9])
def test_a_bootstrap_interval_from_five_photos_covers_the_truth(truth):
    intervals = [bootstrap(np.mean, np.arange(5) < right) for right in range(6)]
    assert intervals[5].low == pytest.approx(0.478, abs=0.01)
    assert (
        sum(binom.pmf(right, 5, truth) for right, each in enumerate(intervals) if each.low <= truth <= each.high) > 0.95
    )


def test_recall_is_taken_at_the_allowed_false_alarms():
    assert recall_at(np.arange(200), [197, 197.5, 500, 0], 0.01) == 0.5


@given(st.integers(19, 150), st.sampled_from([0.05, 0.1, 0.33]))
def test_the_conformal_guarantee_holds_for_whichever_photo_is_the_fresh_one(count, wanted):
    photos = np.arange(count + 1)
    alarms = np.mean([fresh > conformal_threshold(np.delete(photos, fresh), wanted) for fresh in photos])
    assert wanted - 1 / (count + 1) < alarms <= wanted + 1e-12


def test_too_few_photos_says_how_many_are_needed():
    with pytest.raises(UnpatchError, match="at least 199"):
        conformal_threshold(np.arange(198), 0.005)


def test_ordered_map_reads_little_ahead_and_gives_results_before_an_error():
    taken = []

    def items():
        for number in range(50):
            taken.append(number)
            yield number
        raise KeyError

    results = ordered_map(str, items(), 2)
    assert next(results) == "0"
    assert len(taken) < 10
    assert [next(results) for _ in range(49)] == list(map(str, range(1, 50)))
    with pytest.raises(KeyError):
        next(results)
