"""Frames and columns of Polars."""

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, partial
from typing import Any, Self

import numpy as np
import polars as pl

from covary import kernels
from covary.data.libraries.base import SHORT, OpenColumn, OpenFrame, Reader, Storage
from covary.names import Names

_FEW = 2**14  # numbers, for which a query costs more than it saves


class PolarsColumn(OpenColumn):
    def __init__(self, native: pl.Series) -> None:
        super().__init__(native, native.dtype)

    @staticmethod
    def storage_of(dtype: Any) -> Storage:
        return _storage(dtype.base_type())

    @classmethod
    def new(cls, values: list[Any]) -> Self:
        return cls(pl.Series(values))

    def floats(self) -> np.ndarray:
        is_double = isinstance(self.dtype, pl.Float64)
        return np.asarray((self.native if is_double else self.native.cast(pl.Float64)).to_numpy())

    def nulls(self) -> np.ndarray:
        return np.asarray(self.native.is_null().to_numpy())

    def plain_numbers(
        self, prefix: str, suffix: str, decimal: str
    ) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(self.dtype, pl.String):
            return super().plain_numbers(prefix, suffix, decimal)
        text = self.native
        if prefix or suffix:
            text = text.str.extract(rf"^{re.escape(prefix)}(\S*){re.escape(suffix)}$")
        if decimal == ",":
            text = text.str.replace_many([",", "."], [".", ","])
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == self.native.null_count():
            return plain.to_numpy(), np.empty(0, int)
        return plain.to_numpy(), np.flatnonzero(plain.is_null().to_numpy() & ~self.nulls())

    def order(self) -> list[Any] | None:
        return self.dtype.categories.to_list() if isinstance(self.dtype, pl.Enum) else None

    def put(self, rows: np.ndarray, values: Any, codes: np.ndarray | None = None) -> Any:
        column = self.native.clone()
        if (levels := self.order()) is not None:
            column = column.cast(pl.Enum([*dict.fromkeys([*levels, *values])]))
        new = pl.Series(values).cast(column.dtype)
        return (
            column.scatter(rows, new if codes is None else new.gather(codes))
            if len(rows)
            else column
        )

    def _pick(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.native[rows])

    def _present(self, count: int) -> list[Any]:
        return [cell for cell in self.native.slice(0, count).to_list() if cell is not None]

    def _factorize(self) -> tuple[np.ndarray, list[Any]]:
        column = self.native.fill_nan(None) if self.storage == "float" else self.native
        if len(column) < SHORT or isinstance(self.dtype, pl.Object | pl.Null):  # a query is slower
            index: dict[Any, int] = {None: -1}
            found = [index.setdefault(value, len(index) - 1) for value in column.to_list()]
            return np.array(found, np.intp), list(index)[1:]
        distinct = column.drop_nulls().unique(maintain_order=True)
        if self.storage in ("text", "category"):
            codes = column.cast(pl.Enum(distinct.cast(str))).to_physical().cast(int).fill_null(-1)
        else:
            codes = column.replace_strict(distinct, np.arange(len(distinct)), default=-1)
        return codes.to_numpy(), distinct.to_list()


class PolarsFrame(OpenFrame):
    column_class = PolarsColumn

    def __init__(self, native: pl.DataFrame) -> None:
        super().__init__(native, native.columns, native.dtypes)

    def matrix_reader(self, names: Names) -> Reader | None:
        table = self.native if names == self.columns else self.native[list(names)]
        # Without nulls, a large table's columns can be viewed where they lie.
        viewable = len(table) * len(names) >= kernels.LARGE and not any(table.null_count().row(0))
        return None if viewable else partial(_rows, table)

    def added(self, values: np.ndarray, levels: Sequence[Hashable] | None) -> Any:
        if levels is None:
            return pl.Series(values, nan_to_null=True)
        return pl.Series([*map(str, levels), None], dtype=pl.Categorical).gather(values)

    def joined(self, parts: Sequence[Any]) -> Any:
        return pl.concat(parts, rechunk=False)

    def with_columns(self, columns: Mapping[Any, Any]) -> Any:
        return self.native.with_columns(pl.Series(name, values) for name, values in columns.items())


@cache
def _storage(kind: Any) -> Storage:
    if kind.is_numeric():
        return "float" if kind.is_float() else "integer" if kind.is_integer() else "decimal"
    if kind.is_nested() or kind is pl.Binary:
        return "nested"
    if kind in (pl.Categorical, pl.Enum):
        return "category"
    return "time" if kind.is_temporal() else "boolean" if kind is pl.Boolean else "text"


def _rows(table: pl.DataFrame, start: int, stop: int) -> np.ndarray:
    rows = table[start:stop]
    if set(rows.dtypes) != {pl.Float64}:
        rows = rows.cast(pl.Float64)
    # For many rows, this is three times as fast as leaving the nulls to `to_numpy`.
    return (rows if rows.height * rows.width < _FEW else rows.fill_null(np.nan)).to_numpy()
