"""A Polars LazyFrame as a table, and batches as a LazyFrame.

Both take a call that Polars marks as unstable, and only this file makes them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from covary.data.files.batch import Batch, Format
from covary.errors import CovaryError

BATCH_CELLS = 1_000_000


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
