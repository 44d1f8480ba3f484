"""The rows that are drawn under a model."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from covary.distributions.gaussian import Gaussian
from covary.errors import CovaryError
from covary.plot import geometry

if TYPE_CHECKING:
    from covary.models.model import Model

MOST_ROWS = 2000  # more would only hide each other
FURTHEST = 10  # sds; to reach a wilder cell, the picture would shrink to a dot


class Scatter(NamedTuple):
    """A Gaussian and some of its rows, on the log scale in the columns that are ``logged``."""

    gaussian: Gaussian
    rows: np.ndarray
    logged: np.ndarray
    wild: np.ndarray  # for each column, how many cells were too far out to keep
    weights: np.ndarray  # of the rows

    def ranges(self) -> np.ndarray:
        """For each column, a range that holds its rows and most of its Gaussian."""
        ends = geometry.extent(self.gaussian, reach=3).T
        return geometry.bounds(np.concatenate([ends, self.rows]))

    def pick(self, columns: Any) -> "Scatter":
        """The same for the columns at these positions."""
        names = [self.gaussian.names[i] for i in columns]
        rows, logged, wild = (part[..., columns] for part in (self.rows, self.logged, self.wild))
        return Scatter(self.gaussian[names], rows, logged, wild, self.weights)

    def in_units(self, points: np.ndarray) -> np.ndarray:
        """Points of the Gaussian in the table's units."""
        return np.exp(points, out=np.array(points), where=self.logged)  # type: ignore[no-any-return]


def scatter_of(
    model: "Model | Gaussian", table: Any, count: int = MOST_ROWS, weights: Any = None
) -> Scatter:
    """A model with ``count`` random rows of a table, which may be a file or None."""
    from covary.data.opening import read_rows
    from covary.data.rows import Block, naming_weights
    from covary.data.schema import Schema
    from covary.models.margins import Margins
    from covary.models.model import Model

    if not isinstance(model, Model | Gaussian):
        raise CovaryError(
            f"A model is needed, not {type(model).__name__}. Pass fit(table), then the table."
        )
    margins = model.margins if isinstance(model, Model) else Margins(model.names)
    gaussian = model.gaussian if isinstance(model, Model) else model
    gaussian, names = geometry.drawable(gaussian), model.names
    block = Block(np.zeros((0, len(names))), None)
    if table is not None:
        with naming_weights(weights):
            block = read_rows(table, Schema.of_numbers(names), weights).sample(count).weighed()
    rows = margins.to_latent(block.values)
    weights = np.ones(len(rows)) if block.weights is None else block.weights
    wild = np.isinf(rows) | (abs(rows - gaussian.mean) > FURTHEST * gaussian.sd) & (gaussian.sd > 0)
    on_log_scale = np.array([name in margins.log for name in names])
    return Scatter(gaussian, np.where(wild, np.nan, rows), on_log_scale, wild.sum(axis=0), weights)
