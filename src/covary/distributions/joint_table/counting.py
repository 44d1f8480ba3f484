"""From the rows of a table to the count of each combination of outcomes."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from covary.data import frames
from covary.distributions.joint_table.outcomes import Outcomes, check_size
from covary.errors import CovaryError
from covary.names import as_names, locate


def tally(table: Any, columns: Any, weights: Any) -> tuple[np.ndarray, Outcomes, tuple[str, ...]]:
    """How many rows of a table have each combination of outcomes, and a note on rows left out."""
    if isinstance(table, Mapping):
        table = frames.from_cells(table)
    if not frames.is_frame(table):
        raise CovaryError(f"A table or a mapping of columns is needed, not {type(table).__name__}.")
    frame = nw.from_native(table).lazy().collect()
    known = frames.column_names(table := frame.to_native())
    columns = [name for name in known if name != weights] if columns is None else columns
    names = as_names([known[i] for i in locate(known, columns, "column")], "columns")
    if not names:
        raise CovaryError("A joint table needs at least one column.")
    weight = None if weights is None else _weights(table, known, weights)
    series = [frame.get_column(name) for name in names]
    repeats, encode = None, _encode_pandas
    if not frame.implementation.is_pandas():  # the others group rows faster than they code them
        (series, repeats, weight), encode = _distinct_rows(series, weight), _encode
    codes, labels = zip(*map(encode, series), strict=True)
    skipped = 0
    if incomplete := [column < 0 for column in codes if column.min(initial=0) < 0]:
        kept = ~np.any(incomplete, axis=0)
        skipped = int((~kept if repeats is None else repeats[~kept]).sum())
        codes = tuple(column[kept] for column in codes)
        weight = None if weight is None else weight[kept]

    seen = [np.flatnonzero(np.bincount(column)) for column in codes]
    check_size(dict(zip(names, shape := [len(own) for own in seen], strict=True)))
    outcomes, cell = {}, np.zeros(len(codes[0]), np.int32)
    for name, own, column, label, present in zip(names, series, codes, labels, seen, strict=True):
        code_of = {label[code]: code for code in present.tolist()}
        outcomes[name] = _in_order(code_of, own.dtype)
        place = np.zeros(len(label), np.int32)
        place[[code_of[outcome] for outcome in outcomes[name]]] = range(len(present))
        cell *= len(present)
        cell += place.take(column)
    cells = np.bincount(cell, weight, math.prod(shape)).reshape(shape)
    notes = [f"Left out {skipped:,} of {len(frame):,} rows, which have a missing value."]
    return cells, outcomes, tuple(notes if skipped else ())


def _distinct_rows(series: list[Any], weight: Any) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """The columns of the distinct rows, how often each row occurs, and its total weight."""
    keys = [str(i) for i in range(len(series))]
    first, *others = (column.alias(key) for column, key in zip(series, keys, strict=True))
    totals = [nw.len()]
    if weight is not None:
        others.append(nw.new_series("weight", weight, backend=first.implementation))
        totals.append(nw.col("weight").sum())
    rows = first.to_frame().with_columns(*others).group_by(keys).agg(*totals)
    return [rows[key] for key in keys], rows["len"].to_numpy(), rows[:, -1].to_numpy()


def _encode(series: Any) -> tuple[np.ndarray, Sequence[Hashable]]:
    """Each row's position among some labels, or -1 if it is missing, and those labels."""
    values = (series.fill_nan(None) if series.dtype.is_float() else series).to_list()
    code_of = {label: code for code, label in enumerate(set(values) - {None})}
    return np.array([code_of.get(value, -1) for value in values], np.intp), list(code_of)


def _encode_pandas(series: Any) -> tuple[np.ndarray, Sequence[Hashable]]:
    """The same, without a Python loop over the rows."""
    if (column := series.to_native()).dtype == "category":
        return column.array.codes, column.dtype.categories.tolist()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i" and len(column):
        low, high = int((values := column.to_numpy()).min()), int(values.max())
        if high - low < len(values):  # subtracting is quicker than hashing
            return np.subtract(values, low, dtype=np.int64), range(low, high + 1)
    codes, labels = column.factorize()
    return codes, labels.tolist()


def _weights(table: Any, known: Sequence[Hashable], column: Hashable) -> np.ndarray:
    weight = frames.to_matrix(table, [known[i] for i in locate(known, [column], "column")])[:, 0]
    if (bad := ~((weight >= 0) & (weight < np.inf))).any():
        raise CovaryError(
            f"Row {bad.argmax()} of {column!r} is {weight[bad.argmax()]:g}, but a weight must be "
            "finite and cannot be negative."
        )
    return weight


def _in_order(seen: Any, dtype: Any) -> tuple[Hashable, ...]:
    """These values, in the order of the type's categories if it has one, or else sorted."""
    if categories := getattr(dtype, "categories", None):
        return tuple(label for label in categories if label in seen)
    return tuple(sorted(seen, key=lambda label: (isinstance(label, str), label)))
