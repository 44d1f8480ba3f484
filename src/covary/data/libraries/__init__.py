"""pandas, Polars and Arrow behind one interface. A library is imported once a table of it comes.

Narwhals would cost more for each column than a small table's whole fit does.
"""

from functools import cache
from importlib import import_module
from typing import Any

from covary.data.libraries.base import OpenColumn, OpenFrame
from covary.errors import CovaryError

_LIBRARIES = {"pandas": "Pandas", "polars": "Polars", "pyarrow": "Arrow"}
_ROLES = {"DataFrame": "Frame", "Table": "Frame", "Series": "Column", "ChunkedArray": "Column"}


def frame_of(table: Any) -> OpenFrame:
    """A pandas or Polars DataFrame, or an Arrow Table."""
    return table if isinstance(table, OpenFrame) else _class_for(table.__class__)(table)


def cells_of(column: Any) -> OpenColumn:
    """A pandas or Polars Series, or an Arrow ChunkedArray."""
    return _class_for(column.__class__)(column)  # type: ignore[no-any-return]


@cache
def _class_for(kind: Any) -> Any:
    for base in kind.__mro__:
        library = _LIBRARIES.get(base.__module__.partition(".")[0])
        if library and base.__name__ in _ROLES:
            module = import_module(f"{__name__}.{library.lower()}")
            return getattr(module, library + _ROLES[base.__name__])
    raise CovaryError(
        f"The table is a {kind.__name__}. Make it a pandas or Polars DataFrame, or an Arrow Table."
    )
