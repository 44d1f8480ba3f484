"""The arguments of a Gaussian's arithmetic, and variables that are derived from others."""

from collections.abc import Hashable, Mapping
from typing import Any

from covary.algebra import arrays
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array
from covary.algebra.belief import Belief
from covary.algebra.factorize import check_finite
from covary.data import labelled
from covary.distributions.gaussian.evidence import read_coefficients
from covary.names import Names


def read_operand(
    belief: Belief, names: Names, scalar: bool, value: Any, what: str, neutral: float
) -> tuple[Belief, Array]:
    """The belief, and a number for each variable. A mapping leaves other variables ``neutral``."""
    like = belief.mean
    if isinstance(value, Mapping):
        labels, array = labelled.read(value, what, like)
        array = arrays.scatter(array, labelled.locate_once(names, labels), len(names), neutral)
    elif scalar:
        array = arrays.as_floats(value, what, like)[..., None]
    else:
        array = labelled.vector(value, names, what, like) + arrays.zeros((len(names),), like)
    check_finite(array, what)
    labelled.batch_shape({"the Gaussian": belief.batch_shape, f"the {what}": array.shape[:-1]})
    belief = belief.promote(array)
    return belief, arrays.cast(array, belief.mean)


def transform(belief: Belief, matrix: Array) -> Belief:
    """The belief about ``matrix @ x``, for a matrix that may be of another type."""
    labelled.batch_shape({"the Gaussian": belief.batch_shape, "the matrix": matrix.shape[:-2]})
    belief = belief.promote(matrix)
    return beliefs.transform(belief, arrays.cast(matrix, belief.mean))


def assign(belief: Belief, names: Names, name: Hashable, rule: Any) -> tuple[Belief, Names]:
    """The belief with one variable added or replaced, by weights or by a function."""
    belief = belief.replace(covariance=belief.factor)  # the new variable is written in the same z
    if callable(rule):
        from covary.distributions.propagate import propagate

        new = propagate(belief, names, name, rule)
    else:
        weights = read_coefficients(names, rule, repr(name), belief.mean)
        belief = belief.promote(weights)
        new = transform(belief, weights[..., None, :])
    joint = beliefs.stack(belief, new)
    if name not in names:
        return joint, (*names, name)
    order = [len(names) if old == name else i for i, old in enumerate(names)]
    return beliefs.marginal(joint, order), names
