"""A vehicle on a plane: one step of its motion, its velocity, and what its wheels rule out.

Its heading is held as a vector, not as an angle. Its motion is then linear in the heading, so a
heading that is unknown, or lost, is just a wide Gaussian about zero, and the first few fixes find
it. With wheels, the length of that vector is the distance covered per metre that they count.
Without them the speed and the accelerometer's bias are unknown too, so each is held multiplied by
the heading, as a vector, which keeps the motion linear. Vectors are complex numbers here.

A planar IMU gives the forward acceleration, and the velocity turns with the vehicle. A raw one
gives both horizontal axes, as in strapdown navigation: the velocity and gravity's share of the
force, which is the bias, keep their directions on the ground, and the gyros tip that share. Until
the heading is known it serves as a planar one, which follows corners whatever the heading.
"""

import cmath
import math
from typing import Any

import numpy as np

from covary.kernels.kalman.rows import clear, copy, multiply, scale
from covary.kernels.tracker.memory import (
    WHEELED,
    Memory,
    caused,
    direction,
    dot,
    pair,
    set_pair,
    share,
    variance,
    variance_along,
)
from covary.kernels.tracker.samples import is_interpolated, take_input

# The states. LEVER is how far ahead of the rear axle the sensors are, where a turn swings them out.
# SPEED and ACCEL_BIAS have their y parts two places on, except with wheels and a planar IMU.
POSITION, FORWARD, GYRO_BIAS, GYRO_GAIN, LEVER, SPEED, ACCEL_BIAS, SCALARS = 0, 2, 4, 5, 6, 7, 8, 9
VECTORS = (FORWARD, FORWARD + 1), (SPEED, SPEED + 2), (ACCEL_BIAS, ACCEL_BIAS + 2)
# A raw IMU adds the biases of its tilt rates and its forces, and the angle by which it is askew.
TILT_BIAS, FORCE_BIAS, SKEW = 11, 13, 15
# The inputs, of which a planar IMU has two; and the causes of noise.
ACCEL, YAW_RATE, LATERAL, PITCHING, ROLLING = range(5)
SLIP, YAW, STEERING, THROTTLE, ACCEL_DRIFT, GYRO_DRIFT, SCALE_DRIFT, SIDESLIP = range(8)

SCALE_SD = 0.05  # how far from one the scale of wheels or of an accelerometer may be
VAGUE = 0.3  # radians; a direction less sure than this is no place to linearise about
SETTLED = 0.2  # radians; with a heading less sure, a raw IMU cannot tell where its forces point
GRAVITY = 9.81  # m/s²
WALKING, CRUISING = 5.0, 12.0  # m/s: below one, tyres hardly slip; above the other, turns are wide
CORNERING = 0.15  # rad/s, at which the errors that a turn causes equal the others
LASTING = 10.0  # seconds for which an error lasts before fixes show it
TIPPING = 0.1  # (m/s²)² per second, by which hills change a tilt that no gyro follows
GUESSED = 0.1  # the share of blind driving's noise that is left when a logger interpolates


def drive(memory: Memory, car: Any, dt: float) -> None:
    """Fill in the vehicle's part of ``moved``, ``transition`` and ``process_factor``."""
    mean, rows, wheeled = memory.mean, memory.transition, car.kind == WHEELED
    has_accel, accel, accel_noise = _input(memory, car, ACCEL, dt)
    has_gyro, gyro, gyro_noise = _input(memory, car, YAW_RATE, dt)
    raw, lateral, lateral_noise = _input(memory, car, LATERAL, dt)
    _, pitching, tilt_noise = _input(memory, car, PITCHING, dt)
    tilt = complex(pitching, _input(memory, car, ROLLING, dt)[1])
    forward, lever = pair(mean, 0, FORWARD), float(mean[0, LEVER])
    if raw and across_heading(memory) > (SETTLED * abs(forward)) ** 2:
        raw, lateral, tilt = 0.0, 0.0, 0j
    speed, bias = _get(car, mean, 0, SPEED), _get(car, mean, 0, ACCEL_BIAS)
    guessed = GUESSED * (has_gyro > 0 and is_interpolated(memory.channels[car.channel + 1]))

    moving = min(0.01 + (abs(speed) + math.sqrt(variance(memory, SPEED))) / WALKING, 1.0)
    steering = moving / (1 + (abs(speed) / CRUISING) ** 4) if wheeled else 1.0
    turning = caused(memory, FORWARD, STEERING, steering * (guessed + 1 - has_gyro), 0.0)
    if has_gyro:
        turning = caused(memory, FORWARD, YAW, 1 + (gyro / CORNERING) ** 2, gyro_noise + turning)
    turning = min(turning, 0.5 / dt)  # or the heading would overshoot zero

    # Each line is followed by its differential, for a unit change in one state at a time.
    sensed, gain = gyro - has_gyro * float(mean[0, GYRO_BIAS]), 1 + float(mean[0, GYRO_GAIN])
    turn, carrier = sensed * gain, 1 + 0j if wheeled else forward
    half = cmath.exp(complex(-turning / 2, turn) * (dt / 2))
    whole, along = half * half, forward if wheeled else 1 + 0j
    # Over the step, these turn by so many times the vehicle's turn: inputs, travel, and vectors.
    inputs, path, spins = raw / 2, (1 - raw) / 2, (not wheeled) - raw
    fed, bent = (half, 1 + 0j) if raw else (1 + 0j, half)
    carried = whole if spins > 0 else cmath.exp(1j * spins * turn * dt)
    swing = (1 - raw) * turn * lever
    force = complex(accel + has_accel * turn * swing, lateral)
    if raw:
        force, tilt = force - pair(mean, 0, FORCE_BIAS), tilt - pair(mean, 0, TILT_BIAS)
    tipped = carrier * fed * tilt * dt
    gained = (carrier * fed * force - has_accel * bias - tipped * 0.5) * dt
    travel = (speed + gained * 0.5 + carrier * (1j * swing)) * dt
    set_pair(memory.moved, 0, POSITION, pair(mean, 0, POSITION) + bent * along * travel)
    set_pair(memory.moved, 0, FORWARD, whole * forward)
    _set(car, memory.moved, 0, SPEED, carried * (speed + gained))
    _set(car, memory.moved, 0, ACCEL_BIAS, carried * (bias + tipped))
    for i in range(FORWARD, car.count):
        d_forward = pair(rows, i, FORWARD)
        d_speed, d_bias = _get(car, rows, i, SPEED), _get(car, rows, i, ACCEL_BIAS)
        d_turn = sensed * (i == GYRO_GAIN) - has_gyro * gain * (i == GYRO_BIAS)
        d_carrier, d_along = (0j, d_forward) if wheeled else (d_forward, 0j)
        d_swing, spin = (1 - raw) * (d_turn * lever + turn * (i == LEVER)), 1j * d_turn * dt
        d_force, d_tilt = complex(has_accel * (d_turn * swing + turn * d_swing), 0.0), 0j
        if raw:
            d_force, d_tilt = -pair(rows, i, FORCE_BIAS), -pair(rows, i, TILT_BIAS)
        d_fed = d_carrier + carrier * spin * inputs
        d_tipped = fed * (d_fed * tilt + carrier * d_tilt) * dt
        d_gained = fed * (d_fed * force + carrier * d_force) - has_accel * d_bias
        d_gained = (d_gained - d_tipped * 0.5) * dt
        d_travel = (d_speed + d_gained * 0.5 + 1j * (d_carrier * swing + carrier * d_swing)) * dt
        d_shift = along * (d_travel + travel * spin * path) + d_along * travel
        set_pair(rows, i, POSITION, bent * d_shift)
        set_pair(rows, i, FORWARD, whole * (d_forward + forward * spin))
        _set(car, rows, i, SPEED, carried * (d_speed + d_gained + (speed + gained) * spin * spins))
        d_bias += d_tipped + (bias + tipped) * spin * spins
        _set(car, rows, i, ACCEL_BIAS, carried * d_bias)

    acceleration = along * bent * bent * (gained * (1 / dt) + speed * (2j * path * turn))
    car.ax, car.ay = acceleration.real, acceleration.imag
    car.yaw_rate, car.raw = turn, raw
    car.since += dt
    blind = guessed + 1 - has_accel
    speeding = caused(memory, SPEED, THROTTLE, blind, max(accel_noise, lateral_noise))
    tilt_noise += TIPPING * blind * (car.inputs > LATERAL)
    cornering = 1 + (1 - raw) * (turn / CORNERING) ** 2  # a turn on a slope changes the tilt
    tipping = caused(memory, ACCEL_BIAS, ACCEL_DRIFT, cornering, tilt_noise)
    _process_noise(memory, car, turning, has_gyro, speeding, tipping, moving)
    # The noise acts, on average, half way through the step.
    process_factor, later = memory.process_factor[: car.count], memory.spare[: car.count]
    copy(later, process_factor)
    multiply(later, process_factor, rows, True)
    scale(process_factor, later, math.sqrt(dt) / 2)


def _process_noise(
    memory: Memory,
    car: Any,
    turning: float,
    has_gyro: float,
    speeding: float,
    tipping: float,
    moving: float,
) -> None:
    """The vehicle's ``process_factor`` per √s, from the variances per second of its three rates.

    The product of two errors is not in the Jacobian, so it is counted here, as noise.
    """
    mean, process_factor, states = memory.mean, memory.process_factor, memory.states
    forward, wheeled, raw = pair(mean, 0, FORWARD), car.kind == WHEELED, car.raw
    ahead = direction(forward)
    along = variance_along(memory, FORWARD, FORWARD + 1, ahead)
    across = across_heading(memory)
    square, spins = abs(forward) ** 2 + along, (not wheeled) - raw
    swerving = turning + has_gyro * LASTING * variance(memory, GYRO_BIAS)

    set_pair(process_factor, FORWARD, FORWARD, ahead * 1j * math.sqrt(turning * square))
    stretching = caused(memory, FORWARD + 1, SCALE_DRIFT, moving, swerving * across)
    set_pair(process_factor, FORWARD + 1, FORWARD, ahead * math.sqrt(stretching))
    process_factor[GYRO_BIAS, GYRO_BIAS] = math.sqrt(
        caused(memory, GYRO_BIAS, GYRO_DRIFT, 1.0, 0.0)
    )
    unseen = LASTING * variance(memory, SPEED) * wheeled
    surge = caused(memory, POSITION, SLIP, moving, unseen * along)
    sway = caused(memory, POSITION + 1, SLIP, moving, unseen * across)
    set_pair(process_factor, POSITION, POSITION, ahead * math.sqrt(surge))
    set_pair(process_factor, POSITION + 1, POSITION, ahead * 1j * math.sqrt(sway))
    for state in range(TILT_BIAS, min(FORCE_BIAS, car.count)):
        process_factor[state, state] = math.sqrt(caused(memory, state, GYRO_DRIFT, GRAVITY**2, 0.0))

    if wheeled:
        ahead, square, along, across = 1 + 0j, 1.0, 0.0, 0.0
    for state, rate, offset in ((SPEED, speeding, FORCE_BIAS), (ACCEL_BIAS, tipping, TILT_BIAS)):
        stray, sideways = 0.0, square + across if raw else across
        if car.count > SCALARS:
            turned = _get(car, mean, 0, state) * (1j * spins * math.sqrt(turning))
            _set(car, process_factor, FORWARD, state, turned)
            spread = (variance(memory, state) + variance(memory, state + 2)) / 2
            stray = spins**2 * swerving * spread
            if raw:
                stray += LASTING * variance(memory, offset) * (along + across)
            _set(
                car,
                process_factor,
                state + 2,
                state,
                ahead * 1j * math.sqrt(rate * sideways + stray),
            )
            states[state + 2].noise = states[state].noise
            states[state + 2].share = states[state].share * share(rate * sideways, stray)
        _set(car, process_factor, state, state, ahead * math.sqrt(rate * square + stray))
        states[state].share *= share(rate * square, stray)


def velocity(memory: Memory, car: Any, column: int, weights: complex) -> tuple[complex, float]:
    """The velocity and its variance. Adds the slopes of ``dot(weights, velocity)`` to a column."""
    mean, slopes = memory.mean, memory.observation
    forward, speed = pair(mean, 0, FORWARD), _get(car, mean, 0, SPEED)
    swing = 1j * (1 - car.raw) * car.yaw_rate
    factor, carrier, spread = swing * mean[0, LEVER], 1 + 0j, variance(memory, SPEED)
    slopes[LEVER, column] += dot(weights, swing * forward)
    if car.kind == WHEELED:
        factor, speed, carrier = factor + speed, 0j, forward
        heading = variance(memory, FORWARD) + variance(memory, FORWARD + 1)
        spread = spread * (abs(forward) ** 2 + heading) + abs(factor) ** 2 * heading
    else:
        spread += variance(memory, SPEED + 2)
    slopes[SPEED, column] += dot(weights, carrier)
    if car.count > SCALARS:
        slopes[SPEED + 2, column] += dot(weights, carrier * 1j)
    slopes[FORWARD, column] += dot(weights, factor)
    slopes[FORWARD + 1, column] += dot(weights, factor * 1j)
    return speed + factor * forward, spread / 2


def across_heading(memory: Memory) -> float:
    left = 1j * direction(pair(memory.mean, 0, FORWARD))
    return variance_along(memory, FORWARD, FORWARD + 1, left)


def keep_length(memory: Memory, car: Any) -> None:
    """After an update, put the heading vector back on the circle that it moves along.

    Its mean shrinks as its direction grows doubtful, and must grow again as that is learned.
    """
    before, after = pair(memory.moved, 0, FORWARD), pair(memory.mean, 0, FORWARD)
    if max(car.across, abs(after - before) ** 2) < (VAGUE * abs(before)) ** 2:
        square = dot(direction(before), after) ** 2 + car.across - across_heading(memory)
        set_pair(memory.mean, 0, FORWARD, direction(after) * math.sqrt(max(square, 0.0)))


def constrain(memory: Memory, car: Any) -> bool:
    """Set up two readings, of what is true of any vehicle. Returns whether either is news."""
    clear(memory.observation)
    stretch, sideslip = _keep_scale(memory, car), _keep_straight(memory, car)
    memory.residual[0, 0], memory.residual[0, 1] = stretch, sideslip
    return not (math.isnan(stretch) and math.isnan(sideslip))


def _keep_scale(memory: Memory, car: Any) -> float:
    """The heading vector is about one long, in its direction.

    That is a compass's, or the course of a vehicle that is too fast to be reversing, or its own.
    """
    forward, ahead = pair(memory.mean, 0, FORWARD), complex(car.x, car.y)
    car.x = car.y = 0.0
    if ahead == 0 and car.kind != WHEELED:
        speed = _get(car, memory.mean, 0, SPEED)
        spread = math.sqrt(variance(memory, SPEED) + variance(memory, SPEED + 2))
        ahead = speed if abs(speed) > WALKING + spread else 0j
    known, ahead = ahead != 0, direction(forward if ahead == 0 else ahead)
    gap = 1 - dot(ahead, forward)
    if variance_along(memory, FORWARD, FORWARD + 1, ahead) <= max(2 * SCALE_SD, abs(gap) / 3) ** 2:
        return math.nan
    across = variance_along(memory, FORWARD, FORWARD + 1, ahead * 1j)
    memory.observation[FORWARD, 0], memory.observation[FORWARD + 1, 0] = ahead.real, ahead.imag
    memory.noise[0, 0] = math.sqrt(SCALE_SD**2 + min(across, VAGUE**2) ** 2 / 2)
    return gap if known or across < (VAGUE * abs(forward)) ** 2 else math.nan


def _keep_straight(memory: Memory, car: Any) -> float:
    """The rear axle does not move sideways: the non-holonomic constraint."""
    if car.count == SCALARS or car.since < memory.clock.step / 2:
        return math.nan
    mean, slopes, raw = memory.mean, memory.observation, car.raw
    speed, forward, blur = _get(car, mean, 0, SPEED), 1 + 0j, 0.0
    left = 1j - mean[0, SKEW] if raw else 1j
    if car.kind != WHEELED:
        forward = pair(mean, 0, FORWARD)
        slopes[FORWARD, 1], slopes[FORWARD + 1, 1] = dot(left, speed), dot(left * 1j, speed)
        for axis in (direction(forward), direction(forward) * 1j):
            heading = variance_along(memory, FORWARD, FORWARD + 1, axis)
            blur += LASTING * heading * variance_along(memory, SPEED, SPEED + 2, axis * 1j)
    slopes[SPEED, 1], slopes[SPEED + 2, 1] = (forward * left).real, (forward * left).imag
    slopes[LEVER, 1] = -raw * car.yaw_rate
    if raw:
        slopes[SKEW, 1] = -dot(forward, speed)
    sideslip = memory.noises[memory.states[SIDESLIP].cause].variance
    memory.noise[1, 1], car.since = math.sqrt((sideslip + blur) / car.since), 0.0
    return float(raw * car.yaw_rate * mean[0, LEVER] - dot(forward * left, speed))


def _input(memory: Memory, car: Any, which: int, dt: float) -> tuple[float, float, float]:
    if which >= car.inputs:
        return 0.0, 0.0, 0.0
    return take_input(memory, car.channel + which, dt)


def _get(car: Any, rows: np.ndarray, row: int, state: int) -> complex:
    return complex(rows[row, state], 0.0 if car.count == SCALARS else rows[row, state + 2])


def _set(car: Any, rows: np.ndarray, row: int, state: int, value: complex) -> None:
    rows[row, state] = value.real
    if car.count > SCALARS:
        rows[row, state + 2] = value.imag
