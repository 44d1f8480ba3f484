"""The tracker: one online update, the command on a long log and a short one, and memory."""

import math
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from filterpy.common import Q_continuous_white_noise
from filterpy.kalman import KalmanFilter

import covary as cv
from benchmarks.harness import Row, race, seconds
from covary.tracking import ConstantVelocity, LatLon, Sensor, simulate_drive

DT, STEPS, HOUR = 0.1, 2000, 3600
TRACK = [sys.executable, "-m", "covary", "track", "--smooth"]
EXAMPLE = Path(__file__).parents[2] / "examples" / "drive"


def rows():
    yield online(sd=2.0, noise=1.0)
    yield online(sd=None, noise=None)
    yield hour()
    yield from example()
    yield long_run()


def online(sd, noise):
    fixes = np.random.default_rng(0).normal(0, 2, (STEPS, 2)) + np.arange(STEPS)[:, None]

    def ours():
        tracker = cv.Tracker(ConstantVelocity(noise=noise), gps=Sensor("x", "y", sd=sd))
        for step, fix in enumerate(fixes):
            tracker.update(step * DT, "gps", fix)
        return tracker.estimate().mean

    def theirs():
        peer = KalmanFilter(4, 2)
        peer.F, peer.H = np.eye(4) + DT * np.eye(4, k=2), np.eye(2, 4)
        peer.Q = Q_continuous_white_noise(2, DT, 1.0, block_size=2, order_by_dim=False)
        peer.R, peer.P = 4 * np.eye(2), 1e6 * np.eye(4)
        for fix in fixes:
            peer.predict()
            peer.update(fix)
        return peer.x[:, 0]

    def agree(mine, other):  # learned levels are not the peer's, so the estimates differ a little
        np.testing.assert_allclose(mine, other, atol=1e-6 if sd else 2)

    work = f"{STEPS} online updates, 4 states, noise {'stated' if sd else 'learned'}"
    return race(work, ours, {"filterpy": theirs}, 4, agree)


def hour():
    log = simulate_drive(
        HOUR, rng=1, imu_rate=100, gps_period=0.1, lidar_period=0.1, spikes=0.02
    ).log
    lat, lon = LatLon(origin=(48, 11)).degrees(log["gps"]["x"], log["gps"]["y"])
    log["gps"] = {"t": log["gps"]["t"], "lat": lat, "lon": lon}
    between = log["imu"]["t"] + 0.003  # the wheels have a clock of their own, also at 100 Hz
    wheels = np.interp(between, log["speed"]["t"], log["speed"]["speed"])
    log["speed"] = {"t": between, "speed": np.random.default_rng(0).normal(wheels, 0.1)}
    with tempfile.TemporaryDirectory() as folder:
        command = [*TRACK, "-o", "track.csv"]
        for name, table in log.items():
            pl.DataFrame(table).write_csv(Path(folder, f"{name}.csv"))
            command += [f"--{name}", f"{name}.csv"]
        job = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
        job()  # which may compile
        took = seconds(job)
    return Row("covary track --smooth, an hour at 100 Hz", f"{took:.1f} s", "5 s", took <= 5)


def example():
    def job(command, **settings):
        env = os.environ | settings
        return lambda: subprocess.run(
            command, cwd=EXAMPLE, env=env, check=True, capture_output=True
        )

    track = [*TRACK, *(f"--{name}={name}.csv" for name in ("gps", "imu", "lidar"))]
    peers = {"import scipy.stats": job([sys.executable, "-c", "import scipy.stats"])}
    yield race("the example drive", job(track), peers, 0.5, lambda *_: None)
    with tempfile.TemporaryDirectory() as empty:
        ours = job(track, NUMBA_CACHE_DIR=empty)
        yield race("the example drive, with nothing cached", ours, peers, 0.5, lambda *_: None)


def long_run(steps=1_000_000):
    tracker = cv.Tracker(ConstantVelocity(), gps=Sensor("x", "y"))
    for step in range(steps):
        if step == steps // 10:
            tracemalloc.start()
        tracker.update(step * DT, "gps", (step + math.sin(step**2), math.cos(step**2)))
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return Row("memory of a million online updates", f"{peak:.2f} MB", "1 MB", peak < 1)
