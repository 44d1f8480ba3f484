"""Running Polars: a LazyFrame as a table, batches as a LazyFrame, and what goes wrong.

The first two take a call that Polars marks as unstable, and only this file makes them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from covary.data.files.batch import Batch, Format
from covary.errors import CovaryError

BATCH_CELLS = 1_000_000
_THREADS = Path("/proc/self/task")  # only on Linux, where fork is the default


class Query(Format):
    """A query that is run a batch at a time."""

    def __init__(self, name: str, query: pl.LazyFrame) -> None:
        self._name, self._query = name, query
        with refusing(name):
            self.header = query.collect_schema().names()

    def batches(self) -> Iterator[Batch]:
        done = 0
        with refusing(self._name):
            for cells in self._query.collect_batches(chunk_size=batch_rows(len(self.header))):
                yield Batch(cells, np.arange(done, done := done + cells.height) + 1, None)


def lazily(batches: Callable[[], Iterator[pl.DataFrame]], schema: pl.Schema) -> pl.LazyFrame:
    """A query that calls ``batches`` each time that it is run."""
    from polars.io.plugins import register_io_source

    def source(columns: Any, predicate: Any, most: int | None, _: Any) -> Iterator[pl.DataFrame]:
        done = 0
        for frame in batches():
            frame, done = frame[: None if most is None else most - done], done + frame.height
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame if columns is None else frame.select(cs.by_name(columns))
            if most is not None and done >= most:
                return

    return register_io_source(source, schema=schema)


def batch_rows(width: int) -> int:
    return BATCH_CELLS // max(width, 1) + 1000


@contextmanager
def refusing(name: str, *more: type[BaseException]) -> Iterator[None]:
    """Turns what a library raises for a damaged file into a refusal."""
    damage: Any = pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, *more
    try:
        yield
    except CovaryError:
        raise
    except damage as error:
        cause = str(error).partition("\n")[0]
        raise CovaryError(f"Cannot read {name} ({cause}). Write it again.") from None


@cache
def refuse_after_fork(process: int) -> None:
    """Polars would wait for ever in a forked child, for threads that stayed with the parent.

    Asking for the size of its pool starts the threads, unless it believes that it has them.
    """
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
