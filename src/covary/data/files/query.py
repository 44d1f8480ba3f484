"""A Polars LazyFrame as a table."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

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
