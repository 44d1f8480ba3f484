"""Many rows with holes against one Gaussian, by ``algebra.holes`` or by its kernel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary import kernels
from covary.algebra import arrays, density, holes, tolerances
from covary.algebra.belief import Belief
from covary.algebra.holes import REDUNDANT, USED, VIOLATED, Extras, RowPlan, Solved
from covary.algebra.rotate import triangulate
from covary.algebra.triangle import LOG_2PI, Triangle
from covary.data.frames import Columns, Sheet
from covary.errors import CovaryError


class Blame(NamedTuple):
    """For each row, how far it is from the mean and which cell adds most to that distance."""

    distance: np.ndarray  # squared, over the seen cells; infinite off the support
    rank: np.ndarray  # its degrees of freedom
    column: np.ndarray  # -1 in an empty row
    expected: np.ndarray  # in that column, given the row's other cells


class Solver:
    """Solves blocks of rows, by the kernel if the whole job has enough ``numbers`` in it."""

    def __init__(self, belief: Belief, numbers: int, triangle: Triangle | None = None) -> None:
        self.belief, self.compiled = belief, numbers >= kernels.LARGE
        if triangle is None:
            triangle = triangulate(belief.factor.astype(np.float64), belief.eps)
        self.plan, self._triangle = RowPlan.of(self.belief, triangle), triangle

    def solve(self, block: np.ndarray, weights: np.ndarray | None = None, **wanted: bool) -> Solved:
        """Each row's holes given its other cells, with the ``Extras`` that are wanted."""
        if self.compiled:
            from covary.kernels import holes as kernel

            each = None if weights is None else weights[None]
            if solved := kernel.solve(self._stacked, block, Extras(**wanted), each):
                return solved.pick(0)
        return holes.solve(self.plan, block, Extras(**wanted), weights)

    @cached_property
    def _stacked(self) -> tuple[np.ndarray, ...]:
        from covary.kernels import holes as kernel

        return kernel.stack([self.plan])

    def distance(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's squared distance over its seen cells, and the degrees of freedom of that."""
        solved = self.solve(block, holes=False)
        return distances(solved), solved.rank

    def score(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's squared distance, and the log density at the mean of its seen cells."""
        solved = self.solve(block, holes=False, log_volume=True)
        return distances(solved), self.log_normalizer(block, solved)

    def log_normalizer(self, block: np.ndarray, solved: Solved) -> np.ndarray:
        """The log density at the mean of each row's seen cells, taken on their support."""
        peak = _peak(solved)
        if not solved.status.size:
            return peak
        # A redundant cell tilts the support, by an amount that only the related variables decide.
        slopes = abs(self.plan.matrix[self.plan.dependents]) > self.plan.floor[:, None]
        tilted = (np.isin(solved.status, (REDUNDANT, VIOLATED)) & slopes.any(axis=1)).any(axis=1)
        if not tilted.any():
            return peak
        related = slopes.any(axis=0) | ~self.plan.in_basis
        patterns, which = _distinct(np.isnan(block[tilted]) & related)
        points = np.where(patterns, np.nan, self.plan.mean)
        solved = self.solve(points, holes=False, log_volume=True)
        peak[tilted] += (self._peaks_on_support(points, solved.rank) - _peak(solved))[which]
        return peak

    def _peaks_on_support(self, points: np.ndarray, rank: np.ndarray) -> np.ndarray:
        """Where the seen cells determine the row, their support is a projection of the whole."""
        (basis, whole), peaks = self._support, np.full(len(points), np.nan)
        spanning = np.flatnonzero(rank == basis.shape[1])
        for rows in np.array_split(spanning, 1 + len(spanning) * basis.size // 2**19):
            seen = ~np.isnan(points[rows, :, None])
            pivots = abs(arrays.diagonal(np.linalg.qr(basis * seen, mode="r")))
            independent = (pivots**2 > tolerances.comfortable_pivot(arrays.DOUBLE)).all(axis=1)
            peaks[rows[independent]] = whole - np.log(pivots[independent]).sum(axis=1)
        others = np.flatnonzero(np.isnan(peaks))
        for start in range(0, len(others), step := max(2**19 // points.shape[1] ** 2, 1)):
            rows = others[start : start + step]
            peaks[rows] = density.of_seen(self.belief, points[rows])[1]
        return peaks

    @cached_property
    def _support(self) -> tuple[np.ndarray, float]:
        """An orthonormal basis of the support, and the log density at the mean."""
        from scipy.linalg import qr

        triangle, order = self._triangle, np.argsort(-self.belief.sd())
        factor = triangle.factor()[:, : int(triangle.rank())].astype(np.float64)
        basis = np.empty_like(factor)  # sorted and pivoted, or mixed units would cost digits
        basis[order] = qr(factor[order], mode="economic", pivoting=True)[0]
        return basis, float(density.log_normalizer(triangle))

    def blame(self, block: np.ndarray) -> Blame:
        """The cell of each row whose removal would shorten its distance most."""
        solved = self.solve(block, holes=False, culprit=True)
        found = Blame(distances(solved), solved.rank, solved.culprit, solved.expected)
        # Where a dependent was used, the basis alone does not give the answer.
        others = np.flatnonzero(solved.status.size and (solved.status >= USED).any(axis=1))
        for start in range(0, len(others), step := max(2**18 // block.shape[1] ** 2, 1)):
            rows = others[start : start + step]
            found.column[rows], found.expected[rows] = self._try_each(
                block[rows], solved.status[rows]
            )
        if len(rows := np.flatnonzero(~(solved.distance < tolerances.DROWNING_DISTANCE))):
            found.column[rows], found.expected[rows] = self._furthest(block[rows])
        if len(constant := np.flatnonzero(found.column < 0)):  # at most constants are seen
            seen = ~np.isnan(block[constant])
            rows, column = constant[seen.any(axis=1)], seen.argmax(axis=1)[seen.any(axis=1)]
            found.column[rows], found.expected[rows] = column, self.plan.mean[column]
        return found

    def _furthest(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Blame where a cell is so far out, like a fill value of 1e37, that it drowns the rest."""
        with np.errstate(over="ignore"):
            column = np.nanargmax(abs(block - self.plan.mean) / self.plan.unit, axis=1)
        cells = np.arange(len(block)), column
        block[cells] = np.nan
        solved = self.solve(block)
        block[solved.row, solved.column] = solved.mean
        return column, block[cells]

    def _try_each(self, block: np.ndarray, status: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Drop each cell in turn, after the redundant ones, which would predict their copies."""
        (count, size), dependents = block.shape, self.plan.dependents
        block[:, dependents] = np.where(status == REDUNDANT, np.nan, block[:, dependents])
        trials = np.where(np.eye(size, dtype=bool), np.nan, block[:, None, :]).reshape(-1, size)
        solved = self.solve(trials)
        broken = (solved.status == VIOLATED).sum(axis=1).reshape(count, size)
        broken[np.isnan(block)] = size
        fewest = broken == broken.min(axis=1, keepdims=True)
        column = np.where(fewest, solved.distance.reshape(count, size), np.inf).argmin(axis=1)
        trials[solved.row, solved.column] = solved.mean
        return column, trials[np.arange(count) * size + column, column]


def distances(solved: Solved) -> np.ndarray:
    """Each row's squared distance: infinite off the support, and for an infinite cell."""
    distance = np.fmin(solved.distance, np.inf)
    if solved.status.size:
        distance[np.nonzero(solved.status == VIOLATED)[0]] = np.inf
    return distance  # type: ignore[no-any-return]


def _peak(solved: Solved) -> np.ndarray:
    return np.where(solved.rank > 0, -LOG_2PI / 2 * solved.rank - solved.log_volume, 0)


def _distinct(patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of a mask, and which of them each row is."""
    packed = np.ascontiguousarray(np.packbits(patterns, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return patterns[first], which


def suspects(solved: Solved) -> np.ndarray:
    """The rows that break an exact relation, or that may hold an infinity."""
    return np.flatnonzero(np.isinf(distances(solved)))


@contextmanager
def naming_row(number: int | None) -> Iterator[None]:
    """Adds the number of a row, if it has one, to a refusal of it."""
    try:
        yield
    except CovaryError as refusal:
        raise (refusal if number is None else CovaryError(f"In row {number}: {refusal}")) from None


def fill(columns: Columns, solve: Callable[[int, np.ndarray], Solved]) -> tuple[Sheet, Sheet]:
    """The columns with each hole at its conditional mean, and the conditional sds.

    ``solve(start, block)`` gives those for a block of rows, or refuses it.
    """
    filled = Sheet(columns)
    sd = filled.another(zeros=True)

    def work(start: int, block: np.ndarray) -> None:
        solved = solve(start, block)
        places = filled.places(start, solved.row, solved.column)
        filled.write(start, block, places, solved.mean)
        sd.write(start, block, places, solved.sd)

    columns.map(work)
    return filled, sd
