"""Rows with holes: each row's NaNs are conditioned on the rest of that row.

``density.of_seen`` and ``condition.fill`` say what that means, for any belief. ``solve`` gets the
same answers for one NumPy belief without a ``d x d`` factorization for each row.

It splits the variables into a *basis*, whose precision is well conditioned, and *dependents*, which
the basis determines exactly or nearly so. Usually there are no dependents. A row's ``k`` holes in
the basis need only that ``k x k`` block of the precision. Each dependent that the row holds is
then one more reading, absorbed in square-root form.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from covary.algebra import arrays, linalg, tolerances
from covary.algebra.belief import Belief
from covary.algebra.conditional import Conditional
from covary.algebra.triangle import Triangle

# What a dependent did in a row.
UNSEEN, REDUNDANT, USED, VIOLATED = range(4)


class RowPlan(NamedTuple):
    """What all rows share. Matrices are in standard units: ``(x - mean) / unit``."""

    mean: np.ndarray  # (d,)
    unit: np.ndarray  # (d,): the sd, or one for a constant
    in_basis: np.ndarray  # (d,)
    matrix: np.ndarray  # (d, d): in the basis the precision; a dependent's row holds its slopes
    dependents: np.ndarray  # (m,)
    noise: np.ndarray  # (m, q): a factor of what the basis leaves of the dependents
    floor: np.ndarray  # (m,): a dependent with no more sd than this is determined
    slack: np.ndarray  # (m,): how far it may then be from its value
    log_volume: float  # of the basis

    @classmethod
    def of(cls, belief: Belief, triangle: Triangle) -> "RowPlan":
        size, sd = belief.size, belief.sd().astype(np.float64)
        unit = arrays.nonzero(sd)
        order = np.arange(size) if triangle.order is None else triangle.order.astype(np.intp)
        lower = triangle.only_live(triangle.lower, columns=True) / unit[order, None]
        independent = lower.diagonal() ** 2 > tolerances.comfortable_pivot(arrays.DOUBLE)
        count = size if independent.all() else int(independent.argmin())
        basis, dependents = order[:count], order[count:]

        given_basis = Conditional.split(lower, count)
        whitener, slopes = given_basis.known.inverse(), given_basis.slopes
        matrix, in_basis = np.zeros((size, size)), np.zeros(size, bool)
        matrix[order[:, None], basis] = np.concatenate([whitener.T @ whitener, slopes])
        in_basis[basis] = True

        varies, error = sd[dependents] > 0, 2 * belief.round_off() / unit
        slack = tolerances.support(belief.eps) * varies + error[dependents]
        return cls(
            belief.mean.astype(np.float64),
            unit,
            in_basis,
            matrix,
            dependents,
            given_basis.rest.factor[:, : int(triangle.rank()) - count].copy(),
            tolerances.cancellation(belief.eps) * (varies + abs(slopes).sum(axis=1)),
            slack + abs(slopes) @ error[basis],
            float(np.log(abs(lower.diagonal()[:count]) * unit[basis]).sum()),
        )


class Solved(NamedTuple):
    """Some rows, each given its seen cells. A row with an infinity has no finite distance."""

    # For each hole, in no particular order, unless holes were not asked for:
    row: np.ndarray
    column: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    # For each row, over the seen cells that the others do not determine:
    rank: np.ndarray
    distance: np.ndarray  # squared
    status: np.ndarray  # (n, m): what each dependent did
    # These are empty unless they were asked for:
    log_volume: np.ndarray  # half the log determinant of each row's covariance
    spread: np.ndarray  # (d, d): the weighted sum of the holes' covariances, in standard units
    culprit: np.ndarray  # the basis cell furthest from what the rest of the basis predicts, or -1
    expected: np.ndarray  # and that prediction

    def pick(self, index: int) -> "Solved":
        """One Gaussian's answers, where all but ``row`` and ``column`` have an axis of several."""
        return Solved._make([*self[:2], *(part[index] for part in self[2:])])


class Extras(NamedTuple):
    """Which of the optional parts of ``Solved`` to work out."""

    holes: bool = True
    log_volume: bool = False
    spread: bool = False
    culprit: bool = False


def blank(
    plan: RowPlan, count: int, holes: int, extras: Extras, batch: tuple[int, ...] = ()
) -> Solved:
    """Memory for the answers about ``count`` rows, under one plan or a batch of them."""
    holes *= extras.holes
    return Solved(
        np.empty(holes, np.intp),
        np.empty(holes, np.intp),
        np.empty((*batch, holes)),
        np.empty((*batch, holes)),
        np.empty((*batch, count), np.intp),
        np.empty((*batch, count)),
        np.empty((*batch, count, len(plan.dependents)), np.int8),
        np.empty((*batch, count * extras.log_volume)),
        np.zeros((*batch, *[len(plan.mean) * extras.spread] * 2)),
        np.empty((*batch, count * extras.culprit), np.intp),
        np.empty((*batch, count * extras.culprit)),
    )


def solve(
    plan: RowPlan, x: np.ndarray, extras: Extras, weights: np.ndarray | None = None
) -> Solved:
    """Condition each of the rows ``x`` on its seen cells. ``weights`` count in ``spread`` only."""
    missing, size, singular = np.isnan(x), len(plan.mean), len(plan.dependents) > 0
    out, done = blank(plan, len(x), int(np.count_nonzero(missing)), extras), 0
    with np.errstate(all="ignore"):  # an infinite cell shows in the distance
        u = x - plan.mean
        u *= 1 / plan.unit
        u[missing] = 0
        pull, lost = u @ plan.matrix.T, np.zeros(u.shape if extras.culprit else 0)
        np.einsum("ij,ij->i", u * plan.in_basis if singular else u, pull, out=out.distance)
        for rows, slots in _groups(missing & plan.in_basis if singular else missing, plan, extras):
            state = _fill_basis(plan, slots, pull.take(rows[:, None] * size + slots), rows, out)
            if extras.culprit and slots.size:
                coupling = np.ascontiguousarray(state.factor.mT) @ plan.matrix.take(slots, axis=0)
                lost[rows] = np.einsum("nkj,nkj->nj", coupling, coupling)
                u[rows[:, None], slots] = state.mean
            if singular:
                state = _add_dependents(plan, state, pull[rows[:, None], plan.dependents])
                state = _read_dependents(plan, state, u[rows], missing[rows], rows, out)
            if extras.holes:
                done = _report(plan, state, missing, rows, out, done)
            if extras.spread:
                _add_spread(state, np.ones(len(rows)) if weights is None else weights[rows], out)
        if extras.culprit:
            _blame(plan, u, lost, missing | ~plan.in_basis if singular else missing, out)
        np.maximum(out.distance, out.distance * 0, out=out.distance)
    return out


class _State(NamedTuple):
    """The belief about some variables of each row. A first axis of one is shared by all rows."""

    slots: np.ndarray  # (n, k): which variables
    mean: np.ndarray  # (n, k)
    factor: np.ndarray  # (n, k, width)


def _groups(holes: np.ndarray, plan: RowPlan, extras: Extras) -> Iterator[tuple[Any, np.ndarray]]:
    """Rows with equally many holes, and where those are: one row of places if they all agree."""
    row, column = np.divmod(np.flatnonzero(holes), holes.shape[1])
    counts = np.bincount(row, minlength=len(holes))
    firsts = np.cumsum(counts) - counts
    for count in np.flatnonzero(np.bincount(counts)).tolist():
        rows, size = np.flatnonzero(counts == count), count + len(plan.dependents)
        slots = column.take(firsts.take(rows)[:, None] + np.arange(count))
        width = len(plan.mean) if extras.culprit else count + plan.noise.shape[1]
        step = max(2**18 // max(size * width, 1), 1)
        if (slots == slots[0]).all():
            slots, step = slots[:1], step if size > count or extras.culprit else len(rows)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            yield rows[part], slots if len(slots) == 1 else slots[part]


def _apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return arrays.apply(matrices[0] if len(matrices) == 1 else matrices, vectors)  # type: ignore[no-any-return]


def _fill_basis(
    plan: RowPlan, slots: np.ndarray, pull: np.ndarray, rows: np.ndarray, out: Solved
) -> _State:
    """The holes ``h`` have covariance ``P[h, h]⁻¹`` and mean ``-P[h, h]⁻¹ P[h, :] u``."""
    across = np.ascontiguousarray(slots.T)
    inverse = inverse_cholesky(plan.matrix.take(across[:, None] * len(plan.mean) + across))
    z = _apply(inverse, pull)
    out.distance[rows] -= np.einsum("ij,ij->i", z, z)
    out.rank[rows] = len(plan.mean) - len(plan.dependents) - slots.shape[1]
    if len(out.log_volume):
        shrunk = np.log(inverse.diagonal(0, 1, 2).T * plan.unit.take(across))
        out.log_volume[rows] = plan.log_volume - shrunk.sum(axis=0)
    return _State(slots, -_apply(inverse.mT, z), inverse.mT)


def inverse_cholesky(blocks: np.ndarray) -> np.ndarray:
    """``lower⁻¹``, as ``(n, k, k)``, of matrices ``(k, k, n)``, which are overwritten."""
    size, _, count = blocks.shape
    if count == 1 and size:
        return linalg.lapack("trtri")(linalg.cholesky(blocks[..., 0]).T)[0].T[None]  # type: ignore[no-any-return]
    if size > 24 or count < 2 * size:
        return np.tril(np.linalg.inv(np.linalg.cholesky(blocks.T)))
    # Many small matrices: eliminate in all of them at once, leaving the inverse behind.
    for a, row in enumerate(blocks):
        scale = row[a] ** -0.5
        row[a] = 1
        row *= scale
        blocks[a + 1 :, a] = 0
        blocks[a + 1 :] -= row[a + 1 :, None] * row
        row[a + 1 :] = 0
    return blocks.transpose(2, 0, 1)


def _blame(plan: RowPlan, u: np.ndarray, lost: np.ndarray, hidden: np.ndarray, out: Solved) -> None:
    """Given the other seen cells, a cell's precision is that of the basis less what holes lose.

    ``u`` has its holes filled, and ``lost`` is overwritten.
    """
    pull = u @ plan.matrix.T
    excess = np.divide(pull, np.subtract(plan.matrix.diagonal(), lost, out=lost), out=lost)
    surprise = np.multiply(pull, excess, out=pull)
    np.copyto(surprise, -1, where=hidden)
    column = surprise.argmax(axis=1)
    cells = np.arange(0, u.size, u.shape[1]) + column
    expected = plan.mean[column] + plan.unit[column] * (u.take(cells) - excess.take(cells))
    found = surprise.take(cells) >= 0
    out.culprit[:], out.expected[:] = np.where(found, column, -1), np.where(found, expected, np.nan)


def _add_dependents(plan: RowPlan, state: _State, from_seen: np.ndarray) -> _State:
    """The joint belief about the holes and all the dependents, before any of those is read."""
    (count, holes), extra = state.mean.shape, plan.noise.shape
    slopes = plan.matrix[plan.dependents[:, None], state.slots[:, None, :]]
    factor = np.zeros((count, holes + extra[0], holes + extra[1]))
    factor[:, :holes, :holes], factor[:, holes:, holes:] = state.factor, plan.noise
    factor[:, holes:, :holes] = slopes @ state.factor
    mean = np.concatenate([state.mean, from_seen + _apply(slopes, state.mean)], axis=1)
    return _State(arrays.join([state.slots, plan.dependents], -1, core=1), mean, factor)


def _read_dependents(
    plan: RowPlan, state: _State, u: np.ndarray, missing: np.ndarray, rows: np.ndarray, out: Solved
) -> _State:
    _, mean, factor = state
    first = mean.shape[1] - len(plan.dependents)
    slack = np.tile(np.concatenate([np.zeros(first), plan.slack]), (len(rows), 1))
    for i, column in enumerate(plan.dependents):
        reading, gap = factor[:, first + i], u[:, column] - mean[:, first + i]
        variance, seen = arrays.squares(reading), ~missing[:, column]
        used = seen & (variance > plan.floor[i] ** 2)
        allowed = slack[:, first + i] + plan.floor[i] * np.sqrt(abs(out.distance[rows]))
        agreement = np.where(abs(gap) > allowed, VIOLATED, REDUNDANT)
        out.status[rows, i] = np.where(used, USED, np.where(seen, agreement, UNSEEN))
        if not used.any():
            continue
        precision = np.where(used, 1 / variance, 0)
        gain = arrays.apply(factor, reading) * precision[:, None]
        mean += gain * gap[:, None]
        slack += abs(gain) * slack[:, first + i, None]
        factor -= gain[:, :, None] * reading[:, None, :]
        out.distance[rows] += precision * gap**2
        out.rank[rows] += used
        if len(out.log_volume):
            out.log_volume[rows] += np.where(used, np.log(variance**0.5 * plan.unit[column]), 0)
    floor = np.concatenate([np.full(first, plan.floor.max()), plan.floor])
    factor[arrays.norms(factor) <= floor] = 0
    factor[:, first:][~missing[:, plan.dependents]] = 0
    return state


def _report(
    plan: RowPlan, state: _State, missing: np.ndarray, rows: np.ndarray, out: Solved, done: int
) -> int:
    """Write the holes of these rows after the first ``done``, and say how many are then done."""
    slots, mean, factor = state
    unit, sd = plan.unit.take(slots), np.sqrt(np.einsum("nij,nij->ni", factor, factor))
    found = rows[:, None], slots, plan.mean.take(slots) + unit * mean, unit * sd
    wanted = missing[rows[:, None], slots] if len(plan.dependents) else None
    stop = done + (mean.size if wanted is None else np.count_nonzero(wanted))
    for target, values in zip(out[:4], found, strict=True):
        if wanted is None:
            target[done:stop].reshape(mean.shape)[:] = values
        else:
            target[done:stop] = np.broadcast_to(values, mean.shape)[wanted]
    return int(stop)


def _add_spread(state: _State, weights: np.ndarray, out: Solved) -> None:
    slots, _, factor = state
    cells, spread = slots[:, :, None] * len(out.spread) + slots[:, None, :], out.spread.ravel()
    if len(factor) == 1:  # no cell comes twice
        spread[cells[0]] += weights.sum() * (factor[0] @ factor[0].T)
    elif factor.size:
        cov = factor @ factor.mT * weights[:, None, None]
        spread += np.bincount(np.broadcast_to(cells, cov.shape).ravel(), cov.ravel(), spread.size)
