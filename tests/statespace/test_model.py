import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv

PRIOR = cv.Gaussian({"x": 1, "v": 2}, sd=[3, 1], corr=0.2)
PARTS = {
    "transition": np.array([[1, 0.5], [0, 0.9]]),
    "process_cov": np.diag([0.1, 0.2]),
    "observation": np.array([[1.0, 0], [0, 2]]),
    "noise_cov": np.array([[1, 0.3], [0.3, 2]]),
}
YS = np.array([[1, 4], [np.nan, 3], [3, np.nan], [4, 2]])
CONTROLS = np.array([1.0, -1, 2, 0])


def model(prior=PRIOR, **changes):
    return cv.StateSpace(prior, **PARTS | changes)


def by_name():
    return cv.StateSpace(
        PRIOR,
        transition={"v": {"v": 0.9}, "x": {"x": 1, "v": 0.5}},
        process_cov={"v": 0.2, "x": 0.1},
        control={"v": {"throttle": 3}},
        observation={"gps": {"x": 1}, "wheel": {"v": 2}},
        noise_cov=pd.DataFrame([[2, 0.3], [0.3, 1]], ["wheel", "gps"], ["wheel", "gps"]),
    )


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_names_align(make):
    log = make({"wheel": YS[:, 1], "gps": YS[:, 0]})
    track = by_name().smooth(log, make({"throttle": CONTROLS}))
    expected = model(control=[[0], [3]]).smooth(YS, CONTROLS)
    assert (track.states.names, track.readings.names) == (("x", "v"), ("gps", "wheel"))
    assert_allclose(track.states.mean, expected.states.mean)
    assert_allclose(track.states.cov, expected.states.cov)


def test_matrices_may_be_frames():
    labelled = model(
        transition=pd.DataFrame([[0.9, 0], [0.5, 1]], ["v", "x"], ["v", "x"]),
        observation=pd.DataFrame([[0, 1], [2, 0]], ["gps", "wheel"], ["v", "x"]),
        control=pd.DataFrame({"throttle": {"v": 3, "x": 0}}),
    )
    assert labelled.reading_names == ("gps", "wheel")
    assert_allclose(labelled.loglik(YS, CONTROLS), by_name().loglik(YS, CONTROLS))


def test_a_labelled_matrix_names_what_has_no_names():
    labelled = model(
        cv.Gaussian(PRIOR.mean, cov=PRIOR.cov),
        transition=pd.DataFrame(PARTS["transition"], ["x", "v"], ["x", "v"]),
        process_cov={"v": 0.2, "x": 0.1},
        noise_cov=pd.DataFrame(PARTS["noise_cov"], ["gps", "wheel"], ["gps", "wheel"]),
    )
    track = labelled.filter(pd.DataFrame({"wheel": YS[:, 1], "gps": YS[:, 0]}))
    assert_allclose(track.states["v"].mean, model().filter(YS).states["v"].mean)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_estimates_join_the_callers_table(make):
    log = make({"note": list("abcd"), "x": YS[:, 0]})
    track = model(observation="x", noise_cov=1).filter(log)
    table = track.add_to(log)
    assert type(table) is type(log)
    assert_array_equal(table["v_sd"], track.states["v"].sd)
    assert_array_equal(table["x_mean"], track.states["x"].mean)
    assert_array_equal(table["x"], YS[:, 0])


@pytest.mark.parametrize(
    "ys",
    [
        pd.Series([1, None, 3], index=[7, 8, 9], dtype="Int64"),
        pl.Series([1, None, 3]),
        np.ma.masked_equal([1, 2, 3], 2),
        np.array([1, np.nan, 3], np.float32),
        [1, None, 3],
    ],
    ids=type,
)
def test_one_reading_needs_no_axis_of_its_own(ys):
    one = model(observation="x", noise_cov=1)
    assert one.loglik(ys) == one.loglik([[1], [np.nan], [3]])


def test_inputs_are_neither_changed_nor_kept():
    parts, ys = {name: part.copy() for name, part in PARTS.items()}, YS.copy()
    own = model(**parts)
    for part in (*parts.values(), own.transition, own.observation):
        part[:] = 7
    assert own.smooth(ys).loglik == model().loglik(YS)
    assert_array_equal(ys, YS)


def test_a_model_and_its_estimates_can_be_pickled():
    copy, track = pickle.loads(pickle.dumps((model(), model().filter(YS))))
    assert_array_equal(copy.filter(YS).states.cov, track.states.cov)


@pytest.mark.parametrize("prior", [PRIOR, cv.Gaussian.flat(2)], ids=["proper", "flat"])
@pytest.mark.parametrize("series", [(), (2,)])
def test_covariances_of_a_long_series(prior, series):
    ys = np.random.default_rng(0).normal(size=(*series, 30_000, 2))
    ys[..., :2, 0] = ys[..., 3000, :] = ys.flat[-1] = np.nan
    states = model(prior).filter(ys).states
    assert_array_equal(states.cov, states.cov.mT)
    assert_allclose(states.cov, cv.Gaussian.cov.func(model(prior).filter(ys).states), rtol=1e-13)


def test_simulated_series_follow_the_model():
    own = model(control=[[0], [3]])
    drawn = own.simulate(4, CONTROLS, series=20_000, rng=0)
    expected = own.forecast(np.empty((0, 2)), 4, CONTROLS)
    for draws, truth in zip(drawn, (expected.states, expected.readings), strict=True):
        white = truth.whiten(draws)
        assert_allclose(white.mean(axis=0), 0, atol=0.03)
        assert_allclose(
            np.einsum("sti,stj->tij", white, white) / 20_000, [np.eye(2)] * 4, atol=0.04
        )
    innovations = own.filter(drawn.readings, CONTROLS).innovations.reshape(20_000, -1)
    assert_allclose(np.cov(innovations.T), np.eye(8), atol=0.04)
    assert_array_equal(own.simulate(4, CONTROLS, series=20_000, rng=0).states, drawn.states)


def test_one_step_or_no_series():
    assert model().simulate(1, rng=0).states.shape == (1, 2)
    assert model().smooth(np.empty((0, 3, 2))).states.mean.shape == (0, 3, 2)


def test_threads_change_no_bits(monkeypatch):
    rng = np.random.default_rng(0)
    ys = np.where(rng.random((600, 100, 2)) < 0.2, np.nan, rng.normal(size=(600, 100, 2)))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(model().smooth, [ys, ys])
    monkeypatch.setenv("COVARY_THREADS", "1")
    assert_array_equal(
        [first.states.mean, second.states.mean], [model().smooth(ys).states.mean] * 2
    )


def test_loglik_takes_constant_memory():
    ys = np.random.default_rng(0).normal(size=(2_000_000, 2))
    ys[::7, 0] = np.nan
    model().loglik(ys[:1000])
    tracemalloc.start()
    model().loglik(ys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # One bit for each step. Peaks differ by tens of kB, with what CPython caches.
    assert peak < len(ys) / 8


def test_a_small_job_does_not_import_numba():
    program = """
import sys, covary as cv
model = cv.StateSpace(cv.Gaussian.flat(1), transition=1, process_cov=1, observation=1, noise_cov=1)
ys = [t % 7 for t in range(100)]
model.smooth(ys).states.cov, model.forecast(ys, 5).readings.sd, model.learn(ys)
sys.exit("numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.usefixtures("either_body")
def test_an_impossible_reading_is_named():
    exact = model(
        cv.Gaussian.flat(["x", "v"]),
        transition=[[1, 1], [0, 1]],
        process_cov=0,
        observation=["v", "x"],
        noise_cov={"x": 0, "v": 1},
    )
    ys = np.ones((2, 4, 2))
    ys[:, :, 1] = [[0, 1, 2, 3], [0, 2, 4, 6.001]]
    message = "Reading 'x' in row 3 of series 1 is impossible.* must be 6, not 6.001"
    with pytest.raises(cv.CovaryError, match=message):
        exact.filter(ys)


@pytest.mark.usefixtures("either_body")
def test_two_sensors_with_the_same_noise_must_agree():
    twins = model(observation=[[1, 0], [1, 0]], noise_cov=np.ones((2, 2)))
    alone = model(observation=[1, 0], noise_cov=1)
    assert_allclose(twins.loglik([[1, 1], [np.nan, 2], [4, 4]]), alone.loglik([1, 2, 4]))
    with pytest.raises(cv.CovaryError, match="Reading 1 in row 1 is impossible"):
        twins.loglik([[1, 1], [2, 2.01]])


def stack(name, steps):
    return {name: [PARTS[name]] * steps}


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: model([0, 0]), "prior must be a Gaussian"),
        (lambda: model(transition=np.eye(3)), r"transition has shape \(3, 3\), but \(2, 2\)"),
        (lambda: model(transition=np.ones((2, 2, 2, 2))), "or one for each step"),
        (lambda: model(transition=[[1, np.nan], [0, 1]]), r"transition\[0, 1\] is nan"),
        (lambda: model(transition={"x": {"x": 1}}), "transition lacks 'v'"),
        (lambda: model(process_cov=[1, 1]), r"process_cov has shape \(2,\)"),
        (lambda: model(process_cov=-1), "process_cov.* cannot be negative"),
        (lambda: model(process_cov=[np.eye(2), [[1, 2], [2, 1]]]), r"process_cov\[1, 'x', 'v'\]"),
        (lambda: model(noise_cov=[[1, 0.5], [0, 1]]), "noise_cov is not symmetric"),
        (lambda: model(noise_cov=np.eye(3)), r"noise_cov has shape \(3, 3\)"),
        (lambda: model(observation=np.ones((2, 3))), r"observation has shape \(2, 3\)"),
        (lambda: model(observation="X"), "Did you mean 'x'"),
        (lambda: model(observation=None), "observation must be real numbers"),
        (lambda: model(observation=np.ones((2001, 2))), "2001 readings, but from 1 to 2000"),
        (lambda: model(control=np.ones((3, 1))), r"control has shape \(3, 1\)"),
        (lambda: model(**stack("transition", 3), **stack("noise_cov", 5)), "3 in transition, 5 in"),
        (
            lambda: model(**stack("transition", 2)).filter(YS),
            "transition has 2 steps, but there are 4",
        ),
        (lambda: model(**stack("noise_cov", 3)).filter(YS), "noise_cov has 3 steps"),
        (lambda: model(**stack("noise_cov", 4)).forecast(YS, 2), "6, counting 2 of forecast"),
        (lambda: model().filter(YS.T), r"ys has shape \(2, 4\), but \(steps, 2\)"),
        (lambda: model().filter([1, 2]), r"ys has shape \(2,\)"),
        (lambda: model().filter(np.empty((0, 2))), "ys has no rows"),
        (lambda: model().filter([[1, 2], [3, np.inf]]), "Reading 1 in row 1 is infinite"),
        (lambda: model().filter([["a", "b"]]), "ys must be real numbers"),
        (lambda: model().filter(YS, CONTROLS), "give the model a control= matrix"),
        (lambda: by_name().filter(YS), "pass controls="),
        (lambda: by_name().filter(YS, CONTROLS[:2]), "controls has 2 steps"),
        (lambda: by_name().filter(YS, [1, np.nan, 1]), "'throttle' is nan in row 1"),
        (lambda: by_name().filter(pd.DataFrame(YS, columns=["gps", "weel"]), CONTROLS), "'weel'"),
        (lambda: by_name().filter([YS] * 2, np.ones((3, 4, 1))), "do not broadcast"),
        (lambda: model().forecast(YS, 0), "steps must be a whole number"),
        (lambda: model().forecast(YS, 10**12), "the limit is 16 GB"),
        (lambda: model().simulate(10**12), "the limit is 16 GB"),
        (lambda: model().simulate(3, rng="a"), "rng must be a seed"),
        (lambda: model(cv.Gaussian.flat(2)).simulate(3), "no simulation while 0, 1 are flat"),
        (lambda: model(transition=10).forecast(YS, 400), "overflowed"),
        (lambda: model().filter(YS).add_to(pd.DataFrame({"a": [1]})), "a row for each step"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(cv.CovaryError, match=message):
        attempt()


def test_tensors_are_refused():
    ones = pytest.importorskip("torch").ones
    parts = {"transition": 1, "process_cov": 1, "observation": 1, "noise_cov": 1, "control": 1}
    model = cv.StateSpace(cv.Gaussian(0, sd=1), **parts)
    for what, call in {
        "prior": lambda: cv.StateSpace(cv.Gaussian(ones(1), sd=1), **parts),
        "noise_cov": lambda: cv.StateSpace(model.prior, **parts | {"noise_cov": ones(())}),
        "ys": lambda: model.filter(ones(3), np.ones(3)),
        "controls": lambda: model.simulate(3, ones(3)),
    }.items():
        with pytest.raises(cv.CovaryError, match=f"{what} holds torch arrays"):
            call()
