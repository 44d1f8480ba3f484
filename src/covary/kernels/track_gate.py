"""Decides whether a surprising reading is a spike, or the filter is what is wrong.

A spike is abrupt, and spikes disagree with one another. A filter that has gone wrong misses by
about the same each time, and has often drifted up to the gate rather than leapt past it.
"""

import math
from typing import Any

from covary.kernels.track_memory import Memory
from covary.kernels.track_motion import stand_still
from covary.kernels.track_noise import reopen, rescale

PASS, REJECT, RECOVER = range(3)
GATE = 3.72  # as a normal quantile: one good reading in 10,000 is rejected
GRADUAL = 3.0  # a streak that begins within this multiple of the gate may be the filter's drift
AGREEMENT = 0.6  # two misses agree if they differ by less than this share of the later one
SCATTERED = 4  # so many misses that disagree mean that the sensor is noisier than was thought
LEVEL_STEP = 1.1


def judge(memory: Memory, sensor: Any, surprise: float, terms: int) -> int:
    """What to do about a reading whose ``terms`` innovations have this squared length."""
    usual = surprise / _chi_squared(terms, 0.0)
    excess = surprise / (_chi_squared(terms, GATE) * max(1.0, sensor["level"] / 2))
    agrees = excess > 1 and _agrees(memory, sensor) and sensor["streak"] > 0
    if not agrees:
        step = LEVEL_STEP if usual > sensor["level"] else 1 / LEVEL_STEP
        sensor["level"] = max(1.0, sensor["level"] * step)
    if excess <= 1:
        sensor["streak"] = 0
        sensor["trust"] += 1
        return PASS

    now = memory.clock[0]["time"]
    if sensor["streak"] == 0:
        sensor["since"], sensor["onset"] = now, excess
    sensor["streak"] += 1
    untested = sensor["streak"] > sensor["trust"]
    overdue = untested or now - sensor["since"] >= sensor["patience"]
    if overdue and not agrees and sensor["streak"] >= SCATTERED:
        _blame_noise(memory, sensor, usual if untested else min(usual, 4.0))
    elif not (agrees and (overdue or sensor["onset"] < GRADUAL)):
        return REJECT
    sensor["streak"] = 0
    sensor["recovered"] += 1
    return RECOVER


def loosen(memory: Memory, sensor: Any) -> None:
    """A step that stands still, and doubts each state by the move that the reading asks of it."""
    stand_still(memory)
    size, ahead = len(memory.push), memory.residual.shape[1]
    for j in range(sensor["count"]):
        heeded = 0.0
        for i in range(size):
            heeded += memory.work[j, ahead + i] * memory.observation[i, j]
        if heeded > 0 and memory.sd[0, j] < math.inf:
            for i in range(size):
                move = memory.work[j, ahead + i] * memory.residual[0, j] / heeded
                widened = math.hypot(memory.push[i, i], move)
                memory.push[i, i] = min(widened, memory.rows[i]["widest"])


def _agrees(memory: Memory, sensor: Any) -> bool:
    """Whether this miss is like the last one. It is kept for the next."""
    change, length = 0.0, 0.0
    for j in range(sensor["count"]):
        sd = memory.sd[0, j]
        if 0 < sd < math.inf:
            channel, miss = memory.channels[sensor["first"] + j], memory.residual[0, j]
            change += ((miss - channel["missed"]) / sd) ** 2
            length += (miss / sd) ** 2
            channel["missed"] = miss
    return change < AGREEMENT**2 * length


def _blame_noise(memory: Memory, sensor: Any, factor: float) -> None:
    previous = -1
    for j in range(sensor["count"]):
        noise = memory.channels[sensor["first"] + j]["noise"]
        if noise >= len(memory.doubt):
            sensor["level"] = max(sensor["level"], factor)
        elif noise != previous:
            rescale(memory.noises[noise], factor)
            reopen(memory, noise)
        previous = noise


def _chi_squared(freedom: int, quantile: float) -> float:
    """The chi-squared quantile that matches a normal one, by Wilson and Hilferty's cube."""
    spread = 2 / (9 * freedom)
    return freedom * (1 - spread + quantile * math.sqrt(spread)) ** 3
