"""Filling the holes of a table in memory, with intervals if they are wanted."""

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from covary.algebra.holes import VIOLATED, Solved
from covary.data import frames
from covary.data.source import refuse_infinite
from covary.distributions import holes
from covary.errors import CovaryError, CovaryWarning
from covary.models.answers.prediction import TOO_FEW_ROWS, below_zero, is_well_below_zero
from covary.models.answers.rows import (
    columns_of,
    like,
    solver_for,
    to_model_scale,
    to_table_scale,
)
from covary.models.answers.significance import Null, Signature
from covary.names import listing

if TYPE_CHECKING:
    from covary.models.model import Model

_FEW_ROWS = 10  # for each column. With more, one row's pull changes no interval by 1%.


class _Doubts(NamedTuple):
    """The positions of columns about which there is something to say."""

    negative: set[int]
    contradicted: set[int]


def impute(model: "Model", table: Any, level: float | None) -> Any:
    columns = columns_of(model, table)
    sides = [] if level is None else ["low", "high"]
    if frames.is_frame(columns.table):
        frames.refuse_taken(columns.table, [f"{c}_{side}" for c in columns.names for side in sides])
    solver, filled = solver_for(model, columns), frames.Sheet(columns)
    sheets, doubts = [filled, *(filled.another() for _ in sides)], _Doubts(set(), set())
    own = level is not None and _fills_its_own_few_rows(model, columns, solver)

    def work(start: int, block: np.ndarray) -> None:
        solved = solver.solve(to_model_scale(model, block))
        doubts.contradicted.update(_contradicted(model, solver, block, solved))
        results = [solved.mean] if level is None else _with_intervals(model, solved, level, own)
        results = [to_table_scale(model, solved.column, values) for values in results]
        if (model.signs >= 0).any():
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


def _fills_its_own_few_rows(model: "Model", columns: frames.Columns, solver: holes.Solver) -> bool:
    """Whether this is the fitted table, and so small that each row has pulled the fit."""
    if not model.n <= columns.count <= _FEW_ROWS * len(model.names):
        return False
    return Signature.of_rows(solver, to_model_scale(model, columns.read())).matches(model)


def _with_intervals(model: "Model", solved: Solved, level: float, own: bool) -> list[np.ndarray]:
    distance, known = solved.distance, model.uncertainty
    if own:  # a row draws the fit toward its seen cells, but teaches it nothing about its holes
        aside = Null.of(model, fitted=True).sets_aside(distance, solved.rank)
        distance = np.where(aside, distance, known.as_if_left_out(distance, model.n))
    reach = known.reach(level, solved.rank, distance, solved.row, solved.column)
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
