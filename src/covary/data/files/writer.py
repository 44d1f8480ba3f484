"""Tables written a batch at a time, whole or not at all."""

import codecs
import io
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from threading import Semaphore
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from covary.data.files.atomic import whole_file
from covary.errors import CovaryError

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384
_OTHER_FORMATS = (".xls", ".xlsm", ".ods", ".json", ".feather", ".arrow", ".zip", ".zst", ".bz2")
_MOMENTS = {"%Y-%m-%d": "yyyy-mm-dd", "%Y-%m-%d %H:%M:%S": "yyyy-mm-dd hh:mm:ss"}


class Style(NamedTuple):
    """How a text table is written."""

    separator: str = ","
    line_end: str = "\n"
    encoding: str = "utf-8"
    header: list[str] | None = None  # in place of the frames' names; empty for no header


def as_text(name: object) -> str:
    """A name for a cell, marked as text if a spreadsheet would run it as a formula."""
    text = str(name)
    return (
        f"'{text}" if text.lstrip().startswith(tuple("=+-@")) or text[:1] in ("\t", "\r") else text
    )


def format_of(path: str | os.PathLike[str] | None) -> str:
    """By the file's suffix: "parquet", "xlsx" or "text"."""
    suffix = Path(path or "").suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise CovaryError(
            f"Cannot write {path}. End its name in .csv, .tsv, .gz, .parquet or .xlsx."
        )
    return {".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx"}.get(suffix, "text")


def write_table(
    frames: Iterable[pl.DataFrame],
    path: str | os.PathLike[str] | None,
    style: Style = Style(),  # noqa: B008
) -> None:
    """Write frames with the same columns as one table; with no path, to standard output."""
    kind, suffixes = format_of(path), Path(str(path).lower()).suffixes[-2:]
    if path is None:
        sys.stdout.flush()
    with nullcontext(sys.stdout.buffer) if path is None else whole_file(path) as stream:
        try:
            if kind == "parquet":
                _write_parquet(iter(frames), stream)
            elif kind == "xlsx":
                _write_workbook(frames, stream)
            else:
                tabs = suffixes[-1:] == [".tsv"] or suffixes == [".tsv", ".gz"]
                pieces = _encoded(frames, style._replace(separator="\t") if tabs else style)
                stream.writelines(_gzipped(pieces) if suffixes[-1:] == [".gz"] else pieces)
                stream.flush()
        except (pl.exceptions.PolarsError, UnicodeError) as error:
            cause = str(error).partition("\n")[0].rpartition("IO error: ")[2]
            raise CovaryError(f"Cannot write {path or 'the table'}: {cause}.") from None


def _encoded(frames: Iterable[pl.DataFrame], style: Style) -> Iterator[bytes]:
    encode = codecs.getincrementalencoder(style.encoding)().encode

    def lines(frame: pl.DataFrame) -> bytes:
        if nested := [name for name, dtype in frame.schema.items() if dtype.is_nested()]:
            raise CovaryError(f"Column {nested[0]!r} is nested, so it needs -o FILE.parquet.")
        frame = frame.with_columns(pl.col(pl.Duration).dt.to_string())
        text = frame.write_csv(
            include_header=False, separator=style.separator, line_terminator=style.line_end
        )
        return encode(text)

    for i, frame in enumerate(frames):
        if i == 0 and (header := frame.columns if style.header is None else style.header):
            yield lines(pl.DataFrame([[name or None for name in header]], orient="row"))
        yield lines(frame)


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Unlike a ``GzipFile``, this has nothing left to write when a full disk makes it garbage."""
    compressor = zlib.compressobj(level=1, wbits=16 + zlib.MAX_WBITS)  # 16 asks for gzip's frame
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _write_parquet(frames: Iterator[pl.DataFrame], stream: BinaryIO) -> None:
    """Polars writes frames only by pulling them, so it gets a thread and signals reach this one."""
    from polars.io.plugins import register_io_source

    first, waiting, room = next(frames), SimpleQueue[pl.DataFrame | None](), Semaphore(2)

    def pull(*_: Any) -> Iterator[pl.DataFrame]:
        while (frame := waiting.get()) is not None:
            room.release()
            yield frame

    with ThreadPoolExecutor(1) as helper:
        sink = helper.submit(register_io_source(pull, schema=first.schema).sink_parquet, stream)
        sink.add_done_callback(lambda _: room.release())
        try:
            for frame in chain([first], frames):
                room.acquire()
                if sink.done():  # it failed
                    break
                waiting.put(frame)
        finally:
            waiting.put(None)
        sink.result()


def _write_workbook(frames: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    import xlsxwriter

    parts, rows = [], 0
    for frame in frames:
        parts.append(frame)
        if (rows := rows + frame.height) > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
            raise CovaryError("The table is larger than a sheet can hold. Write .csv or .parquet.")
    table, buffer = pl.concat(parts), io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for j, column in enumerate(table):
            sheet.write_string(0, j, column.name)
            cells, manner = _for_a_sheet(column)
            style = book.add_format({"num_format": manner})
            write = sheet.write_string if cells.dtype == pl.String else sheet.write
            for i, cell in enumerate(cells, 1):
                if cell is not None and write(i, j, cell, style):
                    raise CovaryError(f"A cell of {column.name!r} is too long. Write .csv.")
    stream.write(buffer.getvalue())


def _for_a_sheet(column: pl.Series) -> tuple[pl.Series, str]:
    """The cells and their format: numbers or dates if a sheet holds them exactly, or text."""
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64).fill_nan(None)
        if not (numbers.abs() > (1e15 if column.dtype.is_integer() else 1e308)).any():
            return numbers, "General"
    text = column.cast(pl.String)
    for spelling, manner in _MOMENTS.items():
        moments = text.str.to_datetime(spelling, strict=False)
        if moments.dt.to_string(spelling).equals(text) and not (moments.dt.year() <= 1900).any():
            return moments, manner
    return text, "General"
