"""The tracker's loop over events, forwards and backwards: the same one online and offline."""

import math
from typing import Any

import numpy as np

from covary.kernels.kalman import steps
from covary.kernels.kalman.rows import clear, copy
from covary.kernels.tracker import components, mixture, noise
from covary.kernels.tracker.memory import (
    CHOICE,
    EMPTY,
    HYPOTHESES,
    IMPOSSIBLE,
    JUMP,
    LOST,
    NOISIER,
    PENDING,
    REJECTED,
    REPEATED,
    ROW,
    SD,
    SENSOR,
    SOUND,
    SPIKE,
    STOP,
    TIME,
    USED,
    VERDICT,
    Memory,
    slot,
)
from covary.kernels.tracker.samples import admit

MOST_STEPS = 256  # in which a gap is crossed, so that a pause of days takes no longer
FURTHEST = 300.0  # sds; where nothing else is known, even a spike says this much of the state
AT, FLAT, DROPPED, MEAN = range(4)  # a row of the tape: these three, the mean, and the sources


def forward(slots: Any, array: np.ndarray, events: np.ndarray, tape: np.ndarray) -> int:
    """Take events in order of time, writing their verdicts, and return the last verdict.

    For smoothing, the tape gets a row for each step; otherwise, the rows that the events ask for.
    An impossible reading ends the run.
    """
    leader, verdict = slot(slots, array, 0), EMPTY
    clock = leader.clock
    smoothing = len(tape) > 0 and leader.mean.shape[1] > leader.moved.shape[1]
    every_step = tape[: len(tape) * smoothing]
    for i in range(len(events)):
        event, alive, best = events[i], clock.alive, -math.inf
        time, sd, index, verdict = float(event[TIME]), float(event[SD]), int(event[SENSOR]), EMPTY
        for k in range(alive):
            memory = slot(slots, array, k)
            _advance(memory, time, index == STOP or clock.step == math.inf, every_step)
            if index >= 0:
                verdict = admit(memory, memory.sensors[index], event)
            if verdict == PENDING:
                _advance(memory, time, True, every_step)
                components.sense(memory, memory.sensors[index], sd)
                _plan(memory, memory.sensors[index].count)
                mixture.score(memory, memory.sensors[index])
                best = max(best, memory.scores[0, SOUND])

        if verdict == PENDING and best == -math.inf:
            event[VERDICT] = IMPOSSIBLE
            return IMPOSSIBLE
        if verdict == PENDING:
            if clock.gated:
                alive = mixture.branch(slots, array, alive)
            else:
                clock.explanation = int(event[CHOICE])
            for k in range(alive):
                _update(slot(slots, array, k), index, sd, every_step)
            if clock.gated:
                event[CHOICE] = mixture.prune(slots, array, alive)
            verdict = _verdict(leader, leader.sensors[index])
        event[VERDICT] = verdict
        for k in range(clock.alive * (index >= 0)):
            sensor = slot(slots, array, k).sensors[index]
            sensor.used += verdict == USED
            sensor.rejected += verdict == REJECTED
            sensor.repeated += verdict == REPEATED

        if len(tape) and not smoothing and event[ROW] >= 0:
            mixture.duplicate(array, 0, HYPOTHESES, clock.belief)
            ahead = slot(slots, array, HYPOTHESES)
            ahead.clock.learned, ahead.clock.due = 0, True
            _advance(ahead, time, True, every_step)
            _record(ahead, tape[int(event[ROW]) :])
    if smoothing:
        _record(leader, tape[clock.row :])
    return verdict


def backward(
    tape: np.ndarray, centre: np.ndarray, spread: np.ndarray, flat: int, scratch: np.ndarray
) -> int:
    """Smooth the rows of a tape in place. The rest is as for ``steps.smooth``."""
    for t in range(len(tape) - 1, -1, -1):
        mean, sources, earlier = _parts(tape[t:], len(spread) // 2, 2 * spread.shape[1])
        tape[t, FLAT], lost = flat, int(tape[t, DROPPED])
        flat = steps.smooth(centre, spread, flat, mean, sources, earlier, lost, scratch)
    return flat


def _advance(memory: Memory, time: float, exactly: bool, tape: np.ndarray) -> None:
    """Step to within one step of ``time``, or to ``exactly`` then. Steps end on inputs' samples."""
    clock = memory.clock
    if math.isnan(clock.time):
        clock.time = time
    step = max(clock.step, (time - clock.time) / MOST_STEPS)
    while time - clock.time > step or (exactly and (time > clock.time or clock.due)):
        end = time
        if time - clock.time > step:
            end = clock.sampled if clock.sampled > clock.time else clock.time + step
            end = end if end > clock.time else time  # the step may be lost in round-off
        components.move(memory, end - clock.time)
        _predict(memory, tape)
        clock.time, clock.due = end, False
        if end < time:
            _constrain(memory)


def _predict(memory: Memory, tape: np.ndarray) -> None:
    clock = memory.clock
    if len(tape):
        _record(memory, tape[clock.row :])
        clock.row += 1
    clock.flat, clock.lost = steps.predict(
        memory.sources, clock.flat, memory.transition, memory.process_factor, 0
    )
    clear(memory.mean)
    copy(memory.mean[:, : memory.moved.shape[1]], memory.moved)
    if clock.learned:
        noise.carry(memory)


def _record(memory: Memory, tape: np.ndarray) -> None:
    """Write the belief in the first row of the tape."""
    clock = memory.clock
    tape[0, AT], tape[0, FLAT], tape[0, DROPPED] = clock.time, clock.flat, clock.lost
    mean, sources, earlier = _parts(tape, len(memory.states), memory.mean.shape[1])
    copy(mean, memory.mean)
    steps.remember(memory.sources, sources, earlier)


def _parts(tape: np.ndarray, size: int, wide: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the first row of the tape: the mean, and what ``steps.remember`` keeps."""
    kept = tape[:1, MEAN + wide :].reshape((tape.shape[1] - MEAN - wide) // size, size)
    return tape[:1, MEAN : MEAN + wide], kept[:size], kept[size:]


def _update(memory: Memory, index: int, sd: float, tape: np.ndarray) -> None:
    """Act on a planned reading, as this hypothesis explains it."""
    sensor, explanation = memory.sensors[index], memory.clock.explanation
    if explanation == SPIKE:
        for j in range(sensor.count):
            channel = memory.channels[sensor.first + j]
            channel.missed = memory.residual[0, j]
            if math.isnan(sensor.spiked):
                channel.missed_sd = memory.sd[0, j]
        if math.isnan(sensor.spiked):
            sensor.spiked = sensor.time
        if memory.clock.planned < memory.clock.flat:
            components.sense(memory, sensor, sd)
            for j in range(sensor.count):
                memory.noise[j, j] *= FURTHEST
            _plan(memory, sensor.count)
            _commit(memory, sensor.count)
        return
    if explanation in (JUMP, LOST):
        components.inflate(memory, sensor, explanation == LOST)
        _predict(memory, tape)
        sensor.recovered += 1
    elif explanation == NOISIER:
        noise.raise_level(memory, sensor)
    if explanation != SOUND:
        components.sense(memory, sensor, sd)
        _plan(memory, sensor.count)
    sensor.spiked = math.nan
    components.remember(memory)
    _commit(memory, sensor.count)
    noise.record_innovations(memory, sensor, sd)
    components.realign(memory, sensor)
    _constrain(memory)


def _constrain(memory: Memory) -> None:
    if components.constrain(memory):
        _plan(memory, 2)
        _commit(memory, 2)
        for j in range(2):
            if memory.sd[0, j] > 0 and memory.clock.learned:
                noise.absorb(memory, j, -1, 0.0)


def _verdict(memory: Memory, sensor: Any) -> int:
    if memory.clock.explanation == SPIKE:
        return REJECTED if sensor.changed else REPEATED
    return USED


def _plan(memory: Memory, count: int) -> None:
    """Work out an update, and leave the innovations in ``residual``."""
    residual, sd, work, clock = memory.residual, memory.sd, memory.work, memory.clock
    reading = memory.observation, memory.noise[:count]
    flat = steps.plan(memory.sources, clock.flat, reading[0], reading[1], residual, sd, work)[0]
    steps.weigh(residual, sd[:, :count], work, memory.spare)
    clock.planned = flat


def _commit(memory: Memory, count: int) -> None:
    steps.commit(memory.mean, memory.sources, memory.residual, memory.work, count)
    memory.clock.flat = memory.clock.planned
