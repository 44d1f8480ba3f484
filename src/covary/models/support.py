"""The values that each column can hold."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.data.request import KINDS
from covary.data.rows import Block
from covary.data.schema import Schema
from covary.errors import CovaryError, option

FEWEST_CELLS = 8  # in fewer, whole numbers and a common sign may be chance
MOST_STEPS = 12  # the most distinct numbers that are taken for the levels of a scale
MOST_LEVELS = 100
POINT_MASS = 0.03  # the share of cells at an end of a column's range that makes that end a limit
_FULL_SCALES = (1, 100)  # of proportions and percentages


class Tally(NamedTuple):
    """The distinct values of a column in ascending order, and how often each was seen."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray) -> "Tally":
        return cls(*np.unique(cells[cells == cells], return_counts=True))

    def piles_up(self, end: int) -> bool:
        """Whether the least (0) or greatest (-1) value is a point mass, as zero spending is."""
        if len(self.values) <= 2 or _kind_of(self) == "ordered":
            return False
        inner = self.counts[1:6] if end == 0 else self.counts[-6:-1]
        return bool(self.counts[end] >= max(POINT_MASS * self.counts.sum(), 3 * inner.max() + 2))


@dataclass(frozen=True, eq=False)
class Support:
    """Each column's limits, whether it is whole, and its levels if it has few.

    >>> support = Support(np.array([0.0]), np.array([np.inf]), np.array([True]), {})
    >>> print(support.nearest(np.array([-0.7, 2.6]), np.array([0, 0])))
    [0. 3.]
    """

    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray
    levels: Mapping[int, np.ndarray]  # ascending; a category's are the indices of its labels

    @classmethod
    def unlimited(cls, size: int) -> "Support":
        return cls(np.full(size, -np.inf), np.full(size, np.inf), np.zeros(size, bool), {})

    @classmethod
    def of(
        cls, schema: Schema, sample: Block, tallies: list[Tally], kinds: Mapping[Hashable, str]
    ) -> "Support":
        """What a sample shows of each column, unless ``kinds`` says what it is."""
        support, levels = cls.unlimited(len(tallies)), {}
        for i, (column, tally) in enumerate(zip(schema.columns, tallies, strict=True)):
            if column.levels is not None:
                levels[i] = np.arange(len(column.levels), dtype=float)
                continue
            # A detection limit shows that the column is measured, and how far it may reach.
            ends = np.concatenate([np.empty(0), *(side[:, i] for side in sample.bounds or ())])
            ends = ends[np.isfinite(ends)]
            kind = kinds.get(column.name) or ("number" if len(ends) else _kind_of(tally))
            if (
                kind == "whole"
                and column.name not in kinds
                and _is_code(schema, sample.values, i, tally)
            ):
                kind = "ordered"
            _check_kind(column.name, kind, tally)
            if kind == "ordered":
                levels[i] = tally.values
            support.whole[i] = kind != "number" and _is_whole(tally)
            if tally.counts.sum() + len(ends) >= FEWEST_CELLS:
                support.low[i], support.high[i] = _limits(tally, ends)
        return cls(support.low, support.high, support.whole, levels)

    @cached_property
    def is_unlimited(self) -> bool:
        limited = np.isfinite([self.low, self.high]).any()
        return not (limited or self.whole.any() or self.levels)

    def kinds(self, schema: Schema) -> dict[Hashable, str]:
        """Each column's kind, as one of ``KINDS``."""
        kinds = {}
        for i, column in enumerate(schema.columns):
            if i in self.levels:
                kinds[column.name] = KINDS[2 + (column.is_category and not column.ordered)]
            else:
                kinds[column.name] = KINDS[int(self.whole[i])]
        return kinds

    def nearest(self, values: np.ndarray, column: np.ndarray) -> np.ndarray:
        """The legal value nearest to each of these cells."""
        legal = np.clip(values, self.low.take(column), self.high.take(column))
        if self.whole.any():
            np.rint(legal, out=legal, where=self.whole.take(column))
            legal += 0  # no negative zero
        for i, levels in self.levels.items():
            cells = np.flatnonzero((column == i) & (values == values))
            legal[cells] = levels[np.searchsorted(_midpoints(levels), values[cells])]
        return legal  # type: ignore[no-any-return]

    def rounding_to(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The range of real numbers whose nearest legal value is in a range, for rows ``(..., d)``.

        If no legal value is in it, the low end is not below the high one.
        """
        first = np.where(self.whole, np.ceil(low) - 0.5, low)
        last = np.where(self.whole, np.floor(high) + 0.5, high)
        first = np.where(low <= self.low, -np.inf, np.where(low > self.high, np.inf, first))
        last = np.where(high >= self.high, np.inf, np.where(high < self.low, -np.inf, last))
        for i, levels in self.levels.items():
            edges = np.r_[-np.inf, _midpoints(levels), np.inf]
            first[..., i] = edges[np.searchsorted(levels, low[..., i])]
            last[..., i] = edges[np.searchsorted(levels, high[..., i], "right")]
        return first, last


def _midpoints(levels: np.ndarray) -> np.ndarray:
    return levels[:-1] / 2 + levels[1:] / 2  # type: ignore[no-any-return]


def _is_whole(tally: Tally) -> bool:
    return bool((tally.values == np.rint(tally.values)).all())


def _kind_of(tally: Tally) -> str:
    size, cells = len(tally.values), tally.counts.sum()
    if cells < FEWEST_CELLS:
        return "number"
    # Values seen once estimate the share of values not yet seen (Good, 1953).
    complete = size <= 2 or (size <= MOST_STEPS and tally.counts.min() > 1 and cells >= 4 * size)
    if complete and size > 1:
        return "ordered"
    return "whole" if _is_whole(tally) else "number"


def _is_code(schema: Schema, rows: np.ndarray, column: int, tally: Tally) -> bool:
    """Whether a column has one number for each level of some category."""
    size = len(tally.values)
    for i, other in enumerate(schema.columns):
        if other.levels is not None and abs(len(other.levels) - size) <= size / 10:
            pairs = rows[:, [i, column]][~np.isnan(rows[:, [i, column]]).any(axis=1)]
            if len(pairs) >= 2 * size and len(np.unique(pairs, axis=0)) <= min(
                size, len(other.levels)
            ):
                return True
    return False


def _check_kind(name: Hashable, kind: str, tally: Tally) -> None:
    remedy = f"Use {option('kinds', {name: 'number'})}."
    if kind == "whole" and not _is_whole(tally):
        fraction = tally.values[tally.values != np.rint(tally.values)][0]
        raise CovaryError(f"Column {name!r} cannot be whole: it holds {fraction:.12g}. {remedy}")
    if kind == "ordered" and len(tally.values) > MOST_LEVELS:
        raise CovaryError(
            f"Column {name!r} has {len(tally.values):,} values, but an ordered column may have "
            f"{MOST_LEVELS}. {remedy}"
        )


def _limits(tally: Tally, ends: np.ndarray) -> tuple[float, float]:
    """Zero for a column of one sign, an end where cells pile up, and the top of a full scale."""
    values = np.union1d(tally.values, ends)
    least, most = values[0], values[-1]
    low = 0 if least > 0 or (least == 0 and 0 not in ends) else -np.inf
    high = 0 if least < 0 and (most < 0 or (most == 0 and 0 not in ends)) else np.inf
    if len(ends) or len(values) <= MOST_STEPS:
        return low, high
    # The outermost values crowd up to a full scale, and none passes it.
    for top in _FULL_SCALES[: 1 + (low == 0)]:
        if max(most, -least) <= top:
            high = top if _crowds(most, values[-6], top) else high
            low = -top if _crowds(-least, -values[5], top) else low
    return least if tally.piles_up(0) else low, most if tally.piles_up(-1) else high


def _crowds(last: float, sixth: float, top: float) -> bool:
    """Whether the last six values are close, and the ``top`` is no further than they span."""
    return bool(last == top or top - last <= last - sixth < last / 10)
