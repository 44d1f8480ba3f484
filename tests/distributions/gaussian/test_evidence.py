import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv
from tests.strategies import assert_same, random_gaussian, seeds

ranks = st.sampled_from([3, 4, None])


def textbook(mean, cov, H, R, y):
    spread = H @ cov @ H.T + R
    gain = np.linalg.solve(spread, H @ cov).T
    return (
        mean + gain @ (y - H @ mean),
        cov - gain @ H @ cov,
        stats.multivariate_normal(H @ mean, spread).logpdf(y),
    )


@given(seeds, ranks, st.sampled_from([1, 3, 40]))
def test_observe_equals_the_textbook(rng, rank, count):
    g, noise = random_gaussian(rng, rank=rank), random_gaussian(rng, count)
    H, y = rng.normal(size=(count, 5)), rng.normal(size=count)
    after = g.observe(y, through=H, cov=noise.cov)
    mean, cov, evidence = textbook(g.mean, g.cov, H, noise.cov, y)
    assert_same(after, cv.Gaussian(mean, cov=(cov + cov.T) / 2, names=g.names))
    assert_allclose(after.log_evidence, evidence)
    assert_allclose(
        after.surprise, (H @ g).add_independent(cv.Gaussian(0 * y, cov=noise.cov)).mahalanobis(y)
    )


@given(seeds, ranks)
def test_units_change_nothing(rng, rank):
    g, unit = random_gaussian(rng, rank=rank), 10 ** rng.uniform(-12, 12, 5)
    x, H = g.sample(rng=rng), rng.normal(size=(2, 5))
    other = cv.Gaussian(g.mean * unit, cov=g.cov * np.outer(unit, unit), names=g.names)
    assert other.rank == g.rank
    assert_same(other.given(a=x[0] * unit[0]) / unit[1:], g.given(a=x[0]))
    assert_same(other.observe(H @ x, H / unit, sd=[0, 1]) / unit, g.observe(H @ x, H, sd=[0, 1]))
    assert_allclose(other.mahalanobis(x * unit), g.mahalanobis(x))
    assert_allclose(other.sample(3, rng=0) / unit, g.sample(3, rng=0), atol=1e-7)


@given(seeds, st.booleans())
def test_the_order_of_evidence_is_irrelevant(rng, flat):
    g = cv.Gaussian.flat(list("abcde")) if flat else random_gaussian(rng)
    H, y, sd = rng.normal(size=(7, 5)), rng.normal(size=7), np.array([1, 0, 2, 1, 0, 3, 1])
    together, after, evidence = g.observe(y, H, sd=sd), g, 0
    for i in rng.permutation(7):
        after = after.observe(y[i], H[i], sd=sd[i])
        evidence += after.log_evidence
    assert_same(after, together)
    assert_allclose(evidence, together.log_evidence)


@given(seeds, st.floats(-6, 6))
def test_a_repeated_fact_is_idle_and_a_changed_one_is_refused(rng, decades):
    g, weights = random_gaussian(rng) * 10**decades, rng.normal(size=5)
    once = g.observe(0, weights, sd=0).observe(rng.normal(), "a", sd=10**decades)
    twice = once.observe(0, weights, sd=0)
    assert_same(twice / 10**decades, once / 10**decades)
    assert (twice.rank, twice.log_evidence, twice.surprise) == (4, 0, 0)
    assert once.assign(known=dict(zip(g.names, weights, strict=True))).given(known=0).rank == 4
    with pytest.raises(cv.CovaryError, match="contradict"):
        once.observe(10**decades * 1e-4, weights, sd=0)


@given(seeds)
def test_a_batch_of_mixed_rank_equals_a_loop(rng):
    members = [random_gaussian(rng, rank=rank) for rank in (2, 3, None)]
    batch = cv.Gaussian(
        [g.mean for g in members], cov=[g.cov for g in members], names=list("abcde")
    )
    x, other = batch.sample(rng=rng), random_gaussian(rng)
    assert batch.rank.tolist() == [2, 3, 5]
    for i, g in enumerate(members):
        facts = batch.given(a=x[:, 0], b=x[:, 1], c=x[:, 2]).batch[i]
        assert_same(facts, g.given(a=x[i, 0], b=x[i, 1], c=x[i, 2]))
        assert_allclose(facts.log_evidence, g[["a", "b", "c"]].logpdf(x[i, :3]))
        assert_same(batch.fuse(other).batch[i], g.fuse(other))
        assert_allclose(batch.logpdf(x)[i], g.logpdf(x[i]))
        assert_allclose(batch.colorize(x)[i], g.colorize(x[i]), atol=1e-7)


@given(seeds)
def test_a_diagonal_equals_its_matrix(rng):
    mean, sd = rng.normal(size=4), np.array([1, 0, 2, 3])
    lean, full = cv.Gaussian(mean, sd=sd), cv.Gaussian(mean, cov=np.diag(sd**2))
    other = cv.Gaussian(rng.normal(size=4), sd=[0, 1, 2, 3])
    for step in (
        lambda g: g.given({0: 1, 1: mean[1]}),
        lambda g: g.observe({3: 1, 0: np.nan}, sd=2),
        other.fuse,
    ):
        assert_same(step(lean), step(full))
        assert_allclose(step(lean).log_evidence, step(full).log_evidence)
    assert_same(lean.add_independent(other), full.add_independent(other))
    assert_allclose(lean.kl(lean * [2, 1, 2, 3]), full.kl(full * [2, 1, 2, 3]))


def test_a_huge_diagonal_never_builds_a_matrix():
    g = cv.Gaussian(np.zeros(200_000), sd=2)
    after = (3 * g + 1).add_independent(g).fuse(g).given({5: 1})
    assert after.sd[0] == pytest.approx((1 / 40 + 1 / 4) ** -0.5)
    assert g.kl(g) == 0


def test_very_many_readings_never_build_a_square():
    y = np.random.default_rng(0).normal(size=200_000)
    y[0] = np.nan
    after = cv.Gaussian.flat(1).observe(y, through=np.ones((len(y), 1)), sd=1)
    assert_allclose([after.mean[0], after.sd[0]], [y[1:].mean(), (len(y) - 1) ** -0.5])


@pytest.mark.parametrize("size", [3, 20])
def test_a_flat_prior_knows_nothing(size):
    g = random_gaussian(np.random.default_rng(0), size)
    flat = cv.Gaussian.flat(g.names)
    for after in (flat.fuse(g), g.fuse(flat), flat.fuse(flat).fuse(g)):
        assert_same(after, g)
        assert_allclose([after.log_evidence, after.surprise], 0, atol=1e-12)


def test_flat_variables_are_settled_one_at_a_time_in_any_units():
    partly = cv.Gaussian.flat(["a", "b"]).observe(3, {"a": 1, "b": 1e-20}, sd=1)
    assert np.isnan(partly.mean).all()
    after = partly.observe(4, {"a": 1, "b": 2e-20}, sd=1)
    assert_allclose([after.mean, after.sd], [[2, 1e20], [5**0.5, 2**0.5 * 1e20]])
    assert_allclose(partly.given(b=1e20).mean, [2])


def test_nan_is_not_observed():
    g = random_gaussian(np.random.default_rng(0))
    assert_same(g.given(a=1, b=np.nan), g.given(a=1))
    assert_same(g.given(pd.Series({"a": 1, "b": None})), g.given(a=1))
    assert_same(g.given(a=1, b=[np.nan, 2]).batch[1][["c"]], g.given(a=1, b=2)[["c"]])
    prior, noise = cv.Gaussian([0], sd=1), [[1, 0.5], [0.5, 1]]
    after = prior.observe([4, np.nan], [[1], [1]], cov=noise)
    assert_allclose(
        [after.mean[0], after.cov[0, 0], after.log_evidence], [2, 0.5, -5.265512123484645]
    )


@given(seeds)
def test_singular_noise_is_exact_only_where_it_cancels(rng):
    factor = rng.integers(-2, 3, (4, 2))
    h = cv.Gaussian(rng.integers(-2, 3, 4), cov=factor @ factor.T)
    assert_same(cv.Gaussian.flat(4).fuse(h), h)
    pinned = cv.Gaussian(h.mean, sd=[1, 0, 0, 0])
    assert_same(pinned.fuse(h), h.fuse(pinned))
    for other in (h, pinned):  # Z = N(a; b, A + B), on its support
        assert_allclose(
            other.fuse(h).log_evidence, other.add_independent(-h).logpdf(np.zeros(4)), atol=1e-12
        )


@given(seeds)
def test_round_off_is_not_a_contradiction(rng):
    H, x = rng.integers(-3, 4, (3, 3)) + 7 * np.eye(3), np.array([0.3, 0, -1])
    assert np.isfinite(cv.Gaussian.flat(3).observe(H @ x, H, sd=0).logpdf(x))
    scales, warmth = cv.Gaussian({"C": 0, "K": 273.15}, sd=1, corr=1), rng.normal() / 10
    assert np.isfinite(scales.given(K=273.15 + warmth).logpdf([warmth]))


def test_a_sharp_reading_is_not_an_exact_one():
    after = cv.Gaussian([0, 0], sd=1e6).observe(0, [1, -1], sd=1e-6)
    assert ([1, -1] @ after).sd == pytest.approx(1e-6, rel=1e-3)


def test_small_evidence_counts():
    corr = [[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]]
    after = cv.Gaussian([0, 0, 0], sd=[1, 1e-4, 1e5], corr=corr).given({1: 1e-4, 2: 0})
    assert_allclose([after.mean[0], after.cov[0, 0]], [0.6, 0.64])


def test_readings_and_fusion_go_by_name():
    g = random_gaussian(np.random.default_rng(0))
    expected = g.observe([1, 2], through=np.eye(5)[[2, 0]], sd=[3, 4])
    assert_same(g.observe({"a": 2, "c": 1}, sd={"c": 3, "a": 4}), expected)
    assert_same(g.observe({"a": 2, "c": 1}, through=["c", "a"], sd=[3, 4]), expected)
    assert_same(
        g.observe([1, 2], through=pd.DataFrame({"a": [0, 1], "c": [1, 0]}), sd=[3, 4]), expected
    )
    views = {"first": {"c": 1}, "second": {"a": 1}}
    assert_same(g.observe({"second": 2, "first": 1}, views, sd={"second": 4, "first": 3}), expected)
    assert_same(g.observe([1, 2], views, sd=[3, 4]), expected)
    gap = {"a": 1, "b": -1}
    assert_same(g.observe(1, {"view": gap}, sd=2), g.observe(1, gap, sd=2))
    assert_same(g.fuse(cv.Gaussian({"c": 1, "a": 2}, sd=[3, 4])), expected)
    assert_same(cv.Gaussian({"c": 1, "a": 2}, sd=[3, 4]).fuse(g), expected)
    assert_same(g.fuse(g[list("edcba")]), g.fuse(g))


def test_a_contradiction_names_the_facts():
    g = cv.Gaussian({"a": 0, "b": 0, "c": 0}, factor=[[1, 0], [2, 0], [1, 1]])
    with pytest.raises(cv.CovaryError, match="given a=1, b must be 2, not 3"):
        g.given(c=5, a=1, b=3)
    with pytest.raises(cv.CovaryError, match="in row 1"):
        g.given(a=1, b=[2, 3])
    with pytest.raises(cv.CovaryError, match=r"about 'a', 'b'.*must be 0, not 1"):
        g.observe(1, [2, -1, 0], sd=0)
    with pytest.raises(cv.CovaryError, match="k must be 4, not 5"):
        cv.Gaussian({"j": 0, "k": 4}, sd=[1, 0]).given(j=0, k=5)
    with pytest.raises(cv.CovaryError, match="contradict"):
        cv.Gaussian.flat(1).observe([1, 2], [[1], [1]], sd=0)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda g: g.given(z=1), "No variable 'z'"),
        (lambda g: g.given({"a": 1}, a=2), "twice"),
        (lambda g: g.given({"a": 1, 0: 2}), "Duplicate"),
        (lambda g: g.given([1, 2]), "need names"),
        (lambda g: g.given(a=np.inf), "'a' is infinite"),
        (lambda g: g.given(a="tall"), "'a' must be real numbers"),
        (lambda g: g.given(a=[1, 2], b=[1, 2, 3]), "do not broadcast"),
        (lambda g: g.observe({"a": 1}), "needs its noise"),
        (lambda g: g.observe([1, 2], sd=1), r"\(2,\).*\(5,\)"),
        (lambda g: g.observe([1], np.ones((1, 4)), sd=1), r"\(1, 4\)"),
        (lambda g: g.fuse(cv.Gaussian({"z": 0}, sd=1)), "No variable 'z'"),
        (lambda g: g.fuse(cv.Gaussian([0], sd=1)), "1 variables"),
        (lambda g: g.fuse(3), "another Gaussian"),
        (lambda g: g * g, "fuse"),
        (lambda g: g + g, "add_independent"),
        (lambda g: pd.Series([1, 2]) @ g, "not an array"),
        (lambda g: g / 0, "zero"),
    ],
)
def test_bad_evidence_is_named(ask, message):
    with pytest.raises(cv.CovaryError, match=message):
        ask(random_gaussian(np.random.default_rng(0)))


@given(seeds, ranks)
def test_affine_maps(rng, rank):
    g, A, b = random_gaussian(rng, rank=rank), rng.normal(size=(7, 5)), rng.normal(size=7)
    assert_same(A @ g + b, cv.Gaussian(A @ g.mean + b, cov=A @ g.cov @ A.T))
    assert_same(1 - 2 * g, cv.Gaussian(1 - 2 * g.mean, cov=4 * g.cov, names=g.names))
    assert_allclose(g.add_independent(g[list("edcba")]).cov, 2 * g.cov)
    assert_allclose(g.assign(gap={"a": 1, "b": -1}).cov[-1, :5], g.cov[0] - g.cov[1], atol=1e-12)
    assert_same(g.assign(a={"a": 2}), g * {"a": 2})
