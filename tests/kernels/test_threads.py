import multiprocessing
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from covary.kernels.threads import map_chunks
from tests.kernels.gaussians import hard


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


def test_nested_work_is_let_go_while_the_pool_is_busy(monkeypatch):
    monkeypatch.setenv("COVARY_THREADS", str(count := os.cpu_count() + 1))
    busy = threading.Barrier(count, timeout=30)

    def outer(*_):
        busy.wait()
        held = weakref.ref(array := np.zeros(3))
        map_chunks(partial(np.ndarray.clip, array), 2, 1)
        del array
        is_freed = held() is None
        busy.wait()
        return is_freed

    assert all(map_chunks(outer, count, 1))
