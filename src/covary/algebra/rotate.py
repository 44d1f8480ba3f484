"""From a factor to a triangle, by rotating its columns: LQ factorization, with pivoting.

``F z`` and ``(F Q) z`` have one distribution for any orthogonal ``Q``. Choosing ``Q`` to make some
rows triangular shows which directions of ``z`` those rows depend on, and which they leave free.
"""

import numpy as np

from covary.algebra import arrays, backend, linalg, tolerances
from covary.algebra.backend import Array, namespace
from covary.algebra.factorize import is_comfortable
from covary.algebra.triangle import Triangle, scaled_triangle


def rotate(rows: Array, others: Array | None, unit: Array, floor: float) -> tuple[Triangle, Array]:
    """The triangle of ``rows`` ``(..., m, k)``, and ``others`` ``(..., n, k)`` rotated likewise.

    Rows are measured in ``unit`` and taken largest first. One with no more than ``floor`` left
    after those before it is dead. The first columns of the rotated ``others`` go with the live
    rows; there are at least ``m`` columns.
    """
    xp, (count, width) = namespace(rows), rows.shape[-2:]
    others = arrays.zeros((0, width), rows) if others is None else others
    if width < count:
        rows, others = arrays.widen(rows, count), arrays.widen(others, count)
    if not count:
        return Triangle(rows[..., :0]), others
    scaled = rows / unit[..., None]
    # Largest columns first: otherwise a vague prior's round-off hides a sharp reading's noise.
    by_size = xp.argsort(-arrays.squares(backend.detach(scaled).mT), axis=-1, stable=True)
    scaled, others = (arrays.permute_columns(part, by_size) for part in (scaled, others))

    if backend.is_differentiable(scaled):
        lower, order, live, others = _reflect_with_gradients(scaled, others, floor)
    elif linalg.is_single(scaled) and others.ndim == 2:
        lower, order, live, others = _reflect_with_lapack(scaled, others, floor)
    else:
        lower, order, live, others = _reflect_in_steps(scaled, others, floor)
    if backend.possibly(~live):
        return scaled_triangle(lower, order, live, unit), others
    return Triangle(lower * arrays.permute(unit, order, -1)[..., None], order), others


def separate(
    known: Array, others: Array, unit: Array, floor: float
) -> tuple[Triangle, Array, Array]:
    """``rotate``, with ``others`` split into the columns that ``known`` fixes, and the rest."""
    count = known.shape[-2]
    triangle, turned = rotate(known, others, unit, floor)
    cross, left = triangle.only_live(turned[..., :count], columns=True), turned[..., count:]
    if triangle.live is not None:
        left = arrays.join([turned[..., :count] - cross, left], -1)
    return triangle, cross, left


def log_volume(rows: Array) -> Array:
    """The log of the volume that the rows span, leaving out rows of zeros."""
    return rotate(rows, None, namespace(rows).ones_like(rows[..., 0]), 0)[0].log_determinant()


def nearest_rotation(square: Array, eps: float) -> Array:
    """The orthogonal factor of the polar decomposition, with first derivatives that are finite."""
    fixed = backend.detach(square)
    left, sizes, right = namespace(square).linalg.svd(arrays.keep(fixed == fixed, fixed))
    if backend.is_differentiable(square):  # the SVD's own gradient is NaN at equal singular values
        moved = arrays.matmul(arrays.matmul(left.mT, square - fixed), right.mT)
        sums = sizes[..., None] + sizes[..., None, :]
        turn = arrays.keep(
            sums > eps * sums[..., :1, :1], (moved - moved.mT) / arrays.nonzero(sums)
        )
        # The exponential to second order, so that a function stationary here has its true Hessian.
        left = left + arrays.matmul(left, turn + arrays.matmul(turn, turn) / 2)
    return arrays.matmul(left, right)


def triangulate(factor: Array, eps: float) -> Triangle:
    """The triangle of ``factor @ factor.mT``: its Cholesky factor, unless it is near singular."""
    if (lower := cholesky_of(factor, eps)) is not None:
        return Triangle(lower)
    unit = arrays.nonzero(arrays.norms(backend.detach(factor)))
    return rotate(factor, None, unit, tolerances.cancellation(eps))[0]


def cholesky_of(factor: Array, eps: float) -> Array | None:
    """The Cholesky factor of ``factor @ factor.mT``, if that is known to be far from singular."""
    if factor.shape[-1] < factor.shape[-2]:
        return None
    lower = linalg.lq_triangle(factor)
    return lower if is_comfortable(lower, arrays.squares(factor), eps) else None


def compress(factor: Array) -> Array:
    """A factor of the same covariance whose width stays in proportion to its height."""
    height, width = factor.shape[-2:]
    # NumPy can put the work off, but compiled loops need the same width every time.
    if width <= height * (2 if type(factor) is np.ndarray else 1):
        return factor
    if (lower := cholesky_of(factor, arrays.epsilon(factor))) is not None:
        return lower
    # The rank is not decided here, but gradients cannot pass through a pivot that is round-off.
    floor = tolerances.rounding(arrays.epsilon(factor)) if backend.is_differentiable(factor) else 0
    unit = arrays.nonzero(arrays.norms(backend.detach(factor)))
    return rotate(factor, None, unit, floor)[0].factor()


def narrow(factor: Array) -> Array:
    """Like ``compress``, but without pivoting: much faster for very many columns of like size."""
    if factor.shape[-1] <= factor.shape[-2]:
        return factor
    if backend.is_differentiable(factor):
        # QR has no gradient at deficient rank, but the covariance is stationary in the rotation.
        return arrays.matmul(factor, namespace(factor).linalg.qr(backend.detach(factor).mT)[0])
    if linalg.is_single(factor) and len(factor) >= 32:
        # Forming the covariance is several times faster, and costs few digits if it is well posed.
        gram = factor @ factor.T
        lower, unit = linalg.cholesky(gram), arrays.nonzero(np.sqrt(gram.diagonal()))
        inverse = linalg.solve_lower(lower, np.diag(unit))
        if (inverse * inverse).sum() < tolerances.GRAM_CONDITION * len(factor):
            return lower
    return linalg.lq_triangle(factor)


Reflected = tuple[Array, Array, Array, Array]  # lower, order, live, others


def _reflect_with_lapack(rows: np.ndarray, others: np.ndarray, floor: float) -> Reflected:
    count, kind = len(rows), rows.dtype.char
    packed, order, tau, _, _ = linalg.lapack("geqp3", kind)(rows.T, 64 * (count + 1))
    live = abs(packed.diagonal()) > floor
    if len(others) and (rank := np.count_nonzero(live)):
        reflect = linalg.lapack("ormqr", kind)
        others = reflect("L", "T", packed[:, :rank], tau[:rank], others.T, 64 * len(others))[0].T
    return linalg.tril(packed[:count].T), order - 1, live, others


def _reflect_in_steps(rows: Array, others: Array, floor: float) -> Reflected:
    """Pivoted Householder steps with masks for branches, so that a batch and ``jit`` take them."""
    xp, (count, width) = namespace(rows), rows.shape[-2:]
    row_index, column_index = arrays.arange(count, rows), arrays.arange(width, rows)

    def step(turn: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        work, turns = state
        rest = work[..., :count, :] * arrays.cast(column_index >= turn, work)
        size = xp.where(turns >= turn, arrays.squares(rest), -1.0)
        chosen = row_index == xp.argmax(size, axis=-1, keepdims=True)
        row = arrays.apply(rest.mT, arrays.cast(chosen, work))
        length = arrays.norms(row)[..., None]
        mirror = row + xp.copysign(length, row) * arrays.cast(column_index == turn, work)
        weight = arrays.keep(length > floor, 2 / arrays.nonzero(arrays.squares(mirror)[..., None]))
        work = work - (arrays.apply(work, mirror) * weight)[..., None] * mirror[..., None, :]
        return work, xp.where(chosen, turn, turns)

    work = arrays.join([rows, others], -2)
    never = xp.broadcast_to(row_index * 0 + count, (*work.shape[:-2], count))
    work, turns = backend.repeat(count, step, (work, never), work)
    order = xp.argsort(turns, axis=-1)
    lower = xp.tril(arrays.permute(work[..., :count, :count], order, -2))
    others = work[..., count:, :] if others.shape[-2] else others
    return lower, order, ~(abs(arrays.diagonal(lower)) <= floor), others  # NaN lives on


def _reflect_with_gradients(rows: Array, others: Array, floor: float) -> Reflected:
    """Find the rotation without gradients, then express it as a smooth function of the rows.

    With the triangle held fixed, the live rows solve to an orthonormal basis. If the rows move,
    that basis bends, and one Cholesky factorization, of the identity, straightens it again.
    """
    xp, (count, width), fixed = namespace(rows), rows.shape[-2:], backend.detach(rows)
    lower, order, live, rotation = _reflect_in_steps(fixed, arrays.eye(width, rows), floor)
    held = scaled_triangle(lower, order, live, xp.ones_like(lower[..., 0]))
    moved = held.sort(rows - fixed, -2)
    bend = arrays.keep(live[..., None], linalg.solve_lower(held.lower, moved))
    basis = rotation.mT + arrays.widen(bend.mT, width).mT
    rotation = linalg.solve_lower(linalg.cholesky(arrays.gram(basis)), basis).mT
    turned = arrays.matmul(held.sort(rows, -2), rotation[..., :count])
    return (
        lower + xp.tril(turned - backend.detach(turned)),
        order,
        live,
        arrays.matmul(others, rotation),
    )
