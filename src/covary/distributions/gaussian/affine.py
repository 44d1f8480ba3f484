"""Variables that are derived from others."""

from collections.abc import Hashable
from typing import Any

from covary.algebra import arrays
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array
from covary.algebra.belief import Belief
from covary.algebra.exposure import expose
from covary.data import labelled
from covary.distributions.gaussian.evidence import read_coefficients
from covary.names import Names


def transform(belief: Belief, matrix: Array) -> Belief:
    """The belief about ``matrix @ x``, for a matrix that may be of another type."""
    labelled.batch_shape({"the Gaussian": belief.batch_shape, "the matrix": matrix.shape[:-2]})
    belief = belief.promote(matrix)
    return beliefs.transform(belief, arrays.cast(matrix, belief.mean))


def assign(belief: Belief, names: Names, name: Hashable, rule: Any) -> tuple[Belief, Names]:
    """The belief with one variable added or replaced, by weights or by a function."""
    if callable(rule):
        from covary.distributions.propagate import propagate

        belief = belief.replace(covariance=belief.factor)  # so that both are written in one z
        joint = beliefs.stack(belief, propagate(belief, names, name, rule))
    else:
        weights = read_coefficients(names, rule, repr(name), belief.mean)[..., None, :]
        belief = belief.promote(weights)
        form = expose(belief, arrays.cast(weights, belief.mean))
        belief = belief.replace(covariance=belief.factor if form is None else form.loadings)
        joint = beliefs.stack(belief, transform(belief, weights))
        if form is not None:
            joint = joint.replace(covariance=form.with_loadings(joint.factor))
    if name not in names:
        return joint, (*names, name)
    order = [len(names) if old == name else i for i, old in enumerate(names)]
    return beliefs.marginal(joint, order), names
