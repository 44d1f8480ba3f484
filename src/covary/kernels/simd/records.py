"""A named tuple of views into one array, which a kernel holds as two pointers.

As a tuple of arrays it would be over a hundred words to pass to every helper, which is slow to run
and slower to compile. Here each view is made where it is used.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

from covary.kernels.simd.matrices import MATRIX, contiguous


class Packed(types.Type):  # type: ignore[misc]
    """The Numba type of such a tuple. ``views`` has the array type of each field."""

    def __init__(self, name: str, views: dict[str, Any]) -> None:
        self.views = views
        super().__init__(name)


_MEMBERS = [("layout", types.CPointer(types.int64)), ("array", types.CPointer(types.float64))]
register_model(Packed)(lambda manager, kind: models.StructModel(manager, kind, _MEMBERS))


def share_packed(unpack: Any, fields: Any, records: Mapping[str, Any], single: str) -> None:
    """Let kernels call ``unpack(layout, array)``, which returns the named tuple ``fields``.

    ``layout`` has a row for each field: its start, height and width, in float64 words. A field in
    ``records`` is a vector of such structures, or if ``single`` just one. Any other is a matrix.
    """
    views = dict.fromkeys(fields._fields, MATRIX)
    views |= {name: from_dtype(np.dtype(record))[::1] for name, record in records.items()}
    views[single] = views[single].dtype
    unpack.compiled = packed = Packed(fields.__name__, views)
    type_callable(unpack)(lambda context: lambda layout, array: packed)
    lower_builtin(unpack, types.Array, types.Array)(_pointers)


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pairs = zip(signature.args, arguments, strict=True)
    data = [context.make_array(kind)(context, builder, value).data for kind, value in pairs]
    return cgutils.make_anonymous_struct(builder, data)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Packed

    def generic_resolve(self, kind: Packed, name: str) -> Any:
        return kind.views.get(name)


@lower_getattr_generic(Packed)  # type: ignore[untyped-decorator]
def _view(context: Any, builder: Any, kind: Packed, value: Any, name: str) -> Any:
    layout, array = (builder.extract_value(value, i) for i in range(2))
    first, view_type = 3 * list(kind.views).index(name), kind.views[name]
    entries = [builder.load(cgutils.gep_inbounds(builder, layout, first + i)) for i in range(3)]
    for entry in entries:  # the layout never changes, so these loads may leave any loop
        entry.set_metadata("invariant.load", builder.module.add_metadata([]))
    start, height, width = entries
    data = builder.gep(array, [start], inbounds=True)
    if isinstance(view_type, types.Record):
        return builder.bitcast(data, context.get_value_type(view_type))
    if view_type == MATRIX:
        return contiguous(builder, data, height, width)
    view, item = context.make_array(view_type)(context, builder), start.type(view_type.dtype.size)
    data = builder.bitcast(data, view.data.type)
    context.populate_array(
        view, data=data, shape=[height], strides=[item], itemsize=item, meminfo=None
    )
    return view._getvalue()
