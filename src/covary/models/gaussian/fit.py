"""From rows of latent values to a ``GaussianFit``."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from covary.algebra.belief import Belief
from covary.data.rows import Block, Mapped, Rows
from covary.distributions.gaussian import from_belief
from covary.errors import CovaryError, option
from covary.kernels.blas import one_blas_thread
from covary.models.estimation import likelihood
from covary.models.estimation.coordinates import GaussianEstimate
from covary.models.estimation.moments import Moments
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


def fit_gaussian(
    rows: Rows, margins: Margins, ddof: float = 1, shrink: Any = "auto", robust: bool = False
) -> GaussianFit:
    """``rows`` are latent values already. The margins put ``loglik`` in the table's units."""
    plain = partial(_fit, margins=margins, ddof=ddof, shrink=shrink)
    # Below this range BLAS keeps to one thread anyway, and above it more of them pay.
    with one_blas_thread() if 20 < len(rows.names) < 500 else nullcontext():
        if not robust:
            return plain(rows)
        from covary.models.robust.fit import fit_robustly

        return fit_robustly(rows, plain)


def _fit(rows: Rows, margins: Margins, ddof: float, shrink: Any) -> GaussianFit:
    stats, notes = summarize(rows), list(rows.schema.notes)
    if stats.rows and not 0 < stats.squared_weights < np.inf:
        raise CovaryError("The weights are too large or too small to square. Rescale them.")
    if stats.whole_weights and stats.n != stats.rows:
        notes.append(f"The weights are whole numbers, so they count rows: {stats.n:,.15g} in all.")
    if not stats.whole_weights:
        rows = Mapped(rows, partial(_rescale, stats.n / stats.squared_weights))
        stats = summarize(rows)
        notes.append(
            "The weights are not whole numbers, so they are taken as relative: "
            f"they are worth {stats.n:.1f} equal rows."
        )
    refuse_unfittable(stats, rows.names, ddof)
    if stats.empty:
        notes.append(f"Left out {stats.empty:,} row{'s' * (stats.empty > 1)} with no numbers.")
    if apart := pairs_never_observed(stats, rows.names):
        if shrink in ("auto", 0):
            raise CovaryError(
                f"{apart}, so nothing shows how they covary. Fit without one of them, or pass "
                f"{option('shrink', 0.01)} to let their links with other columns suggest it."
            )
        notes.append(f"{apart}, so their correlation is assumed from the other columns.")

    estimate = _plain_estimate(rows, stats) if shrink == "auto" else None
    if estimate is not None or shrink == 0:
        estimate, shrink = estimate or likelihood.maximize(rows, stats), 0
        posterior = FitPosterior.of(stats, estimate.informed)
    else:
        estimate, shrink, posterior = shrinkage.shrunk_estimate(rows, stats, shrink, notes)
    if margins.of:
        jacobian = rows.reduce(partial(_log_jacobian, margins))
        estimate = estimate._replace(loglik=estimate.loglik - jacobian)
    return _assemble(estimate, stats, posterior, margins, ddof, shrink, notes)


def fit_moments(moments: Moments, ddof: float, shrink: Any) -> GaussianFit:
    """The fit of the complete rows that these moments are of."""
    stats = TableStats(moments.sums, moments.n, moments.n, moments.n, moments.n)
    refuse_unfittable(stats, moments.names, ddof)
    if shrink != "auto":
        estimate = likelihood.from_moments(moments.sums, shrink, stats.variances)
    elif plain := _plain_from_moments(stats):
        estimate, shrink = plain, 0
    else:
        raise CovaryError(
            f"{moments.n:g} rows are few for {len(moments.names)} columns, and Moments keeps none "
            "to choose the shrinkage by. Fit the table itself, or give shrink= a number."
        )
    posterior, margins = shrinkage.posterior_of(stats, estimate, shrink), Margins(moments.names)
    return _assemble(estimate, stats, posterior, margins, ddof, shrink, list(moments.notes))


def _rescale(factor: float, block: Block) -> Block:
    return block._replace(weights=None if block.weights is None else factor * block.weights)


def _log_jacobian(margins: Margins, block: Block) -> float:
    return block.total(np.nansum(margins.log_slopes(block.values), axis=1))


def _plain_estimate(rows: Rows, stats: TableStats) -> GaussianEstimate | None:
    """The estimate without shrinkage, if the rows suffice for it."""
    if not stats.has_holes:
        return _plain_from_moments(stats)
    if not shrinkage.rows_suffice(stats, stats.varying):
        return None
    try:
        return likelihood.maximize(rows, stats)
    except likelihood.NoMaximum:
        return None


def _plain_from_moments(stats: TableStats) -> GaussianEstimate | None:
    triangle = likelihood.triangle_of(stats.sums, 0, stats.variances)
    rank = int(triangle.rank())
    # Any n rows lie in n - 1 dimensions, so a dependence is true only if the rank is below that.
    by_chance = stats.varying > rank >= min(stats.n, stats.rows) - 1
    if by_chance or not shrinkage.rows_suffice(stats, rank):
        return None
    return likelihood.from_moments(stats.sums, 0, stats.variances, triangle)


def _assemble(
    estimate: GaussianEstimate,
    stats: TableStats,
    posterior: FitPosterior,
    margins: Margins,
    ddof: float,
    shrink: float,
    notes: list[str],
) -> GaussianFit:
    bias = (stats.n - ddof) / stats.n
    belief = Belief(estimate.mean, estimate.triangle.factor() / np.sqrt(bias))
    return GaussianFit(
        gaussian=from_belief(belief, margins.names),
        posterior=replace(posterior, bias=bias),
        n=int(stats.n) if stats.n.is_integer() else stats.n,
        loglik=float(estimate.loglik),
        shrink=float(shrink),
        ddof=float(ddof),
        notes=tuple(notes),
        signs=np.sign(margins.to_cells(stats.sums.lowest)),
    )
