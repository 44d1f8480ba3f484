"""The error of a Gaussian fit, as the conjugate posterior of one regression at a time.

A column is predicted from ``p`` others at squared distance ``D``. With ``m`` complete rows and a
flat prior, the posterior predictive is Student's t with ``m - 1 - p`` degrees of freedom, times

    sd · sqrt((m + 1 + D) / (m - 1 - p))

where ``sd`` and ``D`` are those of the maximum-likelihood fit. That is also the exact prediction
interval. Holes lower ``m``. Shrinkage makes the regression a ridge regression, in which an
effective number of parameters replaces ``p`` (MacKay, 1992), and the residuals replace ``sd``.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from covary.algebra import arrays
from covary.algebra.factorize import factorize
from covary.models.estimation.coordinates import GaussianEstimate
from covary.models.estimation.prior import Prior
from covary.models.estimation.table_stats import TableStats
from covary.models.gaussian.predictive import t_quantile

_MOST_ORDERS = 16  # of the columns, over which the ridge regressions are averaged


@dataclass(frozen=True, eq=False)
class FitPosterior:
    """How well the mean and covariance of a fit are known."""

    counts: np.ndarray  # (d,): the rows in which each column was seen
    shared: np.ndarray  # (d,): the complete rows that would tell as much about its slopes
    bias: float = 1  # the maximum-likelihood covariance over the model's
    leverage: float = 1  # the share of the covariance that is the rows', and not the prior's
    # The mean and the mean square of that share, over the principal directions of the prior:
    rows_share: tuple[float, float] = (1, 1)
    # With shrinkage, for 0 to d - 1 given columns, the degrees of freedom that their slopes take,
    # and the variance of the residuals over the Gaussian's conditional variance:
    parameters: np.ndarray | None = None
    residual: np.ndarray | None = None
    shortfall: float = 0  # the fitted cells, less the fitted rows' squared distances
    _reaches: dict[Any, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, stats: TableStats, estimate: GaussianEstimate, prior: Prior) -> "FitPosterior":
        counts = np.maximum(stats.counts, 1)
        shared = _shared_rows(stats, counts) * estimate.observed_information
        if not prior.shrink:
            return cls(counts, shared)
        leverage, given = 1 - prior.shrink, np.arange(len(counts))
        residual, moments, free = _ridge_residuals(stats, estimate, prior)
        # Each slope is a fraction of a parameter, and holes matter only to that fraction of it.
        fraction = np.minimum(leverage * residual, 1)
        shared = counts - (counts - shared) * fraction[-1]
        # The prior was fitted too. Each link that survives a soft threshold is one parameter.
        own = prior.shrink * (np.minimum(given, prior.factors) + prior.linked * given)
        parameters = np.cumsum(fraction) - fraction + own
        residual *= 1 + own / (shared.mean() + 1)
        shortfall = stats.n * free * (1 - moments[0] / leverage) if leverage else 0
        return cls(counts, shared, 1, leverage, moments, parameters, residual, shortfall)

    @classmethod
    def of_factors(cls, stats: TableStats, factors: int, shortfall: float) -> "FitPosterior":
        """Of a factor model alone, in which each column is a regression on the factors."""
        counts = np.maximum(stats.counts, 1)
        parameters = np.minimum(np.arange(len(counts), dtype=float), factors)
        residual = 1 + parameters / (counts.mean() + 1)
        return cls(counts, counts, 1, 0, (0, 0), parameters, residual, shortfall)

    def rows(self, given: Any, column: Any) -> Any:
        """The ``m`` behind a prediction of ``column`` from ``given`` others."""
        count, shared = self.counts[column], self.shared[column]
        return count * ((1 + given) / (1 + given * (count / shared)))

    def freedom(self, given: Any, column: Any) -> Any:
        """Its degrees of freedom. There are none if so many columns fit all the rows exactly."""
        spent = given if self.parameters is None else self.parameters.take(given, mode="clip")
        exact = self.leverage == 1 and (self.counts == self.shared).all()
        return np.maximum(self.rows(given, column) - 1 - spent, 0 if exact else 1)

    def residual_share(self, given: Any) -> Any:
        return 1.0 if self.residual is None else self.residual.take(given, mode="clip")

    @np.errstate(invalid="ignore", over="ignore")
    def predictive(
        self, given: np.ndarray, distance: Any, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a batch of rows, each column's standard error in plug-in sds, and its freedom."""
        base, slope = self._terms(given[..., None], columns)
        widening = np.sqrt(base + slope * np.asarray(distance)[..., None])
        return np.where(np.isinf(base), np.inf, widening), self.freedom(given[..., None], columns)

    @np.errstate(invalid="ignore")
    def reach(
        self, level: float, given: np.ndarray, distance: np.ndarray, row: Any, column: Any
    ) -> np.ndarray:
        """Half the interval of each cell, in plug-in sds. ``given`` and ``distance`` are by row."""
        if not len(row):
            return np.empty(0)
        counts, size = range(fewest := int(given.min()), int(given.max()) + 1), len(self.counts)
        if len(counts) * size > 2**16:  # a table of every case would outgrow the cells
            base, slope = self._squared_reach(level, given.take(row), column)
        else:
            for count in counts:
                if (level, count) not in self._reaches:
                    self._reaches[level, count] = self._squared_reach(level, count, np.arange(size))
            table = np.concatenate([self._reaches[level, count] for count in counts], axis=1)
            cell = ((given - fewest) * size).take(row)
            cell += column
            base, slope = table[0].take(cell), table[1].take(cell)
        return np.sqrt(base + slope * distance.take(row))  # type: ignore[no-any-return]

    def as_if_left_out(self, distance: np.ndarray, n: float) -> np.ndarray:
        """The squared distances of fitted rows, as they would be from a fit to the other rows."""
        pull = np.minimum(self.leverage * distance / (self.bias * (n - 1)), 0.99)
        return distance * n / (n - 1) / (1 - pull)  # type: ignore[no-any-return]

    @np.errstate(divide="ignore")
    def _terms(self, given: Any, column: Any) -> tuple[Any, Any]:
        """``a`` and ``b`` such that the plug-in variance must be multiplied by ``a + b D``."""
        scale = self.residual_share(given) / self.freedom(given, column)
        return scale * self.bias * (self.rows(given, column) + 1), scale * self.leverage

    def _squared_reach(self, level: float, given: Any, column: np.ndarray) -> np.ndarray:
        quantile = t_quantile(level, self.freedom(given, column))
        return quantile**2 * np.array(self._terms(given, column))  # type: ignore[no-any-return]


def _shared_rows(stats: TableStats, counts: np.ndarray) -> np.ndarray:
    """The variances of slopes add up, so this is a harmonic mean over the pairs that were seen."""
    if not stats.has_holes:
        return counts
    others = counts * (1 - np.eye(len(counts))) * np.greater(stats.pairs, 0)
    total = (others / np.maximum(stats.pairs, 1)).sum(axis=1)
    return np.where(total > 0, others.sum(axis=1) / arrays.nonzero(total), counts)


def _ridge_residuals(
    stats: TableStats, estimate: GaussianEstimate, prior: Prior
) -> tuple[np.ndarray, tuple[float, float], int]:
    """``residual`` and ``rows_share``, and the number of free columns.

    A Cholesky factor regresses each column on those before it. What the prior does not contribute
    to each conditional variance is left by the rows.
    """
    size, leverage = len(stats.counts), 1 - prior.shrink
    live = np.setdiff1d(np.flatnonzero(stats.variances), [each.column for each in prior.relations])
    if not leverage or not len(live):
        return np.ones(size), (0, 0), 0
    cov, rng = estimate.belief().covariance.matrix, np.random.default_rng(0)
    unit = arrays.nonzero(np.sqrt(cov.diagonal()))
    # Sorted first, so that the table's own order of the columns does not matter.
    live = live[np.argsort((arrays.squares(cov / unit) / unit**2)[live])]
    left = []
    for _ in range(int(np.clip(1e9 / size**3, 1, _MOST_ORDERS))):
        order = rng.permutation(live)
        part = Prior(prior.shrink, prior.loadings[order], prior.noise[order])
        whitened = part.whitened(factorize(cov[np.ix_(order, order)]))
        left.append(1 - prior.shrink * arrays.squares(whitened))
    shares = np.eye(len(live)) - prior.shrink * whitened @ whitened.T
    # Each hole counts in those sums as a residual of exactly its conditional variance.
    seen, ratios = stats.counts.mean() / stats.n, np.mean(left, axis=0) / leverage
    ratios = np.interp(np.arange(size) / seen, np.arange(len(live)), ratios)
    residual = np.maximum(1 - (1 - ratios) / seen, ratios / stats.n)
    moments = float(shares.trace()) / len(live), float(np.vdot(shares, shares)) / len(live)
    return residual, moments, len(live)
