"""Sets up the kernel's memory for a motion model and its sensors, and runs events through it."""

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from covary.algebra.belief import Belief
from covary.kernels.kalman.steps import enter
from covary.kernels.loops import TRACKER
from covary.kernels.tracker.memory import (
    EMPTY,
    IMPOSSIBLE,
    INPUT,
    LASTING,
    SENSOR,
    TIME,
    VALUES,
    VERDICT,
    allocate,
    unpack,
)
from covary.kernels.tracker.sensing import wrap
from covary.tracking import functions
from covary.tracking.levels import RANGE, Learned, Noise
from covary.tracking.motion import Dynamics, Motion
from covary.tracking.sensors import Input, Sensor

NO_TAPE = np.empty((0, 0))
PATIENCE = 1.0, 5.0  # seconds for which one reading, or several together, may agree and be wrong


class Setup(NamedTuple):
    """What a tracker is, before any reading."""

    motion: Dynamics
    sensors: Mapping[str, Sensor]
    prior: Belief  # of the held states
    start: float  # the time of the prior, or NaN for that of the first reading
    gate: bool
    compiled: bool | None
    learned: tuple[np.ndarray, np.ndarray] | None = None  # variances and doubt, from another log

    def loops(self, readings: int) -> ModuleType:
        if self.compiled is None:
            return TRACKER.choose(readings)
        return TRACKER.choose(math.inf) if self.compiled else TRACKER.plain

    def noises(self) -> list[tuple[str | None, Noise]]:
        """Each distinct noise with its sensor, or None for the motion. The learned come first."""
        owned: list[tuple[str | None, Noise]] = [(None, noise) for noise in self.motion.noises]
        for name, sensor in self.sensors.items():
            measured = isinstance(sensor, Input)
            owned += [(name, n) for n in sensor.noises if not (measured and _is_learned(n))]
        return sorted(dict.fromkeys(owned), key=lambda pair: not _is_learned(pair[1]))


class Engine:
    """One run of the filter."""

    def __init__(self, setup: Setup, smoothing: bool = False) -> None:
        self.setup, self.size, self._noises = setup, setup.prior.size, setup.noises()
        counts = [len(sensor.names) for sensor in setup.sensors.values()]
        learned = sum(_is_learned(noise) for _, noise in self._noises)
        sizes = len(counts), sum(counts), max(counts), len(self._noises), learned
        self.layout, self.array = allocate(self.size, *sizes, smoothing)
        self.memory = unpack(self.layout, self.array)
        self.lasting = self.array[: self.layout[LASTING, 0]]
        self.width = VALUES + max(counts)  # of an event
        self._sensors = list(setup.sensors.items())
        self.calls_back = isinstance(setup.motion, Motion) or any(
            sensor.function for sensor in setup.sensors.values()
        )
        self._set_motion()
        self._set_sensors()
        self._set_noises()
        self._set_prior()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy makes views of its own array. Only an engine for filtering is ever copied."""
        return Engine, (self.setup,), self.lasting.tobytes()

    def __setstate__(self, snapshot: bytes) -> None:
        self.restore(snapshot)

    def restore(self, snapshot: bytes) -> None:
        """Go back to when ``lasting.tobytes()`` was this."""
        self.lasting[:] = np.frombuffer(snapshot)

    def run(self, loops: ModuleType, events: np.ndarray, tape: np.ndarray = NO_TAPE) -> int:
        """As ``loop.forward``, stopping to linearise any function of the user's."""
        if not self.calls_back:
            return int(loops.forward(self.layout, self.array, events, tape))
        verdict, tick = EMPTY, self.ticks(0.0)
        for i, event in enumerate(events):
            if isinstance(motion := self.setup.motion, Motion) and event[TIME] > self.time:
                self._supply_motion(motion, event[TIME] - self.time)
            if event[SENSOR] >= 0 and self._sensors[int(event[SENSOR])][1].function:
                tick[0, TIME] = event[TIME]
                loops.forward(self.layout, self.array, tick, tape)
                self._supply_reading(int(event[SENSOR]), event[VALUES:])
            verdict = loops.forward(self.layout, self.array, events[i : i + 1], tape)
            if verdict == IMPOSSIBLE:
                break
        return verdict

    def ticks(self, times: Any) -> np.ndarray:
        """Events that only move the clock."""
        events = np.full((np.size(times), self.width), np.nan)
        events[:, TIME], events[:, SENSOR], events[:, VERDICT] = times, -1, EMPTY
        return events

    @property
    def time(self) -> float:
        return float(self.memory.clock["time"][0])

    def held(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The present mean, sources and count of flat ones, each as a stack of one."""
        memory, size = self.memory, self.size
        sources = memory.sources[None, :size, :size]
        return memory.mean[:, :size].copy(), sources.copy(), memory.clock["flat"].copy()

    def _set_motion(self) -> None:
        motion, clock, rows = self.setup.motion, self.memory.clock[0], self.memory.rows
        clock["time"] = clock["fixed"] = self.setup.start
        clock["motion"], clock["order"], clock["gated"] = motion.kind, motion.order, self.setup.gate
        rows["widest"] = motion.widest
        rows["cause"][: len(motion.noises)] = [self._noises.index((None, n)) for n in motion.noises]

    def _set_sensors(self) -> None:
        sensors, channels, first = self.memory.sensors, self.memory.channels, 0
        sensors["time"] = channels["time"] = channels["value"] = np.nan
        for record, (name, sensor) in zip(sensors, self._sensors, strict=True):
            count = len(sensor.names)
            record["first"], record["count"], record["patience"] = first, count, PATIENCE[count > 1]
            for fields, noise in zip(
                sensor.channels(self.setup.motion), sensor.noises, strict=True
            ):
                index = self._noises.index((name, noise)) if (name, noise) in self._noises else -1
                for field, value in {**fields, "noise": index}.items():
                    channels[first][field] = value
                first += 1
        self._inputs = np.flatnonzero(channels["kind"] == INPUT)
        self.memory.clock["inputs"] = self._inputs[0] if len(self._inputs) else -1

    def _set_noises(self) -> None:
        noises, doubt = self.memory.noises, self.memory.doubt
        for i, (_, (_, level)) in enumerate(self._noises):
            if isinstance(level, Learned):
                noises["least"][i] = max(level.least, level.guess / RANGE) ** 2
                noises["most"][i] = (level.guess * RANGE) ** 2
                doubt[i, i] = (2 * math.log(level.within)) ** 2
            noises["variance"][i] = (level.guess if isinstance(level, Learned) else level) ** 2
        noises["guess"] = noises["variance"]
        if self.setup.learned:
            noises["variance"], doubt[:] = self.setup.learned

    def _set_prior(self) -> None:
        prior, memory = self.setup.prior, self.memory
        memory.mean[0, : self.size] = prior.mean
        memory.clock["flat"] = enter(memory.sources, prior.factor.T, np.asarray(prior.flat).T)

    def _supply_motion(self, motion: Motion, dt: float) -> None:
        memory, size = self.memory, self.size
        names = [name for _, s in self._sensors if isinstance(s, Input) for name in s.names]
        held = np.nan_to_num(memory.channels["value"][self._inputs]).tolist()
        inputs = dict(zip(names, held, strict=True))

        def over(span: float) -> tuple[np.ndarray, ...]:
            def step(state: Any) -> Any:
                return motion.function(state, span, **inputs)

            parts = motion.names, motion.names, motion.angles, "the motion"
            return self._linearize(functions.on_points(step, *parts), "the motion")

        moved, slopes, curved = over(dt)
        noise = functions.process_noise(motion.sd, slopes, dt, lambda span: over(span)[1])
        memory.rows["share"] = 0  # none of this noise is learned
        memory.moved[0, :size], memory.transition[:, :size] = moved, slopes
        memory.push[:, :size] = np.linalg.qr(np.vstack([noise, curved]), mode="r")

    def _supply_reading(self, index: int, values: np.ndarray) -> None:
        (name, sensor), memory = self._sensors[index], self.memory
        count, first, what = len(sensor.names), memory.sensors["first"][index], f"sensor {name!r}"
        if sensor.function is None or np.isnan(values[:count]).all():
            return
        states = self.setup.motion.names
        function = functions.on_points(sensor.function, states, sensor.names, sensor.angles, what)
        expected, slopes, curved = self._linearize(function, what)
        residual = values[:count] - expected
        residual[sensor.angles] = wrap(residual[sensor.angles])
        memory.observation[:] = 0
        memory.observation[:, :count], channels = slopes, memory.channels[first : first + count]
        channels["gap"], channels["blur"] = residual, (curved**2).sum(axis=0)

    def _linearize(self, function: functions.Function, what: str) -> tuple[np.ndarray, ...]:
        """A function of the shown states, as a line in the held ones."""
        mean, sources, (flat,) = self.held()
        shown, jacobian = self.setup.motion.show(mean, sources)
        rows = sources[0] if jacobian is None else sources[0] @ jacobian[0]
        normal = rows * (np.arange(self.size) >= flat)[:, None]
        value, slopes, curved = functions.linearize(function, shown[0], normal)
        if flat:
            slopes = functions.add_flat_slopes(function, shown[0], rows[:flat], slopes, what)
        return value, slopes if jacobian is None else jacobian[0] @ slopes, curved


def shown_belief(
    motion: Dynamics, means: np.ndarray, sources: np.ndarray, flats: np.ndarray
) -> Belief:
    """A stack of held beliefs, in the states that users see."""
    means, jacobian = motion.show(means, sources)
    if motion.angles:
        means[:, motion.angles] = wrap(means[:, motion.angles])
    factor = (sources if jacobian is None else sources @ jacobian).mT
    if not (most := flats.max()):
        return Belief(means, factor)
    is_flat = (np.arange(factor.shape[-1]) < flats[:, None])[:, None, :]
    return Belief(means, factor * ~is_flat, (factor * is_flat)[..., :most])


def _is_learned(noise: Noise) -> bool:
    return isinstance(noise.level, Learned)
