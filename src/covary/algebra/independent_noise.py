"""Readings of single variables, where the covariance is a diagonal plus at most a few factors.

The factors are updated from all the readings together. Given the factors the variables are
independent, so each then takes its own reading as a problem of size one. The cost is O(d k²).
"""

from collections.abc import Sequence

import numpy as np

from covary.algebra import arrays, density, tolerances
from covary.algebra.backend import (
    Array,
    detach,
    known_all,
    known_any,
    namespace,
    possibly,
    to_numpy,
)
from covary.algebra.belief import Belief, only, zero_cancelled
from covary.algebra.covariance import Diagonal, LowRank, from_parts
from covary.algebra.step import Contradiction, Update
from covary.algebra.woodbury import Woodbury


def observe(belief: Belief, index: Sequence[int], reading: Belief) -> Update:
    """The belief after the distinct variables at ``index`` were read. A NaN was not read."""
    xp, size, eps = namespace(belief.mean), belief.size, max(belief.eps, reading.eps)
    (loadings, noise), (shared, sd) = belief.covariance.parts(), reading.covariance.parts()
    own, y = arrays.take(noise, index, -1), reading.mean
    total = arrays.root(own**2 + sd**2)
    predicted = _predict(belief, index, reading, total, eps)
    # The share of each variable's noise that its reading explains, and the share that is left.
    kept = (sd / arrays.nonzero(total)) ** 2
    gain = xp.where(total == 0, 1.0, (own / arrays.nonzero(total)) ** 2)
    if not known_all(seen := y == y):
        predicted, y = only(predicted, seen), arrays.keep(seen, y)
        gain, kept = arrays.keep(seen, gain), xp.where(seen, kept, 1.0)

    triangle = predicted.triangle
    z, outside = density.standardize(predicted, triangle, y)
    if outside is not None and known_any(outside):
        raise _contradiction(predicted, y)
    distance = arrays.squares(z)

    def spread(values: Array, filler: float = 0.0) -> Array:
        return arrays.scatter(values, index, size, filler)

    mean, kept = belief.mean, spread(kept, 1.0)
    prior_error, noise = belief.round_off(), noise * arrays.root(kept)
    if isinstance(triangle, Woodbury):
        factors, root = triangle.factor_mean(y - predicted.mean), triangle.factor_root()
        width = loadings.shape[-1]
        mean = mean + arrays.apply(loadings, factors[..., :width])
        y = y - arrays.apply(shared, factors[..., width:])
        after = arrays.matmul(loadings, root[..., :width, :])
        if possibly(total == 0):
            slack = triangle.factor_error(2 * predicted.round_off())[..., :width]
            moved = tolerances.rounding(eps) * belief.sd() * arrays.root(distance)[..., None]
            prior_error = prior_error + moved + arrays.apply(abs(loadings), slack)
            after = zero_cancelled(after, tolerances.cancellation(eps) * arrays.norms(loadings))
        loadings = kept[..., None] * after
        if shared.shape[-1]:
            read = gain[..., None] * arrays.matmul(shared, root[..., width:, :])
            loadings = loadings - spread(read.mT).mT
    mean = kept * mean + spread(gain * y)
    error = None
    if possibly(noise == 0):
        reading_error = arrays.keep(seen, reading.round_off())
        error = detach(kept * prior_error + spread(gain * reading_error))
    if outside is not None:
        mean, distance = (
            arrays.nan_where(outside[..., None], mean),
            xp.where(outside, np.inf, distance),
        )
    posterior = Belief(mean, from_parts(loadings, noise), None, eps, error)
    return Update(posterior, density.log_normalizer(triangle) - distance / 2, distance)


def _predict(
    belief: Belief, index: Sequence[int], reading: Belief, noise: Array, eps: float
) -> Belief:
    """What the readings were expected to be, in the belief's factors and then the reading's."""
    mean, shared = arrays.take(belief.mean, index, -1), reading.covariance.parts()[0]
    loadings = arrays.take(belief.covariance.parts()[0], index, -2)
    loadings = arrays.join([loadings, shared], -1) if shared.shape[-1] else loadings
    errors = [] if reading.mean_error is None else [reading.mean_error]
    errors += [] if belief.mean_error is None else [arrays.take(belief.mean_error, index, -1)]
    covariance = LowRank(loadings, noise) if loadings.shape[-1] else Diagonal(noise)
    return Belief(mean, covariance, None, eps, sum(errors) if errors else None)


def _contradiction(predicted: Belief, y: Array) -> Contradiction:
    triangle = predicted.triangle
    z = triangle.solve(y - predicted.mean)
    *where, dead = found = arrays.first_true(density.off_support(predicted, triangle, y, z))
    weights = np.eye(1, predicted.size, dead)[0]
    if isinstance(triangle, Woodbury):
        weights = triangle.relation(tuple(where), dead)
        share = abs(weights) * arrays.member(predicted.sd(), tuple(where), 1)
        weights = np.where(share >= tolerances.validity(predicted.eps) * share.max(), weights, 0)
    return Contradiction(tuple(where), weights, float(to_numpy(z)[found]))
