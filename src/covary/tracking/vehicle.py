"""A car or a wheeled robot on a plane, and its inertial sensor."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels.tracker.loop import SCALE_SD
from covary.kernels.tracker.memory import HEADING, INERTIAL, INPUT, STATE, WHEELED
from covary.kernels.tracker.motion import (
    ACCEL_BIAS,
    FORWARD,
    GYRO_BIAS,
    GYRO_GAIN,
    POSITION,
    VELOCITY,
)
from covary.tracking.levels import Learned, Level, Levels, noises
from covary.tracking.motion import Dynamics
from covary.tracking.sensors import Input

NAMES = ("x", "y", "heading", "speed", "accel_bias", "gyro_bias", "wheel_scale")
SPEED, SCALE = NAMES.index("speed"), NAMES.index("wheel_scale")
ANGLE = NAMES.index("heading")
HELD = {"x": POSITION, "y": POSITION + 1, "accel_bias": ACCEL_BIAS, "gyro_bias": GYRO_BIAS}
INPUTS = ("accel", "yaw_rate")
FULL_SCALE = 160.0, 35.0  # 16 g and 2000°/s: a sample beyond these is a logger's fault
# What is believed of a state that the prior leaves out. The position is flat.
PRIOR_SD = np.array([0, 0, math.inf, 20, 0.5, 0.025, SCALE_SD])
GAIN_SD = 0.01  # of the gyro, which a tilted mounting changes too; it is held, but not shown
ANY_HEADING = math.pi / math.sqrt(3)  # the sd of an angle that is uniform on the circle

# Per √second, in the order of the kernel's causes.
NOISES = {
    "slip": Learned(0.02, within=2.5),
    "yaw": Learned(1e-4, within=8),
    "steering": Learned(0.35, least=0.3, within=2),  # a straight road does not rule out a corner
    "throttle": Learned(1.0, within=2),
    "accel_drift": Learned(0.03),
    "gyro_drift": Learned(2e-5, within=8),
    "scale_drift": Learned(2.5e-4, within=3),
}


class Imu(Input):
    """Forward acceleration in m/s² and anticlockwise yaw rate in rad/s, which drive a Vehicle.

    ``sd`` is the noise of one sample of each. Left out, it is measured from the samples.

    >>> Imu(sd=[0.1, 0.005])
    Imu(accel, yaw_rate)
    """

    def __init__(self, *, sd: Levels = None) -> None:
        super().__init__(*INPUTS)
        self.noises = noises(sd, INPUTS, [Learned(), Learned()], "sd")

    def channels(self, motion: Dynamics) -> list[dict[str, Any]]:
        return [{"kind": INPUT, "most": most} for most in FULL_SCALE]


class Vehicle(Dynamics):
    """A vehicle that moves along its heading, in metres, seconds and radians.

    An ``Imu`` drives it, whose biases and gyro gain are learned. A sensor of ``speed`` is taken to
    count wheel turns: it reads ``wheel_scale`` times the true speed, and is negative in reverse.
    Heading is anticlockwise from the x axis. Neither heading nor speed needs a starting value.

    >>> Vehicle(noise={"slip": 0.1})
    Vehicle(x, y, heading, speed, accel_bias, gyro_bias, wheel_scale)
    """

    kind = WHEELED

    def __init__(self, *, noise: Mapping[str, Level] | None = None) -> None:
        super().__init__(NAMES, ["heading"])
        self.noises = noises(noise, list(NOISES), list(NOISES.values()), "noise")
        self.widest = np.array([np.inf, np.inf, 1, 1, *PRIOR_SD[4:6], GAIN_SD, PRIOR_SD[SPEED]])

    def fitted_to(self, read: set[str], inputs: Sequence[str]) -> Self:
        if inputs and tuple(inputs) != INPUTS:
            raise CovaryError("The only input that a Vehicle takes is one Imu().")
        if "speed" in read:
            return self
        unwheeled = copy.copy(self)
        unwheeled.kind, unwheeled.names = INERTIAL, NAMES[:SCALE]
        unwheeled.widest = np.append(self.widest, PRIOR_SD[SPEED])
        return unwheeled

    def channel(self, name: str) -> dict[str, int]:
        super().channel(name)
        if name == "heading":
            return {"kind": HEADING, "state": FORWARD, "partner": FORWARD + 1}
        if name == "wheel_scale":
            raise CovaryError(
                "No sensor reads 'wheel_scale'. Put what you know of it in the prior."
            )
        return {"kind": STATE, "state": HELD.get(name, VELOCITY)}

    def start(self, prior: Belief, known: list[int]) -> Belief:
        mean, factor, flat, *_ = Dynamics(NAMES, ()).start(prior, known)
        unknown = np.abs(np.asarray(flat)).sum(axis=1) > 0
        sd = np.where(unknown, PRIOR_SD, np.linalg.norm(factor, axis=1))
        mean = np.where(unknown, np.eye(len(NAMES))[SCALE], mean)
        own = np.diag(np.where(unknown & np.isfinite(sd), sd, 0))
        factor = np.hstack([factor * ~unknown[:, None], own, np.zeros((len(NAMES), 5))])

        # The exact moments of (cos, sin): a part that follows the heading, and two that do not.
        kept, spare = math.exp(-(sd[ANGLE] ** 2) / 2), np.eye(factor.shape[1])[-5:]
        lost = -math.expm1(-2 * sd[ANGLE] ** 2) / 2
        rest = max(lost - (kept * sd[ANGLE]) ** 2, 0) if kept else lost
        bend = (1 - kept**2) / math.sqrt(2) * spare[0] + 1j * math.sqrt(rest) * spare[1]
        ahead = np.exp(1j * mean[ANGLE]) / mean[SCALE]
        forward = ahead * np.append(kept, kept * (1j * factor[ANGLE] - factor[SCALE]) + bend)

        shown = np.column_stack([mean, factor])  # the mean, and then the factor
        held = np.zeros((len(self.widest), shown.shape[1]))
        held[list(HELD.values())] = shown[[NAMES.index(name) for name in HELD]]
        held[GYRO_GAIN, 1:] = GAIN_SD * spare[4]
        held[FORWARD : FORWARD + 2] = forward.real, forward.imag
        if self.kind == WHEELED:
            held[VELOCITY] = shown[SPEED] * mean[SCALE]
        else:
            product = sd[SPEED] * np.linalg.norm(forward[1:]) / math.sqrt(2)
            velocity = mean[SPEED] * forward
            velocity[1:] += forward[0] * factor[SPEED] + product * (spare[2] + 1j * spare[3])
            held[VELOCITY:] = velocity.real, velocity.imag
        return Belief(held[:, 0], held[:, 1:], np.eye(len(held))[:, :2][:, unknown[:2]])

    def show(self, means: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shown = np.zeros((len(means), len(self.names)))
        jacobian = np.zeros((len(means), means.shape[1], len(self.names)))
        for name, state in HELD.items():
            shown[:, NAMES.index(name)], jacobian[:, state, NAMES.index(name)] = means[:, state], 1

        def set_slope(state: int, of: int, slope: np.ndarray) -> None:
            jacobian[:, state, of], jacobian[:, state + 1, of] = slope.real, slope.imag

        ahead, length, along, turn, doubt = _polar(means, sources, FORWARD)
        if self.kind == WHEELED:
            # Until the fixes have fixed the length, it is mostly what is known of any wheel.
            weight = SCALE_SD**2 / (SCALE_SD**2 + along + (length * doubt**2) ** 2 / 2)
            length, stretch = 1 + weight * (length - 1), np.sqrt(weight) * ahead
            shown[:, SPEED], shown[:, SCALE] = means[:, VELOCITY] * length, 1 / length
            jacobian[:, VELOCITY, SPEED] = length
            set_slope(FORWARD, SPEED, means[:, VELOCITY] * stretch)
            set_slope(FORWARD, SCALE, -stretch / length**2)
        else:
            # Only acceleration shows which way the front is. In motion, the course says more.
            course, speed, _, swerve, course_doubt = _polar(means, sources, VELOCITY)
            sign = np.where(((course / ahead).real < 0) & (doubt < 0.5), -1, 1)
            moving = course_doubt < doubt
            ahead, turn = np.where(moving, sign * course, ahead), turn * ~moving
            shown[:, SPEED] = speed * (course / ahead).real
            set_slope(VELOCITY, SPEED, ahead)
            set_slope(VELOCITY, ANGLE, swerve * moving)
        shown[:, ANGLE] = np.angle(ahead)
        set_slope(FORWARD, ANGLE, turn)
        return shown, jacobian


def _polar(means: np.ndarray, sources: np.ndarray, state: int) -> tuple[np.ndarray, ...]:
    """A vector's direction, length and the variance of that; its angle's gradient and sd."""
    vector = means[:, state] + 1j * means[:, state + 1]
    unit = np.exp(1j * np.angle(vector))
    turned = (sources[:, :, state] + 1j * sources[:, :, state + 1]) * unit.conj()[:, None]
    along, across = (np.einsum("ij,ij->i", part, part) for part in (turned.real, turned.imag))
    lever = np.maximum(abs(vector), np.sqrt(across) / ANY_HEADING + np.finfo(float).tiny)
    return unit, abs(vector), along, 1j * unit / lever, np.sqrt(across) / lever
