"""A motion and its sensors, put together: whose each state is, and what each channel reads."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels.tracker.components import wrap
from covary.kernels.tracker.memory import FIX, INPUT, LINEARIZED, MARKOV, STATE
from covary.names import as_names, locate
from covary.tracking.levels import Learned, Level, Noise, noises
from covary.tracking.motion import Dynamics

Fields = dict[str, Any]  # of one of the kernel's records
PlaneError = Callable[[np.ndarray], np.ndarray]  # the sd with which each x + iy lies on the earth


@dataclass(frozen=True)
class State:
    """A state that a sensor brings with it, such as a bias or a scale.

    It starts as ``mean`` ± ``sd``, and wanders by ``noise`` times √t, which may be ``Learned``.
    With a correlation ``time`` it returns to its mean, and by default keeps its spread.

    >>> State(sd=2, time=50).level
    0.4
    """

    mean: float = 0.0
    sd: float = math.inf
    noise: Level = None
    time: float = math.inf

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and self.sd >= 0 and self.time > 0):
            raise CovaryError(f"{self} needs a finite mean, an sd from 0 up and a positive time.")

    @property
    def level(self) -> float | Learned:
        if self.noise is not None:
            return self.noise
        return self.sd * math.sqrt(2 / self.time) if self.time < math.inf else 0.0


class Reader(Protocol):
    """What a model asks of a sensor."""

    names: tuple[Any, ...]
    noises: list[Noise]
    function: Callable[..., Any] | None
    angles: list[int]
    bias: State | None
    states: Mapping[str, State]

    def channels(self, model: "TrackerModel") -> Sequence[Fields | None]:
        """How the kernel reads each value, if it can. The sensor may ``add`` states to do so."""


class TrackerModel:
    """The held states are the motion's, then those that users name, and then the hidden ones."""

    def __init__(self, motion: Dynamics, sensors: Mapping[str, Reader]) -> None:
        self.motion, self.sensors, self.names = motion, sensors, motion.names
        self.components: list[Fields] = []
        self.channels: list[Fields] = []
        self.mean: list[float] = []
        self.sd: list[float] = []
        self.causes: dict[int, tuple[str | None, Noise]] = {}
        self.functions: dict[int, Callable[..., Any]] = {}  # of the sensors that Python evaluates
        self.plane_error: PlaneError | None = None
        self._owner: str | None = None

        own = {"kind": motion.kind, "axes": len(motion.noises)}
        self.add(own, 0, motion.widest, motion.noises)
        self.own_size = len(self.sd)
        biases = {name: self._add_named(name, sensor) for name, sensor in sensors.items()}
        self.names, self.shown_size = as_names(self.names, "the states"), len(self.sd)
        for index, (name, sensor) in enumerate(sensors.items()):
            self._add_channels(index, name, sensor, biases[name])
        lags = [c["lag"] for c in self.channels if c["kind"] == FIX and c["lag"] >= 0]
        self.latency = lags[0] if lags else None  # the state, of the first receiver
        self.needed = self.shown_size if self.latency is None else self.latency + 1  # to show them
        self.inputs = [i for i, fields in enumerate(self.channels) if fields["kind"] == INPUT]
        if self.inputs:
            self.components[0] |= {"channel": self.inputs[0], "inputs": len(self.inputs)}
        owned = [*self.causes.values(), *(c["noise"] for c in self.channels if c["noise"])]
        self.noises = sorted(dict.fromkeys(owned), key=lambda pair: not pair[1].is_learned)

    def add(self, fields: Fields, mean: ArrayLike, sd: ArrayLike, causes: Sequence[Noise]) -> int:
        """Add a component with this prior, for the channels that come next. Returns its state."""
        first, count = len(self.sd), np.size(sd)
        place = {"first": first, "count": count, "channel": len(self.channels)}
        self.components.append(place | fields)
        self.mean += np.broadcast_to(mean, count).tolist()
        self.sd += np.ravel(sd).tolist()
        self.causes |= {first + i: (self._owner, noise) for i, noise in enumerate(causes)}
        return first

    def add_state(self, name: str, state: State) -> int:
        if not isinstance(state, State):
            raise CovaryError(f"{name!r} is {state!r}, but must be a State, as in State(sd=0.5).")
        fields = {"kind": MARKOV, "rate": 1 / state.time, "centre": state.mean}
        return self.add(fields, state.mean, state.sd, noises(state.level, [name], [0.0], "noise"))

    def channel(self, name: str) -> Fields | None:
        """How the kernel reads a named state, if it can."""
        (place,) = locate(self.names, name, "state")
        if place < len(self.motion.names):
            return self.motion.channel(name)
        return {"kind": STATE, "state": self.shown_size - len(self.names) + place}

    def position(self) -> Fields:
        """The states x and y, for a channel that reads both."""
        x, y = ((self.channel(axis) or {})["state"] for axis in "xy")
        return {"state": x, "partner": y}

    def start(self, own: Belief) -> Belief:
        """The prior of all the held states, from that of the motion's."""
        place, sd = np.eye(len(self.sd)), np.array(self.sd[self.own_size :])
        first, rest = place[:, : self.own_size], place[:, self.own_size :]
        factor = np.hstack([first @ own.factor, rest * np.where(np.isinf(sd), 0, sd)])
        flat = np.hstack([first @ np.asarray(own.flat), rest[:, np.isinf(sd)]])
        return Belief(np.append(own.mean, self.mean[self.own_size :]), factor, flat)

    def show(self, means: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The named states for a stack of held beliefs, and their Jacobians unless that is I."""
        own, added = self.own_size, self.shown_size - self.own_size
        shown, jacobian = self.motion.show(means[:, :own], sources[..., :own])
        if jacobian is not None and added:
            jacobian = np.pad(jacobian, [(0, 0), (0, added), (0, added)])
            jacobian[:, own:, -added:] = np.eye(added)
        return np.hstack([shown, means[:, own : self.shown_size]]), jacobian

    def belief(self, means: np.ndarray, sources: np.ndarray, flats: np.ndarray) -> Belief:
        """A stack of held beliefs, in the states that users see."""
        shown, jacobian = self.show(means, sources)
        shown[:, self.motion.angles] = wrap(shown[:, self.motion.angles])
        factor = sources[..., : self.shown_size]
        factor = (factor if jacobian is None else factor @ jacobian).mT
        if self.latency is not None:
            # No stamp is early. So if the fixes lead, the rest are late, and the fixes keep time.
            lead, named = -means[:, self.latency], dict(zip(self.names, shown.T, strict=True))
            for axis, speed in zip("xy", self.motion.velocity_of(named), strict=True):
                slope, place = speed * (lead > 0), self.names.index(axis)
                shown[:, place] += slope * lead
                factor[:, place] -= slope[:, None] * sources[..., self.latency]
        if self.plane_error:
            sd = self.plane_error(shown[:, :2] @ [1, 1j])
            factor = np.dstack([factor, sd[:, None, None] * np.eye(len(self.names), 2)])
        if not (most := flats.max()):
            return Belief(shown, factor)
        is_flat = (np.arange(factor.shape[-1]) < flats[:, None])[:, None, :]
        flat = (factor * is_flat)[..., :most]
        return Belief(shown, factor * ~is_flat, flat if flat.any() else None)

    def _add_named(self, owner: str, sensor: Reader) -> list[int]:
        """Add the states that a sensor names, and return that of each value's bias, or -1."""
        self._owner, biases = owner, {}
        if sensor.bias is not None:
            stems = [f"{owner}_{n}" for n in sensor.names] if len(sensor.names) > 1 else [owner]
            biases = {f"{stem}_bias": sensor.bias for stem in stems}
        named = [*sensor.states.items(), *biases.items()]
        states = [self.add_state(name, state) for name, state in named]
        self.names += tuple(name for name, _ in named)
        return states[-len(biases) :] if biases else [-1] * len(sensor.names)

    def _add_channels(self, index: int, owner: str, sensor: Reader, biases: list[int]) -> None:
        self._owner = owner
        channels = [None] * len(biases) if sensor.function else sensor.channels(self)
        if None in channels:
            self.functions[index] = sensor.function or _Picker(sensor.names)
            channels = [{"kind": LINEARIZED}] * len(channels)
        for fields, noise, bias in zip(channels, sensor.noises, biases, strict=True):
            # The noise of an input is measured from its samples, and not learned by the filter.
            measured = fields and fields["kind"] == INPUT and noise.is_learned
            usual: Fields = {"most": math.inf, "lag": -1, "level": 1, "weight": 1, "bias": bias}
            usual["noise"] = not measured and (owner, noise)
            self.channels.append(usual | (fields or {}))


@dataclass(frozen=True)
class _Picker:
    names: Sequence[str]

    def __call__(self, state: Any) -> list[float]:
        return [state[name] for name in self.names]
