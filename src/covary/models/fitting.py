"""``fit``: from a table to a model."""

from collections.abc import Hashable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from covary.algebra.belief import Belief
from covary.data import labelled
from covary.data.columns import check_width, in_memory
from covary.data.source import (
    Block,
    Mapped,
    Source,
    is_lazy,
    is_source,
    naming_weights,
    take_logs,
)
from covary.distributions.gaussian import from_belief
from covary.errors import CovaryError
from covary.kernels.blas import one_blas_thread
from covary.models.estimation import em, shrinkage
from covary.models.estimation.census import Census, check, strangers, take_census
from covary.models.estimation.moments import Moments
from covary.models.estimation.uncertainty import Uncertainty
from covary.models.model import Model

Labels = tuple[Hashable, ...]


def fit(
    table: Any,
    columns: Any = None,
    log: Any = (),
    weights: Any = None,
    ddof: float = 1,
    shrink: float | str = "auto",
    robust: bool = False,
) -> Model:
    """The Gaussian of a table's measurements by maximum likelihood, holes and all.

    ``table`` is a matrix, a pandas, Polars or Arrow table, a path, a LazyFrame, a Dask collection
    or a ``Moments``. NaN and null are holes. Unless ``columns`` chooses, every column of numbers
    is fitted but row counters, and ``notes`` says what was skipped.

    - ``log`` names positive, skewed columns to fit on the log scale.
    - ``weights`` is a column's name or a number for each row. Whole numbers count rows; others
      are relative, as in ``numpy.cov(aweights=)``.
    - ``ddof`` makes the covariance that of maximum likelihood times ``n / (n - ddof)``.
    - ``shrink`` is the fraction by which correlations are pulled toward zero. ``"auto"`` is none
      if rows suffice, and otherwise what predicts held-out rows best.
    - ``robust`` sets aside the rows that are far from the bulk.

    >>> model = fit([[1, 2], [2, np.nan], [3, 7], [4, 8], [5, 11]])
    >>> print(model.n, model.gaussian.mean.round(2))
    5 [3.   6.46]
    """
    _check_options(ddof, shrink)
    if isinstance(table, Moments):
        if columns is not None or weights is not None or robust or np.size(log):
            raise CovaryError("columns=, log=, weights= and robust= need the rows, not Moments.")
        return _fit_moments(table, ddof, shrink)
    source = _open(table, columns, weights)
    logged = sorted(labelled.locate_once(source.names, () if log is None else log))
    source = Mapped(source, partial(_prepare, source.names, logged))
    plain = partial(_fit, log=tuple(source.names[i] for i in logged), ddof=ddof, shrink=shrink)
    # Below this range BLAS keeps to one thread anyway, and above it more of them pay.
    threads = one_blas_thread() if 20 < len(source.names) < 500 else nullcontext()
    with naming_weights(weights), threads:
        if not robust:
            return plain(source)
        from covary.models.robust.screen import fit_robustly

        return fit_robustly(source, plain)


def outliers(
    table: Any,
    columns: Any = None,
    log: Any = (),
    *,
    weights: Any = None,
    shrink: float | str = "auto",
    robust: bool = True,
    **options: Any,
) -> Any:
    """The table with each row's distance, p_value, outlier flag, column and expected value.

    The fit is robust by default, since outliers mask each other. No row is deleted. ``options``
    are those of ``Model.outliers``.

    >>> rows = np.random.default_rng(0).normal(size=(200, 3))
    >>> rows[7, 1] = 12
    >>> print(np.flatnonzero(outliers(rows)["outlier"]))
    [7]
    """
    model = fit(table, columns, log, weights, shrink=shrink, robust=robust)
    return model.outliers(table, **{"fitted": True, **options})


def _check_options(ddof: Any, shrink: Any) -> None:
    if not (isinstance(ddof, Real) and 0 <= float(ddof) < np.inf):
        raise CovaryError(f"ddof is {ddof!r}, but must be a number, 0 or more. Usually it is 1.")
    is_fraction = isinstance(shrink, Real) and shrink is not True and 0 <= float(shrink) <= 1
    if not (is_fraction or (isinstance(shrink, str) and shrink == "auto")):
        raise CovaryError(f'shrink is {shrink!r}, but must be "auto" or a number from 0 to 1.')


def _open(table: Any, columns: Any, weights: Any) -> Source:
    if is_lazy(table):
        from covary.data.streaming import open_source

        table = open_source(table, columns, weights)
    elif not is_source(table):
        return in_memory(table, columns, weights)
    check_width(table.names, table.notes)
    return table  # type: ignore[no-any-return]


def _prepare(names: Labels, logged: list[int], block: Block) -> Block:
    return take_logs(names, logged, block.weighed())


def _rescale(factor: float, block: Block) -> Block:
    return Block(block.values, None if block.weights is None else factor * block.weights)


def _fit(source: Source, log: Labels, ddof: float, shrink: Any) -> Model:
    census, notes = take_census(source), []
    if census.rows and not 0 < census.squared_weights < np.inf:
        raise CovaryError("The weights are too large or too small to square. Rescale them.")
    if census.whole_weights and census.n != census.rows:
        notes.append(f"The weights are whole numbers, so they count rows: {census.n:,.15g} in all.")
    if not census.whole_weights:
        source = Mapped(source, partial(_rescale, census.n / census.squared_weights))
        census = take_census(source)
        notes.append(
            "The weights are not whole numbers, so they are taken as relative: "
            f"they are worth {census.n:.1f} equal rows."
        )
    check(census, source.names, ddof)
    if census.empty:
        notes.append(f"Left out {census.empty:,} row{'s' * (census.empty > 1)} with no numbers.")
    if apart := strangers(census, source.names):
        if shrink in ("auto", 0):
            raise CovaryError(
                f"{apart}, so nothing shows how they covary. Fit without one of them, or pass "
                "shrink=0.01 (--shrink) to let their links with other columns suggest it."
            )
        notes.append(f"{apart}, so their correlation is assumed from the other columns.")

    estimate = _plain_estimate(source, census) if shrink == "auto" else None
    if estimate is not None or shrink == 0:
        estimate, shrink = estimate or em.maximize(source, census), 0
        known = Uncertainty.of(census, estimate.informed)
    else:
        estimate, shrink, known = _shrunk_estimate(source, census, shrink, notes)
    return _model(estimate, census, known, source.names, log, ddof, shrink, (*source.notes, *notes))


def _plain_estimate(source: Source, census: Census) -> em.Estimate | None:
    """The estimate without shrinkage, if the rows suffice for it."""
    if not census.has_holes:
        return _plain_from_moments(census)
    if not shrinkage.rows_suffice(census, census.varying):
        return None
    try:
        return em.maximize(source, census)
    except em.NoMaximum:
        return None


def _plain_from_moments(census: Census) -> em.Estimate | None:
    triangle = em.triangle_of(census.sums, 0, census.variances)
    rank, varying = int(triangle.rank()), census.varying
    # Any n rows lie in n - 1 dimensions, so a dependence is true only if the rank is below that.
    by_chance = rank < varying and rank >= min(census.n, census.rows) - 1
    if by_chance or not shrinkage.rows_suffice(census, rank):
        return None
    return em.from_moments(census.sums, 0, census.variances, triangle)


def _shrunk_estimate(
    source: Source, census: Census, shrink: Any, notes: list[str]
) -> tuple[em.Estimate, float, Uncertainty]:
    trials = shrinkage.Trials(source, census)
    if shrink == "auto":
        trial, estimate = trials.settle(trials.best())
        shrink = shrinkage.fraction(trial.amount, census.n)
        notes.append(
            f"There are few {'complete ' * census.has_holes}rows for {len(source.names)} columns, "
            f"so correlations were shrunk by {100 * shrink:.2g}%, "
            + ("as held-out rows call for." if trial.fits else "by rule of thumb.")
        )
    else:
        trial = trials.attempt(census.n * shrink / (1 - shrink) if shrink < 1 else np.inf)
        estimate = em.maximize(source, census, shrink)
    known = shrinkage.uncertainty(census, estimate, shrink)
    return estimate, shrink, trials.calibrate(known, trial)


def _fit_moments(moments: Moments, ddof: float, shrink: Any) -> Model:
    census = Census(moments.sums, moments.n, moments.n, moments.n, moments.n)
    check(census, moments.names, ddof)
    estimate = (
        _plain_from_moments(census)
        if shrink == "auto"
        else em.from_moments(moments.sums, shrink, census.variances)
    )
    if estimate is None:
        raise CovaryError(
            f"{moments.n:g} rows are few for {len(moments.names)} columns, and Moments keeps none "
            "to choose the shrinkage by. Fit the table itself, or give shrink= a number."
        )
    shrink = 0 if shrink == "auto" else shrink
    known = shrinkage.uncertainty(census, estimate, shrink)
    return _model(estimate, census, known, moments.names, (), ddof, shrink, moments.notes)


def _model(
    estimate: em.Estimate,
    census: Census,
    known: Uncertainty,
    names: Labels,
    log: Labels,
    ddof: float,
    shrink: float,
    notes: tuple[str, ...],
) -> Model:
    bias, logged = (census.n - ddof) / census.n, [names.index(name) for name in log]
    belief = Belief(estimate.mean, estimate.triangle.factor() / np.sqrt(bias))
    stretch = census.counts[logged] @ census.sums.mean[logged]  # the sum of the seen cells' logs
    signs = np.sign(census.sums.lowest)
    signs[logged] = 1
    return Model(
        gaussian=from_belief(belief, names),
        n=int(census.n) if census.n.is_integer() else census.n,
        loglik=float(estimate.loglik - stretch),
        log=log,
        shrink=float(shrink),
        ddof=float(ddof),
        notes=notes,
        signs=signs,
        uncertainty=replace(known, bias=bias),
    )
