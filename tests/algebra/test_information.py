import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import linalg, stats

import covary as cv
from tests.strategies import random_gaussian, seeds


@given(seeds)
def test_measures_equal_their_textbook_formulas(rng):
    g, h = random_gaussian(rng), random_gaussian(rng)
    shift, ratio = g.mean - h.mean, np.linalg.solve(h.cov, g.cov)
    kl = (
        np.trace(ratio) - 5 - np.linalg.slogdet(ratio)[1] + shift @ np.linalg.solve(h.cov, shift)
    ) / 2
    assert_allclose(g.kl(h[list("edcba")]), kl)
    assert_allclose(g.entropy(), stats.multivariate_normal(cov=g.cov).entropy())
    overlap = np.trace(linalg.sqrtm(g.cov @ h.cov)).real
    assert_allclose(g.wasserstein(h) ** 2, shift @ shift + np.trace(g.cov + h.cov) - 2 * overlap)
    parts = g[["a", "b"]].entropy() + g[["d", "e"]].entropy() - g[list("abde")].entropy()
    assert_allclose(g.mutual_information(["a", "b"], ["d", "e"]), parts)
    assert_allclose(g.partial_corr[0, 1], g.given(c=0, d=0, e=0).corr[0, 1])
    line = g.regression(["a", "b"], on=["c", "d", "e"])
    after = g.given(c=1, d=2, e=3)
    assert_allclose(line.intercept + line.slopes @ [1, 2, 3], after.mean)
    assert_allclose(line.cov, after.cov)
    back = cv.Gaussian.from_natural(*g.natural)
    assert_allclose(back.mean, g.mean)


def test_mutual_information_at_the_extremes():
    assert cv.Gaussian([0, 0], sd=1, corr=1e-9).mutual_information(0, 1) == pytest.approx(
        5e-19, rel=1e-6, abs=0
    )
    assert cv.Gaussian([0, 0], sd=1, corr=1).mutual_information(0, 1) == np.inf
    assert cv.Gaussian([0, 0], sd=[1, 0]).mutual_information(0, 1) == 0


def test_a_singular_gaussian_has_no_natural_parameters():
    with pytest.raises(cv.CovaryError, match="singular"):
        _ = cv.Gaussian([0, 0], sd=1, corr=1).natural
    with pytest.raises(cv.CovaryError, match="eta2"):
        cv.Gaussian.from_natural([0, 0], np.eye(2))
