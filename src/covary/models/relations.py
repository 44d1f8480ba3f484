"""Totals, copies and constants, which stay exact in what is filled and drawn."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from covary.algebra.covariance import LowRank
from covary.algebra.holes import VIOLATED
from covary.data.rows import Block, no_bounds
from covary.distributions.gaussian import Gaussian, belief_of
from covary.distributions.holes import Solver
from covary.models.margins import Margins
from covary.models.support import Support

_ROUND_OFF = 1e-6  # in sds: how far an implied cell may be from the legal value that it stands for
_TRIES = 4


def related_columns(gaussian: Gaussian) -> np.ndarray:
    """Whether each variable follows exactly from the others."""
    belief, size = belief_of(gaussian), len(gaussian.names)
    if isinstance(belief.covariance, LowRank) or gaussian.rank == size:
        return np.asarray(belief.sd() == 0)
    plan = Solver(belief, 0).plan
    exact = ~plan.noise.any(axis=1)
    related = (abs(plan.matrix[plan.dependents]) > plan.floor[:, None])[exact].any(axis=0)
    related[plan.dependents[exact]] = True
    # Those that are only nearly determined by the basis may be exactly determined with each other.
    doubtful = np.flatnonzero(np.any(plan.matrix[plan.dependents[~exact]], axis=0))
    doubtful = np.r_[doubtful, plan.dependents[~exact]]
    solved = Solver(belief, 0).solve(np.where(doubtful[:, None] == range(size), np.nan, plan.mean))
    related[solved.column[solved.sd == 0]] = True
    return related  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Relations:
    """The exact relations between some of a table's columns."""

    columns: np.ndarray  # their positions in the table
    solver: Solver  # of the Gaussian of those columns
    margins: Margins  # of those columns
    support: Support  # of the table

    def implied(self, rows: np.ndarray) -> np.ndarray:
        """The rows with each hole filled that their other cells determine."""
        rows = np.array(rows)
        rows[:, self.columns] = self._snapped(self._determine(rows[:, self.columns]))
        return rows

    def broken(self, rows: np.ndarray) -> np.ndarray:
        """For each row and related column, whether it disagrees with what the others imply."""
        solved = self.solver.solve(self.margins.to_latent(rows[:, self.columns]), holes=False)
        broken = np.zeros((len(rows), len(self.columns)), bool)
        broken[:, self.solver.plan.dependents] = solved.status == VIOLATED
        return broken

    def restored(self, block: Block, filled: np.ndarray, first: int | None = None) -> np.ndarray:
        """The ``filled`` rows, in which each hole keeps its fill unless others determine it.

        The column ``first`` is kept before any other, and then the cells that have bounds. If that
        makes a cell illegal, such as a negative part of a known total, the cell is set to the
        nearest legal value, and is the first to be kept on the next try. Where no levels of the
        ordered columns add up, they may take any value within their ends.
        """
        seen, wanted = block.values[:, self.columns], filled[:, self.columns]
        low, high = (side[:, self.columns] for side in block.bounds or no_bounds(filled.shape))
        priority = (
            self._priority + np.isfinite([low, high]).any(axis=0) + 2 * (self.columns == first)
        )
        filled, which = np.array(filled), np.flatnonzero(np.isnan(seen).any(axis=1))
        for attempt in range(_TRIES):
            chosen = self._choose(seen[which], wanted[which], priority[which])
            filled[which[:, None], self.columns] = chosen
            legal = self._nearest(chosen).clip(low[which], high[which])
            wrong = np.isnan(seen[which]) & (legal != chosen)
            wanted[which], priority[which] = legal, np.where(wrong, 4 + attempt, priority[which])
            if not len(which := which[wrong.any(axis=1)]):
                return filled
        if any(i in self.support.levels for i in self.columns.tolist()):
            relaxed = self._without_levels(self.support.whole)
            filled[which] = relaxed.restored(block.take(which), filled[which], first)
        return filled

    def reachable(self, block: Block, filled: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The ends of intervals, each moved to where the rest of its row can be legal."""
        ends = np.array(ends)
        for i in self.columns.tolist():
            if len(rows := np.flatnonzero(np.isnan(block.values[:, i]))):
                trial = filled[rows]
                trial[:, i] = ends[rows, i]
                ends[rows, i] = self.restored(block.take(rows), trial, i)[:, i]
        return ends

    @cached_property
    def unrounded(self) -> "Relations":
        """For means, which need not be whole."""
        return self._without_levels(np.zeros_like(self.support.whole))

    def _without_levels(self, whole: np.ndarray) -> "Relations":
        ends = np.array([self.support.low, self.support.high])
        for i, levels in self.support.levels.items():
            ends[:, i] = levels[[0, -1]]
        return replace(self, support=Support(ends[0], ends[1], whole, {}))

    @cached_property
    def _priority(self) -> np.ndarray:
        """Below 1. Whole columns are kept first, and otherwise the basis before its dependents."""
        return (2 * self.support.whole[self.columns] + self.solver.plan.in_basis) / 4  # type: ignore[no-any-return]

    def _choose(self, seen: np.ndarray, wanted: np.ndarray, priority: np.ndarray) -> np.ndarray:
        cells = self._determine(seen)
        while len(rows := np.flatnonzero(np.isnan(cells).any(axis=1))):
            first = np.where(np.isnan(cells[rows]), priority[rows], -1).argmax(axis=1)
            cells[rows, first] = np.nan_to_num(wanted[rows, first])
            cells[rows] = self._determine(cells[rows])
        return np.where(np.isnan(seen), self._snapped(cells), seen)

    def _determine(self, cells: np.ndarray) -> np.ndarray:
        solved, cells = self.solver.solve(self.margins.to_latent(cells)), np.array(cells)
        row, column, mean = (part[solved.sd == 0] for part in solved[:3])
        cells[row, column] = self.margins.to_cells(mean, column)
        return cells

    def _nearest(self, cells: np.ndarray) -> np.ndarray:
        columns = np.tile(self.columns, len(cells))
        return self.support.nearest(cells.ravel(), columns).reshape(cells.shape)

    def _snapped(self, cells: np.ndarray) -> np.ndarray:
        """Without round-off, and whole where the column is."""
        legal = self._nearest(cells)
        near = abs(legal - cells) <= _ROUND_OFF * self.solver.plan.unit
        return np.where(
            near, legal, np.where(self.support.whole[self.columns], cells.round(), cells)
        )
