import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from tests.kernels.gaussians import hard


@pytest.mark.parametrize("kind", ["full", "singular", "diagonal"])
def test_many_draws_have_the_right_moments_on_any_number_of_threads(kind, monkeypatch):
    g, count = hard(kind, 7), 100_003
    draws = g.sample(count, rng=1)
    white = (draws - g.mean) / np.where(g.sd > 0, g.sd, 1)
    assert_allclose(white.mean(axis=0), 0, atol=5 * count**-0.5)
    assert_allclose(white.T @ white / count, g.corr * (g.sd > 0), atol=7 * count**-0.5)
    assert np.isfinite(g.logpdf(draws)).all()
    assert len(np.unique(draws[:, 0])) == count
    monkeypatch.setenv("COVARY_THREADS", "1")
    assert_array_equal(g.sample(count, rng=1), draws)


def test_large_draws_are_normal_out_to_the_tails():
    draws = cv.Gaussian(0, sd=1).sample(8_000_000, rng=0)
    edges = np.array([-np.inf, *np.linspace(-4.5, 4.5, 181), np.inf])
    counts = np.histogram(draws, edges)[0]
    assert stats.chisquare(counts, len(draws) * np.diff(stats.norm.cdf(edges))).pvalue > 0.001
    assert abs(np.corrcoef(draws[1:] ** 2, draws[:-1] ** 2)[0, 1]) < 4 * len(draws) ** -0.5


def test_the_generator_is_numpys_sfc64():
    from covary.kernels.normals import _advance
    from covary.kernels.simd.compiler import kernel

    theirs = np.random.SFC64(0)
    state = tuple(theirs.state["state"]["state"])
    for expected in theirs.random_raw(5):
        bits, state = kernel(_advance)(tuple(map(np.uint64, state)))
        assert bits == expected
