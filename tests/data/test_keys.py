from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import covary as cv
from covary.data.keys import date_columns, new_table, read_labels, read_times
from tests.data.test_opening import sources

TIMES = np.array(["2024-03-31T01:00", "NaT", "2024-01-13T12:30:00.25"], "datetime64[us]")


def test_every_source_gives_the_same_times_and_labels(tmp_path):
    text = ["31/03/2024 01:00", None, "13/01/2024 12:30:00.25"]
    frame = pl.DataFrame(
        {"at": TIMES, "text": text, "unit": ["b", "NA", "a"], "x": [1.5, 2, 4]}, strict=False
    )
    for name, table in sources(frame, tmp_path).items():
        if name != "dask":  # whose first partition is too short to look at
            assert date_columns(table) == ["at", "text"], name
        for column in "at", "text":
            assert_array_equal(read_times(table, column).values, TIMES, name)
        assert_array_equal(read_times(table, "x").values, [1.5, 2, 4], name)
        codes, levels = read_labels(table, "unit")
        assert (codes.tolist(), levels) == ([0, -1, 1], ["b", "a"]), name


def test_an_index_of_zoned_times_or_of_periods():
    zoned = pd.DataFrame({"x": [1]}, pd.DatetimeIndex(["2024-07-01 12:00"], tz="Europe/Paris"))
    values, zone = read_times(zoned, *date_columns(zoned))
    assert (values.tolist(), zone) == ([datetime(2024, 7, 1, 10)], "Europe/Paris")
    months = pd.DataFrame({"x": [1]}, pd.PeriodIndex(["2024-07"], freq="M", name="month"))
    assert read_times(months, *date_columns(months)).values.tolist() == [datetime(2024, 7, 1)]
    columns = {"month": read_times(months, "month").values, "x": [1]}
    pd.testing.assert_frame_equal(new_table(months, columns, "month"), months)


def test_labels_come_in_the_order_of_the_rows_and_not_of_a_categorical():
    frame = pd.DataFrame({"unit": pd.Categorical(["b", None, "a", "b"], ["unused", "a", "b"])})
    for table in frame, pa.table(frame):
        codes, levels = read_labels(table, "unit")
        assert (codes.tolist(), levels) == ([0, -1, 1, 0], ["b", "a"])


def test_an_unreadable_time_is_refused_with_its_row():
    with pytest.raises(cv.CovaryError, match="row 2: the time 'noon'"):
        read_times({"t": ["2024-01-01", "2024-01-02", "noon"]}, "t")
