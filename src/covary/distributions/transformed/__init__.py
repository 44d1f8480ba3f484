"""A Gaussian pushed through invertible ``maps``, which a ``chain`` binds to its variables."""

from covary.distributions.transformed.distribution import Transformed

__all__ = ["Transformed"]
