"""A large Gaussian is conditioned by subtraction only where that agrees with the rotation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary.algebra.covariance import Explicit
from covary.distributions.gaussian import belief_of
from tests.strategies import assert_same, random_gaussian, seeds

SIZE = 20
pytestmark = pytest.mark.usefixtures("small_counts_as_large")


def rotated(g):
    """The same Gaussian as a batch of one, which always takes the rotation."""
    return cv.Gaussian(g.mean, factor=belief_of(g).factor[None], names=g.names)


def subtracts(g):
    return isinstance(belief_of(g).covariance, Explicit)


@settings(max_examples=12)
@given(seeds, st.sampled_from([0, 12]))
def test_a_chain_of_steps_equals_the_rotation_in_any_units(rng, decades):
    unit = 10 ** rng.uniform(-decades, decades, SIZE)
    g, other = (random_gaussian(rng, SIZE) for _ in range(2))
    ours, theirs, H = g * unit, rotated(g * unit), rng.normal(size=(3, SIZE))
    for step in (
        lambda g: g.observe([1, 2, 3], H / unit, sd=[1, 2, 3], corr=0.5),
        lambda g: g.add_independent(other * unit),
        lambda g: g.fuse(other * unit),
        lambda g: g.add_independent(cv.Gaussian(0 * unit, sd=unit)),
        lambda g: g.observe(unit[[2, 0, 2]], ["c", "a", "c"], sd=unit[[2, 0, 2]]),
        lambda g: g.given(d=unit[3], b=-unit[1]),
    ):
        ours, theirs = step(ours), step(theirs)
        assert subtracts(ours)
        assert_array_equal(ours.cov, ours.cov.T)
        assert_same(ours / ours.sd, (theirs / ours.sd).batch[0], 1e-11)
        if isinstance(ours, cv.Posterior):
            assert_allclose(ours.log_evidence, theirs.log_evidence[0])
    x = ours.sample(rng=0)
    assert_allclose(ours.logpdf(x), theirs.logpdf(x)[0])
    assert_allclose(ours.given(a=np.nan, c=x[1]).mean, theirs.given(a=np.nan, c=x[1]).mean[0])


def test_correlations_are_held_as_a_matrix_too():
    sd = np.linspace(1, 3, 300)
    g = cv.Gaussian(np.zeros(300), sd=sd, corr=0.6)
    assert subtracts(g)
    assert_allclose(g.given({0: 1}).sd, 0.8 * sd[1:])
    assert_allclose(g.whiten(g.colorize(sd)), sd)


@pytest.mark.parametrize("sd", [1e-4, 1e-9])
def test_sharp_readings_keep_their_digits(sd):
    g, weights = random_gaussian(np.random.default_rng(0), SIZE), np.ones(SIZE)
    for through in (weights, np.eye(SIZE)[0]):
        before = (through @ g).sd
        after = through @ g.observe(1, through, sd=sd)
        assert_allclose(after.sd, (sd**-2 + before**-2) ** -0.5, rtol=1e-13 / sd)


def test_many_mild_readings_do_not_add_up_to_a_loss():
    g, weights = random_gaussian(np.random.default_rng(0), SIZE), np.ones(SIZE)
    precision = (weights @ g).sd ** -2
    for sd in 10.0 ** -np.arange(8):
        g, precision = g.observe(0, weights, sd=sd), precision + sd**-2
    assert_allclose((weights @ g).sd, precision**-0.5, rtol=1e-6)


def test_large_pivots_do_not_hide_a_nearly_singular_factor():
    """In x[t] = e[t] + 4 e[t - 1] each pivot is large, but the smallest axis is 1e-12 long."""
    g = cv.Gaussian(np.zeros(SIZE), factor=np.eye(SIZE) + 4 * np.eye(SIZE, k=-1))
    first = g.given(dict.fromkeys(range(1, SIZE), 0.0))
    assert_allclose(first.sd, np.sum(16.0 ** np.arange(SIZE)) ** -0.5, rtol=1e-3)


@pytest.mark.parametrize("decades", [0, 6])
def test_principal_axes_keep_the_smallest(decades):
    g = random_gaussian(np.random.default_rng(0), SIZE) * np.logspace(-decades, decades, SIZE)
    ours, theirs = g.principal_axes(), rotated(g).principal_axes()
    assert_allclose(ours.variances, theirs.variances[0])
    assert_allclose(ours.directions, theirs.directions[0], atol=1e-9)
