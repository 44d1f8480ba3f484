import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import covary as cv

PARTS = {"process_cov": 0.01, "observation": "level", "noise_cov": 1}
PRIOR = cv.Gaussian.flat(["level", "slope"])
TREND = cv.StateSpace(PRIOR, transition=[[1, 1], [0, 1]], **PARTS)
DAILY = pd.Series(np.arange(20.0), pd.date_range("2024-01-01", periods=20), name="level")
GAPPED = DAILY.drop(DAILY.index[10:17])
FORMS = {
    "series": lambda series: series,
    "periods": lambda series: series.to_period("D"),
    "zoned": lambda series: series.tz_localize("Asia/Tokyo").to_frame(),
    "column": lambda series: series.reset_index(),
    "polars": lambda series: pl.from_pandas(series.reset_index()).cast({"index": pl.Date}),
    "arrow": lambda series: pa.table(series.reset_index()),
}


def next_state(ys, model=TREND):
    return model.forecast(ys, 1).states.mean[0]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_rows_that_are_not_steps_are_refused_with_their_dates(form):
    assert_allclose(next_state(form(DAILY)), [20, 1])
    with pytest.raises(cv.CovaryError, match="row 9 is at 2024-01-10 and row 10 at 2024-01-18"):
        next_state(form(GAPPED))
    with pytest.raises(cv.CovaryError, match="not in order: row 0 is at 2024-01-20"):
        next_state(form(DAILY[::-1]))


def test_the_advice_gives_the_right_answer():
    assert_allclose(next_state(GAPPED.asfreq("D")), [20, 1])
    assert_allclose(next_state(DAILY[::-1].sort_index()), [20, 1])
    transitions = [[[1, days], [0, 1]] for days in np.diff(GAPPED.index.day, append=21)]
    assert_allclose(
        next_state(GAPPED, cv.StateSpace(PRIOR, transition=transitions, **PARTS)), [20, 1]
    )


@pytest.mark.parametrize("frequency", ["h", "D", "B", "W", "MS", "ME", "YS"])
def test_calendar_steps_are_even(frequency):
    dates = pd.date_range("2024-10-26 20:00", periods=20, freq=frequency, tz="Europe/Paris")
    assert_allclose(next_state(pd.DataFrame({"when": dates, "level": range(20)})), [20, 1])


def test_the_last_control_is_never_used():
    model = cv.StateSpace(
        cv.Gaussian(0, sd=1), transition=1, process_cov=1, observation=1, noise_cov=1, control=1
    )
    assert model.loglik([1, 2, 3], [1, 1, np.nan]) == model.loglik([1, 2, 3], [1, 1])
    with pytest.raises(cv.CovaryError, match="nan in row 2"):
        model.forecast([1, 2, 3], 1, [1, 1, np.nan])
