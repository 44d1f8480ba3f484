"""One step of the built-in motion models: the moved mean, its Jacobian, and the noise.

A vehicle's heading is held as a vector, not as an angle. Its motion is then linear in the heading,
so a heading that is unknown, or lost, is just a wide Gaussian about zero, and the first few fixes
find it. With wheels, the length of that vector is the distance covered per metre that they count.
Without them the velocity is a second vector, which keeps the motion linear in the unknown speed.
"""

import cmath
import math

import numpy as np

from covary.kernels.kalman.rows import clear, copy, multiply
from covary.kernels.tracker.memory import (
    KINEMATIC,
    WHEELED,
    Memory,
    direction,
    pair,
    set_pair,
    variance_along,
)

# The states that a vehicle holds, and the causes of its noise.
POSITION, FORWARD, ACCEL_BIAS, GYRO_BIAS, GYRO_GAIN, VELOCITY = 0, 2, 4, 5, 6, 7
SLIP, YAW, STEERING, THROTTLE, ACCEL_DRIFT, GYRO_DRIFT, SCALE_DRIFT = range(7)
LONGEST_STEP, MOST_STEPS = 0.125, 256  # seconds; a vehicle crosses a gap in several steps
STALE = 1.0  # seconds, or five intervals, after which an input no longer holds

# White noise integrated m times, as weights [m, l] of the Legendre polynomials over a unit step.
_INTEGRALS = np.array([[1, 0, 0], [1 / 2, 3**0.5 / 6, 0], [1 / 6, 3**0.5 / 12, 5**0.5 / 60]])


def move(memory: Memory, dt: float) -> None:
    """Fill in ``moved``, ``transition`` and ``push`` for a step of ``dt``."""
    stand_still(memory)
    if memory.clock[0]["motion"] == KINEMATIC:
        _coast(memory, dt)
    else:
        _drive(memory, dt)


def stand_still(memory: Memory) -> None:
    copy(memory.moved, memory.mean)
    clear(memory.transition)
    clear(memory.push)
    for i in range(len(memory.push)):
        memory.transition[i, i] = 1
        memory.rows[i]["share"] = 0


def _coast(memory: Memory, dt: float) -> None:
    """Each axis has ``order`` states, of which the last is a random walk. This step is exact."""
    order = memory.clock[0]["order"]
    axes = len(memory.push) // order
    for axis in range(axes):
        noise = memory.rows[axis]["cause"]
        sd = math.sqrt(memory.noises[noise]["variance"] * dt)
        for times in range(order):
            state, weight = (order - 1 - times) * axes + axis, 1.0
            for ahead in range(1, times + 1):
                weight *= dt / ahead
                memory.transition[state + ahead * axes, state] = weight
                memory.moved[0, state] += weight * memory.mean[0, state + ahead * axes]
            for degree in range(times + 1):
                row = (order - 1 - degree) * axes + axis
                memory.push[row, state] = sd * _INTEGRALS[times, degree]
            memory.rows[state]["noise"], memory.rows[state]["share"] = noise, 1.0
            sd *= dt


def _drive(memory: Memory, dt: float) -> None:
    mean, moved, jacobian, push = memory.mean, memory.moved, memory.transition, memory.push
    has_accel, accel, accel_noise = _input(memory, 0)
    has_gyro, yaw_rate, gyro_noise = _input(memory, 1)
    accel -= has_accel * mean[0, ACCEL_BIAS]
    sensed = yaw_rate - has_gyro * mean[0, GYRO_BIAS]
    yaw_rate = sensed * (1 + mean[0, GYRO_GAIN])
    forward, wheeled = pair(mean, 0, FORWARD), memory.clock[0]["motion"] == WHEELED
    velocity = forward * mean[0, VELOCITY] if wheeled else pair(mean, 0, VELOCITY)

    # Tyres slip and a gyro's scale errs only in motion, and nobody steers hard at speed.
    speed = abs(mean[0, VELOCITY]) if wheeled else abs(velocity)
    moving = min(0.01 + speed / 5, 1.0)
    steering = moving / (1 + (speed / 12) ** 4) if wheeled else 1.0
    cause, weight = (YAW, 1 + (yaw_rate / 0.1) ** 2) if has_gyro else (STEERING, steering)
    turning = min(_blame(memory, FORWARD, cause, weight, gyro_noise), 0.5 / dt)  # or it overshoots
    half = cmath.exp(complex(-turning / 2, yaw_rate) * (dt / 2))
    whole, gained = half * half, forward * (accel * dt)

    shift = half * (velocity + gained * 0.5) * dt
    set_pair(moved, 0, POSITION, pair(mean, 0, POSITION) + shift)
    set_pair(moved, 0, FORWARD, whole * forward)
    _set_turn(jacobian, FORWARD, FORWARD, whole)
    set_pair(jacobian, GYRO_BIAS, POSITION, shift * (-0.5j * has_gyro * dt))
    set_pair(jacobian, GYRO_BIAS, FORWARD, whole * forward * (-1j * has_gyro * dt))
    set_pair(jacobian, ACCEL_BIAS, POSITION, half * forward * (-has_accel * dt * dt / 2))
    if wheeled:
        moved[0, VELOCITY] += accel * dt
        jacobian[ACCEL_BIAS, VELOCITY] = -has_accel * dt
        set_pair(jacobian, VELOCITY, POSITION, half * forward * dt)
        _set_turn(jacobian, FORWARD, POSITION, half * ((mean[0, VELOCITY] + accel * dt / 2) * dt))
    else:
        set_pair(moved, 0, VELOCITY, whole * (velocity + gained))
        _set_turn(jacobian, VELOCITY, VELOCITY, whole)
        _set_turn(jacobian, VELOCITY, POSITION, half * dt)
        _set_turn(jacobian, FORWARD, VELOCITY, whole * (accel * dt))
        _set_turn(jacobian, FORWARD, POSITION, half * (accel * dt * dt / 2))
        set_pair(jacobian, ACCEL_BIAS, VELOCITY, whole * forward * (-has_accel * dt))
        set_pair(jacobian, GYRO_BIAS, VELOCITY, pair(moved, 0, VELOCITY) * (-1j * has_gyro * dt))

    for j in range(len(push)):  # an error in the gyro's gain acts as a bias would
        if j not in (GYRO_BIAS, GYRO_GAIN):
            jacobian[GYRO_GAIN, j] = -sensed * jacobian[GYRO_BIAS, j]

    _shake(memory, turning, has_gyro, 1 - has_accel, accel_noise, moving)
    # The noise acts, on average, half way through the step.
    multiply(memory.spare[: len(push)], push, jacobian, False)
    for i in range(len(push)):
        for j in range(len(push)):
            push[i, j] = (push[i, j] + memory.spare[i, j]) * (math.sqrt(dt) / 2)


def _shake(
    memory: Memory, turning: float, has_gyro: float, blind: float, accel_noise: float, moving: float
) -> None:
    """The vehicle's noise per √s, in ``push``.

    The product of two errors is not in the Jacobian. It lasts until the next fix, so its variance
    grows with the square of the time since the last: at ``lasting`` times its own per second.
    """
    mean, push, clock = memory.mean, memory.push, memory.clock[0]
    lasting = 2 * min(clock["time"] - clock["fixed"] + LONGEST_STEP, 30.0)
    forward = pair(mean, 0, FORWARD)
    ahead = direction(forward)
    along = variance_along(memory, FORWARD, FORWARD + 1, ahead)
    across = variance_along(memory, FORWARD, FORWARD + 1, ahead * 1j)
    square = abs(forward) ** 2 + along
    swerving = turning + has_gyro * lasting * variance_along(memory, GYRO_BIAS, 0, 1 + 0j)
    speeding = _blame(memory, VELOCITY, THROTTLE, blind, accel_noise)

    set_pair(push, FORWARD, FORWARD, ahead * 1j * math.sqrt(turning * square))
    stretching = _blame(memory, FORWARD + 1, SCALE_DRIFT, moving, swerving * across)
    set_pair(push, FORWARD + 1, FORWARD, ahead * math.sqrt(stretching))
    push[ACCEL_BIAS, ACCEL_BIAS] = math.sqrt(_blame(memory, ACCEL_BIAS, ACCEL_DRIFT, 1.0, 0.0))
    push[GYRO_BIAS, GYRO_BIAS] = math.sqrt(_blame(memory, GYRO_BIAS, GYRO_DRIFT, 1.0, 0.0))
    unseen = 0.0
    if clock["motion"] == WHEELED:
        push[VELOCITY, VELOCITY] = math.sqrt(speeding)
        unseen = lasting * variance_along(memory, VELOCITY, 0, 1 + 0j)
    else:
        tilting = (1 - blind) * lasting * variance_along(memory, ACCEL_BIAS, 0, 1 + 0j)
        straying = variance_along(memory, VELOCITY, 0, 1 + 0j)
        straying = swerving * (straying + variance_along(memory, VELOCITY + 1, 0, 1 + 0j)) / 2
        set_pair(push, FORWARD, VELOCITY, pair(mean, 0, VELOCITY) * 1j * math.sqrt(turning))
        surge = speeding * square + tilting * along + straying
        sway = (speeding + tilting) * across + straying
        set_pair(push, VELOCITY, VELOCITY, ahead * math.sqrt(surge))
        set_pair(push, VELOCITY + 1, VELOCITY, ahead * 1j * math.sqrt(sway))
        _blame(memory, VELOCITY + 1, THROTTLE, blind * across, sway - blind * speeding * across)
    surge = _blame(memory, POSITION, SLIP, moving, unseen * along)
    sway = _blame(memory, POSITION + 1, SLIP, moving, unseen * across)
    set_pair(push, POSITION, POSITION, ahead * math.sqrt(surge))
    set_pair(push, POSITION + 1, POSITION, ahead * 1j * math.sqrt(sway))


def _input(memory: Memory, which: int) -> tuple[float, float, float]:
    """One if the input still holds, with its value and its variance per second; else zeros."""
    clock = memory.clock[0]
    if clock["inputs"] >= 0:
        channel = memory.channels[clock["inputs"] + which]
        if clock["time"] - channel["time"] <= max(STALE, 5 * channel["interval"]):
            return 1.0, channel["value"], channel["variance"] * channel["interval"]
    return 0.0, 0.0, 0.0


def _blame(memory: Memory, row: int, cause: int, weight: float, rest: float) -> float:
    """``weight`` times a cause's variance, plus the ``rest``. Notes the share, for learning."""
    noise = memory.rows[cause]["cause"]
    own = weight * float(memory.noises[noise]["variance"])
    memory.rows[row]["noise"] = noise
    memory.rows[row]["share"] = own / (own + rest) if own > 0 else 0.0
    return own + rest


def _set_turn(jacobian: np.ndarray, source: int, target: int, factor: complex) -> None:
    """The vector at ``target`` gains the one at ``source``, turned and scaled by ``factor``."""
    set_pair(jacobian, source, target, factor)
    set_pair(jacobian, source + 1, target, factor * 1j)
