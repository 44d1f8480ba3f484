"""The probability of a rectangle, as an integral of positive terms over the first variable.

With ``y = corr x + rest e``, it is ``∫ φ(x) P(y is in its interval | x) dx``. That integrand is
log-concave, and can change quickly only at its peak and where ``corr x`` crosses a bound of ``y``.
Gauss-Legendre panels that double in length away from those places resolve it.
"""

import numpy as np

from covary.algebra.triangle import LOG_2PI
from covary.distributions.box.interval import Interval

ERROR = 1e-11  # relative: a bound on what the panels miss, which the tests hold against mpmath
REACH = 10.0  # the integrand falls from its peak at least as fast as a standard normal density
NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)


def log_rectangle(x: Interval, y: Interval, corr: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """The log probability of each of ``n`` rectangles. All the arrays have shape ``(n,)``."""
    # Positions are measured from the densest point, so that tiny distances keep their digits.
    peak = np.clip(corr * np.clip(0, y.low, y.high), x.low, x.high)
    y = y.less(corr * peak)
    edges = _edges(x, y, peak, corr, rest)
    owner, panel = np.nonzero(edges[:, 1:] > edges[:, :-1])
    start, own = edges[owner, panel, None], (owner, None)
    half = (edges[owner, panel + 1, None] - start) / 2
    t = start + half * (1 + NODES)

    inside = y.pick(own).less(corr[own] * t).over(rest[own]).log_mass()
    terms = inside - t * (peak[own] + t / 2) + np.log(half)
    largest = np.full(len(peak), -np.finfo(float).max)
    np.maximum.at(largest, owner, terms.max(axis=1))
    sums = np.bincount(owner, np.exp(terms - largest[own]) @ WEIGHTS, len(peak))
    return np.asarray(np.log(sums) + largest - (peak * peak + LOG_2PI) / 2)


def _edges(
    x: Interval, y: Interval, peak: np.ndarray, corr: np.ndarray, rest: np.ndarray
) -> np.ndarray:
    """The ends of each rectangle's panels, in order. Unneeded panels have no length."""
    thin = x.width < 1
    first = np.where(thin & (peak == x.high), -x.width, x.low - peak)
    last = np.where(thin, first + x.width, x.high - peak)

    slope = 1 + abs(peak) + abs(corr * np.clip(0, y.low, y.high)) / (rest * rest)
    crossings = np.where(rest < abs(corr), [y.low / corr, y.high / corr], np.inf)
    centers = np.stack([0 * peak, *crossings], axis=1)
    scales = np.stack([1 / slope, rest, rest], axis=1)
    doublings = int(np.clip(np.log2(REACH / scales.min()), 0, 200)) + 2
    ladder = 2.0 ** np.arange(doublings)
    edges = centers[..., None] + scales[..., None] * np.concatenate([-ladder, [0], ladder])
    limits = np.maximum(first, -REACH)[:, None], np.minimum(last, REACH)[:, None]
    return np.sort(np.clip(edges.reshape(len(peak), -1), *limits), axis=1)
