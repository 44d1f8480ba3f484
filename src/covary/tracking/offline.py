"""Filters or smooths a whole log, a block of events at a time."""

from collections.abc import Callable, Iterator
from types import ModuleType

import numpy as np

from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels import kalman
from covary.kernels.track_gate import GAP
from covary.kernels.track_loop import FLAT, MEAN
from covary.kernels.track_memory import (
    EMPTY,
    IMPOSSIBLE,
    INERTIAL,
    OVERRULED,
    REPEATED,
    SD,
    SENSOR,
    STEP,
    TIME,
    USED,
    VERDICT,
    WHEELED,
)
from covary.kernels.track_motion import LONGEST_STEP, MOST_STEPS
from covary.tracking.engine import NO_TAPE, Engine, shown_belief

TAPE = 2**21  # numbers on the tape of one block
UNTESTED = 3  # readings
Refusal = Callable[[int], CovaryError]  # of the impossible event at this position


def sweep(engine: Engine, kernels: ModuleType, events: np.ndarray, refusal: Refusal) -> None:
    """Run through the events, keeping no estimates."""
    for first in range(0, len(events), 2**16):  # Ctrl-C is heard between calls
        _run(engine, kernels, events, slice(first, first + 2**16), NO_TAPE, refusal)


def estimate(
    engine: Engine, kernels: ModuleType, events: np.ndarray, smoothing: bool, refusal: Refusal
) -> Belief:
    """The belief at each distinct time of the events. The engine is left at the last."""
    size, wide = engine.size, engine.memory.mean.shape[1]
    width = MEAN + wide + size * size * (3 if smoothing else 1)
    last = np.flatnonzero(np.diff(events[:, TIME], append=np.inf))  # event of each time
    count, shown = len(last), len(engine.setup.motion.names)
    means, factors = np.empty((count, shown)), np.empty((count, shown, size))
    flats = np.zeros((count, shown, size))  # zeros take no memory until they are written
    most = 0

    passes = _smoothed if smoothing else _filtered
    blocks = list(_blocks(engine, events[last, TIME], last, TAPE // width))
    for rows, tape in passes(engine, kernels, events, blocks, width, refusal):
        kept = tape[events[last[rows], STEP].astype(int)]
        sources = kept[:, MEAN + wide : MEAN + wide + size * size].reshape(-1, size, size)
        held = kept[:, MEAN : MEAN + size], sources, kept[:, FLAT].astype(int)
        means[rows], factors[rows], flat, *_ = shown_belief(engine.setup.motion, *held)
        if flat is not None:
            flats[rows, :, : flat.shape[-1]], most = flat, max(most, flat.shape[-1])
    return Belief(means, factors, flats[..., :most] if most else None)


def reject_false_starts(events: np.ndarray) -> bool:
    """With hindsight, reject a sensor's first few readings if the next ones overruled them.

    At the start or after a gap, the filter knows too little to tell a spike. Returns if any was.
    """
    found = False
    for sensor in np.unique(events[events[:, VERDICT] == OVERRULED, SENSOR]):
        fresh = ~np.isin(events[:, VERDICT], (REPEATED, EMPTY))
        rows = np.flatnonzero((events[:, SENSOR] == sensor) & fresh)
        intervals = np.diff(events[rows, TIME], prepend=-np.inf)
        for first in np.flatnonzero(
            intervals > GAP * np.median(intervals[1:] if len(rows) > 1 else 0)
        ):
            verdicts = events[rows[first : first + 2 * UNTESTED + 2], VERDICT]
            trusted = np.flatnonzero(verdicts[: np.argmax(verdicts == OVERRULED)] == USED)
            if 0 < len(trusted) <= UNTESTED:
                events[rows[first + trusted], SD], found = np.inf, True
    return found


Block = tuple[slice, slice, int]  # its distinct times, its events, and the most steps it can take
Tapes = Iterator[tuple[slice, np.ndarray]]


def _blocks(engine: Engine, times: np.ndarray, last: np.ndarray, most: int) -> Iterator[Block]:
    steps = 2.0 * np.diff(last, prepend=-1) + 1  # one to reach a time; a reading may add two
    if engine.setup.motion.kind in (WHEELED, INERTIAL):
        gaps = np.diff(times, prepend=np.fmin(engine.time, times[0]))
        steps += np.minimum(gaps / LONGEST_STEP, MOST_STEPS) // 1
    ends = np.flatnonzero(np.diff(np.cumsum(steps) // most, append=np.inf)) + 1
    for first, end in zip([0, *ends], ends, strict=False):
        span = slice(last[first - 1] + 1 if first else 0, last[end - 1] + 1)
        yield slice(first, end), span, int(steps[first:end].sum()) + 1


def _filtered(
    engine: Engine,
    kernels: ModuleType,
    events: np.ndarray,
    blocks: list[Block],
    width: int,
    refusal: Refusal,
) -> Tapes:
    for rows, span, steps in blocks:
        yield rows, _run(engine, kernels, events, span, np.empty((steps, width)), refusal)


def _smoothed(
    engine: Engine,
    kernels: ModuleType,
    events: np.ndarray,
    blocks: list[Block],
    width: int,
    refusal: Refusal,
) -> Tapes:
    """Each block is filtered again on the way back, so only one tape is ever in memory."""
    snapshots = [engine.lasting.copy()]
    for _, span, _ in blocks[:-1]:
        _run(engine, kernels, events, span, NO_TAPE, refusal)
        snapshots.append(engine.lasting.copy())

    size, end = engine.size, None
    (centre, spread), scratch = kalman.start(size), kalman.blank(2 * size, size)
    spread[:size, :size] = np.eye(size)
    for rows, span, steps in reversed(blocks):
        engine.lasting[:] = snapshots.pop()
        tape = _run(engine, kernels, events, span, np.empty((steps, width)), refusal)
        if end is None:
            end, flat = engine.lasting.copy(), int(engine.memory.clock["flat"][0])
        # The first row of a later block is the last of the block before.
        flat = kernels.backward(tape[1:] if snapshots else tape, centre, spread, flat, scratch)
        yield rows, tape
    engine.lasting[:] = end


def _run(
    engine: Engine,
    kernels: ModuleType,
    events: np.ndarray,
    span: slice,
    tape: np.ndarray,
    refusal: Refusal,
) -> np.ndarray:
    engine.memory.clock["step"] = 0
    if engine.run(kernels, events[span], tape) == IMPOSSIBLE:
        raise refusal(span.start + int(np.argmax(events[span, VERDICT] == IMPOSSIBLE)))
    return tape[: engine.memory.clock["step"][0] + 1]
