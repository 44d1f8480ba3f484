"""Mixtures against sums over components, each by the textbook's formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax

import covary as cv

rng = np.random.default_rng(0)
WEIGHTS, MEANS = np.array([0.5, 0.3, 0.2]), 2 * rng.normal(size=(3, 4))
FACTORS = rng.normal(size=(3, 4, 6))
COVS, NAMES, nan = FACTORS @ FACTORS.mT, list("abcd"), np.nan
M = cv.Mixture(cv.Gaussian(MEANS, cov=COVS, names=NAMES), WEIGHTS)


def moments(weights, means, covs):
    mean = weights @ means
    second = np.einsum("k,kij->ij", weights, covs + means[:, :, None] * means[:, None])
    return mean, second - np.outer(mean, mean)


def kalman(through, y, noise):
    """The weights, means and covariances after a reading, and its log density."""
    spread = through @ COVS @ through.T + noise
    gains, expected = COVS @ through.T @ np.linalg.inv(spread), MEANS @ through.T
    logs = np.log(WEIGHTS) + list(map(stats.multivariate_normal.logpdf, [y] * 3, expected, spread))
    means = MEANS + np.einsum("kij,kj->ki", gains, y - expected)
    return softmax(logs), means, COVS - gains @ through @ COVS, logsumexp(logs)


def assert_moments(found, mean, cov):
    assert_allclose(found.mean, mean, atol=1e-11)
    assert_allclose(found.cov, cov, atol=1e-10)


def test_moments_marginals_and_affine_maps():
    mean, cov = moments(WEIGHTS, MEANS, COVS)
    assert_moments(M, mean, cov)
    assert_moments(M[["c", "a"]], mean[[2, 0]], cov[np.ix_([2, 0], [2, 0])])
    assert_moments(M["b"], mean[1], cov[1, 1])
    a, by = FACTORS[0].T[:2], np.array([1, -2, 0, 4])
    assert_moments(a @ M, a @ mean, a @ cov @ a.T)
    assert_moments(3 - M * by / 2, 3 - mean * by / 2, cov * np.outer(by, by) / 4)
    gap = mean[0] - mean[1], cov[0, 0] + cov[1, 1] - 2 * cov[0, 1]
    assert_moments({"a": 1, "b": -1} @ M, *gap)
    assert_moments(M.assign(gap={"a": 1, "b": -1})["gap"], *gap)
    noise = cv.Gaussian(dict(zip("dcba", by, strict=True)), sd=2)
    assert_moments(M.add_independent(noise), mean + by[::-1], cov + 4 * np.eye(4))
    assert np.shape(M["b"].sample(5, rng=0)) == np.shape(M["b"].logpdf(np.zeros(5))) == (5,)


@pytest.mark.parametrize("far", [1, 1e4])
def test_evidence_moves_the_weights(far):
    weights, means, covs, log = kalman(np.eye(4)[[3, 1]], [far, -1], 0)
    after = M.given(d=far, b=-1)
    assert after.names == ("a", "c")
    assert_allclose(after.weights, weights)
    assert_allclose(after.components.mean, means[:, ::2])
    assert_allclose(after.components.cov, covs[:, ::2, ::2])
    assert_allclose(after.log_evidence, log)
    assert_allclose(M.given(b=-1).given(d=far).weights, weights)

    through = FACTORS[1].T[:2]
    weights, means, covs, log = kalman(through, [far, 2], np.diag([0, 0.25]))
    after = M.observe([far, 2], through, sd=[0, 0.5])
    assert_allclose([*after.weights, after.log_evidence], [*weights, log])
    assert_allclose(after.components.mean, means)
    assert_allclose(M.observe([far] * 4, sd=1).weights, kalman(np.eye(4), [far] * 4, np.eye(4))[0])
    fused = M.fuse(cv.Gaussian({"c": far}, sd=2))
    assert_allclose(fused.weights, kalman(np.eye(4)[[2]], [far], 4)[0])


@pytest.mark.parametrize("count", [1, 30, 12_000])
@pytest.mark.parametrize("batched", [False, True])
def test_rows_with_holes_are_scored_and_filled(count, batched):
    m = cv.Mixture(M.components, [WEIGHTS]) if batched else M  # a batch takes the general way
    x = M.sample(min(count, 30) if batched else count, rng=0)
    x[np.random.default_rng(count).random(x.shape) < 0.3] = nan
    for row, log, filled, sd in list(zip(x, m.logpdf(x), *m.impute(x), strict=True))[-30:]:
        seen = row == row
        *after, expected = (
            kalman(np.eye(4)[seen], row[seen], 0) if seen.any() else (WEIGHTS, MEANS, COVS, 0)
        )
        mean, cov = moments(*after)
        assert log == pytest.approx(expected, abs=1e-11)
        assert_allclose([filled, sd**2], [mean, cov.diagonal()], atol=1e-10)
        assert_array_equal([filled[seen], sd[seen]], [row[seen], 0 * row[seen]])


def test_a_frame_comes_back_as_it_was():
    table = pd.DataFrame(
        {"id": ["p", "q"], "d": [1, nan], "c": 0.5, "b": nan, "a": 2}, index=[7, 3]
    )
    filled, sd = M.impute(table)
    assert (list(filled.columns), list(filled.index)) == (list(table.columns), [7, 3])
    assert filled.loc[3, "d"] == pytest.approx(M.given(c=0.5, a=2)["d"].mean)
    assert sd.loc[7, "d"] == 0
    assert_allclose(M.logpdf(table), M.logpdf(table[NAMES].to_numpy()))


def test_probabilities_and_quantiles():
    sds, levels = np.sqrt(COVS.diagonal(0, 1, 2)), np.array([1e-12, 0.05, 0.5, 0.999])
    cdfs = stats.norm.cdf(M.quantile(levels)[:, None], MEANS, sds)
    assert_allclose(WEIGHTS @ cdfs, np.tile(levels, (4, 1)).T, rtol=1e-10)
    assert_allclose(M.summary(0.9).low, M.quantile(0.05))
    tail = logsumexp(stats.norm.logsf(300, MEANS[:, 0], sds[:, 0]), b=WEIGHTS)
    assert M.prob(lower={"a": 300}).log == pytest.approx(tail)
    each = [
        stats.multivariate_normal(m[:2], c[:2, :2]).cdf([1, 0])
        for m, c in zip(MEANS, COVS, strict=True)
    ]
    assert M.prob(upper={"a": 1, "b": 0}).value == pytest.approx(WEIGHTS @ each, rel=1e-4)


@pytest.mark.parametrize("weights", [WEIGHTS, [WEIGHTS, WEIGHTS]], ids=["one", "batch"])
def test_draws_follow_the_distribution(weights):
    m = cv.Mixture(M.components, weights)
    draws = m.sample(20_000, rng=0)
    assert draws.shape == (20_000, *m.batch_shape, 4)
    assert_array_equal(draws, m.sample(20_000, rng=0))
    totals, sds = draws.sum(axis=-1).ravel(), np.sqrt(COVS.sum(axis=(1, 2)))
    uniform = stats.norm.cdf(totals[:, None], MEANS.sum(axis=1), sds) @ WEIGHTS
    assert stats.kstest(uniform, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(uniform[1:], uniform[:-1])[0, 1]) < 0.03


def test_a_batch_equals_a_loop():
    values = np.array([-1.0, 0.5, 4.0])  # as many as there are components
    batch = M.given(a=values) + np.outer(values, [1, 1, 1])
    assert batch.batch_shape == (3,)
    for i, value in enumerate(values):
        one = M.given(a=value) + value
        for read in "weights", "mean", "cov", "log_evidence", "median":
            assert_allclose(getattr(batch, read)[i], getattr(one, read))
            assert_allclose(getattr(batch.batch[i], read), getattr(one, read))
        assert batch.logpdf([0, 1, nan])[i] == pytest.approx(one.logpdf([0, 1, nan]))
        assert batch.prob(upper={"b": 1}).value[i] == pytest.approx(one.prob(upper={"b": 1}).value)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("repeats", [1, 20_000])
def test_a_point_mass_outweighs_a_density_in_any_units(unit, repeats):
    dry, wet = (
        cv.Gaussian({"rain": 0, "sun": 9}, sd=[0, 1]),
        cv.Gaussian({"sun": 2, "rain": 3}, sd=1),
    )
    m = cv.Mixture([dry, wet], [0.6, 0.4]) * [unit, 1]
    assert_array_equal(m.given(rain=[0, unit]).weights, [[1, 0], [0, 1]])
    assert_array_equal(m.observe({"rain": [0, unit]}, sd=0).weights, [[1, 0], [0, 1]])
    assert m.given(rain=0).log_evidence == pytest.approx(np.log(0.6))
    assert m.given(rain=0, sun=9).log_evidence == pytest.approx(m.logpdf([0, 9]))
    x = np.tile([[0, nan], [unit, nan], [nan, 5.5]], (repeats, 1))
    assert_allclose(m.impute(x)[0][-3:], [[0, 9], [unit, 2], [1.2 * unit, 5.5]])
    assert_allclose(m.logpdf(x)[-3:-1], np.log([0.6, 0.4 * stats.norm.pdf(2) / unit]))
    assert m["rain"].quantile([0.01, 0.6]).tolist() == [0, 0]
    assert m["rain"].quantile(0.8) == pytest.approx(3 * unit)


@pytest.mark.parametrize("count", [5, 10_000])
def test_a_total_and_a_constant_stay_exact(count):
    m = M.assign(total={"a": 1, "b": 1}, third={}) + {"third": 1 / 3}
    x = m.sample(count, rng=0)
    assert_allclose(x[:, 4], x[:, 0] + x[:, 1], atol=1e-12)
    assert_allclose(m.given(a=1, b=2, total=3).weights, M.given(a=1, b=2).weights)
    holed = np.where([0, 1, 0, 1, 0, 1], nan, x)
    filled, sd = m.impute(holed)
    assert_allclose(filled[:, 1], x[:, 1], atol=1e-12)
    assert_allclose(sd[:, 1], 0, atol=1e-12)
    assert {*filled[:, 5], m["third"].mean, m["third"].median} == {1 / 3}
    assert {*sd[:, 5], m["third"].sd} == {0}
    x[3, 4] += 1
    assert np.flatnonzero(np.isinf(m.logpdf(x))).tolist() == [3]
    with pytest.raises(cv.CovaryError, match=r"row 3.*impossible under every component"):
        m.impute(x)


def test_weights_are_divided_by_their_sum_and_may_be_zero():
    m = pickle.loads(pickle.dumps(cv.Mixture(M.components, [3, 0, 1])))
    assert_allclose(m.weights, [0.75, 0, 0.25])
    assert m.given(a=1).weights[1] == 0
    assert_moments(m, *moments(m.weights, MEANS, COVS))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cv.Mixture(M.components, [1, -1, 1]), "component 1 is -1"),
        (lambda: cv.Mixture(M.components, [0.5, 0.5]), r"shape \(2,\), but there are 3"),
        (lambda: cv.Mixture(M.components, 1), "but there are 3"),
        (lambda: cv.Mixture(M.components, [0, 0, 0]), "all zero"),
        (lambda: cv.Mixture(M.components, [1, nan, 1]), "weights.*nan"),
        (lambda: cv.Mixture(cv.Gaussian([0, 1], sd=1), [1, 1]), "last batch axis"),
        (lambda: cv.Mixture([]), "list of Gaussians"),
        (lambda: cv.Mixture([cv.Gaussian.flat(1)]), "flat"),
        (lambda: cv.Mixture([cv.Gaussian({"a": 0}, sd=1), cv.Gaussian({"b": 0}, sd=1)]), "'b'"),
        (lambda: (M * 0).given(a=1), "'a' are impossible under every component"),
        (lambda: (M * 0).observe({"b": 1}, sd=0), "'b' are impossible under every component"),
        (lambda: M.given(aa=1), "Did you mean 'a'"),
        (lambda: M.given(a=np.inf), "infinite"),
        (lambda: M.impute([[0, 0, 0, 0], [np.inf, nan, 0, 0]]), "row 1.*'a' is infinite"),
        (lambda: M + M, "ambiguous"),
        (lambda: M.assign(e=lambda a: a), "sample"),
        (lambda: M.sample(-1), "whole number"),
        (lambda: M.sample(1, rng="x"), "rng"),
        (lambda: M.quantile(1), "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(cv.CovaryError, match=message):
        call()


def answers(means, factors, weights):
    m = cv.Mixture(cv.Gaussian(means, factor=factors, names=NAMES), weights)
    after = (2 * m).given(a=1.0).observe({"b": 0.5}, sd=1.0)
    x = [[0.0, 1, 2, 3], [1, nan, 0, nan]]
    return [after.weights, after.mean, after.cov, after.log_evidence, m.logpdf(x), *m.impute(x)]


def test_pytorch_gives_the_same_answers_with_gradients():
    torch = pytest.importorskip("torch")
    inputs = [torch.tensor(part, requires_grad=True) for part in (MEANS, FACTORS, WEIGHTS)]
    for ours, theirs in zip(answers(*inputs), answers(MEANS, FACTORS, WEIGHTS), strict=True):
        assert_allclose(ours.detach(), theirs, atol=1e-10)

    def with_quantiles(means, factors, weights):
        m = cv.Mixture(cv.Gaussian(means, factor=factors), weights)
        return *answers(means, factors, weights), m.quantile([0.1, 0.7])

    assert torch.autograd.gradcheck(with_quantiles, inputs, fast_mode=True)
    draws = cv.Mixture(cv.Gaussian(inputs[0], factor=inputs[1]), inputs[2]).sample(20_000, rng=0)
    assert draws.requires_grad
    assert_allclose(draws.detach().mean(0), M.mean, atol=0.1)


def test_a_mixture_passes_through_jit_and_vmap():
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        m = cv.Mixture(cv.Gaussian(jax.numpy.array(MEANS[:, :2]), sd=[1, 2]), WEIGHTS.tolist())
        after = jax.jit(jax.vmap(lambda m, x: m.given({0: x}), (None, 0)))(m, jax.numpy.arange(2.0))
        expected = cv.Mixture(cv.Gaussian(MEANS[:, :2], sd=[1, 2]), WEIGHTS).given({0: [0, 1]})
        assert_allclose(after.weights, expected.weights)
        assert_allclose(jax.jit(lambda: after.cov)(), after.cov)  # which leaves no tracer behind
        assert_allclose(jax.jit(lambda m: m.logpdf([0.5]))(after), expected.logpdf([0.5]))


def test_two_mixtures_add_and_multiply_pair_by_pair():
    other = cv.Mixture(cv.Gaussian(MEANS[:2] + 1, cov=COVS[1:], names=NAMES), [1, 3])
    turned = other[NAMES[::-1]]
    total = M.add_independent(turned)
    assert_allclose(total.weights, np.outer(WEIGHTS, [0.25, 0.75]).ravel())
    assert_moments(total, M.mean + other.mean, M.cov + other.cov)
    product = M.fuse(turned)
    assert_allclose(
        product.logpdf(MEANS) + product.log_evidence, M.logpdf(MEANS) + other.logpdf(MEANS)
    )
    ranged = M.given(a=cv.below(0))
    assert_allclose(ranged.add_independent(other).mean, ranged.mean + other.mean)
    with pytest.raises(cv.CovaryError, match="unless the second was given a range"):
        other.add_independent(ranged)
    with pytest.raises(cv.CovaryError, match="put the Mixture first"):
        M.components.batch[0].fuse(M)


def test_weights_whose_sum_overflows():
    assert_allclose(cv.Mixture(M.components, [1e308, 1e308, 0]).weights, [0.5, 0.5, 0])
