"""The columns of a text table as the types that they hold, for an output that has types."""

import re
from collections.abc import Hashable
from datetime import date, datetime, time, timedelta
from typing import Any, cast

import numpy as np
import polars as pl

from covary.data.choosing import Choice
from covary.data.files.batch import Batch
from covary.data.files.table import Table
from covary.data.libraries import cells_of
from covary.data.notation import NO_LABEL
from covary.data.profile import FEW_LEVELS
from covary.data.rows import Patch

_CODE = r"^\s*(?:0\d+|[-+]?\d{16,}|\d+E\d+)\s*$"  # what a number would not keep
_SPELT = r"^\s*\+|[.,]\d+0\s*$"  # a plus or a last zero, which a number would not keep either
_MOMENTS: dict[str, Any] = {"%Y-%m-%d": pl.Date, "%Y-%m-%d %H:%M:%S": pl.Datetime}
_HELD = {
    bool: pl.Boolean,
    date: pl.Date,
    datetime: pl.Datetime,
    time: pl.Time,
    timedelta: pl.Duration,
}


class Conversion:
    """A column becomes numbers only if a number says all that each of its cells does.

    The cells of a workbook have types of their own, which they get back.
    """

    def __init__(self, table: Table, choice: Choice, patch: Patch, target: str = "") -> None:
        self._table, self._decoders, self._for_sheet = table, choice.decoders, target == "xlsx"
        holed = {name for name, decoder in choice.decoders.items() if decoder.holes}
        self._filled = set() if patch.value is None else holed
        self._values = cast(Any, getattr(table.contents, "values", None))
        self._held: dict[str, Any] = {}  # the columns of a workbook that are of one other type
        for i, name in enumerate(table.columns if self._values else ()):
            kinds = set(map(type, self._values(i))) - {type(None)}
            kind = kinds.pop() if len(kinds) == 1 else None
            if kind in _HELD or (kind is str and name not in self._filled):
                self._held[name] = _HELD.get(kind, pl.String)
        whole = {choice.schema.names[position] for position in patch.whole}
        self._kinds: dict[str, Any] = {} if table.typed else self._find_kinds(whole)

    def __call__(self, frame: pl.DataFrame, batch: Batch) -> pl.DataFrame:
        """``frame`` is the batch's cells, filled as text, and any new columns."""
        columns = []
        for i, name in enumerate(() if self._table.typed else self._table.columns):
            cells = frame[name]
            if self._values and (self._for_sheet or name in self._held):
                values = self._restored(self._values(i, batch.lines), batch.cells[name], cells)
                cells = pl.Series(name, values, pl.Object if self._for_sheet else self._held[name])
            elif name in self._kinds:
                numbers = pl.Series(name, self._parse(cells).values, nan_to_null=True)
                cells = numbers.cast(self._kinds[name])
            elif self._for_sheet:
                cells = _as_moments(cells)
            columns.append(cells)
        return frame.with_columns(columns)

    def _restored(self, values: list[Any], before: pl.Series, after: pl.Series) -> list[Any]:
        """A workbook's own values, and its fills in the type that the column has."""
        rows = after.ne_missing(before).arg_true()
        fills: Any = after.gather(rows)
        if after.name in self._kinds:
            fills = self._parse(fills).values.tolist()
        elif self._held.get(after.name) == pl.Boolean:
            fills = fills.str.to_lowercase() == "true"
        for row, fill in zip(rows, fills, strict=True):
            values[row] = fill
        return values

    def _parse(self, cells: pl.Series) -> Any:
        return self._table.notations[cells.name].parse(cells_of(cells))

    def _find_kinds(self, whole: set[Hashable]) -> dict[str, Any]:
        """Filled measurements are floats. Any other column takes a pass over the table."""
        kinds: dict[str, Any] = {}
        for name, notation in self._table.notations.items():
            levels = self._decoders[name].spellings if name in self._filled else ()
            has_words: Any = notation.unit or not all(str(level).isdecimal() for level in levels)
            has_words = has_words or notation.parse(self._table.top[name].part(0, 20)).words
            if not (has_words or notation.identifier or name in self._held):
                fractions = name in self._filled and name not in whole and not levels
                kinds[name] = pl.Float64 if fractions else pl.Int64
        spellings = {name: set[str]() for name in kinds if kinds[name] == pl.Int64}
        spelt = set()
        for batch in self._table.batches() if spellings else ():
            for name in kinds.keys() & spellings.keys():
                parsed = self._parse(cells := batch.cells[name])
                if self._loses(cells, parsed):
                    del kinds[name]
                    continue
                if np.any(parsed.values % 1 > 0) or np.any(np.abs(parsed.values) > 1e15):
                    kinds[name] = pl.Float64
                if name not in self._filled and cells.str.contains(_SPELT).any():
                    spelt.add(name)
                if len(spellings[name]) <= FEW_LEVELS:
                    numbers = cells.filter(~np.isnan(parsed.values))
                    spellings[name].update(numbers.unique().head(FEW_LEVELS + 1))
        texts = {n for n in spelt if not self._is_measured(n) or _are_versions(spellings[n])}
        return {name: kind for name, kind in kinds.items() if name not in texts}

    def _is_measured(self, name: str) -> bool:
        return name in self._decoders and not self._decoders[name].column.is_category

    def _loses(self, cells: pl.Series, parsed: Any) -> bool:
        name, notation = cells.name, self._table.notations[cells.name]
        if len(parsed.odd) or (parsed.bounds and name not in self._filled):
            return True
        holes = cells.filter(np.isnan(parsed.values) & (not self._is_measured(name))).drop_nulls()
        are_holes = all(notation.is_missing(cell.strip(), NO_LABEL) for cell in holes.unique())
        return not are_holes or bool(cells.str.contains(_CODE).any())


def _are_versions(spellings: set[str]) -> bool:
    """Whether 1.10 may differ from 1.1: there are few values, and not to one decimal place."""
    places = {len(re.sub(r"^[^.,]*[.,]?", "", text.strip())) for text in spellings}
    return len(spellings) <= FEW_LEVELS and len(places) > 1 and max(places) > 1


def _as_moments(text: pl.Series) -> pl.Series:
    """Dates, if they are all written as a sheet shows them."""
    for spelling, kind in _MOMENTS.items():
        moments = text.str.strptime(kind, spelling, strict=False)
        if moments.dt.to_string(spelling).equals(text) and not (moments.dt.year() <= 1900).any():
            return moments
    return text
