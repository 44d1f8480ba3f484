import importlib
import os
import subprocess
import sys

import pytest

from covary.kernels.simd import cache
from covary.kernels.simd.compiler import kernel


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Makes the same small kernel anew, as another process would, with its cache in tmp_path."""
    (tmp_path / "doubling.py").write_text("def double(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.delitem(sys.modules, "doubling", raising=False)
    return lambda: kernel(importlib.import_module("doubling").double)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_cache_file_is_replaced(fresh_kernel, tmp_path, suffix, kept):
    fresh_kernel()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert fresh_kernel()(2) == 4
    again = fresh_kernel()
    assert again(3) == 6
    assert again.stats.cache_hits


def test_a_cache_that_cannot_be_written_is_done_without(fresh_kernel, monkeypatch):
    def full_disk(*paths):
        raise OSError(28, "No space left on device")

    double = fresh_kernel()
    monkeypatch.setattr(os, "replace", full_disk)
    assert double(2) == 4


def test_a_cache_with_no_folder_is_done_without(fresh_kernel, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))
    assert fresh_kernel()(2) == 4


@pytest.mark.parametrize(
    ("changed", "is_inlined"),
    [("kalman.vector_rows", True), ("simd.vectors", True), ("kalman.flat", True), ("boxes", False)],
)
def test_the_key_follows_just_what_a_kernel_can_inline(changed, is_inlined, tmp_path, monkeypatch):
    import covary.kernels.kalman.compiled  # noqa: F401

    module, series = (
        importlib.import_module(f"covary.kernels.{changed}"),
        "covary.kernels.kalman.series",
    )
    before = cache.checksum.__wrapped__(series)
    (tmp_path / "edited.py").write_text("edited")
    monkeypatch.setattr(module, "__file__", str(tmp_path / "edited.py"))
    assert (cache.checksum.__wrapped__(series) != before) == is_inlined


def test_large_work_runs_with_compiling_turned_off():
    code = """
import sys, numpy as np, covary as cv
g = cv.Gaussian(np.zeros(6), sd=1, corr=np.full((6, 6), 0.5) + np.eye(6) / 2)
x = g.sample(20_000, rng=0)
assert abs(g.logpdf(x).mean() + g.entropy()) < 0.05
x[::2, 0] = np.nan
assert abs(cv.fit(x).gaussian.cov - g.cov).max() < 0.05
assert abs(float(g.prob(upper=0)) - 1 / 7) < 1e-3
level = cv.StateSpace(g[0], transition=1, process_cov=0, observation=1, noise_cov=1)
assert abs(level.filter(np.ones(2000)).states.mean[-1] - 2000 / 2001) < 1e-12
"""
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
