"""What a model says of a new row, in the table's units."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from covary.distributions import notebook
from covary.distributions.distribution import read_levels
from covary.distributions.gaussian import Gaussian
from covary.distributions.summary import Summary, check_level, text_table
from covary.errors import CovaryError

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability

_MOST_LEVELS = 5  # that are printed


class Prediction(ABC):
    """The columns that were not given, with the error of the fit in their spread.

    ``names`` are the numeric ones, which arrays of results follow. ``categories`` are the others.

    >>> import covary as cv
    >>> effect = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]}).given(dose=6)
    >>> print(effect.prob(lower=effect.summary(0.95).high).value.round(3))
    0.025
    """

    notes: tuple[str, ...]  # reasons for doubt, such as an extrapolation
    _scalar: bool

    @property
    @abstractmethod
    def names(self) -> tuple[Hashable, ...]:
        """The numeric columns."""

    @property
    def categories(self) -> tuple[Hashable, ...]:
        """The columns of labels, each of which has ``probabilities``."""
        return ()

    @property
    @abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes, if the facts were arrays."""

    @property
    @abstractmethod
    def gaussian(self) -> Gaussian:
        """What ``Model.gaussian`` says, as if it were exact. Log columns are on the log scale."""

    @property
    @abstractmethod
    def distribution(self) -> Any:
        """``gaussian`` in the table's units."""

    @property
    @abstractmethod
    def mean(self) -> Any:
        """The expected values, in the table's units."""

    @property
    @abstractmethod
    def log_evidence(self) -> Any:
        """The log of the density of the values given, times the probability of the other facts."""

    @property
    def sd(self) -> Any:
        """The standard errors of prediction."""
        return self._unpack(self._summarize()[1])

    @property
    def cov(self) -> Any:
        """The covariance of the errors of prediction, which goes with ``sd``."""
        return self._moments("cov").cov

    @property
    def corr(self) -> Any:
        """The correlations of the errors of prediction."""
        return self._moments("corr").corr

    @property
    def median(self) -> Any:
        """Each column's median."""
        return self.quantile(0.5)

    @property
    def probabilities(self) -> dict[Any, Any]:
        """The probability of each level of one category or ordered column.

        >>> import covary as cv
        >>> species = cv.fit("examples/penguins.csv").given(flipper_length_mm=225)["species"]
        >>> species.probabilities["Gentoo"] > 0.95
        True
        """
        raise CovaryError(
            "Only one category or ordered column has probabilities, as in prediction['species']. "
            "For numbers, use prob(lower=, upper=)."
        )

    @abstractmethod
    def __getitem__(self, key: Any) -> Self:
        """The prediction of one column, or of a list of them."""

    def __contains__(self, name: Hashable) -> bool:
        return name in self.names or name in self.categories

    @abstractmethod
    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> np.ndarray:
        """Random values of ``names``, as by ``Gaussian.sample``; or a category's labels.

        >>> import covary as cv
        >>> model = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]})
        >>> model.given(dose=6).sample(100, rng=0).shape
        (100, 1)
        """

    def prob(self, lower: Any = None, upper: Any = None, *, rtol: float = 1e-3) -> "Probability":
        """The probability that ``lower <= x <= upper``, with the bounds of ``Gaussian.prob``.

        >>> import covary as cv
        >>> model = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]})
        >>> print(model.given(dose=6).prob(lower={"effect": 12.7}).value.round(3))
        0.5
        """
        from covary.distributions.box.probability import read_box

        named = [name for end in (lower, upper) if isinstance(end, Mapping) for name in end]
        if labels := [name for name in named if name in self.categories]:
            raise CovaryError(
                f"{labels[0]!r} is a category, so it has no bounds. "
                f"Read prediction[{labels[0]!r}].probabilities."
            )
        box = read_box(self, lower, upper)  # type: ignore[arg-type]
        return self._prob(*box, check_level(rtol, "rtol"))

    def quantile(self, q: Any) -> Any:
        """The value that each column is below with probability ``q``: ``(*q.shape, ..., d)``.

        >>> import covary as cv
        >>> model = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]})
        >>> print(model.given(dose=6)["effect"].quantile([0.025, 0.5]).round(2))
        [ 9.91 12.7 ]
        """
        levels = read_levels(q)
        found = np.array([self._quantiles(level) for level in levels.ravel().tolist()])
        return self._unpack(found.reshape(*levels.shape, *found.shape[1:]))

    def summary(self, level: float = 0.95) -> Summary:
        """Each numeric column's estimate, standard error and interval, in the table's units.

        >>> import covary as cv
        >>> model = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]})
        >>> model.given(dose=6).summary(0.9)
        variable  estimate     sd  90% low  90% high
        effect      12.700  0.877   10.635    14.765
        """
        tail = (1 - check_level(level)) / 2
        (estimate, sd), low, high = self._summarize(), *map(self._quantiles, (tail, 1 - tail))
        return Summary(self.names, estimate, sd, low, high, level, self._remarks(low, high))

    def assign(self, *derived: Any, **keywords: Any) -> Gaussian:
        """``Gaussian.assign``, on the Gaussian with this ``mean`` and ``cov``.

        >>> import covary as cv
        >>> model = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]})
        >>> print(model.given(dose=6).assign(doubled={"effect": 2}).mean.round(1))
        [12.7 25.4]
        """
        return self._moments("assign").assign(*derived, **keywords)

    __array_ufunc__ = None  # so that NumPy leaves `weights @ prediction` to the next method

    def __rmatmul__(self, weights: Any) -> Any:
        """Weighted sums, of the Gaussian with this ``mean`` and ``cov``."""
        return self._moments("@").__rmatmul__(weights)

    def level_cells(self) -> list[list[str]]:
        """A header, and the likeliest levels of each category, as text."""
        rows = [["category", "level", "probability"]]
        for name in () if self.batch_shape else self.categories:
            ranked = sorted(self[name].probabilities.items(), key=lambda pair: -pair[1])
            shown = [pair for pair in ranked[:_MOST_LEVELS] if pair[1] >= 0.0005]
            rows += [[str(name), str(level), f"{share:.3f}"] for level, share in shown]
        return rows

    def __repr__(self) -> str:
        tables, notes = self._display()
        return "\n".join(["\n\n".join(map(text_table, tables)), *notes])

    def _repr_html_(self) -> str:
        (*tables, last), notes = self._display()
        return "".join([*map(notebook.table, tables), notebook.table(last, notes=notes)])

    if not TYPE_CHECKING:  # where it would excuse every misspelling

        def __getattr__(self, name: str) -> NoReturn:
            raise absent("Prediction", name)

    @abstractmethod
    def _summarize(self) -> tuple[np.ndarray, np.ndarray]:
        """The estimates and their standard errors, ``(..., d)``."""

    @abstractmethod
    def _quantiles(self, level: float) -> np.ndarray:
        """``(..., d)``."""

    @abstractmethod
    def _prob(self, lower: np.ndarray, upper: np.ndarray, rtol: float) -> "Probability": ...

    @abstractmethod
    def _moments(self, verb: str) -> Gaussian:
        """The Gaussian with the mean and the covariance, which ``verb`` needs."""

    @property
    def _names(self) -> tuple[Hashable, ...]:
        return self.names

    def _remarks(self, low: np.ndarray, high: np.ndarray) -> tuple[str, ...]:
        """The notes of a summary with these intervals."""
        return self.notes

    def _unpack(self, rows: np.ndarray) -> Any:
        return rows[..., 0][()] if self._scalar else rows

    def _display(self) -> tuple[list[list[list[str]]], tuple[str, ...]]:
        levels = self.level_cells()
        if len(levels) > 1 and not self.names:
            return [levels], self.notes
        summary = self.summary()
        return [summary.cells(), *[levels] * (len(levels) > 1)], summary.notes


def absent(kind: str, name: str) -> AttributeError:
    """The error for a missing attribute, which says so if it is the Gaussian's."""
    if name.startswith("_") or not hasattr(Gaussian, name):
        return AttributeError(f"{kind!r} object has no attribute {name!r}")
    return AttributeError(
        f"A {kind} has no {name!r}. Use .gaussian.{name}, which takes the fit as exact."
    )
