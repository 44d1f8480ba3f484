"""Results, in the kind of table that was read."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from covary.data.frames.reading import Columns, column_names
from covary.data.libraries import frame_of
from covary.errors import CovaryError
from covary.names import is_unnamed, listing


def with_columns(frame: Any, columns: Mapping[Any, Any]) -> Any:
    """A table of the same kind, with these arrays or series in place of its columns, or added."""
    return frame_of(frame).with_columns(columns)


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
        self._columns, self._zeros, framed = columns, zeros, columns.frame is not None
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
        places = (row + start) * self._down + self._offsets.take(column, mode="wrap")
        is_whole = len(self._positions) == len(self._offsets)
        return places if is_whole else np.minimum(places, len(self._cells) - 1)  # type: ignore[no-any-return]

    def write(self, start: int, block: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
        """Copy the block, unless this is a sheet of zeros, and put these values in."""
        if not self._positions:
            return
        if not self._zeros:
            whole = len(self._positions) == block.shape[1]
            self._values[start : start + len(block)] = block if whole else block[:, self._positions]
        self._cells[places] = values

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
        if self._columns.frame is not None:
            return with_columns(self._columns.frame, self.columns(every=self._zeros))
        if len(self._positions) == table.shape[1] and is_unnamed(self._columns.names):
            return self._values
        whole = table.astype(self._values.dtype)
        whole[:, list(self._columns.names)] = self._values
        return whole
