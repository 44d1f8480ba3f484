"""pandas, Polars and Arrow tables as blocks of numbers, and back."""

from covary.data.frames.reading import (
    Columns,
    OpenFrame,
    column_names,
    from_cells,
    index_columns,
    is_frame,
    match,
    match_labels,
    reader_of,
    to_matrix,
    wrap,
)
from covary.data.frames.writing import Sheet, refuse_taken, with_columns

__all__ = [
    "Columns",
    "OpenFrame",
    "Sheet",
    "column_names",
    "from_cells",
    "index_columns",
    "is_frame",
    "match",
    "match_labels",
    "reader_of",
    "refuse_taken",
    "to_matrix",
    "with_columns",
    "wrap",
]
