"""Inertial sensors, which drive a Vehicle: one that is level, and one that is mounted any way."""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np

from covary.errors import CovaryError
from covary.kernels.tracker.memory import INPUT
from covary.kernels.tracker.vehicle import GRAVITY
from covary.tracking.levels import Learned, Levels, noises
from covary.tracking.model import Fields, TrackerModel
from covary.tracking.sensors import Input, Where
from covary.tracking.vehicle import LEVELLED, PLANAR, Vehicle

RAW = ("ax", "ay", "az", "gx", "gy", "gz")
MOST_ACCEL, MOST_TURN = 160.0, 35.0  # 16 g and 2000°/s: a sample beyond is a logger's fault
BRISK = 4.0  # m/s², which a car seldom exceeds
HILLS = 0.02  # (m/s²)² per second: how fast gravity's share of the force changes on hilly streets
WINDOW = 2.0  # seconds, over which fixes show a change of speed


class Imu(Input):
    """Forward acceleration in m/s² and anticlockwise yaw rate in rad/s, which drive a Vehicle.

    ``sd`` is the noise of one sample of each. Left out, it is measured from the samples.

    >>> Imu(sd=[0.1, 0.005])
    Imu(accel, yaw_rate)
    """

    def __init__(self, *, sd: Levels = None) -> None:
        super().__init__(*PLANAR)
        self.noises = noises(sd, PLANAR, [Learned(), Learned()], "sd")

    def channels(self, model: TrackerModel) -> Sequence[Fields]:
        lead = isinstance(model.motion, Vehicle)
        force, turn = ({"most": most, "lead": lead} for most in (MOST_ACCEL, MOST_TURN))
        tilt = {"most": MOST_TURN * GRAVITY, "wander": HILLS}
        return [own | {"kind": INPUT} for own in (force, turn, force, tilt, tilt)][
            : len(self.names)
        ]


class RawImu(Imu):
    """Specific force in m/s², gravity included, and turn rates in rad/s, on right-handed axes.

    ``up`` and ``forward`` are the vehicle's, on those axes. Left out, they are found from the log
    by ``filter``, ``smooth`` or ``learn``. The gyros follow gravity over hills.

    >>> imu = RawImu(up=(0, 0, -1), forward=(1, 0, 0))
    >>> imu.convert(np.array([[2, 0, -9.81, 0, 0, 0.1]]), str)[0, :2]
    array([ 2. , -0.1])
    """

    def __init__(
        self,
        *,
        sd: Levels = None,
        up: Sequence[float] | None = None,
        forward: Sequence[float] | None = None,
    ) -> None:
        super().__init__(sd=sd)
        self.noises += noises(None, LEVELLED[2:], [Learned()] * 3, "sd")
        self.columns, self.names = RAW, LEVELLED
        self.axes = None if up is None and forward is None else _axes(up, forward)
        self.tilt_bias = np.zeros(2)  # rad/s, of rolling and pitching

    def mounted(self, t: np.ndarray, values: np.ndarray, speeds: np.ndarray) -> Self:
        """This sensor, as its samples show it to be mounted, given rows of time and speed.

        Up is the mean force. Forward is where the rest of it follows the changes of speed, and the
        centripetal force lies to its side.
        """
        t, values = whole_samples(t, values, np.repeat([MOST_ACCEL, MOST_TURN], 3))
        level, felt, due = horizontal_forces(t, values, speeds)
        ahead = np.exp(1j * np.angle(np.vdot(due, felt)))
        found = copy.copy(self)
        found.axes = _axes(level[2], ahead.real * level[0] + ahead.imag * level[1])
        # Nobody rolls or pitches for long, so the mean of those rates is their bias.
        found.tilt_bias = found.axes[:2] @ values[:, 3:].mean(axis=0)
        return found

    def convert(self, values: np.ndarray, where: Where) -> np.ndarray:
        if self.axes is None:
            raise CovaryError(
                f"{where(0)}: how the IMU is mounted is not known. Give RawImu its up and forward, "
                "or start from tracker.learn(log)."
            )
        accel, lateral = self.axes[:2] @ values[:, :3].T
        roll, pitch = self.axes[:2] @ values[:, 3:].T - self.tilt_bias[:, None]
        yaw = values[:, 3:] @ self.axes[2]
        # The last two are how fast gravity's share of the two forces changes.
        return np.column_stack([accel, yaw, lateral, -GRAVITY * pitch, GRAVITY * roll])


def whole_samples(
    t: np.ndarray, values: np.ndarray, most: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An IMU's rows in order of time, with each value that is missing or too large interpolated."""
    order = np.argsort(t, kind="stable")
    t, values = t[order], values[order]
    for column, sound in zip(values.T, (abs(values) <= most).T, strict=True):
        if not sound.any():
            raise CovaryError("A column of the IMU's log has no sound value. Check its units.")
        column[~sound] = np.interp(t[~sound], t[sound], column[sound])
    return t, values


def horizontal_forces(
    t: np.ndarray, values: np.ndarray, speeds: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Some level axes; the force on them; and what it should be, as forward + i left.

    The forces are changes from one window to the next, in which hills have little part.
    """
    force, rates = np.hsplit(values, 2)
    up = force.mean(axis=0)
    level = _axes(up, np.eye(3)[np.argmax(abs(up) < 0.6 * np.linalg.norm(up))])
    knots = speeds[np.unique(speeds[:, 0] // WINDOW, return_index=True)[1], 0]
    knots, speed = knots[(knots >= t[0]) & (knots <= t[-1])], np.interp(t, *speeds.T)
    felt = window_means(t, force @ (level[0] + 1j * level[1]), knots)
    due = np.diff(np.interp(knots, *speeds.T)) / np.diff(knots)
    due = due.clip(-BRISK, BRISK) + 1j * window_means(t, speed * (rates @ level[2]), knots)
    return level, np.diff(felt), np.diff(due)


def window_means(t: np.ndarray, values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The mean of samples over the time from each knot to the next."""
    integral = np.cumsum(values * np.diff(t, prepend=t[0]))
    return np.asarray(np.diff(np.interp(knots, t, integral)) / np.diff(knots))


def _axes(up: object, forward: object) -> np.ndarray:
    """Unit rows: forward, left and up."""
    try:
        top, ahead = np.array([up, forward], float)
        left = np.cross(top, ahead).reshape(3)
    except (TypeError, ValueError):
        left = np.zeros(3)
    if not np.linalg.norm(left) > 0:
        raise CovaryError("An IMU's up and forward must be two different directions of 3 numbers.")
    rows = np.array([np.cross(left, top), left, top])
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))
