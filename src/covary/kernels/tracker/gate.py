"""Decides whether a surprising reading is a spike, or the filter is what is wrong.

A spike is abrupt, and spikes disagree with one another. A filter that has gone wrong misses by
about the same each time, and has often drifted up to the gate rather than leapt past it.
"""

import math
from typing import Any

import numpy as np

from covary.kernels.kalman.flat import CUT
from covary.kernels.tracker.memory import (
    IMPOSSIBLE,
    PENDING,
    REJECTED,
    USED,
    Memory,
    is_vehicle_fix,
)
from covary.kernels.tracker.motion import stand_still
from covary.kernels.tracker.noise import reopen, rescale

GATE = 3.72  # as a normal quantile: one good reading in 10,000 is rejected
GRADUAL = 3.0  # a streak that begins within this multiple of the gate may be the filter's drift
AGREEMENT = 0.6  # two misses agree if they differ by less than this share of the later one
SCATTERED = 4  # so many misses that disagree mean that the sensor is noisier than was thought
WARY = 5  # readings after a recovery
GAP = 4.0  # intervals
EXCUSE = 4.0  # times the guess of its sd
PERSISTENT = 0.6  # an echo, which is 0 ± 0.13 for independent errors
LEVEL_STEP = 1.1


def judge(memory: Memory, sensor: Any, values: np.ndarray, gated: bool) -> int:
    """The verdict on a planned update. It stays PENDING if the filter should first be loosened."""
    surprise, terms, read = 0.0, 0, False
    for j in range(sensor["count"]):
        sd, innovation = memory.sd[0, j], memory.residual[0, j]
        if sd == 0 and abs(innovation) > CUT * abs(values[j]):
            return IMPOSSIBLE
        if 0 < sd < math.inf:
            surprise, terms = surprise + (innovation / sd) ** 2, terms + 1
        read, gated = read or sd >= 0, gated and memory.noise[j, j] > 0
    if gated and terms and _has_strayed(memory, sensor):
        sensor["wary"], sensor["echo"] = WARY + 1, 0.0
        sensor["recovered"] += 1
        return PENDING
    if gated and terms:
        return _gate(memory, sensor, surprise, terms)
    return USED if read else REJECTED


def _gate(memory: Memory, sensor: Any, surprise: float, terms: int) -> int:
    usual = surprise / _chi_squared(terms, 0.0)
    excess = surprise / (_chi_squared(terms, GATE) * max(1.0, sensor["level"] / 2))
    agrees = excess > 1 and _agrees(memory, sensor) and sensor["streak"] > 0
    if not agrees:
        step = LEVEL_STEP if usual > sensor["level"] else 1 / LEVEL_STEP
        sensor["level"] = max(1.0, sensor["level"] * step)
    if excess <= 1:
        sensor["streak"] = 0
        sensor["trust"] += 1
        sensor["wary"] -= 1
        return USED

    now = memory.clock[0]["time"]
    if sensor["streak"] == 0:
        sensor["since"], sensor["onset"] = now, excess
    sensor["streak"] += 1
    untested = sensor["streak"] > sensor["trust"]
    overdue = untested or now - sensor["since"] >= sensor["patience"]
    if overdue and not agrees and sensor["streak"] >= SCATTERED:
        _blame_noise(memory, sensor, usual if untested else min(usual, 4.0))
    elif not (agrees and (overdue or sensor["onset"] < GRADUAL)):
        return REJECTED
    # An error that grew is best undone the way it grew, by an ordinary update. If it leapt, or that
    # has just been tried, the filter's own idea of its errors is wrong too.
    grew = sensor["onset"] < GRADUAL or (sensor["trust"] == 0 and sensor["terms"] > 0)
    verdict = USED if agrees and grew and sensor["wary"] <= 0 else PENDING
    sensor["streak"], sensor["wary"] = 0, WARY + (agrees and sensor["wary"] > 0)
    sensor["recovered"] += 1
    return verdict


def tally(sensor: Any, channel: Any, white: float, sd: float) -> None:
    """Add a standardised innovation to the sums behind the report."""
    product = white * channel["white"]
    sensor["terms"] += 1
    sensor["squares"] += white * white
    sensor["misfit"] += math.log(sd) + white * white / 2
    sensor["products"] += product
    likeness = 2 * product / (white * white + channel["white"] ** 2) if product != 0 else 0.0
    sensor["echo"] += (likeness - sensor["echo"]) / 16
    channel["white"] = white


def arrive(sensor: Any, time: float) -> None:
    """Note the time of a reading. After a gap, the estimate has to earn its trust again."""
    interval = time - sensor["time"]
    if interval > 0:
        if interval > GAP * sensor["interval"] > 0:
            sensor["trust"], interval = 0, GAP * sensor["interval"]
        sensor["interval"] = max(interval, 0.9 * sensor["interval"])
    sensor["time"] = time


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
    # A vehicle that is lost again at once is wrong about something that it is sure of.
    if sensor["wary"] > WARY and is_vehicle_fix(memory, sensor):
        for i in range(size):
            if memory.rows[i]["widest"] < math.inf:
                memory.push[i, i] = memory.rows[i]["widest"]


def _has_strayed(memory: Memory, sensor: Any) -> bool:
    """Whether learning is excusing a lost vehicle as a noisy sensor. If so, that is taken back."""
    noise = memory.noises[memory.channels[sensor["first"]]["noise"]]
    excused = noise["variance"] > EXCUSE**2 * noise["guess"] and sensor["echo"] > PERSISTENT
    if excused and is_vehicle_fix(memory, sensor):
        noise["variance"] = EXCUSE * noise["guess"]
        return True
    return False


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
