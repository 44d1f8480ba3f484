"""Some variables as a linear function of others, plus independent noise."""

from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, backend, tolerances
from covary.algebra.backend import Array
from covary.algebra.covariance import Covariance, Dense, Explicit
from covary.algebra.rotate import cholesky_of, separate
from covary.algebra.triangle import Triangle


class Conditional(NamedTuple):
    """``y = cross @ z + noise``, where ``z = known.solve(x)`` and both are offsets from the mean.

    Nothing here depends on the value of ``x``, so one conditional serves any number of values.
    """

    known: Triangle  # of the m variables x
    cross: Array  # (..., n, m): the covariance of y with z
    rest: Covariance  # of the noise: what x leaves unknown of y

    @classmethod
    def split(cls, lower: Array, count: int, *, regular: bool = False) -> "Conditional":
        """The later variables given the first ``count``, from a lower triangular factor of all.

        If that is ``regular``, or far from singular, the rest need no factorization of their own.
        """
        left = lower[..., count:, count:]
        rest = Dense(left, Triangle(left) if regular else None)
        return cls(Triangle(lower[..., :count, :count]), lower[..., count:, :count], rest)

    @classmethod
    def of(cls, known: Array, others: Array, eps: float) -> "Conditional":
        """From the factors of ``x`` and of ``y``, over the same ``z``. Either may be singular."""
        if (lower := cholesky_of(arrays.join([known, others], -2), eps)) is not None:
            return cls.split(lower, known.shape[-2])
        unit = arrays.nonzero(arrays.norms(backend.detach(known)))
        return cls.by_rotation(known, others, unit, tolerances.cancellation(eps))

    @classmethod
    def by_rotation(cls, known: Array, others: Array, unit: Array, floor: float) -> "Conditional":
        """Like ``of``. An ``x`` with less than ``floor`` of its ``unit`` left is redundant."""
        triangle, cross, left = separate(known, others, unit, floor)
        return cls(triangle, cross, Dense(left))

    @classmethod
    def from_matrix(cls, cov: Array, count: int) -> "Conditional":
        """Like ``split``, from the covariance. It is NaN unless the first block is regular."""
        return cls.from_blocks(cov[:count, :count], cov[:count, count:], cov[count:, count:])

    @classmethod
    def from_blocks(cls, known: Array, between: Array, others: Array) -> "Conditional":
        """From the NumPy covariances of ``x``, of ``x`` with ``y``, and of ``y``."""
        # NumPy's BLAS alone: SciPy has its own, and their threads would wait for each other.
        try:
            lower = np.linalg.cholesky(known)
        except np.linalg.LinAlgError:
            lower = known * np.nan
        cross = _solve_in_blocks(lower, between).T
        # NumPy mirrors a product with its own transpose, which for few columns takes the longest.
        rest = cross @ (cross.T if len(known) >= 8 else cross.T.copy(order="K"))
        return cls(Triangle(lower), cross, Explicit(np.subtract(others, rest, out=rest)))

    @property
    def slopes(self) -> Array:
        """``∂y/∂x``, of shape ``(..., n, m)``. A redundant ``x`` has slope zero."""
        return arrays.matmul(self.cross, self.known.inverse())

    def at(self, offsets: Array) -> tuple[Array, Array]:
        """How far the mean of ``y`` moves for these offsets of ``x``, and their ``z``."""
        z = self.known.solve(offsets)
        return arrays.apply(self.cross, z), z


def _solve_in_blocks(lower: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``lower⁻¹ right`` by forward substitution in matrix products, since NumPy has no trsm."""
    solved = np.empty(right.shape, right.dtype)
    for start in range(0, len(lower), 64):
        own = slice(start, start + 64)
        left = right[own] - lower[own, :start] @ solved[:start] if start else right[own]
        # An upper triangle is inverted without pivoting, so units cannot matter.
        np.matmul(np.linalg.inv(lower[own, own].T).T, left, out=solved[own])
    return solved
