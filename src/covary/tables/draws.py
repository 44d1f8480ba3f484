"""Multiple imputation: holes filled at random, under parameters that are drawn too."""

from typing import TYPE_CHECKING, Any

import numpy as np

from covary.algebra import backend
from covary.algebra.belief import Belief
from covary.algebra.rotate import triangulate
from covary.distributions import frames, holes
from covary.distributions.gaussian import belief_of
from covary.errors import CovaryError
from covary.tables.imputation import like, solver_for, to_table_scale
from covary.tables.prediction import TOO_FEW_ROWS
from covary.tables.source import is_lazy

if TYPE_CHECKING:
    from covary.tables.model import Model

MOST_DRAWS = 10_000


def draw_tables(model: "Model", table: Any, draws: int, rng: Any) -> list[Any]:
    """``draws`` filled copies of a table."""
    if isinstance(draws, bool) or not (
        isinstance(draws, int | np.integer) and 0 < draws <= MOST_DRAWS
    ):
        raise CovaryError(f"draws is {draws!r}, but must be from 1 to {MOST_DRAWS:,}. 20 is usual.")
    if is_lazy(table):
        raise CovaryError("draws= needs a table in memory. Read or collect it first.")
    try:
        seeds = np.random.default_rng(rng).integers(2**63, size=draws).tolist()
    except (TypeError, ValueError) as cause:
        raise CovaryError(f"rng must be a seed or a NumPy generator: {cause}") from None
    return [draw_table(model, table, seed) for seed in seeds]


def draw_table(model: "Model", table: Any, seed: int, first_row: int = 0) -> Any:
    """One filled copy. Batches of a table share a ``seed``, and so the drawn parameters."""
    columns = model.columns_of(table)
    belief, sheet = draw_parameters(model, np.random.default_rng(seed)), frames.Sheet(columns)
    solver, known = holes.Solver(belief, columns.size), model.uncertainty
    plug_in = solver_for(model, columns) if known.stretch != (1,) else None

    def work(start: int, block: np.ndarray) -> None:
        # A free draw, moved by as much as its seen cells must move to agree, is a conditional draw.
        rows = model.to_model_scale(block)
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


def draw_parameters(model: "Model", rng: np.random.Generator) -> Belief:
    """A mean and a covariance from their posterior.

    Each column is regressed on those that were seen more often, and each regression is drawn given
    the rows behind it. For complete rows that is Bartlett's draw of an inverse Wishart.
    """
    (mean, factor, *_), known = belief_of(model.gaussian), model.uncertainty
    by_count = np.argsort(-known.counts, kind="stable")
    triangle = triangulate(factor[by_count], np.finfo(float).eps.item())
    rank = int(triangle.rank())
    columns, given = triangle.sort(by_count)[:rank], np.arange(rank)
    rows, freedom = known.rows(given, columns), known.freedom(given, columns)
    if rank < len(mean) and rank >= model.n - 1:
        raise CovaryError(TOO_FEW_ROWS)
    errors = np.tril(rng.standard_normal((rank, rank)), -1) * np.sqrt(known.leverage)
    bartlett = (errors + np.diag(np.sqrt(rng.chisquare(freedom)))) / np.sqrt(rows)[:, None]
    drawn = np.zeros((len(mean),) * 2)
    drawn[by_count, :rank] = triangle.factor()[:, :rank] @ backend.solve_lower(
        bartlett, np.eye(rank)
    )
    drawn *= np.sqrt(known.bias)
    return Belief(mean + drawn[:, :rank] @ (rng.standard_normal(rank) / np.sqrt(rows)), drawn)
