"""The two steps of EM for several mixtures at once, with the priors that small components need."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from covary.data.rows import Block
from covary.distributions.components import Components, Expected

Total = TypeVar("Total")

_FEWEST_ROWS = 1.5  # for each variable, below which one Gaussian needs a ridge
_RIDGE_ROWS = 1.5  # for each variable, that a mixture's ridge is worth
_BROAD = 0.02  # the most weight of a mixture's first component, one Gaussian of all its rows
_ROWS_PER_VARIABLE = 0.2  # that the pooled covariance is worth, as a prior for each component's
_VARIANCE_ROWS = 2  # that the pooled variances are worth, when that prior is rescaled
_DETERMINED = 0.01  # a variable that keeps less of its variance, given the rest, is rescaled less


class Sample(NamedTuple):
    """Latent rows in memory. The block's weights have a column for each mixture."""

    block: Block

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        return work(self.block)


@dataclass(frozen=True, eq=False)
class OneGaussian:
    """A quick Gaussian of all rows. The mixtures start from it and are pulled toward it."""

    noise: np.ndarray  # the variance of each variable's rounding
    compiled: bool

    def at(self, mean: np.ndarray, cov: np.ndarray) -> Components:
        return Components(np.zeros(1), mean[None], cov[None], np.arange(2), self.compiled)

    def expect(self, parameters: Components) -> Callable[[Block], Expected]:
        return partial(_expect, parameters)

    def maximize(self, statistics: Expected) -> Components:
        (rows,), (mean,), (scatter,) = _moments(statistics.sums)
        cov, columns_per_row = scatter / rows + np.diag(self.noise), len(mean) / rows
        # Few rows fit exactly by chance, so whole variances are added if there are too few.
        cov += np.diag(cov.diagonal() * max(_FEWEST_ROWS * columns_per_row - 1, 0) / 5)
        return self.at(mean, cov + np.diag(columns_per_row * residual_variances(cov)))


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Each covariance has an inverse-Wishart prior at the pooled covariance of its mixture."""

    starts: np.ndarray
    overall: np.ndarray  # the covariance of one Gaussian of all rows
    noise: np.ndarray
    compiled: bool

    def expect(self, parameters: Components) -> Callable[[Block], Expected]:
        return partial(_expect, parameters)

    def maximize(self, statistics: Expected) -> Components:
        firsts, sizes = self.starts[:-1], np.diff(self.starts)
        rows, means, covs = _moments(statistics.sums)
        all_rows, means[firsts], scatter = _moments(np.add.reduceat(statistics.sums, firsts))
        scatters = np.array([np.add.reduceat(covs, firsts), scatter])
        pooled, broad = self._with_ridge(scatters, all_rows)
        # The prior keeps the pooled correlations, but takes on the component's own spreads.
        ratio = _diagonal(covs).clip(0) / (_diagonal(pooled) + self.noise).repeat(sizes, axis=0)
        ratio = ((ratio + _VARIANCE_ROWS) / (rows[:, None] + _VARIANCE_ROWS)) ** self._rescaling
        strength = 1 + _ROWS_PER_VARIABLE * len(self.noise)
        prior = np.einsum("ki,kj->kij", strength * ratio, ratio)
        prior *= pooled.repeat(sizes, axis=0)
        covs += prior
        covs *= 1 / (rows + strength)[:, None, None]
        covs[firsts] = broad
        _diagonal(covs)[:] += self.noise
        rows[firsts] = np.minimum(rows[firsts], _BROAD * all_rows) + 1
        log_weights = np.log(rows / np.add.reduceat(rows, firsts).repeat(sizes))
        return Components(log_weights, means, covs, self.starts, self.compiled)

    def _with_ridge(self, scatter: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Covariances with one row of the overall one, and a ridge that spares near relations."""
        covs = (scatter + self.overall) / (rows + 1)[:, None, None]
        share = _RIDGE_ROWS * len(self.noise) / (rows + 1)
        _diagonal(covs)[:] += share[:, None] * residual_variances(covs + np.diag(self.noise))
        return covs  # type: ignore[no-any-return]

    @cached_property
    def _rescaling(self) -> np.ndarray:
        """The power of a ratio of variances: a half, but less where that would bend a relation."""
        return np.minimum(unexplained(self.overall) / _DETERMINED, 1) / 2  # type: ignore[no-any-return]


def unexplained(cov: np.ndarray) -> np.ndarray:
    """The share of each variable's variance that the others leave."""
    return residual_variances(cov) / cov.diagonal()  # type: ignore[no-any-return]


def _expect(components: Components, block: Block) -> Expected:
    assert block.weights is not None
    return components.expect(block.values, block.weights, block.bounds)


def _moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts, means and scatter. A hundredth of a row at zero keeps an empty component finite."""
    rows, totals = sums[:, -1, -1] + 0.01, sums[:, -1, :-1]
    means = totals / rows[:, None]
    scatter = np.einsum("ki,kj->kij", -totals, means)
    scatter += sums[:, :-1, :-1]
    return rows, means, scatter


def _diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("...ii->...i", matrices)  # type: ignore[no-any-return]


def residual_variances(cov: np.ndarray) -> np.ndarray:
    """Each variable's variance given all the others."""
    return 1 / np.linalg.inv(cov).diagonal(0, -2, -1)
