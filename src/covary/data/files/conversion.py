"""The columns of a text table as the types that they hold, for an output that has types."""

from collections.abc import Hashable
from datetime import date, datetime, time, timedelta
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from covary.data.choosing import Choice
from covary.data.files.batch import Batch
from covary.data.files.table import Table
from covary.data.notation import NO_LABEL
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

    def __init__(self, table: Table, choice: Choice, patch: Patch, for_sheet: bool = False) -> None:
        self._table, self._decoders, self._for_sheet = table, choice.decoders, for_sheet
        self._filled = {
            n for n, d in choice.decoders.items() if d.holes and patch.value is not None
        }
        self._values: Any = getattr(table.contents, "values", None)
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
        return self._table.notations[cells.name].parse(nw.from_native(cells, series_only=True))

    def _find_kinds(self, whole: set[Hashable]) -> dict[str, Any]:
        kinds: dict[str, Any] = {}
        for name, notation in self._table.notations.items():
            spellings = self._decoders[name].spellings if name in self._filled else ()
            if not (notation.unit or notation.identifier or name in self._held) and all(
                map(str.isdecimal, map(str, spellings))
            ):
                fractions = name in self._filled and name not in whole and not spellings
                kinds[name] = pl.Float64 if fractions else pl.Int64
        settled = {name for name in kinds if kinds[name] == pl.Float64}
        decimals: dict[str, set[int]] = {name: set() for name in kinds}
        spelt = set()
        for batch in self._table.batches() if kinds.keys() - settled else ():
            for name in kinds.keys() - settled:
                cells = batch.cells[name]
                parsed = self._parse(cells)
                if self._loses(cells, parsed):
                    del kinds[name]
                    continue
                if np.any(parsed.values % 1 > 0) or np.any(np.abs(parsed.values) > 1e15):
                    kinds[name] = pl.Float64
                if cells.str.contains(_SPELT).any():
                    spelt.add(name)
                places = cells.str.extract(r"[.,](\d+)\s*$").str.len_bytes().fill_null(0)
                decimals[name].update(places.filter(~np.isnan(parsed.values)).unique())
        # A measurement may be printed to a fixed place. Otherwise 1.10 is not 1.1, as in a version.
        for name in (spelt & kinds.keys()) - self._filled:
            zeros = len(decimals[name]) > 1 and max(decimals[name]) > 1
            if zeros or not self._is_measured(name):
                del kinds[name]
        return kinds

    def _is_measured(self, name: str) -> bool:
        return name in self._decoders and not self._decoders[name].column.is_category

    def _loses(self, cells: pl.Series, parsed: Any) -> bool:
        name, notation = cells.name, self._table.notations[cells.name]
        if len(parsed.odd) or (parsed.bounds and name not in self._filled):
            return True
        holes: Any = (
            [] if self._is_measured(name) else cells.filter(np.isnan(parsed.values)).unique()
        )
        labels = (
            cell for cell in holes if cell and not notation.is_missing(cell.strip(), NO_LABEL)
        )
        return any(labels) or bool(cells.str.contains(_CODE).any())


def _as_moments(text: pl.Series) -> pl.Series:
    """Dates, if they are all written as a sheet shows them."""
    for spelling, kind in _MOMENTS.items():
        moments = text.str.strptime(kind, spelling, strict=False)
        if moments.dt.to_string(spelling).equals(text) and not (moments.dt.year() <= 1900).any():
            return moments
    return text
