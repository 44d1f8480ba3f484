"""Fitting an autoregression to a grid with holes, by stochastic EM with fixed random numbers."""

from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from covary.models.time_series import spikes
from covary.models.time_series.autoregression import Autoregression, Holes
from covary.models.time_series.clock import StepGrid
from covary.models.time_series.predictors import Predictors
from covary.models.time_series.regression import MinnesotaPrior, regress

FEW_CELLS = 12  # in a column. With fewer, none can be spared.


class Estimate(NamedTuple):
    process: Autoregression
    changes: np.ndarray  # the usual change in each column, by which spikes are judged
    held: np.ndarray  # (n, d) the cells that an early step of the fit lacked
    predicted: np.ndarray  # (n, d) what it predicted


def is_autocorrelated(grid: StepGrid, predictors: Predictors) -> bool:
    """Whether any column is correlated with any in an earlier row. Chance gives this 1 in 1,000."""
    cells, seen = np.nan_to_num(grid.values.clip(-3, 3)), ~np.isnan(grid.values)
    cells, lags = cells - seen * cells.sum(axis=0) / seen.sum(axis=0).clip(1), predictors.lags[1:]
    limit = NormalDist().inv_cdf(0.0005 / (len(lags) * cells.shape[1] ** 2)) ** 2
    for lag in lags:
        rows = np.flatnonzero(grid.age >= lag)
        now, before = cells[rows], cells[rows - lag]
        products = (now.T @ before) ** 2
        shared = products / np.outer((now**2).sum(axis=0), (before**2).sum(axis=0)).clip(1e-300)
        # White's variance of the products, less part of what is explained, as rows may be few.
        if (products > limit * ((now**2).T @ before**2) * (1 - 0.75 * shared)).any():
            return True
    return False


def estimate(grid: StepGrid, predictors: Predictors) -> Estimate:
    """The fit to standardised columns.

    Its first steps lack the suspected spikes and a tenth of the other cells. Its errors on those
    then say which are spikes and how good the fills are, and the last step lacks only the spikes.
    """
    changes, rng = spikes.usual_changes(grid), np.random.default_rng(0)
    doubted, held = spikes.suspects(grid, changes), _hold_out(grid, rng)
    lacking = spikes.hide(grid, doubted | held)
    em = _EM(lacking, predictors, changes, rng)
    # The error of EM shrinks at each step by about the share of cells that are missing.
    missing = np.isnan(lacking.values).mean(axis=0).max()
    for _ in range(int(np.clip(np.log(0.03) / np.log(missing.clip(0.01, 0.99)), 2, 20))):
        holes = em.expect(em.maximize(), lacking)
    spiked = spikes.confirm(doubted, grid, holes)
    em.expect(holes.process, spikes.hide(grid, spiked))
    process = _adjust_persistence(em.maximize(), grid, em.copies[0])
    return Estimate(process, changes, held & ~spiked, holes.mean)


def _hold_out(grid: StepGrid, rng: np.random.Generator) -> np.ndarray:
    """Seen cells to hide: single ones, and whole rows in runs of three."""
    n, d = grid.values.shape
    runs = np.repeat(rng.random(n // 3 + 1) < 0.04, 3)[:n]
    seen = ~np.isnan(grid.values)
    return (runs[:, None] | (rng.random((n, d)) < 0.06)) & seen & (seen.sum(axis=0) >= FEW_CELLS)  # type: ignore[no-any-return]


class _EM:
    """Completed copies of a grid, and the prior that they support."""

    def __init__(
        self, grid: StepGrid, predictors: Predictors, changes: np.ndarray, rng: np.random.Generator
    ) -> None:
        n, d = grid.values.shape
        self.grid, self.predictors, self.groups = grid, predictors, predictors.groups(d)
        self.noise = rng.standard_normal((n, d, int(np.clip(3000 // n, 2, 8))))
        self.prior = MinnesotaPrior.initial(self.groups, len(predictors.terms), changes**2)
        self.diffusion = 0.0
        # Straight lines across the gaps would be too smooth to start from.
        rough = np.moveaxis(self.noise, -1, 0) * np.isnan(grid.values) * changes / 4
        self.copies = _interpolate(grid) + rough

    def expect(self, process: Autoregression, grid: StepGrid) -> Holes:
        """Draw the holes of this grid afresh."""
        holes = Holes(process, grid)
        self.noise = -self.noise  # so that the luck of one step is undone by the next
        self.copies[:] = holes.mean
        self.copies[:, holes.missing] = holes.draws(self.noise).T
        if np.ptp(gaps := grid.gaps) > 0.1:
            residuals = replace(process, diffusion=0).residuals(grid, self.copies[0])
            self.diffusion = _diffusion(gaps, (residuals**2).mean(axis=1))
        return holes

    def maximize(self) -> Autoregression:
        """The regression of each order, on all the rows that are old enough for it."""
        grid, predictors, (count, _, d) = self.grid, self.predictors, self.copies.shape
        change = self.copies - self.copies[:, grid.lagged(1)]
        found = predictors.at(grid, self.copies)
        rows = np.concatenate([change, found], axis=-1)
        rows *= (grid.gaps ** (-self.diffusion / 2) / np.sqrt(count))[:, None]
        order, top, fixed = predictors.order_of(grid), len(predictors.orders) - 1, predictors.fixed
        coefficients, noise = np.zeros((top + 1, len(self.groups), d)), np.empty((top + 1, d, d))
        gram = np.zeros((rows.shape[-1],) * 2)
        for k in range(top, 0, -1):
            part = rows[:, order == k].reshape(-1, len(gram))
            gram += part.T @ part
            groups, n = self.groups[: predictors.count(k, d)], float((order >= k).sum())
            fit = regress(gram, n, groups, fixed, self.prior)
            if k == top:  # which sets the prior of every order, in two updates
                fit = regress(gram, n, groups, fixed, fit.prior)
                self.prior, precision = fit.prior, fit.precision
            coefficients[k, : len(groups)], noise[k] = fit.coefficients, fit.prior.noise
        coefficients[1:, fixed : fixed + d] += np.eye(d)
        coefficients[0, :fixed], noise[0] = self._first_rows(found[..., :fixed])
        # Copies are laid out as a loaded model's arrays are, so that both give the same bits.
        whiteners = np.linalg.inv(np.linalg.cholesky(noise)).mT.copy()
        factor = np.linalg.inv(np.linalg.cholesky(precision)).T.copy()
        return Autoregression(predictors, coefficients, whiteners, factor, self.diffusion)

    def _first_rows(self, waves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and noise of a row with none before it, which is like any row."""
        count, n, fixed = waves.shape
        rows = np.concatenate([self.copies, waves], axis=-1).reshape(count * n, -1)
        fit = regress(rows.T @ rows / count, n, self.groups[:fixed], fixed, self.prior)
        # But a panel's units may all start low and grow, so the mean moves toward their own.
        misses = (self.copies - waves @ fit.coefficients)[:, self.grid.age == 0].mean(axis=0)
        fit.coefficients[0] += misses.mean(axis=0) * (len(misses) - 1) / (len(misses) + 3)
        return fit.coefficients, fit.prior.noise


def _interpolate(grid: StepGrid) -> np.ndarray:
    """Straight lines across the holes. Series are put far apart, so that they do not mix."""
    place = np.arange(len(grid.age)) + np.cumsum(grid.age == 0) * 10.0 * len(grid.age)
    seen = ~np.isnan(grid.values.T)
    pairs = zip(grid.values.T, seen, strict=True)
    return np.transpose(
        [np.interp(place, place[s], x[s]) if s.any() else 0 * place for x, s in pairs]
    )


def _diffusion(gaps: np.ndarray, squares: np.ndarray) -> float:
    """The likeliest power of the gap for the variance of a residual to follow."""
    powers = np.linspace(0, 1, 11)
    variances = gaps ** powers[:, None]
    cost = np.log((squares / variances).mean(axis=1)) + np.log(variances).mean(axis=1)
    return float(powers[cost.argmin()])


def _adjust_persistence(
    process: Autoregression, grid: StepGrid, values: np.ndarray
) -> Autoregression:
    """The fit with Kendall's bias toward the mean taken out, and with no explosive root."""
    predictors, (n, d) = process.predictors, values.shape
    lags, contrasts, fixed = predictors.lags[1:], predictors.contrasts[:, 1:].T, predictors.fixed
    terms = process.coefficients[-1, fixed:]
    by_lag = (contrasts @ terms.reshape(-1, d * d)).reshape(-1, d, d)

    def radius() -> float:
        companion = np.eye(lags[-1] * d, k=d)
        companion.reshape(-1, d, len(companion))[lags - 1, :, :d] = by_lag
        return float(abs(np.linalg.eigvals(companion)).max())

    if (largest := radius()) < 1:
        by_lag[0] += min(4 / n, 1 - largest) * np.eye(d)  # the bias is (1 + 3ρ) / n
        largest = radius()
    by_lag /= (max(largest, 1) ** lags)[:, None, None]
    change = np.linalg.solve(contrasts, by_lag.reshape(-1, d * d)).reshape(-1, d) - terms
    usual = predictors.at(grid, values)[grid.age >= lags[-1], fixed:].mean(axis=0)
    coefficients = process.coefficients.copy()
    coefficients[-1, fixed:] += change
    coefficients[-1, 0] -= usual @ change  # so that the mean change stays
    return replace(process, coefficients=coefficients)
