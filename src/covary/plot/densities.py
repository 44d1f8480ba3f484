"""The density of a mixture or a truncated Gaussian, on points that resolve its features."""

from typing import Any, NamedTuple

import numpy as np

from covary.algebra.belief import marginal
from covary.distributions.composite.base import Composite
from covary.distributions.composite.mixture import Mixture
from covary.distributions.gaussian import Gaussian, from_belief

FAINTEST = 1e-3  # a component with less weight is not worth a place in the picture
_TAIL = 1e-3  # of each variable, on each side of the picture


class Grid(NamedTuple):
    """A density of two variables at the crossings of two sets of lines."""

    mesh: np.ndarray  # (rows, columns, 2)
    density: np.ndarray  # (rows, columns)

    def level(self, mass: float) -> float:
        """The density whose contour holds this share of the probability."""
        xs, ys = self.mesh[0, :, 0], self.mesh[:, 0, 1]
        masses = (self.density * np.outer(np.gradient(ys), np.gradient(xs))).ravel()
        order = np.argsort(-self.density, axis=None)
        place = np.searchsorted(np.cumsum(masses[order]), mass * masses.sum())
        return float(self.density.flat[order[min(place, len(order) - 1)]])


def components(subject: Composite) -> list[tuple[float, Gaussian]]:
    """The Gaussians that it is made of, before any ranges, with their weights."""
    if not isinstance(subject, Mixture):
        return [(1.0, from_belief(subject._named, subject.names))]
    whole = from_belief(marginal(subject._parts._belief, range(len(subject.names))), subject.names)
    shown = subject.weights >= min(FAINTEST, subject.weights.max())
    return [(subject.weights[i], whole.batch[i]) for i in np.flatnonzero(shown).tolist()]


def extent(subject: Composite) -> np.ndarray:
    """The lowest and the highest value to show of each variable: ``(2, d)``."""
    low, high = subject.quantile([_TAIL, 1 - _TAIL])
    return np.array([low - (high - low) / 16, high + (high - low) / 16])


def positions(subject: Composite, axis: int, count: int) -> np.ndarray:
    """Values of one variable: even ones, more across each component, and both sides of a step."""
    low, high = extent(subject[[subject.names[axis]]])[:, 0]
    parts = [each for _, each in components(subject)]
    scores = np.linspace(-4, 4, max(count // len(parts), 5))
    steps = [each.mean[axis] for each in parts if each.sd[axis] == 0]
    if subject._bounds is not None:
        steps += [end for side in subject._bounds for end in side[..., axis].ravel()]
    sides = np.add.outer(steps, np.array([-1e-6, 1e-6]) * (high - low)).ravel()
    across = [each.mean[axis] + each.sd[axis] * scores for each in parts]
    x = np.unique(np.concatenate([np.linspace(low, high, count), sides, *across]))
    return np.asarray(x[(low <= x) & (x <= high)])


def mesh(subject: Composite, count: int) -> np.ndarray:
    """The crossings of the ``positions`` of two variables: ``(rows, columns, 2)``."""
    return np.dstack(np.meshgrid(*(positions(subject, axis, count) for axis in (0, 1))))


def grid(subject: Composite) -> Grid | None:
    """The density over an area, leaving out singular components; or None if all are so."""
    area: Any = subject
    if isinstance(subject, Mixture):
        regular = np.broadcast_to(subject._named.triangle.rank() == 2, subject.weights.shape)
        area = subject._with(log_weights=np.where(regular, subject._log_weights, -np.inf))
    if not any(each.rank == 2 for _, each in components(subject)):
        return None
    points = mesh(subject, 90)
    return Grid(points, area.pdf(points))
