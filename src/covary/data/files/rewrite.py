"""A table again, with its holes filled and columns added, and every other cell as it was."""

import os
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from covary.data.files.delimited import Delimited
from covary.data.files.notation import Notation
from covary.data.files.table import Table
from covary.data.files.writer import Style, as_text, format_of, write_table
from covary.errors import CovaryError

_CODE = r"^\s*(?:0\d+|-?\d{16,})\s*$"  # digits that a number would not keep


class Rewriter:
    """Joins results to the batches of a table: as text, or as values if the output has types."""

    def __init__(self, table: Table, holed: Collection[str], typed: bool) -> None:
        self._table, self._holed, self._as_text = table, holed, not (typed or table.typed)
        self._kinds = _number_types(table, holed) if typed and not table.typed else {}

    def join(self, cells: pl.DataFrame, read: pl.DataFrame, result: pl.DataFrame) -> pl.DataFrame:
        """``result`` is the numbers that were ``read``, after filling, and then any new columns."""
        columns = {column.name: self._converted(column) for column in cells}
        for name in self._holed:
            columns[name] = self._filled(columns[name], read[name].is_nan(), result[name])
        for column in result.drop(read.columns):
            if column.name in columns:
                raise CovaryError(
                    f"{self._table.name} already has a column {column.name!r}, which the result "
                    "would overwrite. Rename or drop it first."
                )
            columns[column.name] = self._added(column)
        return pl.DataFrame(columns)

    def _converted(self, cells: pl.Series) -> pl.Series:
        if cells.name not in self._kinds:
            return cells
        values = self._table.notations[cells.name].parse(cells).values
        return pl.Series(cells.name, values, nan_to_null=True).cast(self._kinds[cells.name])

    def _filled(self, cells: pl.Series, holes: pl.Series, values: pl.Series) -> pl.Series:
        rows = holes.arg_true()
        values = values.gather(rows).fill_nan(None)
        if cells.dtype == pl.String:
            return cells.clone().scatter(rows, self._table.notations[cells.name].write(values))
        kind = cells.dtype if cells.dtype.is_float() else pl.Float64
        return cells.cast(kind).scatter(rows, values.cast(kind))

    def _added(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_float():
            column = column.fill_nan(None)
            if self._as_text and next(iter(self._table.notations.values())).decimal == ",":
                return Notation(decimal=",").write(column)
        return column


def write_like(
    table: Table, frames: Iterable[pl.DataFrame], path: str | os.PathLike[str] | None
) -> None:
    """Write the frames with the separator, line ends, encoding and header that the table had."""
    if format_of(path) != "text":
        return write_table(frames, path)
    first = next(frames := iter(frames))
    added = first.columns[len(table.columns) :]
    header = [*table.contents.header, *map(as_text, added)]
    if table.reading.header_line == 0:
        header = first.columns if added else []
    style, source = Style(header=header), table.contents
    if isinstance(source, Delimited):
        converted = ".tsv" in table.name.lower() and ".csv" in Path(path or "").name.lower()
        style = style._replace(separator="," if converted else source.separator)
        if path is not None:
            encoding = "utf-8-sig" if source.marked else table.reading.encoding
            style = style._replace(line_end=source.line_end, encoding=encoding)
    return write_table(_defused(chain([first], frames), added), path, style)


def refuse_loss(table: Table, path: str | os.PathLike[str] | None) -> None:
    """Refuse to write over the table's own file if that holds more than the table."""
    if path and table.origin and os.path.exists(path) and table.origin.path.samefile(path):
        lines = isinstance(table.contents, Delimited)
        if table.contents.notes or table.reading.skip_line or not (lines or table.typed):
            lost = "the lines that were skipped" if lines else "its formulas, formats and sheets"
            raise CovaryError(f"Writing over {table.name} would lose {lost}. Give -o another name.")


def _defused(frames: Iterable[pl.DataFrame], added: list[str]) -> Iterator[pl.DataFrame]:
    """Names that covary put in cells are marked as text where a spreadsheet would run them."""
    for frame in frames:
        for name, kind in frame.schema.items():
            if name in added and isinstance(kind, pl.Enum):
                marked = {label: as_text(label) for label in kind.categories}
                frame = frame.with_columns(frame[name].cast(pl.String).replace(marked))
        yield frame


def _number_types(table: Table, holed: Collection[str]) -> dict[str, type[pl.DataType]]:
    """A type for each column of a text table whose every cell a number can stand for."""
    kinds: dict[str, type[pl.DataType]] = {n: pl.Int64 for n in table.columns if n not in holed}
    for batch in table.batches():
        for name in list(kinds):
            notation, cells = table.notations[name], batch.cells[name]
            values, odd, _ = notation.parse(cells)
            if len(odd) or notation.prefix or notation.suffix or cells.str.contains(_CODE).any():
                del kinds[name]
            elif np.any(values % 1 > 0) or np.any(np.abs(values) > 1e15):
                kinds[name] = pl.Float64
    return kinds | dict.fromkeys(holed, pl.Float64)
