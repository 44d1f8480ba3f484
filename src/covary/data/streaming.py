"""The rows of a file or a Polars LazyFrame, which need not fit in memory."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covary.algebra.arrays import DOUBLE
from covary.data.choosing import Choice, choose
from covary.data.files.batch import Batch
from covary.data.files.codes import Codes
from covary.data.files.conversion import Conversion
from covary.data.files.layout import named_twice
from covary.data.files.query import lazily
from covary.data.files.spool import Spool
from covary.data.files.table import Table
from covary.data.files.totals import Totals
from covary.data.files.writer import as_text
from covary.data.memory import InMemory
from covary.data.notation import Parsed
from covary.data.output import Output
from covary.data.profile import Profile
from covary.data.request import Request
from covary.data.rows import Block, Rows, Total, Work
from covary.data.spooled import Spooled
from covary.errors import CovaryError
from covary.names import listing, unknown


class Done(NamedTuple):
    """A batch, its values, the columns that were added, and the batch with all written in."""

    batch: Batch
    block: Block
    added: Mapping[str, np.ndarray]
    frame: Any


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
        kinds = table.first.cells.schema
        single = any(kinds[str(name)] == pl.Float32 for name in self.names)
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
        first = self.table.first
        none = Batch(first.cells.clear(), first.lines[:0], None)
        output = InMemory(none.cells, None, self.choice).patched(work, is_batch=True)
        convert, keep_text = Conversion(self.table, self.choice, output.shape), not self.table.typed
        schema = convert(output.table(keep_text), none).schema

        def frames() -> Iterator[pl.DataFrame]:
            # Not from the spool: a query that is run again may give its rows in another order.
            for batch, _, output in Streamed(self.table, self.choice, self.count)._outputs(work):
                yield convert(output.table(keep_text), batch)

        return lazily(frames, schema)

    def patched(self, work: Work, kind: str, first_row: int = 0) -> Iterator[Done]:
        """``map`` a batch at a time, for a file of this ``kind``."""
        rows, convert = self, None
        if kind == "text":
            decoders = {name: each.defused(as_text) for name, each in self.choice.decoders.items()}
            rows = Streamed(
                self.table, Choice(self.schema, decoders), self.count, None, self._spool
            )
        for batch, block, output in rows._outputs(work, first_row, kind in ("parquet", "arrow")):
            frame = output.table(keep_text=True)
            if not isinstance(frame, pl.DataFrame):
                frame = self._with_whole_enums(frame, batch.cells.schema)
            elif kind != "text" and not self.table.typed:
                convert = convert or Conversion(self.table, self.choice, output.shape, kind)
                frame = convert(frame, batch)
            yield Done(batch, block, output.added, frame)

    def _with_whole_enums(self, table: Any, kinds: pl.Schema) -> Any:
        """Polars lists an Enum's levels in Arrow's metadata, and reads any other as null."""
        for place, (name, kind) in enumerate(kinds.items()):
            if isinstance(kind, pl.Enum) and (decoder := self.choice.decoders.get(name)):
                levels = dict.fromkeys([*kind.categories, *map(str, decoder.spellings)])
                listed = (
                    pl.DataFrame(schema={name: pl.Enum([*levels])}).to_arrow().field(0).metadata
                )
                table = table.set_column(
                    place, table.field(place).with_metadata(listed), table[place]
                )
        return table

    def _outputs(
        self, work: Work, first_row: int = 0, in_arrow: bool = False
    ) -> Iterator[tuple[Batch, Block, Output]]:
        warned: set[str] = set()
        for index, batch in enumerate(self.table.batches("Working through")):
            decoded: Any = self._decode(batch) if self._spool is None else self._kept(index, batch)
            cells = batch.arrow if in_arrow and batch.arrow is not None else batch.cells
            rows = InMemory(cells, None, self.choice, decoded)
            output = rows.patched(work, first_row, is_batch=True)
            output.warn(warned)
            yield batch, rows.sample(rows.count), output
            first_row += rows.count

    def narrowed(self, names: Collection[Hashable]) -> "Streamed":
        """The same table, of which only these columns take part."""
        columns = tuple(column for column in self.schema.columns if column.name in names)
        decoders = {column.name: self.choice.decoders[column.name] for column in columns}
        choice = Choice(replace(self.schema, columns=columns), decoders)
        return Streamed(self.table, choice, self.count, spool=self._spool)

    def split(self) -> dict[str | None, Rows]:
        return self._spooled.split()

    @cached_property
    def _spooled(self) -> Spooled:
        if self._spool is None:
            self._spool = Spool()
            for batch in self.table.batches():
                self._spool.append(batch.cells.height, self._decode(batch))
        return Spooled(self._spool, range(len(self._spool.heights)), self.schema, self._weights)

    def _decode(self, batch: Batch) -> dict[Hashable, Parsed]:
        decoders = self.choice.decoders.items()
        columns = self.table.cells(batch, self.choice.decoders)
        parsed = {name: each.read(columns[name]) for name, each in decoders}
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
    needed = request.columns if request.known else None
    if lacking := [name for name in needed or () if not table.find(str(name))]:
        hint = unknown(lacking[0], table.columns, "column")
        raise CovaryError(f"The model needs {listing(lacking)}. {table.name}: {hint}")
    request, notes = for_table(table, request)
    profiles, spool, totals = start_profiles(table, request), Spool(), Totals()
    keep |= not table.typed  # totals are found from the numbers
    codes = {name: Codes() for name in profiles if table.origin and name not in request.kinds}
    for batch in table.batches():
        numbers = add_to_profiles(profiles, table, batch)
        for name in codes.keys() & numbers.keys():
            codes[name].watch(numbers[name].values, batch.lines)
        if numbers and not table.typed:
            totals.watch(batch, len(spool.heights), {n: p.values for n, p in numbers.items()})
        spool.append(batch.cells.height, numbers if keep else {})
    schema, decoders = choose(table.columns, profiles, request, table.place)
    numeric = [column.name for column in schema.columns if not column.is_category]
    if numeric and not table.typed:
        totals.refuse(spool, numeric, table.place)
    for name in filter(codes.__contains__, numeric):
        codes[name].refuse(name, table.place)
    choice = Choice(replace(schema, notes=(*table.notes, *notes, *schema.notes)), decoders)
    is_complete = keep and len(numeric) == len(schema.columns)
    return Streamed(table, choice, spool.count, request.weights, spool if is_complete else None)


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
        parsed = table.notations[own].parse(table.cells(table.first, [own])[own])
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
    tops = table.cells(table.first, request.candidates(table.columns))
    return {n: request.profile(top, n, headers[n], table.notations[n]) for n, top in tops.items()}


def add_to_profiles(
    profiles: Mapping[Hashable, Profile], table: Table, batch: Batch
) -> dict[Hashable, Parsed]:
    """Count a batch in, and give those of its columns that have numbers or limits."""
    found = {}
    for name, cells in table.cells(batch, profiles).items():
        profile = profiles[name]
        before, parsed = profile.numbers, profile.add(cells, batch.lines)
        if parsed and (profile.numbers > before or parsed.bounds):
            found[name] = parsed
    return found
