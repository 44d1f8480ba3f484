"""The conjugate prior of a covariance: some imagined rows from a factor model."""

from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, linalg
from covary.algebra.triangle import Triangle
from covary.models.estimation.relations import Relation


class Prior(NamedTuple):
    """The estimate is ``(1 - shrink) S + shrink T``, where ``T`` has these loadings and noise."""

    shrink: float
    loadings: np.ndarray  # (d, k)
    noise: np.ndarray  # (d,)
    relations: tuple[Relation, ...] = ()  # which are kept: only the other columns are shrunk
    # What was fitted to the rows. Any loadings beyond the factors' are the root of the links.
    factors: int = 0
    linked: float = 0  # the share of pairs of columns whose noise is correlated

    @classmethod
    def independent(cls, shrink: float, variances: np.ndarray) -> "Prior":
        """One that pulls correlations toward zero."""
        return cls(shrink, np.zeros((len(variances), 0)), np.sqrt(variances))

    def blend(self, cov: np.ndarray) -> np.ndarray:
        """The estimate, in place of the rows' covariance ``S``."""
        if self.shrink:
            cov *= 1 - self.shrink
            cov += self.shrink * self.loadings @ self.loadings.T
            cov[np.diag_indices_from(cov)] += self.shrink * self.noise**2
        return cov

    def whitened(self, triangle: Triangle) -> np.ndarray:
        """A factor of ``T`` for the free columns, in the standard coordinates of an estimate."""
        inverse = linalg.lapack("trtri")(triangle.lower.T)[0].T  # a third of the work of solving
        inverse = inverse[: int(triangle.rank()) - sum(bool(each.noise) for each in self.relations)]
        loadings = inverse @ triangle.sort(self.loadings, -2)
        return np.hstack([loadings, inverse * triangle.sort(self.noise)])

    def distance(self, triangle: Triangle) -> float:
        """The mean squared distance of the prior's rows under an estimate."""
        return float(arrays.squares(self.whitened(triangle)).sum())
