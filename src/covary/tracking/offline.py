"""Filters or smooths a whole log, a segment of events at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np

from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels.kalman.steps import blank, pack
from covary.kernels.tracker.loop import AT, FLAT, MEAN, MOST_STEPS
from covary.kernels.tracker.memory import (
    CHOICE,
    EXPLANATIONS,
    IMPOSSIBLE,
    ROW,
    SENSOR,
    TIME,
    VERDICT,
)
from covary.kernels.tracker.mixture import CHOICES
from covary.tracking.engine import NO_TAPE, Engine, overflow

TAPE = 2**21  # numbers on the tape of one segment: 16 MB, however long the log
SAMPLES = 15  # that take as long as one step
SPARE = 4  # rows: for the first belief, and for steps that earlier events left to take


@dataclass(frozen=True)
class OfflinePass:
    """A fresh engine and the events to take it through. It is left at the last."""

    engine: Engine
    events: np.ndarray
    refusal: Callable[[int], CovaryError]  # of the impossible event at this position

    def run(self) -> None:
        """Keep no estimates."""
        loops = self._loops()
        for first in range(0, len(self.events), 2**16):  # Ctrl-C is heard between calls
            self._run(loops, slice(first, first + 2**16), NO_TAPE)

    def filter(self) -> tuple[np.ndarray, Belief]:
        """Each distinct time, and the belief then."""
        model, is_last = self.engine.model, np.diff(self.events[:, TIME], append=np.inf) > 0
        loops = self.engine.setup.loops(len(self.events))

        def tapes() -> Iterator[np.ndarray]:
            for span, tape in self._segments(is_last, 1):
                self.events[span, ROW] = np.where(is_last[span], is_last[span].cumsum() - 1, -1)
                self._run(loops, span, tape)
                yield tape[: is_last[span].sum()]

        # A step leaves the sources triangular, so those after these touch no state that is shown.
        height = model.needed + int(np.isinf(model.sd[model.needed :]).sum())
        return self._gather(tapes(), int(is_last.sum()), height, backwards=False)

    def smooth(self) -> tuple[np.ndarray, Belief]:
        """The time of each step, and the belief then given all readings."""
        count = int(self._most_steps.sum()) + SPARE
        return self._gather(self._smoothed(), count, self.engine.size, backwards=True)

    def _smoothed(self) -> Iterator[np.ndarray]:
        """The tapes, from the last. They follow the hypothesis that leads at the end.

        Each segment is filtered again on the way back, so only one tape is ever in memory.
        """
        engine, size, clock = self.engine, self.engine.size, self.engine.memory.clock
        loops, segments, snapshots = self._loops(), list(self._segments(self._most_steps, 3)), []
        for span, _ in segments:
            snapshots.append(engine.snapshot())
            self._run(loops, span, NO_TAPE)

        centre, spread, scratch = (
            blank(1, size),
            pack(np.eye(2 * size, size)),
            blank(2 * size, size),
        )
        end, flat, hypothesis = engine.snapshot(), clock.flat, 0
        for span, tape in reversed(segments):
            hypothesis = _trace(self.events[span, CHOICE], hypothesis)
            engine.restore(snapshots.pop()[8 * engine.slot_size * hypothesis :])
            clock.alive, clock.gated, clock.row = 1, False, 0
            self._run(loops, span, tape)
            # The first row of a later segment is the last of the one before.
            own = tape[min(span.start, 1) : clock.row + 1]
            flat = loops.backward(own, centre, spread, flat, scratch)
            yield own
        engine.restore(end)

    def _loops(self) -> ModuleType:
        """For a pass that keeps no estimate at a sample of an input, which then costs little."""
        return self.engine.setup.loops(self._most_steps.sum() / 2 + len(self.events) / SAMPLES)

    @cached_property
    def _most_steps(self) -> np.ndarray:
        """For each event: those that reach its time and, for a reading, two more."""
        times, sensors = self.events[:, TIME], self.engine.memory.sensors
        gaps = np.diff(times, prepend=np.fmin(self.engine.time, times[0]))
        is_input = np.isin([sensor.first for sensor in sensors], self.engine.model.inputs)
        if (step := self.engine.model.motion.step) == np.inf:
            return np.full(len(times), 3)
        reading = ~np.isin(self.events[:, SENSOR], np.flatnonzero(is_input))
        return np.asarray(2 * np.minimum(gaps / step, MOST_STEPS) + 2 * reading)

    def _segments(self, rows: np.ndarray, records: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Spans of whole times, each with room for the ``rows`` that its events may take."""
        width = MEAN + self.engine.memory.mean.shape[1] + records * self.engine.size**2
        last = np.flatnonzero(np.diff(self.events[:, TIME], append=np.inf))
        totals = np.cumsum(rows)[last]
        ends = np.flatnonzero(np.diff(totals * width // TAPE, append=np.inf))
        tape = np.empty((int(np.diff(totals[ends], prepend=0).max()) + SPARE, width))
        for first, end in zip([0, *last[ends] + 1], last[ends] + 1, strict=False):
            yield slice(first, end), tape

    def _gather(
        self, tapes: Iterator[np.ndarray], count: int, height: int, backwards: bool
    ) -> tuple[np.ndarray, Belief]:
        """The times and beliefs of up to ``count`` rows, from their first ``height`` sources."""
        model, size = self.engine.model, self.engine.size
        first = MEAN + self.engine.memory.mean.shape[1]
        shape = count, len(model.names), height + 2 * bool(model.plane_error)
        # Zeros take no memory until they are written.
        times, mean, factor, flat = (np.zeros(shape[:axes]) for axes in (1, 2, 3, 3))
        done = most = 0
        for tape in filter(len, tapes):
            means = tape[:, MEAN : MEAN + size]
            sources = tape[:, first : first + height * size].reshape(-1, height, size)
            if len(
                bad := np.flatnonzero(
                    ~np.isfinite(np.einsum("ij->i", tape[:, : first + height * size]))
                )
            ):
                raise overflow(tape[bad[0], AT])
            belief = model.belief(means, sources, tape[:, FLAT].astype(int))
            done += len(tape)
            rows = slice(top := count - done if backwards else done - len(tape), top + len(tape))
            times[rows], mean[rows], factor[rows] = tape[:, AT], belief.mean, belief.factor
            if belief.flat is not None:
                flat[rows, :, : belief.flat.shape[-1]] = belief.flat
                most = max(most, belief.flat.shape[-1])
        rows = slice(count - done, None)
        return times[rows], Belief(mean[rows], factor[rows], flat[rows, :, :most] if most else None)

    def _run(self, loops: ModuleType, span: slice, tape: np.ndarray) -> None:
        events = self.events[span]
        if self.engine.run(loops, events, tape) == IMPOSSIBLE:
            raise self.refusal(span.start + int(np.argmax(events[:, VERDICT] == IMPOSSIBLE)))


def _trace(choices: np.ndarray, hypothesis: int) -> int:
    """Replace the choices by how one hypothesis explained each event, and return where it began."""
    for row in np.flatnonzero(choices)[::-1].tolist():
        choice = int(choices[row]) // CHOICES**hypothesis % CHOICES
        hypothesis, choices[row] = divmod(choice, len(EXPLANATIONS))
    return hypothesis
