"""The tracker's loop over events, forwards and backwards: the same one online and offline."""

import math
from typing import Any

import numpy as np

from covary.kernels.kalman import steps
from covary.kernels.kalman.rows import clear, copy
from covary.kernels.tracker.gate import arrive, judge, loosen, tally
from covary.kernels.tracker.memory import (
    EMPTY,
    HEADING,
    IMPOSSIBLE,
    INERTIAL,
    INPUT,
    OVERRULED,
    PENDING,
    REJECTED,
    REPEATED,
    SD,
    SENSOR,
    STEP,
    SUPPLIED,
    TIME,
    USED,
    VALUES,
    VERDICT,
    WHEELED,
    Memory,
    direction,
    is_vehicle_fix,
    pair,
    unpack,
    variance_along,
)
from covary.kernels.tracker.motion import FORWARD, LONGEST_STEP, MOST_STEPS, move
from covary.kernels.tracker.noise import absorb, carry, hold, learn, repent
from covary.kernels.tracker.sensing import VAGUE, sense

SCALE_SD = 0.05  # how far from one a vehicle's wheel scale may be
FLAT, LOST, MEAN = range(3)  # a row of the tape: these two, the mean, and then the sources


def forward(layout: np.ndarray, array: np.ndarray, events: np.ndarray, tape: np.ndarray) -> int:
    """Take events in order of time, writing their verdicts and steps, and return the last verdict.

    A tape, unless it is empty, gets a row for each step. An impossible reading ends the run.
    The calls are kept shallow, because Numba compiles a function again for each caller above it.
    """
    memory, verdict = unpack(layout, array), EMPTY
    clock = memory.clock[0]
    for i in range(len(events)):
        time, values, sd = events[i, TIME], events[i, VALUES:], events[i, SD]
        for left in range(_steps_until(clock, time), 0, -1):
            dt = (time - clock["time"]) / left
            if clock["motion"] != SUPPLIED:
                move(memory, dt)
            _predict(memory, tape)
            clock["time"] += dt
        clock["time"] = time

        sensor = memory.sensors[max(int(events[i, SENSOR]), 0)]
        verdict, changed = _admit(memory, sensor, values)
        gated, overruled = clock["gated"] > 0, False
        if verdict == PENDING and sd == math.inf:
            verdict = REJECTED
        if verdict == PENDING:
            _keep_scale(memory, _compass(memory, sensor, values))
        while verdict == PENDING:
            sense(memory, sensor, values, sd)
            flat = _plan(memory, sensor["count"])
            verdict = judge(memory, sensor, values, gated)
            if verdict == PENDING:
                loosen(memory, sensor)
                _predict(memory, tape)
                gated, changed, overruled = False, False, True
            elif verdict == USED:
                _commit(memory, sensor["count"], flat)
                _take_stock(memory, sensor, math.isnan(sd), changed)
                if math.isnan(sd) and repent(memory, sensor):
                    _predict(memory, tape)
                _keep_scale(memory, _after_fix(memory, sensor))
        sensor["used"] += verdict == USED
        sensor["rejected"] += verdict == REJECTED
        events[i, VERDICT], events[i, STEP] = OVERRULED if overruled else verdict, clock["step"]
        if verdict == IMPOSSIBLE:
            break
    if len(tape):
        _record(memory, tape[clock["step"]])
    return verdict


def backward(
    tape: np.ndarray, centre: np.ndarray, spread: np.ndarray, flat: int, scratch: np.ndarray
) -> int:
    """Smooth the rows of a tape in place. The rest is as for ``steps.smooth``."""
    size, wide = len(spread) // 2, 2 * spread.shape[1]
    for t in range(len(tape) - 1, -1, -1):
        mean = tape[t, MEAN : MEAN + wide].reshape(1, wide)
        record = tape[t, MEAN + wide :].reshape(3 * size, size)
        tape[t, FLAT], lost = flat, int(tape[t, LOST])
        flat = steps.smooth(centre, spread, flat, mean, record, lost, scratch, record[:size])
    return flat


def _steps_until(clock: Any, time: float) -> int:
    if math.isnan(clock["time"]):
        clock["fixed"] = time
    if not time > clock["time"]:
        return 0
    if clock["motion"] in (WHEELED, INERTIAL):
        return math.ceil(min(float(time - clock["time"]) / LONGEST_STEP, MOST_STEPS))
    return 1


def _predict(memory: Memory, tape: np.ndarray) -> None:
    clock = memory.clock[0]
    if len(tape):
        _record(memory, tape[clock["step"]])
        clock["step"] += 1
    clock["flat"], clock["lost"] = steps.predict(
        memory.sources, clock["flat"], memory.transition, memory.push, 0
    )
    clear(memory.mean)
    copy(memory.mean[:, : memory.moved.shape[1]], memory.moved)
    if len(memory.doubt):
        carry(memory)


def _record(memory: Memory, row: np.ndarray) -> None:
    size, wide = len(memory.push), memory.mean.shape[1]
    row[FLAT], row[LOST] = memory.clock[0]["flat"], memory.clock[0]["lost"]
    copy(row[MEAN : MEAN + wide].reshape(1, wide), memory.mean)
    record = row[MEAN + wide :].reshape(-1, size)
    if len(record) > size:
        steps.remember(memory.sources, record)
    else:
        copy(record, memory.sources)


def _admit(memory: Memory, sensor: Any, values: np.ndarray) -> tuple[int, bool]:
    """Settle what needs no update: no reading, a repeat or an input. And has any value changed?"""
    time, channels = memory.clock[0]["time"], memory.channels[sensor["first"] :]
    seen, changed, is_input = 0, False, channels[0]["kind"] == INPUT
    for j in range(sensor["count"]):
        if is_input and abs(values[j]) > channels[j]["most"]:
            return REJECTED, False
        if not math.isnan(values[j]):
            seen, changed = seen + 1, changed or values[j] != channels[j]["value"]
    if not seen:
        return EMPTY, False
    # One number may well come again. Two noisy ones come again only if they were copied.
    if not changed and (time == sensor["time"] or (seen > 1 and not is_input)):
        sensor["repeated"] += 1
        return REPEATED, False
    arrive(sensor, time)
    for j in range(sensor["count"]):
        if not is_input:
            channels[j]["value"] = values[j]
        elif not math.isnan(values[j]):
            hold(memory, channels[j], time, values[j])
    return USED if is_input else PENDING, changed


def _take_stock(memory: Memory, sensor: Any, own_noise: bool, changed: bool) -> None:
    """Learn from the innovations of an update."""
    for j in range(sensor["count"]):
        channel, sd = memory.channels[sensor["first"] + j], memory.sd[0, j]
        if sd > 0 and len(memory.doubt):
            absorb(memory, j, channel["noise"] if own_noise else -1, channel["variance"])
        if 0 < sd < math.inf:
            white = memory.residual[0, j] / sd
            tally(sensor, channel, white, sd)
            # A value that has not changed says nothing of the noise, and would bring it to zero.
            if changed and len(memory.doubt):
                learn(memory, white)


def _compass(memory: Memory, sensor: Any, values: np.ndarray) -> complex:
    """The direction that this reading gives a vehicle, or zero."""
    for j in range(sensor["count"]):
        if memory.channels[sensor["first"] + j]["kind"] == HEADING and not math.isnan(values[j]):
            return complex(math.cos(values[j]), math.sin(values[j]))
    return 0j


def _after_fix(memory: Memory, sensor: Any) -> complex:
    """A vehicle's direction, if this sensor reads its position and that has shown it; or zero."""
    if is_vehicle_fix(memory, sensor):
        memory.clock[0]["fixed"], forward = memory.clock[0]["time"], pair(memory.mean, 0, FORWARD)
        across = variance_along(memory, FORWARD, FORWARD + 1, direction(forward) * 1j)
        if across < (VAGUE * abs(forward)) ** 2:
            return direction(forward)
    return 0j


def _keep_scale(memory: Memory, ahead: complex) -> None:
    """Tell a vehicle that its heading vector reaches about one along ``ahead``, if that is news."""
    if ahead == 0:
        return
    along = variance_along(memory, FORWARD, FORWARD + 1, ahead)
    gap = 1 - (ahead.conjugate() * pair(memory.mean, 0, FORWARD)).real
    if along > max(2 * SCALE_SD, abs(gap) / 3) ** 2:
        across = variance_along(memory, FORWARD, FORWARD + 1, ahead * 1j)
        clear(memory.observation)
        memory.observation[FORWARD, 0], memory.observation[FORWARD + 1, 0] = ahead.real, ahead.imag
        memory.residual[0, 0] = gap
        memory.noise[0, 0] = math.sqrt(SCALE_SD**2 + min(across, VAGUE**2) ** 2 / 2)
        _commit(memory, 1, _plan(memory, 1))
        if len(memory.doubt):
            absorb(memory, 0, -1, 0.0)


def _plan(memory: Memory, count: int) -> int:
    """Leave the innovations in ``residual``. Returns how many sources would stay flat."""
    residual, sd, work = memory.residual, memory.sd, memory.work
    flat, noise = memory.clock[0]["flat"], memory.noise[:count]
    flat = steps.plan(memory.sources, flat, memory.observation, noise, residual, sd, work)[0]
    steps.weigh(residual, sd[:, :count], work, memory.spare[0])
    return int(flat)


def _commit(memory: Memory, count: int, flat: int) -> None:
    steps.commit(memory.mean, memory.sources, memory.residual, memory.work, count)
    memory.clock[0]["flat"] = flat
