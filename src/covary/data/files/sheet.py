"""A table written as one sheet of a workbook, each cell in its own type."""

import io
import math
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, BinaryIO

import polars as pl
import xlsxwriter

from covary.errors import CovaryError

_ROWS, _COLUMNS, _CHARACTERS, _DIGITS = 1_048_575, 16_384, 32_767, 15
_MANNERS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


class _AllDigits(float):
    """XlsxWriter would round it to 16."""

    def __format__(self, _: str) -> str:
        return repr(self).removesuffix(".0")


def write_sheet(frames: Iterable[pl.DataFrame], header: list[str] | None, stream: BinaryIO) -> None:
    buffer, top = io.BytesIO(), 1
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        manners = {kind: book.add_format({"num_format": text}) for kind, text in _MANNERS.items()}
        for frame in _if_they_fit(frames):
            for j, (name, column) in enumerate(zip(header or frame.columns, frame, strict=True)):
                sheet.write_string(0, j, name)
                for i, cell in enumerate(_cells(column), top):
                    if isinstance(cell := _held(cell, name), str):
                        sheet.write_string(i, j, cell)
                    elif cell is not None:
                        sheet.write(i, j, cell, manners.get(type(cell)))
            top += frame.height
    stream.write(buffer.getvalue())


def _if_they_fit(frames: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
    parts, rows = [], 0
    for frame in frames:
        parts.append(frame)
        if (rows := rows + frame.height) > _ROWS or frame.width > _COLUMNS:
            raise CovaryError("The table is larger than a sheet can hold. Write .csv or .parquet.")
    return parts


def _cells(column: pl.Series) -> list[Any]:
    if column.dtype.is_float() and column.dtype != pl.Float64:
        return column.cast(pl.String).cast(pl.Float64).to_list()  # 0.1, and not 0.10000000149
    if column.dtype.is_temporal() and column.dtype != pl.Date:
        is_span = column.dtype == pl.Duration
        nanoseconds = column.dt.total_nanoseconds() if is_span else column.dt.nanosecond()
        if (nanoseconds % 1_000_000 != 0).any():
            raise _refusal(column.name, "times finer than a millisecond")
    return column.to_list()


def _held(cell: Any, name: str) -> Any:
    """The cell as a sheet holds it. A number with more digits than it keeps becomes text."""
    if isinstance(cell, float):
        if math.isinf(cell):
            raise _refusal(name, "an infinity")
        return None if math.isnan(cell) else _AllDigits(cell)
    if isinstance(cell, int | Decimal) and not isinstance(cell, bool):
        digits = str(cell) if isinstance(cell, int) else f"{cell:f}".replace(".", "").strip("-0")
        return f"{Decimal(cell):f}" if len(digits.lstrip("-")) > _DIGITS else _AllDigits(cell)
    if isinstance(cell, str) and len(cell) > _CHARACTERS:
        raise _refusal(name, "so long a text")
    if isinstance(cell, date) and cell.toordinal() < date(1900, 3, 1).toordinal():
        raise _refusal(name, "dates before March 1900")
    if isinstance(cell, datetime) and cell.tzinfo:
        raise _refusal(name, "a time zone")
    return cell


def _refusal(name: str, what: str) -> CovaryError:
    return CovaryError(f"Column {name!r} has {what}, which a workbook cannot hold. Write .parquet.")
