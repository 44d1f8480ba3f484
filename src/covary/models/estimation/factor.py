"""Factor analysis by EM (Rubin and Thayer, 1982), for rows with holes.

The model is ``x = mean + loadings @ f + noise * e``, with ``k`` standard normal factors ``f``.
Only ``link_noise`` takes time or memory in the square of the number of columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, linalg
from covary.algebra.triangle import LOG_2PI, Scales
from covary.algebra.woodbury import Woodbury
from covary.data.rows import Block, Rows
from covary.models.estimation import em
from covary.models.estimation.table_stats import TableStats

_UNLINKED = 0.1  # the least eigenvalue of the noise's correlations, which a threshold may undercut


class FactorScores(NamedTuple):
    """What the seen cells of some rows say of their factors."""

    mean: np.ndarray  # (n, k)
    root: np.ndarray  # (n, k, k), or (k, k) if no row has a hole: a factor of their covariance
    used: np.ndarray  # (n, d): the cells that are seen, in columns that are not constant
    distance: np.ndarray  # (n,): squared
    log_density: np.ndarray  # (n,)


class FactorModel(NamedTuple):
    """A constant column has neither loadings nor noise."""

    mean: np.ndarray  # (d,)
    loadings: np.ndarray  # (d, k)
    noise: np.ndarray  # (d,): sds

    def scores(self, rows: np.ndarray) -> FactorScores:
        varies = self.noise > 0
        used = (rows == rows) & varies
        live = varies if (used == varies).all() else used
        whitener = Woodbury(self.loadings, Scales(np.where(live, self.noise, 1), live))
        offsets = np.where(used, rows - self.mean, 0)
        mean = whitener.factor_mean(offsets)
        residuals = (offsets - mean @ self.loadings.T) * whitener.weights
        distance = arrays.squares(residuals) + arrays.squares(mean)
        log_density = -whitener.log_determinant() - (distance + LOG_2PI * used.sum(axis=1)) / 2
        return FactorScores(mean, whitener.factor_root(), used, distance, log_density)

    def totals(self, block: Block) -> np.ndarray:
        """The log-likelihood, and the number of cells less the rows' squared distances."""
        *_, used, distance, log_density = self.scores(block.values)
        return np.array([block.total(log_density), block.total(used.sum(axis=1) - distance)])


class PrincipalComponents:
    """Those of some rows in standard units, with holes at the mean: where EM starts."""

    def __init__(self, block: Block, stats: TableStats) -> None:
        self._stats, sd = stats, np.sqrt(stats.variances)
        weights = block.row_weights
        z = np.nan_to_num((block.values - stats.sums.mean) / arrays.nonzero(sd)) * (sd > 0)
        z *= np.sqrt(weights / weights.sum())[:, None]
        is_wide = len(z) < len(sd)
        variances, vectors = np.linalg.eigh(z @ z.T if is_wide else z.T @ z)
        loadings = z.T @ vectors if is_wide else vectors * np.sqrt(np.maximum(variances, 0))
        self._loadings = loadings[:, ::-1] * sd[:, None]

    def model(self, count: int) -> FactorModel:
        """With this many factors. None is held as one factor on which nothing loads."""
        stats, loadings = self._stats, self._loadings[:, : max(count, 1)] * (count > 0)
        noise = _noise(stats.variances - arrays.squares(loadings), stats)
        return FactorModel(stats.sums.mean, loadings, noise)


def fit(rows: Rows, stats: TableStats, start: FactorModel, passes: int) -> FactorModel:
    """The model after this many passes of EM. From principal components, a few are enough."""
    if not start.loadings.any():
        return start
    return _shrink_loadings(em.run(_FactorSteps(stats), rows, start, passes).updated, stats)


def _shrink_loadings(model: FactorModel, stats: TableStats) -> FactorModel:
    """Each loading at its posterior mean, by empirical Bayes. The noise takes up the difference.

    In standard units, a factor's loadings are taken to be Gaussian about ``±size``. A factor that
    all columns share then keeps its size, and one that is mostly sampling error nearly vanishes.
    """
    mean, loadings, noise = model
    sd, varies = arrays.root(arrays.squares(loadings) + noise**2), noise > 0
    scaled, unit = loadings / arrays.nonzero(noise)[:, None], arrays.nonzero(sd)[:, None]
    found = np.asarray(loadings @ np.linalg.eigh(scaled.T @ scaled)[1] / unit)
    second, fourth = (np.mean(found[varies] ** power, axis=0) for power in (2, 4))
    size = (np.maximum(3 * second**2 - fourth, 0) / 2) ** 0.25
    spread = arrays.nonzero(np.maximum(second - size**2, 0))
    error = (noise[:, None] / unit) ** 2 * (1 - found**2) / np.maximum(stats.counts, 1)[:, None]
    pull = error / (error + np.maximum(spread - error[varies].mean(axis=0), 0) + arrays.DOUBLE)
    sign = np.tanh(size * found / spread)
    shift = pull * (size * sign - found)
    shift -= sign * (sign * shift)[varies].mean(axis=0)  # or the sd of an average would change
    loadings = unit * (found + shift)
    return FactorModel(mean, loadings, _noise(sd**2 - arrays.squares(loadings), stats))


def link_noise(model: FactorModel, block: Block) -> tuple[FactorModel, float]:
    """With those correlations of the noise that stand out, and the share of pairs that have one.

    This is POET (Fan, Liao and Mincheva, 2013), for pairs and small groups that would each need a
    factor of their own. The result has one more column of loadings for each column of the table.
    """
    factors, _, used, *_ = model.scores(block.values)
    weights = block.row_weights
    residuals = np.where(used, block.values - model.mean - factors @ model.loadings.T, 0)
    residuals /= arrays.nonzero(model.noise)
    squares = (residuals.T**2 * weights) @ used
    corr = (residuals.T * weights) @ residuals / arrays.nonzero(np.sqrt(squares * squares.T))
    threshold = np.sqrt(np.log(len(corr)) / np.maximum((used.T * weights) @ used, 1))
    corr -= corr.clip(-threshold, threshold)
    np.fill_diagonal(corr, 0)
    # The variance along the factors is theirs already, and links that share a sign would add to it.
    basis = np.linalg.qr(model.loadings / arrays.nonzero(model.noise)[:, None])[0]
    along = basis @ (basis.T @ corr @ basis) @ basis.T if model.loadings.any() else 0
    variances, vectors = np.linalg.eigh(corr - along)
    links = vectors * np.sqrt(np.maximum(variances + 1 - _UNLINKED, 0)) * model.noise[:, None]
    loadings, noise = np.hstack([model.loadings, links]), model.noise * _UNLINKED**0.5
    return FactorModel(model.mean, loadings, noise), float(np.mean(corr != 0))


def _noise(variances: np.ndarray, stats: TableStats) -> np.ndarray:
    """The sds, where one more row at a column's full variance sets the least that it can have."""
    return np.sqrt(np.maximum(variances, stats.variances / (stats.counts + 1)))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _FactorSums:
    """Sums for the regression of each column on ``g = (1, f)``."""

    every: np.ndarray  # (k + 1, k + 1): of g gᵀ over all rows
    lacking: np.ndarray | float  # (d, k + 1, k + 1): the part of that from rows with a hole there
    cross: np.ndarray  # (d, k + 1): of g times the column, about its seen mean

    def __add__(self, other: "_FactorSums") -> "_FactorSums":
        return _FactorSums(*(mine + getattr(other, field) for field, mine in vars(self).items()))


def _expect(model: FactorModel, origin: np.ndarray, block: Block) -> _FactorSums:
    mean, root, used, *_ = model.scores(block.values)
    weights = np.where(used.any(axis=1), block.row_weights, 0)
    terms = np.column_stack([np.ones(len(mean)), mean])
    products = terms[:, :, None] * terms[:, None, :]
    products[:, 1:, 1:] += root @ root.mT
    products *= weights[:, None, None]
    holes = np.isnan(block.values)
    lacking = np.tensordot(holes.T.astype(float), products, 1) if holes.any() else 0.0
    cross = np.where(used, block.values - origin, 0).T @ (terms * weights[:, None])
    return _FactorSums(products.sum(axis=0), lacking, cross)


@dataclass(frozen=True)
class _FactorSteps:
    stats: TableStats

    def expect(self, model: FactorModel) -> Callable[[Block], _FactorSums]:
        return partial(_expect, model, self.stats.sums.mean)

    def maximize(self, expected: _FactorSums) -> FactorModel:
        stats, (every, lacking, cross) = self.stats, vars(expected).values()
        counts = np.maximum(stats.counts, 1)
        if np.ndim(lacking):
            # Up to one row of ridge, so that a column seen in fewer rows than factors has a fit.
            ridge = (1 - stats.counts / (stats.n + 1))[:, None, None] * np.eye(len(every))
            slopes = np.linalg.solve(every - lacking + ridge, cross[..., None]).squeeze(2)
        else:
            slopes = np.linalg.solve(every, cross.T).T
        noise = _noise(stats.variances - np.vecdot(slopes, cross) / counts, stats)
        # Parameter expansion (Liu, Rubin and Wu, 1998): the factors are made standard again.
        whole = slopes @ linalg.cholesky(every / every[0, 0])
        return FactorModel(stats.sums.mean + whole[:, 0], whole[:, 1:], noise)
