"""Quantiles and moments of each variable after a chain of elementwise maps."""

import math
from collections.abc import Callable

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.backend import Array, namespace
from covary.distributions.transformed.chain import Chain, forward, select

STEP = 0.125  # sds between the nodes that give means and sds

# From normal scores ``z`` to each variable's quantile at those levels: ``(*z.shape, ..., d)``.
AtScores = Callable[[np.ndarray], Array]


def normal(chain: Chain, mean: Array, sd: Array) -> AtScores:
    """The quantiles of normal variables, ahead of any batch axes that the maps add."""
    center = forward(chain, mean)
    return lambda z: mean + arrays.ahead_of(z, center) * sd


def quantiles(chain: Chain, before: AtScores, z: np.ndarray) -> Array:
    """Each variable's quantile after the maps, at the level of each ``z`` score."""
    up, down = forward(chain, before(z)), forward(chain, before(-z))
    above = arrays.constant(z.reshape(z.shape + (1,) * (up.ndim - z.ndim)), up) > 0
    return namespace(up).where(above == (up > down), up, down)  # a map may run downhill


def moments(
    chain: Chain, before: AtScores, step: float = STEP, reach: float = 38
) -> tuple[Array, Array]:
    """Means and sds by the trapezoid rule, whose error falls geometrically under a Gaussian."""
    center = forward(chain, before(np.zeros(())))
    xp, eps, first, second = namespace(center), arrays.epsilon(center), 0.0, 0.0
    reach = reach if eps == arrays.DOUBLE else 13  # sds, at which the density underflows
    nodes = np.arange(-reach, reach + step, step)

    def terms(z: np.ndarray) -> tuple[Array, Array]:
        root = arrays.ahead_of(np.sqrt(step / np.sqrt(2 * np.pi)) * np.exp(-z * z / 4), center)
        rises = root * (forward(chain, before(z)) - center)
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
        return moments(chain, normal(chain, mean, sd))[1]
    found = np.zeros_like(sd)
    for i in range(sd.shape[-1]):
        if (unknown := sd[..., i] != 0).any():
            own, parameters = select(chain, [i]), (mean[..., [i]][unknown], sd[..., [i]][unknown])
            found[..., i][unknown] = moments(own, normal(own, *parameters))[1][:, 0]
    return found
