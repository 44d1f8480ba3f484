import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covary as cv
from covary.models.gaussian import fit as gaussian_fit
from tests.models.tables import LIBRARIES, assert_same, correlated, fit, punch


@pytest.mark.parametrize("shape", [(200, 4), (20, 8)], ids=["plain", "shrunk"])
def test_units_never_matter(shape):
    x = punch(correlated(*shape))
    scale = 10.0 ** np.linspace(-9, 9, shape[1]) * (-1) ** np.arange(shape[1])
    model, other = fit(x), fit((x + 100) * scale)
    assert other.shrink == pytest.approx(model.shrink)
    assert_same(other.gaussian / scale - 100, model.gaussian.mean, model.gaussian.cov, 1e-8)
    _, low, high = other.impute((x + 100) * scale, 0.9)
    assert_allclose((high - low) / abs(scale), np.subtract(*model.impute(x, 0.9)[:0:-1]), atol=1e-6)


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize("shape", [(60, 3), (40_000, 3), (4000, 30)])
def test_whole_weights_repeat_rows(shape, share):
    x, weights = punch(correlated(*shape), share), np.arange(shape[0]) % 4
    weighed, repeated = fit(x, weights=weights), fit(np.repeat(x, weights, axis=0))
    assert_same(weighed.gaussian, repeated.gaussian.mean, repeated.gaussian.cov, 1e-8)
    assert (weighed.n, weighed.loglik) == pytest.approx((repeated.n, repeated.loglik))
    assert_allclose(weighed.given({0: 1}).sd, repeated.given({0: 1}).sd)


def test_other_weights_are_relative_and_align():
    frame = pd.DataFrame(correlated(50, 2), columns=["a", "b"])
    weights = pd.Series(np.linspace(0.001, 0.01, 50))
    mean, cov = np.average(frame, 0, weights), np.cov(frame.T, aweights=weights)
    for model in fit(frame, weights=weights[::-1]), fit(frame.assign(w=weights), weights="w"):
        assert_same(model.gaussian, mean, cov, 1e-12)
        assert "relative" in model.notes[0]


def test_ddof_scales_the_covariance_with_holes_too():
    x = punch(correlated(50, 3))
    assert_allclose(fit(x, ddof=3).gaussian.cov, fit(x, ddof=0).gaussian.cov * 50 / 47)


def test_two_rows_make_a_line():
    model = fit([[1, 0, 2], [3, 4, 0]], shrink=0)
    assert model.gaussian.rank == 1
    assert_allclose(model.given({0: 4}).mean, [6, -1])
    assert "too few rows" in repr(model.given({0: 4}))
    for request in {"level": 0.9}, {"draws": 2}:
        with pytest.raises(cv.CovaryError, match="too few rows"):
            model.impute([[4, np.nan, np.nan]], **request)
        advised = fit([[1, -1, 2], [3, 4, -1]], shrink="auto")
        assert np.isfinite(advised.impute([[4, np.nan, np.nan]], **request)).all()


@pytest.mark.parametrize("count", [100, 20_000])
def test_columns_never_seen_together_are_independent_given_the_others(count):
    frame = pd.DataFrame(correlated(count, 3), columns=["a", "link", "b"])
    frame.loc[: count // 2 - 1, "a"] = frame.loc[count // 2 :, "b"] = np.nan
    model = fit(frame, ddof=0)
    assert "'a' and 'b' are never seen" in model.notes[0]
    assert model.gaussian.given(link=0).corr[0, 1] == pytest.approx(0, abs=1e-7)
    alone = fit(frame[["a", "link"]], ddof=0)
    assert_allclose(model.gaussian[["a", "link"]].cov, alone.gaussian.cov, rtol=1e-6)
    assert_allclose(model.given(link=1)["a"].sd, alone.given(link=1).sd, rtol=0.01)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("library", LIBRARIES, ids=["pandas", "polars", "arrow"])
def test_a_column_that_is_empty_or_seen_once_is_skipped(library, robust):
    frame = pd.DataFrame(punch(correlated(60, 2)), columns=["a", "b"])
    table = library(
        frame.assign(empty=np.nan, once=[1] + [np.nan] * 59)[["empty", "a", "once", "b"]]
    )
    model = fit(table, robust=robust)
    assert model.names == ("a", "b")
    assert "Skipped as empty, or seen in only one row: 'empty', 'once'." in model.notes
    assert_allclose(model.impute(table)["a"], fit(frame, robust=robust).impute(frame).a)


def test_a_likelihood_too_flat_for_em_is_shrunk(monkeypatch):
    monkeypatch.setattr(gaussian_fit, "_BEFORE_SHRINKING", 3)
    assert fit(punch(correlated(200, 4))).shrink > 0


def test_moments_of_few_rows_need_a_number_to_shrink_by():
    with pytest.raises(cv.CovaryError, match="give shrink= a number"):
        fit(moments := cv.Moments(x := correlated(6, 8)))
    assert_allclose(fit(moments, shrink=0.5).given({0: 1}).sd, fit(x, shrink=0.5).given({0: 1}).sd)


def test_rows_that_are_all_equally_far_differ_once_shrunk():
    with pytest.raises(cv.CovaryError, match=r"equally far.*shrink='auto'"):
        fit(x := correlated(4, 3), shrink=0).outliers(x)
    assert np.ptp(fit(x, shrink="auto").outliers(x).p_value) > 0.1
