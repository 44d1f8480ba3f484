"""The density on the support, and the map between points and standard normal coordinates."""

from covary.algebra import arrays, backend, tolerances
from covary.algebra.backend import Array, detach, namespace
from covary.algebra.belief import Belief
from covary.algebra.rotate import rotate
from covary.algebra.triangle import LOG_2PI, Scales, Triangle


def triangle_of(belief: Belief) -> Triangle | Scales:
    """The triangle of a belief that has no flat part."""
    return belief.triangle


def log_normalizer(triangle: Triangle | Scales) -> Array:
    """The log density at the mean, with the rank and the pseudo-determinant."""
    if isinstance(triangle, Triangle) and triangle.live is not None:
        return -LOG_2PI / 2 * triangle.rank() - log_volume(triangle.factor().mT)
    return -LOG_2PI / 2 * triangle.rank() - triangle.log_determinant()


def log_volume(rows: Array) -> Array:
    """The log of the volume that the rows span, leaving out rows of zeros."""
    return rotate(rows, None, namespace(rows).ones_like(rows[..., 0]), 0)[0].log_determinant()


def allowance(belief: Belief, triangle: Triangle | Scales) -> Array:
    """How far each dead entry of ``z`` may be from zero, apart from the point's own round-off."""
    spread = tolerances.support(belief.eps) * triangle.sort(belief.sd())
    return spread + triangle.carry(belief.round_off())


def standardize(
    belief: Belief, triangle: Triangle | Scales, x: Array
) -> tuple[Array, Array | None]:
    """Each point's ``z``, and which points are off the support, if any can be."""
    z = triangle.solve(x - belief.mean)
    if triangle.live is None:
        return z, None
    slack = allowance(belief, triangle) + triangle.carry(tolerances.rounding(belief.eps) * abs(x))
    return triangle.only_live(z), namespace(z).any(~triangle.live & (abs(z) > slack), axis=-1)


def squared_distance(belief: Belief, triangle: Triangle | Scales, x: Array) -> Array:
    """The squared Mahalanobis distance of each finite point: infinite off the support."""
    z, outside = standardize(belief, triangle, x)
    distance = arrays.squares(z)
    return distance if outside is None else namespace(z).where(outside, float("inf"), distance)


def steady_rotation(triangle: Triangle, eps: float) -> Array:
    """The rotation that makes ``triangle.factor()`` a continuous function of the covariance.

    That is the Cholesky factor where it is well determined. Near a singular covariance it is not,
    and pivoting jumps, so the factor is turned to face that of a slightly wider covariance.
    The wider one only picks among exact factors: it adds nothing to any variance.
    """
    factor = triangle.factor()
    xp, comfortable = namespace(factor), tolerances.comfortable_pivot(arrays.DOUBLE)
    factor = factor / arrays.nonzero(arrays.norms(factor))[..., None]
    pivots = arrays.diagonal(backend.lq_triangle(detach(factor))) ** 2
    near_singular = xp.any(pivots <= comfortable, axis=-1)[..., None, None]
    widening = arrays.cast(near_singular, factor) * arrays.eye(factor.shape[-1], factor)
    guide = backend.lq_triangle(arrays.join([factor, comfortable**0.5 * widening], -1))
    overlap = arrays.matmul(factor.mT, guide)
    left, sizes, right = xp.linalg.svd(arrays.keep(~xp.isnan(overlap), detach(overlap)))
    if backend.is_differentiable(factor):  # the SVD's own gradient is NaN at equal singular values
        moved = arrays.matmul(arrays.matmul(left.mT, overlap - detach(overlap)), right.mT)
        sums = sizes[..., None] + sizes[..., None, :]
        left = left + arrays.matmul(
            left, arrays.keep(sums > eps, (moved - moved.mT) / arrays.nonzero(sums))
        )
    return arrays.matmul(left, right)
