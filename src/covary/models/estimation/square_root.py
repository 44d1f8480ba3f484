"""The moments of complete rows by QR, for columns that are nearly dependent.

Forming a covariance squares the condition number, so a part of 1e-8 sd is lost in it.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from covary.algebra import arrays, linalg, tolerances
from covary.algebra.rotate import rotate
from covary.algebra.triangle import Triangle
from covary.data.rows import Block, Rows
from covary.models.estimation.table_stats import TableStats

_SAMPLE = 2000  # rows


@dataclass(frozen=True)
class RootSums:
    """``lower @ lower.T`` is the sum of the products of ``(1, x)``, over so many ``rows``."""

    lower: np.ndarray
    rows: int

    @classmethod
    def of(cls, columns: np.ndarray, origin: np.ndarray, block: Block) -> "RootSums":
        """Of these columns about their ``origin``, in the rows that have all of them."""
        values = np.column_stack([np.ones(len(block.values)), block.values[:, columns] - origin])
        values, weights, _ = Block(values, block.weights).take(
            np.flatnonzero(~np.isnan(values).any(axis=1))
        )
        return cls(_triangle(values.T * (1 if weights is None else np.sqrt(weights))), len(values))

    def __add__(self, other: "RootSums") -> "RootSums":
        return RootSums(_triangle(np.hstack([self.lower, other.lower])), self.rows + other.rows)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and a factor of the covariance."""
        scaled = self.lower[1:] / self.lower[0, 0]
        return scaled[:, 0], scaled[:, 1:]


def _triangle(factor: np.ndarray) -> np.ndarray:
    return linalg.lq_triangle(arrays.widen(factor, max(factor.shape)))  # type: ignore[no-any-return]


def refine(triangle: Triangle, rows: Rows, stats: TableStats) -> Triangle:
    """This triangle of the covariance or, if that has lost digits, one from the rows themselves."""
    if triangle.order is None:  # no pivot was small
        return triangle
    sd, rank, mean = np.sqrt(stats.variances), int(triangle.rank()), stats.sums.mean
    pivots = triangle.lower.diagonal()[:rank] / triangle.sort(sd)[:rank]
    is_sharp = pivots.min(initial=1) ** 2 > tolerances.subtractable(arrays.DOUBLE)
    if is_sharp and rank == stats.varying:
        return triangle
    # A relation is exact if it holds to the precision that the cells came in.
    floor, root_sums = (
        tolerances.cancellation(rows.eps),
        partial(RootSums.of, np.arange(len(sd)), mean),
    )
    unit = arrays.nonzero(np.maximum(sd, 2 * rows.eps * abs(mean) / floor))

    def triangle_of(sums: RootSums) -> Triangle:
        return rotate(sums.moments()[1] * (sd > 0)[:, None], None, unit, floor)[0]

    if is_sharp:  # a sample is enough to confirm a total
        sample = root_sums(rows.sample(max(_SAMPLE, 2 * len(sd))))
        if sample.rows and triangle_of(sample).rank() <= rank:
            return triangle
    return triangle_of(rows.reduce(root_sums))
