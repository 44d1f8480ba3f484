"""Rows with holes: each row's NaNs are conditioned on the rest of that row."""

from covary.algebra import arrays, density
from covary.algebra.backend import Array, namespace
from covary.algebra.belief import Belief
from covary.algebra.condition import condition, only


def score(belief: Belief, x: Array) -> tuple[Array, Array]:
    """The squared distance of each row's seen cells, and the log density at their mean."""
    seen = ~namespace(x).isnan(x)
    marginals = only(belief, seen)
    triangle = density.triangle_of(marginals)
    distance = density.squared_distance(marginals, triangle, arrays.keep(seen, x))
    return distance, density.log_normalizer(triangle)


def fill(belief: Belief, x: Array) -> tuple[Array, Array]:
    """The rows with each hole at its conditional mean, and the conditional sds, zero where seen."""
    xp, everything = namespace(x), range(belief.size)
    hole = xp.isnan(x)
    after = condition(belief, everything, x, everything).belief
    mean, sd = after.mean, after.sd()
    if after.flat is not None:
        unknown = after.unknown()
        mean, sd = xp.where(unknown, float("nan"), mean), xp.where(unknown, float("inf"), sd)
    return xp.where(hole, mean, x), arrays.keep(hole, sd)
