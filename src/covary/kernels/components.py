"""The fast body of ``distributions.components``: a row at a time, with a component to a lane.

Components share a row's holes, so nothing is gathered lane by lane. That suits many components of
few variables. ``holes`` puts a row in each lane, which suits few components, or singular ones.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covary.algebra.triangle import LOG_2PI
from covary.kernels.kalman.steps import blank
from covary.kernels.panels import factor_holes
from covary.kernels.simd.compiler import ANY_ROWS, inlined, kernel_for, step
from covary.kernels.simd.vectors import PANEL, every, load, log, sqrt, store
from covary.kernels.tiles import HEIGHT, WIDTH, Floats, tile

LANES = 8
_SAFE = 32  # so many pivots can be multiplied without overflow

_MIXTURE = "Tuple((f8[::1], f8[:, ::1], f8[:, :, ::1]))"
_ROWS = f"Tuple(({ANY_ROWS}, f8[:], intp[::1], intp[::1]))"
_OUT = f"Tuple(({'f8[:, :], ' * 5}f8[:, :, ::1]))"


class _Memory(NamedTuple):
    """The first three have a part for each block of ``LANES`` components, one below the other."""

    center: Floats  # the means, and then the log of the weight times the density there
    mean: Floats  # of the holes
    factor: Floats  # of their covariance
    lower: Floats
    # These have LANES columns for each variable of each block:
    precision: Floats  # and in a last row, minus its product with the mean
    pull: Floats  # cells @ precision
    cells: Floats  # HEIGHT rows, with zeros for holes, and then a one
    scores: Floats  # a row's log joint and its distance, under every component
    sums: Floats  # lower triangles


def run(mixture: tuple[Floats, ...], rows: tuple[np.ndarray, ...], cut: float, out: Any) -> None:
    """Solve ``rows`` under one mixture, and fill either the first four of ``out`` or the last two.

    ``mixture`` is its log weights, means and covariances. ``rows`` is the cells, their weights, the
    rows to take, and each row's first hole. ``out`` is the log joint, the distance, the holes'
    means and sds, the responsibilities and the sums, each for just this mixture's components.
    """
    count, size = mixture[1].shape
    blocks = -(-count // LANES)
    wide = -(-blocks * size * LANES // PANEL) * PANEL + LANES  # no power of two, for the cache
    heights = blocks * (size + 1), blocks * size, blocks * size * size, size * size + 1
    shapes = [(size + 1, wide), (HEIGHT, wide), (HEIGHT, size + 1), (2, count)]
    shapes = [
        *((height, LANES) for height in heights),
        *shapes,
        (len(out[-1]) * (size + 1), size + 1),
    ]
    _solve(
        mixture, rows, cut, out, tuple(blank(*shape) for shape in shapes), np.empty(size, np.intp)
    )


@inlined
def _factor(memory: _Memory, size: int, block: int, k: int) -> tuple[Any, Any]:
    """``factor_holes`` for one block, with the log determinant of the factor."""
    mean, factor = memory.mean[block * size :], memory.factor[block * size * size :]
    explained, volume = factor_holes(memory.lower, factor, mean, k, k, every(0, LANES))
    total = every(0, LANES)
    if 0 < k <= _SAFE:
        return explained, total - log(volume)
    for a in range(k):
        total += log(load(factor, a * k + a, 0, total))
    return explained, total


@step
def _invert(mixture: Any, memory: _Memory, block: int) -> None:
    """Lay a block's components side by side. Lanes that are left over repeat the last."""
    (log_weights, means, covs), zero = mixture, every(0, LANES)
    size = means.shape[1]
    center, factor = memory.center[block * (size + 1) :], memory.factor[block * size * size :]
    for lane in range(LANES):
        c = min(block * LANES + lane, len(means) - 1)
        center[size, lane] = log_weights[c]
        for i in range(size):
            center[i, lane] = means[c, i]
            for j in range(i + 1):
                memory.lower[i * size + j, lane] = covs[c, i, j]
    store(center, size, load(center, size, 0, zero) + _factor(memory, size, block, size)[1])
    for i in range(size):
        column, product = (block * size + i) * LANES, zero
        for j in range(size):
            entry = zero
            for c in range(max(i, j), size):
                entry += load(factor, i * size + c, 0, zero) * load(factor, j * size + c, 0, zero)
            store(memory.precision, j, entry, column)
            product -= entry * load(center, j, 0, zero)
        store(memory.precision, size, product, column)


@step
def _condition(memory: _Memory, size: int, row: int, holes: np.ndarray) -> None:
    """The holes' means and factor, and the scores, for one of the rows of ``cells``."""
    k, zero = len(holes), every(0, LANES)
    for block in range(memory.scores.shape[1] // LANES):
        first, distance = block * size, zero
        for j in range(size):
            offset = memory.cells[row, j] - load(memory.center, first + block + j, 0, zero)
            distance += offset * load(memory.pull, row, (first + j) * LANES, zero)
        for a in range(k):
            column = (first + holes[a]) * LANES
            store(memory.mean, first + a, load(memory.pull, row, column, zero))
            for b in range(a + 1):
                store(memory.lower, a * k + b, load(memory.precision, holes[b], column, zero))
        explained, log_volume = _factor(memory, size, block, k)
        peak = load(memory.center, first + block + size, 0, zero) + log_volume
        distance -= explained
        store(memory.scores, 0, peak - (distance + (size - k) * LOG_2PI) * 0.5, block * LANES)
        store(memory.scores, 1, distance, block * LANES)


@step
def _report_holes(memory: _Memory, size: int, k: int, first: int, mean: Floats, sd: Floats) -> None:
    for block in range(memory.scores.shape[1] // LANES):
        for a in range(k):
            variance = every(0, LANES)
            for c in range(a, k):
                entry = load(memory.factor, block * size * size + a * k + c, 0, variance)
                variance += entry * entry
            store(memory.lower, 0, sqrt(variance))
            for lane in range(min(LANES, mean.shape[1] - block * LANES)):
                place = np.uintp(first + a), np.uintp(block * LANES + lane)
                mean[place] = memory.mean[np.uintp(block * size + a), lane]
                sd[place] = memory.lower[0, lane]


@step
def _expect(
    memory: _Memory,
    size: int,
    row: int,
    holes: np.ndarray,
    weight: float,
    cut: float,
    shares: Floats,
) -> None:
    """Share the row's weight among the components, and add to the sums of those that get some."""
    cells, k, top, total = memory.cells, len(holes), -math.inf, 0.0
    for c in range(len(shares)):
        top = max(top, memory.scores[0, c])
    for c in range(len(shares)):
        if memory.scores[0, c] - top > cut:
            shares[c] = math.exp(memory.scores[0, c] - top)
            total += shares[c]
    for c in range(len(shares)):
        if not shares[c]:
            continue
        shares[c] = share = shares[c] * (weight / total)
        first, lane, zero = c // LANES * size, np.uintp(c % LANES), every(0, LANES)
        sums, factor = memory.sums[c * (size + 1) :], memory.factor[first * size :]
        for a in range(k):
            cells[row, np.uintp(holes[a])] = memory.mean[np.uintp(first + a), lane]
        for j in range(0, size + 1, LANES):
            across = share * load(cells, row, j, zero)
            for i in range(j, size + 1):
                store(sums, i, load(sums, i, j, zero) + cells[row, np.uintp(i)] * across, j)
        for a in range(k):
            for b in range(a + 1):
                entry = 0.0
                for j in range(a, k):
                    entry += factor[np.uintp(a * k + j), lane] * factor[np.uintp(b * k + j), lane]
                sums[np.uintp(holes[a]), np.uintp(holes[b])] += share * entry


@kernel_for(_MIXTURE, _ROWS, "f8", _OUT, "UniTuple(f8[:, ::1], 9), intp[::1]", allocates=False)
def _solve(mixture: Any, rows: Any, cut: float, out: Any, arrays: Any, holes: np.ndarray) -> None:
    (x, weights, order, firsts), memory, size = rows, _Memory(*arrays), len(holes)
    log_joint, distance, mean, sd, shares, sums = out
    for block in range(memory.scores.shape[1] // LANES):
        _invert(mixture, memory, block)
    for start in range(0, len(order), HEIGHT):
        count, zero = min(HEIGHT, len(order) - start), every(0, WIDTH)
        for row in range(count):
            i, memory.cells[row, size] = order[start + row], 1
            for j in range(size):
                memory.cells[row, j] = 0.0 if math.isnan(x[i, j]) else x[i, j]
        for j in range(0, memory.pull.shape[1] - LANES, WIDTH):
            tile(memory.pull, memory.cells, memory.precision, 0, j, size + 1, False, zero)
        for row in range(count):
            i, k = order[start + row], 0
            for j in range(size):
                holes[np.uintp(k)] = j
                k += math.isnan(x[i, j])
            _condition(memory, size, row, holes[:k])
            if len(sums):
                _expect(memory, size, row, holes[:k], weights[i], cut, shares[i])
                continue
            for c in range(log_joint.shape[1]):
                log_joint[i, c], distance[i, c] = memory.scores[0, c], max(memory.scores[1, c], 0.0)
            _report_holes(memory, size, k, firsts[i], mean, sd)
    for c in range(len(sums)):
        for i in range(size + 1):
            for j in range(i + 1):
                sums[c, i, j] = sums[c, j, i] = memory.sums[c * (size + 1) + i, j]
