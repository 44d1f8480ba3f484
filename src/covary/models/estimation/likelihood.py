"""One Gaussian by maximum likelihood: directly for complete rows, and by EM for rows with holes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from covary import kernels
from covary.algebra import arrays, density, tolerances
from covary.algebra.conditional import Conditional
from covary.algebra.factorize import factorize
from covary.algebra.triangle import LOG_2PI, Triangle
from covary.data.rows import Block, Rows
from covary.distributions.components import Components
from covary.distributions.holes import Solver
from covary.errors import CovaryError, option
from covary.models.estimation import em, moments, monotone
from covary.models.estimation.acceleration import Anderson
from covary.models.estimation.coordinates import CholeskyCoordinates, GaussianEstimate
from covary.models.estimation.moments import Sums
from covary.models.estimation.prior import Prior
from covary.models.estimation.relations import EPS, complete_rows, find_relation
from covary.models.estimation.table_stats import TableStats
from covary.names import listing

MOST_PASSES = 1000
_STEPS_AHEAD = 3  # on a sample, for each pass over a long table
_REGULAR = 1e-4  # the least share of a variance that the other columns may leave, for any shortcut


class NoMaximum(CovaryError):
    """The rows do not determine one covariance."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Use {option('shrink', 'auto')}, or fit fewer columns.")


class Effort(NamedTuple):
    """EM stops within ``tolerance`` sds of the maximum, or after so many ``passes``."""

    passes: int
    tolerance: float = tolerances.CONVERGED
    must_converge: bool = True
    by_components: bool = False  # whether a small table may use the kernel of the mixtures


def estimate(
    rows: Rows,
    stats: TableStats,
    prior: Prior,
    start: GaussianEstimate | None = None,
    effort: Effort | None = None,
) -> GaussianEstimate:
    """The likeliest Gaussian under the prior."""
    if not stats.has_holes:
        return from_moments(stats.sums, prior)
    effort = effort or Effort(MOST_PASSES)
    origin, passes = stats.sums.mean, effort.passes
    coordinates = CholeskyCoordinates.of(stats.variances, stats.counts, prior.relations)
    point = coordinates.point(np.zeros(len(origin)), np.diag(stats.variances))
    if start is None and not prior.shrink:
        start = monotone.maximize(rows, stats)
    if start is not None:
        coordinates, point = coordinates.around(start._replace(mean=start.mean - origin))
    sample = _sample_ahead(rows, stats)
    while passes:
        steps = _Steps(rows, stats, prior, coordinates)
        if len(coordinates.free) == len(origin) and coordinates.shares().min() > _REGULAR:
            steps = replace(steps, by_components=effort.by_components, sample=sample)
        last = em.run(
            steps, rows, point, passes, accelerator := _Accelerator(steps, effort.tolerance)
        )
        if accelerator.converged or (last.passes == passes and not effort.must_converge):
            return steps.finish(*accelerator.accepted)
        passes -= last.passes
        coordinates, point = coordinates.around(last.updated)
        if not prior.shrink:
            coordinates, point = _tie_relations(coordinates, rows, stats).around(point)
        if coordinates.shares().min(initial=1) < tolerances.rank_pivot(EPS, len(origin)) / 4:
            raise _unbounded(rows, coordinates)
    raise NoMaximum(
        f"EM did not converge in {effort.passes} passes: the rows say too little about "
        f"{rows.names[stats.counts.argmin()]!r} or another column with holes."
    )


def _sample_ahead(rows: Rows, stats: TableStats) -> Block | None:
    """A few of the rows, if they are enough to show how EM will move."""
    count, size = min(rows.count // 40, 20_000), len(rows.names)
    is_enough = count * stats.fewest_shared / stats.n >= max(25 * size, 1000)
    return rows.sample(count) if is_enough and count * size <= 2**21 else None


def from_moments(sums: Sums, prior: Prior, triangle: Triangle | None = None) -> GaussianEstimate:
    """The estimate from complete rows. Their ``triangle`` may be known already."""
    triangle, shrink = triangle or triangle_of(sums, prior), prior.shrink
    misfit = float(triangle.rank())  # the mean squared distance of the rows
    if 0 < shrink < 1:
        misfit = (misfit - shrink * prior.distance(triangle)) / (1 - shrink)
    loglik = sums.n * (density.log_normalizer(triangle) - misfit / 2)
    return GaussianEstimate(sums.mean, triangle, float(loglik))


def triangle_of(sums: Sums, prior: Prior) -> Triangle:
    """The covariance of complete rows, shrunk toward the prior."""
    cov = prior.blend(sums.scatter / sums.n)
    if prior.relations:
        coordinates = CholeskyCoordinates.of(cov.diagonal(), np.ones(len(cov)), prior.relations)
        return coordinates.point(np.zeros(len(cov)), cov).triangle
    return without_round_off(factorize(cov, "The covariance"))


def without_round_off(triangle: Triangle) -> Triangle:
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


def _expect(
    solver: Solver, compiled: bool, origin: np.ndarray, has_empty_rows: bool, block: Block
) -> _Expected:
    if has_empty_rows:  # they would only slow EM down
        block = block.take(~np.isnan(block.values).all(axis=1))
    rows, unit = block.values - origin, solver.plan.unit
    solved = solver.solve(rows, block.weights, log_volume=True, spread=True)
    rows[solved.row, solved.column] = solved.mean
    if (sums := moments.joint(Block(rows, block.weights), compiled)) is None:
        raise CovaryError("The table changed while it was being fitted. Fit it again.")
    terms = LOG_2PI / 2 * solved.rank + solved.log_volume + solved.distance / 2
    return _Expected(sums, solved.spread * unit * unit[:, None], -block.total(terms))


def _expect_by_components(
    point: GaussianEstimate, origin: np.ndarray, unit: np.ndarray, block: Block
) -> _Expected:
    """As a mixture of one, whose sums have the holes' covariances in them already."""
    rows, root = (block.values - origin) / unit, point.triangle.factor() / unit[:, None]
    seen = rows == rows
    weights = seen.any(axis=1) * block.row_weights
    mean, cov = point.mean / unit, root @ root.T
    one = Components(np.zeros(1), mean[None], cov[None], np.arange(2), compiled=True)
    (products,), _, densities = one.expect(rows, weights[:, None])
    n, total = products[-1, -1], products[-1, :-1] * unit
    scatter = products[:-1, :-1] * unit * unit[:, None] - total * total[:, None] / n
    densities = densities[:, 0] - seen @ np.log(unit)
    return _Expected(Sums(n, 0 * mean, total / n, scatter, mean), 0 * cov, weights @ densities)


def _loglik(solver: Solver, origin: np.ndarray, block: Block) -> float:
    distance, peak = solver.score(block.values - origin)
    return block.total(peak - distance / 2)


def _link_unseen_pairs(cov: np.ndarray, unseen: np.ndarray, free: np.ndarray) -> None:
    """Move toward independence, given the others, of two columns that no row has together.

    The likelihood says nothing of their covariance. This is one sweep of covariance selection
    (Dempster, 1972), in place.
    """
    for column in free[unseen[free].any(axis=1)]:
        known = free[~unseen[column, free] & (free != column)]
        order = np.r_[known, column, others := free[unseen[column, free]]]
        cross = Conditional.from_matrix(cov[np.ix_(order, order)], len(known)).cross
        cov[column, others] = cov[others, column] = cross[1:] @ cross[0]


@dataclass(frozen=True)
class _Steps:
    """EM's two steps. The origin is at the columns' means, so shifted data keeps its digits."""

    rows: Rows
    stats: TableStats
    prior: Prior
    coordinates: CholeskyCoordinates
    by_components: bool = False
    sample: Block | None = None

    def expect(self, point: GaussianEstimate) -> Callable[[Block], _Expected]:
        if self.by_components:
            return partial(
                _expect_by_components, point, self.stats.sums.mean, self.coordinates.unit
            )
        solver, compiled = self._solver(point), self.rows.size >= kernels.LARGE
        return partial(_expect, solver, compiled, self.stats.sums.mean, self.stats.empty > 0)

    def maximize(self, expected: _Expected) -> GaussianEstimate:
        cov = (expected.filled.scatter + expected.spread) / expected.filled.n
        if not self.prior.shrink:
            _link_unseen_pairs(cov, np.equal(self.stats.pairs, 0), self.coordinates.free)
        return self.coordinates.point(expected.filled.mean, self.prior.blend(cov))

    def objective(self, point: GaussianEstimate, expected: _Expected) -> float:
        """What each step raises: the mean log-likelihood, mixed with that of the prior's rows."""
        if not (shrink := self.prior.shrink):
            return expected.loglik / self.stats.n
        imagined = -point.triangle.log_determinant() - self.prior.distance(point.triangle) / 2
        return float((1 - shrink) * expected.loglik / self.stats.n + shrink * imagined)

    def finish(self, point: GaussianEstimate, expected: _Expected) -> GaussianEstimate:
        """The estimate at this point, where the E step gave these statistics."""
        if self.by_components:  # which does not tell the holes' covariances apart
            expected = self.rows.reduce(replace(self, by_components=False).expect(point))
        solver = self._solver(point)
        loglik, plan, origin = expected.loglik, solver.plan, self.stats.sums.mean
        if len(self.coordinates.free) < self.stats.varying:
            loglik = self.rows.reduce(partial(_loglik, solver, origin))
        # The rows' precisions, each over its seen cells, add up to n P - P spread P.
        precision, spread = plan.matrix, expected.spread / plan.unit / plan.unit[:, None]
        lost = np.vecdot(precision @ spread, precision) / arrays.nonzero(precision.diagonal())
        share = (self.stats.n - lost) / np.maximum(self.stats.counts, 1)
        observed = np.where(plan.in_basis, np.clip(share, 0.01, 1), 1)
        return GaussianEstimate(origin + point.mean, point.triangle, loglik, observed)

    def _solver(self, point: GaussianEstimate) -> Solver:
        return Solver(point.belief(), self.rows.size, point.triangle)


class _Accelerator:
    """Steers EM by Anderson's method, until it converges or needs new coordinates."""

    accepted: tuple[GaussianEstimate, _Expected]  # the latest pass that was not a step backward

    def __init__(self, steps: _Steps, tolerance: float) -> None:
        self._steps, self._tolerance, self.converged = steps, tolerance, False
        # A step covers no more of the distance left than the share of rows that bear on it.
        self._anderson = Anderson(min(steps.stats.fewest_shared / steps.stats.n, 0.5))
        self._fallback: GaussianEstimate | None = None  # the plain step that a proposal replaced
        self._best = -np.inf

    def __call__(self, last: em.LastPass[GaussianEstimate, _Expected]) -> GaussianEstimate | None:
        point, expected, plain, _ = last
        rows, coordinates = self._steps.rows, self._steps.coordinates
        objective = self._steps.objective(point, expected)
        noise = coordinates.round_off(point)
        fallback, self._fallback = self._fallback, None
        if fallback and not objective >= self._best - 8 * noise * (1 + abs(self._best)):
            self._anderson.back_off()
            return fallback
        self.accepted = point, expected
        if not (least := coordinates.shares(plain).min(initial=1)) > EPS:
            raise _unbounded(rows, coordinates.around(point)[0])
        if least < coordinates.shares().min(initial=1) / 30:
            return None
        here, there = coordinates.flatten(point), coordinates.flatten(plain)
        ahead = self._look_ahead(plain, here, there)
        proposal, error = self._anderson.propose(here, ahead)
        proposal = ahead if proposal is None and ahead is not there else proposal
        reached = error < self._tolerance / 10
        if reached or abs(there - here).max() < noise:  # round-off allows no closer approach
            if not reached and _is_untested(coordinates, rows, self._steps.stats):
                raise _unbounded(rows, coordinates)
            self.converged = True
            return None
        self._best, self._fallback = objective, None if proposal is None else plain
        return plain if proposal is None else coordinates.unflatten(plain, proposal)

    def _look_ahead(
        self, plain: GaussianEstimate, here: np.ndarray, there: np.ndarray
    ) -> np.ndarray:
        """Where some more steps would lead, going by the sample's.

        Each is corrected by how far the sample's last step was from the table's (Chen, Zhu, Teh and
        Zhang, 2018). So the fixed point is still the table's, and it takes half as many passes.
        """
        steps, coordinates = self._steps, self._steps.coordinates
        if (sample := steps.sample) is None:
            return there

        def step(start: np.ndarray) -> np.ndarray:
            expected = steps.expect(coordinates.unflatten(plain, start))(sample)
            return coordinates.flatten(steps.maximize(expected))

        correction = there - step(here)
        for _ in range(_STEPS_AHEAD):
            there = step(there) + correction
        return there


def _tie_relations(
    coordinates: CholeskyCoordinates, rows: Rows, stats: TableStats
) -> CholeskyCoordinates:
    """Tie each nearly determined column, if it follows in every row that can test that.

    EM would only creep toward such a relation, and round-off would stop it short.
    """
    result, loose = coordinates, list[int]()
    for place in np.flatnonzero(coordinates.shares() < tolerances.comfortable_pivot(EPS)).tolist():
        related = coordinates.related(place)
        for columns in [related, np.r_[loose, related]][: 1 + bool(loose)]:
            if relation := find_relation(rows, stats, columns):
                result = result.tie(relation)
                break
        else:
            loose.append(related[-1])
    return result


def _is_untested(coordinates: CholeskyCoordinates, rows: Rows, stats: TableStats) -> bool:
    """Whether the last column nearly obeys a relation that too few rows could refute."""
    if coordinates.shares().min(initial=1) >= tolerances.comfortable_pivot(EPS):
        return False
    columns = coordinates.related(len(coordinates.free) - 1)
    return complete_rows(rows, stats, columns).rows <= len(columns)


def _unbounded(rows: Rows, coordinates: CholeskyCoordinates) -> NoMaximum:
    related = np.sort(coordinates.related(len(coordinates.free) - 1))
    return NoMaximum(
        f"The likelihood has no maximum: so few rows have all of "
        f"{listing(rows.names[i] for i in related)} that an exact relation between them fits by "
        "chance."
    )
