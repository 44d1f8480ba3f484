"""Coordinates in which EM moves nearly in straight lines, even toward a singular covariance.

They are the mean and the Cholesky factor, with the most nearly determined columns last, relative to
some recent factor. A column that is *tied* follows exactly from the others and has no coordinates.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, backend, tolerances
from covary.algebra.rotate import rotate
from covary.algebra.triangle import Triangle
from covary.data.source import Block, Source
from covary.models.estimation import moments
from covary.models.estimation.moments import Sums

EPS = arrays.DOUBLE


class Point(NamedTuple):
    mean: np.ndarray
    triangle: Triangle


@dataclass(frozen=True)
class Chart:
    unit: np.ndarray  # (d,): each column's sd
    free: np.ndarray  # (r,): the columns that are not tied, in order
    lower: np.ndarray  # (r, r): the factor of those that coordinates are relative to
    ties: np.ndarray  # (d, d + 1): each column as slopes on the free ones, then an intercept

    @classmethod
    def of(cls, variances: np.ndarray, counts: np.ndarray) -> "Chart":
        """For independent columns with mean zero. The least seen move slowest, and go last."""
        unit, order = np.sqrt(variances), np.argsort(-counts, kind="stable")
        free = order[variances[order] > 0]
        ties = np.eye(len(unit), len(unit) + 1) * (variances > 0)[:, None]
        return cls(unit, free, np.diag(unit[free]), ties)

    def point(self, mean: np.ndarray, cov: np.ndarray) -> Point:
        """The point with the free columns' part of these moments."""
        return self._point(mean[self.free], backend.cholesky(cov[self.free][:, self.free]))

    def coordinates(self, point: Point) -> np.ndarray:
        free = np.column_stack([point.mean[self.free], self._free_part(point)])
        return backend.solve_lower(self.lower, free)[self._filled]  # type: ignore[no-any-return]

    def near(self, anchor: Point, coordinates: np.ndarray) -> Point:
        """The point at these coordinates, but with no sd below a fifth of the anchor's."""
        free = np.zeros(self._filled.shape)
        free[self._filled] = coordinates
        free = self.lower @ free
        least = self._free_part(anchor).diagonal() / 5
        np.fill_diagonal(free[:, 1:], np.maximum(free[:, 1:].diagonal(), least))
        return self._point(free[:, 0], free[:, 1:])

    def shares(self, point: Point | None = None) -> np.ndarray:
        """The share of its variance that each free column keeps, given those before it."""
        lower = self.lower if point is None else self._free_part(point)
        return (lower.diagonal() / self.unit[self.free]) ** 2  # type: ignore[no-any-return]

    def around(self, point: Point) -> tuple["Chart", Point]:
        """A chart that suits this point, and the point in its order."""
        triangle = rotate(point.triangle.factor()[self.free], None, self.unit[self.free], 0)[0]
        lower = triangle.lower * np.sign(triangle.lower.diagonal())
        chart = replace(self, free=triangle.sort(self.free), lower=lower)
        return chart, chart._point(point.mean[chart.free], lower)

    def related(self, place: int) -> np.ndarray:
        """The columns that the free column at this place nearly follows from, and then itself."""
        unit, shares = self.unit[self.free], self.shares()
        firm = int(np.argmax(shares < tolerances.comfortable_pivot(EPS)))
        slopes = self.lower[place, :firm] @ backend.solve_lower(
            self.lower[:firm, :firm], np.eye(firm)
        )
        noise = np.linalg.norm(self.lower[place, firm:])
        return np.concatenate(
            [self.free[:firm][abs(slopes) * unit[:firm] > noise], self.free[[place]]]
        )

    def tie(self, columns: np.ndarray, witnesses: Sums) -> "Chart | None":
        """The chart with the last of these columns tied to the rest, if the witnesses allow it."""
        cov, (*others, column) = witnesses.scatter / witnesses.n, columns
        lower = backend.cholesky(cov[:-1, :-1])
        whitener = backend.solve_lower(lower, np.eye(len(others)))
        explained = whitener @ cov[:-1, -1]
        slopes = explained @ whitener
        sizes = abs(slopes) * self.unit[others] / self.unit[column]
        floor = tolerances.rank_pivot(EPS, len(self.unit)) * max(sizes @ sizes, 1)
        if not cov[-1, -1] - explained @ explained <= floor * self.unit[column] ** 2:
            return None
        slopes[sizes < tolerances.validity(EPS)] = 0
        rule = np.zeros(len(self.unit) + 1)
        rule[others], rule[column] = slopes, -1
        rule[-1] = witnesses.mean[-1] - slopes @ witnesses.mean[:-1]
        ties = self.ties + self.ties[:, [column]] * rule
        return replace(self, free=self.free[self.free != column], ties=ties)

    def _free_part(self, point: Point) -> np.ndarray:
        return point.triangle.lower[: len(self.free), : len(self.free)]  # type: ignore[no-any-return]

    def _point(self, mean: np.ndarray, lower: np.ndarray) -> Point:
        size, rank = len(self.unit), len(self.free)
        whole_mean = self.ties[:, self.free] @ mean + self.ties[:, -1]
        if rank == size:
            return Point(whole_mean, Triangle(lower, self.free))
        tied, whole = np.setdiff1d(np.arange(size), self.free), np.eye(size)
        whole[:rank, :rank], whole[rank:, :rank] = lower, self.ties[tied][:, self.free] @ lower
        return Point(whole_mean, Triangle(whole, np.r_[self.free, tied], np.arange(size) < rank))

    @cached_property
    def _filled(self) -> np.ndarray:
        return np.tri(len(self.free), len(self.free) + 1, 1, bool)


class Witnesses(NamedTuple):
    """The rows that have all of some columns."""

    rows: int
    sums: Sums

    def __add__(self, other: "Witnesses") -> "Witnesses":  # type: ignore[override]
        return Witnesses(self.rows + other.rows, self.sums + other.sums)


def tighten(chart: Chart, source: Source, origin: np.ndarray) -> Chart:
    """Tie each nearly determined column that is exactly determined wherever that can be seen.

    EM would only creep toward such a relation, and round-off would stop it short.
    """
    tight = chart
    loose: list[int] = []
    for place in np.flatnonzero(chart.shares() < tolerances.comfortable_pivot(EPS)).tolist():
        related = chart.related(place)
        for columns in [related, np.r_[loose, related]][: 1 + bool(loose)]:
            found = source.reduce(partial(_witnesses, columns, origin[columns]))
            # Any k rows obey some exact relation between k columns.
            if found.rows > len(columns) and (tied := tight.tie(columns, found.sums)):
                tight = tied
                break
        else:
            loose.append(related[-1])
    return tight


def is_untested(chart: Chart, source: Source, origin: np.ndarray) -> bool:
    """Whether the last column nearly obeys a relation that too few rows could refute."""
    if chart.shares().min(initial=1) >= tolerances.comfortable_pivot(EPS):
        return False
    columns = chart.related(len(chart.free) - 1)
    return source.reduce(partial(_witnesses, columns, origin[columns])).rows <= len(columns)


def _witnesses(columns: np.ndarray, origin: np.ndarray, block: Block) -> Witnesses:
    rows = block.values[:, columns] - origin
    whole = Block(rows, block.weights).take(~np.isnan(rows).any(axis=1))
    sums = moments.joint(whole, compiled=False)
    assert sums is not None
    return Witnesses(len(whole.values), sums)
