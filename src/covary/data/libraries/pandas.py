"""Frames and columns of pandas."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from covary import kernels
from covary.data.libraries.arrow import ArrowColumn
from covary.data.libraries.base import OpenColumn, OpenFrame, Reader, Storage
from covary.names import Names, locate

_BY_KIND: dict[str, Storage] = {"f": "float", "i": "integer", "u": "integer", "b": "boolean"}


class PandasColumn(OpenColumn):
    def __init__(self, native: Any) -> None:
        super().__init__(native, native.dtype)
        has_labels = self.storage in ("text", "category")
        is_arrow = has_labels and isinstance(native.array, pd.arrays.ArrowExtensionArray)
        # PyArrow is quicker without pandas around it, and knows more of its own types.
        self._arrow = ArrowColumn(native.array.__arrow_array__()) if is_arrow else None

    @staticmethod
    def storage_of(dtype: Any) -> Storage:
        if dtype.kind in _BY_KIND:
            return _BY_KIND[dtype.kind]
        if isinstance(dtype, pd.ArrowDtype):
            return ArrowColumn.storage_of(dtype.pyarrow_dtype)
        is_category = isinstance(dtype, pd.CategoricalDtype)
        return "category" if is_category else "time" if dtype.kind in "mM" else "text"

    @classmethod
    def new(cls, values: list[Any]) -> Self:
        return cls(pd.Series(values))

    def floats(self) -> np.ndarray:
        return np.asarray(self.native.to_numpy(float, na_value=np.nan))

    def numbers(self, start: int, stop: int) -> np.ndarray:
        if isinstance(self.dtype, np.dtype):
            return self.native.values[start:stop]  # type: ignore[no-any-return]
        return super().numbers(start, stop)

    def nulls(self) -> np.ndarray:
        return np.asarray(self.native.array.isna())

    def order(self) -> list[Any] | None:
        if self._arrow is not None:
            return self._arrow.order()
        return self.dtype.categories.tolist() if getattr(self.dtype, "ordered", False) else None

    def put(self, rows: np.ndarray, values: Any, codes: np.ndarray | None = None) -> Any:
        if self._arrow is not None:
            return self.dtype.__from_arrow__(self._arrow.put(rows, values, codes))
        array, dtype = self.native.array.copy(), self.dtype
        if isinstance(array, pd.Categorical):
            own = array.categories
            if lacking := [level for level in values if level not in own]:
                own_type = own.dtype if pd.api.types.is_string_dtype(own) else None
                array = array.set_categories(pd.Index([*own, *lacking], own_type))
                dtype = array.dtype
        new = pd.array(values, dtype=dtype)
        array[rows] = new if codes is None else new.take(codes)
        return pd.Series(array, self.native.index, dtype, self.native.name, copy=False)

    def _pick(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.native.iloc[rows])

    def _present(self, count: int) -> list[Any]:
        if self._arrow is not None:
            return self._arrow._present(count)
        top = self.native.array[:count]
        return np.asarray(top, object)[~np.asarray(top.isna())].tolist()  # type: ignore[no-any-return]

    def _factorize(self) -> tuple[np.ndarray, list[Any]]:
        if isinstance(array := self.native.array, pd.Categorical):
            return array.codes, array.categories.tolist()
        if self._arrow is not None:
            return self._arrow.coded
        try:
            codes, distinct = array.factorize()
        except TypeError:  # it holds lists
            codes, distinct = self.native.map(str, na_action="ignore").factorize()
        return codes, distinct.tolist()


class PandasFrame(OpenFrame):
    column_class = PandasColumn

    def __init__(self, native: Any) -> None:
        super().__init__(native, native.columns, native.dtypes.tolist())

    def matrix_reader(self, names: Names) -> Reader | None:
        table = self.native
        if len(table) * len(names) >= kernels.LARGE:  # too much to copy: it must be one matrix
            first = table.iloc[:2]
            if not np.may_share_memory(first[list(names)].to_numpy(), first[names[0]].to_numpy()):
                return None
        if self.columns != names:
            table = table.take(locate(self.columns, names), axis=1)  # twice as quick as by name
        matrix = table.to_numpy()
        return (lambda start, stop: matrix[start:stop]) if matrix.dtype.kind in "fiu" else None

    def as_column(self, name: Hashable, values: np.ndarray) -> Any:
        """pandas has several types for floats, where the other libraries have one."""
        dtype = self.dtypes[name]
        return values if dtype == values.dtype else pd.Series(values, self.native.index, dtype)

    def added(self, values: np.ndarray, levels: Sequence[Hashable] | None) -> Any:
        if levels is None:
            return values
        categories = pd.Index(list(levels), tupleize_cols=False)
        return pd.Categorical.from_codes(values, categories, validate=False)

    def joined(self, parts: Sequence[Any]) -> Any:
        return pd.concat([pd.Series(part, dtype=part.dtype) for part in parts], ignore_index=True)

    def with_columns(self, columns: Mapping[Any, Any]) -> Any:
        frame, levels = self.native, self.native.columns.nlevels
        columns = {name: _on(frame.index, new) for name, new in columns.items()}
        if columns.keys() <= self.dtypes.keys() and len(frame) * len(columns) < kernels.LARGE:
            return self._assigned(
                {i: columns[n] for i, n in enumerate(self.columns) if n in columns}
            )
        # Assigning would copy each column, and warn of fragments on a wide frame.
        whole = {name: None if name in columns else self[name].native for name in self.columns}
        for name, new in columns.items():
            whole[name if levels == 1 or name in whole else (name, *[""] * (levels - 1))] = new
        result = type(frame)(whole, index=frame.index, copy=False).__finalize__(frame)
        result.columns.names = frame.columns.names
        return result

    def _assigned(self, columns: dict[int, Any]) -> Any:
        """For a small table, this is several times as quick as making a frame."""
        result = self.native.copy(deep=False)
        plain = [i for i, new in columns.items() if type(new) is np.ndarray and new.dtype == float]
        if plain:
            result.isetitem(plain, np.array([columns.pop(i) for i in plain]).T)
        for position, new in columns.items():
            result.isetitem(position, new)
        return result


def _on(index: Any, new: Any) -> Any:
    """A series goes in by position, whatever its own index is."""
    return new.set_axis(index) if isinstance(new, pd.Series) and not new.index.is_(index) else new
