"""``fit``: from a table to a model."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from covary.data.opening import open_rows
from covary.data.rows import naming_weights
from covary.data.schema import Schema
from covary.data.selection import select
from covary.errors import CovaryError
from covary.models.estimation.moments import Moments
from covary.models.estimation.table_stats import SparseColumns
from covary.models.gaussian.fit import fit_gaussian, fit_moments
from covary.models.margins import Margins
from covary.models.model import Model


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
      if rows suffice, and otherwise pulls toward a factor model as far as held-out rows call for.
    - ``robust`` sets aside the rows that are far from the bulk.

    >>> model = fit([[1, 2], [2, np.nan], [3, 7], [4, 8], [5, 11]])
    >>> print(model.n, model.gaussian.mean.round(2))
    5 [3.   6.46]
    """
    _check_options(ddof, shrink)
    if isinstance(table, Moments):
        if columns is not None or weights is not None or robust or np.size(log):
            raise CovaryError("columns=, log=, weights= and robust= need the rows, not Moments.")
        return Model(Margins(table.names), fit_moments(table, ddof, shrink))
    rows = open_rows(table, columns, weights)
    margins = Margins.with_logs(rows.names, log)
    with naming_weights(weights):
        try:
            latent = fit_gaussian(margins.latent_rows(rows), margins, ddof, shrink, robust)
        except SparseColumns as sparse:
            if not sparse.kept:
                raise
            margins, kept = margins.take(sparse.kept), [rows.schema.columns[i] for i in sparse.kept]
            rows = margins.latent_rows(select(rows, Schema(tuple(kept))))
            latent = fit_gaussian(rows, margins, ddof, shrink, robust)
            latent = replace(latent, notes=(*latent.notes, sparse.note))
    return Model(margins, latent)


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
