"""Precision, entropy, and the distances between two Gaussians."""

import numpy as np

from covary.algebra import arrays, backend, density, tolerances
from covary.algebra.backend import Array, detach, namespace
from covary.algebra.belief import Belief
from covary.algebra.flat import eliminate
from covary.algebra.rotate import cholesky_of, rotate, triangulate
from covary.algebra.triangle import Scales, Triangle

AnyTriangle = Triangle | Scales


def precision_root(belief: Belief) -> tuple[Array, Array]:
    """``W`` with ``precision = Wᵀ W``, unless some rows are exact constraints, which it marks."""
    belief, xp = belief.dense(), namespace(belief.mean)
    proper = arrays.eye(belief.size, belief.mean)  # the combinations that have no flat part
    if belief.flat is not None:
        cut = tolerances.cancellation(belief.eps)
        proper = proper - eliminate(belief.flat, belief.size, belief.sd(), cut)[1]
    triangle = triangulate(proper @ belief.factor, belief.eps)
    whitener = triangle.solve_columns(proper)
    if triangle.live is None:
        return whitener, xp.zeros_like(belief.mean, dtype=xp.bool)
    return whitener, xp.any(~triangle.live[..., None] & (whitener != 0), axis=-1)


def entropy(triangle: AnyTriangle) -> Array:
    """The differential entropy on the support, in nats."""
    return triangle.rank() / 2 - density.log_normalizer(triangle)


def kl(first: Belief, second: Belief, triangle: AnyTriangle) -> Array:
    """KL(first ‖ second), where ``triangle`` is that of ``second``.

    It is a sum of non-negative terms: the trace formula has no correct digit for close Gaussians.
    """
    xp, live = namespace(first.mean), triangle.live
    z, outside = density.standardize(second, triangle, first.mean)
    if first.diagonal and isinstance(triangle, Scales):
        stretch, others = triangle.solve(first.factor), z * z
        if live is not None:
            leaves, stretch = ~live & (stretch != 0), xp.where(live, stretch, 1.0)
    else:
        ratio = triangle.solve_columns(first.dense().factor)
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


def slopes(target: Array, source: Array, eps: float) -> tuple[Array, Array]:
    """``B`` and the factor ``E`` in ``target = B @ source + E``, all over the same ``z``."""
    count = source.shape[-2]
    if (lower := cholesky_of(arrays.join([source, target], -2), eps)) is not None:
        inverse = Triangle(lower[..., :count, :count]).inverse()
        return lower[..., count:, :count] @ inverse, lower[..., count:, count:]
    unit = arrays.nonzero(arrays.norms(detach(source)))
    known, turned = rotate(source, target, unit, tolerances.cancellation(eps))
    explained = known.only_live(turned[..., :count], columns=True)
    return explained @ known.inverse(), turned - arrays.widen(explained, turned.shape[-1])


def mutual_information(first: Array, second: Array, eps: float) -> Array:
    """The information shared by two vectors with these factors, over the same ``z``."""
    xp, cut = namespace(first), tolerances.cancellation(eps)
    own = triangulate(second, eps)
    white = own.only_live(own.solve_columns(second).mT, columns=True).mT
    weights, left = slopes(white, first, eps)
    rest = rotate(left, None, xp.ones_like(arrays.total(left)), cut)[0]
    # The pivots are sines, which round to one under a weak dependence: then sum squared cosines.
    weak = arrays.total(arrays.squares(weights @ first))
    value = xp.where(weak < eps**0.5, weak / 2, -rest.log_determinant())
    return xp.where(xp.asarray(rest.rank() < own.rank()), float("inf"), value)


def wasserstein(first: Belief, second: Belief) -> Array:
    """The 2-Wasserstein distance: the least distance between the factors over all rotations."""
    shift = arrays.squares(first.mean - second.mean)
    if first.diagonal and second.diagonal:
        return arrays.root(shift + arrays.squares(first.factor - second.factor))
    ours, theirs = first.dense().factor, second.dense().factor
    width = max(ours.shape[-1], theirs.shape[-1], 1)
    ours, theirs = arrays.widen(ours, width), arrays.widen(theirs, width)
    # At the best rotation the distance is stationary, so the rotation needs no gradient.
    left, _, right = namespace(ours).linalg.svd(backend.detach(theirs.mT @ ours))
    return arrays.root(shift + arrays.total(arrays.squares(ours - theirs @ left @ right)))
