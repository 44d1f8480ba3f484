"""Matrix products inside a kernel, at about the speed of BLAS."""

from typing import Any

import numpy as np

from covary.kernels.simd.compiler import HAS_AVX512, allocating, inlined, step
from covary.kernels.simd.vectors import PANEL, every, load, store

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
def multiply(out: np.ndarray, left: np.ndarray, panel: np.ndarray, lower: bool) -> None:
    """``out = left @ panel``. One column stands for a diagonal."""
    if left.shape[1] == 1:
        for row in range(len(panel)):
            store(out, row, left[row, 0] * load(panel, row))
        return
    for row in range(0, len(out), HEIGHT):
        depth = min(row + HEIGHT, len(panel)) if lower else len(panel)
        for j in range(0, PANEL, WIDTH):
            tile(out, left, panel, row, j, depth, False, every(0, WIDTH))


@allocating
def aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros that start on a cache line, since a vector that straddles two takes twice as long."""
    spare = np.zeros(rows * columns + 8)
    start = np.intp(-np.intp(spare.ctypes.data) % 64 // 8)
    return spare[start : start + rows * columns].reshape(rows, columns)
