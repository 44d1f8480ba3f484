"""The laws of the tracker, and what it refuses."""

import copy
import pickle
import subprocess
import sys
import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm

from covary import CovaryError, Gaussian, Tracker
from covary.tracking import (
    ConstantAcceleration,
    ConstantVelocity,
    Imu,
    Input,
    LatLon,
    Learned,
    Motion,
    Pose,
    RandomWalk,
    RawImu,
    Sensor,
    SpeedCourse,
    State,
    Vehicle,
    offline,
    simulate_drive,
)
from covary.tracking.drive import drive_tracker
from tests.tracking.drives import held, only, raw_imu, readings

NAN = np.nan


def plain(**options):
    return Tracker(ConstantVelocity(noise=1), gps=Sensor("x", "y", sd=2), **options)


def assert_same(first, second, tolerance=1e-9):
    assert_allclose(first.mean, second.mean, rtol=tolerance, atol=tolerance)
    assert_allclose(first.cov, second.cov, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("model", [RandomWalk, ConstantVelocity, ConstantAcceleration])
def test_equals_conditioning_the_joint_of_the_differential_equation(model, compiled):
    rng, size = np.random.default_rng(0), model.order
    times, ys = np.cumsum(rng.uniform(0.1, 2, 7)), rng.normal(size=7)
    ys[3] = NAN
    drift, shake = np.eye(size, k=1), np.diag(np.eye(size)[-1] * 0.7**2)
    cov = np.eye(size)
    for dt in np.diff(times):  # Van Loan's method
        both = expm(np.block([[-drift, shake], [0 * drift, drift.T]]) * dt)
        step = both[size:, size:].T
        new = step @ cov[-size:]
        cov = np.block([[cov, new.T], [new, new[:, -size:] @ step.T + step @ both[:size, size:]]])
    seen = np.flatnonzero(~np.isnan(ys))
    read = cov[:, seen * size]
    gain = read @ np.linalg.inv(read[seen * size] + 0.25 * np.eye(len(seen)))

    prior = Gaussian(np.zeros(size), cov=np.eye(size))
    options = {"prior": prior, "gate": False, "compiled": compiled}
    tracker = Tracker(model("x", noise=0.7), **options, ruler=Sensor("x", sd=0.5))
    states = tracker.smooth({"ruler": {"t": times, "x": ys}}).states
    assert_allclose(states.mean.ravel(), gain @ ys[seen], atol=1e-9)
    assert_allclose(states.sd.ravel() ** 2, np.diag(cov - gain @ read.T), atol=1e-9)


def test_a_flat_start_is_least_squares():
    t, x = np.array([0, 1, 2.5, 4]), np.array([1, 2.2, 3.4, 5.1])
    tracker = Tracker(ConstantVelocity("x", noise=0), ruler=Sensor("x", sd=1))
    log = {"ruler": {"t": t, "x": x}}
    assert_allclose(tracker.smooth(log).states.mean[0], np.polyfit(t, x, 1)[::-1])
    assert_array_equal(tracker.filter(log).states.sd[0], [1, np.inf])


@pytest.mark.parametrize("sensors", ["gps", "gps imu", "gps lidar imu speed"])
def test_online_equals_offline_whatever_the_order_of_arrival(sensors):
    log = only(simulate_drive(30, rng=4, imu_rate=25, lidar_period=2, spikes=0.1).log, sensors)
    if "speed" in log:  # fast enough to be averaged
        t = np.arange(0, 30, 0.03)
        log["speed"] = {"t": t, "speed": np.interp(t, *log["speed"].values())}
    log["gps"] = held(log["gps"], 2, 0.25)
    tracker, rows = drive_tracker(log, compiled=True), readings(log)
    track = tracker.filter(log)
    delays = np.random.default_rng(0).uniform(0, 2, len(rows))
    for i in np.argsort([row[0] for row in rows] + delays):
        tracker.update(*rows[i])
    assert_same(tracker.estimate(), track.states.batch[-1], 0)
    assert_same(tracker.estimate(27.0), track.at(27.0), 0)
    assert_same(tracker.estimate(33.3), track.at(33.3), 0)
    assert_same(tracker.estimate(28.13), track.at(28.13), 0)
    assert_same(tracker.estimate(), tracker.smooth(log).states.batch[-1])
    assert repr(tracker.report) == repr(track.report)


def test_interpreted_equals_compiled():
    log = simulate_drive(6, rng=2, imu_rate=10, start_speed=8, gps_period=0.3, spikes=0.2).log
    slow, fast = (drive_tracker(log, compiled=way).smooth(log) for way in (False, True))
    assert_same(slow.states, fast.states)


@pytest.mark.parametrize("wheels", [False, True])
def test_every_component_at_once_is_the_same_online_in_segments_and_uncompiled(wheels, monkeypatch):
    odometry = {"lidar_period": 0.3, "lidar_sd": 0.02, "lidar_drift": 0.01}
    drive = simulate_drive(
        8, rng=1, imu_rate=20, start_speed=9, gps_period=0.5, spikes=0.15, **odometry
    )
    rng, truth = np.random.default_rng(0), {k: column[::10] for k, column in drive.truth.items()}
    log = only(drive.log, "speed " * wheels + "lidar gps") | {"imu": raw_imu(drive, (0, 0, 0), rng)}
    course = rng.normal(90 - np.degrees(truth["heading"]))
    log["gps_velocity"] = {"t": truth["t"], "speed": truth["speed"], "course": course}

    def tracker(compiled):
        imu = RawImu(up=(0, 0, 1), forward=(1, 0, 0))
        return drive_tracker(log, imu=imu, lidar=Pose(), compiled=compiled)

    online, filtered, smoothed = tracker(True), tracker(True).filter(log), tracker(True).smooth(log)
    rows = readings(log)
    for i in np.argsort([row[0] for row in rows] + rng.uniform(0, 1, len(rows))):
        online.update(*rows[i])
    assert_same(online.estimate(filtered.times[-23]), filtered.states.batch[-23])
    assert_same(online.estimate(), smoothed.states.batch[-1])
    monkeypatch.setattr(offline, "TAPE", 20_000)
    assert_same(tracker(False).smooth(log).states, smoothed.states, 1e-7)


def test_blocks_do_not_show(monkeypatch):
    log = simulate_drive(40, rng=3, imu_rate=5, spikes=0.1).log
    tracker = drive_tracker(log)
    whole = tracker.filter(log), tracker.smooth(log)
    monkeypatch.setattr(offline, "TAPE", 5000)
    assert_same(tracker.filter(log).states, whole[0].states, 0)
    assert_same(tracker.smooth(log).states, whole[1].states, 0)


def test_stopping_between_readings_changes_nothing():
    log = only(simulate_drive(20, rng=0).log, "gps")
    track = plain().smooth(log)
    assert_same(track.at(np.arange(0, 20.5, 0.25)).batch[:81:4], track.states)


def test_units_do_not_matter():
    fixes = simulate_drive(100, rng=0, spikes=0.05).log["gps"]

    def run(unit):
        tracker = Tracker(
            ConstantVelocity(noise=Learned(unit)), gps=Sensor("x", "y", sd=Learned(unit))
        )
        scaled = {"t": fixes["t"], "x": fixes["x"] * unit, "y": fixes["y"] * unit}
        return (1 / unit) * tracker.smooth({"gps": scaled}).states

    assert_same(run(1e-9), run(1e9), 1e-6)


def test_a_reading_older_than_the_window_is_counted_and_left_out():
    tracker = plain(window=2)
    for t in range(6):
        tracker.update(t, "gps", [t, 0])
    before = tracker.estimate()
    assert tracker.update(2.9, "gps", [3, 1]) == "late"
    assert_same(tracker.estimate(), before, 0)
    assert tracker.report["gps"].late == 1
    assert "too late" in repr(tracker)
    assert tracker.update(3.1, "gps", [3, 1]) == "used"
    with pytest.raises(CovaryError, match="window=2"):
        tracker.estimate(2.9)


@pytest.mark.parametrize(
    "reading",
    [(1, 2), np.array([1, 2], "f4"), {"y": 2, "x": 1}, pd.Series({"y": 2, "x": 1})],
)
def test_forms_of_a_reading(reading):
    tracker = plain()
    assert tracker.update(0, "gps", reading) == "used"
    assert_array_equal(tracker.estimate()[["x", "y"]].mean, [1, 2])


def test_part_of_a_reading_and_a_noise_of_its_own():
    tracker = plain()
    assert tracker.update(0, "gps", [NAN, NAN]) == "empty"
    assert tracker.update(0, "gps", [1, NAN], sd=0.5) == "used"
    assert_array_equal(tracker.estimate().sd[:2], [0.5, np.inf])


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ((3, "gsp", [1, 2]), "Did you mean 'gps'"),
        ((3, "gps", [1, 2, 3]), "Sensor 'gps' at t=3"),
        ((3, "gps", [[1, 2], [3, 4]]), "one reading"),
        ((3, "gps", [1, np.inf]), "'gps' at t=3: a value is infinite"),
        ((3, "gps", ["a", 1]), "Sensor 'gps' at t=3"),
        ((3, "gps", [1, 2], -1), "sd must be"),
        ((NAN, "gps", [1, 2]), "'gps': the time"),
        ((None, "gps", [1, 2]), "'gps': the time"),
        (("noon", "gps", [1, 2]), "'gps': the time 'noon'"),
        ((3, "globe", [91, 0]), "'globe' at t=3: the latitude is 91"),
        ((3, "exact", 5), "'exact' at t=3: the reading is impossible"),
        ((0.5, "exact", 5), "'exact' at t=0.5: the reading is impossible"),
        ((3, "own", 1), "'own' returns shape"),
    ],
)
def test_a_refused_reading_leaves_the_tracker_as_it_was(reading, message):
    def begun():
        tracker = Tracker(
            RandomWalk("x", "y", "z", noise=[1, 1, 0]),
            gps=Sensor("x", "y"),
            globe=LatLon(),
            exact=Sensor("z", sd=0),
            own=Sensor("r", function=lambda state: [1, 2]),
        )
        tracker.update(0, "gps", [0, 0])
        tracker.update(1, "exact", 4)
        return tracker

    refused, untouched = begun(), begun()
    with pytest.raises(CovaryError, match=message):
        refused.update(*reading)
    for tracker in (refused, untouched):
        assert tracker.update(0.7, "globe", [48, 11]) == tracker.update(2, "exact", 4) == "used"
    assert_same(refused.estimate(), untouched.estimate(), 0)
    assert repr(refused) == repr(untouched)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (
            {"gps": {"t": [0, 1], "x": [0, 1], "y": [0]}},
            r"'gps' has shape \(2,\) in 't' but \(1,\)",
        ),
        ({"gps": {"t": [0, NAN], "x": [0, 1], "y": [0, 1]}}, "'gps', row 1: the time is missing"),
        ({"gps": {"t": [0, "soon"], "x": [0, 1], "y": [0, 1]}}, "'gps', row 1: the time 'soon'"),
        ({"gps": pl.DataFrame({"t": [0, 1], "x": ["0", "a"], "y": [0, 1]})}, "'gps'.*'a'"),
        ({"gps": {"t": [0, 1], "x": [0, 1]}}, "'gps' lacks 'y'"),
        ({"gps": {"t": [], "x": [], "y": []}}, "no readings"),
        ({"gps": np.zeros((3, 3))}, "must be a frame"),
        ({"gsp": {}}, "Did you mean 'gps'"),
        ({"exact": {"t": [2, 0, 1], "x": [5, 4, 4]}}, "'exact', row 0: the reading is impossible"),
        (
            {"gps": {"t": [0, 1], "x": [0, 1], "y": [0, 1]}, "exact": {"t": [50, 51], "x": [1, 1]}},
            "do not overlap.*'gps', row 1.*'exact', row 0",
        ),
    ],
)
def test_bad_logs(log, message):
    tracker = Tracker(RandomWalk(noise=0), gps=Sensor("x", "y"), exact=Sensor("x", sd=0))
    with pytest.raises(CovaryError, match=message):
        tracker.smooth(log)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Tracker(ConstantVelocity()), "each sensor by name"),
        (lambda: Tracker(RandomWalk(), gps="x"), "gps='x' is not a sensor"),
        (lambda: RandomWalk(["a", "b"]), "must be strings"),
        (lambda: Tracker(Vehicle, gps=LatLon()), "not a motion model"),
        (lambda: Tracker(RandomWalk(), gps=Sensor("x", "z")), "No state 'z'"),
        (lambda: Tracker(RandomWalk(), imu=Imu()), "takes no inputs"),
        (lambda: plain(prior=Gaussian([0, 0], sd=[1, 1])), "Name them"),
        (lambda: plain(window=-1), "window"),
        (lambda: Sensor("x", sd=-1), "standard deviation"),
        (lambda: Sensor("x", "y", sd=[1, 2, 3]), "3 levels"),
        (lambda: Vehicle(noise={"slop": 1}), "Did you mean 'slip'"),
        (lambda: Motion(lambda s, dt: s, ["x"], noise=None), "not learned"),
        (lambda: Sensor(["x", "y"]), "Name what the sensor reads"),
        (lambda: Tracker(Motion(lambda s, dt: s, ["x"], noise=1), push=Input("u")), "state, dt, u"),
        (lambda: Tracker(RandomWalk(), meter=Sensor("x", bias=0.5)), "must be a State"),
        (lambda: Tracker(RandomWalk(), doppler=SpeedCourse()), "velocity in x and y"),
        (lambda: RawImu(up=(0, 0, 1)), "two different directions"),
        (lambda: Tracker(Vehicle(), imu=RawImu()).update(0, "imu", [1.0] * 6), "learn"),
        (lambda: State(sd=-1), "from 0 up"),
        (lambda: LatLon(origin=(100, 0)), "latitude is 100"),
    ],
)
def test_bad_models(build, message):
    with pytest.raises(CovaryError, match=message):
        build()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_dates_and_the_kind_of_frame_come_back(frame):
    dates = [datetime(2025, 3, 1, 12) + timedelta(seconds=0.1 * i) for i in range(4)]
    fixes, tracker = {"x": [0.0, 1, 2, 3], "y": [0.0, 0, 1, 1]}, plain()
    table = tracker.smooth({"gps": frame({"t": dates, **fixes})}).table()
    assert type(table) is frame
    assert list(table["t"]) == dates
    assert list(table.columns)[:7] == ["t", "x", "y", "x_sd", "y_sd", "xy_corr", "vx"]
    for date, x, y in zip(dates, *fixes.values(), strict=True):
        tracker.update(np.datetime64(date, "ns"), "gps", [x, y])
    assert_allclose(tracker.estimate(dates[-1]).mean[0], list(table["x"])[-1])


@pytest.mark.parametrize(
    "form",
    [
        lambda fixes: pl.DataFrame(fixes).lazy(),
        lambda fixes: pd.DataFrame(fixes).set_index("t"),
        lambda fixes: pd.DataFrame(fixes, pd.to_datetime(fixes["t"], unit="s"), ["x", "y"]),
    ],
    ids=["lazy", "indexed", "dated"],
)
def test_forms_of_a_log_and_a_track_that_is_pickled(form):
    fixes = {"t": [0.0, 1, 3], "x": [0.0, 1, 2], "y": [0.0, 0, 1]}
    track = pickle.loads(pickle.dumps(plain().smooth({"gps": form(fixes)})))
    assert_same(track.at(2), plain().smooth({"gps": fixes}).at(2))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_its_own_way(duplicate):
    log = simulate_drive(4, rng=0, imu_rate=10).log
    tracker, rows = drive_tracker(log), readings(log)
    for row in rows[:40]:
        tracker.update(*row)
    twin = duplicate(tracker)
    for each in (tracker, twin):
        for row in rows[:39:-1]:
            each.update(*row)
    assert_same(twin.estimate(), tracker.estimate(), 0)


def test_memory_does_not_grow_online():
    tracker, sizes = Tracker(ConstantVelocity(), gps=Sensor("x", "y"), compiled=True), []
    tracemalloc.start()
    for step, fix in enumerate(np.random.default_rng(0).normal(size=(10_000, 2))):
        tracker.update(step / 10, "gps", fix)
        if step % 1000 == 999:
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[0] < 5000


def test_a_small_job_does_not_import_numba():
    script = """
import sys
from covary.tracking import simulate_drive
from covary.tracking.drive import drive_tracker
log = simulate_drive(3, rng=0).log
drive_tracker(log).smooth(log)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
