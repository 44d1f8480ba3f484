"""The steps of ``algebra.holes.solve`` for a panel of rows, one to a lane.

A row with fewer than the panel's ``k`` holes is padded with a spare variable, numbered ``d``, which
is independent of the rest. Entry ``[a, c]`` of a small matrix is at ``a * width + c``.
"""

from typing import Any, NamedTuple

import numpy as np

from covary.algebra.holes import REDUNDANT, UNSEEN, USED, VIOLATED, RowPlan
from covary.kernels.simd.compiler import allocating, inlined, step
from covary.kernels.simd.vectors import PANEL, every, load, magnitude, sqrt, store, where
from covary.kernels.tiles import Floats, aligned

DISTANCE, VOLUME, FIRST, SECOND = range(4)  # the rows of `Panel.totals`; the last two are scratch


class Panel(NamedTuple):
    """Working memory. Each array but the first has a column for each lane."""

    picked: np.ndarray  # the cells, as rows
    raw: np.ndarray  # the cells
    u: np.ndarray  # in standard units, and zero at a hole
    pull: np.ndarray  # plan.matrix @ u
    slots: np.ndarray  # which variables the state is about: k holes, and then the dependents
    mean: np.ndarray  # of the state
    factor: np.ndarray
    lower: np.ndarray  # the Cholesky factor of the holes' precision
    scratch: np.ndarray
    slack: np.ndarray
    status: np.ndarray  # of each dependent
    variance: np.ndarray  # of each dependent, just before it was read
    totals: np.ndarray


@allocating
def allocate(size: int, noise_shape: tuple[int, int], most: int) -> Panel:
    extra, sources = noise_shape
    tall, wide = most + extra, most + sources
    return Panel(
        aligned(PANEL, size + 7 & -8),
        aligned(size, PANEL),
        aligned(size, PANEL),
        aligned(size + 1, PANEL),
        np.empty((tall + 1, PANEL), np.uintp),
        aligned(tall, PANEL),
        aligned(tall * wide, PANEL),
        aligned(most * most, PANEL),
        aligned(wide, PANEL),
        aligned(tall, PANEL),
        aligned(extra, PANEL),
        aligned(extra, PANEL),
        aligned(4, PANEL),
    )


@step
def _pick(plan: RowPlan, panel: Panel, k: int, row: int) -> None:
    """``scratch = matrix[row, holes]``."""
    for a in range(k):
        for lane in range(PANEL):
            panel.scratch[a, lane] = plan.matrix[np.uintp(row), panel.slots[a, lane]]


@inlined
def factor_holes(
    lower: Floats, factor: Floats, mean: Floats, k: int, width: int, zero: Any
) -> tuple[Any, Any]:
    """Solve for the holes, given their precision in ``lower`` and their ``pull`` in ``mean``.

    ``lower`` becomes its Cholesky factor, and ``factor`` the upper triangle ``lower⁻ᵀ``. Returns
    what the holes take off the squared distance, and the determinant of ``lower``.
    """
    explained, volume = zero, zero + 1
    for a in range(k):
        pivot, z = load(lower, a * k + a, 0, zero), load(mean, a, 0, zero)
        for b in range(a):
            entry = load(lower, a * k + b, 0, zero)
            for c in range(b):
                entry -= load(lower, a * k + c, 0, zero) * load(lower, b * k + c, 0, zero)
            entry *= load(factor, b * width + b, 0, zero)
            store(lower, a * k + b, entry)
            pivot -= entry * entry
            z -= entry * load(mean, b, 0, zero)
        inverse = 1 / sqrt(pivot)
        store(factor, a * width + a, inverse)
        for b in range(a):
            entry = zero
            for c in range(b, a):
                entry -= load(lower, a * k + c, 0, zero) * load(factor, b * width + c, 0, zero)
            store(factor, b * width + a, entry * inverse)
        z *= inverse
        store(mean, a, z)
        explained += z * z
        volume *= pivot * inverse
    for a in range(k):
        entry = zero
        for c in range(a, k):
            entry -= load(factor, a * width + c, 0, zero) * load(mean, c, 0, zero)
        store(mean, a, entry)
    return explained, volume


@step
def fill_basis(plan: RowPlan, panel: Panel, k: int, width: int) -> None:
    """The ``mean`` and ``factor`` of the holes in the basis."""
    slots, mean, factor, lower = panel.slots, panel.mean, panel.factor, panel.lower
    for a in range(k):
        for b in range(a + 1):
            for lane in range(PANEL):
                lower[a * k + b, lane] = plan.matrix[slots[a, lane], slots[b, lane]]
        for lane in range(PANEL):
            lower[a * k + a, lane] += slots[a, lane] == len(plan.mean)
            mean[a, lane] = panel.pull[slots[a, lane], lane]
    distance = every(0)
    for j in range(len(plan.mean)):
        distance += load(panel.u, j) * load(panel.pull, j) * plan.in_basis[j]
    explained, volume = factor_holes(lower, factor, mean, k, width, every(0))
    store(panel.totals, DISTANCE, distance - explained)
    store(panel.totals, VOLUME, volume)


@step
def blame(plan: RowPlan, panel: Panel, k: int, width: int) -> None:
    """Leave the culprit in FIRST, and its excess over what is expected in SECOND."""
    worst, culprit, its_excess = every(-1), every(-1), every(np.nan)
    for j in range(len(plan.mean)):
        if not plan.in_basis[j]:
            continue
        _pick(plan, panel, k, j)
        pull, precision = load(panel.pull, j), every(plan.matrix[j, j])
        for c in range(k):
            pull += load(panel.scratch, c) * load(panel.mean, c)
            entry = every(0)
            for a in range(c + 1):
                entry += load(panel.scratch, a) * load(panel.factor, a * width + c)
            precision -= entry * entry
        excess, value = pull / precision, load(panel.raw, j)
        worse = (value == value) * (pull * excess > worst)
        worst, culprit = where(worse, pull * excess, worst), where(worse, j, culprit)
        its_excess = where(worse, excess, its_excess)
    store(panel.totals, FIRST, culprit)
    store(panel.totals, SECOND, its_excess)


@step
def add_dependents(plan: RowPlan, panel: Panel, k: int, width: int) -> None:
    factor, slopes = panel.factor, panel.scratch
    for a in range(k):
        store(panel.slack, a, 0)
        for c in range(width):
            if not a <= c < k:
                store(factor, a * width + c, 0)
    for i in range(len(plan.dependents)):
        _pick(plan, panel, k, plan.dependents[i])
        center = load(panel.pull, plan.dependents[i])
        for c in range(k):
            center += load(slopes, c) * load(panel.mean, c)
            entry = every(0)
            for a in range(c + 1):
                entry += load(slopes, a) * load(factor, a * width + c)
            store(factor, (k + i) * width + c, entry)
        for c in range(k, width):
            store(factor, (k + i) * width + c, plan.noise[i, c - k])
        store(panel.mean, k + i, center)
        store(panel.slack, k + i, plan.slack[i])


@step
def read_dependent(plan: RowPlan, panel: Panel, k: int, width: int, i: int) -> None:
    """Condition on dependent ``i`` where it is seen. Its slot is spare unless it is a hole."""
    mean, factor, slack, reading = panel.mean, panel.factor, panel.slack, panel.scratch
    column, floor, variance = plan.dependents[i], plan.floor[i], every(0)
    for c in range(width):
        entry = load(factor, (k + i) * width + c)
        store(reading, c, entry)
        variance += entry * entry
    value, distance = load(panel.raw, column), load(panel.totals, DISTANCE)
    gap, allowed = load(panel.u, column) - load(mean, k + i), load(slack, k + i)
    used = (value == value) * (variance > floor * floor)
    off = magnitude(gap) > allowed + floor * sqrt(magnitude(distance))
    agreement = where(value == value, where(off, VIOLATED, REDUNDANT), UNSEEN)
    store(panel.status, i, where(used, USED, agreement))
    store(panel.variance, i, variance)
    any_used = False
    for lane in range(PANEL):
        any_used |= panel.status[i, lane] == USED
        panel.slots[k + i, lane] = column if panel.status[i, lane] == UNSEEN else len(plan.mean)
    precision = where(used, 1 / variance, 0)
    store(panel.totals, DISTANCE, distance + precision * gap * gap)
    for a in range(k + len(plan.dependents) if any_used else 0):
        gain = every(0)
        for c in range(width):
            gain += load(factor, a * width + c) * load(reading, c)
        gain *= precision
        store(mean, a, load(mean, a) + gain * gap)
        store(slack, a, load(slack, a) + magnitude(gain) * allowed)
        for c in range(width):
            store(factor, a * width + c, load(factor, a * width + c) - gain * load(reading, c))


@step
def covariance(plan: RowPlan, panel: Panel, width: int, a: int, b: int) -> None:
    """Leave the covariance of the state's entries ``a`` and ``b <= a`` in SECOND."""
    entry = every(0)
    for c in range(0 if len(plan.dependents) else a, width):  # without them it is triangular
        entry += load(panel.factor, a * width + c) * load(panel.factor, b * width + c)
    store(panel.totals, SECOND, entry)
