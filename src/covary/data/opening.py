"""The one way in: any kind of table as ``Rows``."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from covary.data import frames, labelled
from covary.data.choosing import Choice, Request, check_width
from covary.data.memory import InMemory, as_table, open_frame
from covary.data.rows import Rows
from covary.data.schema import Schema
from covary.data.selection import select, with_categories
from covary.errors import CovaryError
from covary.names import Names, as_list, as_names, is_label, locate, unknown


def open_rows(
    table: Any,
    columns: Any = None,
    weights: Any = None,
    *,
    categories: bool = False,
    kinds: Mapping[Any, str] | None = None,
) -> Rows:
    """These ``columns`` of a table, or else all that hold measurements.

    With ``categories``, text, categoricals and booleans take part too, and a cell such as ``<0.5``
    is read as a range. ``kinds`` says which columns are a "category" or "ordered", or are a
    "number" or "whole", whatever they look like.

    >>> rows = open_rows({"arm": ["b", "a", "b", None]}, categories=True)
    >>> rows.schema.columns[0].levels, rows.sample(4).values[:, 0]
    (('a', 'b'), array([ 1.,  0.,  1., nan]))
    """
    if isinstance(table, Rows):
        return table
    named = None if columns is None else as_list(columns)
    return _open(table, Request(named, None, categories, {} if kinds is None else kinds), weights)


def read_rows(table: Any, schema: Schema, weights: Any = None) -> Rows:
    """A table in the columns and levels of a fitted model, under the table's own names."""
    if isinstance(table, Rows):
        return select(table, schema)
    return _open(table, Request(schema.names, None, schema.bounds, known=schema.columns), weights)


def is_lazy(table: Any) -> bool:
    """Whether this is a path, a Polars LazyFrame or a Dask collection."""
    if isinstance(table, str | os.PathLike):
        return True
    return hasattr(type(table), "__dask_graph__") or hasattr(type(table), "sink_parquet")


def _open(table: Any, request: Request, weights: Any) -> Rows:
    is_dask, in_column = hasattr(type(table), "__dask_graph__"), is_label(weights)
    request = replace(request, weights=weights) if in_column and weights is not None else request
    if is_lazy(table) and not in_column and (frames.is_frame(table) or not is_dask):
        raise CovaryError("For a table that is read in batches, weights must name a column.")
    if is_lazy(table) and not is_dask:
        from covary.data.files.table import open_table
        from covary.data.streaming import open_stream

        return open_stream(open_table(table), request, keep=request.known is None)
    given, table = table, table if is_dask else as_table(table)
    if is_dask:
        from covary.data import partitions

        table = partitions.with_whole_rows(table)
    request = _in_own_labels(table, request)
    weights = request.weights if in_column else weights
    if frames.is_frame(table):
        return (
            partitions.open_frame(table, request)
            if is_dask
            else open_frame(table, request, weights)
        )
    names = request.columns or [i for i in range(table.shape[1]) if i != request.weights]
    choice = Choice(Schema.of_numbers(names), {})
    rows = (
        partitions.open_array(table, choice, weights)
        if is_dask
        else InMemory(given, weights, choice)
    )
    return _with_levels(rows, request)


def _in_own_labels(table: Any, request: Request) -> Request:
    labels, columns = frames.column_names(table), request.columns
    if request.known is not None:
        columns = frames.match(table, tuple(columns or ()))
    elif columns is not None:
        columns = _named(table, labels, list(columns))
    # Names that were given to the columns of a matrix serve for the other arguments too.
    named = not frames.is_frame(table) and columns and isinstance(columns[0], str)
    find = partial(_find, columns if named else labels)
    weights = None if request.weights is None else _find(labels, request.weights)
    kinds = {find(name): kind for name, kind in request.kinds.items()}
    return replace(request, columns=columns, weights=weights, kinds=kinds)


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
