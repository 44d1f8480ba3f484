"""Holes in the predictors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv


@pytest.mark.parametrize("holed", ["dose", "arm"])
def test_intervals_hold_when_holes_depend_on_y(holed):
    rng, hits = np.random.default_rng(0), []
    for _ in range(60):
        arm = rng.integers(2, size=200)
        dose = rng.normal(size=200) + arm / 2
        y = 1 + dose + arm + rng.normal(size=200)
        table = pd.DataFrame({"dose": dose, "arm": np.array(["a", "b"])[arm], "y": y})
        table.loc[rng.random(200) < np.where(y > 2, 0.45, 0.05), holed] = None
        summary = cv.regress(table, "y").summary()
        hits.append((summary.low < 1) & (summary.high > 1))
    assert 0.9 <= np.mean(hits) <= 0.99


def test_a_fit_with_holes_repeats_and_says_what_it_did():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 2))
    y = x @ [1, 2] + rng.normal(size=80)
    x[:8, 0] = y[7:10] = np.nan
    fit = cv.regress(x, y)
    assert (fit.n, fit.notes) == (77, ("Holes in 7 of 77 rows were imputed 20 times, and pooled.",))
    assert_array_equal(fit.summary().high, cv.regress(x, y).summary().high)
    assert_allclose(
        cv.regress(x * [1e-9, 1e9], y).summary().high * [1, 1e-9, 1e9], fit.summary().high
    )
    assert np.isnan(x).sum() == 8
