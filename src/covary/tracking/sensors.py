"""What each sensor reads."""

import cmath
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covary.errors import CovaryError
from covary.kernels.tracker.memory import BEARING, INPUT, LINEARIZED, RANGE
from covary.names import as_names, locate
from covary.tracking.levels import Learned, Levels, noises
from covary.tracking.motion import Dynamics

# A receiver smooths its fixes, so they scatter far less than they err. Hence the floor.
GPS = Learned(3.0, least=0.5)
Where = Callable[[int], str]  # names the place of a row, for a message


class Sensor:
    """Reads the named states or, with ``function(state)``, quantities of those names.

    ``sd`` is one level, or a list or mapping with one for each name. Left out, it is learned.
    The function takes a point as ``Motion``'s does, and returns its values in order or as a
    mapping. ``angles`` names those that wrap.

    >>> Sensor("x", "y", sd=0.3)
    Sensor(x, y)
    >>> Sensor("range", function=lambda state: np.hypot(state.x - 10, state.y))
    Sensor(range)
    """

    def __init__(
        self,
        *names: str,
        sd: Levels = None,
        function: Callable[..., Any] | None = None,
        angles: Sequence[str] = (),
    ) -> None:
        if not (names and all(isinstance(n, str) and n not in ("t", "sd") for n in names)):
            raise CovaryError(
                f"Name what the sensor reads, as in Sensor('x', 'y'), and not {names!r}. "
                "'t' and 'sd' are kept for the columns of a log."
            )
        self.columns: tuple[Any, ...] = as_names(names, "the sensor")  # in a reading or a log
        self.names: tuple[Any, ...] = self.columns  # once converted
        self.function, self.angles = function, locate(names, angles, "reading")
        self.noises = noises(sd, names, [Learned()] * len(names), "sd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self.columns)})"

    def channels(self, motion: Dynamics) -> list[dict[str, Any]]:
        """How the kernel reads each value."""
        if self.function:
            return [{"kind": LINEARIZED}] * len(self.names)
        return [motion.channel(name) for name in self.names]

    def convert(self, values: np.ndarray, where: Where) -> np.ndarray:
        """Rows of readings in the terms of ``names``."""
        return values


class Input(Sensor):
    """Rates that drive the motion. Each holds until the next, and is zero before the first.

    >>> Input("speed", "turn_rate")
    Input(speed, turn_rate)
    """

    def __init__(self, *names: str) -> None:
        super().__init__(*names)

    def channels(self, motion: Dynamics) -> list[dict[str, Any]]:
        return [{"kind": INPUT, "most": np.inf}] * len(self.names)


class RangeBearing(Sensor):
    """The distance and the direction of x, y from a station ``at`` a fixed place.

    The bearing is in radians, anticlockwise from the x axis. Either value may be NaN.

    >>> RangeBearing(at=(100, 0), sd=[0.3, 0.03])
    RangeBearing(range, bearing)
    """

    def __init__(self, *, at: Sequence[float] = (0, 0), sd: Levels = None) -> None:
        super().__init__("range", "bearing")
        self.noises = noises(sd, self.names, [Learned(), Learned(0.03)], "sd")
        self.at = _two_numbers(at, "at")

    def channels(self, motion: Dynamics) -> list[dict[str, Any]]:
        x, y = (motion.channel(name)["state"] for name in ("x", "y"))
        station = {"state": x, "partner": y, "x": self.at[0], "y": self.at[1]}
        return [{"kind": RANGE, **station}, {"kind": BEARING, **station}]


class LatLon(Sensor):
    """Latitude and longitude in degrees (WGS 84), read as x and y in metres. ``sd`` is in metres.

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
    ) -> None:
        super().__init__("lat", "lon")
        self.names, self.rotation = ("x", "y"), float(rotation)
        self.offset = complex(*_two_numbers(offset, "offset"))
        self.noises = noises(sd, self.names, [GPS, GPS], "sd")
        self.origin = None if origin is None else _two_numbers(origin, "origin")
        if self.origin:
            check_degrees(np.array([self.origin]), lambda _: "The origin")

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


def _two_numbers(pair: Any, what: str) -> tuple[float, float]:
    try:
        first, second = map(float, pair)
    except (TypeError, ValueError):
        first = second = np.nan
    if not np.isfinite(first + second):
        raise CovaryError(f"{what} is {pair!r}, but must be two finite numbers.")
    return first, second
