"""The prediction of a model that is one Gaussian."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from covary.data import labelled
from covary.data.rows import no_bounds
from covary.distributions.gaussian import Gaussian
from covary.distributions.seeds import read_generator
from covary.distributions.sigma_points import gauss_hermite
from covary.errors import CovaryError
from covary.models.answers.doubts import Doubts, is_well_below_zero
from covary.models.answers.facts import Facts
from covary.models.answers.legal import Legal
from covary.models.answers.prediction import Prediction
from covary.models.gaussian.fitted import GaussianFit
from covary.models.gaussian.predictive import StudentPredictive
from covary.models.margins import Margins
from covary.names import listing

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability


@dataclass(frozen=True, repr=False, eq=False)
class GaussianPrediction(Prediction):
    """Each column follows Student's t. A range truncates the Gaussian with the same spreads."""

    _every: StudentPredictive  # of all the columns that are left
    _ranged: Any  # the same given the ranges, or None if there are none
    _key: Any  # chooses those that are shown
    _facts: Facts
    _table_margins: Margins
    _legal: Legal
    _doubts: Doubts
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, fit: GaussianFit, margins: Margins, legal: Legal, doubts: Doubts, facts: Facts
    ) -> Self:
        every = fit.given(facts.columns, margins.take(facts.columns).to_latent(facts.values))
        ranged = None
        if facts.ranges:
            from covary.distributions.composite.ranges import between

            ends = legal.support.rounding_to(*(facts.block.bounds or ()))
            low, high = (
                margins.to_latent_bounds(end).T.reshape(-1, *facts.batch_shape) for end in ends
            )
            ranged = every.moments().given(
                {margins.names[i]: between(low[i], high[i]) for i in facts.ranges}
            )
        distance, cells = map(np.ravel, np.broadcast_arrays(every.distance, every.cells))
        notes = tuple(doubts.extrapolation(np.empty(0), distance, cells))
        return cls(every, ranged, None, facts, margins, legal, doubts, notes)

    @property
    def gaussian(self) -> Gaussian:
        return self._student.gaussian

    @property
    def names(self) -> tuple[Hashable, ...]:
        return self.gaussian.names

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._facts.batch_shape

    @property
    def distribution(self) -> Any:
        if not (logged := self._margins.log):
            return self.gaussian
        from covary.distributions.transformed import Transformed

        return Transformed(self.gaussian, dict.fromkeys(logged, "exp"))

    @property
    def mean(self) -> Any:
        """The expected values, in the table's units. A log column's is above its median."""
        if self._ranged is None:
            return self.distribution.mean
        if not self._margins.log:
            return self._truncated.mean
        from scipy.special import ndtr

        nodes, weights = gauss_hermite(12)
        cells = self._margins.to_cells(self._rows(self._truncated.quantile(ndtr(nodes))))
        return self._unpack(np.tensordot(weights, cells, 1))

    @property
    def log_evidence(self) -> Any:
        known = self._table_margins.take(self._facts.columns)
        slopes = np.nansum(known.log_slopes(known.to_latent(self._facts.values)), axis=-1)
        parts = self._every.gaussian, self._ranged
        return sum(getattr(part, "log_evidence", 0) for part in parts) - slopes

    def __getitem__(self, key: Any) -> Self:
        self.gaussian[key]  # which refuses a column that is not shown
        return replace(self, _key=key)

    def __rmatmul__(self, weights: Any) -> Any:
        moments = self._moments("@")
        return (moments if self._ranged is None else self._truncated).__rmatmul__(weights)

    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> np.ndarray:
        is_plain = self._legal.support.is_unlimited
        whole = self if is_plain else replace(self, _key=None)
        if self._ranged is None:
            latent = whole._student.sample(n, read_generator(rng))
        else:
            latent = whole._rows(whole._truncated.sample(n, rng))
        values = whole._margins.to_cells(latent)
        if not is_plain:
            facts = self._facts.block
            block = facts.take(np.arange(values[..., 0].size) % len(facts.values))
            rows = np.array(block.values)
            rows[:, whole._columns] = values.reshape(len(rows), -1)
            rows = self._legal.rows(block, rows)
            values = rows[:, self._columns].reshape(*values.shape[:-1], -1)
        return self._unpack(values)  # type: ignore[no-any-return]

    def _prob(self, lower: np.ndarray, upper: np.ndarray, rtol: float) -> "Probability":
        shape = np.broadcast_shapes(lower.shape, upper.shape)
        low, high = no_bounds((*shape[:-1], self._facts.size))
        low[..., self._columns], high[..., self._columns] = lower, upper
        low, high = (end[..., self._columns] for end in self._legal.support.rounding_to(low, high))
        low, high = map(self._margins.to_latent_bounds, (np.minimum(low, high), high))
        if self._ranged is None:
            return self._student.prob(low, high, rtol)
        return self._truncated.prob(self._unpack(low), self._unpack(high), rtol=rtol)  # type: ignore[no-any-return]

    def _summarize(self) -> tuple[np.ndarray, np.ndarray]:
        if self._ranged is None:
            centre, sd, *_ = self._student.interval(0.5)
        else:
            centre, sd = self._rows(self._truncated.mean), self._rows(self._truncated.sd)
            if logged := list(self._margins.of):
                centre = np.array(centre)
                centre[..., logged] = self._rows(self._truncated.median)[..., logged]
        with np.errstate(over="ignore", invalid="ignore"):
            return self._margins.to_cells(centre), sd * np.exp(self._margins.log_slopes(centre))

    def _quantiles(self, level: float) -> np.ndarray:
        if self._ranged is not None:
            latent = self._rows(self._truncated.quantile(level))
        else:
            median, _, low, high = self._student.interval(abs(2 * level - 1) or 0.5)
            latent = median if level == 0.5 else low if level < 0.5 else high
        cells = self._margins.to_cells(latent)
        columns = np.broadcast_to(np.array(self._columns, np.intp), cells.shape).ravel()
        return self._legal.support.nearest(cells.ravel(), columns).reshape(cells.shape)

    def _moments(self, verb: str) -> Gaussian:
        if logged := self._margins.log:
            raise CovaryError(
                f"{listing(logged)} is on the log scale, so {verb} has no answer in the table's "
                "units. Work it out from sample(), or use .gaussian for the log scale."
            )
        return self._student.moments() if self._ranged is None else self._truncated._moments

    def _remarks(self, low: np.ndarray, high: np.ndarray) -> tuple[str, ...]:
        notes = [*self._student.notes, *self.notes]
        if logged := self._margins.log:
            notes.append(
                f"Estimates of {listing(logged)} are medians, from a fit on the log scale."
            )
        below = is_well_below_zero(low, high).any(axis=tuple(range(low.ndim - 1)))
        negative = compress(self.names, np.ravel(below))
        return (*notes, *self._doubts.below_zero(negative, "its interval reaches well"))

    @property
    def _student(self) -> StudentPredictive:
        return self._every if self._key is None else self._every[self._key]

    @property
    def _truncated(self) -> Any:
        return self._ranged if self._key is None else self._ranged[self._key]

    @property
    def _scalar(self) -> bool:  # type: ignore[override]
        return self.gaussian._scalar

    @property
    def _columns(self) -> list[int]:
        return labelled.locate_once(self._table_margins.names, self.names)

    @property
    def _margins(self) -> Margins:
        return self._table_margins.take(self._columns)

    def _rows(self, values: Any) -> np.ndarray:
        """A result of the truncated Gaussian, with an axis for the columns even if it has one."""
        return np.asarray(values)[..., None] if self._scalar else np.asarray(values)
