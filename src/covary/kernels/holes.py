"""The fast body of ``algebra.holes.solve``.

Rows are sorted by their number of holes and solved a panel at a time, one to a lane. A row with
fewer holes than the others in its panel is padded with a spare variable, independent of the rest.
"""

import numpy as np

from covary.algebra.holes import REDUNDANT, UNSEEN, USED, VIOLATED, Extras, Plan, Solved, blank
from covary.kernels.compiler import ANY_ROWS, kernel, kernel_for
from covary.kernels.lanes import every, load, magnitude, sqrt, store, where
from covary.kernels.tiles import HEIGHT, PANEL, aligned, multiply

MOST_HOLES = 96  # in a row. Beyond this, a panel leaves the cache and LAPACK is faster.
_WINDOW = 1024  # rows that are sorted together, and so read in any order

Floats = Indices = np.ndarray


def solve(plan: Plan, x: Floats, extras: Extras, weights: Floats | None = None) -> Solved | None:
    """Like ``algebra.holes.solve``, or None if these rows are too much for a panel."""
    size, counts = len(plan.mean), np.empty(len(x), np.intp)
    holes, most = _count(x, plan.in_basis, counts)
    if (most + len(plan.dependents)) * (most + plan.noise.shape[1]) > MOST_HOLES**2:
        return None
    out = blank(plan, len(x), holes + 1, extras)  # the spare variable is written, then written over
    matrix = np.zeros((size + HEIGHT - size % HEIGHT, size + 1))
    matrix[:size, :size] = plan.matrix
    weights = np.empty(0) if weights is None else np.array(weights)
    _solve(x, counts, most, weights, *plan._replace(matrix=matrix), *out)
    return Solved(*(part[:holes] for part in out[:4]), *out[4:])


@kernel_for(ANY_ROWS, "b1[::1], intp[::1]")
def _count(x: Floats, in_basis: Indices, counts: Indices) -> tuple[int, int]:
    """Each row's holes in the basis; and the holes in all, and the most that a row counts."""
    holes = most = 0
    for row in range(len(x)):
        count = 0
        for j in range(x.shape[1]):
            missing = np.isnan(x[row, j])
            holes += missing
            count += missing & in_basis[j]
        counts[row], most = count, max(most, count)
    return holes, most


@kernel
def _sort(counts: Indices, most: int) -> Indices:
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


@kernel
def _gather(
    x: Floats, rows: Indices, in_basis: Indices, k: int, raw: Floats, slots: Indices
) -> None:
    """Lay the rows side by side, and list the first ``k`` holes of each."""
    for lane in range(PANEL):
        row, count = rows[min(lane, len(rows) - 1)], np.uintp(0)
        for j in range(x.shape[1]):
            raw[j, lane] = value = x[row, j]
            slots[count, lane] = j
            count += np.uintp(np.isnan(value) & in_basis[j])
        for a in range(count if lane < len(rows) else 0, k):
            slots[a, lane] = x.shape[1]


@kernel
def _pick(matrix: Floats, row: int, slots: Indices, k: int, out: Floats) -> None:
    """``out[a] = matrix[row, slots[a]]``."""
    for a in range(k):
        for lane in range(PANEL):
            out[a, lane] = matrix[np.uintp(row), slots[a, lane]]


@kernel
def _fill_basis(
    matrix: Floats, pull: Floats, slots: Indices, k: int, width: int,
    lower: Floats, factor: Floats, mean: Floats, totals: Floats,
) -> None:  # fmt: skip
    """``factor = lower⁻ᵀ``, for the Cholesky factor of the holes' precision, and then the mean."""
    spare = matrix.shape[1] - 1
    for a in range(k):
        for b in range(a + 1):
            for lane in range(PANEL):
                lower[a * k + b, lane] = matrix[slots[a, lane], slots[b, lane]]
        for lane in range(PANEL):
            lower[a * k + a, lane] += slots[a, lane] == spare
            mean[a, lane] = pull[slots[a, lane], lane]
    distance, volume = load(totals, 0), every(1)
    for a in range(k):
        pivot, z = load(lower, a * k + a), load(mean, a)
        for b in range(a):
            entry = load(lower, a * k + b)
            for c in range(b):
                entry -= load(lower, a * k + c) * load(lower, b * k + c)
            entry *= load(factor, b * width + b)
            store(lower, a * k + b, entry)
            pivot -= entry * entry
            z -= entry * load(mean, b)
        inverse = 1 / sqrt(pivot)
        store(factor, a * width + a, inverse)
        for b in range(a):
            entry = every(0)
            for c in range(b, a):
                entry -= load(lower, a * k + c) * load(factor, b * width + c)
            store(factor, b * width + a, entry * inverse)
        z *= inverse
        store(mean, a, z)
        distance -= z * z
        volume *= pivot * inverse
    for a in range(k):
        entry = every(0)
        for c in range(a, k):
            entry -= load(factor, a * width + c) * load(mean, c)
        store(mean, a, entry)
    store(totals, 0, distance)
    store(totals, 1, volume)


@kernel
def _blame(
    matrix: Floats, in_basis: Indices, raw: Floats, pull: Floats, slots: Indices, k: int,
    width: int, factor: Floats, mean: Floats, coupling: Floats, totals: Floats,
) -> None:  # fmt: skip
    worst, culprit, its_excess = every(-1), every(-1), every(np.nan)
    for j in range(len(in_basis)):
        if not in_basis[j]:
            continue
        _pick(matrix, j, slots, k, coupling)
        force, sharpness = load(pull, j), every(matrix[j, j])
        for c in range(k):
            force += load(coupling, c) * load(mean, c)
            entry = every(0)
            for a in range(c + 1):
                entry += load(coupling, a) * load(factor, a * width + c)
            sharpness -= entry * entry
        excess = force / sharpness
        worse = (load(raw, j) == load(raw, j)) * (force * excess > worst)
        worst, culprit = where(worse, force * excess, worst), where(worse, j, culprit)
        its_excess = where(worse, excess, its_excess)
    store(totals, 2, culprit)
    store(totals, 3, its_excess)


@kernel
def _add_dependents(
    matrix: Floats, dependents: Indices, noise: Floats, pull: Floats, slots: Indices, k: int,
    width: int, factor: Floats, mean: Floats, slopes: Floats,
) -> None:  # fmt: skip
    for a in range(k):
        for c in range(width):
            if not a <= c < k:
                store(factor, a * width + c, 0)
    for i in range(len(dependents)):
        _pick(matrix, dependents[i], slots, k, slopes)
        center = load(pull, dependents[i])
        for c in range(k):
            center += load(slopes, c) * load(mean, c)
            entry = every(0)
            for a in range(c + 1):
                entry += load(slopes, a) * load(factor, a * width + c)
            store(factor, (k + i) * width + c, entry)
        for c in range(k, width):
            store(factor, (k + i) * width + c, noise[i, c - k])
        store(mean, k + i, center)


@kernel
def _read_dependents(
    dependents: Indices, floor: Floats, allowed: Floats, raw: Floats, u: Floats, k: int, width: int,
    factor: Floats, mean: Floats, slack: Floats, reading: Floats, outcome: Floats, totals: Floats,
) -> None:  # fmt: skip
    """For dependent ``i``, ``outcome[2 i]`` is its status and ``outcome[2 i + 1]`` its variance."""
    count, distance = k + len(dependents), load(totals, 0)
    for a in range(count):
        store(slack, a, allowed[a - k] if a >= k else 0.0)
    for i in range(len(dependents)):
        variance, value = every(0), load(raw, dependents[i])
        for c in range(width):
            entry = load(factor, (k + i) * width + c)
            store(reading, c, entry)
            variance += entry * entry
        gap, own_slack = load(u, dependents[i]) - load(mean, k + i), load(slack, k + i)
        used = (value == value) * (variance > floor[i] * floor[i])
        off = magnitude(gap) > own_slack + floor[i] * sqrt(magnitude(distance))
        agreement = where(value == value, where(off, VIOLATED, REDUNDANT), UNSEEN)
        store(outcome, 2 * i, where(used, USED, agreement))
        store(outcome, 2 * i + 1, variance)
        any_used = False
        for lane in range(PANEL):
            any_used |= outcome[2 * i, lane] == USED
        sharpness = where(used, 1 / variance, 0)
        distance += sharpness * gap * gap
        for a in range(count if any_used else 0):
            gain = every(0)
            for c in range(width):
                gain += load(factor, a * width + c) * load(reading, c)
            gain *= sharpness
            store(mean, a, load(mean, a) + gain * gap)
            store(slack, a, load(slack, a) + magnitude(gain) * own_slack)
            for c in range(width):
                store(factor, a * width + c, load(factor, a * width + c) - gain * load(reading, c))
    store(totals, 0, distance)


@kernel
def _add_spread(
    slots: Indices, count: int, width: int, triangular: bool,
    factor: Floats, totals: Floats, spread: Floats,
) -> None:  # fmt: skip
    """Half of each row's covariance, so that ``spread + spread.T`` is the sum."""
    for a in range(count):
        for b in range(a + 1):
            entry = every(0)
            for c in range(a if triangular else 0, width):
                entry += load(factor, a * width + c) * load(factor, b * width + c)
            store(totals, 3, entry * load(totals, 2) * (0.5 if a == b else 1.0))
            for lane in range(PANEL):
                spread[slots[a, lane], slots[b, lane]] += totals[3, lane]


@kernel_for(
    ANY_ROWS,
    "intp[::1], intp, f8[::1]",
    "f8[::1], f8[::1], b1[::1], f8[:, ::1], intp[::1], f8[:, ::1], f8[::1], f8[::1], f8",
    "intp[::1], intp[::1], f8[::1], f8[::1], intp[::1], f8[::1], i1[:, ::1]",
    "f8[::1], f8[:, ::1], intp[::1], f8[::1]",
)
def _solve(
    x: Floats, counts: Indices, most: int, weights: Floats,
    center: Floats, unit: Floats, in_basis: Indices, matrix: Floats, dependents: Indices,
    noise: Floats, floor: Floats, allowed: Floats, basis_volume: float,
    hole_row: Indices, hole_column: Indices, hole_mean: Floats, hole_sd: Floats,
    rank: Indices, distance: Floats, status: Indices,
    log_volume: Floats, spread: Floats, culprit: Indices, expected: Floats,
) -> None:  # fmt: skip
    size, extra, done = len(center), len(dependents), np.uintp(0)
    order, tall, wide = _sort(counts, most), most + extra, most + noise.shape[1]
    raw, u, pull = aligned(size, PANEL), aligned(size, PANEL), aligned(len(matrix), PANEL)
    lower, factor = aligned(most * most, PANEL), aligned(tall * wide, PANEL)
    mean, slack, scratch = aligned(tall, PANEL), aligned(tall, PANEL), aligned(wide, PANEL)
    outcome, totals = aligned(2 * extra, PANEL), aligned(4, PANEL)
    slots = np.empty((tall + 1, PANEL), np.uintp)
    halves = aligned(len(spread) + 1, len(spread) + 1)
    units, centers, log_units, highest = (
        np.empty(size + 1),
        np.empty(size + 1),
        np.empty(size + 1),
        0.0,
    )
    for j in range(size + 1):
        units[j], centers[j] = (unit[j], center[j]) if j < size else (1.0, 0.0)
        log_units[j] = np.log(units[j])
    for i in range(extra):
        highest = max(highest, floor[i])

    for start in range(0, len(x), PANEL):
        rows = order[start : start + PANEL]
        k = counts[rows[len(rows) - 1]]
        width = k + noise.shape[1]
        _gather(x, rows, in_basis, k, raw, slots)
        for j in range(size):
            value = load(raw, j)
            store(u, j, where(value == value, (value - center[j]) * (1 / unit[j]), 0))
        multiply(pull, matrix, u, np.bool_(False))
        total = every(0)
        for j in range(size):
            total += load(u, j) * load(pull, j) * in_basis[j]
        store(totals, 0, total)
        _fill_basis(matrix, pull, slots, k, width, lower, factor, mean, totals)
        for lane in range(len(rows)):
            rank[rows[lane]] = size - extra - counts[rows[lane]]
        for lane in range(len(rows) if len(log_volume) else 0):
            volume = basis_volume + np.log(totals[1, lane])
            for a in range(k):
                volume -= log_units[slots[a, lane]]
            log_volume[rows[lane]] = volume

        if len(culprit):
            _blame(matrix, in_basis, raw, pull, slots, k, width, factor, mean, scratch, totals)
            for lane in range(len(rows)):
                culprit[rows[lane]] = j = int(totals[2, lane])
                expected[rows[lane]] = centers[j] + units[j] * (u[j, lane] - totals[3, lane])

        if extra:
            _add_dependents(matrix, dependents, noise, pull, slots, k, width, factor, mean, scratch)
            _read_dependents(
                dependents, floor, allowed, raw, u, k, width,
                factor, mean, slack, scratch, outcome, totals,
            )  # fmt: skip
        for i in range(extra):
            for lane in range(PANEL):
                is_hole = (outcome[2 * i, lane] == UNSEEN) & (lane < len(rows))
                slots[k + i, lane] = dependents[i] if is_hole else size
            for lane in range(len(rows)):
                status[rows[lane], i] = outcome[2 * i, lane]
                rank[rows[lane]] += outcome[2 * i, lane] == USED
                if len(log_volume) and outcome[2 * i, lane] == USED:
                    volume = np.log(outcome[2 * i + 1, lane]) / 2 + log_units[dependents[i]]
                    log_volume[rows[lane]] += volume

        total = load(totals, 0)
        store(totals, 0, where(total > 0, total, total * 0 + 0))
        for lane in range(len(rows)):
            distance[rows[lane]] = totals[0, lane]
        for a in range(k + extra):
            total = every(0)
            for c in range(0 if extra else a, width):
                total += load(factor, a * width + c) * load(factor, a * width + c)
            total = sqrt(total)
            store(totals, 1, where(total > (floor[a - k] if a >= k else highest), total, 0))
            for lane in range(len(rows)):
                slot = slots[a, lane]
                hole_row[done], hole_column[done] = rows[lane], slot
                hole_mean[done] = centers[slot] + units[slot] * mean[a, lane]
                hole_sd[done] = units[slot] * totals[1, lane]
                done += np.uintp(slot != size)
        if len(spread):
            for lane in range(len(rows)):
                totals[2, lane] = weights[rows[lane]] if len(weights) else 1.0
            _add_spread(slots, k + extra, width, extra == 0, factor, totals, halves)

    for i in range(len(spread)):
        for j in range(len(spread)):
            spread[i, j] = halves[i, j] + halves[j, i]
