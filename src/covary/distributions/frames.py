"""pandas, Polars and Arrow tables as matrices, and back."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from covary.distributions.names import Names, as_names, is_unnamed, listing, unknown
from covary.errors import CovaryError


def is_frame(value: Any) -> bool:
    """Whether this is a table with named columns."""
    return hasattr(type(value), "columns")


def column_names(frame: Any) -> tuple[Hashable, ...]:
    return as_names(
        getattr(type(frame), "column_names", None) and frame.column_names or frame.columns,
        "the table's columns",
    )


def match(frame: Any, names: Names) -> Names:
    """The frame's column for each of ``names``: by name, or by position if either side has none."""
    columns = column_names(frame)
    if not (lacking := [name for name in names if name not in set(columns)]):
        return names
    if len(columns) == len(names) and (is_unnamed(names) or is_unnamed(columns)):
        return columns
    raise CovaryError(
        f"The table lacks {listing(lacking)}. {unknown(lacking[0], columns, 'column')}"
    )


def to_matrix(frame: Any, names: Names) -> np.ndarray:
    """These columns as floats, with NaN for what is missing."""
    import narwhals as nw

    table = nw.from_native(frame, eager_only=True)
    for name in names:
        if not table.schema[name].is_numeric():
            raise CovaryError(f"Column {name!r} holds {table.schema[name]}, not numbers.")
    return np.column_stack([table.get_column(name).cast(nw.Float64).to_numpy() for name in names])


def with_columns(frame: Any, columns: Mapping[Any, np.ndarray]) -> Any:
    """A table of the same kind, with these columns replaced or added."""
    import narwhals as nw

    table = nw.from_native(frame, eager_only=True)
    new = (
        nw.new_series(name, values, backend=table.implementation)
        for name, values in columns.items()
    )
    return table.with_columns(*new).to_native()
