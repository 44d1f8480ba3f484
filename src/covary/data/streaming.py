"""Tables that are not in memory: files and Polars LazyFrames, and the way to Dask."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from covary.data.columns import MOST_COLUMNS, check_width, is_counter
from covary.data.files.numbers import Numbers
from covary.data.files.progress import report
from covary.data.files.rewrite import Rewriter
from covary.data.files.table import Table, open_table
from covary.data.source import Block, InMemory, Source, Total, join_blocks, sample_rows
from covary.errors import CovaryError
from covary.names import as_list, listing

_LEAST_BLOCK = 1 << 20  # numbers; fewer would not keep the threads busy
_COUNTING = pl.Series([1, 2])


def open_source(table: Any, columns: Any = None, weights: Any = None) -> Source:
    """The rows of a path, a LazyFrame or a Dask collection."""
    if hasattr(table, "__dask_graph__"):
        from covary.data.partitions import from_dask

        return from_dask(table, columns, weights)
    if not isinstance(weights, str | None):
        raise CovaryError("For a table that is read in batches, weights must name a column.")
    names = None if columns is None else [str(name) for name in as_list(columns)]
    return read_stream(open_table(table), names, weights)


def map_batches(table: Any, work: Callable[[Any], Any]) -> Any:
    """``work`` on each batch, lazily. A path gives a LazyFrame."""
    if hasattr(table, "__dask_graph__"):
        from covary.data.partitions import map_partitions

        return map_partitions(table, work)
    query = table if isinstance(table, pl.LazyFrame) else _scan(open_table(table))
    # A row of holes shows which integers become floats, as they must in every batch alike.
    schema = work(pl.DataFrame(schema=query.collect_schema()).clear(1)).schema
    return query.map_batches(
        lambda batch: work(batch).cast(schema),
        schema=schema,
        streamable=True,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


@dataclass(frozen=True)
class Stream:
    """A source whose rows are some blocks of a table's numbers."""

    numbers: Numbers
    blocks: Sequence[int]
    names: tuple[str, ...]
    weights: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return sum(self.numbers.heights[index] for index in self.blocks)

    @property
    def size(self) -> int:
        return self.count * len(self.names)

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        return reduce(operator.add, (reduce_block(block, work) for block in self.read()))

    def sample(self, count: int) -> Block:
        chosen, start, parts = sample_rows(self.count, count), 0, []
        for block in self.read():
            first, last = np.searchsorted(chosen, [start, start + len(block.values)])
            parts.append(block.take(chosen[first:last] - start))
            start += len(block.values)
        return join_blocks(parts)

    def read(self) -> Iterator[Block]:
        """The rows in order, with short blocks joined."""
        names = self.names if self.weights is None else (*self.names, self.weights)
        width, waiting, size = len(self.names), list[int](), 0
        for done, index in enumerate(self.blocks, 1):
            waiting.append(index)
            size += self.numbers.heights[index] * width
            if size >= _LEAST_BLOCK or done == len(self.blocks):
                rows, waiting, size = self.numbers.read(waiting, names), [], 0
                yield Block(rows[:, :width], None if self.weights is None else rows[:, width])
                report("Passing over the rows", done / len(self.blocks))


def read_stream(
    table: Table,
    columns: Sequence[str] | None = None,
    weights: str | None = None,
    ignore: Iterable[str] = (),
) -> Stream:
    """Parse a table once: these columns, or every measurement."""
    weights = None if weights is None else table.column(weights)
    ignored = {table.column(name) for name in ignore} - {weights}
    if columns is None:
        _refuse_too_wide(table, ignored)
        counters = [name for name in _counters(table) if name not in ignored and name != weights]
        numbers = table.numbers(ignore=[*ignored, *counters])
        if weights is not None and weights not in numbers.names:
            table.numbers([weights])  # which names the cell that is no number
        names = tuple(name for name in numbers.names if name != weights)
        others = [name for name in table.columns if name not in {*ignored, *names, weights}]
        notes = _explain_skipped(table, others, counters)
    else:
        named = dict.fromkeys(map(table.column, columns))
        names, notes = tuple(name for name in named if name not in ignored), []
        numbers = table.numbers(names if weights is None else [*names, weights])
    if not names:
        raise CovaryError(
            f"{table.name} has no column of numbers among {listing(table.columns)}. If its cells "
            "are separated in an unusual way, pass --separator."
        )
    return Stream(numbers, range(len(numbers.heights)), names, weights, (*table.notes, *notes))


def reduce_block(block: Block, work: Callable[[Block], Total]) -> Total:
    """``work`` summed over pieces that fit the cache, on threads."""
    return InMemory(block.values, range(block.values.shape[1]), block.weights).reduce(work)


def _refuse_too_wide(table: Table, ignored: set[str]) -> None:
    """Before a long pass over the file, and not after it."""
    if len(table.columns) > MOST_COLUMNS:
        top = table.first.cells.head(10).drop(ignored).select(cs.string() | cs.numeric())
        present = top.cast(pl.Float64, strict=False).count().row(0, named=True)
        if len(numeric := [name for name, count in present.items() if count]) > MOST_COLUMNS + 1:
            check_width(numeric, ())


def _counters(table: Table) -> list[str]:
    """The columns that only label rows, judged on the first batch."""
    counters = []
    for cells, written in zip(table.first.cells, table.contents.header, strict=True):
        # Trying the name on 1, 2 first spares most columns the parsing.
        if table.reading.header_line != 0 and is_counter(written, _COUNTING):
            values = table.notations[cells.name].parse(cells).values
            if is_counter(written, pl.Series(values[~np.isnan(values)])):
                counters.append(cells.name)
    return counters


def _explain_skipped(table: Table, skipped: list[str], counters: list[str]) -> list[str]:
    """Notes on the columns that are left out. One with a name and no cell is refused."""
    written = dict(zip(table.columns, table.contents.header, strict=True))
    reasons: dict[str, list[str]] = {}
    for name in skipped:
        kind = table.first.cells[name].dtype
        if name in counters or table.notations[name].label:
            reason = "as a row counter or identifier"
        elif kind == pl.Boolean:
            reason = "as true or false"
        elif kind.is_temporal():
            reason = "as dates or times"
        elif table.tallies[name].odd or (table.typed and (kind == pl.String or kind.is_nested())):
            reason = "as text"
        elif written[name].strip():
            raise CovaryError(
                f"{table.name}: column {name!r} is empty, so nothing can be learned about it. "
                f"Leave it out with --ignore {name!r}, or with columns= in Python."
            )
        else:
            continue  # what a separator at the end of each line makes
        reasons.setdefault(reason, []).append(name)
    return [f"Skipped {reason}: {listing(names)}." for reason, names in reasons.items()]


def _scan(table: Table) -> pl.LazyFrame:
    """A file as a query, with numbers where it has numbers."""
    from polars.io.plugins import register_io_source

    rewriter, nothing = Rewriter(table, (), typed=True), pl.DataFrame()

    def batches(*_: Any) -> Iterator[pl.DataFrame]:
        return (rewriter.join(batch.cells, nothing, nothing) for batch in table.batches())

    return register_io_source(batches, schema=next(batches()).schema)
