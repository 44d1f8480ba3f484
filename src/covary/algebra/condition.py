"""Conditioning on facts and on readings.

Each problem takes the first method that suits it:

1. ``independent_noise``, if the covariance is diagonal or low rank and single variables are read;
2. ``_observe_factors`` for other readings of those, once the noise that is read has been exposed;
3. ``covariance_form``, if it is large and well conditioned;
4. ``_regular``, one triangular factorization, if it is far from singular;
5. the general step, ``step.absorb``.
"""

from collections.abc import Sequence

import numpy as np

from covary.algebra import arrays, covariance_form, density, independent_noise, tolerances
from covary.algebra.backend import (
    Array,
    detach,
    is_differentiable,
    known_all,
    known_finite,
    namespace,
    possibly,
)
from covary.algebra.belief import (
    Belief,
    marginal,
    move_flat,
    only,
    stack,
    transform,
    zero_cancelled,
)
from covary.algebra.conditional import Conditional
from covary.algebra.covariance import (
    LARGE,
    Diagonal,
    LowRank,
)
from covary.algebra.exposure import expose
from covary.algebra.projected import Projected
from covary.algebra.rotate import cholesky_of, narrow, rotate, triangulate
from covary.algebra.step import Exactness, Innovation, Update, absorb
from covary.algebra.triangle import LOG_2PI, Scales, Triangle
from covary.algebra.woodbury import Woodbury


def condition(belief: Belief, index: Sequence[int], values: Array, rest: Sequence[int]) -> Update:
    """The variables ``rest``, given that those at ``index`` have these values, or are NaN."""
    if type(belief.covariance) in (Diagonal, LowRank, Projected) and belief.flat is None:
        exact = Belief(values, Diagonal(arrays.zeros((len(index),), values)), eps=belief.eps)
        whole = observe(belief, index, exact)
        return whole._replace(belief=marginal(whole.belief, rest))
    if belief.size > LARGE and (update := covariance_form.condition(belief, index, values, rest)):
        return update
    holed = not known_finite(values)
    if not holed and belief.flat is None and len(index):
        order = np.array([*index, *rest])
        mean, factor = arrays.take(belief.mean, order, -1), arrays.take(belief.factor, order, -2)
        count = len(index)
        if update := _regular(factor, values - mean[..., :count], mean[..., count:], belief.eps):
            return update
    belief = belief.replace(covariance=belief.factor)  # so that its marginals share one z
    known = marginal(belief, index)
    if holed:
        seen = values == values
        known, values = only(known, seen), arrays.keep(seen, values)
    slack = known.round_off() + tolerances.rounding(belief.eps) * abs(values)
    readings = Innovation(
        values - known.mean, known.factor, known.flat, Exactness(known.sd(), slack)
    )
    return absorb(marginal(belief, rest), readings)


def observe(belief: Belief, through: Array | Sequence[int], reading: Belief) -> Update:
    """The belief after ``through @ x`` was read as ``reading.mean``, with that belief's spread.

    ``through`` is a matrix, or the positions of variables. A NaN in the mean was not read.
    """
    if isinstance(through, Sequence) and independent_noise.suits(belief, through, reading):
        return independent_noise.observe(belief, through, reading)
    if belief.size > LARGE:
        for method in (_observe_factors, covariance_form.observe):
            if update := method(belief, through, reading):
                return update
    if isinstance(through, Sequence):
        through = arrays.selection(through, belief.size, belief.mean)
    belief = belief if belief.eps >= reading.eps else belief.replace(eps=reading.eps)
    if holed := not known_all(seen := reading.mean == reading.mean):
        reading, through = only(reading, seen), arrays.keep(seen[..., None], through)
    if reading.flat is not None:
        return _observe_with_flat_noise(belief, through, reading)
    if not holed and (update := _observe_regular(belief, through, reading)):
        return update

    # Whitening splits the readings into ones with unit noise (live) and exact ones (dead).
    noise = reading.triangle
    if isinstance(noise, Woodbury):
        noise = triangulate(reading.factor, reading.eps)
    update = Update(belief, -noise.log_determinant(), arrays.total(reading.mean * 0))
    if noise.live is not None and possibly(exact := ~noise.live & noise.sort(seen)):
        # Exact ones go first: after a very sharp reading, they would look redundant.
        update = update.then(_absorb_exact(belief, through, reading, noise, exact))
    if noise.live is None or possibly(noise.live):
        update = update.then(_absorb_noisy(update.belief, through, reading.mean, noise))
    return update


def fill(belief: Belief, x: Array) -> tuple[Array, Array]:
    """The rows with each hole at its conditional mean, and the conditional sds, zero where seen."""
    xp, everything = namespace(x), range(belief.size)
    hole = xp.isnan(x)
    if isinstance(belief.covariance, Diagonal) and not possibly(belief.sd() == 0):
        return xp.where(hole, belief.mean, x), arrays.keep(hole, belief.sd())
    after = condition(belief, everything, x, everything).belief
    mean, sd = after.mean, after.sd()
    if after.flat is not None:
        unknown = after.unknown()
        mean, sd = xp.where(unknown, float("nan"), mean), xp.where(unknown, float("inf"), sd)
    return xp.where(hole, mean, x), arrays.keep(hole, sd)


def _regular(factor: Array, residual: Array, mean: Array, eps: float) -> Update | None:
    """The update by one triangular factorization, or None unless that is far from singular.

    ``factor`` is that of the readings and, below them, of the variables that have this ``mean``.
    """
    if (lower := cholesky_of(factor, eps)) is None:
        return None
    conditional = Conditional.split(lower, residual.shape[-1], regular=True)
    shift, z = conditional.at(residual)
    distance = arrays.squares(z)
    log_evidence = density.log_normalizer(conditional.known) - distance / 2
    return Update(Belief(mean + shift, conditional.rest, None, eps), log_evidence, distance)


def _observe_regular(belief: Belief, through: Array, reading: Belief) -> Update | None:
    (count, size), width = through.shape[-2:], belief.factor.shape[-1]
    # The triangle spans state and readings together, which is a waste if either dominates.
    if belief.flat is not None or width < size or not size / 8 - 4 < count <= 2 * size + 16:
        return None
    readings = arrays.join([arrays.matmul(through, belief.factor), reading.factor], -1)
    factor = arrays.join([readings, arrays.widen(belief.factor, readings.shape[-1])], -2)
    residual = reading.mean - arrays.apply(through, belief.mean)
    return _regular(factor, residual, belief.mean, belief.eps)


def _absorb_exact(
    belief: Belief, through: Array, reading: Belief, noise: Triangle | Scales, exact: Array
) -> Update:
    """Condition on the combinations of the readings in which their noise cancels."""
    weights, sd = arrays.keep(exact[..., None], noise.inverse()), reading.sd()
    # A weight that is only round-off must not tie its variable into an exact fact.
    share = abs(weights) * sd[..., None, :]
    largest = namespace(share).max(share, axis=-1, keepdims=True)
    negligible = (share > 0) & (share < tolerances.cancellation(belief.eps) * largest)
    weights = arrays.zero_keep_gradient(negligible, weights)
    matrix, size = arrays.matmul(weights, through), arrays.matmul(abs(weights), abs(through))
    error = reading.round_off() + tolerances.support(belief.eps) * sd
    slack = arrays.apply(abs(weights), error) + arrays.apply(size, belief.round_off())
    readings = Innovation(
        arrays.apply(weights, reading.mean) - arrays.apply(matrix, belief.mean),
        arrays.matmul(matrix, belief.factor),
        move_flat(belief, matrix, size),
        Exactness(arrays.apply(size, belief.sd()), slack, weights),
    )
    return absorb(belief, readings)


def _absorb_noisy(belief: Belief, through: Array, y: Array, noise: Triangle | Scales) -> Update:
    """Condition on the combinations of the readings that have independent noise of sd one."""
    matrix = noise.only_live(noise.solve_columns(through).mT, columns=True).mT
    residual = noise.only_live(noise.solve(y)) - arrays.apply(matrix, belief.mean)
    update, (count, size) = Update(belief, 0.0, 0.0), matrix.shape[-2:]
    sd, terms = noise.only_live(arrays.zeros((count,), matrix) + 1), abs(matrix)
    if count > 2 * size + 16:  # many readings say no more than `size` combinations of them
        floor = 0.0 if belief.flat is None else tolerances.cancellation(belief.eps)
        matrix, residual, misfit = reduce_readings(matrix, residual, floor)
        update = Update(belief, -(LOG_2PI * (noise.rank() - size) + misfit) / 2, misfit)
        sd, terms = arrays.zeros((size,), matrix) + 1, abs(matrix)
    elif belief.flat is not None:
        terms = arrays.matmul(abs(noise.inverse()), abs(through))
    factor = arrays.join([arrays.matmul(matrix, belief.factor), arrays.diagonal_matrix(sd)], -1)
    return update.then(
        absorb(belief, Innovation(residual, factor, move_flat(belief, matrix, terms)))
    )


def reduce_readings(
    matrix: Array, y: Array, floor: float, error: Array | None = None
) -> tuple[Array, Array, Array]:
    """Readings of equal noise, reduced by QR to one for each column, and the residual squares.

    What is below ``floor`` of its column, or the ``error`` that the column came with, is zero,
    so that round-off cannot fix a flat direction.
    """
    size, unit = matrix.shape[-1], arrays.norms(detach(matrix).mT)
    unit = arrays.nonzero(unit if error is None else unit + detach(error) / floor)
    if is_differentiable(matrix):  # whose rotation would be a square matrix as tall as this one
        both = narrow(arrays.join([matrix.mT, y[..., None, :]], -2))
        matrix, y = both[..., :-1, :].mT, both[..., -1, :]
    triangle, turned = rotate(matrix.mT, y[..., None, :], unit, floor)
    matrix, head, tail = triangle.factor().mT, turned[..., 0, :size], turned[..., 0, size:]
    if triangle.live is not None:
        matrix = arrays.zero_keep_gradient(abs(matrix) <= floor * unit[..., None, :], matrix)
    y = triangle.only_live(head)
    return matrix, y, arrays.squares(head - y) + arrays.squares(tail)


def _observe_with_flat_noise(belief: Belief, through: Array, reading: Belief) -> Update:
    """The unknown part of the noise joins the state for the length of the step."""
    size, extra = belief.size, reading.flat.shape[-1]  # type: ignore[union-attr]
    before = 0 if belief.flat is None else belief.flat.shape[-1]
    fresh = arrays.eye(before + extra, through)[before:, :]
    wider = stack(belief, Belief(arrays.zeros((extra,), through), fresh[:, :0], fresh))
    update = observe(wider, arrays.join([through, reading.flat], -1), reading.replace(flat=None))
    return update._replace(belief=marginal(update.belief, range(size)))


def _observe_factors(
    belief: Belief, through: Array | Sequence[int], reading: Belief
) -> Update | None:
    """``observe`` for low rank: the factors are updated, and the variables follow."""
    if (form := expose(belief, through)) is None:
        return None
    belief = belief.replace(covariance=form.loadings)
    factor, width = belief.factor, belief.factor.shape[-1]
    signal = (
        marginal(belief, through) if isinstance(through, Sequence) else transform(belief, through)
    )
    joint = stack(Belief(arrays.zeros((width,), factor), arrays.eye(width, factor)), signal)
    update = observe(joint, arrays.selection(range(width, joint.size), joint.size, factor), reading)
    z, sd = marginal(update.belief, range(width)), detach(belief.sd())
    after = arrays.matmul(factor, z.factor)
    if reading.triangle.live is not None:
        after = zero_cancelled(after, tolerances.cancellation(z.eps) * sd)
    error = belief.round_off() + sd * arrays.norms(z.round_off())[..., None]
    mean = belief.mean + arrays.apply(factor, z.mean)
    return update._replace(
        belief=Belief(mean, form.with_loadings(after), None, z.eps, detach(error))
    )
