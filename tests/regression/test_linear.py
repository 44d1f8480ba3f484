import json
import pickle
import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import BayesianRidge, Ridge

import covary as cv


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4)) + 3
    return X, 2 + X @ [1, -2, 0, 0.5] + rng.normal(size=60)


def test_longley_matches_nist(shared):
    table = pd.read_csv(shared / "regression" / "longley.csv")
    reference = json.loads((shared / "regression" / "longley.json").read_text())
    fit = cv.regress(table, "y")
    assert fit.weights.names == ("intercept", "x1", "x2", "x3", "x4", "x5", "x6")
    assert_allclose(fit.weights.mean, reference["certified"]["coef"], rtol=1e-10)
    assert_allclose(fit.weights.sd, reference["certified"]["se"], rtol=1e-10)
    assert_allclose(fit.noise_sd, reference["certified"]["residual_sd"], rtol=1e-10)
    for ridge in reference["ridge"]:
        fit = cv.regress(table, "y", prior_sd=ridge["alpha"] ** -0.5, noise_sd=1)
        assert_allclose(fit.weights.mean, ridge["coef"], rtol=1e-8)


@pytest.mark.parametrize(("low", "high", "degree"), [(-9, -3, 10), (0, 20, 12), (0, 1, 14)])
def test_polynomials_are_as_accurate_as_qr(low, high, degree):
    t = np.linspace(low, high, 82)
    design = t[:, None] ** np.arange(degree + 1)
    y = np.sin(t) + 0.01 * np.random.default_rng(0).normal(size=82)
    with mpmath.workdps(80):
        truth = np.array(mpmath.lu_solve(mpmath.matrix(design), mpmath.matrix(y)).tolist(), float)[
            :, 0
        ]
    Q, R = np.linalg.qr(design)
    plain = np.abs(np.linalg.solve(R, Q.T @ y) / truth - 1).max()
    assert_allclose(cv.regress(design[:, 1:], y).weights.mean, truth, rtol=10 * plain)


def test_intervals_are_the_classical_ones(data):
    X, y = data
    design = np.column_stack([np.ones(60), X])
    weights, (misfit,), *_ = np.linalg.lstsq(design, y)
    cov = misfit / 55 * np.linalg.inv(design.T @ design)
    fit = cv.regress(X, y)
    assert_allclose(fit.weights.cov, cov)
    assert_allclose(fit.summary().high, weights + stats.t(55).ppf(0.975) * np.sqrt(cov.diagonal()))
    assert_allclose(fit.weights[0].summary().high, fit.summary().high[1])
    new = fit.predict(X[:3], noise=True)
    assert_allclose(new.cov, design[:3] @ cov @ design[:3].T + misfit / 55 * np.eye(3))
    assert_allclose(new.summary().low, design[:3] @ weights - stats.t(55).ppf(0.975) * new.sd)
    assert_allclose(new[[2, 0]].sd, new.sd[[2, 0]])
    assert_allclose(cv.regress(design, y, intercept=False).weights.cov, cov)


def test_ridge(data):
    fit, ridge = cv.regress(*data, prior_sd=0.1, noise_sd=2), Ridge(alpha=400).fit(*data)
    assert_allclose(fit.weights.mean, [ridge.intercept_, *ridge.coef_])


def test_the_evidence_is_maximised(data):
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    theirs = BayesianRidge(fit_intercept=False, tol=1e-12, **flat).fit(*data)
    prior, noise = theirs.lambda_**-0.5, theirs.alpha_**-0.5
    for options in (("auto", None), ("auto", noise), (prior, None)):
        fit = cv.regress(*data, *options, intercept=False)
        assert_allclose([fit.prior_sd, fit.noise_sd], [prior, noise], rtol=1e-6)
        assert_allclose(fit.weights.cov, theirs.sigma_, rtol=1e-6)


def test_updating_equals_fitting_it_all_and_nan_in_y_is_not_observed(data):
    X, y = data
    whole = cv.regress(X[1:], y[1:], prior_sd="auto")
    y[0] = np.nan
    parts = cv.regress(X[:4], y[:4], prior_sd="auto").update(X[4:], y[4:])
    assert parts.n == 59
    assert_allclose(parts.weights.cov, whole.weights.cov)
    assert_allclose(parts.weights.mean, whole.weights.mean)


def test_names_and_indexes_align(data):
    X, y = pd.DataFrame(data[0], columns=list("abcd")), pd.Series(data[1])
    fit = cv.regress(X, y[::-1])
    assert_allclose(fit.weights.mean, cv.regress(*data).weights.mean)
    assert_allclose(fit.predict(X[list("dcba")]).mean, fit.predict(data[0]).mean)
    assert_allclose(fit.predict(dict(X.iloc[1])).mean, fit.predict(X).mean[1])


def test_what_the_data_determine_is_answered_and_the_rest_refused(data):
    X, y = data
    fit, plain = (
        cv.regress(np.column_stack([X, 3 * X[:, 0], np.full(60, 0.1)]), y),
        cv.regress(X, y),
    )
    with pytest.raises(cv.CovaryError, match="'intercept', 0, 4, 5 undetermined"):
        _ = fit.weights.mean
    assert_allclose(fit.weights[1].sd, plain.weights[1].sd)
    assert_allclose(fit.predict([1, 1, 1, 1, 3, 0.1]).sd, plain.predict([1, 1, 1, 1]).sd)
    with pytest.raises(cv.CovaryError, match="row 0 undetermined"):
        fit.predict([1, 1, 1, 1, 2, 0.1])


@pytest.mark.parametrize(("shift", "dtype"), [(1.7e9, np.float64), (273.15, np.float32)])
def test_a_shift_does_not_hide_collinearity(data, shift, dtype):
    x = data[0][:, 0].astype(dtype)
    with pytest.raises(cv.CovaryError, match="undetermined"):
        cv.regress(np.column_stack([x, x + shift]), data[1]).summary()
    at_the_mean = cv.regress([[0.1, 0.3], [-0.1, -0.3], [0, 0]], [1, 2, 4]).predict([0, 0])
    assert_allclose(at_the_mean.mean, 7 / 3)


def test_predictions_keep_a_pandas_index():
    table = pd.DataFrame({"x": [0, 1, 2, 3], "y": [0, 1.1, 1.9, 3]})[::-1]
    new = cv.regress(table, "y").predict(table, noise=True)
    assert new.mahalanobis(table.y) == new.mahalanobis(table.y.to_numpy())


def test_a_perfect_fit_and_more_columns_than_rows():
    assert_allclose(cv.regress([0, 1, 2, 3], [1, 3, 5, 7]).weights.mean, [1, 2])
    assert_allclose(
        cv.regress([0, 1, 2], [4, 4, 4], prior_sd="auto").weights.mean, [4, 0], atol=1e-12
    )
    X = np.random.default_rng(0).normal(size=(5, 30))
    ridge = Ridge(alpha=1).fit(X, X[:, 0])
    assert_allclose(cv.regress(X, X[:, 0], 1, 1).weights.mean[1:], ridge.coef_)


def test_tall_data_needs_no_square():
    X = np.random.default_rng(0).normal(size=(300_000, 3))
    tracemalloc.start()
    new = cv.regress(X, X[:, 0] + X[::-1, 1]).predict(X, noise=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.nbytes
    assert_allclose(new.sd, 1, rtol=0.01)
    with pytest.raises(cv.CovaryError, match="GB"):
        _ = new.cov


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1], [2], [3]], [1, 2]), r"\(3, 1\).*\(2,\)"),
        (([1, np.inf, 3], [1, 2, 3]), "row 1, column 0"),
        (([np.nan, 2, np.nan, np.inf], [1, 2, 3, 4]), "row 3, column 0"),
        (([np.nan, 2, np.nan], [1, 2, 3]), "0 has fewer than two numbers"),
        (([1, 2, 3], [1, np.inf, 3]), "infinite in row 1"),
        (([1, 2], [1, 2]), "too few rows"),
        (([], []), "no rows"),
        (([1, 2, 3], [1, 2, 4], -1), "negative"),
        (([1, 2, 3], [1, 2, 4], "best"), "'auto'"),
        (([1, 2, 3], [1, 2, 4], None, 0), "exactly"),
        ((np.zeros((2, 6000)), [1, 2]), "limit"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(cv.CovaryError, match=message):
        cv.regress(*arguments)


def test_a_pick_from_a_batch_keeps_students_t():
    x, ys = [[0], [1], [2], [3]], [[1.1, 2.9, 5.2, 6.8], [1, 3, 5.5, np.nan]]
    weights = cv.regress(x, ys).weights
    assert_allclose(weights.batch[0].summary().low[0], 0.361, atol=1e-3)
    for picked, y in zip(pickle.loads(pickle.dumps(weights)).batch, ys, strict=True):
        alone = cv.regress(x, y).weights
        assert_allclose(picked.summary().high, alone.summary().high)
        assert_allclose(picked["intercept"].quantile(0.975), alone.summary().high[0])
    at_five = cv.regress(x, ys).predict([[5]]).batch[1]
    assert_allclose(at_five.summary().low, cv.regress(x, ys[1]).predict([[5]]).summary().low)


def test_p_values_and_r_squared_are_the_classical_ones(data):
    x, y = data[0][:, 2], data[1]
    fit, theirs = cv.regress(x, y), stats.linregress(x, y)
    assert_allclose([fit.weights[0].p_value, fit.r_squared], [theirs.pvalue, theirs.rvalue**2])


def test_the_advice_for_too_few_rows_and_for_collinear_columns_helps(data):
    X, y = data
    with pytest.raises(cv.CovaryError, match="Pass noise_sd=, and prior_sd="):
        cv.regress(X[:3], y[:3])
    assert np.isfinite(cv.regress(X[:3], y[:3], prior_sd=1, noise_sd=1).summary().high).all()
    with pytest.raises(cv.CovaryError, match="Drop a column, or pass prior_sd="):
        cv.regress(X[:, [0, 0]], y).summary()
    assert np.isfinite(cv.regress(X[:, [0, 0]], y, prior_sd=1).summary().high).all()
