"""The E step of several mixtures: both of its bodies against one Gaussian at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax

import covary as cv
from covary.distributions.components import CUT, Components

STARTS = np.array([0, 3, 14, 15])
bodies = pytest.mark.parametrize("compiled", [False, True], ids=["numpy", "kernel"])


def case(size, compiled, count=12):
    rng = np.random.default_rng(size)
    factors = rng.normal(size=(STARTS[-1], size, size + 2)) / size**0.5
    means, logs = rng.normal(size=(STARTS[-1], size)) / 2, np.log(rng.random(STARTS[-1]))
    x = np.where(rng.random((count, size)) < 0.3, np.nan, rng.normal(size=(count, size)))
    x[0], x[1], x[2, 0] = np.nan, 1, 1e6
    weights = rng.integers(0, 3, (count, len(STARTS) - 1)) / 2
    gaussians = cv.Gaussian(means, factor=factors)
    return Components(logs, means, gaussians.cov, STARTS, compiled), gaussians, x, weights


@bodies
@pytest.mark.parametrize("size", [1, 7, 8, 37])
def test_it_equals_conditioning_each_component(size, compiled):
    components, gaussians, x, weights = case(size, compiled)
    after = gaussians.observe(x[:, None], sd=0)
    log_joint, found = components.log_weights + after.log_evidence, components.condition(x)
    assert_array_equal([found.row, found.column], np.nonzero(np.isnan(x)))
    assert_allclose(found.log_joint, log_joint, rtol=1e-9, atol=1e-9)
    assert_allclose(found.distance, after.surprise**2, rtol=1e-9, atol=1e-9)
    assert_allclose(found.mean, after.mean[found.row, :, found.column], rtol=1e-8, atol=1e-9)
    assert_allclose(found.sd, after.sd[found.row, :, found.column], rtol=1e-9)
    assert_array_equal(components.condition(x, holes=False).log_joint, found.log_joint)

    parts = np.split(log_joint, STARTS[1:-1], axis=1)
    parts = [np.where(p - p.max(axis=1, keepdims=True) > CUT, p, -np.inf) for p in parts]
    shares = np.hstack(
        [softmax(p, axis=1) * w[:, None] for p, w in zip(parts, weights.T, strict=True)]
    )
    filled = np.dstack([after.mean, np.ones(shares.shape)])
    products = filled[..., None] * filled[..., None, :]
    products[..., :-1, :-1] += after.cov
    expected = components.expect(x, weights)
    assert_allclose(expected.responsibilities, shares, atol=1e-9)
    densities = np.transpose([logsumexp(p, axis=1) for p in parts]) * (weights > 0)
    for found in expected, components.expect(x, weights, moments=False):
        assert_allclose(found.log_density, densities, rtol=1e-9, atol=1e-9)
    assert_allclose(
        expected.sums, np.einsum("nk,nkij->kij", shares, products), rtol=1e-7, atol=1e-8
    )


@bodies
@pytest.mark.parametrize("limit", [0.5, -30, -1e6])
def test_one_bound_is_exact(compiled, limit):
    components, _, x, weights = case(4, compiled)
    x[3], weights[:], weights[3] = [np.nan, 0.3, np.nan, 1], 0, 1
    low, high = np.full(x.shape, -np.inf), np.full(x.shape, np.inf)
    high[3, 2] = limit
    free, bounded = components.condition(x), components.condition(x, (low, high))
    (hole,) = np.flatnonzero((free.row == 3) & (free.column == 2))
    assert_allclose([bounded.mean[hole], bounded.sd[hole]], [free.mean[hole], free.sd[hole]])
    z = (limit - free.mean[hole]) / free.sd[hole]
    assert_allclose(bounded.log_joint[3], free.log_joint[3] + stats.norm.logcdf(z))
    assert_allclose(bounded.log_joint[4:], free.log_joint[4:])
    sums = components.expect(x, weights, (low, high)).sums[-1]
    within = stats.truncnorm.mean(-np.inf, z[-1]) if limit > -100 else z[-1] + 1 / z[-1]
    assert sums[2, -1] == pytest.approx(free.mean[hole, -1] + free.sd[hole, -1] * within, rel=1e-9)


@pytest.mark.parametrize("far", [0, 1e6])
def test_several_bounds_are_close_to_the_truncated_gaussian(far):
    g = cv.Gaussian([0, 0, 0, 0], sd=[1, 2, 1, 0.5], corr=0.5)
    components = Components(np.zeros(1), g.mean[None], g.cov[None], np.array([0, 1]), False)
    bounds = np.array([[1 + far, -np.inf, 0, -np.inf]]), np.array([[np.inf, -1, 0.5, np.inf]])
    x = np.full((1, 4), np.nan)
    sums = components.expect(x, np.ones((1, 1)), bounds).sums[0]
    exact = g.given({j: cv.between(bounds[0][0, j], bounds[1][0, j]) for j in range(3)})
    assert_allclose(sums[-1, :-1], exact.mean, atol=0.005)
    assert_allclose(components.condition(x, bounds).log_joint[0, 0], exact.log_evidence, rtol=2e-3)
    if not far:
        assert_allclose(
            sums[:-1, :-1] - np.outer(sums[-1, :-1], sums[-1, :-1]), exact.cov, atol=0.005
        )


def test_the_sums_do_not_depend_on_the_number_of_threads(monkeypatch):
    components, _, x, weights = case(6, True, count=3000)
    answers = []
    for threads in "13":
        monkeypatch.setenv("COVARY_THREADS", threads)
        answers.append(components.expect(x, weights).sums)
    assert_array_equal(*answers)
