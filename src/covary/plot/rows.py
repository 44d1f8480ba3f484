"""A model's columns as axes, with some of its rows on them. Figures and the explorer share this."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from covary.data.schema import Schema
from covary.distributions.gaussian import Gaussian
from covary.distributions.summary import Summary
from covary.errors import CovaryError
from covary.models.support import Support
from covary.plot import geometry
from covary.plot.contours import Density
from covary.plot.geometry import Bell

MOST_ROWS = 2000  # more would only hide each other
FURTHEST = 10  # sds; to reach a wilder cell, the picture would shrink to a dot
MOST_COLORS = 6
_BAR = 0.3  # half the width of a level, as a share of the gap to the next
_BEYOND = 1.5  # how far an axis reaches, as a multiple of the 95% interval


@dataclass(frozen=True, eq=False)
class Scatter:
    """An axis shows a column's numbers, their logs, or the indices of its levels."""

    subject: Any  # a Gaussian, or a model's prediction given nothing
    schema: Schema
    support: Support  # which is unlimited, except under a mixture
    logged: np.ndarray  # (d,)
    cells: np.ndarray  # (n, d) in the table's units
    weights: np.ndarray  # (n,)

    @property
    def names(self) -> tuple[Hashable, ...]:
        return self.schema.names

    @cached_property
    def levels(self) -> dict[int, tuple[Any, ...]]:
        """Those of each category, by its position."""
        columns = enumerate(self.schema.columns)
        return {i: column.levels for i, column in columns if column.levels is not None}

    def is_discrete(self, column: int) -> bool:
        """Whether the column has probabilities of levels, in place of a density."""
        return column in self.support.levels

    @cached_property
    def intervals(self) -> np.ndarray:
        """``intervals_of`` the subject."""
        return self.intervals_of(self._summary)

    @cached_property
    def sd(self) -> np.ndarray:
        """On the axes. It is 0 for a category, and where the model has too few rows to tell."""
        sd, estimate = self._by_column(self._summary, "sd", "estimate")
        return np.asarray(
            np.nan_to_num(np.divide(sd, estimate, out=sd, where=self.logged), posinf=0)
        )

    @cached_property
    def wild(self) -> np.ndarray:
        """Which cells are too far out to draw."""
        offsets = abs(self.to_axes(self.cells) - self.intervals[0])
        return np.asarray(np.isinf(offsets) | (offsets > FURTHEST * self.sd) & (self.sd > 0))

    @cached_property
    def rows(self) -> np.ndarray:
        """The cells on the axes, with NaN for a hole or a wild cell."""
        return np.where(self.wild, np.nan, self.to_axes(self.cells))

    @cached_property
    def ranges(self) -> np.ndarray:
        """For each column, a range of its axis that holds its rows and most of its distribution."""
        reach = self.intervals[0] + _BEYOND * (self.intervals - self.intervals[0])
        for i in self.support.levels:
            places, gap = self.steps(i)
            reach[:, i] = places[0] - gap / 2, places[0], places[-1] + gap / 2
        return geometry.bounds(np.vstack([np.where(np.isinf(reach), np.nan, reach), self.rows]))

    @property
    def colors(self) -> list[int]:
        """The categories with few enough levels to tell apart by colour."""
        return [i for i, levels in self.levels.items() if 2 <= len(levels) <= MOST_COLORS]

    def intervals_of(self, summary: Summary) -> np.ndarray:
        """Each column's estimate, low end and high end on its axis: ``(3, d)``, or else NaN."""
        return self.to_axes(self._by_column(summary, "estimate", "low", "high"))

    def to_axes(self, cells: Any, columns: Any = slice(None)) -> np.ndarray:
        """Rows in the table's units, of every column or of these, as points on the axes."""
        points, logged = np.array(cells, float), self.logged[columns]
        with np.errstate(divide="ignore"):
            return np.log(points.clip(0), out=points, where=logged) if logged.any() else points

    def to_cells(self, points: np.ndarray, columns: Any) -> np.ndarray:
        """The inverse of ``to_axes``."""
        return np.exp(points, out=np.array(points), where=self.logged[columns])  # type: ignore[no-any-return]

    def steps(self, column: int) -> tuple[np.ndarray, float]:
        """Where the levels of a discrete column are on its axis, and the least gap between two."""
        places = self.to_axes(self.support.levels[column][:, None], [column])[:, 0]
        return places, np.diff(places).min() if len(places) > 1 else 1

    def jittered(self, columns: Sequence[int]) -> np.ndarray:
        """These columns of the rows, in which discrete cells are spread so that they all show."""
        gaps = [self.steps(i)[1] if self.is_discrete(i) else 0 for i in columns]
        points = self.rows[:, columns]
        return np.asarray(
            points + np.random.default_rng(0).uniform(-_BAR, _BAR, points.shape) * gaps
        )

    def bars(self, column: int, prediction: Any = None) -> Bell:
        """The outline of a bar for each level of a discrete column, as high as its density."""
        shares = (prediction or self.subject)[self.names[column]].probabilities
        places, gap = self.steps(column)
        x = np.add.outer(places, _BAR * gap * np.array([-1, -1, 1, 1]))
        heights = np.outer(list(shares.values()), [0, 1, 1, 0]) / gap
        return Bell(x.ravel(), heights.ravel(), exact=False)

    def density(self, columns: Sequence[int], prediction: Any = None) -> Density:
        """That of one or two numeric columns on their axes: the subject's, or a prediction's."""
        from covary.models.mixture.prediction import MixturePrediction

        own = (prediction or self.subject)[[self.names[i] for i in columns]]
        if isinstance(own, MixturePrediction):
            margins, ends = own._margins, np.array([self.support.low, self.support.high])
            return Density(
                *own._latent_gaussians(),
                lambda latent: self.to_axes(margins.to_cells(latent), columns),
                self.to_axes(ends[:, columns], columns),
            )
        if not isinstance(own, Gaussian):
            own = own.gaussian if own._ranged is None else own._truncated
        return Density(np.ones(1), own.mean[None], own.cov[None])

    @cached_property
    def _summary(self) -> Summary:
        return self.subject.summary()  # type: ignore[no-any-return]

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: i for i, name in enumerate(self.names)}

    def _by_column(self, summary: Summary, *fields: str) -> np.ndarray:
        rows = np.full((len(fields), len(self.names)), np.nan)
        rows[:, [self._positions[name] for name in summary.variable]] = [
            getattr(summary, f) for f in fields
        ]
        return rows


def scatter_of(model: Any, table: Any, count: int = MOST_ROWS, weights: Any = None) -> Scatter:
    """A model or a Gaussian with ``count`` random rows of a table, which may be a file or None."""
    from covary.data.opening import read_rows
    from covary.data.rows import Block, naming_weights
    from covary.models.model import Model

    subject: Any
    if isinstance(model, Model):
        subject, schema, log = model.given(), model.schema, model.log
    elif isinstance(model, Gaussian):
        subject, schema, log = geometry.drawable(model), Schema.of_numbers(model.names), ()
    else:
        raise CovaryError(
            f"A model is needed, not {type(model).__name__}. Pass fit(table), then the table."
        )
    is_mixture = isinstance(model, Model) and model.mixture is not None
    support = model.support if is_mixture else Support.unlimited(len(schema.names))
    block = Block(np.zeros((0, len(schema.names))), None)
    if table is not None:
        with naming_weights(weights):
            block = read_rows(table, schema, weights).sample(count).weighed()
    logged = np.array([name in log for name in schema.names])
    return Scatter(subject, schema, support, logged, block.values, block.row_weights)
