"""Filled tables come back as they came."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from tests.models.tables import correlated


def mixed(count):
    x = correlated(count, 4, 0, 0.7)
    frame = pd.DataFrame({"name": "x", "a": x[:, 0], "b": x[:, 1].astype("float32")})
    frame["whole"], frame["some"] = (x[:, 2] * 9).astype("int16"), (x[:, 3] * 9).round()
    frame.loc[::3, "a"] = frame.loc[::5, "b"] = frame.loc[::7, "some"] = np.nan
    return frame.astype({"some": "Int64"})


@pytest.mark.parametrize("count", [50, 70_000])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_tables_come_back_as_they_came(library, count):
    frame = mixed(count)
    x, table = frame.iloc[:, 1:].astype(float).to_numpy(), library(frame[frame.columns[::-1]])
    model = cv.fit(frame, family="gaussian")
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
    frame = pd.DataFrame(correlated(60_000, 3, 0, 0.7) * [1, 2, 3], columns=list("abc"))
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


def test_two_levels_of_column_names_survive():
    names = pd.MultiIndex.from_product([["price"], ["a", "b"]], names=["field", "ticker"])
    frame = mixed(20)[["a", "b"]].set_axis(names, axis=1)
    result = cv.fit(frame).impute(frame, 0.9)
    assert result.columns[:2].identical(names)
    assert result.shape == (20, 6)


def test_records_are_a_table_and_other_frames_are_refused():
    table = pd.DataFrame(correlated(9, 2, 0, 0.7), columns=list("ab"))
    for records in table.to_dict("records"), table.to_records(index=False):
        assert_allclose(cv.fit(records).gaussian[["a", "b"]].cov, table.cov())
    with pytest.raises(cv.CovaryError, match="RecordBatch"):
        cv.fit(pa.RecordBatch.from_pandas(table))
