"""Triangular factorizations and solves, by the quickest routine that each array library has."""

import math
from functools import cache
from typing import Any

import numpy as np

from covary.algebra.backend import Array, library, namespace


@cache
def lapack(routine: str, dtype: str = "d") -> Any:
    """A LAPACK or BLAS routine for a NumPy type code. SciPy's slow import waits until now."""
    from scipy.linalg import blas, lapack

    name = ("s" if dtype == "f" else "d") + routine
    return getattr(lapack, name, None) or getattr(blas, name)


def is_single(matrix: Array) -> bool:
    """Whether this is one NumPy matrix, with something in it, which LAPACK can take as it is."""
    return type(matrix) is np.ndarray and matrix.ndim == 2 and matrix.size > 0


def cholesky(matrix: Array) -> Array:
    """The lower Cholesky factor, which holds NaN if the matrix is not positive definite."""
    if is_single(matrix):
        lower, failed = lapack("potrf", matrix.dtype.char)(matrix.T, 0)
        return lower * np.nan if failed else lower.T
    xp = namespace(matrix)
    if library(matrix) == "torch":
        lower, failed = xp.linalg.cholesky_ex(matrix)
        return xp.where(failed[..., None, None] > 0, np.nan, lower)
    try:
        return xp.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return matrix * np.nan


def lq_triangle(rows: Array) -> Array:
    """The square ``L``, with no negative diagonal, in ``rows = L Q``. ``rows`` is not tall."""
    xp, count = namespace(rows), rows.shape[-2]
    if is_single(rows):
        upper = lapack("geqrfp", rows.dtype.char)(rows.T, 64 * count)[0]
        return tril(upper[:count].T)
    if xp is np and count <= 12:
        return _lq_triangles(rows)
    upper = xp.linalg.qr(rows.mT, mode="r") if xp is np else xp.linalg.qr(rows.mT)[1]
    return xp.where(xp.linalg.diagonal(upper)[..., None] < 0, -upper, upper).mT


def _lq_triangles(rows: np.ndarray) -> np.ndarray:
    """Gram-Schmidt along a batch of small matrices, where a LAPACK call for each would dominate."""
    *batch, count, width = rows.shape
    stack = rows.reshape(math.prod(batch), count, width)
    lower = np.zeros((count, count, len(stack)), rows.dtype)
    for start in range(0, len(stack), 2048):
        rest = stack[start : start + 2048].transpose(1, 2, 0).copy()
        found = lower[..., start : start + 2048]
        for i, row in enumerate(rest):
            length = found[i, i] = np.sqrt(np.einsum("kn,kn->n", row, row))
            row /= length + (length == 0)
            found[i + 1 :, i] = np.einsum("ikn,kn->in", rest[i + 1 :], row)
            rest[i + 1 :] -= found[i + 1 :, i, None] * row
    return lower.transpose(2, 0, 1).reshape(*batch, count, count)


def tril(square: np.ndarray) -> Array:
    """``np.tril`` of a finite matrix, which would take longer than a small factorization."""
    if len(square) > 64:
        return np.tril(square)
    return square * _ones_below(len(square), square.dtype)


@cache
def _ones_below(size: int, dtype: np.dtype) -> np.ndarray:
    return np.tri(size, dtype=dtype)


def solve_lower(lower: Array, right: Array) -> Array:
    """``lower⁻¹ right``, for one vector, or for matrices whose leading axes broadcast."""
    if is_single(lower) and right.ndim <= 2 and right.size:
        kind = "d" if right.dtype.char == "d" else lower.dtype.char
        # Not LAPACK's trtrs, which wakes every thread however small the matrix.
        if right.ndim == 1:
            return lapack("trsv", kind)(lower.T, right, trans=1)
        return lapack("trsm", kind)(1.0, lower.T, right, trans_a=1)
    xp = namespace(lower)
    if right.ndim == 1:
        return solve_lower(lower, right[:, None])[..., 0]
    common = xp.result_type(lower.dtype, right.dtype)
    lower, right = (xp.astype(part, common, copy=False) for part in (lower, right))
    if library(lower) == "torch":
        return xp.linalg.solve_triangular(lower, right, upper=False)
    batch = np.broadcast_shapes(lower.shape[:-2], right.shape[:-2])
    right = xp.broadcast_to(right, (*batch, *right.shape[-2:]))
    if library(lower) == "jax":
        from jax.scipy.linalg import solve_triangular

        return solve_triangular(xp.broadcast_to(lower, batch + lower.shape[-2:]), right, lower=True)
    solved = xp.asarray(right, copy=True)  # SciPy would loop over the batch; this loops over rows
    for row in range(lower.shape[-1]):
        known = xp.vecdot(lower[..., row, :row, None], solved[..., :row, :], axis=-2)
        solved[..., row, :] = (solved[..., row, :] - known) / lower[..., row, row, None]
    return solved
