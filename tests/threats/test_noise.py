import numpy as np
import pytest
from samples import photo
from scipy import stats

from unpatch import UnpatchError
from unpatch.threats import NOISES, add_noise

LEVELS = np.arange(255)


def distance(kind, severity, grey, expected_cdf):
    """Kolmogorov's, over 270,000 values: chance alone gives about 0.002."""
    noisy = add_noise(np.full((300, 300, 3), grey, np.uint8), kind, severity, seed=severity)
    return np.abs(np.bincount(noisy.ravel(), minlength=256).cumsum()[:255] / noisy.size - expected_cdf).max()


@pytest.mark.parametrize("grey", [0, 40, 128, 250])
@pytest.mark.parametrize("level", range(5))
def test_noise_follows_imagenet_cs_distributions(level, grey):
    sigma, photons = (0.08, 0.12, 0.18, 0.26, 0.38)[level], (60, 25, 12, 5, 3)[level]
    share = (0.03, 0.06, 0.09, 0.17, 0.27)[level]
    counts = np.searchsorted((np.arange(photons + 1) / photons * 255).round(), LEVELS, "right") - 1
    assert distance("gaussian", level + 1, grey, stats.norm.cdf(LEVELS + 0.5, grey, sigma * 255)) < 0.004
    assert distance("shot", level + 1, grey, stats.poisson.cdf(counts, grey / 255 * photons)) < 0.004
    assert distance("impulse", level + 1, grey, share / 2 + (1 - share) * (grey <= LEVELS)) < 0.004


@pytest.mark.parametrize("kind", NOISES)
def test_noise_is_seeded_and_independent_between_channels(kind):
    assert np.array_equal(add_noise(photo(), kind, seed=1), add_noise(photo(), kind, seed=1))
    assert not np.array_equal(add_noise(photo(), kind, seed=1), add_noise(photo(), kind, seed=2))
    channels = add_noise(np.full((201, 199, 3), 128, np.uint8), kind).reshape(-1, 3)
    assert np.abs(np.corrcoef(channels.T) - np.eye(3)).max() < 0.02


@pytest.mark.parametrize(("kind", "severity"), [("fog", 1), ("shot", 0), ("shot", 6), ("shot", 1.5)])
def test_unknown_noise_is_refused(kind, severity):
    with pytest.raises(UnpatchError):
        add_noise(photo(), kind, severity)
