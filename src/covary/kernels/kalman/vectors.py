"""The compiled bodies of ``rows``, spelled out in vector instructions.

A state has too few variables for a loop over them to be vectorised well, and for a call to BLAS
to pay. No bound is checked, and the entries of a row must be adjacent in memory.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from covary.kernels.kalman.rows import LANES, TINY
from covary.kernels.kalman.views import VIEW, address, share

inlined = partial(share, inline=True)


class Vector(types.Type):  # type: ignore[misc]
    """Adjacent entries of a row, held in registers."""

    def __init__(self, width: int) -> None:
        self.width, self.llvm = width, ir.VectorType(ir.DoubleType(), width)
        super().__init__(f"Vector({width})")


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
_NARROW, _WIDE = Vector(LANES), Vector(2 * LANES)


def _instruction(result: Any, parameters: tuple[Any, ...], emit: Any) -> Any:
    """An intrinsic that calls ``emit(builder, *arguments)``. A leading view, row and column
    arrive as one address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if parameters and parameters[0] == VIEW:
            arguments = (address(builder, *arguments[:3]), *arguments[3:])
        return emit(builder, *arguments)

    return result(*parameters), generate


def _spread(builder: Any, value: Any, width: int) -> Any:
    zero = ir.Constant(ir.VectorType(value.type, width), None)
    first = builder.insert_element(zero, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, zero, ir.VectorType(ir.IntType(32), width)(None))


def _compare_lanes(builder: Any, how: str, number: Any, width: int) -> Any:
    lanes = ir.VectorType(number.type, width)(list(range(width)))
    return builder.icmp_signed(how, lanes, _spread(builder, number, width))


@intrinsic  # type: ignore[untyped-decorator]
def _narrow(typing: Any) -> Any:
    return _instruction(_NARROW, (), lambda builder: _NARROW.llvm(None))


@intrinsic  # type: ignore[untyped-decorator]
def _wide(typing: Any) -> Any:
    return _instruction(_WIDE, (), lambda builder: _WIDE.llvm(None))


@intrinsic  # type: ignore[untyped-decorator]
def _load(typing: Any, rows: Any, row: Any, column: Any, like: Any) -> Any:
    def emit(builder: Any, at: Any, _: Any) -> Any:
        return builder.load(builder.bitcast(at, like.llvm.as_pointer()), align=8)

    return _instruction(like, (rows, types.intp, types.intp, like), emit)


@intrinsic  # type: ignore[untyped-decorator]
def _store(typing: Any, rows: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(builder: Any, at: Any, value: Any) -> None:
        builder.store(value, builder.bitcast(at, vector.llvm.as_pointer()), align=8)

    return _instruction(types.void, (rows, types.intp, types.intp, vector), emit)


def _masked(builder: Any, action: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.masked.{action}.v{LANES}f64.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic  # type: ignore[untyped-decorator]
def _load_first(typing: Any, rows: Any, row: Any, column: Any, count: Any) -> Any:
    def emit(builder: Any, at: Any, count: Any) -> Any:
        mask, zero = _compare_lanes(builder, "<", count, LANES), _NARROW.llvm(None)
        return _masked(builder, "load", zero.type, [at, ir.IntType(32)(8), mask, zero])

    return _instruction(_NARROW, (rows, types.intp, types.intp, types.intp), emit)


@intrinsic  # type: ignore[untyped-decorator]
def _store_first(typing: Any, rows: Any, row: Any, column: Any, vector: Any, count: Any) -> Any:
    def emit(builder: Any, at: Any, value: Any, count: Any) -> None:
        mask = _compare_lanes(builder, "<", count, LANES)
        _masked(builder, "store", ir.VoidType(), [value, at, ir.IntType(32)(8), mask])

    return _instruction(types.void, (rows, types.intp, types.intp, vector, types.intp), emit)


@intrinsic  # type: ignore[untyped-decorator]
def _add(typing: Any, total: Any, multiple: Any, vector: Any) -> Any:
    """``total + multiple * vector``."""

    def emit(builder: Any, base: Any, scalar: Any, value: Any) -> Any:
        product = builder.fmul(_spread(builder, scalar, vector.width), value, flags=["contract"])
        return builder.fadd(base, product, flags=["contract"])

    return _instruction(vector, (vector, types.float64, vector), emit)


@intrinsic  # type: ignore[untyped-decorator]
def _with_one(typing: Any, vector: Any, lane: Any) -> Any:
    """The vector with a one in this lane, if it has such a lane."""

    def emit(builder: Any, value: Any, index: Any) -> Any:
        chosen = _compare_lanes(builder, "==", index, vector.width)
        return builder.select(chosen, vector.llvm([1.0] * vector.width), value)

    return _instruction(vector, (vector, types.intp), emit)


def copy(out: np.ndarray, rows: np.ndarray) -> None:
    width = out.shape[1]
    whole = width & -LANES
    for i in range(len(out)):
        for j in range(0, whole, LANES):
            _store(out, i, j, _load(rows, i, j, _narrow()))
        if whole < width:
            _store_first(out, i, whole, _load_first(rows, i, whole, width - whole), width - whole)


def transpose(out: np.ndarray, rows: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = rows[j, i]


def clear(out: np.ndarray) -> None:
    for j in range(0, out.shape[1], LANES):
        for i in range(len(out)):
            _store(out, i, j, _narrow())


def swap(rows: np.ndarray, first: int, second: int) -> None:
    if first != second:
        for j in range(0, rows.shape[1], LANES):
            held = _load(rows, first, j, _narrow())
            _store(rows, first, j, _load(rows, second, j, held))
            _store(rows, second, j, held)


def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, add: bool) -> None:
    if len(out) == 1:
        for j in range(0, out.shape[1], LANES):
            total = _load(out, 0, j, _narrow()) if add else _narrow()
            for k in range(len(right)):
                total = _add(total, left[0, k], _load(right, k, j, total))
            _store(out, 0, j, total)
        return
    odd = out.shape[1] & LANES
    if odd:
        _multiply_strip(out, left, right, add, 0, _narrow())
    for j in range(odd, out.shape[1], 2 * LANES):
        _multiply_strip(out, left, right, add, j, _wide())


@inlined
def _multiply_strip(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, add: bool, j: int, zero: Any
) -> None:
    """Four rows at a time, for sums that do not wait on each other. The last row may repeat."""
    last = len(out) - 1
    for a in range(0, len(out), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        sum_a = sum_b = sum_c = sum_d = zero
        if add:
            sum_a, sum_b = _load(out, a, j, zero), _load(out, b, j, zero)
            sum_c, sum_d = _load(out, c, j, zero), _load(out, d, j, zero)
        for k in range(len(right)):
            row = _load(right, k, j, zero)
            sum_a, sum_b = _add(sum_a, left[a, k], row), _add(sum_b, left[b, k], row)
            sum_c, sum_d = _add(sum_c, left[c, k], row), _add(sum_d, left[d, k], row)
        _store(out, a, j, sum_a)
        _store(out, b, j, sum_b)
        _store(out, c, j, sum_c)
        _store(out, d, j, sum_d)


def length(rows: np.ndarray, column: int) -> float:
    squares = 0.0
    for i in range(len(rows)):
        squares += rows[i, column] ** 2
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
    while j >= first + 2 * LANES:
        j -= 2 * LANES
        _reflect_strip(rows, height, column, pivot, weights, j, _wide())
    if j > first:
        _reflect_strip(rows, height, column, pivot, weights, first, _narrow())
    return size


@inlined
def _reflect_strip(
    rows: np.ndarray, height: int, column: int, pivot: int, weights: Any, j: int, zero: Any
) -> None:
    signed, mirror_scale, first_scale = weights
    total = other = zero  # two sums, so that neither waits for the other
    if height & 1:
        other = _add(zero, rows[0, column], _load(rows, 0, j, zero))
    for i in range(height & 1, height, 2):
        total = _add(total, rows[i, column], _load(rows, i, j, zero))
        other = _add(other, rows[i + 1, column], _load(rows, i + 1, j, zero))
    total = _add(total, 1.0, other)
    mirror = _add(zero, mirror_scale, _add(total, signed, _load(rows, pivot, j, zero)))
    mirror = _with_one(mirror, column - j)  # exactly, so that the column becomes exactly zero
    for i in range(height):
        _store(rows, i, j, _add(_load(rows, i, j, zero), -rows[i, column], mirror))
    _store(rows, pivot, j, _load(rows, 0, j, zero))
    _store(rows, 0, j, _add(zero, first_scale, total))
