"""The compiled bodies of ``rows``, written with vectors.

A state has too few variables for a loop over them to be vectorised well, and for a call to BLAS
to pay. No bound is checked, and the entries of a row must be adjacent in memory.
"""

import math
from typing import Any

import numpy as np

from covary.kernels.kalman.rows import LANES, TINY
from covary.kernels.simd.compiler import inlined
from covary.kernels.simd.vectors import every, load, store, with_one
from covary.kernels.tiles import HEIGHT, WIDTH, tile
from covary.kernels.tiles import copy as copy
from covary.kernels.tiles import transpose as transpose

WIDE = 2 * LANES


def clear(out: np.ndarray) -> None:
    for j in range(0, out.shape[1], LANES):
        for i in range(len(out)):
            store(out, i, every(0, LANES), j)


def swap(rows: np.ndarray, first: int, second: int) -> None:
    if first != second:
        for j in range(0, rows.shape[1], LANES):
            held = load(rows, first, j, every(0, LANES))
            store(rows, first, load(rows, second, j, held), j)
            store(rows, second, held, j)


def scale(out: np.ndarray, rows: np.ndarray, factor: float) -> None:
    for j in range(0, out.shape[1], LANES):
        for i in range(len(out)):
            store(out, i, factor * load(rows, i, j, every(0, LANES)), j)


def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, add: bool) -> None:
    zero = every(0, LANES)
    if len(out) == 1:
        for j in range(0, out.shape[1], LANES):
            total = load(out, 0, j, zero) if add else zero
            for k in range(len(right)):
                total += left[0, k] * load(right, k, j, zero)
            store(out, 0, total, j)
        return
    if add and len(right) == 1:
        for j in range(0, out.shape[1], LANES):
            row = load(right, 0, j, zero)
            for i in range(len(out)):
                store(out, i, load(out, i, j, zero) + left[i, 0] * row, j)
        return
    odd = out.shape[1] & LANES
    for i in range(0, len(out) if odd else 0, HEIGHT):
        tile(out, left, right, i, 0, len(right), add, zero)
    for j in range(odd, out.shape[1], WIDE):
        for i in range(0, len(out), HEIGHT):
            tile(out, left, right, i, j, len(right), add, every(0, WIDE))


def length(rows: np.ndarray, column: int) -> float:
    squares = 0.0
    for i in range(len(rows)):
        squares += rows[i, column] ** 2
    return math.sqrt(squares)


def length_along(rows: np.ndarray, first: int, second: int, weights: complex) -> float:
    squares = 0.0
    for i in range(len(rows)):
        squares += (rows[i, first] * weights.real + rows[i, second] * weights.imag) ** 2
    return math.sqrt(squares)


def reflect(rows: np.ndarray, column: int, unit: bool) -> float:
    height = len(rows)
    while height and rows[height - 1, column] == 0:  # a triangle's rows join one by one
        height -= 1
    if height == 1 and not unit and rows[0, column] > math.sqrt(TINY):
        return rows[0, column]  # type: ignore[no-any-return]
    squares, largest, pivot = 0.0, 0.0, 0
    for i in range(height):
        square = rows[i, column] ** 2
        squares += square
        pivot = i if square > largest else pivot
        largest = square if square > largest else largest
    if squares < TINY:
        for i in range(height):
            rows[i, column] = 0
        return 0.0
    size, entry = math.sqrt(squares), rows[pivot, column]
    signed = math.copysign(size, entry)
    weights = signed, 1 / (squares + signed * entry), 1 / (squares if unit else size)
    # From right to left, because the strip that holds the column must change last.
    first, j = column & -LANES, rows.shape[1]
    while WIDTH > WIDE and j >= first + WIDTH:
        j -= WIDTH
        _reflect_strip(rows, height, column, pivot, weights, j, every(0, WIDTH))
    while j >= first + WIDE:
        j -= WIDE
        _reflect_strip(rows, height, column, pivot, weights, j, every(0, WIDE))
    if j > first:
        _reflect_strip(rows, height, column, pivot, weights, first, every(0, LANES))
    return size


@inlined
def _reflect_strip(
    rows: np.ndarray, height: int, column: int, pivot: int, weights: Any, j: int, zero: Any
) -> None:
    signed, mirror_scale, first_scale = weights
    total = other = zero  # two sums, so that neither waits for the other
    if height & 1:
        other = rows[0, column] * load(rows, 0, j, zero)
    for i in range(height & 1, height, 2):
        total += rows[i, column] * load(rows, i, j, zero)
        other += rows[i + 1, column] * load(rows, i + 1, j, zero)
    total += other
    mirror = mirror_scale * (total + signed * load(rows, pivot, j, zero))
    mirror = with_one(mirror, column - j)  # exactly, so that the column becomes exactly zero
    for i in range(height):
        store(rows, i, load(rows, i, j, zero) - rows[i, column] * mirror, j)
    store(rows, pivot, load(rows, 0, j, zero), j)
    store(rows, 0, first_scale * total, j)
