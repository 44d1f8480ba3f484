"""What real logs do to a filter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covary import Gaussian, Tracker
from covary.tracking import ConstantVelocity, RandomWalk, Sensor, simulate_drive
from covary.tracking.drive import drive_tracker
from tests.tracking.drives import coverage, errors, held, only, rmse


def run(log, smooth=False, **options):
    tracker = drive_tracker(log, **options)
    return tracker.smooth(log) if smooth else tracker.filter(log)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("sensors", ["gps", "gps imu", "gps speed", "gps lidar imu speed"])
def test_the_ellipse_holds_the_truth_as_often_as_it_says(sensors, smooth):
    shares = []
    for seed in range(100, 140):
        faults = {"outages": [(60, 80)], "spikes": 0.03, "reversing": True}
        drive = simulate_drive(150, rng=seed, imu_rate=20, lidar_period=3, **faults)
        log = only(drive.log | {"gps": held(drive.log["gps"], 2, 0.5)}, sensors)
        shares.append(coverage(run(log, smooth), drive.truth))
    assert 0.92 < np.mean(shares) < 0.98


@pytest.mark.parametrize("start_speed", [0, 14, -2])
def test_one_fix_in_ten_seconds_with_no_heading_or_speed_to_start_from(start_speed):
    filtered, smoothed, fix = [], [], 2 * 2**0.5
    for seed in range(6):
        drive = simulate_drive(200, rng=seed, imu_rate=50, gps_period=10, start_speed=start_speed)
        track = run(drive.log, smooth=True)
        filtered.append(rmse(run(drive.log), drive.truth, since=40))
        smoothed.append(rmse(track, drive.truth))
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
def test_a_burst_is_rejected_and_a_lasting_jump_is_followed(sensors):
    drive = simulate_drive(120, rng=0, imu_rate=10, gps_period=0.2)
    fixes = drive.log["gps"]
    fixes["x"] += 80 * ((fixes["t"] >= 30) & (fixes["t"] < 32)) + 500 * (fixes["t"] >= 60)
    track = run(only(drive.log, sensors))
    assert abs(errors(track, drive.truth)[(track.times > 10) & (track.times < 60)]).max() < 10
    drive.truth["x"] += 500
    assert rmse(track, drive.truth, since=70) < 2
    assert "lost track of it once" in repr(track)


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("sensors", ["gps", "gps imu speed"])
def test_a_spike_among_the_first_fixes(sensors, row):
    drive = simulate_drive(60, rng=0, imu_rate=10, start_speed=10)
    drive.log["gps"]["y"][row] += 300
    log = only(drive.log, sensors)
    assert rmse(run(log), drive.truth, since=12) < 3
    assert rmse(run(log, smooth=True), drive.truth) < 2


@pytest.mark.parametrize("row", [1, 2, 3])
def test_the_smoother_finds_a_spike_that_sparse_fixes_made_plausible(row):
    for seed in range(4):
        drive = simulate_drive(200, rng=seed, imu_rate=10, gps_period=10, start_speed=10)
        drive.log["gps"]["y"][row] += 50
        track = run(drive.log, smooth=True)
        assert np.flatnonzero(track.readings["gps"].rejected).tolist() == [row]
        assert rmse(track, drive.truth) < 2.5


@pytest.mark.parametrize("seed", [0, 1, 2, 6])
def test_the_smoother_finds_a_later_spike_that_made_good_fixes_fail(seed):
    log = only(simulate_drive(250, rng=seed, imu_rate=10, gps_period=10).log, "gps imu")
    log["gps"]["y"][7] += 60
    assert not run(log).readings["gps"].rejected[7]
    assert np.flatnonzero(run(log, smooth=True).readings["gps"].rejected).tolist() == [7]


def test_a_confident_and_wrong_heading_is_given_up():
    drive = simulate_drive(90, rng=0, imu_rate=10, start_speed=10)
    prior = Gaussian({"heading": drive.truth["heading"][0] + 2.5}, sd=[0.001])
    assert rmse(run(drive.log, prior=prior), drive.truth, since=30) < 2


def test_a_stated_noise_that_is_far_too_low_does_not_shut_the_gate():
    drive = simulate_drive(200, rng=0, imu_rate=10, gps_period=0.5)
    track, rmse_of_fixes = run(drive.log, sd={"gps": 0.1}), 2 * 2**0.5
    assert rmse(track, drive.truth, since=50) < 2 * rmse_of_fixes
    assert track.report["gps"].rejected < 20
    assert "sds are too small" in repr(track)


def test_an_imu_that_drops_out_or_spikes():
    drive = simulate_drive(150, rng=3, imu_rate=50)
    imu = drive.log["imu"]
    imu["yaw_rate"][5000], imu["accel"][6000], imu["accel"][7000] = 8, 150, 1e38
    drive.log["imu"] = {
        name: column[(imu["t"] < 40) | (imu["t"] > 70)] for name, column in imu.items()
    }
    track = run(drive.log)
    assert rmse(track, drive.truth, since=10) < 2.5
    assert coverage(track, drive.truth) > 0.85


@pytest.mark.parametrize("pause", [600, 1e5])
@pytest.mark.parametrize("sensors", ["gps", "gps imu", "gps imu speed"])
def test_a_logger_that_pauses_and_resumes_elsewhere(sensors, pause):
    first, second = (simulate_drive(60, rng=seed, imu_rate=10, start_speed=8) for seed in (0, 1))
    for table in [*second.log.values(), second.truth]:
        table["t"] = table["t"] + pause
    log = {
        sensor: {
            name: np.append(column, second.log[sensor][name]) for name, column in table.items()
        }
        for sensor, table in only(first.log, sensors).items()
    }
    assert rmse(run(log), second.truth, since=pause + 10) < 3
    assert rmse(run(log, smooth=True), first.truth, until=61) < 2


def test_a_clock_that_leaps_by_decades_overflows_nothing():
    tracker = drive_tracker(["gps", "imu", "speed"])
    for t, x in [(0, 0), (1, 5), (1e9, 7), (1e9 + 1, 9)]:
        tracker.update(t, "gps", [x, 1])
    assert_allclose(tracker.estimate()[["x", "y"]].mean, [9, 1], atol=0.1)


def test_the_report_measures_surprise_and_persistence():
    rng, t = np.random.default_rng(0), np.arange(4000.0)
    white = rng.normal(size=len(t) + 1)
    tracker = Tracker(ConstantVelocity("x", noise=0), meter=Sensor("x", sd=1), gate=False)
    report = tracker.filter({"meter": {"t": t, "x": white[1:] + white[:-1]}}).report["meter"]
    assert_allclose([report.nis, report.autocorrelation], [2, 0.5], rtol=0.08)


def test_learn_starts_from_where_the_log_ended():
    log = only(simulate_drive(200, rng=0, gps_sd=20).log, "gps")
    taught = drive_tracker(log).learn(log)
    taught.update(0, "gps", [0, 0])
    assert_allclose(taught.estimate().sd[:2], 20, rtol=0.2)
