"""Small operations on batches of vectors and matrices, in any array library."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from covary.algebra.backend import (
    Array,
    detach,
    is_differentiable,
    library,
    namespace,
    placement,
    possibly,
    to_numpy,
)
from covary.errors import CovaryError

MOST_DENSE = 20_000  # variables in one matrix that covary forms, which then takes 3.2 GB
DOUBLE = float(np.finfo(np.float64).eps)
FLOAT64 = np.dtype(np.float64)


def epsilon(array: Array) -> float:
    """The relative precision of an array's type."""
    return DOUBLE if array.dtype is FLOAT64 else _epsilon(namespace(array), array.dtype)


@cache
def _epsilon(xp: Any, dtype: Any) -> float:
    return float(xp.finfo(dtype).eps)


def first_true(mask: Array) -> tuple[int, ...]:
    """The index of the first true entry, for a message."""
    return tuple(np.argwhere(to_numpy(mask))[0].tolist())


def true_columns(mask: Array) -> list[int]:
    """The positions along the last axis at which some member of the batch is true."""
    return sorted(set(to_numpy(mask).nonzero()[-1].tolist()))


def member(array: Array, where: tuple[int, ...], core: int) -> np.ndarray:
    """One member of a batch, from an array that may be broadcast along it."""
    host = to_numpy(array)
    sizes = host.shape[: host.ndim - core]
    own = where[len(where) - len(sizes) :]
    return host[tuple(min(i, size - 1) for i, size in zip(own, sizes, strict=True))]  # type: ignore[no-any-return]


def cast(array: Array, like: Array) -> Array:
    """The array in the type of ``like``; a mask becomes ones and zeros."""
    return array if array.dtype == like.dtype else namespace(like).astype(array, like.dtype)


def constant(table: Any, like: Array) -> Array:
    """Numbers that were worked out in NumPy, in the library, type and device of ``like``."""
    if type(like) is np.ndarray:
        return np.array(table, like.dtype)
    return namespace(like).asarray(np.array(table), dtype=like.dtype, **placement(like))


def plain(value: Array) -> Array:
    """A NumPy result with no axes as a number, and anything else as it is."""
    return value[()] if type(value) is np.ndarray else value


def zeros(shape: tuple[int, ...], like: Array) -> Array:
    return namespace(like).zeros(shape, dtype=like.dtype, **placement(like))


def check_matrix(rows: int, columns: int) -> None:
    """Refuse a matrix over too many variables, before it is allocated."""
    if rows * columns > MOST_DENSE**2:
        raise CovaryError(
            f"This needs a {rows:,} x {columns:,} matrix ({8e-9 * rows * columns:,.1f} GB), and "
            f"the limit is {MOST_DENSE:,} x {MOST_DENSE:,}. Select fewer variables first, as in "
            "g[names], or use sd."
        )


def eye(size: int, like: Array) -> Array:
    check_matrix(size, size)
    return namespace(like).eye(size, dtype=like.dtype, **placement(like))


def arange(size: int, like: Array) -> Array:
    return namespace(like).arange(size, **placement(like))


def diagonal(matrix: Array) -> Array:
    if type(matrix) is np.ndarray:
        return matrix.diagonal(0, -2, -1)
    return namespace(matrix).linalg.diagonal(matrix)


def diagonal_matrix(entries: Array) -> Array:
    return entries[..., None] * eye(entries.shape[-1], entries)


def total(array: Array) -> Array:
    """The sum over the last axis."""
    if type(array) is np.ndarray:
        return np.add.reduce(array, -1)
    return array.sum(-1) if is_differentiable(array) else namespace(array).sum(array, axis=-1)


def nonzero(scale: Array) -> Array:
    """A scale that is safe to divide by: one where it is zero."""
    if type(scale) is np.ndarray:
        return scale + (scale == 0)
    return namespace(scale).where(scale == 0, 1.0, scale)


def root(squares: Array) -> Array:
    """The square root, with a gradient of zero at zero instead of an infinite one."""
    xp = namespace(squares)
    if xp is np:
        return np.sqrt(squares)
    return xp.where(squares == 0, 0.0, xp.sqrt(nonzero(squares)))


def squares(rows: Array) -> Array:
    """The sum of squares over the last axis."""
    if type(rows) is np.ndarray:
        return rows.dot(rows) if rows.ndim == 1 else np.vecdot(rows, rows)
    return total(rows**2)


def norms(rows: Array) -> Array:
    """The length of each row."""
    return root(squares(rows))


def matmul(left: Array, right: Array) -> Array:
    """``left @ right`` in the wider of their types, even under ``torch.autocast``."""
    if type(left) is np.ndarray:
        return left @ right
    xp = namespace(left)
    if library(left) == "torch" and not left.is_meta and xp.is_autocast_enabled(left.device.type):
        with xp.autocast(left.device.type, enabled=False):
            return xp.matmul(left, right)
    return xp.matmul(left, right)


def gram(rows: Array) -> Array:
    """``rows @ rows.mT``: the inner product of each two rows."""
    if (count := rows.shape[-2]) > MOST_DENSE:
        check_matrix(count, count)
    if type(rows) is np.ndarray and rows.ndim == 2:
        return rows.dot(rows.T)
    return matmul(rows, rows.mT)


def apply(matrix: Array, vectors: Array) -> Array:
    """``matrix`` times each vector. A matrix that all of them share takes one product."""
    if type(matrix) is np.ndarray:
        if matrix.ndim > 2:
            return np.einsum("...ij,...j->...i", matrix, vectors)
        return matrix.dot(vectors) if vectors.ndim == 1 else vectors @ matrix.T
    if matrix.ndim == 2:
        return matmul(vectors, matrix.mT)
    return matmul(matrix, vectors[..., None])[..., 0]


def keep(mask: Array, array: Array) -> Array:
    """The array, with zeros where the mask is false."""
    return namespace(array).where(mask, array, 0.0)


def zero_keep_gradient(mask: Array, array: Array) -> Array:
    """Zeros where the mask is true and the array is only round-off. Gradients still pass there."""
    return array - keep(mask, detach(array))


def nan_where(mask: Array, array: Array) -> Array:
    """NaN where the mask is true. Compiled code cannot raise, so it marks bad input this way."""
    return namespace(array).where(mask, np.nan, array) if possibly(mask) else array


def take(array: Array, index: Any, axis: int) -> Array:
    """Entries along an axis that is counted from the end, the same for the whole batch."""
    if type(index) is range and index.step == 1:
        return array[(..., slice(index.start, index.stop), *[slice(None)] * (-1 - axis))]
    if type(array) is np.ndarray:
        return array.take(index, axis)
    xp = namespace(array)
    index = xp.asarray(np.asarray(index, dtype=np.int32), **placement(array))
    return xp.take(array, xp.astype(index, arange(0, array).dtype), axis=array.ndim + axis)


def submatrix(square: Array, index: Sequence[int]) -> Array:
    """The rows and columns at these positions. A range gives a view."""
    return take(take(square, index, -2), index, -1)


def others(index: Collection[int], size: int) -> Sequence[int]:
    """The positions below ``size`` that are not among these: a range, if they are consecutive."""
    if size <= 16:
        return [i for i in range(size) if i not in index]
    rest = np.delete(np.arange(size), list(index))
    consecutive = len(rest) and rest[-1] - rest[0] == len(rest) - 1
    return range(rest[0], rest[-1] + 1) if consecutive else rest.tolist()


def selection(index: Sequence[int], size: int, like: Array) -> Array:
    """The matrix that picks these of ``size`` variables."""
    check_matrix(len(index), size)
    positions = arange(size, like)
    return cast(take(positions, index, -1)[:, None] == positions, like)


def scatter(values: Array, index: Sequence[int], size: int, filler: float) -> Array:
    """Vectors of length ``size`` with ``values`` at ``index``, and ``filler`` elsewhere."""
    if type(index) is range and index == range(size):
        return values
    if type(values) is np.ndarray:
        whole = np.full((*values.shape[:-1], size), filler, values.dtype)
        whole[..., list(index)] = values
        return whole
    source = np.full(size, len(index))
    source[list(index)] = range(len(index))
    return take(join([values, zeros((1,), values) + filler], -1, core=1), source, -1)


def pad(vectors: Array, size: int) -> Array:
    """The vectors with zeros added, up to this length."""
    return widen(vectors[..., None, :], size)[..., 0, :]


def permute(array: Array, order: Array, axis: int) -> Array:
    """A vector's entries (axis -1) or a matrix's rows (-2), each in its own order."""
    xp = namespace(array)
    if order.ndim == 1:
        return (
            array.take(order, axis) if xp is np else xp.take(array, order, axis=array.ndim + axis)
        )
    order = order if axis == -1 else order[..., None]
    shape = np.broadcast_shapes(array.shape, order.shape)
    return xp.take_along_axis(
        xp.broadcast_to(array, shape), xp.broadcast_to(order, shape), axis=axis
    )


def permute_columns(matrix: Array, order: Array) -> Array:
    return permute(matrix.mT, order, -2).mT


def join(parts: list[Array], axis: int, core: int = 2) -> Array:
    """Concatenate arrays with ``core`` axes of their own, broadcasting the batch axes."""
    xp = namespace(parts[0])
    if xp is np and all(part.ndim == core for part in parts):
        return np.concatenate(parts, axis)
    batches = {tuple(part.shape[: part.ndim - core]) for part in parts}
    if len(batches) > 1:
        batch = np.broadcast_shapes(*batches)
        parts = [over_batch(part, core, batch) for part in parts]
    return xp.concat(parts, axis=axis)


def over_batch(array: Array, core: int, batch: tuple[int, ...]) -> Array:
    """An array with ``core`` axes of its own, broadcast to this batch shape."""
    return namespace(array).broadcast_to(array, (*batch, *array.shape[array.ndim - core :]))


def pick(array: Array, core: int, batch: tuple[int, ...], index: Any) -> Array:
    """The members at ``index`` of a batch of this shape, each with ``core`` axes of its own."""
    index = index if isinstance(index, tuple) else (index,)
    return over_batch(array, core, batch)[(*index, *[slice(None)] * core)]


def ahead_of(values: np.ndarray, array: Array) -> Array:
    """The values in the array's library, on axes ahead of all of its own."""
    return constant(values, array)[(..., *[None] * array.ndim)]


def row_blocks(matrix: Array, step: int) -> Iterator[Array]:
    """The rows, ``step`` at a time. A matrix with none gives one empty block."""
    count = matrix.shape[-2]
    for start in range(0, max(count, 1), step):
        yield matrix[..., start : min(start + step, count), :]


def widen(matrix: Array, width: int) -> Array:
    """The matrix with columns of zeros added, if it has fewer than ``width``."""
    missing = width - matrix.shape[-1]
    if missing <= 0:
        return matrix
    check_matrix(matrix.shape[-2], missing)
    return join([matrix, zeros((matrix.shape[-2], missing), matrix)], -1)
