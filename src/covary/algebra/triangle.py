"""A covariance as a triangle that can be solved against, whatever its rank."""

import math
from typing import NamedTuple

from covary.algebra import arrays
from covary.algebra.backend import Array, namespace, possibly
from covary.algebra.linalg import is_single, solve_lower

LOG_2PI = math.log(2 * math.pi)


class Triangle(NamedTuple):
    """``(x - mean)[order] = lower @ z``, with ``z`` standard normal where ``live``, else zero.

    Live entries come first. A dead entry has a unit column in ``lower``, which is therefore
    always invertible: solving gives the standard coordinates where live, and where dead the
    amount by which that variable leaves the support. Shapes do not depend on the rank.
    """

    lower: Array  # (..., d, d)
    order: Array | None = None  # (..., d); None is the natural order
    live: Array | None = None  # (..., d); None is all of them

    def sort(self, array: Array, axis: int = -1) -> Array:
        """An array over the variables, put in this triangle's order."""
        return array if self.order is None else arrays.permute(array, self.order, axis)

    def unsort(self, array: Array, axis: int = -1) -> Array:
        """An array in this triangle's order, put back in the variables' order."""
        if self.order is None:
            return array
        return arrays.permute(array, namespace(array).argsort(self.order, axis=-1), axis)

    def solve(self, offsets: Array) -> Array:
        """The ``z`` of each offset from the mean, of shape ``(..., d)``."""
        if self.order is None and offsets.ndim == 1:
            return solve_lower(self.lower, offsets)
        if self.lower.ndim > 2:
            return self.solve_columns(offsets[..., None])[..., 0]
        xp = namespace(offsets)
        rows = xp.reshape(offsets, (math.prod(offsets.shape[:-1]), offsets.shape[-1]))
        return xp.reshape(self.solve_columns(rows.mT).mT, offsets.shape)

    def solve_columns(self, matrix: Array) -> Array:
        """The ``z`` of each column of a matrix of shape ``(..., d, k)``."""
        return solve_lower(self.lower, self.sort(matrix, -2))

    def inverse(self) -> Array:
        """The matrix that ``solve`` applies."""
        return self.solve_columns(arrays.eye(self.lower.shape[-1], self.lower))

    def carry(self, errors: Array) -> Array:
        """A bound on the error in ``z`` that these errors in the variables cause."""
        return arrays.apply(abs(self.inverse()), errors)

    def factor(self) -> Array:
        """A square ``F`` with ``cov = F Fᵀ``, whose dead columns are zero."""
        if self.order is None:
            return self.lower
        return self.unsort(self.only_live(self.lower, columns=True), -2)

    def only_live(self, z: Array, *, columns: bool = False) -> Array:
        """``z``, or a matrix with a column for each entry of ``z``, zeroed where dead."""
        if self.live is None:
            return z
        return arrays.keep(self.live[..., None, :] if columns else self.live, z)

    def rank(self) -> Array | int:
        """The number of live entries, in the type of ``lower`` if it is an array."""
        if self.live is None:
            return int(self.lower.shape[-1])
        return arrays.total(arrays.cast(self.live, self.lower))

    def log_determinant(self) -> Array:
        """The log of the volume to which the live variables stretch a unit cube of ``z``."""
        if is_single(lower := self.lower):  # for a few numbers, three NumPy calls take longer
            return lower.dtype.type(sum(map(math.log, map(abs, lower.diagonal().tolist()))))
        pivots = arrays.diagonal(lower)
        return arrays.total(namespace(pivots).log(abs(pivots)))


def scaled_triangle(lower: Array, order: Array, live: Array, scale: Array) -> Triangle:
    """The triangle with the live columns of ``lower``, and each variable times its scale."""
    xp = namespace(lower)
    scaled = xp.tril(lower) * arrays.permute(scale, order, -1)[..., None]
    unit = arrays.eye(lower.shape[-1], lower)
    return Triangle(xp.where(live[..., None, :], scaled, unit), order, live)


class Scales(NamedTuple):
    """A diagonal triangle, which costs O(d). It has the verbs of ``Triangle``."""

    divisor: Array  # (..., d): the standard deviations, with ones where dead
    live: Array | None = None

    @classmethod
    def of(cls, sd: Array) -> "Scales":
        return cls(arrays.nonzero(sd), sd != 0) if possibly(sd == 0) else cls(sd)

    def sort(self, array: Array) -> Array:
        return array

    def solve(self, offsets: Array) -> Array:
        return offsets / self.divisor

    def carry(self, errors: Array) -> Array:
        return errors / self.divisor

    def solve_columns(self, matrix: Array) -> Array:
        return matrix / self.divisor[..., None]

    def inverse(self) -> Array:
        return arrays.diagonal_matrix(1 / self.divisor)

    def only_live(self, z: Array, *, columns: bool = False) -> Array:
        return Triangle(self.divisor, None, self.live).only_live(z, columns=columns)

    def rank(self) -> Array | int:
        if self.live is None:
            return int(self.divisor.shape[-1])
        return arrays.total(arrays.cast(self.live, self.divisor))

    def log_determinant(self) -> Array:
        return arrays.total(namespace(self.divisor).log(self.divisor))
