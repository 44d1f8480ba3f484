"""Rows with holes under many regular Gaussians at once: the E step of several small mixtures.

Each row's ``k`` holes need only that ``k x k`` block of each precision, as in ``algebra.holes``.
The variables should be standardised. Arrays have the components on their last axis.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from covary import kernels
from covary.algebra.holes import inverse_cholesky
from covary.algebra.triangle import LOG_2PI
from covary.kernels.threads import map_chunks, thread_count

if TYPE_CHECKING:
    from covary.distributions.box.propagation import Approximation

CUT = -6.0  # a component whose log joint is this far below its mixture's best gets no share
_BLOCK = 2**17  # numbers in a working array
_THREADED = 20_000  # rows times components
RUN = 16  # components that the kernel conditions together, so a few less take it as long
_NONE, _NO_SUMS = np.empty((0, 0)), np.empty((0, 0, 0))

# The lowest and highest value of each cell: infinite, except at some of the holes.
CellBounds = tuple[np.ndarray, np.ndarray]


class Conditioned(NamedTuple):
    """The holes, in row-major order, under each component. A bounded one ignores its own bound."""

    row: np.ndarray  # (h,)
    column: np.ndarray  # (h,)
    mean: np.ndarray  # (h, K)
    sd: np.ndarray  # (h, K)
    log_joint: np.ndarray  # (n, K): of the component, the seen cells and the bounds
    distance: np.ndarray  # (n, K): squared, over the seen cells


class Expected(NamedTuple):
    """The sufficient statistics of each component."""

    sums: np.ndarray  # (K, d + 1, d + 1): of the responsibilities times E[(x, 1) (x, 1)ᵀ]
    responsibilities: np.ndarray  # (n, K): within a mixture they add up to the row's weight
    log_density: np.ndarray  # (n, M): under each mixture in which the row has any weight


class _EqualHoles(NamedTuple):
    """``n`` rows that have ``k`` holes each."""

    rows: np.ndarray  # (n,)
    slots: np.ndarray  # (k, n): the columns of the holes
    shift: np.ndarray  # (k, n, K): of the holes' means
    root: np.ndarray  # (k, k, n, K): their covariance is rootᵀ root
    log_joint: np.ndarray
    distance: np.ndarray


class Components:
    """``K`` Gaussians, of which those from ``starts[m]`` to ``starts[m + 1]`` are mixture ``m``."""

    def __init__(
        self,
        log_weights: np.ndarray,
        means: np.ndarray,
        covs: np.ndarray,
        starts: np.ndarray,
        compiled: bool,
    ) -> None:
        parts = (np.require(part, np.float64, ["C", "W"]) for part in (log_weights, means, covs))
        self.log_weights, self.means, self.covs = parts
        self.starts, self.compiled = np.asarray(starts), compiled and kernels.ENABLED

    def condition(
        self, x: np.ndarray, bounds: CellBounds | None = None, *, holes: bool = True
    ) -> Conditioned:
        """Each row's scores and, if wanted, its ``holes`` given its seen cells and other bounds."""
        (row, column), count = np.nonzero(np.isnan(x if holes else x[:0])), len(self.means)
        firsts = np.searchsorted(row, np.arange(len(x)))
        mean, sd = np.empty((2, len(row), count))
        log_joint, distance = np.empty((2, len(x), count))
        fast, slow = self._split(x, bounds)
        # No answer depends on the mixtures' ends, so the kernel's lanes can all be full.
        starts, out = np.r_[0:count:RUN, count], (log_joint, distance, mean, sd, _NONE, _NO_SUMS)
        self._run_kernel(starts, x, _NONE, fast, firsts, out)
        for group in self._groups(x, slow):
            center, log_mass = self._means[group.slots] + group.shift, np.zeros(1)
            if bounds is None:
                variance = np.einsum("ab...,ab...->b...", group.root, group.root)
            else:
                _, _, log_mass, center, variance = _truncate(group, center, bounds)
            if holes:
                places = firsts[group.rows] + np.arange(len(group.slots))[:, None]
                mean[places], sd[places] = center, np.sqrt(variance)
            log_joint[group.rows], distance[group.rows] = group.log_joint + log_mass, group.distance
        return Conditioned(row, column, mean, sd, log_joint, distance)

    def expect(
        self,
        x: np.ndarray,
        weights: np.ndarray,
        bounds: CellBounds | None = None,
        *,
        moments: bool = True,
    ) -> Expected:
        """The E step, where ``weights`` ``(n, M)`` say how much each row counts in each mixture.

        Without ``moments``, only the log densities are found.
        """
        count, size = len(self.means), x.shape[1] + 1
        sums, shares = np.zeros((count * moments, size, size)), np.zeros((len(x), count))
        (fast, slow), logs = self._split(x, bounds), np.zeros(weights.shape)
        self._run_kernel(self.starts, x, weights, fast, fast, (logs, *[_NONE] * 3, shares, sums))
        for group in self._groups(x, slow):
            center, log_mass, cov = self._means[group.slots] + group.shift, np.zeros(1), None
            if bounds is not None:
                center, cov, log_mass, _, _ = _truncate(group, center, bounds)
            own, logs[group.rows] = self._shares(group.log_joint + log_mass, weights[group.rows])
            if not moments:
                continue
            shares[group.rows] = own
            filled = np.ones((count, len(own), size))
            filled[..., :-1] = x[group.rows]
            filled[:, np.arange(len(own)), group.slots] = np.moveaxis(center, -1, 0)
            sums += (filled * own.T[..., None]).mT @ filled
            row, c = np.nonzero(own)
            if cov is None:
                root = group.root[:, :, row, c]
                terms = np.einsum("abn,acn->bcn", root, root)
            else:
                terms = cov[:, :, row, c]
            cells = (c * size + group.slots[:, None, row]) * size + group.slots[:, row]
            np.add.at(sums.reshape(-1), cells.ravel(), (terms * own[row, c]).ravel())
        return Expected(sums, shares, np.where(weights > 0, logs, 0))

    def _split(self, x: np.ndarray, bounds: CellBounds | None) -> tuple[np.ndarray, np.ndarray]:
        """The rows for the kernel, and those for NumPy."""
        slow = np.full(len(x), not self.compiled)
        if bounds is not None:
            slow |= ((bounds[0] > -np.inf) | (bounds[1] < np.inf)).any(axis=1)
        return np.flatnonzero(~slow), np.flatnonzero(slow)

    def _run_kernel(
        self,
        starts: np.ndarray,
        x: np.ndarray,
        weights: np.ndarray,
        rows: np.ndarray,
        firsts: np.ndarray,
        out: tuple[np.ndarray, ...],
    ) -> None:
        if not len(rows):
            return
        from covary.kernels.components import run

        # Rows with equally many holes go together, so that the processor foresees each loop's end.
        order = rows[np.argsort(np.isnan(x).sum(axis=1, dtype=np.int16)[rows], kind="stable")]
        components, job = (self.log_weights, self.means, self.covs), (x, weights, order, firsts)
        largest_first = np.argsort(starts[:-1] - starts[1:], kind="stable")
        threads = thread_count() if len(rows) * len(self.means) > _THREADED else 1
        map_chunks(
            lambda i, _: run(components, starts, largest_first[i::threads], job, CUT, out),
            threads,
            1,
        )

    def _groups(self, x: np.ndarray, rows: np.ndarray) -> Iterator[_EqualHoles]:
        """These rows, a few at a time."""
        (count, size), holes = self.means.shape, np.isnan(x[rows]).sum(axis=1)
        for k in np.unique(holes).tolist():
            same, step = rows[holes == k], _BLOCK // (count * max(size, k * k))
            for start in range(0, len(same), step + 1):
                yield self._solve(x, same[start : start + step + 1], k)

    def _solve(self, x: np.ndarray, rows: np.ndarray, k: int) -> _EqualHoles:
        (precision, products, peak), (size, count), n = self._inverse, self._means.shape, len(rows)
        seen = ~np.isnan(x[rows])
        cells, slots = np.where(seen, x[rows], 0), np.nonzero(~seen)[1].reshape(n, k).T
        pull = (np.hstack([cells, seen]) @ products).reshape(n, size, count)
        distance = np.einsum("nj,njk->nk", cells, pull)
        distance -= np.einsum("nj,jk,njk->nk", seen, self._means, pull)
        root = inverse_cholesky(precision[slots[:, None], slots].reshape(k, k, n * count))
        root = root.transpose(1, 2, 0).reshape(k, k, n, count)
        z = np.einsum("ab...,b...->a...", root, pull[np.arange(n), slots])
        distance = np.maximum(distance - np.einsum("a...,a...->...", z, z), 0)
        log_volume = np.log(np.einsum("aa...->a...", root)).sum(axis=0)
        log_joint = peak + log_volume - (distance + (size - k) * LOG_2PI) / 2
        shift = -np.einsum("ab...,a...->b...", root, z)
        return _EqualHoles(rows, slots, shift, root, log_joint, distance)

    def _shares(self, log_joint: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The responsibilities, and each mixture's log density."""
        firsts, sizes = self.starts[:-1], np.diff(self.starts)
        top = np.maximum.reduceat(log_joint, firsts, axis=1)
        logs = log_joint - top.repeat(sizes, axis=1)
        shares = np.exp(np.maximum(logs, CUT)) * (logs > CUT)
        total = np.add.reduceat(shares, firsts, axis=1)
        return shares * (weights / total).repeat(sizes, axis=1), top + np.log(total)

    @cached_property
    def _means(self) -> np.ndarray:
        return np.ascontiguousarray(self.means.T)

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The precisions; the map from a row's cells and mask to ``pull``; and each peak's log."""
        root = np.ascontiguousarray(inverse_cholesky(self.covs.transpose(1, 2, 0).copy()))
        precision = np.ascontiguousarray((root.mT @ root).transpose(1, 2, 0))
        products = np.concatenate([precision, -precision * self._means[:, None]])
        peak = self.log_weights + np.log(root.diagonal(0, 1, 2)).sum(axis=1)
        return precision, products.reshape(len(products), -1), peak


def _truncate(group: _EqualHoles, mean: np.ndarray, bounds: CellBounds) -> "Approximation":
    from covary.distributions.box.propagation import propagate

    cov = np.einsum("ab...,ac...->bc...", group.root, group.root)
    return propagate(mean, cov, *(side[group.rows, group.slots] for side in bounds))
