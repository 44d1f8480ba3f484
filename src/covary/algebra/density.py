"""The density on the support, and the map between points and standard normal coordinates."""

from covary.algebra import arrays, linalg, tolerances
from covary.algebra.backend import Array, detach, namespace
from covary.algebra.belief import Belief, only
from covary.algebra.covariance import Whitener
from covary.algebra.rotate import log_volume, nearest_rotation
from covary.algebra.triangle import LOG_2PI, Scales, Triangle
from covary.algebra.woodbury import Woodbury


def log_normalizer(triangle: Whitener) -> Array:
    """The log density at the mean, with the rank and the pseudo-determinant."""
    if triangle.live is None or isinstance(triangle, Scales):
        volume = triangle.log_determinant()
    elif isinstance(triangle, Triangle):
        volume = log_volume(triangle.factor().mT)
    else:
        volume = triangle.log_determinant() + triangle.log_tilt
    return -LOG_2PI / 2 * triangle.rank() - volume


def allowance(belief: Belief, triangle: Whitener) -> Array:
    """How far each dead entry of ``z`` may be from zero, apart from the point's own round-off."""
    spread = tolerances.support(belief.eps) * triangle.sort(belief.sd())
    return spread + triangle.carry(belief.round_off())


def standardize(belief: Belief, triangle: Whitener, x: Array) -> tuple[Array, Array | None]:
    """Each point's ``z``, and which points are off the support, if any can be."""
    z = triangle.solve(x - belief.mean)
    if triangle.live is None:
        return z, None
    return triangle.only_live(z), namespace(z).any(off_support(belief, triangle, x, z), axis=-1)


def off_support(belief: Belief, triangle: Whitener, x: Array, z: Array) -> Array:
    """Which dead entries of a point's ``z`` are further from zero than round-off explains."""
    assert triangle.live is not None
    slack = allowance(belief, triangle) + triangle.carry(tolerances.rounding(belief.eps) * abs(x))
    return ~triangle.live & (abs(z) > slack)


def squared_distance(belief: Belief, triangle: Whitener, x: Array) -> Array:
    """The squared Mahalanobis distance of each finite point: infinite off the support."""
    if isinstance(triangle, Woodbury):
        quick = triangle.quick_distance(x - belief.mean)
        if quick is not None:
            return quick
    elif triangle.live is None:
        if isinstance(triangle, Triangle) and _has_many_rows(x, triangle.lower):
            return arrays.squares((x - belief.mean) @ triangle.inverse().T)
        return arrays.squares(triangle.solve(x - belief.mean))
    z, outside = standardize(belief, triangle, x)
    distance = arrays.squares(z)
    return distance if outside is None else namespace(z).where(outside, float("inf"), distance)


def _has_many_rows(x: Array, lower: Array) -> bool:
    """Whether a product with the inverse of a small triangle is quicker than solving."""
    return (
        x.ndim > 1
        and linalg.is_single(lower)
        and len(lower) <= 128
        and x.size > 8 * lower.size + 2000
    )


def of_seen(belief: Belief, x: Array) -> tuple[Array, Array]:
    """The squared distance of each row's seen cells, and the log density at their mean."""
    seen = ~namespace(x).isnan(x)
    marginals = only(belief, seen)
    distance = squared_distance(marginals, marginals.triangle, arrays.keep(seen, x))
    return distance, log_normalizer(marginals.triangle)


def steady_rotation(triangle: Triangle, eps: float) -> Array:
    """The rotation that makes ``triangle.factor()`` a continuous function of the covariance.

    That is the Cholesky factor where it is well determined. Near a singular covariance it is not,
    and pivoting jumps, so the factor is turned to face that of a slightly wider covariance.
    The wider one only picks among exact factors: it adds nothing to any variance.
    """
    factor = triangle.factor()
    xp, comfortable = namespace(factor), tolerances.comfortable_pivot(arrays.DOUBLE)
    factor = factor / arrays.nonzero(arrays.norms(factor))[..., None]
    pivots = arrays.diagonal(linalg.lq_triangle(detach(factor))) ** 2
    near_singular = xp.any(pivots <= comfortable, axis=-1)[..., None, None]
    widening = arrays.cast(near_singular, factor) * arrays.eye(factor.shape[-1], factor)
    guide = linalg.lq_triangle(arrays.join([factor, comfortable**0.5 * widening], -1))
    return nearest_rotation(arrays.matmul(factor.mT, guide), eps)
