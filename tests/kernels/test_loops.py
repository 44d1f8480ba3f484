import subprocess
import sys

from covary.kernels.kalman import series
from covary.kernels.loops import Loops


def test_small_jobs_are_plain_until_they_add_up():
    from covary.kernels.kalman import compiled

    loops = Loops(series, limit=10)
    assert [loops.choose(4) for _ in range(4)] == [series, series, compiled, compiled]
    assert (loops.worth(4), loops.worth(10)) == (series, compiled)


def test_small_work_imports_nothing_heavy():
    code = """
import sys, covary as cv
g = cv.Gaussian([0, 0], sd=1, corr=0.5)
g.given({0: 1}).logpdf(g.sample(100)[:, :1])
heavy = {"numba", "torch", "jax", "matplotlib", "polars", "pandas", "scipy.stats"}
print(*heavy & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
