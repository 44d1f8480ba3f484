"""What a model says of a new row, with intervals that include the error of the fit."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.algebra import backend
from covary.distributions import labelled
from covary.distributions.gaussian import Gaussian, belief_of, evidence
from covary.distributions.holes import Solver
from covary.distributions.names import listing
from covary.distributions.summary import Summary, check_level

if TYPE_CHECKING:
    from covary.distributions.transformed import Transformed
    from covary.tables.model import Model

TOO_FEW_ROWS = (
    "The model has too few rows for an interval given so many columns: they fit its rows exactly. "
    'Fit with shrink="auto" (--shrink auto).'
)


@dataclass(frozen=True, repr=False, eq=False)
class Prediction:
    """The columns that were not given. ``summary`` has their intervals."""

    model: "Model"
    gaussian: Gaussian  # as if the fit were exact, and on the log scale for log columns
    _given: np.ndarray  # the number of facts that the other facts do not imply
    _distance: np.ndarray  # theirs, squared

    @property
    def names(self) -> tuple[Hashable, ...]:
        return self.gaussian.names

    @property
    def mean(self) -> Any:
        """The expected values, in the table's units. A log column's is above its median."""
        return self.distribution.mean

    @property
    def sd(self) -> Any:
        """The standard errors of prediction, which include the error of the fit."""
        return self.summary().sd.reshape(np.shape(self.gaussian.sd))[()]

    @property
    def distribution(self) -> "Gaussian | Transformed":
        """The distribution in the table's units, as if the fit were exact."""
        if not (logged := [name for name in self.names if name in self.model.log]):
            return self.gaussian
        from covary.distributions.transformed import Transformed

        return Transformed(self.gaussian, dict.fromkeys(logged, "exp"))

    def __getitem__(self, key: Any) -> "Prediction":
        """The prediction of one column, or of a list of them."""
        return replace(self, gaussian=self.gaussian[key])

    def summary(self, level: float = 0.95) -> Summary:
        """Each column's estimate, standard error and interval, in the table's units."""
        plain, known = self.gaussian.summary(check_level(level)), self.model.uncertainty
        columns = np.array(labelled.locate_once(self.model.names, self.names), int)
        given, logged = self._given[..., None], np.isin(columns, self.model.logged)
        base, slope = known.terms(given, columns)
        with np.errstate(invalid="ignore", over="ignore"):
            sd = plain.sd * np.sqrt(base + slope * self._distance[..., None])
            sd = np.where(np.isinf(base), np.inf, sd)
            reach = sd * known.quantile(level, given, columns)
            estimate, low, high = (
                np.where(logged, np.exp(value), value)
                for value in (plain.estimate, plain.estimate - reach, plain.estimate + reach)
            )
        notes = [TOO_FEW_ROWS] if np.isinf(base).any() else []
        if logged.any():
            medians = listing(self.model.names[i] for i in columns[logged])
            notes.append(f"Estimates of {medians} are medians, from a fit on the log scale.")
        below = is_well_below_zero(low, high).any(axis=tuple(range(low.ndim - 1)))
        notes += below_zero(self.model, columns[below], "its interval reaches well")
        sd = np.where(logged, estimate * sd, sd)
        return Summary(self.names, estimate, sd, low, high, level, tuple(notes))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def predict(model: "Model", facts: Any, keywords: dict[str, Any]) -> Prediction:
    belief = belief_of(model.gaussian)
    index, values = evidence.read_facts(model.names, facts, keywords, belief.mean)
    if not index:
        return Prediction(model, model.gaussian, np.zeros((), int), np.zeros(()))
    batch, labels = values.shape[:-1], [model.names[i] for i in index]
    rows = np.full((values.size // len(index), belief.size), np.nan)
    rows[:, index] = backend.to_numpy(values).reshape(-1, len(index))
    rows = model.to_model_scale(rows)[:, index]
    # In the precision that they came in, by which a contradiction is judged.
    scaled = rows.reshape(values.shape).astype(values.dtype)
    posterior = model.gaussian.given({name: scaled[..., i] for i, name in enumerate(labels)})
    if model.gaussian.rank == belief.size:
        given = np.count_nonzero(rows == rows, axis=1)
    else:
        given = Solver(belief_of(model.gaussian[labels]), rows.size).distance(rows)[1]
    return Prediction(model, posterior, given.reshape(batch), np.square(posterior.surprise))


def is_well_below_zero(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether more than a tenth of each interval is negative."""
    return np.asarray(9 * low < -high)


def below_zero(model: "Model", columns: Sequence[int] | np.ndarray, what: str) -> Iterator[str]:
    """A note for each of these columns that was never seen below zero."""
    for column in columns:
        name, lowest = model.names[column], model.lowest[column]
        if lowest >= 0:
            first = "" if lowest > 0 else ", once its zeros are replaced or made missing"
            yield (
                f"{name!r} is never negative in the fitted rows, but {what} below zero. "
                f"Fit with log=[{name!r}] (--log {name}){first}."
            )
