"""The reweighting step: from the MCD subset of a sample to all the rows that agree with it."""

from typing import NamedTuple

import numpy as np

from covary.algebra import density
from covary.algebra.belief import Belief
from covary.data.rows import Block
from covary.distributions.holes import Solver
from covary.errors import CovaryError
from covary.models.estimation import likelihood, moments
from covary.models.estimation.coordinates import GaussianEstimate
from covary.models.estimation.prior import Prior
from covary.models.gaussian.posterior import FitPosterior
from covary.models.gaussian.significance import DistanceLaw
from covary.models.robust.mcd import best_subset

_MOST_STEPS = 30
NEAR, _NEAR_IN_A_COLUMN = 9, 4  # standard deviations


class Inliers(NamedTuple):
    """An ellipsoid that holds all but a share ``trim`` of the well-behaved rows."""

    solver: Solver
    limits: np.ndarray  # of the squared distance, for each number of seen cells
    trim: float
    inflation: float  # the true covariance over that of the rows inside
    share: float  # of the rows, in the subset that it grew from
    subset: int
    log_determinant: float  # of that subset's covariance, with divisor subset - 1

    def holds(self, rows: np.ndarray) -> np.ndarray:
        distance, cells = self.solver.distance(rows)
        return distance <= self.limits.take(cells)

    def typical_offsets(self, rows: np.ndarray) -> np.ndarray:
        """How many sds these rows' median is from the mean, in each column."""
        offsets = np.nan_to_num(rows - self.solver.plan.mean) / self.solver.plan.unit
        return abs(np.median(offsets, axis=0))

    def about(self) -> dict[str, float]:
        """What the model keeps."""
        return {field: float(getattr(self, field)) for field in self._fields[2:]}


def inflation(kept: float, size: float) -> float:
    """The covariance of a Gaussian over that of its most central share ``kept``.

    >>> round(inflation(0.975, 3), 4)
    1.0785
    """
    from scipy.special import chdtr, chdtri

    return float(kept / chdtr(size + 2, float(chdtri(size, 1 - kept)))) if size else 1.0


def find_inliers(rows: np.ndarray, numbers: int) -> Inliers:
    """``rows`` may have holes, and are a sample of a table with so many ``numbers``."""
    rows = rows[~np.isnan(rows).all(axis=1)]
    # Sorted, so that their order does not matter. The last column often decides alone.
    order = np.argsort(rows[:, -1])
    is_decided = (np.diff(rows[order, -1]) > 0).all()
    sample = _Sample(rows[order if is_decided else np.lexsort(rows.T)], numbers)
    if sample.has_holes:  # the first search sees holes that are filled without any correlation
        sample.search(0.5)
    inliers = sample.search(0.5)
    aside = sample.rows[~inliers.holds(sample.rows)]
    if len(aside) > len(sample.rows) / 4 and _are_neighbours(inliers, aside):
        return sample.search(0.75)
    return inliers


def _are_neighbours(inliers: Inliers, rows: np.ndarray) -> bool:
    """Whether these rows are typically near the inliers, and look right in each column alone.

    Over a quarter of a table that is so near is another species or site, and not a run of errors.
    """
    distance, cells = inliers.solver.distance(rows)
    plausible = inliers.typical_offsets(rows).max() < _NEAR_IN_A_COLUMN
    return bool(plausible and np.median(distance - cells) < NEAR**2)


class _Sample:
    """Rows whose holes are drawn under the latest fit, so that every step has complete rows."""

    def __init__(self, rows: np.ndarray, numbers: int) -> None:
        self.rows, self.filled, self.numbers, self.seen = rows, rows, numbers, ~np.isnan(rows)
        self.has_holes = not self.seen.all()
        # With few rows, the MCD subset is much thinner than the truth, and takes longer to grow.
        count, size = rows.shape
        self.trim, self.growth = (0.025, 1) if count >= 100 + 10 * size else (0.01, 10)
        if self.has_holes:
            self.noise = np.random.default_rng(0).normal(size=rows.shape)
            center = np.nanmedian(rows, axis=0)
            sd = 1.4826 * np.nanmedian(abs(rows - center), axis=0)
            self.filled = np.where(self.seen, rows, center + sd * self.noise)

    def search(self, share: float) -> Inliers:
        subset = best_subset(self.filled, share)
        kept = np.zeros(len(self.rows), bool)
        kept[subset] = True
        triangle = estimate(self.filled[kept]).triangle
        volume = 2 * triangle.log_determinant() - triangle.rank() * np.log1p(-1 / len(subset))
        kept = self._grow(kept)
        solver, factor, posterior = self._settle(kept, len(subset))
        limits = DistanceLaw.of_new_rows(posterior).quantile(self.trim)
        return Inliers(solver, limits, self.trim, factor, share, len(subset), float(volume))

    def _grow(self, kept: np.ndarray) -> np.ndarray:
        """Admit the rows that could be the rest of a Gaussian whose core is those kept."""
        for _ in range(self.growth):
            solver, _ = self._refit(kept, kept.mean())
            # These rows were chosen for being thin, which costs degrees of freedom of its own.
            law = DistanceLaw.of_new_rows(self._posterior(kept, self.rows.shape[1] / 2))
            distance, cells = solver.distance(self.rows)
            if not (admitted := ~kept & (distance <= law.quantile(self.trim)[cells])).any():
                break
            kept = kept | admitted
        return kept

    def _settle(self, kept: np.ndarray, fewest: int) -> tuple[Solver, float, FitPosterior]:
        """Reweight, until the rows kept are those that the fit to the others finds plausible."""
        volume = np.inf
        for _ in range(_MOST_STEPS):
            (solver, factor), posterior = self._refit(kept, 1 - self.trim), self._posterior(kept)
            distance, cells = solver.distance(self.rows)
            own = DistanceLaw.of_fitted_rows(kept.sum(), posterior, factor).quantile(self.trim)
            other = DistanceLaw.of_new_rows(posterior).quantile(self.trim)
            plausible = distance <= np.where(kept, own[cells], other[cells])
            moved, volume = abs(solver.plan.log_volume - volume), solver.plan.log_volume
            settled = np.sum(plausible != kept) <= len(kept) // 1000
            if plausible.sum() < fewest or (settled and (moved < 0.02 or not self.has_holes)):
                break
            kept = plausible
        return solver, factor, posterior

    def _refit(self, kept: np.ndarray, share: float) -> tuple[Solver, float]:
        """The Gaussian of which the kept rows are the central ``share``. Its holes are redrawn."""
        belief = (fit := estimate(self.filled[kept])).belief()
        factor = inflation(share, float(fit.triangle.rank() * self.seen.mean()))
        solver = Solver(Belief(belief.mean, belief.factor * factor**0.5), self.numbers)
        if self.has_holes:
            # A free draw, plus the conditional mean of what it misses, is a conditional draw.
            root = solver.belief.factor
            if fit.triangle.order is not None:  # round-off, and so units, chose the pivots
                root = root @ density.steady_rotation(fit.triangle, belief.eps)
            draw = self.noise @ root.T
            solved = solver.solve(self.rows - draw)
            self.filled[solved.row, solved.column] = solved.mean + draw[solved.row, solved.column]
        return solver, factor

    def _posterior(self, kept: np.ndarray, lost: float = 0) -> FitPosterior:
        counts = np.full(self.rows.shape[1], kept.sum() * self.seen.mean() - lost)
        return FitPosterior(counts, counts * self.seen.mean())


def estimate(rows: np.ndarray) -> GaussianEstimate:
    """The likeliest Gaussian of complete rows."""
    sums = moments.joint(Block(rows), False)
    if sums is None or not np.isfinite(sums.scatter).all():
        raise CovaryError("The table's numbers are too large to be squared. Rescale them.")
    return likelihood.from_moments(sums, Prior.independent(0, sums.scatter.diagonal().clip(0)))
