"""The Gaussians that regression returns."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from covary.algebra import arrays, backend
from covary.algebra.backend import Array
from covary.algebra.belief import Belief
from covary.data.labelled import locate_once
from covary.distributions.gaussian import Gaussian, belief_of
from covary.distributions.gaussian.pytree import register
from covary.errors import CovaryError
from covary.names import Names, is_label, listing

MOST_POINTS = 20_000  # in one covariance matrix, which then takes 3.2 GB


class Estimate(Gaussian):
    """Weights or predictions. If the noise was estimated, ``summary`` uses Student's t."""

    _EXTRAS = ("_degrees_of_freedom",)
    _degrees_of_freedom: Any = np.inf

    @staticmethod
    def _of(
        belief: Belief, names: Names, degrees_of_freedom: Any, scalar: bool = False
    ) -> "Estimate":
        estimate = Estimate._from_belief(belief, names, scalar)
        estimate._degrees_of_freedom = degrees_of_freedom
        return estimate

    def __getitem__(self, key: Any) -> "Estimate":
        part = super().__getitem__(key)
        return Estimate._of(belief_of(part), part.names, self._degrees_of_freedom, is_label(key))

    def _display(self) -> tuple[str, list[list[str]]]:
        if self.batch_shape or self._flat_names() or backend.is_hidden(self.mean):
            return self._with(self._belief)._display()
        return type(self).__name__, self.summary().cells(20)

    def _sds_within(self, level: float) -> Any:
        from scipy.special import stdtrit

        return stdtrit(backend.to_numpy(self._degrees_of_freedom)[..., None], (1 + level) / 2)

    def _where_flat(self, value: float, array: Array) -> Array:
        if self._belief.flat is not None and (names := self._flat_names()):
            raise undetermined(names)
        return super()._where_flat(value, array)


class Prediction(Estimate):
    """The joint Gaussian of many predictions. Its factor is built only if a verb needs it.

    So ``mean``, ``sd``, ``summary`` and the marginal of a few points cost nothing quadratic.
    """

    _joint: Callable[[Sequence[int] | None], Belief] | None = None

    @staticmethod
    def _lazily(
        mean: Array,
        sd: Array,
        joint: Callable[[Sequence[int] | None], Belief],
        names: Names | None,
        degrees_of_freedom: Any = np.inf,
    ) -> "Prediction":
        self = object.__new__(Prediction)
        self._names = names if names and len(names) == mean.shape[-1] else range(mean.shape[-1])
        self._scalar = False
        self._joint, self._degrees_of_freedom = joint, degrees_of_freedom
        mean, sd = backend.namespace(mean).broadcast_arrays(mean, sd)
        if type(mean) is np.ndarray:  # as read-only views
            mean, sd = (np.broadcast_to(part, part.shape) for part in (mean, sd))
        self._known = {"mean": mean, "sd": sd}
        if backend.library(mean) == "jax":
            register(Prediction)
        return self

    def __getattr__(self, name: str) -> Belief:
        if name != "_belief" or self._joint is None:
            raise AttributeError(f"'Prediction' object has no attribute {name!r}")
        self._belief = self._joint(None)
        return self._belief

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return super().batch_shape if self._joint is None else tuple(self.mean.shape[:-1])

    def __getitem__(self, key: Any) -> Estimate:
        if self._joint is None:
            return super().__getitem__(key)
        index = locate_once(self._names, key)
        return Estimate._of(
            self._joint(index), self._labels(index), self._degrees_of_freedom, is_label(key)
        )

    def _flat_names(self) -> list[Hashable]:
        return []


def undetermined(names: Sequence[Hashable], what: str = "") -> CovaryError:
    return CovaryError(
        f"The data leave {what}{listing(names)} undetermined: some columns are constant or are "
        "combinations of others, or there are too few rows. Drop a column, or pass prior_sd=."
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
    return belief._replace(factor=arrays.join([belief.factor, noise], -1))
