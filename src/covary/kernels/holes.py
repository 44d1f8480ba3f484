"""The fast body of ``algebra.holes.solve``: rows sorted by their holes, a panel at a time.

It takes several Gaussians at once, such as a mixture's, which share the sorting and the reading.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covary.algebra.holes import USED, Extras, RowPlan, Solved, blank
from covary.kernels import panels
from covary.kernels.panels import DISTANCE, FIRST, SECOND, VOLUME, Panel
from covary.kernels.simd.compiler import ANY_ROWS, allocating, inlined, kernel_for, step
from covary.kernels.simd.vectors import PANEL, every, load, log, sqrt, store, where
from covary.kernels.tiles import aligned, copy, fetch_next, lay_out, multiply, transpose

MOST_HOLES = 96  # in a row. Beyond this, a panel leaves the cache and LAPACK is faster.
_WINDOW = 32 * PANEL  # rows that are sorted together, and so read in any order

_F2, _F3, _I2 = "f8[:, ::1]", "f8[:, :, ::1]", "intp[:, ::1]"
_PLANS = f"Tuple(({_F2}, {_F2}, b1[:, ::1], {_F3}, {_I2}, {_F3}, {_F2}, {_F2}, f8[::1]))"
_SOLVED = (
    f"Tuple((intp[::1], intp[::1], {_F2}, {_F2}, {_I2}, {_F2}, i1[:, :, ::1], "
    f"{_F2}, {_F3}, {_I2}, {_F2}))"
)


def stack(plans: Sequence[RowPlan]) -> tuple[Any, ...]:
    """The fields of plans that have the same dependents, each with a first axis over the plans."""
    stacked = RowPlan._make(np.array(field, order="C") for field in zip(*plans, strict=True))
    size = stacked.mean.shape[1]
    matrix = np.zeros((len(plans), size + 1, size + 1))  # with the spare variable
    matrix[:, :size, :size] = stacked.matrix
    return tuple(stacked._replace(matrix=matrix))


def solve(
    plans: tuple[Any, ...], x: np.ndarray, extras: Extras, weights: np.ndarray | None
) -> Solved | None:
    """Like ``algebra.holes.solve`` for a ``stack``, or None if the rows are too much for a panel.

    ``weights`` and the results have a first axis over the plans, except ``row`` and ``column``.
    """
    first, counts = RowPlan._make(field[0] for field in plans), np.empty(len(x), np.intp)
    holes, most = _count(x, first.in_basis, counts), int(counts.max(initial=0))
    if (most + len(first.dependents)) * (most + first.noise.shape[1]) > MOST_HOLES**2:
        return None
    # A spare slot is written, and then written over.
    out = blank(first, len(x), holes + 1, extras, (len(plans[0]),))
    weights = np.empty((len(plans[0]), 0)) if weights is None else np.array(weights, order="C")
    halves = np.zeros((len(plans[0]), *[(x.shape[1] + 1) * extras.spread] * 2))
    log_units = np.log(RowPlan(*plans).unit)
    _solve(x, counts, most, weights, log_units, plans, tuple(out._replace(spread=halves)))
    np.add(halves[:, :-1, :-1], halves.mT[:, :-1, :-1], out=out.spread)
    return Solved._make([*(part[..., :holes] for part in out[:4]), *out[4:]])


@kernel_for(ANY_ROWS, "b1[::1], intp[::1]")
def _count(x: np.ndarray, in_basis: np.ndarray, counts: np.ndarray) -> Any:
    """The holes in all, and each row's holes in the basis."""
    holes, raw = 0.0, aligned(x.shape[1], PANEL)
    for start in range(0, len(x), PANEL):
        block, every_hole, counted = x[start : start + PANEL], every(0), every(0)
        lay_out(raw, block)
        for j in range(x.shape[1]):
            fetch_next(block, j, PANEL)
            missing = where(load(raw, j) == load(raw, j), 0, 1)
            every_hole, counted = every_hole + missing, counted + missing * in_basis[j]
        store(raw, 0, counted)
        for row in range(len(block)):
            counts[start + row] = raw[0, row]
        store(raw, 0, every_hole)
        for row in range(len(block)):
            holes += raw[0, row]
    return int(holes)


@allocating
def _sort(counts: np.ndarray, most: int) -> np.ndarray:
    order, places = np.empty(len(counts), np.uintp), np.empty(most + 2, np.uintp)
    for start in range(0, len(counts), _WINDOW):
        stop = min(start + _WINDOW, len(counts))
        for count in range(most + 2):
            places[count] = 0 if count else start
        for row in range(start, stop):
            places[np.uintp(counts[row] + 1)] += 1
        for count in range(most):
            places[count + 1] += places[count]
        for row in range(start, stop):
            place = np.uintp(counts[row])
            order[places[place]] = row
            places[place] += 1
    return order


@step
def _gather(panel: Panel, x: np.ndarray, rows: np.ndarray) -> None:
    """Lay the rows side by side. Lanes that are left over repeat a row."""
    size, by_rows = x.shape[1], x.strides[1] == x.itemsize and x.shape[1] >= 8
    for lane in range(PANEL):
        row = rows[min(lane, len(rows) - 1)]
        if by_rows:
            copy(panel.picked[lane : lane + 1, :size], x[row:])
        else:
            for j in range(size):
                panel.raw[j, lane] = x[row, j]
    if by_rows:
        transpose(panel.raw, panel.picked)


@step
def _list_holes(plan: RowPlan, panel: Panel, k: int) -> None:
    """A row's hole ``a`` follows all the columns up to which it has no more than ``a`` holes."""
    counts, count = panel.u, every(0)
    for j in range(len(plan.mean)):
        count += where(load(panel.raw, j) == load(panel.raw, j), 0, plan.in_basis[j])
        store(counts, j, count)
    for a in range(k):
        column = every(len(plan.mean))
        for j in range(a, len(plan.mean)):
            column -= load(counts, j) > a
        store(panel.scratch, 0, column)
        for lane in range(PANEL):
            panel.slots[a, lane] = panel.scratch[0, lane]


@step
def _standardize(plan: RowPlan, panel: Panel) -> None:
    for j in range(len(plan.mean)):
        value = load(panel.raw, j)
        store(panel.u, j, where(value == value, (value - plan.mean[j]) * (1 / plan.unit[j]), 0))


@step
def _report_rows(
    plan: RowPlan, panel: Panel, rows: np.ndarray, counts: np.ndarray, out: Solved
) -> None:
    distance = load(panel.totals, DISTANCE)
    store(panel.totals, DISTANCE, where(distance > 0, distance, distance * 0 + 0))
    for lane in range(len(rows)):
        out.distance[rows[lane]] = panel.totals[DISTANCE, lane]
        out.rank[rows[lane]] = len(plan.mean) - len(plan.dependents) - counts[rows[lane]]
    for i in range(len(plan.dependents)):
        for lane in range(len(rows)):
            out.status[rows[lane], i] = panel.status[i, lane]
            out.rank[rows[lane]] += panel.status[i, lane] == USED


@step
def _report_volumes(
    plan: RowPlan, panel: Panel, rows: np.ndarray, log_units: np.ndarray, out: Solved
) -> None:
    volume = plan.log_volume + log(load(panel.totals, VOLUME))
    for j in range(len(plan.mean)):
        value = load(panel.raw, j)
        volume -= where(value == value, 0, log_units[j] * plan.in_basis[j])
    for i in range(len(plan.dependents)):
        own = log(load(panel.variance, i)) * 0.5 + log_units[plan.dependents[i]]
        volume += where(load(panel.status, i) == USED, own, 0)
    store(panel.totals, VOLUME, volume)
    for lane in range(len(rows)):
        out.log_volume[rows[lane]] = panel.totals[VOLUME, lane]


@step
def _report_culprits(plan: RowPlan, panel: Panel, rows: np.ndarray, out: Solved) -> None:
    for lane in range(len(rows)):
        out.culprit[rows[lane]] = j = int(panel.totals[FIRST, lane])
        offset = panel.u[j, lane] - panel.totals[SECOND, lane]
        out.expected[rows[lane]] = plan.mean[j] + plan.unit[j] * offset


@step
def _report_holes(
    plan: RowPlan, panel: Panel, k: int, width: int, rows: np.ndarray, out: Solved, done: np.uintp
) -> np.uintp:
    spare, highest = np.uintp(len(plan.mean)), 0.0
    for i in range(len(plan.dependents)):
        highest = max(highest, plan.floor[i])
    for a in range(k + len(plan.dependents)):
        panels.covariance(plan, panel, width, a, a)
        sd = sqrt(load(panel.totals, SECOND))
        store(panel.totals, SECOND, where(sd > (plan.floor[a - k] if a >= k else highest), sd, 0))
        for lane in range(len(rows)):
            slot = panel.slots[a, lane]
            j = min(slot, spare - np.uintp(1))
            out.row[done], out.column[done] = rows[lane], j
            out.mean[done] = plan.mean[j] + plan.unit[j] * panel.mean[a, lane]
            out.sd[done] = plan.unit[j] * panel.totals[SECOND, lane]
            done += np.uintp(slot != spare)
    return done


@step
def _add_spread(
    plan: RowPlan,
    panel: Panel,
    k: int,
    width: int,
    rows: np.ndarray,
    weights: np.ndarray,
    to: np.ndarray,
) -> None:
    """Add half of each row's covariance, so that ``to + to.T`` is the sum."""
    totals, slots = panel.totals, panel.slots
    for lane in range(PANEL):
        totals[FIRST, lane] = (
            0.0 if lane >= len(rows) else weights[rows[lane]] if len(weights) else 1.0
        )
    for a in range(k + len(plan.dependents)):
        for b in range(a + 1):
            panels.covariance(plan, panel, width, a, b)
            store(
                totals,
                SECOND,
                load(totals, SECOND) * load(totals, FIRST) * (0.5 if a == b else 1.0),
            )
            for lane in range(PANEL):
                to[slots[a, lane], slots[b, lane]] += totals[SECOND, lane]


@inlined
def _pick(plans: Any, results: Any, c: int) -> tuple[RowPlan, Solved]:
    """One Gaussian's plan, and its part of the results."""
    p, r = plans, results
    plan = RowPlan(p[0][c], p[1][c], p[2][c], p[3][c], p[4][c], p[5][c], p[6][c], p[7][c], p[8][c])
    own = r[2][c], r[3][c], r[4][c], r[5][c], r[6][c], r[7][c], r[8][c], r[9][c], r[10][c]
    return plan, Solved(r[0], r[1], *own)


@step
def _solve_panels(
    x: np.ndarray,
    order: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    log_units: np.ndarray,
    plans: Any,
    panel: Panel,
    results: Any,
) -> None:
    done = np.uintp(0)
    for start in range(0, len(x), PANEL):
        rows, first_hole = order[start : start + PANEL], done
        k = counts[rows[len(rows) - 1]]
        for c in range(len(weights)):
            plan, out = _pick(plans, results, c)
            width = k + plan.noise.shape[1]
            if c == 0:
                _gather(panel, x, rows)
                _list_holes(plan, panel, k)
            _standardize(plan, panel)
            multiply(panel.pull[: x.shape[1]], plan.matrix, panel.u, False)
            panels.fill_basis(plan, panel, k, width)
            if len(out.culprit):
                panels.blame(plan, panel, k, width)
                _report_culprits(plan, panel, rows, out)
            if len(plan.dependents):
                panels.add_dependents(plan, panel, k, width)
            for i in range(len(plan.dependents)):
                panels.read_dependent(plan, panel, k, width, i)
            _report_rows(plan, panel, rows, counts, out)
            if len(out.row):
                done = _report_holes(plan, panel, k, width, rows, out, first_hole)
            if len(out.log_volume):
                _report_volumes(plan, panel, rows, log_units[c], out)
            if len(out.spread):
                _add_spread(plan, panel, k, width, rows, weights[c], out.spread)


@kernel_for(ANY_ROWS, "intp[::1], intp", _F2, _F2, _PLANS, _SOLVED)
def _solve(
    x: np.ndarray,
    counts: np.ndarray,
    most: int,
    weights: np.ndarray,
    log_units: np.ndarray,
    plans: Any,
    results: Any,
) -> None:
    panel = panels.allocate(x.shape[1], RowPlan(*plans).noise.shape[1:], most)
    _solve_panels(x, _sort(counts, most), counts, weights, log_units, plans, panel, results)
