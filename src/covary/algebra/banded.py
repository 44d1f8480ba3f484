"""Least squares in which each unknown enters only the equations near it."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.algebra import tolerances
from covary.algebra.arrays import DOUBLE


class _Block(NamedTuple):
    """One block row of the Cholesky factor of ``JᵀJ``, which is block bidiagonal."""

    design: np.ndarray  # (unknowns, equations)
    below: np.ndarray  # the factor's block to the left of the diagonal
    inverse: np.ndarray  # of its block on the diagonal


class Banded:
    """The Gaussian of unknowns ``x`` given that ``J x - b`` is standard normal.

    The unknowns come in blocks of any sizes. Block ``k`` enters only the equations from
    ``k * stride`` on, for at most two strides, and ``designs[k]`` is that part of ``Jᵀ``. Time and
    memory are linear in the number of blocks.

    >>> walk = Banded([np.array([[1.0, -1]]), np.array([[1.0, -1]])], stride=1)
    >>> print(walk.solve(np.array([[0.0], [0], [-3]])).ravel().round(3), walk.variances().round(3))
    [1. 2.] [0.667 0.667]
    """

    def __init__(self, designs: Iterable[np.ndarray], stride: int) -> None:
        self._stride = stride
        self._blocks: list[_Block] = []
        for design in designs:
            below = np.empty((len(design), 0))
            if self._blocks:
                last = self._blocks[-1]
                below = self._overlap(last.design, design).T @ last.inverse.T
            pivots = design @ design.T
            # Round-off in the subtraction must not leave a pivot below zero.
            pivots.flat[:: len(design) + 1] *= 1 + tolerances.rounding(DOUBLE)
            self._blocks.append(_Block(design, below, _inverse_root(pivots - below @ below.T)))

    def solve(self, sides: np.ndarray) -> np.ndarray:
        """The mean of the unknowns for each column ``b`` of ``sides``.

        Standard normal noise added to ``b`` turns the mean into a draw.
        """
        parts = [np.empty((0, sides.shape[1]))]
        for k, block in enumerate(self._blocks):
            near = sides[k * self._stride :][: block.design.shape[1]]
            pull = block.design[:, : len(near)] @ near
            parts.append(block.inverse @ (pull - block.below @ parts[-1]))
        for k, block in reversed(list(enumerate(self._blocks))):
            parts[k + 1] = block.inverse.T @ parts[k + 1]
            parts[k] -= block.below.T @ parts[k + 1]
        return np.concatenate(parts)

    def variances(self) -> np.ndarray:
        """The variance of each unknown."""
        pairs = zip(self._blocks, self._tails, strict=True)
        return np.concatenate([(b.inverse * (tail @ b.inverse)).sum(axis=0) for b, tail in pairs])

    def precision_if_added(self, k: int, design: np.ndarray) -> np.ndarray:
        """For each row of ``design``, the precision that it would have as an unknown of block k."""
        precision = (design**2).sum(axis=1)
        last = min(k + 1, len(self._blocks) - 1)
        part = None
        for j in range(max(k - 1, 0), last + 1):
            block = self._blocks[j]
            if j == k:
                pull = block.design @ design.T
            elif j < k:
                pull = self._overlap(block.design, design)
            else:
                pull = self._overlap(design, block.design).T
            part = block.inverse @ (pull if part is None else pull - block.below @ part)
            precision -= (part * (self._tails[j] @ part if j == last else part)).sum(axis=0)
        return precision  # type: ignore[no-any-return]

    @cached_property
    def _tails(self) -> list[np.ndarray]:
        """Takahashi's recursion: a block's covariance is ``inverseᵀ tail inverse``."""
        tails = [np.eye(len(self._blocks[-1].design))]
        for block in self._blocks[:0:-1]:
            carried = block.inverse @ block.below
            tails.append(np.eye(carried.shape[1]) + carried.T @ tails[-1] @ carried)
        return tails[::-1]

    def _overlap(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """The block of ``JᵀJ`` that links two successive blocks."""
        shared = earlier[:, self._stride :]
        return shared @ later[:, : shared.shape[1]].T  # type: ignore[no-any-return]


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor."""
    from scipy.linalg import lapack

    if not len(matrix):
        return matrix
    return lapack.dtrtri(np.linalg.cholesky(matrix), lower=1)[0]  # type: ignore[no-any-return]
