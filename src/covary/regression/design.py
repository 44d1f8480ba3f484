"""A table's columns as predictors: each category becomes a column for each level but the first."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from covary.algebra import backend
from covary.data import frames, labelled
from covary.data.opening import is_lazy, read_rows
from covary.data.rows import Block, Rows
from covary.data.schema import Column, Schema
from covary.data.selection import select
from covary.errors import CovaryError, CovaryWarning
from covary.names import listing, locate

MOST_COLUMNS = 5_000


class Design(NamedTuple):
    """How rows become the matrix of a regression."""

    schema: Schema  # of the predictors, with the levels that were seen
    in_full: Hashable | None = None  # without an intercept, the category that keeps its first level

    @property
    def names(self) -> tuple[Hashable, ...]:
        """``dose``, ``smoker`` for true or false, and ``species=Gentoo`` for a level."""
        names: list[Hashable] = []
        for column in self.schema.columns:
            if column.levels is None or (_is_boolean(column) and column.name != self.in_full):
                names.append(column.name)
            else:
                names += (f"{column.name}={column.levels[code]}" for code in self._codes(column))
        return tuple(names)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """A hole in a category is a hole in each of its columns."""
        parts = [np.empty((len(values), 0))]
        for column, cells in zip(self.schema.columns, values.T[:, :, None], strict=True):
            is_number = column.levels is None
            parts.append(cells if is_number else (cells == self._codes(column)) + 0 * cells)
        return np.hstack(parts)

    def read(self, table: Any) -> np.ndarray:
        """The matrix of a new table, or of one row as a mapping. Every cell must be known."""
        is_one_row = labelled.is_series(table) and str(self.schema.names[0]) in table.index
        table = table if is_one_row else with_named_columns(table)
        if isinstance(table, Mapping) or is_one_row:
            cells = np.broadcast_arrays(
                *(np.array(cell, object, ndmin=1) for _, cell in table.items())
            )
            table = dict(zip(table.keys(), (each.tolist() for each in cells), strict=True))
        with warnings.catch_warnings(action="ignore", category=CovaryWarning):  # of a new level
            values = _whole(read_rows(table, self.schema))
        if len(holes := np.argwhere(np.isnan(values))):
            row, column = holes[0, 0], self.schema.columns[holes[0, 1]]
            wanted = "a number" if column.levels is None else f"one of {listing(column.levels)}"
            raise CovaryError(f"X needs {wanted} in row {row}, column {column.name!r}.")
        return self.encode(values)

    def _codes(self, column: Column) -> np.ndarray:
        return np.arange(column.name != self.in_full, len(column.levels or ()))


def with_named_columns(table: Any) -> Any:
    """Records, and a series or an array with labels in it, as a table. Anything else as it is."""
    if hasattr(type(table), "to_frame"):
        return frame if needs_design(frame := table.to_frame()) else table
    if isinstance(table, list) and table and isinstance(table[0], dict):
        return frames.from_cells(table)
    if isinstance(table, list | np.ndarray) and _has_text(table):
        columns = np.array(table, object).reshape(len(table), -1).T
        return {str(i): list(column) for i, column in enumerate(columns)}
    return table


def in_declared_order(table: Any) -> Any:
    """pandas' categories marked as ordered, so that the first is the reference, as in R."""
    if not hasattr(table, "select_dtypes"):
        return table
    categories = table.select_dtypes("category").items()
    return table.astype({name: cells.cat.as_ordered().dtype for name, cells in categories})


def needs_design(table: Any) -> bool:
    """Whether this is a file, or has a column that is not numbers."""
    if isinstance(table, Rows) or is_lazy(table):
        return True
    if isinstance(table, Mapping):
        return any(map(_has_text, table.values()))
    if not frames.is_frame(table):
        return False
    import narwhals as nw

    kinds = frames.wrap(table).schema.values()
    return not all(kind.is_numeric() or kind == nw.Boolean for kind in kinds)


def read_table(rows: Rows, y: Any, intercept: bool) -> tuple[Design, np.ndarray, np.ndarray]:
    """The design, its matrix, and ``y``, which names a column or is a number for each row."""
    predictors, notes = list(rows.schema.columns), list(rows.schema.notes)
    values = _whole(rows)
    if isinstance(y, str):
        y = _target(predictors.pop(at := locate(rows.names, y, "column")[0]), values[:, at])
        values = np.delete(values, at, axis=1)
    if np.shape(y) != (len(values),):
        raise CovaryError(
            f"y has shape {np.shape(y)}, but ({len(values)},) is needed: a value for each row of X."
        )
    pairs = zip(predictors, values[y == y].T, strict=True)
    used = [_as_seen(column, cells, intercept) for column, cells in pairs]
    if idle := [old.name for old, new in zip(predictors, used, strict=True) if new is None]:
        notes.append(f"Skipped as empty, or as having one value: {listing(idle)}.")
    schema = Schema(tuple(filter(None, used)), tuple(notes))
    if not schema.columns:
        raise CovaryError(" ".join(["The table has no column to regress on.", *notes]))
    first = next((column.name for column in schema.columns if column.is_category), None)
    design = Design(schema, None if intercept else first)
    check_width(len(design.names))
    return design, design.encode(_whole(select(rows, schema))), y


def check_width(count: int) -> None:
    if count > MOST_COLUMNS:
        raise CovaryError(
            f"X has {count:,} columns, and the limit is {MOST_COLUMNS:,}. With few rows, a "
            "GaussianProcess with a linear kernel is the same model."
        )


def _has_text(cells: Any) -> bool:
    if isinstance(cells, list | tuple):
        return any(map(_has_text, [cell for cell in cells if not isinstance(cell, float | int)]))
    if backend.library(cells) not in (None, "numpy"):
        return False
    cells = np.asarray(cells)
    return cells.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in cells.flat)


def _whole(rows: Rows) -> np.ndarray:
    block: Block = rows.sample(rows.count)
    if block.bounds is not None and (limited := np.isfinite(block.bounds).any(axis=(0, 1))).any():
        raise CovaryError(
            f"Column {rows.names[limited.argmax()]!r} has cells such as <0.5, which are limits and "
            "not values. Draw them first with impute, and pool the regressions."
        )
    return block.values


def _is_boolean(column: Column) -> bool:
    return [str(level).lower() for level in column.levels or ()] == ["false", "true"]


def _target(column: Column, cells: np.ndarray) -> np.ndarray:
    if column.is_category and not _is_boolean(column):
        raise CovaryError(
            f"Column {column.name!r} holds labels, but a regression predicts numbers. For the "
            "probability of each label, use given."
        )
    return cells


def _as_seen(column: Column, cells: np.ndarray, intercept: bool) -> Column | None:
    """The column as the rows that are used have it, or None if it can explain nothing."""
    seen = cells[~np.isnan(cells)]
    if column.levels is None:
        return column if len(seen) > 1 and (np.ptp(seen) or not intercept) else None
    levels = tuple(column.levels[int(code)] for code in np.unique(seen))
    return replace(column, levels=levels) if len(levels) > 1 else None
