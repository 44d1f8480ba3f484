"""The row primitive: both of its bodies against the general algebra and the textbook."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary import kernels
from covary.algebra import condition, density
from covary.distributions.gaussian import belief_of
from covary.distributions.holes import Solver

KINDS = ["full", "related", "nearly related", "low rank", "constant"]
bodies = pytest.mark.parametrize("numbers", [0, kernels.LARGE], ids=["numpy", "kernel"])


def case(kind, size=7, count=301, missing=0.3):
    """A Gaussian in units twelve orders apart, and draws from it with holes."""
    rng = np.random.default_rng(size)
    factor = rng.normal(size=(size, size))
    if "related" in kind:
        factor[2] = factor[0] + 1e-6 * factor[2] * ("nearly" in kind)
        factor[5], factor[6] = factor[1] + factor[3], 0
    factor = {"low rank": factor[:, :3], "constant": 0 * factor}.get(kind, factor)
    units = 10.0 ** rng.integers(-6, 7, size)
    g = cv.Gaussian(rng.normal(size=size) * units, factor=factor * units[:, None])
    x = g.sample(count, rng=1)
    x[rng.random(x.shape) < missing] = np.nan
    x[0] = np.nan
    return g, x, units


def dense(solved, x):
    filled, sd = x.copy(), np.zeros(x.shape)
    filled[solved.row, solved.column], sd[solved.row, solved.column] = solved.mean, solved.sd
    return filled, sd


@bodies
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", KINDS)
def test_the_plan_agrees_with_conditioning(kind, order, numbers):
    g, x, units = case(kind)
    belief, x = belief_of(g), np.asarray(x, order=order)
    solver, tolerance = Solver(belief, numbers), 1e-7 if "nearly" in kind else 1e-11
    for ours, theirs in zip(dense(solver.solve(x), x), condition.fill(belief, x), strict=True):
        assert_allclose(ours / units, theirs / units, atol=tolerance)
        assert_array_equal(ours == 0, theirs == 0)
    for ours, theirs in zip(solver.score(x), density.of_seen(belief, x), strict=True):
        assert_allclose(ours, theirs, atol=1e-6 if "nearly" in kind else 1e-9)


@bodies
@pytest.mark.parametrize(("size", "missing"), [(1, 0.3), (33, 0.15), (40, 0.8), (110, 0.95)])
def test_holes_follow_the_schur_complement(size, missing, numbers):
    rng = np.random.default_rng(0)
    cov = 0.7 ** abs(np.subtract.outer(range(size), range(size)))
    x = np.where(rng.random((40, size)) < missing, np.nan, rng.normal(size=(40, size)))
    weights, spread = rng.random(40), np.zeros((size, size))
    belief = belief_of(cv.Gaussian(np.zeros(size), cov=cov))
    solved = Solver(belief, numbers).solve(x, weights, spread=True)
    for row, weight, filled, sd in zip(x, weights, *dense(solved, x), strict=True):
        hole, seen = np.isnan(row), ~np.isnan(row)
        slopes = np.linalg.solve(cov[seen][:, seen], cov[seen][:, hole]).T
        rest = cov[hole][:, hole] - slopes @ cov[seen][:, hole]
        spread[np.ix_(hole, hole)] += weight * rest
        assert_allclose(filled[hole], slopes @ row[seen], atol=1e-12)
        assert_allclose(sd[hole] ** 2, rest.diagonal(), atol=1e-12)
    assert_allclose(solved.spread, spread, atol=1e-11)


@pytest.mark.parametrize("kind", KINDS)
def test_the_bodies_agree_on_the_extras(kind):
    g, x, _ = case(kind, count=2500)
    weights = np.linspace(0, 2, len(x))
    slow, fast = (
        Solver(belief_of(g), numbers).solve(x, weights, spread=True, culprit=True)
        for numbers in (0, kernels.LARGE)
    )
    for field in "rank", "status", "culprit":
        assert_array_equal(getattr(slow, field), getattr(fast, field))
    assert_allclose(slow.spread, fast.spread, atol=1e-9)
    assert_allclose(slow.expected, fast.expected, rtol=1e-8)


@bodies
def test_blame_is_the_worst_cell_when_left_out(numbers):
    g, x, _ = case("full", count=12)
    found = Solver(belief_of(g), numbers).blame(x)
    assert found.column[0] == -1
    for row, column, expected in list(zip(x, found.column, found.expected, strict=True))[1:]:
        filled, sd = g.impute(np.where(np.eye(7), np.nan, row))
        assert column == np.nanargmax(abs(row - filled.diagonal()) / sd.diagonal())
        assert expected == pytest.approx(filled[column, column])


@bodies
def test_blame_with_twins_totals_and_fill_values(numbers):
    g = cv.Gaussian({"a": 0, "b": 0, "c": 0}, sd=1, corr=0.5)
    g = g.assign(twin={"c": 1}, total={"a": 1, "b": 1})
    nan = np.nan
    rows = [[9, 0, 0, 0, 0], [0, 0, 9, 9, 0], [0, nan, 0, 0, 30], [9.97e36, 1, 1, 1, nan]]
    found = Solver(belief_of(g), numbers).blame(np.array(rows))
    assert_array_equal(found.column[[0, 2, 3]], [0, 4, 0])
    assert found.column[1] in (2, 3)
    assert_allclose(found.expected, [0, 0, 0, 2 / 3], atol=1e-12)
    assert_array_equal(np.isinf(found.distance), [True, False, False, False])
    assert_array_equal(found.rank, 3)


@pytest.mark.parametrize("count", [10, 40_000])
def test_a_row_that_cannot_be_filled_is_named(count):
    g = cv.Gaussian({"a": 0, "b": 0}, sd=1).assign(twin={"a": 1})
    x = g.sample(count, rng=0)
    x[:, 1], x[7] = np.nan, [1, np.nan, 2]
    with pytest.raises(cv.CovaryError, match=r"row 7.*contradict"):
        g.impute(x)
    assert np.flatnonzero(np.isinf(g.logpdf(x))).tolist() == [7]
    x[7, 0] = np.inf
    with pytest.raises(cv.CovaryError, match=r"row 7.*'a' is infinite"):
        g.impute(x)


def test_many_rows_give_the_same_bits_on_any_number_of_threads(monkeypatch):
    g, x, _ = case("related", count=90_000)
    answers = []
    for threads in "13":
        monkeypatch.setenv("COVARY_THREADS", threads)
        answers.append((*g.impute(x), g.logpdf(x), cv.fit(x[:40_000]).gaussian.cov))
    for one, several in zip(*answers, strict=True):
        assert_array_equal(one, several)
    assert_allclose(answers[0][0][-50:], g.impute(x[-50:])[0], rtol=1e-9)


def test_a_low_rank_density_with_many_patterns_is_that_of_each_marginal():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(12, 3)) * 10.0 ** rng.integers(-6, 7, (12, 1))
    g = cv.Gaussian(np.zeros(12), factor=factor)
    x = np.where(rng.random((80, 12)) < 0.5, np.nan, g.sample(80, rng=0))
    x = x[~np.isnan(x).all(axis=1)]
    marginals = [g[np.flatnonzero(row == row)].logpdf(row[row == row]) for row in x]
    assert_allclose(g.logpdf(x), marginals, atol=1e-7)
