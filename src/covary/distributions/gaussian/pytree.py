"""Makes a Gaussian a JAX pytree, so that it passes through ``jit``, ``vmap`` and ``grad``."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from covary.algebra import arrays
from covary.algebra.backend import Array


@dataclass(frozen=True)
class Skeleton:
    """A Gaussian without its arrays. Two with the same ``layout`` can share compiled code."""

    layout: tuple[Any, ...]
    gaussian: Any = field(compare=False)


@cache
def register(kind: type) -> None:
    """Register a class of Gaussians, the first time that one holds JAX arrays."""
    import jax

    jax.tree_util.register_pytree_node(kind, _flatten, _unflatten)


def is_from_leaves(gaussian: Any) -> bool:
    """Whether JAX built this Gaussian. It may have put anything in place of the arrays."""
    return "_from_leaves" in vars(gaussian)


def _flatten(gaussian: Any) -> tuple[list[Array], Skeleton]:
    leaves: list[Array] = []

    def collect(array: Array, core: int) -> int:
        leaves.append(array)
        return core

    if not is_from_leaves(gaussian):
        # Every leaf needs the batch axes for vmap, and a scan needs the same leaves each time.
        belief, batch = gaussian._belief, gaussian.batch_shape
        if belief.mean_error is None:
            gaussian = gaussian._holding(belief.replace(mean_error=belief.mean * 0))
        gaussian = gaussian._map(lambda array, core: arrays.over_batch(array, core, batch))
    empty, belief = gaussian._map(collect), gaussian._belief
    form = type(empty._belief.covariance), belief.flat is None, belief.eps
    return leaves, Skeleton((*form, gaussian._names, gaussian._scalar), empty)


def _unflatten(skeleton: Skeleton, leaves: Any) -> Any:
    remaining = iter(leaves)
    gaussian = skeleton.gaussian._map(lambda _, core: next(remaining))
    vars(gaussian)["_from_leaves"] = True
    return gaussian
