"""Flat sources in the Kalman steps. They come first among the rows, and soon are used up.

A flat source has no scale, so it is eliminated where a normal one is reflected. Whether it touches
a variable is a matter of yes or no, so an entry that cancels to round-off is made exactly zero.
"""

import numpy as np

from covary.algebra import arrays, tolerances
from covary.kernels.kalman.rows import length, swap

CUT = tolerances.cancellation(arrays.DOUBLE)


def prune(product: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Zero the entries of ``product = left @ right`` that are only round-off."""
    for i in range(len(product)):
        for j in range(product.shape[1]):
            if product[i, j] != 0:
                terms = 0.0
                for k in range(len(right)):
                    terms += abs(left[i, k] * right[k, j])
                if abs(product[i, j]) <= CUT * terms:
                    product[i, j] = 0


def largest(rows: np.ndarray, column: int) -> int:
    """The row with the largest entry in this column."""
    best = 0
    for i in range(len(rows)):
        if abs(rows[i, column]) > abs(rows[best, column]):
            best = i
    return best


def eliminate(rows: np.ndarray, flat: int, column: int) -> None:
    """Subtract multiples of the first row from the others, so that it alone touches ``column``."""
    for i in range(1, len(rows)):
        multiple = rows[i, column] / rows[0, column]
        if multiple != 0:
            for j in range(rows.shape[1]):
                rest = rows[i, j] - multiple * rows[0, j]
                cancelled = i < flat and abs(rest) <= CUT * abs(rows[i, j])
                rows[i, j] = 0.0 if cancelled or j == column else rest


def separate(rows: np.ndarray, flat: int, size: int) -> int:
    """Give each flat row a variable of its own, out of the first ``size``, and count them.

    The normal rows then need no more than the other variables. Flat rows that turn out to touch
    nothing go to the very end.
    """
    kept, end = 0, len(rows)
    while kept < flat:
        column = _most_touched(rows, kept, flat, size)
        if column >= 0:
            eliminate(rows[kept:], flat - kept, column)
            kept += 1
        else:
            flat, end = flat - 1, end - 1
            swap(rows, kept, flat)
            swap(rows, flat, end)
    return kept


def _most_touched(rows: np.ndarray, row: int, flat: int, size: int) -> int:
    """The row's largest entry in standard deviations, which disturbs the others least; or -1."""
    best, best_entry, best_sd = -1, 0.0, 1.0
    for j in range(size):
        entry = abs(rows[row, j])
        if entry > 0:
            sd = length(rows[flat:], j)
            if best < 0 or (
                entry * best_sd > best_entry * sd if sd + best_sd else entry > best_entry
            ):
                best, best_entry, best_sd = j, entry, sd
    return best
