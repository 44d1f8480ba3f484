"""``fit``: from a table to a model."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from covary.data.labelled import locate_once
from covary.data.opening import open_rows, opened
from covary.data.request import check_kinds
from covary.data.rows import Block, Mapped, Rows, naming_weights
from covary.data.selection import select
from covary.errors import CovaryError, option
from covary.models import family as families
from covary.models.estimation.moments import Moments
from covary.models.estimation.table_stats import SparseColumns
from covary.models.gaussian.fit import fit_gaussian, fit_moments
from covary.models.gaussian.fitted import GaussianFit
from covary.models.margins import Margins
from covary.models.mixture.fit import stand_ins
from covary.models.mixture.fitted import MixtureFit
from covary.models.mixture.table import MOST_ROWS, SampledTable
from covary.models.model import Model
from covary.models.time_series.keys import Keys
from covary.names import listing


def fit(
    table: Any,
    columns: Any = None,
    log: Any = (),
    weights: Any = None,
    ddof: float = 1,
    shrink: float | str = "auto",
    robust: bool = False,
    *,
    family: str = "auto",
    kinds: Mapping[Any, str] | None = None,
    time: Hashable | None = "auto",
    series: Hashable | None = None,
) -> Model:
    """A model of a table's numbers and categories, missing cells and all.

    ``table`` is a matrix, a pandas, Polars or Arrow table, a path, a LazyFrame, a Dask collection
    or a ``Moments``. NaN and null are missing. Unless ``columns`` chooses, every column is fitted
    but identifiers, free text and dates, and ``notes`` says what was skipped.

    - ``family="auto"`` is one Gaussian if the table is Gaussian, and otherwise an average of
      mixtures. ``"gaussian"`` is always one Gaussian, of the numbers alone.
    - ``kinds`` maps a column to "number", "whole", "ordered" or "category", whatever it looks like.
    - ``time`` names a column of dates or numbers, so that neighbouring rows help to fill and judge
      each other, and the model can forecast. ``"auto"`` takes a lone column or index of dates if
      its order tells anything. ``series`` names the column of a panel's units.
    - ``log`` names positive columns to fit on the log scale.
    - ``weights`` is a column's name or a number for each row. Whole numbers count rows; others
      are relative, as in ``numpy.cov(aweights=)``.
    - ``ddof`` makes the Gaussian's covariance that of maximum likelihood times ``n / (n - ddof)``.
    - ``shrink`` is the fraction by which correlations are pulled toward zero, in one Gaussian.
      ``"auto"`` is none if rows suffice, and otherwise pulls toward a factor model.
    - ``robust`` keeps wrong rows and cells from shaping the fit.

    >>> model = fit([[1, 2], [2, np.nan], [3, 7], [4, 8], [5, 11]])
    >>> print(model.n, model.gaussian.mean.round(2))
    5 [3.   6.46]
    """
    _check_options(ddof, shrink)
    _check_family(family, kinds := {} if kinds is None else kinds)
    if isinstance(table, Moments):
        if columns is not None or weights is not None or robust or kinds or np.size(log):
            raise CovaryError(
                "columns=, log=, weights=, kinds= and robust= need the rows, not Moments."
            )
        if time not in ("auto", None) or series is not None:
            raise CovaryError("time= and series= need the rows, not Moments.")
        return Model.of_gaussian(Margins(table.names), fit_moments(table, ddof, shrink))
    mixtures = family == "auto" and shrink == "auto"
    keys = Keys.choose(table := opened(table), time, series, weights is not None, family == "auto")
    ignore = keys.names if keys else ()
    rows = open_rows(
        table, columns, weights, categories=mixtures, kinds=kinds, ignore=ignore, robust=robust
    )
    model = _fit_rows(rows, log, weights, ddof, shrink, robust, family, kinds)
    return model if keys is None else model.in_time_order(select(rows, model.schema), keys)


def outliers(
    table: Any,
    columns: Any = None,
    log: Any = (),
    *,
    weights: Any = None,
    shrink: float | str = "auto",
    robust: bool = True,
    family: str = "auto",
    kinds: Mapping[Any, str] | None = None,
    time: Hashable | None = "auto",
    series: Hashable | None = None,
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
    model = fit(
        table := opened(table),
        columns,
        log,
        weights,
        1,
        shrink,
        robust,
        family=family,
        kinds=kinds,
        time=time,
        series=series,
    )
    return model.outliers(table, **{"fitted": True, **options})


def _fit_rows(
    rows: Rows,
    log: Any,
    weights: Any,
    ddof: float,
    shrink: Any,
    robust: bool,
    family: str,
    kinds: Mapping[Any, str],
) -> Model:
    """The model of a row by itself."""
    mixtures = family == "auto" and shrink == "auto"
    positions = locate_once(rows.names, list(kinds))
    kinds = {rows.names[i]: kind for i, kind in zip(positions, kinds.values(), strict=True)}
    logged = Margins.with_logs(rows.names, log).log
    if not mixtures or len(rows.names) > 2 * families.MOST_COLUMNS:
        rows = _without_categories(rows)
    rows = _without_constant_labels(rows)
    likely = mixtures and families.mixtures_are_likely(rows)
    options = partial(
        _fit_numbers, logged=logged, ddof=ddof, shrink=shrink, robust=robust, beside_mixtures=likely
    )
    with naming_weights(weights):
        try:
            single = options(rows, _with_stand_ins)
        except SparseColumns as sparse:
            single = options(rows := _without_sparse(rows, sparse), _with_stand_ins)
        margins = _margins(rows.names, logged)
        if family == "gaussian":
            assert single is not None
            return Model.of_gaussian(margins, single, rows.schema)
        table, mixture, notes = SampledTable.of(rows, kinds), None, list[str]()
        if mixtures:
            mixture, notes = _fit_mixtures(table, margins, single, robust)
        if mixture is not None and table.sample.bounds is not None:
            single = options(rows, mixture.with_bounded_cells_drawn)
    # With mixtures, what was assumed in fitting the one Gaussian says nothing of the answers.
    every = () if single is None else single.notes
    own = [note for note in every if mixture is None or note.startswith("The weights")]
    notes = [*dict.fromkeys([*rows.schema.notes, *own, *notes])]
    schema = replace(rows.schema, notes=tuple(notes), bounds=mixture is not None)
    return Model(schema, margins, table.support, single, mixture, family)


def _fit_mixtures(
    table: SampledTable, margins: Margins, single: GaussianFit | None, robust: bool
) -> tuple[MixtureFit | None, list[str]]:
    """The mixtures and their notes, unless the ``single`` Gaussian will do."""
    sample, numbers = table.sample, table.rows.schema.numbers
    if single is None:
        return table.fit(margins, None, np.ones(len(sample.values)) if robust else None)
    departures = families.Departures.of(single, margins.to_latent(sample.values)[:, numbers])
    has_only_numbers = len(numbers) == len(margins.names) and sample.bounds is None
    if has_only_numbers and not departures.call_for_mixtures(table.weight, table.is_discrete):
        return None, []
    return table.fit(margins, single.gaussian, departures.distances_of_errors() if robust else None)


def _fit_numbers(
    rows: Rows, unbounded: Any, logged: tuple[Hashable, ...], **options: Any
) -> GaussianFit | None:
    """The Gaussian of the numeric columns. ``unbounded`` gives a block's bounded cells values."""
    schema = rows.schema
    if labels := [c.name for c in schema.columns if c.is_category and c.name in logged]:
        raise CovaryError(
            f"{listing(labels)} is a category, so it has no log. Take it out of {option('log')}."
        )
    if not (numbers := tuple(column for column in schema.columns if not column.is_category)):
        return None
    rows = Mapped(rows, unbounded)
    if len(numbers) < len(schema.columns):
        rows = select(rows, replace(schema, columns=numbers))
    margins = _margins(rows.names, logged)
    return fit_gaussian(margins.latent_rows(rows), margins, **options)


def _margins(names: tuple[Hashable, ...], logged: tuple[Hashable, ...]) -> Margins:
    return Margins.with_logs(names, [name for name in logged if name in names])


def _with_stand_ins(block: Block) -> Block:
    return block if block.bounds is None else Block(stand_ins(block), block.weights)


def _without_categories(rows: Rows) -> Rows:
    if not (labels := [column.name for column in rows.schema.columns if column.is_category]):
        return rows
    if len(labels) == len(rows.names):
        raise CovaryError(
            "The table has no columns of numbers, and its categories cannot be fitted with these "
            f"options, or are too many. Choose some with {option('columns')}."
        )
    return _without(
        rows, labels, f"Skipped as categories, which one Gaussian has none of: {listing(labels)}."
    )


def _without_constant_labels(rows: Rows) -> Rows:
    """Labels that never vary and need no filling must not turn a Gaussian table into a mixture."""
    labels = {i: column for i, column in enumerate(rows.schema.columns) if column.is_category}
    constant = all(len(column.levels or ()) == 1 for column in labels.values())
    if not (constant and 0 < len(labels) < len(rows.names)):
        return rows
    if np.isnan(rows.sample(MOST_ROWS).values[:, list(labels)]).any():
        return rows
    names = [column.name for column in labels.values()]
    return _without(rows, names, f"Skipped as the same in every row: {listing(names)}.")


def _without_sparse(rows: Rows, sparse: SparseColumns) -> Rows:
    numbers = [column.name for column in rows.schema.columns if not column.is_category]
    if not sparse.kept and len(numbers) == len(rows.names):
        raise sparse
    return _without(rows, {*numbers} - {numbers[i] for i in sparse.kept}, sparse.note)


def _without(rows: Rows, names: Any, note: str) -> Rows:
    kept = tuple(column for column in rows.schema.columns if column.name not in names)
    schema = replace(rows.schema, columns=kept, notes=(*rows.schema.notes, note))
    return Mapped(select(rows, schema), Block.weighed, schema)


def _check_family(family: Any, kinds: Any) -> None:
    if family not in ("auto", "gaussian"):
        raise CovaryError(f'family is {family!r}, but must be "auto" or "gaussian".')
    check_kinds(kinds)
    for name, kind in kinds.items():
        if family == "gaussian" and kind != "number":
            raise CovaryError(
                f"One Gaussian has only numbers, so {name!r} cannot be {kind!r}. "
                f"Use {option('family', 'auto')}."
            )


def _check_options(ddof: Any, shrink: Any) -> None:
    if not (isinstance(ddof, Real) and 0 <= float(ddof) < np.inf):
        raise CovaryError(f"ddof is {ddof!r}, but must be a number, 0 or more. Usually it is 1.")
    is_fraction = isinstance(shrink, Real) and shrink is not True and 0 <= float(shrink) <= 1
    if not (is_fraction or (isinstance(shrink, str) and shrink == "auto")):
        raise CovaryError(f'shrink is {shrink!r}, but must be "auto" or a number from 0 to 1.')
