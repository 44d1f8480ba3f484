import subprocess
import sys
from pathlib import Path

import numpy as np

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


def test_a_command_on_a_middling_table_loads_no_kernel(tmp_path):
    x = np.random.default_rng(0).normal(size=(12_000, 10))
    x[::7, 0] = np.nan
    np.savetxt(
        table := tmp_path / "x.csv", x, "%.3f", ",", header=",".join("abcdefghij"), comments=""
    )
    command = [sys.executable, "-X", "importtime", "-m", "covary", "impute", table]
    done = subprocess.run([*command, "-o", tmp_path / "y.csv"], capture_output=True, text=True)
    assert (done.returncode, "numba" in done.stderr) == (0, False)


def test_a_short_drive_does_not_wait_for_loops_that_another_cache_has(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    drive = Path(__file__).parents[2] / "examples" / "drive"
    command = [sys.executable, "-X", "importtime", "-m", "covary", "track"]
    files = [f"--{name}={drive / name}.csv" for name in ("gps", "imu")]
    done = subprocess.run([*command, *files, "-o", tmp_path / "t.csv"], capture_output=True)
    assert (done.returncode, b"numba" in done.stderr) == (0, False)
