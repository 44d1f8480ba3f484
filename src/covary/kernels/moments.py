"""The fast body of ``tables.moments``: sums and products about an origin, in one pass."""

import numpy as np

from covary.kernels.compiler import ANY_ROWS, kernel_for
from covary.kernels.lanes import every, load, store, where
from covary.kernels.tiles import HEIGHT, PANEL, WIDTH, aligned, prefetch, tile

_DEPTH = 96  # rows in a panel


def sums(
    rows: np.ndarray, origin: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of ``rows - origin``: the weighted sum, the weighted sum of outer products, and the least.

    It stops at the first cell that is not finite, which then shows in the sum.
    """
    size = len(origin)
    total, products, lowest = np.empty(size), np.empty((size, size)), np.empty(size)
    roots = np.empty(0) if weights is None else np.sqrt(weights)
    _sums(rows, roots, origin, total, products, lowest)
    return total, products, lowest


@kernel_for(ANY_ROWS, "f8[::1], f8[::1], f8[::1], f8[:, ::1], f8[::1]")
def _sums(
    rows: np.ndarray,
    roots: np.ndarray,
    origin: np.ndarray,
    total: np.ndarray,
    products: np.ndarray,
    lowest: np.ndarray,
) -> None:
    size = len(origin)
    groups = -(-size // PANEL)
    width = groups * PANEL + 8  # rows that are a power of two apart would fight for the cache
    raw, panel, lower = (
        aligned(_DEPTH, width),
        aligned(_DEPTH, width),
        aligned(size + HEIGHT, width),
    )
    running = aligned(3, width)  # the origin, the sum and the least
    for j in range(size):
        running[0, j], running[2, j] = origin[j], np.inf
    down, across = rows.strides
    for start in range(0, len(rows), _DEPTH):
        block = rows[start : start + _DEPTH]
        if down >= across:
            for row in range(len(block)):
                for j in range(size):
                    raw[row, j] = block[row, j]
        else:
            for j in range(size):
                for line in range(_DEPTH // 8):
                    prefetch(np.intp(block.ctypes.data) + j * across + (_DEPTH + 8 * line) * down)
                for row in range(len(block)):
                    raw[row, j] = block[row, j]
        for first in range(0, groups * PANEL, PANEL):
            source, target, state = raw[:, first:], panel[:, first:], running[:, first:]
            center, part, least = load(state, 0), every(0), load(state, 2)
            for row in range(len(block)):
                root, value = roots[start + row] if len(roots) else 1.0, load(source, row)
                least, value = where(least > value, value, least), (value - center) * root
                part += value * root
                store(target, row, value)
            store(state, 1, load(state, 1) + part)
            store(state, 2, least)
        check = 0.0
        for j in range(size):
            check += running[1, j]
        if not np.isfinite(check):
            break
        for column in range(0, size, WIDTH):
            for row in range(column, size, HEIGHT):
                tile(lower, panel.T, panel, row, column, len(block), True)
    for i in range(size):
        total[i], lowest[i] = running[1, i], running[2, i]
        for j in range(i + 1):
            products[i, j] = products[j, i] = lower[i, j]
