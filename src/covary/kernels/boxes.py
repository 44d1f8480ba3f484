"""The fast body of a box's integrand, with the normal CDF and its inverse read from tables."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from covary.kernels.simd.compiler import kernel, step

TILE = 256  # points at a time, which stay in the cache; their count is a multiple of it
TERMS = 6  # of the polynomial in each cell of a table, which is then right to about 1e-11
LOWEST, HIGHEST, CELLS = -12.0, 8.5, 128  # the CDF's table: its ends, and cells to each sd
# The inverse's table is indexed by a float's exponent and its first five digits, so needs no log.
FRACTION = 47
FIRST_CELL, LAST_CELL = (np.array([2.0**-110, 0.5]).view(np.int64) >> FRACTION).tolist()


@cache
def tables() -> tuple[np.ndarray, np.ndarray]:
    """The coefficients in each cell, for the CDF and for its inverse below one half."""
    steps = np.arange(LOWEST * CELLS, HIGHEST * CELLS + 2) / CELLS
    floats = (np.arange(FIRST_CELL, LAST_CELL + 2) << FRACTION).view(np.float64)
    return _fit(ndtr, steps), _fit(ndtri, floats)


def _fit(function: Callable[[np.ndarray], np.ndarray], edges: np.ndarray) -> np.ndarray:
    nodes = (np.polynomial.chebyshev.chebpts1(TERMS) + 1) / 2
    values = function(edges[:-1] + np.diff(edges) * nodes[:, None])
    return np.linalg.solve(np.vander(nodes), values).T.ravel()


@step
def _read(table: np.ndarray, cell: int, within: float) -> float:
    row = np.uint64(cell * TERMS)  # unsigned, which spares the test for a negative index
    value = table[row]
    for term in range(1, TERMS):
        value = value * within + table[row + np.uint64(term)]
    return value  # type: ignore[no-any-return]


@step
def _cdf(table: np.ndarray, x: float) -> float:
    place = (min(x, HIGHEST) - LOWEST) * CELLS if x > LOWEST else 0.0
    return _read(table, int(place), place - int(place))


@step
def _inverse_cdf(table: np.ndarray, p: float) -> float:
    digits = np.float64(min(p, 1 - p)).view(np.int64)
    cell = min(max(int(digits >> FRACTION), FIRST_CELL), LAST_CELL) - FIRST_CELL
    within = float(digits & (2**FRACTION - 1)) * 0.5**FRACTION
    return math.copysign(_read(table, cell, within), p - 0.5)


@kernel
def weigh(
    slopes: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    ends: np.ndarray,
    tilts: np.ndarray,
    u: np.ndarray,
    cdf: np.ndarray,
    inverse: np.ndarray,
    masses: np.ndarray,
    logs: np.ndarray,
    draws: np.ndarray,
) -> None:
    """The integrand at each column of ``u``, as ``masses * exp(logs)``.

    The mass is NaN where an interval is too far out or too thin for the tables. ``draws`` gets
    each point, unless it has no rows.
    """
    z, floor, ceiling = np.empty((len(tilts), TILE)), np.empty(TILE), np.empty(TILE)
    masses[:], logs[:] = 1.0, 0.0
    for start in range(0, u.shape[1], TILE):
        tile = slice(start, start + TILE)
        mass, log = masses[tile], logs[tile]
        for k, tilt in enumerate(tilts):
            own, drawn = slice(ends[k], ends[k + 1]), z[k]
            _bound(slopes[own], low[own], high[own], z, k, floor, ceiling)
            _measure(cdf, floor, ceiling, ends[k + 1] > ends[k] + 1, u[k, tile], drawn, mass)
            if k == len(tilts) - 1 and not len(draws):  # the last stage has no tilt
                break
            for i in range(TILE):
                drawn[i] = _inverse_cdf(inverse, drawn[i])
            for i in range(TILE):
                log[i] -= tilt * (drawn[i] + tilt / 2)
                drawn[i] += tilt
            for i in range(TILE if len(draws) else 0):
                draws[k, start + i] = drawn[i]
            if k % 12 == 11:  # before the product can underflow
                for i in range(TILE):
                    if mass[i] < 1e-30:
                        log[i], mass[i] = log[i] + math.log(mass[i]), 1.0


@step
def _bound(
    slopes: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    z: np.ndarray,
    stage: int,
    floor: np.ndarray,
    ceiling: np.ndarray,
) -> None:
    """The interval that a stage's rows leave for each point."""
    shift = z[stage]
    for i in range(TILE):
        floor[i], ceiling[i] = -np.inf, np.inf
    for row in range(len(slopes)):
        for i in range(TILE):
            shift[i] = 0.0
        for j in range(stage):
            slope, earlier = slopes[row, j], z[j]
            for i in range(TILE):
                shift[i] += slope * earlier[i]
        below, above = low[row], high[row]
        for i in range(TILE):
            floor[i] = max(floor[i], below - shift[i])
            ceiling[i] = min(ceiling[i], above - shift[i])


@step
def _measure(
    cdf: np.ndarray,
    floor: np.ndarray,
    ceiling: np.ndarray,
    may_be_empty: bool,
    u: np.ndarray,
    levels: np.ndarray,
    masses: np.ndarray,
) -> None:
    """Multiply in each interval's mass, and find the level of the CDF at which to draw."""
    for i in range(TILE):
        bottom = _cdf(cdf, floor[i]) if floor[i] > -np.inf else 0.0
        mass = _cdf(cdf, ceiling[i]) - bottom
        levels[i] = bottom + u[i] * mass
        if not mass > 1e-4 * bottom + 1e-22:
            mass = 0.0 if may_be_empty and floor[i] >= ceiling[i] else np.nan
        masses[i] *= mass
