"""A number for each of ``PANEL`` rows, as one value inside a kernel.

Small factorizations vectorize poorly within a row and perfectly across rows. Code that is written
with these values reads like scalar code and runs in vector registers. They have arithmetic
and the comparisons ``>`` and ``==``, which give one or zero. A plain number stands in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from covary.kernels.tiles import PANEL

_VECTOR = ir.VectorType(ir.DoubleType(), PANEL)
_ZERO, _ONE = ir.Constant(_VECTOR, None), ir.Constant(_VECTOR, [1.0] * PANEL)
_FUSED = ["contract"]

Lanes: Any = type("Lanes", (types.Type,), {"__module__": __name__})
LANES = Lanes("Lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_ZERO, number, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, _ZERO, ir.Constant(ir.VectorType(ir.IntType(32), PANEL), None)
    )


def _operation(emit: Callable[..., Any], *kinds: Any) -> Any:
    """What an intrinsic returns, for an operation on lanes and numbers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    return LANES(*kinds), generate


def _llvm(name: str) -> Callable[[Any, Any], Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{PANEL}f64")
        return builder.call(function, [value])

    return emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, row = signature.args[0], context.cast(builder, values[1], signature.args[1], types.intp)
    array = context.make_array(kind)(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, kind, array, [row, row.type(0)])
    return builder.bitcast(pointer, _VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, row: Any) -> Any:
    """``array[row, :PANEL]``. No bound is checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return LANES(array, row), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """``array[row, :PANEL] = value``. No bound is checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _spread(context, builder, values[2], signature.args[2])
        builder.store(vector, _address(context, builder, signature, values), align=8)

    return types.void(array, row, value), generate


@intrinsic  # type: ignore[untyped-decorator]
def every(typing: Any, number: Any) -> Any:
    """The number in every lane."""
    return _operation(lambda builder, value: value, number)


@intrinsic  # type: ignore[untyped-decorator]
def sqrt(typing: Any, value: Any) -> Any:
    return _operation(_llvm("sqrt"), value)


@intrinsic  # type: ignore[untyped-decorator]
def magnitude(typing: Any, value: Any) -> Any:
    return _operation(_llvm("fabs"), value)


@intrinsic  # type: ignore[untyped-decorator]
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def emit(builder: Any, mask: Any, chosen: Any, other: Any) -> Any:
        return builder.select(builder.fcmp_ordered("!=", mask, _ZERO), chosen, other)

    return _operation(emit, mask, chosen, other)


def _define(emit: Callable[..., Any], *symbols: Any) -> None:
    binary = intrinsic(lambda typing, left, right: _operation(emit, left, right))

    def choose(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: binary(left, right)) if LANES in (left, right) else None

    for symbol in symbols:
        overload(symbol)(choose)


_define(lambda b, x, y: b.fadd(x, y, flags=_FUSED), operator.add, operator.iadd)
_define(lambda b, x, y: b.fsub(x, y, flags=_FUSED), operator.sub, operator.isub)
_define(lambda b, x, y: b.fmul(x, y, flags=_FUSED), operator.mul, operator.imul)
_define(lambda b, x, y: b.fdiv(x, y), operator.truediv)
_define(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), _ONE, _ZERO), operator.gt)
_define(lambda b, x, y: b.select(b.fcmp_ordered("==", x, y), _ONE, _ZERO), operator.eq)
