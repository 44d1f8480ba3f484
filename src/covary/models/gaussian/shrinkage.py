"""Few rows for the columns: the prior under which held-out rows are likeliest.

It is a factor model of the same rows, so that what the columns share is kept, and its noise may be
linked in pairs. With neither factors nor links it pulls correlations toward zero.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from covary import kernels
from covary.algebra import arrays
from covary.algebra.factorize import factorize
from covary.algebra.triangle import LOG_2PI
from covary.data.memory import InMemory
from covary.data.rows import Block, Rows
from covary.distributions.holes import Solver
from covary.models.estimation import factor, likelihood, relations
from covary.models.estimation.coordinates import GaussianEstimate
from covary.models.estimation.factor import FactorModel, PrincipalComponents
from covary.models.estimation.likelihood import Effort
from covary.models.estimation.prior import Prior
from covary.models.estimation.table_stats import TableStats, summarize_block

FOLDS = 5
PLENTY = 20  # rows for each column, with which nothing is shrunk
_NARROW, _WIDE = 10, 500  # columns. A narrow table keeps its exact intervals if it can.
_ENOUGH_HELD_OUT, _ENOUGH_IF_WIDE = 100, 30  # rows
_LIGHT = 0.02  # the shrinkage of the rough fit in which exact relations are sought
_RATIO = 2.5  # between the amounts that are tried
_MOST_FACTORS = 40
_ROUGH_PASSES, _FINAL_PASSES = 3, 10  # of the factor model's EM
# Stopping early only shrinks a little more, so these fits need not converge.
_ROUGH, _FINAL = Effort(20, 0.5, must_converge=False), Effort(150, must_converge=False)


def rows_suffice(stats: TableStats, rank: int) -> bool:
    """Whether the likelihood of ``rank`` free columns should have a sound maximum."""
    if stats.n >= PLENTY * rank and stats.counts.min() >= 1.5 * rank:
        return True
    return stats.complete >= max(1.5 * rank, rank + 1) or stats.fewest_shared >= 5 * rank + 5


def could_gain(stats: TableStats, rank: int) -> bool:
    """Whether the plain estimate is expected to lose over two nats of log density a row."""
    if not (stats.n < PLENTY * rank and _NARROW <= rank == stats.varying):
        return False
    return bool(rank * (rank + 3) / 4 > 2 * (np.mean(stats.pairs) - rank - 2))


class Trial(NamedTuple):
    amount: float  # of shrinkage, in rows of the prior
    fits: list[GaussianEstimate]  # one for each fold; none if EM failed, or there are no folds
    scores: np.ndarray  # the log density of each held-out row


class _Fold:
    """The rows to fit and the rows to score."""

    def __init__(self, sample: Block, held: np.ndarray, whole: TableStats) -> None:
        self._kept, self.held_out = sample.take(~held), sample.take(held)
        values, weights, _ = self._kept
        self.rows = InMemory(values, weights)
        compiled, joint = values.size >= kernels.LARGE, bool(np.any(whole.pairs))
        self.stats = summarize_block(self.rows.names, compiled, joint, self._kept)
        # A column that shows no spread in these rows borrows its variance from the whole table.
        self.stats.variances[:] = np.where(
            self.stats.variances > 0, self.stats.variances, whole.variances
        )

    @cached_property
    def _components(self) -> PrincipalComponents:
        return PrincipalComponents(self._kept, self.stats)

    def targets(self, count: int, may_link: bool) -> Iterator[tuple[float, Prior]]:
        """The held-out log density of so many factors alone, and then with linked noise."""
        model = factor.fit(self.rows, self.stats, self._components.model(count), _ROUGH_PASSES)
        yield model.totals(self.held_out)[0], _target(model, count, self.stats)
        if may_link:
            target = _target(model, count, self.stats, self._kept)
            triangle = factorize(target.blend(np.zeros((len(model.mean),) * 2)))
            yield self.held_out.total(self.scores(GaussianEstimate(model.mean, triangle))), target

    def fit(self, prior: Prior, start: GaussianEstimate | None) -> GaussianEstimate:
        """A rough fit is enough to compare amounts by."""
        return likelihood.estimate(self.rows, self.stats, prior, start, _ROUGH)

    def scores(self, fit: GaussianEstimate, exact: int = 0) -> np.ndarray:
        """``exact`` columns follow from others. A fit with still fewer dimensions fails."""
        rows, triangle = self.held_out.values, fit.triangle
        if triangle.rank() < self.stats.varying - exact:
            return np.full(len(rows), -np.inf)
        if np.isnan(rows).any():
            solver = Solver(fit.belief(), rows.size, triangle)
            solved = solver.solve(rows, holes=False, log_volume=True)
            return np.asarray(-solved.log_volume - (solved.distance + LOG_2PI * solved.rank) / 2)
        distance = arrays.squares(triangle.only_live(triangle.solve(rows - fit.mean)))
        return np.asarray(-triangle.log_determinant() - (distance + LOG_2PI * triangle.rank()) / 2)


class CrossValidation:
    """Fits to most of a sample of the rows, judged on the rest. It needs ten rows."""

    def __init__(self, rows: Rows, stats: TableStats) -> None:
        self._rows, self._stats, size = rows, stats, len(rows.names)
        sample = rows.sample(min(max(2000, 5 * size), max(2**24 // size, 200)))
        self._sample = sample = sample.take(~np.isnan(sample.values).all(axis=1))
        turn = np.random.default_rng(0).permutation(len(sample.values)) % FOLDS
        enough = _ENOUGH_IF_WIDE if size > _WIDE else _ENOUGH_HELD_OUT
        count = min(math.ceil(FOLDS * enough / len(turn)), FOLDS) if len(turn) >= 10 else 0
        self.folds = [_Fold(sample, turn == i, stats) for i in range(count)]
        held = np.argsort(turn, kind="stable")[: np.sum(turn < count)]
        self._weights = sample.row_weights[held]
        self.factors, self._is_linked, self._targets = self._choose_target()

    def factor_model(self) -> FactorModel:
        """That of all the rows, with the number of factors that predicted best."""
        start = PrincipalComponents(self._sample, self._stats).model(self.factors)
        return factor.fit(self._rows, self._stats, start, _FINAL_PASSES)

    def best(self) -> Trial:
        """The best amount, by a walk along a geometric grid."""
        typical = len(self._rows.names) * self._stats.n / self._stats.rows
        best = self._attempt(
            typical / 4 if self.folds and not (self.factors or self._is_linked) else typical
        )
        for ratio in (_RATIO, 1 / _RATIO):
            first = best
            for _ in range(6):
                other = self._attempt(best.amount * ratio, best)
                if not self._weights @ other.scores > self._weights @ best.scores:
                    break
                best = other
            if best is not first:
                break
        return best

    def gains_clearly(self, trial: Trial) -> bool:
        """Whether it beats no shrinkage by one nat a row, and by two standard errors more."""
        if not trial.fits:
            return False
        gains = trial.scores - self._attempt(0, trial).scores
        if np.isinf(gains).any():
            return True
        mean = np.average(gains, weights=self._weights)
        error = np.linalg.norm(self._weights * (gains - mean)) / self._weights.sum()
        return bool(mean - 2 * error > 1)

    def settle(self, amount: float) -> tuple[GaussianEstimate, Prior]:
        """The fit to all the rows with this amount."""
        linked_in = self._sample if self._is_linked else None
        target = _target(self.factor_model(), self.factors, self._stats, linked_in)
        prior = self._prior(target, amount, self._stats)
        return likelihood.estimate(self._rows, self._stats, prior, None, _FINAL), prior

    @cached_property
    def _relations(self) -> tuple[relations.Relation, ...]:
        stats, light = self._stats, Prior.independent(_LIGHT, self._stats.variances)
        if len(self._rows.names) > _WIDE or not self.folds:
            return ()
        effort = Effort(8, must_converge=False)
        rough = likelihood.estimate(self._rows, stats, light, None, effort).belief()
        unit = arrays.nonzero(rough.sd())
        return relations.search(self._rows, stats, rough.covariance.matrix / unit / unit[:, None])

    def _prior(self, target: Prior, amount: float, stats: TableStats) -> Prior:
        """So many rows of the target."""
        origin = stats.sums.mean - self._stats.sums.mean
        kept = tuple(relation.about(origin) for relation in self._relations)
        return target._replace(shrink=amount / (amount + stats.n), relations=kept)

    def _choose_target(self) -> tuple[int, bool, list[Prior]]:
        """The number of factors that predicts best, whether with links, and each fold's model."""
        best, highest, misses = (0, False, list[Prior]()), -np.inf, 0
        may_link = _NARROW <= self._stats.varying <= len(self._rows.names) <= _WIDE
        for count in _factor_counts(min(self._stats.varying / 3, len(self._sample.values) / 4)):
            misses += 1
            tried = zip(*(fold.targets(count, may_link) for fold in self.folds), strict=True)
            for is_linked, results in zip((False, True), tried, strict=False):
                scores, targets = zip(*results, strict=True)
                if sum(scores) > highest:
                    best, highest, misses = (count, is_linked, list(targets)), sum(scores), 0
            if misses == 2:
                break
        return best

    def _attempt(self, amount: float, near: Trial | None = None) -> Trial:
        """Fit each fold with this amount, starting from the fits of a trial that is ``near``."""
        starts = near.fits if near and near.fits else [None] * len(self.folds)
        priors = map(
            self._prior, self._targets, repeat(amount), (fold.stats for fold in self.folds)
        )
        try:
            fits = list(map(_Fold.fit, self.folds, priors, starts))
        except likelihood.NoMaximum:
            return Trial(amount, [], np.full(len(self._weights), -np.inf))
        exact = sum(not relation.noise for relation in self._relations)
        scores = (fold.scores(fit, exact) for fold, fit in zip(self.folds, fits, strict=True))
        return Trial(amount, fits, np.concatenate([np.empty(0), *scores]))


def _target(
    model: FactorModel, factors: int, stats: TableStats, linked_in: Block | None = None
) -> Prior:
    """The model as a prior, with any links that these rows show. Complete rows keep their sds."""
    model, linked = (model, 0) if linked_in is None else factor.link_noise(model, linked_in)
    sd = np.sqrt(arrays.squares(model.loadings) + model.noise**2)
    scale = (sd if stats.has_holes else np.sqrt(stats.variances)) / arrays.nonzero(sd)
    return Prior(1, model.loadings * scale[:, None], model.noise * scale, (), factors, linked)


def _factor_counts(most: float) -> Iterator[int]:
    """0, 1, 2, 3, 5, 8, 12, 18, ..."""
    count = 0
    while count <= min(most, _MOST_FACTORS):
        yield count
        count = max(count + 1, (3 * count + 1) // 2)
