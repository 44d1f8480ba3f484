import numpy as np
from numpy.testing import assert_allclose

from covary.models.estimation.acceleration import Anderson


def iterate(rates, steps):
    """A linear map with its fixed point at zero."""
    anderson, point = Anderson(0.01), np.ones(len(rates))
    for _ in range(steps):
        proposal, _ = anderson.propose(point, image := rates * point)
        point = image if proposal is None else proposal
    return point


def test_a_slow_linear_map_is_solved_in_a_step_for_each_dimension():
    assert_allclose(iterate(np.array([0.999, 0.9, 0.5]), 5), 0, atol=1e-6)


def test_a_point_that_the_steps_lead_away_from_is_left_quickly():
    assert iterate(np.array([1.001]), 8) > 100
