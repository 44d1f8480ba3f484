"""A file or a LazyFrame gives what the same table gives in memory."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import covary as cv
from covary.data.files import delimited, query, spool
from covary.data.opening import open_rows


@pytest.fixture
def frame(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 30_000)
    monkeypatch.setattr(query, "BATCH_CELLS", 0)
    monkeypatch.setattr(spool, "IN_MEMORY", 10_000)
    rng = np.random.default_rng(0)
    a, b, c = (rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 3))).T
    b[rng.random(3000) < 0.2] = np.nan
    whole = [int(value) for value in 100 * c[:-1]] + [None]  # a hole in the last batch only
    columns = {"id": range(3000), "a": 1e6 + a, "b": b, "c": whole, "w": rng.integers(0, 4, 3000)}
    return pl.DataFrame(columns, nan_to_null=True).with_columns(kind=pl.lit("x"))


@pytest.fixture(params=["csv", "parquet", "lazy"])
def lazy(request, frame, tmp_path):
    if request.param == "lazy":
        return frame.lazy()
    getattr(frame, f"write_{request.param}")(path := tmp_path / f"t.{request.param}")
    return path


@pytest.mark.parametrize("options", [{"weights": "w"}, {"columns": ["b", "a"], "robust": True}])
def test_fit(frame, lazy, options):
    ours, theirs = cv.fit(lazy, **options), cv.fit(frame, **options)
    assert (ours.names, ours.n, set(ours.notes)) == (theirs.names, theirs.n, set(theirs.notes))
    sd = theirs.gaussian.sd
    np.testing.assert_allclose((ours.gaussian.mean - theirs.gaussian.mean) / sd, 0, atol=1e-8)
    np.testing.assert_allclose(ours.gaussian.cov, theirs.gaussian.cov, rtol=1e-8)


def test_row_wise_results_stay_lazy(frame, lazy):
    model = cv.fit(frame, columns=["a", "b", "c"])
    for method in model.impute, model.outliers:
        query, expected = method(lazy), method(frame)
        assert isinstance(query, pl.LazyFrame)
        assert_frame_equal(query.collect(), expected, check_dtypes=False)
        assert_frame_equal(query.filter(id=7).select("b").collect(), expected[7:8, ["b"]])


def test_a_sample_is_that_of_the_table_in_memory(frame, lazy):
    ours, theirs = open_rows(lazy, None, "w"), open_rows(frame, None, "w")
    for mine, other in zip(ours.sample(100), theirs.sample(100), strict=True):
        np.testing.assert_array_equal(mine, other)


def test_refusals(frame):
    with pytest.raises(cv.CovaryError, match="weights must name a column"):
        cv.fit(frame.lazy(), weights=np.ones(3000))
    with pytest.raises(cv.CovaryError, match=r"row 3000: column 'c' holds numbers.*'inf'"):
        cv.fit(frame.lazy().with_columns(pl.col("c").fill_null(np.inf)))
    with pytest.raises(cv.CovaryError, match="50,200 columns"):
        cv.fit(pl.LazyFrame(np.ones((2, 50_200))))
    with pytest.raises(cv.CovaryError, match="no rows"):
        cv.fit(frame.lazy().head(0))
