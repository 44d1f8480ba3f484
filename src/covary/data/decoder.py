"""One column's cells as a block's values, and filled values as cells again."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from covary.data.levels import is_hole
from covary.data.libraries.base import NUMERIC, OpenColumn
from covary.data.notation import Notation, Parsed
from covary.data.profile import Profile
from covary.data.schema import Column, as_label

EXACT = 2.0**53  # beyond this, a float does not hold every integer
Encoder = Callable[[OpenColumn, np.ndarray, np.ndarray], Any]  # (cells, rows, fills) to a column


@dataclass(frozen=True)
class Decoder:
    """It knows the whole column, so that every batch of it is read and written in the same way."""

    column: Column
    notation: Notation
    holes: int = 0  # cells to fill
    spellings: tuple[Any, ...] = ()  # each level as this table writes it
    foreign: frozenset[str] = frozenset()  # the levels that it lacks, and that may be formulas
    is_long: bool = False  # whether it has integers that floats would alter
    has_new_levels: bool = False  # which a model sees as holes, though they are not to be filled

    @classmethod
    def of(cls, profile: Profile, column: Column) -> "Decoder":
        notation = profile.notation
        if column.levels is None:
            holes, is_long = profile.count - profile.numbers, profile.largest > EXACT
            return cls(column, notation, holes, is_long=is_long)
        labels = dict(profile.labels.most_common()[::-1]) if profile.labels else {}
        codes = {cell: None if cell is None else column.code(cell) for cell in labels}
        holes = sum(labels[c] for c in labels if codes[c] is None and is_hole(c, notation))
        own = {column.code(cell): cell for cell in profile.order or ()}
        own |= {code: cell for cell, code in codes.items()}
        convert = str if profile.storage == "text" and labels.keys() - {None} else lambda v: v
        spellings = (own.get(code, convert(level)) for code, level in enumerate(column.levels))
        absent = (str(level) for code, level in enumerate(column.levels) if code not in own)
        foreign = frozenset(level for level in absent if re.search(r"^\s*[=@]|[(!|]", level))
        has_new = sum(labels[cell] for cell in labels if codes[cell] is None) > holes
        return cls(column, notation, holes, tuple(spellings), foreign, False, has_new)

    def defused(self, mark: Callable[[str], str]) -> "Decoder":
        """The same, but a level that only the model has is marked if it may be a formula."""
        return replace(
            self, spellings=tuple(mark(s) if s in self.foreign else s for s in self.spellings)
        )

    def read(self, cells: OpenColumn) -> Parsed:
        """In a category, a level that the schema lacks is read as a hole."""
        if not self.column.is_category:
            return self.notation.parse(cells)
        codes, distinct = cells.coded
        return Parsed(np.array([*map(self.column.code, distinct), None], float)[codes])

    def encoder(self, cells: OpenColumn, whole: bool, keep_text: bool) -> Encoder | None:
        """What fills a run of this column in its own type; or None, if it is to become floats.

        Text stays text if it has a unit, which floats would lose, or with ``keep_text``.
        """
        if self.column.is_category:
            return self._put_levels
        spell: Callable[[np.ndarray], Any]
        if cells.storage == "integer" and (whole or self.is_long):
            spell = partial(_integers, cells.dtype)
        elif digits := _decimal_digits(cells):
            spell = partial(_decimals, *digits)
        elif cells.storage == "text" and (keep_text or self.notation.unit):
            spell = partial(self._texts, whole)
        else:
            return None
        return lambda part, rows, fills: part.put(rows, spell(fills))

    def _texts(self, whole: bool, fills: np.ndarray) -> Any:
        """Plain numbers are left for the library to spell."""
        fits = whole and abs(fills).max(initial=0) < EXACT
        numbers = np.rint(fills).astype(np.int64) if fits else fills
        plain = self.notation.decimal == "." and not self.notation.unit
        return numbers if plain else self.notation.write(numbers)

    def _put_levels(self, cells: OpenColumn, rows: np.ndarray, fills: np.ndarray) -> Any:
        levels, codes = list(self.spellings), fills.astype(np.intp)
        if self.has_new_levels:
            own, distinct = cells.coded
            holes = np.array([is_hole(cell, self.notation) for cell in [*distinct, None]])[
                own[rows]
            ]
            rows, codes = rows[holes], codes[holes]
        has_words = any(isinstance(level, str) for level in levels)
        if cells.storage in (*NUMERIC, "boolean") and not has_words:
            return cells.put(rows, [levels[code] for code in codes.tolist()])
        if cells.storage in (*NUMERIC, "boolean") or str(cells.dtype).lower() == "null":
            # A column with nothing in it, or with only some of the levels, has the wrong type.
            own, distinct = cells.coded
            levels = list(map(str, levels)) if has_words else levels
            labels = np.array([*map(as_label, distinct), None], object)[own].tolist()
            cells = cells.new([*labels, *levels]).part(0, len(cells))
        return cells.put(rows, levels, codes)


def _decimal_digits(cells: OpenColumn) -> tuple[float, int] | None:
    """The precision and scale of decimals. pandas has Python's own for those of a Parquet file."""
    if cells.storage == "decimal":
        dtype = getattr(cells.dtype, "pyarrow_dtype", cells.dtype)
        return dtype.precision, dtype.scale
    top = cells.first(100) if str(cells.dtype).lower() == "object" else []
    if not top or not all(isinstance(cell, Decimal) for cell in top):
        return None
    return np.inf, max(len(f"{cell:f}".partition(".")[2]) for cell in top)


def _decimals(precision: float, places: int, values: np.ndarray) -> list[Decimal]:
    most = 10.0 ** (precision - places) * (1 - 1e-15) - 10.0**-places
    return [Decimal(f"{value:.{places}f}") for value in values.clip(-most, most)]


def _integers(dtype: Any, values: np.ndarray) -> np.ndarray:
    """The nearest that this type holds, whichever library it is from."""
    limits = np.iinfo(re.findall(r"u?int\d+", str(dtype).lower())[0].replace("128", "64"))
    highest = min(limits.max, np.nextafter(float(limits.max + 1), 0))
    return np.rint(values).clip(limits.min, highest).astype(limits.dtype)  # type: ignore[no-any-return]
