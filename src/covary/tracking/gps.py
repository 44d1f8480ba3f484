"""A satellite receiver: its fixes, whose error persists, and its speed and course."""

import cmath
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from covary.errors import CovaryError
from covary.kernels.tracker.memory import FIX, RECEIVER, VELOCITY
from covary.tracking.levels import Learned, Levels, Noise, noises
from covary.tracking.model import Fields, PlaneError, State, TrackerModel
from covary.tracking.sensors import Sensor, Where, two_numbers

LEVEL = 3.0  # metres on each axis: a consumer's receiver that says nothing of its accuracy
PER_HDOP = 3.0  # metres: the usual error of a range to one satellite
PERSISTENCE = 50.0  # seconds over which reflections and the atmosphere change
WHITE = Learned(0.5, least=0.05)  # the scatter from fix to fix, as a share of the level
# In seconds. Loggers stamp a fix when it arrives, up to some tenths later, and clocks drift apart.
LATENCY = State(sd=0.15, noise=0.001)
DOPPLER = Learned(0.3, least=0.1, within=2)  # m/s from fix to fix, as in town and in the open
# In m/s, along and across the course. A receiver has used its velocity in its fixes, so this keeps
# the velocity from seeming to show their persistent error.
DOPPLER_ERROR = State(sd=0.5, time=20)
# An IMU or wheels can show how large that error is: ten times more for a phone than for a u-blox.
SHOWN_DOPPLER_ERROR = State(sd=0.4, noise=Learned(0.3, least=0.03, within=2), time=3)
DOPPLER_LATENCY = State(sd=1)  # seconds: phones smooth the velocity, which delays it further


class Gps(Sensor):
    """Fixes of x and y in metres, whose error is partly white and partly persistent.

    ``sd`` is the whole error on each axis. Left out, the persistent error is each fix's
    ``accuracy``, or else 3 m times its ``hdop``, or else 3 m. The white part is learned. Beside a
    sensor of another kind, the ``latency`` of the fixes is a state too, unless that is None.

    >>> Gps(sd=2)
    Gps(x, y)
    """

    def __init__(self, *, sd: Levels = None, latency: State | None = LATENCY) -> None:
        super().__init__("x", "y")
        self.levels, self.latency = noises(sd, self.names, [None, None], "sd"), latency
        white = WHITE
        if isinstance(guessed := self.levels[0].level, Learned):
            white = Learned(1, guessed.least / guessed.guess, guessed.within)
        self.noises = [Noise(self.names, white)] * 2

    def channels(self, model: TrackerModel) -> Sequence[Fields]:
        fields = {"kind": FIX, "level": 0} | _lag(model, self.latency)
        first = model.add({"kind": RECEIVER, "rate": 1 / PERSISTENCE}, 0, [1, 1], ())
        channels = []
        for axis, state in enumerate(model.position().values()):
            level = self.levels[axis].level
            usual = LEVEL if level is None else getattr(level, "guess", level)
            own = {"state": state, "bias": first + axis, "usual": usual}
            channels.append(fields | own | {"stated": level is not None})
        return channels


class SpeedCourse(Sensor):
    """A receiver's ``speed`` in m/s, and its ``course`` in degrees clockwise from north.

    The course may be NaN. North is along y, unless x points ``rotation`` radians anticlockwise
    from east. ``sd`` is in m/s.

    >>> SpeedCourse().convert(np.array([[5.0, 90.0]]), str)
    array([[5., 0.]])
    """

    def __init__(self, *, sd: Levels = None, rotation: float = 0) -> None:
        super().__init__("speed", "course")
        self.names, self.rotation = ("ground_speed", "direction"), rotation
        self.noises = [Noise(self.names, noises(sd, ["speed"], [DOPPLER], "sd")[0].level)] * 2

    def channels(self, model: TrackerModel) -> Sequence[Fields]:
        if (velocity := model.motion.velocity()) is None:
            raise CovaryError(
                f"{self} needs a motion with a velocity in x and y, unlike {model.motion}."
            )
        lag = _lag(model, None if model.motion.order else DOPPLER_LATENCY)
        error = SHOWN_DOPPLER_ERROR if lag else DOPPLER_ERROR
        biases = [model.add_state("doppler_error", error) for _ in self.names]
        return [{"kind": VELOCITY, "bias": bias} | velocity | lag for bias in biases]

    def convert(self, values: np.ndarray, where: Where) -> np.ndarray:
        speed, course = np.where(values[:, :1] >= 0, values, np.nan).T  # loggers write -1 for none
        course = np.where(course == -1, np.nan, course)
        return np.column_stack([speed, math.pi / 2 - np.radians(course) - self.rotation])


def _lag(model: TrackerModel, latency: State | None) -> Fields:
    """Add a latency, if the motion has a velocity and some other kind of sensor keeps the time."""
    velocity, others = model.motion.velocity(), model.sensors.values()
    timed = any(not (s.function or isinstance(s, Gps | SpeedCourse)) for s in others)
    if latency is None or velocity is None or not timed:
        return {}
    return velocity | {"lag": model.add_state("latency", latency)}


class LatLon(Gps):
    """A ``Gps`` that gives latitude and longitude in degrees (WGS 84). ``sd`` is in metres.

    x and y lie in the plane that touches the earth at ``origin``, or else at the first fix. That
    place has the x and y of ``offset``, and x points ``rotation`` radians anticlockwise from east.
    A reading of exactly (0, 0) is taken to mean no fix.

    >>> LatLon(origin=(48.1, 11.5)).convert(np.array([[48.101, 11.5]]), str).round(1) + 0
    array([[  0. , 111.2]])
    """

    def __init__(
        self,
        *,
        sd: Levels = None,
        origin: Sequence[float] | None = None,
        offset: Sequence[float] = (0, 0),
        rotation: float = 0,
        latency: State | None = LATENCY,
    ) -> None:
        super().__init__(sd=sd, latency=latency)
        self.columns, self.rotation = ("lat", "lon"), float(rotation)
        self.offset = complex(*two_numbers(offset, "offset"))
        self.origin = None if origin is None else two_numbers(origin, "origin")
        if self.origin:
            check_degrees(np.array([self.origin]), lambda _: "The origin")
        self.error: PlaneError | None = None  # if the plane was matched to a map

    def channels(self, model: TrackerModel) -> Sequence[Fields]:
        model.plane_error = model.plane_error or self.error
        return super().channels(model)

    def convert(self, values: np.ndarray, where: Where) -> np.ndarray:
        check_degrees(values, where)
        fixed, places = is_fix(values), np.full(values.shape, np.nan)
        if fixed.any():
            places[fixed] = np.transpose(self.metres(*values[fixed].T))
        return places

    def metres(self, lat: Any, lon: Any) -> tuple[Any, Any]:
        """The x and y of valid degrees."""
        from pymap3d import geodetic2enu

        east, north, _ = geodetic2enu(lat, lon, 0, *(self.origin or ()), 0)
        flat = (east + 1j * north) * cmath.exp(-1j * self.rotation) + self.offset
        return flat.real, flat.imag

    def degrees(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latitudes and longitudes of points in the plane."""
        from pymap3d import enu2geodetic

        flat, up = (x + 1j * y - self.offset) * np.exp(1j * self.rotation), np.zeros(np.shape(x))
        with np.errstate(invalid="ignore"):
            for _ in range(3):  # the ground falls away below the plane
                lat, lon, height = enu2geodetic(flat.real, flat.imag, up, *(self.origin or ()), 0)
                up = up - height
        return lat, lon


def is_fix(degrees: np.ndarray) -> np.ndarray:
    """Which rows of latitude and longitude hold a position."""
    return np.asarray(~np.isnan(degrees).any(axis=1) & degrees.any(axis=1))


def check_degrees(values: np.ndarray, where: Where) -> None:
    if (beyond := abs(values) > (90, 360)).any():
        row, column = np.argwhere(beyond)[0]
        raise CovaryError(
            f"{where(row)}: the {('latitude', 'longitude')[column]} is {values[row, column]:.10g}, "
            f"beyond ±{(90, 360)[column]}. Give degrees, with the latitude first."
        )
