"""Conditioning: the one step behind ``given``, ``observe``, ``fuse``, imputation and regression.

Write the readings in the same ``z`` as the state, and rotate ``z`` until they depend on its first
few entries only. The readings fix those entries, and the others are the new factor. No covariance
is subtracted from another. The rotation does not depend on the values read, so a batch of values
shares it by broadcasting.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, density, tolerances
from covary.algebra.backend import (
    Array,
    certainly,
    detach,
    is_differentiable,
    namespace,
    possibly,
    surely,
    to_numpy,
)
from covary.algebra.belief import Belief, flush, marginal, move_flat, prune, stack
from covary.algebra.flat import eliminate
from covary.algebra.rotate import cholesky_of, compress, narrow, rotate
from covary.algebra.triangle import LOG_2PI, Triangle
from covary.errors import CovaryError


class Update(NamedTuple):
    """A belief after some evidence, and how probable that evidence was."""

    belief: Belief
    log_evidence: Array
    squared_surprise: Array
    triangle: Triangle | None = None  # the belief's own, if the step happened to find it


class Contradiction(CovaryError):
    """At index ``where`` of the batch, ``weights @ readings`` is ``gap`` more than it can be."""

    def __init__(self, where: tuple[int, ...], weights: np.ndarray, gap: float) -> None:
        super().__init__("The facts contradict each other.")
        self.where, self.weights, self.gap = where, weights, gap


class _Readings(NamedTuple):
    """``residual = factor @ z + flat @ u``, in the ``z`` and ``u`` of the state."""

    residual: Array  # (..., m)
    factor: Array  # (..., m, k)
    flat: Array | None
    # Only exact readings, which can be redundant or impossible, have these two:
    reach: Array | None = None  # the size of the terms that each row of the factor was summed from
    slack: Array | None = None  # the round-off in each residual


def condition(belief: Belief, index: Sequence[int], values: Array, rest: Sequence[int]) -> Update:
    """The variables ``rest``, given that those at ``index`` have these values, or are NaN."""
    if belief.diagonal:
        exact = Belief(values, arrays.zeros((len(index),), values), diagonal=True)
        update = observe(belief, index, exact)
        return update._replace(belief=marginal(update.belief, rest))
    holed = not surely(seen := values == values)
    if not holed and (update := _condition_regular(belief, index, values, rest)):
        return update
    known = marginal(belief, index)
    if holed:
        known, values = only(known, seen), arrays.keep(seen, values)
    slack = known.round_off() + tolerances.rounding(belief.eps) * abs(values)
    readings = _Readings(values - known.mean, known.factor, known.flat, known.sd(), slack)
    return _absorb(marginal(belief, rest), readings)


def observe(belief: Belief, through: Array | Sequence[int], reading: Belief) -> Update:
    """The belief after ``through @ x`` was read as ``reading.mean``, with that belief's spread.

    ``through`` is a matrix, or the positions of variables. A NaN in the mean was not read.
    """
    if isinstance(through, Sequence):
        if belief.diagonal and reading.diagonal and len(set(through)) == len(through):
            return _observe_each(belief, through, reading)
        through = arrays.cast(_selection(through, belief), belief.mean)
    belief = belief.dense()._replace(eps=max(belief.eps, reading.eps))
    seen = ~namespace(reading.mean).isnan(reading.mean)
    if possibly(~seen):
        reading, through = only(reading, seen), arrays.keep(seen[..., None], through)
    if reading.flat is not None:
        return _observe_with_flat_noise(belief, through, reading)

    # Whitening splits the readings into ones with unit noise (live) and exact ones (dead).
    noise = density.triangle_of(reading)
    y, matrix = noise.solve(reading.mean), noise.solve_columns(through)
    update = Update(belief, -noise.log_determinant(), arrays.total(y * 0))
    if noise.live is None:
        return _then(update, _absorb_noisy(belief, matrix, y, arrays.zeros(y.shape[-1:], y) + 1))
    if possibly(exact := ~noise.live & noise.sort(seen)):
        # Exact ones go first: after a very sharp reading, they would look like old news.
        weights = arrays.keep(exact[..., None], noise.inverse())
        update = _then(update, _absorb_exact(belief, weights, through, reading))
    if possibly(noise.live):
        matrix, sd = arrays.keep(noise.live[..., None], matrix), arrays.cast(noise.live, y)
        update = _then(update, _absorb_noisy(update.belief, matrix, noise.only_live(y), sd))
    return update


def only(belief: Belief, seen: Array) -> Belief:
    """The belief with each variable that was not seen replaced by the constant zero."""
    return belief._replace(
        mean=arrays.keep(seen, belief.mean),
        factor=arrays.keep(seen if belief.diagonal else seen[..., None], belief.factor),
        flat=None if belief.flat is None else prune(arrays.keep(seen[..., None], belief.flat)),
    )


def _condition_regular(
    belief: Belief, index: Sequence[int], values: Array, rest: Sequence[int]
) -> Update | None:
    """Far from singular there is nothing to decide: one triangle, facts first, holds the answer."""
    order, count = [*index, *rest], len(index)
    if belief.flat is not None or not count:
        return None
    lower = cholesky_of(arrays.take(belief.factor, order, -2), belief.eps)
    if lower is None:
        return None
    mean, facts = arrays.take(belief.mean, order, -1), Triangle(lower[..., :count, :count])
    z, left = facts.solve(values - mean[..., :count]), lower[..., count:, count:]
    mean, distance = (
        mean[..., count:] + arrays.apply(lower[..., count:, :count], z),
        arrays.squares(z),
    )
    log_evidence = density.log_normalizer(facts) - distance / 2
    return Update(
        Belief(mean, left, None, False, belief.eps), log_evidence, distance, Triangle(left)
    )


def _absorb(state: Belief, readings: _Readings) -> Update:
    """The step itself."""
    xp, cut = namespace(state.mean), tolerances.cancellation(state.eps)
    count, width = readings.factor.shape[-2:]
    factor, sd, log_evidence = arrays.widen(state.factor, width), state.sd(), 0.0
    mean, flat, mix = state.mean, state.flat, None

    if readings.flat is not None:
        flat, gain, mix, log_evidence = _settle_flat(state, readings, cut)
        mean, factor = mean + arrays.apply(gain, readings.residual), factor - gain @ readings.factor
        if readings.reach is not None:
            sd = sd + arrays.apply(abs(gain), readings.reach)
        readings = _recombine(readings, mix)

    if readings.reach is None:
        unit, floor = xp.ones_like(arrays.total(readings.factor)), 0.0
    else:
        unit, floor = arrays.nonzero(detach(readings.reach)), cut
    triangle, factor = rotate(readings.factor, factor, unit, floor)
    z, impossible = triangle.solve(readings.residual), None
    if triangle.live is not None and readings.reach is not None:
        impossible = _check_redundant(triangle, z, readings, mix, state.eps)
    z = triangle.only_live(z)
    distance = arrays.squares(z)
    shift = arrays.apply(factor[..., :count], z)
    unused = factor[..., count:]
    if triangle.live is not None:
        dead = ~triangle.live[..., None, :]
        unused = arrays.join([arrays.keep(dead, factor[..., :count]), unused], -1)

    margin = state.margin
    if readings.reach is not None:
        unused = flush(unused, cut * sd)
        moved = abs(state.mean) + abs(mean) + sd * arrays.root(distance)[..., None]
        fresh = tolerances.rounding(state.eps) * detach(moved)
        margin = fresh if margin is None else xp.maximum(margin, fresh)
    if impossible is not None and possibly(impossible):
        shift = arrays.poison(impossible[..., None], shift)
        distance = xp.where(impossible, float("inf"), distance)
    posterior = Belief(mean + shift, compress(unused), flat, False, state.eps, margin)
    log_evidence = log_evidence + density.log_normalizer(triangle) - distance / 2
    return Update(posterior, log_evidence, distance)


def _settle_flat(
    state: Belief, readings: _Readings, cut: float
) -> tuple[Array | None, Array, Array, Array]:
    """What stays flat, the gain for the state, the mix of readings left over, and the evidence."""
    count = readings.residual.shape[-1]
    flat = stack(state, Belief(*readings[:3])).flat
    rest, taken, log_pivots = eliminate(flat, count, arrays.norms(detach(readings.factor)), cut)
    mix = arrays.eye(count, taken) - taken[..., state.size :, :]
    return prune(rest[..., : state.size, :]), taken[..., : state.size, :], mix, -log_pivots


def _recombine(readings: _Readings, mix: Array) -> _Readings:
    bounds = (None if part is None else arrays.apply(abs(mix), part) for part in readings[3:])
    return _Readings(arrays.apply(mix, readings.residual), mix @ readings.factor, None, *bounds)


def _check_redundant(
    triangle: Triangle, z: Array, readings: _Readings, mix: Array | None, eps: float
) -> Array:
    """Refuse a reading that disagrees with those that imply it. If compiled, say where one does."""
    own = tolerances.support(eps) * arrays.norms(readings.factor)
    own = own + tolerances.cancellation(eps) * readings.reach
    slack = triangle.sort(own) + density.carry(triangle, readings.slack)
    clash = ~triangle.live & (abs(z) > slack)  # type: ignore[operator]
    if certainly(clash):
        found = arrays.first_true(clash)
        where = found[:-1]
        weights = member(triangle.inverse(), where, 2)[found[-1]]
        share = abs(weights) * member(readings.reach, where, 1)
        weights = np.where(share >= tolerances.validity(eps) * share.max(), weights, 0)
        weights = weights if mix is None else weights @ member(mix, where, 2)
        raise Contradiction(where, weights, float(to_numpy(z)[found]))
    return namespace(z).any(clash, axis=-1)


def member(array: Array, where: tuple[int, ...], core: int) -> np.ndarray:
    """One member of a batch, from an array that may be broadcast along it."""
    host = to_numpy(array)
    sizes = host.shape[: host.ndim - core]
    own = where[len(where) - len(sizes) :]
    return host[tuple(min(i, size - 1) for i, size in zip(own, sizes, strict=True))]  # type: ignore[no-any-return]


def _absorb_exact(belief: Belief, weights: Array, through: Array, reading: Belief) -> Update:
    """Condition on the combinations ``weights`` of the readings, in which their noise cancels."""
    matrix, size = weights @ through, abs(weights) @ abs(through)
    error = reading.round_off() + tolerances.support(belief.eps) * reading.sd()
    readings = _Readings(
        arrays.apply(weights, reading.mean) - arrays.apply(matrix, belief.mean),
        matrix @ belief.factor,
        move_flat(belief, matrix, size),
        arrays.apply(size, belief.sd()),
        arrays.apply(abs(weights), error) + arrays.apply(size, belief.round_off()),
    )
    try:
        return _absorb(belief, readings)
    except Contradiction as clash:
        clash.weights = clash.weights @ member(weights, clash.where, 2)
        raise


def _absorb_noisy(belief: Belief, matrix: Array, y: Array, sd: Array) -> Update:
    """Condition on ``y = matrix @ x + sd * noise``, with ``sd`` one, or zero on an empty row."""
    residual, (count, size) = y - arrays.apply(matrix, belief.mean), matrix.shape[-2:]
    update = Update(belief, 0.0, 0.0)
    if count > 2 * size + 16:  # many readings say no more than `size` combinations of them
        floor = 0.0 if belief.flat is None else tolerances.cancellation(belief.eps)
        matrix, residual, misfit = condense(matrix, residual, floor)
        spare = arrays.total(sd) - size
        update = Update(belief, -(LOG_2PI * spare + misfit) / 2, misfit)
        sd = arrays.zeros((size,), matrix) + 1
    factor = arrays.join([matrix @ belief.factor, arrays.diagonal_matrix(sd)], -1)
    readings = _Readings(residual, factor, move_flat(belief, matrix, abs(matrix)))
    return _then(update, _absorb(belief, readings))


def condense(matrix: Array, y: Array, floor: float) -> tuple[Array, Array, Array]:
    """Readings with equal noise as one for each column, and the squares that no ``x`` explains.

    Whatever is below ``floor`` of its column is zero, lest round-off settle a flat direction.
    """
    size, unit = matrix.shape[-1], arrays.nonzero(arrays.norms(detach(matrix).mT))
    if is_differentiable(matrix):  # whose rotation would be a square matrix as tall as this one
        both = narrow(arrays.join([matrix.mT, y[..., None, :]], -2))
        matrix, y = both[..., :-1, :].mT, both[..., -1, :]
    triangle, turned = rotate(matrix.mT, y[..., None, :], unit, floor)
    matrix, y = triangle.factor().mT, triangle.only_live(turned[..., 0, :size])
    if triangle.live is not None:
        matrix = matrix - arrays.keep(abs(matrix) <= floor * unit[..., None, :], detach(matrix))
    return (
        matrix,
        y,
        arrays.squares(
            turned[..., 0, :] - arrays.widen(y[..., None, :], turned.shape[-1])[..., 0, :]
        ),
    )


def _observe_with_flat_noise(belief: Belief, through: Array, reading: Belief) -> Update:
    """The unknown part of the noise joins the state for the length of the step."""
    size, extra = belief.size, reading.flat.shape[-1]  # type: ignore[union-attr]
    before = 0 if belief.flat is None else belief.flat.shape[-1]
    fresh = arrays.eye(before + extra, through)[before:, :]
    wider = stack(belief, Belief(arrays.zeros((extra,), through), fresh[:, :0], fresh))
    update = observe(wider, arrays.join([through, reading.flat], -1), reading._replace(flat=None))
    return update._replace(belief=marginal(update.belief, range(size)))


def _observe_each(belief: Belief, index: Sequence[int], reading: Belief) -> Update:
    """Independent variables and independent readings: ``d`` problems of size one, in O(d)."""
    mean = arrays.scatter(reading.mean, index, belief.size, np.nan)
    sd = arrays.scatter(reading.factor, index, belief.size, 0.0)
    readings = Belief(mean[..., None], sd[..., None], diagonal=True, eps=reading.eps)
    try:
        each, log_evidence, distance, _ = observe(belief.split(), arrays.eye(1, mean), readings)
    except Contradiction as clash:
        weights = clash.weights * (np.asarray(index) == clash.where[-1])
        raise Contradiction(clash.where[:-1], weights, clash.gap) from None
    margin = None if each.margin is None else each.margin[..., 0]
    posterior = Belief(each.mean[..., 0], each.sd()[..., 0], None, True, each.eps, margin)
    return Update(posterior, arrays.total(log_evidence), arrays.total(distance))


def _selection(index: Sequence[int], belief: Belief) -> Array:
    positions = arrays.arange(belief.size, belief.mean)
    return arrays.take(positions, index, -1)[:, None] == positions


def _then(first: Update, second: Update) -> Update:
    return Update(
        second.belief,
        first.log_evidence + second.log_evidence,
        first.squared_surprise + second.squared_surprise,
    )
