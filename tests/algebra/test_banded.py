"""Banded least squares equals the dense formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covary.algebra.banded import Banded


@pytest.mark.parametrize("sizes", [[3], [2, 3, 1, 4, 2], [0, 3, 0, 0, 2, 4, 0]])
def test_it_equals_dense_least_squares(sizes):
    rng, stride, width = np.random.default_rng(0), 6, 10
    equations = stride * len(sizes) + width

    def dense(k, design):
        return np.pad(design, ((0, 0), (k * stride, equations - k * stride - width))).T

    designs = [rng.normal(size=(size, width)) for size in sizes]
    whole = np.hstack([dense(k, design) for k, design in enumerate(designs)])
    banded, sides = Banded(designs, stride), rng.normal(size=(equations, 2))
    assert_allclose(banded.solve(sides), np.linalg.lstsq(whole, sides)[0], rtol=1e-9)
    assert_allclose(banded.variances(), np.linalg.inv(whole.T @ whole).diagonal(), rtol=1e-9)
    for k in range(len(sizes)):
        added = rng.normal(size=(2, width))
        left = np.linalg.lstsq(whole, dense(k, added))[1]
        assert_allclose(banded.precision_if_added(k, added), left, rtol=1e-9)
