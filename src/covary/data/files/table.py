"""A table in a file, whatever its format."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from covary.data.files.batch import Batch, Format
from covary.data.files.columnar import Columnar, open_parquet, parquet_files, within
from covary.data.files.delimited import Delimited
from covary.data.files.layout import column_names
from covary.data.files.notation import SAMPLE, find_notations
from covary.data.files.numbers import Numbers
from covary.data.files.options import Reading
from covary.data.files.origin import Origin
from covary.data.files.progress import report
from covary.data.files.spelling import find_name, require_name
from covary.data.files.survey import Tally, survey
from covary.data.files.times import Times, parse_times
from covary.errors import CovaryError


def open_table(
    source: str | os.PathLike[str] | Origin | pl.LazyFrame,
    reading: Reading = Reading(),  # noqa: B008
) -> "Table":
    """The table in a file, whose format is told by its content. "-" is standard input.

    >>> table = open_table("examples/penguins.csv")
    >>> table.numbers(["Body mass g"]).matrix()[:4, 0]
    array([3750., 3800., 3250.,   nan])
    """
    if isinstance(source, pl.LazyFrame):
        return Table("the table", Columnar("the table", [source]), reading)
    origin = source if isinstance(source, Origin) else Origin(source)
    return Table(origin.name, _open_format(origin, reading), reading, origin)


class Part(NamedTuple):
    """One file of a table, which another process can open."""

    table: Path
    file: Path  # relative to the table, and so "." unless that is a folder
    reading: Reading

    def open(self) -> "Table":
        origin = Origin(self.table)
        if not self.table.is_dir():
            return open_table(origin, self.reading)
        path = self.table / self.file
        return Table(str(path), open_parquet(origin, [path]), self.reading)


def _open_format(origin: Origin, reading: Reading) -> Format:
    if origin.path.is_dir() or origin.start.startswith(b"PAR1\x15"):
        return open_parquet(origin, parquet_files(origin))
    if origin.start.startswith(b"PK\x03\x04"):
        from covary.data.files.workbook import Workbook

        return Workbook(origin, reading)
    if origin.holds_json or origin.start.startswith(b"\xd0\xcf\x11\xe0"):
        kind = "JSON" if origin.holds_json else "an old or locked workbook"
        raise CovaryError(f"{origin.name} is {kind}. Give a table as CSV, Parquet or .xlsx.")
    return Delimited(origin, reading)


class Table:
    """Rows that are read a batch at a time, so that they need not fit in memory."""

    def __init__(
        self, name: str, contents: Format, reading: Reading, origin: Origin | None = None
    ) -> None:
        self.name, self.contents, self.reading, self.origin = name, contents, reading, origin
        self.typed = isinstance(contents, Columnar)
        self.unit = "line" if isinstance(contents, Delimited) else "row"
        self.columns = column_names(name, contents.header)
        self.notes = list(contents.notes)
        self.tallies: dict[str, Tally] = {}  # of the columns that have been parsed
        batches = (self._named(batch) for batch in contents.batches() if len(batch.lines))
        self.first = next(batches, None) or self._refuse_as_empty()
        self._is_one_batch = self.first.done == 1 and next(batches, None) is None
        semicolons = isinstance(contents, Delimited) and contents.separator == ";"
        self.notations = find_notations(self.first.cells, reading, semicolons)
        # Beside names or dates a row of empty cells is a gap. Among numbers it is a row of holes.
        self._has_gaps = not self.typed and any(
            self.notations[cells.name].parse(cells).words for cells in self.first.cells.head(SAMPLE)
        )

    def find(self, typed: str) -> str | None:
        """The column that this names, in whatever letter case."""
        return find_name(typed, self.columns)

    def column(self, typed: str) -> str:
        """As ``find``, but a name that is not there is refused."""
        try:
            return require_name(typed, self.columns, "column")
        except CovaryError as error:
            raise CovaryError(f"{self.name}: {error}") from None

    def batches(self, work: str = "Reading") -> Iterator[Batch]:
        """The rows as they are in the file, in the same batches each time."""
        again = map(self._named, self.contents.batches())
        found = False
        for batch in [self.first] if self._is_one_batch else again:
            if len((batch := _without_gaps(batch) if self._has_gaps else batch).lines):
                found = True
                yield batch
            report(f"{work} {self.name}", batch.done)
        if not found:
            self._refuse_as_empty()

    def numbers(self, names: Sequence[str] | None = None, ignore: Iterable[str] = ()) -> Numbers:
        """These columns, or every one that is mostly numbers. Any other cell in them is refused."""
        ignored = {self.column(name) for name in ignore}
        wanted = self.columns if names is None else [self.column(name) for name in names]
        wanted = [name for name in wanted if name not in ignored]
        numbers = survey(self, list(dict.fromkeys(wanted)), chosen=names is not None)
        if names is not None:
            numbers.names = tuple(wanted)
        for name in numbers.names:
            if unit := (self.notations[name].prefix + self.notations[name].suffix).strip():
                self.notes.append(f"Read column {name!r} as numbers in {unit!r}.")
        return numbers

    def text(self, name: str) -> pl.Series:
        """A column as text without padding, with null for an empty cell."""
        name = self.column(name)
        return pl.concat(as_labels(batch.cells[name]) for batch in self.batches())

    def times(self, name: str) -> Times:
        """A column of numbers as it is, or one of dates or times of day in seconds."""
        name = self.column(name)
        start, notation = self.first.cells[name].head(SAMPLE), self.notations[name]
        if start.dtype == pl.Duration:
            spans = pl.concat(batch.cells[name] for batch in self.batches())
            return Times(spans.dt.total_microseconds().to_numpy() / 1e6, dated=False)
        parsed = notation.parse(start)
        if parsed.words <= np.count_nonzero(~np.isnan(parsed.values)):
            return Times(self.numbers([name]).matrix()[:, 0], dated=False)
        text = self.text(name).to_frame()
        present = text.select(pl.when(~notation.is_missing(pl.first())).then(pl.first()))
        return Times(parse_times(present[name], self.reading.date_format, self.where), dated=True)

    def parts(self) -> list[Part]:
        """The files that hold rows."""
        assert self.origin is not None
        files = [Path()]
        if isinstance(self.contents, Columnar):
            files = [within(self.origin, f) for f, rows in self.contents.heights.items() if rows]
        # Only the plain fields travel, so that a worker need not import the command line.
        reading = Reading(**vars(self.reading))
        return [Part(self.origin.path.absolute(), file, reading) for file in files]

    def where(self, row: int) -> str:
        """The place in the file of a row, which is counted from 0."""
        return self.place(np.concatenate([batch.lines for batch in self.batches()])[row])

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def _named(self, batch: Batch) -> Batch:
        cells = batch.cells.clone()
        cells.columns = self.columns
        return batch._replace(cells=cells)

    def _refuse_as_empty(self) -> Batch:
        raise CovaryError(f"{self.name} has column names but no rows. Check how it was exported.")


def as_labels(cells: pl.Series) -> pl.Series:
    """Cells as text to compare: without padding, in one form of accents, and null if empty."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise CovaryError(f"Column {cells.name!r} holds {cells.dtype}, and not text or numbers.")
    return cells.cast(pl.String).str.strip_chars().str.normalize("NFC").replace("", None)


def _without_gaps(batch: Batch) -> Batch:
    empty = np.arange(batch.cells.height)
    for cells in batch.cells:
        empty = empty[(cells.gather(empty).str.strip_chars().fill_null("") == "").to_numpy()]
        if not len(empty):
            return batch
    kept = np.delete(np.arange(batch.cells.height), empty)
    return Batch(batch.cells[kept], batch.lines[kept], batch.done)
