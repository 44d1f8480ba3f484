import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv
from tests.strategies import random_gaussian, seeds


@pytest.mark.parametrize(
    ("cov", "x", "expected"),
    [
        (np.diag([1e8, 1e-4]), [1e4, 0.01], -7.443047252397437),
        ([[1, 2], [2, 4]], [1, 2], -2.223657489421723),
        ([[1, 2], [2, 4]], [3, 1], -np.inf),
        (np.diag([4, 0, 9]), [2, 0, 3], -4.6296365356374),
        (np.eye(2), [np.inf, 0], -np.inf),
        (np.eye(2), [np.nan, np.nan], 0),
    ],
)
def test_known_densities(cov, x, expected):
    assert cv.Gaussian(np.zeros(len(x)), cov=cov).logpdf(x) == pytest.approx(expected, rel=1e-13)


def test_a_row_of_a_frame_goes_by_name():
    g = cv.Gaussian({"a": 0, "b": 0}, sd=1, corr=0.5)
    assert g.mahalanobis(pd.Series({"id": "x", "b": 2, "a": None})) == pytest.approx(2)
    assert g.impute(pd.Series({"b": 2, "a": np.nan}))[0].to_dict() == pytest.approx(
        {"b": 2, "a": 1}
    )


def test_a_wrong_shape_shows_both():
    with pytest.raises(cv.CovaryError, match=r"\(3, 1\).*\(3,\)"):
        cv.Gaussian(np.zeros(3), sd=1).logpdf(np.zeros((3, 1)))


@given(seeds, st.sampled_from([2, None]), st.floats(-100, 100))
def test_draws_are_on_the_support_and_whiten_back(rng, rank, decades):
    g = random_gaussian(rng, rank=rank) * 10**decades
    x = g.sample(20, rng=rng)
    z = g.whiten(x)
    assert_allclose(np.linalg.norm(z, axis=1), g.mahalanobis(x))
    assert_allclose((g.colorize(z) - x) / g.sd, 0, atol=1e-9)
    root = (g.colorize(np.eye(5)) - g.mean) / g.sd
    assert_allclose(root.T @ root, g.corr, atol=1e-9)


def smooth_kernel(length):
    t = np.linspace(0, 1, 40)
    return np.exp(-(np.subtract.outer(t, t) ** 2) / length)


@pytest.mark.parametrize(
    ("first", "second", "tolerance"),
    [
        (np.diag([1 + 1e-12, 1]), np.diag([1, 1 + 1e-12]), 1e-11),
        (np.ones((3, 3)), np.ones((3, 3)) + 1e-12 * np.eye(3), 1e-5),
        (smooth_kernel(0.1), smooth_kernel(0.1 + 1e-12), 1e-5),
    ],
)
def test_a_tiny_change_moves_the_draws_slightly(first, second, tolerance):
    draws = [cv.Gaussian(np.zeros(len(cov)), cov=cov).sample(9, rng=0) for cov in (first, second)]
    assert_allclose(*draws, atol=tolerance, rtol=0)


def test_masked_cells_are_holes_in_a_list_of_rows():
    g = cv.Gaussian([0, 0], sd=1, corr=0.5)
    masked = np.ma.masked_equal([[1, -999], [2, 3]], -999)
    expected = [stats.norm.logpdf(1), stats.multivariate_normal(cov=g.cov).logpdf([2, 3])]
    for rows in (masked, list(masked), [list(row) for row in masked], (masked[0], [2, 3])):
        assert_allclose(g.logpdf(rows), expected)
