"""A belief as the multivariate normal of another library."""

from typing import Any

import numpy as np

from covary.algebra import backend
from covary.algebra.belief import Belief
from covary.algebra.rotate import triangulate
from covary.errors import CovaryError


def to_scipy(belief: Belief) -> Any:
    from scipy import stats

    if belief.batch_shape:
        raise CovaryError("SciPy's multivariate normal has no batches. Pick one with g.batch[i].")
    mean, factor = (backend.to_numpy(part).astype(np.float64) for part in belief.dense()[:2])
    if triangulate(factor, belief.eps).live is not None:
        return stats.multivariate_normal(mean, factor @ factor.T, allow_singular=True)
    # Given the matrix, SciPy would take a badly scaled covariance for a singular one.
    return stats.multivariate_normal(
        mean, stats.Covariance.from_cholesky(backend.lq_triangle(factor))
    )


def to_torch(belief: Belief) -> Any:
    import torch

    mean, factor = belief.dense()[:2]
    if triangulate(factor, belief.eps).live is not None:
        raise CovaryError("PyTorch's multivariate normal cannot be singular, and this Gaussian is.")
    if backend.library(mean) != "torch":
        mean, factor = (torch.tensor(backend.to_numpy(part)) for part in (mean, factor))
    return torch.distributions.MultivariateNormal(mean, scale_tril=backend.lq_triangle(factor))
