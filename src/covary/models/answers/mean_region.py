"""Where the mean of the population may be, by Hotelling's T²."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from covary.distributions.ellipsoids import Ellipsoid
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.distributions.summary import check_level
from covary.errors import CovaryError
from covary.names import listing


@dataclass(frozen=True, eq=False, repr=False)
class MeanRegion(Ellipsoid):
    """A region that covers the true mean in a share ``mass`` of samples of ``n`` rows.

    It shrinks as ``1 / √n`` and says nothing of where rows fall: that is ``gaussian.ellipsoid``.
    ``radius`` counts standard errors of the mean.
    """

    n: float
    notes: tuple[str, ...] = ()

    def p_value(self, mean: Any) -> Any:
        """Hotelling's test that the population has this mean, which needs every column."""
        from scipy.special import fdtrc

        if np.isnan(self._gaussian._points(mean, "mean")).any():
            raise CovaryError(
                f"The mean to test needs a value for each of {listing(self.names)}. "
                "To test fewer columns, ask for the region of just those."
            )
        rank, squared = max(self._gaussian.rank, 1), self._gaussian.mahalanobis(mean) ** 2
        return fdtrc(rank, self.n - rank, squared / _stretch(rank, self.n))

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.notes])

    def _title(self) -> str:
        return f"Confidence region for the mean of {listing(self.names)}, from {self.n:g} rows"


def mean_region(
    gaussian: Gaussian,
    n: float,
    level: float = 0.95,
    *,
    ddof: float = 1,
    notes: tuple[str, ...] = (),
) -> MeanRegion:
    """The region for the mean of ``n`` rows, whose covariance has the divisor ``n - ddof``.

    >>> print(mean_region(Gaussian([0, 0], sd=1), 10).semi_axes.round(3))
    [1.002 1.002]
    """
    from scipy.special import fdtri

    level, belief = check_level(level), belief_of(gaussian)
    rank = max(gaussian.rank, 1)
    # A rank of n - 1 may be all that n rows can show, and not a property of the columns.
    if n <= rank + (rank < belief.size):
        raise CovaryError(
            f"A region for the mean of {belief.size} columns needs more rows than columns, and "
            f"there are {n:g}. Ask about fewer columns."
        )
    error = belief.replace(covariance=belief.factor * math.sqrt((n - ddof) / (n - 1) / n))
    radius = math.sqrt(_stretch(rank, n) * fdtri(rank, n - rank, level))
    return MeanRegion(from_belief(error, gaussian.names), radius, level, n, notes)


def _stretch(rank: int, n: float) -> float:
    """T² over F."""
    return rank * (n - 1) / (n - rank)
