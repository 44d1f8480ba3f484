"""The default is one Gaussian where a table is Gaussian, and the same from every source."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from tests.models.tables import correlated, punch


@pytest.mark.parametrize(("rows", "size"), [(5, 2), (20, 8), (40, 3), (300, 12), (3000, 4)])
def test_a_gaussian_table_gets_the_gaussians_answers(rows, size):
    for seed in range(4):
        x = correlated(rows, size, seed)
        x[x[:, 0] > 0.5, 1] = np.nan  # holes that depend on another column leave it skewed
        x = punch(x, 0.1) if rows > 5 else correlated(rows, size, seed)
        default, plain = cv.fit(x), cv.fit(x, family="gaussian")
        assert_array_equal(default.impute(x, 0.95), plain.impute(x, 0.95))
        assert_array_equal(default.impute(x, draws=1, rng=0), plain.impute(x, draws=1, rng=0))


@pytest.mark.parametrize(
    "change", [np.exp, np.sign, lambda x: x**3, lambda x: x + 3 * np.sign(x), lambda x: x.clip(0)]
)
def test_one_column_that_is_not_gaussian_is_enough(change):
    x = correlated(600, 4)
    x[:, 2] = change(x[:, 2])
    assert cv.fit(x).mixture is not None
    assert cv.fit(x, shrink=0.1).mixture is None


def test_a_large_table_is_fitted_on_a_sample_with_a_note(monkeypatch):
    monkeypatch.setattr("covary.models.mixture.table.MOST_ROWS", 500)
    model = cv.fit(np.exp(correlated(2000, 2)))
    assert model.notes == ("The mixtures were fitted to a random sample of 500 rows.",)
    assert (model.n, *model.counts) == (2000, 2000, 2000)


def test_a_range_truncates_one_gaussian():
    table = pd.DataFrame(correlated(20_000, 2), columns=["a", "b"])
    model = cv.fit(table)
    prediction, g = model.given(a=cv.below(-1.5)), model.gaussian
    a = stats.truncnorm(-np.inf, (-1.5 - g["a"].mean) / g["a"].sd, g["a"].mean, g["a"].sd)
    b = g["b"].mean + g.cov[0, 1] / g.cov[0, 0] * (a.mean() - g["a"].mean)
    assert_allclose(prediction.mean, [a.mean(), b], rtol=1e-3)
    assert_allclose(prediction["a"].quantile(0.1), a.ppf(0.1), rtol=1e-3)
    assert_allclose(prediction.log_evidence, np.log(g["a"].prob(upper=-1.5).value), rtol=1e-3)
    assert prediction.sample(100, rng=0)[:, 0].max() < -1.5
    logged = cv.fit(np.exp(table), log=["a", "b"]).given(a=cv.below(np.exp(-1.5)))
    assert_allclose(logged["a"].mean, a.expect(np.exp), rtol=2e-3)
    assert_allclose(logged["a"].prob(upper=np.exp(-2)).value, a.cdf(-2), rtol=2e-3)
