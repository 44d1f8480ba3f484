"""The density of a mixture of Gaussians after a change of variables, as points to draw."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from contourpy import contour_generator

from covary.distributions.gaussian import Gaussian
from covary.plot import geometry
from covary.plot.geometry import Bell

_REACH = 3.4  # sds, of each component
_OMITTED = 0.004  # the weight of the components that may reach beyond a grid, on each side
_THINNEST = 1e-12  # the ratio of the principal variances below which a density is a line
_FLOOR = -14  # of the log density, from its peak
_BINS = 500  # of heights, between the peak and the floor
_STEP = 1e-4  # in sds, for the derivative of the change of variables
_EVERYWHERE = np.array([[-np.inf, -np.inf], [np.inf, np.inf]])


class Density(NamedTuple):
    """A mixture over one or two latent variables. ``to_axes`` maps each, increasingly, to its axis.

    >>> means, covs = np.array([[-9.0, 0], [9, 0]]), np.array([np.eye(2)] * 2)
    >>> [paths] = Density(np.array([0.5, 0.5]), means, covs).contours([0.95])
    >>> print([round(path[:, 0].mean()) for path in paths])
    [-9, 9]
    """

    weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    covs: np.ndarray  # (K, d, d)
    to_axes: Callable[[np.ndarray], np.ndarray] = np.asarray  # of points (n, d)
    # Two corners on the axes. Mass beyond the limits lies on them; beyond the box there is none.
    limits: np.ndarray = _EVERYWHERE
    box: np.ndarray = _EVERYWHERE

    def contours(self, masses: Sequence[float], size: int = 38) -> list[list[np.ndarray]]:
        """For each mass, the closed paths ``(n, 2)`` around the densest region that holds it.

        The grid lies along the principal axes, so that it resolves any correlation.
        """
        center = self.weights @ self.means
        offsets = self.means - center
        cov = np.tensordot(self.weights, self.covs, 1) + offsets.T * self.weights @ offsets
        sd = np.sqrt(cov.diagonal())
        scale = np.where(sd > 0, sd, np.inf)
        variances, directions = np.linalg.eigh(cov / np.outer(scale, scale))
        is_ellipse = len(self.weights) == 1 and np.isinf(self.box).all()
        if is_ellipse or variances[0] <= _THINNEST * variances[1]:
            whole = Gaussian(center, factor=sd[:, None] * directions * np.sqrt(variances.clip(0)))
            return [[self._placed(geometry.outline(whole.ellipse(mass)))] for mass in masses]
        into, back = directions / sd[:, None], directions.T * sd
        means, covs = offsets @ into, into.T @ self.covs @ into
        x, y = (_span(self.weights, means[:, i], covs[:, i, i], size) for i in (0, 1))
        grid = np.column_stack([np.tile(x, size), y.repeat(size)])
        pdf = _on_a_plane(self.weights, means, covs + _blur(x, y), grid)
        points = self.to_axes(latent := center + grid @ back)
        with np.errstate(all="ignore"):
            slopes = (self.to_axes(latent + _STEP * sd) - points) / (_STEP * sd)
            heights = np.log(pdf) - np.log(slopes[:, 0]) - np.log(slopes[:, 1])
            # Each cell counts by its share that is within the box.
            widths = slopes * (np.array([x[1] - x[0], y[1] - y[0]]) @ abs(back))
            below_low, below_high = ((self.box[:, None] - points) / widths).clip(-0.5, 0.5)
            held = pdf * (below_high - below_low).prod(axis=1)
        if not (counted := np.isfinite(heights) & (held > 0)).any():
            return []
        # Logs are nearly quadratic, so they interpolate well. Their floor closes paths at the rim.
        heights = np.nan_to_num(heights - heights[counted].max(), nan=_FLOOR, posinf=_FLOOR)
        heights = heights.clip(_FLOOR).reshape(size, size)
        levels = _levels(heights, np.where(counted, held, 0), masses)
        heights[[0, -1]] = heights[:, [0, -1]] = _FLOOR
        lines = contour_generator(x, y, heights, line_type="Separate").lines
        return [
            [self._placed(center + np.asarray(path) @ back) for path in lines(level)]
            for level in levels
        ]

    def marginal(self, axis: int, size: int = 81) -> Bell:
        """The density along one axis."""
        weights, means, variances = self.weights, self.means[:, axis], self.covs[:, axis, axis]
        t = _span(weights, means, variances, size)
        x = self.to_axes(t[:, None].repeat(self.means.shape[1], axis=1))[:, axis]
        if not (np.diff(x) > 0).all():
            return Bell.spike(x[size // 2])
        variances = np.maximum(variances, (t[1] - t[0]) ** 2 / 4)  # or the steps would miss it
        terms = np.exp(np.maximum(-((t[:, None] - means) ** 2) / (2 * variances), -80))
        pdf = terms @ (weights / np.sqrt(2 * np.pi * variances)) * (t[1] - t[0]) / np.gradient(x)
        if (within := x == x.clip(*self.limits[:, axis])).any():
            pdf = pdf.clip(max=pdf[within].max())  # or a point mass would flatten the rest
        if np.isinf(self.box).all():
            return Bell(x.clip(*self.limits[:, axis]), pdf, exact=False)
        if self.means.shape[1] == 2:
            pdf = pdf * self._share_within(axis, t, terms * (weights / np.sqrt(variances)))
        low, high = self.box[:, axis]
        cut = np.concatenate([x[:1], x, x[-1:]]).clip(low, high)
        pdf = np.concatenate([[0], np.interp(cut[1:-1], x, pdf), [0]])
        pdf /= np.trapezoid(pdf, cut) or np.inf
        return Bell(cut.clip(*self.limits[:, axis]), pdf, exact=False)

    def _share_within(self, axis: int, t: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """The probability that the other variable is in its range, at each latent value ``t``."""
        from scipy.special import ndtr

        other = 1 - axis
        if np.isinf(self.box[:, other]).all():
            return np.ones(len(t))
        means, covs = self.means, self.covs
        steps = _span(self.weights, means[:, other], covs[:, other, other], len(t))
        places = self.to_axes(steps[:, None].repeat(2, axis=1))[:, other]
        ends = np.interp(self.box[:, other], places, steps)[:, None, None]
        slopes, variances = covs[:, 0, 1] / covs[:, axis, axis], covs[:, other, other]
        centers = means[:, other] + slopes * (t[:, None] - means[:, axis])
        sd = np.sqrt(np.maximum(variances - slopes * covs[:, 0, 1], _THINNEST * variances))
        with np.errstate(divide="ignore", invalid="ignore"):
            low, high = ndtr((ends - centers) / sd)
        return np.asarray(np.vecdot(terms, np.nan_to_num(high - low, nan=1)) / terms.sum(axis=1))

    def _placed(self, path: np.ndarray) -> np.ndarray:
        return self.to_axes(path).clip(*self.limits).clip(*self.box)  # type: ignore[no-any-return]


def _levels(heights: np.ndarray, held: np.ndarray, masses: Sequence[float]) -> np.ndarray:
    """The height above which each mass lies. A cell's mass is spread over the heights across it."""
    across = np.hypot(*np.gradient(heights)).ravel()[:, None] * [-1 / 3, 0, 1 / 3]
    steps = ((heights.ravel()[:, None] + across) / _FLOOR * _BINS).clip(-_BINS, _BINS)
    above = np.bincount((steps + _BINS).astype(int).ravel(), held.repeat(3)).cumsum()
    places = np.interp(masses, above / above[-1], np.arange(len(above)) + 1)
    return np.asarray((places - _BINS) / _BINS * _FLOOR)


def _blur(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A covariance to add to each component, so that none falls between the points of a grid."""
    return np.diag(np.square([x[1] - x[0], y[1] - y[0]]) / 12)


def _span(weights: np.ndarray, means: np.ndarray, variances: np.ndarray, size: int) -> np.ndarray:
    """Even steps over nearly all of a mixture of one variable."""
    reach, ends = _REACH * np.sqrt(variances.clip(0)), []
    for sign in (-1, 1):
        order = np.argsort(-(outer := sign * means + reach))
        ends.append(sign * outer[order[np.searchsorted(weights[order].cumsum(), _OMITTED)]])
    return np.linspace(ends[0], ends[1], size)


def _on_a_plane(
    weights: np.ndarray, means: np.ndarray, covs: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """The density up to a factor. Each exponent is linear in ``x², xy, y², x, y, 1``."""
    precisions = np.linalg.inv(covs)
    pull = np.matvec(precisions, means)
    peaks = np.log(weights / np.sqrt(np.linalg.det(covs))) - np.vecdot(pull, means) / 2
    quadratic = precisions.reshape(-1, 4)[:, [0, 1, 3]] * [-0.5, -1, -0.5]
    x, y = grid.T
    powers = np.array([x * x, x * y, y * y, x, y, np.ones(len(x))], np.float32)
    terms = np.column_stack([quadratic, pull, peaks]).astype(np.float32) @ powers
    return np.exp(np.maximum(terms, -60, out=terms), out=terms).sum(axis=0).astype(float)  # type: ignore[no-any-return]
