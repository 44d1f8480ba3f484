"""The general conditioning step, for singular, flat or badly scaled problems.

Write the readings in the same ``z`` as the state, and rotate ``z`` until they depend on its first
few entries only. The readings fix those entries, and the others are the new factor. No covariance
is subtracted from another. The rotation does not depend on the values read, so a batch of values
shares it by broadcasting.
"""

from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.backend import Array, detach, known_any, namespace, possibly, to_numpy
from covary.algebra.belief import Belief, flat_or_none, stack, zero_cancelled
from covary.algebra.conditional import Conditional
from covary.algebra.flat import eliminate
from covary.algebra.rotate import compress, log_volume
from covary.algebra.triangle import LOG_2PI, Triangle
from covary.errors import CovaryError


class Exactness(NamedTuple):
    """What it takes to judge exact readings, which can be redundant or impossible."""

    reach: Array  # (..., m): the size of the terms that each row of the factor was summed from
    slack: Array  # (..., m): the round-off in each residual
    weights: Array | None = None  # (..., m, m): each as a sum of the caller's readings


class Innovation(NamedTuple):
    """``residual = factor @ z + flat @ u``, in the ``z`` and ``u`` of the state.

    Noise is further columns of the factor. Readings are either all noisy or all exact.
    """

    residual: Array  # (..., m)
    factor: Array  # (..., m, k)
    flat: Array | None
    exact: Exactness | None = None


class Update(NamedTuple):
    """A belief after some evidence, and how probable that evidence was."""

    belief: Belief
    log_evidence: Array
    squared_surprise: Array

    def then(self, later: "Update") -> "Update":
        return Update(
            later.belief,
            self.log_evidence + later.log_evidence,
            self.squared_surprise + later.squared_surprise,
        )


class Contradiction(CovaryError):
    """At index ``where`` of the batch, ``weights @ readings`` is ``gap`` more than it can be."""

    def __init__(self, where: tuple[int, ...], weights: np.ndarray, gap: float) -> None:
        super().__init__("The facts contradict each other.")
        self.where, self.weights, self.gap = where, weights, gap


def absorb(state: Belief, readings: Innovation) -> Update:
    """The state after the readings."""
    xp, width = namespace(state.mean), readings.factor.shape[-1]
    sd, log_evidence = state.sd(), 0.0
    state = state.replace(covariance=arrays.widen(state.factor, width))
    if readings.flat is not None:
        state, readings, sd, log_evidence = _settle_flat(state, readings, sd)

    exact, cut = readings.exact, tolerances.cancellation(state.eps)
    if exact is None:  # each has noise of its own, so none is redundant
        unit, floor = xp.ones_like(arrays.total(readings.factor)), 0.0
    else:
        unit, floor = arrays.nonzero(detach(exact.reach)), cut
    conditional = Conditional.by_rotation(readings.factor, state.factor, unit, floor)
    triangle, factor = conditional.known, conditional.rest.factor
    shift, z = conditional.at(readings.residual)
    distance = arrays.squares(triangle.only_live(z))
    log_evidence = log_evidence - LOG_2PI / 2 * triangle.rank() - triangle.log_determinant()

    if exact is not None:
        inverse, factor = triangle.inverse(), zero_cancelled(factor, cut * sd)
        moved = tolerances.rounding(state.eps) * sd * arrays.root(distance)[..., None]
        state = _with_error(
            state, moved + arrays.apply(abs(arrays.matmul(conditional.cross, inverse)), exact.slack)
        )
        if triangle.live is not None:
            impossible = _check_redundant(triangle, z, readings.factor, exact, state.eps)
            shift = arrays.nan_where(impossible[..., None], shift)
            distance = xp.where(impossible, np.inf, distance) if possibly(impossible) else distance
            # The density is on the support of the readings, which these relations tilt.
            relations = inverse if exact.weights is None else arrays.matmul(inverse, exact.weights)
            log_evidence = log_evidence - log_volume(
                arrays.keep(~triangle.live[..., None], relations)
            )
    posterior = state.replace(mean=state.mean + shift, covariance=compress(factor))
    return Update(posterior, log_evidence - distance / 2, distance)


def _settle_flat(
    state: Belief, readings: Innovation, sd: Array
) -> tuple[Belief, Innovation, Array, Array]:
    """The state, readings, bound on the sds and log evidence once flat directions are settled."""
    (residual, factor, _, exact), size = readings, state.size
    flat = stack(state, Belief(residual, factor, readings.flat)).flat
    cut, count = tolerances.cancellation(state.eps), residual.shape[-1]
    rest, taken, log_pivots = eliminate(flat, count, arrays.norms(detach(factor)), cut)
    gain, mix = taken[..., :size, :], arrays.eye(count, taken) - taken[..., size:, :]
    if exact is not None:
        state = _with_error(state, arrays.apply(abs(gain), exact.slack))
        sd = sd + arrays.apply(abs(gain), exact.reach)
        reach, slack = (arrays.apply(abs(mix), bound) for bound in exact[:2])
        exact = Exactness(
            reach, slack, mix if exact.weights is None else arrays.matmul(mix, exact.weights)
        )
    state = state.replace(
        mean=state.mean + arrays.apply(gain, residual),
        covariance=state.factor - arrays.matmul(gain, factor),
        flat=flat_or_none(rest[..., :size, :]),
    )
    return (
        state,
        Innovation(arrays.apply(mix, residual), arrays.matmul(mix, factor), None, exact),
        sd,
        -log_pivots,
    )


def _with_error(state: Belief, error: Array) -> Belief:
    """The state with this error added to the round-off that its mean may carry."""
    return state.replace(mean_error=detach(state.round_off() + error))


def _check_redundant(
    triangle: Triangle, z: Array, factor: Array, exact: Exactness, eps: float
) -> Array:
    """Refuse a reading that disagrees with those that imply it. If compiled, say where one does."""
    assert triangle.live is not None
    own = (
        tolerances.support(eps) * arrays.norms(factor) + tolerances.cancellation(eps) * exact.reach
    )
    clash = ~triangle.live & (abs(z) > triangle.sort(own) + triangle.carry(exact.slack))
    if known_any(clash):
        found = arrays.first_true(clash)
        where = found[:-1]
        weights = arrays.member(triangle.inverse(), where, 2)[found[-1]]
        share = abs(weights) * arrays.member(exact.reach, where, 1)
        weights = np.where(share >= tolerances.validity(eps) * share.max(), weights, 0)
        if exact.weights is not None:
            weights = weights @ arrays.member(exact.weights, where, 2)
        raise Contradiction(where, weights, float(to_numpy(z)[found]))
    return namespace(z).any(clash, axis=-1)
