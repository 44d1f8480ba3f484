"""Coordinates in which EM moves nearly in straight lines, even toward a singular covariance.

They are the mean and the pivoted Cholesky factor, both whitened by a recent factor. A column that
follows from others is *tied* to them, and has no coordinates. The other columns are *free*.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from covary.algebra import linalg, tolerances
from covary.algebra.belief import Belief
from covary.algebra.conditional import Conditional
from covary.algebra.rotate import rotate
from covary.algebra.triangle import Triangle
from covary.models.estimation.relations import EPS, Relation


class GaussianEstimate(NamedTuple):
    """A mean and a covariance with divisor ``n``, and what EM found out about them."""

    mean: np.ndarray
    triangle: Triangle
    loglik: float = np.nan
    # One less the fraction of missing information (Rubin, 1987) in each column's regression:
    observed_information: np.ndarray | float = 1

    def belief(self) -> Belief:
        return Belief(self.mean, self.triangle.factor())


@dataclass(frozen=True)
class CholeskyCoordinates:
    unit: np.ndarray  # (d,): each column's sd
    free: np.ndarray  # (r,): the columns that are not tied, in order
    lower: np.ndarray  # (r, r): the factor of those that coordinates are relative to
    ties: np.ndarray  # (d, d + 1): each column as slopes on the free ones, then an intercept
    noise: np.ndarray  # (d, m): a factor of what the free columns leave unknown
    noisy: tuple[int, ...] = ()  # the m tied columns whose relations are not quite exact

    @classmethod
    def of(
        cls, variances: np.ndarray, counts: np.ndarray, relations: Iterable[Relation]
    ) -> "CholeskyCoordinates":
        """For independent columns with mean zero. The least seen move slowest, and go last."""
        unit, order = np.sqrt(variances), np.argsort(-counts, kind="stable")
        free = order[variances[order] > 0]
        ties = np.eye(len(unit), len(unit) + 1) * (variances > 0)[:, None]
        tied = reduce(cls.tie, relations, cls(unit, free, ties, ties, np.zeros((len(unit), 0))))
        return replace(tied, lower=np.diag(unit[tied.free]))

    def point(self, mean: np.ndarray, cov: np.ndarray) -> GaussianEstimate:
        """The point with the free columns' part of these moments."""
        return self._point(mean[self.free], linalg.cholesky(cov[self.free][:, self.free]))

    def flatten(self, point: GaussianEstimate) -> np.ndarray:
        free = np.column_stack([point.mean[self.free], self._free_part(point)])
        return linalg.solve_lower(self.lower, free)[self._filled]  # type: ignore[no-any-return]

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

    def tie(self, relation: Relation) -> "CholeskyCoordinates":
        """With one column fewer that is free. ``around`` must follow."""
        column, size = relation.column, len(self.unit)
        rule = np.zeros(size + 1)
        rule[relation.others], rule[-1] = relation.slopes, relation.intercept
        rule[column] = -1
        noise, noisy = self.noise, self.noisy
        if relation.noise:  # it comes first, as columns that were tied earlier may depend on it
            noise = np.column_stack([self.ties[:, column] * relation.noise, noise])
            noisy = (column, *noisy)
        ties, free = self.ties + self.ties[:, [column]] * rule, self.free[self.free != column]
        return replace(self, free=free, ties=ties, noisy=noisy, noise=noise)

    def round_off(self, point: GaussianEstimate) -> float:
        """The error of one step of EM from this point, in these coordinates."""
        noise = self.noise[self.noisy, range(len(self.noisy))] / self.unit[list(self.noisy)]
        least = min(self.shares(point).min(initial=1), noise.min(initial=1))
        return float(8 * EPS * (len(self.unit) + 1 / least))

    def _free_part(self, point: GaussianEstimate) -> np.ndarray:
        return point.triangle.lower[: len(self.free), : len(self.free)]  # type: ignore[no-any-return]

    def _point(self, mean: np.ndarray, lower: np.ndarray) -> GaussianEstimate:
        size, rank = len(self.unit), len(self.free)
        whole_mean = self.ties[:, self.free] @ mean + self.ties[:, -1]
        if rank == size:
            return GaussianEstimate(whole_mean, Triangle(lower, self.free))
        live = np.r_[self.free, self.noisy].astype(int)
        order, whole = np.r_[live, np.setdiff1d(np.arange(size), live)], np.eye(size)
        whole[:, : len(live)] = np.hstack([self.ties[:, self.free] @ lower, self.noise])[order]
        is_live = None if len(live) == size else np.arange(size) < len(live)
        return GaussianEstimate(whole_mean, Triangle(whole, order, is_live))

    @cached_property
    def _filled(self) -> np.ndarray:
        return np.tri(len(self.free), len(self.free) + 1, 1, bool)
