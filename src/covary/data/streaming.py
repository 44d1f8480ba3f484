"""The rows of a file or a Polars LazyFrame, which need not fit in memory."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from covary.algebra.arrays import DOUBLE
from covary.data.choosing import Choice, choose
from covary.data.codes import refuse_codes, warn_of_codes
from covary.data.files.batch import Batch
from covary.data.files.conversion import Conversion
from covary.data.files.layout import named_twice
from covary.data.files.query import lazily
from covary.data.files.spool import Spool, Spooled
from covary.data.files.table import Table
from covary.data.files.totals import Totals
from covary.data.memory import InMemory
from covary.data.notation import Parsed
from covary.data.output import Output
from covary.data.profile import Profile
from covary.data.request import Request
from covary.data.rows import SINGLE, Block, Rows, Total, Work
from covary.data.schema import Schema
from covary.errors import CovaryError
from covary.names import listing, unknown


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
        single = any(isinstance(table.top[name].dtype, pl.Float32) for name in self.names)
        self.eps = SINGLE if single else DOUBLE

    @cached_property
    def spooled(self) -> Spooled:
        if self._spool is None:
            self._spool = Spool()
            for batch in self.table.batches():
                self._spool.append(batch.cells.height, self._decode(batch))
        return Spooled(self._spool, self.schema, self._weights)

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        return self.spooled.reduce(work)

    def sample(self, count: int) -> Block:
        return self.spooled.sample(count)

    def read(self) -> Block:
        """All the rows at once."""
        return self.spooled.read(0, self.spooled.count)

    def map(self, work: Work) -> pl.LazyFrame:
        first, keep_text = self.table.first, not self.table.typed
        none = Batch(first.cells.clear(), first.lines[:0], None)
        output = InMemory(none.cells, None, self.choice).patched(work, 0, keep_text)
        convert = Conversion(self.table, self.choice, output.shape)

        def frames() -> Iterator[pl.DataFrame]:
            # Not from the spool: a query that is run again may give its rows in another order.
            rows = Streamed(self.table, self.choice, self.count)
            for batch, _, output in rows.outputs(work, 0, keep_text):
                yield convert(output.table(), batch)

        return lazily(frames, convert(output.table(), none).schema)

    def outputs(
        self, work: Work, first_row: int, keep_text: bool, in_arrow: bool = False
    ) -> Iterator[tuple[Batch, Mapping[Hashable, Parsed], Output]]:
        """``map`` a batch at a time: each batch, its values, and its results."""
        warned: set[str] = set()
        for index, batch in enumerate(self.table.batches("Working through")):
            decoded = self._decode(batch) if self._spool is None else self._kept(index, batch)
            cells = batch.arrow if in_arrow and batch.arrow is not None else batch.cells
            output = InMemory(cells, None, self.choice, decoded).patched(work, first_row, keep_text)
            output.warn(warned)
            yield batch, decoded, output
            first_row += batch.cells.height

    def with_choice(self, choice: Choice) -> "Streamed":
        """The same table, with fewer columns or with other spellings of its levels."""
        return Streamed(self.table, choice, self.count, spool=self._spool)

    def narrowed(self, names: Collection[Hashable]) -> "Streamed":
        """The same table, of which only these columns take part."""
        columns = tuple(column for column in self.schema.columns if column.name in names)
        decoders = {column.name: self.choice.decoders[column.name] for column in columns}
        return self.with_choice(Choice(replace(self.schema, columns=columns), decoders))

    def _decode(self, batch: Batch) -> dict[Hashable, Parsed]:
        columns = self.table.cells(batch)
        parsed = {name: each.read(columns[name]) for name, each in self.choice.decoders.items()}
        if any(len(each.odd) for each in parsed.values()):
            raise self._changed()
        return parsed

    def _kept(self, index: int, batch: Batch) -> dict[Hashable, Parsed]:
        assert self._spool is not None
        if np.diff(self._spool.starts[index : index + 2]).tolist() != [batch.cells.height]:
            raise self._changed()
        return self._spool.batch(index, self.names)

    def _changed(self) -> CovaryError:
        return CovaryError(f"{self.table.name} changed while it was read. Run this again.")


def open_stream(table: Table, request: Request, keep: bool = True) -> Streamed:
    """Judge the columns in one pass. With ``keep``, spool their numbers, and refuse any codes."""
    needed = request.columns if request.known else None
    if lacking := [name for name in needed or () if not table.find(str(name))]:
        hint = unknown(lacking[0], table.columns, "column")
        raise CovaryError(f"The model needs {listing(lacking)}. {table.name}: {hint}")
    request, notes = for_table(table, request)
    profiles, spool, totals = start_profiles(table, request), Spool(), Totals()
    spools = keep or not table.typed  # totals are found from the numbers
    for batch in table.batches():
        numbers = add_to_profiles(profiles, table, batch)
        if numbers and not table.typed:
            totals.watch(batch, spool.starts[-1], {n: p.values for n, p in numbers.items()})
        spool.append(batch.cells.height, numbers if spools else {})
    schema, decoders = choose(table.columns, profiles, request, table.place)
    numeric = Schema(tuple(schema.columns[i] for i in schema.numbers))
    if numeric.columns and not table.typed:
        totals.refuse(Spooled(spool, numeric), table.place)
    if numeric.columns and keep and table.origin:
        refuse_codes(Spooled(spool, numeric), request.kinds, table.where)
    elif numeric.columns and keep:
        warn_of_codes(Spooled(spool, numeric), request)
    choice = Choice(replace(schema, notes=(*table.notes, *notes, *schema.notes)), decoders)
    is_complete = spools and numeric.names == schema.names
    return Streamed(
        table, choice, spool.starts[-1], request.weights, spool if is_complete else None
    )


def read_numbers(table: Table, names: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """These columns as one matrix, and the notes on reading them."""
    rows = open_stream(table, Request(names, kinds=dict.fromkeys(names, "number")))
    positions = [rows.names.index(table.column(name)) for name in names]
    return rows.read().values[:, positions], rows.schema.notes


def for_table(table: Table, request: Request) -> tuple[Request, list[str]]:
    """The request in the table's spelling, less an index and names that occur twice; and notes."""
    request, twins = request.spelled(table.column), table.twins
    asked = {*(request.columns or ()), *request.kinds, request.by, request.weights}
    unused = {own for own, name in twins.items() if name not in request.ignore}
    for own in unused if request.columns is None else unused & asked:
        parsed = table.notations[own].parse(table.top[own])
        if own in asked or np.count_nonzero(~np.isnan(parsed.values)) > parsed.words:
            raise named_twice(table.name, twins[own])
    if request.columns is not None:
        return request, []
    request = replace(request, ignore={*request.ignore, *twins, *set(table.contents.index) - asked})
    names = sorted({twins[own] for own in unused})
    return request, [f"Skipped as sharing a name: {listing(names)}."] * bool(names)


def start_profiles(table: Table, request: Request) -> dict[Hashable, Profile]:
    """An empty profile for each column that may take part."""
    headers: dict[Any, Any] = dict(zip(table.columns, table.contents.header, strict=True))
    headers = headers if table.reading.header_line != 0 else dict.fromkeys(headers)
    names = request.candidates(table.columns)
    return {n: request.profile(table.top[n], n, headers[n], table.notations[n]) for n in names}


def add_to_profiles(
    profiles: Mapping[Hashable, Profile], table: Table, batch: Batch
) -> dict[Hashable, Parsed]:
    """Count a batch in, and give those of its columns that have numbers or limits."""
    found, columns = {}, table.cells(batch)
    for name, profile in profiles.items():
        before, parsed = profile.numbers, profile.add(columns[name], batch.lines)
        if parsed and (profile.numbers > before or parsed.bounds):
            found[name] = parsed
    return found
