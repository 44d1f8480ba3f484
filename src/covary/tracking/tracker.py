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
from covary.data import labelled
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.errors import CovaryError
from covary.kernels.loops import TRACKER
from covary.kernels.tracker.memory import IMPOSSIBLE, VALUES
from covary.names import as_names, is_unnamed, locate, unknown
from covary.tracking import logs
from covary.tracking.engine import NO_TAPE, Engine, Setup, shown_belief
from covary.tracking.logs import LARGEST
from covary.tracking.motion import Dynamics
from covary.tracking.report import Report, report_on
from covary.tracking.run import Run, anchored, impossible
from covary.tracking.sensors import Input, LatLon, Sensor
from covary.tracking.track import VERDICTS, Track

Entry = tuple[float, int, bytes, bytes]  # a reading's time, sensor and event; the memory before it
NUMBERS = (float, int, np.float64, np.int64)
STREAM = 25  # one online reading foretells about this many more


class Tracker:
    """Follows a state through the readings of named sensors.

    Feed it readings as they come with ``update``, or give ``filter`` or ``smooth`` a whole log: the
    answers are the same. Noise levels that are not stated are learned, spikes are rejected unless
    ``gate`` is False, and a reading up to ``window`` seconds late is put in its place. States that
    the ``prior`` leaves out are unknown. It holds at ``start``, or else at the first reading.
    The compiled loop is loaded once there is enough work for it: with ``compiled``, now or never.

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
        compiled: bool | None = None,
        **sensors: Sensor,
    ) -> None:
        _check_parts(motion, sensors, window)
        inputs = as_names(n for s in sensors.values() if isinstance(s, Input) for n in s.names)
        read = {
            n for s in sensors.values() if not (s.function or isinstance(s, Input)) for n in s.names
        }
        motion = motion.fitted_to(read, [str(name) for name in inputs])
        first = math.nan if start is None else _as_time(start, "start")
        self.window = float(window)
        self._begin(Setup(motion, sensors, _held_prior(motion, prior), first, bool(gate), compiled))
        if compiled:
            self._setup.loops(0).forward(
                self._engine.layout, self._engine.array, self._event[:0], NO_TAPE
            )

    def _begin(self, setup: Setup) -> None:
        self._setup, self._engine = setup, Engine(setup)
        self._sensors = dict(setup.sensors)  # with the origin that a first fix has set
        self._history: deque[Entry] = deque()
        self._latest = -math.inf, -1
        self._late: Counter[str] = Counter()
        self._event: Any = self._engine.ticks(0.0)
        self._prepare()

    def _prepare(self) -> None:
        self._forward: Any = None  # the compiled loop, once it is loaded and no function calls back
        self._packers = {}
        for i, (name, sensor) in enumerate(self._sensors.items()):
            pack = struct.Struct(f"{VALUES + len(sensor.names)}d").pack_into
            self._packers[name] = i, pack, isinstance(sensor, LatLon)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_forward", "_packers")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare()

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
            index, pack, in_degrees = self._packers[sensor]
            plain = values.tolist() if type(values) is np.ndarray else values
            plain = (plain,) if isinstance(plain, float) else plain
            usual = type(plain) in (list, tuple) and type(t) in NUMBERS
            usual = usual and abs(t + sum(plain)) < LARGEST and (sd is None or 0 <= sd < LARGEST)
            if usual and in_degrees:
                plain = _in_metres(sensors[sensor], *plain)
            pack(event, 0, t, index, math.nan if sd is None else sd, 0, 0, *plain)
        except (KeyError, TypeError, ValueError, OverflowError, struct.error):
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
            engine.restore(before)
            raise impossible(f"Sensor {sensor!r} at t={t:.15g}")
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
        elif self._is_out_of_reach(t):
            raise CovaryError(
                f"t={t:.15g} is before the start, or more than window={self.window:g} seconds "
                "before the latest reading. Lengthen the window, or use filter on the whole log."
            )
        else:
            present = engine.lasting.tobytes()
            try:
                self._rewind(t, len(self._sensors))
                self._run(engine.ticks(t), present)
                held = engine.held()
            finally:
                engine.restore(present)
        mean, factor, flat, *_ = shown_belief(self._setup.motion, *held)
        return from_belief(
            Belief(mean[0], factor[0], None if flat is None else flat[0]), self.names
        )

    def filter(self, log: Mapping[str, Any]) -> Track:
        """The state at each time of a log, given the readings up to then.

        ``log`` has a table for each sensor: a frame, a dict of arrays or a path, with ``t``, the
        sensor's columns and perhaps ``sd``. The run starts afresh and leaves ``update`` alone.
        """
        return Run(self._setup, log).track(smoothing=False)

    def smooth(self, log: Mapping[str, Any]) -> Track:
        """The state at each time of a log, given all of its readings."""
        return Run(self._setup, log).track(smoothing=True)

    def learn(self, log: Mapping[str, Any]) -> Self:
        """A fresh tracker that starts from the noise levels which this log ends with."""
        taught = copy.copy(self)
        taught._begin(self._setup._replace(learned=Run(self._setup, log).levels()))
        return taught

    def _pack(
        self, t: Any, name: str, values: Any, sd: Any
    ) -> tuple[float, int, dict[str, Sensor]]:
        """Check a reading of any form, and write its event."""
        if not isinstance(name, str) or name not in self._sensors:
            raise unknown(name, list(self._sensors), "sensor")
        t, sensor = _as_time(t, f"Sensor {name!r}"), self._sensors[name]
        place = f"Sensor {name!r} at t={t:.15g}"
        try:
            values = [values] if np.isscalar(values) else values
            row = np.asarray(
                labelled.points(values, sensor.columns, np.zeros(0), "the reading"), float
            )
            spread = np.array([np.nan if sd is None else sd], float)
        except (TypeError, ValueError) as error:
            raise CovaryError(f"{place}: {error}") from None
        if row.ndim + spread.ndim > 2:
            raise CovaryError(f"{place}: update takes one reading and one sd. Use filter for many.")
        log = logs.checked(logs.Log(np.array([t]), row[None], spread, False, lambda _: place))
        sensors = anchored(self._sensors, {name: log})
        index, pack, _ = self._packers[name]
        (converted,) = sensors[name].convert(log.values, log.where)
        pack(self._event, 0, t, index, spread[0], 0, 0, *converted)
        return t, index, sensors

    def _insert(self, t: float, index: int, name: str, sensors: dict[str, Sensor]) -> str:
        """Go back to where a late reading belongs, and replay the later ones after it."""
        if self._is_out_of_reach(t):
            self._late[name] += 1
            return "late"
        engine, present = self._engine, self._engine.lasting.tobytes()
        position, replayed, verdicts = self._rewind(t, index), [], []
        later = (entry[:3] for entry in islice(self._history, position, None))
        for time, sensor, packed in [(t, index, self._event.tobytes()), *later]:
            replayed.append((time, sensor, packed, engine.lasting.tobytes()))
            verdicts.append(self._run(np.frombuffer(packed).reshape(1, -1).copy(), present))
            if verdicts[-1] == IMPOSSIBLE:
                engine.restore(present)
                raise impossible(f"Sensor {name!r} at t={t:.15g}")
        for _ in replayed[1:]:
            self._history.pop()
        self._history.extend(replayed)
        self._sensors = sensors
        return VERDICTS[verdicts[0]]

    def _is_out_of_reach(self, t: float) -> bool:
        return t < max(self._latest[0] - self.window, self._setup.start)

    def _rewind(self, t: float, index: int) -> int:
        """Restore the memory to before the readings that follow this one, and count the others."""
        position = bisect_right(self._history, (t, index), key=lambda entry: entry[:2])
        if position < len(self._history):
            self._engine.restore(self._history[position][3])
        return position

    def _run(self, event: np.ndarray, fallback: bytes) -> int:
        loops = self._setup.loops(STREAM)
        if loops is not TRACKER.plain and not self._engine.calls_back:
            self._forward = loops.forward
        try:
            return self._engine.run(loops, event)
        except BaseException:
            self._engine.restore(fallback)
            raise


def _check_parts(motion: Any, sensors: Mapping[str, Any], window: Any) -> None:
    if not isinstance(motion, Dynamics):
        raise CovaryError(f"{motion!r} is not a motion model, such as tracking.ConstantVelocity().")
    if not sensors:
        raise CovaryError("Give each sensor by name, as in gps=Sensor('x', 'y').")
    for name, sensor in sensors.items():
        if not isinstance(sensor, Sensor):
            raise CovaryError(
                f"{name}={sensor!r} is not a sensor. Give each by name, as in gps=Sensor('x', 'y')."
            )
    if not (isinstance(window, int | float | np.number) and window >= 0):
        raise CovaryError(f"window is {window!r}, but must be a number of seconds from 0 up.")


def _held_prior(motion: Dynamics, prior: Any) -> Belief:
    if prior is None:
        return motion.start(Belief(np.zeros(0), np.zeros((0, 0))), [])
    if not isinstance(prior, Gaussian) or prior.batch_shape:
        raise CovaryError("prior must be one Gaussian, of some or all of the states.")
    if is_unnamed(prior.names) and len(prior.names) != len(motion.names):
        raise CovaryError(f"The prior has {len(prior.names)} variables. Name them, from {motion}.")
    mean, factor, flat, *_ = belief_of(prior).dense()
    host = Belief(np.asarray(mean, float), np.asarray(factor, float), flat)
    return motion.start(host, locate(motion.names, prior.names, "state"))


def _in_metres(globe: Any, lat: float, lon: float) -> tuple[float, ...]:
    """Plainly good degrees as x and y. Any others give nothing, and so take the careful path."""
    return globe.metres(lat, lon) if globe.origin and 0 < abs(lat) <= 90 and abs(lon) <= 360 else ()


def _as_time(t: Any, what: str) -> float:
    seconds = logs.as_seconds(t, lambda _: what)[0]
    if seconds.ndim or not np.isfinite(seconds):
        raise CovaryError(
            f"{what}: the time is {t!r}, but must be one number of seconds or a date."
        )
    return float(seconds)
