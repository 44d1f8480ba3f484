"""From the rows of a table to the count of each combination of outcomes."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from covary import kernels
from covary.data import frames
from covary.data.libraries.base import OpenColumn
from covary.data.memory import as_frame
from covary.distributions.joint_table.outcomes import MOST_CELLS, Outcomes, check_size, find
from covary.errors import CovaryError
from covary.kernels.threads import map_chunks
from covary.names import as_names, locate

Coded = tuple[np.ndarray, Sequence[Hashable]]  # each row's index among labels, or -1; the labels


class _PartCounts(NamedTuple):
    """Those of a run of rows."""

    cells: np.ndarray
    places: dict[Hashable, dict[Hashable, int]]  # of each outcome that was seen, along its axis
    complete: int  # rows


def tally(table: Any, columns: Any, weights: Any) -> tuple[np.ndarray, Outcomes, tuple[str, ...]]:
    """How many rows of a table have each combination of outcomes, and a note on rows left out."""
    collect = getattr(type(table), "collect", None) or getattr(type(table), "compute", None)
    if not frames.is_frame(frame := as_frame(collect(table) if collect else table)):
        raise CovaryError(f"A table or a mapping of columns is needed, not {type(table).__name__}.")
    known = frame.columns
    columns = [name for name in known if name != weights] if columns is None else columns
    if not (names := as_names([known[i] for i in locate(known, columns, "column")], "columns")):
        raise CovaryError("A joint table needs at least one column.")
    weight = None if weights is None else _weights(frame, known, weights)
    count, rows = partial(_count, {name: frame[name] for name in names}, weight), len(frame)
    halves = map_chunks(count, rows, max((rows + 1) // 2, min(rows + 1, kernels.LARGE)))
    outcomes = {
        name: _in_order({label for half in halves for label in half.places[name]}, frame[name])
        for name in names
    }
    check_size(shape := {name: len(labels) for name, labels in outcomes.items()})
    cells = np.zeros(list(shape.values()))
    for half in halves:
        own = [np.array(list(half.places[name].values()), int) for name in names]
        places = [np.array(find(n, outcomes[n], half.places[n]), int) for n in names]
        cells[np.ix_(*places)] += half.cells[np.ix_(*own)]
    skipped = rows - sum(half.complete for half in halves)
    notes = [f"Left out {skipped:,} of {rows:,} rows, which have a missing value."]
    return cells, outcomes, tuple(notes if skipped else ())


def _count(columns: dict[Hashable, OpenColumn], weight: Any, start: int, stop: int) -> _PartCounts:
    coded = [_encode(cells.part(start, stop)) for cells in columns.values()]
    weight = None if weight is None else weight[start:stop]
    if incomplete := [codes < 0 for codes, _ in coded if codes.min() < 0]:
        kept = np.flatnonzero(~np.any(incomplete, axis=0))
        coded = [(codes[kept], labels) for codes, labels in coded]
        weight = None if weight is None else weight[kept]
    if math.prod(len(labels) for _, labels in coded) > min(stop - start, MOST_CELLS):
        coded = list(map(_without_unused, coded))
    check_size(dict(zip(columns, shape := [len(labels) for _, labels in coded], strict=True)))
    cell = np.zeros(len(coded[0][0]), np.min_scalar_type(math.prod(shape) + max(shape)))
    for codes, labels in coded:
        cell *= len(labels)
        np.add(cell, codes, out=cell, dtype=cell.dtype, casting="unsafe")
    counts, places = np.bincount(cell, None, math.prod(shape)).reshape(shape), {}
    seen = np.nonzero(counts)
    for name, (_, labels), codes in zip(columns, coded, seen, strict=True):
        places[name] = {labels[code]: code for code in set(codes.tolist())}
    cells = counts if weight is None else np.bincount(cell, weight, counts.size).reshape(shape)
    return _PartCounts(cells, places, len(cell))


def _encode(cells: OpenColumn) -> Coded:
    if cells.storage == "integer":  # subtracting is quicker than hashing
        values = cells.numbers(0, len(cells))
        low, high = values.min(), values.max()
        if low > -(2**31) and high < 2**31 and int(high) - int(low) < len(cells):  # and no NaN
            codes = np.subtract(values, low, dtype=np.int32, casting="unsafe")
            return codes, range(int(low), int(high) + 1)
    return cells.coded


def _without_unused(coded: Coded) -> Coded:
    codes, labels = coded
    used = np.bincount(codes, minlength=len(labels)) > 0
    return (used.cumsum() - 1)[codes], [labels[i] for i in np.flatnonzero(used).tolist()]


def _weights(table: Any, known: Sequence[Hashable], column: Hashable) -> np.ndarray:
    weight = frames.to_matrix(table, [known[i] for i in locate(known, [column], "column")])[:, 0]
    if (bad := ~((weight >= 0) & (weight < np.inf))).any():
        raise CovaryError(
            f"Row {bad.argmax()} of {column!r} is {weight[bad.argmax()]:g}, but a weight must be "
            "finite and cannot be negative."
        )
    return weight


def _in_order(seen: Any, cells: OpenColumn) -> tuple[Hashable, ...]:
    """These values, in the order of the column's levels if it has one, or else sorted."""
    if levels := cells.order():
        return tuple(label for label in levels if label in seen)
    return tuple(sorted(seen, key=lambda label: (isinstance(label, str), label)))
