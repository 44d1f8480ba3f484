"""Named sensors with timestamps, fused online or from a log."""

import copy
import math
import struct
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from covary.algebra.belief import Belief
from covary.data import labelled
from covary.data.times import parse_times
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.errors import CovaryError
from covary.kernels.tracker.memory import IMPOSSIBLE, SOUND, STOP, VALUES
from covary.names import as_names, is_unnamed, locate, unknown
from covary.tracking import logs
from covary.tracking.engine import Setup, impossible
from covary.tracking.gps import Gps, LatLon
from covary.tracking.logs import LARGEST
from covary.tracking.model import TrackerModel
from covary.tracking.motion import Dynamics
from covary.tracking.online import Online
from covary.tracking.report import Report, report_on
from covary.tracking.run import Run, anchored
from covary.tracking.sensors import Input, Sensor
from covary.tracking.track import VERDICTS, Track

NUMBERS = (float, int, np.float64, np.int64)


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
        model = TrackerModel(motion, sensors)
        held = model.start(_held_prior(motion, prior))
        self._begin(Setup(model, sensors, held, first, bool(gate), compiled), float(window))
        if compiled:
            self._online.run(self._event[:0])

    def _begin(self, setup: Setup, window: float) -> None:
        self._setup, self._online = setup, Online(setup, window)
        self._sensors = dict(setup.sensors)  # with the origin that a first fix has set
        self._late: Counter[str] = Counter()
        self._event: Any = self._online.engine.blank(0.0, STOP)
        self._layouts = {  # of each sensor: its index, its event's format, and whether it converts
            name: (i, f"{VALUES + len(s.names)}d", type(s).convert is not Sensor.convert)
            for i, (name, s) in enumerate(self._sensors.items())
        }

    @property
    def window(self) -> float:
        """How many seconds late a reading may be."""
        return self._online.window

    @property
    def names(self) -> tuple[str, ...]:
        """The states."""
        return self._setup.model.names

    @property
    def report(self) -> Report:
        """How each sensor has fared in ``update`` so far."""
        return report_on(self._online.engine, self._late)

    def __repr__(self) -> str:
        return f"Tracker of {self._setup.model.motion}\n{self.report!r}"

    def update(self, t: Any, sensor: str, values: Any, sd: float | None = None) -> str:
        """Take the reading that ``sensor`` made at time ``t``, in seconds or as a date.

        ``values`` are in the sensor's order or by name, with NaN for what was not read. ``sd`` is
        the noise of this reading alone. Returns "used", "rejected" (a spike), "repeated", "empty"
        or "late" (older than the window). A reading that raises leaves the tracker as it was.

        >>> from covary.tracking import RandomWalk, Sensor
        >>> tank = Tracker(RandomWalk("level", noise=1), gauge=Sensor("level", sd=1))
        >>> tank.update(0, "gauge", 5), tank.update(0, "gauge", 5)
        ('used', 'repeated')
        """
        event, sensors = self._event, self._sensors
        try:  # the usual case, in which packing checks the types and the count
            index, layout, converts = self._layouts[sensor]
            plain = values.tolist() if type(values) is np.ndarray else values
            plain = (plain,) if isinstance(plain, float) else plain
            usual = type(plain) in (list, tuple) and type(t) in NUMBERS
            usual = usual and abs(t + sum(plain)) < LARGEST and (sd is None or 0 <= sd < LARGEST)
            if usual and converts:
                plain = _in_metres(sensors[sensor], *plain)
            stated = math.nan if sd is None else sd
            struct.pack_into(layout, event, 0, t, index, stated, math.nan, 0, SOUND, -1, *plain)
        except (KeyError, TypeError, ValueError, OverflowError, struct.error):
            usual = False
        if not usual:
            t, index, sensors = self._pack(t, sensor, values, sd)

        if (verdict := self._online.take(t, index, event)) is None:
            self._late[sensor] += 1
            return "late"
        if verdict == IMPOSSIBLE:
            raise impossible(f"Sensor {sensor!r} at t={t:.15g}")
        self._sensors = sensors
        return VERDICTS[verdict]

    def estimate(self, t: Any = None) -> Gaussian:
        """The state at time ``t`` given the readings up to then: by default, at the latest reading.

        ``t`` may be in the future, or in the past as far as the window reaches.

        >>> from covary.tracking import RandomWalk, Sensor
        >>> tank = Tracker(RandomWalk("level", noise=1), gauge=Sensor("level", sd=1))
        >>> _ = tank.update(0, "gauge", 5)
        >>> print(tank.estimate(3).mean.round(6), tank.estimate(3).sd.round(6))
        [5.] [2.]
        """
        belief = self._online.belief(None if t is None else _as_time(t, "t"))
        return from_belief(belief, self.names)

    def filter(self, log: Mapping[str, Any]) -> Track:
        """The state at each time of a log, given the readings up to then.

        ``log`` has a table for each sensor: a frame, a dict of arrays or a path, with ``t``, the
        sensor's columns and perhaps ``sd``. The run starts afresh and leaves ``update`` alone.

        >>> from covary.tracking import RandomWalk, Sensor
        >>> tank = Tracker(RandomWalk("level", noise=1), gauge=Sensor("level", sd=1))
        >>> log = {"gauge": {"t": [0, 1], "level": [5, 8]}}
        >>> print(tank.filter(log).states["level"].mean.round(3))
        [5. 7.]
        """
        return Run(self._setup, log).track(smoothing=False)

    def smooth(self, log: Mapping[str, Any]) -> Track:
        """The state at each time of a log, given all of its readings.

        >>> from covary.tracking import RandomWalk, Sensor
        >>> tank = Tracker(RandomWalk("level", noise=1), gauge=Sensor("level", sd=1))
        >>> log = {"gauge": {"t": [0, 1], "level": [5, 8]}}
        >>> print(tank.smooth(log).states["level"].mean.round(3))
        [6. 7.]
        """
        return Run(self._setup, log).track(smoothing=True)

    def learn(self, log: Mapping[str, Any]) -> Self:
        """A fresh tracker that starts from the noise levels and any mounting that a log shows.

        >>> from covary.tracking import RandomWalk, Sensor
        >>> tank = Tracker(RandomWalk("level", noise=0.01), gauge=Sensor("level"), compiled=False)
        >>> levels = np.random.default_rng(0).normal(5, 3, 80)
        >>> learned = tank.learn({"gauge": {"t": range(80), "level": levels}})
        >>> _ = learned.update(0, "gauge", 5)
        >>> print(learned.estimate().sd.round())
        [3.]
        """
        taught = copy.copy(self)
        taught._begin(Run(self._setup, log).taught(), self.window)
        return taught

    def _pack(
        self, t: Any, name: str, values: Any, sd: Any
    ) -> tuple[float, int, dict[str, Sensor]]:
        """Check a reading of any form, and write its event."""
        if not isinstance(name, str) or name not in self._sensors:
            raise unknown(name, list(self._sensors), "sensor")
        t, sensor = _as_time(t, f"Sensor {name!r}"), self._sensors[name]
        place = f"Sensor {name!r} at t={t:.15g}"
        accuracy = math.nan
        if isinstance(sensor, Gps) and isinstance(values, Mapping):
            accuracy = float(logs.accuracy_of(values))
            values = {k: v for k, v in values.items() if k not in logs.QUALITY}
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
        index, layout, _ = self._layouts[name]
        (converted,) = sensors[name].convert(log.values, log.where)
        struct.pack_into(
            layout, self._event, 0, t, index, spread[0], accuracy, 0, SOUND, -1, *converted
        )
        return t, index, sensors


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
    belief = belief_of(prior)
    host = Belief(np.asarray(belief.mean, float), np.asarray(belief.factor, float), belief.flat)
    return motion.start(host, locate(motion.names, prior.names, "state"))


def _in_metres(sensor: Sensor, *values: float) -> tuple[float, ...]:
    """Plainly good degrees as x and y. Any other reading gives nothing, and is then checked."""
    if not (isinstance(sensor, LatLon) and sensor.origin):
        return ()
    lat, lon = values
    return sensor.metres(lat, lon) if 0 < abs(lat) <= 90 and abs(lon) <= 360 else ()


def _as_time(t: Any, what: str) -> float:
    seconds = parse_times(t, lambda _: what)[0]
    if seconds.ndim or not np.isfinite(seconds):
        raise CovaryError(
            f"{what}: the time is {t!r}, but must be one number of seconds or a date."
        )
    return float(seconds)
