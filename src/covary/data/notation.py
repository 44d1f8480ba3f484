"""Text as numbers: decimal marks, thousands, units, limits, and the spellings of "missing"."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from covary.data.libraries.base import NUMERIC, OpenColumn

SAMPLE = 500  # cells of each column, from which its notation is judged; fewer of a wide table

# Among labels only the first of these are holes, since "None" or "-" may well be a label.
NO_LABEL = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", r"\n", "?", "."}
DASHES = {"-", "--", "–", "—"}
MISSING = NO_LABEL | DASHES | {"none", "missing", ".."}

NUMBER = r"(?:(?:\d{1,3}(?:[.,'’\s]\d\d)*(?:[.,'’\s]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)"
OTHER_MARK = {".": ",", ",": "."}
AMBIGUOUS = re.compile(r"\D*[1-9]\d{0,2}[.,\s]\d{3}\D*")
_CURRENCY = r"[$€£¥₹]\s*"
_UNIT = r"\s?[%‰°$€£¥₹][CF]?|(?:\s[A-Za-zµ]|[a-zµ])[A-Za-zµ/²³]{0,6}[23]?"
_WITH_UNIT = re.compile(rf"[-+−(]?({_CURRENCY})?[-+−(]?({NUMBER})({_UNIT})?\)?")
# Any word is a unit if most cells have it. On a few, only these are: 2002 Jan and 7a are labels.
_USUAL_UNIT = r"\s?(?:[%‰°$€£¥₹][CF]?|(?i:[kmcnµu]?[gmlsw]|[kbht]|bn|mn|lbs?|oz|ft|in|mi|min|yrs?))"
_NEAR_NUMBER = re.compile(
    rf"[<>≤≥~≈(']?=?\s?[-+−]?(?:{_CURRENCY})?[-+−(]?{NUMBER}(?:[eE][-+]?\d+|D[-+]\d+)?"
    rf"(?:{_USUAL_UNIT}(?:/[A-Za-z]+)?[²³23]?)?[)*-]?"
    r"|#[A-Z/0]+[!?]"  # a spreadsheet's error
)
_ORDINAL = re.compile(r"\d(?:st|nd|rd|th|\s?[ap]m|\s[AP]M)$")
_PLAIN = re.compile(r"(?ai)[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)")
_LIMIT = re.compile(r"([<≤]|[>≥])=?\s*(.+)")
_GROUPED = re.compile(r"\d[., ]\d{3}[.,]")
_SWAP_MARKS = str.maketrans(",.", ".,")
_NUMBER, _MISSING, _BELOW, _ABOVE, _NEAR, _WORD = range(6)  # what a cell is


class Parsed(NamedTuple):
    """A column's cells as numbers."""

    values: np.ndarray  # NaN where a cell is missing, a limit or odd
    odd: np.ndarray = np.empty(0, int)  # the rows whose cell could not be read, or is infinite
    words: int = 0  # how many of those do not even resemble a number
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # if any cell is a limit, such as <0.5

    def take(self, rows: np.ndarray | slice) -> "Parsed":
        """The values and bounds of these rows."""
        bounds = self.bounds and (self.bounds[0][rows], self.bounds[1][rows])
        return Parsed(self.values[rows], bounds=bounds)


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers."""

    decimal: str = "."
    grouped: bool = False  # whether the other mark is known to group thousands
    prefix: str = ""
    suffix: str = ""
    missing: tuple[str, ...] = ()  # more spellings
    money: bool = False  # so that a dash may mean zero
    identifier: bool = False  # such as 007: digits, but no quantity

    @property
    def unit(self) -> str:
        return (self.prefix + self.suffix).strip()

    def parse(self, cells: OpenColumn) -> Parsed:
        """A column of any type. Text that is no plain number is read once for each spelling."""
        if cells.storage in (*NUMERIC, "boolean"):
            parsed = Parsed(cells.floats())
        elif cells.storage in ("text", "category"):
            parsed = self._parse_text(cells)
        else:
            present = np.flatnonzero(~cells.nulls())
            return Parsed(np.full(len(cells), np.nan), present, len(present))
        values, odd = self.without_codes(parsed.values), parsed.odd
        if (infinite := np.isinf(values)).any():
            odd = np.union1d(odd, np.flatnonzero(infinite))
        return Parsed(values, odd, parsed.words, parsed.bounds)

    def without_codes(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isin(values, self._codes), np.nan, values) if self.missing else values

    def write(self, numbers: np.ndarray) -> list[str]:
        """Numbers as text that reads back the same."""
        texts = (repr(number).replace(".", self.decimal) for number in numbers.tolist())
        return [self.prefix + text + self.suffix for text in texts]

    def is_word(self, cell: Any) -> bool:
        return self._read(cell)[0] == _WORD

    def is_missing(self, text: str, usual: set[str] = MISSING) -> bool:
        """``text`` has no padding."""
        return (lower := text.lower()) in usual or lower in self.spellings

    def _parse_text(self, cells: OpenColumn) -> Parsed:
        values, rows = cells.plain_numbers(self.prefix, self.suffix, self.decimal)
        if not len(rows):
            return Parsed(values)
        codes, distinct = cells.take(rows).coded
        read = np.array([*map(self._read, distinct), (_MISSING, np.nan)])
        (kinds, numbers), values = read[codes].T, values.copy()
        values[rows] = np.where(kinds == _NUMBER, numbers, np.nan)
        bounds = None
        if np.isin(read[:, 0], (_BELOW, _ABOVE)).any():
            bounds = np.full(len(values), -np.inf), np.full(len(values), np.inf)
            for ends, side in zip(bounds, (_ABOVE, _BELOW), strict=True):
                ends[rows[kinds == side]] = numbers[kinds == side]
        return Parsed(values, rows[kinds >= _NEAR], int(np.sum(kinds == _WORD)), bounds)

    def _read(self, cell: Any) -> tuple[int, float]:
        """What one cell is, and its number or limit."""
        if not isinstance(cell, str):  # from a column of Python objects
            is_number = hasattr(cell, "__float__") and not isinstance(cell, bool | np.bool_)
            return (_NUMBER, float(cell)) if is_number else (_WORD, math.nan)
        if _PLAIN.fullmatch(text := cell.strip()) and self.decimal == "." and not self.suffix:
            return _NUMBER, float(text)
        if self.money and text in DASHES and not self.is_missing(text, set()):
            return _NEAR, math.nan
        if self.is_missing(text):
            return _MISSING, math.nan
        if len(text) > 400:
            return _WORD, math.nan
        if (number := self._number(text)) is not None:
            return _NUMBER, number
        if (limit := _LIMIT.fullmatch(text)) and (number := self._number(limit[2])) is not None:
            return _BELOW if limit[1] in "<≤" else _ABOVE, number
        near = _NEAR_NUMBER.fullmatch(text) and not _ORDINAL.search(text)
        return _NEAR if near else _WORD, math.nan

    def _number(self, text: str) -> float | None:
        bare = re.sub(rf"\s*{re.escape(self.unit)}\s*", "", text, count=1) if self.unit else text
        if bare in DASHES and self.money and bare != text:  # "$ -" is how accounts write zero
            return 0.0
        digits = f"-{bare[1:-1]}" if bare[:1] == "(" and bare[-1:] == ")" else bare
        digits = digits.replace("−", "-")
        if self.decimal == ",":
            digits = digits.translate(_SWAP_MARKS)
        if self._thousands.fullmatch(digits):
            digits = re.sub(r"[^-+.\d]", "", digits)
        if not _PLAIN.fullmatch(digits):
            return None
        # Beside 9.4k or 9.4%, a number without the unit is on another scale.
        lacks_unit = self.suffix and not self.money and bare == text and float(digits)
        return None if lacks_unit and float(digits) not in self._codes else float(digits)

    @cached_property
    def _thousands(self) -> re.Pattern[str]:
        marks = "'’\u00a0\u202f" + (", " if self.grouped else "")
        return re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+(\.\d*)?")

    @cached_property
    def spellings(self) -> set[str]:
        return {spelling.strip().lower() for spelling in self.missing}

    @cached_property
    def _codes(self) -> list[float]:
        """A number that stands for a hole, such as -999, does so however it is written."""
        plain = (spelling.replace(",", ".") for spelling in self.spellings)
        return [float(text) for text in plain if _PLAIN.fullmatch(text)]


def find_notations(
    columns: Mapping[Any, OpenColumn],
    missing: Sequence[str] = (),
    decimal: str | None = None,
    semicolons: bool = False,
) -> dict[Any, Notation]:
    """Each column's notation, judged from its first cells. The marks are mostly the table's."""
    size = max(min(SAMPLE, 20 * SAMPLE // max(len(columns), 1)), 20)
    samples = {name: _sample(cells, size) for name, cells in columns.items()}
    numbers = [found[2] for sample in samples.values() for found in sample]
    grouped = decimal is not None or bool(_GROUPED.search("|".join(numbers)))
    decimal = decimal or _likeliest_decimal(numbers, semicolons)
    common = Notation(decimal, grouped, missing=tuple(missing))
    return {name: _refine(common, sample) for name, sample in samples.items()}


def _sample(cells: OpenColumn, size: int) -> list[re.Match[str]]:
    """The first cells that hold a number, cut into currency, number and unit."""
    if cells.storage not in ("text", "integer"):
        return []
    size = size if cells.storage == "text" else 20  # of integers only the length matters
    texts = list(map(str, cells.first(size)))
    cut = {
        t: found for t in set(texts) if len(t) < 64 and (found := _WITH_UNIT.fullmatch(t.strip()))
    }
    return [cut[text] for text in texts if text in cut] if cut else []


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
    units = Counter((f[1] or "", f[3] or "") for f in sample if f[2][-1].isdecimal())
    for (prefix, suffix), count in units.most_common(1):
        if (prefix or suffix) and 2 * count > len(sample) and not _ORDINAL.search("0" + suffix):
            common = replace(common, prefix=prefix, suffix=suffix)
    numbers = [found[2] for found in sample]
    other = OTHER_MARK[common.decimal]
    shown = sum(other in number and _decimal_mark(number) == other for number in numbers)
    if not common.grouped and 2 * shown > len(numbers):
        common = replace(common, decimal=other)  # a column that was pasted from elsewhere
    texts = [found[0] for found in sample]
    money, identifier = _is_money(texts), _are_identifiers(texts)
    return replace(common, money=money, identifier=identifier) if money or identifier else common


def _is_money(texts: Iterable[str]) -> bool:
    """Whether there is a currency, a negative in brackets, or thousands with cents."""
    return bool(re.search(rf"{_CURRENCY}|\(|\d[., ]\d{{3}}[.,]\d\d\b", "|".join(texts)))


def _are_identifiers(texts: list[str]) -> bool:
    """Whether these are whole numbers padded with zeros, too long for a float, or telephones."""
    if not all(text.lstrip("+-").isdecimal() for text in texts):
        return False
    if any(text[0] == "+" for text in texts):
        return all(text[0] == "+" and len(text) > 8 for text in texts)
    widths = sorted(len(text.removeprefix("-")) for text in texts)
    padded = widths[0] == widths[-1] > 2 and min(texts)[0] == "0"
    return padded or widths[len(widths) // 2] > 15
