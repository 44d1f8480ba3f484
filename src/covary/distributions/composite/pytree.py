"""A Mixture as a JAX pytree, whose leaves are its components' and its log weights."""

from functools import cache
from typing import Any

from covary.algebra import arrays


@cache
def register(kind: Any) -> None:
    import jax

    def flatten(mixture: Any) -> tuple[Any, Any]:
        if (leaves := vars(mixture).get("_leaves")) is None:
            weights = arrays.over_batch(mixture._log_weights, 0, mixture._shape)
            leaves = mixture._parts, weights, mixture.log_evidence
        return leaves, mixture._scalar

    def unflatten(scalar: bool, leaves: Any) -> Any:
        parts, log_weights, log_evidence = leaves
        fields = {"belief": parts._belief, "names": parts._names, "bounds": None, "scalar": scalar}
        mixture = kind._of(**fields, log_weights=log_weights, log_evidence=log_evidence)
        vars(mixture)["_leaves"] = leaves  # JAX may have put anything in place of the arrays
        return mixture

    jax.tree_util.register_pytree_node(kind, flatten, unflatten)
