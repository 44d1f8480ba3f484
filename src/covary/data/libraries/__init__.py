"""pandas, Polars and Arrow behind one interface. A library is imported once a table of it comes.

Narwhals would cost more for each column than a small table's whole fit does.
"""

from importlib import import_module
from typing import Any

from covary.data.libraries.base import OpenColumn, OpenFrame
from covary.errors import CovaryError

_MODULES = {"pandas": "pandas", "polars": "polars", "pyarrow": "arrow"}


def frame_of(table: Any) -> OpenFrame:
    """A pandas or Polars DataFrame, or an Arrow Table."""
    if isinstance(table, OpenFrame):
        return table
    return _library(table, "DataFrame", "Table").FRAME(table)  # type: ignore[no-any-return]


def cells_of(column: Any) -> OpenColumn:
    """A pandas or Polars Series, or an Arrow ChunkedArray."""
    return _library(column, "Series", "ChunkedArray").FRAME.column_class(column)  # type: ignore[no-any-return]


def _library(value: Any, *classes: str) -> Any:
    for kind in type(value).__mro__:
        if kind.__name__ in classes and (name := _MODULES.get(kind.__module__.partition(".")[0])):
            return import_module(f"{__name__}.{name}")
    raise CovaryError(
        f"The table is a {type(value).__name__}. Make it a pandas or Polars DataFrame, or an "
        "Arrow Table."
    )
