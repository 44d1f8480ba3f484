"""Between standard normal numbers and the points of one belief: drawing and whitening."""

import math
from collections.abc import Callable
from typing import Any

from covary.algebra import arrays, backend, density
from covary.algebra.backend import Array, cached, known_any, namespace
from covary.algebra.belief import Belief
from covary.algebra.covariance import Covariance, Dense, Diagonal, LowRank
from covary.algebra.projected import Projected
from covary.algebra.triangle import Triangle
from covary.algebra.woodbury import Woodbury
from covary.distributions import seeds
from covary.distributions.gaussian.evaluator import is_large
from covary.errors import CovaryError


class Sampler:
    """Keeps the square root that gives draws. A method's ``belief`` is this one, made ready."""

    def __init__(self, belief: Belief) -> None:
        self.belief = belief

    def sample(self, belief: Belief, n: int | tuple[int, ...] | None, rng: Any) -> Array:
        """``n`` draws, of shape ``(n, ..., d)``."""
        counts, form = seeds.read_counts(n), belief.covariance
        root = form if isinstance(form, Projected) else self._root
        shape = (*counts, *belief.batch_shape, belief.size)
        if not is_large(belief, shape) or isinstance(root, Projected):
            factors = root.loadings.shape[-1] if isinstance(root, (LowRank, Projected)) else 0
            z = seeds.standard_normal((*shape[:-1], factors + belief.size), rng, belief.mean)
            return belief.mean + root.color(z)
        from covary.kernels import sampling

        count, generator = math.prod(counts), seeds.read_generator(rng)
        if isinstance(root, LowRank):
            draws = sampling.draw_low_rank(belief.mean, *root.parts(), count, generator)
        else:
            factor = root.sd if isinstance(root, Diagonal) else root.factor
            draws = sampling.draw(belief.mean, factor, count, generator)
        return draws.reshape(shape)

    def colorize(self, belief: Belief, z: Array) -> Array:
        """The point with each of these standard normal coordinates."""
        triangle = belief.triangle
        root = triangle if isinstance(triangle, Woodbury) else self._root
        return self._in_blocks(lambda z: belief.mean + root.color(z), z)

    def whiten(self, belief: Belief, x: Array) -> Array:
        """The inverse of ``colorize``."""
        return self._in_blocks(lambda x: self._whiten(belief, x), x)

    def _whiten(self, belief: Belief, x: Array) -> Array:
        if known_any(~namespace(x).isfinite(x)):
            raise CovaryError("Only complete, finite points can be whitened. Fill holes by impute.")
        z, outside = density.standardize(belief, self.belief.triangle, x)
        if outside is not None:
            if known_any(outside):
                raise CovaryError(
                    "A point is off the support of this singular Gaussian, so no z gives it. "
                    "mahalanobis(x) is infinite for such points."
                )
            z = arrays.nan_where(outside[..., None], z)
        rotation = self._rotation
        return z if rotation is None else arrays.apply(rotation.mT, z)

    def _in_blocks(self, work: Callable[[Array], Array], points: Array) -> Array:
        if not is_large(self.belief, points.shape):
            return work(points)
        size = points.shape[-1]
        step = max(2**18 // size, min(256, 2**22 // size))
        return backend.map_rows(work, points.reshape(-1, size), step).reshape(points.shape)

    @cached
    def _rotation(self) -> Array | None:
        """From the triangle's ``z`` to that of ``colorize``, if they differ."""
        triangle = self.belief.triangle
        if not isinstance(triangle, Triangle) or triangle.order is None:
            return None
        return density.steady_rotation(triangle, self.belief.eps)

    @cached
    def _root(self) -> Covariance:
        """The covariance whose factor gives draws: for a dense one, a square factor."""
        if not isinstance(self.belief.covariance, Dense):
            return self.belief.covariance
        triangle, turn = self.belief.triangle, self._rotation
        assert isinstance(triangle, Triangle)
        return Dense(triangle.lower if turn is None else arrays.matmul(triangle.factor(), turn))
