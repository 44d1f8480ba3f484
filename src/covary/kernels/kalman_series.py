"""The Kalman steps in a loop over time, for a linear model.

Series that have the same gaps and the same prior spread form a group: one set of sources serves all
of its members, which differ in their means alone. Arrays run over groups, steps and members, in
that order.
"""

import math
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, tolerances
from covary.kernels import kalman, kalman_exact
from covary.kernels.kalman_rows import copy, length, multiply, transpose

# The gains are reused once this many steps have left every spread within round-off of one value.
PATIENCE = 16
STEADY = 4 * tolerances.rounding(arrays.DOUBLE)


class Matrices(NamedTuple):
    """A model, transposed. Each is a stack over the steps, or of one matrix for all of them."""

    transition: np.ndarray
    push: np.ndarray
    control: np.ndarray
    observation: np.ndarray
    noise: np.ndarray


class Carry(NamedTuple):
    """What each group takes from one step to the next."""

    mean: np.ndarray
    sources: np.ndarray
    flat: np.ndarray
    work: np.ndarray
    peak: np.ndarray
    surprise: np.ndarray  # the sum of squared innovations in sds, of each member
    log_scale: np.ndarray  # the rest of the log-likelihood, which the members share


class Scratch(NamedTuple):
    """Padded copies of one step's matrices, and room for what is in passing."""

    transition: np.ndarray
    push: np.ndarray
    control: np.ndarray
    observation: np.ndarray
    noise: np.ndarray
    moved: np.ndarray
    residual: np.ndarray
    sd: np.ndarray
    reach: np.ndarray
    held: np.ndarray  # sources and then sds, which later steps are compared with


class History(NamedTuple):
    """What is kept of each step. An array that has no steps is not wanted."""

    mean: np.ndarray
    record: np.ndarray  # the sources, or all that `remember` keeps
    flat: np.ndarray  # how many sources are flat, and how many were lost
    innovations: np.ndarray  # in sds
    plans: np.ndarray  # the gains, and then the sds


def forward(
    model: Matrices,
    carry: Carry,
    scratch: Scratch,
    history: History,
    readings: np.ndarray,
    controls: np.ndarray,
    first: int,
    rounding: float,
) -> tuple[int, int, int, int]:
    """Filter ``readings``, which start at step ``first``. Each row of ``controls`` leads into its step.

    ``rounding`` is that of the input if some readings may be exact, and otherwise zero. Returns
    the index of an impossible reading, or -1s.
    """
    transition, push, control, observation, noise, moved, residual, padded_sd, reach, held = scratch
    size, count = len(transition), readings.shape[3]
    width, ahead, sd = transition.shape[1], residual.shape[1], padded_sd[:, :count]
    constant = len(model[0]) == len(model[1]) == len(model[3]) == len(model[4]) == 1
    for group in range(len(readings)):
        mean, sources, work = carry.mean[group], carry.sources[group], carry.work[group]
        flat, lost, calm, log_scale, log_scales = carry.flat[group], 0, 0, 0.0, 0.0
        for t in range(readings.shape[1]):
            step = first + t
            _load(noise, model.noise, step, t == 0)
            _load(observation, model.observation, step, t == 0)
            if step:
                _load(transition, model.transition, step - 1, t == 0 or step == 1)
                _load(push, model.push, step - 1, t == 0 or step == 1)
                multiply(moved[:, :width], mean, transition, False)
                if len(control):
                    _load(control, model.control, step - 1, t == 0 or step == 1)
                    multiply(moved[:, :width], controls[group, t], control, True)
                copy(mean, moved)
            multiply(residual, mean, observation, False)
            same_gaps = _subtract_from(readings[group, t], residual, sd)
            calm = calm if same_gaps else 0

            if calm < PATIENCE:
                if step:
                    if rounding:
                        kalman_exact.reach(sources[flat:size, :], transition, reach)
                    flat, lost = kalman.predict(sources, flat, transition, push, 0)
                    if rounding:
                        kalman.flush(sources[flat:size, :size], reach)
                before = sources[flat:size, :]
                flat, log_scale = kalman.plan(
                    sources, flat, observation, noise, residual, padded_sd, work
                )
                if rounding:
                    after = work[count + flat : count + size, ahead:]
                    kalman_exact.raise_floors(before, after, observation, sd, work)
                copy(sources[:size], work[count:, ahead:])
                if constant and same_gaps and t and not flat:
                    calm = _count_calm(held, sources, padded_sd, calm)

            kalman.weigh(residual, sd, work, carry.surprise[group])
            if rounding:
                peak = carry.peak[group]
                kalman_exact.raise_peak(peak, mean, residual, work[:count, ahead:])
                member, reading = kalman_exact.find_impossible(
                    residual, sd, peak, observation, noise, work, rounding * (step + 64)
                )
                if member >= 0:
                    return group, t, member, reading
            kalman.correct(mean, residual, work, count)
            log_scales += log_scale

            if history.mean.shape[1]:
                copy(history.mean[group, t], mean)
            if history.record.shape[1]:
                kalman.remember(sources, history.record[group, t])
                history.flat[group, t, 0], history.flat[group, t, 1] = flat, lost
            if history.innovations.shape[1]:
                _standardize(residual, sd, history.innovations[group, t])
            if history.plans.shape[1]:
                copy(history.plans[group, t, :count], work)
                copy(history.plans[group, t, count:, :count], sd)
        carry.flat[group] = flat
        carry.log_scale[group] += log_scales
    return -1, -1, -1, -1


def backward(
    history: History,
    centre: np.ndarray,
    spread: np.ndarray,
    flat: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Smooth the means and flat counts of ``history`` in place, and put the sources in ``out``."""
    for group in range(len(out)):
        for t in range(out.shape[1] - 1, -1, -1):
            history.flat[group, t, 0] = flat[group]
            flat[group] = kalman.smooth(
                centre[group],
                spread[group],
                flat[group],
                history.mean[group, t],
                history.record[group, t],
                history.flat[group, t, 1],
                scratch,
                out[group, t],
            )


def covariances(sources: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """``sources.mT @ sources``, exactly symmetric, and worked out once for a run of equal ones."""
    size = sources.shape[1]
    rows, columns, product = scratch[:size], scratch[size : 2 * size], scratch[2 * size :]
    for t in range(len(sources)):
        if t == 0 or not _equal(sources[t], sources[t - 1]):
            copy(rows[:, :size], sources[t])
            transpose(columns[:, :size], sources[t])
            multiply(product, columns, rows, False)
        copy(out[t], product)


def _equal(first: np.ndarray, second: np.ndarray) -> bool:
    if first[0, 0] != second[0, 0]:
        return False
    differ = False
    for i in range(len(first)):
        for j in range(len(first)):
            differ |= first[i, j] != second[i, j]
    return not differ


def _load(buffer: np.ndarray, stack: np.ndarray, step: int, anyway: bool) -> None:
    if anyway or len(stack) > 1:
        copy(buffer[:, : stack.shape[2]], stack[min(step, len(stack) - 1)])


def _subtract_from(readings: np.ndarray, expected: np.ndarray, sd: np.ndarray) -> bool:
    """Make residuals of what was expected, and say if the gaps are those of the last plan."""
    same_gaps = True
    for j in range(readings.shape[1]):
        same_gaps &= math.isnan(readings[0, j]) == math.isnan(sd[0, j])
        for i in range(len(readings)):
            expected[i, j] = readings[i, j] - expected[i, j]
    return same_gaps


def _count_calm(held: np.ndarray, sources: np.ndarray, sd: np.ndarray, calm: int) -> int:
    """One more calm step if the spreads are still those held; otherwise these are held instead."""
    size = len(held) - 1
    steady = calm > 0
    for j in range(sd.shape[1]):
        if abs(sd[0, j] - held[size, j]) > STEADY * sd[0, j]:
            copy(held[size:, : sd.shape[1]], sd)
            return 0
    for j in range(size):
        allowed = STEADY * length(sources[:size], j) if steady else 0.0
        for i in range(size * steady):
            steady &= abs(sources[i, j] - held[i, j]) <= allowed
    if steady:
        return calm + 1
    copy(held[:size, : sources.shape[1]], sources)
    return 1


def _standardize(innovations: np.ndarray, sd: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = innovations[i, j] / sd[0, j] if 0 < sd[0, j] < math.inf else math.nan
