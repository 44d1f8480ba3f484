"""Ranges as facts, against SciPy's truncated normal, mpmath and quadrature."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import covary as cv

inf, nan = np.inf, np.nan
COV = np.array([[1, 0.6, -0.3], [0.6, 4, 0.8], [-0.3, 0.8, 2]])
G = cv.Gaussian({"a": 0, "b": 1, "c": -2}, cov=COV)
RANGES = [(-inf, -1), (0.5, inf), (-1, 2), (-inf, inf), (4, 4.5), (-inf, -30), (30, 31)]


def grid(g, ranges, count=60):
    """Gauss-Legendre points over these finite ranges, and the mass at each."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    axes = [low + (high - low) * (nodes + 1) / 2 for low, high in ranges]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(ranges))
    volumes = np.prod(
        np.meshgrid(*[weights * np.ptp(r) / 2 for r in ranges], indexing="ij"), axis=0
    )
    return points, volumes.ravel() * stats.multivariate_normal(g.mean, g.cov).pdf(points)


def assert_moments(found, points, masses, tolerance):
    cov = np.cov(points.T, aweights=masses, ddof=0)
    sd = np.sqrt(cov.diagonal())
    assert_allclose((found.mean - np.average(points, 0, masses)) / sd, 0, atol=tolerance)
    assert_allclose((found.cov - cov) / np.outer(sd, sd), 0, atol=tolerance)
    assert found.log_evidence == pytest.approx(np.log(masses.sum()), abs=tolerance)


@pytest.mark.parametrize(("low", "high"), RANGES)
def test_one_range_is_the_truncated_normal_and_the_regression_on_it(low, high):
    after, theirs = G.given(a=cv.between(low, high)), stats.truncnorm(low, high)
    assert after.names == G.names
    assert_allclose(after.mean, G.mean + COV[0] * theirs.mean(), rtol=1e-11)
    assert_allclose(after.cov, COV + np.outer(COV[0], COV[0]) * (theirs.var() - 1), rtol=1e-6)
    levels = [1e-6, 0.05, 0.5, 0.99]
    assert_allclose(after["a"].quantile(levels), theirs.ppf(levels), rtol=1e-9, atol=1e-10)
    x = [*theirs.ppf([0.3, 0.8]), -100, 100]
    assert_allclose(after["a"].logpdf(x), theirs.logpdf(x))
    assert after.prob(upper={"a": x[0]}).value == pytest.approx(0.3)
    assert after.log_evidence == G.prob({"a": low}, {"a": high}).log
    draws = after.sample(5000, rng=0)
    assert stats.kstest(draws[:, 0], theirs.cdf).pvalue > 0.001
    assert stats.kstest((draws[:, 1] - 0.6 * draws[:, 0] - 1) / 3.64**0.5, "norm").pvalue > 0.001


@pytest.mark.parametrize(("low", "high"), [(3, inf), (7, 9), (30, inf), (1e4, inf), (2, 2 + 1e-9)])
def test_moments_keep_their_digits_far_out_and_in_thin_ranges(low, high):
    with mpmath.workdps(80):
        a, b = mpmath.mpf(low), mpmath.mpf(min(high, 1e9))
        mass = mpmath.ncdf(-a) - mpmath.ncdf(-b)
        mean = (mpmath.npdf(a) - mpmath.npdf(b)) / mass
        variance = 1 + (a * mpmath.npdf(a) - b * mpmath.npdf(b)) / mass - mean**2
    after = G.given(a=cv.between(low, high))["a"]
    assert_allclose([after.mean, after.cov], [float(mean), float(variance)], rtol=1e-11)


def test_another_variable_follows_quadrature():
    after = G.given(a=cv.below(-1))
    portfolio = {"b": 2, "c": -1} @ after + 1
    line = G.assign(p={"b": 2, "c": -1}).regression("p", on="a")

    def mixed(function, p):
        def term(a):
            return stats.norm.pdf(a) * function(
                p, 1 + line.intercept + line.slopes * a, line.cov**0.5
            )

        return integrate.quad(term, -12, -1)[0] / stats.norm.cdf(-1)

    assert mixed(stats.norm.cdf, portfolio.quantile(0.01)) == pytest.approx(0.01, rel=1e-8)
    assert portfolio.prob(lower=3).value == pytest.approx(mixed(stats.norm.sf, 3), rel=1e-8)
    assert portfolio.pdf(3) == pytest.approx(mixed(stats.norm.pdf, 3), rel=1e-8)
    assert_allclose(after.summary(0.98).low, after.quantile(0.01))


@pytest.mark.parametrize("ranges", [[(-1, 2), (0, 3), (-9, -1)], [(5, 9), (-14, -6), (3, 9)]])
def test_several_ranges_follow_quadrature(ranges):
    facts = {name: cv.between(*ends) for name, ends in zip("abc", ranges, strict=True)}
    after, (points, masses) = G.given(facts), grid(G, ranges, 40)
    assert_moments(after, points, masses, 1e-3)
    assert_array_equal(after.cov, G.given(facts).cov)
    draws = after.sample(20_000, rng=0)
    assert len(np.unique(draws[:, 0])) == len(draws)
    assert (abs(draws.mean(axis=0) - after.mean) < 4 * after.sd / len(draws) ** 0.5).all()
    assert_allclose(np.corrcoef(draws.T), after.corr, atol=0.03)
    part = grid(G, [(ranges[0][0], after["a"].quantile(0.2)), *ranges[1:]], 40)[1].sum()
    assert part / masses.sum() == pytest.approx(0.2, rel=2e-3)


@pytest.mark.parametrize(
    ("limit", "weakest", "strongest"), [(0, 0.3, 0.9), (4, 0.3, 0.9), (2, 0.5**0.5, 0.5**0.5)]
)
def test_twenty_ranges_with_a_common_factor(limit, weakest, strongest):
    """Given the factor they are independent, which leaves one integral."""
    loadings, z = np.linspace(weakest, strongest, 20), np.linspace(-8, 16, 2001)[:, None]
    own = np.sqrt(1 - loadings**2)
    g = cv.Gaussian(np.zeros(20), factor=np.column_stack([loadings, np.diag(own)]))
    t = (limit - loadings * z) / own
    masses = stats.norm.pdf(z[:, 0]) * stats.norm.sf(t).prod(axis=1) * (z[1] - z[0])
    hazard = np.exp(stats.norm.logpdf(t) - stats.norm.logsf(t))
    means, variances = loadings * z + own * hazard, own**2 * (1 + hazard * (t - hazard))
    cov = np.cov(means.T, aweights=masses, ddof=0) + np.diag(np.average(variances, 0, masses))
    after, sd = g.given(dict.fromkeys(range(20), cv.above(limit))), np.sqrt(cov.diagonal())
    assert_allclose((after.mean - np.average(means, 0, masses)) / sd, 0, atol=1e-3)
    assert_allclose((after.cov - cov) / np.outer(sd, sd), 0, atol=1e-3)
    assert after.log_evidence == pytest.approx(np.log(masses.sum()), abs=1e-3)


def test_the_order_of_evidence_is_irrelevant():
    low, first = cv.below(-1), G.given(c=0.5)
    direct, mixed, ranged = first.given(a=low), G.given(a=low, c=0.5), G.given(a=low)
    later = ranged.given(c=0.5)
    for other in mixed, later, later.given(a=low), G.given(a=cv.below(3), c=0.5).given(a=low):
        assert other.names == ("a", "b")
        assert_allclose([other.mean, other.sd], [direct.mean, direct.sd])
    total = first.log_evidence + direct.log_evidence
    assert_allclose([mixed.log_evidence, ranged.log_evidence + later.log_evidence], total)
    assert_allclose(ranged.given(a=-2).cov, G.given(a=-2).cov)
    read = G.observe({"b": 0}, sd=1).given(a=low)
    assert_allclose(ranged[["b", "c"]].observe({"b": 0}, sd=1).cov, read.cov[1:, 1:])
    assert_allclose(ranged.impute([nan, nan, 0.5])[0], [*direct.mean, 0.5])
    assert ranged.logpdf([nan, nan, 0.5]) == pytest.approx(later.log_evidence)


def test_units_and_independent_noise():
    unit, shift = np.array([1e-9, -1e9, 3]), np.array([5e-9, 0, 1e3])
    plain = G.given(a=cv.below(-1), b=cv.above(2))
    scaled = (G * unit + shift).given(a=cv.below(4e-9), b=cv.below(-2e9))
    for each in scaled, plain * unit + shift:
        assert_allclose([each.mean, each.sd], [plain.mean * unit + shift, plain.sd * abs(unit)])
    noisy = plain.add_independent(cv.Gaussian([0, 0, 1], sd=1))
    assert_allclose(noisy.cov, plain.cov + np.eye(3))


def test_singular_flat_and_diagonal_gaussians():
    g = G.assign(twin={"a": -2}, zero={})
    after = g.given(a=cv.above(1), twin=cv.above(-4), zero=cv.between(-1, 0))
    assert_allclose(after[["a", "b", "c"]].cov, G.given(a=cv.between(1, 2)).cov)
    draws = after.sample(100, rng=0)
    assert_allclose(draws[:, 3:], np.outer(draws[:, 0], [-2, 0]))
    assert after["zero"].quantile(0.3) == after["zero"].sd == 0
    simplex = cv.Gaussian([0, 0], sd=1).assign(total={0: 1, 1: 1})
    corner = simplex.given({0: cv.above(0), 1: cv.above(0), "total": cv.below(1e-3)})
    assert_allclose(corner.mean, [1e-3 / 3, 1e-3 / 3, 2e-3 / 3], rtol=1e-3)

    half = cv.Gaussian(np.zeros(300), sd=2).given(dict.fromkeys(range(30), cv.above(0)))
    assert_allclose(half.mean, np.where(np.arange(300) < 30, 2 * (2 / np.pi) ** 0.5, 0))
    partly = cv.Gaussian.flat(["a", "b"]).observe({"a": 0}, sd=1).given(a=cv.above(0))
    assert_allclose(partly.sd, [(1 - 2 / np.pi) ** 0.5, inf])


def test_many_variables_stay_low_rank():
    loadings = np.random.default_rng(0).normal(size=(30_000, 2))
    mean = np.zeros(len(loadings))
    g = cv.Gaussian(mean, factor=loadings).add_independent(cv.Gaussian(mean, sd=1))
    for each in g, cv.Mixture(g + np.array([mean, mean + 1])):
        whole, few = ((2 * part.given({0: cv.below(-3)})) for part in (each, each[[0, 1, 2]]))
        assert_allclose([whole.mean[:3], whole.sd[:3]], [few.mean, few.sd])


def test_a_batch_equals_a_loop():
    ends, values = np.array([-2, 0.5, inf]), np.array([[0.0], [1.0]])
    for others in {}, {"b": cv.above(0)}:
        batch = G.given(a=cv.below(ends), c=values, **others)
        assert batch.sample(4, rng=0).shape == (4, 2, 3, 2)
        for i, j in np.ndindex(2, 3):
            one = G.given(a=cv.below(ends[j]), c=values[i, 0], **others)
            for read in "mean", "cov", "log_evidence":
                assert_allclose(getattr(batch, read)[i, j], getattr(one, read), atol=3e-3)
        assert_allclose(batch.median[1, 2], batch.batch[1, 2].median, atol=3e-3)


def test_a_mixture_given_a_range():
    calm, crash = G[["a", "b"]], cv.Gaussian({"a": -3, "b": -4}, sd=[2, 3], corr=0.9)
    after = cv.Mixture([calm, crash], [0.9, 0.1]).given(a=cv.below(-2))
    ranges = [(-20, -2), (-30, 20)]
    (points, first), second = grid(calm, ranges, 120), grid(crash, ranges, 120)[1]
    masses = 0.9 * first + 0.1 * second
    assert_moments(after, points, masses, 1e-9)
    assert after.weights[1] == pytest.approx(0.1 * second.sum() / masses.sum())
    ranges[1] = -30, after["b"].quantile(0.05)
    part = 0.9 * grid(calm, ranges, 120)[1].sum() + 0.1 * grid(crash, ranges, 120)[1].sum()
    assert part / masses.sum() == pytest.approx(0.05)
    assert after.prob(upper={"b": ranges[1][1]}).value == pytest.approx(0.05)
    density = 0.9 * calm.pdf([-3, 0]) + 0.1 * crash.pdf([-3, 0])
    assert_allclose(after.pdf([[-3, 0], [0, 0]]), [density / masses.sum(), 0])
    assert_allclose(after.sample(20_000, rng=0).mean(axis=0), after.mean, atol=0.1)


def test_a_range_may_rule_out_a_component():
    m = cv.Mixture([G * [0, 1, 1], G + 5]).given(a=cv.above(1))
    alone = (G + 5).given(a=cv.above(1))
    assert_array_equal(m.weights, [0, 1])
    assert_allclose([m.mean, m.sd, m.median], [alone.mean, alone.sd, alone.median])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cv.between(2, 1), "from 2 to 1 is empty. Swap"),
        (lambda: cv.between(1, 1), "empty. For one value"),
        (lambda: cv.below(-inf), "is empty"),
        (lambda: cv.above(nan), "NaN"),
        (lambda: cv.above("high"), "real numbers"),
        (lambda: G.given(aa=cv.above(0)), "Did you mean 'a'"),
        (lambda: (G * 0).given(a=cv.above(1)), "'a' leave a range with no probability"),
        (lambda: G.given(a=cv.above(1e200)), "no probability"),
        (lambda: G.given(a=cv.above(1)).given(a=cv.below(0)), "no probability"),
        (lambda: G.given(a=cv.above(1)).given(a=[2, 0]), "no probability in row 1"),
        (lambda: G.assign(d={"a": 1}).given(a=cv.above(1), d=0), "no probability"),
        (lambda: cv.Mixture([G * 0]).given(a=cv.above(1)), "no probability under every"),
        (lambda: cv.Gaussian.flat(["a"]).given(a=cv.above(0)), "'a' is flat"),
        (lambda: G.given(a=cv.above([1, 2]), b=[1, 2, 3]), "do not broadcast"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(cv.CovaryError, match=message):
        call()
