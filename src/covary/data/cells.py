"""One column of a pandas, Polars or Arrow table, which arrives as a Narwhals series."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

Storage = Literal["float", "integer", "decimal", "boolean", "category", "text", "time", "nested"]
NUMERIC = ("float", "integer", "decimal")


def storage_of(kind: Any) -> Storage:
    """How a Narwhals type stores its cells. Python objects of any kind count as text."""
    if kind.is_numeric():
        return "float" if kind.is_float() else "integer" if kind.is_integer() else "decimal"
    if kind.is_temporal():
        return "time"
    if kind.is_nested():
        return "nested"
    by_name: dict[str, Storage] = {
        "Boolean": "boolean",
        "Categorical": "category",
        "Enum": "category",
        "Binary": "nested",
    }
    return by_name.get(type(kind).__name__, "text")


def as_floats(cells: Any) -> np.ndarray:
    """Numbers or booleans as float64, with NaN for what is missing."""
    native = cells.to_native()
    if cells.implementation.is_pandas_like():
        return np.asarray(native.to_numpy(float, na_value=np.nan))
    if cells.implementation.is_polars():
        return np.asarray(native.cast(float).to_numpy())
    return np.asarray(native.cast("float64", safe=False).to_numpy())


def head(cells: Any, count: int) -> Any:
    """Slicing a short column would cost more than the work on it."""
    return cells if len(cells) <= count else cells.head(count)


def first_cells(cells: Any, count: int) -> list[Any]:
    """The first that are not null. Only a column that starts mostly empty is searched far."""
    found = _present(cells, count)
    is_enough = 2 * len(found) >= count or len(cells) <= count
    return found if is_enough else _present(cells, 100_000)[:count]


def _present(cells: Any, count: int) -> list[Any]:
    """Through the library itself, which is several times as quick as Narwhals."""
    native = cells.to_native()
    if cells.implementation.is_pandas_like():
        top = native.array[:count]
        return list(np.asarray(top[~top.isna()], object))
    top = native.slice(0, count)
    listed = top.to_list() if cells.implementation.is_polars() else top.to_pylist()
    return [cell for cell in listed if cell is not None]


def take(cells: Any, rows: np.ndarray) -> Any:
    """These rows of a column, which are in order, with none twice."""
    return cells if len(rows) == len(cells) else _without_views(cells)[rows]


def _without_views(cells: Any) -> Any:
    """PyArrow cannot pick rows from text that is stored as views, which is how Polars writes it."""
    is_view = cells.implementation.is_pyarrow() and str(cells.to_native().type) == "string_view"
    return cells.cast(cells.dtype) if is_view else cells


def factorize(cells: Any) -> tuple[np.ndarray, list[Any]]:
    """The index of each cell among the distinct values, or -1 for null; and those values."""
    native = cells.to_native()
    if cells.implementation.is_pandas_like():
        try:
            codes, distinct = native.array.factorize()
        except TypeError:  # it holds lists
            codes, distinct = native.map(str, na_action="ignore").factorize()
        return codes, distinct.tolist()
    if cells.implementation.is_polars():
        native = native.fill_nan(None) if native.dtype.is_float() else native
        if len(native) < 2000 or native.null_count() == len(native):  # quicker than a query
            index: dict[Any, int] = {None: -1}
            found = [index.setdefault(value, len(index) - 1) for value in native.to_list()]
            return np.array(found, np.intp), list(index)[1:]
        native = native.cast(str) if storage_of(cells.dtype) == "category" else native
        distinct = native.drop_nulls().unique(maintain_order=True)
        codes = native.replace_strict(distinct, np.arange(len(distinct)), default=-1)
        return codes.to_numpy(), distinct.to_list()
    if native.null_count == len(native):  # in a column of no type, null would be a value
        return np.full(len(native), -1), []
    encoded = native.combine_chunks().dictionary_encode()
    return encoded.indices.cast("int64").fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()


def declared_order(cells: Any) -> list[Any] | None:
    """The levels of an ordered categorical column."""
    import narwhals as nw

    if cells.dtype == nw.Enum:
        return list(cells.dtype.categories)
    ordered = cells.dtype == nw.Categorical and not cells.implementation.is_polars()
    return factorize(cells)[1] if ordered and nw.is_ordered_categorical(cells) else None


def put(cells: Any, rows: np.ndarray, values: Any) -> Any:
    """A copy of the column, in its own library and type, with these values in these rows."""
    native, library = cells.to_native(), cells.implementation.to_native_namespace()
    if cells.implementation.is_pandas_like():
        array = native.array.copy()
        array[rows] = library.array(values, dtype=native.dtype)
        return library.Series(array, native.index, native.dtype, native.name, copy=False)
    if cells.implementation.is_polars():
        return native.clone().scatter(rows, library.Series(values).cast(native.dtype))
    places = np.arange(len(native))
    places[rows] = len(native) + np.arange(len(rows))
    old = _without_views(cells).to_native()
    new = library.array(values).cast(old.type)
    return library.chunked_array([*old.chunks, new]).take(places).cast(native.type)


def put_levels(cells: Any, rows: np.ndarray, codes: np.ndarray, levels: Sequence[Any]) -> Any:
    """As ``put``, for the ``levels`` with these indices. A categorical type gains what it lacks."""
    import narwhals as nw

    native, library = cells.to_native(), cells.implementation.to_native_namespace()
    if cells.implementation.is_pandas_like() and storage_of(cells.dtype) == "category":
        own = native.cat.categories
        if lacking := [level for level in levels if level not in own]:
            own_type = own.dtype if library.api.types.is_string_dtype(own) else None
            native = native.cat.set_categories(library.Index([*own, *lacking], own_type))
    elif cells.implementation.is_polars() and cells.dtype == nw.Enum:
        native = native.cast(library.Enum([*dict.fromkeys([*native.dtype.categories, *levels])]))
    cells = cells if native is cells.to_native() else nw.from_native(native, series_only=True)
    return put(cells, rows, [levels[code] for code in codes.tolist()]) if len(rows) else native
