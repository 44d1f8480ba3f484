"""An average of mixtures, and what it says of the missing cells of rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from covary import kernels
from covary.data.rows import Block
from covary.distributions.components import CellBounds, Components, Conditioned
from covary.models.mixture import halves
from covary.models.mixture.cells import Cells, LevelCells, NumberCells
from covary.models.mixture.combinations import Combinations
from covary.models.mixture.margins import Encoding
from covary.models.mixture.piles import Normals, TwoParts

NEGLIGIBLE = 1e-4  # the weight below which a component is left out of a cell's distribution
REMOTE = 1e-7  # the weight of a component that counts only far from the fitted rows
_TERMS = 2**19  # holes times components, at a time


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Members ``2 p`` and ``2 p + 1`` are mixtures that were fitted to complementary halves.

    Each member is conditioned by itself and the answers are averaged, as over a posterior. The
    first component of a member is one Gaussian of all its rows, and the second is a wider copy of
    that, which takes over far from them.
    """

    encoding: Encoding
    weights: np.ndarray  # (M,): of the members
    starts: np.ndarray  # (M + 1,): each member's first component, and then their number
    log_weights: np.ndarray  # (K,): within a member
    means: np.ndarray  # (K, latent variables)
    factors: np.ndarray  # (K, latent variables, latent variables): lower triangular
    level_shares: Mapping[int, np.ndarray]  # for each column with levels, (K, levels)
    piles: Mapping[int, TwoParts]  # for each column with piled cells, (parts, K)
    combinations: Combinations
    compiled: bool = field(default=False, kw_only=True)

    def for_job(self, rows: float) -> "Ensemble":
        """The same, on the kernel if a job of so many rows calls for it."""
        return self._on_kernel if rows * self.means.size >= kernels.MIXTURE_WORK else self

    def member(self, index: int) -> "Ensemble":
        own = slice(*self.starts[index : index + 2])
        return replace(
            self,
            weights=np.ones(1),
            starts=np.array([0, own.stop - own.start]),
            log_weights=self.log_weights[own],
            means=self.means[own],
            factors=self.factors[own],
            level_shares={i: shares[own] for i, shares in self.level_shares.items()},
            piles={i: parts.take(own) for i, parts in self.piles.items()},
        )

    def reweighted(self, factors: np.ndarray) -> "Ensemble":
        """With the weights in each member multiplied, but for those of the remote components."""
        weights = np.exp(self.log_weights) * factors * ~self._is_remote
        weights /= self.spread(np.add.reduceat(weights, self.starts[:-1]))
        logs = np.where(self._is_remote, self.log_weights, np.log(weights.clip(2 * REMOTE)))
        return replace(self, log_weights=logs)

    @cached_property
    def without_remote(self) -> "Ensemble":
        """For judging rows. The remote components would let one wild cell excuse another."""
        return replace(self, log_weights=np.where(self._is_remote, -np.inf, self.log_weights))

    @cached_property
    def components(self) -> Components:
        covs = self.factors @ self.factors.mT
        return Components(self.log_weights, self.means, covs, self.starts, self.compiled)

    def runs(self, block: Block, every: bool = False) -> Iterator[np.ndarray]:
        """The rows with holes, or ``every`` row, few enough at a time to bound the memory."""
        holes = np.isnan(block.values) @ np.diff(self.encoding.starts)
        rows = np.flatnonzero(holes + every)
        run = np.cumsum(holes[rows] + 2) * len(self.means) // _TERMS
        yield from filter(len, np.split(rows, np.flatnonzero(np.diff(run)) + 1))

    def condition(self, block: Block, holes: bool = True) -> Conditioned:
        latent, bounds = self.encoding.to_latent(block.values), self.encoding.latent_bounds(block)
        has_range = () if bounds is None else np.flatnonzero(block.bounded.any(axis=0))
        bounded = [i for i in self.piles if i in has_range]
        found = self.components.condition(latent, bounds, holes=holes or bool(bounded))
        for i in bounded:
            self._weigh_range_by_parts(i, found, np.array(bounds))
        return found

    def distance(self, found: Conditioned) -> np.ndarray:
        """Each row's squared distance from the nearest component that was fitted to rows."""
        return (found.distance + np.where(self._is_remote, np.inf, 0)).min(axis=1)  # type: ignore[no-any-return]

    def log_densities(self, log_joint: np.ndarray) -> np.ndarray:
        """From ``(n, K)`` to each member's log density of each row, ``(n, M)``."""
        top = np.maximum.reduceat(log_joint, self.starts[:-1], axis=1)
        terms = np.exp(np.maximum(log_joint - self.spread(top), -100))
        return top + np.log(np.add.reduceat(terms, self.starts[:-1], axis=1))

    def responsibilities(self, log_joint: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each component's share of each row, when the members have these weights."""
        top = np.maximum.reduceat(log_joint, self.starts[:-1], axis=1)
        terms = np.exp(np.maximum(log_joint - self.spread(top), -100))
        return terms * self.spread(weights / np.add.reduceat(terms, self.starts[:-1], axis=1))  # type: ignore[no-any-return]

    def spread(self, of_members: np.ndarray) -> np.ndarray:
        """A value for each member, on the last axis, as one for each component."""
        return of_members.repeat(np.diff(self.starts), axis=-1)

    def without_own(self, rows: np.ndarray) -> np.ndarray:
        """For each row, weights that leave out every member that would have been fitted to it."""
        cells = halves.cell_hashes(self.encoding.margins, self.encoding.scores, rows)
        hashes = halves.row_hashes(cells)
        return 2 * self.weights * ~halves.membership(hashes, len(self.weights) // 2)  # type: ignore[no-any-return]

    def shares(self, found: Conditioned, weights: np.ndarray | None = None) -> np.ndarray:
        """``responsibilities``, without those that are negligible."""
        weights = self.weights if weights is None else weights
        shares = self.responsibilities(found.log_joint, weights)
        shares *= shares >= NEGLIGIBLE
        return shares / shares.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def cells(
        self,
        block: Block,
        found: Conditioned | None = None,
        shares: np.ndarray | None = None,
        only: int | None = None,
    ) -> list[Cells]:
        """The distributions of the holes, or of those in ``only`` one column."""
        found, encoding = found or self.condition(block), self.encoding
        shares = self.shares(found) if shares is None else shares
        column = encoding.source[found.column]
        wanted = found.column == encoding.starts[column]
        wanted &= only is None or column == only
        bounds = encoding.latent_bounds(block)
        parts: list[Cells] = []
        for i in encoding.support.levels:
            if len(holes := np.flatnonzero(wanted & (column == i))):
                odds = self._level_probabilities(i, found, holes, shares, bounds)
                parts.append(self._level_cells(i, found.row[holes], block, odds))
                wanted[holes] = False
        for i in self.piles:
            if len(holes := np.flatnonzero(wanted & (column == i))):
                parts.append(self._number_cells(i, found, holes, shares, bounds))
                wanted[holes] = False
        if len(holes := np.flatnonzero(wanted)):
            parts.append(self._number_cells(None, found, holes, shares, bounds))
        return parts

    def two_parts(self, column: int, mean: np.ndarray, sd: np.ndarray, k: np.ndarray) -> Normals:
        """A piled column's holes, to which the Gaussians of components ``k`` give these moments."""
        (pull,), (precision,) = self._likelihood(column, mean, sd, k)
        parts = self.piles[column].take(k).times(pull, precision.clip(0))
        return parts.censored(self.encoding, column)

    @property
    def _is_remote(self) -> np.ndarray:
        return self.log_weights <= math.log(REMOTE)

    @cached_property
    def _on_kernel(self) -> "Ensemble":
        return replace(self, compiled=True)

    def _level_cells(
        self, column: int, row: np.ndarray, block: Block, probabilities: np.ndarray
    ) -> LevelCells:
        return LevelCells(
            row,
            np.full(len(row), column),
            self.encoding.support.levels[column],
            self.combinations.restricted(column, block.values[row], probabilities),
            self.level_shares[column][self.starts[:-1]].mean(axis=0),
            column not in self.encoding.scores,
        )

    def _number_cells(
        self,
        piled: int | None,
        found: Conditioned,
        holes: np.ndarray,
        shares: np.ndarray,
        bounds: CellBounds | None,
    ) -> NumberCells:
        """Of holes in one ``piled`` column, or else in columns without piles."""
        row, column = found.row[holes], self.encoding.source[found.column[holes]]
        sizes, terms, k, weight = _terms(found, holes, shares)
        mean, sd, ends = found.mean.take(terms), found.sd.take(terms), None
        if bounds is not None:
            ends = np.array([side[row, found.column[holes]] for side in bounds])
            ends = self.encoding.within_limits(ends, column)
        if piled is not None:
            parts = self.two_parts(piled, mean, sd, k)
            if ends is not None:
                parts = parts.within(*ends.repeat(sizes, axis=1))
            sizes, weight = sizes * parts.mean.shape[1], (weight[:, None] * parts.weight).ravel()
            mean, sd = parts.mean.ravel(), parts.sd.ravel()
        return NumberCells(self.encoding, row, column, sizes, weight, mean, sd, ends)

    def _weigh_range_by_parts(self, column: int, found: Conditioned, bounds: np.ndarray) -> None:
        """Give a piled column's ranges their probability under two parts, not under a Gaussian."""
        ends = bounds[:, found.row, found.column]
        own = (found.column == self.encoding.starts[column]) & np.isfinite(ends).any(axis=0)
        mean, sd, count = found.mean[own].ravel(), found.sd[own].ravel(), len(self.means)
        ends, k = ends[:, own].repeat(count, axis=1), np.tile(np.arange(count), own.sum())
        log = self.two_parts(column, mean, sd, k).log_mass(*ends)
        log -= Normals(np.ones(1), mean[:, None], sd[:, None]).log_mass(*ends)
        found.log_joint[found.row[own]] += log.reshape(-1, count)

    def _likelihood(
        self, column: int, mean: np.ndarray, sd: np.ndarray, k: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What a row says of a column's variables: their densities given it, over those before.

        The ratio is ``exp(pull y - precision y² / 2)``, for each variable and each term.
        """
        own = self.encoding.variables(column)
        before, after = 1 / np.vecdot(self.factors[:, own], self.factors[:, own]).T, sd**-2
        pull = mean * after - (self.means[:, own].T * before).take(k, axis=1)
        return pull, after - before.take(k, axis=1)

    def _level_probabilities(
        self,
        column: int,
        found: Conditioned,
        holes: np.ndarray,
        shares: np.ndarray,
        bounds: CellBounds | None,
    ) -> np.ndarray:
        """Bayes' rule in each component, as in discriminant analysis.

        The odds of a level are its share of the component, times the ratio of the densities of its
        scores given the row and before it.
        """
        own, scores = self.encoding.variables(column), self.encoding.level_scores(column)
        row, (sizes, terms, k, weight) = found.row[holes], _terms(found, holes, shares)
        terms = terms + len(self.means) * np.arange(scores.shape[1])[:, None]
        pull, precision = self._likelihood(column, found.mean.take(terms), found.sd.take(terms), k)
        log_odds = scores @ pull - scores**2 / 2 @ precision
        log_odds += np.log(self.level_shares[column].T).take(k, axis=1)
        if bounds is not None:
            low, high = (side[row, own.start].repeat(sizes) for side in bounds)
            log_odds[(scores[:, :1] < low) | (scores[:, :1] > high)] = -np.inf
        odds = np.exp(log_odds - log_odds.max(axis=0))
        odds *= weight / odds.sum(axis=0)
        return np.add.reduceat(odds, np.cumsum(sizes) - sizes, axis=1).T


def _terms(found: Conditioned, holes: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
    """For these holes, the components with a share: how many, where, which, and what share."""
    present, count = (shares > 0)[row := found.row[holes]], shares.shape[1]
    sizes = np.count_nonzero(present, axis=1)
    k = np.flatnonzero(present) - (count * np.arange(len(holes))).repeat(sizes)
    weight = shares.take((count * row).repeat(sizes) + k)
    return sizes, (count * holes).repeat(sizes) + k, k, weight
