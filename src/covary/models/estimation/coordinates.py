"""Coordinates in which EM moves nearly in straight lines, even toward a singular covariance.

They are the mean and the pivoted Cholesky factor, both whitened by a recent factor. A column that
follows exactly from others is *tied* to them, and has no coordinates. The other columns are *free*.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, backend, tolerances
from covary.algebra.belief import Belief
from covary.algebra.conditional import Conditional
from covary.algebra.rotate import rotate
from covary.algebra.triangle import Triangle
from covary.data.rows import Block, Rows
from covary.models.estimation import moments
from covary.models.estimation.moments import Sums

EPS = arrays.DOUBLE


class GaussianEstimate(NamedTuple):
    """A mean and a covariance with divisor ``n``, and what EM found out about them."""

    mean: np.ndarray
    triangle: Triangle
    loglik: float = np.nan
    informed: np.ndarray | float = 1  # the share of a column's rows left by holes in the others

    def belief(self) -> Belief:
        return Belief(self.mean, self.triangle.factor())


@dataclass(frozen=True)
class CholeskyCoordinates:
    unit: np.ndarray  # (d,): each column's sd
    free: np.ndarray  # (r,): the columns that are not tied, in order
    lower: np.ndarray  # (r, r): the factor of those that coordinates are relative to
    ties: np.ndarray  # (d, d + 1): each column as slopes on the free ones, then an intercept

    @classmethod
    def of(cls, variances: np.ndarray, counts: np.ndarray) -> "CholeskyCoordinates":
        """For independent columns with mean zero. The least seen move slowest, and go last."""
        unit, order = np.sqrt(variances), np.argsort(-counts, kind="stable")
        free = order[variances[order] > 0]
        ties = np.eye(len(unit), len(unit) + 1) * (variances > 0)[:, None]
        return cls(unit, free, np.diag(unit[free]), ties)

    def point(self, mean: np.ndarray, cov: np.ndarray) -> GaussianEstimate:
        """The point with the free columns' part of these moments."""
        return self._point(mean[self.free], backend.cholesky(cov[self.free][:, self.free]))

    def flatten(self, point: GaussianEstimate) -> np.ndarray:
        free = np.column_stack([point.mean[self.free], self._free_part(point)])
        return backend.solve_lower(self.lower, free)[self._filled]  # type: ignore[no-any-return]

    def unflatten(self, anchor: GaussianEstimate, vector: np.ndarray) -> GaussianEstimate:
        """The point at these coordinates, but with no sd below a fifth of the anchor's."""
        free = np.zeros(self._filled.shape)
        free[self._filled] = vector
        free = self.lower @ free
        least = self._free_part(anchor).diagonal() / 5
        np.fill_diagonal(free[:, 1:], np.maximum(free[:, 1:].diagonal(), least))
        return self._point(free[:, 0], free[:, 1:])

    def shares(self, point: GaussianEstimate | None = None) -> np.ndarray:
        """The share of its variance that each free column keeps, given those before it."""
        lower = self.lower if point is None else self._free_part(point)
        return (lower.diagonal() / self.unit[self.free]) ** 2  # type: ignore[no-any-return]

    def around(self, point: GaussianEstimate) -> tuple["CholeskyCoordinates", GaussianEstimate]:
        """Coordinates that are whitened by this point, and the point in their order."""
        triangle = rotate(point.triangle.factor()[self.free], None, self.unit[self.free], 0)[0]
        lower = triangle.lower * np.sign(triangle.lower.diagonal())
        moved = replace(self, free=triangle.sort(self.free), lower=lower)
        return moved, moved._point(point.mean[moved.free], lower)

    def related(self, place: int) -> np.ndarray:
        """The columns that the free column at this place nearly follows from, and then itself."""
        unit, shares = self.unit[self.free], self.shares()
        firm = int(np.argmax(shares < tolerances.comfortable_pivot(EPS)))
        slopes = Conditional.split(self.lower, firm).slopes[place - firm]
        noise = np.linalg.norm(self.lower[place, firm:])
        return np.concatenate(
            [self.free[:firm][abs(slopes) * unit[:firm] > noise], self.free[[place]]]
        )

    def tie(self, columns: np.ndarray, sums: Sums) -> "CholeskyCoordinates | None":
        """Tie the last of these columns to the rest, or None if the rows that have all differ."""
        *others, column = columns
        relation = Conditional.from_matrix(sums.scatter / sums.n, len(others))
        slopes = relation.slopes[0]
        sizes = abs(slopes) * self.unit[others] / self.unit[column]
        floor = tolerances.rank_pivot(EPS, len(self.unit)) * max(sizes @ sizes, 1)
        if not relation.rest.matrix[0, 0] <= floor * self.unit[column] ** 2:
            return None
        slopes[sizes < tolerances.validity(EPS)] = 0
        rule = np.zeros(len(self.unit) + 1)
        rule[others], rule[column] = slopes, -1
        rule[-1] = sums.mean[-1] - slopes @ sums.mean[:-1]
        ties = self.ties + self.ties[:, [column]] * rule
        return replace(self, free=self.free[self.free != column], ties=ties)

    def _free_part(self, point: GaussianEstimate) -> np.ndarray:
        return point.triangle.lower[: len(self.free), : len(self.free)]  # type: ignore[no-any-return]

    def _point(self, mean: np.ndarray, lower: np.ndarray) -> GaussianEstimate:
        size, rank = len(self.unit), len(self.free)
        whole_mean = self.ties[:, self.free] @ mean + self.ties[:, -1]
        if rank == size:
            return GaussianEstimate(whole_mean, Triangle(lower, self.free))
        tied, whole = np.setdiff1d(np.arange(size), self.free), np.eye(size)
        whole[:rank, :rank], whole[rank:, :rank] = lower, self.ties[tied][:, self.free] @ lower
        return GaussianEstimate(
            whole_mean, Triangle(whole, np.r_[self.free, tied], np.arange(size) < rank)
        )

    @cached_property
    def _filled(self) -> np.ndarray:
        return np.tri(len(self.free), len(self.free) + 1, 1, bool)


class CompleteRows(NamedTuple):
    """The rows that have all of some columns."""

    rows: int
    sums: Sums

    def __add__(self, other: "CompleteRows") -> "CompleteRows":  # type: ignore[override]
        return CompleteRows(self.rows + other.rows, self.sums + other.sums)


def find_exact_relations(
    coordinates: CholeskyCoordinates, source: Rows, origin: np.ndarray
) -> CholeskyCoordinates:
    """Tie each nearly determined column, if the relation is exact in every row that can test it.

    EM would only creep toward such a relation, and round-off would stop it short.
    """
    result = coordinates
    loose: list[int] = []
    for place in np.flatnonzero(coordinates.shares() < tolerances.comfortable_pivot(EPS)).tolist():
        related = coordinates.related(place)
        for columns in [related, np.r_[loose, related]][: 1 + bool(loose)]:
            found = source.reduce(partial(_complete_rows, columns, origin[columns]))
            # Any k rows obey some exact relation between k columns.
            if found.rows > len(columns) and (tied := result.tie(columns, found.sums)):
                result = tied
                break
        else:
            loose.append(related[-1])
    return result


def is_untested(coordinates: CholeskyCoordinates, source: Rows, origin: np.ndarray) -> bool:
    """Whether the last column nearly obeys a relation that too few rows could refute."""
    if coordinates.shares().min(initial=1) >= tolerances.comfortable_pivot(EPS):
        return False
    columns = coordinates.related(len(coordinates.free) - 1)
    return source.reduce(partial(_complete_rows, columns, origin[columns])).rows <= len(columns)


def _complete_rows(columns: np.ndarray, origin: np.ndarray, block: Block) -> CompleteRows:
    rows = block.values[:, columns] - origin
    whole = Block(rows, block.weights).take(~np.isnan(rows).any(axis=1))
    sums = moments.joint(whole, compiled=False)
    assert sums is not None
    return CompleteRows(len(whole.values), sums)
