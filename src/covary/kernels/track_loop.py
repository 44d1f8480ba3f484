"""The tracker's loop over events, forwards and backwards: the same one online and offline."""

import math
from typing import Any

import numpy as np

from covary.kernels import kalman
from covary.kernels.kalman_flat import CUT
from covary.kernels.kalman_rows import clear, copy
from covary.kernels.track_gate import PASS, RECOVER, REJECT, judge, loosen
from covary.kernels.track_memory import (
    EMPTY,
    HEADING,
    IMPOSSIBLE,
    INERTIAL,
    INPUT,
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
    pair,
    unpack,
    variance_along,
)
from covary.kernels.track_motion import FORWARD, LONGEST_STEP, MOST_STEPS, move
from covary.kernels.track_noise import absorb, carry, hold, learn
from covary.kernels.track_sensing import VAGUE, sense

SCALE_SD = 0.05  # how far from one a vehicle's wheel scale may be
FLAT, LOST, MEAN = range(3)  # a row of the tape: these two, the mean, and then the sources


def forward(layout: np.ndarray, array: np.ndarray, events: np.ndarray, tape: np.ndarray) -> int:
    """Take events in order of time, writing their verdicts and steps, and return the last verdict.

    A tape, unless it is empty, gets a row for each step. An impossible reading ends the run.
    """
    memory, verdict = unpack(layout, array), EMPTY
    clock = memory.clock[0]
    for event in events:
        if math.isnan(clock["time"]):
            clock["time"] = clock["fixed"] = event[TIME]
        if event[TIME] > clock["time"]:
            _advance(memory, event[TIME], tape)
        if event[SENSOR] >= 0:
            verdict = _read(memory, memory.sensors[int(event[SENSOR])], event, tape)
        event[VERDICT], event[STEP] = verdict, clock["step"]
        if verdict == IMPOSSIBLE:
            break
    if len(tape):
        _record(memory, tape[clock["step"]])
    return verdict


def backward(
    tape: np.ndarray, centre: np.ndarray, spread: np.ndarray, flat: int, scratch: np.ndarray
) -> int:
    """Smooth the rows of a tape in place. The rest is as for ``kalman.smooth``."""
    size, wide = len(spread) // 2, 2 * spread.shape[1]
    for t in range(len(tape) - 1, -1, -1):
        mean = tape[t, MEAN : MEAN + wide].reshape(1, wide)
        record = tape[t, MEAN + wide :].reshape(3 * size, size)
        tape[t, FLAT], lost = flat, int(tape[t, LOST])
        flat = kalman.smooth(centre, spread, flat, mean, record, lost, scratch, record[:size])
    return flat


def _advance(memory: Memory, time: float, tape: np.ndarray) -> None:
    clock, steps = memory.clock[0], 1
    if clock["motion"] in (WHEELED, INERTIAL):
        steps = math.ceil(min((time - clock["time"]) / LONGEST_STEP, MOST_STEPS))
    dt = (time - clock["time"]) / steps
    for _ in range(steps):
        if clock["motion"] != SUPPLIED:
            move(memory, dt)
        _predict(memory, tape)
        clock["time"] += dt
    clock["time"] = time


def _predict(memory: Memory, tape: np.ndarray) -> None:
    clock = memory.clock[0]
    if len(tape):
        _record(memory, tape[clock["step"]])
        clock["step"] += 1
    clock["flat"], clock["lost"] = kalman.predict(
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
        kalman.remember(memory.sources, record)
    else:
        copy(record, memory.sources)


def _read(memory: Memory, sensor: Any, event: np.ndarray, tape: np.ndarray) -> int:
    time, values = event[TIME], event[VALUES : VALUES + sensor["count"]]
    channels = memory.channels[sensor["first"] : sensor["first"] + sensor["count"]]
    seen, changed = 0, 0
    for j in range(len(values)):
        if not math.isnan(values[j]):
            seen, changed = seen + 1, changed + (values[j] != channels[j]["value"])
    if not seen:
        return EMPTY
    # One number may well come again. Two noisy ones come again only if they were copied.
    is_input = channels[0]["kind"] == INPUT
    if not changed and (time == sensor["time"] or (seen > 1 and not is_input)):
        sensor["repeated"] += 1
        return REPEATED

    sensor["time"] = time
    for j in range(len(values)):
        if not is_input:
            channels[j]["value"] = values[j]
        elif not math.isnan(values[j]):
            hold(memory, channels[j], time, values[j])
    verdict = USED if is_input else _update(memory, sensor, values, event[SD], changed > 0, tape)
    sensor["used"] += verdict == USED
    sensor["rejected"] += verdict == REJECTED
    return verdict


def _update(
    memory: Memory, sensor: Any, values: np.ndarray, sd: float, fresh: bool, tape: np.ndarray
) -> int:
    clock, count, first = memory.clock[0], sensor["count"], memory.channels[sensor["first"]]
    if first["kind"] == HEADING and not math.isnan(values[0]):
        _keep_scale(memory, complex(math.cos(values[0]), math.sin(values[0])))
    gated = clock["gated"] > 0
    while True:
        sense(memory, sensor, values, sd)
        flat = _plan(memory, count)
        surprise, terms, read = 0.0, 0, False
        for j in range(count):
            spread, innovation = memory.sd[0, j], memory.residual[0, j]
            if spread == 0 and abs(innovation) > CUT * abs(values[j]):
                return IMPOSSIBLE
            if 0 < spread < math.inf:
                surprise, terms = surprise + (innovation / spread) ** 2, terms + 1
            read, gated = read or spread >= 0, gated and memory.noise[j, j] > 0
        ruling = judge(memory, sensor, surprise, terms) if gated and terms else PASS
        if ruling == REJECT or not read:
            return REJECTED
        if ruling != RECOVER:
            break
        loosen(memory, sensor)
        _predict(memory, tape)
        gated = fresh = False

    _commit(memory, count, flat)
    for j in range(count):
        _take_stock(memory, sensor, j, math.isnan(sd), fresh)
    if clock["motion"] in (WHEELED, INERTIAL) and first["state"] < FORWARD:
        clock["fixed"] = clock["time"]
        ahead = direction(pair(memory.mean, 0, FORWARD))
        across = variance_along(memory, FORWARD, FORWARD + 1, ahead * 1j)
        if across < (VAGUE * abs(pair(memory.mean, 0, FORWARD))) ** 2:
            _keep_scale(memory, ahead)
    return USED


def _take_stock(memory: Memory, sensor: Any, j: int, own_noise: bool, fresh: bool) -> None:
    """Learn from a channel's innovation, and add it to the sums behind the report."""
    channel, sd = memory.channels[sensor["first"] + j], memory.sd[0, j]
    if sd > 0 and len(memory.doubt):
        absorb(memory, j, channel["noise"] if own_noise else -1, channel["variance"])
    if 0 < sd < math.inf:
        white = memory.residual[0, j] / sd
        sensor["terms"] += 1
        sensor["squares"] += white * white
        sensor["products"] += white * channel["white"]
        channel["white"] = white
        # A value that has not changed says nothing of the noise, and would bring it to zero.
        if fresh and len(memory.doubt):
            learn(memory, white)


def _keep_scale(memory: Memory, ahead: complex) -> None:
    """Tell a vehicle that its heading vector is about one long, if it does not know."""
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
    flat = kalman.plan(memory.sources, flat, memory.observation, noise, residual, sd, work)[0]
    kalman.weigh(residual, sd[:, :count], work, memory.spare[0])
    return int(flat)


def _commit(memory: Memory, count: int, flat: int) -> None:
    kalman.commit(memory.mean, memory.sources, memory.residual, memory.work, count)
    memory.clock[0]["flat"] = flat
