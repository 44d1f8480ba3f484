"""Choosing each column's margin from the data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covary.data.rows import Block
from covary.models.mixture.margins import LEAST_NOISE, STRAIGHT, Encoding, ShiftedLog
from covary.models.support import Support, Tally

_MOST_SCORES = 4
_GAP = 0.5  # latent sds, so that components tell a pile from the values next to it
_LEVEL_NOISE = 0.08  # of a category's scores, which have variance 1
_ROUNDING = 0.2  # of the variance that rounding to the steps between tied values would have


def straight_encoding(
    rows: np.ndarray, support: Support, categories: Mapping[int, int], margins: ShiftedLog
) -> Encoding:
    """Standardised numbers, and scores for the ``categories``, which maps them to their sizes."""
    margins = margins.fitted(rows, np.full(rows.shape[1], STRAIGHT))
    standard = margins.to_latent(rows)
    standard[:, list(categories)] = rows[:, list(categories)]
    scores = _optimal_scores(standard, categories)
    gaps = np.zeros((2, rows.shape[1]))
    return Encoding(support, margins, scores, gaps > 0, gaps)


def bent(encoding: Encoding, bends: np.ndarray, rows: np.ndarray, free: np.ndarray) -> Encoding:
    """With these bends, and with the piles of the ``free`` columns set apart."""
    margins = encoding.margins.fitted(rows, bends)
    return replace(encoding, margins=margins, gaps=_GAP * (encoding.piled & free))


class Ties(NamedTuple):
    """The steps between each column's neighbouring values, at which some cells are tied."""

    column: np.ndarray  # (steps,), like the next
    share: np.ndarray  # of the column's cells, that are tied at the step's ends
    ends: np.ndarray  # (2, steps)
    is_constant: np.ndarray  # (d,)

    @classmethod
    def of(cls, tallies: list[Tally]) -> "Ties":
        values, counts = map(np.concatenate, zip(*tallies, strict=True))
        sizes = np.array([len(tally.values) for tally in tallies])
        column, tied = np.arange(len(sizes)).repeat(sizes), counts[1:] + counts[:-1] - 2
        step = np.flatnonzero((column[1:] == column[:-1]) & (tied > 0))
        share = tied[step] / (2 * np.bincount(column, counts)[column[step]])
        return cls(column[step], share, values[[step, step + 1]], sizes < 2)

    def noise(self, encoding: Encoding) -> np.ndarray:
        """A least variance for each latent variable, lest a component collapse on tied values."""
        low, high = encoding.margins.take(self.column).to_latent(self.ends)
        squares = np.bincount(self.column, self.share * (high - low) ** 2, len(self.is_constant))
        noise = LEAST_NOISE + _ROUNDING * squares / 12
        noise[self.is_constant], noise[list(encoding.scores)] = 1, _LEVEL_NOISE
        return noise[encoding.source]  # type: ignore[no-any-return]


def latent_block(encoding: Encoding, block: Block, weights: np.ndarray) -> Block:
    return Block(encoding.to_latent(block.values), weights, encoding.latent_bounds(block))


def _optimal_scores(rows: np.ndarray, sizes: Mapping[int, int]) -> dict[int, np.ndarray]:
    """For each category, the few scores of its levels that the other columns predict best.

    These are Fisher's optimal scores, from a canonical correlation with a ridge. ``rows`` has
    standardised numbers, and the indices of levels in the categories.
    """
    designs, contrasts = list(np.nan_to_num(rows).T[:, :, None]), {}
    for i, size in sizes.items():
        indicators = rows[:, [i]] == np.arange(size)
        counts = indicators.sum(axis=0) + 0.5
        root = np.sqrt(counts / counts.sum())[:, None]
        # Uncorrelated contrasts of mean 0 and sd 1, which span every function of the level.
        contrasts[i] = (
            np.linalg.qr(root, mode="complete")[0][:, 1:] / root if size > 1 else 0 * root
        )
        designs[i] = indicators @ contrasts[i]
    if large := [i for i in sizes if sizes[i] > 2]:
        owner = np.repeat(np.arange(len(designs)), [design.shape[1] for design in designs])
        ridged = (design := np.hstack(designs)).T @ design
        ridged += (len(owner) + len(rows) / 20) * np.eye(len(owner))
        inverse = np.linalg.inv(ridged)
        for i in large:
            own = np.ix_(owner == i, owner == i)
            explained = ridged[own] - np.linalg.inv(inverse[own])
            contrasts[i] = contrasts[i] @ np.linalg.eigh(explained)[1][:, ::-1][:, :_MOST_SCORES]
    return contrasts
