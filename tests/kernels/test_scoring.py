import numpy as np
import pytest
from numpy.testing import assert_allclose

from covary import kernels
from tests.kernels.gaussians import hard


@pytest.mark.parametrize("size", [1, 3, 37])
@pytest.mark.parametrize("kind", ["full", "singular", "diagonal"])
def test_the_scoring_kernel_equals_the_algebra(kind, size, monkeypatch):
    g = hard(kind, size)
    x = g.sample(kernels.LARGE // size + 33, rng=0)
    x[5], x[6, 0], x[7, -1], x[8] = 1.01 * x[5], np.nan, np.inf, g.mean + 1e9 * (x[8] - g.mean)
    layouts = [x, np.asfortranarray(x), np.repeat(x, 2, axis=1)[:, ::2]]
    compiled = [(g.logpdf(rows), g.mahalanobis(rows)) for rows in layouts]
    monkeypatch.setattr(kernels, "LARGE", 10**9)
    for ends in (slice(40), slice(-40, None)):
        for scores in compiled:
            assert_allclose(
                np.array(scores)[:, ends], [g.logpdf(x[ends]), g.mahalanobis(x[ends])], rtol=1e-9
            )
