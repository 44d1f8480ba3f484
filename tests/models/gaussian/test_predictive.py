import mpmath
import pytest

from tests.models.tables import correlated, fit


@pytest.mark.parametrize(("count", "bound"), [(3000, 30), (3000, 50), (3000, 400), (20, 1e20)])
def test_a_probability_too_small_for_a_float_keeps_its_log(count, bound):
    x = correlated(count, 1)
    t = (bound - x.mean()) / (x.std(ddof=1) * (1 + 1 / count) ** 0.5)
    freedom = mpmath.mpf(count - 1)
    tail = mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + t * t), regularized=True) / 2
    found = fit(x).given().prob(lower=bound).log
    assert found == pytest.approx(float(mpmath.log(tail)), abs=1e-4)
