"""Makes a Gaussian a JAX pytree, so that it passes through ``jit``, ``vmap`` and ``grad``."""

from typing import Any

from covary.algebra.backend import library
from covary.algebra.belief import Belief

_registered: set[type] = set()


def register(kind: Any) -> None:
    """Register a class of Gaussians, the first time that one holds JAX arrays."""
    if kind in _registered:
        return
    import jax

    _registered.add(kind)
    extras = kind._EXTRAS

    def flatten(gaussian: Any) -> tuple[Any, Any]:
        belief = gaussian._belief
        if library(belief.mean) and "unflattened" not in gaussian._known:
            # Every leaf needs the batch axes for vmap, and a scan needs the same leaves each time.
            margin = belief.mean * 0 if belief.margin is None else belief.margin
            belief = belief._replace(margin=margin).broadcast()
        leaves = belief.mean, belief.factor, belief.flat, belief.margin
        static = belief.diagonal, belief.eps, gaussian._names, gaussian._scalar
        return (*leaves, *(getattr(gaussian, extra) for extra in extras)), static

    def unflatten(static: Any, leaves: Any) -> Any:
        (diagonal, eps, names, scalar), (mean, factor, flat, margin, *rest) = static, leaves
        gaussian: Any = object.__new__(kind)
        gaussian._hold(Belief(mean, factor, flat, diagonal, eps, margin), names, scalar)
        gaussian._known["unflattened"] = True  # JAX may put anything in the leaves
        for extra, value in zip(extras, rest, strict=True):
            setattr(gaussian, extra, value)
        return gaussian

    jax.tree_util.register_pytree_node(kind, flatten, unflatten)
