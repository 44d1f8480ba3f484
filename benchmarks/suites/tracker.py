"""The tracker: one online update, an hour's log from file to file, and memory over a long run."""

import math
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
from filterpy.common import Q_continuous_white_noise
from filterpy.kalman import KalmanFilter

import covary as cv
from benchmarks.harness import Row, race
from covary.tracking import ConstantVelocity, LatLon, Sensor, simulate_drive

DT, STEPS, HOUR = 0.1, 2000, 3600


def rows():
    yield online(sd=2.0, noise=1.0)
    yield online(sd=None, noise=None)
    yield hour()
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
    return race(work, ours, {"filterpy": theirs}, 2, agree)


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
        command = [Path(sys.executable).with_name("covary"), "track", "--smooth", "-o", "track.csv"]
        for name, table in log.items():
            pl.DataFrame(table).write_csv(Path(folder, f"{name}.csv"))
            command += [f"--{name}", f"{name}.csv"]
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        took = time.perf_counter() - start
    figure = f"{took / HOUR:.2%} ({took:.1f} s)"
    return Row("covary track --smooth, an hour at 100 Hz", figure, "2%", took < 0.02 * HOUR)


def long_run(steps=1_000_000):
    tracker = cv.Tracker(ConstantVelocity(), gps=Sensor("x", "y"))
    for step in range(steps):
        if step == steps // 10:
            tracemalloc.start()
        tracker.update(step * DT, "gps", (step + math.sin(step**2), math.cos(step**2)))
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return Row("memory of a million online updates", f"{peak:.2f} MB", "1 MB", peak < 1)
