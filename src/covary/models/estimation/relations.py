"""Totals, copies and other columns that follow from others, in the rows that can test them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.conditional import Conditional
from covary.data.rows import Rows
from covary.models.estimation.square_root import RootSums
from covary.models.estimation.table_stats import TableStats

EPS = arrays.DOUBLE
_LEAST_SHARE = (
    0.2  # of its variance, that a column keeps given the others if it is not worth testing
)
_MOST_SUSPECTS = 30


class Relation(NamedTuple):
    """``column = intercept + slopes @ others + noise``, with every column about its seen mean."""

    column: int
    others: np.ndarray
    slopes: np.ndarray
    intercept: float
    noise: float  # an sd: zero, or too small for EM to resolve, as when a total was rounded

    def about(self, origin: np.ndarray) -> "Relation":
        """The same, with the columns measured from this point."""
        moved = self.slopes @ origin[self.others] - origin[self.column]
        return self._replace(intercept=self.intercept + moved)


def complete_rows(rows: Rows, stats: TableStats, columns: np.ndarray) -> RootSums:
    return rows.reduce(partial(RootSums.of, columns, stats.sums.mean[columns]))


def find_relation(rows: Rows, stats: TableStats, columns: np.ndarray) -> Relation | None:
    """The last of these columns in terms of as few of the rest as it needs, if it follows."""
    # Any k rows obey some exact relation between k columns.
    if (spare := (sums := complete_rows(rows, stats, columns)).rows - len(columns)) <= 0:
        return None
    (mean, factor), unit = sums.moments(), np.sqrt(stats.variances[columns])
    factor, floor = factor / unit[:, None], tolerances.validity(EPS) ** 0.5
    regression = Conditional.by_rotation(factor[:-1], factor[-1:], np.ones(len(unit) - 1), floor)
    noise = float(np.linalg.norm(regression.rest.factor)) * (sums.rows / spare) ** 0.5
    if noise > floor or len(columns) == 1:
        return None
    slopes, magnitude = regression.slopes[0], abs(stats.sums.mean[columns]) / unit
    round_off = tolerances.cancellation(EPS) + tolerances.rounding(rows.eps) * (1 + magnitude)
    error = float(np.append(abs(slopes), 1) @ round_off)
    # What only one column explains is its slope times the sd that the other columns leave it.
    needed = abs(slopes) > max(noise, error) * arrays.norms(regression.known.inverse().T)
    if not needed.all():
        return find_relation(rows, stats, columns[np.append(needed, True)])
    slopes = slopes * unit[-1] / unit[:-1]
    intercept, noise = mean[-1] - slopes @ mean[:-1], noise * unit[-1] * (noise > error)
    return Relation(columns[-1], columns[:-1], slopes, float(intercept), float(noise))


def search(rows: Rows, stats: TableStats, corr: np.ndarray) -> tuple[Relation, ...]:
    """The relations that a rough, regular estimate of the correlations points to.

    A column that the others predict well is tested against its strongest predictors: as many as
    leave twice their number of complete rows, and ten at least.
    """
    free, found = np.flatnonzero(stats.variances), []
    seen, precision = ~np.isnan(rows.sample(2000).values), np.linalg.inv(corr[np.ix_(free, free)])
    for place in np.argsort(-precision.diagonal())[:_MOST_SUSPECTS]:
        if precision[place, place] < 1 / _LEAST_SHARE:
            continue
        ranked = np.argsort(-abs(precision[place]) / np.sqrt(precision.diagonal().clip(EPS)))
        ranked = free[ranked[precision.diagonal()[ranked] > 0]]  # the column itself is first
        complete = np.logical_and.accumulate(seen[:, ranked], axis=1).sum(axis=0)
        width = np.sum(complete >= np.maximum(2 * np.arange(1, len(ranked) + 1), 10))
        if width > 1 and (relation := find_relation(rows, stats, ranked[:width][::-1])):
            found.append(relation)
            precision -= np.outer(precision[place], precision[place] / precision[place, place])
            precision[place] = precision[:, place] = 0
    return tuple(found)
