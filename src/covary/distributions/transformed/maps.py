"""Invertible maps, through which ``Transformed`` pushes a Gaussian."""

from collections.abc import Callable
from typing import Any

from covary.algebra import arrays, backend, conversion
from covary.algebra.backend import Array, known_any, namespace
from covary.algebra.factorize import check_finite
from covary.algebra.rotate import triangulate
from covary.data import labelled
from covary.errors import CovaryError

__all__ = ["Map", "affine", "exp", "sigmoid"]


class Map:
    """``y = forward(x)``, ``x = inverse(y)``, and ``log_stretch(x) = log |det ∂y/∂x|``.

    Each function takes points ``(..., d)`` and then ``parameters``, which are JAX's leaves.
    ``inverse`` gives NaN or an infinity for a ``y`` that no ``x`` maps to.

    An ``elementwise`` map acts on each variable alone, which allows marginals, ``given`` and
    quantiles. Its ``log_stretch`` has shape ``(..., d)`` instead of ``(...)``. It may be handed
    just some of the variables, so whatever differs among them must be a parameter ``(..., d)``.

    >>> import numpy as np
    >>> sinh = Map(np.sinh, np.arcsinh, lambda x: np.log(np.cosh(x)), elementwise=True)
    """

    __slots__ = ("elementwise", "forward", "inverse", "log_stretch", "parameters")

    def __init__(
        self,
        forward: Callable[..., Array],
        inverse: Callable[..., Array],
        log_stretch: Callable[..., Array],
        *parameters: Any,
        elementwise: bool = False,
    ) -> None:
        if not all(map(callable, (forward, inverse, log_stretch))):
            raise CovaryError("A Map needs three functions: forward, inverse and log_stretch.")
        self.forward, self.inverse, self.log_stretch = forward, inverse, log_stretch
        self.parameters, self.elementwise = parameters, elementwise

    def _with(self, parameters: Any) -> "Map":
        functions = self.forward, self.inverse, self.log_stretch
        return Map(*functions, *parameters, elementwise=self.elementwise)

    def __repr__(self) -> str:
        return getattr(self.forward, "__name__", "map").lstrip("_")


def _exp(x: Array) -> Array:
    return namespace(x).exp(x)


def _log(y: Array) -> Array:
    return namespace(y).log(y)


def _softplus(x: Array) -> Array:
    return namespace(x).logaddexp(x, namespace(x).zeros_like(x))


def _sigmoid(x: Array) -> Array:
    return _exp(-_softplus(-x))


def _logit(y: Array) -> Array:
    return _log(y) - namespace(y).log1p(-y)


def _exp_stretch(x: Array) -> Array:
    return x


def _sigmoid_stretch(x: Array) -> Array:
    return -_softplus(x) - _softplus(-x)


exp = Map(_exp, _log, _exp_stretch, elementwise=True)
sigmoid = Map(_sigmoid, _logit, _sigmoid_stretch, elementwise=True)


def affine(scale: Any = None, shift: Any = 0.0, *, matrix: Any = None) -> Map:
    """``scale * x + shift`` for each variable, or ``matrix @ x + shift`` for all together.

    >>> from covary import Gaussian, Transformed
    >>> print(Transformed(Gaussian(0, sd=1), affine(2)).pdf(0).round(4))
    0.1995
    """
    like = conversion.first_array([scale, matrix, shift])
    like = None if like is None else conversion.as_floats(like, "The affine map")
    check_finite(labelled.read(shift, "shift", like)[1], "shift")
    if matrix is None:
        scale = 1.0 if scale is None else scale
        check_finite(numbers := labelled.read(scale, "scale", like)[1], "scale")
        if known_any(numbers == 0):
            raise CovaryError("A scale of zero cannot be undone. For a constant, use 0 * g.")
        return Map(_affine, _affine_inverse, _affine_stretch, scale, shift, elementwise=True)
    if scale is not None:
        raise CovaryError("Give affine a scale or a matrix, not both.")
    check_finite(numbers := labelled.read(matrix, "matrix", like)[1], "matrix")
    size = numbers.shape[-1] if numbers.ndim else 1
    labelled.check_shape(numbers, (size, size), "matrix")
    # Each column is in its variable's units, which must not decide the rank.
    columns = backend.detach(numbers).mT
    unit = (columns / arrays.nonzero(arrays.norms(columns))[..., None]).mT
    live = triangulate(unit, arrays.epsilon(unit)).live
    if live is not None and known_any(~live):
        raise CovaryError("The matrix is singular, so it cannot be undone. Use matrix @ g instead.")
    return Map(_matrix, _matrix_inverse, _matrix_stretch, matrix, shift)


def _affine(x: Array, scale: Array, shift: Array) -> Array:
    return scale * x + shift


def _affine_inverse(y: Array, scale: Array, shift: Array) -> Array:
    return (y - shift) / scale


def _affine_stretch(x: Array, scale: Array, shift: Array) -> Array:
    return _log(abs(scale))


def _matrix(x: Array, matrix: Array, shift: Array) -> Array:
    return arrays.apply(matrix, x) + shift


def _matrix_inverse(y: Array, matrix: Array, shift: Array) -> Array:
    return arrays.apply(namespace(y).linalg.inv(matrix), y - shift)


def _matrix_stretch(x: Array, matrix: Array, shift: Array) -> Array:
    return namespace(x).linalg.slogdet(matrix)[1]


def mixes_linearly(stated: Map) -> bool:
    """Whether this is ``affine(matrix=...)``, whose parameters follow the variables."""
    return stated.forward is _matrix


def is_built_in(stated: Map) -> bool:
    return stated.forward in (_exp, _sigmoid, _affine, _matrix)
