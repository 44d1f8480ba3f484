"""One Gaussian by maximum likelihood: directly for complete rows, and by EM for rows with holes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from covary.algebra import arrays, backend, density, tolerances
from covary.algebra.conditional import Conditional
from covary.algebra.factorize import factorize
from covary.algebra.triangle import LOG_2PI, Triangle
from covary.data.rows import Block, Rows
from covary.distributions.holes import Solver
from covary.errors import CovaryError, option
from covary.models.estimation import em, moments
from covary.models.estimation.acceleration import Anderson
from covary.models.estimation.coordinates import (
    EPS,
    CholeskyCoordinates,
    GaussianEstimate,
    find_exact_relations,
    is_untested,
)
from covary.models.estimation.moments import Sums
from covary.models.estimation.table_stats import TableStats
from covary.names import listing

MOST_PASSES = 1000


class NoMaximum(CovaryError):
    """The rows do not determine one covariance."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Use {option('shrink', 'auto')}, or fit fewer columns.")


def maximize(
    rows: Rows,
    stats: TableStats,
    shrink: float = 0,
    start: GaussianEstimate | None = None,
    tolerance: float = tolerances.CONVERGED,
) -> GaussianEstimate:
    """The likeliest Gaussian to within ``tolerance`` sds, with its correlations shrunk."""
    if not stats.has_holes:
        return from_moments(stats.sums, shrink, stats.variances)
    origin, passes = stats.sums.mean, MOST_PASSES
    coordinates = CholeskyCoordinates.of(stats.variances, stats.counts)
    point = coordinates.point(np.zeros(len(origin)), np.diag(stats.variances))
    if start is not None:
        coordinates, point = coordinates.around(start._replace(mean=start.mean - origin))
    while passes:
        steps = _Steps(rows, stats, shrink, coordinates)
        last = em.run(steps, rows, point, passes, accelerator := _Accelerator(steps, tolerance))
        if accelerator.converged:
            return steps.finish(last.parameters, last.statistics)
        passes -= last.passes
        coordinates, point = coordinates.around(last.updated)
        if not shrink:
            coordinates, point = find_exact_relations(coordinates, rows, origin).around(point)
        if coordinates.shares().min(initial=1) < tolerances.rank_pivot(EPS, len(origin)) / 4:
            raise _unbounded(rows, coordinates)
    raise NoMaximum(
        f"EM did not converge in {MOST_PASSES} passes: the rows say too little about "
        f"{rows.names[stats.counts.argmin()]!r} or another column with holes."
    )


def from_moments(
    sums: Sums, shrink: float, variances: np.ndarray, triangle: Triangle | None = None
) -> GaussianEstimate:
    """The estimate from complete rows. Their ``triangle`` may be known already."""
    triangle = triangle or triangle_of(sums, shrink, variances)
    misfit = float(triangle.rank())  # the mean squared distance of the rows
    if 0 < shrink < 1:
        misfit = (misfit - shrink * target_distance(triangle, variances)) / (1 - shrink)
    loglik = sums.n * (density.log_normalizer(triangle) - misfit / 2)
    return GaussianEstimate(sums.mean, triangle, float(loglik))


def triangle_of(sums: Sums, shrink: float, variances: np.ndarray) -> Triangle:
    """The covariance of complete rows, shrunk toward these variances."""
    cov = _shrunk(sums.scatter / sums.n, variances, shrink)
    return _without_round_off(factorize(cov, "The covariance"))


def target_distance(triangle: Triangle, variances: np.ndarray) -> float:
    """The mean squared distance of independent cells with these variances."""
    transposed = backend.lapack("trtri")(triangle.lower.T)[0]  # a third of the work of solving
    return float(arrays.squares(transposed) @ triangle.sort(variances))


def _shrunk(cov: np.ndarray, variances: np.ndarray, shrink: float) -> np.ndarray:
    """``cov``, in place, moved this fraction of the way to the diagonal of ``variances``."""
    if shrink:
        cov *= 1 - shrink
        cov[np.diag_indices_from(cov)] += shrink * variances
    return cov


def _without_round_off(triangle: Triangle) -> Triangle:
    """Zero a dead variable's slopes on unrelated ones, or conditioning would learn from them."""
    if triangle.live is None:
        return triangle
    rank, lower = int(triangle.rank()), triangle.lower.copy()
    unit = arrays.norms(lower[:, :rank])
    slopes = Conditional.split(lower, rank).slopes
    small = abs(slopes) * unit[:rank] < tolerances.validity(EPS) * unit[rank:, None]
    rows = np.flatnonzero(small.any(axis=1))
    lower[rank + rows, :rank] = np.where(small, 0, slopes)[rows] @ lower[:rank, :rank]
    return triangle._replace(lower=lower)


@dataclass(frozen=True)
class _Expected:
    """The statistics of the E step."""

    filled: Sums
    spread: np.ndarray  # the summed covariances of the holes
    loglik: float  # without the term for exact relations, which is constant while those are

    def __add__(self, other: "_Expected") -> "_Expected":
        return _Expected(*(mine + getattr(other, field) for field, mine in vars(self).items()))


def _expect(solver: Solver, origin: np.ndarray, has_empty_rows: bool, block: Block) -> _Expected:
    if has_empty_rows:  # they would only slow EM down
        block = block.take(~np.isnan(block.values).all(axis=1))
    rows, unit = block.values - origin, solver.plan.unit
    solved = solver.solve(rows, block.weights, log_volume=True, spread=True)
    rows[solved.row, solved.column] = solved.mean
    if (sums := moments.joint(Block(rows, block.weights), solver.compiled)) is None:
        raise CovaryError("The table changed while it was being fitted. Fit it again.")
    terms = LOG_2PI / 2 * solved.rank + solved.log_volume + solved.distance / 2
    return _Expected(sums, solved.spread * unit * unit[:, None], -block.total(terms))


def _loglik(solver: Solver, origin: np.ndarray, block: Block) -> float:
    distance, peak = solver.score(block.values - origin)
    return block.total(peak - distance / 2)


@dataclass
class _Steps:
    """EM's two steps. The origin is at the columns' means, so shifted data keeps its digits."""

    rows: Rows
    stats: TableStats
    shrink: float
    coordinates: CholeskyCoordinates

    def expect(self, point: GaussianEstimate) -> Callable[[Block], _Expected]:
        self._solver = Solver(point.belief(), self.rows.size, point.triangle)
        return partial(_expect, self._solver, self.stats.sums.mean, self.stats.empty > 0)

    def maximize(self, expected: _Expected) -> GaussianEstimate:
        cov = (expected.filled.scatter + expected.spread) / expected.filled.n
        cov = _shrunk(cov, self.stats.variances, self.shrink)
        return self.coordinates.point(expected.filled.mean, cov)

    def objective(self, point: GaussianEstimate, expected: _Expected) -> float:
        """What each step raises: the mean log-likelihood, mixed with that of the target's rows."""
        if not self.shrink:
            return expected.loglik / self.stats.n
        misfit = target_distance(point.triangle, self.stats.variances)
        prior = -point.triangle.log_determinant() - misfit / 2
        return float((1 - self.shrink) * expected.loglik / self.stats.n + self.shrink * prior)

    def finish(self, point: GaussianEstimate, expected: _Expected) -> GaussianEstimate:
        """The estimate at the point of the last E step."""
        loglik, plan, origin = expected.loglik, self._solver.plan, self.stats.sums.mean
        if len(self.coordinates.free) < self.stats.varying:
            loglik = self.rows.reduce(partial(_loglik, self._solver, origin))
        # The rows' precisions, each over its seen cells, add up to n P - P spread P.
        precision, spread = plan.matrix, expected.spread / plan.unit / plan.unit[:, None]
        lost = np.vecdot(precision @ spread, precision) / arrays.nonzero(precision.diagonal())
        share = (self.stats.n - lost) / np.maximum(self.stats.counts, 1)
        informed = np.where(plan.in_basis, np.clip(share, 0.01, 1), 1)
        return GaussianEstimate(origin + point.mean, point.triangle, loglik, informed)


class _Accelerator:
    """Steers EM by Anderson's method, until it converges or needs new coordinates."""

    def __init__(self, steps: _Steps, tolerance: float) -> None:
        self._steps, self._tolerance, self.converged = steps, tolerance, False
        # A step covers no more of the distance left than the share of rows that bear on it.
        self._anderson = Anderson(min(max(np.min(steps.stats.pairs), 1) / steps.stats.n, 0.5))
        self._fallback: GaussianEstimate | None = None  # the plain step that a proposal replaced
        self._best = -np.inf

    def __call__(self, last: em.LastPass[GaussianEstimate, _Expected]) -> GaussianEstimate | None:
        point, expected, plain, _ = last
        rows, coordinates = self._steps.rows, self._steps.coordinates
        objective = self._steps.objective(point, expected)
        noise = 8 * EPS * (len(rows.names) + 1 / coordinates.shares(point).min(initial=1))
        fallback, self._fallback = self._fallback, None
        if fallback and not objective >= self._best - 8 * noise * (1 + abs(self._best)):
            self._anderson.back_off()
            return fallback
        if not (least := coordinates.shares(plain).min(initial=1)) > EPS:
            raise _unbounded(rows, coordinates.around(point)[0])
        if least < coordinates.shares().min(initial=1) / 30:
            return None
        here, there = coordinates.flatten(point), coordinates.flatten(plain)
        proposal, error = self._anderson.propose(here, there)
        reached = error < self._tolerance / 10
        if reached or abs(there - here).max() < noise:  # round-off allows no closer approach
            if not reached and is_untested(coordinates, rows, self._steps.stats.sums.mean):
                raise _unbounded(rows, coordinates)
            self.converged = True
            return None
        self._best, self._fallback = objective, None if proposal is None else plain
        return plain if proposal is None else coordinates.unflatten(plain, proposal)


def _unbounded(rows: Rows, coordinates: CholeskyCoordinates) -> NoMaximum:
    related = np.sort(coordinates.related(len(coordinates.free) - 1))
    return NoMaximum(
        f"The likelihood has no maximum: so few rows have all of "
        f"{listing(rows.names[i] for i in related)} that an exact relation between them fits by "
        "chance."
    )
