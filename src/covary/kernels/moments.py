"""The fast body of a table's moments: sums and products about an origin, in one pass."""

import numpy as np

from covary.kernels.simd.compiler import ANY_ROWS, HAS_AVX512, allocating, kernel_for
from covary.kernels.simd.vectors import PANEL, every, load, store, total, where
from covary.kernels.tiles import (
    HEIGHT,
    WIDTH,
    Floats,
    aligned,
    fetch_next,
    lay_out,
    tile,
    transpose,
)

_DEPTH = 4 * PANEL  # rows at a time
_NARROW = 48 if HAS_AVX512 else 24  # columns, up to which a row to a lane is the quicker


def accumulate(
    rows: Floats, origin: Floats, weights: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """Of ``rows - origin``, the weighted sum and sum of outer products; and each column's least.

    It stops at the first cell that is not finite, which then shows in the sum.
    """
    size = len(origin)
    sums, products, lowest = np.zeros(size), np.zeros((size, size)), np.full(size, np.inf)
    roots = np.empty(0) if weights is None else np.sqrt(weights)
    _sums(rows, roots, origin, sums, products, lowest)
    return sums, products, lowest


@allocating
def _narrow(
    rows: Floats, roots: Floats, origin: Floats, sums: Floats, products: Floats, lowest: Floats
) -> None:
    """A row to a lane."""
    size, zero = len(origin), every(0, _DEPTH)
    panel, scale, least = aligned(size, _DEPTH), aligned(1, _DEPTH), aligned(size, _DEPTH)
    for j in range(size):
        store(least, j, zero + np.inf)
    for start in range(0, len(rows), _DEPTH):
        block, check = rows[start : start + _DEPTH], 0.0
        for row in range(_DEPTH if len(roots) or not start or len(block) < _DEPTH else 0):
            scale[0, row] = 0.0 if row >= len(block) else roots[start + row] if len(roots) else 1.0
        lay_out(panel, block)
        for i in range(size):
            fetch_next(block, i, _DEPTH)
            value, low = load(panel, i, 0, zero), load(least, i, 0, zero)
            root = load(scale, 0, 0, zero)
            store(least, i, where(low > value, value, low))
            value = (value - origin[i]) * root
            store(panel, i, value)
            sums[i] += total(value * root)
            check += sums[i]
            for j in range(i + 1):
                products[i, j] += total(value * load(panel, j, 0, zero))
        if not np.isfinite(check):
            break
    for i in range(size):
        for lane in range(_DEPTH):
            lowest[i] = min(lowest[i], least[i, lane])
        for j in range(i):
            products[j, i] = products[i, j]


@allocating
def _wide(
    rows: Floats, roots: Floats, origin: Floats, sums: Floats, products: Floats, lowest: Floats
) -> None:
    """A column to a lane, and the products by tiles."""
    size = len(origin)
    width = -(-size // PANEL) * PANEL + 8  # rows a power of two apart would fight for the cache
    panel, lower = aligned(_DEPTH, width), aligned(size, width)
    running = aligned(3, width)  # the origin, the sum and the least
    for j in range(size):
        running[0, j], running[2, j] = origin[j], np.inf
    for start in range(0, len(rows), _DEPTH):
        block = rows[start : start + _DEPTH]
        if rows.strides[0] == rows.itemsize:
            transpose(panel[: len(block), :size], block.T)
        else:
            for row in range(len(block)):
                for j in range(size):
                    panel[row, j] = block[row, j]
        check = 0.0
        for column in range(0, size, PANEL):
            center, part, low = load(running, 0, column), every(0), load(running, 2, column)
            for row in range(len(block)):
                root, value = roots[start + row] if len(roots) else 1.0, load(panel, row, column)
                low, value = where(low > value, value, low), (value - center) * root
                part += value * root
                store(panel, row, value, column)
            store(running, 1, load(running, 1, column) + part, column)
            store(running, 2, low, column)
            check += total(part)
        if not np.isfinite(check):
            break
        for column in range(0, size, WIDTH):
            for row in range(column, size, HEIGHT):
                for j in range(row, min(row + HEIGHT, size) if column == 0 else 0):
                    fetch_next(block, j, _DEPTH)
                tile(lower, panel.T, panel, row, column, len(block), True, every(0, WIDTH))
    for i in range(size):
        sums[i], lowest[i] = running[1, i], running[2, i]
        for j in range(i + 1):
            products[i, j] = products[j, i] = lower[i, j]


@kernel_for(ANY_ROWS, "f8[::1], f8[::1], f8[::1], f8[:, ::1], f8[::1]")
def _sums(
    rows: Floats, roots: Floats, origin: Floats, sums: Floats, products: Floats, lowest: Floats
) -> None:
    if len(origin) <= _NARROW:
        _narrow(rows, roots, origin, sums, products, lowest)
    else:
        _wide(rows, roots, origin, sums, products, lowest)
