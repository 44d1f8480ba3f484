"""Quantiles and moments of each variable after a chain of elementwise maps."""

import math

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.backend import Array, namespace
from covary.distributions.transformed.chain import Chain, forward, select

STEP = 0.125  # sds between the nodes that give means and sds


def quantiles(chain: Chain, mean: Array, sd: Array, z: np.ndarray) -> Array:
    """Each variable's quantile at the level of each ``z`` score: ``(*z.shape, ..., d)``."""
    scores = arrays.ahead_of(z, forward(chain, mean))
    up, down = (forward(chain, mean + sign * scores * sd) for sign in (1, -1))
    return namespace(up).where((scores > 0) == (up > down), up, down)  # a map may run downhill


def moments(chain: Chain, mean: Array, sd: Array) -> tuple[Array, Array]:
    """Means and sds by the trapezoid rule, whose error falls geometrically under a Gaussian."""
    center = forward(chain, mean)
    xp, eps, first, second = namespace(center), arrays.epsilon(center), 0.0, 0.0
    reach = 38 if eps == arrays.DOUBLE else 13  # sds, at which the density underflows
    nodes = np.arange(-reach, reach + STEP, STEP)

    def terms(z: np.ndarray) -> tuple[Array, Array]:
        root = arrays.ahead_of(np.sqrt(STEP / np.sqrt(2 * np.pi)) * np.exp(-z * z / 4), center)
        rises = root * (forward(chain, mean + arrays.ahead_of(z, center) * sd) - center)
        return xp.sum(root * rises, axis=0), xp.sum(rises * rises, axis=0)

    with np.errstate(all="ignore"):
        for z in np.array_split(nodes, min(1 + math.prod(center.shape) // 500, len(nodes))):
            first, second = (sum(pair) for pair in zip((first, second), terms(z), strict=True))
        cut_short = terms(nodes[[0, -1]])[1] > tolerances.validity(eps) * second
        found = center + first, arrays.root(second - first * first)
    return arrays.nan_where(cut_short, found[0]), arrays.nan_where(cut_short, found[1])


def sds(chain: Chain, mean: Array, sd: Array) -> Array:
    """The sds of ``moments``, with no quadrature for the cells of a table that are known."""
    if type(sd) is not np.ndarray or any(p.ndim > 1 for each, _ in chain for p in each.parameters):
        return moments(chain, mean, sd)[1]
    found = np.zeros_like(sd)
    for i in range(sd.shape[-1]):
        if (unknown := sd[..., i] != 0).any():
            own = mean[..., [i]][unknown], sd[..., [i]][unknown]
            found[..., i][unknown] = moments(select(chain, [i]), *own)[1][:, 0]
    return found
