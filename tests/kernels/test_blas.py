from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import covary as cv
from covary.kernels.blas import one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    import scipy.linalg  # noqa: F401

    before = max(blas_threads())
    with ThreadPoolExecutor(1) as pool:  # a thread that ends, and so gives up control of BLAS
        pool.submit(threadpool_limits, 2, "blas").result()
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, before, "blas").result()


@pytest.mark.parametrize("first_out", [0, 1])
def test_blas_gets_its_threads_back_whichever_caller_leaves_first(two_blas_threads, first_out):
    callers = [one_blas_thread(), one_blas_thread()]
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        threads = a, b
        for i in (0, 1):
            threads[i].submit(callers[i].__enter__).result()
        assert blas_threads() == {1}
        for i in (first_out, 1 - first_out):
            threads[i].submit(callers[i].__exit__, None, None, None).result()
        assert blas_threads() == {2}


def test_two_fits_at_once_leave_blas_its_threads(two_blas_threads):
    rng, together = np.random.default_rng(0), Barrier(2)
    tables = [rng.normal(size=(rows, 24)) for rows in (100, 400)]

    def fit(table):
        table[::3, 0] = np.nan
        together.wait()
        cv.fit(table)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fit, tables))
        assert blas_threads() == {2}
