"""The margins of a mixture: a shifted logarithm for a number, and scores for a category."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.data.rows import Block
from covary.distributions.components import CellBounds
from covary.models.support import Support

STRAIGHT = 1e-12  # the bend of a straight margin, which spares the formulas a special case
LEAST_NOISE = 1e-8  # a latent variance, which keeps an exact relation from being singular
_FURTHEST = 1e50  # in sds: a fill value such as 1e300 would overflow when squared


class ShiftedLog(NamedTuple):
    """``t = log(1 + bend u) / bend`` for a standardised cell ``u``, in each column.

    That is the three-parameter lognormal, which skews either way and needs no natural zero. Outside
    ``first`` to ``last`` it is straight, with its average slope. So it takes any value, a line
    goes on past the data, and a long tail cannot run away.
    """

    logged: np.ndarray  # whether the user asked for the log, which is then taken first
    centre: np.ndarray
    scale: np.ndarray
    bend: np.ndarray
    first: np.ndarray
    last: np.ndarray
    outer: np.ndarray  # dt/du outside them
    mean: np.ndarray  # of t, like the next: the latent value is t standardised
    sd: np.ndarray

    @classmethod
    def straight(cls, rows: np.ndarray, logged: np.ndarray) -> "ShiftedLog":
        """Standardises rows by a winsorised mean and sd, which a wild cell cannot move."""
        cells, counts = np.sort(_log_where(logged, rows), axis=0), np.sum(rows == rows, axis=0)
        columns, cut = np.arange(len(counts)), counts // 20
        low, high = cells[cut, columns], cells[counts - 1 - cut, columns]
        cells = np.where(low < high, cells.clip(low, high), cells)
        centre = low + _mean(cells - low)
        scale = np.sqrt(_mean((cells - centre) ** 2))
        scale = np.where(scale > 0, scale, np.where(centre != 0, abs(centre), 1))
        zero = np.zeros(len(counts))
        return cls(
            logged, centre, scale, zero + STRAIGHT, zero - 1, zero + 1, zero + 1, zero, zero + 1
        )

    def fitted(self, rows: np.ndarray, bend: np.ndarray) -> "ShiftedLog":
        """With these bends, and with latent values of mean 0 and sd 1 in these rows."""
        u = self.standardize(rows)
        least, most = np.fmin.reduce(u, initial=-0.1), np.fmax.reduce(u, initial=0.1)
        # A tenth of the range further, but only halfway to where the logarithm ends.
        room, pole = (most - least) / 10, -1 / bend
        first = np.maximum(least - room, np.where(bend > 0, (least + pole) / 2, -np.inf))
        last = np.minimum(most + room, np.where(bend < 0, (most + pole) / 2, np.inf))
        raw = self._replace(bend=bend, first=first, last=last, mean=0 * bend, sd=0 * bend + 1)
        mean = _mean(t := raw.to_latent(rows))
        sd = np.sqrt(_mean((t - mean) ** 2))
        varies, spread = sd > 1e-6, np.sqrt(_mean((u - _mean(u)) ** 2))
        outer = np.divide(sd, spread, out=np.ones(len(sd)), where=varies)
        return raw._replace(outer=outer, mean=mean, sd=np.where(varies, sd, 1))

    def take(self, columns: np.ndarray) -> "ShiftedLog":
        return ShiftedLog._make(field.take(columns) for field in self)

    def with_long_tail(self, cells: np.ndarray) -> "ShiftedLog":
        """Going on along its tangent toward each of these cells, if that is the gentler slope."""
        tangent = 1 / (1 + self.bend * self.standardize(cells).clip(self.first, self.last))
        return self._replace(outer=np.fmin(self.outer, tangent))

    def standardize(self, cells: np.ndarray) -> np.ndarray:
        return (_log_where(self.logged, cells) - self.centre) / self.scale  # type: ignore[no-any-return]

    def to_latent(self, cells: np.ndarray) -> np.ndarray:
        return self._bent(self.standardize(cells))

    def log_slope(self, cells: np.ndarray) -> np.ndarray:
        """The log of the derivative of ``to_latent``."""
        inner = (u := self.standardize(cells)).clip(self.first, self.last)
        log = np.log(
            np.where(abs(u - inner) > 0, 1 / self.outer, 1 + self.bend * inner)
            * self.scale
            * self.sd
        )
        return -log - np.where(self.logged, _log_where(self.logged, cells), 0)  # type: ignore[no-any-return]

    @np.errstate(over="ignore")
    def to_cells(self, latent: np.ndarray, repeats: np.ndarray | int = 1) -> np.ndarray:
        """The inverse of ``to_latent``, with each margin serving so many entries in turn."""
        # The arguments are large, so the arithmetic is folded into the margins and done in place.
        ends = np.log1p(self.bend * self.first), np.log1p(self.bend * self.last)
        terms = self.sd * self.bend, self.mean * self.bend, np.minimum(*ends), np.maximum(*ends)
        slope, offset, first, last = np.repeat(terms, repeats, axis=-1)
        beyond = latent * slope + offset
        inner = np.minimum(np.maximum(beyond, first), last)
        beyond -= inner
        cells = np.expm1(inner, out=inner)
        cells += beyond / np.repeat(self.outer, repeats)
        cells *= np.repeat(self.scale / self.bend, repeats)
        cells += np.repeat(self.centre, repeats)
        if self.logged.any():
            np.exp(cells, out=cells, where=np.repeat(self.logged, repeats))
        return cells  # type: ignore[no-any-return]

    def _bent(self, u: np.ndarray) -> np.ndarray:
        inner = u.clip(self.first, self.last)
        t = np.log1p(self.bend * inner) / self.bend + (u - inner) * self.outer
        return (t - self.mean) / self.sd  # type: ignore[no-any-return]


@np.errstate(divide="ignore")
def _log_where(logged: np.ndarray, cells: np.ndarray) -> np.ndarray:
    if not logged.any():
        return cells
    return np.log(np.maximum(cells, 0), out=np.array(cells), where=logged)  # type: ignore[no-any-return]


def _mean(cells: np.ndarray) -> np.ndarray:
    seen, ones = cells == cells, np.ones(len(cells))
    return (ones @ np.where(seen, cells, 0)) / np.maximum(ones @ seen, 1)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Encoding:
    """A table's rows as latent rows: one variable for a number, and a few for a category."""

    support: Support
    margins: ShiftedLog  # of every column, though those of categories are idle
    scores: Mapping[int, np.ndarray]  # for each category, (levels, variables)
    piled: np.ndarray  # (2, d): whether cells pile up at each limit
    gaps: np.ndarray  # (2, d): how far beyond the limit those cells are put

    @cached_property
    def source(self) -> np.ndarray:
        """The table's column for each latent variable."""
        columns = range(len(self.support.low))
        return np.repeat(
            columns, [len(self.scores[i].T) if i in self.scores else 1 for i in columns]
        )

    @cached_property
    def starts(self) -> np.ndarray:
        """Each column's first latent variable, and then their number."""
        return np.searchsorted(self.source, np.arange(len(self.support.low) + 1))

    @cached_property
    def limits(self) -> np.ndarray:
        return np.array([self.support.low, self.support.high])

    @cached_property
    def open_limits(self) -> np.ndarray:
        """The limits ``(2, d)`` that a column only approaches, and infinities for the others."""
        reached = self.piled | self.support.whole
        reached[:, list(self.support.levels)] = True
        return np.where(reached, [[-np.inf], [np.inf]], self.limits)

    def variables(self, column: int) -> slice:
        return slice(*self.starts[column : column + 2])

    def level_scores(self, column: int) -> np.ndarray:
        """The latent values of each level of a category or an ordered column."""
        if column in self.scores:
            return self.scores[column]
        return self.column_to_latent(column, self.support.levels[column])[:, None]

    def column_to_latent(self, column: int, cells: np.ndarray) -> np.ndarray:
        """By the column's margin alone, without its gaps."""
        return self.margins.take(np.array([column])).to_latent(cells)

    def to_latent(self, rows: np.ndarray) -> np.ndarray:
        latent = self.margins.to_latent(rows).clip(-_FURTHEST, _FURTHEST)
        if self.gaps.any():
            latent -= self.gaps[0] * (rows <= self.support.low)
            latent += self.gaps[1] * (rows >= self.support.high)
        if not self.scores:
            return latent
        latent = latent.take(self.source, axis=1)
        for i, scores in self.scores.items():
            seen = np.flatnonzero(rows[:, i] == rows[:, i])
            latent[seen, self.variables(i)] = scores[rows[seen, i].astype(np.intp)]
        return latent

    def within_limits(self, ends: np.ndarray, column: np.ndarray) -> np.ndarray:
        """Latent ranges ``(2, h)``, ended by open limits too: below 0.5 is from 0 to 0.5."""
        floor, ceiling = self.margins.to_latent(self.open_limits)[:, column]
        narrowed = np.array([np.maximum(ends[0], floor), np.minimum(ends[1], ceiling)])
        return np.where(np.isfinite(ends).any(axis=0) & (narrowed[0] < narrowed[1]), narrowed, ends)

    def latent_bounds(self, block: Block) -> CellBounds | None:
        if block.bounds is None:
            return None
        low, high = map(self.margins.to_latent, self.support.rounding_to(*block.bounds))
        # A range outside the support is taken as no information, rather than as impossible.
        unbounded = ~(low < high) | (block.values == block.values)
        low = np.where(unbounded, -np.inf, np.minimum(low, _FURTHEST))
        high = np.where(unbounded, np.inf, np.maximum(high, -_FURTHEST))
        return low.take(self.source, axis=1), high.take(self.source, axis=1)
