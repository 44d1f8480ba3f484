"""What several suites share."""

import jax
import numpy as np

jax.config.update("jax_enable_x64", True)

__all__ = ["jax", "random_cov"]


def random_cov(rng: np.random.Generator, size: int) -> np.ndarray:
    """A well-conditioned covariance with correlations of every sign."""
    root = rng.normal(size=(size, 2 * size + 2))
    return root @ root.T / root.shape[1]
