"""How much wider than a plug-in interval an honest one is.

From ``m`` complete rows, a column predicted from ``p`` others at squared distance ``D`` has the
regression prediction interval: Student's t with ``m - 1 - p`` degrees of freedom, times

    sd · sqrt(m / (m - 1 - p) · (1 + (1 + D) / m))

where ``sd`` and ``D`` are those of the maximum-likelihood fit. Holes lower ``m``. Shrinkage lowers
the cost of a given column below one degree of freedom, and what it does besides is measured on
held-out rows.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from covary.models.estimation.table_stats import TableStats
from covary.models.gaussian.predictive import t_quantile


@dataclass(frozen=True, eq=False)
class FitPosterior:
    """How well the mean and covariance of a fit are known."""

    counts: np.ndarray  # (d,): rows in which a column was seen
    shared: np.ndarray  # (d,): rows in which it was seen with a typical other column
    bias: float = 1  # the maximum-likelihood covariance over the model's
    leverage: float = 1  # the share of a squared distance that counts: one less the shrinkage
    cost: float = 1  # in degrees of freedom, of each given column
    knots: tuple[float, ...] = (0,)  # numbers of given columns, and the measured factors at them:
    stretch: tuple[float, ...] = (1,)
    _known: dict[Any, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, stats: TableStats, informed: Any) -> "FitPosterior":
        """Without shrinkage. The variances of slopes add up, so ``shared`` is a harmonic mean."""
        counts = np.maximum(stats.counts, 1)
        if not stats.has_holes or len(counts) == 1:
            return cls(counts, counts)
        others = counts * (1 - np.eye(len(counts)))
        shared = others.sum(axis=1) / (others / np.maximum(stats.pairs, 1)).sum(axis=1)
        return cls(counts, shared * informed)

    def rows(self, given: Any, column: Any) -> Any:
        """The ``m`` behind a prediction of ``column`` from ``given`` others."""
        count, shared = self.counts[column], self.shared[column]
        return count * ((1 + given) / (1 + given * (count / shared)))

    def freedom(self, given: Any, column: Any) -> Any:
        """Its degrees of freedom. There are none if so many columns fit all the rows exactly."""
        freedom = self.rows(given, column) - 1 - self.cost * given
        exact = self.leverage == 1 and (self.counts == self.shared).all()
        return np.maximum(freedom, 0 if exact else 1)

    def terms(self, given: Any, column: Any) -> tuple[Any, Any]:
        """``a`` and ``b`` such that the plug-in variance must be multiplied by ``a + b D``."""
        rows, stretch = self.rows(given, column), np.interp(given, self.knots, self.stretch)
        with np.errstate(divide="ignore"):
            scale = stretch**2 / self.freedom(given, column)
        return scale * self.bias * (rows + 1), scale * self.leverage

    @np.errstate(invalid="ignore", over="ignore")
    def predictive(
        self, given: np.ndarray, distance: Any, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a batch of rows, each column's standard error in plug-in sds, and its freedom."""
        base, slope = self.terms(given[..., None], columns)
        widening = np.sqrt(base + slope * np.asarray(distance)[..., None])
        return np.where(np.isinf(base), np.inf, widening), self.freedom(given[..., None], columns)

    def reach(
        self, level: float, given: np.ndarray, distance: np.ndarray, row: Any, column: Any
    ) -> np.ndarray:
        """Half the interval of each cell, in plug-in sds. ``given`` and ``distance`` are by row."""
        if not len(row):
            return np.empty(0)
        counts = range(fewest := int(given.min()), int(given.max()) + 1)
        base, slope = np.concatenate([self._squared_reach(level, p) for p in counts], axis=1)
        cell = ((given - fewest) * len(self.counts)).take(row)
        cell += column
        with np.errstate(invalid="ignore"):
            return np.sqrt(base.take(cell) + slope.take(cell) * distance.take(row))  # type: ignore[no-any-return]

    def as_if_left_out(self, distance: np.ndarray, n: float) -> np.ndarray:
        """The squared distances of fitted rows, as they would be from a fit to the other rows."""
        pull = np.minimum(self.leverage * distance / (self.bias * (n - 1)), 0.99)
        return distance * n / (n - 1) / (1 - pull)  # type: ignore[no-any-return]

    def _squared_reach(self, level: float, given: int) -> np.ndarray:
        if (level, given) not in self._known:
            every = np.arange(len(self.counts))
            squared = t_quantile(level, self.freedom(given, every)) ** 2
            self._known[level, given] = squared * np.array(self.terms(given, every))
        return self._known[level, given]
