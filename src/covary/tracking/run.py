"""One pass of a tracker over a whole log."""

import copy
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from covary.data import frames
from covary.distributions.gaussian import from_belief
from covary.errors import CovaryError
from covary.kernels.tracker.memory import ACCURACY, SD, SENSOR, STOP, TICK, TIME, VALUES, VERDICT
from covary.names import locate
from covary.tracking import logs
from covary.tracking.engine import Engine, Setup, impossible
from covary.tracking.gps import LatLon, is_fix
from covary.tracking.imu import WINDOW, RawImu
from covary.tracking.offline import OfflinePass
from covary.tracking.paths import velocities
from covary.tracking.report import report_on
from covary.tracking.sensors import Sensor
from covary.tracking.track import Knots, SensorReadings, Track

TOWN_SPEED = 10.0  # m/s, taken for a vehicle whose speed nothing reads


class Run:
    """A log that has been read and checked."""

    def __init__(self, setup: Setup, log: Mapping[str, Any]) -> None:
        if not isinstance(log, Mapping):
            first = next(iter(setup.sensors))
            raise CovaryError(f"A log maps each sensor's name to its table: {{{first!r}: table}}.")
        locate(list(setup.sensors), [str(name) for name in log], "sensor")
        read = {
            name: logs.read_log(name, s, log[name])
            for name, s in setup.sensors.items()
            if name in log
        }
        if all(np.isnan(each.values).all() for each in read.values()):
            raise CovaryError("The log holds no readings.")
        logs.check_overlap(read)
        for each in read.values():
            if (early := each.times < setup.start).any():
                raise CovaryError(
                    f"{each.where(int(early.argmax()))} is before the tracker's start."
                )
        sensors = anchored(setup.sensors, read)
        # A raw IMU comes last, because its mounting is found from the others.
        for name in sorted(read, key=lambda name: isinstance(sensors[name], RawImu)):
            if isinstance(imu := sensors[name], RawImu) and imu.axes is None:
                sensors[name] = imu.mounted(*read[name][:2], _speeds(sensors, read))
            converted = sensors[name].convert(read[name].values, read[name].where)
            read[name] = read[name]._replace(values=converted)
        self.setup = setup._replace(sensors=sensors)
        self.logs = {index: read[name] for index, name in enumerate(sensors) if name in read}
        self.like = _library(log.values())

    def __getstate__(self) -> dict[str, Any]:
        """A track keeps its run, but has no more need of the open files that name its rows."""
        return vars(self) | {"logs": {i: log._replace(where=str) for i, log in self.logs.items()}}

    def taught(self) -> Setup:
        """The setup with the variances at the end of the log, and the doubt about them."""
        (offline := self._begin(False, ())).run()
        memory = offline.engine.memory
        return self.setup._replace(
            learned=([noise.variance for noise in memory.noises], memory.log_variance_cov.copy())
        )

    def track(self, smoothing: bool, stops: Any = ()) -> Track:
        offline, sensors = self._begin(smoothing, stops), list(self.setup.sensors.items())
        times, belief = offline.smooth() if smoothing else offline.filter()
        events, model = offline.events, self.setup.model
        readings = {}
        for index in self.logs:
            (name, sensor), own = sensors[index], events[events[:, SENSOR] == index]
            values = own[:, VALUES : VALUES + len(sensor.names)]
            codes = own[:, VERDICT].astype("i1")
            readings[name] = SensorReadings(sensor.names, own[:, TIME], values, codes)
            # With hindsight, these are not the verdicts that the filter counted.
            record = offline.engine.memory.sensors[index]
            record.used, record.rejected, record.repeated = np.bincount(codes, minlength=3)[:3]
        report = report_on(offline.engine, {})
        notes = dict.fromkeys(note for log in self.logs.values() for note in log.notes)
        return Track(
            events[np.diff(events[:, TIME], append=np.inf) > 0, TIME],
            smoothing,
            readings,
            report,
            (*notes, *report.notes),
            Knots(times, from_belief(belief, model.names), model.motion.angles),
            any(log.dated for log in self.logs.values()),
            next((s for _, s in sensors if isinstance(s, LatLon) and s.origin), None),
            self.like,
            partial(self.track, smoothing),
        )

    def _begin(self, smoothing: bool, stops: Any) -> OfflinePass:
        """The logs as events, by time and then by sensor. A stop ends them."""
        engine = Engine(self.setup, smoothing)
        parts = {index: log.times for index, log in self.logs.items()}
        parts[TICK] = np.asarray(stops, float)
        parts[STOP] = np.array([max(times.max(initial=-np.inf) for times in parts.values())])
        counts, times = list(map(len, parts.values())), np.concatenate(list(parts.values()))
        order, firsts = np.argsort(times, kind="stable"), np.cumsum([0, *counts])
        events = engine.blank(times[order], np.repeat(list(parts), counts)[order])
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        for log, rows in zip(self.logs.values(), np.split(places, firsts[1:]), strict=False):
            events[rows, VALUES : VALUES + log.values.shape[1]] = log.values
            for column, figures in {SD: log.sd, ACCURACY: log.accuracy}.items():
                if figures is not None:
                    events[rows, column] = figures

        def refusal(event: int) -> CovaryError:
            index = int(events[event, SENSOR])
            row = order[event] - firsts[list(parts).index(index)]
            return impossible(self.logs[index].where(row))

        return OfflinePass(engine, events, refusal)


def _speeds(sensors: Mapping[str, Sensor], read: Mapping[str, logs.Log]) -> np.ndarray:
    """Rows of time and speed, from the sensor of speed or position that has the most."""
    found = []
    for name, log in read.items():
        if sensors[name].names[0] in ("speed", "ground_speed"):
            found.append((log.times, log.values[:, 0]))
        elif sensors[name].names in (("x", "y"), ("frame_x", "frame_y")):
            times, velocity = velocities(log, WINDOW)
            found.append((times, abs(velocity)))
    for times, speed in sorted(found, key=lambda series: -len(series[0])):
        rows = np.column_stack([times, speed])[~np.isnan(speed)]
        if len(rows) > 2:
            return np.asarray(rows[np.argsort(rows[:, 0])])
    times = np.sort(np.concatenate([log.times for log in read.values()]))
    return np.column_stack([times, np.full(len(times), TOWN_SPEED)])


def anchored(sensors: Mapping[str, Sensor], read: Mapping[str, logs.Log]) -> dict[str, Sensor]:
    """The sensors, with one origin for those that have none: another's, or the first fix."""
    globes = {name: sensor for name, sensor in sensors.items() if isinstance(sensor, LatLon)}
    placed, origin = dict(sensors), next((s.origin for s in globes.values() if s.origin), None)
    firsts = []
    for name in (name for name in globes if name in read and origin is None):
        if len(rows := np.flatnonzero(is_fix(read[name].values))):
            row = rows[read[name].times[rows].argmin()]
            firsts.append((read[name].times[row], tuple(read[name].values[row].tolist())))
    origin = min(firsts, key=lambda first: first[0])[1] if firsts else origin
    for name, sensor in globes.items():
        if sensor.origin is None:
            placed[name] = sensor = copy.copy(sensor)
            sensor.origin = origin
    return placed


def _library(tables: Iterable[Any]) -> Any:
    """That of the first frame, if there is one."""
    for table in filter(frames.is_frame, tables):
        import narwhals as nw

        return nw.from_native(table).implementation
    return None
