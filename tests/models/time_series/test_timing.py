"""Tables in time order, through ``fit`` and the ``Model``."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.signal import lfilter

import covary as cv
from covary.errors import CovaryError, CovaryWarning


def make_log(n=400, seed=0, memory=0.95, step="h"):
    """A table without holes, and the same with a seventh of its numbers hidden."""
    rng = np.random.default_rng(seed)
    cells = lfilter([1], [1, -memory], rng.normal(size=(n, 2)) @ [[1, 0.6], [0, 0.8]], axis=0)
    truth = pd.DataFrame(cells, columns=["a", "b"])
    truth.insert(0, "when", pd.date_range("2024-03-01", periods=n, freq=step, unit="us"))
    return truth, hide(truth, ["a", "b"])


def hide(table, columns):
    hidden = np.random.default_rng(1).random((len(table), len(columns))) < 0.15
    return table.assign(**table[columns].mask(hidden))


def error(filled, truth, columns=("a", "b")):
    return np.sqrt(np.mean((filled[[*columns]] - truth[[*columns]]).to_numpy() ** 2))


@pytest.fixture(scope="module")
def log():
    truth, holes = make_log()
    return truth, holes, cv.fit(holes)


def test_dates_are_used_unasked_and_beat_interpolation_and_the_row(log):
    truth, holes, model = log
    assert model.names == ("a", "b")
    assert "order of 'when'" in model.notes[-1]
    ours, alone = error(model.impute(holes), truth), cv.fit(holes, time=None)
    assert ours < 0.9 * error(holes[["a", "b"]].interpolate(limit_direction="both"), truth)
    assert ours < 0.5 * error(alone.impute(holes), truth)
    assert model.given(a=1)["b"].mean == alone.given(a=1)["b"].mean
    assert cv.fit(holes, family="gaussian").timing is None


@pytest.mark.parametrize("time", ["auto", "when"])
def test_dates_that_tell_nothing_change_no_answer(time):
    _, holes = make_log(memory=0)
    model, alone = cv.fit(holes, time=time), cv.fit(holes, time=None)
    assert "nothing" in model.notes[-1]
    assert_frame_equal(model.impute(holes, 0.9), alone.impute(holes, 0.9), check_exact=True)
    assert_frame_equal(model.outliers(holes), alone.outliers(holes), check_exact=True)


def test_rows_may_be_shuffled_or_absent(log):
    _, holes, model = log
    shuffled = holes.sample(frac=1, random_state=0)
    expected = model.impute(holes, 0.95)
    assert_frame_equal(cv.fit(shuffled.iloc[:, ::-1]).impute(holes, 0.95)[[*expected]], expected)
    assert_frame_equal(cv.fit(shuffled).impute(shuffled, 0.95), expected.loc[shuffled.index])
    blank = holes.copy()
    blank.loc[100:130, ["a", "b"]] = np.nan
    absent = blank.drop(range(100, 131))
    assert_frame_equal(model.impute(absent, 0.95), model.impute(blank, 0.95).loc[absent.index])


def test_every_source_gets_the_same_answers(log, tmp_path):
    _, holes, model = log
    holes.to_csv(path := tmp_path / "log.csv", index=False)
    frame = pl.from_pandas(holes)
    others = frame, frame.lazy(), pa.Table.from_pandas(holes), path, dd.from_pandas(holes, 3)
    for table in *others, holes.set_index("when"):
        own = cv.fit(table)
        filled = own.impute(table)
        filled = getattr(filled, "collect", getattr(filled, "compute", lambda same=filled: same))()
        assert_allclose(np.asarray(filled["a"]), model.impute(holes).a, rtol=1e-7)
        assert_allclose(np.asarray(own.forecast(table, 3)["a"]), model.forecast(holes, 3).a)


def test_fills_are_legal_and_add_up():
    truth, _ = make_log()
    truth = truth.assign(a=np.rint(np.exp(truth.a / 4 + 1)), b=np.rint(50 + 3 * truth.b), flat=7.0)
    truth = truth.assign(total=truth.a + truth.b, kind=pd.cut(truth.b, 3, labels=[*"xyz"]))
    holes = hide(truth.astype({"kind": str}), ["a", "b", "total", "flat", "kind"])
    model = cv.fit(holes)
    filled, ahead = model.impute(holes, 0.95), model.forecast(holes, 30, 0.95)
    for table in filled, ahead, *model.impute(holes, draws=2, rng=0):
        assert table.notna().all(axis=None)
        assert_array_equal(table.a + table.b, table.total)
        assert ((table.a >= 0) & (table.a % 1 == 0) & (table.flat == 7)).all()
    for table in filled, ahead:
        assert ((table.a_low <= table.a) & (table.a <= table.a_high)).all()
    assert (filled.kind == truth.kind)[holes.kind.isna()].mean() > 0.8


def test_a_column_that_its_row_predicts_better_is_left_to_it():
    truth, _ = make_log(1000)
    product = np.random.default_rng(2).integers(5, size=1000)
    price = np.array([3, 40, 9, 25, 60])[product] + truth.pop("b").diff().fillna(0)
    truth = truth.assign(product=np.array([*"pqrst"])[product], price=price)
    model = cv.fit(holes := hide(truth, ["a", "price"]))
    assert "'price' are filled from their own rows" in model.notes[-1]
    filled = model.impute(holes, 0.95)
    assert error(filled, truth, ["price"]) < 1
    assert truth.price.between(filled.price_low, filled.price_high)[holes.price.isna()].mean() > 0.9


def test_a_cell_below_a_limit_stays_below_it():
    truth, _ = make_log()
    level = np.exp(truth.a / 4).round(3)
    table = truth.assign(a=level.astype(str).mask(level < 0.6, "<0.6"))
    filled = cv.fit(table).impute(table).a.astype(float)
    assert filled[level < 0.6].between(0, 0.6).all()


def test_draws_are_paths_and_a_seed_repeats(log):
    truth, _, model = log
    holes = truth.assign(a=truth.a.mask(truth.index >= 300), b=truth.b.mask(truth.index >= 300))
    first, second = model.impute(holes, draws=2, rng=0)
    assert_frame_equal(first, model.impute(holes, draws=2, rng=0)[0])
    assert not first.equals(second)
    assert first.a[300:].diff().std() == pytest.approx(1, abs=0.25)


def test_outliers_are_judged_by_their_neighbours():
    truth, holes = make_log(1000, memory=0.995)
    assert not cv.outliers(holes).outlier.any()
    row = (truth.a - truth.a.median()).abs().idxmin()
    holes.loc[row, "a"] = truth.a[row] + 7  # well within the column's range
    scored = cv.outliers(holes)
    assert scored.index[scored.outlier].tolist() == [row]
    assert scored.column[row] == "a"
    assert scored.expected[row] == pytest.approx(truth.a[row], abs=2)
    assert not cv.outliers(holes, time=None).outlier[row]


def test_a_panel_shares_one_model_and_mixes_no_units():
    parts = [make_log(12, seed, step="MS")[0].assign(unit=f"u{seed}") for seed in range(40)]
    truth = pd.concat([p.assign(a=p.a + 10 * k) for k, p in enumerate(parts)], ignore_index=True)
    holes = hide(truth, ["a", "b"]).sort_values("when", kind="stable")
    assert "series=" in cv.fit(holes).notes[-1]
    model = cv.fit(holes, series="unit")
    assert error(model.impute(holes), truth, ["a"]) < 0.6
    ahead = model.forecast(holes, 2)
    assert ahead.unit.tolist() == np.repeat(truth.unit.unique(), 2).tolist()
    assert set(ahead.when.astype(str)) == {"2025-03-01", "2025-04-01"}
    assert_allclose(ahead.a[::2], truth.a[11::12], atol=6)
    indexed = holes.set_index(["unit", "when"])
    again = cv.fit(indexed, time="when", series="unit").forecast(indexed, 2)
    assert_frame_equal(again, ahead.set_index(["unit", "when"]))


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-01-01", periods=95, freq="D", tz="Europe/Paris"),
        pd.date_range("2024-03-27 05:00", periods=95, freq="h", tz="Europe/Paris"),
        pd.date_range("2001-01-01", periods=95, freq="MS", tz="Asia/Tokyo"),
        pd.period_range("2001", periods=95, freq="Q"),
        pd.timedelta_range(0, periods=95, freq="5min"),
        pd.Index(np.arange(95) * 5),
        pd.Index(np.arange(95) / 4),
    ],
    ids=lambda times: str(times.dtype),
)
def test_future_times_have_the_type_of_the_past(times):
    table = make_log(85)[1].assign(when=times[:85])
    model = cv.fit(table, time="when")
    pd.testing.assert_series_equal(
        model.forecast(table, 10).when, pd.Series(times[85:], name="when")
    )
    assert model.forecast(table.set_index("when"), 10).index.equals(times[85:])


def test_numbers_such_as_20240301_are_dates():
    table = make_log(61, step="D")[1]
    table["when"] = table.when.dt.strftime("%Y%m%d").astype(int)
    assert cv.fit(table, time="when").forecast(table, 1).when[0] == pd.Timestamp("2024-05-01")


def test_times_written_with_an_offset_are_forecast_in_utc():
    table = make_log(60)[1]
    table["when"] = table.when.astype(str) + "+02:00"
    assert cv.fit(table).forecast(table, 1).when[0] == pd.Timestamp("2024-03-03 12:00+02:00")


def test_growth_goes_on_compounding():
    size = np.exp(0.03 * np.arange(230) + np.random.default_rng(0).normal(0, 0.02, 230))
    table = {"day": np.arange(200), "size": size[:200]}
    assert_allclose(cv.fit(table, time="day").forecast(table, 30)["size"], size[200:], rtol=0.15)


def test_a_short_straight_line_is_noticed():
    line = pd.DataFrame({"x": np.arange(20) * 1.5}, pd.date_range("2024", periods=20))
    holes = line.mask(line == 6)
    assert_allclose(cv.fit(holes).impute(holes), line, atol=0.01)


def test_a_long_table_is_fitted_on_stretches_and_filled_in_pieces():
    truth, holes = make_log(70_000)
    filled = cv.fit(holes, time="when", family="gaussian").impute(holes, 0.95)
    assert error(filled, truth) < 0.9 * error(holes[["a", "b"]].interpolate().bfill(), truth)
    assert 0.945 < truth.a.between(filled.a_low, filled.a_high)[holes.a.isna()].mean() < 0.965


def test_a_column_that_is_hardly_seen_is_left_to_its_row():
    truth, holes = make_log()
    holes["b"] = truth.b.where(truth.index % 50 == 0)
    assert "'b' are filled from their own rows" in cv.fit(holes).notes[-1]


def test_a_lone_row_gets_the_answer_of_the_row_model(log):
    _, holes, model = log
    row = holes[:1].assign(a=1.0, b=np.nan)
    assert_frame_equal(model.impute(row, 0.9), cv.fit(holes, time=None).impute(row, 0.9))


def test_a_matrix_names_its_time_by_position():
    truth, holes = make_log()
    matrix = np.c_[np.arange(400), holes[["a", "b"]]]
    model = cv.fit(matrix, time=0)
    assert np.std(model.impute(matrix)[:, -2:] - truth[["a", "b"]].to_numpy()) < 0.3
    assert model.forecast(matrix, 2)["0"].to_list() == [400, 401]


def test_a_saved_model_gives_the_same_bits(log, tmp_path):
    _, holes, model = log
    model.save(path := tmp_path / "model.json")
    for answer in lambda m: m.impute(holes, 0.9), lambda m: m.forecast(holes, 5, 0.9):
        assert_frame_equal(answer(cv.load(path)), answer(model), check_exact=True)
    record = json.loads(path.read_text())
    record["time"]["series"]["recent"] = 2
    path.write_text(json.dumps(record))
    with pytest.raises(CovaryError, match="damaged"):
        cv.load(path)


def test_rows_without_a_time_of_their_own_are_filled_by_themselves(log):
    _, holes, model = log
    table = holes.copy()
    table.loc[[5, 9], "when"] = pd.NaT, table.when[8]
    table.loc[[5, 9], ["a", "b"]] = [[1, np.nan]] * 2
    notes = " ".join(cv.fit(table, time="when").notes)
    assert "row 9 has the same 'when' as row 8" in notes
    assert "row 5 has no 'when'" in notes
    with pytest.warns(CovaryWarning, match="by themselves"):
        filled = model.impute(table)
    assert_allclose(filled.b[[5, 9]], model.given(a=1)["b"].mean, rtol=0.02)
    with pytest.warns(CovaryWarning, match="has no 'when'"):
        assert model.impute(table[["a", "b"]]).b[5] == pytest.approx(filled.b[5])


def test_bad_input_is_refused_with_its_cause(log):
    _, holes, model = log
    text = holes.astype({"when": str})
    text.loc[250, "when"] = "soon"
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 61))).add_prefix("x")
    cases = {
        "row 400 has the same 'when' as row 0.*series=": lambda: cv.fit(
            pd.concat([holes] * 2), time="when"
        ),
        "row 25.*'soon'": lambda: cv.fit(text, time="when"),
        "Did you mean 'when'": lambda: cv.fit(holes, time="wen"),
        "Only 4 rows follow": lambda: cv.fit(log[0][:5], time="when"),
        "60 columns.*61": lambda: cv.fit(wide.assign(when=holes.when), time="when"),
        "needs one time column": lambda: cv.fit(holes[["a", "b"]], series="a"),
        "cannot be weighted": lambda: cv.fit(holes, time="when", weights=np.ones(400)),
        "must hold dates": lambda: model.impute(holes.assign(when=range(400))),
        "has no 'when'": lambda: model.forecast(holes[["a", "b"]], 1),
        "steps=0 must be": lambda: model.forecast(holes, 0),
        "from 1 to 25,000": lambda: model.forecast(holes, 10**9),
        "cannot forecast": lambda: cv.fit(holes, time=None).forecast(holes, 1),
    }
    for message, call in cases.items():
        with pytest.raises(CovaryError, match=message):
            call()
    assert "'soon'" in cv.fit(text).notes[-1]
    assert "too little time to show a daily cycle" in cv.fit(holes[:30], time="when").notes[-1]
