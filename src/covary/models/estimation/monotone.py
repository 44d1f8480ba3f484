"""A quick maximum for series that start on different days, on which plain EM is at its slowest.

If each column is seen only in rows that have all the columns before it, the likelihood factors into
a regression of each on those (Anderson, 1957). Monotone EM (Liu, 1999) fills only the stray holes
that break this pattern, so it needs a single pass if there are none, and otherwise few.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from covary.algebra import arrays, linalg, tolerances
from covary.algebra.belief import Belief
from covary.algebra.factorize import is_comfortable
from covary.algebra.triangle import Triangle
from covary.data.rows import Block, Rows
from covary.distributions.holes import Solver
from covary.models.estimation import em
from covary.models.estimation.coordinates import GaussianEstimate
from covary.models.estimation.table_stats import TableStats

_MOST_COLUMNS = 300  # since there is a matrix for each
_MOST_STRAY = 0.1  # of the holes
_MOST_PASSES = 30


def maximize(rows: Rows, stats: TableStats) -> GaussianEstimate | None:
    """The estimate, or None if the holes have another pattern or a regression is near singular."""
    order = np.argsort(-stats.counts, kind="stable")
    # A column has at least as many stray holes as there are rows with just some later column.
    stray = np.triu(stats.counts[order] - np.asarray(stats.pairs)[np.ix_(order, order)]).max(axis=1)
    is_suited = stray.sum() <= _MOST_STRAY * np.sum(stats.n - stats.counts)
    if not is_suited or len(order) > _MOST_COLUMNS or not stats.variances.all():
        return None

    def steer(last: em.LastPass[np.ndarray, _Products]) -> np.ndarray | None:
        step = abs(last.updated - last.parameters) / arrays.norms(last.updated)[:, None]
        return last.updated if stray.any() and step.max() > tolerances.CONVERGED**1.5 else None

    start = np.diag(np.sqrt(np.r_[1, stats.variances[order]]))
    lower = em.run(
        _MonotoneSteps(order, stats.sums.mean[order]), rows, start, _MOST_PASSES, steer
    ).updated
    if np.isnan(lower).any():
        return None
    triangle = Triangle(lower[1:, 1:], order)
    return GaussianEstimate(stats.sums.mean + triangle.unsort(lower[1:, 0]), triangle)


class _Products(dict[int, np.ndarray]):
    """For each width, the expected products of ``(1, x)`` in the rows that end there."""

    def __add__(self, other: "_Products") -> "_Products":
        return _Products(
            {width: np.add(self.get(width, 0), other.get(width, 0)) for width in self | other}
        )


@dataclass(frozen=True)
class _MonotoneSteps:
    """The parameters are the Cholesky factor of the mean products of ``(1, x)``, in this order."""

    order: np.ndarray
    origin: np.ndarray

    def expect(self, lower: np.ndarray) -> Callable[[Block], _Products]:
        return partial(self._products, lower)

    def maximize(self, products: _Products) -> np.ndarray:
        # Each row of the whitener gives the standardised residual of one regression.
        widths = sorted(products, reverse=True)
        whitener, total = np.eye(widths[0] + 1), np.zeros((widths[0] + 1,) * 2)
        for last, first in zip(widths, [*widths[1:], 0], strict=True):
            total = total[: last + 1, : last + 1] + products[last]
            lower = linalg.cholesky(moments := total / total[0, 0])
            if not is_comfortable(lower, moments.diagonal(), arrays.DOUBLE):
                return whitener * np.nan
            whitener[first + 1 : last + 1, : last + 1] = Triangle(lower).inverse()[first + 1 :]
        return Triangle(whitener).inverse()  # type: ignore[no-any-return]

    def _products(self, lower: np.ndarray, block: Block) -> _Products:
        rows = np.column_stack(
            [np.ones(len(block.values)), block.values[:, self.order] - self.origin]
        )
        ends, products = len(self.order) - (rows == rows)[:, ::-1].argmax(axis=1), _Products()
        for width in np.unique(ends[ends > 0]).tolist():
            part, weights, _ = Block(rows[:, : width + 1], block.weights).take(ends == width)
            spread = np.zeros((width + 1,) * 2)
            if np.isnan(part).any():
                own = lower[1 : width + 1, 1 : width + 1]
                solver = Solver(Belief(lower[1 : width + 1, 0], own), 0, Triangle(own))
                solved = solver.solve(part[:, 1:], weights, spread=True)
                part[solved.row, solved.column + 1] = solved.mean
                spread[1:, 1:] = solved.spread * np.outer(solver.plan.unit, solver.plan.unit)
            products[width] = (part.T if weights is None else part.T * weights) @ part + spread
        return products
