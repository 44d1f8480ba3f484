"""One pass of a tracker over a whole log."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from covary.data import frames
from covary.distributions.gaussian import from_belief
from covary.errors import CovaryError
from covary.kernels.tracker.memory import SENSOR, TIME, VALUES, VERDICT
from covary.names import locate
from covary.tracking import logs
from covary.tracking.engine import Engine, Setup
from covary.tracking.hindsight import reject_false_starts
from covary.tracking.offline import OfflinePass
from covary.tracking.report import report_on
from covary.tracking.sensors import LatLon, Sensor, is_fix
from covary.tracking.track import SensorReadings, Track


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
        self.setup = setup._replace(sensors=anchored(setup.sensors, read))
        self.logs = {
            index: read[name]._replace(values=sensor.convert(read[name].values, read[name].where))
            for index, (name, sensor) in enumerate(self.setup.sensors.items())
            if name in read
        }
        self.like = _library(log.values())

    def __getstate__(self) -> dict[str, Any]:
        """A track keeps its run, but has no more need of the open files that name its rows."""
        return vars(self) | {"logs": {i: log._replace(where=str) for i, log in self.logs.items()}}

    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        """The variances at the end of the log, and the doubt about the learned ones."""
        sweep = self._sweep(False, ())
        sweep.run()
        if reject_false_starts(sweep):
            sweep = replace(sweep, engine=Engine(self.setup))
            sweep.run()
        return sweep.engine.memory.noises["variance"].copy(), sweep.engine.memory.doubt.copy()

    def track(self, smoothing: bool, stops: Any = ()) -> Track:
        sweep, sensors = self._sweep(smoothing, stops), list(self.setup.sensors.items())
        events, belief = sweep.events, sweep.estimate(smoothing)
        if smoothing and reject_false_starts(sweep):
            del belief  # to make room
            sweep = replace(sweep, engine=Engine(self.setup, smoothing))
            belief = sweep.estimate(smoothing)
        readings = {}
        for index in self.logs:
            (name, sensor), own = sensors[index], events[events[:, SENSOR] == index]
            values = own[:, VALUES : VALUES + len(sensor.names)]
            codes = own[:, VERDICT].astype("i1")
            readings[name] = SensorReadings(sensor.names, own[:, TIME], values, codes)
        report = report_on(sweep.engine, {})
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
            partial(self.track, smoothing),
        )

    def _sweep(self, smoothing: bool, stops: Any) -> OfflinePass:
        engine = Engine(self.setup, smoothing)
        events, rows = logs.merge(self.logs, engine.ticks(stops))

        def refusal(event: int) -> CovaryError:
            return impossible(self.logs[int(events[event, SENSOR])].where(rows[event]))

        return OfflinePass(engine, self.setup.loops(len(events)), events, refusal)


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


def impossible(place: str) -> CovaryError:
    return CovaryError(
        f"{place}: the reading is impossible, because it has no noise and contradicts what is "
        "known exactly. Correct it, or give the sensor or the motion some noise."
    )
