"""The names and units that loggers and phone apps give their columns."""

import math
import re
from collections.abc import Sequence

# Each quantity's spellings as patterns, the preferred first, for a header that is in lower case and
# has lost its unit and all but its letters and digits.
SPELLINGS = {
    "t": "t secondselapsed time timestamp (unix|utc|epoch|date|gps)(time|timestamp) datetimeutc "
    "timestampsince1970 loggingtime",
    "lat": "lat latitude",
    "lon": "lon longitude lng long",
    "accuracy": "accuracy (horizontal|h)acc(uracy)? accuracyhorizontal",
    "speed": "speed velocity (ground|gps)speed",
    "course": "course bearing direction track",
    **{f"a{a}": f"a{a} acc(el(eration|erometer)?)?(acceleration)?{a} gf{a}" for a in "xyz"},
    **{f"g{a}": f"g{a} gyr(o(scope)?)?(rotation)?{a} rotationrate{a} w{a}" for a in "xyz"},
}
KNOT = 1852 / 3600  # m/s
_TIME = {"ms": 1e-3, "millis": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "ns": 1e-9, "nanos": 1e-9}
_SPEED = {"kmh": 1 / 3.6, "kph": 1 / 3.6, "mph": 0.44704, "knots": KNOT, "kn": KNOT}
_TURN = dict.fromkeys(["degs", "dps", "°s"], math.pi / 180)
# The factor that brings each unit to SI, where that is not one.
UNITS = {"t": _TIME, "speed": _SPEED, "accuracy": {"ft": 0.3048}, "yaw_rate": _TURN}
UNITS |= dict.fromkeys(["accel", "ax", "ay", "az"], {"g": 9.80665})  # noqa: RUF024
UNITS |= dict.fromkeys(["gx", "gy", "gz"], _TURN)
_PLAIN_UNITS = "s|sec|seconds|m|meters|metres|deg|degrees|°|mps|ms|ms2|rads|wgs84|utc|txt"


def find_header(quantity: str, headers: Sequence[str]) -> tuple[str, float] | None:
    """The header that spells a quantity, and the factor for any unit that ends it.

    >>> find_header("speed", ["Time (s)", "Velocity (km/h)"])
    ('Velocity (km/h)', 0.2777777777777778)
    """
    units = UNITS.get(quantity, {})
    for spelling in SPELLINGS.get(quantity, quantity.replace("_", "")).split():
        pattern = f"(?:location)?(?:{spelling})(?P<unit>{'|'.join([*units, _PLAIN_UNITS])})?"
        found = [(h, m) for h in headers if (m := re.fullmatch(pattern, _squeezed(h)))]
        for header, match in sorted(found, key=lambda pair: bool(pair[1]["unit"])):
            return header, units.get(match["unit"], 1.0)
    return None


def _squeezed(header: str) -> str:
    return re.sub(r"[^a-z0-9°]", "", header.casefold().replace("²", "2"))
