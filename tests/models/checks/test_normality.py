import numpy as np
import pytest
from scipy import stats

from covary.models.checks import normality


@pytest.mark.parametrize("n", [25, 300])
def test_the_tests_of_one_column_are_scipys(n):
    x = np.random.default_rng(0).beta(2, 3, n)
    skewed, flat = stats.skewtest(x).pvalue, stats.kurtosistest(x, alternative="less").pvalue
    assert normality._skew_test(abs(stats.skew(x)), n) == pytest.approx(skewed)
    assert normality._flatness_test(stats.kurtosis(x), n) == pytest.approx(flat)
