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
