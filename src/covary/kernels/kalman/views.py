"""A matrix as compiled Kalman steps see it: an address, a shape, and the distance between rows.

A step slices its arrays some thirty times. Numba's own views have nine fields and check every
bound, which at a few states costs more than the sums, and takes longer to compile. This one takes
``[row, column]`` and slices with no step, whose bounds are in order and not negative.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import (
    lower_builtin,
    lower_cast,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)

from covary.kernels.compiler import OPTIONS

# Nothing in a step allocates, and counting references would cost more than the sums. Those are
# not reordered, or the sum down a column would be vectorised with slow gathers.
STEP_OPTIONS = {**OPTIONS, "_nrt": False, "fastmath": {"contract"}}


class View(types.Type):  # type: ignore[misc]
    mutable = True

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        is_matrix = isinstance(other, types.Array) and other.ndim == 2 and other.layout != "F"
        return Conversion.safe if is_matrix and other.dtype == types.float64 else None


VIEW = View("View")
_FIELDS = [
    ("data", types.CPointer(types.float64)),
    ("shape", types.UniTuple(types.intp, 2)),
    ("stride", types.intp),
]
register_model(View)(lambda manager, kind: models.StructModel(manager, kind, _FIELDS))
make_attribute_wrapper(View, "shape", "shape")


def address(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    # The loops around this are too short to repay unrolling, in running or in compiling time.
    builder.function.attributes.add("optsize")
    data, stride = builder.extract_value(matrix, 0), builder.extract_value(matrix, 2)
    return builder.gep(data, [builder.add(builder.mul(row, stride), column)], inbounds=True)


@lower_cast(types.Array, View)  # type: ignore[untyped-decorator]
def _from_array(context: Any, builder: Any, kind: Any, _: Any, value: Any) -> Any:
    array = context.make_array(kind)(context, builder, value)
    stride = builder.ashr(builder.extract_value(array.strides, 0), cgutils.intp_t(3))
    return cgutils.make_anonymous_struct(builder, [array.data, array.shape, stride])


@type_callable(len)  # type: ignore[untyped-decorator]
def _type_len(context: Any) -> Any:
    return lambda matrix: types.intp if matrix == VIEW else None


@lower_builtin(len, View)  # type: ignore[untyped-decorator]
def _len(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], [1, 0])


def _is_entry(index: Any) -> bool:
    return isinstance(index, types.BaseTuple) and isinstance(index[0], types.Integer)


@type_callable(operator.getitem)  # type: ignore[untyped-decorator]
def _type_getitem(context: Any) -> Any:
    def result(matrix: Any, index: Any) -> Any:
        if matrix != VIEW or isinstance(index, types.Integer):
            return None
        return types.float64 if _is_entry(index) else VIEW

    return result


@lower_builtin(operator.getitem, View, types.Any)  # type: ignore[untyped-decorator]
def _getitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, index = signature.args[1], arguments[1]
    matrix = arguments[0]
    parts = cgutils.unpack_tuple(builder, index) if isinstance(kind, types.BaseTuple) else [index]
    if _is_entry(kind):
        return builder.load(address(builder, matrix, *parts))
    shape, corner = builder.extract_value(matrix, 1), [cgutils.intp_t(0)] * 2
    for axis, part in enumerate(parts):
        corner[axis], stop = (builder.extract_value(part, i) for i in (0, 1))
        size = builder.extract_value(shape, axis)
        stop = builder.select(builder.icmp_signed("<", stop, size), stop, size)
        shape = builder.insert_value(shape, builder.sub(stop, corner[axis]), axis)
    sliced = address(builder, matrix, *corner), shape, builder.extract_value(matrix, 2)
    return cgutils.make_anonymous_struct(builder, sliced)


@type_callable(operator.setitem)  # type: ignore[untyped-decorator]
def _type_setitem(context: Any) -> Any:
    return lambda matrix, index, value: types.none if matrix == VIEW else None


@lower_builtin(operator.setitem, View, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _setitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = arguments[0]
    value = context.cast(builder, arguments[2], signature.args[2], types.float64)
    builder.store(value, address(builder, matrix, *cgutils.unpack_tuple(builder, arguments[1])))
    return context.get_dummy_value()


@lower_cast(types.BaseNamedTuple, types.BaseNamedTuple)  # type: ignore[untyped-decorator]
def _from_arrays(context: Any, builder: Any, kind: Any, wanted: Any, value: Any) -> Any:
    fields = zip(cgutils.unpack_tuple(builder, value), kind, wanted, strict=True)
    return context.make_tuple(builder, wanted, [context.cast(builder, *field) for field in fields])


def _as_passed(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types(list(map(_as_passed, kind)), kind.instance_class)
    return VIEW if VIEW.can_convert_from(None, kind) else types.unliteral(kind)


def share(function: Callable[..., Any], body: Any = None, *, inline: bool = False) -> Any:
    """Let kernels call ``function``, as ``body`` if that is given. Matrices arrive as views.

    Unlike ``register_jitable``, this compiles once whatever the layouts and literals passed.
    """
    wrapperless = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(forceinline=inline, **wrapperless, **STEP_OPTIONS)(body or function)

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return types.Dispatcher(compiled).get_call_type(
                self.context, tuple(map(_as_passed, arguments)), keywords
            )

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = compiled.overloads[signature.args]
        context.add_linking_libs([found.library])
        return context.call_internal(builder, found.fndesc, signature, arguments)

    return function
