"""Ranges on a Transformed, against SciPy's lognormal and quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import covary as cv

BEFORE = cv.Gaussian({"a": 0, "b": 1, "c": 0}, sd=[0.5, 1, 2], corr=0.5)
PRICES = cv.Transformed(BEFORE, {"a": "exp", "b": ["exp", cv.maps.affine(-2)]})
A = stats.lognorm(0.5)


@pytest.mark.parametrize(("low", "high"), [(-1, 0.8), (1, 2), (3, np.inf)])
def test_one_variable_is_a_truncated_lognormal(low, high):
    found, mass = PRICES["a"].given(a=cv.between(low, high)), A.cdf(high) - A.cdf(low)
    within = {"lb": max(low, 0), "ub": high, "conditional": True}
    mean, median = A.expect(**within), A.ppf(A.cdf(low) + mass / 2)
    assert_allclose([found.mean, found.median], [mean, median], rtol=1e-8)
    assert_allclose(found.sd**2, A.expect(lambda a: (a - mean) ** 2, **within), rtol=1e-7)
    assert_allclose(found.log_evidence, np.log(mass))
    assert_allclose(found.pdf([median, -1]), [A.pdf(median) / mass, 0])
    assert_allclose(found.cdf(median), 0.5)
    draws = found.sample(4000, rng=0)
    assert stats.kstest((A.cdf(draws) - A.cdf(low)) / mass, "uniform").pvalue > 0.001


def test_a_falling_map_turns_the_range_over():
    # With z = log(-b / 2), log a is normal with mean (z - 1) / 4 and variance 3 / 16.
    found, tail = PRICES.given(b=cv.below(-20)), stats.norm.sf(np.log(10), 1)
    weighted = integrate.quad(
        lambda z: stats.norm.pdf(z, 1) * np.exp((z - 1) / 4 + 3 / 32), np.log(10), 20
    )[0]
    assert_allclose(found["a"].mean, weighted / tail, rtol=1e-8)
    assert_allclose(found["b"].quantile(0.1), -2 * np.exp(stats.norm.isf(tail / 10, 1)))


def test_the_order_of_facts_and_ranges_is_irrelevant():
    together, first = PRICES.given(a=cv.below(0.8), b=-3), PRICES.given(a=cv.below(0.8))
    second = first.given(b=-3)
    assert_allclose(second.median, together.median)
    assert_allclose(first.log_evidence + second.log_evidence, together.log_evidence)
    assert_allclose(PRICES.given(a=cv.below([5, 0.8]), b=-3).batch[1].median, together.median)


def test_refusals():
    with pytest.raises(cv.CovaryError, match="no probability"):
        PRICES.given(a=cv.below(-1))
    with pytest.raises(cv.CovaryError, match="cannot fill rows"):
        PRICES.given(a=cv.below(1)).impute([0.5, np.nan, 0])
    with pytest.raises(cv.CovaryError, match="a range is a fact for given"):
        BEFORE.observe({"a": cv.below(1)}, sd=1)
