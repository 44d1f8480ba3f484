"""Answers worked by hand, and those of other programs on public data."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covary as cv


def level(prior, process_cov, noise_cov, transition=1):
    return cv.StateSpace(
        prior, transition=transition, process_cov=process_cov, observation=1, noise_cov=noise_cov
    )


@pytest.mark.usefixtures("either_body")
class TestByHand:
    def test_vague_prior(self):
        states = level(cv.Gaussian(0, cov=1e12), 0, 1e-6).filter([1, 3]).states
        assert_allclose(states.mean, [1, 2], rtol=1e-12)
        assert_allclose(states.cov, [1e-6, 5e-7], rtol=1e-12)

    def test_small_units(self):
        track = level(cv.Gaussian(0, cov=1e-12), 0, 1e-12).filter([2e-6, 4e-6, 6e-6, 8e-6])
        assert_allclose(track.states.mean[-1], 4e-6, rtol=1e-12)

    def test_partial_reading(self):
        track = cv.StateSpace(
            cv.Gaussian(0, sd=1),
            transition=1,
            process_cov=0,
            observation=[[1], [1]],
            noise_cov=[[1, 0.5], [0.5, 1]],
        ).filter([[4, np.nan]])
        assert_allclose([track.states.mean, track.states.cov], [[2], [0.5]])
        assert_allclose(track.loglik, -5.265512123484645, rtol=1e-14)
        assert_allclose(track.innovations, [[4 / np.sqrt(2), np.nan]])

    def test_the_prior_is_the_belief_at_the_first_reading(self):
        states = level(cv.Gaussian(0, sd=1), 1, 1, transition=3).smooth([2, 6]).states
        assert_allclose(states.mean, [22 / 13, 72 / 13])
        assert_allclose(states.cov, [2 / 13, 11 / 13])

    def test_one_step_and_then_a_reading(self):
        last = level(cv.Gaussian(0, sd=1), 3, 1).filter([np.nan, 5]).states.batch[-1]
        assert_allclose([last.mean, last.cov], [4, 0.8])

    def test_an_exact_reading_beside_a_very_sharp_one(self):
        model = cv.StateSpace(
            cv.Gaussian([0, 0], cov=1e18),
            transition=1,
            process_cov=0,
            observation=[[1, 0], [0, 1], [1, 0]],
            noise_cov=np.diag([1e-10, 1e-10, 0]),
        )
        track = model.filter([[1.00002, 2, 1]])
        assert_allclose(track.states.mean, [[1, 2]], rtol=1e-12)
        assert_allclose(track.states.sd, [[0, 1e-5]])
        assert_allclose(track.innovations[0, 0], 2, rtol=1e-9)

    @pytest.mark.parametrize("prior_sd", [1, 1e3, 1e6])
    def test_a_constraint_repeated_at_every_step_counts_once(self, prior_sd):
        model = cv.StateSpace(
            cv.Gaussian([0, 0, 0], sd=prior_sd, corr=0.3),
            transition=1,
            process_cov=0,
            observation=[[0.3, 0.7, 1.1], [1, 0, 0], [0, 1, 0]],
            noise_cov=np.diag([0, 1e-4, 1e-4]),
        )
        ys = np.random.default_rng(0).normal([5, 1, 2], [0, 0.01, 0.01], size=(100, 3))
        always = model.smooth(ys)
        ys[1:, 0] = np.nan
        once = model.smooth(ys)
        assert_allclose(always.states.mean, once.states.mean, rtol=1e-12)
        assert_allclose(always.states.sd, once.states.sd, rtol=1e-12)
        assert_allclose(always.loglik, once.loglik, rtol=1e-12)


def test_an_exact_line_stays_possible_for_long():
    model = cv.StateSpace(
        cv.Gaussian.flat(2),
        transition=[[1, 0.1], [0, 1]],
        process_cov=0,
        observation=[1, 0],
        noise_cov=0,
    )
    states = model.filter(1000.3 - 0.07 * np.arange(50_000)).states
    assert_allclose(states.mean[1:, 1], -0.7)
    assert not states.sd[1:].any()


@pytest.mark.parametrize("column", ["flow", "flow_gaps"])
def test_nile(shared, column):
    flow = pd.read_csv(shared / "statespace/nile.csv")[column]
    reference = json.loads((shared / "statespace/nile.json").read_text())[column]
    model, fixed = level(cv.Gaussian.flat(1), 1469.1, 15099), reference["fixed"]
    assert_allclose(model.loglik(flow), fixed["loglik_without_2pi_for_diffuse_states"], rtol=1e-12)
    for kind, track in {"filtered": model.filter(flow), "smoothed": model.smooth(flow)}.items():
        for state in fixed["states"]:
            assert_allclose(track.states.mean[state["row0"]], state[f"{kind}_mean"], rtol=1e-10)
            assert_allclose(track.states.cov[state["row0"]], state[f"{kind}_cov"], rtol=1e-10)
    learned, best = level(cv.Gaussian.flat(1), 1, 1).learn(flow), reference["maximum_likelihood"]
    assert_allclose([learned.process_cov, learned.noise_cov], [best["Q"], best["R"]], rtol=1e-4)


def check_baseline(baseline, parts, ys, controls, times, scored, truth):
    prior = cv.Gaussian(baseline["start"]["mean"], cov=np.diag(baseline["start"]["cov_diag"]))
    model = cv.StateSpace(prior, **parts)
    assert_allclose(model.loglik(ys, controls), baseline["loglik"], rtol=1e-9)
    for kind, verb in {"filter": model.filter, "smooth": model.smooth}.items():
        states = verb(ys, controls).states
        errors = states.mean[np.searchsorted(times, scored), : truth.shape[1]] - truth
        rmse = np.sqrt((errors**2).sum(axis=1).mean())
        assert_allclose(rmse, baseline[kind.replace("smooth", "smoother")]["rmse"], rtol=1e-9)
        for state in baseline["states"]:
            found = states.batch[np.searchsorted(times, state["t"])]
            assert_allclose(found.mean, state[f"{kind}ed_mean"], rtol=1e-8, atol=1e-10)
            assert_allclose(found.sd, state[f"{kind}ed_sd"], rtol=1e-9)


def check_planar(baseline, fixes, truth, imu=None):
    """``fixes``, ``truth`` and ``imu`` have columns for time, east and north."""
    times = np.unique(np.concatenate([log[:, 0] for log in (fixes, truth, imu) if log is not None]))
    times, truth = times[times >= fixes[0, 0]], truth[truth[:, 0] >= fixes[0, 0]]
    ys = np.full((len(times), 2), np.nan)
    ys[np.searchsorted(times, fixes[:, 0])] = fixes[:, 1:]
    dt, size, q = np.diff(times), 4 if imu is None else 6, baseline["q"]
    zero, one = 0 * dt, 0 * dt + 1

    def both_axes(rows):
        return np.kron(np.moveaxis(rows, -1, 0), np.eye(2))[:, :size, :size]

    drift = baseline.get("q_bias", 0) * dt
    parts = {
        "transition": both_axes([[one, dt, -(dt**2) / 2], [zero, one, -dt], [zero, zero, one]]),
        "process_cov": both_axes(
            [
                [q * dt**3 / 3, q * dt**2 / 2, zero],
                [q * dt**2 / 2, q * dt, zero],
                [zero, zero, drift],
            ]
        ),
        "observation": np.eye(2, size),
        "noise_cov": baseline["fix_sd"] ** 2,
    }
    controls = None
    if imu is not None:
        parts["control"] = both_axes([[dt**2 / 2], [dt], [zero]])
        controls = imu[np.searchsorted(imu[:, 0], times, side="right") - 1, 1:]
    check_baseline(baseline, parts, ys, controls, times, truth[:, 0], truth[:, 1:])


@pytest.mark.parametrize("scenario", ["phone_gps", "ublox_gps", "ublox_outage_25_to_40s"])
@pytest.mark.parametrize("model", ["constant_velocity", "linear_imu"])
def test_highway_drive(shared, scenario, model):
    folder = shared / "fusion/comma2k19"
    fixes, truth = (
        pd.read_csv(folder / name)[["t", "east", "north"]].to_numpy()
        for name in (f"gps_{scenario.split('_')[0]}.csv", "reference.csv")
    )
    if "outage" in scenario:
        fixes = fixes[(fixes[:, 0] < 25) | (fixes[:, 0] >= 40)]
        truth = truth[(truth[:, 0] >= 25) & (truth[:, 0] < 40)]
    imu = pd.read_csv(folder / "imu.csv")[["t", "acc_east", "acc_north"]].to_numpy()
    baseline = json.loads((folder / "baselines.json").read_text())[scenario][model]
    check_planar(baseline, fixes, truth, imu if model == "linear_imu" else None)


def test_udacity_lidar(shared):
    folder = shared / "fusion/udacity_synthetic"
    log = pd.read_csv(folder / "log.csv").query("sensor == 'lidar'")
    baseline = json.loads((folder / "baselines.json").read_text())["lidar_only_constant_velocity"]
    check_planar(
        baseline, log[["t", "x", "y"]].to_numpy(), log[["t", "true_x", "true_y"]].to_numpy()
    )


@pytest.mark.parametrize("every", [1, 10, 100])
def test_robot_on_a_rail(shared, every):
    folder = shared / "fusion/utias_rail"
    log = pd.read_csv(folder / "log.csv")
    baseline = json.loads((folder / "baselines.json").read_text())[f"one_range_in_{every}"]
    parts = {
        "transition": 1,
        "process_cov": 0.01 * 0.00226134045897616,
        "control": 0.1,
        "observation": 1,
        "noise_cov": 0.0003669232512254053,
    }
    ys = (4.42847872798048 - log.laser_range).where(log.index % every == 0)
    check_baseline(
        baseline, parts, ys, log.wheel_speed[1:], log.t, log.t, log[["true_x"]].to_numpy()
    )
