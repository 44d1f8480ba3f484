import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import covary as cv

X = np.random.default_rng(0).uniform(0, 5, (40, 2))
Y = np.sin(X).sum(axis=1)


@pytest.mark.parametrize("kernel", [2 * kernels.RBF(), kernels.Matern() + kernels.WhiteKernel(0.1)])
@pytest.mark.parametrize("noise", [0.3, 1e-4])
def test_it_equals_scikit_learn(kernel, noise):
    theirs = GaussianProcessRegressor(kernel, alpha=noise**2, optimizer=None).fit(X, Y)
    mean, cov = theirs.predict(X[:9] + 0.5, return_cov=True)
    ours = cv.GaussianProcess(kernel, noise).given(X[:25], Y[:25]).given(X[25:], Y[25:])
    new = pickle.loads(pickle.dumps(ours.predict(X[:9] + 0.5)))
    assert_allclose(new.mean, mean, atol=1e-7)
    assert_allclose(new.cov, cov, atol=1e-9)
    assert_allclose(
        ours.predict(X[:9] + 0.5, noise=True).sd ** 2, cov.diagonal() + noise**2, atol=1e-9
    )
    assert_allclose(ours.log_evidence, theirs.log_marginal_likelihood_value_, rtol=1e-7)


def test_mauna_loa_matches_its_references(shared):
    table = pd.read_csv(shared / "gp" / "co2_monthly.csv")
    for case in json.loads((shared / "gp" / "co2_monthly.json").read_text())["cases"]:
        kernel = eval(case["sklearn_kernel"], dict(vars(kernels)))
        prior = cv.GaussianProcess(kernel, case["noise_variance"] ** 0.5, mean=case["prior_mean"])
        process = prior.given(table.t, table.co2_ppm)
        new = process.predict(case["x_test"])
        assert_allclose(new.mean, case["mean"], rtol=1e-9)
        assert_allclose(new.sd, case["sd_latent"], rtol=1e-6)
        assert_allclose(process.log_evidence, case["log_marginal_likelihood"], rtol=1e-9)


def test_tiny_noise_is_not_rounded_away():
    new = cv.GaussianProcess(np.inner, 1e-5).given([1000, 3000], [1, 3]).predict([2000])
    assert_allclose([new.mean[0], new.sd[0] ** 2, new.cov[0, 0]], [2, 4e-11, 4e-11], rtol=1e-9)


def test_noise_free_and_repeated_points_need_no_jitter():
    x = np.tile(np.linspace(0, 6, 150), 2)
    process = cv.GaussianProcess(kernels.RBF()).given(x, np.sin(x))
    between = np.linspace(0, 6, 77)
    assert_allclose(process.sample(between, 3, rng=0), np.tile(np.sin(between), (3, 1)), atol=1e-4)
    assert process.predict(between).sd.max() < 1e-5
    with pytest.raises(cv.CovaryError, match=r"contradict.*noise_sd"):
        process.given([0], [0.01])


def test_the_prior_predicts_too():
    new = cv.GaussianProcess(kernels.RBF(), mean=lambda x: 2 * x).predict([0, 1])
    assert_allclose(new.mean, [0, 2])
    assert_allclose(new.corr[0, 1], np.exp(-0.5))


def test_very_many_points_have_sds_but_no_joint():
    process = cv.GaussianProcess(lambda a, b: np.exp(-np.abs(a - b.T)), 0.1).given([0, 1], [0, 1])
    new = process.predict(np.linspace(0, 1, 100_001))
    assert_allclose(new[[0, 50_000]].cov, process.predict([0, 0.5]).cov)
    assert_allclose(new.sd[50_000], process.predict([0.5]).sd)
    with pytest.raises(cv.CovaryError, match="GB"):
        new.sample(1)
    with pytest.raises(cv.CovaryError, match="GB"):
        process.given(np.arange(1e6), np.arange(1e6))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda a, b: np.abs(a - b.T), "not symmetric and positive"),
        (lambda a, b: np.exp(-((a - b.T) ** 2)) - 0.5, "not symmetric and positive"),
        (lambda a, b: np.exp(-np.abs(a - 0.9 * b.T)), "not symmetric and positive"),
        (lambda a, b: a - b, "must return shape"),
        (lambda a, b: a @ b.T * np.nan, "finite"),
        (3, "must be a function"),
    ],
)
@pytest.mark.parametrize("noise", [0, 3])
def test_a_bad_kernel_is_named(kernel, message, noise):
    with pytest.raises(cv.CovaryError, match=message):
        cv.GaussianProcess(kernel, noise).given([0, 1, 2, 3], [0, 1, 0, 1])
