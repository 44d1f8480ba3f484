import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv


def by_hand(estimates, errors, complete=None):
    """Rubin's rules in terms of the relative increase in variance, as he gives them."""
    m, within = len(estimates), np.mean(np.square(errors), axis=0)
    r = (1 + 1 / m) * np.var(estimates, axis=0, ddof=1) / within
    freedom = (m - 1) * (1 + 1 / r) ** 2
    if complete:
        observed = complete * (complete + 1) / (complete + 3) / (1 + r)
        freedom = freedom * observed / (freedom + observed)
    return stats.t(freedom, np.mean(estimates, axis=0), np.sqrt(within * (1 + r)))


@pytest.fixture(scope="module")
def fits():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(15, 2)), rng.normal(size=15)
    return [cv.regress(x + [0.5, 0] * rng.normal(size=x.shape), y + x[:, 0]) for _ in range(5)]


@pytest.mark.parametrize("complete", [None, 9])
@pytest.mark.parametrize("shape", [(4,), (4, 3)])
def test_pairs(shape, complete):
    estimates, errors = np.random.default_rng(0).uniform(1, 2, (2, *shape))
    pooled = cv.pool(zip(estimates, errors, strict=True), complete)
    expected = by_hand(estimates, errors, complete)
    assert np.shape(pooled.mean) == shape[1:]
    assert_allclose(pooled.summary(0.9).high, expected.ppf(0.95))
    assert_allclose(pooled.p_value, 2 * expected.cdf(0))


def test_regressions(fits):
    pooled = cv.pool(fits)
    means = np.array([fit.weights.mean for fit in fits])
    expected = by_hand(means, [fit.weights.sd for fit in fits], 12)
    assert_allclose(pooled.summary().low, expected.ppf(0.025))
    assert_allclose(pooled.weights["intercept"].summary().low, expected.ppf(0.025)[0])
    within = np.mean([fit.weights.cov for fit in fits], axis=0)
    assert_allclose(pooled.weights.cov, within + 1.2 * np.cov(means.T))
    assert_allclose(cv.pool(fit.weights for fit in fits).summary().low, pooled.summary().low)


def test_predictions_and_updates_are_pooled_too(fits):
    new = [[1, 2], [0, -3]]
    each, pooled = (
        [fit.predict(new, noise=True) for fit in fits],
        cv.pool(fits).predict(new, noise=True),
    )
    expected = by_hand([one.mean for one in each], [one.sd for one in each], 12)
    assert_allclose(pooled.summary().high, expected.ppf(0.975))
    assert_allclose(pooled.cov.diagonal(), pooled.sd**2)
    assert_allclose(pooled[1].summary().high, expected.ppf(0.975)[1])
    updated = cv.pool(fit.update(new, [1, 2]) for fit in fits)
    assert_allclose(cv.pool(fits).update(new, [1, 2]).sd, updated.sd)


def test_names_align_and_equal_results_add_nothing():
    pooled = cv.pool([({"a": 1, "b": 5}, {"a": 2, "b": 3}), ({"b": 5, "a": 1}, {"b": 3, "a": 2})])
    assert_allclose(pooled.summary().high, stats.norm([1, 5], [2, 3]).ppf(0.975))


@pytest.mark.parametrize(
    ("results", "words"),
    [
        ([(1, 2)], "2 tables or more, not 1"),
        ([1.0, 2.0], "Cannot pool a float"),
        ([(1, -1), (1, 1)], "negative"),
        ([({"a": 1}, 1), ({"b": 1}, 1)], "No variable 'b'"),
    ],
)
def test_refusals(results, words):
    with pytest.raises(cv.CovaryError, match=words):
        cv.pool(results)


def test_regressions_that_imputed_holes_of_their_own_can_be_pooled():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2))
    y, x[:5, 0] = x.sum(axis=1) + rng.normal(size=60), np.nan
    fit = cv.regress(x, y)
    twice = cv.pool([fit, fit])
    assert_allclose([twice.mean, twice.sd], [fit.mean, fit.sd])
    assert_allclose(twice.predict([1, 2]).sd, fit.predict([1, 2]).sd)
    with pytest.raises(cv.CovaryError, match="2 tables or more, not 1"):
        cv.pool(fit)
