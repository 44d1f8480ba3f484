"""The arithmetic of a discrete joint over components, in any array library."""

import numpy as np

from covary.algebra import arrays, density
from covary.algebra.backend import Array, choose, detach, known_all, namespace
from covary.algebra.belief import Belief, only


@np.errstate(all="ignore")  # evidence may be impossible under every component
def reweigh(log_weights: Array, log_likelihood: Array, rank: Array | None) -> tuple[Array, Array]:
    """Bayes' rule over the last axis: the new log weights, and the log evidence.

    Densities on supports of different ``rank`` have different units. The lowest rank that is
    possible takes all the weight, as a point mass does against a density.
    """
    xp, terms = namespace(log_weights), log_weights + log_likelihood
    if rank is not None:
        lowest = xp.min(xp.where(terms > -np.inf, rank, np.inf), axis=-1, keepdims=True)
        terms = xp.where(rank > lowest, -np.inf, terms)
    top = detach(xp.max(terms, axis=-1, keepdims=True))
    top = xp.where(top == -np.inf, 0.0, top)
    terms = terms - top
    log_total = xp.log(xp.sum(xp.exp(terms), axis=-1, keepdims=True))
    return terms - log_total, (top + log_total)[..., 0]


def average(weights: Array, values: Array, axis: int) -> Array:
    """The weighted mean along an axis. Of values that are all equal, it is exactly that value."""
    xp = namespace(values)
    rough = detach(xp.sum(weights * values, axis=axis, keepdims=True))
    return xp.squeeze(rough, axis=axis) + xp.sum(weights * (values - rough), axis=axis)


def ranks(belief: Belief, x: Array) -> Array | None:
    """The dimension of each member's density over the seen cells, unless none is singular."""
    if belief.triangle.live is None:
        return None
    seen = x == x
    zeros = arrays.zeros(np.broadcast_shapes(x.shape[:-1], belief.batch_shape), belief.mean)
    return choose(
        seen,
        lambda: belief.triangle.rank() + zeros,
        lambda: only(belief, seen).triangle.rank() + zeros,
    )


def off_support(belief: Belief, x: Array) -> Array | None:
    """Which members cannot give the seen cells of ``x``, unless none is singular."""
    if belief.triangle.live is None:
        return None
    if not known_all(seen := x == x):
        belief, x = only(belief, seen), arrays.keep(seen, x)
    return density.standardize(belief, belief.triangle, x)[1]
