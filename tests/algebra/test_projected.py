"""Readings of weights on a low-rank Gaussian, against the same Gaussian held dense."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import covary as cv
from covary.algebra.covariance import LowRank
from covary.algebra.projected import Projected
from covary.distributions.gaussian import belief_of
from tests.strategies import assert_same, seeds

SIZE = 24
pytestmark = pytest.mark.usefixtures("small_counts_as_large")


@settings(max_examples=10)
@given(seeds, st.sampled_from([0, 2]), st.sampled_from([0, 12]))
def test_a_chain_of_steps_equals_the_dense_one_in_any_units(rng, width, decades):
    loadings, noise = rng.normal(size=(SIZE, width)), rng.uniform(0.5, 2, SIZE)
    noise[3], unit, H = 0, -(10 ** rng.uniform(-decades, decades, SIZE)), rng.normal(size=(3, SIZE))
    full = cv.Gaussian(np.zeros(SIZE), factor=np.hstack([loadings, np.diag(noise)]))
    lean = cv.Gaussian(np.zeros(SIZE), sd=noise)
    lean = lean.add_independent(cv.Gaussian(np.zeros(SIZE), factor=loadings)) if width else lean
    lean = lean * unit
    for step in (
        lambda g, unit: g.observe([1, 2], H[:2] / unit, sd=[0, 1]),
        lambda g, unit: g.observe(1, H[0] / unit, sd=0),
        lambda g, unit: g.observe({5: unit[5], 6: 0}, sd=[0, 1e-6 * abs(unit[6])]),
        lambda g, unit: g.observe([[3], [np.nan]], H[2:] / unit, sd=2),
    ):
        lean, full = step(lean, unit), step(full, np.ones(SIZE))
        assert isinstance(belief_of(lean).covariance, Projected)
        assert_same(lean / unit, full)
        assert_allclose((lean / unit).sd, full.sd, rtol=1e-7)
        assert_allclose(lean.surprise, full.surprise, atol=1e-9)
    lean, full = (lean / unit).batch[0], full.batch[0]
    assert_allclose(lean.sample(4, rng=0) @ H[0], 1)
    assert_same(lean[[5, 2, 9]], full[[5, 2, 9]])
    assert_same(H @ lean, H @ full)
    assert ((H[0] @ lean).sd, lean[5].sd) == (0, 0)
    after, expected = lean.given({0: 1, 7: 2}), full.given({0: 1, 7: 2})
    assert_same(after, expected)
    assert_allclose(after.log_evidence, expected.log_evidence)
    x = full.sample(rng=0)
    assert_allclose(lean.logpdf(x), full.logpdf(x), rtol=1e-7)
    with pytest.raises(cv.CovaryError, match="contradict"):
        lean.observe(1.001, H[0], sd=0)


def test_a_total_of_very_many_variables_never_builds_a_matrix():
    tracemalloc.start()
    sd = np.linspace(1, 2, size := 100_000)
    after = cv.Gaussian(np.zeros(size), sd=sd).observe(50, np.ones(size), sd=0)
    share = sd**2 / (sd @ sd)
    assert_allclose(after.mean, 50 * share)
    assert_allclose(after.sd, sd * np.sqrt(1 - share))
    draws = after.given({0: 8}).sample(3, rng=0)
    assert_allclose(draws.sum(axis=1), 42)
    assert_allclose((draws / sd[1:]).std(), 1, atol=0.01)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize("involved", [2, SIZE])
def test_an_assigned_sum_keeps_the_form_and_takes_a_range(involved):
    rng, zeros = np.random.default_rng(involved), np.zeros(SIZE)
    loadings, noise = rng.normal(size=(SIZE, 2)), rng.uniform(0.5, 2, SIZE)
    weights = rng.normal(size=SIZE) * (np.arange(SIZE) < involved)
    lean = cv.Gaussian(zeros, factor=loadings).add_independent(cv.Gaussian(zeros, sd=noise))
    factor = np.hstack([loadings, np.diag(noise)])
    names = [*range(SIZE), "total"]
    full = cv.Gaussian([*zeros, 0], factor=np.vstack([factor, weights @ factor]), names=names)
    book = lean.assign(total=weights)
    assert type(belief_of(book).covariance) is (Projected if involved == SIZE else LowRank)
    assert_same(book, full)
    assert_same(book.given(total=2), full.given(total=2))
    assert_same(book.assign({3: {0: 1, "total": 2}}), full.assign({3: {0: 1, "total": 2}}))
    found, expected = (each.given(total=cv.below(-3)) for each in (book, full))
    assert_allclose([found.mean, found.sd], [expected.mean, expected.sd], atol=1e-10)
