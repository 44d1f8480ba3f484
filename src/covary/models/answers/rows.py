"""A table's rows as a model sees them: in its columns, on its scale, and back."""

from typing import TYPE_CHECKING, Any

import numpy as np

from covary.algebra import arrays, backend
from covary.data import frames
from covary.data.source import Block, as_table, take_logs
from covary.distributions.gaussian import belief_of
from covary.distributions.holes import Solver

if TYPE_CHECKING:
    from covary.models.model import Model


def columns_of(model: "Model", table: Any) -> frames.Columns:
    """The columns of a matrix or a frame that the model is about."""
    table = as_table(table)
    return frames.Columns(table, frames.match(table, model.names))


def solver_for(model: "Model", columns: frames.Columns) -> Solver:
    """A solver that judges round-off by the precision that the columns came in."""
    belief = belief_of(model.gaussian)
    coarse = any(columns.dtype(i) is np.float32 for i in range(belief.size))
    belief = belief._replace(eps=float(np.finfo(np.float32).eps)) if coarse else belief
    return model.gaussian._solver(belief, columns.size)


def log_positions(model: "Model") -> list[int]:
    return [model.names.index(name) for name in model.log]


def to_model_scale(model: "Model", rows: np.ndarray) -> np.ndarray:
    """Rows in the table's units, with logs taken of the columns in ``model.log``."""
    return take_logs(model.names, log_positions(model), Block(rows)).values


def to_table_scale(model: "Model", column: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Values of these columns, with the logs undone."""
    if not model.log:
        return values
    logged = np.zeros(len(model.names), bool)
    logged[log_positions(model)] = True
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
