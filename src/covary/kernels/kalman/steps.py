"""One predict, one update and one backward step, for every filter and smoother in covary.

A belief is ``x = mean + z @ sources``: a row for each independent source of uncertainty, so every
matrix here is the transpose of the textbook's. The first ``flat`` sources are flat and the others
standard normal. Each step mixes rows orthogonally; none subtracts or inverts a covariance.

For smoothing, further columns hold the ``z`` of the step before, as if it were part of the state.
Going back is then a prediction of the old ``z`` from the new.

The sources have twice as many rows as the state has variables: the lower half is for ``predict``.
The steps from that one on allocate nothing, so that kernels can call them.
"""

import math
from ctypes import addressof, c_char

import numpy as np

from covary.kernels.kalman.flat import CUT, eliminate, largest, prune, separate
from covary.kernels.kalman.rows import LANES, TINY, clear, copy, length, multiply, reflect, swap

LOG_ROOT_2PI = math.log(2 * math.pi) / 2

# Rows of a workspace, counted from its end, which concern exact readings only.
REACH = 1  # the size of the terms that each column was summed from
FLOOR = 2  # round-off that earlier steps left in each reading, if the caller keeps track of it


def padded(columns: int) -> int:
    return (columns + LANES - 1) & -LANES


def blank(*shape: int) -> np.ndarray:
    """A matrix of zeros, or a stack of them, that is padded and starts on a cache line."""
    shape = (*shape[:-1], padded(shape[-1]))
    spare = bytearray(8 * (math.prod(shape) + LANES))
    return np.ndarray(shape, float, spare, -addressof(c_char.from_buffer(spare)) % 64)


def pack(matrices: np.ndarray) -> np.ndarray:
    """A padded copy of a matrix, or of a stack of them."""
    packed = blank(*matrices.shape)
    packed[..., : matrices.shape[-1]] = matrices
    return packed


def work_shape(size: int, width: int, readings: int) -> tuple[int, int]:
    """That of the memory for an update of sources this wide, with up to this many readings."""
    return size + 2 * readings + 2, padded(readings) + padded(width)


def enter(sources: np.ndarray, normal: np.ndarray, unknown: np.ndarray) -> int:
    """Give blank ``sources`` any number of normal and flat rows. Returns how many stay flat.

    They come in as the noise of a state that stays put.
    """
    size, flat = normal.shape[1], 0
    for rows in (normal, unknown):
        for first in range(0, len(rows), size):
            noise, still = pack(rows[first : first + size]), pack(np.eye(size))
            flat, _ = predict(sources, flat, still, noise, len(noise) * (rows is unknown))
    return flat


def predict(
    sources: np.ndarray,
    flat: int,
    transition: np.ndarray,
    process_factor: np.ndarray,
    flat_count: int,
) -> tuple[int, int]:
    """The sources of ``x @ transition + e @ process_factor``. The mean is the caller's to move.

    The last ``flat_count`` rows of ``process_factor`` are flat. Returns how many sources are now
    flat, and how many flat ones no longer touch the state. Dropped rows stay in the lower half.
    """
    size, width = transition.shape
    multiply(sources[size:, :width], sources[:, :width], transition, False)
    if flat:
        prune(sources[size : size + flat, :size], sources, transition)
    copy(sources[:size, :width], sources[size:, :width])
    copy(sources[size : size + len(process_factor), :width], process_factor)
    clear(sources[size + len(process_factor) :, :width])
    if sources.shape[1] > width:
        clear(sources[:, width:])
        for i in range(size):
            sources[i, width + i] = 1

    for i in range(flat_count):
        swap(sources, flat + i, size + len(process_factor) - flat_count + i)
    kept = separate(sources, flat + flat_count, size) if flat + flat_count else 0
    lost, top = flat + flat_count - kept, kept
    for column in range(size):
        if reflect(sources[top : 2 * size - lost], column, False):
            top += 1
    return kept, lost


def plan(
    sources: np.ndarray,
    flat: int,
    observation: np.ndarray,
    noise: np.ndarray,
    residual: np.ndarray,
    sd: np.ndarray,
    work: np.ndarray,
) -> tuple[int, float]:
    """Work out the update for the readings ``x @ observation + e @ noise``, whatever their values.

    Readings that are NaN in the first row of ``residual`` are left out; the others are taken in
    turn, so exact ones should come first. ``sd`` gets the spread of each, given those before it:
    infinite if it determines a flat source, zero if it is redundant, NaN if left out. ``work``
    gets a row of gains for each reading, and then the new sources.

    Returns how many sources stay flat, and the log density at the predicted readings.
    """
    size, count, ahead = len(observation), len(noise), observation.shape[1]
    joint = work[:, : ahead + sources.shape[1]]  # the readings' columns, then the state's
    multiply(joint[:size, :ahead], sources[:, :size], observation, False)
    if flat:
        prune(joint[:flat, :count], sources, observation)
    copy(joint[:size, ahead:], sources)
    clear(joint[size : size + count])
    spare = joint[size + count : size + 2 * count, :ahead]
    copy(spare, noise)
    reach = joint[len(joint) - REACH :]
    clear(sd)

    log_scale, measured = 0.0, False
    for j in range(count):
        rows = joint[j : j + size + 1]  # the state's sources, and one for this reading's noise
        exact, idle = False, math.isnan(residual[0, j])
        if idle:
            sd[0, j] = math.nan
        elif reflect(spare, j, False) > CUT * length(noise, j):
            copy(rows[size:, :ahead], spare)
            spare = spare[1:]
        else:
            if len(spare):
                spare[0, j] = 0
            if not measured:
                _term_sizes(reach, sources[flat:size], observation, noise)
            _widen_reach(reach, rows[flat:])
            exact = measured = True

        if flat and not idle and rows[largest(rows[:flat], j), j] != 0:
            log_scale -= _use_flat_source(rows, flat, j)
            sd[0, j], flat = math.inf, flat - 1
        else:
            if exact and length(rows[flat:], j) <= floor(work, j):
                sd[0, j], idle = 0, True
            if idle:
                swap(rows, flat, size)  # a gain of zero
            else:
                sd[0, j] = reflect(rows[flat:], j, True)
                log_scale -= LOG_ROOT_2PI + math.log(sd[0, j])
            swap(rows, 0, flat)
        if exact:
            flush(rows[1 + flat :, ahead : ahead + size], reach[:, ahead:])
    return flat, log_scale


def weigh(residual: np.ndarray, sd: np.ndarray, work: np.ndarray, total: np.ndarray) -> None:
    """Turn each row of residuals into innovations, and add their squares, in sds, to ``total``.

    An innovation is what is left of a residual, given the readings before it.
    """
    count = sd.shape[1]
    for j in range(count):
        if math.isnan(sd[0, j]):
            for i in range(len(residual)):
                residual[i, j] = 0
        elif sd[0, j] > 0:
            weight = 1 / sd[0, j]
            for i in range(len(residual)):
                total[0, i] += (residual[i, j] * weight) ** 2
            for k in range(j + 1, count):
                gain = work[j, k]
                for i in range(len(residual)):
                    residual[i, k] -= residual[i, j] * gain


def correct(mean: np.ndarray, innovations: np.ndarray, work: np.ndarray, count: int) -> None:
    """Move the means by the planned gains."""
    ahead = innovations.shape[1]
    multiply(mean, innovations, work[:count, ahead : ahead + mean.shape[1]], True)


def commit(
    mean: np.ndarray, sources: np.ndarray, innovations: np.ndarray, work: np.ndarray, count: int
) -> None:
    """Accept the planned update of ``count`` readings."""
    correct(mean, innovations, work, count)
    copy(sources[: len(sources) // 2], work[count:, innovations.shape[1] :])


def remember(sources: np.ndarray, kept: np.ndarray, earlier: np.ndarray) -> None:
    """Keep the sources and, for ``smooth``, the ``earlier`` z in them and in the dropped ones."""
    copy(kept, sources)
    if len(earlier):
        copy(earlier, sources[:, padded(len(kept)) :])


def smooth(
    centre: np.ndarray,
    spread: np.ndarray,
    flat: int,
    mean: np.ndarray,
    sources: np.ndarray,
    earlier: np.ndarray,
    lost: int,
    scratch: np.ndarray,
) -> int:
    """Turn one step's filtered belief into the smoothed one, and go back a step.

    ``centre``, ``spread`` and ``flat`` are the belief about this step's ``z`` given all readings,
    and become that about the ``z`` before. The smoothed belief replaces the start of ``mean`` and
    the ``sources``, of which as many are flat as ``flat`` said.
    """
    size, width = len(sources), scratch.shape[1]
    upper, lower = scratch[:size], scratch[size:]
    copy(upper[:, :size], sources)
    multiply(mean[:, :width], centre, upper, True)
    multiply(lower, spread, upper, False)
    if flat:
        prune(lower[:flat], spread, upper)
    copy(sources, lower)

    copy(scratch[:, :size], earlier)
    multiply(mean[:, width:], centre, upper, True)
    copy(centre, mean[:, width:])
    return predict(spread, flat, upper, lower, lost)[0]


def floor(work: np.ndarray, reading: int) -> float:
    """The spread below which an exact reading is redundant."""
    reach, left = work[len(work) - REACH, reading], work[len(work) - FLOOR, reading]
    return max(CUT * reach, left, 2 * math.sqrt(TINY))


def flush(rows: np.ndarray, reach: np.ndarray) -> None:
    """Zero each column that has cancelled, lest its round-off come back as information."""
    for j in range(rows.shape[1]):
        if length(rows, j) <= CUT * reach[0, j]:
            for i in range(len(rows)):
                rows[i, j] = 0


def _use_flat_source(rows: np.ndarray, flat: int, column: int) -> float:
    """Spend a flat source on the reading in ``column``, and return the log of its weight there."""
    swap(rows, 0, largest(rows[:flat], column))
    eliminate(rows, flat, column)
    weight = rows[0, column]
    for j in range(rows.shape[1]):
        rows[0, j] /= weight
    return math.log(abs(weight))


def _term_sizes(
    reach: np.ndarray, normal: np.ndarray, observation: np.ndarray, noise: np.ndarray
) -> None:
    for j in range(reach.shape[1]):
        reach[0, j] = length(noise, j) if j < len(noise) else 0.0
    for k in range(len(observation)):
        sd = length(normal, k)
        for j in range(len(noise)):
            reach[0, j] += sd * abs(observation[k, j])


def _widen_reach(reach: np.ndarray, normal: np.ndarray) -> None:
    for j in range(reach.shape[1]):
        reach[0, j] = max(reach[0, j], length(normal, j))
