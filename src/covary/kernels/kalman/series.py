"""The Kalman steps in a loop over time, for a linear model.

Series that have the same gaps and the same prior spread form a group: one set of sources serves all
of its members, which differ in their means alone. Arrays run over groups, then members if they
differ, then steps.
"""

import math
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, tolerances
from covary.kernels.kalman import exact, steps
from covary.kernels.kalman.gradient import score as score
from covary.kernels.kalman.rows import copy, length, multiply, transpose

# The gains are reused once this many steps have left every spread within round-off of one value.
STEADY_STEPS = 16
STEADY_WITHIN = 4 * tolerances.rounding(arrays.DOUBLE)


class Matrices(NamedTuple):
    """A model, transposed. Each is a stack over the steps, or of one matrix for all of them."""

    transition: np.ndarray
    process_factor: np.ndarray
    control: np.ndarray
    observation: np.ndarray
    noise: np.ndarray


MOVING = Matrices._fields.index("observation")  # the matrices before this lead from step to step


class Carry(NamedTuple):
    """What each group takes from one step to the next."""

    mean: np.ndarray
    sources: np.ndarray
    flat: np.ndarray
    work: np.ndarray
    distance: np.ndarray  # the sum of squared innovations in sds, of each member
    log_scale: np.ndarray  # the rest of the log-likelihood, which the members share
    error: np.ndarray  # the sources of the mean's round-off, if readings may be exact,
    new_error: np.ndarray  # and what the last update added to it


class Scratch(NamedTuple):
    """Working memory."""

    now: Matrices  # padded, and not stacked
    moved: np.ndarray
    residual: np.ndarray
    sd: np.ndarray
    reach: np.ndarray
    held: np.ndarray  # sources and then sds, which later steps are compared with
    round_off: exact.RoundOffScratch


class History(NamedTuple):
    """What is kept of each step. An array that has no steps is not wanted."""

    mean: np.ndarray
    sources: np.ndarray
    earlier: np.ndarray  # what `remember` keeps for smoothing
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
    first_kept: int,
    rounding: float,
) -> tuple[int, int, int]:
    """Filter ``readings`` from step ``first`` on. A row of ``controls`` leads into its step.

    ``rounding`` is that of the input if readings may be exact, and then a group has one member;
    otherwise it is zero. The history starts at step ``first_kept``. Returns the group, row and
    position of a reading that is impossible or lost in round-off, or three times -1.
    """
    for group in range(len(readings)):
        data = readings[group], controls[group]
        t, position = _filter(
            model, carry, scratch, history, group, *data, first, first_kept, rounding
        )
        if t >= 0:
            return group, t, position
    return -1, -1, -1


def _filter(
    model: Matrices,
    carry: Carry,
    scratch: Scratch,
    history: History,
    group: int,
    readings: np.ndarray,
    controls: np.ndarray,
    first: int,
    first_kept: int,
    rounding: float,
) -> tuple[int, int]:
    mean, sources, work = carry.mean[group], carry.sources[group], carry.work[group]
    distance, errors = (
        carry.distance[group : group + 1],
        (carry.error[group], carry.new_error[group]),
    )
    now, residual, count = scratch.now, scratch.residual, readings.shape[2]
    sd = scratch.sd[:, :count]
    same_spread = len(model[0]) == len(model[1]) == len(model[3]) == len(model[4]) == 1
    flat, lost, steady_steps, log_scale, log_scales = carry.flat[group], 0, 0, 0.0, 0.0
    for t in range(readings.shape[1]):
        step = first + t
        if t < 2 or not same_spread or len(model.control) > 1:
            _load(now, model, step, t < 2)
        if step:
            _move(mean, controls[:, t], now.transition, now.control, scratch.moved)
        same_gaps = _find_residuals(residual, readings[:, t], mean, now.observation, sd)
        steady_steps = steady_steps if same_gaps else 0
        if steady_steps < STEADY_STEPS:
            flat, lost, log_scale = _advance(sources, flat, scratch, work, step > 0, rounding > 0)
            if same_spread and same_gaps and t and not flat:
                steady_steps = _count_steady(scratch.held, sources, scratch.sd, steady_steps)

        steps.weigh(residual, sd, work, distance)
        if rounding:
            if step:
                exact.move_error(errors[0], errors[1], now.transition, scratch.round_off)
            normal, sensor = sources[flat : len(now.transition)], (now.observation, now.noise)
            refused = exact.check_round_off(
                mean, normal, errors, residual, sensor, sd, work, scratch.round_off, rounding
            )
            if refused >= 0:
                return t, refused
        steps.correct(mean, residual, work, count)
        log_scales += log_scale

        row = step - first_kept
        if 0 <= row < history.mean.shape[2]:
            copy(history.mean[group, :, row], mean)
        if 0 <= row < history.sources.shape[1]:
            steps.remember(sources, history.sources[group, row], history.earlier[group, row])
            history.flat[group, row, 0], history.flat[group, row, 1] = flat, lost
        if 0 <= row < history.innovations.shape[2]:
            _standardize(residual, sd, history.innovations[group, :, row])
        if 0 <= row < history.plans.shape[1]:
            _keep_plan(history.plans[group, row], work, sd)
    carry.flat[group] = flat
    carry.log_scale[group] += log_scales
    return -1, -1


def backward(
    history: History,
    centre: np.ndarray,
    spread: np.ndarray,
    flat: np.ndarray,
    scratch: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Smooth these steps of the history, in place."""
    for group in range(len(flat)):
        for t in range(end - 1, begin - 1, -1):
            history.flat[group, t, 0] = flat[group]
            flat[group] = steps.smooth(
                centre[group],
                spread[group],
                flat[group],
                history.mean[group, :, t],
                history.sources[group, t],
                history.earlier[group, t],
                history.flat[group, t, 1],
                scratch,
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


def _load(now: Matrices, model: Matrices, step: int, constant_too: bool) -> None:
    """The matrices that lead into this step, and those that read it."""
    for i in range(len(model)):
        stack, index = model[i], max(step - 1, 0) if i < MOVING else step
        if constant_too or len(stack) > 1:
            copy(now[i][:, : stack.shape[2]], stack[min(index, len(stack) - 1)])


def _move(
    mean: np.ndarray,
    controls: np.ndarray,
    transition: np.ndarray,
    control: np.ndarray,
    moved: np.ndarray,
) -> None:
    state = moved[:, : transition.shape[1]]  # any further columns, for smoothing, stay zero
    multiply(state, mean, transition, False)
    if len(control):
        multiply(state, controls, control, True)
    copy(mean, moved)


def _advance(
    sources: np.ndarray, flat: int, scratch: Scratch, work: np.ndarray, moves: bool, singular: bool
) -> tuple[int, int, float]:
    """Take the sources through one step, and leave its plan in ``work``."""
    transition, process_factor, _, observation, noise = scratch.now
    size, count, lost = len(transition), len(noise), 0
    if moves:
        if singular:
            exact.reach(sources[flat:size], transition, scratch.reach)
        flat, lost = steps.predict(sources, flat, transition, process_factor, 0)
        if singular:
            steps.flush(sources[flat:size, :size], scratch.reach)
    before, after = sources[flat:size], work[count : count + size, observation.shape[1] :]
    flat, log_scale = steps.plan(
        sources, flat, observation, noise, scratch.residual, scratch.sd, work
    )
    if singular:
        exact.raise_floors(before, after[flat:], observation, scratch.sd[:, :count], work)
    copy(sources[:size], after)
    return flat, lost, log_scale


def _keep_plan(out: np.ndarray, work: np.ndarray, sd: np.ndarray) -> None:
    count = sd.shape[1]
    copy(out[:count], work)
    copy(out[count:, :count], sd)


def _find_residuals(
    out: np.ndarray, readings: np.ndarray, mean: np.ndarray, observation: np.ndarray, sd: np.ndarray
) -> bool:
    """The readings less what was expected. Says whether their gaps are those of the last plan."""
    multiply(out, mean, observation, False)
    same_gaps = True
    for j in range(readings.shape[1]):
        same_gaps &= math.isnan(readings[0, j]) == math.isnan(sd[0, j])
        for i in range(len(readings)):
            out[i, j] = readings[i, j] - out[i, j]
    return same_gaps


def _count_steady(held: np.ndarray, sources: np.ndarray, sd: np.ndarray, steady_steps: int) -> int:
    """Count one more steady step if the sds and sources equal those ``held``, or hold these."""
    size = len(held) - 1
    steady = steady_steps > 0
    for j in range(sd.shape[1]):
        if abs(sd[0, j] - held[size, j]) > STEADY_WITHIN * sd[0, j]:
            copy(held[size:, : sd.shape[1]], sd)
            return 0
    for j in range(size):
        allowed = STEADY_WITHIN * length(sources[:size], j) if steady else 0.0
        for i in range(size * steady):
            steady &= abs(sources[i, j] - held[i, j]) <= allowed
    if steady:
        return steady_steps + 1
    copy(held[:size, : sources.shape[1]], sources)
    return 1


def _standardize(innovations: np.ndarray, sd: np.ndarray, out: np.ndarray) -> None:
    for j in range(out.shape[1]):
        weight = 1 / sd[0, j] if 0 < sd[0, j] < math.inf else math.nan
        for i in range(len(out)):
            out[i, j] = innovations[i, j] * weight
