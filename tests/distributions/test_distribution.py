import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from covary.distributions.distribution import Constraint

BODY = cv.Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)


def test_quantiles_lead_the_batch_and_the_variables():
    levels, batch = np.array([[1e-300, 0.05, 0.5]]), BODY.given(height=[150, 190])
    expected = stats.norm(batch.mean, batch.sd).ppf(levels[..., None, None])
    assert_allclose(batch.quantile(levels), expected)
    assert_allclose(batch["weight"].quantile(levels), expected[..., 0])
    assert isinstance(BODY["height"].median, float)


def test_quantiles_of_constant_and_flat_variables():
    g = cv.Gaussian.flat(["a", "b"]).observe({"a": 3}, sd=0)
    assert_array_equal(g.quantile([0.1, 0.5, 0.9]), [[3, -np.inf], [3, np.nan], [3, np.inf]])


@pytest.mark.parametrize("level", [0, 1, 95, np.nan, [0.5, -1]])
def test_a_level_is_a_probability(level):
    with pytest.raises(cv.CovaryError, match="between 0 and 1"):
        BODY.quantile(level)


@pytest.mark.parametrize("distribution", [BODY, cv.Transformed(BODY, "exp")])
def test_a_constraint_is_handed_all_the_facts(distribution):
    class Echo(Constraint):
        def condition(self, distribution, facts):
            return distribution, facts

    echo = Echo()
    found = distribution.given({"weight": 1}, height=echo)
    assert found == (distribution, {"weight": 1, "height": echo})
