"""A covariance, held in the form that suits its structure."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

from covary.algebra import arrays
from covary.algebra.backend import Array, cached, known_all, namespace
from covary.algebra.factorize import factorize
from covary.algebra.rotate import compress, triangulate
from covary.algebra.triangle import Scales, Triangle

# Called with an array, and the number of its last axes that are not batch axes.
ArrayMap = Callable[[Array, int], Array]


class Covariance:  # not an ABC, whose isinstance would slow every small call
    """The covariance of ``d`` variables, or a batch of them. It is immutable."""

    factor: Array  # (..., d, k): any F with cov = F Fᵀ
    sd: Array  # (..., d)

    @cached
    def matrix(self) -> Array:
        """The covariance itself, of shape ``(..., d, d)``."""
        return arrays.gram(self.factor)

    @property
    @abstractmethod
    def batch_shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def map(self, function: ArrayMap) -> "Covariance":
        """The same form, with ``function`` applied to each array that defines it."""

    @abstractmethod
    def take(self, index: Sequence[int]) -> "Covariance":
        """The covariance of the variables at these positions."""

    @abstractmethod
    def scale(self, by: Array) -> "Covariance":
        """The covariance of each variable times its entry of ``by``, of shape ``(..., d)``."""

    @abstractmethod
    def triangulate(self, eps: float) -> Triangle | Scales:
        """The factorization that whitens, and that gives the rank and the log determinant."""

    def color(self, z: Array) -> Array:
        """``factor @ z``, for each vector ``z``."""
        return arrays.apply(self.factor, z)

    def transformed_factor(self, matrix: Array) -> Array:
        """``matrix @ factor``."""
        return arrays.matmul(matrix, self.factor)

    def has_all_columns(self) -> bool:
        """Whether the factor is known to have a nonzero column for every variable."""
        *_, size, width = self.factor.shape
        return width >= size and known_all(namespace(self.factor).any(self.factor != 0, axis=-2))

    def add(self, other: "Covariance") -> "Covariance":
        """The covariance of the sum of two independent vectors."""
        return Dense(compress(arrays.join([self.factor, other.factor], -1)))


class Dense(Covariance):
    """Any covariance, as a rectangular factor. A caller that has its triangle may pass that too."""

    def __init__(self, factor: Array, triangle: Triangle | None = None) -> None:
        self.factor, self._triangle = factor, triangle

    @cached
    def sd(self) -> Array:
        return arrays.norms(self.factor)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.factor.shape)[:-2]

    def map(self, function: ArrayMap) -> "Dense":
        return Dense(function(self.factor, 2))

    def take(self, index: Sequence[int]) -> "Dense":
        return Dense(arrays.take(self.factor, index, -2))

    def scale(self, by: Array) -> "Dense":
        return Dense(self.factor * by[..., None])

    def triangulate(self, eps: float) -> Triangle:
        return triangulate(self.factor, eps) if self._triangle is None else self._triangle


class Explicit(Dense):
    """A dense covariance that came as a matrix. It is factorized only if that is needed."""

    def __init__(self, matrix: Array, triangle: Triangle | None = None) -> None:
        self._matrix, self._triangle = matrix, triangle
        if triangle is not None:
            self.factor = triangle.factor()

    @cached
    def matrix(self) -> Array:
        return (self._matrix + self._matrix.mT) / 2

    @cached
    def factor(self) -> Array:
        return factorize(self._matrix).factor()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self._matrix.shape)[:-2]


class Diagonal(Covariance):
    """Independent variables, as their standard deviations: O(d) in time and memory."""

    def __init__(self, sd: Array, triangle: Scales | None = None) -> None:
        self.sd, self._triangle = sd, triangle

    @cached
    def factor(self) -> Array:
        return arrays.diagonal_matrix(self.sd)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.sd.shape)[:-1]

    def map(self, function: ArrayMap) -> "Diagonal":
        return Diagonal(function(self.sd, 1))

    def take(self, index: Sequence[int]) -> "Diagonal":
        return Diagonal(arrays.take(self.sd, index, -1))

    def scale(self, by: Array) -> "Diagonal":
        return Diagonal(self.sd * abs(by))

    def triangulate(self, eps: float) -> Scales:
        return Scales.of(self.sd) if self._triangle is None else self._triangle

    def color(self, z: Array) -> Array:
        return self.sd * z

    def transformed_factor(self, matrix: Array) -> Array:
        return matrix * self.sd[..., None, :]

    def has_all_columns(self) -> bool:
        return True

    def add(self, other: Covariance) -> Covariance:
        if isinstance(other, Diagonal):
            return Diagonal(arrays.root(self.sd**2 + other.sd**2))
        return super().add(other)
