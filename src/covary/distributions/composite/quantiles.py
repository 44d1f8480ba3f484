"""Quantiles of weighted sums of log-concave marginals, by finding the root of their CDF."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.backend import Array, detach, to_numpy

_FAR = 40.0  # a normal score beyond that of any float64 probability
_RESOLUTION = 1e-24  # of the bracket: where the search for a step in the CDF stops


class Marginals(NamedTuple):
    """``n`` variables, each under ``k`` components."""

    mean: np.ndarray  # (n, k)
    sd: np.ndarray  # (n, k)
    # For some rows, an x for each, and whether the tail is the one above x: its log, (rows, k).
    log_tail: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    error: float  # of those logs


def normal(mean: np.ndarray, sd: np.ndarray) -> Marginals:
    """Normal marginals, of which some may be constants."""
    from scipy.special import log_ndtr

    def log_tail(rows: np.ndarray, x: np.ndarray, above: np.ndarray) -> np.ndarray:
        z = np.nan_to_num((x[:, None] - mean[rows]) / sd[rows], nan=np.inf)
        return np.asarray(log_ndtr(np.where(above[:, None], -z, z)))

    return Marginals(mean, sd, log_tail, tolerances.rounding(arrays.DOUBLE))


@np.errstate(all="ignore")
def invert(marginals: Marginals, log_weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The quantiles ``(*levels.shape, n)``, where the components have these weights, ``(n, k)``."""
    from scipy.optimize.elementwise import find_root
    from scipy.special import ndtri, ndtri_exp

    level, row = np.broadcast_arrays(levels[..., None], np.arange(len(log_weights)))
    mean, sd, present = marginals.mean[row], marginals.sd[row], log_weights[row] > -np.inf
    # A log-concave density has less than exp(1 - t) of its mass beyond t sds from its mean.
    low = np.where(present, mean - sd * (1 - np.log(level))[..., None], np.inf).min(axis=-1)
    high = np.where(present, mean + sd * (1 - np.log1p(-level))[..., None], -np.inf).max(axis=-1)
    width = arrays.nonzero(high - low)

    def excess(x: np.ndarray, level: np.ndarray, row: np.ndarray, width: np.ndarray) -> np.ndarray:
        """In normal scores, on which scale a CDF is nearly straight."""
        level, row, above = level.ravel(), row.ravel().astype(int), level.ravel() > 0.5
        logs = log_weights[row] + marginals.log_tail(row, (x * width).ravel(), above)
        score = ndtri_exp(np.minimum(np.logaddexp.reduce(logs, axis=-1), 0)).clip(-_FAR, _FAR)
        return np.reshape(np.where(above, -score, score) - ndtri(level), x.shape)

    stop = {"xatol": _RESOLUTION, "fatol": marginals.error}
    bracket = low / width - 0.01, high / width + 0.01
    found = find_root(excess, bracket, args=(level, row, width), tolerances=stop).x * width
    # The CDF steps at a constant, and a quantile that falls on the step is exactly that constant.
    near = tolerances.rounding(arrays.DOUBLE) * abs(mean) + 4 * _RESOLUTION * width[..., None]
    on_step = present & (sd == 0) & ~(abs(found[..., None] - mean) > near)
    steps = np.where(on_step, mean, np.inf).min(axis=-1)
    return np.asarray(np.where(on_step.any(axis=-1), steps, found))


@np.errstate(all="ignore")
def with_gradient(found: np.ndarray, weights: Array, mean: Array, sd: Array) -> Array:
    """Quantiles of a mixture of normals, whose last axis counts the components, with gradients.

    The CDF stays at its level as the parameters move, which gives the first derivatives.
    """
    from scipy.special import ndtr, softmax

    w, mu, sigma = map(to_numpy, (weights, mean, sd))
    z = np.nan_to_num((found[..., None] - mu) / sigma)
    on_step = (sigma == 0) & (mu == found[..., None])
    logs = np.log(w) + np.where(
        sigma > 0, -z * z / 2 - np.log(sigma), np.where(on_step, 1e300, -np.inf)
    )
    shares, density = softmax(logs, axis=-1), np.exp(logs).sum(axis=-1, keepdims=True)
    slopes = -ndtr(z) * math.sqrt(2 * math.pi) / density, shares, shares * z
    parts = zip(slopes, (weights, mean, sd), strict=True)
    moved = arrays.total(sum(arrays.constant(np.nan_to_num(a), b) * b for a, b in parts))
    return arrays.constant(found, mean) + (moved - detach(moved))
