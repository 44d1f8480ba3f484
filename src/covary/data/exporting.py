"""A table's file again, with patches written in and every other cell as it was."""

import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covary.data.choosing import Choice
from covary.data.files.atomic import whole_folder
from covary.data.files.batch import Batch
from covary.data.files.conversion import Conversion
from covary.data.files.delimited import Delimited
from covary.data.files.table import Part, Table
from covary.data.files.writer import Style, as_text, format_of, suffix_of, write_table
from covary.data.notation import Parsed
from covary.data.rows import Work
from covary.data.streaming import Streamed
from covary.errors import CovaryError, CovaryWarning


class Done(NamedTuple):
    """A batch, its values, the columns that were added, and the batch with all written in."""

    batch: Batch
    values: Mapping[Hashable, Parsed]
    added: Mapping[str, np.ndarray]
    frame: Any


def patched(rows: Streamed, work: Work, kind: str, first_row: int = 0) -> Iterator[Done]:
    """``rows.map`` a batch at a time, for a file of this ``kind``."""
    if kind == "text":
        decoders = {name: each.defused(as_text) for name, each in rows.choice.decoders.items()}
        rows = rows.with_choice(Choice(rows.schema, decoders))
    convert = None
    for batch, values, output in rows.outputs(work, first_row, True, kind in ("parquet", "arrow")):
        if not isinstance(frame := output.table(), pl.DataFrame):
            frame = _with_whole_enums(frame, batch.cells.schema, rows.choice)
        elif kind != "text" and not rows.table.typed:
            convert = convert or Conversion(rows.table, rows.choice, output.shape, kind)
            frame = convert(frame, batch)
        yield Done(batch, values, output.added, frame)


def _with_whole_enums(table: Any, kinds: pl.Schema, choice: Choice) -> Any:
    """Polars lists an Enum's levels in Arrow's metadata, and reads any other as null."""
    for place, (name, kind) in enumerate(kinds.items()):
        if isinstance(kind, pl.Enum) and (decoder := choice.decoders.get(name)):
            levels = dict.fromkeys([*kind.categories, *map(str, decoder.spellings)])
            listed = pl.DataFrame(schema={name: pl.Enum([*levels])}).to_arrow().field(0).metadata
            table = table.set_column(place, table.field(place).with_metadata(listed), table[place])
    return table


def write_like(
    table: Table, frames: Iterable[Any], path: str | os.PathLike[str] | None, copies: int = 1
) -> None:
    """Write the frames, which are ``copies`` of the table, with as much of its manner as fits."""
    kind, source, first = format_of(path), table.contents, next(frames := iter(frames))
    frames = chain([first], frames)
    if not isinstance(first, pl.DataFrame):
        if table.origin and table.origin.path.is_file():
            frames = (source.as_stored(frame, copies) for frame in frames)
        return write_table(frames, path)
    added = first.columns[len(table.columns) :]
    if kind != "text":
        header = [*source.header, *added] if table.reading.header_line != 0 else None
        return write_table(frames, path, Style(header=header if kind == "xlsx" else None))
    header = [*source.header, *map(as_text, added)]
    if table.reading.header_line == 0:
        header = first.columns if added else []
    style = _like_text(source, table.name, header, path) if isinstance(source, Delimited) else None
    decimal = next(iter(table.notations.values())).decimal
    return write_table(_as_cells(frames, added, decimal), path, style or Style(header=header))


def _like_text(source: Delimited, name: str, header: list[str], path: Any) -> Style:
    """A .csv has commas, unless the table had semicolons or was itself called .csv."""
    separator, suffix = source.separator, suffix_of(path)
    if suffix == ".csv" != suffix_of(name) and separator != ";":
        separator = ","
    if separator == " " and suffix not in (".tsv", ".tab") and header:
        first = header[0].split(" ", 1) if header[0].startswith("# ") else header[:1]
        header = [*filter(None, first), *header[1:]]
    elif source.lacks_first_name and separator == "\t":
        header = header[1:]
    if path is None:
        return Style(separator, header=header)
    return Style(separator, source.line_end, source.encoding, header)


def write_folder(
    rows: Streamed, works: Sequence[Work], path: str | os.PathLike[str], on_cluster: bool
) -> None:
    """A Parquet file for each of the table's, written where it is read."""
    table = rows.table
    with whole_folder(path) as draft:
        write = partial(_write_part, rows.choice, works, draft)
        jobs = [partial(write, part) for part in table.parts()]
        if on_cluster:
            from covary.data.partitions import run_all

            doubts = run_all(jobs)
        else:
            doubts = [run() for run in jobs]
    for doubt in dict.fromkeys(chain.from_iterable(doubts)):
        warnings.warn(doubt, CovaryWarning, stacklevel=2)


def _write_part(choice: Choice, works: Sequence[Work], folder: Path, part: Part) -> list[str]:
    rows, path = Streamed(part.open(), choice, 0), folder / part.file
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(record=True) as caught:  # a worker's own would go unseen
        warnings.simplefilter("always", CovaryWarning)
        batches = (
            done for work in works for done in patched(rows, work, "parquet", part.first_row)
        )
        write_table(
            (rows.table.contents.as_stored(done.frame, len(works)) for done in batches), path
        )
    return [str(doubt.message) for doubt in caught if doubt.category is CovaryWarning]


def refuse_loss(table: Table, path: str | os.PathLike[str] | None, kind: str) -> None:
    """Refuse to write over a file that holds more than the table, or to alter a column."""
    is_own = path and table.origin and os.path.exists(path) and table.origin.path.samefile(path)
    if is_own and (lost := table.contents.lost):
        raise CovaryError(f"Writing over {table.name} would lose {lost}. Choose another name.")
    if kind != "text" and (mixed := table.contents.mixed):
        raise CovaryError(
            f"{table.name}: column {min(mixed)!r} has text and other values, which would all "
            "become text. Give it one type, or write .csv."
        )
    if kind not in ("text", "xlsx") and (twins := table.twins):
        raise CovaryError(
            f"{table.name} has two columns named {min(twins.values())!r}, which only text and "
            "workbooks can have. Rename one, or write .csv."
        )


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
