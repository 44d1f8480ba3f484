"""The columns of a text table as the types that they hold, for an output that has types."""

from collections.abc import Hashable
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from covary.data.choosing import Choice
from covary.data.files.table import Table
from covary.data.notation import NO_LABEL
from covary.data.rows import Patch

_CODE = r"^\s*(?:0\d+|[-+]?\d{16,})\s*$"  # digits that a number would not keep
_SPELT = r"^\s*\+|[.,]\d+0\s*$"  # a plus or a last zero, which a number would not keep either


class Conversion:
    """A column becomes numbers only if a number says all that each of its cells does."""

    def __init__(self, table: Table, choice: Choice, patch: Patch) -> None:
        self._table, self._decoders = table, choice.decoders
        self._filled = {
            n for n, d in choice.decoders.items() if d.holes and patch.value is not None
        }
        whole = {choice.schema.names[position] for position in patch.whole}
        self._kinds: dict[str, Any] = {} if table.typed else self._find_kinds(whole)

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(
            pl.Series(name, self._parse(frame[name]).values, nan_to_null=True).cast(kind)
            for name, kind in self._kinds.items()
        )

    def _parse(self, cells: pl.Series) -> Any:
        return self._table.notations[cells.name].parse(nw.from_native(cells, series_only=True))

    def _find_kinds(self, whole: set[Hashable]) -> dict[str, Any]:
        kinds: dict[str, Any] = {}
        for name, notation in self._table.notations.items():
            spellings = self._decoders[name].spellings if name in self._filled else ()
            if not (notation.unit or notation.identifier) and all(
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
