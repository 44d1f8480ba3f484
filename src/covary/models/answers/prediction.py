"""What a model says of a new row, in the table's units."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from covary.algebra import backend
from covary.data import labelled
from covary.data.rows import refuse_infinite
from covary.distributions.gaussian import Gaussian, evidence
from covary.distributions.summary import Summary, check_level
from covary.errors import CovaryError, option
from covary.models.latent import LatentModel, Predictive
from covary.models.margins import Margins
from covary.names import listing

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability
    from covary.distributions.transformed import Transformed


@dataclass(frozen=True, repr=False, eq=False)
class Prediction:
    """The columns that were not given, as Student's t, which includes the error of the fit.

    >>> import covary as cv
    >>> effect = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]}).given(dose=6)
    >>> print(effect.prob(lower=effect.summary(0.95).high).value.round(3))
    0.025
    """

    _latent: Predictive
    _table_margins: Margins  # of every column of the model
    _signs: Mapping[Hashable, float]  # see `below_zero`

    @property
    def gaussian(self) -> Gaussian:
        """The prediction as if the fit were exact, and on the log scale for log columns."""
        return self._latent.gaussian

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
        if not (logged := self._margins.log):
            return self.gaussian
        from covary.distributions.transformed import Transformed

        return Transformed(self.gaussian, dict.fromkeys(logged, "exp"))

    def __getitem__(self, key: Any) -> "Prediction":
        """The prediction of one column, or of a list of them."""
        return Prediction(self._latent[key], self._table_margins, self._signs)

    def assign(self, *derived: Any, **keywords: Any) -> Gaussian:
        """``Gaussian.assign``, on the Gaussian with this ``mean`` and ``cov``."""
        return self._in_table_units("assign").assign(*derived, **keywords)

    __array_ufunc__ = None  # so that NumPy leaves `weights @ prediction` to the next method

    def __rmatmul__(self, weights: Any) -> Gaussian:
        """Weighted sums, of the Gaussian with this ``mean`` and ``cov``."""
        return self._in_table_units("@").__rmatmul__(weights)

    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> np.ndarray:
        """Random values in the table's units, shaped as those of ``Gaussian.sample``."""
        values = self._margins.to_cells(self._latent.sample(n, generator(rng)))
        return values[..., 0][()] if self.gaussian._scalar else values

    def prob(self, lower: Any = None, upper: Any = None, *, rtol: float = 1e-3) -> "Probability":
        """``Gaussian.prob``, with each bound as likely to be passed as under its Student's t."""
        from covary.distributions.box.probability import read_box

        lower, upper = map(self._margins.to_latent_bounds, read_box(self.gaussian, lower, upper))
        return self._latent.prob(lower, upper, rtol)

    def summary(self, level: float = 0.95) -> Summary:
        """Each column's estimate, standard error and interval, in the table's units."""
        margins, notes = self._margins, list(self._latent.notes)
        median, sd, *ends = self._latent.interval(check_level(level))
        estimate, low, high = map(margins.to_cells, (median, *ends))
        if margins.log:
            medians = listing(margins.log)
            notes.append(f"Estimates of {medians} are medians, from a fit on the log scale.")
        below = np.ravel(is_well_below_zero(low, high).any(axis=tuple(range(low.ndim - 1))))
        notes += below_zero(self._signs, compress(self.names, below), "its interval reaches well")
        with np.errstate(over="ignore", invalid="ignore"):
            sd = sd * np.exp(margins.log_slopes(median))
        return Summary(self.names, estimate, sd, low, high, level, tuple(notes))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    if not TYPE_CHECKING:  # where it would excuse every misspelling

        def __getattr__(self, name: str) -> NoReturn:
            raise absent("Prediction", name)

    @property
    def _margins(self) -> Margins:
        every = self._table_margins
        return every.take(labelled.locate_once(every.names, self.names))

    def _in_table_units(self, verb: str) -> Gaussian:
        if logged := self._margins.log:
            raise CovaryError(
                f"{listing(logged)} is on the log scale, so {verb} has no answer in the table's "
                "units. Work it out from sample(), or use .gaussian for the log scale."
            )
        return self._latent.moments()


def predict(
    latent: LatentModel,
    margins: Margins,
    signs: Mapping[Hashable, float],
    facts: Any,
    keywords: dict[str, Any],
) -> Prediction:
    """The other columns, given facts in the table's units."""
    # Before the values, since a column that was skipped as text is given as text.
    labelled.locate_once(margins.names, list(facts if isinstance(facts, Mapping) else keywords))
    index, values = evidence.read_facts(margins.names, facts, keywords, np.zeros(1))
    values, known = backend.to_numpy(values), margins.take(index)
    if index:
        refuse_infinite(values.reshape(-1, len(index)), known.names)
    return Prediction(latent.given(index, known.to_latent(values)), margins, signs)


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


def is_well_below_zero(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether more than a tenth of each interval is negative."""
    return np.asarray(9 * low < -high)


def below_zero(
    signs: Mapping[Hashable, float], names: Iterable[Hashable], what: str
) -> Iterator[str]:
    """A note for each of these columns that is in ``signs``, as one that was never negative."""
    for name in names:
        if (sign := signs.get(name)) is not None:
            first = "" if sign > 0 else ", once its zeros are replaced or made missing"
            yield (
                f"{name!r} is never negative in the fitted rows, but {what} below zero. "
                f"Fit with {option('log', [name])}{first}."
            )
