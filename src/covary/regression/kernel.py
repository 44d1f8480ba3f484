"""A user's covariance function, called and checked."""

from collections.abc import Callable
from typing import Any

from covary.algebra import arrays, conversion, tolerances
from covary.algebra.backend import Array, detach, known_all, known_any, namespace
from covary.algebra.factorize import check_finite
from covary.algebra.linalg import cholesky
from covary.errors import CovaryError


class Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise CovaryError(f"kernel must be a function k(A, B), not {function!r}.")
        self.function = function
        # scikit-learn's white noise shows in kernel(A) and kernel.diag(A), but not in kernel(A, A).
        self._diagonal = getattr(function, "diag", None)

    def between(self, a: Array, b: Array) -> Array:
        return self._checked(self.function(a, b), a, b)

    def own(self, a: Array) -> Array:
        return self._checked(self.function(a), a, a) if self._diagonal else self.between(a, a)

    def variances(self, a: Array) -> Array:
        if self._diagonal:
            return conversion.as_floats(self._diagonal(a), "kernel.diag(A)", a)
        blocks = arrays.row_blocks(a, 128)
        return arrays.join([arrays.diagonal(self.own(block)) + 0 for block in blocks], -1, core=1)

    def spot_check(self, cov: Array) -> None:
        """Look for indefiniteness that noise would hide, among a few of the points."""
        step = cov.shape[-1] // 48 + 1
        few = detach(cov[..., ::step, ::step])
        room = tolerances.kernel_error(arrays.epsilon(cov)) * arrays.nonzero(arrays.diagonal(few))
        if known_any(namespace(cov).isnan(cholesky(few + arrays.diagonal_matrix(room)))):
            raise self.indefinite("it gives a combination of the points a negative variance")

    @staticmethod
    def is_symmetric(cov: Array) -> Array:
        """For each row, whether it equals its column to round-off."""
        xp, equal = namespace(cov), cov == cov.mT
        if not known_all(equal):
            sd = arrays.root(abs(arrays.diagonal(cov)))
            allowed = tolerances.validity(arrays.epsilon(cov)) * sd[..., None] * sd[..., None, :]
            equal = abs(cov - cov.mT) <= allowed
        return xp.all(equal, axis=-1)

    @staticmethod
    def indefinite(evidence: str) -> CovaryError:
        return CovaryError(
            f"The kernel is not symmetric and positive semi-definite: {evidence}. Check its "
            "formula; sums and products of valid kernels are valid."
        )

    @staticmethod
    def _checked(value: Any, a: Array, b: Array) -> Array:
        cov, wanted = (
            conversion.as_floats(value, "The kernel's result", a),
            (a.shape[-2], b.shape[-2]),
        )
        if cov.shape == (*wanted, 1) and a.ndim == 2:
            cov = cov[..., 0]
        if cov.shape[-2:] != wanted:
            raise CovaryError(
                f"For A of shape {tuple(a.shape)} and B of shape {tuple(b.shape)}, the kernel must "
                f"return shape {wanted}, not {tuple(cov.shape)}."
            )
        check_finite(cov, "kernel(A, B)")
        return cov
