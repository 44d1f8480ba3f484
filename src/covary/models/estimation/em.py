"""Maximum likelihood: directly for complete rows, and by accelerated EM for rows with holes."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, backend, density, tolerances
from covary.algebra.belief import Belief
from covary.algebra.factorize import factorize
from covary.algebra.triangle import LOG_2PI, Triangle
from covary.data.source import Block, Source
from covary.distributions.holes import Solver
from covary.errors import CovaryError
from covary.models.estimation import moments
from covary.models.estimation.acceleration import Anderson
from covary.models.estimation.census import Census
from covary.models.estimation.chart import EPS, Chart, Point, is_untested, tighten
from covary.models.estimation.moments import Sums
from covary.names import listing

MOST_PASSES = 1000


class Estimate(NamedTuple):
    """A fitted mean and covariance, with divisor ``n``, and the log-likelihood there."""

    mean: np.ndarray
    triangle: Triangle
    loglik: float
    passes: int = 0
    # Of the rows that have a column, the share that holes elsewhere leave to its regression.
    informed: np.ndarray | float = 1

    def belief(self) -> Belief:
        return Belief(self.mean, self.triangle.factor())


class NoMaximum(CovaryError):
    """The rows do not settle on one covariance."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f'{cause} Use shrink="auto" or a larger shrink= (--shrink), or fit fewer columns.'
        )


def maximize(
    source: Source,
    census: Census,
    shrink: float = 0,
    start: Estimate | None = None,
    tolerance: float = tolerances.CONVERGED,
) -> Estimate:
    """The likeliest Gaussian to within ``tolerance`` sds, with its correlations shrunk."""
    if not census.has_holes:
        return from_moments(census.sums, shrink, census.variances)
    climb = _Climb(source, census, shrink)
    chart = Chart.of(census.variances, census.counts)
    point = chart.point(np.zeros(len(source.names)), np.diag(census.variances))
    if start is not None:
        chart, point = chart.around(Point(start.mean - climb.origin, start.triangle))
    while isinstance(end := climb.run(chart, point, tolerance), Point):
        chart, point = climb.rechart(chart, end)
    return end


def from_moments(
    sums: Sums, shrink: float, variances: np.ndarray, triangle: Triangle | None = None
) -> Estimate:
    """The estimate from complete rows. Their ``triangle`` may be known already."""
    triangle = triangle or triangle_of(sums, shrink, variances)
    misfit = float(triangle.rank())  # the mean squared distance of the rows
    if 0 < shrink < 1:
        misfit = (misfit - shrink * target_distance(triangle, variances)) / (1 - shrink)
    loglik = sums.n * (density.log_normalizer(triangle) - misfit / 2)
    return Estimate(sums.mean, triangle, float(loglik))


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
    slopes = lower[rank:, :rank] @ backend.solve_lower(lower[:rank, :rank], np.eye(rank))
    small = abs(slopes) * unit[:rank] < tolerances.validity(EPS) * unit[rank:, None]
    rows = np.flatnonzero(small.any(axis=1))
    lower[rank + rows, :rank] = np.where(small, 0, slopes)[rows] @ lower[:rank, :rank]
    return triangle._replace(lower=lower)


@dataclass(frozen=True)
class _Tally:
    """What one pass expects of the rows."""

    filled: Sums
    spread: np.ndarray  # the summed covariances of the holes
    loglik: float  # without the tilt of a singular support, which is the same throughout a chart

    def __add__(self, other: "_Tally") -> "_Tally":
        return _Tally(*(mine + getattr(other, field) for field, mine in vars(self).items()))


def _expect(solver: Solver, origin: np.ndarray, has_empty_rows: bool, block: Block) -> _Tally:
    if has_empty_rows:  # they would only slow the climb
        block = block.take(~np.isnan(block.values).all(axis=1))
    rows, unit = block.values - origin, solver.plan.unit
    solved = solver.solve(rows, block.weights, log_volume=True, spread=True)
    rows[solved.row, solved.column] = solved.mean
    if (sums := moments.joint(Block(rows, block.weights), solver.compiled)) is None:
        raise CovaryError("The table changed while it was being fitted. Fit it again.")
    terms = LOG_2PI / 2 * solved.rank + solved.log_volume + solved.distance / 2
    return _Tally(sums, solved.spread * unit * unit[:, None], -block.total(terms))


def _loglik(solver: Solver, origin: np.ndarray, block: Block) -> float:
    rows = block.values - origin
    solved = solver.solve(rows, holes=False, log_volume=True)
    return block.total(solver.log_normalizer(rows, solved) - solved.distance / 2)


class _Climb:
    """EM about an origin at the columns' means, so that shifted data keeps its digits."""

    def __init__(self, source: Source, census: Census, shrink: float) -> None:
        self.source, self.census, self.shrink = source, census, shrink
        self.origin, self.passes = census.sums.mean, 0

    def run(self, chart: Chart, point: Point, tolerance: float) -> Estimate | Point:
        """Climb to the top, or to a point that this chart no longer suits."""
        # A step covers no more of the distance left than the share of rows that bear on it.
        anderson = Anderson(min(max(np.min(self.census.pairs), 1) / self.census.n, 0.5))
        plain, best, suited = None, -np.inf, chart.shares().min(initial=1)
        while True:
            solver = Solver(
                Belief(point.mean, point.triangle.factor()), self.source.size, point.triangle
            )
            tally, weakest = self._pass(solver), chart.shares(point).min(initial=1)
            height, noise = self._height(point, tally), 8 * EPS * (len(self.origin) + 1 / weakest)
            if plain is not None and not height >= best - 8 * noise * (1 + abs(best)):
                anderson.back_off()
                point, plain = plain, None
                continue
            cov = (tally.filled.scatter + tally.spread) / tally.filled.n
            plain = chart.point(tally.filled.mean, _shrunk(cov, self.census.variances, self.shrink))
            if not chart.shares(plain).min(initial=1) > EPS:
                raise self._unbounded(chart.around(point)[0])
            if chart.shares(plain).min(initial=1) < suited / 30:
                return plain
            here, there = chart.coordinates(point), chart.coordinates(plain)
            proposal, error = anderson.propose(here, there)
            if error < tolerance / 10:
                return self._estimate(chart, point, solver, tally)
            if abs(there - here).max() < noise:  # round-off allows no closer approach
                if is_untested(chart, self.source, self.origin):
                    raise self._unbounded(chart)
                return self._estimate(chart, point, solver, tally)
            best, point = height, plain if proposal is None else chart.near(plain, proposal)
            plain = None if proposal is None else plain

    def rechart(self, chart: Chart, point: Point) -> tuple[Chart, Point]:
        chart, point = chart.around(point)
        if not self.shrink:
            chart, point = tighten(chart, self.source, self.origin).around(point)
        if chart.shares().min(initial=1) < tolerances.rank_pivot(EPS, len(self.origin)) / 4:
            raise self._unbounded(chart)
        return chart, point

    def _pass(self, solver: Solver) -> _Tally:
        if self.passes == MOST_PASSES:
            raise NoMaximum(
                f"EM did not converge in {MOST_PASSES} passes: the rows say too little about "
                f"{self.source.names[self.census.counts.argmin()]!r} or another column with holes."
            )
        self.passes += 1
        return self.source.reduce(partial(_expect, solver, self.origin, self.census.empty > 0))

    def _height(self, point: Point, tally: _Tally) -> float:
        """What each step raises: the log-likelihood of a row, mixed with that of the target's."""
        if not self.shrink:
            return tally.loglik / self.census.n
        misfit = target_distance(point.triangle, self.census.variances)
        prior = -point.triangle.log_determinant() - misfit / 2
        return float((1 - self.shrink) * tally.loglik / self.census.n + self.shrink * prior)

    def _estimate(self, chart: Chart, point: Point, solver: Solver, tally: _Tally) -> Estimate:
        loglik, plan = tally.loglik, solver.plan
        if len(chart.free) < np.count_nonzero(chart.unit):
            loglik = self.source.reduce(partial(_loglik, solver, self.origin))
        # The rows' precisions, each over its seen cells, add up to n P - P spread P.
        precision, spread = plan.matrix, tally.spread / plan.unit / plan.unit[:, None]
        lost = np.vecdot(precision @ spread, precision) / arrays.nonzero(precision.diagonal())
        share = (self.census.n - lost) / np.maximum(self.census.counts, 1)
        informed = np.where(plan.in_basis, np.clip(share, 0.01, 1), 1)
        return Estimate(self.origin + point.mean, point.triangle, loglik, self.passes, informed)

    def _unbounded(self, chart: Chart) -> NoMaximum:
        names = listing(self.source.names[i] for i in np.sort(chart.related(len(chart.free) - 1)))
        return NoMaximum(
            f"The likelihood has no maximum: so few rows have all of {names} that an exact "
            "relation between them fits by chance."
        )
