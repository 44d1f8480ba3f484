"""A covariance, held in the form that suits its structure."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from covary.algebra import arrays, backend, linalg, tolerances, woodbury
from covary.algebra.backend import Array, cached, known_all, namespace
from covary.algebra.factorize import factorize
from covary.algebra.rotate import compress, triangulate
from covary.algebra.triangle import Scales, Triangle
from covary.algebra.woodbury import Woodbury

# Called with an array, and the number of its last axes that are not batch axes.
ArrayMap = Callable[[Array, int], Array]
Whitener = Triangle | Scales | Woodbury

LARGE = 256  # variables: beyond this, O(d³) is worth avoiding
HUGE = 2_000  # variables: beyond this, so is a d x d matrix


class Covariance:  # not an ABC, whose isinstance would slow every small call
    """The covariance of ``d`` variables, or a batch of them. It is immutable."""

    factor: Array  # (..., d, k): any F with cov = F Fᵀ
    sd: Array  # (..., d)

    @cached
    def matrix(self) -> Array:
        """The covariance itself, of shape ``(..., d, d)``."""
        return arrays.gram(self.factor)

    @cached
    def inflation(self) -> float:
        """The sum of the variance inflation factors, for one NumPy covariance.

        That is the trace of the inverse correlation matrix. It bounds how much the round-off in
        ``matrix`` is magnified, and is infinite if the covariance is singular.
        """
        return math.inf

    @property
    @abstractmethod
    def batch_shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def map(self, function: ArrayMap) -> "Covariance":
        """The same form, with ``function`` applied to each array that defines it."""

    @abstractmethod
    def take(self, index: Sequence[int]) -> "Covariance":
        """The covariance of the variables at these positions. Its ``z`` may be another."""

    @abstractmethod
    def scale(self, by: Array) -> "Covariance":
        """The covariance of each variable times its entry of ``by``, of shape ``(..., d)``."""

    @abstractmethod
    def triangulate(self, eps: float) -> Whitener:
        """The factorization that whitens, and that gives the rank and the log determinant."""

    def parts(self) -> tuple[Array, Array]:
        """The loadings and the noise sds of this covariance as low rank plus diagonal."""
        return self.factor, arrays.zeros(self.factor.shape[-2:-1], self.factor)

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

    def width(self) -> int:
        """The number of loadings in ``parts``."""
        return int(self.factor.shape[-1])


class Dense(Covariance):
    """Any covariance, as a rectangular factor. A caller that has its triangle may pass that too."""

    def __init__(self, factor: Array, triangle: Triangle | None = None) -> None:
        self.factor, self._triangle = factor, triangle

    @cached
    def sd(self) -> Array:
        return arrays.norms(self.factor)

    @cached
    def inflation(self) -> float:
        if self.width() < len(self.sd):
            return math.inf
        found = _estimate_inflation(linalg.cholesky(self.matrix), self.sd)
        return found if keeps_digits(found, arrays.epsilon(self.sd), of_factor=True) else math.inf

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
    """A dense covariance as its symmetric matrix, which is factorized only if that is needed."""

    def __init__(
        self, matrix: Array, triangle: Triangle | None = None, inflation: float | None = None
    ) -> None:
        self.matrix, self._triangle = matrix, triangle
        if triangle is not None:
            self.factor, self._cholesky = triangle.lower, triangle
        if inflation is not None:
            self.inflation = inflation

    @cached
    def factor(self) -> Array:
        return self._cholesky.factor()

    @cached
    def sd(self) -> Array:
        return arrays.root(arrays.diagonal(self.matrix))

    @cached
    def inflation(self) -> float:
        return (
            _estimate_inflation(self.factor, self.sd) if self._cholesky.order is None else math.inf
        )

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.matrix.shape)[:-2]

    def take(self, index: Sequence[int]) -> Dense:
        if self._triangle is not None and len(index) <= LARGE:
            return Dense(arrays.take(self.factor, index, -2))
        return Explicit(arrays.submatrix(self.matrix, index))

    def triangulate(self, eps: float) -> Triangle:
        return self._cholesky

    def width(self) -> int:
        return int(self.matrix.shape[-1])

    @cached
    def _cholesky(self) -> Triangle:
        return factorize(self.matrix)


class Diagonal(Covariance):
    """Independent variables, as their standard deviations: O(d) in time and memory."""

    def __init__(self, sd: Array, triangle: Scales | None = None) -> None:
        self.sd, self._triangle = sd, triangle

    @cached
    def factor(self) -> Array:
        return arrays.diagonal_matrix(self.sd)

    @cached
    def matrix(self) -> Array:
        return arrays.diagonal_matrix(self.sd**2)

    @cached
    def inflation(self) -> float:
        return len(self.sd) if self.sd.all() else math.inf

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

    def parts(self) -> tuple[Array, Array]:
        return arrays.zeros((self.sd.shape[-1], 0), self.sd), self.sd

    def color(self, z: Array) -> Array:
        return self.sd * z

    def transformed_factor(self, matrix: Array) -> Array:
        return matrix * self.sd[..., None, :]

    def has_all_columns(self) -> bool:
        return True

    def width(self) -> int:
        return 0


class LowRank(Covariance):
    """``loadings @ loadings.mT + diag(noise²)``: a few factors plus independent noise."""

    def __init__(self, loadings: Array, noise: Array) -> None:
        self.loadings, self.noise = loadings, noise

    @cached
    def factor(self) -> Array:
        return self.with_noise_as_factors(self.noise != 0)[0]

    @cached
    def matrix(self) -> Array:
        return arrays.gram(self.loadings) + arrays.diagonal_matrix(self.noise**2)

    @cached
    def sd(self) -> Array:
        return arrays.root(arrays.squares(self.loadings) + self.noise**2)

    @cached
    def inflation(self) -> float:
        return float(arrays.squares(self.sd / self.noise)) if self.noise.all() else math.inf

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.loadings.shape[:-2], self.noise.shape[:-1])

    def map(self, function: ArrayMap) -> "LowRank":
        return LowRank(function(self.loadings, 2), function(self.noise, 1))

    def take(self, index: Sequence[int]) -> Covariance:
        return from_parts(arrays.take(self.loadings, index, -2), arrays.take(self.noise, index, -1))

    def scale(self, by: Array) -> "LowRank":
        return LowRank(self.loadings * by[..., None], self.noise * abs(by))

    def triangulate(self, eps: float) -> Woodbury:
        return woodbury.whitener(self.loadings, self.noise, eps)

    def parts(self) -> tuple[Array, Array]:
        return self.loadings, self.noise

    def color(self, z: Array) -> Array:
        """For ``z`` of length ``k + d``: the factors, and then the noise."""
        width = self.width()
        return arrays.apply(self.loadings, z[..., :width]) + self.noise * z[..., width:]

    def transformed_factor(self, matrix: Array) -> Array:
        parts = arrays.matmul(matrix, self.loadings), matrix * self.noise[..., None, :]
        return arrays.join(list(parts), -1)

    def has_all_columns(self) -> bool:
        return known_all(self.noise != 0)

    def width(self) -> int:
        return int(self.loadings.shape[-1])

    def with_loadings(self, loadings: Array) -> Covariance:
        """The same noise beside other loadings. Variables that these add have none."""
        return from_parts(loadings, arrays.pad(self.noise, loadings.shape[-2]))

    def with_noise_as_factors(self, chosen: Array) -> tuple[Array, Array]:
        """The same ``parts``, with a factor in place of the noise of each chosen variable."""
        size = self.noise.shape[-1]
        # Under jit and vmap the shapes must not depend on the values.
        index = (
            range(size)
            if backend.is_hidden(self.noise) or backend.is_hidden(chosen)
            else arrays.true_columns(chosen)
        )
        columns = arrays.selection(index, size, self.noise).mT * self.noise[..., None]
        moved = arrays.scatter(arrays.zeros((len(index),), self.noise), index, size, 1.0)
        return arrays.join([self.loadings, columns], -1), self.noise * moved


def is_low_rank(size: int, width: int) -> bool:
    """Whether this many factors are few enough, among this many variables, to be kept apart."""
    return size > LARGE and 0 < 4 * width <= size


def from_factor(factor: Array) -> Covariance:
    """The covariance with this factor. A tall, thin one is low rank with no noise."""
    size, width = factor.shape[-2:]
    return (
        LowRank(factor, arrays.zeros((size,), factor))
        if is_low_rank(size, width)
        else Dense(factor)
    )


def from_parts(loadings: Array, noise: Array) -> Covariance:
    """Low rank plus diagonal, in the form that is quickest at its size."""
    size, width = loadings.shape[-2:]
    if not width:
        return Diagonal(noise)
    low_rank = LowRank(loadings, noise)
    return low_rank if is_low_rank(size, width) else Dense(compress(low_rank.factor))


def is_on_host(covariance: Covariance) -> bool:
    """Whether this is one NumPy covariance, and not a batch."""
    return not covariance.batch_shape and type(covariance.sd) is np.ndarray


def keeps_digits(inflation: float, eps: float, *, of_factor: bool = False) -> bool:
    """Whether a matrix with this ``inflation`` keeps half its digits in every direction.

    If it stands in for a factor, which had lost none, it must keep two thirds of them.
    """
    return (
        inflation * (tolerances.comfortable_pivot if of_factor else tolerances.subtractable)(eps)
        < 1
    )


def _estimate_inflation(lower: np.ndarray, sd: np.ndarray) -> float:
    """Hutchinson's estimate of the trace, from four fixed probes. A failed Cholesky has NaN."""
    probes = np.random.default_rng(0).standard_normal((4, len(sd))) * sd
    with np.errstate(over="ignore"):
        found = sum(float(arrays.squares(linalg.solve_lower(lower, probe))) for probe in probes) / 4
    return found if found < math.inf else math.inf
