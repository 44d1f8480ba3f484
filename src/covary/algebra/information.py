"""Precision, correlation, entropy, and the distances between two Gaussians."""

import numpy as np

from covary.algebra import arrays, density, tolerances
from covary.algebra.backend import Array, namespace
from covary.algebra.belief import Belief
from covary.algebra.conditional import Conditional
from covary.algebra.covariance import Diagonal, LowRank
from covary.algebra.flat import eliminate
from covary.algebra.rotate import nearest_rotation, rotate, triangulate
from covary.algebra.woodbury import Woodbury, whitener


def precision_root(belief: Belief) -> tuple[Array, Array]:
    """``W`` with ``precision = Wᵀ W``, unless some rows are exact constraints, which it marks."""
    xp = namespace(belief.mean)
    proper = arrays.eye(belief.size, belief.mean)  # the combinations that have no flat part
    if belief.flat is not None:
        cut = tolerances.cancellation(belief.eps)
        proper = proper - eliminate(belief.flat, belief.size, belief.sd(), cut)[1]
    triangle = triangulate(arrays.matmul(proper, belief.factor), belief.eps)
    root = triangle.solve_columns(proper)
    if triangle.live is None:
        return root, xp.zeros_like(belief.mean, dtype=xp.bool)
    return root, xp.any(~triangle.live[..., None] & (root != 0), axis=-1)


def corr(cov: Array, sign: int = 1) -> Array:
    """The correlations in a covariance matrix, times ``sign`` off the diagonal."""
    xp, unit = namespace(cov), 1 / arrays.nonzero(arrays.root(arrays.diagonal(cov)))
    found = xp.clip(cov * (sign * unit[..., None] * unit[..., None, :]), -1, 1)
    return xp.where(arrays.eye(found.shape[-1], found) > 0, 1.0, found)


def rank(belief: Belief) -> Array | int:
    """The number of directions in which the variables vary, flat ones included."""
    if belief.flat is None:
        return belief.triangle.rank()
    return arrays.total(arrays.cast(~precision_root(belief)[1], belief.mean))


def entropy(belief: Belief) -> Array:
    """The differential entropy on the support, in nats."""
    triangle = belief.triangle
    return triangle.rank() / 2 - density.log_normalizer(triangle)


def kl(first: Belief, second: Belief) -> Array:
    """KL(first ‖ second).

    It is a sum of non-negative terms: the trace formula has no correct digit for close Gaussians.
    """
    forms = {type(first.covariance), type(second.covariance)}
    if LowRank in forms and forms <= {LowRank, Diagonal}:
        return _kl_low_rank(first, second)
    xp, triangle = namespace(first.mean), second.triangle
    live = triangle.live
    z, outside = density.standardize(second, triangle, first.mean)
    if _both_diagonal(first, second):
        stretch, others = triangle.solve(first.sd()), z * z
        if live is not None:
            leaves, stretch = ~live & (stretch != 0), xp.where(live, stretch, 1.0)
    else:
        ratio = triangle.solve_columns(first.factor)
        if live is not None:
            slack = tolerances.support(max(first.eps, second.eps)) * triangle.sort(first.sd())
            leaves = ~live & (arrays.norms(ratio) > slack)
            stand_ins = arrays.diagonal_matrix(arrays.cast(~live, ratio))  # each adds nothing
            ratio = arrays.join([arrays.keep(live[..., None], ratio), stand_ins], -1)
        own = triangulate(ratio, first.eps)
        lower = own.only_live(own.lower, columns=True)
        stretch, others = abs(arrays.diagonal(lower)), z * z + arrays.squares(xp.tril(lower, k=-1))
    variance = stretch * stretch
    with np.errstate(divide="ignore"):  # a direction that only the second has gives infinity
        value = arrays.total(variance - 1 - xp.log(variance) + others) * 0.5
    return value if live is None else xp.where(outside | xp.any(leaves, axis=-1), np.inf, value)


def mutual_information(first: Array, second: Array, eps: float) -> Array:
    """The information shared by two vectors with these factors, over the same ``z``."""
    xp, cut = namespace(first), tolerances.cancellation(eps)
    own = triangulate(second, eps)
    white = own.only_live(own.solve_columns(second).mT, columns=True).mT
    conditional = Conditional.of(first, white, eps)
    left = conditional.rest.factor
    rest = rotate(left, None, xp.ones_like(arrays.total(left)), cut)[0]
    # The pivots are sines, which round to one under a weak dependence: then sum squared cosines.
    weak = arrays.total(arrays.squares(conditional.cross))
    value = xp.where(weak < eps**0.5, weak / 2, -rest.log_determinant())
    return xp.where(xp.asarray(rest.rank() < own.rank()), float("inf"), value)


def wasserstein(first: Belief, second: Belief) -> Array:
    """The 2-Wasserstein distance: the least distance between the factors over all rotations."""
    shift = arrays.squares(first.mean - second.mean)
    if _both_diagonal(first, second):
        return arrays.root(shift + arrays.squares(first.sd() - second.sd()))
    ours, theirs = first.factor, second.factor
    width = max(ours.shape[-1], theirs.shape[-1], 1)
    ours, theirs = arrays.widen(ours, width), arrays.widen(theirs, width)
    nearest = arrays.matmul(theirs, nearest_rotation(arrays.matmul(theirs.mT, ours), first.eps))
    return arrays.root(shift + arrays.total(arrays.squares(ours - nearest)))


def _kl_low_rank(first: Belief, second: Belief) -> Array:
    """The trace formula, with each variable's terms cancelled before they are summed."""
    ours, theirs = _woodbury(first), _woodbury(second)
    xp, (z, outside) = namespace(first.mean), density.standardize(second, theirs, first.mean)
    loadings, noise = theirs.without_pivot_noise(*first.covariance.parts())
    white = arrays.squares(theirs.solve_columns(loadings))
    trace = theirs.only_live(white + noise**2 * theirs.precisions - 1)
    terms = trace / 2 + xp.log(theirs.scales.divisor / ours.scales.divisor)
    core = (theirs.log_core + theirs.log_tilt) - (ours.log_core + ours.log_tilt)
    value = arrays.total(terms) + core
    differ = xp.asarray(ours.rank() != theirs.rank())
    if theirs.live is not None:
        slack = tolerances.support(max(first.eps, second.eps)) * first.sd()
        differ = differ | outside | xp.any(~theirs.live & (white + noise**2 > slack**2), axis=-1)
    value = arrays.zero_keep_gradient(value < 0, value) + arrays.squares(z) / 2
    return xp.where(differ, np.inf, value)


def _woodbury(belief: Belief) -> Woodbury:
    if isinstance(triangle := belief.triangle, Woodbury):
        return triangle
    loadings, noise = belief.covariance.parts()
    return whitener(arrays.widen(loadings, 1), noise, belief.eps)


def _both_diagonal(first: Belief, second: Belief) -> bool:
    return isinstance(first.covariance, Diagonal) and isinstance(second.covariance, Diagonal)
