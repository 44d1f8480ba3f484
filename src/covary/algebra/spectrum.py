"""The eigenvalues and eigenvectors of a covariance, largest first."""

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.backend import Array, namespace
from covary.algebra.belief import Belief
from covary.algebra.covariance import HUGE, LARGE, LowRank, is_on_host, keeps_digits
from covary.algebra.linalg import lapack


def eigenpairs(belief: Belief, count: int | None) -> tuple[Array, Array]:
    """The ``count`` largest variances, and their directions as rows.

    ``count`` defaults to all of them, or for a very large low-rank covariance to its factors.
    """
    form, size, found = belief.covariance, belief.size, None
    if size > LARGE and is_on_host(form):
        if isinstance(form, LowRank) and (count is not None or size > HUGE):
            count = form.width() if count is None else count
            found = _by_lanczos(form, count) if 4 * count < size else None
        found = found or _of_matrix(belief)
    variances, directions = found or _of_factor(belief)
    variances, directions = variances[..., :count], directions[..., :count, :]

    # The largest entry is made positive. Of entries that tie, as in a 2 x 2 correlation, the first.
    xp, index = namespace(variances), arrays.cast(arrays.arange(size, variances), variances)
    bias = 1 - tolerances.support(belief.eps) * index / size
    largest = xp.argmax(abs(directions) * bias, axis=-1, keepdims=True)
    return variances, directions * xp.sign(xp.take_along_axis(directions, largest, axis=-1)) + 0.0


def _of_factor(belief: Belief) -> tuple[Array, Array]:
    xp, factor = namespace(belief.mean), arrays.widen(belief.factor, belief.size)
    # With the largest variables first, the SVD keeps the digits of the smallest axes.
    order = xp.argsort(-arrays.squares(factor), axis=-1, stable=True)
    _, sds, directions = xp.linalg.svd(arrays.permute(factor, order, -2).mT, full_matrices=False)
    directions = arrays.permute_columns(directions, xp.argsort(order, axis=-1))
    return _within_rank(sds * sds, belief.triangle.rank()), directions


def _of_matrix(belief: Belief) -> tuple[Array, Array] | None:
    """By the matrix, unless mixed units or strong correlations would cost the smallest axes."""
    variance = belief.sd() ** 2
    inflation = belief.covariance.inflation
    if not (inflation < np.inf and keeps_digits(variance.max() / variance.min(), belief.eps)):
        return None
    variances, directions = np.linalg.eigh(belief.covariance.matrix)
    if not (variances[0] > 0 and keeps_digits(variances[-1] / variances[0], belief.eps)):
        return None
    return variances[::-1], directions.T[::-1]


def _by_lanczos(form: LowRank, count: int) -> tuple[Array, Array]:
    from scipy.sparse.linalg import LinearOperator, eigsh

    loadings, size, unit = form.loadings, len(form.sd), arrays.nonzero(form.sd.max()) ** 2
    variance = form.noise**2 / unit + 1  # shifted, since ARPACK's tolerance is relative

    # ARPACK uses SciPy's BLAS, whose threads would wait for NumPy's.
    gemv, columns = lapack("gemv", loadings.dtype.char), np.asfortranarray(loadings.T)

    def times(vector: np.ndarray) -> np.ndarray:
        factors = gemv(1 / unit, columns, vector)
        return np.asarray(gemv(1, columns, factors, 1, variance * vector, trans=1))

    operator = LinearOperator((size, size), times, dtype=variance.dtype)
    start = np.random.default_rng(0).standard_normal(size)
    # The factors' own axes stand apart, and so need fewer vectors than ARPACK would keep.
    kept = count + 8 if count == form.width() else None
    directions = eigsh(operator, count, which="LA", v0=start, ncv=kept)[1].T
    # As sums of squares, the variances keep the digits that the shift took.
    variances = arrays.squares(directions @ loadings) + np.einsum(
        "ij,ij,j->i", directions, directions, form.noise**2
    )
    order = np.argsort(-variances)
    return variances[order], directions[order]


def _within_rank(variances: Array, rank: Array | int) -> Array:
    index = arrays.cast(arrays.arange(variances.shape[-1], variances), variances)
    return arrays.keep(index < (rank + arrays.zeros((), variances))[..., None], variances)
