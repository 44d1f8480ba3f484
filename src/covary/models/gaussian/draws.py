"""Multiple imputation under one Gaussian: the parameters are drawn, and then the holes."""

import numpy as np

from covary.algebra import linalg
from covary.algebra.belief import Belief
from covary.algebra.factorize import is_comfortable
from covary.algebra.rotate import triangulate
from covary.data.rows import Block, Rows, refuse_infinite
from covary.distributions.gaussian import Gaussian, belief_of
from covary.distributions.holes import Solver
from covary.errors import CovaryError
from covary.models.gaussian.posterior import FitPosterior
from covary.models.gaussian.predictive import too_few_rows
from covary.models.latent import Fills

_SAMPLE = 5000  # rows that show where each column was seen
_MOST_DESIGNS = 200  # columns for which that is looked at, since it takes their number cubed


def fill_at_random(
    posterior: FitPosterior,
    plug_in: Solver | None,
    solver: Solver,
    seed: int,
    block: Block,
    start: int,
) -> Fills:
    """A free draw, moved by as much as its seen cells must move to agree, is a conditional draw."""
    rows = block.values
    noise = np.random.default_rng([seed, start, 1]).standard_normal(rows.shape)
    noise = noise @ solver.belief.factor.T
    solved = solver.solve(rows - noise)
    cells = solved.row, solved.column
    values = solved.mean + noise[cells]
    if plug_in is not None:  # after shrinkage, spread about the best guess as the residuals are
        best, center = plug_in.solve(rows), np.empty_like(noise)
        center[best.row, best.column] = best.mean
        scale = np.sqrt(posterior.residual_share(best.rank[solved.row]))
        values = center[cells] + scale * (values - center[cells])
    return Fills(*cells, [values])


class ParameterSampler:
    """Draws a mean and covariance, as regressions of each column on those that were seen more.

    Each regression is drawn given the rows behind it, under a flat prior. If holes depend on other
    columns, those rows are not typical, and the regression is less sure elsewhere. The ``rows``
    show where they lie, if there are enough of them to be the fitted table.
    """

    def __init__(self, gaussian: Gaussian, posterior: FitPosterior, n: float, rows: Rows) -> None:
        self._belief, self._posterior = belief_of(gaussian), posterior
        self._by_count = np.argsort(-posterior.counts, kind="stable")
        self._triangle = triangulate(self._belief.factor[self._by_count], self._belief.eps)
        rank = int(self._triangle.rank())
        if posterior.leverage == 1 and np.count_nonzero(gaussian.sd) > rank >= n - 1:
            raise CovaryError(too_few_rows())
        self._columns = self._triangle.sort(self._by_count)[:rank]
        usable = rows.count >= n and posterior.leverage == 1
        self._designs = self._find_designs(rows) if usable and rank <= _MOST_DESIGNS else {}

    def draw(self, seed: int) -> Belief:
        rng = np.random.default_rng(seed)
        posterior, given = self._posterior, np.arange(rank := len(self._columns))
        errors = np.tril(rng.standard_normal((rank, rank)))  # an intercept, and then the slopes
        if posterior.parameters is not None:  # a shrunk slope is only a fraction of a parameter
            fraction = posterior.parameters[:rank] / np.maximum(given, 1)
            errors[:, 1:] *= np.sqrt(np.maximum(fraction, posterior.leverage))[:, None]
        for place, whitener in self._designs.items():
            errors[place, : place + 1] = errors[place, : place + 1] @ whitener
        spreads = np.sqrt(rng.chisquare(posterior.freedom(given, self._columns)))
        scale = posterior.rows(given, self._columns) ** -0.5
        bartlett = np.diag(spreads)
        bartlett[:, :-1] -= errors[:, 1:]
        inverse = linalg.solve_lower(bartlett * scale[:, None], np.eye(rank))
        factor = np.zeros_like(self._belief.factor)
        factor[self._by_count, :rank] = self._triangle.factor()[:, :rank] @ inverse
        factor *= np.sqrt(posterior.bias)
        shift = factor[:, :rank] @ (errors[:, :1].ravel() * scale)
        return Belief(self._belief.mean + shift, factor)

    def _find_designs(self, source: Rows) -> dict[int, np.ndarray]:
        """For each regression with holes, the whitener of its predictors over the rows it has."""
        refuse_infinite(rows := np.array(source.sample(_SAMPLE).values), source.names)
        seen = ~np.isnan(rows[:, self._columns])
        solved = Solver(self._belief, rows.size).solve(rows)
        rows[solved.row, solved.column] = solved.mean
        z = self._triangle.solve((rows - self._belief.mean)[:, self._by_count])
        design = np.column_stack([np.ones(len(z)), z / np.sqrt(self._posterior.bias)])
        whiteners = {}
        for place, has in enumerate(seen.T):
            if 2 * (place + 1) <= has.sum() < len(has):
                part = design[has, : place + 1]
                lower = linalg.cholesky(part.T @ part / len(part))
                if is_comfortable(lower, np.ones(place + 1), self._belief.eps):
                    whiteners[place] = linalg.solve_lower(lower, np.eye(place + 1))
        return whiteners
