"""``fit`` against R, closed forms and its own laws."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from covary.models.estimation import em

LIBRARIES = [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas]


def draws(count, size, seed=0):
    lower = np.linalg.cholesky(0.6 ** abs(np.subtract.outer(range(size), range(size))))
    return np.random.default_rng(seed).normal(size=(count, size)) @ lower.T


def punch(x, share=0.15):
    return np.where(np.random.default_rng(1).random(x.shape) < share, np.nan, x)


def assert_same(g, mean, cov, tolerance):
    sd = np.sqrt(np.diagonal(cov))
    assert abs((g.mean - mean) / sd).max() < tolerance
    assert abs((g.cov - cov) / np.outer(sd, sd)).max() < tolerance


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
    x = np.asarray(draws(*shape) + 5, order=order)
    model = cv.fit(x)
    assert_same(model.gaussian, x.mean(axis=0), np.cov(x.T), 1e-12)
    assert_array_equal(model.signs, np.sign(x.min(axis=0)))
    assert_array_equal(cv.Moments(x).sums.lowest, x.min(axis=0))
    exact = stats.multivariate_normal(x.mean(axis=0), np.cov(x.T, ddof=0))
    assert model.loglik == pytest.approx(exact.logpdf(x).sum(), rel=1e-11)


@pytest.mark.parametrize("count", [2000, 60_000])
def test_slow_em_truly_converges(count):
    """Seen in only the lowest 2% of rows, a column's plain EM steps cover 1e-4 of the way."""
    x = draws(count, 2)
    seen = x[:, 0] < -2.05
    slope, intercept = np.polyfit(*x[seen].T, 1)
    rest, variance = np.var(x[seen, 1] - slope * x[seen, 0]), x[:, 0].var()
    mean = [x[:, 0].mean(), intercept + slope * x[:, 0].mean()]
    cov = variance * np.outer([1, slope], [1, slope]) + np.diag([0, rest])
    x[~seen, 1] = np.nan
    assert_same(cv.fit(x, ddof=0).gaussian, mean, cov, 1e-8)


def test_not_converging_is_an_error(monkeypatch):
    monkeypatch.setattr(em, "MOST_PASSES", 4)
    with pytest.raises(cv.CovaryError, match="did not converge"):
        cv.fit(punch(draws(200, 4)), shrink=0)


@pytest.mark.parametrize("shape", [(200, 4), (20, 8)], ids=["plain", "shrunk"])
def test_units_never_matter(shape):
    x = punch(draws(*shape))
    scale = 10.0 ** np.linspace(-9, 9, shape[1]) * (-1) ** np.arange(shape[1])
    model, other = cv.fit(x), cv.fit((x + 100) * scale)
    assert other.shrink == pytest.approx(model.shrink)
    assert_same(other.gaussian / scale - 100, model.gaussian.mean, model.gaussian.cov, 1e-8)
    _, low, high = other.impute((x + 100) * scale, 0.9)
    assert_allclose((high - low) / abs(scale), np.subtract(*model.impute(x, 0.9)[:0:-1]), atol=1e-6)


@pytest.mark.parametrize("share", [0, 0.15])
@pytest.mark.parametrize("count", [300, 150_000])
def test_timestamps_keep_their_digits(count, share):
    x = punch(draws(count, 2) * [1e-3, 1] + [1.7e9, 0], share)
    near_zero = cv.fit(x - [1.7e9, 0]).gaussian
    assert_allclose(cv.fit(x).gaussian.cov, near_zero.cov, rtol=1e-8)


@pytest.mark.parametrize("share", [0, 0.15])
@pytest.mark.parametrize("count", [300, 15_000])
def test_exact_relations_stay_exact(count, share):
    x = draws(count, 8) * [1, 10, 1e3, 1, 1, 1, 1, 1]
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
    x = draws(1000, 4)
    x[:, 3] = x[:, 0] + x[:, 1] + noise * np.random.default_rng(2).normal(size=1000)
    model = cv.fit(punch(x))
    assert model.shrink == 0
    assert model.gaussian.given({0: 0, 1: 0, 2: 0}).sd == pytest.approx(noise, rel=0.1)


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize("shape", [(60, 3), (40_000, 3), (4000, 30)])
def test_whole_weights_repeat_rows(shape, share):
    x, weights = punch(draws(*shape), share), np.arange(shape[0]) % 4
    weighed, repeated = cv.fit(x, weights=weights), cv.fit(np.repeat(x, weights, axis=0))
    assert_same(weighed.gaussian, repeated.gaussian.mean, repeated.gaussian.cov, 1e-8)
    assert (weighed.n, weighed.loglik) == pytest.approx((repeated.n, repeated.loglik))
    assert_allclose(weighed.given({0: 1}).sd, repeated.given({0: 1}).sd)


def test_other_weights_are_relative_and_align():
    frame = pd.DataFrame(draws(50, 2), columns=["a", "b"])
    weights = pd.Series(np.linspace(0.001, 0.01, 50))
    mean, cov = np.average(frame, 0, weights), np.cov(frame.T, aweights=weights)
    for model in cv.fit(frame, weights=weights[::-1]), cv.fit(frame.assign(w=weights), weights="w"):
        assert_same(model.gaussian, mean, cov, 1e-12)
        assert "relative" in model.notes[0]


def test_ddof_scales_the_covariance_with_holes_too():
    x = punch(draws(50, 3))
    assert_allclose(cv.fit(x, ddof=3).gaussian.cov, cv.fit(x, ddof=0).gaussian.cov * 50 / 47)


def test_a_number_shrinks_the_correlations_alone():
    x = draws(40, 3) * [1, 1e3, 1e-3]
    cov, model = np.cov(x.T), cv.fit(x, shrink=0.25)
    assert_same(model.gaussian, x.mean(axis=0), 0.75 * cov + 0.25 * np.diag(cov.diagonal()), 1e-12)
    assert model.loglik == pytest.approx(cv.fit(x, ddof=0, shrink=0.25).gaussian.logpdf(x).sum())
    holed = punch(x)
    apart = np.nanmean(holed, axis=0), np.diag(np.nanvar(holed, axis=0))
    assert_same(cv.fit(holed, ddof=0, shrink=1).gaussian, *apart, 1e-8)


def test_two_rows_make_a_line():
    model = cv.fit([[1, 0, 2], [3, 4, 0]], shrink=0)
    assert model.gaussian.rank == 1
    assert_allclose(model.given({0: 4}).mean, [6, -1])
    assert "too few rows" in repr(model.given({0: 4}))
    for request in {"level": 0.9}, {"draws": 2}:
        with pytest.raises(cv.CovaryError, match="too few rows"):
            model.impute([[4, np.nan, np.nan]], **request)


@pytest.mark.parametrize("share", [0, 0.15])
def test_more_columns_than_rows_are_shrunk_and_say_so(share):
    x = draws(240, 30)
    model = cv.fit(punch(x[:20], share))
    assert model.gaussian.rank == 30
    assert f"shrunk by {100 * model.shrink:.2g}%" in repr(model)
    others = [cv.fit(punch(x[:20], share), shrink=amount) for amount in (0.08, 1)]
    best, *worse = (each.gaussian.logpdf(x[20:]).mean() for each in (model, *others))
    assert best > max(worse)


def test_an_unbounded_likelihood_is_shrunk_or_refused():
    x = draws(300, 5)
    x[3:, 1] = np.nan
    assert cv.fit(x).shrink > 0
    with pytest.raises(cv.CovaryError, match=r"no maximum.*shrink"):
        cv.fit(x, shrink=0)


def test_columns_never_seen_together_are_refused_or_noted():
    frame = pd.DataFrame(draws(100, 3), columns=["a", "link", "b"])
    frame.loc[:49, "a"] = frame.loc[50:, "b"] = np.nan
    with pytest.raises(cv.CovaryError, match="'a' and 'b' are never seen"):
        cv.fit(frame)
    assert "assumed" in cv.fit(frame, shrink=0.01).notes[0]


@pytest.mark.parametrize("library", LIBRARIES, ids=["pandas", "polars", "arrow"])
def test_labels_are_skipped_and_measurements_never(library):
    rows, noise = np.arange(30), draws(30, 3)
    skipped = {
        "Unnamed: 0": 2 * rows,
        "PassengerId": rows[::-1] + 100,
        "obs": rows + 1,
        "code": [f"{row:03}" for row in rows],
        "town": ["Ayr", None, "7"] * 9 + ["Rye"] * 3,
        "day": pd.date_range("2020-01-01", periods=30),
        "ok": rows % 2 == 0,
    }
    kept = {
        "dose": rows + 1,
        "index": 100 + rows**2,
        "acid": noise[:, 0],
        "n": rows % 7,
        "typed": [f"{value:.3f}" for value in noise[:, 1]],
    }
    model = cv.fit(library(pd.DataFrame(skipped | kept)))
    assert model.names == tuple(kept)
    assert all(repr(name) in " ".join(model.notes) for name in [*skipped, "dose"])


TABLE = pd.DataFrame(punch(draws(30, 2)), columns=["a", "b"])


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (TABLE[:0], {}, "no rows"),
        (TABLE.dropna()[:1], {}, "1 row"),
        (TABLE.assign(c=np.nan), {}, "'c' is empty"),
        (pl.from_pandas(TABLE).with_columns(c=None), {}, "'c' is empty"),
        (TABLE.assign(c=[1] + [np.nan] * 29), {}, "'c' has a number in only one row"),
        (TABLE.assign(c=[1] * 29 + [-np.inf]), {}, "'c' holds an infinite"),
        (TABLE.assign(c=["1.5"] * 29 + ["about 3"]), {}, "'c'.* row 29 is 'about 3'"),
        (TABLE.assign(c=["1,500"] * 30), {}, "'c'.* row 0 is '1,500'"),
        (TABLE * 1e-200, {}, "'a' is too large or too small"),
        (TABLE.assign(a="x", b="y"), {}, "no columns of numbers.*'a', 'b'"),
        (TABLE.set_axis(["a", "a"], axis=1), {}, "Duplicate name 'a'"),
        (TABLE, {"columns": ["A"]}, "Did you mean 'a'"),
        (TABLE, {"log": "b"}, "'b' holds -.*above zero"),
        (TABLE.assign(w=-1), {"weights": "w"}, "column 'w' is -1"),
        (TABLE, {"weights": [1, 2]}, r"\(2,\).*\(30,\)"),
        (TABLE, {"weights": [1e-200] * 30}, "Rescale"),
        (TABLE, {"shrink": 1.5}, "from 0 to 1"),
        (TABLE, {"ddof": 30}, "ddof=30"),
        (np.zeros(5), {}, r"shape \(5,\)"),
        (np.zeros((2, 5001)), {}, "at most 5,000"),
    ],
)
def test_bad_input_is_refused_with_its_cause(table, options, words):
    with pytest.raises(cv.CovaryError, match=words):
        cv.fit(table, **options)


def test_moments_merge_by_name():
    frame = pd.DataFrame(draws(90, 3) * [1e-3, 1, 1] + [1.7e9, 0, 0], columns=list("tab"))
    batches = frame[:0], frame[:1], frame[1:50][list("bta")], frame[50:]
    total = sum(map(cv.Moments, batches))
    assert_allclose(total.cov(), (frame - [1.7e9, 0, 0]).cov(), rtol=1e-11)
    assert_allclose(cv.fit(total).given(a=1).sd, cv.fit(frame).given(a=1).sd, rtol=1e-9)
    with pytest.raises(cv.CovaryError, match="'a' has a missing"):
        cv.Moments(TABLE)


def test_a_small_table_does_not_import_numba():
    script = """
import sys, numpy as np, covary as cv
x = np.random.default_rng(0).normal(size=(5000, 6))
x[::3, 0] = np.nan
cv.fit(x).impute(x, 0.95)
sys.exit("numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
