import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covary as cv
from tests.models.tables import correlated


def test_negative_ozone_names_the_remedy(shared):
    air = pd.read_csv(shared / "tables" / "airquality.csv")
    plain = cv.fit(air, family="gaussian").given(Wind=15, Temp=60)["Ozone"]
    assert plain.mean == pytest.approx(-6, abs=0.5)
    assert "log=['Ozone']" in repr(plain)
    with pytest.warns(cv.CovaryWarning, match="'Ozone' is never negative"):
        cv.fit(air, family="gaussian").impute(air)
    for advised in cv.fit(air, log="Ozone", family="gaussian"), cv.fit(air):
        ozone = advised.given(Wind=15, Temp=60)["Ozone"]
        assert "negative" not in repr(ozone)
        assert ozone.summary().low >= 0


def test_a_prediction_samples_and_bounds_as_its_intervals_say():
    table = pd.DataFrame(correlated(12, 4, 0, 0.7), columns=list("abcd"))
    table.loc[:2, "b"], table["c"] = np.nan, np.exp(table.c)
    prediction = cv.fit(table, log="c").given(a=[0.0, 3.0])
    summary, values = prediction.summary(0.9), prediction.sample(20_000, rng=0)
    assert_allclose(np.mean(values < summary.low, axis=0), 0.05, atol=0.006)
    assert_allclose(np.mean(values > summary.high, axis=0), 0.05, atol=0.006)
    for i, name in enumerate(prediction.names):
        low, high = summary.low[:, i], summary.high[:, i]
        assert_allclose(prediction.prob({name: low}, {name: high}).value, 0.9)
        assert_allclose(prediction[name].prob(upper=low).value, 0.05)
        assert prediction[name].sample(3, rng=0).shape == (3, 2)
    with pytest.raises(cv.CovaryError, match="'c' is on the log scale"):
        _ = prediction.cov


def test_a_weighted_sum_is_predicted_as_its_own_column_would_be():
    table = pd.DataFrame(correlated(15, 3, 0, 0.7), columns=list("abc"))
    prediction = cv.fit(table).given(a=2)
    direct = cv.fit(table[["a"]].assign(total=table.b + 2 * table.c)).given(a=2)["total"]
    assert_allclose(np.diag(prediction.cov), prediction.sd**2)
    assert_allclose(prediction.corr, prediction.gaussian.corr)
    for total in np.array([1, 2]) @ prediction, prediction.assign(t={"b": 1, "c": 2})["t"]:
        assert_allclose([total.mean, total.sd], [direct.mean, direct.sd])
    with pytest.raises(AttributeError, match=r"Use \.gaussian\.entropy"):
        prediction.entropy()


def test_samples_of_a_prediction_keep_an_exact_total():
    table = pd.DataFrame(correlated(40, 3, 0, 0.7), columns=list("abc"))
    table["total"] = table.b + table.c
    table.loc[:9, "b"] = np.nan
    b, c, total = cv.fit(table).given(a=1).sample(50, rng=0).T
    assert_allclose(b + c, total, atol=1e-9)
