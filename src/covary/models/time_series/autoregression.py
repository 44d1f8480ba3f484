"""A vector autoregression, and the Gaussian of the holes in a grid that follows it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.algebra.banded import Banded
from covary.models.time_series.clock import StepGrid
from covary.models.time_series.predictors import Predictors

_NEAR = 30  # cells on each side, whose residuals show how volatile a stretch is


@dataclass(frozen=True, eq=False)
class Autoregression:
    """``(row - predictors @ coefficients) @ whitener / gap ** (diffusion / 2)`` is standard normal.

    The first rows of a series have fewer rows before them, so each order has its own regression.
    """

    predictors: Predictors
    coefficients: np.ndarray  # (orders, predictors, d)
    whiteners: np.ndarray  # (orders, d, d)
    # (predictors, predictors). Whitened, the coefficients err by this times standard normals.
    error_factor: np.ndarray
    diffusion: float = 0.0  # 1 if variance grows with the time between rows, as in a random walk

    @cached_property
    def filters(self) -> np.ndarray:
        """The ``(orders, lags, d, d)`` effect of a cell on the whitened residual of a later row."""
        orders, _, d = self.coefficients.shape
        terms = self.coefficients[:, self.predictors.fixed :].reshape(orders, -1, d, d)
        filters = -np.einsum("tl,otij->olij", self.predictors.contrasts, terms)
        filters[:, 0] = np.eye(d)
        return filters @ self.whiteners[:, None]  # type: ignore[no-any-return]

    def scales(self, grid: StepGrid) -> np.ndarray:
        return grid.gaps ** (-self.diffusion / 2)  # type: ignore[no-any-return]

    def residuals(
        self, grid: StepGrid, values: np.ndarray, found: np.ndarray | None = None
    ) -> np.ndarray:
        """The whitened residuals of complete values, whose predictors may have been ``found``."""
        found = self.predictors.at(grid, values) if found is None else found
        order = self.predictors.order_of(grid)
        residuals = (values - found @ self.coefficients[-1]) @ self.whiteners[-1]
        for k in range(len(self.whiteners) - 1):
            rows = np.flatnonzero(order == k)
            residuals[rows] = (values[rows] - found[rows] @ self.coefficients[k]) @ self.whiteners[
                k
            ]
        return residuals * self.scales(grid)[:, None]  # type: ignore[no-any-return]


class Holes:
    """The holes of a grid, given every cell that was seen.

    The residuals are linear in the holes, and a hole enters only those of the next few rows. So
    this is banded least squares in the holes alone, whose cost is small where holes are few.
    """

    def __init__(self, process: Autoregression, grid: StepGrid) -> None:
        self.process, self._grid = process, grid
        self.missing = np.isnan(grid.values)
        (n, d), self._reach = self.missing.shape, int(process.predictors.lags[-1])
        self._order = np.pad(process.predictors.order_of(grid), (0, self._reach))
        self._scales = np.pad(process.scales(grid), (0, self._reach))
        # Blocks of about 32 holes keep the loop over them short, and their products small.
        self._rows = max(self._reach, min(32 * n // max(int(self.missing.sum()), 1), 512 // d))
        self._starts = range(0, n, self._rows)
        designs = (self._design(start, self.missing) for start in self._starts)
        self._banded = Banded(designs, self._rows * d)
        self.mean = np.where(self.missing, 0, grid.values)  # the grid, filled
        self.mean[self.missing] = -self._shift(process.residuals(grid, self.mean)[..., None])[:, 0]

    @cached_property
    def variances(self) -> np.ndarray:
        """The variance of each hole in the order of the rows, with the error of the fit."""
        probes = 32 if self.mean.size < 5000 else 8  # in a long series that error is slight
        errors = self._shift(self._fit_errors(probes, np.random.default_rng(0)))
        variances = self._banded.variances() + np.mean(errors**2, axis=1)
        return variances * self.volatility[self.missing]  # type: ignore[no-any-return]

    @cached_property
    def volatility(self) -> np.ndarray:
        """For each cell, the variance of its column's nearest residuals over that of the fit.

        It is at least 1, since a calm stretch promises nothing.
        """
        process, age = self.process, self._grid.age
        color = np.linalg.inv(process.whiteners[-1])
        residuals = process.residuals(self._grid, self.mean, self._predictors) @ color
        squares = (residuals**2 / (color**2).sum(axis=0)).clip(max=25)
        known = ~self.missing & ~np.roll(self.missing, 1, axis=0)
        known &= (age >= process.predictors.recent)[:, None]
        starts = np.flatnonzero(age == 0)
        series, found = np.cumsum(age == 0) - 1, np.empty(known.shape)
        for j, use in enumerate(known.T):
            before, sums = np.r_[0, np.cumsum(use)], np.r_[0, np.cumsum(squares[use, j])]
            low = np.maximum(before[:-1] - _NEAR, before[starts][series])
            high = np.minimum(before[1:] + _NEAR, before[np.r_[starts[1:], -1]][series])
            found[:, j] = (_NEAR / 2 + sums[high] - sums[low]) / (_NEAR / 2 + high - low)
        return found.clip(1)

    def draws(self, noise: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """The ``(holes, count)`` draws for standard normal ``noise`` of shape ``(n, d, count)``.

        With ``rng`` they vary as ``variances`` says, each under its own draw of the coefficients.
        """
        if rng is None:
            return self.mean[self.missing, None] + self._shift(noise)  # type: ignore[no-any-return]
        shifts = self._shift(noise + self._fit_errors(noise.shape[-1], rng))
        return self.mean[self.missing, None] + shifts * np.sqrt(self.volatility[self.missing, None])  # type: ignore[no-any-return]

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each seen cell given all the others, row by row."""
        residuals = self.process.residuals(self._grid, self.mean, self._predictors)
        residuals, seen = np.pad(residuals, ((0, self._rows + self._reach), (0, 0))), ~self.missing
        slopes, precisions = [], []
        for k, start in enumerate(self._starts):
            design = self._design(start, seen)
            slopes.append(design @ residuals[start : start + self._rows + self._reach].ravel())
            precisions.append(self._banded.precision_if_added(k, design))
        with np.errstate(divide="ignore", invalid="ignore"):  # round-off may leave no precision
            variance = 1 / np.concatenate(precisions).clip(0)
            mean = self.mean[seen] - np.concatenate(slopes) * variance
        return mean, variance * self.volatility[seen]

    @cached_property
    def _predictors(self) -> np.ndarray:
        return self.process.predictors.at(self._grid, self.mean)

    def _design(self, start: int, cells: np.ndarray) -> np.ndarray:
        """The effect of each of these cells in one block on the residuals from that block on."""
        row, column = np.nonzero(cells[start : start + self._rows])
        lags, d = self.process.predictors.lags, cells.shape[1]
        later = row[:, None] + lags
        order, scales = self._order[start:][later], self._scales[start:][later]
        effects = self.process.filters[order, np.arange(len(lags)), column[:, None]]
        design = np.zeros((len(row), self._rows + self._reach, d))
        design[np.arange(len(row))[:, None], later] = effects * scales[..., None]
        return design.reshape(len(row), (self._rows + self._reach) * d)

    def _shift(self, residuals: np.ndarray) -> np.ndarray:
        """The change in the holes that comes nearest to causing these changes in the residuals."""
        return self._banded.solve(residuals.reshape(-1, residuals.shape[-1]))

    def _fit_errors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The ``(n, d, count)`` changes in the residuals under draws of the coefficients."""
        factor, (n, d) = self.process.error_factor, self.mean.shape
        errors = factor @ rng.standard_normal((len(factor), d * count))
        changes = self._predictors @ errors
        changes[self._grid.age == 0] = 0  # such a row is not regressed on earlier ones
        return changes.reshape(n, d, count)  # type: ignore[no-any-return]
