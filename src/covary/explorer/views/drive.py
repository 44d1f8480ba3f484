"""Fusion over time: a car is tracked while its sensors are switched off and on."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from covary.distributions.gaussian import Gaussian
from covary.explorer import scene
from covary.explorer.code import IMPORT, keywords, literal, printed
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
    "seconds": 70,
    "rng": 2,
    "imu_rate": 10,
    "gps_sd": _SD["gps"],
    "lidar_sd": _SD["lidar"],
    "lidar_period": 0.5,
    "start_speed": 6,
}
_NEVER = _SIMULATION["seconds"] + 1
_NEAREST = 22  # metres from the car to the edge of the picture, unless the estimate is further
_CAR = np.array([2.3, 1.7 + 0.9j, -2.1 + 0.9j, -2.1 - 0.9j, 1.7 - 0.9j, 2.3])
_REMEMBERED = 150  # steps of the trail
_SETTLING = 20  # steps in which the frame comes to fit the estimate

Gaps = tuple[tuple[float, float], ...]  # a sensor is off after each start, up to its stop


class Stretch(NamedTuple):
    """A part of the road. Each has one sensor that matters most, so that its switch shows."""

    until: float  # seconds
    blocked: tuple[str, ...]  # the sensors that give no reading there
    role: str
    hint: str


_OPEN_ROAD = "Open road: only GPS gives the position. Switch it off, and watch the 95% ellipse."
_STRETCHES = (
    Stretch(30, ("lidar",), "orange", _OPEN_ROAD),
    Stretch(48, ("gps",), "pink", "A tunnel: no GPS, but lidar sees the walls. Switch lidar off."),
    Stretch(56, ("gps", "lidar"), "green", "Under trees: only the IMU is left. Switch it off."),
    Stretch(_SIMULATION["seconds"], ("lidar",), "orange", _OPEN_ROAD),
)
_STARTS = (-1, *(stretch.until for stretch in _STRETCHES[:-1]))


@cache
def _drive() -> simulate.Drive:
    return simulate.simulate_drive(**_SIMULATION)


@dataclass(frozen=True, eq=False)
class DriveView:
    fusion: View  # to go back to
    tracker: "Tracker"  # never updated in place
    gaps: Mapping[str, Gaps]  # from the switches
    step: int = -1
    playing: bool = True
    trail: tuple[Gaussian, ...] = ()  # the latest estimates
    reach: float = _NEAREST

    @classmethod
    def begin(cls, fusion: View, gaps: Mapping[str, Gaps] | None = None) -> "DriveView":
        from covary.tracking import Gps, Imu, Sensor, Vehicle
        from covary.tracking.tracker import Tracker

        gps, lidar = Gps(sd=_SD["gps"]), Sensor("x", "y", sd=_SD["lidar"])
        # A few readings a frame do not repay a wait for the compiler.
        tracker = Tracker(Vehicle(), window=0, compiled=False, gps=gps, imu=Imu(), lidar=lidar)
        return cls(fusion, tracker, gaps or dict.fromkeys(SENSORS, ()))._advanced()

    @property
    def time(self) -> float:
        return float(_drive().truth["t"][self.step])

    @property
    def finished(self) -> bool:
        return self.step == len(_drive().truth["t"]) - 1

    def after(self, event: Event) -> View:
        if event.id == "tick" and self.playing and self.finished:
            still_off = {id: () if self._is_on(id) else ((0, _NEVER),) for id in SENSORS}
            return self.begin(self.fusion, still_off)
        if event.id == "tick":
            return self._advanced() if self.playing else self
        if event.id == "play":
            return replace(self, playing=not self.playing)
        if event.id == "reset":
            return self.begin(self.fusion)
        if event.id == "seek":
            return self._sought(**event.value)
        if event.id == "back":
            return self.fusion
        if event.id not in SENSORS:
            raise event.unknown()
        gaps = self.gaps[event.id]
        if self._is_on(event.id) and not event.value:
            gaps = (*gaps, (self.time, _NEVER))
        elif event.value and not self._is_on(event.id):
            gaps = (*gaps[:-1], (gaps[-1][0], self.time))
        return replace(self, gaps={**self.gaps, event.id: gaps})

    def settings(self) -> list[Event]:
        place = {"step": self.step, "gaps": self.gaps, "playing": self.playing}
        return [*self.fusion.settings(), Event("play"), Event("seek", place)]

    def scene(self) -> Part:
        estimate, truth = self.trail[-1], self._truth()
        frame = Frame(truth[:, None] + self.reach * np.array([-1, 1]))
        rows = [
            [name, figure(mean, sd), figure(sd)]
            for name, mean, sd in zip(estimate.names, estimate.mean, estimate.sd, strict=True)
        ]
        truths = [[name, f"{value:z.2f}"] for name, value in zip("xy", truth, strict=True)]
        return {
            "hint": next(each.hint for each in _STRETCHES if self.time <= each.until),
            "actions": [
                scene.field("button", "back", "Back"),
                scene.field("button", "play", "Pause" if self.playing else "Play"),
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

    def _silences(self, sensor: str) -> list[tuple[float, float]]:
        """When a sensor is blocked by the road, or switched off."""
        road = zip(_STARTS, _STRETCHES, strict=True)
        blocked = [(start, each.until) for start, each in road if sensor in each.blocked]
        return [*blocked, *self.gaps[sensor]]

    def _truth(self) -> np.ndarray:
        return np.array([_drive().truth[axis][self.step] for axis in "xy"])

    def _readings(self, sensor: str, since: float) -> np.ndarray:
        """The rows of a sensor's log that reached the tracker, from that time to now."""
        t, *values = _drive().log[sensor].values()
        arrived = (since <= t) & (t <= self.time)
        for start, stop in self._silences(sensor):
            arrived &= (t <= start) | (stop < t)
        return np.column_stack([column[arrived] for column in values])

    def _advanced(self, steps: int = 1) -> "DriveView":
        view = replace(self, tracker=deepcopy(self.tracker))
        for _ in range(steps):
            view = replace(view, step=view.step + 1)
            for sensor in SENSORS:
                for values in view._readings(sensor, view.time):
                    view.tracker.update(view.time, sensor, values)
        estimate = view.tracker.estimate(view.time)[["x", "y", "speed"]]
        ends = geometry.extent(estimate[["x", "y"]], reach=3) - view._truth()[:, None]
        reach = self.reach + (max(abs(ends).max(), _NEAREST) - self.reach) / 6
        trail = (*self.trail[-_REMEMBERED:], estimate)
        return replace(view, trail=trail, reach=reach)

    def _sought(self, step: int, gaps: Mapping[str, Any], playing: bool) -> "DriveView":
        """The drive as a page saved it."""
        view = self.begin(self.fusion, {id: tuple(map(tuple, gaps[id])) for id in SENSORS})
        if step > _SETTLING:
            view = view._advanced(step - _SETTLING)
            view = replace(view, trail=view.trail[-1:])
        while view.step < step:
            view = view._advanced()
        return replace(view, playing=playing)

    def _marks(self, frame: Frame) -> list[Part]:
        truth, position = _drive().truth, self.trail[-1][["x", "y"]]
        road, t = np.column_stack([truth["x"], truth["y"]]), truth["t"]
        car = _CAR * np.exp(1j * truth["heading"][self.step])
        since = self.time - _REMEMBERED / _SIMULATION["imu_rate"]
        return [
            frame.mark("line", "road", road[::2]),
            *(
                frame.mark("line", f"{each.role} stretch", road[(start <= t) & (t <= each.until)])
                for start, each in zip(_STARTS, _STRETCHES, strict=True)
                if each.role != "orange"
            ),
            frame.mark("area", "car", self._truth() + np.column_stack([car.real, car.imag])),
            frame.mark("line", "blue", np.array([each.mean[:2] for each in self.trail])),
            *(
                frame.mark("dots", f"{SENSORS[id][1]} large", self._readings(id, since))
                for id in _SD
            ),
            frame.mark("area", "blue strong", geometry.outline(position.ellipse())),
        ]

    def _code(self) -> list[str]:
        gps, lidar = f"Gps(sd={_SD['gps']})", f'Sensor("x", "y", sd={_SD["lidar"]})'
        off = {sensor: self._silences(sensor) for sensor in SENSORS}
        settings = list(_SIMULATION.items())
        return [
            IMPORT,
            "from covary.tracking import Gps, Imu, Sensor, Vehicle, simulate_drive",
            f"drive = simulate_drive({keywords(dict(settings[:4]))},",
            f"                       {keywords(dict(settings[4:]))})",
            f"gps, lidar = {gps}, {lidar}",
            "tracker = cv.Tracker(Vehicle(), gps=gps, imu=Imu(), lidar=lidar, compiled=False)",
            f"now = {literal(self.time)}",
            f"off = {literal(off)}",
            "rows = [(t, id, y) for id in off for t, *y in zip(*drive.log[id].values())]",
            "for t, id, y in sorted(rows):",
            "    if t <= now and not any(start < t <= stop for start, stop in off[id]):",
            "        tracker.update(t, id, y)",
            "",  # which ends the loop at Python's prompt
            'print(tracker.estimate(now)[["x", "y", "speed"]].summary())',
            printed("truth", f'drive.truth["x"][{self.step}], drive.truth["y"][{self.step}]'),
        ]
