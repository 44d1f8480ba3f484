"""Named sensors with timestamps, fused online or from a log."""

import copy
import math
import struct
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Mapping
from itertools import islice
from typing import Any, Self

import numpy as np

from covary.algebra.belief import Belief
from covary.distributions import frames, labelled
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.distributions.names import as_names, is_unnamed, locate, unknown
from covary.errors import CovaryError
from covary.kernels import track_loop
from covary.kernels.track_memory import IMPOSSIBLE, SENSOR, TIME, VALUES, VERDICT
from covary.tracking import logs, offline
from covary.tracking.engine import NO_TAPE, Engine, Setup, loops, shown_belief
from covary.tracking.motion import Dynamics
from covary.tracking.report import Report, report_on
from covary.tracking.sensors import Input, LatLon, Sensor, is_fix
from covary.tracking.track import VERDICTS, Readings, Track

Entry = tuple[float, int, bytes, bytes]  # a reading's time, sensor and event; the memory before it
STREAM = 10  # one online reading foretells about this many more


class Tracker:
    """Follows a state through the readings of named sensors.

    Feed it readings as they come with ``update``, or give ``filter`` or ``smooth`` a whole log: the
    answers are the same. Noise levels that are not stated are learned, spikes are rejected unless
    ``gate`` is False, and a reading up to ``window`` seconds late is put in its place. States that
    the ``prior`` leaves out are unknown. It holds at ``start``, or else at the first reading.

    >>> from covary.tracking import ConstantVelocity, Sensor
    >>> tracker = Tracker(ConstantVelocity(noise=0.1), gps=Sensor("x", "y", sd=2))
    >>> [tracker.update(t, "gps", [3 * t, 1]) for t in (0, 2, 1)]
    ['used', 'used', 'used']
    >>> tracker.estimate(4).mean.round(6) + 0
    array([12.,  1.,  3.,  0.])
    """

    def __init__(
        self,
        motion: Dynamics,
        *,
        prior: Gaussian | None = None,
        start: Any = None,
        window: float = 5.0,
        gate: bool = True,
        **sensors: Sensor,
    ) -> None:
        _check_parts(motion, sensors, window)
        inputs = as_names(n for s in sensors.values() if isinstance(s, Input) for n in s.names)
        read = {n for s in sensors.values() if not (s.function or isinstance(s, Input)) for n in s.names}
        motion = motion.fitted_to(read, [str(name) for name in inputs])
        first = math.nan if start is None else _as_time(start, "start")
        self.window = float(window)
        self._begin(Setup(motion, sensors, _held_prior(motion, prior), first, bool(gate)))

    def _begin(self, setup: Setup) -> None:
        self._setup, self._engine = setup, Engine(setup)
        self._sensors = dict(setup.sensors)  # with the origin that a first fix has set
        self._history: deque[Entry] = deque()
        self._latest = -math.inf, -1
        self._late: Counter[str] = Counter()
        self._event = self._engine.ticks(0.0)
        self._forward: Any = None  # the compiled loop, once it is loaded and no function calls back
        self._packers = {
            name: (i, struct.Struct(f"{VALUES + len(sensor.names)}d").pack_into, isinstance(sensor, LatLon))
            for i, (name, sensor) in enumerate(setup.sensors.items())
        }

    @property
    def names(self) -> tuple[str, ...]:
        """The states."""
        return self._setup.motion.names

    @property
    def report(self) -> Report:
        """How each sensor has fared in ``update`` so far."""
        return report_on(self._engine, self._late)

    def __repr__(self) -> str:
        return f"Tracker of {self._setup.motion}\n{self.report!r}"

    def update(self, t: Any, sensor: str, values: Any, sd: float | None = None) -> str:
        """Take the reading that ``sensor`` made at time ``t``, in seconds or as a date.

        ``values`` are in the sensor's order or by name, with NaN for what was not read. ``sd`` is
        the noise of this reading alone. Returns "used", "rejected" (a spike), "repeated", "empty"
        or "late" (older than the window). A reading that raises leaves the tracker as it was.
        """
        event, engine, sensors = self._event, self._engine, self._sensors
        try:  # the usual case, in which packing checks the types and the count
            index, pack, converts = self._packers[sensor]
            plain = values.tolist() if type(values) is np.ndarray else values
            plain = (plain,) if isinstance(plain, float) else plain
            pack(event, 0, t, index, math.nan, 0, 0, *plain)
            usual = type(plain) in (list, tuple) and sd is None and not converts
            usual = usual and type(t) is not np.datetime64 and math.isfinite(t + sum(plain))
        except (KeyError, TypeError, OverflowError, struct.error):
            usual = False
        if not usual:
            t, index, sensors = self._pack(t, sensor, values, sd)

        history, key = self._history, (t, index)
        if key < self._latest or t < self._setup.start:
            return self._insert(t, index, sensor, sensors)
        before = engine.lasting.tobytes()
        if self._forward:
            verdict = self._forward(engine.layout, engine.array, event, NO_TAPE)
        else:
            verdict = self._run(event, before)
        if verdict == IMPOSSIBLE:
            engine.lasting[:] = np.frombuffer(before)
            raise _impossible(f"Sensor {sensor!r} at t={t:.15g}")
        self._latest, self._sensors = key, sensors
        history.append((t, index, event.tobytes(), before))
        while history[0][0] < t - self.window:
            history.popleft()
        return VERDICTS[verdict]

    def estimate(self, t: Any = None) -> Gaussian:
        """The state at time ``t`` given the readings up to then: by default, at the latest reading.

        ``t`` may be in the future, or in the past as far as the window reaches.
        """
        engine = self._engine
        if t is None or (t := _as_time(t, "t")) == engine.time:
            held = engine.held()
        elif t < max(self._latest[0] - self.window, self._setup.start):
            raise CovaryError(
                f"t={t:.15g} is before the start, or more than window={self.window:g} seconds before "
                "the latest reading. Lengthen the window, or use filter or smooth on the whole log."
            )
        else:
            present = engine.lasting.tobytes()
            try:
                self._rewind(t, len(self._sensors))
                self._run(engine.ticks(t), present)
                held = engine.held()
            finally:
                engine.lasting[:] = np.frombuffer(present)
        mean, factor, flat, *_ = shown_belief(self._setup.motion, *held)
        return from_belief(Belief(mean[0], factor[0], None if flat is None else flat[0]), self.names)

    def filter(self, log: Mapping[str, Any]) -> Track:
        """The state at each time of a log, given the readings up to then.

        ``log`` has a table for each sensor: a frame, a dict of arrays or a path, with ``t``, the
        sensor's columns and perhaps ``sd``. The run starts afresh and leaves ``update`` alone.
        """
        return _Run(self._setup, log).track(smoothing=False)

    def smooth(self, log: Mapping[str, Any]) -> Track:
        """The state at each time of a log, given all of its readings."""
        return _Run(self._setup, log).track(smoothing=True)

    def learn(self, log: Mapping[str, Any]) -> Self:
        """A fresh tracker that starts from the noise levels which this log ends with."""
        taught = copy.copy(self)
        taught._begin(self._setup._replace(learned=_Run(self._setup, log).levels()))
        return taught

    def _pack(self, t: Any, name: str, values: Any, sd: Any) -> tuple[float, int, dict[str, Sensor]]:
        """Check a reading of any form, and write its event."""
        if not isinstance(name, str) or name not in self._sensors:
            raise unknown(name, list(self._sensors), "sensor")
        t, sensor = _as_time(t, f"Sensor {name!r}"), self._sensors[name]
        place = f"Sensor {name!r} at t={t:.15g}"
        try:
            values = [values] if np.isscalar(values) else values
            row = np.asarray(labelled.points(values, sensor.columns, np.zeros(0), "the reading"), float)
            spread = np.array([np.nan if sd is None else sd], float)
        except (TypeError, ValueError) as error:
            raise CovaryError(f"{place}: {error}") from None
        if row.ndim + spread.ndim > 2:
            raise CovaryError(f"{place}: update takes one reading and one sd. Use filter for many.")
        log = logs.read_log(name, sensor, logs.Log(np.array([t]), row[None], spread, False, lambda _: place))
        sensors = _anchored(self._sensors, {name: log})
        index, pack, _ = self._packers[name]
        pack(self._event, 0, t, index, spread[0], 0, 0, *sensors[name].convert(log.values, log.where)[0])
        return t, index, sensors

    def _insert(self, t: float, index: int, name: str, sensors: dict[str, Sensor]) -> str:
        """Go back to where a late reading belongs, and replay the later ones after it."""
        if t < max(self._latest[0] - self.window, self._setup.start):
            self._late[name] += 1
            return "late"
        engine, present = self._engine, self._engine.lasting.tobytes()
        position, replayed, verdicts = self._rewind(t, index), [], []
        later = (entry[:3] for entry in islice(self._history, position, None))
        for time, sensor, packed in [(t, index, self._event.tobytes()), *later]:
            replayed.append((time, sensor, packed, engine.lasting.tobytes()))
            verdicts.append(self._run(np.frombuffer(packed).reshape(1, -1).copy(), present))
            if verdicts[-1] == IMPOSSIBLE:
                engine.lasting[:] = np.frombuffer(present)
                raise _impossible(f"Sensor {name!r} at t={t:.15g}")
        for _ in replayed[1:]:
            self._history.pop()
        self._history.extend(replayed)
        self._sensors = sensors
        return VERDICTS[verdicts[0]]

    def _rewind(self, t: float, index: int) -> int:
        """Restore the memory to before the readings that follow this one, and count the others."""
        position = bisect_right(self._history, (t, index), key=lambda entry: entry[:2])
        if position < len(self._history):
            self._engine.lasting[:] = np.frombuffer(self._history[position][3])
        return position

    def _run(self, event: np.ndarray, fallback: bytes) -> int:
        kernels = loops(STREAM)
        if kernels is not track_loop and not self._engine.calls_back:
            self._forward = kernels.forward
        try:
            return self._engine.run(kernels, event)
        except BaseException:
            self._engine.lasting[:] = np.frombuffer(fallback)
            raise


class _Run:
    """A log that has been read and checked."""

    def __init__(self, setup: Setup, log: Mapping[str, Any]) -> None:
        if not isinstance(log, Mapping):
            first = next(iter(setup.sensors))
            raise CovaryError(f"A log maps each sensor's name to its table: {{{first!r}: table}}.")
        locate(list(setup.sensors), [str(name) for name in log], "sensor")
        read = {name: logs.read_log(name, s, log[name]) for name, s in setup.sensors.items() if name in log}
        if all(np.isnan(each.values).all() for each in read.values()):
            raise CovaryError("The log holds no readings.")
        logs.check_overlap(read)
        for each in read.values():
            if (early := each.times < setup.start).any():
                raise CovaryError(f"{each.where(int(early.argmax()))} is before the tracker's start.")
        self.setup, self.like = setup._replace(sensors=_anchored(setup.sensors, read)), None
        self.logs = {
            index: read[name]._replace(values=sensor.convert(read[name].values, read[name].where))
            for index, (name, sensor) in enumerate(self.setup.sensors.items())
            if name in read
        }
        if tables := [table for table in log.values() if frames.is_frame(table)]:
            import narwhals as nw

            self.like = nw.get_native_namespace(tables[0])

    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        engine = Engine(self.setup)
        events, refusal = self._events(engine, np.zeros(0))
        offline.sweep(engine, loops(len(events)), events, refusal)
        return engine.memory.noises["variance"].copy(), engine.memory.doubt.copy()

    def track(self, smoothing: bool, stops: Any = ()) -> Track:
        engine, sensors = Engine(self.setup, smoothing), list(self.setup.sensors.items())
        events, refusal = self._events(engine, stops)
        belief = offline.estimate(engine, loops(len(events)), events, smoothing, refusal)
        readings = {}
        for index in self.logs:
            (name, sensor), own = sensors[index], events[events[:, SENSOR] == index]
            values = own[:, VALUES : VALUES + len(sensor.names)]
            readings[name] = Readings(sensor.names, own[:, TIME], values, own[:, VERDICT].astype("i1"))
        report = report_on(engine, {})
        return Track(
            np.unique(events[:, TIME]),
            from_belief(belief, self.setup.motion.names),
            smoothing,
            readings,
            report,
            (*(note for log in self.logs.values() for note in log.notes), *report.notes),
            any(log.dated for log in self.logs.values()),
            next((s for _, s in sensors if isinstance(s, LatLon) and s.origin), None),
            self.like,
            lambda times: self.track(smoothing, times),
        )

    def _events(self, engine: Engine, stops: Any) -> tuple[np.ndarray, offline.Refusal]:
        events, rows = logs.merge(self.logs, engine.ticks(stops))
        return events, lambda i: _impossible(self.logs[int(events[i, SENSOR])].where(rows[i]))


def _check_parts(motion: Any, sensors: Mapping[str, Any], window: Any) -> None:
    if not isinstance(motion, Dynamics):
        raise CovaryError(f"{motion!r} is not a motion model, such as tracking.ConstantVelocity().")
    for name, sensor in (sensors or {"gps": None}).items():
        if not isinstance(sensor, Sensor):
            raise CovaryError(f"Give each sensor by name, as in {name}=Sensor('x', 'y'), not {sensor!r}.")
    if not (isinstance(window, int | float | np.number) and window >= 0):
        raise CovaryError(f"window is {window!r}, but must be a number of seconds from 0 up.")


def _held_prior(motion: Dynamics, prior: Any) -> Belief:
    if prior is None:
        return motion.start(Belief(np.zeros(0), np.zeros((0, 0))), [])
    if not isinstance(prior, Gaussian) or prior.batch_shape:
        raise CovaryError("prior must be one Gaussian, of some or all of the states.")
    if is_unnamed(prior.names) and len(prior.names) != len(motion.names):
        raise CovaryError(f"The prior has {len(prior.names)} variables. Name them, from {motion}.")
    arrays = (None if part is None else np.asarray(part, float) for part in belief_of(prior).dense()[:3])
    return motion.start(Belief(*arrays), locate(motion.names, prior.names, "state"))


def _anchored(sensors: Mapping[str, Sensor], read: Mapping[str, logs.Log]) -> dict[str, Sensor]:
    """The sensors, with one origin for those that have none: another's, or the first fix."""
    globes = {name: sensor for name, sensor in sensors.items() if isinstance(sensor, LatLon)}
    anchored, origin = dict(sensors), next((s.origin for s in globes.values() if s.origin), None)
    firsts = []
    for name in (name for name in globes if name in read and origin is None):
        if len(rows := np.flatnonzero(is_fix(read[name].values))):
            row = rows[read[name].times[rows].argmin()]
            firsts.append((read[name].times[row], tuple(read[name].values[row].tolist())))
    origin = min(firsts, key=lambda first: first[0])[1] if firsts else origin
    for name, sensor in globes.items():
        if sensor.origin is None:
            anchored[name] = sensor = copy.copy(sensor)
            sensor.origin = origin
    return anchored


def _as_time(t: Any, what: str) -> float:
    seconds = logs.as_seconds(t, lambda _: what)[0]
    if seconds.ndim or not np.isfinite(seconds):
        raise CovaryError(f"{what}: the time is {t!r}, but must be one number of seconds or a date.")
    return float(seconds)


def _impossible(place: str) -> CovaryError:
    return CovaryError(
        f"{place}: the reading is impossible, because it has no noise and contradicts what is known "
        "exactly. Correct it, or give the sensor or the motion some noise."
    )
