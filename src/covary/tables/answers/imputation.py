"""Filling the holes of a table in memory, with intervals if they are wanted."""

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from covary.algebra import arrays, backend
from covary.algebra.holes import VIOLATED, Solved
from covary.distributions import frames, holes
from covary.distributions.gaussian import belief_of
from covary.distributions.names import listing
from covary.errors import CovaryError, CovaryWarning
from covary.tables.answers.prediction import TOO_FEW_ROWS, below_zero, is_well_below_zero
from covary.tables.source import Block, refuse_infinite, take_logs

if TYPE_CHECKING:
    from covary.tables.model import Model


class _Doubts(NamedTuple):
    """The positions of columns about which there is something to say."""

    negative: set[int]
    contradicted: set[int]


def impute(model: "Model", table: Any, level: float | None) -> Any:
    columns = model.columns_of(table)
    sides = [] if level is None else ["low", "high"]
    if frames.is_frame(columns.table):
        frames.refuse_taken(columns.table, [f"{c}_{side}" for c in columns.names for side in sides])
    solver, filled = solver_for(model, columns), frames.Sheet(columns)
    sheets, doubts = [filled, *(filled.another() for _ in sides)], _Doubts(set(), set())

    def work(start: int, block: np.ndarray) -> None:
        rows = take_logs(model.names, model.logged, Block(block)).values
        solved = solver.solve(rows)
        doubts.contradicted.update(_contradicted(model, solver, block, solved))
        results = [solved.mean] if level is None else _with_intervals(model, rows, solved, level)
        results = [to_table_scale(model, solved.column, values) for values in results]
        if (model.lowest >= 0).any():
            negative = results[0] < 0 if level is None else is_well_below_zero(*results[1:])
            doubts.negative.update(np.flatnonzero(np.bincount(solved.column[negative])).tolist())
        places = filled.places(start, solved.row, solved.column)
        for sheet, values in zip(sheets, results, strict=True):
            sheet.write(start, block, places, values)

    columns.map(work)
    _warn(model, doubts, "some filled values are" if level is None else "some intervals reach well")
    if not frames.is_frame(columns.table):
        matrices = tuple(like(table, sheet.table()) for sheet in sheets)
        return matrices if sides else matrices[0]
    new, bounds = filled.columns(), [sheet.columns(every=True) for sheet in sheets[1:]]
    for name in columns.names:
        new |= {f"{name}_{side}": bound[name] for side, bound in zip(sides, bounds, strict=True)}
    return frames.with_columns(columns.table, new)


def solver_for(model: "Model", columns: frames.Columns) -> holes.Solver:
    """A solver that judges round-off by the precision that the columns came in."""
    belief = belief_of(model.gaussian)
    coarse = any(columns.dtype(i) is np.float32 for i in range(belief.size))
    belief = belief._replace(eps=float(np.finfo(np.float32).eps)) if coarse else belief
    return model.gaussian._solver(belief, columns.size)


def to_table_scale(model: "Model", column: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Values of these columns, with the logs undone."""
    if not model.log:
        return values
    logged = np.zeros(len(model.names), bool)
    logged[model.logged] = True
    with np.errstate(over="ignore"):
        return np.exp(values, out=values.copy(), where=logged.take(column))  # type: ignore[no-any-return]


def like(table: Any, matrix: np.ndarray) -> Any:
    """The matrix in the array library, type and device of ``table``."""
    if backend.library(table) in (None, "numpy"):
        return matrix
    floats = arrays.as_floats(table, "The table")
    xp = backend.namespace(floats)
    matrix = xp.asarray(matrix, dtype=floats.dtype, **backend.placement(floats))
    return xp.where(xp.isnan(floats), matrix, floats)


def _with_intervals(
    model: "Model", rows: np.ndarray, solved: Solved, level: float
) -> list[np.ndarray]:
    distance = model.uncertainty.as_if_new(rows, solved.distance, model.n)
    reach = model.uncertainty.reach(level, solved.rank, distance, solved.row, solved.column)
    if not np.isfinite(reach.max(initial=0)):
        raise CovaryError(f"Column {model.names[solved.column[reach.argmax()]]!r}: {TOO_FEW_ROWS}")
    reach *= solved.sd
    return [solved.mean, solved.mean - reach, solved.mean + reach]


def _contradicted(
    model: "Model", solver: holes.Solver, block: np.ndarray, solved: Solved
) -> list[int]:
    """The dependents that rows with holes disagree with. An infinite cell is refused."""
    suspects = holes.suspects(solved)
    refuse_infinite(block[suspects], model.names)
    suspects = suspects[np.isnan(block[suspects]).any(axis=1)]
    return solver.plan.dependents[(solved.status[suspects] == VIOLATED).any(axis=0)].tolist()  # type: ignore[no-any-return]


def _warn(model: "Model", doubts: _Doubts, what: str) -> None:
    messages = list(below_zero(model, sorted(doubts.negative), what))
    if doubts.contradicted:
        names = listing(model.names[i] for i in sorted(doubts.contradicted))
        messages.append(
            f"In the fitted rows, {names} was constant or followed exactly from other columns. "
            "Some rows here disagree, and were filled without it. Fit again with them included."
        )
    for message in messages:
        warnings.warn(message, CovaryWarning, stacklevel=4)
