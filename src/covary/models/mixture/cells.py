"""The distribution of each missing cell by itself, in the table's units."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from covary.algebra.triangle import LOG_2PI
from covary.distributions.sigma_points import gauss_hermite
from covary.models.mixture.margins import Encoding, ShiftedLog

if TYPE_CHECKING:
    from covary.distributions.box.interval import Interval

_TOLERANCE = 1e-7  # in latent sds, of the last step toward a quantile
_TAIL_FREEDOM = 40
_LEAST_RATIO = 1e-9  # so that a wild number is blamed, and not the levels that it contradicts
_MEAN_NODES, _SD_NODES, _BOUNDED_NODES = 3, 16, 32


@dataclass(frozen=True, eq=False)
class NumberCells:
    """Cells whose latent values are mixtures of normals. The terms of a cell are adjacent."""

    encoding: Encoding
    row: np.ndarray  # (h,), like the next two
    column: np.ndarray
    sizes: np.ndarray  # how many terms each cell has
    weight: np.ndarray  # (terms,), like the next two
    latent_mean: np.ndarray
    latent_sd: np.ndarray
    bounds: np.ndarray | None  # (2, h): the latent range that each cell is known to be in

    def estimate(self) -> np.ndarray:
        return self.mean()

    def mean(self) -> np.ndarray:
        weights, values = self._quadrature(_MEAN_NODES)
        return self._sum((weights * values).sum(axis=0))

    def sd(self) -> np.ndarray:
        weights, values = self._quadrature(_SD_NODES)
        values -= self._sum((weights * values).sum(axis=0)).repeat(self.sizes)
        return np.sqrt(self._sum((weights * values**2).sum(axis=0)))  # type: ignore[no-any-return]

    @np.errstate(all="ignore")
    def quantile(self, level: float | np.ndarray) -> np.ndarray:
        """By Newton's method on the normal score of the CDF, within a shrinking bracket."""
        from scipy.special import ndtri

        level = np.broadcast_to(level, self.row.shape)
        each = self.latent_mean + self.latent_sd * self._term_quantile(level.repeat(self.sizes))
        low, high = (way.reduceat(each, self._firsts) for way in (np.minimum, np.maximum))
        point, target = self._sum(each), ndtri(level)
        cells, open_ = self, np.arange(len(point))
        for _ in range(100):
            below, density = cells._cdf(at := point[open_])
            score = ndtri(below.clip(0, 1))
            past = score > target[open_]
            low[open_[~past]], high[open_[past]] = at[~past], at[past]
            step = (target[open_] - score) * np.exp(-(score * score + LOG_2PI) / 2) / density
            inside = (low[open_] <= at + step) & (at + step <= high[open_])
            point[open_] = np.where(inside, at + step, (low[open_] + high[open_]) / 2)
            moving = abs(point[open_] - at) > _TOLERANCE * (1 + abs(at))
            if not moving.any():
                break
            cells, open_ = cells._take(moving), open_[moving]
        return self._margins.to_cells(point)

    def tail(self, values: np.ndarray) -> np.ndarray:
        """Twice the smaller of the probabilities of at most, and of at least, each value.

        Each term has the tails of Student's t, by Wallace's (1959) approximation. They allow for
        the error of its variance, and keep cells in order that are thousands of sds out.
        """
        from scipy.special import ndtr

        rows = np.zeros((len(values), len(self.encoding.support.low)))
        rows[cells := (np.arange(len(values)), self.column)] = values
        low, high = (edge[cells] for edge in self.encoding.support.rounding_to(rows, rows))
        # A value past a limit would have no probability at all, so it is judged as any other is.
        low, high = np.where(low == np.inf, values, low), np.where(high == -np.inf, values, high)
        low, high = map(self._margins.with_long_tail(values).to_latent, (low, high))
        z = (np.repeat([high, low], self.sizes, axis=1) - self.latent_mean) / self.latent_sd
        z = z.clip(-1e100, 1e100)
        z = np.copysign(np.sqrt(_TAIL_FREEDOM * np.log1p(z * z / _TAIL_FREEDOM)), z)
        at_most, at_least = self._sum(ndtr(z[0])), self._sum(ndtr(-z[1]))
        return np.minimum(2 * np.minimum(at_most, at_least), 1)  # type: ignore[no-any-return]

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes  # type: ignore[no-any-return]

    @cached_property
    def _margins(self) -> ShiftedLog:
        return self.encoding.margins.take(self.column)

    @cached_property
    def _truncation(self) -> "tuple[np.ndarray, Interval, np.ndarray] | None":
        """The terms that have a bound, their ranges in sds, and the log probabilities of those."""
        if self.bounds is None or not (bounded := np.isfinite(self.bounds).any(axis=0)).any():
            return None
        from covary.distributions.box.interval import Interval

        terms = np.flatnonzero(bounded.repeat(self.sizes))
        low, high = self.bounds.repeat(self.sizes, axis=1)[:, terms]
        with np.errstate(all="ignore"):
            ranges = Interval.in_sds(low, high, self.latent_mean[terms], self.latent_sd[terms])
            return terms, ranges, ranges.log_mass()

    def _sum(self, terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(self.weight * terms, self._firsts)

    def _take(self, kept: np.ndarray) -> "NumberCells":
        terms = kept.repeat(self.sizes)
        cells = self.row[kept], self.column[kept], self.sizes[kept]
        normals = self.weight[terms], self.latent_mean[terms], self.latent_sd[terms]
        bounds = None if self.bounds is None else self.bounds[:, kept]
        return NumberCells(self.encoding, *cells, *normals, bounds)

    @np.errstate(all="ignore")
    def _quadrature(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Weights and cells for each term: Gauss-Hermite, or even quantiles within a bound."""
        z, weights = (part[:, None] for part in gauss_hermite(count))
        if self._truncation is not None:
            terms, ranges, log_mass = self._truncation
            padding = (0, _BOUNDED_NODES - count), (0, 0)
            z, weights = (np.pad(a, padding).repeat(len(self.weight), 1) for a in (z, weights))
            levels = (np.arange(_BOUNDED_NODES)[:, None] + 0.5) / _BOUNDED_NODES
            z[:, terms], weights[:, terms] = ranges.quantile(levels, log_mass), 1 / _BOUNDED_NODES
        latent = self.latent_mean + self.latent_sd * z
        cells = self._margins.to_cells(latent, self.sizes)
        low, high = self.encoding.limits[:, self.column].repeat(self.sizes, axis=1)
        return weights, np.minimum(np.maximum(cells, low, out=cells), high, out=cells)

    def _term_quantile(self, level: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        z = ndtri(level)
        if self._truncation is not None:
            terms, ranges, log_mass = self._truncation
            z[terms] = ranges.quantile(level[terms], log_mass)
        return z  # type: ignore[no-any-return]

    def _cdf(self, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The CDF and the density, at a latent value for each cell."""
        from scipy.special import ndtr

        z = (latent.repeat(self.sizes) - self.latent_mean) / self.latent_sd
        below, log_density = ndtr(z), -(z * z + LOG_2PI) / 2
        if self._truncation is not None:
            terms, ranges, log_mass = self._truncation
            part = ranges._replace(high=z[terms], width=z[terms] - ranges.low)
            below[terms] = np.exp(part.log_mass() - log_mass)
            log_density[terms] -= log_mass
        return self._sum(below), self._sum(np.exp(log_density) / self.latent_sd)


@dataclass(frozen=True, eq=False)
class LevelCells:
    """Cells of one category or ordered column."""

    row: np.ndarray  # (h,), like the next
    column: np.ndarray
    levels: np.ndarray  # (L,)
    probabilities: np.ndarray  # (h, L)
    shares: np.ndarray  # (L,): of the fitted rows
    is_numeric: bool

    def estimate(self) -> np.ndarray:
        """The likeliest label, or the possible number that has the least squared error."""
        loss = abs(self.levels - self.mean()[:, None]) if self.is_numeric else -self.probabilities
        return self.levels[np.where(self.probabilities > 0, loss, np.inf).argmin(axis=1)]  # type: ignore[no-any-return]

    def mean(self) -> np.ndarray:
        return self.probabilities @ self.levels  # type: ignore[no-any-return]

    def sd(self) -> np.ndarray:
        return np.sqrt(np.vecdot(self.probabilities, (self.levels - self.mean()[:, None]) ** 2))  # type: ignore[no-any-return]

    def quantile(self, level: float | np.ndarray) -> np.ndarray:
        passed = self.probabilities.cumsum(axis=1)[:, :-1] < np.reshape(level, (-1, 1))
        return self.levels[passed.sum(axis=1)]  # type: ignore[no-any-return]

    def tail(self, values: np.ndarray) -> np.ndarray:
        """How much less likely its row makes each level, so that rarity alone does not count.

        The ratio is a p-value, by Markov's inequality. A number off the scale is taken for the
        nearest level, with as many more sds against it as it lies steps away.
        """
        which = abs(values[:, None] - self.levels).argmin(axis=1)
        ratio = self.probabilities[np.arange(len(values)), which] / self.shares[which]
        ratio = np.maximum(ratio, _LEAST_RATIO)
        step = np.ptp(self.levels) / max(len(self.levels) - 1, 1) or 1
        steps = np.minimum(abs(values - self.levels[which]) / step, 40)
        return np.minimum(ratio, 1) * np.exp(-(steps**2) / 2)  # type: ignore[no-any-return]


Cells = NumberCells | LevelCells
