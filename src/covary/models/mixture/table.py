"""From a table to a ``MixtureFit``: the sample that is fitted, and what all its rows show."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covary.data.rows import Block, Rows, resample
from covary.distributions.gaussian import Gaussian
from covary.errors import CovaryError
from covary.kernels.blas import one_blas_thread
from covary.models.margins import Margins
from covary.models.mixture.fit import ColumnTraits, fit_ensemble, stand_ins
from covary.models.mixture.fitted import MixtureFit
from covary.models.mixture.robust import fit_robustly
from covary.models.relations import related_columns
from covary.models.support import Support, Tally

MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000
_FEW_ROWS = 5  # for each column
_MOST_BREAKING = 0.03  # the share of rows that may break a relation that is taken as exact
_FENCE = 2  # sds beyond the fitted cells


@dataclass(frozen=True, eq=False)
class SampledTable:
    """A table, and as many of its rows as mixtures are fitted to."""

    rows: Rows
    sample: Block
    support: Support
    is_discrete: bool  # whether some column has levels or a point mass

    @classmethod
    def of(cls, rows: Rows, kinds: Mapping[Hashable, str]) -> "SampledTable":
        sample = _equally_weighted(rows.sample(most := _most_rows(rows)).weighed(), most)
        tallies = [Tally.of(column) for column in sample.values.T]
        support = Support.of(rows.schema, sample, tallies, kinds)
        is_discrete = support.levels or any(t.piles_up(end) for t in tallies for end in (0, -1))
        return cls(rows, sample, support, bool(is_discrete))

    @property
    def weight(self) -> float:
        """How many rows the sample is worth."""
        return float(self.sample.row_weights.sum())

    def fit(
        self, margins: Margins, single: Gaussian | None, distances: np.ndarray | None
    ) -> tuple[MixtureFit, list[str]]:
        """The mixtures and their notes. They are robust if given the rows' robust ``distances``."""
        columns, size, notes = self.rows.schema.columns, len(self.rows.names), []
        categories = {i: len(c.levels) for i, c in enumerate(columns) if c.levels is not None}
        related, logged = np.zeros(size, bool), np.isin(range(size), list(margins.of))
        # A robust fit also finds relations that hold only for its bulk, as among zero discounts.
        breaking = 0 if distances is None else np.mean(distances == np.inf)
        if single is not None and breaking <= _MOST_BREAKING:
            related[self.rows.schema.numbers] = related_columns(single)
        traits = ColumnTraits(self.support, categories, logged, related, single)
        if self.rows.count > (most := _most_rows(self.rows)):
            notes.append(f"The mixtures were fitted to a random sample of {most:,} rows.")
        if self.weight < _FEW_ROWS * size:
            notes.append(f"There are few rows for {size} columns, so correlations were shrunk.")
        with one_blas_thread():
            if distances is None:
                ensemble, ignored = fit_ensemble(self.sample, traits), 0
            else:
                ensemble, ignored = fit_robustly(self.sample, traits, distances)
        if ignored:
            notes.append(f"The fit left out {ignored:,} unlikely cell{'s' * (ignored > 1)}.")
        totals = self.rows.reduce(_Totals.of)
        fences = self._fences(totals.extent, categories)
        return MixtureFit(ensemble, margins, *totals.counts(), fences, related), notes

    def _fences(self, extent: np.ndarray, categories: Mapping[int, int]) -> np.ndarray:
        cells, (least, most) = stand_ins(self.sample, self.support), np.nan_to_num(extent)
        spread = np.nanstd(np.where(np.isnan(cells).all(axis=0), 0, cells - least), axis=0)
        reach = _FENCE * spread + 1e-6 * np.maximum(abs(least), abs(most))
        reach[list(categories)] = list(categories.values())
        low, high = np.minimum(self.support.low, least), np.maximum(self.support.high, most)
        return np.array([least - reach, most + reach]).clip(low, high)


class _Totals(NamedTuple):
    sums: np.ndarray  # of the weights' squares and fractions, and of those of rows and of columns
    extent: np.ndarray  # (2, d): each column's least and greatest cell

    @classmethod
    def of(cls, block: Block) -> "_Totals":
        seen = ~np.isnan(cells := stand_ins(block := block.weighed()))
        weights = seen.any(axis=1) * block.row_weights
        sums = [weights @ weights, (weights % 1).sum(), weights.sum(), *weights @ seen]
        extent = [way.reduce(cells, initial=np.nan) for way in (np.fmin, np.fmax)]
        return cls(np.array(sums), np.array(extent))

    def __add__(self, other: "_Totals") -> "_Totals":  # type: ignore[override]
        least, most = zip(self.extent, other.extent, strict=True)
        return _Totals(self.sums + other.sums, np.array([np.fmin(*least), np.fmax(*most)]))

    def counts(self) -> tuple[float, np.ndarray]:
        """The rows that have a cell, and that have each column, as ``fit`` counts weights."""
        squares, fractions, n, *counts = self.sums.tolist()
        worth = n / squares if fractions else 1
        return n * worth if fractions else int(n), np.array(counts) * worth


def _most_rows(rows: Rows) -> int:
    return min(MOST_ROWS, max(_MOST_CELLS // len(rows.names), 200))


def _equally_weighted(sample: Block, most: int) -> Block:
    """Rows that have a cell. Whole weights become copies, and others are scaled to their worth."""
    sample = sample.take(~np.isnan(stand_ins(sample)).all(axis=1))
    if sample.bounds is not None and not np.isfinite(sample.bounds).any():
        sample = sample._replace(bounds=None)
    if not len(sample.values):
        raise CovaryError("The table has no rows with values in them, so there is nothing to fit.")
    if (weights := sample.weights) is None:
        return sample
    if (weights % 1).any():
        return sample._replace(weights=weights * (weights.sum() / (weights @ weights)))
    return sample.take(resample(weights, int(min(weights.sum(), most))))._replace(weights=None)
