"""Fusion over time: a car is tracked while its sensors are switched off and on."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.distributions.gaussian import Gaussian
from covary.explorer import scene
from covary.explorer.code import IMPORT, keywords, literal
from covary.explorer.events import Event
from covary.explorer.scene import Frame, Part, figure
from covary.explorer.views import View
from covary.plot import geometry
from covary.tracking import simulate

if TYPE_CHECKING:
    from covary.tracking.tracker import Tracker

SENSORS = {"gps": ("GPS", "orange"), "imu": ("IMU", "green"), "lidar": ("Lidar", "pink")}
_SD = {"gps": 3, "lidar": 0.6}
_SIMULATION: dict[str, Any] = {
    "seconds": 120,
    "rng": 11,
    "imu_rate": 10,
    "gps_sd": _SD["gps"],
    "lidar_sd": _SD["lidar"],
    "lidar_period": 0.5,
    "start_speed": 6,
}
_NEAREST = 22  # metres from the car to the edge of the picture, unless the estimate is further
_CAR = np.array([2.3, 1.7 + 0.9j, -2.1 + 0.9j, -2.1 - 0.9j, 1.7 - 0.9j, 2.3])
_REMEMBERED = 150  # steps of the trail

Gaps = tuple[tuple[float, float], ...]  # a sensor is off after each start, up to its stop


@cache
def _drive() -> simulate.Drive:
    return simulate.simulate_drive(**_SIMULATION)


@dataclass(frozen=True, eq=False)
class DriveView:
    toy: View  # to go back to
    tracker: "Tracker"  # never updated in place
    gaps: Mapping[str, Gaps]
    step: int = -1
    playing: bool = True
    trail: tuple[Gaussian, ...] = ()  # the latest estimates
    reach: float = _NEAREST

    @classmethod
    def begin(cls, toy: View) -> "DriveView":
        from covary.tracking import Imu, Sensor, Vehicle
        from covary.tracking.tracker import Tracker

        gps, lidar = (Sensor("x", "y", sd=sd) for sd in _SD.values())
        # A few readings a frame do not repay a wait for the compiler.
        tracker = Tracker(Vehicle(), window=0, compiled=False, gps=gps, imu=Imu(), lidar=lidar)
        return cls(toy, tracker, dict.fromkeys(SENSORS, ()))._advanced()

    @property
    def time(self) -> float:
        return float(_drive().truth["t"][self.step])

    @property
    def finished(self) -> bool:
        return self.step == len(_drive().truth["t"]) - 1

    def after(self, event: Event) -> View:
        if event.id == "tick":
            return self._advanced() if self.playing else self
        if event.id == "play":
            return (
                self.begin(self.toy) if self.finished else replace(self, playing=not self.playing)
            )
        if event.id == "back":
            return self.toy
        if event.id not in SENSORS:
            raise event.unknown()
        gaps = self.gaps[event.id]
        if self._is_on(event.id) and not event.value:
            gaps = (*gaps, (self.time, _SIMULATION["seconds"] + 1))
        elif event.value and not self._is_on(event.id):
            gaps = (*gaps[:-1], (gaps[-1][0], self.time))
        return replace(self, gaps={**self.gaps, event.id: gaps})

    def scene(self) -> Part:
        estimate, truth = self.trail[-1], self._truth()
        frame = Frame(truth[:, None] + self.reach * np.array([-1, 1]))
        rows = [
            [name, figure(mean, sd), figure(sd)]
            for name, mean, sd in zip(estimate.names, estimate.mean, estimate.sd, strict=True)
        ]
        truths = [[name, f"{value:z.2f}"] for name, value in zip("xy", truth, strict=True)]
        return {
            "hint": "Switch sensors off and on, and watch the 95% ellipse.",
            "actions": [
                scene.field("button", "play", "Pause" if self.playing else "Play"),
                scene.field("button", "back", "Back"),
            ],
            "playing": self.playing,
            "chart": {"axes": frame.axes(["x, m", "y, m"]), "marks": self._marks(frame)},
            "controls": [
                scene.group(title, role, [], scene.field("switch", id, title, self._is_on(id)))
                for id, (title, role) in SENSORS.items()
            ],
            "numbers": [
                scene.table(f"Estimate at {self.time:.1f} s", "blue", rows, ["", "mean", "sd"]),
                scene.table("Where the car is", "", truths),
            ],
            "code": self._code(),
        }

    def _is_on(self, sensor: str) -> bool:
        return not self.gaps[sensor] or self.gaps[sensor][-1][1] <= self.time

    def _truth(self) -> np.ndarray:
        return np.array([_drive().truth[axis][self.step] for axis in "xy"])

    def _heard(self, sensor: str, since: float) -> np.ndarray:
        """The rows of a sensor's log that reached the tracker, from that time to now."""
        t, *values = _drive().log[sensor].values()
        heard = (since <= t) & (t <= self.time)
        for start, stop in self.gaps[sensor]:
            heard &= (t <= start) | (stop < t)
        return np.column_stack([column[heard] for column in values])

    def _advanced(self) -> "DriveView":
        view = replace(self, step=self.step + 1, tracker=deepcopy(self.tracker))
        for sensor in SENSORS:
            for values in view._heard(sensor, view.time):
                view.tracker.update(view.time, sensor, values)
        estimate = view.tracker.estimate(view.time)[["x", "y", "speed"]]
        ends = geometry.extent(estimate[["x", "y"]], reach=3) - view._truth()[:, None]
        reach = self.reach + (max(abs(ends).max(), _NEAREST) - self.reach) / 6
        trail = (*self.trail[-_REMEMBERED:], estimate)
        return replace(view, trail=trail, reach=reach, playing=not view.finished)

    def _marks(self, frame: Frame) -> list[Part]:
        truth, position = _drive().truth, self.trail[-1][["x", "y"]]
        car = _CAR * np.exp(1j * truth["heading"][self.step])
        since = self.time - _REMEMBERED / _SIMULATION["imu_rate"]
        return [
            frame.mark("line", "road", np.column_stack([truth["x"], truth["y"]])[::3]),
            frame.mark("area", "car", self._truth() + np.column_stack([car.real, car.imag])),
            frame.mark("line", "blue", np.array([each.mean[:2] for each in self.trail])),
            *(frame.mark("dots", f"{SENSORS[id][1]} large", self._heard(id, since)) for id in _SD),
            frame.mark("area", "blue strong", geometry.outline(position.ellipse())),
        ]

    def _code(self) -> list[str]:
        gps, lidar = (f'Sensor("x", "y", sd={sd})' for sd in _SD.values())
        off = {sensor: list(gaps) for sensor, gaps in self.gaps.items()}
        settings = list(_SIMULATION.items())
        return [
            IMPORT,
            "from covary.tracking import Imu, Sensor, Vehicle, simulate_drive",
            f"drive = simulate_drive({keywords(dict(settings[:4]))},",
            f"                       {keywords(dict(settings[4:]))})",
            f"gps, lidar = {gps}, {lidar}",
            "tracker = cv.Tracker(Vehicle(), gps=gps, imu=Imu(), lidar=lidar, compiled=False)",
            f"now, off = {literal(self.time)}, {literal(off)}",
            "rows = [(t, id, y) for id in off for t, *y in zip(*drive.log[id].values())]",
            "for t, id, y in sorted(rows):",
            "    if t <= now and not any(start < t <= stop for start, stop in off[id]):",
            "        tracker.update(t, id, y)",
            'tracker.estimate(now)[["x", "y", "speed"]].summary()',
            f'drive.truth["x"][{self.step}], drive.truth["y"][{self.step}]',
        ]
