"""From the ways of stating a discrete joint to its cells and the outcomes along each axis."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from covary.algebra import arrays, conversion
from covary.errors import CovaryError
from covary.names import as_list, as_names, is_unnamed, listing, unknown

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
            outcomes, zip(*rows, strict=True), conversion.as_floats(list(cells.values()), what)
        )
    else:
        array = np.asarray(conversion.as_floats(cells, what))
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
