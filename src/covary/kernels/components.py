"""The fast body of ``distributions.components``: a row at a time, with a component to a lane.

Components share a row's holes, so nothing is gathered lane by lane. That suits many components of
few variables. ``holes`` puts a row in each lane, which suits few components, or singular ones.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covary.algebra.triangle import LOG_2PI
from covary.kernels.panels import factor_holes
from covary.kernels.simd.compiler import ANY_ROWS, HAS_AVX512, inlined, kernel_for, step
from covary.kernels.simd.vectors import PANEL, every, load, log, sqrt, store
from covary.kernels.tiles import HEIGHT, WIDTH, Floats, aligned, tile

LANES = 16 if HAS_AVX512 else 8  # two registers, so that one works while the other waits
_SAFE = 32  # so many pivots can be multiplied without overflow

_F1, _F2, _F3 = "f8[::1]", "f8[:, ::1]", "f8[:, :, ::1]"
_MIXTURES = f"Tuple(({_F1}, {_F2}, {_F3})), intp[::1], intp[:]"
_ROWS = f"Tuple(({ANY_ROWS}, {ANY_ROWS}, intp[::1], intp[::1]))"
_OUT = f"Tuple(({_F2}, {_F2}, {_F2}, {_F2}, {_F2}, {_F3}))"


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
    rows: np.ndarray  # which rows are in `cells`
    holes: np.ndarray  # the columns of one row's holes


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
def _report_holes(
    memory: _Memory, size: int, k: int, hole: int, first: int, count: int, mean: Floats, sd: Floats
) -> None:
    for block in range(memory.scores.shape[1] // LANES):
        for a in range(k):
            variance = every(0, LANES)
            for c in range(a, k):
                entry = load(memory.factor, block * size * size + a * k + c, 0, variance)
                variance += entry * entry
            store(memory.lower, 0, sqrt(variance))
            for lane in range(min(LANES, count - block * LANES)):
                place = np.uintp(hole + a), np.uintp(first + block * LANES + lane)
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
) -> float:
    """Share the row's weight among the components, and add to the sums of those that get some.

    Returns the mixture's log density.
    """
    cells, k, top, total = memory.cells, len(holes), -math.inf, 0.0
    for c in range(len(shares)):
        top = max(top, memory.scores[0, c])
    for c in range(len(shares)):
        if memory.scores[0, c] - top > cut:
            shares[c] = math.exp(memory.scores[0, c] - top)
            total += shares[c]
    for c in range(len(shares) if len(memory.sums) else 0):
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
    return top + math.log(total)


@step
def _solve(
    mixture: Any, rows: Any, first: int, m: int, cut: float, out: Any, memory: _Memory
) -> None:
    """The rows under mixture ``m``, whose components start at ``first`` in ``out``."""
    (x, weights, order, firsts), holes, count = rows, memory.holes, len(mixture[0])
    (log_joint, distance, mean, sd, shares, sums), size, done = out, len(holes), 0
    for block in range(memory.scores.shape[1] // LANES):
        _invert(mixture, memory, block)
    while done < len(order):
        height, zero = 0, every(0, WIDTH)
        while height < HEIGHT and done < len(order):
            i = memory.rows[height] = order[done]
            done += 1
            if not len(weights) or weights[i, m]:
                for j in range(size):
                    memory.cells[height, j] = 0.0 if math.isnan(x[i, j]) else x[i, j]
                memory.cells[height, size] = 1
                height += 1
        for j in range(0, memory.pull.shape[1] - LANES, WIDTH):
            tile(memory.pull, memory.cells, memory.precision, 0, j, size + 1, False, zero)
        for row in range(height):
            i, k = memory.rows[row], 0
            for j in range(size):
                holes[np.uintp(k)] = j
                k += math.isnan(x[i, j])
            _condition(memory, size, row, holes[:k])
            if len(weights):
                own = shares[i, first : first + count]
                log_joint[i, m] = _expect(memory, size, row, holes[:k], weights[i, m], cut, own)
                continue
            for c in range(count):
                place = np.uintp(i), np.uintp(first + c)
                log_joint[place] = memory.scores[0, c]
                distance[place] = max(memory.scores[1, c], 0.0)
            if len(mean):
                _report_holes(memory, size, k, firsts[i], first, count, mean, sd)
    for c in range(count if len(sums) else 0):
        for i in range(size + 1):
            for j in range(i + 1):
                sums[first + c, i, j] = sums[first + c, j, i] = memory.sums[c * (size + 1) + i, j]


@kernel_for(_MIXTURES, _ROWS, "f8", _OUT)
def run(
    components: Any, starts: np.ndarray, chosen: np.ndarray, rows: Any, cut: float, out: Any
) -> None:
    """Solve ``rows`` under the ``chosen`` mixtures, and fill the parts of ``out`` that have room.

    ``components`` is the log weights, means and covariances. ``rows`` is the cells, their weights
    in each mixture, the rows to take, and each row's first hole. ``out`` is the log joint, the
    distance and perhaps the holes' means and sds. With weights, it is each mixture's log density,
    the responsibilities and perhaps the sums.
    """
    (log_weights, means, covs), size = components, components[1].shape[1]
    for m in chosen:
        first, stop = starts[m], starts[m + 1]
        blocks, padded = -((first - stop) // LANES), (size // LANES + 1) * LANES
        wide = -(-blocks * size * LANES // PANEL) * PANEL + LANES  # no power of two, for the cache
        memory = _Memory(
            aligned(blocks * (size + 1), LANES),
            aligned(blocks * size, LANES),
            aligned(blocks * size * size, LANES),
            aligned(size * size + 1, LANES),
            aligned(size + 1, wide),
            aligned(HEIGHT, wide),
            aligned(HEIGHT, padded),
            aligned(2, blocks * LANES),
            aligned((stop - first) * (size + 1) * (len(out[5]) > 0), padded),
            np.empty(HEIGHT, np.intp),
            np.empty(size, np.intp),
        )
        mixture = log_weights[first:stop], means[first:stop], covs[first:stop]
        _solve(mixture, rows, first, m, cut, out, memory)
