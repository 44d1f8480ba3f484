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
from covary.algebra.covariance import LARGE, Explicit, is_on_host, keeps_digits, plus
from covary.algebra.step import Update


def condition(
    belief: Belief, index: Sequence[int], values: Array, rest: Sequence[int]
) -> Update | None:
    """``condition.condition``, by a Schur complement."""
    if not (len(index) and len(rest) and _suits(belief, belief.size, belief.eps, values)):
        return None
    cov, (mean, sd) = belief.covariance.matrix, (belief.mean, belief.sd())
    blocks = (
        arrays.submatrix(cov, *pair) for pair in ((index, index), (index, rest), (rest, rest))
    )
    return _update(
        Conditional.from_blocks(*blocks),
        values - arrays.take(mean, index, -1),
        arrays.take(mean, rest, -1),
        arrays.take(sd, rest, -1),
        belief.covariance.inflation,
        belief.eps,
    )


def observe(belief: Belief, through: Array | Sequence[int], reading: Belief) -> Update | None:
    """``condition.observe``, by the Kalman update."""
    size, eps, listed = belief.size, max(belief.eps, reading.eps), isinstance(through, Sequence)
    if size <= LARGE or not 0 < reading.size <= 2 * size or not (listed or np.ndim(through) == 2):
        return None
    if not (_suits(reading, size, eps, reading.mean) and _suits(belief, size, eps, reading.mean)):
        return None
    # Precisions add, so this bounds the posterior's inflation in the units of the prior.
    cov, sd, noise = belief.covariance.matrix, belief.sd(), reading.sd()
    if listed:
        sharpness = np.bincount(through, (arrays.take(sd, through, -1) / noise) ** 2).max()
        sharpness *= reading.covariance.inflation
    else:
        sharpness = arrays.apply(np.square(through), sd**2) @ noise**-2.0
        sharpness *= reading.covariance.inflation - reading.size + 1 if reading.size > 1 else 1
    inflation = belief.covariance.inflation + float(sharpness)
    if not keeps_digits(inflation, eps):
        return None
    if listed:
        cross = arrays.submatrix(cov, through, range(size))
        signal, expected = (
            arrays.submatrix(cov, through, through),
            arrays.take(belief.mean, through, -1),
        )
    else:
        cross = through @ cov
        signal, expected = cross @ np.transpose(through), arrays.apply(through, belief.mean)
    conditional = Conditional.from_blocks(plus(Explicit(signal), reading.covariance), cross, cov)
    return _update(conditional, reading.mean - expected, belief.mean, sd, inflation, eps)


def _suits(belief: Belief, size: int, eps: float, values: Array) -> bool:
    if size <= LARGE or belief.flat is not None or not is_on_host(belief.covariance):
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
