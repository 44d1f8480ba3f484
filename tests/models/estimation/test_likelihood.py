"""Maximum likelihood against R and closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from covary.models.estimation import likelihood, monotone
from tests.models.tables import LIBRARIES, assert_same, correlated, fit, punch


@pytest.mark.parametrize("library", LIBRARIES, ids=["pandas", "polars", "arrow"])
@pytest.mark.parametrize("name", ["airquality", "galton_families", "nhanes_adults", "penguins"])
def test_fits_and_conditionals_match_r(shared, name, library):
    r = json.loads((shared / "tables" / f"{name}.json").read_text())
    frame = pd.read_csv(shared / "tables" / f"{name}.csv")
    model = fit(library(frame), r["columns"], ddof=0)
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
    model = fit(x, shrink=0)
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
    assert_same(fit(x, ddof=0).gaussian, mean, cov, 1e-8)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_kernel_of_the_mixtures_gives_the_same_gaussian(weighted):
    x = punch(np.round(correlated(400, 4) * [10, 1e6, 1e3, 30]) + 1e9)
    x[7], weights = np.nan, 1 + np.arange(400) % 3 if weighted else None
    beside, alone = cv.fit(x, weights=weights).single, fit(x, weights=weights).single
    assert_same(beside.gaussian, alone.gaussian.mean, alone.gaussian.cov, 1e-8)
    assert beside.loglik == pytest.approx(alone.loglik, rel=1e-12)
    assert_allclose(beside.posterior.shared, alone.posterior.shared)


def test_steps_on_a_sample_save_passes_and_leave_the_maximum(monkeypatch):
    x = punch(correlated(90_000, 3), 0.3)
    x = x[np.argsort(x[:, 0])]
    monkeypatch.setattr(likelihood, "MOST_PASSES", 8)
    quick = fit(x, shrink=0).gaussian
    monkeypatch.setattr(likelihood, "_STEPS_AHEAD", 0)
    with pytest.raises(cv.CovaryError, match="did not converge"):
        fit(x, shrink=0)
    monkeypatch.undo()
    monkeypatch.setattr(likelihood, "_STEPS_AHEAD", 0)
    assert_same(fit(x, shrink=0).gaussian, quick.mean, quick.cov, 1e-8)


def test_not_converging_is_an_error(monkeypatch):
    monkeypatch.setattr(likelihood, "MOST_PASSES", 4)
    with pytest.raises(cv.CovaryError, match="did not converge"):
        fit(punch(correlated(200, 4)), shrink=0)


@pytest.mark.parametrize("share", [0, 0.15])
@pytest.mark.parametrize("count", [300, 150_000])
def test_timestamps_keep_their_digits(count, share):
    x = punch(correlated(count, 2) * [1e-3, 1] + [1.7e9, 0], share)
    near_zero = fit(x - [1.7e9, 0]).gaussian
    assert_allclose(fit(x).gaussian.cov, near_zero.cov, rtol=1e-8)


@pytest.mark.parametrize("share", [0, 0.15])
@pytest.mark.parametrize("count", [300, 15_000])
def test_exact_relations_stay_exact(count, share):
    x = correlated(count, 8) * [1, 10, 1e3, 1, 1, 1, 1, 1]
    x[:, 5], x[:, 6], x[:, 7] = x[:, :3].sum(axis=1), 2 * x[:, 3] + 1, 0.1
    holed = punch(x, share)
    model = fit(holed, ddof=0)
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
    model = fit(punch(x))
    assert model.shrink == 0
    assert model.gaussian.given({0: 0, 1: 0, 2: 0}).sd == pytest.approx(noise, rel=0.1)


@pytest.mark.parametrize("digits", [None, 3, 6, 8])
def test_derived_columns_take_few_passes_however_they_were_rounded(digits, monkeypatch):
    monkeypatch.setattr(likelihood, "MOST_PASSES", 60)
    parts = np.exp(correlated(1000, 5))
    total, some = parts.sum(axis=1), parts[:, :2].sum(axis=1)
    percent = 100 * some / total
    x = np.c_[parts, total, some, total - some, percent, 100 - percent, np.log(total), 1.2 * total]
    x = x if digits is None else x.round(digits)
    with pytest.warns(cv.CovaryWarning, match="never negative"):
        filled = fit(holed := punch(x, 0.2), shrink=0).impute(holed)
    assert_allclose(filled[:, :5].sum(axis=1), filled[:, 5], atol=10.0 ** (1 - (digits or 10)))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("stray", [0, 0.01])
def test_series_that_start_on_different_days_need_no_plain_em(stray, weighted, monkeypatch):
    x = punch(correlated(400, 6), stray)
    for column, start in enumerate([120, 0, 350, 120, 0, 30]):
        x[:start, column] = np.nan
    weights = np.arange(400) % 3 if weighted else None
    with monkeypatch.context() as patched:
        patched.setattr(monotone, "maximize", lambda *_: None)
        iterated = fit(x, weights=weights).gaussian
    monkeypatch.setattr(likelihood, "MOST_PASSES", 1)
    assert_same(fit(x, weights=weights, shrink=0).gaussian, iterated.mean, iterated.cov, 1e-8)


def test_the_powers_of_x_keep_their_rank():
    rng = np.random.default_rng(0)
    x, at = rng.uniform(-9, -3, 82), -5.5
    y = np.sin(x) + 0.003 * rng.normal(size=82)
    model = fit(np.c_[x[:, None] ** np.arange(1, 11), y])
    prediction = model.given(dict(enumerate(at ** np.arange(1, 11))))[10]
    # The same regression in Chebyshev's basis is well conditioned.
    design, point = (np.polynomial.chebyshev.chebvander(v / 3 + 2, 10) for v in (x, at))
    weights, misfit, *_ = np.linalg.lstsq(design, y)
    variance = misfit / 71 * (1 + point @ np.linalg.solve(design.T @ design, point[0]))
    assert_allclose(
        [[prediction.mean], [prediction.sd]], [point @ weights, variance**0.5], rtol=1e-5
    )
