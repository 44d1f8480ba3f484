"""Which levels of two columns go together. Mixtures smooth over what a contingency table shows."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

Levels = Mapping[int, np.ndarray]  # by column

_POWER = 3  # so that one row where independence expects 50 is as unlikely as a cell 5 sds out
_UNLIKELY = 1e-3
_EVIDENCE = 30  # minus the log of the chance that independent columns would nest


class Nesting(NamedTuple):
    """The ``fine`` column's level decides the ``coarse`` one's, as a town does its county."""

    fine: int
    coarse: int
    parents: np.ndarray  # for each fine level, the index of the coarse one, or -1 if none was seen

    def implied(self, rows: np.ndarray, levels: Levels) -> np.ndarray:
        """The index of the coarse level that each row should have, or -1."""
        return np.append(self.parents, -1)[_codes(rows[:, self.fine], levels[self.fine])]  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Combinations:
    """Nested columns, and pairs of levels that are each common but all but never seen together."""

    levels: Levels
    nestings: tuple[Nesting, ...]  # the finest first
    unlikely: np.ndarray  # (pairs, 5): a column and its level, another and its level, a p-value

    @classmethod
    def of(cls, rows: np.ndarray, levels: Levels, categories: Container[int]) -> "Combinations":
        codes = {i: 1 + _codes(rows[:, i], own) for i, own in levels.items()}
        nestings, unlikely = [], [np.empty((0, 5))]
        for i, j in combinations(finest_first(levels, categories), 2):
            shape = len(levels[i]) + 1, len(levels[j]) + 1  # with a first place for holes
            counts = np.bincount(codes[i] * shape[1] + codes[j], minlength=shape[0] * shape[1])
            counts = counts.reshape(shape)[1:, 1:]
            if _is_nested(counts):
                parents = np.where(counts.any(axis=1), counts.argmax(axis=1), -1)
                nestings.append(Nesting(i, j, parents))
            # The far corners of two scales are empty by mere correlation, which the mixtures judge.
            elif all(k in categories or len(levels[k]) == 2 for k in (i, j)):
                a, b = np.nonzero((p := _shortfall(counts)) < _UNLIKELY)
                pairs = [0 * a + i, levels[i][a], 0 * b + j, levels[j][b], p[a, b]]
                unlikely.append(np.transpose(pairs))
        return cls(levels, tuple(nestings), np.concatenate(unlikely))

    def restricted(self, column: int, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The probabilities of a column's levels, less those that the other cells rule out."""
        conflicts = np.zeros(probabilities.shape, int)
        for each in self.nestings:
            if column == each.fine:
                own, given = each.parents, _codes(rows[:, each.coarse], self.levels[each.coarse])
            elif column == each.coarse:
                own, given = np.arange(len(self.levels[column])), each.implied(rows, self.levels)
            else:
                continue
            conflicts += (given[:, None] != own) & (given[:, None] >= 0) & (own >= 0)
        if not conflicts.any():
            return probabilities
        odds = (probabilities + 1e-300) * (conflicts == conflicts.min(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def reconcile(self, rows: np.ndarray, holes: np.ndarray) -> None:
        """Give the filled ``holes`` of coarse columns the levels that the fine ones imply."""
        for each in self.nestings:
            implied = each.implied(rows, self.levels)
            which = holes[:, each.coarse] & (implied >= 0)
            rows[which, each.coarse] = self.levels[each.coarse][implied[which]]

    def tails(self, rows: np.ndarray) -> np.ndarray:
        """For each cell, the least p-value of an unlikely pair that it is in, or 1."""
        tails = np.ones(rows.shape)
        for i, first, j, second, p in self.unlikely.tolist():
            both = np.flatnonzero((rows[:, int(i)] == first) & (rows[:, int(j)] == second))
            cells = both[:, None], [int(i), int(j)]
            tails[cells] = np.minimum(tails[cells], p)
        return tails


def finest_first(levels: Levels, categories: Container[int]) -> list[int]:
    """The columns, each before those that it could decide, and a label before its code."""
    return sorted(levels, key=lambda i: (-len(levels[i]), i not in categories))


def _codes(cells: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The index of each cell's level, or -1 if it has none."""
    index = np.searchsorted(levels[:-1], cells)
    return np.where(levels[index] == cells, index, -1)


def _is_nested(counts: np.ndarray) -> bool:
    """Whether each row of a contingency table has one cell, beyond chance."""
    row, column = counts.nonzero()
    if len(row) > len(counts) or not np.diff(row).all():
        return False
    shares = counts.sum(axis=0)[column] / counts.sum()
    return bool((counts[row, column] - 1) @ np.log(shares) < -_EVIDENCE)


def _shortfall(counts: np.ndarray) -> np.ndarray:
    """A p-value for each count, from its ratio to what independence expects."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    return (np.maximum(counts - 0.5, 0.5) / np.maximum(expected, 0.5)) ** _POWER  # type: ignore[no-any-return]
