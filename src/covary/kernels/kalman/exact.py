"""For exact readings: telling news from round-off, and both from a contradiction.

A reading that is old news moves nothing, so nothing would stop the round-off in the belief from
growing, which it can do exponentially. That round-off therefore has a filter of its own, for which
such readings are news. It keeps the belief true, and says how far off a possible reading can be.
Through a gap in such readings nothing holds it, and the run stops before it comes to matter.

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
    start,
    weigh,
    workspace,
)

ROUNDING = tolerances.rounding(arrays.DOUBLE)
SUPPORT = tolerances.support(arrays.DOUBLE)
MARGIN = 16  # round-off is no normal variable, so allow it this many of its sds
# The round-off that is negligible, in sds of a reading. The tracked one overstates the true.
LEEWAY = SUPPORT * ROUNDING / arrays.DOUBLE


class Audit(NamedTuple):
    """Room for one step of the filter of round-off."""

    push: np.ndarray
    change: np.ndarray
    drift: np.ndarray
    rows: np.ndarray  # over the readings: one for each state, one for each reading, and one more
    sd: np.ndarray
    work: np.ndarray
    total: np.ndarray


def make_audit(size: int, count: int) -> Audit:
    square = blank(size, size), blank(size, size)
    by_reading = (blank(rows, count) for rows in (size, size + count + 1, 1))
    work = workspace(start(size)[1], count)
    return Audit._make([*square, *by_reading, work, np.zeros(size + count)])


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


def move_error(error: np.ndarray, fresh: np.ndarray, transition: np.ndarray, room: Audit) -> None:
    """Take the sources of the round-off to the next step, with what the last one added."""
    reach(fresh[:1], transition, room.push[:1])
    for j in range(1, len(transition)):
        room.push[j, j], room.push[0, j] = room.push[0, j], 0
    predict(error, 0, transition, room.push, 0)


def audit(
    mean: np.ndarray,
    normal: np.ndarray,
    error: np.ndarray,
    fresh: np.ndarray,
    innovations: np.ndarray,
    sensor: tuple[np.ndarray, np.ndarray],
    sd: np.ndarray,
    work: np.ndarray,
    room: Audit,
    rounding: float,
) -> int:
    """Take the round-off through the planned update, and remove from the belief what shows.

    ``mean`` is from before the update and the ``normal`` sources from after it. Returns the first
    reading that is impossible or, if its sd is not zero, swamped by round-off; or else -1.
    """
    observation, noise = sensor
    size, count = len(observation), len(noise)
    weights, slips = room.rows[:size], room.rows[size : size + count]
    gaps = room.rows[size + count :]
    multiply(weights, error, observation, False)
    for i in range(size):
        for j in range(count):
            weights[i, j] = -weights[i, j]
    weigh(weights, sd, work, room.total)
    correct(error[:size], weights, work, count)

    clear(slips)
    gains = work[:count, observation.shape[1] :]
    _note_rounding(slips, fresh, mean, normal, innovations, observation, gains, rounding)
    for j in range(count):
        if sd[0, j] > 0 and _swamps(length(weights, j), sd[0, j], slips[j, j], rounding):
            return j
    if not _any_redundant(sd):
        return -1
    # An innovation combines readings. Find its weights on the state, and on their slips.
    copy(weights, observation)
    weigh(room.rows[: size + count], sd, work, room.total)
    for j in range(count):
        gaps[0, j] = innovations[0, j] if sd[0, j] == 0 else math.nan
    plan(error, 0, weights, slips, gaps, room.sd, room.work)
    weigh(gaps, room.sd[:, :count], room.work, room.total)
    for j in range(count):
        if abs(gaps[0, j]) > MARGIN * room.sd[0, j] + floor(work, j) + SUPPORT * length(noise, j):
            return j
    commit(mean[:, : error.shape[1]], error, gaps, room.work, count)
    _straighten(normal, weights, count, room)
    return -1


def _swamps(error: float, sd: float, slip: float, rounding: float) -> bool:
    """Whether an innovation's round-off has grown so far beyond one step's ``slip`` as to matter.

    It has if it took half the digits, or if the reading's sd may itself be only round-off.
    """
    return error > min(LEEWAY * sd + slip / math.sqrt(rounding), sd + MARGIN**2 * slip)


def _straighten(normal: np.ndarray, weights: np.ndarray, count: int, room: Audit) -> None:
    """No source should move a reading that is old news. Correct each as the mean was corrected."""
    drift, change = room.drift[: len(normal)], room.change[: len(normal)]
    multiply(drift, normal, weights, False)
    weigh(drift, room.sd[:, :count], room.work, room.total)
    clear(change)
    correct(change, drift, room.work, count)
    for k in range(len(weights)):
        if length(normal, k) > 0:  # what is known exactly stays so
            for i in range(len(normal)):
                normal[i, k] -= change[i, k]


def _note_rounding(
    slips: np.ndarray,
    fresh: np.ndarray,
    mean: np.ndarray,
    normal: np.ndarray,
    innovations: np.ndarray,
    observation: np.ndarray,
    gains: np.ndarray,
    rounding: float,
) -> None:
    """The round-off that this step adds: to each residual, down ``slips``, and to each mean.

    The second row of ``fresh`` is the largest that each mean has been. Readings of a state that
    passes through zero were worked out from numbers of that size.
    """
    for k in range(len(observation)):
        fresh[1, k] = max(fresh[1, k], abs(mean[0, k]))
    for j in range(len(slips)):
        slips[j, j] = rounding * abs(innovations[0, j])
        for k in range(len(observation)):
            slips[j, j] += rounding * fresh[1, k] * abs(observation[k, j])
    for k in range(len(observation)):
        fresh[0, k] = rounding * abs(mean[0, k]) + ROUNDING * length(normal, k)
        for j in range(len(slips)):
            fresh[0, k] += slips[j, j] * abs(gains[j, k])
