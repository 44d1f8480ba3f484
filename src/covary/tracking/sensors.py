"""What each sensor reads."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from covary.errors import CovaryError
from covary.kernels.tracker.memory import BEARING, INPUT, RANGE
from covary.names import as_names, locate
from covary.tracking.levels import Learned, Levels, noises
from covary.tracking.model import Fields, State, TrackerModel

Where = Callable[[int], str]  # names the place of a row, for a message


class Sensor:
    """Reads the named states or, with ``function(state)``, quantities of those names.

    ``sd`` is one level, or a list or mapping with one for each name. Left out, it is learned.
    The function takes a point as ``Motion``'s does, and returns its values in order or as a
    mapping. ``angles`` names those that wrap. ``bias`` is a ``State`` that is added to each value,
    and ``states`` are further ones by name, for the function to use.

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
        bias: State | None = None,
        states: Mapping[str, State] | None = None,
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
        self.bias, self.states = bias, states or {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self.columns)})"

    def channels(self, model: TrackerModel) -> Sequence[Fields | None]:
        """How the kernel reads each value, if it can. The sensor may add states to do so."""
        return [model.channel(name) for name in self.names]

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

    def channels(self, model: TrackerModel) -> Sequence[Fields]:
        return [{"kind": INPUT}] * len(self.names)


class RangeBearing(Sensor):
    """The distance and the direction of x, y from a station ``at`` a fixed place.

    The bearing is in radians, anticlockwise from the x axis. Either value may be NaN.

    >>> RangeBearing(at=(100, 0), sd=[0.3, 0.03])
    RangeBearing(range, bearing)
    """

    def __init__(self, *, at: Sequence[float] = (0, 0), sd: Levels = None) -> None:
        super().__init__("range", "bearing")
        self.noises = noises(sd, self.names, [Learned(), Learned(0.03)], "sd")
        self.at = two_numbers(at, "at")

    def channels(self, model: TrackerModel) -> Sequence[Fields]:
        station = model.position() | {"x": self.at[0], "y": self.at[1]}
        return [{"kind": RANGE, **station}, {"kind": BEARING, **station}]


def two_numbers(pair: Any, what: str) -> tuple[float, float]:
    try:
        first, second = map(float, pair)
    except (TypeError, ValueError):
        first = second = np.nan
    if not np.isfinite(first + second):
        raise CovaryError(f"{what} is {pair!r}, but must be two finite numbers.")
    return first, second
