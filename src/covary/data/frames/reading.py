"""The columns of a matrix or a frame, as blocks of numbers."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from covary import kernels
from covary.data.cells import as_floats, storage_of
from covary.errors import CovaryError
from covary.names import Names, as_names, is_unnamed, listing, locate, unknown

Result = TypeVar("Result")
Reader = Callable[[int, int], np.ndarray]
_TOP = 1024  # rows
_SMALL = 2**14  # numbers: too few for BLAS to wake its threads


class OpenFrame:
    """A table with its Narwhals view and types, which are slow enough to be worth finding once."""

    def __init__(self, table: Any) -> None:
        self.native, self.labels = table, column_names(table)
        view = wrap(table)
        self.implementation, self.kinds = view.implementation, view.schema
        self.get_column = view.get_column

    @classmethod
    def of(cls, table: Any) -> "OpenFrame":
        return table if isinstance(table, cls) else cls(table)

    def __len__(self) -> int:
        return len(self.native)


def is_frame(value: Any) -> bool:
    """Whether this is a table with named columns."""
    return hasattr(type(value), "columns") or isinstance(value, OpenFrame)


def column_names(table: Any) -> Names:
    """The labels of a frame's columns, or the positions of a matrix's."""
    if not is_frame(table):
        return range(table.shape[1])
    if isinstance(table, OpenFrame):
        return table.labels
    labels = table.column_names if hasattr(type(table), "column_names") else table.columns
    return as_names(labels, "the table's columns")


def index_columns(schema: Any) -> list[str]:
    """The columns in which an Arrow schema keeps the index of a pandas frame."""
    record = getattr(schema, "pandas_metadata", None) or {}
    return [name for name in record.get("index_columns", ()) if isinstance(name, str)]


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
    """Some columns of a matrix or a frame, read a block of rows at a time, never copied whole.

    ``decoded`` has the values of all the columns, or by name a reader for each of some.
    """

    def __init__(
        self, table: Any, names: Names, decoded: Mapping[Any, Reader] | np.ndarray | None = None
    ) -> None:
        self.table, self.count, self._decoded = table, len(table), dict[Any, Reader]()
        self.names = names if is_frame(table) else match(table, names)
        self._whole: Reader | None = None  # reads all the columns at once, if the library can
        if is_frame(table):
            self.frame = OpenFrame.of(table)
            self.table, self.kinds = self.frame.native, list(map(self.frame.kinds.get, names))
            if isinstance(decoded, np.ndarray):
                self._whole = reader_of(decoded)
                self._decoded = dict(zip(names, map(reader_of, decoded.T), strict=True))
            elif decoded:
                self._decoded = dict(decoded)
            else:
                self._whole = _block_reader(self.frame, names, self.kinds)
        elif len(names) == table.shape[1] and is_unnamed(self.names):
            self._whole = reader_of(table)
        else:
            self._whole = lambda start, stop: table[start:stop, list(self.names)]
        # Rows enough to outweigh the Python around a block: a call for each column that is copied,
        # and for a wide table the d x d sums. Two blocks at least, if threads are worth waking.
        size = max(len(names), 1)
        numbers = 2**19 if self._whole is None and size > 16 else 2**18
        self.step = max(numbers // size, min(16 * size, 2**20 // size), 1)
        if self.size >= kernels.LARGE:
            self.step = min(self.step, -(-self.count // 2))

    @property
    def size(self) -> int:
        """How many numbers there are."""
        return self.count * len(self.names)

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """These rows as float64, with NaN for what is missing. It may be a view of the table."""
        stop = self.count if stop is None else min(stop, self.count)
        if self._whole is not None:
            return np.require(self._whole(start, stop), np.float64, "A")
        # Columns that are a power of two apart would fight for the same places in the cache.
        block = np.empty((len(self.names), (stop - start) // 16 * 16 + 24))[:, : stop - start]
        for column, reader in zip(block, self._readers, strict=True):
            column[:] = reader(start, stop)
        return block.T

    def map(self, work: Callable[[int, np.ndarray], Result]) -> list[Result]:
        """``work(start, block)`` for each block in order, on threads. There is at least one."""
        if self.count <= self.step and self.size < _SMALL:
            return [work(0, self.read())]
        from covary.kernels.blas import one_blas_thread
        from covary.kernels.threads import map_chunks

        with one_blas_thread():  # even one block of this size would wake BLAS's threads for nothing
            return map_chunks(lambda a, b: work(a, self.read(a, b)), self.count, self.step)

    def has_holes(self, position: int) -> bool:
        """Whether something is missing in this column of a frame."""
        spans = pairwise([*range(_TOP, self.count, 2**16), self.count])
        return self._holes_at_top[position] or any(
            np.isnan(self._readers[position](*span).min()) for span in spans
        )

    def series(self, position: int) -> Any:
        """One column of a frame, as Narwhals sees it."""
        return self.frame.get_column(self.names[position])

    def values(self, position: int) -> np.ndarray:
        """One whole column of a frame."""
        return self._readers[position](0, self.count)

    def dtype(self, position: int) -> type:
        """The type for results about a column: single precision if it came so, and else double."""
        kind = type(self.kinds[position]) if is_frame(self.table) else self.table.dtype.type
        return np.float32 if kind.__name__.lower() in ("float32", "float16") else np.float64

    def column(self, position: int, values: np.ndarray | None = None) -> Any:
        """A frame's column as floats of the type it had, or these values in that type."""
        is_float, name = self.kinds[position].is_float(), self.names[position]
        if values is None and is_float:
            return self.series(position).to_native()
        values = self.values(position) if values is None else values
        values = values.astype(self.dtype(position), copy=False)
        if is_float and self._pandas_types.get(name, values.dtype) != values.dtype:
            pandas = self.frame.implementation.to_native_namespace()
            return pandas.Series(values, dtype=self._pandas_types[name], copy=False)
        return values

    @cached_property
    def _holes_at_top(self) -> list[bool]:
        """A hole usually shows at once, and one read of a few rows serves every column."""
        return np.isnan(self.read(0, _TOP)).any(axis=0).tolist()  # type: ignore[no-any-return]

    @cached_property
    def _pandas_types(self) -> dict[Hashable, Any]:
        """pandas has several types for floats, where the other libraries have one."""
        return dict(self.table.dtypes.items()) if hasattr(self.table, "iloc") else {}

    @cached_property
    def _readers(self) -> list[Reader]:
        return [
            self._decoded.get(name) or _reader(self.series(position), self.kinds[position])
            for position, name in enumerate(self.names)
        ]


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

    try:
        return nw.from_native(frame, eager_only=True)
    except TypeError:
        raise CovaryError(
            f"The table is a {type(frame).__name__}. Make it a pandas or Polars DataFrame, or an "
            "Arrow Table."
        ) from None


def _block_reader(frame: OpenFrame, names: Names, kinds: list[Any]) -> Reader | None:
    """Reads a run of rows in one call, if that is quicker than a call for each column."""
    table = frame.native
    if not (names and all(kind.is_float() or kind.is_integer() for kind in kinds)):
        return None
    if frame.implementation.is_polars():
        table = table[list(names)]
        # Without nulls, a large table's columns can be viewed where they lie.
        viewable = len(table) * len(names) >= kernels.LARGE and not any(table.null_count().row(0))
        return None if viewable else partial(_polars_rows, table)
    if not frame.implementation.is_pandas():
        return None
    if len(table) * len(names) >= kernels.LARGE:  # too much to copy: pandas must hold one matrix
        first = table.iloc[:2]
        if not np.may_share_memory(first[list(names)].to_numpy(), first[names[0]].to_numpy()):
            return None
    if frame.labels != names:
        table = table.take(locate(frame.labels, names), axis=1)  # twice as quick as by name
    matrix = table.to_numpy()
    return reader_of(matrix) if matrix.dtype.kind in "fiu" else None


def reader_of(cells: np.ndarray) -> Reader:
    return partial(_slice, cells)  # which, unlike a lambda, can be pickled


def _slice(cells: np.ndarray, start: int, stop: int) -> np.ndarray:
    return cells[start:stop]


def _polars_rows(table: Any, start: int, stop: int) -> Any:
    import polars as pl

    rows = table[start:stop]
    if set(rows.dtypes) != {pl.Float64}:
        rows = rows.cast(pl.Float64)
    # For many rows, this is three times as fast as leaving the nulls to `to_numpy`.
    return (rows if rows.height * rows.width < _SMALL else rows.fill_null(np.nan)).to_numpy()


def _reader(series: Any, kind: Any) -> Reader:
    """Reads a run of one column's cells as numbers."""
    native = series.to_native()
    if kind.is_float() or kind.is_integer():
        if isinstance(getattr(native, "dtype", None), np.dtype):
            return reader_of(native.to_numpy())
        whole = series.implementation.is_polars() and native.n_chunks() == 1
        if whole and kind.is_float() and not native.has_nulls():
            return reader_of(native.to_numpy())
        if kind.is_float() and series.implementation.is_pyarrow():
            if not native.null_count and native.num_chunks == 1:
                return reader_of(native.to_numpy())
            return lambda start, stop: native[start:stop].fill_null(np.nan).to_numpy()
        return lambda start, stop: as_floats(series[start:stop])
    from covary.data.notation import find_notations
    from covary.data.profile import Profile
    from covary.data.refusals import Places, refuse_odd_cells

    profile = Profile(series.name, None, storage_of(kind), find_notations({0: series})[0])
    parsed = profile.add(series, range(len(series)))
    refuse_odd_cells([profile], False, None, Places())
    assert parsed is not None
    return reader_of(parsed.values)


def to_matrix(frame: Any, names: Names) -> np.ndarray:
    """These columns as floats, with NaN for what is missing."""
    return Columns(frame, names).read()
