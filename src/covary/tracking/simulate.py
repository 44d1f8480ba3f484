"""A simulated city drive, with the sensors that a car carries and the faults that they have."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covary.errors import CovaryError

Columns = dict[str, np.ndarray]
MOST_SAMPLES = 50_000_000
CORRELATION_TIME = 60.0  # seconds, of the error of the GPS


class Drive(NamedTuple):
    """What happened, and what the sensors made of it."""

    truth: Columns  # t, x, y, heading and speed, at the times of the IMU
    log: dict[str, Columns]  # a table for each sensor


def simulate_drive(
    seconds: float = 120,
    *,
    rng: Any = None,
    gps_sd: float = 2.0,
    gps_period: float = 1.0,
    gps_persistence: float = 0.6,
    gps_latency: float = 0.0,
    lidar_sd: float = 0.3,
    lidar_drift: float = 0.0,
    lidar_period: float | None = None,
    imu_rate: float = 50,
    outages: Sequence[tuple[float, float]] = (),
    spikes: float = 0.0,
    start_speed: float = 0.0,
    reversing: bool = False,
) -> Drive:
    """A car that speeds up, turns corners, waits at lights and, if ``reversing``, backs up.

    Its accelerometer and gyro are biased, and its wheel speed is off by a few percent. There are
    no fixes during the ``outages``, and the share ``spikes`` of the others is 10 to 50 sds off.
    The share ``gps_persistence`` of the GPS's variance persists for about a minute. With a
    ``lidar_drift``, the lidar is odometry in a frame of its own, off by that share over 100 m.

    >>> drive = simulate_drive(60, rng=0, outages=[(20, 40)])
    >>> {sensor: len(table["t"]) for sensor, table in drive.log.items()}
    {'gps': 41, 'imu': 3001, 'speed': 601}
    """
    if not (min(seconds, imu_rate, gps_period) > 0 and 1 <= seconds * imu_rate <= MOST_SAMPLES):
        raise CovaryError(
            "seconds, imu_rate and gps_period must be positive, and give from 1 to "
            f"{MOST_SAMPLES:,} IMU samples."
        )
    if not 0 <= gps_persistence <= 1:
        raise CovaryError(
            f"gps_persistence is {gps_persistence!r}, but must be a share from 0 to 1."
        )
    rng = np.random.default_rng(rng)
    slow = rng.spawn(1)[0]  # so that the errors that persist change nothing else
    t = np.arange(round(seconds * imu_rate) + 1) / imu_rate
    speed, yaw_rate = _manoeuvres(t, rng, start_speed, reversing)
    heading = rng.uniform(-np.pi, np.pi) + _integral(yaw_rate, t)
    path = _integral(speed * np.exp(1j * heading), t)

    def every(period: float) -> np.ndarray:
        return np.arange(0, len(t), max(round(period * imu_rate), 1))

    def fixes(period: float, sd: float, places: np.ndarray, persistence: float = 0) -> Columns:
        rows = every(period)
        for start, stop in outages:
            rows = rows[(t[rows] < start) | (t[rows] >= stop)]
        error = _normal_pairs(rng, len(rows))
        wild = rng.uniform(10, 50, len(rows)) * error / abs(error)
        kept, lasting = np.exp(-np.diff(t[rows], prepend=-np.inf) / CORRELATION_TIME), 0j
        for i, fresh in enumerate(_normal_pairs(slow, len(rows) * (persistence > 0))):
            lasting = kept[i] * lasting + (1 - kept[i] ** 2) ** 0.5 * fresh
            error[i] = (1 - persistence) ** 0.5 * error[i] + persistence**0.5 * lasting
        read = places[rows] + sd * np.where(rng.random(len(rows)) < spikes, wild, error)
        return {"t": t[rows], "x": read.real, "y": read.imag}

    def inertial(true: np.ndarray, noise: float, bias: float, walk: float) -> np.ndarray:
        wander = np.cumsum(rng.normal(0, walk / imu_rate**0.5, len(t)))
        return true + rng.normal(0, bias) + wander + rng.normal(0, noise, len(t))  # type: ignore[no-any-return]

    accel = inertial(np.gradient(speed, t), noise=0.1, bias=0.15, walk=0.005)
    gyro = inertial(yaw_rate, noise=0.005, bias=0.005, walk=2e-5)
    rows = every(0.1)
    wheels = speed[rows] * rng.normal(1, 0.02) + rng.normal(0, 0.1, len(rows))
    log = {
        "gps": fixes(gps_period, gps_sd, np.interp(t - gps_latency, t, path), gps_persistence),
        "imu": {"t": t, "accel": accel, "yaw_rate": gyro},
        "speed": {"t": t[rows], "speed": wheels},
    }
    if lidar_period:
        poses = _odometry(path, lidar_drift, slow) if lidar_drift else path
        log["lidar"] = fixes(lidar_period, lidar_sd, poses)
    heading = np.angle(np.exp(1j * heading))
    return Drive({"t": t, "x": path.real, "y": path.imag, "heading": heading, "speed": speed}, log)


def _odometry(path: np.ndarray, drift: float, rng: np.random.Generator) -> np.ndarray:
    """The path on other axes, whose turn wanders with the distance, and at a scale that is off."""
    steps = np.diff(path, prepend=path[0])
    wander = np.cumsum(rng.normal(0, drift * np.sqrt(3 * abs(steps) / 100)))
    turn = rng.uniform(-np.pi, np.pi) + wander
    return np.asarray(np.cumsum(steps * np.exp(1j * turn)) * rng.normal(1, drift))


def _normal_pairs(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.normal(size=count) + 1j * rng.normal(size=count)


def _manoeuvres(
    t: np.ndarray, rng: np.random.Generator, speed: float, reversing: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The speed and yaw rate at each time, eased between a list of waypoints."""
    waypoints = [(0.0, speed, 0.0)]

    def reach(speed: float, hold: float, yaw_rate: float = 0.0) -> None:
        now, current, _ = waypoints[-1]
        now += 1.5 + abs(speed - current) / rng.uniform(1, 2)
        waypoints.extend([(now, speed, yaw_rate), (now + hold, speed, yaw_rate)])

    reach(speed, rng.uniform(1, 8))
    while waypoints[-1][0] < t[-1]:
        if reversing and waypoints[-1][1] == 0:
            reach(-2, rng.uniform(2, 6), rng.uniform(-0.2, 0.2))
            reach(0, 1)
        reach(rng.uniform(8, 15), rng.uniform(2, 10), rng.normal(0, 0.02))
        if rng.random() < 0.25:
            reach(0, rng.uniform(3, 15))
        else:
            corner = rng.uniform(4, 7)
            reach(corner, 0.1)
            reach(corner, rng.uniform(1.5, 3.5), rng.choice([-1, 1]) * rng.uniform(0.3, 0.45))
            reach(corner, 0.1)
    times, speeds, yaw_rates = np.transpose(waypoints)
    whole, part = np.divmod(np.interp(t, times, np.arange(len(times))), 1)
    eased = whole + part * part * (3 - 2 * part)
    index = np.arange(len(times))
    return np.interp(eased, index, speeds), np.interp(eased, index, yaw_rates)


def _integral(rate: np.ndarray, t: np.ndarray) -> np.ndarray:
    return np.concatenate([[0.0], np.cumsum((rate[1:] + rate[:-1]) / 2 * np.diff(t))])
