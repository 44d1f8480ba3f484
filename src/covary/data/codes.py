"""Runs of nines, such as -999, that stand for a missing cell and would be fitted as numbers."""

import warnings
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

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


class _Ends(NamedTuple):
    """The range of each column, with any nines at either end counted apart from the rest."""

    height: int
    low: np.ndarray
    high: np.ndarray
    nines: dict[tuple[int, float], list[int]]  # by column and code, its first two rows

    def __add__(self, later: "_Ends") -> "_Ends":  # type: ignore[override]
        nines = dict(self.nines)
        for key, rows in later.nines.items():
            nines[key] = [*nines.get(key, ()), *(self.height + row for row in rows)][:2]
        low, high = np.fmin(self.low, later.low), np.fmax(self.high, later.high)
        return _Ends(self.height + later.height, low, high, nines)


def refuse_codes(rows: Rows, settled: Collection[Hashable], where: Callable[[int], str]) -> None:
    """Refuse a code that repeats far from the other numbers, in a column that is not ``settled``.

    Far is also below zero by 99 or more, in a column that is otherwise never negative.
    """
    ends = rows.reduce(_ends)
    lows, highs = ends.low.tolist(), ends.high.tolist()
    for (position, value), places in sorted(ends.nines.items()):
        column, low, high = rows.schema.columns[position], lows[position], highs[position]
        if column.is_category or column.name in settled or len(places) < 2 or not high > low:
            continue
        if max(low - value, value - high) > _FAR * (high - low) or value <= -99 < 0 <= low:
            code = f"{value:.0f}" if value.is_integer() else f"{value:.7g}"
            raise CovaryError(
                f"{where(places[0])}: column {column.name!r} has {code} more than once, and "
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


def _ends(block: Block) -> _Ends:
    values, nines = block.values, {}
    # NumPy is slow to reduce short rows.
    ends = _extremes(np.asfortranarray(values) if values.flags.c_contiguous else values)
    for position in np.flatnonzero(_are_nines(ends).any(axis=0)).tolist():
        column = values[:, position].copy()
        while len(codes := ends[_are_nines(ends[:, position]), position]):
            rows = np.flatnonzero(column == codes[0])
            nines[position, float(codes[0])], column[rows] = rows[:2].tolist(), np.nan
            ends[:, position] = _extremes(column)
    return _Ends(len(values), ends[0], ends[1], nines)
