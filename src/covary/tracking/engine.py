"""Sets up the kernel's memory for a model, and runs events through it."""

import math
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels.kalman.steps import enter
from covary.kernels.loops import Loops
from covary.kernels.tracker import loop
from covary.kernels.tracker.memory import (
    CHOICE,
    EMPTY,
    END,
    HYPOTHESES,
    IMPOSSIBLE,
    SENSOR,
    SOUND,
    STOP,
    TIME,
    VALUES,
    Memory,
    allocate,
    unpack_slot,
)
from covary.tracking import functions
from covary.tracking.levels import RANGE, Learned
from covary.tracking.model import TrackerModel
from covary.tracking.motion import Motion
from covary.tracking.sensors import Sensor

LOOPS = Loops(loop, 10_000)  # in steps, which as plain Python take about half as long as compiling
CACHED = 20  # loading the loops from the cache is worth it for this many times fewer
NO_TAPE = np.empty((0, 0))


class Setup(NamedTuple):
    """What a tracker is, before any reading."""

    model: TrackerModel
    sensors: Mapping[str, Sensor]  # the model's, with any origin or mounting that a log has shown
    prior: Belief  # of the held states
    start: float  # the time of the prior, or NaN for that of the first reading
    gate: bool
    compiled: bool | None
    learned: tuple[list[float], np.ndarray] | None = None  # variances and doubt, from another log

    def loops(self, steps: float) -> ModuleType:
        if self.compiled is None:
            return LOOPS.choose(steps * (CACHED if _was_compiled() else 1))
        return LOOPS.choose(math.inf) if self.compiled else LOOPS.plain


class Engine:
    """One run of the filter."""

    def __init__(self, setup: Setup, smoothing: bool = False) -> None:
        self.setup, self.model, self.size = setup, setup.model, setup.prior.size
        counts = [len(sensor.names) for sensor in setup.sensors.values()]
        records = {"states": self.size, "sensors": len(counts), "channels": sum(counts)}
        records |= {"components": len(self.model.components), "noises": len(self.model.noises)}
        learned = sum(noise.is_learned for _, noise in self.model.noises)
        self.layout, self.array = allocate(records, max(*counts, 2), learned, smoothing)
        self.slots = [unpack_slot(self.layout, self.array, k) for k in range(HYPOTHESES + 1)]
        self.memory, self.slot_size = self.slots[0], int(self.layout[END, 0])
        self.width = VALUES + max(counts)  # of an event
        self.calls_back = isinstance(self.model.motion, Motion) or bool(self.model.functions)
        self._set_records(counts)
        self._set_noises()
        prior, clock = setup.prior, self.memory.clock
        self.memory.mean[0, : self.size] = prior.mean
        clock.flat = enter(self.memory.sources, prior.factor.T, np.asarray(prior.flat).T)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy makes views of its own array. Only an engine for filtering is ever copied."""
        return Engine, (self.setup,), self.snapshot()

    def __setstate__(self, snapshot: bytes) -> None:
        self.restore(snapshot)

    def snapshot(self) -> bytes:
        return self.array[: self.memory.clock.alive * self.slot_size].tobytes()

    def restore(self, snapshot: bytes) -> None:
        self.array[: len(snapshot) // 8] = np.frombuffer(snapshot)

    def run(self, loops: ModuleType, events: np.ndarray, tape: np.ndarray = NO_TAPE) -> int:
        """As ``loop.forward``, stopping to linearise any function of the user's."""
        if not self.calls_back:
            return self._forward(loops, events, tape)
        verdict, stop, motion = EMPTY, self.blank(0.0, STOP), self.model.motion
        for i, event in enumerate(events):
            living, dt = self.slots[: self.memory.clock.alive], event[TIME] - self.time
            if isinstance(motion, Motion) and dt > 0:
                for memory in living:
                    functions.supply_motion(memory, self.model, motion, dt)
            if (index := int(event[SENSOR])) in self.model.functions:
                stop[0, TIME] = event[TIME]
                self._forward(loops, stop, tape)
                for memory in living:
                    functions.supply_reading(memory, self.model, index, event[VALUES:])
            verdict = self._forward(loops, events[i : i + 1], tape)
            if verdict == IMPOSSIBLE:
                break
        return verdict

    def blank(self, times: Any, sensor: Any) -> np.ndarray:
        """Events with no values."""
        events = np.full((np.size(times), self.width), np.nan)
        events[:, TIME], events[:, SENSOR], events[:, CHOICE] = times, sensor, SOUND
        return events

    @property
    def time(self) -> float:
        return float(self.memory.clock.time)

    @np.errstate(over="ignore", invalid="ignore")  # an overflow is reported once, in words
    def _forward(self, loops: ModuleType, events: np.ndarray, tape: np.ndarray) -> int:
        slots = self.slots if loops is LOOPS.plain else self.layout
        try:
            return int(loops.forward(slots, self.array, events, tape))
        except OverflowError:  # compiled, it goes on with infinities
            raise overflow(self.time) from None

    def _set_records(self, counts: list[int]) -> None:
        memory, model, index = self.memory, self.model, self.model.noises.index
        clock = {"time": self.setup.start, "step": model.motion.step, "sampled": -math.inf}
        clock |= {"alive": 1, "gated": self.setup.gate, "learned": len(memory.log_variance_cov)}
        _fill(memory.clock, clock, belief=self.layout[Memory._fields.index("slopes"), 0])
        for record, fields in zip(memory.components, model.components, strict=True):
            _fill(record, fields)
        for i, state in enumerate(memory.states):
            state.widest, state.cause = (
                model.sd[i],
                index(model.causes[i]) if i in model.causes else 0,
            )
        for record, fields in zip(memory.channels, model.channels, strict=True):
            noise = index(fields["noise"]) if fields["noise"] else -1
            _fill(record, fields, noise=noise, time=-math.inf, last=math.nan)
        unknown = dict.fromkeys(["time", "changed_at", "period", "spiked"], math.nan)
        for i, sensor in enumerate(memory.sensors):
            _fill(sensor, unknown, inflation=1, first=sum(counts[:i]), count=counts[i])

    def _set_noises(self) -> None:
        noises, doubt = self.memory.noises, self.memory.log_variance_cov
        for i, (_, (_, level)) in enumerate(self.model.noises):
            if isinstance(level, Learned):
                noises[i].least = max(level.least, level.guess / RANGE) ** 2
                noises[i].most = (level.guess * RANGE) ** 2
                doubt[i, i] = (2 * math.log(level.within)) ** 2
            noises[i].variance = (level.guess if isinstance(level, Learned) else level) ** 2
        if self.setup.learned:
            variances, doubt[:] = self.setup.learned
            for noise, variance in zip(noises, variances, strict=True):
                noise.variance = variance


def impossible(place: str) -> CovaryError:
    return CovaryError(
        f"{place}: the reading is impossible, because it has no noise and contradicts what is "
        "known exactly. Correct it, or give the sensor or the motion some noise."
    )


def overflow(time: float) -> CovaryError:
    return CovaryError(f"The estimate overflows by t={time:g}. Look for an absurd reading or time.")


@cache
def _was_compiled() -> bool:
    """Whether Numba has cached the loops. This does not import it."""
    folder = os.environ.get("NUMBA_CACHE_DIR") or Path(loop.__file__).parent
    return any(Path(folder).glob("*/loop.forward-*.nbi"))


def _fill(record: Any, fields: Mapping[str, Any], **more: Any) -> None:
    for name, value in {**fields, **more}.items():
        setattr(record, name, value)
