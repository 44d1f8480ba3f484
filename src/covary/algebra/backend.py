"""What the array API lacks, for NumPy, PyTorch and JAX. No other module tells them apart.

PyTorch and JAX are imported only once the caller has passed one of their arrays.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = Any
State = TypeVar("State")

_NUMPY = (np.ndarray, np.generic)


def library(value: Any) -> str | None:
    """The name of the library whose array this is, or None for lists, numbers and the like."""
    return "numpy" if type(value) is np.ndarray else _library_of(type(value))  # type: ignore[arg-type]


@cache
def _library_of(kind: type) -> str | None:
    roots = {base.__module__.partition(".")[0].removesuffix("lib") for base in kind.__mro__}
    known = roots & {"numpy", "torch", "jax", "array_api_strict", "cupy"}
    return known.pop() if known and hasattr(kind, "dtype") else None


def namespace(array: Array) -> Any:
    """The array API functions for this array."""
    if isinstance(array, _NUMPY):
        return np
    if library(array) == "torch":
        import array_api_compat.torch

        return array_api_compat.torch
    return array.__array_namespace__()


def placement(array: Array) -> dict[str, Any]:
    """The ``device`` keyword that puts a new array beside this one. JAX places its own."""
    return {} if library(array) in ("numpy", "jax") else {"device": array.device}


@cache
def lapack(routine: str, dtype: str = "d") -> Any:
    """A LAPACK routine for a NumPy type code. SciPy is slow to import, so it waits until now."""
    from scipy.linalg import lapack

    return getattr(lapack, ("s" if dtype == "f" else "d") + routine)


def is_single(matrix: Array) -> bool:
    """Whether this is one NumPy matrix, with something in it, which LAPACK can take as it is."""
    return type(matrix) is np.ndarray and matrix.ndim == 2 and matrix.size > 0


def _anywhere(mask: Array) -> bool | None:
    if isinstance(mask, _NUMPY):
        return bool(np.count_nonzero(mask))
    try:
        return bool(namespace(mask).any(mask))
    except (TypeError, RuntimeError):  # the values are hidden, as under jit and vmap
        return None


def certainly(mask: Array) -> bool:
    """Whether some entry is known to be true: the test before a refusal."""
    return _anywhere(mask) is True


def possibly(mask: Array) -> bool:
    """Whether some entry may be true: the test before work that can be skipped."""
    return _anywhere(mask) is not False


def is_differentiable(array: Array) -> bool:
    """Whether gradients may flow through this array."""
    return library(array) in ("torch", "jax")


def detach(array: Array) -> Array:
    """The same values, without gradients."""
    if library(array) == "jax":
        import jax

        return jax.lax.stop_gradient(array)
    return array.detach() if library(array) == "torch" else array


def copy(array: Array) -> Array:
    """An array that later changes to this one do not reach. Gradients still flow."""
    if library(array) == "torch":
        return array.clone()
    return array if library(array) == "jax" else namespace(array).asarray(array, copy=True)


def to_numpy(array: Array) -> np.ndarray:
    """The values on the host, for printing and for the features that only NumPy has."""
    if library(array) == "torch":
        return np.asarray(array.detach().cpu())
    return (
        np.from_dlpack(array) if library(array) == "array_api_strict" else np.asarray(detach(array))
    )


def repeat(count: int, step: Callable[[Any, State], State], state: State, like: Array) -> State:
    """``state = step(index, state)``, as one loop that JAX compiles once and does not unroll."""
    if library(like) == "jax" and count and _anywhere(like != like) is None:
        import jax

        return jax.lax.fori_loop(0, count, step, state)  # type: ignore[no-any-return]
    for index in range(count):
        state = step(index, state)
    return state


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


def qr_triangle(matrix: Array) -> Array:
    """The square ``R`` of a matrix that is at least as tall as it is wide."""
    if is_single(matrix):
        size = matrix.shape[1]
        packed = lapack("geqrf", matrix.dtype.char)(matrix, 64 * size)[0]
        return packed[:size] * upper_mask(size)
    if library(matrix) == "numpy":
        return np.linalg.qr(matrix, mode="r")
    return namespace(matrix).linalg.qr(matrix)[1]


def upper_mask(size: int) -> np.ndarray:
    """True on and above the diagonal. ``np.triu`` takes longer than a small factorization."""
    return _small_upper_mask(size) if size <= 64 else np.tri(size, dtype=bool).T


@cache
def _small_upper_mask(size: int) -> np.ndarray:
    return np.tri(size, dtype=bool).T


def solve_lower(lower: Array, right: Array) -> Array:
    """``lower⁻¹ right``, for matrices whose leading axes broadcast."""
    xp = namespace(lower)
    if lower.dtype != right.dtype:
        common = xp.result_type(lower.dtype, right.dtype)
        lower, right = xp.astype(lower, common), xp.astype(right, common)
    if is_single(lower) and is_single(right):
        return lapack("trtrs", lower.dtype.char)(lower.T, right, 0, 1)[0]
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


def standard_normal(shape: tuple[int, ...], rng: Any, like: Array) -> Array:
    """Independent draws beside ``like``, from a seed or from that library's generator or key."""
    xp, seeded = namespace(like), isinstance(rng, int | np.integer)
    if library(like) == "torch":
        generator = xp.Generator(like.device).manual_seed(int(rng)) if seeded else rng
        return xp.randn(shape, generator=generator, dtype=like.dtype, device=like.device)
    if library(like) == "jax":
        import jax

        if rng is None:
            raise TypeError("JAX has no global generator")
        return jax.random.normal(jax.random.key(rng) if seeded else rng, shape, like.dtype)
    draws = np.random.default_rng(rng).standard_normal(shape)
    return xp.asarray(draws, dtype=like.dtype, **placement(like))
