"""A Gaussian's verbs for draws, and for the map between draws and standard normal ones."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from covary.algebra import arrays, backend, density
from covary.algebra.backend import Array, known_any, namespace
from covary.algebra.belief import Belief
from covary.algebra.triangle import Scales
from covary.distributions.gaussian.state import State, remembered
from covary.errors import CovaryError


class Drawing(State):
    __slots__ = ()

    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> Array:
        """``n`` draws, of shape ``(n, ..., d)``; without ``n``, one draw of shape ``(..., d)``.

        ``rng`` is a seed, or a generator or key of the array library. A draw is ``colorize(z)``
        for standard normal ``z``, so gradients pass through it.

        >>> from covary import Gaussian
        >>> Gaussian([70, 170], sd=[12, 10], corr=0.6).sample(3, rng=0).shape
        (3, 2)
        """
        belief = self._proper("sample")
        counts = () if n is None else n if isinstance(n, tuple) else (n,)
        if not all(isinstance(count, int | np.integer) and count >= 0 for count in counts):
            raise CovaryError(f"The number of draws must be a whole number, not {n!r}.")
        shape = (*counts, *self.batch_shape, belief.size)
        large = self._is_large(shape)
        try:
            source = (
                np.random.default_rng(rng)
                if large
                else backend.standard_normal(shape, rng, belief.mean)
            )
        except (TypeError, ValueError) as cause:
            kind = backend.library(belief.mean)
            raise CovaryError(
                f"rng must be a seed, or {kind}'s generator or key: {cause}"
            ) from None
        if not large:
            return self._unpack(self._colorize(belief, source))
        from covary.kernels import sampling

        root = belief.factor if belief.diagonal else self._root()[0]
        draws = sampling.draw(belief.mean, root, math.prod(counts), source)
        return self._unpack(draws.reshape(shape))

    def colorize(self, z: Any) -> Array:
        """``mean + L z``, a draw if ``z`` is standard normal. ``L`` is the Cholesky factor.

        Near a singular covariance, where that factor jumps about, ``L`` is a steadier square root.

        >>> from covary import Gaussian
        >>> print(Gaussian([70, 170], sd=[12, 10], corr=0.6).colorize([1, 1]))
        [ 82. 184.]
        """
        belief = self._proper("colorize")
        return self._by_rows(lambda z: self._colorize(belief, z), self._points(z, "z"))

    def whiten(self, x: Any) -> Array:
        """The shortest ``z`` with ``colorize(z) = x``. Its length is the Mahalanobis distance."""
        points = self._points(x)
        belief = self._proper("whiten").meet(points)
        return self._by_rows(lambda x: self._whiten(belief, x), points)

    def _colorize(self, belief: Belief, z: Array) -> Array:
        spread = belief.factor * z if belief.diagonal else arrays.apply(self._root()[0], z)
        return belief.mean + spread

    def _whiten(self, belief: Belief, x: Array) -> Array:
        if known_any(~namespace(x).isfinite(x)):
            raise CovaryError("Only complete, finite points can be whitened. Fill holes by impute.")
        z, outside = density.standardize(belief, self._triangle(), x)
        if outside is not None:
            if known_any(outside):
                raise CovaryError(
                    "A point is off the support of this singular Gaussian, so no z gives it. "
                    "mahalanobis(x) is infinite for such points."
                )
            z = arrays.poison(outside[..., None], z)
        rotation = None if belief.diagonal else self._root()[1]
        return z if rotation is None else arrays.apply(rotation.mT, z)

    @remembered
    def _root(self) -> tuple[Array, Array | None]:
        """The factor that ``colorize`` uses, and the rotation to it from the triangle's, if any."""
        triangle = self._triangle()
        assert not isinstance(triangle, Scales)
        if triangle.order is None:
            return triangle.lower, None
        rotation = density.steady_rotation(triangle, self._belief.eps)
        return triangle.factor() @ rotation, rotation

    def _by_rows(self, work: Callable[[Array], Array], points: Array) -> Array:
        """``work(points)``, a block at a time if they are many, so that memory stays bounded."""
        if not self._is_large(points.shape):
            return self._unpack(work(points))
        result = np.empty(points.shape, np.result_type(points, self._belief.mean))
        rows, out = (part.reshape(-1, points.shape[-1]) for part in (points, result))
        step = max(2**18 // rows.shape[1], 256)
        for start in range(0, len(rows), step):
            out[start : start + step] = work(rows[start : start + step])
        return self._unpack(result)
