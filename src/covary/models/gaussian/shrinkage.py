"""Few rows: pull the correlations toward zero, by as much as held-out rows call for.

The target is the diagonal of the columns' own variances, so nothing depends on units.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from covary import kernels
from covary.algebra import arrays, backend
from covary.data.memory import InMemory
from covary.data.rows import Block, Rows
from covary.distributions.holes import Solver
from covary.models.estimation import likelihood
from covary.models.estimation.coordinates import GaussianEstimate
from covary.models.estimation.table_stats import TableStats, summarize_block
from covary.models.gaussian.posterior import FitPosterior
from covary.models.gaussian.predictive import t_quantile

FOLDS = 5
FEWEST_ROWS = 2 * FOLDS  # to hold any out
_WIDE, _ENOUGH = 500, 30  # columns, and the held-out rows that then suffice
_LEVEL = 0.95  # at which intervals are calibrated
_RATIO = 2.5  # between the amounts that are tried


def rows_suffice(stats: TableStats, rank: int) -> bool:
    """Whether there are enough rows for the plain estimate of ``rank`` free columns."""
    return stats.complete >= max(1.5 * rank, rank + 1) or np.min(stats.pairs) >= 5 * rank + 5


def shrunk_estimate(
    rows: Rows, stats: TableStats, shrink: Any, notes: list[str]
) -> tuple[GaussianEstimate, float, FitPosterior]:
    """The estimate, the shrinkage that it used, and its posterior. "auto" adds to the ``notes``."""
    trials = Trials(rows, stats)
    if shrink == "auto":
        trial, estimate = trials.settle(trials.best())
        shrink = fraction(trial.amount, stats.n)
        notes.append(
            f"There are few {'complete ' * stats.has_holes}rows for {len(rows.names)} columns, "
            f"so correlations were shrunk by {100 * shrink:.2g}%, "
            + ("as held-out rows call for." if trial.fits else "by rule of thumb.")
        )
    else:
        trial = trials.attempt(stats.n * shrink / (1 - shrink) if shrink < 1 else np.inf)
        estimate = likelihood.maximize(rows, stats, shrink)
    return estimate, shrink, trials.calibrate(posterior_of(stats, estimate, shrink), trial)


def posterior_of(stats: TableStats, estimate: GaussianEstimate, shrink: float) -> FitPosterior:
    """How well an estimate is known, before any calibration."""
    if not shrink:
        return FitPosterior.of(stats, estimate.informed)
    # The share of the precision that is owed to the rows, and not to the target.
    target = likelihood.target_distance(estimate.triangle, stats.variances)
    earned = 1 - shrink * target / max(stats.varying, 1)
    return replace(
        FitPosterior.of(stats, estimate.informed),
        leverage=1 - shrink,
        cost=float(max(earned, 0) ** 2),
    )


class _Fold(NamedTuple):
    source: Rows
    stats: TableStats
    held_out: Block


class Trial(NamedTuple):
    amount: float  # of shrinkage, in rows of the target
    fits: list[GaussianEstimate]  # one for each fold: none if there are too few rows for that
    score: float


class Trials:
    """Fits to most of a sample of the rows, judged on the rest."""

    def __init__(self, source: Rows, stats: TableStats) -> None:
        self._source, self._stats, self._size = source, stats, len(source.names)
        sample = source.sample(max(2000, 5 * self._size))
        sample = sample.take(~np.isnan(sample.values).all(axis=1))
        sample = Block(sample.values - stats.sums.mean, sample.weights)
        self._folds: list[_Fold] = []
        if len(sample.values) >= FEWEST_ROWS:
            turn = np.random.default_rng(0).permutation(len(sample.values)) % FOLDS
            # A wide table is slow to fit, and a few of its rows already hold many cells.
            enough = self._size > _WIDE and len(turn) >= _ENOUGH * FOLDS / 2
            self._folds = [self._fold(sample, turn == i) for i in range(2 if enough else FOLDS)]

    def best(self) -> Trial:
        """The amount under which held-out rows are likeliest, by a walk along a geometric grid."""
        typical = self._size * self._stats.n / self._stats.rows
        best = self.attempt(typical / 4 if self._folds else typical)
        for ratio in (1 / _RATIO, _RATIO):
            first = best
            for _ in range(6):
                if not (other := self.attempt(best.amount * ratio, best)).score > best.score:
                    break
                best = other
            if best is not first:
                break
        return best

    def settle(self, trial: Trial) -> tuple[Trial, GaussianEstimate]:
        """The fit to all the rows with this trial's amount, or with more if EM needs more."""
        shrink = fraction(trial.amount, self._stats.n)
        try:
            return trial, likelihood.maximize(self._source, self._stats, shrink)
        except likelihood.NoMaximum:
            if shrink > 0.5:
                raise
            return self.settle(self.attempt(trial.amount * _RATIO**2, trial))

    def attempt(self, amount: float, near: Trial | None = None) -> Trial:
        """Fit each fold with this amount, starting from the fits of a trial that is ``near``."""
        starts = near.fits if near and near.fits else [None] * len(self._folds)
        try:
            fits = [_fit(fold, amount, at) for fold, at in zip(self._folds, starts, strict=True)]
        except likelihood.NoMaximum:
            return Trial(amount, [], -np.inf)
        return Trial(amount, fits, sum(map(_score, self._folds, fits)))

    def calibrate(self, posterior: FitPosterior, trial: Trial) -> FitPosterior:
        """Stretch the intervals until they hold as many held-out cells as they claim to."""
        rng, pairs = np.random.default_rng(0), zip(self._folds, trial.fits, strict=False)
        parts = [_misses(fold, fit, trial.amount, posterior, rng) for fold, fit in pairs]
        given, misses = np.concatenate([np.empty((2, 0)), *parts], axis=1)
        if not len(given):
            return posterior
        # A quantile of few cells falls short on new ones, as a sample's largest value does.
        cells = sum(np.count_nonzero(~np.isnan(fold.held_out.values)) for fold in self._folds)
        level = min(_LEVEL * (1 + 1 / cells), 1)
        bands = np.digitize(given, np.ceil(np.quantile(given, [0.15, 0.45, 0.75, 0.92])))
        members = [bands == band for band in np.unique(bands)]
        knots = [given[member].mean() for member in members]
        stretch = np.clip([np.quantile(misses[member], level) for member in members], 0.02, 50)
        if knots[0] > 0:  # shrinkage leaves variances alone, so with nothing given all is exact
            knots, stretch = [0, *knots], np.r_[1, stretch]
        return replace(posterior, knots=tuple(map(float, knots)), stretch=tuple(stretch.tolist()))

    def _fold(self, sample: Block, held: np.ndarray) -> _Fold:
        names, (rows, weights, _) = tuple(range(self._size)), sample.take(~held)
        stats = summarize_block(names, rows.size >= kernels.LARGE, Block(rows, weights))
        # A column that shows no spread in these rows borrows its target from the whole table.
        stats.variances[:] = np.where(stats.variances > 0, stats.variances, self._stats.variances)
        return _Fold(InMemory(rows, weights), stats, sample.take(held))


def _fit(fold: _Fold, amount: float, start: GaussianEstimate | None) -> GaussianEstimate:
    """A rough fit is enough to compare amounts by."""
    stats, shrink = fold.stats, fraction(amount, fold.stats.n)
    if stats.has_holes:
        return likelihood.maximize(fold.source, stats, shrink, start, tolerance=0.5)
    return GaussianEstimate(
        stats.sums.mean, likelihood.triangle_of(stats.sums, shrink, stats.variances), np.nan
    )


def _score(fold: _Fold, fit: GaussianEstimate) -> float:
    """The log-likelihood of the held-out rows, but for a constant."""
    rows, triangle = fold.held_out.values, fit.triangle
    if np.isnan(rows).any():
        solved = Solver(fit.belief(), rows.size, triangle).solve(rows, holes=False, log_volume=True)
        return -fold.held_out.total(solved.log_volume + solved.distance / 2)
    distance = arrays.squares(triangle.only_live(triangle.solve(rows - fit.mean)))
    return -fold.held_out.total(triangle.log_determinant() + distance / 2)


def fraction(amount: float, rows: float) -> float:
    """The shrinkage that adding this many rows of the target comes to."""
    return 1 / (1 + rows / amount)


def _misses(
    fold: _Fold, fit: GaussianEstimate, amount: float, whole: FitPosterior, rng: np.random.Generator
) -> np.ndarray:
    """How many cells each held-out cell was predicted from, and its error over its half-interval.

    One Cholesky factor, of a row's cells in a random order, predicts each from all before it.
    """
    posterior = posterior_of(fold.stats, fit, fraction(amount, fold.stats.n))
    belief, size = fit.belief(), len(fit.mean)
    unit = arrays.nonzero(sd := belief.sd())
    corr = (belief.factor @ belief.factor.T) / unit / unit[:, None]
    rows = np.where(sd > 0, (fold.held_out.values - fit.mean) / unit, np.nan)
    # Complete rows can share an order, and so a factor.
    groups = rows[:, None, :] if np.isnan(rows[:, sd > 0]).any() else rows[None]
    found = [np.empty((4, 0))]
    for turn in range(int(np.clip(1e9 / size**3, 2, max(80 // groups.shape[1], 4)))):
        group = groups[turn % len(groups)]
        if len(order := rng.permutation(np.flatnonzero(~np.isnan(group[0])))):
            z = backend.solve_lower(backend.cholesky(corr[order][:, order]), group[:, order].T).T
            cells = np.empty((4, *z.shape))
            cells[0], cells[1], cells[2] = np.arange(len(order)), order, z * z
            cells[3] = cells[2].cumsum(axis=1) - cells[2]
            found.append(cells.reshape(4, -1))
    given, column, squares, distance = np.concatenate(found, axis=1)
    column = column.astype(int)

    def reach(posterior: FitPosterior) -> np.ndarray:
        base, slope = posterior.terms(given, column)
        return np.asarray(
            np.sqrt(base + slope * distance) * t_quantile(_LEVEL, posterior.freedom(given, column))
        )

    # The formula overstates what the held-out rows add to a shrunk fit: half of it is credited.
    return np.stack([given, np.sqrt(squares / (reach(posterior) * reach(whole)))])
