"""Totals, copies and constants stay exact, in values that are legal too."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covary as cv


@pytest.fixture(scope="module", params=["mixture", "gaussian"])
def holed(request):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(600, 4)) + rng.normal(size=(600, 1))
    values = np.exp(z) if request.param == "mixture" else 10 * z + 90
    table = pd.DataFrame(values[:, :3].round(), columns=list("abc"))
    table = table.assign(total=table.sum(axis=1), x=values[:, 3], copy=values[:, 3], one=3.5)
    table = table.mask(rng.random(table.shape) < 0.25)
    assert (cv.fit(table).mixture is None) == (request.param == "gaussian")
    return table


def test_fills_and_draws_add_up(holed):
    model = cv.fit(holed)
    for filled in model.impute(holed), *model.impute(holed, draws=3, rng=0):
        parts = filled[["a", "b", "c"]]
        assert (parts.sum(axis=1) == filled.total).all()
        assert ((parts >= 0) & (parts % 1 == 0)).all(axis=None)
        assert_allclose(filled["copy"], filled.x, rtol=1e-9)
        assert (filled.one == 3.5).all()


def test_an_implied_cell_has_no_spread(holed):
    model, (a, b, c) = cv.fit(holed), holed[["a", "b", "c"]].dropna().iloc[0]
    summary = model.given(a=a, b=b, c=c)["total"].summary()
    assert_allclose(np.ravel([summary.estimate, summary.low, summary.high]), a + b + c)
    filled = model.impute(holed, 0.95)[holed[["a", "b", "c"]].notna().all(axis=1)]
    assert (filled.total_low == filled.total_high).all()
    assert (
        model.given(total=a + b + c)[["a", "b", "c"]].sample(200, 0).sum(axis=1) == a + b + c
    ).all()


def test_a_contradiction_is_refused_as_a_fact_and_noted_in_a_table(holed):
    model, x = cv.fit(holed), holed.x.median()
    with pytest.raises(cv.CovaryError, match="contradict"):
        model.given(x=x, copy=x + 1)
    with pytest.warns(cv.CovaryWarning, match="Some rows here disagree"):
        model.impute(holed[:1].assign(a=np.nan, x=x, copy=x + 1))


@pytest.fixture(scope="module")
def parts():
    a, b = np.exp(np.random.default_rng(0).normal([3, 2], 1, (500, 2))).T
    return pd.DataFrame({"a": a, "b": b, "total": a + b})


@pytest.mark.parametrize(("spoil", "error"), [(lambda t: t.round(1), 0.2), (np.float32, 1e-3)])
def test_a_total_of_skewed_parts_may_be_rounded(parts, spoil, error):
    hidden = np.random.default_rng(1).integers(6, size=(len(parts), 1)) == range(3)
    table = parts.apply(spoil).mask(hidden)
    assert_allclose(cv.fit(table).impute(table), parts, atol=error)


def test_a_range_of_a_part_bounds_its_total(parts):
    model = cv.fit(parts)
    b, total = (model.given(a=5, b=cv.below(3))[name] for name in ("b", "total"))
    assert total.mean == pytest.approx(5 + b.mean)
    assert total.sd == pytest.approx(b.sd, rel=0.05)
    assert 5 <= total.quantile(0.001).round(9) < total.quantile(0.999).round(9) <= 8
    assert model.given(total=cv.below(10)).sample(500, rng=0).max() <= 10
    known = model.given(total=20)
    assert known.mean.sum() == pytest.approx(20)
    assert known.quantile(0.999).max().round(9) <= 20
    with pytest.raises(cv.CovaryError, match="fix 'total' outside the range"):
        model.given(a=5, b=2, total=cv.above(8))


def test_a_fact_that_its_column_cannot_hold_is_an_extrapolation(parts):
    with pytest.warns(cv.CovaryWarning, match="'a' is outside the range"):
        cv.fit(parts).given(a=-1)


def test_a_part_keeps_its_sign_where_no_levels_add_up():
    rng = np.random.default_rng(0)
    price, cut = rng.choice([1.0, 1.5, 2.0], 400), rng.exponential(0.1, 400)
    model = cv.fit({"price": price, "cut": cut, "paid": price - cut})
    rows = pd.DataFrame({"price": np.nan, "cut": np.nan, "paid": np.linspace(0.6, 1.99, 50)})
    for filled in model.impute(rows), *model.impute(rows, draws=3, rng=0):
        assert_allclose(filled.price - filled.cut, filled.paid)
        assert filled.cut.min() >= 0
