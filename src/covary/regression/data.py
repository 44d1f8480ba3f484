"""The inputs of a regression, checked and turned into arrays."""

from typing import Any

import numpy as np

from covary.algebra import arrays, backend, conversion
from covary.algebra.backend import Array, known_any, known_finite, namespace
from covary.algebra.factorize import check_size
from covary.data import frames, labelled
from covary.errors import CovaryError
from covary.names import Names, locate


def read_data(
    x: Any, y: Any, columns: Names | None = None, like: Array | None = None, holes: bool = False
) -> tuple[Array, Array, Names]:
    """Rows ``(..., n, p)``, their ``y`` and their columns. ``y`` may name a column of a frame."""
    if isinstance(y, str) and isinstance(x, dict):
        x = dict(x)
        y = x.pop(list(x)[locate(tuple(x), y, "column")[0]])
    elif isinstance(y, str) and frames.is_frame(x):
        names = frames.column_names(x)
        target = names[locate(names, y, "column")[0]]
        columns = columns or tuple(name for name in names if name != target)
        y = frames.to_matrix(x, [target])[:, 0]
    if like is None and backend.is_differentiable(first := conversion.first_array([x, y])):
        like = conversion.as_floats(first, "X")
    given, (x, columns) = x, read_inputs(x, columns, like, holes)
    y = aligned(given, y, x)
    y = y[None] if y.ndim == 0 else y
    if y.shape[-1] != x.shape[-2]:
        raise CovaryError(
            f"X has shape {tuple(x.shape)} and y has shape {tuple(y.shape)}, but y needs one value "
            f"for each of the {x.shape[-2]} rows."
        )
    labelled.batch_shape({"X": x.shape[:-2], "y": y.shape[:-1]})
    if known_any(infinite := namespace(y).isinf(y)):
        row = arrays.first_true(infinite)[-1]
        raise CovaryError(f"y is infinite in row {row}. Use NaN for what was not observed.")
    return x, y, columns


def aligned(x: Any, y: Any, like: Array | None) -> Array:
    """``y`` as numbers, in the order of the rows of ``x`` if both have an index."""
    if labelled.is_series(y):
        if hasattr(x, "iloc") and len(x) == len(y):  # other lengths have their own refusal
            y = labelled.in_row_order(y, x, "y", "that of X")
        y = y.to_numpy(na_value=float("nan"))
    return conversion.as_floats(y, "y", like)


def read_inputs(
    x: Any, columns: Names | None, like: Array | None, holes: bool = False
) -> tuple[Array, Names]:
    """Rows ``(..., n, p)`` and their columns. A vector is one column, or one row of several."""
    if columns is not None and (len(columns) > 1 or frames.is_frame(x) or isinstance(x, dict)):
        x = labelled.points(x, columns, like, "X")
        x = x[None, :] if x.ndim == 1 else x
    else:
        name = x.name if labelled.is_series(x) else None
        labels, x = labelled.read(x.to_numpy() if labelled.is_series(x) else x, "X", like)
        if x.ndim < 2:
            x = namespace(x).reshape(x, (-1, 1) if labels is None else (1, -1))
        columns = columns or labels or (range(x.shape[-1]) if name is None else (name,))
        labelled.check_shape(x, (len(columns),), "X")
    if not holes:
        refuse_holes(x, columns)
    return x, columns


def refuse_holes(x: Array, columns: Names) -> None:
    if not known_finite(x) and known_any(bad := ~namespace(x).isfinite(x)):
        *_, row, column = arrays.first_true(bad)
        raise CovaryError(
            f"X has NaN or an infinity in row {row}, column {columns[column]!r}. Give it a number, "
            "or drop that row."
        )


def row_names(x: Any) -> Names | None:
    """A pandas index that labels rows in any other way than by counting them."""
    if not hasattr(x, "iloc") or not x.index.is_unique:
        return None
    return None if np.array_equal(x.index, np.arange(len(x))) else tuple(x.index.tolist())


def read_sd(value: Any, what: str, like: Array) -> Array:
    """One standard deviation, as an array beside ``like``."""
    sd = conversion.as_floats(value, what, like)
    if sd.ndim > like.ndim - 2:
        raise CovaryError(f"{what} must be one number, but it has shape {tuple(sd.shape)}.")
    return check_size(arrays.cast(sd, like), what)
