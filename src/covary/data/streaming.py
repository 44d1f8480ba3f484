"""The rows of a file or a Polars LazyFrame, which need not fit in memory."""

import operator
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from covary.algebra.arrays import DOUBLE
from covary.data.choosing import MOST_COLUMNS, Choice, Request, check_width, choose
from covary.data.files.batch import Batch
from covary.data.files.conversion import Conversion
from covary.data.files.progress import report
from covary.data.files.spool import Spool
from covary.data.files.table import Table
from covary.data.files.totals import Totals
from covary.data.memory import InMemory
from covary.data.notation import Parsed
from covary.data.profile import Profile
from covary.data.rows import Block, Rows, Total, Work, join_blocks, members, sample_rows
from covary.data.schema import Schema
from covary.errors import CovaryError
from covary.names import listing, unknown

_LEAST_BLOCK = 1 << 20  # numbers; fewer would not keep the threads busy


class Done(NamedTuple):
    """A batch, its values, and the batch with the patches written in."""

    batch: Batch
    block: Block
    frame: pl.DataFrame


class Spooled(Rows):
    """Some batches of a spool."""

    def __init__(
        self, spool: Spool, indices: Sequence[int], schema: Schema, weights: Hashable | None
    ) -> None:
        self.spool, self._indices, self.schema, self._weights = spool, indices, schema, weights
        self.count = sum(spool.heights[index] for index in indices)

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        return reduce(operator.add, (reduce_block(block, work) for block in self.blocks()))

    def sample(self, count: int) -> Block:
        chosen, start, parts = sample_rows(self.count, count), 0, []
        for block in self.blocks():
            first, last = np.searchsorted(chosen, [start, start + len(block.values)])
            parts.append(block.take(chosen[first:last] - start))
            start += len(block.values)
        return join_blocks(parts)

    def map(self, work: Work) -> Any:
        raise TypeError("The rows of one group are no table. Map over the table that has them.")

    def blocks(self) -> Iterator[Block]:
        """The rows in order, with short batches joined."""
        waiting, size = list[int](), 0
        for done, index in enumerate(self._indices, 1):
            waiting.append(index)
            size += self.spool.heights[index] * len(self.names)
            if size >= _LEAST_BLOCK or done == len(self._indices):
                yield self.spool.read(waiting, self.names, self._weights)
                waiting, size = [], 0
                report("Passing over the rows", done / len(self._indices))


class Streamed(Rows):
    """A table whose columns have been chosen. Its values are spooled when a pass needs them."""

    def __init__(
        self,
        table: Table,
        choice: Choice,
        count: int,
        weights: Hashable | None = None,
        spool: Spool | None = None,
    ) -> None:
        self.table: Table = table
        self.choice, self.schema, self.count = choice, choice.schema, count
        self._weights, self._spool = weights, spool
        single = any(table.first.cells.schema[str(name)] == pl.Float32 for name in self.names)
        self.eps = float(np.finfo(np.float32).eps) if single else DOUBLE

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        return self._spooled.reduce(work)

    def sample(self, count: int) -> Block:
        return self._spooled.sample(count)

    def read(self) -> Block:
        """All the rows at once."""
        spool = self._spooled.spool
        return spool.read(range(len(spool.heights)), self.names, self._weights)

    def map(self, work: Work) -> pl.LazyFrame:
        from polars.io.plugins import register_io_source

        # The query may be run much later, and then give its rows in another order.
        fresh = Streamed(self.table, self.choice, self.count)
        empty = InMemory(self.table.first.cells.clear(), None, self.choice)
        output = empty.patched(work, is_batch=True)
        convert = Conversion(self.table, self.choice, output.shape)

        def frames(columns: Any, predicate: Any, most: int | None, _: Any) -> Iterator[Any]:
            left = np.inf if most is None else most
            for done in fresh.patched(work, convert, keep_text=not self.table.typed):
                frame, left = (
                    done.frame.head(int(min(left, done.frame.height))),
                    left - len(done.frame),
                )
                frame = frame if predicate is None else frame.filter(predicate)
                yield frame if columns is None else frame.select(pl.selectors.by_name(columns))
                if left <= 0:
                    return

        schema = convert(output.table(keep_text=not self.table.typed)).schema
        return register_io_source(frames, schema=schema)

    def patched(
        self, work: Work, typed: bool | Conversion, first_row: int = 0, keep_text: bool = True
    ) -> Iterator[Done]:
        """``map``, a batch at a time. If the output is ``typed``, text becomes what it holds."""
        warned: set[str] = set()
        for index, batch in enumerate(self.table.batches("Working through")):
            decoded: Any = self._decode(batch) if self._spool is None else self._kept(index, batch)
            rows = InMemory(batch.cells, None, self.choice, decoded)
            output = rows.patched(work, first_row, is_batch=True)
            output.warn(warned)
            typed = Conversion(self.table, self.choice, output.shape) if typed is True else typed
            frame = output.table(keep_text)
            yield Done(batch, rows.sample(rows.count), typed(frame) if typed else frame)
            first_row += rows.count

    def narrowed(self, names: Collection[Hashable]) -> "Streamed":
        """The same table, of which only these columns take part."""
        columns = tuple(column for column in self.schema.columns if column.name in names)
        decoders = {column.name: self.choice.decoders[column.name] for column in columns}
        choice = Choice(replace(self.schema, columns=columns), decoders)
        return Streamed(self.table, choice, self.count, spool=self._spool)

    def split(self) -> dict[str | None, Rows]:
        """The other columns for each level of the last, and as None for all if some have none."""
        schema = replace(self.schema, columns=self.schema.columns[:-1], notes=())
        levels = self.schema.columns[-1].levels or ()
        spool, indices = Spool(), dict[int, list[int]]()
        for block in self._spooled.blocks():
            for code, rows in members(block.values[:, -1]):
                part = block.take(rows)
                columns = _by_name(part, schema.names, self._weights)
                indices.setdefault(code, []).append(spool.append(len(rows), columns))
        groups: dict[str | None, Rows] = {
            str(levels[code]): Spooled(spool, indices[code], schema, self._weights)
            for code in sorted(indices.keys() - {-1})
        }
        if -1 in indices:
            every = range(len(self._spooled.spool.heights))
            groups[None] = Spooled(self._spooled.spool, every, schema, self._weights)
        return groups

    @cached_property
    def _spooled(self) -> Spooled:
        if self._spool is None:
            self._spool = Spool()
            for batch in self.table.batches():
                self._spool.append(batch.cells.height, self._decode(batch))
        return Spooled(self._spool, range(len(self._spool.heights)), self.schema, self._weights)

    def _decode(self, batch: Batch) -> dict[Hashable, Parsed]:
        decoders = self.choice.decoders.items()
        parsed = {name: each.read(self.table.cells(batch, name)) for name, each in decoders}
        if any(len(parsed[name].odd) and not each.column.is_category for name, each in decoders):
            raise self._changed()
        return parsed

    def _kept(self, index: int, batch: Batch) -> Block:
        assert self._spool is not None
        if self._spool.heights[index : index + 1] != [batch.cells.height]:
            raise self._changed()
        return self._spool.read([index], self.names)

    def _changed(self) -> CovaryError:
        return CovaryError(f"{self.table.name} changed while it was read. Run this again.")


def open_stream(table: Table, request: Request, keep: bool = True) -> Streamed:
    """Judge the columns in one pass, which with ``keep`` also spools their numbers."""
    if request.known and (
        lacking := [c.name for c in request.known if not table.find(str(c.name))]
    ):
        hint = unknown(lacking[0], table.columns, "column")
        raise CovaryError(f"The model needs {listing(lacking)}. {table.name}: {hint}")
    request = request.spelled(table.column)
    if request.columns is None:
        _refuse_too_wide(table, request.ignore)
    profiles, spool, totals = start_profiles(table, request), Spool(), Totals()
    keep |= not table.typed  # totals are found from the numbers
    for batch in table.batches():
        numbers = add_to_profiles(profiles, table, batch)
        if numbers and not table.typed:
            totals.watch(batch, len(spool.heights), {n: p.values for n, p in numbers.items()})
        spool.append(batch.cells.height, numbers if keep else {})
    schema, decoders = choose(table.columns, profiles, request, table.place)
    numeric = [column.name for column in schema.columns if not column.is_category]
    if numeric and not table.typed:
        totals.refuse(spool, numeric, table.place)
    choice = Choice(replace(schema, notes=(*table.notes, *schema.notes)), decoders)
    is_complete = keep and len(numeric) == len(schema.columns)
    return Streamed(table, choice, spool.count, request.weights, spool if is_complete else None)


def read_numbers(table: Table, names: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """These columns as one matrix, and the notes on reading them."""
    rows = open_stream(table, Request(names))
    positions = [rows.names.index(table.column(name)) for name in names]
    return rows.read().values[:, positions], rows.schema.notes


def start_profiles(table: Table, request: Request) -> dict[Hashable, Profile]:
    """An empty profile for each column that may take part."""
    headers: dict[Any, Any] = dict(zip(table.columns, table.contents.header, strict=True))
    headers = headers if table.reading.header_line != 0 else dict.fromkeys(headers)
    return {
        name: request.profile(
            table.cells(table.first, name), name, headers[name], table.notations[name]
        )
        for name in request.candidates(table.columns)
    }


def add_to_profiles(
    profiles: Mapping[Hashable, Profile], table: Table, batch: Batch
) -> dict[Hashable, Parsed]:
    """Count a batch in, and give those of its columns that have numbers or limits."""
    found = {}
    for name, profile in profiles.items():
        before, parsed = profile.numbers, profile.add(table.cells(batch, name), batch.lines)
        if parsed and (profile.numbers > before or parsed.bounds):
            found[name] = parsed
    return found


def reduce_block(block: Block, work: Callable[[Block], Total]) -> Total:
    """``work`` summed over pieces that fit the cache, on threads."""
    return InMemory(block.values, decoded=block).reduce(work)


def _by_name(block: Block, names: Sequence[Hashable], weights: Hashable) -> dict[Hashable, Parsed]:
    columns = {} if block.weights is None else {weights: Parsed(block.weights)}
    for i, name in enumerate(names):
        bounds = block.bounds and (block.bounds[0][:, i], block.bounds[1][:, i])
        columns[name] = Parsed(block.values[:, i], bounds=bounds)
    return columns


def _refuse_too_wide(table: Table, ignored: Collection[Any]) -> None:
    """Before a long pass over the file, and not after it."""
    if len(table.columns) > MOST_COLUMNS:
        top = table.first.cells.head(10).drop(ignored).select(cs.string() | cs.numeric())
        present = top.cast(pl.Float64, strict=False).count().row(0, named=True)
        if len(numeric := [name for name, count in present.items() if count]) > MOST_COLUMNS + 1:
            check_width(numeric)
