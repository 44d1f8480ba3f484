"""What a model says: intervals, filled tables and draws."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv


def draws(rng, count, size):
    return (
        rng.normal(size=(count, size))
        @ np.linalg.cholesky(0.7 ** abs(np.subtract.outer(range(size), range(size)))).T
    )


@pytest.mark.parametrize("ddof", [0, 1])
def test_complete_rows_give_the_regression_prediction_interval(ddof):
    x, facts = draws(np.random.default_rng(0), 12, 5), np.array([2.0, -1, 0.5])
    design, point = np.column_stack([np.ones(12), x[:, :3]]), np.r_[1, facts]
    weights, misfit, *_ = np.linalg.lstsq(design, x[:, 3:])
    sd = np.sqrt(misfit / 8 * (1 + point @ np.linalg.solve(design.T @ design, point)))
    interval = stats.t.interval(0.9, 8, point @ weights, sd)
    model = cv.fit(x, ddof=ddof)
    summary = model.given(dict(enumerate(facts))).summary(0.9)
    assert_allclose([summary.low, summary.high, summary.sd], [*interval, sd])
    _, low, high = model.impute([[*facts, np.nan, np.nan]], 0.9)
    assert_allclose([low[0, 3:], high[0, 3:]], interval)


def test_a_repeated_fact_costs_no_degree_of_freedom():
    x = draws(np.random.default_rng(0), 10, 2)
    twice = cv.fit(x[:, [0, 0, 1]]).given({0: 1, 1: 1})
    assert_allclose(twice.summary().high, cv.fit(x).given({0: 1}).summary().high)


@pytest.mark.parametrize(
    ("count", "size", "missing", "repeats", "bounds"),
    [
        (20, 8, 0, 150, (0.93, 0.97)),
        (50, 20, 0, 40, (0.93, 0.97)),
        (20, 8, 0.15, 50, (0.93, 0.97)),
        (50, 20, 0.15, 15, (0.93, 0.97)),
        (180, 20, 0.15, 6, (0.93, 0.97)),
        (40, 60, 0, 8, (0.9, 0.99)),
        (40, 60, 0.15, 4, (0.9, 0.99)),
    ],
)
def test_intervals_hold_what_they_claim(count, size, missing, repeats, bounds):
    rng, held = np.random.default_rng(size), {"fitted": [], "new": []}
    for _ in range(repeats):
        truth = draws(rng, count + 150, size)
        hole = rng.random(truth.shape) < np.r_[[missing] * count, [0.15] * 150][:, None]
        x = np.where(hole, np.nan, truth)
        model = cv.fit(x[:count])
        _, low, high = np.hstack([model.impute(part, 0.95) for part in np.split(x, [count])])
        inside = (low <= truth) & (truth <= high)
        held["fitted"] += inside[:count][hole[:count]].tolist()
        held["new"] += inside[count:][hole[count:]].tolist()
    for hits in filter(None, held.values()):
        assert bounds[0] <= np.mean(hits) <= bounds[1]


def test_log_columns_answer_in_their_own_units():
    logs = pd.DataFrame(draws(np.random.default_rng(0), 60, 3), columns=list("abc"))
    logs.loc[::4, "a"] = np.nan
    table = logs.assign(a=np.exp(logs.a), b=np.exp(logs.b))
    model, plain = cv.fit(table, log=["b", "a"]), cv.fit(logs)
    ours, theirs = model.given(b=np.e).summary(), plain.given(b=1).summary()
    for field in "estimate", "low", "high":
        assert_allclose(ours[field], [np.exp(theirs[field][0]), theirs[field][1]])
    assert "'a' are medians" in repr(ours)
    filled = model.impute(table, 0.95)
    assert_allclose(filled.a_low, np.exp(plain.impute(logs, 0.95).a_low))
    assert_array_equal(filled.a[table.a.notna()], table.a.dropna())
    exact = cv.fit(table, log=["a", "b"], ddof=0).distribution
    assert model.loglik == pytest.approx(exact.logpdf(table).sum())
    with pytest.raises(cv.CovaryError, match="'b' holds 0"):
        model.given(b=0)


def test_negative_ozone_names_the_remedy(shared):
    air = pd.read_csv(shared / "tables" / "airquality.csv")
    plain = cv.fit(air).given(Wind=15, Temp=60)["Ozone"]
    assert plain.mean == pytest.approx(-6, abs=0.5)
    assert "log=['Ozone']" in repr(plain)
    with pytest.warns(cv.CovaryWarning, match="'Ozone' is never negative"):
        cv.fit(air).impute(air)
    assert "negative" not in repr(cv.fit(air, log="Ozone").given(Wind=15, Temp=60)["Ozone"])


def mixed(count):
    x = draws(np.random.default_rng(0), count, 4)
    frame = pd.DataFrame({"name": "x", "a": x[:, 0], "b": x[:, 1].astype("float32")})
    frame["whole"], frame["some"] = (x[:, 2] * 9).astype("int16"), (x[:, 3] * 9).round()
    frame.loc[::3, "a"] = frame.loc[::5, "b"] = frame.loc[::7, "some"] = np.nan
    return frame.astype({"some": "Int64"})


@pytest.mark.parametrize("count", [50, 70_000])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_tables_come_back_as_they_came(library, count):
    frame = mixed(count)
    x, table = frame.iloc[:, 1:].astype(float).to_numpy(), library(frame[frame.columns[::-1]])
    model = cv.fit(frame)
    result = model.impute(table, 0.95)
    assert type(result) is type(table)
    result = result if isinstance(result, pd.DataFrame) else result.to_pandas()
    assert list(result)[:7] == [*frame.columns[::-1], "a_low", "a_high"]
    assert result.dtypes[["some", "whole", "b", "a"]].tolist() == ["f8", "i2", "f4", "f8"]
    for suffix, expected in zip(["", "_low", "_high"], model.impute(x, 0.95), strict=True):
        found = result[[name + suffix for name in model.names]].to_numpy(float)
        assert_allclose(found, expected, rtol=1e-6)
        assert_array_equal(found[x == x], x[x == x])


def test_pandas_keeps_its_index_and_is_not_modified():
    frame = mixed(20).set_axis(pd.Index(list("xy") * 10, name="key")).astype({"a": "Float64"})
    frame.attrs["source"], before = "lab", frame.copy()
    result = cv.fit(frame).impute(frame)
    assert result.index.identical(frame.index)
    assert (result.attrs, result.a.dtype) == (frame.attrs, frame.a.dtype)
    result.iloc[:, 1:] = 0
    pd.testing.assert_frame_equal(frame, before)


def test_a_large_pandas_block_is_read_in_the_order_of_the_names():
    frame = pd.DataFrame(
        draws(np.random.default_rng(0), 60_000, 3) * [1, 2, 3], columns=list("abc")
    )
    for names in "abc", "ca", "bac":
        assert_allclose(cv.fit(frame, list(names)).gaussian.cov, frame[list(names)].cov())


def test_null_and_nan_are_both_holes():
    model = cv.fit({"a": [1, 2, 3, 5], "b": [2, 3, 7, 9]})
    filled = model.impute(pl.DataFrame({"a": [None, np.nan], "b": [4, 4]}))
    assert filled["a"][0] == filled["a"][1] == pytest.approx(model.given(b=4).mean[0])


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda frame: frame.drop(columns="b"), {}, "lacks 'b'"),
        (lambda frame: frame.assign(b="high"), {}, "'b' must hold numbers.*'high'"),
        (lambda frame: frame.assign(b=np.inf), {}, "'b' holds an infinite"),
        (lambda frame: frame.assign(a_low=0), {"level": 0.9}, "already has 'a_low'"),
        (lambda frame: np.zeros((3, 2)), {}, r"\(3, 2\).*\(any, 4\)"),
        (lambda frame: frame, {"level": 95}, "between 0 and 1"),
        (lambda frame: frame, {"draws": 0}, "from 1 to"),
        (lambda frame: frame, {"draws": 2, "level": 0.9}, "not both"),
    ],
)
def test_new_data_that_does_not_fit_is_refused(change, options, words):
    with pytest.raises(cv.CovaryError, match=words):
        cv.fit(mixed(30)).impute(change(mixed(30)), **options)


def test_a_row_that_breaks_a_constant_is_filled_with_a_warning():
    model = cv.fit({"a": [-1, 2, 3, 5], "b": [-2, 3, 7, 9], "year": [2020] * 4})
    with pytest.warns(cv.CovaryWarning, match="'year' was constant"):
        filled = model.impute([[1, np.nan, 2021]])
    assert filled[0, 1] == pytest.approx(model.given(a=1)["b"].mean)


@pytest.mark.parametrize("shape", [(15, 3), (10, 8)], ids=["plain", "shrunk"])
def test_draws_spread_as_the_intervals_do(shape):
    model = cv.fit(draws(np.random.default_rng(0), *shape))
    row = np.r_[[1] * (shape[1] - 1), np.nan][None]
    found = np.concatenate(model.impute(row, draws=1000, rng=0))
    _, low, high = model.impute(row, 0.8)
    assert_array_equal(found[:, :-1], 1)
    assert ((low <= found) & (found <= high))[:, -1].mean() == pytest.approx(0.8, abs=0.04)


def test_draws_repeat_and_keep_exact_relations():
    x = draws(np.random.default_rng(0), 60, 3)
    x[:, 2] = x[:, 0] + x[:, 1]
    model, x[::2, 1:] = cv.fit(x), np.nan
    first, second = model.impute(x, draws=2, rng=5)
    assert_array_equal(first, model.impute(x, draws=1, rng=5)[0])
    assert (first != second)[::2, 1:].all()
    assert_allclose(first[:, 2], first[:, 0] + first[:, 1], atol=1e-12)


def test_pooled_intervals_cover_when_holes_depend_on_another_column():
    rng, count, hits = np.random.default_rng(0), 10, []
    for seed in range(150):
        x = draws(rng, 100, 2)
        x[x[:, 1] > 0, 0] = np.nan
        columns = np.array(cv.fit(x).impute(x, draws=count, rng=seed))[:, :, 0]
        between = (1 + 1 / count) * columns.mean(axis=1).var(ddof=1)
        total = between + columns.var(axis=1, ddof=1).mean() / 100
        reach = stats.t.ppf(0.975, (count - 1) * (total / between) ** 2) * np.sqrt(total)
        hits.append(abs(columns.mean()) < reach)
    assert 0.91 <= np.mean(hits) <= 0.99


def test_two_levels_of_column_names_survive():
    names = pd.MultiIndex.from_product([["price"], ["a", "b"]], names=["field", "ticker"])
    frame = mixed(20)[["a", "b"]].set_axis(names, axis=1)
    result = cv.fit(frame).impute(frame, 0.9)
    assert result.columns[:2].identical(names)
    assert result.shape == (20, 6)


def test_a_prediction_samples_and_bounds_as_its_intervals_say():
    table = pd.DataFrame(draws(np.random.default_rng(0), 12, 4), columns=list("abcd"))
    table.loc[:2, "b"], table["c"] = np.nan, np.exp(table.c)
    prediction = cv.fit(table, log="c").given(a=[0.0, 3.0])
    summary, values = prediction.summary(0.9), prediction.sample(20_000, rng=0)
    assert_allclose(np.mean(values < summary.low, axis=0), 0.05, atol=0.006)
    assert_allclose(np.mean(values > summary.high, axis=0), 0.05, atol=0.006)
    for i, name in enumerate(prediction.names):
        low, high = summary.low[:, i], summary.high[:, i]
        assert_allclose(prediction.prob({name: low}, {name: high}).value, 0.9)
        assert_allclose(prediction[name].prob(upper=low).value, 0.05)
        assert prediction[name].sample(3, rng=0).shape == (3, 2)
    with pytest.raises(cv.CovaryError, match="'c' is on the log scale"):
        _ = prediction.cov


def test_a_weighted_sum_is_predicted_as_its_own_column_would_be():
    table = pd.DataFrame(draws(np.random.default_rng(0), 15, 3), columns=list("abc"))
    prediction = cv.fit(table).given(a=2)
    direct = cv.fit(table[["a"]].assign(total=table.b + 2 * table.c)).given(a=2)["total"]
    assert_allclose(np.diag(prediction.cov), prediction.sd**2)
    assert_allclose(prediction.corr, prediction.gaussian.corr)
    for total in np.array([1, 2]) @ prediction, prediction.assign(t={"b": 1, "c": 2})["t"]:
        assert_allclose([total.mean, total.sd], [direct.mean, direct.sd])
    with pytest.raises(AttributeError, match=r"Use \.gaussian\.entropy"):
        prediction.entropy()


def test_samples_of_a_prediction_keep_an_exact_total():
    table = pd.DataFrame(draws(np.random.default_rng(0), 40, 3), columns=list("abc"))
    table["total"] = table.b + table.c
    table.loc[:9, "b"] = np.nan
    b, c, total = cv.fit(table).given(a=1).sample(50, rng=0).T
    assert_allclose(b + c, total, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"shrink": 0.3}, {"robust": True}])
def test_the_fitted_table_is_recognised_after_loading(options, tmp_path):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((45, 6)) < 0.15, np.nan, draws(rng, 45, 6))
    cv.fit(x, **options).save(tmp_path / "model.json")
    model, hole = cv.load(tmp_path / "model.json"), np.isnan(x)
    own, new = model.impute(x[::-1], 0.95)[2][::-1], model.impute(np.tile(x, (2, 1)), 0.95)[2][:45]
    assert np.mean(own[hole] > new[hole] + 1e-6) > 0.8


def test_records_are_a_table_and_other_frames_are_refused():
    table = pd.DataFrame(draws(np.random.default_rng(0), 9, 2), columns=list("ab"))
    for records in table.to_dict("records"), table.to_records(index=False):
        assert_allclose(cv.fit(records).gaussian[["a", "b"]].cov, table.cov())
    with pytest.raises(cv.CovaryError, match="RecordBatch"):
        cv.fit(pa.RecordBatch.from_pandas(table))
