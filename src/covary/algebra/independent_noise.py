"""Readings of single variables, where the covariance is a diagonal plus at most a few factors.

The factors are updated from all the readings together. Given the factors the variables are
independent, so each then takes its own reading as a problem of size one. The cost is O(d k²).
"""

from collections.abc import Sequence

import numpy as np

from covary.algebra import arrays, density, tolerances
from covary.algebra.backend import Array, detach, known_all, known_any, namespace, possibly
from covary.algebra.belief import Belief, only, zero_cancelled
from covary.algebra.covariance import Diagonal, LowRank, from_parts, is_low_rank
from covary.algebra.step import Contradiction, Update
from covary.algebra.woodbury import Woodbury


def suits(belief: Belief, index: Sequence[int], reading: Belief) -> bool:
    """Whether ``observe`` can take this problem, and keep the form of the covariance."""
    form, noise = belief.covariance, reading.covariance
    if not isinstance(form, (Diagonal, LowRank)):
        return False
    few = isinstance(noise, Diagonal) or is_low_rank(belief.size, form.width() + noise.width())
    distinct = type(index) is range or len(set(index)) == len(index)
    return few and distinct and belief.flat is None and reading.flat is None


def observe(belief: Belief, index: Sequence[int], reading: Belief) -> Update:
    """The belief after the variables at ``index`` were read. A NaN was not read."""
    xp, y, eps = namespace(belief.mean), reading.mean, max(belief.eps, reading.eps)
    (loadings, noise), (shared, sd) = belief.covariance.parts(), reading.covariance.parts()
    own = arrays.take(noise, index, -1)
    total = arrays.root(own**2 + sd**2)
    predicted = _predict(belief, index, reading, total, eps)
    # Given the factors, the posterior is `kept` of the prior plus `gain` of the reading.
    kept = (sd / arrays.nonzero(total)) ** 2
    gain = xp.where(total == 0, 1.0, (own / arrays.nonzero(total)) ** 2)
    if not known_all(seen := y == y):
        predicted, y = only(predicted, seen), arrays.keep(seen, y)
        gain, kept = arrays.keep(seen, gain), xp.where(seen, kept, 1.0)
    kept = arrays.scatter(kept, index, belief.size, 1.0)

    def gained(values: Array) -> Array:
        return arrays.scatter(values, index, belief.size, 0.0)

    z, outside = density.standardize(predicted, triangle := predicted.triangle, y)
    if outside is not None and known_any(outside):
        raise _contradiction(predicted, y)
    mean, error, distance = belief.mean, belief.round_off(), arrays.squares(z)

    if isinstance(triangle, Woodbury):
        factors, root = triangle.factor_mean(y - predicted.mean), triangle.factor_root()
        width, before = loadings.shape[-1], loadings
        mean = mean + arrays.apply(before, factors[..., :width])
        loadings = arrays.matmul(before, root[..., :width, :])
        if possibly(total == 0):  # exact facts can fix other variables, but for round-off
            slack = triangle.factor_error(2 * predicted.round_off())[..., :width]
            moved = tolerances.rounding(eps) * belief.sd() * arrays.root(distance)[..., None]
            error = error + moved + arrays.apply(abs(before), slack)
            loadings = zero_cancelled(loadings, tolerances.cancellation(eps) * arrays.norms(before))
        loadings = kept[..., None] * loadings
        if shared.shape[-1]:  # the noise of the readings has factors of its own
            y = y - arrays.apply(shared, factors[..., width:])
            read = gain[..., None] * arrays.matmul(shared, root[..., width:, :])
            loadings = loadings - gained(read.mT).mT

    mean, noise = kept * mean + gained(gain * y), noise * arrays.root(kept)
    error = detach(kept * error + gained(gain * arrays.keep(seen, reading.round_off())))
    if outside is not None:  # compiled code cannot raise
        mean = arrays.nan_where(outside[..., None], mean)
        distance = xp.where(outside, np.inf, distance)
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
    *where, dead = arrays.first_true(density.off_support(predicted, triangle, y, z))
    weights = np.eye(1, predicted.size, dead)[0]
    if isinstance(triangle, Woodbury):
        weights = triangle.relation(tuple(where), dead)
        share = abs(weights) * arrays.member(predicted.sd(), tuple(where), 1)
        weights = np.where(share >= tolerances.validity(predicted.eps) * share.max(), weights, 0)
    return Contradiction(tuple(where), weights, float(arrays.member(z, tuple(where), 1)[dead]))
