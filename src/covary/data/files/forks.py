"""Polars waits for ever in a forked child, for threads that stayed with the parent."""

from functools import cache
from pathlib import Path

import polars as pl

from covary.errors import CovaryError

_THREADS = Path("/proc/self/task")  # only on Linux, where fork is the default


@cache
def refuse_after_fork(process: int) -> None:
    """Asking Polars for the size of its pool starts the threads, unless it believes it has them."""
    before = set(_THREADS.glob("*/comm"))
    pl.thread_pool_size()
    if before and before >= set(_THREADS.glob("*/comm")) and not any(map(_is_polars, before)):
        raise CovaryError(
            "This process was forked after Polars had started, and would hang on reading a table. "
            'Start it with multiprocessing.get_context("spawn").'
        )


def _is_polars(thread: Path) -> bool:
    try:
        return thread.read_text().startswith("polars")
    except OSError:  # it has just ended
        return False
