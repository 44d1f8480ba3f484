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

from covary.data.files.ahead import ahead
from covary.data.files.atomic import whole_file
from covary.data.files.query import lazily
from covary.errors import CovaryError

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".out", ".tmp", "")
_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".xlsx": "xlsx",
    **dict.fromkeys(_TEXT, "text"),
}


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


def suffix_of(path: str | os.PathLike[str] | None) -> str:
    """In lower case, and the one before any .gz."""
    return Path(Path(path or "").name.lower().removesuffix(".gz")).suffix


def format_of(path: str | os.PathLike[str] | None) -> str:
    """By the file's suffix: "text", "jsonl", "parquet", "arrow" or "xlsx"."""
    kind = _FORMATS.get(suffix_of(path))
    if kind is None or (_is_gzip(path) and kind not in ("text", "jsonl")):
        raise CovaryError(
            f"Cannot write {path}. End its name in .csv, .tsv, .txt or .jsonl, with or without "
            ".gz; or in .parquet, .arrow or .xlsx."
        )
    return kind


def write_table(
    frames: Iterable[Any],
    path: str | os.PathLike[str] | None,
    style: Style = Style(),  # noqa: B008
) -> None:
    """Write frames with the same columns as one table; with no path, to standard output.

    They are Polars frames, or for Parquet and Arrow files may be Arrow tables.
    """
    kind = format_of(path)
    if path is None:
        sys.stdout.flush()
    if kind not in ("parquet", "arrow"):
        frames = (_refuse_opaque(frame, kind) for frame in frames)
    with nullcontext(sys.stdout.buffer) if path is None else whole_file(path) as stream:
        try:
            if kind in ("parquet", "arrow"):
                first = next(frames := iter(frames))
                write = _sink if isinstance(first, pl.DataFrame) else _write_arrow
                write(chain([first], frames), kind, stream)
            elif kind == "xlsx":
                from covary.data.files.sheet import write_sheet

                write_sheet(frames, style.header, stream)
            else:
                tabs = suffix_of(path) in (".tsv", ".tab")
                style = style._replace(separator="\t") if tabs else style
                pieces = _encoded(ahead(iter(frames)), style, kind)
                stream.writelines(_gzipped(pieces) if _is_gzip(path) else pieces)
                stream.flush()
        except (pl.exceptions.PolarsError, UnicodeError) as error:
            cause = str(error).partition("\n")[0].rpartition("IO error: ")[2]
            raise CovaryError(f"Cannot write {path or 'the table'}: {cause}.") from None


def _refuse_opaque(frame: pl.DataFrame, kind: str) -> pl.DataFrame:
    """Refuse a column that only Parquet and Arrow files can hold."""
    for name, dtype in frame.schema.items():
        opaque = dtype == pl.Binary or isinstance(dtype, pl.BaseExtension)
        if opaque or (dtype.is_nested() and kind != "jsonl"):
            raise CovaryError(f"Column {name!r} holds {dtype}, so the file must be .parquet.")
        if kind == "jsonl" and dtype.is_float() and frame[name].is_infinite().any():
            raise CovaryError(f"Column {name!r} has an infinity, which JSON cannot hold.")
    return frame


def _is_gzip(path: str | os.PathLike[str] | None) -> bool:
    return str(path).lower().endswith(".gz")


def _encoded(frames: Iterable[pl.DataFrame], style: Style, kind: str) -> Iterator[bytes]:
    encode = codecs.getincrementalencoder(style.encoding)().encode

    def lines(frame: pl.DataFrame) -> bytes:
        frame, buffer = frame.with_columns(pl.col(pl.Duration).dt.to_string()), io.BytesIO()
        if kind == "jsonl":
            frame.write_ndjson(buffer)
        else:
            frame.write_csv(
                buffer,
                include_header=False,
                separator=style.separator,
                line_terminator=style.line_end,
                null_value="NA" if style.separator == " " else "",
            )
        text = buffer.getvalue()
        return text if style.encoding == "utf-8" else encode(text.decode())

    for i, frame in enumerate(frames):
        header = frame.columns if style.header is None else style.header
        if i == 0 and header and kind == "text":
            yield lines(pl.DataFrame([[name or None for name in header]], orient="row"))
        yield lines(frame)


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Unlike a ``GzipFile``, this has nothing left to write when a full disk makes it garbage."""
    compressor = zlib.compressobj(level=1, wbits=16 + zlib.MAX_WBITS)  # 16 asks for gzip's frame
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _sink(frames: Iterator[pl.DataFrame], kind: str, stream: BinaryIO) -> None:
    """Polars writes frames only by pulling them, so it gets a thread and signals reach this one."""
    first, waiting, room = next(frames), SimpleQueue[pl.DataFrame | None](), Semaphore(2)

    def pull() -> Iterator[pl.DataFrame]:
        while (frame := waiting.get()) is not None:
            room.release()
            yield frame

    with ThreadPoolExecutor(1) as helper:
        query = lazily(pull, first.schema)
        sink = helper.submit(query.sink_parquet if kind == "parquet" else query.sink_ipc, stream)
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


def _write_arrow(tables: Iterator[Any], kind: str, stream: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    first = next(tables)
    create = pq.ParquetWriter if kind == "parquet" else pa.ipc.new_file
    options = {"compression": "zstd"} if kind == "parquet" else {}
    try:
        with create(stream, first.schema, **options) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
    except pa.ArrowException as error:
        raise CovaryError(f"Cannot write the table as {kind}: {error}") from None
