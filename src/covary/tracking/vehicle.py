"""A car or a wheeled robot on a plane: its prior, and the states that it shows."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from covary.algebra import arrays
from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels.tracker.memory import HEADING, INERTIAL, STATE, WHEELED
from covary.kernels.tracker.vehicle import (
    ACCEL_BIAS,
    FORWARD,
    GYRO_BIAS,
    GYRO_GAIN,
    POSITION,
    SCALE_SD,
    SPEED,
    TILT_BIAS,
)
from covary.tracking.levels import Learned, Level, noises
from covary.tracking.motion import Dynamics

# Each state that is shown, and its sd if the prior leaves it out.
SHOWN = {
    "x": math.inf,
    "y": math.inf,
    "heading": math.inf,
    "speed": 20.0,  # m/s: any road
    "accel_bias": 1.0,  # m/s²: gravity's share on a hill, or with a mounting 6° off
    "gyro_bias": 0.015,  # rad/s: about a degree a second, as for a phone
    "wheel_scale": SCALE_SD,
}
NAMES = tuple(SHOWN)
ANGLE, SCALE = NAMES.index("heading"), NAMES.index("wheel_scale")
PLAIN = {"x": POSITION, "y": POSITION + 1, "gyro_bias": GYRO_BIAS}  # held as they are shown
CARRIED = {"speed": SPEED, "accel_bias": ACCEL_BIAS}  # without wheels, held times the heading
GAIN_SD = 0.02  # of the gyro, which a tilted mounting changes too
LEVER_SD = 0.7  # metres from the rear axle to the sensors, which are on the roof or a seat
# Of a raw IMU: m/s³ from the gyros' bias, m/s² of the forces' bias, and radians askew.
RAW_SD = 0.015, 0.015, 0.15, 0.15, 0.1
ANY_HEADING = math.pi / math.sqrt(3)  # the sd of an angle that is uniform on the circle
PLANAR = ("accel", "yaw_rate")
LEVELLED = (*PLANAR, "lateral", "pitching", "rolling")
FASTEST_WHEELS = 0.09  # seconds; samples that come faster than ten a second are averaged

# Per √second, in the order of the kernel's causes.
NOISES = {
    "slip": Learned(0.04, least=0.03, within=2.5),  # m; the body sways, however smooth the road
    "yaw": Learned(3e-4, within=5),  # rad
    "steering": Learned(0.35, least=0.3, within=2),  # rad; a straight road may end in a corner
    "throttle": Learned(0.7, least=0.3, within=2),  # m/s; logs in town show 0.6 to 0.7
    "accel_drift": Learned(0.03),  # m/s²; on hills it is ten times that
    "gyro_drift": 5e-5,  # rad/s; this and the next are too slow for a log to show
    "scale_drift": 3e-4,
    "sideslip": 0.03,  # m, of the rear axle
}


class Vehicle(Dynamics):
    """A vehicle that moves along its heading, in metres, seconds and radians.

    An ``Imu`` or a ``RawImu`` drives it, whose errors are learned. A sensor of ``speed`` is taken
    to count wheel turns: it reads ``wheel_scale`` times the true speed, and is negative in reverse.
    Heading is anticlockwise from the x axis. Neither heading nor speed needs a starting value.

    >>> Vehicle(noise={"slip": 0.1})
    Vehicle(x, y, heading, speed, accel_bias, gyro_bias, wheel_scale)
    """

    kind = WHEELED
    step = 0.21  # a straight line between steps is off by under 2 cm in hard braking

    def __init__(self, *, noise: Mapping[str, Level] | None = None) -> None:
        super().__init__(NAMES, ["heading"])
        self.noises = noises(noise, list(NOISES), list(NOISES.values()), "noise")

    def fitted_to(self, read: set[str], inputs: Sequence[str]) -> Self:
        if tuple(inputs) not in ((), PLANAR, LEVELLED):
            raise CovaryError("The only input that a Vehicle takes is one Imu() or RawImu().")
        fitted, carried = copy.copy(self), [SHOWN[name] for name in CARRIED]
        raw = RAW_SD if tuple(inputs) == LEVELLED else ()
        if "speed" not in read:
            fitted.kind, fitted.names, carried = INERTIAL, NAMES[:SCALE], carried * 2
        elif raw:
            carried += [1.0, SHOWN["accel_bias"]]  # sideways
        first = [np.inf, np.inf, 1, 1, SHOWN["gyro_bias"], GAIN_SD, LEVER_SD]
        fitted.widest = np.array([*first, *carried, *raw])
        return fitted

    def channel(self, name: str) -> dict[str, Any] | None:
        if name == "heading":
            return {"kind": HEADING, "state": FORWARD, "partner": FORWARD + 1}
        if name == "speed":
            return {"kind": STATE, "state": SPEED, "pool": FASTEST_WHEELS}
        return {"kind": STATE, "state": PLAIN[name]} if name in PLAIN else None

    def velocity(self) -> dict[str, int]:
        return {}

    def velocity_of(self, shown: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return shown["speed"] * np.cos(shown["heading"]), shown["speed"] * np.sin(shown["heading"])

    def start(self, prior: Belief, known: list[int]) -> Belief:
        full, size = Dynamics(NAMES, ()).start(prior, known), len(self.widest)
        unknown = full.unknown()
        sd = np.where(unknown, list(SHOWN.values()), full.sd())
        mean = np.where(unknown, np.eye(len(NAMES))[SCALE], full.mean)
        own = np.diag(np.where(unknown & np.isfinite(sd), sd, 0))
        # A row for each state: its mean, and its factor with a spare source for each held state.
        shown = np.column_stack([mean, full.factor * ~unknown[:, None], own, np.zeros((7, size))])
        spare = np.eye(shown.shape[1])[-size:]
        held = spare * np.where(np.arange(size) >= GYRO_GAIN, self.widest, 0)[:, None]
        held[list(PLAIN.values())] = shown[[NAMES.index(name) for name in PLAIN]]

        # The exact moments of (cos, sin): a part that follows the heading, and two that do not.
        kept, lost = math.exp(-(sd[ANGLE] ** 2) / 2), -math.expm1(-2 * sd[ANGLE] ** 2) / 2
        rest = max(lost - (kept * sd[ANGLE]) ** 2, 0) if kept else lost
        bend = [(1 - kept**2) / math.sqrt(2), 1j * math.sqrt(rest)] @ spare[FORWARD : FORWARD + 2]
        forward = kept * np.append(1, 1j * shown[ANGLE, 1:] - shown[SCALE, 1:]) + bend
        forward *= np.exp(1j * mean[ANGLE]) / mean[SCALE]
        held[FORWARD : FORWARD + 2] = forward.real, forward.imag
        for name, state in CARRIED.items():
            row = shown[NAMES.index(name)]
            if self.kind == WHEELED:
                held[state] = row * mean[SCALE]
            else:
                product = np.linalg.norm(row[1:]) * np.linalg.norm(forward[1:]) / math.sqrt(2)
                vector = row[0] * forward + product * (spare[state] + 1j * spare[state + 2])
                vector[1:] += forward[0] * row[1:]
                if size > TILT_BIAS and state == ACCEL_BIAS:  # the vehicle leans sideways too
                    vector[1:] += 1j * forward[0] * self.widest[state] * spare[state + 2, 1:]
                held[[state, state + 2]] = vector.real, vector.imag
        return Belief(held[:, 0], held[:, 1:], np.eye(size)[:, :2][:, unknown[:2]])

    def show(self, means: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shown = np.zeros((len(means), len(self.names)))
        jacobian = np.zeros((len(means), means.shape[1], len(self.names)))
        speed, bias = (NAMES.index(name) for name in CARRIED)
        for name, state in (PLAIN | CARRIED if self.kind == WHEELED else PLAIN).items():
            shown[:, NAMES.index(name)], jacobian[:, state, NAMES.index(name)] = means[:, state], 1

        def set_slope(x: int, y: int, of: int, slope: np.ndarray) -> None:
            jacobian[:, x, of], jacobian[:, y, of] = slope.real, slope.imag

        ahead, length, along, turn, doubt = _polar(means, sources, FORWARD, FORWARD + 1)
        if self.kind == WHEELED:
            # Until the fixes have fixed the length, it is mostly what is known of any wheel.
            weight = SCALE_SD**2 / (SCALE_SD**2 + along + (length * doubt**2) ** 2 / 2)
            length, stretch = 1 + weight * (length - 1), np.sqrt(weight) * ahead
            shown[:, speed], shown[:, SCALE] = means[:, SPEED] * length, 1 / length
            jacobian[:, SPEED, speed] = length
            set_slope(FORWARD, FORWARD + 1, speed, means[:, SPEED] * stretch)
            set_slope(FORWARD, FORWARD + 1, SCALE, -stretch / length**2)
        else:
            # Only acceleration shows which way the front is. In motion, the course says more.
            course, _, _, swerve, course_doubt = _polar(means, sources, SPEED, SPEED + 2)
            sign = np.where(((course / ahead).real < 0) & (doubt < 0.5), -1, 1)
            moving = course_doubt < 0.999 * doubt  # the two tie while both are unknown
            ahead, turn = np.where(moving, sign * course, ahead), turn * ~moving
            for of, state in zip((speed, bias), CARRIED.values(), strict=True):
                shown[:, of] = means[:, state] * ahead.real + means[:, state + 2] * ahead.imag
                set_slope(state, state + 2, of, ahead)
            set_slope(SPEED, SPEED + 2, ANGLE, swerve * moving)
        shown[:, ANGLE] = np.angle(ahead)
        set_slope(FORWARD, FORWARD + 1, ANGLE, turn)
        return shown, jacobian


def _polar(means: np.ndarray, sources: np.ndarray, x: int, y: int) -> tuple[np.ndarray, ...]:
    """A vector's direction, length and the variance of that; its angle's gradient and sd."""
    vector = means[:, x] + 1j * means[:, y]
    unit = np.exp(1j * np.angle(vector))
    turn = np.array([[unit.real, unit.imag], [-unit.imag, unit.real]]).transpose(2, 0, 1)
    along, across = arrays.squares(turn @ sources[:, :, x : y + 1 : y - x].mT).T
    lever = np.maximum(abs(vector), np.sqrt(across) / ANY_HEADING + np.finfo(float).tiny)
    return unit, abs(vector), along, 1j * unit / lever, np.sqrt(across) / lever
