"""What real logs do to a filter."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covary import CovaryError, Gaussian, Tracker
from covary.tracking import (
    ConstantVelocity,
    Gps,
    Imu,
    Learned,
    Pose,
    RandomWalk,
    RawImu,
    Sensor,
    Vehicle,
    simulate_drive,
)
from covary.tracking.drive import drive_tracker
from tests.tracking.drives import coverage, errors, held, only, raw_imu, readings, rmse


class Errors(NamedTuple):
    """A simulated receiver with an sd of 2 m, of whose variance this share persists."""

    persistence: float

    def drive(self, *arguments, **options):
        """Its truth also has the size of the error that persists, found from a white twin."""
        drive = simulate_drive(*arguments, gps_persistence=self.persistence, **options)
        fixes, twin = drive.log["gps"], simulate_drive(*arguments, gps_persistence=0, **options)
        truth, parts = drive.truth, []
        for axis in "xy":
            true = np.interp(fixes["t"], truth["t"], truth[axis])
            white = (1 - self.persistence) ** 0.5 * (twin.log["gps"][axis] - true)
            parts.append(fixes[axis] - true - white)
        truth["lasting"] = np.interp(truth["t"], fixes["t"], np.hypot(*parts))
        return drive

    @property
    def known(self):
        """The sensor for a user who knows which kind of error it has, but not how large."""
        return Gps() if self.persistence else Sensor("x", "y", sd=Learned(3, least=0.5))


WHITE = Errors(0)
either = pytest.mark.parametrize("gps", [WHITE, Errors(0.6)], ids=["white", "persistent"])


def excess(track, truth, since=-np.inf, until=np.inf):
    """The RMSE, less the error of the receiver that persists, which no filter can take out."""
    lasting = truth["lasting"][(truth["t"] >= since) & (truth["t"] < until)]
    return max(rmse(track, truth, since, until) ** 2 - np.mean(lasting**2), 0) ** 0.5


def run(log, smooth=False, **options):
    tracker = drive_tracker(log, **options)
    return tracker.smooth(log) if smooth else tracker.filter(log)


@cache
def faulty_drives():
    """An error that persists is drawn about once a drive, so it takes many to measure coverage."""
    faults = {"outages": [(60, 80)], "spikes": 0.03, "reversing": True}
    return [
        simulate_drive(150, rng=seed, imu_rate=5, lidar_period=3, **faults) for seed in range(60)
    ]


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("sensors", ["gps", "gps imu", "gps speed", "gps lidar imu speed"])
def test_the_ellipse_holds_the_truth_as_often_as_it_says(sensors, smooth):
    shares = []
    for drive in faulty_drives():
        log = only(drive.log | {"gps": held(drive.log["gps"], 2, 0.5)}, sensors)
        shares.append(coverage(run(log, smooth, sd={"gps": 2}), drive.truth))
    assert 0.92 < np.mean(shares) < 0.98


def test_error_that_persists_is_not_averaged_away():
    drives = [simulate_drive(120, rng=seed, imu_rate=10, gps_persistence=0.9) for seed in range(8)]

    def share(gps):
        return np.mean([coverage(run(each.log, True, gps=gps), each.truth) for each in drives])

    assert share(Sensor("x", "y", sd=2)) < 0.5
    assert share(Gps(sd=2)) > 0.9


def test_the_level_is_what_the_user_states_or_else_what_the_receiver_claims():
    def persistent(sd=None, **columns):
        fixes = {"t": np.arange(40), "x": np.arange(40) * 5.0, "y": np.zeros(40)}
        fixes |= {name: np.full(40, value) for name, value in columns.items()}
        return run({"gps": fixes}, gps=Gps(sd=sd)).states.sd[-1, 0]

    levels = [persistent(), persistent(hdop=2), persistent(hdop=2, accuracy=0.5)]
    levels += [persistent(hdop=2, accuracy=-1), persistent(1.5, accuracy=0.5)]
    assert_allclose(levels, [3, 6, 0.5, 6, 1.5], rtol=0.12)


@pytest.mark.parametrize("latency", [0, 0.3])
def test_latency_is_measured_and_taken_out(latency):
    drive = WHITE.drive(400, rng=0, imu_rate=20, gps_period=0.2, gps_sd=0.5, gps_latency=latency)
    track = run(drive.log, smooth=True, sd={"gps": 0.5})
    assert_allclose(track.report["gps"].latency[0], latency, atol=0.03)
    assert rmse(track, drive.truth) < 0.4
    assert "latency" in repr(track)
    assert run(only(drive.log, "gps")).report["gps"].latency is None


@pytest.mark.parametrize("sensors", ["gps lidar", "gps lidar imu", "gps lidar imu speed"])
def test_odometry_of_unknown_turn_bridges_sparse_fixes_and_its_drift_is_in_the_ellipse(sensors):
    misses, shares = [], []
    for seed in range(4):
        odometry = {"lidar_period": 0.1, "lidar_sd": 0.01, "lidar_drift": 0.005}
        drive = simulate_drive(300, rng=seed, imu_rate=10, gps_period=10, gps_sd=0.5, **odometry)
        track = run(only(drive.log, sensors), sd={"gps": 0.5}, lidar=Pose())
        misses.append(rmse(track, drive.truth, since=60))
        shares.append(coverage(track, drive.truth))
    assert np.mean(misses) < 1.2  # against 0.7 for a fix, and tens of metres between them
    assert np.mean(shares) > 0.88


@pytest.mark.parametrize("seed", range(4))
def test_odometry_that_starts_again_is_placed_again(seed):
    drive = simulate_drive(200, rng=seed, imu_rate=10, lidar_period=0.1, lidar_sd=0.01, gps_sd=0.5)
    poses, later = drive.log["lidar"], drive.log["lidar"]["t"] > 80
    places = poses["x"] + 1j * poses["y"]
    places[later] = (places[later] - places[later][0]) * 1j
    poses["x"], poses["y"] = places.real, places.imag
    track = run(only(drive.log, "gps lidar"), True, sd={"gps": 0.5}, lidar=Pose(turn=0))
    assert rmse(track, drive.truth) < 1.2 * rmse(run(only(drive.log, "gps"), True), drive.truth)


@pytest.mark.parametrize("sensors", ["gps", "gps speed"])
@pytest.mark.parametrize("mounting", [(0, 0, 0), (3.1, 0, 0), (1, -2, 0.5)])
def test_a_raw_imu_mounted_any_way_follows_hills_through_an_outage(mounting, sensors):
    drive = WHITE.drive(200, rng=2, imu_rate=25, gps_sd=0.3, outages=[(120, 135)])
    level, turned = (raw_imu(drive, way, np.random.default_rng(0)) for way in ((0, 0, 0), mounting))
    log, options = only(drive.log, sensors), {"sd": {"gps": 0.3}}
    planar = run(
        log | {"imu": {"t": level["t"], "accel": level["ax"], "yaw_rate": level["gz"]}}, **options
    )
    raw = run(log | {"imu": turned}, imu=RawImu(), **options)
    assert rmse(raw, drive.truth, 120, 135) < 2.5
    assert coverage(raw, drive.truth) > 0.9
    if sensors == "gps":
        assert rmse(planar, drive.truth, 120, 135) > 2 * rmse(raw, drive.truth, 120, 135)


def test_a_jolt_that_the_gyro_misreads_is_not_taken_for_a_hill():
    drive = simulate_drive(140, rng=2, imu_rate=25, gps_sd=0.3, outages=[(120, 135)])
    imu = raw_imu(drive, (0, 0, 0), np.random.default_rng(0))
    log = {"gps": drive.log["gps"], "imu": imu}
    imu["gy"][3010:3015] += [-0.2, 0.3, -0.6, -0.1, 0.1]
    believed = 9.81 * 0.02 / 2 * 14.5**2 / 5**0.5  # the RMSE that a false tilt of 0.02 rad causes
    assert rmse(run(log, imu=RawImu(), sd={"gps": 0.3}), drive.truth, 120, 135) < believed / 2


def test_a_mounting_that_was_learned_serves_online():
    drive = simulate_drive(40, rng=2, imu_rate=10, start_speed=8)
    log = {"imu": raw_imu(drive, (1, -2, 0.5), np.random.default_rng(0)), "gps": drive.log["gps"]}
    tracker = drive_tracker(log, imu=RawImu()).learn(log)
    for row in readings(log):
        tracker.update(*row)
    assert_allclose(tracker.estimate().mean, tracker.filter(log).states.mean[-1], atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_a_planar_imu_that_is_tilted_by_ten_degrees_keeps_its_heading(seed):
    drive = simulate_drive(120, rng=seed, imu_rate=10)
    drive.log["imu"]["accel"] += 9.81 * np.sin(np.radians(10)) * (-1) ** seed
    heading = run(only(drive.log, "gps imu"), smooth=True).states["heading"]
    miss = abs(np.angle(np.exp(1j * (heading.mean - drive.truth["heading"]))))
    assert np.median(miss) < 0.03
    assert np.mean(miss < 3 * heading.sd) > 0.95


@pytest.mark.parametrize("noise", [None, 0.5])
@pytest.mark.parametrize("sensor", [Gps(), Sensor("x", "y", sd=2)], ids=repr)
def test_a_receiver_that_pins_its_position_at_rest_has_stopped(sensor, noise):
    t = np.arange(71.0)
    log = {"gps": {"t": t, "x": np.minimum(10 * t, 100), "y": 0 * t}}
    tracker = Tracker(ConstantVelocity(noise=noise), gps=sensor)
    assert_allclose(tracker.filter(log).states["x"].mean[25:], 100, atol=1)
    assert_allclose(tracker.smooth(log).states["x"].mean[15:], 100, atol=3)


@either
def test_a_fix_that_freezes_in_a_tunnel_does_not_stop_the_wheels(gps):
    drive = gps.drive(90, rng=5, imu_rate=10, start_speed=12)
    fixes = drive.log["gps"]
    start = 40 + np.argmax(drive.truth["speed"][400::10] > 10)
    for axis in "xy":
        fixes[axis][start : start + 12] = fixes[axis][start]
    assert excess(run(drive.log), drive.truth, start, start + 12) < 4


def test_good_fixes_ten_seconds_apart_are_not_spikes():
    for seed in range(10):
        log = only(simulate_drive(600, rng=seed, imu_rate=1, gps_period=10).log, "gps")
        assert run(log).report["gps"].rejected <= 1
        assert run(log, smooth=True).report["gps"].rejected == 0


def test_a_useless_sensor_changes_nothing_and_nor_does_the_order_of_names():
    drive = simulate_drive(30, rng=0, imu_rate=10, gps_period=10)
    log, t = only(drive.log, "gps imu"), drive.log["imu"]["t"][::2]

    def sds(**sensors):
        tracker = Tracker(Vehicle(), imu=Imu(), **sensors)
        return tracker.filter(only(log, " ".join(["imu", *sensors]))).states.sd[1::2, :2]

    log["idle"] = {"t": t, "nothing": np.random.default_rng(0).normal(size=len(t))}
    idle, plain = Sensor("nothing", function=lambda state: 0, sd=1), sds(gps=Sensor("x", "y", sd=2))
    assert_allclose(sds(gps=Sensor("x", "y", sd=2), idle=idle), plain, rtol=0.01)
    assert_allclose(sds(gps=Sensor("y", "x", sd=2)), plain, rtol=0.01)


@pytest.mark.parametrize("start_speed", [0, 14, -2])
@either
def test_one_fix_in_ten_seconds_with_no_heading_or_speed_to_start_from(gps, start_speed):
    filtered, smoothed, fix = [], [], 2 * 2**0.5
    for seed in range(6):
        drive = gps.drive(200, rng=seed, imu_rate=50, gps_period=10, start_speed=start_speed)
        track = run(drive.log, smooth=True, gps=gps.known)
        filtered.append(rmse(run(drive.log, gps=gps.known), drive.truth, since=40))
        smoothed.append(excess(track, drive.truth))
        turned = np.exp(1j * (track.states["heading"].mean - drive.truth["heading"]))
        assert (abs(np.angle(turned)) < 5 * track.states["heading"].sd).all()
        assert np.median(track.states["heading"].sd) < 0.01
        assert np.std(track.states["speed"].mean - drive.truth["speed"]) < 0.1  # the wheels' noise
    assert np.mean(filtered) < 1.25 * fix  # although most times are long after one
    assert np.mean(smoothed) < fix / 2


def test_reversing_is_seen_without_wheels():
    drive = simulate_drive(120, rng=1, imu_rate=20, reversing=True, gps_sd=0.5)
    speed = run(only(drive.log, "gps imu"), smooth=True).states["speed"].mean
    assert drive.truth["speed"].min() == -2
    assert abs(speed - drive.truth["speed"]).max() < 0.5


def test_a_repeated_fix_counts_once():
    fixes = simulate_drive(30, rng=0).log["gps"]
    once, often = run({"gps": fixes}), run({"gps": held(fixes, 5, 0.2)})
    assert_allclose(often.states.cov[5::5], once.states.cov[1:], atol=1e-9)
    assert often.report["gps"].repeated == 4 * 31


@pytest.mark.parametrize("spikes", [0, 0.1])
@pytest.mark.parametrize("sd", [0.003, 1, 300])
def test_noise_is_learned_from_any_guess_whatever_the_spikes(sd, spikes):
    rng, t = np.random.default_rng(0), np.arange(3000) / 2
    wild = rng.random(len(t)) < spikes
    x = np.cumsum(rng.normal(0, 0.3 * sd * 0.5**0.5, len(t))) + rng.normal(0, sd, len(t))
    x += wild * sd * rng.uniform(15, 100, len(t)) * rng.choice([-1, 1], len(t))
    track = Tracker(RandomWalk("x"), meter=Sensor("x")).filter({"meter": {"t": t, "x": x}})
    assert_allclose(
        [*track.report["meter"].sd, track.report.motion["x"]], [sd, 0.3 * sd], rtol=0.25
    )
    assert np.mean(track.readings["meter"].rejected != wild) < 0.02


def test_a_speed_of_exactly_zero_does_not_collapse_its_noise():
    t = np.arange(3000) / 10
    speed = np.where((t > 20) & (t < 280), 0, np.random.default_rng(0).normal(0, 0.1, len(t)))
    tracker = Tracker(RandomWalk("speed", noise=0.01), wheels=Sensor("speed"))
    report = tracker.filter({"wheels": {"t": t, "speed": speed}}).report["wheels"]
    assert (report.rejected, report.repeated) == (0, 0)
    assert_allclose(report.sd, 0.1, rtol=0.2)


@pytest.mark.parametrize("sensors", ["gps", "gps imu speed"])
@either
def test_a_burst_is_rejected_and_a_lasting_jump_is_followed(gps, sensors):
    drive = gps.drive(120, rng=0, imu_rate=10, gps_period=0.2)
    fixes = drive.log["gps"]
    fixes["x"] += 80 * ((fixes["t"] >= 30) & (fixes["t"] < 32)) + 500 * (fixes["t"] >= 60)
    track = run(only(drive.log, sensors))
    assert abs(errors(track, drive.truth)[(track.times > 10) & (track.times < 60)]).max() < 10
    drive.truth["x"] += 500
    assert excess(track, drive.truth, since=70) < 2
    assert "lost track of it once" in repr(track)


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("sensors", ["gps", "gps imu speed"])
@either
def test_a_spike_among_the_first_fixes(gps, sensors, row):
    drive = gps.drive(60, rng=0, imu_rate=10, start_speed=10)
    drive.log["gps"]["y"][row] += 300
    log = only(drive.log, sensors)
    assert excess(run(log), drive.truth, since=12) < 3
    assert excess(run(log, smooth=True), drive.truth) < 2


@pytest.mark.parametrize("row", [1, 2, 3])
@either
def test_the_smoother_finds_a_spike_that_sparse_fixes_made_plausible(gps, row):
    for seed in range(4):
        drive = gps.drive(200, rng=seed, imu_rate=10, gps_period=10, start_speed=10)
        drive.log["gps"]["y"][row] += 50
        for sd in ({}, {"gps": 2}):
            track = run(drive.log, smooth=True, sd=sd)
            assert np.flatnonzero(track.readings["gps"].rejected).tolist() == [row]
        assert excess(track, drive.truth) < 2.5  # less than a fix's error, so it needs the sd


@pytest.mark.parametrize("seed", [0, 1, 2, 6])
@either
def test_the_smoother_finds_a_later_spike_among_sparse_fixes(gps, seed):
    log = only(gps.drive(250, rng=seed, imu_rate=10, gps_period=10).log, "gps imu")
    log["gps"]["y"][7] += 60
    assert np.flatnonzero(run(log, True, gps=gps.known).readings["gps"].rejected).tolist() == [7]


@either
def test_a_confident_and_wrong_heading_is_given_up(gps):
    drive = gps.drive(90, rng=0, imu_rate=10, start_speed=10)
    prior = Gaussian({"heading": drive.truth["heading"][0] + 2.5}, sd=[0.001])
    assert excess(run(drive.log, prior=prior), drive.truth, since=30) < 2


@either
def test_a_stated_noise_that_is_far_too_low_does_not_shut_the_gate(gps):
    drive = gps.drive(200, rng=0, imu_rate=10, gps_period=0.5)
    track, rmse_of_fixes = run(drive.log, sd={"gps": 0.1}), 2 * 2**0.5
    assert rmse(track, drive.truth, since=50) < 2 * rmse_of_fixes
    assert track.report["gps"].rejected < 20
    assert "stated sd" in repr(track)


@pytest.mark.parametrize("seed", range(6))
def test_misses_that_persist_show_a_wrong_heading_though_none_is_a_spike(seed):
    drive = simulate_drive(90, rng=seed, imu_rate=10, start_speed=10)
    prior = Gaussian({"heading": drive.truth["heading"][0] + [2.5, 0.5][seed % 2]}, sd=[0.001])
    assert rmse(run(drive.log, prior=prior), drive.truth, since=30) < 4


def test_a_receiver_that_becomes_noisier_is_still_used():
    shares = []
    for seed in range(6):
        drive = simulate_drive(200, rng=seed, imu_rate=10, gps_sd=0.5)
        fixes, rng = drive.log["gps"], np.random.default_rng(seed)
        for axis in "xy":
            fixes[axis][100:] += rng.normal(0, 10, 101)
        track = run(only(drive.log, "gps imu"), sd={"gps": 0.5})
        assert rmse(track, drive.truth, since=110) < 10  # against 14 for a fix
        shares.append(coverage(track, drive.truth))
    assert np.mean(shares) > 0.9


@either
def test_an_imu_that_drops_out_or_spikes(gps):
    drive = gps.drive(150, rng=3, imu_rate=50)
    imu = drive.log["imu"]
    imu["yaw_rate"][5000], imu["accel"][6000], imu["accel"][7000] = 8, 150, 1e38
    drive.log["imu"] = {
        name: column[(imu["t"] < 40) | (imu["t"] > 70)] for name, column in imu.items()
    }
    track = run(drive.log)
    assert excess(track, drive.truth, since=10) < 2.5
    assert coverage(track, drive.truth) > 0.85


@pytest.mark.parametrize("pause", [600, 1e5])
@pytest.mark.parametrize("sensors", ["gps", "gps imu", "gps imu speed"])
@either
def test_a_logger_that_pauses_and_resumes_elsewhere(gps, sensors, pause):
    drive = gps.drive(300, rng=0, imu_rate=10, start_speed=8)

    def paused(table):
        kept = {name: column[abs(table["t"] - 150) >= 90] for name, column in table.items()}
        return kept | {"t": np.where(kept["t"] > 150, kept["t"] - 240 + pause, kept["t"])}

    log = {sensor: paused(table) for sensor, table in only(drive.log, sensors).items()}
    assert excess(run(log), paused(drive.truth), since=pause + 10) < 3
    assert excess(run(log, smooth=True, gps=gps.known), drive.truth, until=61) < 2


def test_a_clock_that_leaps_by_decades_overflows_nothing():
    tracker = drive_tracker(["gps", "imu", "speed"])
    for t, x in [(0, 0), (1, 5), (1e9, 7), (1e9 + 1, 9)]:
        tracker.update(t, "gps", [x, 1])
    assert_allclose(tracker.estimate()[["x", "y"]].mean, [9, 1], atol=0.1)


@pytest.mark.parametrize("compiled", [False, True])
def test_an_estimate_that_overflows_is_refused(compiled):
    log = only(simulate_drive(5, rng=3, imu_rate=10).log, "gps imu")
    log["gps"]["x"][-3:] = [1e99, 2e99, 3e99]
    with pytest.raises(CovaryError, match="overflows by t="):
        drive_tracker(log, compiled=compiled).smooth(log)


def test_the_report_measures_surprise_and_persistence():
    rng, t = np.random.default_rng(0), np.arange(4000.0)
    white = rng.normal(size=len(t) + 1)
    tracker = Tracker(ConstantVelocity("x", noise=0), meter=Sensor("x", sd=1), gate=False)
    report = tracker.filter({"meter": {"t": t, "x": white[1:] + white[:-1]}}).report["meter"]
    assert_allclose([report.nis, report.autocorrelation], [2, 0.5], rtol=0.08)


def test_learn_starts_from_where_the_log_ended():
    log = only(WHITE.drive(200, rng=0, gps_sd=20).log, "gps")
    taught = drive_tracker(log).learn(log)
    taught.update(0, "gps", [0, 0])
    assert_allclose(taught.estimate().sd[:2], 20, rtol=0.2)
