import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose

from covary.algebra.conditional import Conditional
from tests.strategies import seeds


def assert_is_the_schur_complement(conditional, factor, rng):
    cov, offsets = factor @ factor.T, rng.normal(size=(4, factor.shape[1])) @ factor[:3].T
    slopes = cov[3:, :3] @ np.linalg.pinv(cov[:3, :3], rtol=1e-12)
    assert_allclose(conditional.rest.matrix, cov[3:, 3:] - slopes @ cov[:3, 3:], atol=1e-9)
    assert_allclose(conditional.at(offsets)[0], offsets @ slopes.T)
    assert_allclose(offsets @ conditional.slopes.T, offsets @ slopes.T)


@given(seeds)
def test_every_way_in_gives_the_same_conditional(rng):
    factor = rng.normal(size=(5, 8))
    for conditional in (
        Conditional.of(factor[:3], factor[3:], 2e-16),
        Conditional.split(np.linalg.cholesky(factor @ factor.T), 3),
        Conditional.from_matrix(factor @ factor.T, 3),
    ):
        assert_is_the_schur_complement(conditional, factor, rng)


@given(seeds)
def test_a_redundant_variable_has_no_slope(rng):
    factor = rng.normal(size=(5, 8))
    factor[2] = factor[0] - 2 * factor[1]
    conditional = Conditional.of(factor[:3], factor[3:], 2e-16)
    assert_is_the_schur_complement(conditional, factor, rng)
    assert np.count_nonzero(conditional.slopes.any(axis=0)) == 2
