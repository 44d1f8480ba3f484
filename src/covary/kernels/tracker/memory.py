"""Everything that a tracker knows, laid out in one array.

One array is quick to hand to a kernel, and a copy of its first part is a snapshot to go back to.
"""

from typing import Any, NamedTuple

import numpy as np

from covary.kernels.kalman.steps import blank, padded

# Motion. With SUPPLIED, the caller has filled in `moved`, `transition` and `push`.
KINEMATIC, WHEELED, INERTIAL, SUPPLIED = range(4)
# What a channel of a sensor reads. With LINEARIZED, the caller has filled in its column
# of `observation` and its `gap`.
STATE, ANGLE, RANGE, BEARING, HEADING, LINEARIZED, INPUT = range(7)
# What became of a reading. For OVERRULED, it was used against what came before.
USED, REJECTED, REPEATED, EMPTY, OVERRULED, IMPOSSIBLE, PENDING = range(7)
# The columns of an event. One with no values only moves the clock; an infinite sd rejects it.
TIME, SENSOR, SD, VERDICT, STEP, VALUES = range(6)


def _record(floats: str, integers: str) -> np.dtype[Any]:
    fields = [(name, "f8") for name in floats.split()]
    return np.dtype(fields + [(name, "i8") for name in integers.split()], align=True)


# `fixed` is when the position was last read, `order` the number of derivatives that are states,
# and `inputs` the channel of the first input, or -1.
CLOCK = _record("time fixed", "motion order inputs gated flat lost step")
# `level` follows the median surprise. `trust` counts the readings that passed the gate since the
# last gap, and `wary` counts down after a recovery. A streak is a run of readings that did not
# pass: it began at `since`, with the surprise `onset`. `echo` is positive while misses persist.
# `misfit` is minus the log-likelihood of the values used, up to a constant for each of the `terms`.
SENSORS = _record(
    "time interval level since onset patience squares products misfit echo",
    "first count trust wary streak terms used rejected repeated recovered",
)
# An input beyond `most` is rejected.
# `blur` is variance beyond the sensor's noise, `missed` the last innovation that failed the gate
# and `white` the last standardised one that passed. `sharpness` is the mean precision with
# which its recent readings were weighed, and `x` and `y` place a station.
CHANNELS = _record(
    "most value gap change time interval scatter variance blur missed white sharpness x y",
    "kind state partner noise samples",
)
# The learned noises come first. `trend` sums their recent scores, and `spread` is its variance.
NOISES = _record("variance guess least most trend spread slope bend reach step", "")
# The noise that a row of `push` comes from, and its share of that row's variance.
ROWS = _record("share widest", "noise cause")
RECORDS = {"clock": CLOCK, "sensors": SENSORS, "channels": CHANNELS, "noises": NOISES, "rows": ROWS}


class Memory(NamedTuple):
    """Views of the array. The fields up to ``doubt`` last from one event to the next."""

    clock: np.ndarray
    sensors: np.ndarray
    channels: np.ndarray
    noises: np.ndarray
    mean: np.ndarray
    sources: np.ndarray
    slopes: np.ndarray  # of the covariance and then the mean, by each learned log variance
    doubt: np.ndarray  # the covariance of the learned log variances
    rows: np.ndarray
    moved: np.ndarray
    transition: np.ndarray
    push: np.ndarray
    observation: np.ndarray
    noise: np.ndarray
    residual: np.ndarray
    sd: np.ndarray
    work: np.ndarray
    spare: np.ndarray


LASTING = Memory._fields.index("rows")


def allocate(
    size: int, sensors: int, channels: int, widest: int, noises: int, learned: int, smoothing: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The start, height and width of each field, and zeros to hold them all."""
    narrow, readings = padded(size), padded(widest)
    wide = narrow * (1 + smoothing)
    shapes = {
        "clock": (1, CLOCK.itemsize // 8),
        "sensors": (sensors, SENSORS.itemsize // 8),
        "channels": (channels, CHANNELS.itemsize // 8),
        "noises": (noises, NOISES.itemsize // 8),
        "mean": (1, wide),
        "sources": (2 * size, wide),
        "slopes": (learned * (size + 1), narrow),
        "doubt": (learned, learned),
        "rows": (size, ROWS.itemsize // 8),
        "moved": (1, narrow),
        "transition": (size, narrow),
        "push": (size, narrow),
        "observation": (size, readings),
        "noise": (widest, readings),
        "residual": (1, readings),
        "sd": (1, readings),
        "work": (size + 2 * widest + 2, readings + wide),
        "spare": ((learned + 1) * (size + 1), narrow),
    }
    starts = np.cumsum([0, *(padded(height * width) for height, width in shapes.values())])
    return np.column_stack([starts[:-1], list(shapes.values())]), blank(1, starts[-1])[0]


def unpack(layout: np.ndarray, array: np.ndarray) -> Memory:
    views = []
    for name, (start, height, width) in zip(Memory._fields, layout.tolist(), strict=True):
        field = array[start : start + height * width]
        views.append(field.view(RECORDS[name]) if name in RECORDS else field.reshape(height, width))
    return Memory(*views)


def pair(rows: np.ndarray, row: int, column: int) -> complex:
    """Two adjacent entries, as a vector in the plane."""
    return complex(rows[row, column], rows[row, column + 1])


def set_pair(rows: np.ndarray, row: int, column: int, vector: complex) -> None:
    rows[row, column], rows[row, column + 1] = vector.real, vector.imag


def direction(vector: complex) -> complex:
    """The unit vector along this one, or any if it is zero."""
    length = abs(vector)
    return vector * (1 / length) if length > 0 else 1 + 0j


def is_vehicle_fix(memory: Memory, sensor: Any) -> bool:
    """Whether this sensor bears on the position of a vehicle, which is its first two states."""
    on_position = memory.channels[sensor["first"]]["state"] < 2
    return bool(on_position and memory.clock[0]["motion"] in (WHEELED, INERTIAL))


def variance_along(memory: Memory, first: int, second: int, weights: complex) -> float:
    """The variance of a weighted sum of two states, leaving out the flat part."""
    total = 0.0
    for i in range(memory.clock[0]["flat"], len(memory.push)):
        row = memory.sources[i]
        total += (row[first] * weights.real + row[second] * weights.imag) ** 2
    return total
