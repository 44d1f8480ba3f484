import json
import math

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_ndtr, logsumexp

import covary as cv
from covary.distributions.box import integrate, probability, rectangle
from covary.distributions.box.interval import Interval
from covary.distributions.box.plan import plan

INF = math.inf


def equicorrelated(size):
    return cv.Gaussian(np.zeros(size), sd=1, corr=0.5)


def exact_interval(low, high):
    return mp.ncdf(-low) - mp.ncdf(-high) if low > 0 else mp.ncdf(high) - mp.ncdf(low)


def exact_rectangle(corr, lower, upper):
    """The log probability in mpmath, integrating over the residual where the package does not."""
    with mp.workdps(30):
        corr, (a, c), (b, d) = mp.mpf(corr), map(mp.mpf, lower), map(mp.mpf, upper)
        rest = mp.sqrt(1 - corr**2)

        def integrand(e):
            ends = sorted([(c - rest * e) / corr, (d - rest * e) / corr])
            low, high = max(a, ends[0]), min(b, ends[1])
            return mp.npdf(e) * exact_interval(low, high) if low < high else mp.mpf(0)

        kinks = [(y - corr * x) / rest for x in (a, b) for y in (c, d)]
        kinks = [0, *(kink for kink in kinks if mp.isfinite(kink))]
        steps = [0, 0.03, 0.2, 1, 3, 10]
        edges = sorted({k + sign * step for k in kinks for step in steps for sign in (1, -1)})
        scale = max(map(integrand, edges)) or max(integrand(e + 1e-9) for e in edges)
        area = mp.quad(lambda e: integrand(e) / scale, edges, method="gauss-legendre", maxdegree=4)
        return float(mp.log(area * scale))


def one_factor(rng, size, shift):
    """A Gaussian, a box, and its log probability, which is then an integral in one dimension."""
    loadings = rng.uniform(-0.95, 0.95, size)
    own = np.sqrt(1 - loadings**2)
    lower = rng.uniform(-2.5, 0, size) + shift
    upper = np.where(rng.random(size) < 0.5, INF, lower + rng.uniform(0.5, 4, size))
    factor = np.linspace(-40, 40, 8001)
    low, high = ((end - loadings * factor[:, None]) / own for end in (lower, upper))
    top, bottom = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    inside = (top + np.log1p(-np.exp(bottom - top))).sum(axis=1)
    exact = logsumexp(inside + stats.norm.logpdf(factor)) + math.log(0.01)
    return cv.Gaussian(np.zeros(size), factor=np.c_[loadings, np.diag(own)]), lower, upper, exact


def test_reference_cases(shared):
    for case in json.loads((shared / "boxprob" / "cases.json").read_text())["cases"]:
        lower = [-INF if end is None else end for end in case["lower"]]
        upper = [INF if end is None else end for end in case["upper"]]
        p = cv.Gaussian(case["mean"], cov=case["cov"]).prob(lower, upper)
        assert abs(p.log - case["logp"]) <= p.relative_error, case["name"]
        assert p.relative_error <= (1e-8 if case["dim"] == 2 else 1e-3), case["name"]


def test_the_same_answer_on_every_call(monkeypatch):
    first = equicorrelated(4).prob(upper=0)
    assert first.value == pytest.approx(1 / 5, abs=first.error)
    assert equicorrelated(4).prob(upper=0).value == first.value
    threaded = equicorrelated(12).prob(upper=0).log
    monkeypatch.setenv("COVARY_THREADS", "1")
    assert equicorrelated(12).prob(upper=0).log == threaded


def test_both_tails():
    assert cv.Gaussian([0, 0, 0], sd=1).prob(upper=-25).log == pytest.approx(
        -949.9182240240608, 1e-14
    )
    for size, exact, rtol in (2, 1.712706823479993e-26, 1e-11), (3, 3.579013974240633e-30, 1e-3):
        for p in equicorrelated(size).prob(upper=-9), equicorrelated(size).prob(lower=9):
            assert p.value == pytest.approx(exact, rel=rtol, abs=0)


def test_box_of_independent_variables():
    for g in cv.Gaussian([0, 0], sd=1), cv.Gaussian([0, 0], cov=np.eye(2)):
        assert float(g.prob(1, 2)) == pytest.approx(0.01847020218128963, rel=1e-14)


@pytest.mark.parametrize("low", [-300, -38, -1, -1e-13, 0.3, 8, 1000])
@pytest.mark.parametrize("width", [1e-12, 1e-6, 1e-3, 0.015, 0.03, 2, INF])
def test_intervals(low, width):
    low, high = 5 + 3 * low, 5 + 3 * (low + width)
    with mp.workdps(50):
        exact = mp.log(exact_interval((mp.mpf(low) - 5) / 3, (mp.mpf(high) - 5) / 3))
    p = cv.Gaussian(5, sd=3).prob(low, high)
    assert abs(p.log - exact) <= p.relative_error < 1e-8


@pytest.mark.parametrize(
    ("corr", "lower", "upper"),
    [
        (0.3, [-1, -2], [0.5, 3]),
        (-0.8, [6, 5], [INF, INF]),
        (0.9, [30, -INF], [INF, 25]),
        (0.6, [1, 2], [1 + 1e-10, 2 + 1e-12]),
        (-0.5, [-9, 7], [INF, 7 + 1e-9]),
        (0.999999, [-INF, -INF], [-20, -20]),
        (1 - 2**-40, [2, -INF], [INF, 2]),
        (-1 + 2**-30, [-1, 0.25], [3, 0.25 + 1e-8]),
        (-1 + 2**-20, [0.01, 0.01], [INF, INF]),
    ],
)
def test_rectangles(corr, lower, upper):
    p = cv.Gaussian([0, 0], cov=[[1, corr], [corr, 1]]).prob(lower, upper)
    assert (
        abs(p.log - exact_rectangle(corr, lower, upper)) <= p.relative_error < 10 * rectangle.ERROR
    )


@pytest.mark.parametrize("shift", [0, 2, 12])
def test_the_error_estimate_is_honest(shift):
    rng, ratios = np.random.default_rng(shift), []
    for size in [3, 4, 5, 6, 8, 10, 14, 20] * 2:
        g, lower, upper, exact = one_factor(rng, size, shift)
        p = g.prob(lower, upper)
        assert p.relative_error <= 1e-3
        ratios.append(abs(p.log - exact) / p.relative_error)
    assert 0.1 < max(ratios) < 1


def test_a_tighter_tolerance():
    assert equicorrelated(5).prob(upper=0, rtol=2e-6).value == pytest.approx(1 / 6, rel=2e-6)


def test_running_out_of_work_warns(monkeypatch):
    monkeypatch.setattr(integrate, "BUDGET", 1000)
    with pytest.warns(cv.CovaryWarning, match="did not reach rtol=1e-09"):
        p = equicorrelated(4).prob(upper=0, rtol=1e-9)
    assert 1e-9 < abs(p.value - 0.2) < p.error


def test_a_thin_box_is_density_times_volume():
    g, corner = equicorrelated(6), np.linspace(-2, 3, 6)
    p = g.prob(corner, corner + 1e-11)
    volume = np.log(corner + 1e-11 - corner).sum()
    assert p.log == pytest.approx(
        stats.multivariate_normal(cov=g.cov).logpdf(corner) + volume, abs=1e-8
    )


@pytest.mark.parametrize("shift", [0, 15])
@pytest.mark.parametrize("rank", [4, 30])
def test_the_kernel_equals_the_algebra(shift, rank):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(rank + 2, rank)) + 1
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    low = rng.uniform(-2, 0, rank + 2) + unit @ np.full(rank, shift)
    high = np.where(rng.random(rank + 2) < 0.5, INF, low + 4)
    u = rng.random((rank, 512))
    with np.errstate(all="ignore"):
        stages = plan(unit, Interval(low, high, high - low), 1e-12)
        plain, compiled = (
            integrate.log_weights(stages, u, False)[0],
            integrate.log_weights_compiled(stages, u, False)[0],
        )
    assert np.isfinite(plain).any()
    np.testing.assert_allclose(compiled, plain, rtol=0, atol=1e-7)


def test_variables_that_are_one():
    g = cv.Gaussian([0, 0, 0], factor=[[1], [-2], [3]])
    exact = stats.norm.cdf(0.5) - stats.norm.cdf(-1)
    assert g.prob([-1, -1, -INF], [4, 9, INF]).value == pytest.approx(exact, rel=1e-12)
    assert g.prob([-1, -1, -30], [4, 9, 30]).value == pytest.approx(exact, rel=1e-12)
    assert g.prob(lower=1).value == g[[0, 1]].prob(lower=1).value == 0


def test_a_constant_is_inside_or_not():
    g = cv.Gaussian({"a": 0.1 + 0.2, "b": 0, "c": 0}, cov=[[0, 0, 0], [0, 1, 0.5], [0, 0.5, 1]])
    assert g.prob(upper=[0.3, 0, 0]).value == pytest.approx(1 / 3)
    assert g.prob(upper=[0.29, 0, 0]).value == 0
    assert cv.Gaussian(0, sd=0).prob(0, 0).value == 1


@pytest.mark.parametrize("reach", [0.5, 6, 25])
def test_a_bound_on_a_sum(reach):
    g = cv.Gaussian({"a": 0, "b": 0}, sd=1).assign(sum={"a": 1, "b": 1})
    p = g.prob({"a": reach - 0.3, "b": reach - 0.1, "sum": 2 * reach})
    a = reach - 0.3 + (np.arange(200_000) + 0.5) * 4e-5
    terms = stats.norm.logpdf(a) + log_ndtr(-np.maximum(reach - 0.1, 2 * reach - a))
    assert p.log == pytest.approx(logsumexp(terms) + math.log(4e-5), abs=1e-3)


def test_a_box_that_misses_the_support():
    g = cv.Gaussian({"a": 0, "b": 0}, sd=1).assign(sum={"a": 1, "b": 1})
    for most in 1, 2:
        p = g.prob({"a": 1, "b": 1}, {"sum": most})
        assert (p.value, p.error) == (0, 0)
    sliver = g.prob({"a": 1, "b": 1}, {"sum": 2 + 1e-6})
    assert sliver.value == pytest.approx(stats.norm.pdf(1) ** 2 * 1e-12 / 2, rel=1e-3, abs=0)


def test_names_and_units_do_not_matter():
    g = cv.Gaussian({"a": 1, "b": 2, "c": 3, "d": 4}, sd=[1, 2, 3, 4], corr=0.4)
    p = g.prob({"c": 2, "a": 0.5}, pd.Series({"d": 5.0}))
    assert p.log == pytest.approx(g.prob([0.5, -INF, 2, -INF], [INF, INF, INF, 5]).log, abs=1e-12)
    moved = (g * {"a": 1e-9, "c": -1e9})[["d", "c", "a"]]
    assert moved.prob({"a": 0.5e-9}, {"c": -2e9, "d": 5}).log == pytest.approx(p.log, abs=1e-9)
    assert g.prob().value == g.prob({"a": None}, [None] * 4).value == 1
    assert g.prob(-1e300, {"a": 1}).value == pytest.approx(0.5)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_batch_equals_a_loop(size):
    rng = np.random.default_rng(size)
    g = cv.Gaussian(rng.normal(size=(2, size)), factor=rng.normal(size=(2, size, size)))
    x = rng.normal(size=(3, 1, size))
    x[0, 0, 0], x[1, 0, -1] = INF, -INF
    loop = [[member.cdf(point[0]) for member in g.batch] for point in x]
    np.testing.assert_allclose(g.cdf(x), loop, rtol=1e-12)
    assert not g.cdf(x)[1].any()


def test_a_scalar_gaussian_works_element_by_element():
    x = np.linspace(-40, 9, 20_000)
    np.testing.assert_allclose(cv.Gaussian(1, sd=2).cdf(x), stats.norm.cdf(x, 1, 2), rtol=1e-12)


def test_only_bounded_variables_count():
    half = cv.Gaussian.flat(["a", "b"]).observe({"a": 0}, sd=1)
    assert half.prob({"a": 0}).value == pytest.approx(0.5)
    with pytest.raises(cv.CovaryError, match="'b' is flat"):
        half.prob({"b": 0})
    assert cv.Gaussian(np.zeros(10**5), sd=1).prob(0).log == pytest.approx(-1e5 * math.log(2))


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"lower": [0, 2], "upper": [1, 1]}, "lower bound of 'height', 2, is above"),
        ({"lower": [0, np.nan]}, "'height' is NaN"),
        ({"lower": {"heigth": 1}}, "Did you mean 'height'"),
        ({"upper": [1, 2, 3]}, r"shape \(3,\).*\(2,\)"),
        ({"upper": 0, "rtol": 0}, "rtol is 0"),
    ],
)
def test_bad_boxes(bounds, message):
    with pytest.raises(cv.CovaryError, match=message):
        cv.Gaussian({"weight": 0, "height": 0}, sd=1).prob(**bounds)


def test_too_many_linked_variables():
    with pytest.raises(cv.CovaryError, match="501 correlated variables, and the limit is 500"):
        equicorrelated(probability.MOST_LINKED + 1).prob(upper=0)
