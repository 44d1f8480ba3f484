"""Contours of any density of two variables, such as a mixture's."""

from collections.abc import Callable, Sequence

import numpy as np
from contourpy import contour_generator

_REACH = 1.25  # of the grid, as a multiple of the extent of the draws
_THINNEST = 1e-12  # the ratio of the principal variances below which draws lie on a line
_FLOOR = -12  # of the log density, from its peak


def contours(
    logpdf: Callable[[np.ndarray], np.ndarray],
    draws: np.ndarray,
    masses: Sequence[float] = (0.5, 0.95),
    size: int = 40,
) -> list[list[np.ndarray]]:
    """For each mass, the closed paths ``(n, 2)`` around the densest region that holds it.

    ``draws`` from the density place a grid of ``size`` by ``size`` along their principal axes, so
    that any correlation is resolved. If they lie on a line, that line is the only path.

    >>> import covary as cv
    >>> g = cv.Gaussian([0, 0], sd=[1, 100], corr=0.999)
    >>> [[path]] = contours(g.logpdf, g.sample(200, rng=0), [0.95])
    >>> print(np.allclose(g.mahalanobis(path), g.ellipse(0.95).radius, rtol=0.02))
    True
    """
    center, scale = draws.mean(axis=0), np.ptp(draws, axis=0)
    unit = (draws - center) / np.where(scale > 0, scale, np.inf)
    variances, directions = np.linalg.eigh(unit.T @ unit)
    along = unit @ directions
    if variances[0] <= _THINNEST * variances[1]:
        tails = ([(1 - mass) / 2, (1 + mass) / 2] for mass in masses)
        ends = (np.outer(np.quantile(along[:, 1], tail), directions[:, 1]) for tail in tails)
        return [[center + scale * each] for each in ends]
    x, y = np.linspace(_REACH * along.min(axis=0), _REACH * along.max(axis=0), size).T
    basis = directions.T * scale
    grid = center + np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2) @ basis
    heights = np.nan_to_num(logpdf(grid), nan=-np.inf)
    # Logs are nearly quadratic, so they interpolate well. Their floor closes paths at the rim.
    heights = np.maximum(heights - heights.max(), _FLOOR).reshape(size, size)
    heights[[0, -1]] = heights[:, [0, -1]] = _FLOOR
    ranked = np.sort(heights, axis=None)[::-1]
    held = np.cumsum(np.exp(ranked))
    lines = contour_generator(x, y, heights, line_type="Separate").lines
    levels = np.interp(masses, held / held[-1], ranked)
    return [[center + np.asarray(path) @ basis for path in lines(level)] for level in levels]
