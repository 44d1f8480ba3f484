"""Maximum likelihood against R and closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from covary.models.estimation import likelihood
from tests.models.tables import LIBRARIES, assert_same, correlated, punch


@pytest.mark.parametrize("library", LIBRARIES, ids=["pandas", "polars", "arrow"])
@pytest.mark.parametrize("name", ["airquality", "galton_families", "nhanes_adults", "penguins"])
def test_fits_and_conditionals_match_r(shared, name, library):
    r = json.loads((shared / "tables" / f"{name}.json").read_text())
    frame = pd.read_csv(shared / "tables" / f"{name}.csv")
    model = cv.fit(library(frame), r["columns"], ddof=0)
    assert_same(model.gaussian, r["mean"], r["cov"], 1e-8)
    assert model.loglik == pytest.approx(r["loglik"], abs=1e-7)
    assert model.n == r["n_rows"] - r["n_rows_all_missing"]
    for case in r["conditionals"]:
        facts = case.get("given") or frame.loc[case["row0"], r["columns"]].astype(float).to_dict()
        assert_same(model.gaussian.given(facts)[case["missing"]], case["mean"], case["cov"], 1e-7)
        filled, sd = model.gaussian.impute(facts)
        found = [[part[name] for name in case["missing"]] for part in (filled, sd)]
        assert_allclose(found, [case["mean"], case["sd"]], rtol=1e-7)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(30, 20), (60_001, 2), (20_003, 24), (9001, 37), (1001, 300)])
def test_complete_rows_give_the_sample_covariance(shape, order):
    x = np.asarray(correlated(*shape) + 5, order=order)
    model = cv.fit(x)
    assert_same(model.gaussian, x.mean(axis=0), np.cov(x.T), 1e-12)
    assert_array_equal(model.latent.signs, np.sign(x.min(axis=0)))
    assert_array_equal(cv.Moments(x).sums.lowest, x.min(axis=0))
    exact = stats.multivariate_normal(x.mean(axis=0), np.cov(x.T, ddof=0))
    assert model.loglik == pytest.approx(exact.logpdf(x).sum(), rel=1e-11)


@pytest.mark.parametrize("count", [2000, 60_000])
def test_slow_em_truly_converges(count):
    """Seen in only the lowest 2% of rows, a column's plain EM steps cover 1e-4 of the way."""
    x = correlated(count, 2)
    seen = x[:, 0] < -2.05
    slope, intercept = np.polyfit(*x[seen].T, 1)
    rest, variance = np.var(x[seen, 1] - slope * x[seen, 0]), x[:, 0].var()
    mean = [x[:, 0].mean(), intercept + slope * x[:, 0].mean()]
    cov = variance * np.outer([1, slope], [1, slope]) + np.diag([0, rest])
    x[~seen, 1] = np.nan
    assert_same(cv.fit(x, ddof=0).gaussian, mean, cov, 1e-8)


def test_not_converging_is_an_error(monkeypatch):
    monkeypatch.setattr(likelihood, "MOST_PASSES", 4)
    with pytest.raises(cv.CovaryError, match="did not converge"):
        cv.fit(punch(correlated(200, 4)), shrink=0)


@pytest.mark.parametrize("share", [0, 0.15])
@pytest.mark.parametrize("count", [300, 150_000])
def test_timestamps_keep_their_digits(count, share):
    x = punch(correlated(count, 2) * [1e-3, 1] + [1.7e9, 0], share)
    near_zero = cv.fit(x - [1.7e9, 0]).gaussian
    assert_allclose(cv.fit(x).gaussian.cov, near_zero.cov, rtol=1e-8)


@pytest.mark.parametrize("share", [0, 0.15])
@pytest.mark.parametrize("count", [300, 15_000])
def test_exact_relations_stay_exact(count, share):
    x = correlated(count, 8) * [1, 10, 1e3, 1, 1, 1, 1, 1]
    x[:, 5], x[:, 6], x[:, 7] = x[:, :3].sum(axis=1), 2 * x[:, 3] + 1, 0.1
    holed = punch(x, share)
    model = cv.fit(holed, ddof=0)
    assert (model.gaussian.rank, model.shrink) == (5, 0)
    assert model.loglik == pytest.approx(model.gaussian.logpdf(holed).sum())
    rows = x[:4].copy()
    rows[[0, 1, 2, 3], [0, 6, 7, 4]] = np.nan
    filled, sd = model.gaussian.impute(rows)
    assert_allclose(filled[:3], x[:3], atol=1e-8)
    assert_array_equal(sd[:3], 0)
    assert sd[3, 4] == pytest.approx(0.8, rel=0.15)  # the relations tell it nothing


@pytest.mark.parametrize("noise", [1e-3, 1e-5, 1e-6])
def test_a_rounded_total_is_not_made_exact(noise):
    x = correlated(1000, 4)
    x[:, 3] = x[:, 0] + x[:, 1] + noise * np.random.default_rng(2).normal(size=1000)
    model = cv.fit(punch(x))
    assert model.shrink == 0
    assert model.gaussian.given({0: 0, 1: 0, 2: 0}).sd == pytest.approx(noise, rel=0.1)
