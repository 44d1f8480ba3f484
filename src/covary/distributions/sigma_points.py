"""The moments of a function of a Gaussian, from its values at a few points.

The points are the three-point Gauss-Hermite grid on each axis of ``z`` and on each pair of axes.
They give the function's Hermite coefficients up to degree two, which are a factor of its
covariance: a quadratic comes out exact, and no variance can be negative.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays
from covary.algebra.backend import Array

REACH = math.sqrt(3)


@cache
def gauss_hermite(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and weights of the rule for one standard normal variable."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


class Expansion(NamedTuple):
    """``y = mean + linear @ z + curved @ e``, with ``e`` standard and uncorrelated with ``z``."""

    mean: Array  # (..., m)
    linear: Array  # (..., m, k)
    curved: Array  # (..., m, c)


@lru_cache(maxsize=32)
def standard_points(size: int, pairs: bool) -> np.ndarray:
    """The origin, ``2 size`` points on the axes and, with ``pairs``, four for each two axes."""
    axes = REACH * np.eye(size)
    first, second = (axes[index] for index in _pairs(size, pairs))
    corners = [first + second, -first - second, first - second, second - first]
    points = np.concatenate([np.zeros((1, size)), axes, -axes, *corners])
    points.flags.writeable = False
    return points


def moments(values: Array, size: int, pairs: bool) -> Expansion:
    """The moments of a function with ``values`` ``(..., n, m)`` at the standard points.

    >>> square = moments(standard_points(1, True) ** 2, 1, True)
    >>> print(square.mean.round(9), (square.curved**2).round(9))
    [1.] [[2.]]
    """
    rises = (values[..., 1:, :] - values[..., :1, :]).mT
    count = (rises.shape[-1] - 2 * size) // 4
    weights = np.repeat([(4 - size) / 18 if pairs else 1 / 6, 1 / 36], [2 * size, 4 * count])
    slopes = arrays.constant(weights[:, None] * standard_points(size, pairs)[1:], values)

    bends = (rises[..., :size] + rises[..., size : 2 * size]) / (math.sqrt(2) * REACH**2)
    a, b, c, d = (rises[..., 2 * size + i * count : 2 * size + (i + 1) * count] for i in range(4))
    twists = (a + b - c - d) / (4 * REACH**2)
    mean = values[..., 0, :] + arrays.matmul(rises, arrays.constant(weights, values))
    return Expansion(mean, arrays.matmul(rises, slopes), arrays.join([bends, twists], -1))


def curvature(z: np.ndarray, pairs: bool) -> np.ndarray:
    """The ``e`` that goes with each row of ``z``: the Hermite polynomials of degree two."""
    first, second = _pairs(z.shape[-1], pairs)
    return np.hstack([(z * z - 1) / math.sqrt(2), z[:, first] * z[:, second]])


def _pairs(size: int, wanted: bool) -> tuple[np.ndarray, ...]:
    return np.triu_indices(size if wanted else 0, 1)
