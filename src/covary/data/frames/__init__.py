"""Matrices and frames as blocks of numbers, and back."""

from covary.data.frames.reading import (
    Columns,
    column_names,
    from_cells,
    is_frame,
    match,
    match_labels,
    to_matrix,
    wrap,
)
from covary.data.frames.writing import Sheet, refuse_taken, with_columns

__all__ = [
    "Columns",
    "Sheet",
    "column_names",
    "from_cells",
    "is_frame",
    "match",
    "match_labels",
    "refuse_taken",
    "to_matrix",
    "with_columns",
    "wrap",
]
