import pytest

from covary.algebra import condition, covariance, exposure, projected, spectrum, summation
from covary.distributions.gaussian import evaluator


@pytest.fixture(scope="module")
def small_counts_as_large():
    """Lowers the sizes at which the methods for large covariances start, for quick tests."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (condition, covariance, evaluator, exposure, projected, spectrum, summation):
            patch.setattr(module, "LARGE", 8)
        patch.setattr(exposure, "HUGE", 22)
        yield
