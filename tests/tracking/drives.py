"""Scores a track against the truth, and feeds a log to a tracker one reading at a time."""

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import chi2


def errors(track, truth):
    true = np.column_stack([np.interp(track.times, truth["t"], truth[axis]) for axis in "xy"])
    return track.states[["x", "y"]].mean - true


def rmse(track, truth, since=-np.inf, until=np.inf):
    error = errors(track, truth)[(track.times >= since) & (track.times < until)]
    return np.sqrt((error**2).sum(axis=1).mean())


def coverage(track, truth):
    """The share of times at which the 95% ellipse holds the truth."""
    error, cov = errors(track, truth), track.states[["x", "y"]].cov
    known = np.isfinite(error).all(axis=1)
    squares = error[known] * np.linalg.solve(cov[known], error[known, :, None])[..., 0]
    return np.mean(squares.sum(axis=1) < chi2(2).ppf(0.95))


def readings(log):
    """Each (t, sensor, values), in order of time."""
    rows = [
        (row[0], sensor, row[1:])
        for sensor, table in log.items()
        for row in np.column_stack(list(table.values())).tolist()
    ]
    return sorted(rows, key=lambda row: row[0])


def raw_imu(drive, mounting, rng):
    """What an IMU feels that is turned by a rotation vector, on a road that rises and falls."""
    t, heading, speed = (drive.truth[name] for name in ("t", "heading", "speed"))
    heading, distance = np.unwrap(heading), np.cumsum(speed) * (t[1] - t[0])
    angles = np.column_stack([heading, 0.06 * np.sin(distance / 40), 0.03 * np.sin(distance / 25)])
    body = Rotation.from_euler("ZYX", angles)
    velocity = speed[:, None] * body.apply([1, 0, 0]) / np.cos(angles[:, 1:2])
    force = body.inv().apply(np.gradient(velocity, t, axis=0) + np.array([0, 0, 9.81]))
    rates = (body[:-2].inv() * body[2:]).as_rotvec() / (t[2] - t[0])
    rates, turned = np.vstack([rates[:1], rates, rates[-1:]]), Rotation.from_rotvec(mounting)
    force = turned.apply(force) + rng.normal(0, 0.1, 3) + rng.normal(0, 0.05, force.shape)
    rates = turned.apply(rates) + rng.normal(0, 0.005, 3) + rng.normal(0, 0.002, rates.shape)
    return dict(
        zip(["t", "ax", "ay", "az", "gx", "gy", "gz"], [t, *force.T, *rates.T], strict=True)
    )


def only(log, sensors):
    return {name: log[name] for name in sensors.split()}


def held(table, copies, period):
    """The table as a logger writes it that repeats the last reading until there is a new one."""
    repeated = {name: np.repeat(column, copies) for name, column in table.items()}
    return repeated | {"t": repeated["t"] + np.tile(np.arange(copies), len(table["t"])) * period}
