"""The fast body of ``density.squared_distance``, for many points and one Gaussian."""

from typing import NamedTuple

import numpy as np

from covary.algebra import density, tolerances
from covary.algebra.belief import Belief
from covary.algebra.triangle import Scales, Triangle
from covary.kernels.simd.compiler import ANY_ROWS, kernel_for, step
from covary.kernels.simd.vectors import PANEL, every, load, sqrt, store, total
from covary.kernels.tiles import HEIGHT, aligned, fetch_next, lay_out, multiply_rows


class Scorer(NamedTuple):
    """A Gaussian laid out for the kernel. That inverts its triangle, so it is worth keeping."""

    order: np.ndarray
    mean: np.ndarray
    whitener: np.ndarray  # a lower triangle, or one column that holds a diagonal
    rank: int
    slack: np.ndarray

    @classmethod
    def of(cls, belief: Belief, triangle: Triangle | Scales) -> "Scorer":
        size, rank = belief.size, int(triangle.rank())
        order = np.arange(size)
        if isinstance(triangle, Scales):
            order = order if triangle.live is None else np.argsort(~triangle.live, kind="stable")
            whitener = 1 / triangle.divisor[order, None]
        else:
            order = order if triangle.order is None else triangle.order.astype(np.intp)
            whitener = Triangle(triangle.lower.astype(np.float64)).inverse()
        slack = np.zeros(size)
        if rank < size:
            slack += density.allowance(belief, triangle)[
                order if isinstance(triangle, Scales) else ...
            ]
        whitener = np.array(whitener, float, order="C")
        return cls(order, belief.mean[order].astype(np.float64), whitener, rank, slack)

    def score(self, rows: np.ndarray, scores: np.ndarray, peak: float | None, eps: float) -> bool:
        """Write each row's log density, given that at the mean, or with no ``peak`` its distance.

        A row that is not finite scores NaN, and the result says whether any did.
        """
        peak = np.nan if peak is None else float(peak)
        return _score(rows, scores, *self, tolerances.rounding(eps), peak)


@step
def _leaves(
    point: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    i: int,
    excess: float,
    rounding: float,
) -> bool:
    """Whether dead entry ``i`` is further from zero than the point's own round-off explains."""
    size = abs(point[order[i]]) * weights[0] if len(weights) == 1 else 0.0
    for j in range(i + 1 if len(weights) > 1 else 0):
        size += abs(weights[j] * point[order[j]])
    return excess > rounding * size


@kernel_for(ANY_ROWS, "f8[::1], intp[::1], f8[::1], f8[:, ::1], intp, f8[::1], f8, f8")
def _score(
    rows: np.ndarray,
    scores: np.ndarray,
    order: np.ndarray,
    mean: np.ndarray,
    whitener: np.ndarray,
    rank: int,
    slack: np.ndarray,
    rounding: float,
    peak: float,
) -> bool:
    size, odd = len(mean), 0.0
    offsets, z, sums = aligned(size, PANEL), aligned(size, PANEL), aligned(1, PANEL)
    for start in range(0, len(rows), PANEL):
        count = min(PANEL, len(rows) - start)
        block = rows[start : start + count]
        lay_out(z, block)
        for i in range(size):
            store(offsets, i, load(z, order[i]) - mean[i])
        for row in range(0, size, HEIGHT):
            for i in range(row, min(row + HEIGHT, size)):
                fetch_next(block, i, PANEL)
            multiply_rows(z, whitener, offsets, row, True)
        distance = every(0)
        for i in range(size):
            entry = load(z, i)
            distance += entry * entry * (i < rank)  # a product, so that a dead NaN still shows
        distance += 0 * distance  # infinity becomes NaN
        odd += total(0 * distance)
        store(sums, 0, distance)
        for i in range(rank, size):
            for point in range(count):
                excess = abs(z[i, point]) - slack[i]
                if excess > 0 and sums[0, point] < np.inf:
                    outside = _leaves(block[point], order, whitener[i], i, excess, rounding)
                    sums[0, point] = np.inf if outside else sums[0, point]
        distance = load(sums, 0)
        store(sums, 0, sqrt(distance) if np.isnan(peak) else peak - 0.5 * distance)
        for point in range(count):
            scores[np.uintp(start + point)] = sums[0, point]
    return bool(np.isnan(odd))
