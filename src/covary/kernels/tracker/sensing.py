"""The built-in sensors, as linear readings of the state."""

import cmath
import math
from typing import Any

import numpy as np

from covary.kernels.kalman.rows import clear
from covary.kernels.tracker.memory import (
    ANGLE,
    HEADING,
    LINEARIZED,
    RANGE,
    STATE,
    Memory,
    direction,
    variance_along,
)

VAGUE = 0.3  # radians; a direction less sure than this is no place to linearise about


def sense(memory: Memory, sensor: Any, values: np.ndarray, sd: float) -> None:
    """Fill in ``observation``, ``residual`` and ``noise``. ``sd`` overrides the sensor's own."""
    first = sensor["first"]
    if memory.channels[first]["kind"] != LINEARIZED:
        clear(memory.observation)
    for j in range(sensor["count"]):
        channel = memory.channels[first + j]
        kind, state = channel["kind"], channel["state"]
        if kind in (STATE, ANGLE):
            memory.observation[state, j], gap = 1, values[j] - memory.mean[0, state]
            memory.residual[0, j] = wrap(gap) if kind == ANGLE else gap
        elif kind == HEADING:
            _sight(memory, channel, j, 1.0, values[j])
        elif kind == LINEARIZED:
            memory.residual[0, j] = channel["gap"]
        else:
            _sight(memory, channel, j, values[0], values[1])
        channel["variance"] = memory.noises[channel["noise"]]["variance"] if sd != sd else sd * sd
        memory.noise[j, j] = math.sqrt(channel["variance"] + channel["blur"])


def wrap(angle: Any) -> Any:
    """The same angle, from -π up to π."""
    return (angle + math.pi) % (2 * math.pi) - math.pi


def _sight(memory: Memory, channel: Any, column: int, distance: float, angle: float) -> None:
    """The length or the direction of a vector: linearised at the estimate, or else the reading."""
    x, y = channel["state"], channel["partner"]
    expected = complex(memory.mean[0, x] - channel["x"], memory.mean[0, y] - channel["y"])
    across = variance_along(memory, x, y, direction(expected) * 1j)
    unknown = abs(expected) == 0
    for i in range(memory.clock[0]["flat"]):
        unknown = unknown or memory.sources[i, x] != 0 or memory.sources[i, y] != 0
    point = expected
    if (unknown or across > (VAGUE * abs(expected)) ** 2) and distance > 0 and angle == angle:
        point, across = distance * cmath.exp(1j * angle), 0.0
    elif unknown:
        memory.residual[0, column] = math.nan
        return
    if channel["kind"] == RANGE:
        slope, gap = direction(point), distance - abs(point)
        channel["blur"] = across**2 / (2 * abs(point) ** 2)
    else:
        slope, gap = direction(point) * (1j / abs(point)), wrap(angle - cmath.phase(point))
    memory.observation[x, column], memory.observation[y, column] = slope.real, slope.imag
    memory.residual[0, column] = gap + (slope.conjugate() * (point - expected)).real
