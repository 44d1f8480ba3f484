"""Matrix products inside a kernel, at about the speed of BLAS.

Numba keeps a loop's running sums in memory. A product needs them in vector registers, so one small
tile is spelled out in vector instructions, which LLVM lowers for whatever processor it finds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from covary.kernels.compiler import kernel

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

HEIGHT = 4
WIDTH = 32 if "+avx512f" in _FEATURES else 8  # so that a tile fills half of the registers
PANEL = 32  # points side by side: a multiple of every WIDTH


@intrinsic  # type: ignore[untyped-decorator]
def tile(
    typing: Any, out: Any, left: Any, right: Any, row: Any, column: Any, depth: Any, add: Any
) -> Any:
    """``out[rows, columns] = left[rows, :depth] @ right[:depth, columns]``, or ``+=`` if ``add``.

    ``rows`` are HEIGHT from ``row`` and ``columns`` are WIDTH from ``column``. No bound is checked.
    ``left`` may have any strides; the rows of ``out`` and ``right`` must be contiguous.
    """
    vector = ir.VectorType(ir.DoubleType(), WIDTH)
    lanes = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None)
    zero = ir.Constant(vector, None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row, column, depth, add = arguments[3:]
        rows = [builder.add(row, row.type(i)) for i in range(HEIGHT)]

        def at(which: int, i: Any, j: Any, kind: Any) -> Any:
            array_type = signature.args[which]
            array = context.make_array(array_type)(context, builder, arguments[which])
            pointer = cgutils.get_item_pointer(context, builder, array_type, array, [i, j])
            return builder.bitcast(pointer, kind.as_pointer())

        sums = [cgutils.alloca_once_value(builder, zero) for _ in rows]
        with builder.if_then(add):
            for i, total in zip(rows, sums, strict=True):
                builder.store(builder.load(at(0, i, column, vector), align=8), total)
        with cgutils.for_range(builder, depth) as loop:
            across = builder.load(at(2, loop.index, column, vector), align=8)
            for i, total in zip(rows, sums, strict=True):
                entry = builder.load(at(1, i, loop.index, ir.DoubleType()))
                first = builder.insert_element(zero, entry, ir.IntType(32)(0))
                product = builder.fmul(
                    builder.shuffle_vector(first, zero, lanes), across, flags=["contract"]
                )
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for i, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), at(0, i, column, vector), align=8)

    return types.void(out, left, right, types.intp, types.intp, types.intp, types.boolean), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, address: Any) -> Any:
    """Ask for the cache line at this address. It is only a hint, so any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, whole = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, whole, whole, whole])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), whole(0), whole(3), whole(1)])

    return types.void(types.intp), generate


@kernel
def multiply(out: np.ndarray, left: np.ndarray, panel: np.ndarray, lower: bool) -> None:
    """``out = left @ panel``, for a ``padded`` matrix. One column stands for a diagonal."""
    if left.shape[1] == 1:
        for row in range(len(panel)):
            entry = left[row, 0]
            for column in range(panel.shape[1]):
                out[row, column] = entry * panel[row, column]
        return
    for row in range(0, len(left), HEIGHT):
        depth = min(row + HEIGHT, len(panel)) if lower else len(panel)
        for column in range(0, panel.shape[1], WIDTH):
            tile(out, left, panel, row, column, depth, False)


@kernel
def aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros that start on a cache line, since a vector that straddles two takes twice as long."""
    spare = np.zeros(rows * columns + 8)
    start = np.intp(-np.intp(spare.ctypes.data) % 64 // 8)
    return spare[start : start + rows * columns].reshape(rows, columns)


def padded(matrix: np.ndarray) -> np.ndarray:
    """A float64 copy with rows of zeros added, up to a whole number of tiles."""
    whole = np.zeros((-(-len(matrix) // HEIGHT) * HEIGHT, matrix.shape[1]))
    whole[: len(matrix)] = matrix
    return whole
