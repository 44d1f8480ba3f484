"""The Gaussians that regression returns."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from covary.algebra import arrays, backend, conversion
from covary.algebra.backend import Array
from covary.algebra.belief import Belief, marginal
from covary.algebra.covariance import ArrayMap
from covary.data.labelled import locate_once
from covary.distributions.flat import flat_names
from covary.distributions.gaussian import Gaussian
from covary.distributions.gaussian.pytree import register
from covary.errors import CovaryError, option
from covary.names import Names, is_label, listing

MOST_POINTS = 20_000  # in one covariance matrix, which then takes 3.2 GB


class RegressionEstimate(Gaussian):
    """Weights or predictions. If the noise was estimated, quantiles use Student's t."""

    _degrees_of_freedom: (
        Array  # (..., d), or (..., 1) if all are alike; infinite if the noise was given
    )
    _TITLE = "Estimate"

    @classmethod
    def _of(cls, belief: Belief, names: Names, freedom: Array, scalar: bool = False) -> Self:
        self = cls._from_belief(belief, names, scalar)
        vars(self)["_degrees_of_freedom"] = freedom
        return self

    def __getitem__(self, key: Any) -> "RegressionEstimate":
        index = locate_once(self._names, key)
        belief, names = self._marginal(index), self._labels(index)
        freedom = self._degrees_of_freedom
        freedom = arrays.take(freedom, index, -1) if freedom.shape[-1] > 1 else freedom
        return RegressionEstimate._of(belief, names, freedom, is_label(key))

    @property
    def p_value(self) -> Any:
        """For each variable, the chance of an estimate so far from zero if the truth were zero."""
        from scipy.special import stdtr

        mean, sd = backend.to_numpy(self.mean), backend.to_numpy(self.sd)
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stdtr(self._freedom(), -np.where(mean == 0, 0, abs(mean) / sd))[()]

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._belief, self._names, self._degrees_of_freedom, self._scalar)

    def _holding(self, belief: Belief, function: ArrayMap = lambda array, _: array) -> Self:
        return self._of(belief, self._names, function(self._degrees_of_freedom, 1), self._scalar)

    def _marginal(self, index: Sequence[int]) -> Belief:
        return marginal(self._belief, index)

    def _display(self) -> tuple[str, list[list[str]]]:
        if self.batch_shape or self._undetermined() or backend.is_hidden(self.mean):
            return self._with(self._belief)._display()
        return self._TITLE, self.summary().cells(20)

    def _scores(self, levels: np.ndarray, mean: Array) -> Array:
        from scipy.special import stdtrit

        return arrays.constant(stdtrit(self._freedom(), levels[(..., *[None] * mean.ndim)]), mean)

    def _freedom(self) -> np.ndarray:
        freedom = backend.to_numpy(self._degrees_of_freedom)
        return freedom[..., 0] if self._scalar else freedom

    def _readable(self) -> Belief:
        if names := self._undetermined():
            raise undetermined(names)
        return self._belief

    def _undetermined(self) -> list[Hashable]:
        return [] if self._belief.flat is None else flat_names(self._belief, self._names)


class RegressionPrediction(RegressionEstimate):
    """The joint Gaussian of many predictions. Its factor is built only if a verb needs it.

    So ``mean``, ``sd``, ``summary`` and the marginal of a few points cost nothing quadratic.
    """

    _joint: Callable[[Sequence[int] | None], Belief] | None = None
    _TITLE = "Prediction"

    @classmethod
    def _lazily(
        cls,
        mean: Array,
        sd: Array,
        joint: Callable[[Sequence[int] | None], Belief],
        names: Names | None,
        freedom: Array = (np.inf,),
    ) -> Self:
        self, count = object.__new__(cls), mean.shape[-1]
        mean, sd = backend.namespace(mean).broadcast_arrays(mean, sd)
        if type(mean) is np.ndarray:  # as read-only views
            mean, sd = (np.broadcast_to(part, part.shape) for part in (mean, sd))
        vars(self).update(
            mean=mean,
            sd=sd,
            _names=names if names and len(names) == count else range(count),
            _scalar=False,
            _joint=joint,
            _degrees_of_freedom=conversion.as_floats(freedom, "The degrees of freedom", mean),
        )
        if backend.library(mean) == "jax":
            register(cls)
        return self

    @cached_property
    def _belief(self) -> Belief:  # type: ignore[override]
        assert self._joint is not None
        return self._joint(None)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return super().batch_shape if self._joint is None else tuple(self.mean.shape[:-1])

    def _marginal(self, index: Sequence[int]) -> Belief:
        return super()._marginal(index) if self._joint is None else self._joint(index)

    def _undetermined(self) -> list[Hashable]:
        return []


def undetermined(names: Sequence[Hashable], what: str = "") -> CovaryError:
    return CovaryError(
        f"The data leave {what}{listing(names)} undetermined: some columns are constant or are "
        "combinations of others, or there are too few rows. Drop a column, or pass "
        f"{option('ignore', python='prior_sd=')}."
    )


def check_count(
    count: int,
    task: str = "The joint Gaussian of",
    way_out: str = "Use mean and sd, or select fewer points.",
) -> None:
    """Refuse a covariance matrix that would not fit in memory, before it is allocated."""
    if count > MOST_POINTS:
        raise CovaryError(
            f"{task} {count:,} points needs {8e-9 * count**2:,.1f} GB of memory for each copy of "
            f"their covariance, and the limit is {MOST_POINTS:,} points. {way_out}"
        )


def with_noise(belief: Belief, sd: Array) -> Belief:
    """The belief plus independent noise of this sd on each variable."""
    check_count(belief.size)
    noise = arrays.eye(belief.size, belief.mean) * sd[..., None, None]
    return belief.replace(covariance=arrays.join([belief.factor, noise], -1))
