"""Copies, transposes and matrix products inside a kernel, at about the speed of BLAS."""

from typing import Any

import numpy as np

from covary.kernels.simd.compiler import HAS_AVX512, allocating, inlined, step
from covary.kernels.simd.vectors import (
    PANEL,
    copy_part,
    every,
    load,
    prefetch,
    store,
    transpose_part,
)

Floats = np.ndarray

HEIGHT = 4
WIDTH = 32 if HAS_AVX512 else 8  # so that a tile fills half of the registers


@inlined
def tile(
    out: Floats, left: Floats, right: Floats, a: int, j: int, depth: int, add: bool, zero: Any
) -> None:
    """``out = left[:, :depth] @ right[:depth]``, or ``+=``, for HEIGHT rows from row ``a``.

    It covers as many columns from ``j`` as the vector ``zero`` has. The four sums stay in
    registers, and do not wait on each other. At the end of ``out``, its last row is repeated.
    """
    last = len(out) - 1
    b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
    sum_a = sum_b = sum_c = sum_d = zero
    if add:
        sum_a, sum_b = load(out, a, j, zero), load(out, b, j, zero)
        sum_c, sum_d = load(out, c, j, zero), load(out, d, j, zero)
    for k in range(depth):
        row = load(right, k, j, zero)
        sum_a, sum_b = sum_a + left[a, k] * row, sum_b + left[b, k] * row
        sum_c, sum_d = sum_c + left[c, k] * row, sum_d + left[d, k] * row
    store(out, a, sum_a, j)
    store(out, b, sum_b, j)
    store(out, c, sum_c, j)
    store(out, d, sum_d, j)


@step
def multiply(out: Floats, left: Floats, panel: Floats, lower: bool) -> None:
    """``out = left @ panel``. One column stands for a diagonal."""
    for row in range(0, len(out), HEIGHT):
        multiply_rows(out, left, panel, row, lower)


@inlined
def multiply_rows(out: Floats, left: Floats, panel: Floats, row: int, lower: bool) -> None:
    """``multiply``, for HEIGHT rows from this one."""
    stop = min(row + HEIGHT, len(panel))
    if left.shape[1] == 1:
        for i in range(row, stop):
            store(out, i, left[i, 0] * load(panel, i))
    else:
        for j in range(0, PANEL, WIDTH):
            tile(out, left, panel, row, j, stop if lower else len(panel), False, every(0, WIDTH))


@inlined
def copy(out: Floats, rows: Floats) -> None:
    """Fill ``out`` from the top left corner of ``rows``. The rows of both are contiguous."""
    width = out.shape[1]
    whole = width & -8  # on some processors, a part of a vector takes far longer
    for i in range(len(out)):
        for j in range(0, whole, 8):
            store(out, i, load(rows, i, j, every(0, 8)), j)
        if whole < width:
            copy_part(out, rows, i, whole, width - whole)


@step
def transpose(out: Floats, rows: Floats) -> None:
    """``copy`` from ``rows.T``."""
    height, width = out.shape[1], len(out)
    if height * width < 32:  # most of a tile would be padding
        for i in range(height):
            for j in range(width):
                out[j, i] = rows[i, j]
        return
    for i in range(0, height, 8):
        whole = width & -8 if i + 8 <= height else 0
        for j in range(0, whole, 8):
            transpose_part(out, rows, i, j, 8, 8)
        for j in range(whole, width, 8):
            transpose_part(out, rows, i, j, height - i, width - j)


@step
def lay_out(panel: Floats, block: Floats) -> None:
    """Put each row of a block, in any layout, in a lane. Lanes left over repeat the first."""
    count, size = block.shape
    if block.strides[1] == block.itemsize and size >= 8:
        transpose(panel[:size, :count], block)
    elif block.strides[0] == block.itemsize:
        copy(panel[:size, :count], block.T)
    else:
        for j in range(size):
            for row in range(count):
                panel[j, row] = block[row, j]
    for row in range(count, panel.shape[1]):
        for j in range(size):
            panel[j, row] = block[0, j]


@inlined
def fetch_next(block: Floats, column: int, height: int) -> None:
    """Ask for this column's share of the next rows, which the processor would not foresee."""
    (down, across), size = block.strides, block.shape[1]
    ahead = max(height, 512 // size, 128 * (down <= across))  # rows: enough to hide the wait
    first = np.intp(block.ctypes.data) + down * ahead
    first += column * (down // size * height if down > across else across)
    for line in range(height // 8):
        prefetch(first + 64 * line)


@allocating
def aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros that start on a cache line, since a vector that straddles two takes twice as long."""
    spare = np.zeros(rows * columns + 8)
    start = np.intp(-np.intp(spare.ctypes.data) % 64 // 8)
    return spare[start : start + rows * columns].reshape(rows, columns)
