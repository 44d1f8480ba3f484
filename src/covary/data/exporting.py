"""A table's file again, with patches written in and every other cell as it was."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from covary.data.choosing import Choice
from covary.data.files.atomic import whole_folder
from covary.data.files.columnar import Columnar
from covary.data.files.delimited import Delimited
from covary.data.files.table import Part, Table
from covary.data.files.writer import Style, as_text, format_of, write_table
from covary.data.rows import Work
from covary.data.streaming import Streamed
from covary.errors import CovaryError, CovaryWarning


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
    decimal = next(iter(table.notations.values())).decimal
    return write_table(_as_cells(chain([first], frames), added, decimal), path, style)


def write_folder(
    rows: Streamed, works: Sequence[Work], path: str | os.PathLike[str], on_cluster: bool
) -> None:
    """A Parquet file for each of the table's, written where it is read."""
    table = rows.table
    with whole_folder(path) as draft:
        assert isinstance(table.contents, Columnar)
        write = partial(_write_part, rows.choice, works, draft, table.contents.keys)
        jobs = [partial(write, part) for part in table.parts()]
        if on_cluster:
            from covary.data.partitions import run_all

            doubts = run_all(jobs)
        else:
            doubts = [run() for run in jobs]
    for doubt in dict.fromkeys(chain.from_iterable(doubts)):
        warnings.warn(doubt, CovaryWarning, stacklevel=2)


def _write_part(
    choice: Choice,
    works: Sequence[Work],
    folder: Path,
    keys: Sequence[str],
    part: Part,
) -> list[str]:
    rows, path = Streamed(part.open(), choice, 0), folder / part.file
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(record=True) as caught:  # a worker's own would go unseen
        warnings.simplefilter("always", CovaryWarning)
        batches = (done for work in works for done in rows.patched(work, True, part.first_row))
        write_table((done.frame.drop(keys) for done in batches), path)
    return [str(doubt.message) for doubt in caught if doubt.category is CovaryWarning]


def refuse_loss(table: Table, path: str | os.PathLike[str] | None) -> None:
    """Refuse to write over the table's own file if that holds more than the table."""
    if path and table.origin and os.path.exists(path) and table.origin.path.samefile(path):
        lines = isinstance(table.contents, Delimited)
        if table.contents.notes or table.reading.skip_line or not (lines or table.typed):
            lost = "the lines that were skipped" if lines else "its formulas, formats and sheets"
            raise CovaryError(f"Writing over {table.name} would lose {lost}. Choose another name.")


def _as_cells(
    frames: Iterable[pl.DataFrame], added: list[str], decimal: str
) -> Iterator[pl.DataFrame]:
    """New numbers get the table's decimal mark, and new labels are marked as text if need be."""
    for frame in frames:
        for name in added:
            if (cells := frame[name]).dtype == pl.Categorical:
                labels = cells.cast(pl.String)
                marked = {label: as_text(label) for label in labels.drop_nulls().unique()}
                frame = frame.with_columns(labels.replace(marked))
            elif cells.dtype.is_float() and decimal != ".":
                frame = frame.with_columns(cells.cast(pl.String).str.replace(r"\.", decimal))
        yield frame
