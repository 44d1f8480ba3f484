"""Few rows: pull the correlations toward zero, by as much as held-out rows call for.

The target is the diagonal of the columns' own variances, so nothing depends on units.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covary import kernels
from covary.algebra import arrays, backend
from covary.distributions.holes import Solver
from covary.tables import em
from covary.tables.census import Census, count
from covary.tables.source import Block, InMemory, Source
from covary.tables.uncertainty import Uncertainty

FOLDS = 5
FEWEST_ROWS = 2 * FOLDS  # to hold any out
_LEVEL = 0.95  # at which intervals are calibrated
_RATIO = 2.5  # between the amounts that are tried


def rows_suffice(census: Census, rank: int) -> bool:
    """Whether there are enough rows for the plain estimate of ``rank`` free columns."""
    return census.complete >= max(1.5 * rank, rank + 1) or np.min(census.pairs) >= 5 * rank + 5


def uncertainty(census: Census, estimate: em.Estimate, shrink: float) -> Uncertainty:
    """How well an estimate is known, before any calibration."""
    if not shrink:
        return Uncertainty.of(census, estimate.informed)
    # The share of the precision that is owed to the rows, and not to the target.
    target = estimate.triangle.solve_columns(np.diag(np.sqrt(census.variances)))
    earned = 1 - shrink * np.sum(target**2) / max(np.count_nonzero(census.variances), 1)
    return replace(
        Uncertainty.of(census, estimate.informed),
        leverage=1 - shrink,
        cost=float(max(earned, 0) ** 2),
    )


class _Fold(NamedTuple):
    source: Source
    census: Census
    held_out: Block


class Trials:
    """Fits to most of a sample of the rows, judged on the rest. Amounts are in rows of the target."""

    def __init__(self, source: Source, census: Census) -> None:
        self._census, self._size = census, len(source.names)
        sample = source.sample(max(2000, 5 * self._size))
        sample = sample.take(~np.isnan(sample.values).all(axis=1))
        sample = Block(sample.values - census.sums.mean, sample.weights)
        self._folds: list[_Fold] = []
        self._fits: dict[float, list[em.Estimate]] = {}
        if len(sample.values) >= FEWEST_ROWS:
            turn = np.random.default_rng(0).permutation(len(sample.values)) % FOLDS
            self._folds = [self._fold(sample, turn == i) for i in range(FOLDS)]

    @property
    def possible(self) -> bool:
        return bool(self._folds)

    def best(self) -> float:
        """The amount under which held-out rows are likeliest, by a walk up a geometric grid."""
        first = self._size / 4
        if not self.possible:
            return float(self._size)
        scores = {0: self._score(first)}
        for direction in (-1, 1):
            at = 0
            while at == max(scores, key=scores.__getitem__) and abs(at) < 6:
                at += direction
                scores[at] = self._score(first * _RATIO**at)
        return first * _RATIO ** max(scores, key=scores.__getitem__)

    def calibrate(self, known: Uncertainty, amount: float) -> Uncertainty:
        """Stretch the intervals until they hold as many held-out cells as they claim to."""
        if not self.possible:
            return known
        rng, fits = np.random.default_rng(0), self._fit(amount)
        parts = [_misses(*pair, amount, rng) for pair in zip(self._folds, fits, strict=True)]
        given, misses = np.concatenate(parts, axis=1)
        knots, stretch = [], []
        # A quantile of few cells falls short on new ones, as a sample's largest value does.
        cells = sum(np.count_nonzero(~np.isnan(fold.held_out.values)) for fold in self._folds)
        level = min(_LEVEL * (1 + 2 / cells), 1)
        edges = (
            np.unique(np.ceil(np.quantile(given, [0, 0.15, 0.45, 0.75, 0.92])))
            if len(given)
            else []
        )
        for low, high in zip(edges, [*edges[1:], np.inf], strict=False):
            if (chosen := (low <= given) & (given < high)).any():
                knots.append(float(given[chosen].mean()))
                stretch.append(float(np.clip(np.quantile(misses[chosen], level), 0.02, 50)))
        return replace(known, knots=tuple(knots), stretch=tuple(stretch)) if knots else known

    def _fold(self, sample: Block, held: np.ndarray) -> _Fold:
        names, (rows, weights) = tuple(range(self._size)), sample.take(~held)
        census = count(names, rows.size >= kernels.LARGE, Block(rows, weights))
        # A column that shows no spread in these rows borrows its target from the whole table.
        census.variances[:] = np.where(
            census.variances > 0, census.variances, self._census.variances
        )
        return _Fold(InMemory(rows, names, weights), census, sample.take(held))

    def _fit(self, amount: float) -> list[em.Estimate]:
        if amount not in self._fits:
            nearest = min(self._fits, key=lambda tried: abs(np.log(tried / amount)), default=None)
            starts = [None] * FOLDS if nearest is None else self._fits[nearest]
            self._fits[amount] = [
                em.maximize(source, census, fraction(amount, census.n), start, tolerance=0.3)
                for (source, census, _), start in zip(self._folds, starts, strict=True)
            ]
        return self._fits[amount]

    def _score(self, amount: float) -> float:
        total = 0.0
        for (*_, held_out), fit in zip(self._folds, self._fit(amount), strict=True):
            solver = Solver(fit.belief(), held_out.values.size, fit.triangle)
            solved = solver.solve(held_out.values, log_volume=True)
            total -= held_out.total(solved.log_volume + solved.distance / 2)
        return total


def fraction(amount: float, rows: float) -> float:
    """The shrinkage that adding this many rows of the target comes to."""
    return 1 / (1 + rows / amount)


def _misses(fold: _Fold, fit: em.Estimate, amount: float, rng: np.random.Generator) -> np.ndarray:
    """How many cells each held-out cell was predicted from, and its error over its half-interval.

    One Cholesky factor, of a row's cells in a random order, predicts each from all before it.
    """
    known = uncertainty(fold.census, fit, fraction(amount, fold.census.n))
    belief, size = fit.belief(), len(fit.mean)
    unit = arrays.nonzero(sd := belief.sd())
    corr = (belief.factor @ belief.factor.T) / unit / unit[:, None]
    rows = np.where(sd > 0, (fold.held_out.values - fit.mean) / unit, np.nan)
    # Complete rows can share an order, and so a factor.
    groups = rows[:, None, :] if np.isnan(rows[:, sd > 0]).any() else rows[None]
    found = [np.empty((3, 0))]
    for turn in range(int(np.clip(1e9 / size**3, 2, max(120 // groups.shape[1], 4)))):
        group = groups[turn % len(groups)]
        order = rng.permutation(np.flatnonzero(~np.isnan(group[0])))
        if len(order):
            z = backend.solve_lower(backend.cholesky(corr[order][:, order]), group[:, order].T).T
            given = np.arange(len(order))
            base, slope = known.terms(given, order)
            variance = base + slope * (np.cumsum(z * z, axis=1) - z * z)
            cells = np.broadcast_arrays(given, order, abs(z) / np.sqrt(variance))
            found.append(np.reshape(cells, (3, -1)))
    given, column, errors = np.concatenate(found, axis=1)
    return np.stack([given, errors / known.quantile(_LEVEL, given, column.astype(int))])
