import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from covary import kernels
from covary.kernels.threads import map_chunks
from tests.strategies import random_gaussian


def hard(kind, size):
    rng = np.random.default_rng(size)
    unit = 10 ** rng.uniform(-9, 9, size)
    if kind == "diagonal":
        return cv.Gaussian(unit * 100, sd=unit * (np.arange(size) != 1))
    return (
        random_gaussian(rng, size, rank=size // 2 + 1 if kind == "singular" else None) + 100
    ) * unit


@pytest.mark.parametrize("size", [1, 3, 37])
@pytest.mark.parametrize("kind", ["full", "singular", "diagonal"])
def test_the_scoring_kernel_equals_the_algebra(kind, size, monkeypatch):
    g = hard(kind, size)
    x = g.sample(kernels.LARGE // size + 33, rng=0)
    x[5], x[6, 0], x[7, -1], x[8] = 1.01 * x[5], np.nan, np.inf, g.mean + 1e9 * (x[8] - g.mean)
    layouts = [x, np.asfortranarray(x), np.repeat(x, 2, axis=1)[:, ::2]]
    compiled = [(g.logpdf(rows), g.mahalanobis(rows)) for rows in layouts]
    monkeypatch.setattr(kernels, "LARGE", 10**9)
    for ends in (slice(40), slice(-40, None)):
        for scores in compiled:
            assert_allclose(
                np.array(scores)[:, ends], [g.logpdf(x[ends]), g.mahalanobis(x[ends])], rtol=1e-9
            )


@pytest.mark.parametrize("kind", ["full", "singular", "diagonal"])
def test_many_draws_have_the_right_moments_on_any_number_of_threads(kind, monkeypatch):
    g, count = hard(kind, 7), 100_003
    draws = g.sample(count, rng=1)
    white = (draws - g.mean) / np.where(g.sd > 0, g.sd, 1)
    assert_allclose(white.mean(axis=0), 0, atol=5 * count**-0.5)
    assert_allclose(white.T @ white / count, g.corr * (g.sd > 0), atol=7 * count**-0.5)
    assert np.isfinite(g.logpdf(draws)).all()
    assert len(np.unique(draws[:, 0])) == count
    monkeypatch.setenv("COVARY_THREADS", "1")
    assert_array_equal(g.sample(count, rng=1), draws)


def test_large_draws_are_normal_out_to_the_tails():
    draws = cv.Gaussian(0, sd=1).sample(8_000_000, rng=0)
    edges = np.array([-np.inf, *np.linspace(-4.5, 4.5, 181), np.inf])
    counts = np.histogram(draws, edges)[0]
    assert stats.chisquare(counts, len(draws) * np.diff(stats.norm.cdf(edges))).pvalue > 0.001
    assert abs(np.corrcoef(draws[1:] ** 2, draws[:-1] ** 2)[0, 1]) < 4 * len(draws) ** -0.5


def test_the_generator_is_numpys_sfc64():
    from covary.kernels.normals import _advance

    theirs = np.random.SFC64(0)
    state = tuple(theirs.state["state"]["state"])
    for expected in theirs.random_raw(5):
        bits, state = _advance(tuple(map(np.uint64, state)))
        assert bits == expected


def total_score(_):
    g = hard("full", 8)
    return g.logpdf(g.sample(100_000, rng=0)).sum()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_kernels_run_from_threads_and_after_a_fork():
    expected = total_score(0)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(total_score, range(8))) == {expected}
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert set(pool.map_async(total_score, range(2)).get(timeout=120)) == {expected}


def test_chunks_come_back_in_order_even_when_nested():
    def inner(start, stop):
        return sum(map_chunks(lambda a, b: b - a, stop - start, 3))

    assert map_chunks(inner, 25, 10) == [10, 10, 5]
    with pytest.raises(ZeroDivisionError):
        map_chunks(lambda start, _: 1 / (start - 5), 9, 1)


def test_small_work_imports_nothing_heavy():
    code = """
import sys, covary as cv
g = cv.Gaussian([0, 0], sd=1, corr=0.5)
g.given({0: 1}).logpdf(g.sample(100)[:, :1])
heavy = {"numba", "torch", "jax", "matplotlib", "polars", "pandas", "scipy.stats"}
print(*heavy & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
