"""The fast body of ``colorize`` on standard normal draws, for many draws of one Gaussian."""

import numpy as np
from scipy.linalg import bandwidth

from covary.kernels import normals
from covary.kernels.kalman.steps import blank
from covary.kernels.simd.compiler import kernel
from covary.kernels.simd.vectors import PANEL
from covary.kernels.threads import map_chunks
from covary.kernels.tiles import aligned, multiply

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
        panels = blank(-(-(stop - start) // PANEL) * size, PANEL)
        normals.fill(panels.ravel(), seeds[start // step])
        _colorize(panels, center, root, lower, draws[start:stop])

    map_chunks(work, count, step)
    return draws


@kernel
def _colorize(
    panels: np.ndarray, mean: np.ndarray, root: np.ndarray, lower: bool, draws: np.ndarray
) -> None:
    size = len(mean)
    spread = aligned(size, PANEL)
    for start in range(0, len(draws), PANEL):
        multiply(spread, root, panels[start // PANEL * size :][:size], lower)
        block = draws[start : start + PANEL]
        for point in range(len(block)):
            for i in range(size):
                block[point, i] = mean[i] + spread[i, point]
