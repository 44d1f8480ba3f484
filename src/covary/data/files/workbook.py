"""One sheet of an Excel workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any
from xml.etree import ElementTree

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from covary.data.files.batch import Batch, Format
from covary.data.files.layout import HEAD_ROWS, Row, find_header
from covary.data.files.options import Reading
from covary.data.files.origin import Origin
from covary.data.refusals import passing
from covary.errors import CovaryError

MOST_CELLS = 50_000_000
MOST_BYTES = 2_000_000_000  # unzipped
_BOOK = "xl/workbook.xml"
_DAMAGE = CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, RuntimeError
_CELL = re.compile(  # one that has a formula or shows an error
    rb'<c r="([A-Z]+)(\d+)"([^>/]*)>(<f[^>]*/>|<f[^>]*>[^<]*</f>|(?<=t="e">))(?:<v>([^<]*)</v>)?'
)


class Workbook(Format):
    """A sheet is held in memory: its values, and the text that a CSV export of it would hold."""

    typed, lost = False, "its formulas, formats and sheets"

    def __init__(self, origin: Origin, reading: Reading) -> None:
        try:
            with zipfile.ZipFile(origin.path) as archive, origin.path.open("rb") as file:
                _refuse_if_vast(origin.name, archive)
                book = CalamineWorkbook.from_filelike(file)
                sheet = _choose_sheet(origin.name, book, reading.sheet)
                errors = _find_errors(origin.name, archive, sheet.name)
        except _DAMAGE as error:
            raise CovaryError(
                f"{origin.name} is not a workbook that can be read ({str(error).splitlines()[0]}). "
                "Save it again as .xlsx or CSV, or unzip it if it is an archive."
            ) from None
        rows = list(sheet.iter_rows()) if sheet.start else []
        for (row, column), shown in errors.items():
            rows[row][column - sheet.start[1]] = shown
        lines, decimal = np.arange(1, len(rows) + 1), reading.decimal or "."
        kept = ~np.isin(lines, reading.skip_line)
        top = enumerate(rows[: (reading.header_line or 0) + HEAD_ROWS])
        head = [Row(i + 1, [_as_text(cell, decimal) for cell in row]) for i, row in top if kept[i]]
        self.header, start, notes = find_header(origin.name, head, reading.header_line)
        if reading.sheet is None and len(book.sheet_names) > 1:
            notes.append(f"Read the sheet {sheet.name!r}; for another, {passing('sheet')}.")
        if errors:
            notes.append("Cells that show an error, such as #DIV/0!, were read as missing.")
        self.notes, self.missing = notes, sorted(set(errors.values()))
        self._lines = lines[kept & (lines >= start)]
        body = zip(*(rows[line - 1] for line in self._lines), strict=True)
        self._columns = list(map(_in_one_type, body))
        texts = ([_as_text(cell, decimal) or None for cell in cells] for cells in self._columns)
        self._cells = pl.DataFrame(pl.Series(str(i), t, pl.String) for i, t in enumerate(texts))

    def batches(self) -> Iterator[Batch]:
        yield Batch(self._cells, self._lines, 1.0)

    def values(self, position: int, lines: np.ndarray | None = None) -> list[Any]:
        """A column's cells as Python values, on these lines or on all, with None for empty."""
        cells = self._columns[position]
        rows = range(len(cells)) if lines is None else np.searchsorted(self._lines, lines).tolist()
        return [None if cells[row] == "" else cells[row] for row in rows]


def _choose_sheet(name: str, book: Any, wanted: str | None) -> Any:
    """The sheet of that name, or else the first visible sheet that holds a table."""
    if wanted is not None:
        for sheet in book.sheet_names:
            if sheet.casefold() == wanted.casefold():
                return book.get_sheet_by_name(sheet, load_merged_cells=False)
        choices = ", ".join(map(repr, book.sheet_names))
        raise CovaryError(f"{name} has no sheet {wanted!r}. Choose from {choices}.")
    small = []
    for about in book.sheets_metadata:
        if (about.typ, about.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible):
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            small.append((size := sheet.height * sheet.width, sheet))
            if size >= 20:
                break
    if not small:
        raise CovaryError(f"{name} has no visible sheet. Name one: {passing('sheet', 'NAME')}.")
    least = min(max(size for size, _ in small) / 2, 20)
    return next(sheet for size, sheet in small if size >= least)


def _in_one_type(cells: Sequence[Any]) -> Sequence[Any]:
    """A moment at midnight is read as a date, though its neighbours have times."""
    if not {date, datetime} <= set(map(type, cells)):
        return cells
    return [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell.days < 0)}{hours:02}{str(rest)[1:]}"
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def _find_errors(name: str, archive: zipfile.ZipFile, sheet: str) -> dict[tuple[int, int], str]:
    """The cells that show an error. The reader takes them for empty, as it does bare formulas."""
    text = archive.read(part) if (part := _part_of(archive, sheet)) else b""
    cells = _CELL.findall(text) if b"<f" in text or b't="e"' in text else []
    formulas = [cell for cell in cells if cell[3]]
    bare = [cell for cell in formulas if not cell[4] and b't="str"' not in cell[2]]
    # XlsxWriter stores 0 for every result, and asks the spreadsheet to work them out.
    if {cell[4] for cell in formulas} == {b"0"} and b"fullCalcOnLoad" in archive.read(_BOOK):
        bare = formulas
    if bare:
        raise CovaryError(
            f"{name}, row {int(bare[0][1])}: the formula in cell {b''.join(bare[0][:2]).decode()} "
            "has no stored value. Open the workbook in a spreadsheet, and save it again."
        )
    errors = (cell for cell in cells if b't="e"' in cell[2])
    return {(int(row) - 1, _width(column) - 1): v.decode() for column, row, _, _, v in errors}


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """The file in the archive that holds a sheet, unless the workbook is not .xlsx."""
    if _BOOK not in archive.namelist():
        return None
    sheets = ElementTree.fromstring(archive.read(_BOOK)).iterfind(".//{*}sheet")
    attributes = next(each.attrib for each in sheets if each.get("name") == sheet)
    link = next(value for key, value in attributes.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _width(letters: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))


def _refuse_if_vast(name: str, archive: zipfile.ZipFile) -> None:
    """A sheet takes memory for every cell up to its last, even if that one is a stray."""
    vast = sum(part.file_size for part in archive.infolist()) > MOST_BYTES
    for part in filter(re.compile(r"xl/worksheets/[^/]+xml").fullmatch, archive.namelist()):
        with archive.open(part) as sheet:
            if end := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096)):
                vast |= _width(end[1]) * int(end[2]) > MOST_CELLS
    if vast:
        raise CovaryError(
            f"{name} is past the limit for a workbook: {MOST_CELLS:,} cells a sheet, and "
            f"{MOST_BYTES / 1e9:g} GB unzipped. Delete any stray far cell, or save it as CSV."
        )
