"""Filters or smooths a whole log, a block of events at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import numpy as np

from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels.kalman.steps import blank, start
from covary.kernels.tracker.loop import FLAT, MEAN
from covary.kernels.tracker.memory import (
    IMPOSSIBLE,
    INERTIAL,
    STEP,
    TIME,
    VERDICT,
    WHEELED,
)
from covary.kernels.tracker.motion import LONGEST_STEP, MOST_STEPS
from covary.tracking.engine import NO_TAPE, Engine, shown_belief

TAPE = 2**21  # numbers on the tape of one block
Tapes = Iterator[tuple[slice, np.ndarray]]  # some distinct times, and the tape that holds them


class Segment(NamedTuple):
    times: slice
    events: slice
    tape: tuple[int, int]  # a row for each step that it can take


@dataclass(frozen=True)
class OfflinePass:
    """A fresh engine and the events to take it through. It is left at the last."""

    engine: Engine
    loops: ModuleType
    events: np.ndarray
    refusal: Callable[[int], CovaryError]  # of the impossible event at this position

    def run(self) -> None:
        """Keep no estimates."""
        for first in range(0, len(self.events), 2**16):  # Ctrl-C is heard between calls
            self._run(slice(first, first + 2**16), NO_TAPE)

    def estimate(self, smoothing: bool) -> Belief:
        """The belief at each distinct time."""
        size, motion = self.engine.size, self.engine.setup.motion
        first = MEAN + self.engine.memory.mean.shape[1]  # of the sources, in a row of the tape
        last = np.flatnonzero(np.diff(self.events[:, TIME], append=np.inf))  # event of each time
        shape, most = (len(last), len(motion.names), size), 0
        means, factors = np.empty(shape[:2]), np.empty(shape)
        flats = np.zeros(shape)  # zeros take no memory until they are written

        blocks = list(self._blocks(last, first + size * size * (3 if smoothing else 1)))
        for times, tape in self._smoothed(blocks) if smoothing else self._filtered(blocks):
            kept = tape[self.events[last[times], STEP].astype(int), : first + size * size]
            if not np.isfinite(kept).all():
                time = self.events[last[times][~np.isfinite(kept).all(axis=1)][0], TIME]
                raise CovaryError(
                    f"The estimate overflows by t={time:g}. Look for an absurd reading or time."
                )
            sources = kept[:, first:].reshape(-1, size, size)
            held = kept[:, MEAN : MEAN + size], sources, kept[:, FLAT].astype(int)
            means[times], factors[times], flat, *_ = shown_belief(motion, *held)
            if flat is not None:
                flats[times, :, : flat.shape[-1]], most = flat, max(most, flat.shape[-1])
        return Belief(means, factors, flats[..., :most] if most else None)

    def _blocks(self, last: np.ndarray, width: int) -> Iterator[Segment]:
        steps = 2.0 * np.diff(last, prepend=-1) + 1  # one to reach a time; a reading may add two
        if self.engine.setup.motion.kind in (WHEELED, INERTIAL):
            times = self.events[last, TIME]
            gaps = np.diff(times, prepend=np.fmin(self.engine.time, times[0]))
            steps += np.minimum(gaps / LONGEST_STEP, MOST_STEPS) // 1
        ends = np.flatnonzero(np.diff(np.cumsum(steps) * width // TAPE, append=np.inf)) + 1
        for first, end in zip([0, *ends], ends, strict=False):
            events = slice(last[first - 1] + 1 if first else 0, last[end - 1] + 1)
            yield Segment(slice(first, end), events, (int(steps[first:end].sum()) + 1, width))

    def _filtered(self, blocks: list[Segment]) -> Tapes:
        for block in blocks:
            yield block.times, self._run(block.events, np.empty(block.tape))

    def _smoothed(self, blocks: list[Segment]) -> Tapes:
        """Each block is filtered again on the way back, so only one tape is ever in memory."""
        engine, size = self.engine, self.engine.size
        snapshots = [engine.lasting.tobytes()]
        for block in blocks[:-1]:
            self._run(block.events, NO_TAPE)
            snapshots.append(engine.lasting.tobytes())

        (centre, spread), scratch = start(size), blank(2 * size, size)
        spread[:size, :size] = np.eye(size)
        for block in reversed(blocks):
            engine.restore(snapshots.pop())
            tape = self._run(block.events, np.empty(block.tape))
            if block is blocks[-1]:
                end, flat = engine.lasting.tobytes(), int(engine.memory.clock["flat"][0])
            # The first row of a later block is the last of the block before.
            own = tape[1:] if snapshots else tape
            flat = self.loops.backward(own, centre, spread, flat, scratch)
            yield block.times, tape
        engine.restore(end)

    def _run(self, span: slice, tape: np.ndarray) -> np.ndarray:
        clock, events = self.engine.memory.clock, self.events[span]
        clock["step"] = 0
        if self.engine.run(self.loops, events, tape) == IMPOSSIBLE:
            raise self.refusal(span.start + int(np.argmax(events[:, VERDICT] == IMPOSSIBLE)))
        return tape[: clock["step"][0] + 1]
