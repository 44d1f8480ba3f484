"""The tracker's loops, compiled.

As a tuple of arrays, ``Memory`` would be over a hundred words to pass to every helper, which is
slow to run and slower to compile. Here it is two pointers, and each view is made where it is used.
"""

from typing import Any

from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from covary.kernels.kalman.compiled import compile_loop, functions
from covary.kernels.kalman.views import STEP_OPTIONS, share
from covary.kernels.tracker import gate, loop, memory, motion, noise, sensing
from covary.kernels.tracker.memory import RECORDS, Memory, unpack


class Pointers(types.Type):  # type: ignore[misc]
    """``Memory`` inside a kernel."""

    def __init__(self) -> None:
        super().__init__("Memory")


_MEMBERS = [("layout", types.CPointer(types.int64)), ("array", types.CPointer(types.float64))]
register_model(Pointers)(lambda manager, kind: models.StructModel(manager, kind, _MEMBERS))
type_callable(unpack)(lambda context: lambda layout, array: Pointers())


def _view_type(name: str) -> Any:
    return from_dtype(RECORDS[name])[::1] if name in RECORDS else types.float64[:, ::1]


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Pointers

    def generic_resolve(self, kind: Pointers, name: str) -> Any:
        return _view_type(name) if name in Memory._fields else None


@lower_builtin(unpack, types.Array, types.Array)  # type: ignore[untyped-decorator]
def _unpack(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pairs = zip(signature.args, arguments, strict=True)
    data = [context.make_array(kind)(context, builder, value).data for kind, value in pairs]
    return cgutils.make_anonymous_struct(builder, data)


@lower_getattr_generic(Pointers)  # type: ignore[untyped-decorator]
def _view(context: Any, builder: Any, kind: Pointers, value: Any, name: str) -> Any:
    layout, array = (builder.extract_value(value, i) for i in range(2))
    first = 3 * Memory._fields.index(name)
    entries = [builder.load(cgutils.gep_inbounds(builder, layout, first + i)) for i in range(3)]
    for entry in entries:  # the layout never changes, so these loads may leave any loop
        entry.set_metadata("invariant.load", builder.module.add_metadata([]))
    start, height, width = entries
    view, word = context.make_array(_view_type(name))(context, builder), start.type(8)
    data = builder.bitcast(builder.gep(array, [start], inbounds=True), view.data.type)
    item, row = word, builder.mul(width, word)
    shape, strides = [height, width], [row, word]
    if name in RECORDS:
        item = start.type(RECORDS[name].itemsize)
        shape, strides = [height], [item]
    context.populate_array(
        view, data=data, shape=shape, strides=strides, itemsize=item, meminfo=None
    )
    return view._getvalue()


for _module in (memory, motion, noise, sensing, gate, loop):
    for _function in set(functions(_module).values()) - {unpack, loop._predict}:
        share(_function)
register_jitable(**STEP_OPTIONS)(loop._predict)  # it needs the tape as a real array

forward = compile_loop(loop.forward)
backward = compile_loop(loop.backward)
