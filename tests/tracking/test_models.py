"""Users' own functions, angles, and the built-in nonlinear sensors."""

import json
import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from covary import CovaryError, Gaussian, Tracker
from covary.tracking import (
    ConstantVelocity,
    Gps,
    Imu,
    Input,
    LatLon,
    Motion,
    RandomWalk,
    RangeBearing,
    Sensor,
    SpeedCourse,
    State,
    Vehicle,
    simulate_drive,
)
from tests.tracking.drives import coverage, only, rmse

STANDARD = Gaussian({"x": 0}, sd=[1])


def test_nonlinear_filter_on_a_linear_model():
    motion = Motion(lambda state, dt: state, ["x"], noise=3**0.5)
    sensor = Sensor("y", function=lambda state: state.x, sd=1)
    tracker = Tracker(motion, prior=STANDARD, start=0, meter=sensor)
    tracker.update(1, "meter", 5)
    assert_allclose([tracker.estimate().mean[0], tracker.estimate().cov[0, 0]], [4, 0.8])


def test_linearising_at_a_flat_point():
    motion = Motion(lambda state, dt: state.x**2, ["x"], noise=0)
    squared = Tracker(motion, prior=STANDARD, start=0, meter=Sensor("x")).estimate(1)
    assert_allclose([squared.mean[0], squared.cov[0, 0]], [1, 2])


def wrapping(state, dt):
    return [math.atan2(math.sin(state.heading), math.cos(state.heading))]


@pytest.mark.parametrize(
    "motion",
    [
        Motion(wrapping, ["heading"], noise=0, angles=["heading"]),
        RandomWalk("heading", noise=0, angles=["heading"]),
        Vehicle(noise={"steering": 0}),
    ],
    ids=repr,
)
def test_angles_wrap(motion):
    prior = Gaussian({"heading": math.radians(179)}, sd=[math.radians(3)])
    tracker = Tracker(motion, prior=prior, start=0, compass=Sensor("heading", sd=math.radians(3)))
    later = tracker.estimate(1)["heading"]
    assert_allclose(np.degrees([later.mean, later.sd]), [179, 3], rtol=2e-3)
    tracker.update(1, "compass", math.radians(-175))
    assert_allclose(np.degrees(tracker.estimate()["heading"].mean), -178, atol=0.02)


@pytest.mark.parametrize("prior", [None, Gaussian({"x": 1, "vx": 2}, sd=[0, 3])])
def test_own_linear_functions_equal_the_built_in_ones(prior):
    rng = np.random.default_rng(0)
    log = {"meter": {"t": np.cumsum(rng.uniform(0.1, 3, 9)), "x": rng.normal(size=9) + 1}}
    motion = Motion(lambda s, dt: {"x": s.x + s.vx * dt}, ["x", "vx"], noise={"vx": 0.8})
    own = Tracker(motion, prior=prior, meter=Sensor("x", function=lambda s: s[0], sd=1))
    built = Tracker(ConstantVelocity("x", noise=0.8), prior=prior, meter=Sensor("x", sd=1))
    assert_allclose(own.smooth(log).states.mean, built.smooth(log).states.mean, atol=1e-8)
    assert_allclose(own.smooth(log).states.cov, built.smooth(log).states.cov, atol=1e-8)


def test_own_functions_are_gated_and_learned_like_the_built_in_ones():
    fixes = simulate_drive(60, rng=0, gps_period=0.5, gps_sd=6, spikes=0.05).log["gps"]
    fixes["x"][60:] += 900
    fixes["y"][61::2] = np.nan
    motion = Motion(lambda s, dt: s, ["x", "y"], noise=15)
    own = Tracker(motion, gps=Sensor("x", "y", function=lambda s: s)).filter({"gps": fixes})
    built = Tracker(RandomWalk(noise=15), gps=Sensor("x", "y")).filter({"gps": fixes})
    assert own.report["gps"].recovered > 0
    assert_allclose(own.states.mean, built.states.mean, atol=1e-6)
    assert_allclose(own.states.sd, built.states.sd, atol=1e-6)


@pytest.mark.parametrize("steps", [1, 10])
def test_the_sample_rate_does_not_change_own_noise(steps):
    motion = Motion(lambda s, dt: [s.x * math.exp(-dt)], ["x"], noise=2)
    tracker = Tracker(motion, prior=STANDARD, start=0, meter=Sensor("x"))
    for t in np.linspace(0, 5, steps + 1):
        tracker.update(t, "meter", np.nan)
    variance = math.exp(-10) + 4 * (1 - math.exp(-10)) / 2  # of Ornstein and Uhlenbeck's process
    assert_allclose(tracker.estimate().cov[0, 0], variance, rtol=0.01)


def test_a_bias_that_persists_equals_generalised_least_squares():
    rng = np.random.default_rng(0)
    t, x = np.cumsum(rng.uniform(0.5, 3, 12)), rng.normal(size=12)
    cov = 0.25 * np.eye(12) + 4 * np.exp(-abs(t[:, None] - t) / 7)
    weights = np.linalg.solve(cov, np.ones(12))
    meter = Sensor("x", sd=0.5, bias=State(mean=1, sd=2, time=7))
    tracker = Tracker(RandomWalk("x", noise=0), meter=meter, gate=False)
    states = tracker.smooth({"meter": {"t": t, "x": x}}).states
    assert states.names == ("x", "meter_bias")
    assert_allclose(states["x"].mean, weights @ (x - 1) / weights.sum())
    assert_allclose(states["x"].sd, weights.sum() ** -0.5)


def test_a_vehicle_learns_the_bias_of_its_compass_without_calling_python(monkeypatch):
    monkeypatch.setattr("covary.tracking.functions._linearize", None)
    drive = simulate_drive(120, rng=0, imu_rate=10)
    noisy = np.random.default_rng(0).normal(drive.truth["heading"] + 0.1, 0.05)
    log = drive.log | {"compass": {"t": drive.truth["t"], "heading": noisy}}
    compass = Sensor("heading", bias=State(sd=0.2))
    tracker = Tracker(Vehicle(), gps=Gps(), imu=Imu(), speed=Sensor("speed"), compass=compass)
    track = tracker.filter(log)
    assert_allclose(track.states["compass_bias"].mean[-1], 0.1, atol=0.02)
    assert_allclose(track.report["compass"].sd, 0.05, rtol=0.15)


def test_a_function_may_use_a_state_that_its_sensor_brings():
    t = np.arange(30.0)
    meter = Sensor("far", function=lambda s: s.gain * s.x, states={"gain": State(1, 0.3)}, sd=0.01)
    tracker = Tracker(ConstantVelocity("x"), ruler=Sensor("x", sd=0.01), meter=meter)
    track = tracker.filter({"ruler": {"t": t, "x": t + 5}, "meter": {"t": t, "far": 1.2 * (t + 5)}})
    assert_allclose(track.states["gain"].mean[-1], 1.2, atol=1e-3)


def test_speed_and_course_give_the_velocity_at_the_first_fix():
    tracker = Tracker(ConstantVelocity(), gps=Gps(), doppler=SpeedCourse())
    tracker.update(0, "gps", {"x": 0, "y": 0, "accuracy": 8})
    tracker.update(0, "doppler", [10, 30])
    assert_allclose(tracker.estimate().mean, [0, 0, 5, 75**0.5], atol=1e-9)
    assert_allclose(tracker.estimate().sd[:2], 8, rtol=0.15)


def test_a_curved_function_of_unknown_states_is_refused():
    tracker = Tracker(RandomWalk(), radio=Sensor("range", function=lambda s: math.hypot(s.x, s.y)))
    with pytest.raises(CovaryError, match=r"'radio' is not linear.*prior"):
        tracker.update(0, "radio", 3)


def test_range_and_bearing_start_from_nothing_and_cross_the_cut():
    rng, t = np.random.default_rng(0), np.arange(600) / 2
    path = (-40 + 10 * np.cos(t / 9)) + 30j * np.sin(t / 10)
    seen = path - (5 + 1j)
    bearing = np.angle(seen * np.exp(0.02j * rng.normal(size=len(t))))
    log = {"radar": {"t": t, "range": rng.normal(abs(seen), 0.5), "bearing": bearing}}
    track = Tracker(ConstantVelocity(), radar=RangeBearing(at=(5, 1))).smooth(log)
    truth = {"t": t, "x": path.real, "y": path.imag}
    assert rmse(track, truth) < 0.4
    assert coverage(track, truth) > 0.9
    assert_allclose(track.report["radar"].sd, [0.5, 0.02], rtol=0.2)


def test_a_compass_gives_a_vehicle_its_heading():
    drive = simulate_drive(40, rng=0, imu_rate=10)
    noisy = np.random.default_rng(0).normal(drive.truth["heading"], 0.05)
    log = only(drive.log, "imu speed") | {"compass": {"t": drive.truth["t"], "heading": noisy}}
    sensors = {"imu": Imu(), "speed": Sensor("speed"), "compass": Sensor("heading", sd=0.05)}
    track = Tracker(Vehicle(), prior=Gaussian({"x": 0, "y": 0}, sd=[0, 0]), **sensors).filter(log)
    assert rmse(track, drive.truth) < 5


def test_degrees_are_metres_on_the_ellipsoid_and_come_back():
    fixes = {"t": [0, 1, 2, 3], "lat": [0, 45, 45.001, 45.3], "lon": [0, 179.9995, -179.9995, 179]}
    table = Tracker(RandomWalk(noise=1e3), gps=LatLon(sd=0)).filter({"gps": fixes}).table()[1:]
    # A degree at 45° spans 78,847 m of longitude and 111,132 m of latitude.
    assert_allclose([table["x"][1], table["y"][1]], [78.847, 111.132], atol=5e-3)
    assert_allclose(
        table.select("lat", "lon"), np.transpose([fixes["lat"], fixes["lon"]])[1:], atol=1e-9
    )


def test_udacity_lidar_and_radar(shared):
    folder = shared / "fusion" / "udacity_synthetic"
    log, known = (
        pl.read_csv(folder / "log.csv"),
        json.loads((folder / "baselines.json").read_text()),
    )

    def radar(s):
        distance = math.hypot(s.x, s.y)
        return distance, math.atan2(s.y, s.x), (s.x * s.vx + s.y * s.vy) / distance

    track = Tracker(
        ConstantVelocity(noise=1),
        prior=Gaussian({"vx": 0, "vy": 0}, sd=[5, 5]),
        lidar=Sensor("x", "y", sd=0.15),
        radar=Sensor(
            "range",
            "bearing",
            "range_rate",
            function=radar,
            angles=["bearing"],
            sd=[0.3, 0.03, 0.3],
        ),
    ).filter({"lidar": log, "radar": log})
    truth = {"t": log["t"], "x": log["true_x"], "y": log["true_y"]}
    assert rmse(track, truth) < known["ekf_lidar_radar"]["filter"]["rmse"]

    linear = known["lidar_only_constant_velocity"]
    prior = Gaussian(linear["start"]["mean"], cov=np.diag(linear["start"]["cov_diag"]))
    tracker = Tracker(ConstantVelocity(noise=1), prior=prior, lidar=Sensor("x", "y", sd=0.15))
    smoothed = tracker.smooth({"lidar": log})
    for state in linear["states"]:
        assert_allclose(smoothed.at(state["t"]).mean, state["smoothed_mean"], rtol=1e-9)
        assert_allclose(smoothed.at(state["t"]).sd, state["smoothed_sd"], rtol=1e-9)


def test_plaza2_odometry_and_radio_ranges(shared):
    folder = shared / "fusion" / "plaza2"
    odometry, ranges, beacons, truth = (
        pl.read_csv(folder / f"{name}.csv") for name in ("odometry", "ranges", "beacons", "truth")
    )
    began = pl.col("t").shift(fill_value=0)
    dt = pl.col("t") - began
    rates = odometry.select(
        t=began, speed=pl.col("distance") / dt, turn=pl.col("heading_change") / dt
    )

    def roll(s, dt, speed, turn):
        x, y, heading, scale = s
        step, midway = speed * dt, heading + turn * dt / 2
        return x + step * math.cos(midway), y + step * math.sin(midway), heading + turn * dt, scale

    def radio(x, y):
        return Sensor("range", function=lambda s: s.scale * math.hypot(s.x - x, s.y - y), sd=0.6)

    names = ["x", "y", "heading", "scale"]
    track = Tracker(
        Motion(roll, names, noise=[0.04, 0.04, 0.02, 0], angles=["heading"]),
        prior=Gaussian([-34.2086, 45.3008, 1.1205, 1], sd=[1, 1, 0.1, 0.1], names=names),
        odometry=Input("speed", "turn"),
        **{f"beacon{n}": radio(x, y) for n, x, y in beacons.rows()},
    ).filter(
        {"odometry": rates} | {f"beacon{n}": ranges.filter(beacon=n) for n in beacons["beacon"]}
    )
    known = json.loads((folder / "baselines.json").read_text())
    assert rmse(track, truth) < known["ekf_with_range_scale"]["filter"]["rmse"]
