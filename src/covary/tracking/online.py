"""A filter that takes readings as they come, and keeps enough history to put late ones in place."""

import math
from bisect import bisect_right
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels.tracker.memory import IMPOSSIBLE, STOP, VERDICT, held
from covary.tracking.engine import LOOPS, NO_TAPE, Engine, Setup

STREAM = 100  # one online reading foretells about this many more
BETWEEN_SNAPSHOTS = 32  # readings; replaying them takes about as long as one snapshot
Reading = tuple[float, int, bytes]  # its time, its sensor and its event


class Checkpoint(NamedTuple):
    """The memory at some moment, and each reading since."""

    snapshot: bytes
    readings: list[Reading]


class Online:
    """An engine that can go back ``window`` seconds. An error leaves it as it was."""

    def __init__(self, setup: Setup, window: float) -> None:
        self.engine, self.window, self._start = Engine(setup), window, setup.start
        self._history = deque([Checkpoint(self.engine.snapshot(), [])])
        self._latest = -math.inf, -1
        self._forward: Any = None  # the compiled loop, once it is loaded and no function calls back

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_forward": None}

    def take(self, t: float, index: int, event: np.ndarray) -> int | None:
        """The verdict on the event of the sensor at this index, or None if it comes too late."""
        if (t, index) < self._latest or t < self._start:
            return None if self._is_out_of_reach(t) else self._insert((t, index, event.tobytes()))
        engine, readings, verdict = self.engine, self._history[-1].readings, IMPOSSIBLE
        if len(readings) >= (BETWEEN_SNAPSHOTS if self._forward else 1):
            readings = self._checkpoint()
        try:
            if self._forward:
                verdict = self._forward(engine.layout, engine.array, event, NO_TAPE)
            else:
                verdict = self.run(event)
        finally:
            if verdict == IMPOSSIBLE:
                self._replay(self._history[-1].snapshot, readings)
            else:
                self._latest = t, index
                readings.append((t, index, event.tobytes()))
        return verdict

    def belief(self, t: float | None) -> Belief:
        """About the shown states, at this time or else at the latest reading."""
        engine, t = self.engine, self._latest[0] if t is None else t
        moves, present = t not in (engine.time, -math.inf), engine.snapshot()
        if moves and self._is_out_of_reach(t):
            raise CovaryError(
                f"t={t:.15g} is before the start, or more than window={self.window:g} seconds "
                "before the latest reading. Lengthen the window, or use filter on the whole log."
            )
        try:
            if moves and t < self._latest[0]:
                place, position = self._find(t, len(engine.setup.sensors))
                snapshot, readings = self._history[place]
                self._replay(snapshot, readings[:position])
            if moves:
                self.run(engine.blank(t, STOP))
            return engine.model.belief(*held(engine.memory)).map(lambda stack, _: stack[0])
        finally:
            engine.restore(present)

    def run(self, events: np.ndarray) -> int:
        """Take events without keeping them, by the compiled loop if it has come to pay."""
        loops = self.engine.setup.loops(STREAM)
        if loops is not LOOPS.plain and not self.engine.calls_back:
            self._forward = loops.forward
        return self.engine.run(loops, events)

    def _insert(self, late: Reading) -> int:
        """Go back to where a late reading belongs, and replay the later ones after it."""
        (place, position), history = self._find(*late[:2]), list(self._history)
        present, (snapshot, readings) = self.engine.snapshot(), history[place]
        history[place] = Checkpoint(snapshot, [*readings[:position], late, *readings[position:]])
        try:
            verdicts = []
            for i in range(place, len(history)):
                history[i] = Checkpoint(snapshot, history[i].readings)
                verdicts += self._replay(*history[i])
                if IMPOSSIBLE in verdicts:
                    return IMPOSSIBLE
                snapshot = self.engine.snapshot()
            present, self._history = snapshot, deque(history)
            return verdicts[position]
        finally:
            self.engine.restore(present)

    def _checkpoint(self) -> list[Reading]:
        """Take a snapshot, and forget the readings that have left the window."""
        history = self._history
        while history and history[0].readings[-1][0] < self._latest[0] - self.window:
            history.popleft()
        history.append(Checkpoint(self.engine.snapshot(), []))
        return history[-1].readings

    def _is_out_of_reach(self, t: float) -> bool:
        return t < max(self._latest[0] - self.window, self._start)

    def _find(self, t: float, index: int) -> tuple[int, int]:
        """The checkpoint that a reading belongs to, and its place among the readings there."""
        place = len(self._history) - 1
        while True:
            position = bisect_right(self._history[place].readings, (t, index), key=lambda r: r[:2])
            if position or not place:
                return place, position
            place -= 1

    def _replay(self, snapshot: bytes, readings: list[Reading]) -> list[int]:
        self.engine.restore(snapshot)
        events = np.frombuffer(bytearray().join(event for *_, event in readings))
        self.run(events := events.reshape(-1, self.engine.width))
        return list(map(int, events[:, VERDICT].tolist()))
