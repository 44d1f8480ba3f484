"""The shape of a Gaussian: its principal axes, and the ellipsoids on which its density is level."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from covary.algebra import arrays, conversion, spectrum
from covary.algebra.backend import Array, namespace, to_numpy
from covary.algebra.belief import Belief
from covary.data import labelled
from covary.distributions.summary import check_level
from covary.errors import CovaryError
from covary.names import listing


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    """The eigenvalues and eigenvectors of a covariance, largest first.

    ``directions[k]`` is the unit vector of axis ``k``, whose largest entry is positive.
    """

    names: tuple[Hashable, ...]
    center: Array  # (..., d)
    variances: Array  # (..., axes)
    directions: Array  # (..., axes, d)
    total_variance: Array  # (...,): along all d axes, whether or not all were found

    @classmethod
    def of(cls, belief: Belief, names: tuple[Hashable, ...], count: int | None) -> "PrincipalAxes":
        _check_count(count, 1, belief.size)
        variances, directions = spectrum.eigenpairs(belief, count)
        parts = (
            (belief.mean + 0, 1),
            (variances, 1),
            (directions, 2),
            (arrays.squares(belief.sd()), 0),
        )
        if batch := belief.batch_shape:
            return cls(names, *(arrays.over_batch(part, core, batch) + 0 for part, core in parts))
        return cls(names, *(part for part, _ in parts))

    @property
    def explained(self) -> Array:
        """Each axis's share of the total variance."""
        return self.variances / arrays.nonzero(self.total_variance[..., None])

    def project(self, x: Any, count: int | None = None) -> Array:
        """Each point's coordinates along the first ``count`` axes: its principal components.

        >>> from covary import Gaussian
        >>> print(Gaussian([0, 0], sd=[1, 3]).principal_axes().project([2, 5], count=1))
        [5.]
        """
        _check_count(count, 0, self.variances.shape[-1])
        offsets = labelled.points(x, self.names, self.center) - self.center
        return arrays.apply(self.directions[..., :count, :], offsets)

    def reconstruct(self, scores: Any) -> Array:
        """The points with these coordinates along the first axes, and zero along the rest.

        >>> from covary import Gaussian
        >>> print(Gaussian([0, 0], sd=[1, 3]).principal_axes().reconstruct([5]))
        [0. 5.]
        """
        scores = conversion.as_floats(scores, "scores", self.center)
        if not scores.ndim or scores.shape[-1] > self.variances.shape[-1]:
            labelled.check_shape(scores, self.variances.shape[-1:], "scores")
        return self.center + arrays.apply(self.directions[..., : scores.shape[-1], :].mT, scores)


def _check_count(count: int | None, least: int, most: int) -> None:
    if count is not None and not (isinstance(count, int | np.integer) and least <= count <= most):
        raise CovaryError(f"count is {count!r}, but there are {most} axes to keep.")


class Elliptical(Protocol):
    """What an ellipsoid needs of a Gaussian."""

    @property
    def mean(self) -> Array: ...
    @property
    def rank(self) -> Any: ...
    @property
    def names(self) -> tuple[Hashable, ...]: ...
    def principal_axes(self, count: int | None = ...) -> PrincipalAxes: ...
    def mahalanobis(self, x: Any) -> Array: ...
    def _points(self, x: Any, what: str = ...) -> Array: ...


@dataclass(frozen=True, eq=False, repr=False)
class Ellipsoid:
    """The points within Mahalanobis distance ``radius`` of the mean, which hold ``mass``."""

    _gaussian: Elliptical
    radius: Array
    mass: Array

    @classmethod
    def of(cls, gaussian: Elliptical, mass: float | None, radius: float | None) -> "Ellipsoid":
        from scipy.special import gammainc, gammaincinv

        half_rank = to_numpy(gaussian.rank) / 2
        if radius is None:
            mass = check_level(0.95 if mass is None else mass, "The probability mass")
            radii = np.sqrt(2 * np.nan_to_num(gammaincinv(half_rank, mass)))
            return cls(gaussian, radii, mass)
        if mass is not None:
            raise CovaryError(
                "Give the probability mass or radius=, not both: each fixes the other."
            )
        if not (isinstance(radius, int | float | np.number) and 0 < radius < math.inf):
            raise CovaryError(f"radius is {radius!r}, but must be a positive number of sds.")
        return cls(gaussian, float(radius), gammainc(half_rank, radius * radius / 2))

    @cached_property
    def _axes(self) -> PrincipalAxes:
        return self._gaussian.principal_axes(len(self.names))

    @property
    def names(self) -> tuple[Hashable, ...]:
        return self._gaussian.names

    @property
    def center(self) -> Array:
        return self._gaussian.mean

    @property
    def semi_axes(self) -> Array:
        """The half-lengths, longest first."""
        sds = arrays.root(self._axes.variances)
        return arrays.constant(np.asarray(self.radius), sds)[..., None] * sds

    @property
    def directions(self) -> Array:
        """A row for each semi-axis: its unit vector."""
        return self._axes.directions

    @property
    def angle(self) -> Array:
        """Radians from the first variable's axis towards the second's, in ``(-π/2, π/2]``."""
        if len(self.names) != 2:
            raise CovaryError("Only an ellipse in two variables has an angle. Use directions.")
        x, y = self.directions[..., 0, 0], self.directions[..., 0, 1]
        return namespace(x).atan2(namespace(x).where(x < 0, -y, y), abs(x)) + 0.0

    def contains(self, x: Any) -> Array:
        """Whether each point is inside. One with holes is, if some filling of them would be.

        >>> from covary import Gaussian
        >>> print(Gaussian([0, 0], sd=[1, 3]).ellipse(radius=1).contains([[2, 0], [0, 2]]))
        [False  True]
        """
        distance = self._gaussian.mahalanobis(x)
        return distance <= arrays.constant(np.asarray(self.radius), distance)

    def __repr__(self) -> str:
        fields = ["mass", "radius", "center", "semi_axes", *["angle"] * (len(self.names) == 2)]
        with np.printoptions(formatter={"float": "{:z.4g}".format}):
            lines = [f"{f:<9}  {np.array2string(to_numpy(getattr(self, f)))}" for f in fields]
        return "\n".join([self._title(), *lines])

    def _title(self) -> str:
        return f"{'Ellipse' if len(self.names) == 2 else 'Ellipsoid'} of {listing(self.names)}"
