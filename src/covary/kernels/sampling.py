"""The fast body of ``colorize`` on standard normal draws, for many draws of one Gaussian."""

import numpy as np
from scipy.linalg import bandwidth

from covary.algebra.arrays import row_blocks
from covary.kernels import normals
from covary.kernels.simd.compiler import kernel
from covary.kernels.simd.vectors import PANEL, load, store
from covary.kernels.threads import map_chunks
from covary.kernels.tiles import aligned, multiply, transpose

CHUNK = 2**16  # numbers drawn at a time: they stay in the cache until they are coloured


def draw(mean: np.ndarray, root: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """``count`` draws of ``mean + root @ z``. A ``root`` with one axis is a diagonal."""
    size = len(mean)
    step = PANEL * max(CHUNK // (size * PANEL), 1)
    # Each chunk has a stream of its own, so the draws do not depend on which thread makes them.
    seeds = rng.integers(2**64, size=(-(-count // step), 4), dtype=np.uint64)
    lower = root.ndim == 1 or bandwidth(root)[1] == 0
    root, center = np.array(root.reshape(size, -1), float, order="C"), mean.astype(np.float64)
    draws = np.empty((count, size), mean.dtype)

    def work(start: int, stop: int) -> None:
        own = draws[start:stop] if draws.dtype == float else np.empty((stop - start, size))
        _draw(seeds[start // step], center, root, lower, own)
        if own.base is None:
            draws[start:stop] = own

    map_chunks(work, count, step)
    return draws


def draw_low_rank(
    mean: np.ndarray, loadings: np.ndarray, noise: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The kernel makes the noise, and the factors are added a block at a time."""
    (size, width), unit = loadings.shape, np.ones(8, mean.dtype)
    white = draw(0 * unit, unit, -(-count * size // len(unit)), rng)
    draws = white.ravel()[: count * size].reshape(count, size)
    factors, step = rng.standard_normal((count, width), mean.dtype), max(2**20 // size, 1)
    for block, own in zip(row_blocks(draws, step), row_blocks(factors, step), strict=True):
        block *= noise
        block += mean
        block += own @ loadings.T
    return draws


@kernel
def _draw(
    seed: np.ndarray, mean: np.ndarray, root: np.ndarray, lower: bool, draws: np.ndarray
) -> None:
    size = len(mean)
    spread, panels = aligned(size, PANEL), aligned(-(-len(draws) // PANEL) * size, PANEL)
    normals.fill(panels.ravel(), seed)
    for start in range(0, len(draws), PANEL):
        multiply(spread, root, panels[start // PANEL * size :][:size], lower)
        for i in range(size):
            store(spread, i, mean[i] + load(spread, i))
        transpose(draws[start : start + PANEL], spread)
