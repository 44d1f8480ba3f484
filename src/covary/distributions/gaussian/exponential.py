"""A Gaussian as a member of the exponential family, whose parameters come from the precision."""

from typing import Any, NamedTuple

from covary.algebra import arrays, conversion, information, tolerances
from covary.algebra.backend import Array, known_any
from covary.algebra.belief import Belief
from covary.data import labelled
from covary.distributions.gaussian.parameters import read_mean, read_spread
from covary.errors import CovaryError
from covary.names import Names


class Natural(NamedTuple):
    """``eta1 = cov⁻¹ mean`` and ``eta2 = -cov⁻¹ / 2``."""

    eta1: Array
    eta2: Array


class Statistics(NamedTuple):
    """``x`` and ``x xᵀ``, or their expectations."""

    first: Array
    second: Array


def read_natural(eta1: Any, eta2: Any, names: Any) -> tuple[Belief, Names, bool]:
    """The belief with these natural parameters, its names, and whether it is a scalar."""
    eta1, labels, scalar = read_mean(eta1, names, (eta2,))
    if scalar:
        eta2 = conversion.as_floats(eta2, "eta2", eta1)[..., None, None]
    precision = -2 * labelled.matrix(eta2, labels, "eta2", eta1)
    try:
        belief = read_spread(eta1, labels, precision=precision)
    except CovaryError as cause:
        raise CovaryError(f"-2 * eta2 must be a precision matrix, and this {cause}") from None
    if belief.flat is not None:
        pull = arrays.apply(belief.flat.mT, belief.mean)
        terms = arrays.apply(abs(belief.flat).mT, abs(belief.mean))
        if known_any(abs(pull) > tolerances.support(belief.eps) * terms):
            raise CovaryError(
                "eta1 pulls along a direction in which eta2 is zero, so there is no mean."
            )
    mean = arrays.apply(belief.factor, arrays.apply(belief.factor.mT, belief.mean))
    return belief.replace(mean=mean), labels, scalar


def precision_root(belief: Belief, task: str) -> Array:
    """``W`` with ``precision = Wᵀ W``. A singular belief is refused for this task."""
    root, singular = information.precision_root(belief)
    if known_any(singular):
        raise CovaryError(
            f"A singular Gaussian has no {task}: some combination of its variables is known "
            "exactly. Select variables that do not determine each other."
        )
    return arrays.nan_where(singular[..., None], root)
