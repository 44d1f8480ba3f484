"""The few operations on rows that the Kalman steps are written in, as NumPy does them.

``vectors`` has the compiled body of each. Those work on ``LANES`` columns at a time, so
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
    out[:] = 0


def swap(rows: np.ndarray, first: int, second: int) -> None:
    if first != second:
        rows[first], rows[second] = rows[second], rows[first].copy()


def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, add: bool) -> None:
    """``out = left @ right``, or ``+=``. Further columns of ``left`` are padding."""
    product = left[: len(out), : len(right)] @ right
    out[:] = out + product if add else product


def length(rows: np.ndarray, column: int) -> float:
    """The length of a column: the standard deviation of its variable."""
    return math.sqrt(rows[:, column] @ rows[:, column])


def reflect(rows: np.ndarray, column: int, unit: bool) -> float:
    """Mix the rows orthogonally until only the first has an entry in ``column``, and return that.

    If ``unit``, the first row is then divided by that entry. The reflection pivots on the largest
    entry: otherwise a vague prior's round-off drowns a sharp reading's noise. The columns before
    ``column`` must be zero, or of no further use.
    """
    entries = rows[:, column]
    squares = float(entries @ entries)
    if squares < TINY:
        entries[:] = 0
        return 0.0
    pivot, size = int(abs(entries).argmax()), math.sqrt(squares)
    signed, total = math.copysign(size, entries[pivot]), entries @ rows
    mirror = (total + signed * rows[pivot]) / (squares + signed * entries[pivot])
    rows -= entries[:, None] * mirror
    entries[:] = 0
    rows[pivot] = rows[0]
    rows[0] = total / (squares if unit else size)
    return size
