"""``regress``: from a table, with its categories and holes, to a regression."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np

from covary.algebra.backend import known_any, known_finite, namespace
from covary.data.memory import InMemory
from covary.data.opening import open_rows
from covary.data.rows import Block
from covary.errors import CovaryError
from covary.names import Names
from covary.regression.data import aligned, read_data, refuse_holes
from covary.regression.design import (
    check_width,
    in_declared_order,
    needs_design,
    read_table,
    with_named_columns,
)
from covary.regression.linear import Regression
from covary.regression.pooling import PooledRegression
from covary.regression.reduction import Reduced

_FEWEST_DRAWS = 20


def regress(
    X: Any,
    y: Any,
    prior_sd: Any | Literal["auto"] = None,
    noise_sd: Any = None,
    intercept: bool = True,
    *,
    kinds: Mapping[Any, str] | None = None,
) -> Regression | PooledRegression:
    """The weights ``w`` in ``y = intercept + X w + noise``, given the data.

    ``X`` is an array, a frame or a path, and ``y`` a vector or the name of a column. Each level of
    a category gets a weight, relative to the first; ``kinds`` can make numbers a category, as in
    ``fit``. Rows without ``y`` are left out, and holes in ``X`` are handled by multiple imputation
    from the rest of the row, ``y`` included.

    ``prior_sd=None`` is a flat prior and gives least squares; a number gives ridge, with penalty
    ``(noise_sd / prior_sd)²``; ``"auto"`` maximises the evidence. ``noise_sd=None`` estimates the
    noise. The intercept always has a flat prior.

    >>> regress({"dose": [0, 1, 2, 3]}, [1.1, 2.9, 5.2, 6.8]).summary()
    variable   estimate      sd  95% low  95% high
    intercept     1.090   0.169    0.361     1.819
    dose         1.9400  0.0906   1.5504    2.3296
    """
    design, X = None, with_named_columns(X)
    if kinds or needs_design(X):
        y = y if isinstance(y, str) else aligned(X, y, None)
        rows = open_rows(in_declared_order(X), categories=True, kinds=kinds)
        design, X, y = read_table(rows, y, intercept)
    x, y, columns = read_data(X, y, holes=True)
    columns = columns if design is None else design.names
    check_width(len(columns))
    if not x.shape[-2] or known_any(namespace(y).all(y != y, axis=-1)):
        raise CovaryError("There are no rows with a value of y to learn from.")
    if isinstance(prior_sd, str) and prior_sd != "auto":
        raise CovaryError(f"prior_sd is {prior_sd!r}, but must be None, a number or 'auto'.")
    options = columns, prior_sd, noise_sd, intercept, design
    if not known_finite(x) and type(x) is np.ndarray and x.ndim == 2 and y.ndim == 1:
        x, y = x[y == y], y[y == y]
        if holed := np.isnan(x).any(axis=1).sum():
            refuse_holes(np.where(np.isnan(x), 0, x), columns)
            # A draw for each percent of rows with holes (White, Royston and Wood, 2011).
            count = max(math.ceil(100 * holed / len(x)), _FEWEST_DRAWS)
            fits = [
                Regression(Reduced.of(each, y), *options) for each in _draws(x, y, columns, count)
            ]
            note = f"Holes in {holed:,} of {len(x):,} rows were imputed {count} times, and pooled."
            return PooledRegression(fits, [note])
    refuse_holes(x, columns)
    return Regression(Reduced.of(x, y), *options)


def _draws(x: np.ndarray, y: np.ndarray, columns: Names, count: int) -> Iterator[np.ndarray]:
    """Copies of ``x`` with its holes drawn from the Gaussian of ``x`` and ``y``.

    That Gaussian implies a linear regression of ``y``, so imputing and analysing assume the same.
    A level's column is not rounded to 0 or 1, which would bias its weight.
    """
    from covary.models.estimation.likelihood import NoMaximum
    from covary.models.gaussian.fit import fit_gaussian
    from covary.models.margins import Margins

    if (sparse := np.sum(~np.isnan(x), axis=0) < 2).any():
        raise CovaryError(
            f"Column {columns[int(sparse.argmax())]!r} has fewer than two numbers in the rows that "
            "have y, so it can have no weight. Leave it out."
        )
    rows = InMemory(table := np.column_stack([x, y]).astype(np.float64))
    try:  # shrinkage would bias the weights
        model = fit_gaussian(rows, Margins(rows.names), shrink=0)
    except NoMaximum:
        model = fit_gaussian(rows, Margins(rows.names))
    for sampler in model.samplers(rows, range(count)):
        fills, drawn = sampler(Block(table), 0), np.array(x, np.float64)
        drawn[fills.row, fills.column] = fills.values[0]
        yield drawn
