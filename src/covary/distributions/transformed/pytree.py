"""A Transformed as a JAX pytree, whose leaves are the Gaussian's and the maps' parameters."""

from functools import cache
from typing import Any

from covary.distributions.gaussian.pytree import is_from_leaves
from covary.distributions.transformed.chain import Step
from covary.distributions.transformed.maps import Map


@cache
def register(kind: Any) -> None:
    import jax

    def flatten(whole: Any) -> tuple[Any, Any]:
        maps = [step.map for step in whole._chain]
        static = [(m.forward, m.inverse, m.log_stretch, m.elementwise) for m in maps]
        indices = [step.places for step in whole._chain]
        # Every leaf needs the batch axes for vmap, but JAX may have put anything in the leaves.
        shape = () if is_from_leaves(whole._gaussian) else whole._gaussian.batch_shape
        parameters = [step.batched(shape) for step in whole._chain]
        return (whole._gaussian, parameters), (tuple(static), tuple(indices))

    def unflatten(static: Any, leaves: Any) -> Any:
        steps = (
            Step(Map(*functions, *parameters, elementwise=elementwise), index)
            for (*functions, elementwise), index, parameters in zip(*static, leaves[1], strict=True)
        )
        return kind._of(leaves[0], tuple(steps))

    jax.tree_util.register_pytree_node(kind, flatten, unflatten)
