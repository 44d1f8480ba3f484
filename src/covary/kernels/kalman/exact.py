"""For exact readings: telling information from round-off, and both from a contradiction.

A redundant reading does not update the state, so nothing would stop the round-off in the state from
growing, which it can do exponentially. A second Kalman filter therefore tracks that round-off, and
treats redundant readings as measurements of it. It corrects the state, and gives the tolerance for
calling a reading impossible. If the round-off grows large enough to matter, the run stops.

Only a model with singular noise pays for any of this.
"""

import math
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, tolerances
from covary.kernels.kalman.rows import clear, copy, length, multiply
from covary.kernels.kalman.steps import (
    FLOOR,
    blank,
    commit,
    correct,
    floor,
    plan,
    predict,
    weigh,
    work_shape,
)

ROUNDING = tolerances.rounding(arrays.DOUBLE)
SUPPORT = tolerances.support(arrays.DOUBLE)
MARGIN = 16  # round-off is no normal variable, so allow it this many of its sds
# The round-off that is negligible, in sds of a reading. The tracked one overstates the true.
NEGLIGIBLE = SUPPORT * ROUNDING / arrays.DOUBLE


class RoundOffScratch(NamedTuple):
    """Memory for one step of the filter of round-off."""

    process_factor: np.ndarray
    change: np.ndarray
    drift: np.ndarray
    rows: np.ndarray  # over the readings: one for each state, one for each reading, and one more
    sd: np.ndarray
    work: np.ndarray
    total: np.ndarray


def round_off_scratch(size: int, count: int) -> RoundOffScratch:
    square = blank(size, size), blank(size, size)
    by_reading = (blank(rows, count) for rows in (size, size + count + 1, 1))
    work = blank(*work_shape(size, size, count))
    return RoundOffScratch._make([*square, *by_reading, work, blank(1, size + count)])


def reach(normal: np.ndarray, transition: np.ndarray, out: np.ndarray) -> None:
    """The size of the terms that each variable's next spread will be summed from."""
    clear(out)
    for k in range(len(transition)):
        sd = length(normal, k)
        for j in range(len(transition)):
            out[0, j] += sd * abs(transition[k, j])


def raise_floors(
    before: np.ndarray, after: np.ndarray, observation: np.ndarray, sd: np.ndarray, work: np.ndarray
) -> None:
    """Note the round-off that an update leaves in each reading, however small the spread becomes.

    A variable that became known exactly holds none.
    """
    row = len(work) - FLOOR
    for j in range(sd.shape[1]):
        if not math.isnan(sd[0, j]):
            left = 0.0
            for k in range(len(observation)):
                if observation[k, j] != 0 and length(after, k) > 0:
                    left += ROUNDING * abs(observation[k, j]) * length(before, k)
            work[row, j] = max(left, work[row, j]) if sd[0, j] == 0 else left


def _any_redundant(sd: np.ndarray) -> bool:
    found = False
    for j in range(sd.shape[1]):
        found |= sd[0, j] == 0
    return found


def move_error(
    error: np.ndarray, new_error: np.ndarray, transition: np.ndarray, scratch: RoundOffScratch
) -> None:
    """Take the sources of the round-off to the next step, with what the last one added."""
    reach(new_error[:1], transition, scratch.process_factor[:1])
    for j in range(1, len(transition)):
        scratch.process_factor[j, j], scratch.process_factor[0, j] = scratch.process_factor[0, j], 0
    predict(error, 0, transition, scratch.process_factor, 0)


def check_round_off(
    mean: np.ndarray,
    normal: np.ndarray,
    errors: tuple[np.ndarray, np.ndarray],
    innovations: np.ndarray,
    sensor: tuple[np.ndarray, np.ndarray],
    sd: np.ndarray,
    work: np.ndarray,
    scratch: RoundOffScratch,
    rounding: float,
) -> int:
    """Take the round-off through the planned update, and correct the state for it.

    ``mean`` is from before the update and the ``normal`` sources from after it. Returns the first
    reading that is impossible or, if its sd is not zero, swamped by round-off; or else -1.
    """
    (observation, noise), (error, new_error) = sensor, errors
    size, count = len(observation), len(noise)
    weights, noise_error = scratch.rows[:size], scratch.rows[size : size + count]
    gaps = scratch.rows[size + count :]
    multiply(weights, error, observation, False)
    for i in range(size):
        for j in range(count):
            weights[i, j] = -weights[i, j]
    weigh(weights, sd, work, scratch.total)
    correct(error[:size], weights, work, count)

    clear(noise_error)
    gains = work[:count, observation.shape[1] :]
    _add_round_off(noise_error, new_error, mean, normal, innovations, observation, gains, rounding)
    for j in range(count):
        if sd[0, j] > 0 and _is_too_large(
            length(weights, j), sd[0, j], noise_error[j, j], rounding
        ):
            return j
    if not _any_redundant(sd):
        return -1
    # An innovation combines readings. Find its weights on the state, and on their round-off.
    copy(weights, observation)
    weigh(scratch.rows[: size + count], sd, work, scratch.total)
    for j in range(count):
        gaps[0, j] = innovations[0, j] if sd[0, j] == 0 else math.nan
    plan(error, 0, weights, noise_error, gaps, scratch.sd, scratch.work)
    weigh(gaps, scratch.sd[:, :count], scratch.work, scratch.total)
    for j in range(count):
        if abs(gaps[0, j]) > MARGIN * scratch.sd[0, j] + floor(work, j) + SUPPORT * length(
            noise, j
        ):
            return j
    commit(mean[:, : error.shape[1]], error, gaps, scratch.work, count)
    _correct_sources(normal, weights, count, scratch)
    return -1


def _is_too_large(error: float, sd: float, step_error: float, rounding: float) -> bool:
    """Whether an innovation's round-off has taken half the digits, or may be all of its sd."""
    return error > min(
        NEGLIGIBLE * sd + step_error / math.sqrt(rounding), sd + MARGIN**2 * step_error
    )


def _correct_sources(
    normal: np.ndarray, weights: np.ndarray, count: int, scratch: RoundOffScratch
) -> None:
    """No source should move a reading that is redundant. Correct each as the mean was corrected."""
    drift, change = scratch.drift[: len(normal)], scratch.change[: len(normal)]
    multiply(drift, normal, weights, False)
    weigh(drift, scratch.sd[:, :count], scratch.work, scratch.total)
    clear(change)
    correct(change, drift, scratch.work, count)
    for k in range(len(weights)):
        if length(normal, k) > 0:  # what is known exactly stays so
            for i in range(len(normal)):
                normal[i, k] -= change[i, k]


def _add_round_off(
    noise_error: np.ndarray,
    new_error: np.ndarray,
    mean: np.ndarray,
    normal: np.ndarray,
    innovations: np.ndarray,
    observation: np.ndarray,
    gains: np.ndarray,
    rounding: float,
) -> None:
    """The round-off that this step adds: to each residual, on a diagonal, and to each mean.

    The second row of ``new_error`` is the largest that each mean has been. Readings of a state that
    passes through zero were worked out from numbers of that size.
    """
    for k in range(len(observation)):
        new_error[1, k] = max(new_error[1, k], abs(mean[0, k]))
    for j in range(len(noise_error)):
        noise_error[j, j] = rounding * abs(innovations[0, j])
        for k in range(len(observation)):
            noise_error[j, j] += rounding * new_error[1, k] * abs(observation[k, j])
    for k in range(len(observation)):
        new_error[0, k] = rounding * abs(mean[0, k]) + ROUNDING * length(normal, k)
        for j in range(len(noise_error)):
            new_error[0, k] += noise_error[j, j] * abs(gains[j, k])
