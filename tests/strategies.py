"""Random problems for the tests of laws."""

import numpy as np
from hypothesis import strategies as st

import covary as cv

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def random_gaussian(rng, size=5, rank=None, batch=()):
    factor = rng.normal(size=(*batch, size, 2 * size if rank is None else rank))
    names = [chr(ord("a") + i) for i in range(size)] if size <= 26 else None
    return cv.Gaussian(rng.normal(size=(*batch, size)), cov=factor @ factor.mT, names=names)


def assert_same(first, second, tolerance=1e-8):
    assert first.names == second.names
    np.testing.assert_allclose(first.mean, second.mean, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(first.cov, second.cov, rtol=tolerance, atol=tolerance)
