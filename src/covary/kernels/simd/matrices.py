"""Plain Python functions of matrices, compiled so that slicing a matrix costs next to nothing.

A Kalman step slices its arrays some thirty times. Numba's own views have nine fields and check
every bound, which at a few states costs more than the sums, and takes longer to compile. Inside a
function that was given to ``share``, a matrix is an address, a shape, and the distance between
rows. It takes ``[row, column]``, slices with no step whose bounds are ordered and not negative,
and ``reshape(height, width)`` if its entries are contiguous.
"""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate, bound_function, infer_getattr
from numba.extending import (
    lower_builtin,
    lower_cast,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)


class Matrix(types.Type):  # type: ignore[misc]
    """The Numba type of a float64 matrix whose rows are contiguous."""

    mutable = True

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        is_matrix = isinstance(other, types.Array) and other.ndim == 2 and other.layout != "F"
        return Conversion.safe if is_matrix and other.dtype == types.float64 else None


MATRIX = Matrix("Matrix")
_FIELDS = [
    ("data", types.CPointer(types.float64)),
    ("shape", types.UniTuple(types.intp, 2)),
    ("stride", types.intp),
]
register_model(Matrix)(lambda manager, kind: models.StructModel(manager, kind, _FIELDS))
make_attribute_wrapper(Matrix, "shape", "shape")


def address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    """A pointer to an entry of a ``Matrix`` or of one of Numba's arrays."""
    if kind == MATRIX:
        return _address(builder, matrix, row, column)
    array = context.make_array(kind)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, kind, array, [row, column])


def _keep_small(builder: Any) -> None:
    """Loops over a matrix are too short to repay unrolling, in running or in compiling time."""
    builder.function.attributes.add("optsize")


def _address(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    _keep_small(builder)
    data, stride = builder.extract_value(matrix, 0), builder.extract_value(matrix, 2)
    return builder.gep(data, [builder.add(builder.mul(row, stride), column)], inbounds=True)


@lower_cast(types.Array, Matrix)  # type: ignore[untyped-decorator]
def _from_array(context: Any, builder: Any, kind: Any, _: Any, value: Any) -> Any:
    _keep_small(builder)
    array = context.make_array(kind)(context, builder, value)
    stride = builder.ashr(builder.extract_value(array.strides, 0), cgutils.intp_t(3))
    return cgutils.make_anonymous_struct(builder, [array.data, array.shape, stride])


@type_callable(len)  # type: ignore[untyped-decorator]
def _type_len(context: Any) -> Any:
    return lambda matrix: types.intp if matrix == MATRIX else None


@lower_builtin(len, Matrix)  # type: ignore[untyped-decorator]
def _len(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], [1, 0])


@infer_getattr
class _Methods(AttributeTemplate):  # type: ignore[misc]
    key = Matrix

    @bound_function("matrix.reshape")  # type: ignore[untyped-decorator]
    def resolve_reshape(self, matrix: Any, arguments: Any, keywords: Any) -> Any:
        return MATRIX(types.intp, types.intp)


@lower_builtin("matrix.reshape", Matrix, types.intp, types.intp)  # type: ignore[untyped-decorator]
def _reshape(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return contiguous(builder, builder.extract_value(arguments[0], 0), *arguments[1:])


def contiguous(builder: Any, data: Any, height: Any, width: Any) -> Any:
    """The ``Matrix`` whose entries follow each other from this address."""
    shape = cgutils.pack_array(builder, [height, width])
    return cgutils.make_anonymous_struct(builder, [data, shape, width])


def _is_entry(index: Any) -> bool:
    return isinstance(index, types.BaseTuple) and isinstance(index[0], types.Integer)


@type_callable(operator.getitem)  # type: ignore[untyped-decorator]
def _type_getitem(context: Any) -> Any:
    def result(matrix: Any, index: Any) -> Any:
        if matrix != MATRIX or isinstance(index, types.Integer):
            return None
        return types.float64 if _is_entry(index) else MATRIX

    return result


@lower_builtin(operator.getitem, Matrix, types.Any)  # type: ignore[untyped-decorator]
def _getitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, index = signature.args[1], arguments[1]
    matrix = arguments[0]
    parts = cgutils.unpack_tuple(builder, index) if isinstance(kind, types.BaseTuple) else [index]
    if _is_entry(kind):
        return builder.load(_address(builder, matrix, *parts))
    shape, corner = builder.extract_value(matrix, 1), [cgutils.intp_t(0)] * 2
    for axis, part in enumerate(parts):
        corner[axis], stop = (builder.extract_value(part, i) for i in (0, 1))
        size = builder.extract_value(shape, axis)
        stop = builder.select(builder.icmp_signed("<", stop, size), stop, size)
        shape = builder.insert_value(shape, builder.sub(stop, corner[axis]), axis)
    sliced = _address(builder, matrix, *corner), shape, builder.extract_value(matrix, 2)
    return cgutils.make_anonymous_struct(builder, sliced)


@type_callable(operator.setitem)  # type: ignore[untyped-decorator]
def _type_setitem(context: Any) -> Any:
    return lambda matrix, index, value: types.none if matrix == MATRIX else None


@lower_builtin(operator.setitem, Matrix, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _setitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = arguments[0]
    value = context.cast(builder, arguments[2], signature.args[2], types.float64)
    builder.store(value, _address(builder, matrix, *cgutils.unpack_tuple(builder, arguments[1])))
    return context.get_dummy_value()


def as_passed(kind: Any) -> Any:
    """The type in which a shared function receives an argument of this type."""
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types(list(map(as_passed, kind)), kind.instance_class)
    return MATRIX if MATRIX.can_convert_from(None, kind) else types.unliteral(kind)
