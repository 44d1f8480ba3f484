"""Low rank plus diagonal answers as the same Gaussian does when it is held dense."""

import tracemalloc

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv
from covary.algebra.covariance import LowRank
from covary.algebra.triangle import Scales
from covary.algebra.woodbury import Woodbury
from covary.distributions.gaussian import belief_of
from tests.strategies import assert_same, seeds

SIZE, WIDTH = 32, 3
# How many variables have no noise, and how many have very little.
kinds = st.sampled_from([(0, 0), (2, 0), (7, 0), (SIZE, 0), (0, 2), (1, 4)])
pytestmark = pytest.mark.usefixtures("small_counts_as_large")


def pair(rng, kind=(0, 0), batch=()):
    """A low-rank Gaussian, and the same one with a dense factor."""
    mean, loadings = rng.normal(size=SIZE), rng.normal(size=(*batch, SIZE, WIDTH))
    noise, order = rng.uniform(0.5, 2, SIZE), rng.permutation(SIZE)
    noise[order[: kind[0]]], noise[order[kind[0] :][: kind[1]]] = 0, 1e-6
    lean = cv.Gaussian(mean, factor=loadings).add_independent(cv.Gaussian(0 * mean, sd=noise))
    spread = np.broadcast_to(np.diag(noise), (*batch, SIZE, SIZE))
    return lean, cv.Gaussian(mean, factor=np.concatenate([loadings, spread], -1))


def is_lean(g):
    return isinstance(belief_of(g).covariance, LowRank)


def assert_same_update(ours, theirs):
    assert_same(ours, theirs)
    assert_allclose(ours.log_evidence, theirs.log_evidence, rtol=1e-7, atol=1e-7)
    assert_allclose(ours.surprise, theirs.surprise, rtol=1e-7, atol=1e-7)
    assert np.all(ours.rank == theirs.rank)


@settings(max_examples=10)
@given(seeds, kinds)
def test_densities_and_fills(rng, kind):
    lean, full = pair(rng, kind)
    assert is_lean(lean)
    assert lean.rank == full.rank
    x = lean.sample(6, rng=rng)
    holed = np.where(rng.random(x.shape) < 0.4, np.nan, x)
    for points in (x, x[0], holed, holed[0], x + rng.normal(size=SIZE)):
        assert_allclose(lean.logpdf(points), full.logpdf(points), rtol=1e-7)
    assert np.isfinite(lean.logpdf(x)).all()
    assert_allclose(lean.impute(holed), full.impute(holed), atol=1e-8)
    assert_allclose(lean.entropy(), full.entropy())


@settings(max_examples=10)
@given(seeds, kinds)
def test_colorize_is_a_square_root_that_whiten_undoes(rng, kind):
    lean, full = pair(rng, kind)
    root, x = lean.colorize(np.eye(SIZE)) - lean.mean, full.sample(3, rng=rng)
    assert_allclose(root.T @ root, full.cov, atol=1e-9)
    assert_allclose(lean.colorize(lean.whiten(x)), x, atol=1e-9)


@settings(max_examples=10)
@given(seeds, kinds)
def test_evidence_keeps_the_form(rng, kind):
    (lean, full), (other, other_full) = pair(rng, kind), pair(rng)
    x, H = lean.sample(rng=rng), np.eye(SIZE)[:2] - np.eye(SIZE)[2]
    facts = {i: x[i] for i in rng.permutation(SIZE)[:8].tolist()}
    for step in (
        lambda g: g.given(facts),
        lambda g: g.given(facts | {0: [np.nan, x[0]]}),
        lambda g: g.observe(facts, sd=[0, 0, 0, 1, 2, 0, 1e-4, 3]),
        lambda g: g.observe(x, sd=0.5),
        lambda g: g.observe({3: 1, 5: 2}, sd=1, corr=0.5),
        lambda g: g.observe(H @ x, H, sd=[0, 1]),
        lambda g: g.fuse(other if g is lean else other_full),
    ):
        assert is_lean(step(lean))
        assert_same_update(step(lean), step(full))
    H = rng.normal(size=(2, SIZE))
    assert_same_update(lean.observe([1, 2], H, sd=1), full.observe([1, 2], H, sd=1))
    assert_same_update(other_full.fuse(lean), other_full.fuse(full))
    assert_same(H @ lean, H @ full)
    assert_same(lean[[5, 1]], full[[5, 1]])


@settings(max_examples=10)
@given(seeds, kinds)
def test_kl(rng, kind):
    (lean, full), (other, other_full) = pair(rng, kind), pair(rng)
    diagonal, wider = cv.Gaussian(np.zeros(SIZE), sd=2), 2 * (lean - lean.mean) + lean.sample(rng=0)
    wider_full = cv.Gaussian(wider.mean, factor=2 * belief_of(full).factor)
    pairs = [(other, other_full), (diagonal, diagonal), (wider, wider_full), (full, full)]
    for ours, theirs in pairs:
        assert_allclose(lean.kl(ours), full.kl(theirs), rtol=1e-7, atol=1e-8)
        assert_allclose(ours.kl(lean), theirs.kl(full), rtol=1e-7, atol=1e-8)
    assert 0 <= lean.kl(lean) < 1e-9


@settings(max_examples=10)
@given(seeds, kinds)
def test_units_change_nothing(rng, kind):
    lean, unit = pair(rng, kind)[0], 10 ** rng.uniform(-12, 12, SIZE)
    x, scaled = lean.sample(rng=rng), lean * unit
    assert scaled.rank == lean.rank
    assert_allclose(scaled.mahalanobis(x * unit), lean.mahalanobis(x), rtol=1e-7)
    assert_allclose(scaled.sample(2, rng=0) / unit, lean.sample(2, rng=0))
    after = scaled.given(dict(enumerate(x[:9] * unit[:9])))
    assert_same(after / unit[9:], lean.given(dict(enumerate(x[:9]))))


def test_the_volume_of_the_support_survives_mixed_units():
    rng = np.random.default_rng(2)
    (lean, full), unit = pair(rng, (7, 0)), 10 ** rng.uniform(-12, 12, SIZE)
    factor = belief_of(full * unit).factor
    with mpmath.workdps(150):
        factor = mpmath.matrix(factor[:, factor.any(axis=0)].tolist())
        volume = float(mpmath.log(mpmath.det(factor.T * factor)))
    assert_allclose(2 * (lean * unit).entropy(), volume + factor.cols * np.log(2 * np.pi * np.e))


@settings(max_examples=10)
@given(seeds)
def test_a_repeated_fact_is_idle_and_a_changed_one_is_refused(rng):
    lean = pair(rng, (SIZE, 0))[0] * 1e5 + 1e9
    x = lean.sample(rng=rng)
    once = lean.observe(dict(enumerate(x[:4])), sd=0)
    twice = once.observe(dict(enumerate(x)), sd=0)
    assert (once.rank, twice.log_evidence, twice.surprise) == (0, 0, 0)
    with pytest.raises(cv.CovaryError, match="contradict"):
        once.given({9: x[9] + 10})


def test_a_contradiction_names_the_facts():
    loadings, noise = np.random.default_rng(0).normal(size=(SIZE, WIDTH)), np.ones(SIZE)
    loadings[7], noise[[2, 7]] = 2 * loadings[2], 0
    g = cv.Gaussian(np.zeros(SIZE), factor=loadings)
    g = g.add_independent(cv.Gaussian(np.zeros(SIZE), sd=noise))
    with pytest.raises(cv.CovaryError, match="given 2=1, 7 must be 2, not 3"):
        g.given({0: 5, 2: 1, 4: 1, 5: 1, 7: 3})
    rows = np.zeros((5, SIZE))
    rows[3, 7] = 1
    with pytest.raises(cv.CovaryError, match="In row 3: The facts contradict"):
        g.impute(rows)


@settings(max_examples=10)
@given(seeds, kinds)
def test_a_batch_equals_its_dense_form(rng, kind):
    lean, full = pair(rng, kind, batch=(2,))
    x = lean.sample(rng=rng)
    assert_allclose(lean.logpdf(x), full.logpdf(x), rtol=1e-7)
    assert_same_update(lean.given({0: 1, 1: x[:, 1]}), full.given({0: 1, 1: x[:, 1]}))
    assert_allclose(lean.kl(2 * lean - lean.mean), full.kl(2 * full - full.mean))
    assert is_lean(lean.batch[1])


@settings(max_examples=10)
@given(seeds)
def test_rows_with_holes_share_their_loadings(rng):
    loadings, noise = rng.normal(size=(SIZE, WIDTH)), rng.uniform(0.5, 2, SIZE)
    x, seen = rng.normal(size=(5, SIZE)), rng.random((5, SIZE)) < 0.7
    rows = Woodbury(loadings, Scales.of(noise * seen))
    for i, own in enumerate(seen):
        cov = loadings[own] @ loadings[own].T + np.diag(noise[own] ** 2)
        gain = np.linalg.solve(cov, loadings[own]).T
        assert_allclose(rows.factor_mean(x * seen)[i], gain @ x[i, own])
        root = rows.factor_root()[i]
        assert_allclose(root @ root.T, np.eye(WIDTH) - gain @ loadings[own], atol=1e-12)
        assert_allclose(2 * rows.log_determinant()[i], np.linalg.slogdet(cov)[1])


def large(size, width=4, scale=1.0):
    rng = np.random.default_rng(0)
    loadings, noise = scale * rng.normal(size=(size, width)), rng.uniform(0.5, 2, size)
    g = cv.Gaussian(rng.normal(size=size), factor=loadings)
    return g.add_independent(cv.Gaussian(np.zeros(size), sd=noise))


@pytest.mark.parametrize("scale", [1, 0.01])
def test_leading_axes(scale):
    g = large(300, scale=scale)
    variances, directions = (part[..., ::-1][..., :4] for part in np.linalg.eigh(g.cov))
    axes = g.principal_axes(4)
    assert_allclose(axes.variances, variances)
    assert_allclose(abs(axes.directions @ directions), np.eye(4), atol=1e-8)
    assert_allclose(axes.explained, variances / np.trace(g.cov))


def test_leading_axes_that_tie():
    loadings = 3 * np.linalg.qr(np.random.default_rng(0).normal(size=(3000, 6)))[0]
    factors = loadings @ cv.Gaussian(np.zeros(6), sd=1)
    assert_allclose(factors.principal_axes().variances, [9] * 6)
    noisy = factors.add_independent(cv.Gaussian(np.zeros(3000), sd=1))
    assert_allclose(noisy.principal_axes().variances, [10] * 6)


def test_many_draws_and_many_points():
    g = large(300)
    draws = g.sample(4000, rng=0)
    assert_allclose(g.logpdf(draws), stats.multivariate_normal(g.mean, g.cov).logpdf(draws))
    assert abs(np.cov(g.whiten(draws).T) - np.eye(300)).max() < 0.1


def test_a_huge_one_never_builds_a_matrix():
    tracemalloc.start()
    g = large(size := 100_000)
    x = g.mean + 1
    after = g.given({7: 1}).observe(1, {3: 1, 4: -1}, sd=0).observe({9: 2}, sd=1)
    found = g.logpdf(x), after.entropy(), g.kl(g.fuse(g)), g.principal_axes().variances.sum()
    x[::2] = np.nan
    assert np.isfinite([*found, g.impute(x)[1].sum(), (np.ones(size) @ g).sd]).all()
    assert "100000 variables" in repr(g)
    for read in (lambda: g.cov, lambda: g.corr, lambda: g.precision, lambda: g.wasserstein(g)):
        with pytest.raises(cv.CovaryError, match="limit is 20,000"):
            read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


def test_kl_keeps_the_digits_of_a_tiny_shift():
    zeros, loadings = np.zeros(30), np.random.default_rng(0).normal(size=(30, 2))
    g = cv.Gaussian(zeros, factor=loadings).add_independent(cv.Gaussian(zeros, sd=1))
    expected = np.linalg.inv(loadings @ loadings.T + np.eye(30)).sum() * 1e-12 / 2
    assert_allclose(g.kl(g + 1e-6), expected, rtol=1e-3)


def test_a_huge_one_goes_to_pytorch_as_low_rank():
    pytest.importorskip("torch")
    zeros, loadings = np.zeros(30_000), np.random.default_rng(0).normal(size=(30_000, 2))
    g = cv.Gaussian(zeros, factor=loadings).add_independent(cv.Gaussian(zeros, sd=2))
    normal = g.to_torch()
    assert_allclose(normal.log_prob(normal.loc + 1), g.logpdf(zeros + 1))


def test_very_many_readings_of_a_few_variables():
    y, through = np.random.default_rng(0).normal(size=30_000), np.zeros((30_000, SIZE))
    through[:, 3] = 1
    after = cv.Gaussian(np.zeros(SIZE), sd=1).observe(y, through, sd=1)
    assert_allclose([after.mean[3], after.sd[3]], [y.sum() / 30_001, 30_001**-0.5])
