"""A table in a file, whatever its format."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covary.data.files.ahead import ahead
from covary.data.files.batch import Batch, Format
from covary.data.files.delimited import Delimited
from covary.data.files.json_lines import JsonLines
from covary.data.files.layout import column_names
from covary.data.files.options import Reading
from covary.data.files.origin import Origin
from covary.data.files.progress import report
from covary.data.files.query import Query, refuse_after_fork
from covary.data.files.spelling import find_name, require_name
from covary.data.libraries import cells_of
from covary.data.libraries.base import OpenColumn
from covary.data.libraries.polars import PolarsColumn
from covary.data.notation import SAMPLE, find_notations
from covary.data.refusals import Places, passing
from covary.data.times import Times, parse_times
from covary.errors import CovaryError


def open_table(
    source: "str | os.PathLike[str] | Origin | pl.LazyFrame | Table",
    reading: Reading = Reading(),  # noqa: B008
) -> "Table":
    """The table in a file, whose format is told by its content. "-" is standard input.

    >>> open_table("examples/penguins.csv").column("Body mass g")
    'body_mass_g'
    """
    refuse_after_fork(os.getpid())
    if isinstance(source, Table):
        return source
    if isinstance(source, pl.LazyFrame):
        return Table("The table", Query("The table", source), reading)
    origin = source if isinstance(source, Origin) else Origin(source)
    return Table(origin.name, _open_format(origin, reading), reading, origin)


class Part(NamedTuple):
    """One file of a table, which another process can open."""

    table: Path
    file: Path  # relative to the table, and so "." unless that is a folder
    reading: Reading
    first_row: int = 0

    def open(self) -> "Table":
        origin = Origin(self.table)
        if not self.table.is_dir():
            return open_table(origin, self.reading)
        from covary.data.files.columnar import open_columnar

        return Table(str(self.table / self.file), open_columnar(origin, self.file), self.reading)


def _open_format(origin: Origin, reading: Reading) -> Format:
    if origin.path.is_dir() or origin.start.startswith((b"PAR1\x15", b"ARROW1\0")):
        from covary.data.files.columnar import open_columnar

        return open_columnar(origin)
    if origin.start.startswith(b"PK\x03\x04"):
        from covary.data.files.workbook import Workbook

        return Workbook(origin, reading)
    if origin.holds_json_lines:
        return JsonLines(origin)
    if kind := origin.other_kind:
        raise CovaryError(
            f"{origin.name} is {kind}. Give a table as text (plain or gzipped), Parquet, Arrow, "
            "JSON Lines or .xlsx."
        )
    return Delimited(origin, reading)


class Table:
    """Rows that are read a batch at a time, so that they need not fit in memory."""

    def __init__(
        self, name: str, contents: Format, reading: Reading, origin: Origin | None = None
    ) -> None:
        self.name, self.contents, self.reading, self.origin = name, contents, reading, origin
        self.typed = contents.typed
        self.columns = column_names(name, contents.header, self.typed)
        batches = (self._named(batch) for batch in contents.batches() if len(batch.lines))
        self.first = next(batches, None) or self._refuse_as_empty()
        self._is_one_batch = self.first.done == 1 and next(batches, None) is None
        semicolons = isinstance(contents, Delimited) and contents.separator == ";"
        self.top = self._columns_of(self.first)
        missing = (*reading.missing, *contents.missing)
        self.notations = find_notations(self.top, missing, reading.decimal, semicolons)
        # Beside names or dates a row of empty cells is a gap. Among numbers it is a row of holes.
        self._has_gaps = not self.typed and any(
            self.notations[column].parse(top.part(0, SAMPLE)).words
            for column, top in self.top.items()
        )
        unit = "line" if isinstance(contents, Delimited | JsonLines) else "row"
        hint = f"If its cells are separated in an unusual way, {passing('separator')}."
        first_line = None if self.typed else int(self.first.lines[0])
        self.place = Places(name, unit, first_line, hint * isinstance(contents, Delimited))

    @property
    def notes(self) -> Sequence[str]:
        return self.contents.notes

    @property
    def twins(self) -> dict[str, str]:
        """The columns that share their name with another, and that name."""
        written = [name if self.typed else name.strip() for name in self.contents.header]
        counts = Counter(filter(None, written))
        return {
            own: name for own, name in zip(self.columns, written, strict=True) if counts[name] > 1
        }

    def find(self, typed: str) -> str | None:
        """The column that this names, in whatever letter case."""
        return typed if typed in self.notations else find_name(typed, self.columns)

    def column(self, typed: Any) -> str:
        """As ``find``, but a name that is not there is refused."""
        try:
            return self.find(str(typed)) or require_name(str(typed), self.columns, "column")
        except CovaryError as error:
            raise CovaryError(f"{self.name}: {error}") from None

    def batches(self, work: str = "Reading") -> Iterator[Batch]:
        """The rows as they are in the file, in the same batches each time."""
        again = ahead(map(self._named, self.contents.batches()))
        found = False
        for batch in [self.first] if self._is_one_batch else again:
            if len((batch := _without_gaps(batch) if self._has_gaps else batch).lines):
                found = True
                yield batch
            report(f"{work} {self.name}", batch.done)
        if not found:
            self._refuse_as_empty()

    def cells(self, batch: Batch) -> dict[Any, OpenColumn]:
        """The columns of a batch."""
        return self.top if batch is self.first else self._columns_of(batch)

    def whole_column(self, name: str) -> pl.Series:
        name = self.column(name)
        return pl.concat(batch.cells[name] for batch in self.batches())

    def times(self, name: str) -> Times:
        """A column of numbers as it is, or one of dates or times of day in seconds."""
        notation = self.notations[self.column(name)]
        return parse_times(self.whole_column(name), self.where, self.reading.date_format, notation)

    def parts(self) -> list[Part]:
        """The files that hold rows."""
        assert self.origin is not None
        heights = getattr(self.contents, "heights", {Path(): 1})
        files = {file: rows for file, rows in heights.items() if rows}
        # Only the plain fields travel, so that a worker need not import the command line.
        reading = Reading(**vars(self.reading))
        starts = zip(files, accumulate(files.values(), initial=0), strict=False)
        return [Part(self.origin.path.absolute(), file, reading, row) for file, row in starts]

    def where(self, row: int) -> str:
        """The place in the file of a row, which is counted from 0."""
        return self.place(np.concatenate([batch.lines for batch in self.batches()])[row])

    def _columns_of(self, batch: Batch) -> dict[Any, OpenColumn]:
        columns: list[OpenColumn] = list(map(PolarsColumn, batch.cells))
        for i, cells in enumerate(() if batch.arrow is None else columns):
            if isinstance(cells.dtype, pl.Categorical):  # of which Polars loses the order
                columns[i] = cells_of(batch.arrow.column(i))
        return dict(zip(self.columns, columns, strict=True))

    def _named(self, batch: Batch) -> Batch:
        cells = batch.cells.clone()
        cells.columns = self.columns
        return batch._replace(cells=cells)

    def _refuse_as_empty(self) -> Batch:
        raise CovaryError(f"{self.name} has column names but no rows. Check how it was exported.")


def _without_gaps(batch: Batch) -> Batch:
    empty = np.arange(batch.cells.height)
    for cells in batch.cells:
        empty = empty[(cells.gather(empty).str.strip_chars().fill_null("") == "").to_numpy()]
        if not len(empty):
            return batch
    kept = np.delete(np.arange(batch.cells.height), empty)
    return Batch(batch.cells[kept], batch.lines[kept], batch.done)
