"""CSV and its kin, plain or gzipped, a block of lines at a time.

Polars maps a whole file into memory and knows no line numbers, so it is handed one block at a time.
"""

import codecs
import csv
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice
from typing import BinaryIO, TextIO

import numpy as np
import polars as pl

from covary.data.files.batch import Batch, Format
from covary.data.files.layout import (
    FEWEST_ROWS,
    HEAD_ROWS,
    Row,
    find_header,
    is_number,
    usual_width,
)
from covary.data.files.options import Reading
from covary.data.files.origin import Origin
from covary.data.refusals import passing
from covary.errors import CovaryError

BLOCK = 1 << 22  # characters; larger blocks are slower, as their memory is not reused
LONGEST_LINE = 1 << 24
_SEPARATORS = "\t;|, "  # the comma and the space are last, since cells hold them too
_EXCEL = ["utf_16", "cp1252"]  # the encodings besides UTF-8 in which it saves text
_SKIPPED = "the lines that were skipped"


class Delimited(Format):
    """A text table. Every cell is read as the text that it is."""

    typed = False

    def __init__(self, origin: Origin, reading: Reading) -> None:
        self._origin, self._reading = origin, reading
        self.encoding = reading.encoding or "utf-8"
        if origin.start.startswith(codecs.BOM_UTF8):
            self.encoding = "utf-8-sig"
        elif reading.encoding is None:
            self.encoding = self._find_encoding()
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        with self._open() as (text, _):
            head = self._block(text, 1 << 16, lines=(reading.header_line or 0) + FEWEST_ROWS)
        first = io.StringIO(head, newline="").readline()
        if "\0" in first:
            raise self._not_text()
        self.line_end = "\r\n" if first.endswith("\r\n") else "\n"
        heads = {mark: self._head(head, mark) for mark in reading.separator or _SEPARATORS}
        self.separator = reading.separator or _likeliest_separator(heads)
        rows = heads[self.separator]
        self.lacks_first_name = _has_row_names(rows, self.separator, first.startswith('"'))
        if self.lacks_first_name:
            rows = [rows[0]._replace(cells=["", *rows[0].cells]), *rows[1:]]
        self.header, self._start, notes = find_header(origin.name, rows, reading.header_line)
        if notes or reading.skip_line or reading.comment:
            self.lost = _SKIPPED
        if self.lacks_first_name:
            notes.append("The header is one name short, so each row starts with its own name.")
        if self.encoding == "cp1252" and reading.encoding is None:
            notes.append("Read the text as Windows-1252.")
        self.notes = notes

    def batches(self) -> Iterator[Batch]:
        size, comment = self._origin.path.stat().st_size, self._reading.comment
        with self._open() as (text, raw):
            for _ in range(self._start - 1):
                text.readline()
            line = self._start
            while block := self._block(text, BLOCK * min(1 + len(self.header) // 100, 8)):
                remarks = comment != "" and (comment or "#") in block
                regular = None if remarks and comment else self._regular(block, line)
                cells, lines, line = regular or self._irregular(block, line)
                if remarks and comment is None:
                    self._refuse_comments(cells.to_series(), lines)
                yield Batch(cells, lines, raw.tell() / size)

    @contextmanager
    def _open(self) -> Iterator[tuple[TextIO, BinaryIO]]:
        try:
            with self._origin.path.open("rb") as raw:
                zipped = self._origin.start.startswith(b"\x1f\x8b")
                data = gzip.GzipFile(fileobj=raw) if zipped else raw
                with closing(io.TextIOWrapper(data, self.encoding, newline="")) as text:
                    yield text, raw
        except UnicodeError:
            raise self._not_text() from None
        except (OSError, EOFError, zlib.error) as error:
            raise CovaryError(
                f"{self._origin.name} is damaged or cut short ({error}). Copy or export it again."
            ) from None

    def _find_encoding(self) -> str:
        """Judged from the first part of the file that is not plain ASCII."""
        with self._open() as (text, _):
            parts = iter(partial(text.buffer.read, 1 << 18), b"")
            sample = next((part for part in parts if not part.isascii()), b"")
            sample = sample + text.buffer.read(4) if sample else sample
        with suppress(UnicodeError):
            codecs.getincrementaldecoder("utf-8")().decode(sample)
            return "utf-8"
        from charset_normalizer import from_bytes

        if (found := from_bytes(sample, cp_isolation=_EXCEL, threshold=0.5).best()) is None:
            raise self._not_text()
        return found.encoding.replace("_", "-")

    def _not_text(self) -> CovaryError:
        return CovaryError(
            f"{self._origin.name} is not {self.encoding.upper()} text. Save it as CSV UTF-8, or if "
            f"you know its encoding, {passing('encoding', 'NAME')}."
        )

    def _refuse_comments(self, firsts: pl.Series, lines: np.ndarray) -> None:
        """A line that starts with # and has a cell for each column may be a row, or struck out."""
        marked = firsts.str.contains(r"^\s*#") & ~firsts.str.contains(r"^\s*#(N/A|[A-Z/0]+[!?])")
        if 0 < marked.sum() <= len(firsts) / 2:
            raise CovaryError(
                f"{self._origin.name}, line {lines[marked.arg_true()[0]]}: it starts with #. If "
                f"such lines are comments, {passing('comment', '#')}; if they are rows, "
                f"{passing('comment', '')}."
            )

    def _block(self, text: TextIO, size: int, lines: int = 0) -> str:
        """At least ``size`` characters and then ``lines`` lines, ending where a row ends."""
        parts = [text.read(size)]
        quotes, extra = _count(parts[0].encode(), '"') if '"' in parts[0] else 0, 0
        while part := text.readline(LONGEST_LINE):
            if len(part) == LONGEST_LINE:
                raise CovaryError(
                    f"{self._origin.name} has a line of over {LONGEST_LINE:,} characters, which is "
                    "more than covary reads. Check that it is a table."
                )
            parts.append(part)
            quotes, extra = quotes + part.count('"'), extra + len(part)
            # A quote that stays open for this long is a stray one, as in 5" nails.
            if (quotes % 2 == 0 and len(parts) > lines) or extra > BLOCK:
                break
        return "".join(parts)

    def _head(self, block: str, separator: str) -> list[Row]:
        rows = self._rows(block.removeprefix("\ufeff"), 1, separator, strict=False)
        return list(islice(rows, (self._reading.header_line or 0) + HEAD_ROWS))

    def _rows(self, block: str, first: int, separator: str, strict: bool) -> Iterator[Row]:
        padded = separator == " " or _pads_quotes(block, separator)
        lines: Iterable[str] = io.StringIO(block, newline="")
        if comment := self._reading.comment:  # blanked, so that a quote in one opens no cell
            lines = ("\n" if text.lstrip().startswith(comment) else text for text in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=strict)
        line = first
        try:
            for cells in reader:
                if line not in self._reading.skip_line:
                    yield Row(line, _without_padding(cells) if separator == " " else cells)
                line = first + reader.line_num
        except csv.Error:
            raise CovaryError(
                f'{self._origin.name}, line {line}: a quote (") opens a cell and does not close at '
                'its end. Close it, and write a quote inside a cell twice ("").'
            ) from None

    def _regular(self, block: str, first: int) -> tuple[pl.DataFrame, np.ndarray, int] | None:
        """The rows at full speed, if each is a blank line or has a cell for each column."""
        data, width, mark = block.encode(), len(self.header), self.separator
        count = _count(data, "\n") + (not block.endswith("\n"))
        skips = any(first <= line < first + count for line in self._reading.skip_line)
        if skips or (mark == " " and "#" in block) or (mark != " " and _pads_quotes(block, mark)):
            return None
        try:
            schema = {str(i): pl.String for i in range(width)}
            cells = pl.read_csv(data, has_header=False, separator=mark, schema=schema)
        except (pl.exceptions.PolarsError, OSError):
            return None
        heights = 1 + _within(cells, "\n") if cells.height < count else np.ones(cells.height, int)
        if heights.sum() != count:
            return None
        # Polars fills a short line with nulls, so count the separators between cells.
        between = _count(data, mark) - (_within(cells, mark).sum() if '"' in block else 0)
        lines = np.cumsum(heights) - heights
        if between < cells.height * (width - 1):
            kept = np.array([text not in ("", "\r") for text in block.split("\n")])[lines]
            cells, lines = cells.filter(kept), lines[kept]
        is_padded = mark == " " and any(cells.null_count().row(0))
        if is_padded or between != cells.height * (width - 1):
            return None
        return cells, first + lines, first + count

    def _irregular(self, block: str, first: int) -> tuple[pl.DataFrame, np.ndarray, int]:
        """The rows one by one, with the line of each, which is what a refusal needs."""
        width, rows, lines = len(self.header), [], []
        named = max((i + 1 for i, name in enumerate(self.header) if name.strip()), default=width)
        for line, cells in self._rows(block, first, self.separator, strict=True):
            if len(cells) != width:
                if not any(map(str.strip, cells)):
                    continue
                if self._reading.comment is None and cells[0].lstrip().startswith("#"):
                    self.lost = _SKIPPED
                    self.notes = list(dict.fromkeys([*self.notes, "Skipped comments after #."]))
                    continue
                if len(cells) < named or any(map(str.strip, cells[width:])):
                    raise self._ragged(line, cells)
                cells = (cells + [""] * width)[:width]
            rows.append(cells)
            lines.append(line)
        columns = zip(*rows, strict=True) if rows else [()] * width
        frame = pl.DataFrame([pl.Series(str(i), c, pl.String) for i, c in enumerate(columns)])
        frame = frame.select(pl.all().replace("", None))
        ends = block.count("\n") + block.count("\r") - block.count("\r\n")
        return frame, np.array(lines, dtype=int), first + ends

    def _ragged(self, line: int, cells: list[str]) -> CovaryError:
        start = self.separator.join(cells)[:40]
        return CovaryError(
            f"{self._origin.name}, line {line}: the header has {len(self.header)} cells, but this "
            f"line has {len(cells)} ({start!r}). Correct it, quoting any cell that holds "
            f"{self.separator!r}, or {passing('skip_line', line)}."
        )


def _likeliest_separator(heads: dict[str, list[Row]]) -> str:
    """The one that cuts the most rows into one number of cells."""
    agreeing = {}
    for mark, rows in heads.items():
        width, count = usual_width(rows)
        # Between spaces there may only be words, or a number and its unit.
        numbers = (is_number(cell) for row in rows for cell in row.cells[:20])
        if width > 1 and (mark != " " or sum(numbers) > count):
            agreeing[mark] = count
    return max(agreeing, key=agreeing.__getitem__, default=",")


def _without_padding(cells: list[str]) -> list[str]:
    """Cells between spaces. The mark of a comment stays with the first of them."""
    cells = cells[:-1] if cells[-1:] == [""] else cells
    return [f"# {cells[1]}", *cells[2:]] if cells[:1] == ["#"] and cells[1:] else cells


def _has_row_names(rows: list[Row], separator: str, quoted: bool) -> bool:
    """Whether the header lacks a name for a first column of distinct labels, as R's does."""
    header, *body = [row.cells for row in rows if row.cells] or [[]]
    longer = all(len(cells) == len(header) + 1 for cells in body) and any(c[-1] for c in body)
    distinct = len({cells[0] for cells in body}) == len(body)
    named = len(header) > 1 and not any(map(is_number, header)) and rows[0].cells == header
    return longer and distinct and named and (quoted or separator.isspace())


def _pads_quotes(block: str, separator: str) -> bool:
    return '"' in block and f'{separator} "' in block and f'{separator}"' not in block


def _within(cells: pl.DataFrame, character: str) -> np.ndarray:
    """How often it is inside the cells of each row."""
    counts = pl.all().str.count_matches(character, literal=True).fill_null(0)
    return cells.select(pl.sum_horizontal(counts)).to_series().to_numpy().astype(int)


def _count(data: bytes, character: str) -> int:
    """Ten times as fast as ``bytes.count``."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))
