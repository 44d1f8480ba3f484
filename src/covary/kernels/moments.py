"""The fast body of a table's moments: sums and products about an origin, in one pass."""

import numpy as np

from covary.kernels.simd.compiler import ANY_ROWS, allocating, kernel_for, step
from covary.kernels.simd.vectors import PANEL, every, load, prefetch, store, where
from covary.kernels.tiles import HEIGHT, WIDTH, Floats, aligned, tile

_DEPTH = 4 * PANEL  # rows at a time
_NARROW = 24  # up to this many columns, most of a tile would be padding


def sums(rows: Floats, origin: Floats, weights: Floats | None) -> tuple[Floats, Floats, Floats]:
    """Of ``rows - origin``, the weighted sum and sum of outer products; and each column's least.

    It stops at the first cell that is not finite, which then shows in the sum.
    """
    size = len(origin)
    total, products, lowest = np.zeros(size), np.zeros((size, size)), np.full(size, np.inf)
    roots = np.empty(0) if weights is None else np.sqrt(weights)
    _sums(rows, roots, origin, total, products, lowest)
    return total, products, lowest


@step
def _fetch_next(block: Floats, column: int) -> None:
    """Ask for this column's share of the next block, which the processor would not foresee."""
    (down, across), size = block.strides, block.shape[1]
    first = np.intp(block.ctypes.data) + down * _DEPTH
    first += column * (down * _DEPTH // size if down > across else across)
    for line in range(_DEPTH // 8):
        prefetch(first + 64 * line)


@allocating
def _narrow(
    rows: Floats, roots: Floats, origin: Floats, total: Floats, products: Floats, lowest: Floats
) -> None:
    """A row to a lane."""
    size, parts = len(origin), _DEPTH // PANEL
    panel, scale = aligned(size * parts, PANEL), aligned(parts, PANEL)
    pairs, first, least = aligned(size * size, PANEL), aligned(size, PANEL), aligned(size, PANEL)
    columns, scales = panel.reshape(size, _DEPTH), scale.reshape(_DEPTH)
    for j in range(size):
        store(least, j, np.inf)
    for start in range(0, len(rows), _DEPTH):
        block = rows[start : start + _DEPTH]
        for row in range(_DEPTH if len(roots) or not start or len(block) < _DEPTH else 0):
            scales[row] = 0.0 if row >= len(block) else roots[start + row] if len(roots) else 1.0
        check = every(0)
        for j in range(size):
            for row in range(len(block)):
                columns[j, row] = block[row, j]
            for row in range(len(block), _DEPTH):
                columns[j, row] = block[0, j]
        for j in range(size):
            part, low = every(0), load(least, j)
            for p in range(parts):
                value, root = load(panel, j * parts + p), load(scale, p)
                low, value = where(low > value, value, low), (value - origin[j]) * root
                part += value * root
                store(panel, j * parts + p, value)
            store(first, j, load(first, j) + part)
            store(least, j, low)
            check += part
        for i in range(size):
            _fetch_next(block, i)
            a, b = load(panel, 4 * i), load(panel, 4 * i + 1)  # kept in registers
            c, d = load(panel, 4 * i + 2), load(panel, 4 * i + 3)
            for j in range(i + 1):
                part = (
                    load(pairs, i * size + j) + a * load(panel, 4 * j) + b * load(panel, 4 * j + 1)
                )
                part = part + c * load(panel, 4 * j + 2) + d * load(panel, 4 * j + 3)
                store(pairs, i * size + j, part)
        store(panel, 0, check)
        if not np.isfinite(panel[0].sum()):
            break
    for i in range(size):
        for lane in range(PANEL):
            total[i] += first[i, lane]
            lowest[i] = min(lowest[i], least[i, lane])
        for j in range(i + 1):
            products[i, j] = products[j, i] = pairs[i * size + j].sum()


@allocating
def _wide(
    rows: Floats, roots: Floats, origin: Floats, total: Floats, products: Floats, lowest: Floats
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
        if rows.strides[0] > rows.strides[1]:
            for row in range(len(block)):
                for j in range(size):
                    panel[row, j] = block[row, j]
        else:
            for j in range(size):
                for row in range(len(block)):
                    panel[row, j] = block[row, j]
        for column in range(0, size, PANEL):
            center, part, low = load(running, 0, column), every(0), load(running, 2, column)
            for row in range(len(block)):
                root, value = roots[start + row] if len(roots) else 1.0, load(panel, row, column)
                low, value = where(low > value, value, low), (value - center) * root
                part += value * root
                store(panel, row, value, column)
            store(running, 1, load(running, 1, column) + part, column)
            store(running, 2, low, column)
        if not np.isfinite(running[1].sum()):
            break
        for column in range(0, size, WIDTH):
            for row in range(column, size, HEIGHT):
                for j in range(row, min(row + HEIGHT, size) if column == 0 else 0):
                    _fetch_next(block, j)
                tile(lower, panel.T, panel, row, column, len(block), True, every(0, WIDTH))
    for i in range(size):
        total[i], lowest[i] = running[1, i], running[2, i]
        for j in range(i + 1):
            products[i, j] = products[j, i] = lower[i, j]


@kernel_for(ANY_ROWS, "f8[::1], f8[::1], f8[::1], f8[:, ::1], f8[::1]")
def _sums(
    rows: Floats, roots: Floats, origin: Floats, total: Floats, products: Floats, lowest: Floats
) -> None:
    if len(origin) <= _NARROW:
        _narrow(rows, roots, origin, total, products, lowest)
    else:
        _wide(rows, roots, origin, total, products, lowest)
