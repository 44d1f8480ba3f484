"""From the ways of stating a discrete joint to its cells and the outcomes along each axis."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from covary.algebra import arrays
from covary.data import frames
from covary.errors import CovaryError
from covary.names import as_list, as_names, is_unnamed, listing, locate, unknown

MOST_CELLS = 50_000_000
MOST_VARIABLES = 32

Outcomes = dict[Hashable, tuple[Hashable, ...]]


def check_size(counts: Mapping[Hashable, int]) -> None:
    """Refuse a table that is too large, given each variable's number of outcomes."""
    if len(counts) > MOST_VARIABLES or math.prod(counts.values()) > MOST_CELLS:
        widest = max(counts, key=counts.__getitem__)
        raise CovaryError(
            f"A joint table of these {len(counts)} variables has {math.prod(counts.values()):,} "
            f"cells, and the limits are {MOST_VARIABLES} variables and {MOST_CELLS:,} cells. Use "
            f"fewer variables, or group the {counts[widest]:,} outcomes of {widest!r}."
        )


def read_cells(cells: Any, variables: Any, what: str) -> tuple[np.ndarray, Outcomes]:
    """An array, a pandas object or a mapping from outcomes, as cells that have been checked."""
    if hasattr(cells, "iloc"):
        cells, variables = _from_pandas(cells, variables)
    if isinstance(cells, Mapping):
        rows = [key if isinstance(key, tuple) else (key,) for key in cells]
        if len({len(row) for row in rows}) != 1:
            raise CovaryError(f"Each key of {what} must hold one outcome of every variable.")
        seen = [dict.fromkeys(column) for column in zip(*rows, strict=True)]
        outcomes = _name(variables, seen)
        array = _fill(
            outcomes, zip(*rows, strict=True), arrays.as_floats(list(cells.values()), what)
        )
    else:
        array = np.asarray(arrays.as_floats(cells, what))
        outcomes = _name(variables, [range(size) for size in array.shape])
        if array.shape != (shape := tuple(map(len, outcomes.values()))):
            raise CovaryError(
                f"{what} has shape {array.shape}, but the outcomes of {listing(outcomes)} "
                f"need {shape}."
            )
    if (bad := ~((array >= 0) & (array < np.inf))).any():
        where = arrays.first_true(bad)
        raise CovaryError(
            f"The cell for {describe(outcomes, where)} is {array[where]:g}, but {what} must be "
            "finite and cannot be negative."
        )
    return array, outcomes


def _from_pandas(cells: Any, variables: Any) -> tuple[Any, Any]:
    """The cells by their outcomes, or as an array if they have no labels, and the variables."""
    if all(is_unnamed(tuple(axis)) and axis.name is None for axis in cells.axes):
        return cells.to_numpy(), variables
    names = [name for axis in cells.axes for name in axis.names]
    cells = cells.stack(list(range(cells.columns.nlevels))) if cells.ndim == 2 else cells
    if cells.index.has_duplicates:
        raise CovaryError(
            f"The outcome {cells.index[cells.index.duplicated()][0]!r} appears twice."
        )
    if variables is None:
        variables = [i if name is None else name for i, name in enumerate(names)]
    elif len(names) > 1 and set(names) == set(as_list(variables)):
        cells = cells.reorder_levels(as_list(variables))
    return dict(cells.items()), variables


def describe(outcomes: Outcomes, where: Sequence[int]) -> str:
    """A cell, for a message."""
    cells = zip(outcomes.items(), where, strict=True)
    return ", ".join(f"{name}={labels[i]!r}" for (name, labels), i in cells)


def _name(variables: Any, found: Sequence[Any]) -> Outcomes:
    """Each variable's outcomes: those that ``variables`` states, or else those ``found``."""
    names = as_names(range(len(found)) if variables is None else variables, "the variables")
    if len(names) != len(found):
        raise CovaryError(f"The table has {len(found)} axes, but there are {len(names)} variables.")
    labels = list(variables.values()) if isinstance(variables, Mapping) else found
    check_size(dict(zip(names, map(len, labels), strict=True)))
    return {
        name: as_names(own, f"the outcomes of {name!r}")
        for name, own in zip(names, labels, strict=True)
    }


def _fill(outcomes: Outcomes, columns: Iterable[Sequence[Hashable]], values: Any) -> np.ndarray:
    """Cells that are zero, but for a value at each row of outcomes."""
    array = np.zeros([len(labels) for labels in outcomes.values()], values.dtype)
    index = (find(name, outcomes[name], own) for name, own in zip(outcomes, columns, strict=True))
    array[tuple(index)] = values
    return array


def find(name: Hashable, labels: Sequence[Hashable], wanted: Iterable[Hashable]) -> list[int]:
    """The positions of a variable's outcomes. Unlike a variable, an outcome is never a position."""
    lookup = {label: i for i, label in enumerate(labels)}
    try:
        return [lookup[label] for label in wanted]
    except KeyError as missing:
        raise unknown(missing.args[0], labels, f"{name} outcome") from None
    except TypeError:
        raise CovaryError(f"An outcome of {name!r} must be one of {listing(labels)}.") from None


def tally(table: Any, columns: Any, weights: Any) -> tuple[np.ndarray, Outcomes, tuple[str, ...]]:
    """How many rows of a table have each combination of outcomes, and a note on rows left out."""
    import narwhals as nw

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
    keys = [str(i) for i in range(len(names))]  # pandas allows names that are not text
    series = [frame.get_column(name).alias(key) for name, key in zip(names, keys, strict=True)]
    series = [each.fill_nan(None) if each.dtype.is_float() else each for each in series]
    weight = np.ones(len(frame)) if weights is None else _weights(table, known, weights)
    weighed = nw.new_series("weight", weight, backend=frame.implementation)
    rows = series[0].to_frame().with_columns(*series[1:], weighed).drop_nulls()
    check_size({name: rows[key].n_unique() for name, key in zip(names, keys, strict=True)})

    counts = rows.group_by(keys).agg(nw.col("weight").sum())
    outcomes = {name: _in_order(counts[key]) for name, key in zip(names, keys, strict=True)}
    cells = _fill(outcomes, (counts[key].to_list() for key in keys), counts["weight"].to_numpy())
    skipped = len(frame) - len(rows)
    notes = [f"Left out {skipped:,} of {len(frame):,} rows, which have a missing value."]
    return cells, outcomes, tuple(notes if skipped else ())


def _weights(table: Any, known: Sequence[Hashable], column: Hashable) -> np.ndarray:
    weight = frames.to_matrix(table, [known[i] for i in locate(known, [column], "column")])[:, 0]
    if (bad := ~((weight >= 0) & (weight < np.inf))).any():
        raise CovaryError(
            f"Row {bad.argmax()} of {column!r} is {weight[bad.argmax()]:g}, but a weight must be "
            "finite and cannot be negative."
        )
    return weight


def _in_order(column: Any) -> tuple[Hashable, ...]:
    """The distinct values, in the order of their categories if they have one, or else sorted."""
    seen = set(column.to_list())
    if categories := getattr(column.dtype, "categories", None):
        return tuple(label for label in categories if label in seen)
    return tuple(sorted(seen, key=lambda label: (isinstance(label, str), label)))
