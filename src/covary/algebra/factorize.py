"""From a covariance matrix to its triangle: validation, and Cholesky with a rank decision."""

from collections.abc import Hashable, Sequence

import numpy as np

from covary.algebra import arrays, backend, linalg, tolerances
from covary.algebra.backend import Array, known_all, known_any, known_finite, namespace
from covary.algebra.triangle import Triangle, scaled_triangle
from covary.errors import CovaryError

Labels = Sequence[Hashable] | None


def factorize(cov: Array, what: str = "cov", names: Labels = None, eps: float = 0) -> Triangle:
    """The triangle of a matrix, which must be symmetric and positive semi-definite."""
    return validate(cov, what, names, eps)[1]


def validate(cov: Array, what: str, names: Labels, eps: float) -> tuple[Array, Triangle]:
    """The matrix made exactly symmetric, and its triangle. One that is no covariance is refused.

    Every decision is made on the correlation matrix, so units do not matter. ``what`` and
    ``names`` are for messages; ``eps`` is the precision of ``cov``, if coarser than its type's.
    """
    eps, variance = max(eps, arrays.epsilon(cov)), arrays.diagonal(cov)
    lower = linalg.cholesky(cov)
    comfortable = is_comfortable(lower, variance, eps)
    if comfortable and known_all(cov == cov.mT):
        return cov, Triangle(lower)

    xp = namespace(cov)
    check_finite(cov, what)
    _refuse(cov, what, names, arrays.diagonal_matrix(variance) < 0, "a variance cannot be negative")
    sd = arrays.root(abs(variance))
    unit = arrays.nonzero(sd)
    corr = cov / unit[..., None] / unit[..., None, :]
    allowed = tolerances.validity(eps)
    asymmetric = abs(corr - corr.mT) > allowed
    _refuse(cov, what, names, asymmetric, "the two must be equal", mirrored=True)
    constant = (sd[..., None] == 0) | (sd[..., None, :] == 0)
    _refuse(cov, what, names, constant & (cov != 0), "a variable with no variance cannot covary")
    negative = tolerances.indefiniteness(eps, size := cov.shape[-1])
    _refuse(cov, what, names, abs(corr) > 1 + negative, "that is a correlation beyond ±1")
    cov, corr = (cov + cov.mT) / 2, (corr + corr.mT) / 2
    if comfortable:
        return cov, Triangle(lower)

    found, unexplained = pivot(corr, unit, eps)
    invalid = ~(unexplained <= max(allowed, 2 * tolerances.rank_pivot(eps, size)))
    if known_any(invalid):
        # Pivots that are only noise magnify it, so the eigenvalues have the last word.
        values, vectors = xp.linalg.eigh(backend.detach(corr))
        indefinite = (values[..., 0] < -negative) & ~_is_scatter_about_zero(values)
        if known_any(indefinite := indefinite[..., None, None]):
            raise _indefinite(what, names, invalid & indefinite, found.order)
        lacking = vectors * arrays.root(arrays.keep(values < 0, -values))[..., None, :]
        return cov, pivot(arrays.keep(~constant, corr + arrays.gram(lacking)), unit, eps)[0]
    invalid = xp.any(invalid | asymmetric, axis=(-2, -1), keepdims=True)
    return cov, found._replace(lower=arrays.nan_where(invalid, found.lower))


def pivot(scaled: Array, unit: Array, eps: float) -> tuple[Triangle, Array]:
    """The pivoted triangle of a covariance measured in ``unit``, and the size of what it leaves."""
    floor = tolerances.rank_pivot(eps, scaled.shape[-1])
    find = _pivot_with_lapack if linalg.is_single(scaled) else _pivot_in_steps
    lower, order, live = find(backend.detach(scaled), floor)
    scaled = arrays.permute(arrays.permute_columns(scaled, order), order, -2)
    unexplained = abs(backend.detach(scaled) - arrays.gram(lower))
    if backend.is_differentiable(scaled):
        lower = _with_gradients(scaled, live)
    return scaled_triangle(lower, order, live, unit), unexplained


def is_comfortable(lower: Array, variance: Array, eps: float) -> bool:
    """Whether a triangle found without pivoting is known to be far from singular."""
    least = tolerances.comfortable_pivot(eps)
    if not linalg.is_single(lower):
        return known_all(arrays.diagonal(lower) ** 2 > least * variance)
    for size, whole in zip(lower.diagonal().tolist(), variance.tolist(), strict=False):
        if not size * size > least * whole:
            return False
    return True


def check_finite(array: Array, what: str) -> None:
    """Refuse a parameter that holds NaN or an infinity."""
    if not known_finite(array) and known_any(bad := ~namespace(array).isfinite(array)):
        index = arrays.first_true(bad)
        where, found = f"{what}{list(index) or ''}", backend.to_numpy(array)[index]
        raise CovaryError(
            f"{where} is {found}, but a parameter must be finite. "
            + (
                "Check how it was computed."
                if np.isnan(found)
                else "For no knowledge at all, use Gaussian.flat."
            )
        )


def check_size(value: Array, what: str) -> Array:
    """Refuse a size that is negative or not finite. In compiled code it becomes NaN instead."""
    if known_all(good := (value >= 0) & (value < np.inf)):
        return value
    check_finite(value, what)
    if known_any(bad := ~good):
        index = arrays.first_true(bad)
        found = backend.to_numpy(value)[index]
        raise CovaryError(f"{what}{list(index) or ''} is {found:g}, but it cannot be negative.")
    return arrays.nan_where(bad, value)


def _is_scatter_about_zero(values: Array) -> Array:
    """Whether the negative ones of these ascending eigenvalues are round-off in zero ones.

    A difference, such as a Gaussian process's posterior, may have lost most of its digits. That
    scatters the zero eigenvalues to both sides alike, which a wrong entry or a shift does not do.
    """
    xp, reach = namespace(values), -values[..., :1]
    like_size = (abs(values) > reach / 30) & (abs(values) < 3 * reach)
    below, above = (xp.count_nonzero(like_size & s, axis=-1) for s in (values < 0, values > 0))
    return (reach[..., 0] < tolerances.SCATTER) & (below > 1) & (3 * above >= 2 * below)


def _pivot_with_lapack(corr: np.ndarray, floor: float) -> tuple[Array, Array, Array]:
    packed, order, rank, _ = linalg.lapack("pstrf", corr.dtype.char)(corr, tol=floor, lower=1)
    live = (np.arange(len(corr)) < rank) & (
        corr.diagonal().max() > floor
    )  # LAPACK takes any first pivot
    return np.where(live, np.tril(packed), 0), order - 1, live


def _pivot_in_steps(corr: Array, floor: float) -> tuple[Array, Array, Array]:
    """Pivoted Cholesky with masks for branches, so that a batch and ``jit`` can take it."""
    xp, size = namespace(corr), corr.shape[-1]
    index = arrays.arange(size, corr)

    def step(turn: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rest, columns, turns = state
        waiting = turns >= turn
        variance = xp.where(waiting, arrays.diagonal(rest), -np.inf)
        chosen = index == xp.argmax(variance, axis=-1, keepdims=True)
        largest = xp.max(variance, axis=-1, keepdims=True)
        column = arrays.apply(rest, arrays.cast(chosen, rest))
        column = arrays.keep(
            waiting & (largest > floor), column / xp.sqrt(xp.clip(largest, min=floor))
        )
        rest = rest - column[..., None] * column[..., None, :]
        columns = xp.where(index == turn, column[..., None], columns)
        return rest, columns, xp.where(chosen, turn, turns)

    never = xp.broadcast_to(index * 0 + size, corr.shape[:-1])
    _, columns, turns = backend.repeat(size, step, (corr, xp.zeros_like(corr), never), corr)
    order = xp.argsort(turns, axis=-1)
    lower = arrays.permute(columns, order, -2)
    return lower, order, arrays.diagonal(lower) > 0


def _with_gradients(corr: Array, live: Array) -> Array:
    """The same triangle with gradients, which the library's Cholesky has on the live block."""
    xp = namespace(corr)
    block = xp.where(live[..., None] & live[..., None, :], corr, arrays.eye(corr.shape[-1], corr))
    return linalg.solve_lower(linalg.cholesky(block), arrays.keep(live[..., None], corr)).mT


def _refuse(
    cov: Array, what: str, names: Labels, bad: Array, reason: str, *, mirrored: bool = False
) -> None:
    if not known_any(bad):
        return
    *batch, row, column = arrays.first_true(bad)

    def entry(*pair: int) -> str:
        labels = [*batch, *(names[i] if names else i for i in pair)]
        return f"{what}{labels} is {backend.to_numpy(cov)[(*batch, *pair)]:.12g}"

    if mirrored:
        found = f"not symmetric: {entry(row, column)} and {entry(column, row)}"
    else:
        found = f"not positive semi-definite: {entry(row, column)}"
    raise CovaryError(f"{what} is {found}, but {reason}. Check how that entry was computed.")


def _indefinite(what: str, names: Labels, unexplained: Array, order: Array) -> CovaryError:
    *batch, row, _ = arrays.first_true(unexplained)
    position = int(backend.to_numpy(order)[(*batch, row)])
    return CovaryError(
        f"{what}{batch or ''} is not positive semi-definite: the correlations of variable "
        f"{names[position] if names else position!r} cannot hold together with the others. "
        "Rounded entries or pairwise estimates cause this. State the matrix with more digits or "
        "as factor=, or if it comes from a table, use covary.fit."
    )
