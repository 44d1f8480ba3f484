"""One sheet of an Excel workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator

import fastexcel
import numpy as np
import polars as pl

from covary.data.files.batch import Batch
from covary.data.files.layout import HEAD_ROWS, Row, find_layout
from covary.data.files.options import Reading
from covary.data.files.origin import Origin
from covary.data.refusals import passing
from covary.errors import CovaryError

MOST_CELLS = 50_000_000
MOST_BYTES = 2_000_000_000  # unzipped


class Workbook:
    """A sheet is held in memory, as the text that a CSV export of it would hold."""

    def __init__(self, origin: Origin, reading: Reading) -> None:
        try:
            _refuse_if_vast(origin)
            has_errors = _has_errors(origin)
            book = fastexcel.read_excel(origin.path.read_bytes())
            sheet = _choose_sheet(origin.name, book, reading.sheet)
            cells = _as_text(book, sheet, reading.decimal or ".")
        except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise CovaryError(
                f"{origin.name} is not a workbook that can be read ({str(error).splitlines()[0]}). "
                "Save it again as .xlsx or CSV, or unzip it if it is an archive."
            ) from None
        lines = np.arange(1, cells.height + 1)
        kept = ~np.isin(lines, reading.skip_line)
        head = cells.head((reading.header_line or 0) + HEAD_ROWS).fill_null("").rows()
        rows = [Row(i + 1, list(row)) for i, row in enumerate(head) if kept[i]]
        self.header, start, self.notes = find_layout(origin.name, rows, reading.header_line)
        if reading.sheet is None and len(book.sheet_names) > 1:
            self.notes.append(f"Read the sheet {sheet!r}; for another, {passing('sheet')}.")
        if has_errors:
            self.notes.append("Cells that show an error, such as #DIV/0!, were read as missing.")
        kept &= lines >= start
        self._batch = Batch(cells.filter(pl.Series(kept)), lines[kept], 1.0)

    def batches(self) -> Iterator[Batch]:
        yield self._batch


def _choose_sheet(name: str, book: fastexcel.ExcelReader, wanted: str | None) -> str:
    """The sheet of that name, or else the first that is visible and more than a cover."""
    if wanted is None:
        sheets = [book.load_sheet(sheet, header_row=None) for sheet in book.sheet_names]
        sizes = [sheet.height * sheet.width * (sheet.visible == "visible") for sheet in sheets]
        least = min(max(sizes) / 2, 20)
        return next(sheet.name for sheet, size in zip(sheets, sizes, strict=True) if size >= least)
    for sheet in book.sheet_names:
        if sheet.casefold() == wanted.casefold():
            return sheet
    choices = ", ".join(map(repr, book.sheet_names))
    raise CovaryError(f"{name} has no sheet {wanted!r}. Choose from {choices}.")


def _as_text(book: fastexcel.ExcelReader, name: str, decimal: str) -> pl.DataFrame:
    """fastexcel's own text for a number stops at nine decimals, so those are written anew."""
    text = pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string"))
    numbers = pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float"))
    columns = []
    for shown, exact in zip(text, numbers, strict=True):
        rounded = (shown.cast(pl.Float64, strict=False) != exact).fill_null(False)
        cells = exact.cast(pl.String).zip_with(rounded, shown)
        cells = cells.str.strip_prefix("1899-12-31 ")  # a time of day, which counts from day 0
        if cells.str.ends_with(" 00:00:00").sum() == cells.str.contains(r" \d\d:\d\d:\d\d").sum():
            cells = cells.str.strip_suffix(" 00:00:00")  # days, and not moments
        columns.append(cells.str.replace(r"^(-?\d+)\.(\d+(e.?\d+)?)$", f"${{1}}{decimal}${{2}}"))
    return pl.DataFrame(columns)


def _has_errors(origin: Origin) -> bool:
    """fastexcel reads an error as an empty cell, and says so only through PyArrow."""
    with zipfile.ZipFile(origin.path) as archive:
        return any(b' t="e"' in archive.read(name) for name in _sheet_files(archive))


def _sheet_files(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+xml", name)]


def _refuse_if_vast(origin: Origin) -> None:
    """A sheet takes memory for every cell up to its last, even if that one is a stray."""
    with zipfile.ZipFile(origin.path) as archive:
        vast = sum(part.file_size for part in archive.infolist()) > MOST_BYTES
        for name in _sheet_files(archive):
            with archive.open(name) as sheet:
                end = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if end:
                width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(end[1])))
                vast |= width * int(end[2]) > MOST_CELLS
    if vast:
        raise CovaryError(
            f"{origin.name} is past the limit for a workbook: {MOST_CELLS:,} cells a sheet, and "
            f"{MOST_BYTES / 1e9:g} GB unzipped. Delete any stray far cell, or save it as CSV."
        )
