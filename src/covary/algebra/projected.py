"""Low rank plus diagonal after a reading of weights on most of the variables.

Such a reading ties the variables' noises together, so no diagonal plus a few factors describes the
result. The noise loses just one direction for each reading, though, and that fits in O(d k) too.
"""

from collections.abc import Sequence

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.backend import Array, cached
from covary.algebra.covariance import LARGE, ArrayMap, Covariance, Dense
from covary.algebra.rotate import narrow


class Projected(Dense):
    """The NumPy covariance with the factor ``[loadings, diag(noise) - left @ right.mT]``.

    Its sds, marginals, weighted sums and draws avoid d x d. Anything else builds the factor.
    """

    def __init__(self, loadings: Array, noise: Array, left: Array, right: Array) -> None:
        self.loadings, self.noise, self.left, self.right = loadings, noise, left, right
        self._triangle = None

    @classmethod
    def of(cls, covariance: Covariance) -> "Projected":
        """The same covariance in this form."""
        if isinstance(covariance, Projected):
            return covariance
        loadings, noise = covariance.parts()
        return cls(loadings, noise, loadings[:, :0], loadings[:, :0])

    def expose(self, through: Array) -> "Projected":
        """The same covariance, with all the noise that ``through @ x`` has among the loadings."""
        basis = np.linalg.qr(self._noise_of(through).T)[0]
        moved = self.noise[:, None] * basis - self.left @ (self.right.T @ basis)
        pairs = (self.loadings, moved), (self.left, moved), (self.right, basis)
        loadings, left, right = map(np.hstack, pairs)
        rest = Projected(loadings, self.noise, left, right)._noise_variance()
        # A variable whose noise has all moved keeps none, or round-off would pass for information.
        noisy = rest > (tolerances.rounding(arrays.epsilon(rest)) * self.noise) ** 2
        return Projected(loadings, self.noise * noisy, left * noisy[:, None], right)

    def with_loadings(self, loadings: Array) -> "Projected":
        """The same noise beside other loadings. Variables that these add have none."""
        size = loadings.shape[-2]
        left, right = (arrays.widen(part.mT, size).mT for part in (self.left, self.right))
        return Projected(loadings, arrays.pad(self.noise, size), left, right)

    @cached
    def factor(self) -> Array:
        return self.transformed_factor(arrays.eye(self.width(), self.noise))

    @cached
    def sd(self) -> Array:
        return np.sqrt(arrays.squares(self.loadings) + self._noise_variance())

    @cached
    def matrix(self) -> Array:
        matrix, half = arrays.gram(self.loadings), self._half_correction @ self.left.mT
        matrix += half + half.mT
        np.einsum("...ii->...i", matrix)[:] = self.sd**2
        return matrix

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.loadings.shape[:-2], self.noise.shape[:-1])

    def map(self, function: ArrayMap) -> "Projected":
        loadings, left, right = (function(a, 2) for a in (self.loadings, self.left, self.right))
        return Projected(loadings, function(self.noise, 1), left, right)

    def take(self, index: Sequence[int]) -> Dense:
        left, right = (arrays.take(part, index, -2) for part in (self.left, self.right))
        # The noise of the other variables reaches these through `left` alone.
        others = left @ narrow(np.delete(self.right, np.array(index, int), -2).mT)
        loadings = np.concatenate([arrays.take(self.loadings, index, -2), others], -1)
        part = Projected(loadings, arrays.take(self.noise, index, -1), left, right)
        return part if len(index) > LARGE else Dense(part.factor)

    def scale(self, by: Array) -> "Projected":
        rows = by[..., None]
        return Projected(self.loadings * rows, self.noise * by, self.left * rows, self.right)

    def color(self, z: Array) -> Array:
        factors, noise = np.split(z, [self.loadings.shape[-1]], -1)
        taken = arrays.apply(self.left, arrays.apply(self.right.mT, noise))
        return arrays.apply(self.loadings, factors) + self.noise * noise - taken

    def transformed_factor(self, matrix: Array) -> Array:
        return arrays.join([matrix @ self.loadings, self._noise_of(matrix)], -1)

    def has_all_columns(self) -> bool:
        return False

    def width(self) -> int:
        return int(self.noise.shape[-1])

    def _noise_variance(self) -> Array:
        variance = self.noise**2 + 2 * np.vecdot(self._half_correction, self.left)
        # Where a reading took most of a variable's noise, the subtraction has lost its digits.
        index = arrays.true_columns(variance * tolerances.GRAM_CONDITION < self.noise**2)
        rows = self._noise_of(arrays.selection(index, self.width(), self.noise))
        variance[..., index] = arrays.squares(rows)
        return variance

    def _noise_of(self, matrix: Array) -> Array:
        return matrix * self.noise[..., None, :] - (matrix @ self.left) @ self.right.mT

    @cached
    def _half_correction(self) -> Array:
        """``W``, such that the noise has covariance ``diag(noise²) + W leftᵀ + left Wᵀ``."""
        return self.left @ arrays.gram(self.right.mT) / 2 - self.noise[..., None] * self.right
