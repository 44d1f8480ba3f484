import numpy as np
import pytest
from scipy import stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.diagnostic import linear_reset

import covary as cv
from covary.models.checks import normality


@pytest.mark.parametrize("n", [25, 300])
def test_the_tests_of_one_column_are_scipys(n):
    x = np.random.default_rng(0).beta(2, 3, n)
    skewed, flat = stats.skewtest(x).pvalue, stats.kurtosistest(x, alternative="less").pvalue
    assert normality._skew_test(abs(stats.skew(x)), n) == pytest.approx(skewed)
    assert normality._flatness_test(stats.kurtosis(x), n) == pytest.approx(flat)


def test_the_curve_test_is_ramseys_on_the_seen_cells():
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    rows = np.column_stack([x, x + 0.3 * x**2 + rng.normal(size=80)])
    seen = np.ones(rows.shape, bool)
    seen[:, 0], seen[:20, 1] = False, False
    fit = OLS(rows[20:, 1], np.vander(x[20:], 2)).fit()
    expected = linear_reset(fit, power=2, use_f=True).pvalue
    assert normality._curve_test(rows - rows.mean(axis=0), seen) == pytest.approx(expected)


def test_one_curve_among_many_columns_calls_for_mixtures():
    x = np.random.default_rng(0).normal(size=(1000, 25))
    x[:, 0] += x[:, 1] + 0.2 * x[:, 1] ** 2
    assert cv.fit(x).mixture is not None
    assert cv.fit(x[:, 1:]).mixture is None
