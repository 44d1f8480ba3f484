"""Variables as functions of others: those that are derived, and the line that one follows."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from covary.algebra import arrays
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array
from covary.algebra.belief import Belief
from covary.algebra.conditional import Conditional
from covary.algebra.exposure import expose
from covary.data import labelled
from covary.distributions import flat
from covary.distributions.gaussian.evidence import read_coefficients
from covary.names import Names


class Line(NamedTuple):
    """``E[y | x] = intercept + slopes @ x``, and the covariance of ``y`` about that line."""

    slopes: Array
    intercept: Array
    cov: Array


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


def regress(belief: Belief, names: Names, y: Any, on: Any) -> tuple[Array, Belief]:
    """The slopes of the variables ``y`` on those of ``on``, and the belief about what is left."""
    targets, known = two_marginals(belief, names, y, on, "regression line")
    conditional = Conditional.of(known.factor, targets.factor, known.eps)
    slopes = conditional.slopes
    return slopes, Belief(targets.mean - arrays.apply(slopes, known.mean), conditional.rest)


def two_marginals(belief: Belief, names: Names, a: Any, b: Any, task: str) -> tuple[Belief, Belief]:
    """The beliefs about two sets of variables, with factors over the same ``z``."""
    first, second = (labelled.locate_once(names, keys) for keys in (a, b))
    index, count = first + second, len(first)
    both = flat.proper(beliefs.marginal(belief, index), [names[i] for i in index], task)
    both = both.replace(covariance=both.factor)
    return beliefs.marginal(both, range(count)), beliefs.marginal(both, range(count, len(index)))
