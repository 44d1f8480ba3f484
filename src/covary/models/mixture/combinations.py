"""Pairs of levels that are each common, but are all but never seen together."""

from collections.abc import Container
from itertools import combinations

import numpy as np

from covary.models.support import Support

_POWER = 3  # so that one row where independence expects 50 is as unlikely as a cell 5 sds out
_UNLIKELY = 1e-3


def unlikely_pairs(rows: np.ndarray, support: Support, categories: Container[int]) -> np.ndarray:
    """For each such pair, a column and its level, another column and its level, and a p-value.

    Mixtures smooth an empty cell of a contingency table over, so this counts the cells. The ratio
    of a count to what independence expects is free of how rare either level is.
    """
    found = [np.empty((0, 5))]
    # The far corners of two scales are empty by mere correlation, which the mixtures judge.
    labels = {i: own for i, own in support.levels.items() if i in categories or len(own) == 2}
    codes = {i: np.searchsorted(levels, rows[:, i]) for i, levels in labels.items()}
    for (i, first), (j, second) in combinations(labels.items(), 2):
        shape = len(first) + 1, len(second) + 1  # with a last place for holes
        counts = np.bincount(codes[i] * shape[1] + codes[j], minlength=shape[0] * shape[1])
        counts = counts.reshape(shape)[:-1, :-1]
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
        p = (np.maximum(counts - 0.5, 0.5) / np.maximum(expected, 0.5)) ** _POWER
        a, b = np.nonzero(p < _UNLIKELY)
        found.append(np.transpose([0 * a + i, first[a], 0 * b + j, second[b], p[a, b]]))
    return np.concatenate(found)


def pair_tails(rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each cell, the least p-value of a pair that it is in, or 1."""
    tails = np.ones(rows.shape)
    for i, first, j, second, p in pairs.tolist():
        both = np.flatnonzero((rows[:, int(i)] == first) & (rows[:, int(j)] == second))
        cells = both[:, None], [int(i), int(j)]
        tails[cells] = np.minimum(tails[cells], p)
    return tails
