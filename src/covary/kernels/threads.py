"""Runs kernels on a thread pool.

Numba's own ``parallel=True`` can abort when it is called from several threads or after a fork.
"""

import os
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Result = TypeVar("Result")


def thread_count() -> int:
    """``COVARY_THREADS`` if it is set, or else the cores that this process may use."""
    if (wanted := os.environ.get("COVARY_THREADS", "")).isdecimal():
        return max(int(wanted), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_chunks(work: Callable[[int, int], Result], count: int, chunk: int) -> list[Result]:
    """``work(start, stop)`` for each run of ``chunk`` items out of ``count``, in order.

    The runs do not depend on the number of threads, so neither does any result.
    """
    if 0 < count <= chunk:
        return [work(0, count)]
    starts = range(0, count, chunk)
    pending = iter(starts)
    results: dict[int, Result] = {}

    def drain() -> None:
        try:
            for start in pending:
                results[start] = work(start, min(start + chunk, count))
        finally:  # after an error or Ctrl-C, leave the other threads nothing to take
            for _ in pending:
                pass

    # A helper that is cancelled stays queued while the pool is busy, and must not hold the work.
    helpers = [_pool(os.getpid()).submit(weakref.proxy(drain)) for _ in starts[1 : thread_count()]]
    drain()
    for helper in helpers:
        if not helper.cancel():  # one that never started may be queued behind this very call
            helper.result()
    return [results[start] for start in starts]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="covary")
