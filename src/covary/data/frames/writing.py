"""Results, in the kind of table that was read."""

import json
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from covary.data.frames.reading import Columns, OpenFrame, column_names, is_frame
from covary.errors import CovaryError
from covary.names import is_unnamed, listing


def with_columns(frame: Any, columns: Mapping[Any, Any]) -> Any:
    """A table of the same kind, with these arrays or series in place of its columns, or added."""
    implementation, frame = (opened := OpenFrame.of(frame)).implementation, opened.native
    library = implementation.to_native_namespace()
    if implementation.is_pandas_like():
        return _with_pandas_columns(frame, columns, library)
    if implementation.is_polars():
        return frame.with_columns(library.Series(name, values) for name, values in columns.items())
    for name, values in columns.items():
        cells = library.array(values) if isinstance(values, np.ndarray) else values
        place = frame.schema.get_field_index(name)
        if place < 0:
            frame = frame.append_column(name, cells)
        else:
            frame = frame.set_column(place, frame.field(place).with_type(cells.type), cells)
    return _restate_types(frame, columns)


def _restate_types(table: Any, changed: Mapping[Any, Any]) -> Any:
    """An Arrow table remembers its pandas types, so ``to_pandas`` would refuse a filled int."""
    if (remembered := table.schema.pandas_metadata) is None:
        return table
    for column in remembered["columns"]:
        name = column["field_name"]
        is_float = name in changed and str(table.schema.field(name).type) == "double"
        if is_float and "float" not in column["pandas_type"]:
            column.update(pandas_type="float64", numpy_type="float64")
    return table.replace_schema_metadata(
        {**table.schema.metadata, b"pandas": json.dumps(remembered)}
    )


def _with_pandas_columns(frame: Any, columns: Mapping[Any, Any], pandas: Any) -> Any:
    """Assigning would copy each column, and warn of fragments on a wide frame."""
    whole = {name: None if name in columns else frame[name] for name in frame.columns.tolist()}
    levels = frame.columns.nlevels
    for name, values in columns.items():
        label = name if levels == 1 or name in whole else (name, *[""] * (levels - 1))
        whole[label] = values.set_axis(frame.index) if isinstance(values, pandas.Series) else values
    result = type(frame)(whole, index=frame.index, copy=False).__finalize__(frame)
    result.columns.names = frame.columns.names
    return result


def refuse_taken(frame: Any, names: Iterable[Hashable]) -> None:
    """Refuse to add a column whose name the table already uses."""
    present = set(column_names(frame))
    if taken := [name for name in names if name in present]:
        raise CovaryError(
            f"The table already has {listing(taken)}, which the result would overwrite. "
            "Rename or drop that first."
        )


class Sheet:
    """A copy of the columns that is made a block at a time, with new values in the holes.

    Of a frame, only the columns that have holes are copied.
    """

    def __init__(
        self, columns: Columns, positions: Sequence[int] | None = None, *, zeros: bool = False
    ) -> None:
        self._columns, self._zeros, framed = columns, zeros, is_frame(columns.table)
        if positions is None:
            every = range(len(columns.names))
            positions = list(filter(columns.has_holes, every)) if framed else every
        self._positions = list(positions)
        # A last, spare cell takes the values for any column that is not copied.
        kind, shape = np.float64 if framed else columns.dtype(0), (columns.count, len(positions))
        self._cells: np.ndarray = (np.zeros if zeros else np.empty)(math.prod(shape) + 1, kind)
        by_column = framed or np.isfortran(columns.table)
        self._values = self._cells[:-1].reshape(shape, order="F" if by_column else "C")
        self._down, across = (stride // self._values.itemsize for stride in self._values.strides)
        self._offsets = np.full(len(columns.names), len(self._cells))
        self._offsets[self._positions] = across * np.arange(len(positions))

    def another(self, *, zeros: bool = False) -> "Sheet":
        """A sheet of the same layout: a second copy, or one that is zero outside the holes."""
        return Sheet(self._columns, self._positions, zeros=zeros)

    def places(self, start: int, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        """Where a block's cells are in the memory of this sheet, and of another."""
        return (row + start) * self._down + self._offsets.take(column)  # type: ignore[no-any-return]

    def write(self, start: int, block: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
        """Copy the block, unless this is a sheet of zeros, and put these values in."""
        if not self._zeros:
            whole = len(self._positions) == block.shape[1]
            self._values[start : start + len(block)] = block if whole else block[:, self._positions]
        self._cells.put(places, values, mode="clip")

    def written(self) -> dict[int, np.ndarray]:
        """The columns that were copied, by position."""
        return dict(zip(self._positions, self._values.T, strict=True))

    def columns(self, *, every: bool = False) -> dict[Hashable, Any]:
        """A frame's columns that have holes, or ``every`` one, by name."""
        source, written = self._columns, self.written()
        others = np.zeros(source.count) if self._zeros else None
        return {
            name: source.column(position, written.get(position, others))
            for position, name in enumerate(source.names)
            if every or position in written
        }

    def table(self) -> Any:
        """The result, in the kind of table that was read."""
        table = self._columns.table
        if is_frame(table):
            return with_columns(self._columns.frame, self.columns(every=self._zeros))
        if len(self._positions) == table.shape[1] and is_unnamed(self._columns.names):
            return self._values
        whole = table.astype(self._values.dtype)
        whole[:, list(self._columns.names)] = self._values
        return whole
