"""What the array API lacks, for NumPy, PyTorch and JAX.

PyTorch and JAX are imported only once the caller has passed one of their arrays.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np

from covary.errors import CovaryError

Array: TypeAlias = Any
Value = TypeVar("Value")

_NUMPY = (np.ndarray, np.generic)
_NO_GRADIENTS = {np.ndarray, np.float64, int, tuple}


def library(value: Any) -> str | None:
    """The name of the library whose array this is, or None for lists, numbers and the like."""
    return _library_of(value.__class__)


@cache
def _library_of(kind: type) -> str | None:
    roots = {base.__module__.partition(".")[0].removesuffix("lib") for base in kind.__mro__}
    known = roots & {"numpy", "torch", "jax", "array_api_strict", "cupy"}
    return known.pop() if known and hasattr(kind, "dtype") else None


def namespace(array: Array) -> Any:
    """The array API functions for this array."""
    if type(array) is np.ndarray or isinstance(array, _NUMPY):
        return np
    return _torch() if library(array) == "torch" else array.__array_namespace__()


@cache
def _torch() -> Any:
    import array_api_compat.torch

    return array_api_compat.torch


def placement(array: Array) -> dict[str, Any]:
    """The ``device`` keyword that puts a new array beside this one. JAX places its own."""
    return {} if library(array) in ("numpy", "jax") else {"device": array.device}


def _anywhere(mask: Array) -> bool | None:
    if isinstance(mask, _NUMPY):
        return bool(np.count_nonzero(mask))
    try:
        return bool(mask.any() if is_differentiable(mask) else namespace(mask).any(mask))
    except (TypeError, RuntimeError):  # the values are hidden, as under jit and vmap
        return None


def known_any(mask: Array) -> bool:
    """Whether some entry is known to be true: false if the values are hidden."""
    return _anywhere(mask) is True


def possibly(mask: Array) -> bool:
    """Whether some entry may be true: true if the values are hidden."""
    return _anywhere(mask) is not False


def known_all(mask: Array) -> bool:
    """Whether every entry is known to be true: false if the values are hidden."""
    if type(mask) is np.ndarray:
        return bool(np.count_nonzero(mask) == mask.size)
    return _anywhere(~mask) is False


def known_finite(array: Array, above: float = -math.inf) -> bool:
    """Whether every entry is known to be finite and above this, in as few passes as can be."""
    if type(array) is np.ndarray and array.size <= 16 and above == -math.inf:
        return all(map(math.isfinite, (array if array.ndim == 1 else array.ravel()).tolist()))
    if library(array) == "torch" and array.numel():
        try:
            least, most = array.detach().aminmax()
            return bool(above < least.item() and most.item() < math.inf)
        except RuntimeError:  # the values are hidden
            return False
    finite = namespace(array).isfinite(array)
    return known_all(finite if above == -math.inf else finite & (array > above))


def is_differentiable(array: Array) -> bool:
    """Whether gradients may flow through this array."""
    return library(array) in ("torch", "jax")


class cached(cached_property[Value]):
    """A property that is computed once, unless its gradients would outlive their graph or trace."""

    def __get__(self, instance: Any, owner: Any = None) -> Value:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        value = self.func(instance)
        first = value[0] if isinstance(value, tuple) and value else value
        if type(first) in _NO_GRADIENTS or not _holds_gradients(first):
            instance.__dict__[self.attrname] = value
        return value


def _holds_gradients(value: Any) -> bool:
    """Whether this is a differentiable array, or an object whose first attribute holds one."""
    if library(value):
        return is_differentiable(value)
    attributes = getattr(value, "__dict__", None)
    return bool(attributes) and _holds_gradients(next(iter(vars(value).values())))


def detach(array: Array) -> Array:
    """The same values, without gradients."""
    if type(array) is np.ndarray:
        return array
    if library(array) == "jax":
        import jax

        return jax.lax.stop_gradient(array)
    return array.detach() if library(array) == "torch" else array


def copy(array: Array) -> Array:
    """An array that later changes to this one do not reach. Gradients still flow."""
    if type(array) is np.ndarray:
        return array.copy()
    if library(array) == "torch":
        return array.clone()
    return array if library(array) == "jax" else namespace(array).asarray(array, copy=True)


def to_numpy(array: Array) -> np.ndarray:
    """The values on the host, for printing and for the features that only NumPy has."""
    if is_hidden(array):
        raise CovaryError(
            "This needs the values themselves, which jit and vmap hide. Do it outside."
        )
    if library(array) == "torch":
        return np.asarray(array.detach().cpu())
    return (
        np.from_dlpack(array) if library(array) == "array_api_strict" else np.asarray(detach(array))
    )


def on_host(array: Array) -> np.ndarray:
    """``to_numpy``, in float64."""
    return to_numpy(array).astype(float, copy=False)


def repeat(count: int, step: Callable[[Any, Value], Value], state: Value, like: Array) -> Value:
    """``state = step(index, state)``, as one loop that JAX compiles once and does not unroll."""
    if library(like) == "jax" and count and is_hidden(like):
        import jax

        return jax.lax.fori_loop(0, count, step, state)  # type: ignore[no-any-return]
    for index in range(count):
        state = step(index, state)
    return state


def choose(test: Array, usual: Callable[[], Value], general: Callable[[], Value]) -> Value:
    """``usual()`` if every entry of ``test`` holds, else ``general()``, also under ``jax.jit``."""
    if known_all(test):
        return usual()
    if library(test) == "jax" and is_hidden(test):
        import jax

        # Without a checkpoint, the usual case would fill all that the general one saves.
        return jax.lax.cond(test.all(), usual, jax.checkpoint(general))  # type: ignore[no-any-return]
    return general()


def map_rows(work: Callable[[Array], Array], rows: Array, step: int) -> Array:
    """``work(rows)``, about ``step`` rows at a time, so that its memory stays bounded."""
    xp, count = namespace(rows), rows.shape[0]
    if library(rows) == "jax" and is_hidden(rows):
        import jax

        return jax.lax.map(jax.checkpoint(work), rows)
    parts = (
        work(rows[i : min(i + step, count), :]) if step > 1 else work(rows[i, :])[None, ...]
        for i in range(0, count, max(step, 1))
    )
    if xp is not np:
        return xp.concat(list(parts))
    first = next(parts)  # joining them would hold the result twice
    result = np.empty((count, *first.shape[1:]), first.dtype)
    for start, part in zip(range(0, count, len(first)), chain([first], parts), strict=True):
        result[start : start + len(part)] = part
    return result


def is_hidden(array: Array) -> bool:
    """Whether the values cannot be looked at, as under ``jit`` and ``vmap``."""
    return is_differentiable(array) and _anywhere(array != array) is None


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
