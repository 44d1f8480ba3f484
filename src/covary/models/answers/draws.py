"""Multiple imputation: holes filled at random, under parameters that are drawn too."""

from typing import TYPE_CHECKING, Any

import numpy as np

from covary.algebra import backend
from covary.algebra.belief import Belief
from covary.algebra.factorize import is_comfortable
from covary.algebra.rotate import triangulate
from covary.data import frames
from covary.data.source import is_lazy, refuse_infinite, rows_of
from covary.distributions import holes
from covary.distributions.gaussian import belief_of
from covary.errors import CovaryError
from covary.models.answers.prediction import TOO_FEW_ROWS, generator
from covary.models.answers.rows import (
    columns_of,
    like,
    solver_for,
    to_model_scale,
    to_table_scale,
)

if TYPE_CHECKING:
    from covary.models.model import Model

MOST_DRAWS = 10_000
_SAMPLE = 5000  # rows that show where each column was seen
_MOST_DESIGNS = 200  # columns for which that is looked at, since it takes their number cubed


def draw_tables(model: "Model", table: Any, draws: int, rng: Any) -> list[Any]:
    """``draws`` filled copies of a table."""
    if isinstance(draws, bool) or not (
        isinstance(draws, int | np.integer) and 0 < draws <= MOST_DRAWS
    ):
        raise CovaryError(f"draws is {draws!r}, but must be from 1 to {MOST_DRAWS:,}. 20 is usual.")
    if is_lazy(table):
        raise CovaryError("draws= needs a table in memory. Read or collect it first.")
    seeds = generator(rng).integers(2**63, size=draws).tolist()
    posterior = Parameters(model, table)
    return [draw_table(model, table, seed, posterior=posterior) for seed in seeds]


def draw_table(
    model: "Model", table: Any, seed: int, first_row: int = 0, posterior: "Parameters | None" = None
) -> Any:
    """One filled copy. Batches of a table share a ``seed``, and so the drawn parameters."""
    columns = columns_of(model, table)
    belief = (posterior or Parameters(model)).draw(np.random.default_rng(seed))
    sheet = frames.Sheet(columns)
    solver, known = holes.Solver(belief, columns.size), model.uncertainty
    plug_in = solver_for(model, columns) if known.stretch != (1,) else None

    def work(start: int, block: np.ndarray) -> None:
        # A free draw, moved by as much as its seen cells must move to agree, is a conditional draw.
        refuse_infinite(block, model.names)
        rows = to_model_scale(model, block)
        noise = np.random.default_rng([seed, first_row + start, 1]).standard_normal(rows.shape)
        noise = noise @ belief.factor.T
        solved = solver.solve(rows - noise)
        cells = solved.row, solved.column
        values = solved.mean + noise[cells]
        if plug_in is not None:  # spread about the best guess as the calibrated intervals are
            best, center = plug_in.solve(rows), np.empty_like(noise)
            center[best.row, best.column] = best.mean
            stretch = np.interp(best.rank[solved.row], known.knots, known.stretch)
            values = center[cells] + stretch * (values - center[cells])
        values = to_table_scale(model, solved.column, values)
        sheet.write(start, block, sheet.places(start, *cells), values)

    columns.map(work)
    return like(table, sheet.table())


class Parameters:
    """The posterior of the mean and covariance, as regressions of each column on those seen more.

    Each regression is drawn given the rows behind it, under a flat prior. If holes depend on other
    columns, those rows are not typical, and the regression is less sure elsewhere. The fitted
    ``table`` shows where they lie.
    """

    def __init__(self, model: "Model", table: Any = None) -> None:
        self._belief, self._known = belief_of(model.gaussian), model.uncertainty
        self._by_count = np.argsort(-self._known.counts, kind="stable")
        self._triangle = triangulate(self._belief.factor[self._by_count], self._belief.eps)
        rank = int(self._triangle.rank())
        if np.count_nonzero(model.gaussian.sd) > rank >= model.n - 1:
            raise CovaryError(TOO_FEW_ROWS)
        self._columns = self._triangle.sort(self._by_count)[:rank]
        could_be_fitted = table is not None and len(table) >= model.n
        usable = could_be_fitted and not model.shrink and rank <= _MOST_DESIGNS
        self._designs = self._find_designs(model, table) if usable else {}

    def draw(self, rng: np.random.Generator) -> Belief:
        known, given = self._known, np.arange(rank := len(self._columns))
        errors = np.tril(rng.standard_normal((rank, rank)))  # an intercept, and then the slopes
        errors[:, 1:] *= np.sqrt(known.leverage)
        for place, whitener in self._designs.items():
            errors[place, : place + 1] = errors[place, : place + 1] @ whitener
        spreads = np.sqrt(rng.chisquare(known.freedom(given, self._columns)))
        scale = known.rows(given, self._columns) ** -0.5
        bartlett = np.diag(spreads)
        bartlett[:, :-1] -= errors[:, 1:]
        inverse = backend.solve_lower(bartlett * scale[:, None], np.eye(rank))
        factor = np.zeros_like(self._belief.factor)
        factor[self._by_count, :rank] = self._triangle.factor()[:, :rank] @ inverse
        factor *= np.sqrt(known.bias)
        shift = factor[:, :rank] @ (errors[:, :1].ravel() * scale)
        return Belief(self._belief.mean + shift, factor)

    def _find_designs(self, model: "Model", table: Any) -> dict[int, np.ndarray]:
        """For each regression with holes, the whitener of its predictors over the rows it has."""
        rows = np.array(to_model_scale(model, rows_of(table, model.names).sample(_SAMPLE).values))
        refuse_infinite(rows, model.names)
        seen = ~np.isnan(rows[:, self._columns])
        solved = holes.Solver(self._belief, rows.size).solve(rows)
        rows[solved.row, solved.column] = solved.mean
        z = self._triangle.solve((rows - self._belief.mean)[:, self._by_count])
        design, whiteners = np.column_stack([np.ones(len(z)), z / np.sqrt(self._known.bias)]), {}
        for place, has in enumerate(seen.T):
            if 2 * (place + 1) <= has.sum() < len(has):
                part = design[has, : place + 1]
                lower = backend.cholesky(part.T @ part / len(part))
                if is_comfortable(lower, np.ones(place + 1), self._belief.eps):
                    whiteners[place] = backend.solve_lower(lower, np.eye(place + 1))
        return whiteners
