"""Cells as numbers: decimal marks, thousands, units, and the spellings of "missing"."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from covary.data.files.options import Reading
from covary.data.files.patterns import CURRENCY, MISSING, NEAR_NUMBER, NUMBER, ORDINAL, UNIT

_USUALLY_MISSING = pl.Series(["", "NA", "N/A", "NULL", "null", "?", "."]).implode()
SAMPLE = 500  # cells of each column, from which its notation is judged; fewer of a wide table

_WITH_UNIT = re.compile(rf"({CURRENCY})?[-+−]?({NUMBER})({UNIT})?")
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:[MARKS]\d{3})+"
OTHER_MARK = {".": ",", ",": "."}
_GROUPED = re.compile(r"\d[., ]\d{3}[.,]")
AMBIGUOUS = re.compile(r"\D*[1-9]\d{0,2}[.,\s]\d{3}\D*")


class Parsed(NamedTuple):
    """A column's cells as numbers."""

    values: np.ndarray  # NaN where a cell is missing or odd
    odd: np.ndarray  # the rows whose cell is neither missing nor a finite number
    words: int  # how many of those do not even resemble a number


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers."""

    decimal: str = "."
    grouped: bool = False  # whether the other mark is known to group thousands
    prefix: str = ""
    suffix: str = ""
    missing: tuple[str, ...] = ()
    label: bool = False  # an identifier, such as 007: digits, but no quantity

    def parse(self, cells: pl.Series) -> Parsed:
        """Most cells are plain numbers, and only the others get a closer look."""
        if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Null)):
            present = np.flatnonzero(cells.is_not_null().to_numpy())
            return Parsed(np.full(len(cells), np.nan), present, len(present))
        plain = cells
        if self.decimal == "," and cells.dtype == pl.String:
            plain = cells.str.replace_many([",", "."], [".", ","])
        plain = plain.cast(pl.Float64, strict=False)
        values, odd, words = plain.to_numpy(), np.empty(0, int), 0
        if plain.null_count() > cells.null_count():
            rows = np.flatnonzero((plain.is_null() & cells.is_not_null()).to_numpy())
            rows = rows[~cells.gather(rows).is_in(_USUALLY_MISSING).to_numpy()]
            if len(rows):
                closer, values = self._parse_closely(cells.gather(rows)), values.copy()
                values[rows], odd, words = closer.values, rows[closer.odd], closer.words
        if self.missing:  # a code such as -999 is missing however it is written
            codes = pl.Series(self.missing).str.replace(",", ".").cast(pl.Float64, strict=False)
            values = np.where(np.isin(values, codes.to_numpy()), np.nan, values)
        if (infinite := np.isinf(values)).any():
            odd = np.union1d(odd, np.flatnonzero(infinite))
        return Parsed(values, odd, words)

    def write(self, values: pl.Series) -> pl.Series:
        """Numbers as text that reads back the same."""
        text = values.cast(pl.String)
        if self.decimal == ",":
            text = text.str.replace(".", ",", literal=True)
        return (self.prefix + text + self.suffix).rename(values.name)

    def is_missing(self, text: pl.Expr) -> pl.Expr:
        spellings = MISSING | {spelling.strip().lower() for spelling in self.missing}
        return text.str.to_lowercase().is_in(sorted(spellings))

    def _parse_closely(self, cells: pl.Series) -> Parsed:
        text = pl.col("text")
        frame = cells.str.strip_chars().to_frame("text")
        frame = frame.with_row_index().filter(~self.is_missing(text))
        near = frame.filter(text.str.contains(NEAR_NUMBER) & ~text.str.contains(ORDINAL))
        values = np.full(len(cells), np.nan)
        if near.height:
            values[near["index"].to_numpy()] = near.select(self._number(text))["text"].to_numpy()
        present = frame["index"].to_numpy()
        return Parsed(values, present[np.isnan(values[present])], frame.height - near.height)

    def _number(self, text: pl.Expr) -> pl.Expr:
        text = text.str.replace("−", "-", literal=True)
        if self.prefix:
            text = text.str.replace(rf"{re.escape(self.prefix.strip())}\s?", "")
        if self.suffix:
            text = text.str.strip_suffix(self.suffix.strip()).str.strip_chars()
        if self.decimal == ",":
            text = text.str.replace_many([",", "."], [".", ","])
        marks = "'’\u00a0\u202f" + (", " if self.grouped else "")
        grouped = text.str.contains("^" + _THOUSANDS.replace("MARKS", marks) + r"(\.\d*)?$")
        text = pl.when(grouped).then(text.str.replace_all(f"[{marks}]", "")).otherwise(text)
        return text.cast(pl.Float64, strict=False)


def find_notations(cells: pl.DataFrame, reading: Reading, semicolons: bool) -> dict[str, Notation]:
    """Each column's notation, judged from its first cells. The marks are mostly the file's."""
    size = max(min(SAMPLE, 20 * SAMPLE // cells.width), 20)
    samples = {column.name: _sample(column, size) for column in cells}
    numbers = [found[2] for sample in samples.values() for found in sample]
    decimal = reading.decimal or _likeliest_decimal(numbers, semicolons)
    grouped = reading.decimal is not None or bool(_GROUPED.search("|".join(numbers)))
    common = Notation(decimal, grouped, missing=tuple(reading.missing))
    return {name: _refine(common, sample) for name, sample in samples.items()}


def _sample(cells: pl.Series, size: int) -> list[re.Match[str]]:
    """The first cells that hold a number, cut into currency, number and unit."""
    if not (cells.dtype == pl.String or cells.dtype.is_integer()):
        return []
    texts = (str(cell).strip() for cell in cells.drop_nulls().head(size).to_list())
    return [found for text in texts if len(text) < 64 and (found := _WITH_UNIT.fullmatch(text))]


def _likeliest_decimal(numbers: list[str], semicolons: bool) -> str:
    """If no number shows it, the one under which 1,234 or a European 1.234 is refused."""
    text = "".join(numbers)
    if "," not in text and not semicolons:
        return "."
    marks = Counter(map(_decimal_mark, numbers))
    if marks[","] == marks["."] == 0:
        return "," if semicolons and "." in text else "."
    return "," if marks[","] > marks["."] else "."


def _decimal_mark(number: str) -> str | None:
    """The decimal mark, if this number leaves no doubt of it."""
    marks = re.findall("[.,]", number)
    if not marks or AMBIGUOUS.fullmatch(number):
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else OTHER_MARK[marks[-1]]


def _refine(common: Notation, sample: list[re.Match[str]]) -> Notation:
    if not sample:
        return common
    (prefix, suffix), count = Counter((f[1] or "", f[3] or "") for f in sample).most_common(1)[0]
    if 2 * count > len(sample) and not re.search(ORDINAL, "0" + suffix):
        common = replace(common, prefix=prefix, suffix=suffix)
    numbers = [found[2] for found in sample]
    other = OTHER_MARK[common.decimal]
    shown = sum(other in number and _decimal_mark(number) == other for number in numbers)
    if not common.grouped and 2 * shown > len(numbers):
        common = replace(common, decimal=other)  # a column that was pasted from elsewhere
    widths = [len(number) for number in numbers]
    padded = min(widths) == max(widths) > 2 and min(numbers)[0] == "0"
    label = all(map(str.isdecimal, numbers)) and (padded or sorted(widths)[len(widths) // 2] > 15)
    return replace(common, label=label)
