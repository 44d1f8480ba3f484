"""One column's cells as a block's values, and filled values as cells again."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from covary.data.cells import (
    NUMERIC,
    as_floats,
    factorize,
    first_cells,
    put,
    put_levels,
    storage_of,
    take,
)
from covary.data.levels import is_hole
from covary.data.notation import Notation, Parsed
from covary.data.profile import Profile
from covary.data.schema import Column, as_label

_EXACT = 2.0**53  # beyond this, a float does not hold every integer


@dataclass(frozen=True)
class Decoder:
    """It knows the whole column, so that every batch of it is read and written in the same way."""

    column: Column
    notation: Notation
    needs_decoding: bool = False  # whether it is more than plain numbers
    holes: int = 0  # cells to fill
    spellings: tuple[Any, ...] = ()  # each level as this table writes it
    foreign: frozenset[str] = frozenset()  # the levels that it lacks, and that may be formulas
    is_long: bool = False  # whether it has integers that floats would alter
    has_new_levels: bool = False  # which a model sees as holes, though they are not to be filled

    @classmethod
    def of(cls, profile: Profile, column: Column) -> "Decoder":
        notation = profile.notation
        if column.levels is None:
            holes, is_long = profile.count - profile.numbers, profile.largest > _EXACT
            return cls(column, notation, profile.needs_decoding, holes, is_long=is_long)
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
        return cls(column, notation, True, holes, tuple(spellings), foreign, False, has_new)

    def defused(self, mark: Callable[[str], str]) -> "Decoder":
        """The same, but a level that only the model has is marked if it may be a formula."""
        return replace(
            self, spellings=tuple(mark(s) if s in self.foreign else s for s in self.spellings)
        )

    def read(self, cells: Any) -> Parsed:
        """In a category, the ``odd`` rows have a level that the schema lacks."""
        if not self.column.is_category:
            return self.notation.parse(cells)
        codes, distinct = factorize(cells)
        values = np.array([*map(self.column.code, distinct), None], float)
        unknown = np.isnan(values) & [not is_hole(v, self.notation) for v in [*distinct, None]]
        return Parsed(values[codes], np.flatnonzero(unknown[codes]))

    def write(
        self, cells: Any, rows: np.ndarray, fills: np.ndarray, whole: bool, keep_text: bool
    ) -> Any:
        """The column with ``fills`` in these rows; or None, if it is to become floats.

        Text stays text if it has a unit, which floats would lose, or with ``keep_text``.
        """
        storage = storage_of(cells.dtype)
        if self.column.is_category:
            if self.has_new_levels and len(rows):
                new = self.read(take(cells, rows)).odd
                rows, fills = np.delete(rows, new), np.delete(fills, new)
            return self._write_levels(cells, rows, fills)
        if storage == "integer" and (whole or self.is_long or _is_long(cells)):
            return put(cells, rows, _integers(fills, cells.dtype))
        if storage == "decimal":
            places = cells.dtype.scale
            most = 10.0 ** (cells.dtype.precision - places) * (1 - 1e-15) - 10.0**-places
            fills = fills.clip(-most, most)
            return put(cells, rows, [Decimal(f"{value:.{places}f}") for value in fills])
        if storage == "text" and (places := _decimal_places(cells)) is not None:
            return put(cells, rows, [Decimal(f"{value:.{places}f}") for value in fills])
        if storage == "text" and (keep_text or self.notation.unit):
            fits = whole and abs(fills).max(initial=0) < _EXACT
            numbers = np.rint(fills).astype(np.int64) if fits else fills
            plain = self.notation.decimal == "." and not self.notation.unit
            return put(cells, rows, numbers if plain else self.notation.write(numbers))
        return None

    def _write_levels(self, cells: Any, rows: np.ndarray, codes: np.ndarray) -> Any:
        import narwhals as nw

        spellings, storage = self.spellings, storage_of(cells.dtype)
        has_words = any(isinstance(level, str) for level in spellings)
        if str(cells.dtype) == "Unknown" or (storage in (*NUMERIC, "boolean") and has_words):
            # A column with nothing in it, or with only some of the levels, has the wrong type.
            codes_there, there = factorize(cells)
            labels = [*map(as_label if has_words else type(spellings[0]), there), None]
            spellings = tuple(map(str, spellings)) if has_words else spellings
            kind = nw.new_series("", spellings, backend=cells.implementation).dtype
            values = np.array(labels, object)[codes_there].tolist()
            cells = nw.new_series(cells.name, values, kind, backend=cells.implementation)
        return put_levels(cells, rows, codes.astype(np.intp), spellings)


def _decimal_places(cells: Any) -> int | None:
    """If they are Python's decimals, which is how pandas reads those of a Parquet file."""
    top = first_cells(cells, 100) if str(cells.dtype) == "Object" else []
    if not top or not all(isinstance(cell, Decimal) for cell in top):
        return None
    return max(len(f"{cell:f}".partition(".")[2]) for cell in top)


def _is_long(cells: Any) -> bool:
    return bool((abs(as_floats(cells)) > _EXACT).any())


def _integers(values: np.ndarray, kind: Any) -> np.ndarray:
    """The nearest that this Narwhals type holds."""
    limits = np.iinfo(str(kind).lower().replace("128", "64"))
    highest = min(limits.max, np.nextafter(float(limits.max + 1), 0))
    return np.rint(values).clip(limits.min, highest).astype(limits.dtype)  # type: ignore[no-any-return]
