"""Tables and columns of PyArrow."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any, Self

import numpy as np
import pyarrow as pa

from covary.data.libraries.base import SHORT, OpenColumn, OpenFrame, Storage

_STORAGES: dict[Callable[[Any], bool], Storage] = {
    pa.types.is_floating: "float",
    pa.types.is_integer: "integer",
    pa.types.is_decimal: "decimal",
    pa.types.is_boolean: "boolean",
    pa.types.is_dictionary: "category",
    pa.types.is_temporal: "time",
    pa.types.is_nested: "nested",
    lambda dtype: "binary" in str(dtype) or isinstance(dtype, pa.BaseExtensionType): "nested",
}


class ArrowColumn(OpenColumn):
    def __init__(self, native: Any) -> None:
        super().__init__(native, native.type)

    @staticmethod
    @cache
    def storage_of(dtype: Any) -> Storage:
        return next((storage for has, storage in _STORAGES.items() if has(dtype)), "text")

    @classmethod
    def new(cls, values: list[Any]) -> Self:
        return cls(pa.chunked_array([values]))

    def floats(self) -> np.ndarray:
        column = self.native
        column = column if self.dtype == pa.float64() else column.cast("float64", safe=False)
        return np.asarray((column.fill_null(np.nan) if column.null_count else column).to_numpy())

    def nulls(self) -> np.ndarray:
        return np.asarray(self.native.is_null())

    def order(self) -> list[Any] | None:
        return self.coded[1] if getattr(self.dtype, "ordered", False) else None

    def put(self, rows: np.ndarray, values: Any, codes: np.ndarray | None = None) -> Any:
        places, old = np.arange(len(self)), self._without_views()
        places[rows] = len(self) + (np.arange(len(rows)) if codes is None else codes)
        new = pa.array(values)
        new = (new.dictionary_encode() if self.storage == "category" else new).cast(old.type)
        return pa.chunked_array([*old.chunks, new]).take(places).cast(self.dtype)

    def _pick(self, rows: slice | np.ndarray) -> Self:
        is_run = isinstance(rows, slice)
        return type(self)(self.native[rows] if is_run else self._without_views().take(rows))

    def _without_views(self) -> Any:
        """PyArrow cannot pick rows from text that is stored as views, as Polars writes it."""
        return self.native.cast("large_string") if self.dtype == pa.string_view() else self.native

    def _present(self, count: int) -> list[Any]:
        if self.storage not in ("text", "category"):  # of which few are asked for
            return [cell for cell in self.native[:count].to_pylist() if cell is not None]
        codes, distinct = (self if len(self) < SHORT else self.part(0, count)).coded
        return [distinct[code] for code in codes[:count].tolist() if code >= 0]

    def _factorize(self) -> tuple[np.ndarray, list[Any]]:
        if self.dtype == pa.null():  # in which null would be a value
            return np.full(len(self), -1), []
        column = self.native
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if self.storage == "float":  # so that NaN is null, and there is one zero
            column = pa.array(self.floats() + 0, from_pandas=True)
        coded = column.dictionary_encode()
        codes = coded.indices.cast("int32") if self.storage == "category" else coded.indices
        codes = codes.fill_null(-1) if codes.null_count else codes
        return codes.to_numpy(), coded.dictionary.to_pylist()


class ArrowFrame(OpenFrame):
    column_class = ArrowColumn

    def __init__(self, native: Any) -> None:
        super().__init__(native, native.column_names, native.schema.types)
        self.index = index_columns(native.schema)

    def added(self, values: np.ndarray, levels: Sequence[Hashable] | None) -> Any:
        if levels is None:
            return pa.array(values, from_pandas=True)
        return pa.DictionaryArray.from_arrays(values, list(levels), mask=values < 0)

    def joined(self, parts: Sequence[Any]) -> Any:
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)

    def with_columns(self, columns: Mapping[Any, Any]) -> Any:
        table, record = self.native, self.native.schema.pandas_metadata
        for name, values in columns.items():
            cells = pa.array(values) if isinstance(values, np.ndarray) else values
            if (place := table.schema.get_field_index(name)) < 0:
                table = table.append_column(name, cells)
            else:
                table = table.set_column(place, table.field(place).with_type(cells.type), cells)
        # The table remembers its pandas types, so ``to_pandas`` would refuse a filled integer.
        for column in record["columns"] if record else ():
            is_float = column["field_name"] in columns and table[column["field_name"]].type == "f8"
            if is_float and "float" not in column["pandas_type"]:
                column.update(pandas_type="float64", numpy_type="float64")
        return with_record(table, record) if record else table


def index_columns(schema: Any) -> list[str]:
    """The columns in which a schema keeps the index of a pandas frame."""
    record = schema.pandas_metadata or {}
    return [name for name in record.get("index_columns", ()) if isinstance(name, str)]


def with_record(table: Any, record: dict[str, Any]) -> Any:
    """The table with this record of the pandas frame that it came from."""
    return table.replace_schema_metadata({**table.schema.metadata, b"pandas": json.dumps(record)})
