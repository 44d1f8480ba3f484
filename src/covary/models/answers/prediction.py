"""What a model says of a new row, with intervals that include the error of the fit."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from covary.algebra import backend
from covary.algebra.belief import Belief
from covary.data import labelled
from covary.data.source import refuse_infinite
from covary.distributions.gaussian import Gaussian, belief_of, evidence, from_belief
from covary.distributions.holes import Solver
from covary.distributions.summary import Summary, check_level
from covary.errors import CovaryError
from covary.models.answers.rows import (
    log_positions,
    to_model_scale,
    to_table_scale,
)
from covary.names import listing

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability
    from covary.distributions.transformed import Transformed
    from covary.models.model import Model

TOO_FEW_ROWS = (
    "The model has too few rows for an interval given so many columns: they fit its rows exactly. "
    'Fit with shrink="auto" (--shrink auto).'
)


@dataclass(frozen=True, repr=False, eq=False)
class Prediction:
    """The columns that were not given, as Student's t, which includes the error of the fit.

    >>> import covary as cv
    >>> effect = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]}).given(dose=6)
    >>> print(effect.prob(lower=effect.summary(0.95).high).value.round(3))
    0.025
    """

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
    def cov(self) -> Any:
        """The covariance of the errors of prediction, which goes with ``sd``."""
        return self._in_table_units("cov").cov

    @property
    def corr(self) -> Any:
        """The correlations of the errors of prediction."""
        return self._in_table_units("corr").corr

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

    def assign(self, *derived: Any, **keywords: Any) -> Gaussian:
        """``Gaussian.assign``, on the Gaussian with this ``mean`` and ``cov``."""
        return self._in_table_units("assign").assign(*derived, **keywords)

    __array_ufunc__ = None  # so that NumPy leaves `weights @ prediction` to the next method

    def __rmatmul__(self, weights: Any) -> Gaussian:
        """Weighted sums, of the Gaussian with this ``mean`` and ``cov``."""
        return self._in_table_units("@").__rmatmul__(weights)

    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> np.ndarray:
        """Random values in the table's units, shaped as those of ``Gaussian.sample``."""
        from scipy.special import chdtri

        gaussian, freedom = self._joint()
        rng = generator(rng)
        offsets = gaussian.sample(n, rng) - gaussian.mean
        offsets = offsets.reshape(*(shape := np.shape(offsets)), *[1] * gaussian._scalar)
        # One draw of how far the fit is off serves a whole row, which keeps exact relations exact.
        shared = freedom[..., :1] if (freedom == freedom[..., :1]).all() else freedom
        offsets *= np.sqrt(shared / chdtri(shared, rng.random((*offsets.shape[:-1], 1))))
        values = offsets + belief_of(gaussian).mean
        return to_table_scale(self.model, self._columns, values).reshape(shape)[()]

    def prob(self, lower: Any = None, upper: Any = None, *, rtol: float = 1e-3) -> "Probability":
        """``Gaussian.prob``, with each bound as likely to be passed as under its Student's t."""
        from scipy.special import ndtri, stdtr

        from covary.distributions.box.probability import of_box, read_box

        gaussian, freedom = self._joint()
        belief, logged = belief_of(gaussian), np.isin(self._columns, log_positions(self.model))
        mean, sd = belief.mean, belief.sd()

        @np.errstate(divide="ignore", invalid="ignore")
        def as_gaussian(bound: np.ndarray) -> np.ndarray:
            bound = np.where(logged, np.log(np.maximum(bound, 0)), bound)
            t = (bound - mean) / sd
            return np.where(
                sd > 0, mean + sd * np.copysign(ndtri(stdtr(freedom, -abs(t))), t), bound
            )

        lower, upper = map(as_gaussian, read_box(gaussian, lower, upper))
        return of_box(belief, self.names, lower, upper, rtol)

    def summary(self, level: float = 0.95) -> Summary:
        """Each column's estimate, standard error and interval, in the table's units."""
        plain, columns = self.gaussian.summary(check_level(level)), self._columns
        logged, widening = np.isin(columns, log_positions(self.model)), self._widening()
        with np.errstate(invalid="ignore", over="ignore"):
            sd = np.where(np.isinf(widening), np.inf, plain.sd * widening)
            reach = sd * self.model.uncertainty.quantile(level, self._given[..., None], columns)
            estimate, low, high = (
                np.where(logged, np.exp(value), value)
                for value in (plain.estimate, plain.estimate - reach, plain.estimate + reach)
            )
        notes = [TOO_FEW_ROWS] if np.isinf(widening).any() else []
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

    if not TYPE_CHECKING:  # where it would excuse every misspelling

        def __getattr__(self, name: str) -> NoReturn:
            raise absent("Prediction", name)

    @property
    def _columns(self) -> np.ndarray:
        return np.array(labelled.locate_once(self.model.names, self.names), int)

    @np.errstate(invalid="ignore", over="ignore")
    def _widening(self) -> np.ndarray:
        """Each standard error, over the sd that it would have if the fit were exact."""
        base, slope = self.model.uncertainty.terms(self._given[..., None], self._columns)
        return np.where(np.isinf(base), np.inf, np.sqrt(base + slope * self._distance[..., None]))

    def _joint(self) -> tuple[Gaussian, np.ndarray]:
        """The Gaussian whose sds are the standard errors, and each column's degrees of freedom."""
        belief, widening = belief_of(self.gaussian).dense(), self._widening()
        freedom = self.model.uncertainty.freedom(self._given[..., None], self._columns)
        if np.isinf(widening).any():
            raise CovaryError(TOO_FEW_ROWS)
        if np.any(self.gaussian.rank < np.count_nonzero(belief.sd(), axis=-1)):
            # An exact relation survives only if all its columns are treated alike.
            widening, freedom = widening.max(-1, keepdims=True), freedom.min(-1, keepdims=True)
        wide = Belief(belief.mean, belief.factor * widening[..., None])
        return from_belief(wide, self.names, self.gaussian._scalar), freedom

    def _in_table_units(self, verb: str) -> Gaussian:
        if logged := [name for name in self.names if name in self.model.log]:
            raise CovaryError(
                f"{listing(logged)} is on the log scale, so {verb} has no answer in the table's "
                "units. Work it out from sample(), or use .gaussian for the log scale."
            )
        return self._joint()[0]


def generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as cause:
        raise CovaryError(f"rng must be a seed or a NumPy generator: {cause}") from None


def absent(kind: str, name: str) -> AttributeError:
    """The error for a missing attribute, which says so if it is the Gaussian's."""
    if name.startswith("_") or not hasattr(Gaussian, name):
        return AttributeError(f"{kind!r} object has no attribute {name!r}")
    return AttributeError(
        f"A {kind} has no {name!r}. Use .gaussian.{name}, which takes the fit as exact."
    )


def predict(model: "Model", facts: Any, keywords: dict[str, Any]) -> Prediction:
    belief = belief_of(model.gaussian)
    # Before the values, since a column that was skipped as text is given as text.
    labelled.locate_once(model.names, list(facts if isinstance(facts, Mapping) else keywords))
    index, values = evidence.read_facts(model.names, facts, keywords, belief.mean)
    if not index:
        return Prediction(model, model.gaussian, np.zeros((), int), np.zeros(()))
    batch, labels = values.shape[:-1], [model.names[i] for i in index]
    rows = np.full((values.size // len(index), belief.size), np.nan)
    rows[:, index] = backend.to_numpy(values).reshape(-1, len(index))
    refuse_infinite(rows, model.names)
    rows = to_model_scale(model, rows)[:, index]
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
        name, sign = model.names[column], model.signs[column]
        if sign >= 0:
            first = "" if sign > 0 else ", once its zeros are replaced or made missing"
            yield (
                f"{name!r} is never negative in the fitted rows, but {what} below zero. "
                f"Fit with log=[{name!r}] (--log {name}){first}."
            )
