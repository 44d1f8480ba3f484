"""The few operations on rows that the Kalman steps are written in, as NumPy does them.

``vector_rows`` has the compiled body of each. Those work on ``LANES`` columns at a time, so
arrays are padded with zeros to a multiple of that, and only the copies take any width.
"""

import math

import numpy as np

LANES = 8
TINY = 1e-300  # a smaller sum of squares is zero, since its reciprocal might overflow


def copy(out: np.ndarray, rows: np.ndarray) -> None:
    """Fill ``out`` from the top left corner of ``rows``."""
    out[:] = rows[: out.shape[0], : out.shape[1]]


def transpose(out: np.ndarray, rows: np.ndarray) -> None:
    copy(out, rows.T)


def clear(out: np.ndarray) -> None:
    out.fill(0)


def swap(rows: np.ndarray, first: int, second: int) -> None:
    if first != second:
        rows[first], rows[second] = rows[second], rows[first].copy()


def scale(out: np.ndarray, rows: np.ndarray, factor: float) -> None:
    """``copy``, times a factor."""
    np.multiply(rows[: out.shape[0], : out.shape[1]], factor, out)


def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, add: bool) -> None:
    """``out = left @ right``, or ``+=``. Further columns of ``left`` are padding."""
    product = left[: len(out), : len(right)].dot(right)
    if add:
        out += product
    else:
        out[...] = product


def length(rows: np.ndarray, column: int) -> float:
    """The length of a column: the standard deviation of its variable."""
    return math.hypot(*rows[:, column].tolist())


def length_along(rows: np.ndarray, first: int, second: int, weights: complex) -> float:
    """The length of a weighted sum of two columns."""
    return math.hypot(*(rows[:, first] * weights.real + rows[:, second] * weights.imag).tolist())


def reflect(rows: np.ndarray, column: int, unit: bool) -> float:
    """Mix the rows orthogonally until only the first has an entry in ``column``, and return that.

    If ``unit``, the first row is then divided by that entry. The reflection pivots on the largest
    entry: otherwise a vague prior's round-off drowns a sharp reading's noise. The columns before
    ``column`` must be zero, or of no further use.
    """
    entries = rows[:, column]
    total = entries.dot(rows)
    if (squares := total.item(column)) < TINY:
        entries.fill(0)
        return 0.0
    pivot, size = abs(entries).argmax(), math.sqrt(squares)
    entry = entries.item(pivot)
    signed = math.copysign(size, entry)
    mirror = (total + signed * rows[pivot]) / (squares + signed * entry)
    mirror[column] = 1  # exactly, so that the column becomes exactly zero
    rows -= entries[:, None].dot(mirror[None])
    rows[pivot] = rows[0]
    rows[0] = total / (squares if unit else size)
    return size
