"""The models: how the states of each component move, and what each channel reads of them.

The loop calls the public functions here, and knows no model itself.
"""

import cmath
import math
from typing import Any

import numpy as np

from covary.kernels.kalman.rows import clear, copy
from covary.kernels.tracker import vehicle
from covary.kernels.tracker.memory import (
    ANGLE,
    FIX,
    FRAME,
    HEADING,
    INERTIAL,
    KINEMATIC,
    LINEARIZED,
    MARKOV,
    POSE,
    RANGE,
    RECEIVER,
    STATE,
    SUPPLIED,
    VELOCITY,
    WHEELED,
    Memory,
    caused,
    direction,
    dot,
    pair,
    set_pair,
    variance,
    variance_along,
)
from covary.kernels.tracker.vehicle import VAGUE

# The states of a frame: the place of its anchor, and its turn and scale as one complex factor.
ANCHOR, FACTOR = 0, 2
BASELINE = 30.0  # metres of travel over which fixes show the turn of a frame
LEAST_PERSISTENT = 0.05  # the share of a stated variance that persists, however white it looks
FASTEST = 50.0  # m/s: 180 km/h, the doubt about a speed of which nothing is known
AT_REST = 0.5  # m/s, below which a receiver gives no course

# White noise integrated m times, as weights [m, l] of the Legendre polynomials over a unit step.
_INTEGRALS = np.array([[1, 0, 0], [1 / 2, 3**0.5 / 6, 0], [1 / 6, 3**0.5 / 12, 5**0.5 / 60]])


def move(memory: Memory, dt: float) -> None:
    """Fill in ``moved``, ``transition`` and ``process_factor`` for a step of ``dt``."""
    _stand_still(memory)
    for c in range(len(memory.components)):
        component = memory.components[c]
        kind, first, count = component.kind, component.first, component.count
        if kind == RECEIVER:
            _renew_error(memory, component, dt)
        elif dt == 0:
            continue
        elif kind == KINEMATIC:
            _integrate_walk(memory, component, dt)
        elif kind == MARKOV:
            rate = component.rate
            span = -math.expm1(-2 * rate * dt) / (2 * rate) if rate > 0 else dt
            noise = caused(memory, first, first, span, 0.0)
            _decay(memory, first, component.centre, math.exp(-rate * dt), noise)
        elif kind == FRAME:
            _carry_frame(memory, component)
        elif kind == SUPPLIED:
            copy(memory.moved[:, :count], memory.own_step)
            copy(memory.transition[:count, :count], memory.own_step[1:])
            copy(memory.process_factor[:count, :count], memory.own_step[1 + count :])
        else:
            vehicle.drive(memory, component, dt)


def _stand_still(memory: Memory) -> None:
    copy(memory.moved, memory.mean)
    clear(memory.transition)
    clear(memory.process_factor)
    for i in range(len(memory.states)):
        memory.transition[i, i] = 1
        memory.states[i].share = 0


def _integrate_walk(memory: Memory, motion: Any, dt: float) -> None:
    """Each axis has ``order`` states, of which the last is a random walk. This step is exact."""
    axes = motion.axes
    order = motion.count // axes
    for axis in range(axes):
        for times in range(order):
            state, weight = (order - 1 - times) * axes + axis, 1.0
            sd = math.sqrt(caused(memory, state, axis, dt, 0.0)) * dt**times
            for ahead in range(1, times + 1):
                weight *= dt / ahead
                memory.transition[state + ahead * axes, state] = weight
                memory.moved[0, state] += weight * memory.mean[0, state + ahead * axes]
            for degree in range(times + 1):
                row = (order - 1 - degree) * axes + axis
                memory.process_factor[row, state] = sd * _INTEGRALS[times, degree]


def _decay(memory: Memory, state: int, centre: float, kept: float, noise: float) -> None:
    memory.moved[0, state] = centre + kept * (memory.mean[0, state] - centre)
    memory.transition[state, state], memory.process_factor[state, state] = kept, math.sqrt(noise)


def _renew_error(memory: Memory, receiver: Any, dt: float) -> None:
    """A receiver's error, in units of its level: a Gauss-Markov process on each axis.

    A change of level means other satellites, and renews the error in proportion.
    """
    channel = memory.channels[receiver.channel]
    low, high = min(channel.level, receiver.level), max(channel.level, receiver.level)
    kept = math.exp(-receiver.rate * dt) * (low / high if high > 0 else 1.0)
    share = persistent_share(memory, channel)
    receiver.level = channel.level
    for state in range(receiver.first, receiver.first + 2):
        _decay(memory, state, 0.0, kept, share * (1 - kept * kept))


def persistent_share(memory: Memory, channel: Any) -> float:
    """The variance of a receiver's error that persists, in units of its level squared.

    A stated level is the whole error, so what is not white persists; or if the white part alone
    disproves it, as much as it was out by. Any other level all persists.
    """
    white: float = memory.noises[channel.noise].variance
    return max(abs(1 - white), LEAST_PERSISTENT) if channel.whole else 1.0


def _carry_frame(memory: Memory, frame: Any) -> None:
    """Move a frame's anchor to where the vehicle is, since that is what the frame drifts about."""
    anchor, factor = frame.first + ANCHOR, frame.first + FACTOR
    if math.isnan(frame.x) or _turn_variance(memory, frame) > VAGUE**2 / 2:
        return
    frame.placed = True
    travel, turned = _travel(memory, frame), pair(memory.mean, 0, factor)
    frame.x, frame.y = frame.x + travel.real, frame.y + travel.imag
    set_pair(memory.moved, 0, anchor, pair(memory.mean, 0, anchor) + turned * travel)
    for axis in range(2):
        unit = 1j if axis else 1 + 0j
        set_pair(memory.transition, factor + axis, anchor, unit * travel)
        drift = caused(memory, anchor + axis, anchor, abs(travel), 0.0)
        memory.process_factor[anchor + axis, anchor + axis] = math.sqrt(drift)
        drift = caused(memory, factor + axis, factor + axis, abs(travel), 0.0)
        set_pair(memory.process_factor, factor + axis, factor, unit * turned * math.sqrt(drift))


def _travel(memory: Memory, frame: Any) -> complex:
    """From a frame's anchor to the estimated position, on the frame's axes."""
    channel, mean = memory.channels[frame.channel], memory.mean
    place = complex(mean[0, channel.state], mean[0, channel.partner])
    return (place - pair(mean, 0, frame.first + ANCHOR)) / pair(mean, 0, frame.first + FACTOR)


def _turn_variance(memory: Memory, frame: Any) -> float:
    factor = frame.first + FACTOR
    spread = variance(memory, factor) + variance(memory, factor + 1)
    return spread / (spread + abs(pair(memory.mean, 0, factor)) ** 2)


def sense(memory: Memory, sensor: Any, sd: float) -> None:
    """Fill in ``observation``, ``residual`` and ``noise``. ``sd`` overrides the sensor's own."""
    channels, mean, size = memory.channels[sensor.first :], memory.mean, len(memory.states)
    clear(memory.observation)
    for j in range(sensor.count):
        channel = channels[j]
        kind, state, value = channel.kind, channel.state, channel.value
        if kind in (STATE, ANGLE, FIX):
            memory.observation[state, j], gap = 1, value - mean[0, state]
            if channel.lag >= 0:
                gap += _lag(memory, channel, j)
        elif kind == LINEARIZED:
            for i in range(size):
                memory.observation[i, j] = memory.own_reading[i, j]
            gap = memory.own_reading[size, j]
        elif kind == VELOCITY:
            gap = _speed_and_course(memory, channel, j, channels[0].value, channels[1].value)
        elif kind == POSE:
            gap = _pose(memory, channel, j, complex(channels[0].value, channels[1].value))
        elif kind == HEADING:
            gap = _polar(memory, channel, j, 1.0, value)
            if not math.isnan(value):
                car = memory.components[0]
                car.x, car.y = math.cos(value), math.sin(value)
        else:
            gap = _polar(memory, channel, j, channels[0].value, channels[1].value)
        if channel.bias >= 0:
            gap -= channel.level * mean[0, channel.bias]
            memory.observation[channel.bias, j] += channel.level
        memory.residual[0, j] = wrap(gap) if kind == ANGLE else gap
        level = memory.noises[channel.noise].variance * channel.level**2
        channel.variance = level if math.isnan(sd) or kind == FIX else sd * sd
        noise = channel.variance * channel.weight * sensor.inflation
        memory.noise[j, j] = math.sqrt(noise + channel.blur)


def wrap(angle: Any) -> Any:
    """The same angle, from -π up to π."""
    return (angle + math.pi) % (2 * math.pi) - math.pi


def _velocity(memory: Memory, channel: Any, column: int, weights: complex) -> tuple[complex, float]:
    """The velocity and its variance. Adds the slopes of ``dot(weights, velocity)`` to a column."""
    motion = memory.components[0]
    if motion.kind != KINEMATIC:
        return vehicle.velocity(memory, motion, column, weights)
    x, y = channel.vx, channel.vy
    memory.observation[x, column] += weights.real
    memory.observation[y, column] += weights.imag
    return complex(memory.mean[0, x], memory.mean[0, y]), variance(memory, x)


def _lag(memory: Memory, channel: Any, column: int) -> float:
    """How far a late fix trails, along one axis."""
    lag, axis = memory.mean[0, channel.lag], 1j if column else 1 + 0j
    velocity, spread = _velocity(memory, channel, column, -lag * axis)
    memory.observation[channel.lag, column] = -dot(axis, velocity)
    channel.blur = variance(memory, channel.lag) * min(spread, FASTEST**2)
    return float(lag * dot(axis, velocity))


def _speed_and_course(
    memory: Memory, channel: Any, column: int, speed: float, angle: float
) -> float:
    """A velocity, along and then across its direction. With none given, that is the estimate's."""
    velocity, spread = _velocity(memory, channel, column, 0j)
    unit, motion = cmath.exp(1j * angle), memory.components[0]
    if math.isnan(angle):
        unit = direction(velocity)
        if speed > AT_REST and (column or spread >= (VAGUE * abs(velocity)) ** 2):
            return math.nan
    axis = unit * 1j if column else unit
    _velocity(memory, channel, column, axis)
    if channel.lag >= 0:
        acceleration = complex(motion.ax, motion.ay)
        memory.observation[channel.lag, column] = -dot(axis, acceleration)
        velocity -= memory.mean[0, channel.lag] * acceleration
    return dot(axis, speed * unit - velocity)


def _pose(memory: Memory, channel: Any, column: int, pose: complex) -> float:
    """Along one axis, how far the place that a pose stands for is from the estimate.

    The slope by the frame's factor comes from the estimate, which the pose's noise is no part of.
    While the turn is unknown it must come from the pose. Until the frame is first placed, the pose
    is underweighted too, or it would argue that nothing moves.
    """
    frame, axis = memory.components[channel.component], 1j if column else 1 + 0j
    anchor, factor = frame.first + ANCHOR, frame.first + FACTOR
    if math.isnan(frame.x + frame.y):
        frame.x, frame.y = pose.real, pose.imag
    doubt, travel = _turn_variance(memory, frame), pose - complex(frame.x, frame.y)
    place = pair(memory.mean, 0, anchor) + pair(memory.mean, 0, factor) * travel
    if doubt <= VAGUE**2 / 2 and not _is_flat(memory, anchor):
        travel = _travel(memory, frame)
    state = channel.partner if column else channel.state
    memory.observation[state, column], memory.observation[anchor + column, column] = 1, -1
    memory.observation[factor, column] = -dot(axis, travel)
    memory.observation[factor + 1, column] = -dot(axis, travel * 1j)
    channel.blur = 0.0 if frame.placed else (doubt * BASELINE) ** 2
    return float(dot(axis, place) - memory.mean[0, state])


def _polar(memory: Memory, channel: Any, column: int, distance: float, angle: float) -> float:
    """The length or the direction of a vector: linearised at the estimate, or else the reading."""
    x, y = channel.state, channel.partner
    expected = complex(memory.mean[0, x] - channel.x, memory.mean[0, y] - channel.y)
    across = variance_along(memory, x, y, direction(expected) * 1j)
    point, unknown = expected, abs(expected) == 0 or _is_flat(memory, x) or _is_flat(memory, y)
    if (unknown or across > (VAGUE * abs(expected)) ** 2) and distance > 0 and angle == angle:
        point, across = distance * cmath.exp(1j * angle), 0.0
    elif unknown:
        return math.nan
    if channel.kind == RANGE:
        slope, gap = direction(point), distance - abs(point)
        channel.blur = across**2 / (2 * abs(point) ** 2)
    else:
        slope, gap = direction(point) * (1j / abs(point)), wrap(angle - cmath.phase(point))
    memory.observation[x, column], memory.observation[y, column] = slope.real, slope.imag
    return float(gap + dot(slope, point - expected))


def _is_flat(memory: Memory, state: int) -> bool:
    found = False
    for i in range(memory.clock.flat):
        found = found or memory.sources[i, state] != 0
    return found


def remember(memory: Memory) -> None:
    """Keep what ``realign`` needs of the belief before an update."""
    copy(memory.moved, memory.mean)
    if memory.components[0].kind == WHEELED:
        memory.components[0].across = vehicle.across_heading(memory)


def realign(memory: Memory, sensor: Any) -> None:
    """After an update from ``moved`` to ``mean``, keep unknown what the sensor cannot show.

    Poses alone cannot show the turn and scale of their frame, but each correction of the motion
    would pass for evidence of them. So it takes a share of their error, as in an invariant filter.
    """
    channel, motion = memory.channels[sensor.first], memory.components[0]
    x, y = channel.state, channel.partner
    if motion.kind == WHEELED:
        vehicle.keep_length(memory, motion)
    frame = memory.components[channel.component]
    if channel.kind != POSE or _turn_variance(memory, frame) > VAGUE**2 / 2:
        return
    anchor, factor = frame.first + ANCHOR, frame.first + FACTOR
    _follow(memory, x, y, factor, _change(memory, x, y) - _change(memory, anchor, anchor + 1))
    if motion.kind == KINEMATIC:
        for ahead in range(motion.axes, motion.count, motion.axes):
            _follow(memory, x + ahead, y + ahead, factor, _change(memory, x + ahead, y + ahead))
    elif motion.kind != SUPPLIED:
        for x, y in vehicle.VECTORS:
            if x == vehicle.FORWARD or motion.kind == INERTIAL:
                _follow(memory, x, y, factor, _change(memory, x, y))


def _change(memory: Memory, x: int, y: int) -> complex:
    return complex(memory.mean[0, x] - memory.moved[0, x], memory.mean[0, y] - memory.moved[0, y])


def _follow(memory: Memory, x: int, y: int, factor: int, change: complex) -> None:
    """Make the error of a vector include that of a frame's factor, in proportion to a change."""
    change /= pair(memory.mean, 0, factor)
    for i in range(memory.clock.flat, len(memory.states)):
        error = pair(memory.sources, i, factor) * change
        memory.sources[i, x] += error.real
        memory.sources[i, y] += error.imag


def inflate(memory: Memory, sensor: Any, lost: bool) -> None:
    """A step that stands still, and doubts each state by the move that a reading asks of it.

    A pose that jumps blames its own frame, which has started afresh if the jump is long. A filter
    that is lost is wrong about something that it is sure of, so every state gets its prior's doubt.
    """
    _stand_still(memory)
    size, ahead, process_factor = (
        len(memory.states),
        memory.residual.shape[1],
        memory.process_factor,
    )
    for j in range(sensor.count):
        channel, own_gain = memory.channels[sensor.first + j], 0.0
        for i in range(size):
            own_gain += memory.work[j, ahead + i] * memory.observation[i, j]
        if channel.kind == POSE:
            first = memory.components[channel.component].first + j
            process_factor[first + ANCHOR, first + ANCHOR] = miss = abs(pair(memory.residual, 0, 0))
            process_factor[first + FACTOR, first + FACTOR] = min((miss / BASELINE) ** 2, 1.0)
        elif own_gain > 0 and memory.sd[0, j] < math.inf:
            for i in range(size):
                shift = memory.work[j, ahead + i] * memory.residual[0, j] / own_gain
                process_factor[i, i] = min(
                    math.hypot(process_factor[i, i], shift), memory.states[i].widest
                )
    for i in range(size * lost):
        if memory.states[i].widest < math.inf:
            process_factor[i, i] = memory.states[i].widest


def constrain(memory: Memory) -> bool:
    """Set up, as a reading of two values, what the motion knows of its own states; or say no."""
    motion = memory.components[0]
    return motion.kind in (WHEELED, INERTIAL) and vehicle.constrain(memory, motion)
