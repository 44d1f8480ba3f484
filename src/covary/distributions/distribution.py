"""What every distribution over named variables has, and the verbs that follow from that."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from statistics import NormalDist
from typing import Any, Generic, Self, TypeVar

import numpy as np

from covary.algebra import arrays, conversion
from covary.algebra.backend import Array, library, namespace, on_host, to_numpy
from covary.data import frames, labelled
from covary.distributions.summary import Summary, check_level
from covary.errors import CovaryError
from covary.names import Names, is_unnamed

Kind = TypeVar("Kind", bound="Distribution")


class Distribution(ABC):
    """A distribution over named variables, or a batch of them.

    A scalar distribution has one variable, and hides that axis in what it takes and returns.
    """

    _names: Names
    _scalar: bool
    __iter__ = None

    @property
    @abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes, which hold many distributions over the same variables."""

    @property
    @abstractmethod
    def mean(self) -> Array:
        """Each variable's mean, of shape ``(..., d)``."""

    @property
    @abstractmethod
    def sd(self) -> Array:
        """Each variable's standard deviation, of shape ``(..., d)``."""

    @abstractmethod
    def __getitem__(self, key: Any) -> "Distribution":
        """The marginal of a list of variables, or of one as a scalar distribution."""

    @abstractmethod
    def given(self, facts: Any = None, /, **keywords: Any) -> "Distribution":
        """The distribution once these facts are known."""

    @abstractmethod
    def logpdf(self, x: Any) -> Array:
        """The log density at each point of ``x``, of shape ``(..., d)``."""

    @abstractmethod
    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> Array:
        """``n`` draws, of shape ``(n, ..., d)``; without ``n``, one draw of shape ``(..., d)``."""

    @abstractmethod
    def prob(self, lower: Any = None, upper: Any = None, *, rtol: float = 1e-3) -> Any:
        """The ``Probability`` that ``lower <= x <= upper``."""

    @abstractmethod
    def _quantile(self, levels: np.ndarray) -> Array:
        """``quantile``, at levels that have been checked."""

    @abstractmethod
    def _pick(self, index: Any) -> Self:
        """The members of the batch at this index."""

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The labels of the variables: 0, 1, ... if they were given none."""
        return tuple(self._names)

    def __contains__(self, name: Hashable) -> bool:
        return name in self._names

    @property
    def batch(self: Kind) -> "BatchIndexer[Kind]":
        """Picks from a batch: ``g.batch[3]``, ``g.batch[::2]``, ``for each in g.batch``.

        >>> from covary import Gaussian
        >>> print(Gaussian([[0, 1], [2, 3]], sd=1).batch[1].mean)
        [2. 3.]
        """
        return BatchIndexer(self)

    def pdf(self, x: Any) -> Array:
        """The density at each point: ``exp(logpdf(x))``.

        >>> from covary import Gaussian
        >>> print(Gaussian(0, sd=1).pdf([0, 1]).round(4))
        [0.3989 0.242 ]
        """
        log_density = self.logpdf(x)
        return namespace(log_density).exp(log_density)

    def cdf(self, x: Any, *, rtol: float = 1e-3) -> Array:
        """The probability that no variable is above its value in ``x``: ``prob(upper=x).value``.

        >>> from covary import Gaussian
        >>> print(Gaussian([0, 0], sd=1, corr=0.5).cdf([0, 0]).round(4))
        0.3333
        """
        return self.prob(upper=x, rtol=rtol).value

    def quantile(self, q: Any) -> Array:
        """The value that each variable is below with probability ``q``: ``(*q.shape, ..., d)``.

        >>> from covary import Gaussian
        >>> print(Gaussian({"weight": 70, "height": 170}, sd=[12, 10]).quantile(0.05).round(1))
        [ 50.3 153.6]
        """
        return self._quantile(read_levels(q))

    @property
    def median(self) -> Array:
        """Each variable's median: ``quantile(0.5)``."""
        return self.quantile(0.5)

    def summary(self, level: float = 0.95) -> Summary:
        """Each variable's estimate, sd and central interval.

        >>> from covary import Gaussian
        >>> Gaussian({"weight": 70, "height": 170}, sd=[12, 10]).summary()
        variable  estimate    sd  95% low  95% high
        weight        70.0  12.0     46.5      93.5
        height       170.0  10.0    150.4     189.6
        """
        tail, shape = (1 - check_level(level)) / 2, (*self.batch_shape, len(self._names))
        estimate, notes = self._estimate()
        low, high = to_numpy(self._quantile(np.array([tail, 1 - tail]))).reshape(2, *shape)
        estimate, sd = (to_numpy(part).reshape(shape) for part in (estimate, self.sd))
        return Summary(self.names, estimate, sd, low, high, level, notes)

    def _estimate(self) -> tuple[Array, tuple[str, ...]]:
        """The point estimates of a summary, and its notes."""
        return self.mean, ()

    def _labels(self, index: Iterable[int]) -> Names:
        if type(index) is range and index.step == 1:
            return tuple(self._names[index.start : index.stop])
        return tuple([self._names[i] for i in index])

    def _read_points(self, x: Any, like: Array, what: str = "x") -> Array:
        """``x`` with shape ``(..., d)`` beside ``like``. Its batch must broadcast with ours."""
        if conversion.is_like(x, like, (len(self._names),)) and not self._scalar:  # one plain point
            return x
        if self._scalar and not isinstance(x, dict) and not frames.is_frame(x):
            x = conversion.as_floats(x, what, like)[..., None]
        else:
            x = labelled.points(x, self._names, like, what)
        if x.ndim > 1:
            self._check_batch({what: x.shape[:-1]})
        return x

    def _check_batch(self, shapes: dict[str, tuple[int, ...]]) -> None:
        """Refuse arguments whose batch shapes do not broadcast with ours."""
        labelled.batch_shape({f"the {type(self).__name__}": self.batch_shape, **shapes})

    def _unpack(self, rows: Array) -> Array:
        """Rows ``(..., d)`` as users see them: without the last axis if this is a scalar."""
        return arrays.plain(rows[..., 0]) if self._scalar else rows

    def _like(self, x: Any, rows: Array) -> Any:
        """Rows of results, in the kind of container that ``x`` came in."""
        if not library(x) and frames.is_frame(x):
            columns = zip(frames.match(x, self._names), rows.T, strict=True)
            return frames.with_columns(x, dict(columns))
        if labelled.is_series(x):
            if self._scalar or is_unnamed(tuple(x.index)) or is_unnamed(self._names):
                return type(x)(self._unpack(rows), index=x.index, name=x.name)
            whole = type(x)(rows, index=self.names, name=x.name)
            return whole[[*x.index, *(name for name in self.names if name not in x.index)]]
        if isinstance(x, dict):
            return {name: rows[..., i][()] for i, name in enumerate(self._names)}
        return self._unpack(rows)


class Constraint(ABC):
    """A fact that is not one value, such as a range. ``given`` hands all its facts to it."""

    @abstractmethod
    def condition(self, distribution: Distribution, facts: dict[Hashable, Any]) -> Any:
        """The distribution given all these facts, of which this constraint is one."""


class BatchIndexer(Generic[Kind]):
    """Indexes the batch axes of a distribution, as ``g[...]`` indexes its variables."""

    def __init__(self, owner: Kind) -> None:
        self._owner = owner

    def __len__(self) -> int:
        if not self._owner.batch_shape:
            kind = type(self._owner).__name__
            raise CovaryError(f"This is one {kind}, not a batch. For a variable, use g[name].")
        return self._owner.batch_shape[0]

    def __iter__(self) -> Iterator[Kind]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Kind:
        len(self)
        try:
            return self._owner._pick(index)
        except (IndexError, TypeError):
            shape = self._owner.batch_shape
            raise CovaryError(f"Index {index!r} does not fit a batch of shape {shape}.") from None


def read_levels(q: Any) -> np.ndarray:
    """The levels of quantiles, each of which must be between 0 and 1."""
    levels = on_host(conversion.as_floats(q, "q"))
    for level in levels[~((levels > 0) & (levels < 1))].tolist():
        check_level(level, "q")
    return levels


def normal_scores(levels: np.ndarray) -> np.ndarray:
    """The standard normal quantile at each level, without the wait for importing SciPy."""
    return np.reshape([*map(NormalDist().inv_cdf, levels.ravel().tolist())], levels.shape)
