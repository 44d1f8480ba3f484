"""From the ways of stating a mixture to its components and log weights."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from covary.algebra import arrays, conversion
from covary.algebra.backend import Array, detach, known_any, namespace, on_host
from covary.algebra.belief import Belief, marginal
from covary.algebra.covariance import from_parts
from covary.algebra.factorize import check_finite
from covary.data import labelled
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.errors import CovaryError
from covary.names import align


def read_components(components: Any) -> Gaussian:
    """A Gaussian whose last batch axis counts the components."""
    if isinstance(components, list | tuple) and components:
        if all(isinstance(each, Gaussian) for each in components):
            return _stack(components)
    elif isinstance(components, Gaussian) and components.batch_shape[-1:] not in ((), (0,)):
        return components
    raise CovaryError(
        "components must be a list of Gaussians, or one Gaussian whose last batch axis counts "
        "them, such as one with a mean of shape (k, d)."
    )


def _stack(gaussians: Sequence[Gaussian]) -> Gaussian:
    first, members = gaussians[0], []
    for each in gaussians:
        belief = each._proper("mixture")
        conversion.check_together(belief_of(first).mean, belief.mean, "another component")
        order = align(first._names, each._names, "Another component")
        members.append(belief if order is None else marginal(belief, order))
    labelled.batch_shape({f"component {i}": each.batch_shape for i, each in enumerate(members)})
    loadings, noises = zip(*(each.covariance.parts() for each in members), strict=True)
    width = max(part.shape[-1] for part in loadings)

    def rows(vectors: Iterable[Array]) -> Array:
        return arrays.join([vector[..., None, :] for vector in vectors], -2)

    widened = arrays.join([arrays.widen(part, width)[..., None, :, :] for part in loadings], -3, 3)
    stacked = Belief(
        rows(each.mean for each in members),
        from_parts(widened, rows(noises)),
        eps=max(each.eps for each in members),
        mean_error=detach(rows(each.round_off() for each in members)),
    )
    return from_belief(stacked, first._names, all(each._scalar for each in gaussians))


def read_weights(weights: Any, shape: tuple[int, ...], like: Array) -> Array:
    """The logs of the weights, divided by their sum."""
    weights = [1.0] * shape[-1] if weights is None else weights
    weights = labelled.read(weights, "weights", like)[1]
    if weights.shape[-1:] != shape[-1:]:
        raise CovaryError(
            f"weights has shape {tuple(weights.shape)}, but there are {shape[-1]} components: "
            "the last batch axis of the Gaussian counts them."
        )
    labelled.batch_shape({"the components": shape[:-1], "weights": tuple(weights.shape[:-1])})
    check_finite(weights, "weights")
    if known_any(negative := weights < 0):
        where = arrays.first_true(negative)
        raise CovaryError(
            f"The weight of component {where[-1]} is {on_host(weights)[where]:g}, but a weight "
            "cannot be negative."
        )
    xp = namespace(weights)
    if known_any(xp.all(weights == 0, axis=-1)):
        raise CovaryError("The weights are all zero. At least one must be positive.")
    weights = weights / detach(xp.max(weights, axis=-1, keepdims=True))  # lest the sum overflow
    logs = xp.log(arrays.nonzero(weights) / arrays.total(weights)[..., None])
    return xp.where(weights == 0, -np.inf, logs)
