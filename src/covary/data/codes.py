"""Runs of nines, such as -999, that stand for a missing cell and would be fitted as numbers."""

import warnings
from collections.abc import Callable, Collection, Hashable
from functools import partial

import numpy as np

from covary.data.refusals import Places, passing
from covary.data.request import Request
from covary.data.rows import Block, Rows
from covary.errors import CovaryError, CovaryWarning, option

_WHOLE = 10.0 ** np.arange(1, 16) - 1
_DECIMAL = [float("9" * n + "." + "9" * places) for n in range(1, 7) for places in range(1, 8 - n)]
_BOTH = np.array([*_WHOLE, *_DECIMAL, *np.array(_DECIMAL, np.float32)])
_NINES = np.sort([*-_BOTH, *_BOTH[_BOTH > 10]])  # 9 and 9.9 are too often measurements
_FAR = 2  # times the range of the other values


def refuse_codes(rows: Rows, settled: Collection[Hashable], where: Callable[[int], str]) -> None:
    """Refuse a code that repeats far from the other numbers, in a column that is not ``settled``.

    Far is also below zero by 99 or more, in a column that is otherwise never negative.
    """
    ends = np.concatenate(rows.reduce(_ends))
    for position in np.flatnonzero(_are_nines(ends).any(axis=0)).tolist():
        if (column := rows.schema.columns[position]).is_category or column.name in settled:
            continue
        ends, nines, places, heights = zip(*rows.reduce(partial(_nines, position)), strict=True)
        low, high = np.fmin.reduce(ends, axis=None), np.fmax.reduce(ends, axis=None)
        places = np.concatenate(list(map(np.add, places, np.cumsum([0, *heights]))))
        codes, first, counts = np.unique(np.concatenate(nines), True, return_counts=True)
        far = (np.maximum(low - codes, codes - high) / _FAR > high - low) | (codes <= -99) & (
            low >= 0
        )
        for i in np.flatnonzero(far & (counts > 1) & (high > low)):
            code = f"{codes[i]:.0f}" if codes[i].is_integer() else f"{codes[i]:.7g}"
            raise CovaryError(
                f"{where(places[first[i]])}: column {column.name!r} has {code} more than once, and "
                f"otherwise runs from {low:g} to {high:g}. If that marks a hole, "
                f"{passing('missing', code, 'make it missing')}; if it is a measurement, pass "
                f"{option('kinds', {column.name: 'number'})}."
            )


def warn_of_codes(rows: Rows, request: Request) -> None:
    """The same finding in a table that a program has built, and so may mean as it is."""
    try:
        if request.categories and request.known is None and not request.robust:
            refuse_codes(rows, request.kinds, Places())
    except CovaryError as found:
        warnings.warn(str(found), CovaryWarning, stacklevel=5)


def _are_nines(values: np.ndarray) -> np.ndarray:
    return _NINES.take(_NINES.searchsorted(values), mode="clip") == values  # type: ignore[no-any-return]


def _extremes(values: np.ndarray) -> np.ndarray:
    return np.array([end.reduce(values, initial=np.nan) for end in (np.fmin, np.fmax)])


def _ends(block: Block) -> list[np.ndarray]:
    values = block.values  # NumPy is slow to reduce short rows
    return [_extremes(np.asfortranarray(values) if values.flags.c_contiguous else values)]


def _nines(position: int, block: Block) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, int]]:
    """The extremes of a column's other numbers, its nines, their rows, and the count of rows."""
    nines = _are_nines(values := block.values[:, position])
    return [(_extremes(values[~nines]), values[nines], np.flatnonzero(nines), len(values))]
