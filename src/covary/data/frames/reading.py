"""The columns of a matrix or a frame, as blocks of numbers."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from covary import kernels
from covary.data.libraries import frame_of
from covary.data.libraries.base import PLAIN, Reader
from covary.errors import CovaryError
from covary.names import Names, as_names, is_unnamed, listing, unknown

Result = TypeVar("Result")
_TOP = 1024  # rows
_SMALL = 2**14  # numbers: too few for BLAS to wake its threads


def is_frame(value: Any) -> bool:
    """Whether this is a table with named columns."""
    return hasattr(type(value), "columns")


def column_names(table: Any) -> Names:
    """The labels of a frame's columns, or the positions of a matrix's."""
    if not is_frame(table):
        return range(table.shape[1])
    labels = table.column_names if hasattr(type(table), "column_names") else table.columns
    return as_names(labels, "the table's columns")


def match(table: Any, names: Names) -> Names:
    """The table's column for each of ``names``: by name, or by position if either side has none."""
    columns = column_names(table)
    picks = not is_unnamed(names) and set(names) <= set(columns)
    if not (is_frame(table) or len(columns) == len(names) or picks):
        raise CovaryError(
            f"The table has shape {table.shape}, but (any, {len(names)}) is needed: "
            f"a column for each of {listing(names)}."
        )
    return match_labels(columns, names)


def match_labels(columns: Names, names: Names) -> Names:
    present = set(columns)
    if not (lacking := [name for name in names if name not in present]):
        return names
    if len(columns) == len(names) and (is_unnamed(names) or is_unnamed(columns)):
        return columns
    others = [column for column in columns if column not in set(names)]
    hint = (
        unknown(lacking[0], others, "column") if others else "Add it, with empty cells if need be."
    )
    raise CovaryError(f"The table lacks {listing(lacking)}. {hint}")


class Columns:
    """Some columns of a matrix or a frame, read a block of rows at a time, never copied whole."""

    def __init__(self, table: Any, names: Names) -> None:
        self.frame: Any = frame_of(table) if is_frame(table) else None
        self.table, self.count = table if self.frame is None else self.frame.native, len(table)
        self.names = match(table, names) if self.frame is None else names
        self._whole: Reader | None = None  # reads all the columns at once, if the library can
        if self.frame is None:
            every = len(names) == table.shape[1] and is_unnamed(self.names)
            chosen = slice(None) if every else list(self.names)
            self._whole = partial(_run, table, chosen)  # which, unlike a lambda, can be pickled
        elif names and all(self.frame.storage(name) in PLAIN for name in names):
            self._whole = self.frame.matrix_reader(names)
        self.step = block_rows(self.count, len(names), by_column=self._whole is None)

    @property
    def size(self) -> int:
        """How many numbers there are."""
        return self.count * len(self.names)

    def read(
        self, start: int = 0, stop: int | None = None, given: Mapping[int, np.ndarray] = {}
    ) -> np.ndarray:
        """These rows as float64, with NaN for what is missing. It may be a view of the table.

        The columns at the positions that are ``given`` have those values.
        """
        stop = self.count if stop is None else min(stop, self.count)
        if self._whole is not None and not given:
            return np.require(self._whole(start, stop), np.float64, "A")
        block = empty_block(stop - start, len(self.names))
        for i, column in enumerate(block.T):
            column[:] = given[i] if i in given else self.values(i, start, stop)
        return block

    def map(self, work: Callable[[int, np.ndarray], Result]) -> list[Result]:
        """``work(start, block)`` for each block in order, on threads. There is at least one."""
        return self.map_runs(lambda start, stop: work(start, self.read(start, stop)))

    def map_runs(self, work: Callable[[int, int], Result]) -> list[Result]:
        """As ``map``, with ``work(start, stop)``."""
        if self.count <= self.step and self.size < _SMALL:
            return [work(0, self.count)]
        from covary.kernels.blas import one_blas_thread
        from covary.kernels.threads import map_chunks

        with one_blas_thread():  # even one block of this size would wake BLAS's threads for nothing
            return map_chunks(work, self.count, self.step)

    def values(self, position: int, start: int, stop: int) -> np.ndarray:
        """A run of one column of a frame."""
        if (cells := self.frame[self.names[position]]).storage in PLAIN:
            return cells.numbers(start, stop)  # type: ignore[no-any-return]
        return self._parsed[position][start:stop]

    def any(self, position: int, test: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Whether some cell in this column of a frame passes the test."""
        starts = range(0, self.count, 2**16)
        return any(test(self.values(position, at, at + 2**16)).any() for at in starts)

    def has_holes(self, position: int) -> bool:
        """Whether something is missing in this column of a frame."""
        if self._whole is None:
            return self.any(position, np.isnan)
        return self._holes_at_top[position] or (self.count > _TOP and self.any(position, np.isnan))

    def dtype(self, position: int) -> type:
        """The type for results about a column: single precision if it came so, and else double."""
        if self.frame is None:
            return np.float32 if self.table.dtype.char in "ef" else np.float64
        return np.float32 if self.frame.is_single(self.names[position]) else np.float64

    def column(self, position: int, values: np.ndarray | None = None) -> Any:
        """A frame's column as floats of the type it had, or these values in that type."""
        is_float = self.frame.storage(name := self.names[position]) == "float"
        if values is None and is_float:
            return self.frame[name].native
        values = self.values(position, 0, self.count) if values is None else values
        values = values.astype(self.dtype(position), copy=False)
        return self.frame.as_column(name, values) if is_float else values

    @cached_property
    def _holes_at_top(self) -> list[bool]:
        """A hole usually shows at once, and one read of a few rows serves every column."""
        return np.isnan(self.read(0, _TOP)).any(axis=0).tolist()  # type: ignore[no-any-return]

    @cached_property
    def _parsed(self) -> dict[int, np.ndarray]:
        """The columns that are not stored as plain numbers."""
        from covary.data.refusals import as_numbers

        others = (i for i, name in enumerate(self.names) if self.frame.storage(name) not in PLAIN)
        return {i: as_numbers(self.names[i], self.frame[self.names[i]]) for i in others}


def _run(matrix: np.ndarray, columns: Any, start: int, stop: int) -> np.ndarray:
    return matrix[start:stop, columns]


def block_rows(count: int, width: int, by_column: bool) -> int:
    """Rows enough to outweigh the Python around a block.

    That is a call for each column, if it is copied ``by_column``, and for a wide table the d x d
    sums. There are two blocks at least, if threads are worth waking.
    """
    width = max(width, 1)
    numbers = 2**19 if by_column and width > 16 else 2**18
    rows = max(numbers // width, min(16 * width, 2**20 // width), 1)
    return min(rows, -(-count // 2)) if count * width >= kernels.LARGE else rows


def empty_block(rows: int, width: int) -> np.ndarray:
    """Stored by column. Columns that were a power of two apart would fight for the cache."""
    return np.empty((width, rows // 16 * 16 + 24))[:, :rows].T


def from_cells(cells: Any) -> Any:
    """A frame of a mapping of columns, or of a list of records."""
    import polars as pl

    try:
        cells = dict(cells) if isinstance(cells, Mapping) else cells
        return pl.DataFrame(cells, strict=False, infer_schema_length=None)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as cause:
        raise CovaryError(f"The table needs named columns of one length: {cause}") from None


def wrap(frame: Any) -> Any:
    """The frame as Narwhals sees it, whichever library it is from."""
    import narwhals as nw

    return nw.from_native(frame_of(frame).native, eager_only=True)


def to_matrix(frame: Any, names: Names) -> np.ndarray:
    """These columns as floats, with NaN for what is missing."""
    return Columns(frame, names).read()
