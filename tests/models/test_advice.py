"""What a message suggests is followed, and gives a better answer."""

import numpy as np
import pandas as pd
import pytest

import covary as cv
from tests.models.tables import correlated, fit, outliers, punch


def test_a_log_mends_negative_fills():
    truth = np.exp(correlated(400, 2, neighbours=0.9) * [0.3, 1.2])
    x = np.where(np.arange(400)[:, None] % 3 == [9, 0], np.nan, truth)
    with pytest.warns(cv.CovaryWarning, match=r"Fit with log=\[1\]"):
        before = fit(x).impute(x)
    after = fit(x, log=[1]).impute(x)
    assert after.min() > 0
    assert np.median(abs(after - truth)[::3, 1]) < np.median(abs(before - truth)[::3, 1])


def test_a_needless_log_is_taken_out():
    x = correlated(3000, 2) - correlated(3000, 2).min() + 0.01
    logged, plain = fit(x, log=[1]), fit(x)
    assert "Take it out of log=" in logged.check(x).advice[0]
    assert plain.check(x).suitable
    assert plain.loglik > logged.loglik


def test_groups_are_scored_apart():
    x = correlated(200, 3)
    x[:70] += 20
    with pytest.warns(cv.CovaryWarning, match="score each apart"):
        assert outliers(x).outlier.sum() >= 70
    assert outliers(x[:70]).outlier.sum() + outliers(x[70:]).outlier.sum() == 0


def test_rows_that_differ_are_fitted_too():
    old, new = correlated(500, 3), 2 * correlated(1000, 3, 1)
    report = cv.fit(old).check(new[500:])
    assert "fit again with them" in report.advice[-1]
    assert cv.fit(np.r_[old, new[:500]]).check(new[500:]).coverage > report.coverage + 0.15


def test_rows_that_break_a_constant_are_fitted_too():
    x = correlated(200, 2, neighbours=0.95)
    old, new = x * [0, 1], np.where(np.arange(200)[:, None] % 2 == [9, 0], np.nan, x)
    with pytest.warns(cv.CovaryWarning, match="Fit again with them included"):
        before = fit(old).impute(new)
    assert np.std(fit(np.r_[old, new]).impute(new) - x) < np.std(before - x) / 2


def test_automatic_shrinkage_answers_where_none_cannot():
    x = correlated(6, 8)
    with pytest.raises(cv.CovaryError, match="shrink='auto'"):
        fit(x, shrink=0).impute(punch(x), draws=1)
    with pytest.raises(cv.CovaryError, match="shrink='auto'"):
        outliers(x, shrink=0, robust=False)
    with pytest.raises(cv.CovaryError, match="robust=False"):
        outliers(x)
    assert np.isfinite(fit(x).impute(punch(x), draws=1)).all()
    assert np.isfinite(outliers(x, robust=False).p_value).all()
    holed = punch(correlated(12, 8), 0.3)
    with pytest.raises(cv.CovaryError, match="Use shrink='auto'"):
        fit(holed, shrink=0)
    assert fit(holed).gaussian.rank == 8


def test_a_refused_kind_is_replaced():
    table = pd.DataFrame(correlated(200, 2), columns=["a", "b"])
    for kind in "whole", "ordered":
        with pytest.raises(cv.CovaryError, match=r"Use kinds=\{'a': 'number'\}"):
            cv.fit(table, kinds={"a": kind})
    assert cv.fit(table, kinds={"a": "number"}).kinds["a"] == "number"


def test_the_units_of_an_extrapolation_are_checked(penguins_csv):
    model = cv.fit(penguins_csv)
    with pytest.warns(cv.CovaryWarning, match="Check the units"):
        in_kilograms = model.given(body_mass_g=4.2)["flipper_length_mm"].mean
    assert in_kilograms < 172 < model.given(body_mass_g=4200)["flipper_length_mm"].mean < 231


def test_a_range_as_text_and_a_bound_on_a_category(penguins_csv):
    model = cv.fit(penguins_csv)
    with pytest.raises(cv.CovaryError, match=r"as covary.below\(3000\)"):
        model.given(body_mass_g="<3000")
    light = model.given(body_mass_g=cv.below(3000))
    with pytest.raises(cv.CovaryError, match=r"prediction\['sex'\].probabilities"):
        light.prob(lower={"sex": "female"})
    assert light["sex"].probabilities["female"] > 0.9  # as all 8 such penguins of known sex are
