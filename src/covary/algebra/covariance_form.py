"""Conditioning a large, well-conditioned Gaussian by the textbook's subtraction of matrices.

That takes a small part of the work of a rotation. It is used only where a bound shows that half
the digits survive in every direction, and nearly all of them in every variance. Otherwise each
function here returns None, and the caller rotates a factor instead.
"""

from collections.abc import Sequence

import numpy as np

from covary.algebra import arrays, density, tolerances
from covary.algebra.backend import Array, known_finite
from covary.algebra.belief import Belief
from covary.algebra.conditional import Conditional
from covary.algebra.covariance import Explicit, is_on_host, keeps_digits
from covary.algebra.step import Update
from covary.algebra.summation import plus


def condition(
    belief: Belief, index: Sequence[int], values: Array, rest: Sequence[int]
) -> Update | None:
    """``condition.condition``, by a Schur complement."""
    if not (len(index) and len(rest) and _suits(belief, values, belief.eps)):
        return None
    cov, mean = belief.covariance.matrix, belief.mean
    rows = arrays.take(cov, index, -2)
    known, between = arrays.take(rows, index, -1), arrays.take(rows, rest, -1)
    return _update(
        Conditional.from_blocks(known, between, arrays.submatrix(cov, rest)),
        values - arrays.take(mean, index, -1),
        arrays.take(mean, rest, -1),
        arrays.take(belief.sd(), rest, -1),
        belief.covariance.inflation,
        belief.eps,
    )


def observe(belief: Belief, through: Array | Sequence[int], reading: Belief) -> Update | None:
    """``condition.observe``, by the Kalman update."""
    eps, listed = max(belief.eps, reading.eps), isinstance(through, Sequence)
    if not 0 < reading.size <= 2 * belief.size or not (listed or np.ndim(through) == 2):
        return None
    if not (_suits(reading, reading.mean, eps) and _suits(belief, reading.mean, eps)):
        return None

    def read(array: Array) -> Array:
        """``through`` times each vector along the last axis."""
        return arrays.take(array, through, -1) if listed else arrays.apply(through, array)

    # Precisions add, so the posterior's inflation, in the prior's units, gains the readings' own.
    prior, noise = belief.covariance, reading.covariance
    if listed:
        gained = np.bincount(through, (read(prior.sd) / noise.sd) ** 2).max() * noise.inflation
    else:
        worst = max(noise.inflation - reading.size + 1, 1)  # of the noise, in any one direction
        gained = worst * arrays.apply(np.square(through), prior.sd**2) @ noise.sd**-2.0
    inflation = prior.inflation + float(gained)
    if not keeps_digits(inflation, eps, of_factor=not isinstance(prior, Explicit)):
        return None
    between = arrays.take(prior.matrix, through, -2) if listed else through @ prior.matrix
    conditional = Conditional.from_blocks(
        plus(Explicit(read(between)), noise), between, prior.matrix
    )
    residual = reading.mean - read(belief.mean)
    return _update(conditional, residual, belief.mean, prior.sd, inflation, eps)


def _suits(belief: Belief, values: Array, eps: float) -> bool:
    if belief.flat is not None or not is_on_host(belief.covariance):
        return False
    return known_finite(values) and keeps_digits(belief.covariance.inflation, eps)


def _update(
    conditional: Conditional, residual: Array, mean: Array, sd: Array, inflation: float, eps: float
) -> Update | None:
    """The variables that had this ``mean`` and ``sd``, unless the subtraction took most of one."""
    cov = conditional.rest.matrix
    if not (cov.diagonal() > tolerances.comfortable_pivot(eps) * sd**2).all():
        return None
    shift, z = conditional.at(residual)
    distance = arrays.squares(z)
    posterior = Belief(mean + shift, Explicit(cov, inflation=inflation), None, eps)
    return Update(posterior, density.log_normalizer(conditional.known) - distance / 2, distance)
