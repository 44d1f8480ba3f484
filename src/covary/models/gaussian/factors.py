"""Many rows with holes against one factor model, at O(d k²) a row: ``Solver`` for wide tables."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from covary.algebra import arrays
from covary.algebra.holes import Solved
from covary.data.rows import Block
from covary.distributions.holes import Blame
from covary.models.estimation.factor import FactorModel, FactorScores
from covary.models.gaussian.posterior import FitPosterior
from covary.models.latent import Fills


class FactorSolver:
    """Given the factors the cells are independent, so every answer starts from those."""

    def __init__(self, model: FactorModel) -> None:
        self.model = model

    @np.errstate(invalid="ignore")  # an infinite cell shows in the distance
    def solve(self, rows: np.ndarray) -> Solved:
        model, scores = self.model, self.model.scores(rows)
        holes = np.nonzero(np.isnan(rows))
        mean = (model.mean + scores.mean @ model.loadings.T)[holes]
        sd = np.sqrt((self._explained(scores) + model.noise**2)[holes])
        status, none = np.empty((len(rows), 0), np.int8), np.empty(0)
        (row, column), rank = holes, scores.used.sum(axis=1)
        return Solved(row, column, mean, sd, rank, scores.distance, status, none, none, none, none)

    def distance(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = self.model.scores(rows)
        return scores.distance, scores.used.sum(axis=1)

    @np.errstate(invalid="ignore")
    def blame(self, rows: np.ndarray) -> Blame:
        """A cell's residual from the factors, over one less its leverage, is that without it."""
        model, scores = self.model, self.model.scores(rows)
        variance = arrays.nonzero(model.noise) ** 2
        residual = rows - model.mean - scores.mean @ model.loadings.T
        excess = residual / (1 - scores.used * self._explained(scores) / variance)
        column = np.nan_to_num(residual * excess / variance, nan=-1).argmax(axis=1)
        expected = (rows - excess)[np.arange(len(rows)), column]
        column[np.isnan(rows).all(axis=1)] = -1
        return Blame(np.fmin(scores.distance, np.inf), scores.used.sum(axis=1), column, expected)

    def sampler(self, posterior: FitPosterior, seed: int) -> Callable[[Block, int], Fills]:
        """Fills holes at random, once each column's regression on the factors has been drawn."""
        (mean, loadings, noise), rng = self.model, np.random.default_rng(seed)
        (size, count), unbiased = loadings.shape, np.sqrt(posterior.bias)
        freedom = posterior.freedom(size - 1, np.arange(size))
        error = unbiased * noise / np.sqrt(rng.chisquare(freedom))
        errors = rng.standard_normal((size, count + 1)) * error[:, None]
        loadings = unbiased * loadings + errors[:, 1:] * loadings.any(axis=0)
        drawn = FactorModel(mean + errors[:, 0], loadings, error * np.sqrt(posterior.counts))
        return partial(_fill_at_random, drawn, seed)

    def _explained(self, scores: FactorScores) -> Any:
        """The variance that each cell has from what is unknown of the factors: ``(n, d)``."""
        loadings, size = self.model.loadings, scores.mean.shape[1]
        cov = (scores.root @ scores.root.mT).reshape(-1, size * size)
        outer = (loadings[:, :, None] * loadings[:, None, :]).reshape(-1, size * size)
        return np.broadcast_to(cov @ outer.T, scores.used.shape)


def _fill_at_random(model: FactorModel, seed: int, block: Block, start: int) -> Fills:
    """The factors are drawn given the seen cells, and then the noise."""
    rng, scores = np.random.default_rng([seed, start, 1]), model.scores(block.values)
    factors = scores.mean + arrays.apply(scores.root, rng.standard_normal(scores.mean.shape))
    row, column = np.nonzero(np.isnan(block.values))
    values = (model.mean + factors @ model.loadings.T)[row, column]
    return Fills(row, column, [values + model.noise[column] * rng.standard_normal(len(row))])
