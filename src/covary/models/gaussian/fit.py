"""From rows of latent values to a ``GaussianFit``."""

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from covary import kernels
from covary.algebra.belief import Belief
from covary.algebra.covariance import LowRank
from covary.data.rows import Block, Mapped, Rows
from covary.distributions.gaussian import from_belief
from covary.errors import CovaryError, option
from covary.kernels.blas import one_blas_thread
from covary.models.estimation import likelihood, square_root
from covary.models.estimation.coordinates import GaussianEstimate
from covary.models.estimation.moments import Moments
from covary.models.estimation.prior import Prior
from covary.models.estimation.table_stats import (
    TableStats,
    pairs_never_observed,
    refuse_unfittable,
    summarize,
)
from covary.models.gaussian import shrinkage
from covary.models.gaussian.fitted import GaussianFit
from covary.models.gaussian.posterior import FitPosterior
from covary.models.margins import Margins

MOST_DENSE = 5000  # columns in a full covariance matrix
_WIDE = 1000  # columns, beyond which fewer rows than columns get a factor model alone
# A likelihood that is too flat for EM to settle in this many passes is better shrunk.
_BEFORE_SHRINKING = 300


def fit_gaussian(
    rows: Rows,
    margins: Margins,
    ddof: float = 1,
    shrink: Any = "auto",
    robust: bool = False,
    *,
    beside_mixtures: bool = False,
) -> GaussianFit:
    """``rows`` are latent values already. The margins put ``loglik`` in the table's units.

    A small table does not wait for a kernel, but ``beside_mixtures`` it can borrow theirs.
    """
    borrows = beside_mixtures and rows.size >= kernels.MIXTURE_WORK / 200
    effort = likelihood.Effort(_BEFORE_SHRINKING, by_components=borrows)
    plain = partial(_fit, margins=margins, ddof=ddof, shrink=shrink, effort=effort)
    # Below this range BLAS keeps to one thread anyway, and above it more of them pay.
    with one_blas_thread() if 20 < len(rows.names) < 500 else nullcontext():
        if not robust:
            return plain(rows)
        from covary.models.robust.fit import fit_robustly

        return fit_robustly(rows, plain)


def _fit(
    rows: Rows, margins: Margins, ddof: float, shrink: Any, effort: likelihood.Effort
) -> GaussianFit:
    size, notes = len(rows.names), list(rows.schema.notes)
    is_wide = size > MOST_DENSE or (shrink == "auto" and size > max(rows.count, _WIDE))
    if is_wide and shrink != "auto":
        raise CovaryError(
            f"Over {MOST_DENSE:,} columns can be fitted only by a few factors. Use "
            f"{option('shrink', 'auto')}, or choose fewer with {option('columns')}."
        )
    stats = summarize(rows, joint=not is_wide)
    if stats.rows and not 0 < stats.squared_weights < np.inf:
        raise CovaryError("The weights are too large or too small to square. Rescale them.")
    if stats.whole_weights and stats.n != stats.rows:
        notes.append(f"The weights are whole numbers, so they count rows: {stats.n:,.15g} in all.")
    if not stats.whole_weights:
        rows = Mapped(rows, partial(_rescale, stats.n / stats.squared_weights))
        stats = summarize(rows, joint=not is_wide)
        notes.append(
            "The weights are not whole numbers, so they are taken as relative: "
            f"they are worth {stats.n:.1f} equal rows."
        )
    refuse_unfittable(stats, rows.names, ddof)
    if stats.empty:
        notes.append(f"Left out {stats.empty:,} row{'s' * (stats.empty > 1)} with no numbers.")
    if is_wide:
        result = _factors_alone(rows, stats)
    else:
        if apart := pairs_never_observed(stats, rows.names):
            notes.append(f"{apart}, so their correlation is assumed from the other columns.")
        prior = Prior.independent(0 if shrink == "auto" else shrink, stats.variances)
        result = (
            _choose_estimate(rows, stats, prior, effort)
            if shrink == "auto"
            else _Result.of(_estimate(rows, stats, prior), stats, prior)
        )
    if margins.of:
        result = result._replace(
            loglik=result.loglik - rows.reduce(partial(_log_jacobian, margins))
        )
    return result.as_fit(stats, margins, ddof, notes)


def fit_moments(moments: Moments, ddof: float, shrink: Any) -> GaussianFit:
    """The fit of the complete rows that these moments are of."""
    stats = TableStats(moments.sums, moments.n, moments.n, moments.n, moments.n)
    refuse_unfittable(stats, moments.names, ddof)
    prior = Prior.independent(0 if shrink == "auto" else shrink, stats.variances)
    estimate = likelihood.from_moments(moments.sums, prior)
    if shrink == "auto" and not _is_sound(estimate, stats):
        raise CovaryError(
            f"{moments.n:g} rows are few for {len(moments.names)} columns, and Moments keeps none "
            "to choose the shrinkage by. Fit the table itself, or give shrink= a number."
        )
    return _Result.of(estimate, stats, prior).as_fit(
        stats, Margins(moments.names), ddof, moments.notes
    )


def _rescale(factor: float, block: Block) -> Block:
    return block._replace(weights=None if block.weights is None else factor * block.weights)


def _log_jacobian(margins: Margins, block: Block) -> float:
    return block.total(np.nansum(margins.log_slopes(block.values), axis=1))


def _estimate(rows: Rows, stats: TableStats, prior: Prior) -> GaussianEstimate:
    if stats.has_holes or prior.shrink:
        return likelihood.estimate(rows, stats, prior)
    triangle = likelihood.triangle_of(stats.sums, prior)
    if (
        stats.rows > stats.varying
        and (finer := square_root.refine(triangle, rows, stats)) is not triangle
    ):
        triangle = likelihood.without_round_off(finer)
    return likelihood.from_moments(stats.sums, prior, triangle)


def _is_sound(estimate: GaussianEstimate, stats: TableStats) -> bool:
    """Whether there are enough complete rows for this estimate without shrinkage."""
    rank = int(estimate.triangle.rank())
    # Any n rows lie in n - 1 dimensions, so a dependence is true only if the rank is below that.
    by_chance = stats.varying > rank >= min(stats.n, stats.rows) - 1
    return not by_chance and shrinkage.rows_suffice(stats, rank)


class _Result(NamedTuple):
    """An estimate with divisor ``n``, and how it came about."""

    belief: Belief
    loglik: float
    posterior: FitPosterior
    shrink: float
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, estimate: GaussianEstimate, stats: TableStats, prior: Prior) -> "_Result":
        posterior = FitPosterior.of(stats, estimate, prior)
        return cls(estimate.belief(), estimate.loglik, posterior, prior.shrink)

    def as_fit(
        self, stats: TableStats, margins: Margins, ddof: float, notes: Iterable[str]
    ) -> GaussianFit:
        bias = (stats.n - ddof) / stats.n
        covariance = self.belief.covariance.map(lambda array, _: array / np.sqrt(bias))
        return GaussianFit(
            gaussian=from_belief(Belief(self.belief.mean, covariance), margins.names),
            posterior=replace(self.posterior, bias=bias),
            n=int(stats.n) if stats.n.is_integer() else stats.n,
            loglik=float(self.loglik),
            shrink=float(self.shrink),
            ddof=float(ddof),
            notes=(*notes, *self.notes),
            signs=np.sign(margins.to_cells(stats.sums.lowest)),
        )


def _choose_estimate(
    rows: Rows, stats: TableStats, flat: Prior, effort: likelihood.Effort
) -> _Result:
    """No shrinkage if the rows suffice, unless it clearly helps on held-out rows."""
    plain = None
    if not stats.has_holes:
        plain = found if _is_sound(found := _estimate(rows, stats, flat), stats) else None
    elif shrinkage.rows_suffice(stats, stats.varying):
        with suppress(likelihood.NoMaximum):
            plain = likelihood.estimate(rows, stats, flat, None, effort)
    if plain and not shrinkage.could_gain(stats, int(plain.triangle.rank())):
        return _Result.of(plain, stats, flat)
    trial = (trials := shrinkage.CrossValidation(rows, stats)).best()
    if plain and not trials.gains_clearly(trial):
        return _Result.of(plain, stats, flat)
    estimate, prior = trials.settle(trial.amount)
    percent = f"{100 * prior.shrink:.2g}" if prior.shrink < 0.99 else "over 99"
    shared = [_factors(prior.factors)] * (prior.factors > 0) + ["linked pairs"] * (prior.linked > 0)
    note = (
        f"There are few {'complete ' * stats.has_holes}rows for {len(rows.names)} columns, so "
        f"correlations were shrunk by {percent}%"
        + (f" toward those of {' and of '.join(shared)}" if shared else "")
        + (", as held-out rows call for." if trial.fits else ", by rule of thumb.")
    )
    return _Result.of(estimate, stats, prior)._replace(notes=(note,))


def _factors_alone(rows: Rows, stats: TableStats) -> _Result:
    model = (trials := shrinkage.CrossValidation(rows, stats)).factor_model()
    loglik, shortfall = rows.reduce(model.totals)
    note = f"The {len(rows.names):,} columns were fitted by {_factors(trials.factors)} and noise."
    belief = Belief(model.mean, LowRank(model.loadings, model.noise))
    return _Result(
        belief, loglik, FitPosterior.of_factors(stats, trials.factors, shortfall), 1, (note,)
    )


def _factors(count: int) -> str:
    return f"{count} common factor{'s' * (count != 1)}"
