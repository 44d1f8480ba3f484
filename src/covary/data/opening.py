"""The one way in: any kind of table as ``Rows``."""

import os
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from covary.data import frames, labelled
from covary.data.choosing import Choice, check_width
from covary.data.codes import warn_of_codes
from covary.data.libraries.base import OpenFrame
from covary.data.memory import InMemory, as_frame, as_table, open_frame
from covary.data.request import Request
from covary.data.rows import Rows
from covary.data.schema import Schema
from covary.data.selection import present_columns, select, with_categories
from covary.errors import CovaryError
from covary.names import Names, as_list, as_names, is_label, is_unnamed, locate, unknown


def opened(table: Any) -> Any:
    """A file as a ``Table`` and a frame as an ``OpenFrame``, so that either is opened only once."""
    if is_file(table):
        from covary.data.files.table import open_table

        return open_table(table)
    if is_dask(table) and not frames.is_frame(table):
        if table.ndim != 2:
            raise CovaryError(f"The table has shape {table.shape}, but (rows, columns) is needed.")
        return table.rechunk({1: -1})  # so that each row is in one chunk
    return table if is_dask(table) else as_frame(table)


def open_rows(
    table: Any,
    columns: Any = None,
    weights: Any = None,
    *,
    categories: bool = False,
    kinds: Mapping[Any, str] | None = None,
    ignore: Collection[Hashable] = (),
    robust: bool = False,
) -> Rows:
    """These ``columns`` of a table, or else all that hold measurements.

    With ``categories``, text, categoricals and booleans take part too, and a cell such as ``<0.5``
    is read as a range. ``kinds`` says which columns are a "category" or "ordered", or are a
    "number" or "whole", whatever they look like. Those to ``ignore`` are left out with no note.

    A far code such as -999 is refused in a file. Elsewhere it gets a warning with ``categories``,
    unless the fit is to be ``robust`` to it.

    >>> rows = open_rows({"arm": ["b", "a", "b", None]}, categories=True)
    >>> rows.schema.columns[0].levels, rows.sample(4).values[:, 0]
    (('a', 'b'), array([ 1.,  0.,  1., nan]))
    """
    if isinstance(table, Rows):
        return table
    named = None if columns is None else as_list(columns)
    request = Request(named, None, categories, kinds or {}, ignore, robust=robust)
    return _open(opened(table), request, weights)


def read_rows(table: Any, schema: Schema, weights: Any = None) -> Rows:
    """A table in the columns and levels of a fitted model, under the table's own names.

    A category that the table lacks is all holes.
    """
    if isinstance(table, Rows):
        return select(table, schema)
    present = present_columns(schema, partial(_has, table := opened(table), schema))
    request = Request(present.names, None, schema.bounds, known=present.columns)
    rows = _open(table, request, weights)
    if present is schema:
        return rows
    own = dict(zip(present.names, rows.names, strict=True))
    columns = (replace(column, name=own.get(column.name, column.name)) for column in schema.columns)
    return select(rows, Schema(tuple(columns)))


def _has(table: Any, schema: Schema, name: Hashable) -> bool:
    """Whether the table has this column of the schema, by name or by position."""
    if is_file(table):
        return table.find(str(name)) is not None
    labels = frames.column_names(table if is_dask(table) else as_table(table))
    by_position = len(labels) == len(schema.names) and is_unnamed(labels)
    return by_position or (frames.is_frame(table) and name in labels)


def is_lazy(table: Any) -> bool:
    """Whether this is a path, a Polars LazyFrame or a Dask collection."""
    return is_file(table) or is_dask(table)


def is_dask(table: Any) -> bool:
    return hasattr(type(table), "__dask_graph__")


def is_file(table: Any) -> bool:
    """Whether this is read as a file is: a path, a LazyFrame, or either of them opened."""
    kind = type(table)
    is_path = isinstance(table, str | os.PathLike)
    return is_path or hasattr(kind, "sink_parquet") or hasattr(kind, "whole_column")


def _open(table: Any, request: Request, weights: Any) -> Rows:
    if in_column := is_label(weights):
        request = replace(request, weights=weights)
    elif is_file(table) or (is_dask(table) and frames.is_frame(table)):
        raise CovaryError("For a table that is read in batches, weights must name a column.")
    if is_file(table):
        from covary.data.streaming import open_stream

        return open_stream(table, request, keep=request.known is None)
    if is_dask(table):
        from covary.data import partitions
    request = _in_own_labels(own := table if is_dask(table) else as_table(table), request)
    weights = request.weights if in_column else weights
    if frames.is_frame(own) and is_dask(own):
        rows: Rows = partitions.open_frame(own, request)
    elif frames.is_frame(own):
        rows = open_frame(own, request, weights)
    else:
        left_out = {request.weights, *request.ignore}
        names = request.columns or [i for i in range(own.shape[1]) if i not in left_out]
        matrix = partitions.open_array if is_dask(own) else InMemory
        rows = _with_levels(matrix(table, weights, Choice(Schema.of_numbers(names), {})), request)
    warn_of_codes(rows, request)
    return rows


def _in_own_labels(table: Any, request: Request) -> Request:
    labels, columns = frames.column_names(table), request.columns
    if request.known is not None:
        columns = frames.match(table, tuple(columns or ()))
    elif columns is not None:
        columns = _named(table, labels, list(columns))
    # Names that were given to the columns of a matrix serve for the other arguments too.
    named = columns if columns and isinstance(columns[0], str) else None
    find = partial(_find, labels if frames.is_frame(table) else named or labels)
    weights = None if request.weights is None else _find(labels, request.weights)
    kinds = {find(name): kind for name, kind in request.kinds.items()}
    ignore = {name for name in request.ignore if name in labels}  # one may be the index
    if columns is None and isinstance(table, OpenFrame):
        ignore |= set(table.index) - kinds.keys()
    return replace(request, columns=columns, weights=weights, kinds=kinds, ignore=ignore)


def _find(labels: Names, key: Hashable) -> Hashable:
    return labels[locate(labels, [key], "column")[0]]


def _named(table: Any, labels: Names, columns: list[Any]) -> Names:
    if not frames.is_frame(table) and all(isinstance(name, str) for name in columns):
        frames.match(table, columns)  # these give the columns of a matrix their names
        return as_names(columns, "columns")
    if lacking := [name for name in columns if isinstance(name, str) and name not in labels]:
        raise unknown(lacking[0], labels, "column")
    return tuple(labels[i] for i in labelled.locate_once(labels, columns))


def _with_levels(rows: Rows, request: Request) -> Rows:
    """A matrix holds numbers, though they may be the levels of a category."""
    if request.known is not None:
        pairs = zip(request.known, rows.names, strict=True)
        if not any(column.is_category for column in request.known):
            return rows
        return select(rows, Schema(tuple(replace(column, name=name) for column, name in pairs)))
    check_width(rows.names if request.columns is None else request.columns)
    forced = [name for name in rows.names if request.is_category(name)]
    return with_categories(rows, forced) if forced and request.categories else rows
