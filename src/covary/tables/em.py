"""Maximum likelihood: directly for complete rows, and by accelerated EM for rows with holes."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, backend, density, tolerances
from covary.algebra.belief import Belief
from covary.algebra.factorize import factorize
from covary.algebra.holes import REDUNDANT, VIOLATED
from covary.algebra.triangle import LOG_2PI, Triangle
from covary.distributions.holes import Solver
from covary.distributions.names import listing
from covary.errors import CovaryError
from covary.tables import moments
from covary.tables.acceleration import Anderson
from covary.tables.census import Census
from covary.tables.moments import Sums
from covary.tables.source import Block, Source

EPS = arrays.DOUBLE
MOST_PASSES = 1000


class Estimate(NamedTuple):
    """A fitted mean and covariance, with divisor ``n``, and the log-likelihood there."""

    mean: np.ndarray
    triangle: Triangle
    loglik: float
    passes: int = 0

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
    tolerance: float = 1e-8,
) -> Estimate:
    """The likeliest Gaussian, to within ``tolerance`` sds, with correlations shrunk by ``shrink``."""
    if not census.has_holes:
        return from_moments(census.sums, shrink)
    problem = _Problem(source, census, shrink)
    if start is None:
        point = problem.point(np.zeros(len(source.names)), np.diag(census.variances))
    else:
        point = _Point(start.mean - problem.origin, start.triangle)
    point, tally = problem.climb(point, tolerance)
    if not shrink:
        point, tally = problem.settle_rank(point, tally, tolerance)
    if tally.redundant.any():  # only then does the density depend on the tilt of the support
        loglik = source.reduce(partial(_loglik, problem.solver(point), problem.origin))
    else:
        loglik = tally.loglik
    return Estimate(problem.origin + point.mean, point.triangle, loglik, problem.passes)


def from_moments(sums: Sums, shrink: float) -> Estimate:
    """The estimate from complete rows."""
    cov = sums.scatter / sums.n
    variances = np.maximum(cov.diagonal(), 0)
    triangle = _triangle(_shrunk(cov, variances, shrink), tolerances.validity(EPS))
    misfit = float(triangle.rank())
    if shrink:
        whitener = triangle.only_live(triangle.inverse().T, columns=True)
        misfit = np.sum((cov @ whitener) * whitener)
    return Estimate(
        sums.mean, triangle, float(sums.n * (density.log_normalizer(triangle) - misfit / 2))
    )


def _shrunk(cov: np.ndarray, variances: np.ndarray, shrink: float) -> np.ndarray:
    return (1 - shrink) * cov + np.diag(shrink * variances) if shrink else cov


def _triangle(cov: np.ndarray, negligible: float, floor: float = 0) -> Triangle:
    """The triangle of a covariance, in which a variable with less than ``floor`` left is dead.

    A dead variable's slopes on variables that it has nothing to do with are round-off, from which
    conditioning would claim to learn. Those that are ``negligible`` become exactly zero.
    """
    triangle = factorize(cov, "The covariance")
    if triangle.live is None:
        return triangle
    unit = triangle.sort(arrays.nonzero(np.sqrt(cov.diagonal())))
    live = triangle.live & (triangle.lower.diagonal() ** 2 > floor * unit**2)
    rank, lower = np.count_nonzero(live), np.where(live, triangle.lower, np.eye(len(cov)))
    slopes = backend.solve_lower(lower[:rank, :rank], np.eye(rank))
    slopes = lower[rank:, :rank] @ slopes
    small = abs(slopes) * unit[:rank] < negligible * unit[rank:, None]
    rows = rank + np.flatnonzero(small.any(axis=1))
    lower[rows, :rank] = np.where(small, 0, slopes)[rows - rank] @ lower[:rank, :rank]
    return Triangle(lower, triangle.order, live)


class _Point(NamedTuple):
    mean: np.ndarray  # from the origin
    triangle: Triangle


@dataclass(frozen=True)
class _Tally:
    """What one pass expects of the rows."""

    filled: Sums
    spread: np.ndarray  # the summed covariances of the holes
    loglik: float
    redundant: np.ndarray  # for each dependent, the rows that could have refuted it and did not
    violated: int

    def __add__(self, other: "_Tally") -> "_Tally":
        return _Tally(*(mine + getattr(other, field) for field, mine in vars(self).items()))


def _expect(solver: Solver, origin: np.ndarray, block: Block) -> _Tally:
    rows = block.values - origin
    solved = solver.solve(rows, block.weights, log_volume=True, spread=True)
    rows[solved.row, solved.column] = solved.mean
    terms = LOG_2PI / 2 * solved.rank + solved.log_volume + solved.distance / 2
    filled, unit = Block(rows, block.weights), solver.plan.unit
    if len(empty := np.flatnonzero(solved.rank == 0)):  # they would only slow the climb
        empty = empty[np.isnan(block.values[empty]).all(axis=1)]
        if len(empty):
            return _expect(solver, origin, block.take(np.delete(np.arange(len(rows)), empty)))
    sums = moments.joint(filled, solver.compiled)
    if sums is None:
        raise CovaryError("The table changed while it was being fitted. Fit it again.")
    return _Tally(
        sums,
        solved.spread * unit * unit[:, None],
        -block.total(terms),
        np.count_nonzero(solved.status == REDUNDANT, axis=0),
        int(np.count_nonzero(solved.status == VIOLATED)),
    )


def _loglik(solver: Solver, origin: np.ndarray, block: Block) -> float:
    rows = block.values - origin
    solved = solver.solve(rows, log_volume=True)
    return block.total(solver.log_normalizer(rows, solved) - solved.distance / 2)


class _Problem:
    """EM about an origin at the columns' means, so that shifted data keeps its digits."""

    def __init__(self, source: Source, census: Census, shrink: float) -> None:
        self.source, self.census, self.shrink, self.passes = source, census, shrink, 0
        self.origin, self.unit = census.sums.mean, arrays.nonzero(np.sqrt(census.variances))

    def point(self, mean: np.ndarray, cov: np.ndarray, floor: float = 0) -> _Point:
        return _Point(mean, _triangle(cov, tolerances.support(EPS) / 10, floor))

    def solver(self, point: _Point) -> Solver:
        return Solver(Belief(point.mean, point.triangle.factor()), self.source.size, point.triangle)

    def expect(self, point: _Point) -> _Tally:
        if self.passes == MOST_PASSES:
            raise NoMaximum(
                f"EM did not converge in {MOST_PASSES} passes: the rows say too little about "
                f"{self.source.names[self.census.counts.argmin()]!r} or another column with holes."
            )
        self.passes += 1
        return self.source.reduce(partial(_expect, self.solver(point), self.origin))

    def step(self, tally: _Tally) -> _Point:
        """The plain EM step."""
        cov = (tally.filled.scatter + tally.spread) / tally.filled.n
        cov = _shrunk((cov + cov.T) / 2, self.census.variances, self.shrink)
        return self.point(tally.filled.mean, cov)

    def height(self, point: _Point, tally: _Tally) -> float:
        """What each step raises: the log-likelihood of a row, mixed with that of the prior's."""
        if not self.shrink:
            return tally.loglik / self.census.n
        triangle = point.triangle
        misfit = np.sum(triangle.solve_columns(np.diag(np.sqrt(self.census.variances))) ** 2)
        prior = -triangle.log_determinant() - misfit / 2
        return float((1 - self.shrink) * tally.loglik / self.census.n + self.shrink * prior)

    def flatten(self, point: _Point) -> np.ndarray:
        factor = point.triangle.factor() / self.unit[:, None]
        return np.concatenate([point.mean / self.unit, (factor @ factor.T)[self.upper]])

    @property
    def upper(self) -> np.ndarray:
        return backend.upper_mask(len(self.unit))

    def near(self, anchor: _Point, vector: np.ndarray) -> _Point:
        """The point of this vector, if need be pulled back to keep the support of ``anchor``."""
        size, triangle = len(self.unit), anchor.triangle
        change, cov = vector - self.flatten(anchor), np.zeros((size, size))
        cov[self.upper] = cov.T[self.upper] = change[size:]
        cov *= self.unit * self.unit[:, None]
        whitener, factor = triangle.only_live(triangle.inverse().T, columns=True), triangle.factor()
        relative = whitener.T @ cov @ whitener
        if np.linalg.norm(relative) > 0.9:
            values, vectors = np.linalg.eigh(relative)
            relative = (vectors * np.clip(values, -0.95, 20)) @ vectors.T
        cov = factor @ (np.eye(size) + relative) @ factor.T
        mean = anchor.mean + factor @ ((change[:size] * self.unit) @ whitener)
        return self.point(mean, (cov + cov.T) / 2)

    def weakest(self, point: _Point) -> float:
        """The least share of its variance that a live variable keeps, given those before it."""
        triangle = point.triangle
        pivots = (triangle.lower.diagonal() / triangle.sort(self.unit)) ** 2
        return float(pivots.min(initial=1, where=True if triangle.live is None else triangle.live))

    def climb(self, point: _Point, tolerance: float) -> tuple[_Point, _Tally]:
        """Step until the distance that is left, and not merely the step, is within tolerance."""
        # A step covers no more of that distance than the share of rows that bear on it.
        share = max(np.min(self.census.pairs), 1) / self.census.n
        anderson, errors = Anderson(min(share, 0.5)), deque([np.inf], maxlen=6)
        fallback, best, rank = None, -np.inf, point.triangle.rank()
        while True:
            tally, weakest = self.expect(point), self.weakest(point)
            height, noise = self.height(point, tally), 1e3 * EPS * (len(self.unit) + 1 / weakest)
            if point.triangle.rank() != rank:
                rank = point.triangle.rank()
                anderson.forget()
            elif fallback is not None and height < best - noise * max(abs(best), 1):
                anderson.back_off()
                point, fallback = fallback, None
                continue
            best, fallback = height, self.step(tally)
            proposal, error = anderson.propose(self.flatten(point), self.flatten(fallback))
            # A variance on its way to zero must get there, and a small one must be right too.
            goal = min(tolerance, weakest) / 10
            stalled = len(errors) == errors.maxlen and error > 0.9 * min(errors[0], errors[1])
            if error < goal or (stalled and error < tolerance):
                return point, tally
            errors.append(error)
            point, fallback = (
                (fallback, None) if proposal is None else (self.near(fallback, proposal), fallback)
            )

    def settle_rank(self, point: _Point, tally: _Tally, tolerance: float) -> tuple[_Point, _Tally]:
        """Make a relation exact if every row obeys it, and refuse one that too few rows test."""
        if self.weakest(point) < tolerance:
            factor = point.triangle.factor()
            exact = self.point(point.mean, factor @ factor.T, tolerance)
            if not (trial := self.expect(exact)).violated:
                point, tally = exact, trial
        plan = self.solver(point).plan
        for dependent, tested in zip(plan.dependents, tally.redundant, strict=True):
            related = [dependent, *np.flatnonzero(abs(plan.matrix[dependent]) > tolerance)]
            if len(related) == 1 or (self.weakest(point) > tolerance and not tested):
                continue
            if self.source.reduce(partial(_witnesses, related)) <= len(related):
                raise NoMaximum(_unbounded([self.source.names[i] for i in sorted(related)]))
        return point, tally


def _witnesses(columns: list[int], block: Block) -> int:
    return int(np.count_nonzero(~np.isnan(block.values[:, columns]).any(axis=1)))


def _unbounded(names: list[Hashable]) -> str:
    return (
        f"The likelihood has no maximum: so few rows have all of {listing(names)} that an exact "
        "relation between them fits by chance."
    )
