"""The one conditioning step, behind ``given``, ``observe``, ``fuse``, imputation and regression.

Write the readings in the same ``z`` as the state, and rotate ``z`` until they depend on its first
few entries only. The readings fix those entries, and the others are the new factor. No covariance
is subtracted from another. The rotation does not depend on the values read, so a batch of values
shares it by broadcasting.
"""

from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, density, tolerances
from covary.algebra.backend import Array, detach, known_any, namespace, possibly, to_numpy
from covary.algebra.belief import Belief, flush, prune, stack
from covary.algebra.flat import eliminate
from covary.algebra.rotate import compress, rotate
from covary.algebra.triangle import LOG_2PI, Triangle
from covary.errors import CovaryError


class Exactness(NamedTuple):
    """What it takes to judge exact readings, which can be redundant or impossible."""

    reach: Array  # (..., m): the size of the terms that each row of the factor was summed from
    slack: Array  # (..., m): the round-off in each residual
    weights: Array | None = None  # (..., m, m): each as a sum of the caller's readings


class Readings(NamedTuple):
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
    triangle: Triangle | None = None  # the belief's own, if the step happened to find it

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


def absorb(state: Belief, readings: Readings) -> Update:
    """The state after the readings."""
    xp, (count, width) = namespace(state.mean), readings.factor.shape[-2:]
    state, sd, log_evidence = (
        state._replace(factor=arrays.widen(state.factor, width)),
        state.sd(),
        0.0,
    )
    if readings.flat is not None:
        state, readings, sd, log_evidence = _settle_flat(state, readings, sd)

    exact, cut = readings.exact, tolerances.cancellation(state.eps)
    if exact is None:  # noise of its own makes each one news, so there is no rank to decide
        unit, floor = xp.ones_like(arrays.total(readings.factor)), 0.0
    else:
        unit, floor = arrays.nonzero(detach(exact.reach)), cut
    triangle, turned = rotate(readings.factor, state.factor, unit, floor)
    used, factor = triangle.only_live(turned[..., :count], columns=True), turned[..., count:]
    if triangle.live is not None:
        factor = arrays.join([turned[..., :count] - used, factor], -1)
    z = triangle.solve(readings.residual)
    distance, shift = arrays.squares(triangle.only_live(z)), arrays.apply(used, z)
    log_evidence = log_evidence - LOG_2PI / 2 * triangle.rank() - triangle.log_determinant()

    if exact is not None:
        inverse, factor = triangle.inverse(), flush(factor, cut * sd)
        moved = tolerances.rounding(state.eps) * sd * arrays.root(distance)[..., None]
        state = _with_margin(state, moved + arrays.apply(abs(used @ inverse), exact.slack))
        if triangle.live is not None:
            impossible = _check_redundant(triangle, z, readings.factor, exact, state.eps)
            shift = arrays.poison(impossible[..., None], shift)
            distance = xp.where(impossible, np.inf, distance) if possibly(impossible) else distance
            # The density is on the support of the readings, which these relations tilt.
            relations = inverse if exact.weights is None else inverse @ exact.weights
            log_evidence = log_evidence - density.log_volume(
                arrays.keep(~triangle.live[..., None], relations)
            )
    posterior = state._replace(mean=state.mean + shift, factor=compress(factor))
    return Update(posterior, log_evidence - distance / 2, distance)


def _settle_flat(
    state: Belief, readings: Readings, sd: Array
) -> tuple[Belief, Readings, Array, Array]:
    """Spend readings on flat directions. Also the terms in the state's sds, and the evidence."""
    (residual, factor, _, exact), size = readings, state.size
    flat = stack(state, Belief(residual, factor, readings.flat)).flat
    cut, count = tolerances.cancellation(state.eps), residual.shape[-1]
    rest, taken, log_pivots = eliminate(flat, count, arrays.norms(detach(factor)), cut)
    gain, mix = taken[..., :size, :], arrays.eye(count, taken) - taken[..., size:, :]
    if exact is not None:
        state = _with_margin(state, arrays.apply(abs(gain), exact.slack))
        sd = sd + arrays.apply(abs(gain), exact.reach)
        reach, slack = (arrays.apply(abs(mix), bound) for bound in exact[:2])
        exact = Exactness(reach, slack, mix if exact.weights is None else mix @ exact.weights)
    state = state._replace(
        mean=state.mean + arrays.apply(gain, residual),
        factor=state.factor - gain @ factor,
        flat=prune(rest[..., :size, :]),
    )
    return state, Readings(arrays.apply(mix, residual), mix @ factor, None, exact), sd, -log_pivots


def _with_margin(state: Belief, error: Array) -> Belief:
    """The state, about to move by an amount with this error. Its mean may cancel; round-off not."""
    return state._replace(margin=detach(state.round_off() + error))


def _check_redundant(
    triangle: Triangle, z: Array, factor: Array, exact: Exactness, eps: float
) -> Array:
    """Refuse a reading that disagrees with those that imply it. If compiled, say where one does."""
    assert triangle.live is not None
    own = (
        tolerances.support(eps) * arrays.norms(factor) + tolerances.cancellation(eps) * exact.reach
    )
    clash = ~triangle.live & (abs(z) > triangle.sort(own) + density.carry(triangle, exact.slack))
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
