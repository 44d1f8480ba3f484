"""Adjacent entries of a row, as one value that a kernel keeps in vector registers.

Vectors have arithmetic, and the comparisons ``>`` and ``==``, which give one or zero. A plain
number stands in every lane. No bound is checked, and the entries of a row must be contiguous.

Small factorizations vectorize poorly within a row and perfectly across rows. So by default a vector
has a lane for each of ``PANEL`` rows, and code that is written with such vectors reads like scalar
code. LLVM lowers any width for whatever processor it finds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from covary.kernels.simd.matrices import address

PANEL = 32
_FUSED = ["contract"]
_I32 = ir.IntType(32)

instruction: Callable[[Any], Any] = intrinsic(prefer_literal=True)


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of a vector of this many float64."""

    def __init__(self, width: int) -> None:
        self.width, self.llvm = width, ir.VectorType(ir.DoubleType(), width)
        super().__init__(f"Vector({width})")


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _vector_among(*kinds: Any) -> Vector:
    return next((kind for kind in kinds if isinstance(kind, Vector)), Vector(PANEL))


def _repeat(builder: Any, number: Any, width: int) -> Any:
    zero = ir.VectorType(number.type, width)(None)
    first = builder.insert_element(zero, number, _I32(0))
    return builder.shuffle_vector(first, zero, ir.VectorType(_I32, width)(None))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if kind == vector:
        return value
    return _repeat(builder, context.cast(builder, value, kind, types.float64), vector.width)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """The code generator that calls ``emit(builder, *operands)`` with every operand a vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs, vector = zip(values, signature.args, strict=True), signature.return_type
        return emit(builder, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    return generate


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _compare_lanes(builder: Any, how: str, number: Any, width: int) -> Any:
    lanes = ir.VectorType(number.type, width)(list(range(width)))
    return builder.icmp_signed(how, lanes, _repeat(builder, number, width))


@instruction
def every(typing: Any, number: Any, width: Any = PANEL) -> Any:
    """The number in every lane. ``width`` must be a constant."""
    vector = Vector(getattr(width, "literal_value", width))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeat(builder, values[0], vector.width)

    return vector(types.float64, types.literal(vector.width)), generate


@instruction
def load(typing: Any, matrix: Any, row: Any, column: Any = 0, like: Any = None) -> Any:
    """``matrix[row, column:]``, as wide as the vector ``like`` if that is given."""
    vector = _vector_among(like)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = address(context, builder, matrix, *values[:3])
        return builder.load(builder.bitcast(first, vector.llvm.as_pointer()), align=8)

    return vector(matrix, types.intp, types.intp, like or types.none), generate


@instruction
def store(typing: Any, matrix: Any, row: Any, value: Any, column: Any = 0) -> Any:
    """``matrix[row, column:] = value``."""
    vector = _vector_among(value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = address(context, builder, matrix, values[0], values[1], values[3])
        lanes = _as_vector(context, builder, values[2], value, vector)
        builder.store(lanes, builder.bitcast(first, vector.llvm.as_pointer()), align=8)

    return types.void(matrix, types.intp, value, types.intp), generate


def _load_part(builder: Any, source: Any, count: Any) -> Any:
    mask, zero = _compare_lanes(builder, "<", count, 8), Vector(8).llvm(None)
    return _call(builder, "llvm.masked.load.v8f64.p0", zero.type, source, _I32(8), mask, zero)


def _store_part(builder: Any, lanes: Any, target: Any, count: Any) -> None:
    mask = _compare_lanes(builder, "<", count, 8)
    _call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), lanes, target, _I32(8), mask)


@instruction
def copy_part(typing: Any, out: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """Copy ``matrix[row, column : column + count]``, at most 8 entries, and touch no others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = address(context, builder, out, values[0], *values[2:4])
        source = address(context, builder, matrix, values[1], *values[2:4])
        _store_part(builder, _load_part(builder, source, values[4]), target, values[4])

    return types.void(out, matrix, types.intp, types.intp, types.intp), generate


@instruction
def transpose_part(
    typing: Any, out: Any, matrix: Any, row: Any, column: Any, height: Any, width: Any
) -> Any:
    """Transpose ``matrix[row : row + height, column : column + width]``, at most 8 x 8 of it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def lines(kind: Any, value: Any, first: Any, start: Any, count: Any) -> list[Any]:
            """The addresses of eight rows. Beyond the ``count``, the first is repeated."""
            steps = (
                builder.select(builder.icmp_signed("<", i, count), i, i.type(0))
                for i in map(first.type, range(8))
            )
            return [
                address(context, builder, kind, value, builder.add(first, i), start) for i in steps
            ]

        sources = lines(matrix, values[1], values[2], values[3], values[4])
        targets = lines(out, values[0], values[3], values[2], values[5])
        rows = [_load_part(builder, source, values[5]) for source in sources]
        for gap in (1, 2, 4):  # swap the corners of ever larger squares
            first = [j + 8 - gap if j & gap else j for j in range(8)]
            masks = [ir.VectorType(_I32, 8)([j + shift for j in first]) for shift in (0, gap)]
            rows = [
                builder.shuffle_vector(rows[i & ~gap], rows[i | gap], masks[bool(i & gap)])
                for i in range(8)
            ]
        for lanes, target in reversed(list(zip(rows, targets, strict=True))):  # the first row last
            _store_part(builder, lanes, target, values[4])

    return types.void(out, matrix, *[types.intp] * 4), generate


@instruction
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, half = values[0], vector.width
        while half := half // 2:  # in pairs, so that no sum waits for a long chain of others
            masks = (ir.VectorType(_I32, half)(list(range(i, i + half))) for i in (0, half))
            halves = (builder.shuffle_vector(lanes, lanes, mask) for mask in masks)
            lanes = builder.fadd(*halves, flags=_FUSED)
        return builder.extract_element(lanes, _I32(0))

    return types.float64(vector), generate


@instruction
def with_one(typing: Any, vector: Any, lane: Any) -> Any:
    """The vector with a one in this lane, if it has such a lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = _compare_lanes(builder, "==", values[1], vector.width)
        return builder.select(chosen, vector.llvm([1.0] * vector.width), values[0])

    return vector(vector, types.intp), generate


@instruction
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def emit(builder: Any, mask: Any, chosen: Any, other: Any) -> Any:
        return builder.select(builder.fcmp_ordered("!=", mask, mask.type(None)), chosen, other)

    return mask(mask, chosen, other), _lanewise(emit)


@instruction
def prefetch(typing: Any, place: Any) -> Any:
    """Ask for the cache line at this address. It is only a hint, so any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1))

    return types.void(types.intp), generate


@instruction
def log(typing: Any, vector: Any) -> Any:
    """The logarithm of positive, normal numbers. LLVM's own would call libm for each lane."""

    def emit(builder: Any, x: Any) -> Any:
        def constant(number: float) -> Any:
            return x.type([number] * vector.width)

        # x = 2^e m with m near one, and log m = 2 artanh((m - 1) / (m + 1)), whose series is short.
        words = ir.VectorType(ir.IntType(64), vector.width)
        bits, digits = builder.bitcast(x, words), words([52] * vector.width)
        lowest = builder.bitcast(constant(0.5**0.5), words)
        exponent = builder.ashr(builder.sub(bits, lowest), digits)
        m = builder.bitcast(builder.sub(bits, builder.shl(exponent, digits)), x.type)
        s = builder.fdiv(builder.fsub(m, constant(1.0)), builder.fadd(m, constant(1.0)))
        square, series = builder.fmul(s, s), constant(0.0)
        for power in range(21, 0, -2):
            series = builder.fmul(series, square, flags=_FUSED)
            series = builder.fadd(series, constant(2 / power), flags=_FUSED)
        whole = builder.fmul(builder.sitofp(exponent, x.type), constant(math.log(2)))
        return builder.fadd(whole, builder.fmul(series, s))

    return vector(vector), _lanewise(emit)


def _unary(name: str) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        return _call(builder, f"llvm.{name}.v{value.type.count}f64", value.type, value)

    return instruction(lambda typing, value: (value(value), _lanewise(emit)))


def _binary(emit: Callable[..., Any], *symbols: Any) -> None:
    def result(left: Any, right: Any) -> Vector | None:
        return next((kind for kind in (left, right) if isinstance(kind, Vector)), None)

    for symbol in symbols:
        type_callable(symbol)(lambda context: result)
        for operands in ((Vector, Vector), (Vector, types.Any), (types.Any, Vector)):
            lower_builtin(symbol, *operands)(_lanewise(emit))


sqrt, magnitude = _unary("sqrt"), _unary("fabs")
_binary(lambda b, x, y: b.fadd(x, y, flags=_FUSED), operator.add, operator.iadd)
_binary(lambda b, x, y: b.fsub(x, y, flags=_FUSED), operator.sub, operator.isub)
_binary(lambda b, x, y: b.fmul(x, y, flags=_FUSED), operator.mul, operator.imul)
_binary(lambda b, x, y: b.fdiv(x, y), operator.truediv)
_binary(lambda b, x, y: _one_if(b, ">", x, y), operator.gt)
_binary(lambda b, x, y: _one_if(b, "==", x, y), operator.eq)


def _one_if(builder: Any, how: str, left: Any, right: Any) -> Any:
    ones = left.type([1.0] * left.type.count)
    return builder.select(builder.fcmp_ordered(how, left, right), ones, left.type(None))
