"""One belief at many points: scoring them, filling them in, and drawing them."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from covary import kernels
from covary.algebra import arrays, backend, density, holes
from covary.algebra.backend import Array, cached, known_any, namespace
from covary.algebra.belief import Belief
from covary.algebra.covariance import LARGE, Covariance, Dense, Diagonal, LowRank
from covary.algebra.projected import Projected
from covary.algebra.step import Contradiction
from covary.algebra.triangle import Triangle
from covary.algebra.woodbury import Woodbury
from covary.data.frames import Columns, Sheet
from covary.distributions import holes as many
from covary.distributions import seeds
from covary.distributions.gaussian.evidence import explain, refuse_infinite
from covary.errors import CovaryError
from covary.names import Names

if TYPE_CHECKING:
    from covary.kernels.scoring import Scorer


class Evaluator:
    """Chooses between the algebra and the kernels, and keeps what they can use again.

    A method's ``belief`` is this one, made ready for the points' type by ``Belief.promote``.
    """

    def __init__(self, belief: Belief, names: Names) -> None:
        self.belief, self.names = belief, names
        self._solvers: dict[tuple[float, bool], many.Solver] = {}

    def is_large(self, shape: tuple[int, ...]) -> bool:
        """Whether rows of this shape are work for a kernel."""
        if math.prod(shape) < kernels.LARGE or type(self.belief.mean) is not np.ndarray:
            return False
        return not self.belief.batch_shape

    @property
    def has_solver(self) -> bool:
        """Whether rows with holes can share a solver. Its d x d pays only at some sizes."""
        belief = self.belief
        if type(belief.mean) is not np.ndarray or belief.flat is not None or belief.batch_shape:
            return False
        most = {Diagonal: LARGE, LowRank: 2 * LARGE}.get(type(belief.covariance), math.inf)
        return 0 < belief.size <= most

    def solver(self, belief: Belief, numbers: int) -> many.Solver:
        """The solver for rows with holes, in a job of this many numbers."""
        if (key := (belief.eps, numbers >= kernels.LARGE)) not in self._solvers:
            triangle = self.belief.triangle
            known = triangle if isinstance(triangle, Triangle) else None
            self._solvers[key] = many.Solver(belief, numbers, known)
        return self._solvers[key]

    def score(self, belief: Belief, x: Array, log_density: bool) -> Array:
        """The log density of each point, or else its Mahalanobis distance."""
        if not self.is_large(x.shape):
            return arrays.plain(self._score(belief, x, log_density))
        rows, size = x.reshape(-1, belief.size), belief.size
        if size < kernels.LARGE:
            scores = self.score_columns(belief, Columns(rows, range(size)), log_density)
        else:  # one row is a block
            scores = np.array([self._score(belief, row, log_density) for row in rows])
        return arrays.plain(scores.reshape(x.shape[:-1]))

    def score_columns(self, belief: Belief, columns: Columns, log_density: bool) -> np.ndarray:
        """``score`` by the kernel, which leaves the rows with holes for a second pass."""
        scores, scorer = np.empty(columns.count), self._scorer
        peak = self._log_normalizer if log_density else None

        def work(start: int, block: np.ndarray) -> None:
            own = scores[start : start + len(block)]
            if scorer is None:
                own[:] = self._score(belief, block, log_density)
            elif scorer.score(block, own, peak, belief.eps):
                holed = np.isnan(own)
                # Picking out most of a block takes longer than scoring all of it.
                again = slice(None) if holed.mean() > 0.75 else np.flatnonzero(holed)
                own[again] = self._score(belief, block[again], log_density, columns.size)

        columns.map(work)
        return scores.astype(belief.mean.dtype, copy=False)

    def fill(self, belief: Belief, x: Array) -> list[Array]:
        """The rows with each hole at its conditional mean, and the conditional sds."""
        if not self.has_solver:
            shared = type(x) is np.ndarray and x.size and not belief.batch_shape
            if shared and x.ndim > 1 and isinstance(belief.covariance, LowRank):
                return self._fill_in_blocks(belief, x)
            return list(self._fill(belief, x))
        columns = Columns(x.reshape(-1, belief.size), range(belief.size))
        return [sheet.table().reshape(x.shape) for sheet in self.fill_columns(belief, columns)]

    def fill_columns(self, belief: Belief, columns: Columns) -> tuple[Sheet, Sheet]:
        """``fill`` by the solver."""

        solver = self.solver(belief, columns.size)

        def solve(start: int, block: np.ndarray) -> holes.Solved:
            solved = solver.solve(block)
            for row in many.suspects(solved).tolist():
                with many.naming_row(start + row if columns.count > 1 else None):
                    self._fill(belief, block[row])
            return solved

        return many.fill(columns, solve)

    def sample(self, belief: Belief, n: int | tuple[int, ...] | None, rng: Any) -> Array:
        """``n`` draws, of shape ``(n, ..., d)``."""
        counts, form = seeds.read_counts(n), belief.covariance
        root = form if isinstance(form, Projected) else self._root
        shape = (*counts, *belief.batch_shape, belief.size)
        if not self.is_large(shape) or isinstance(root, Projected):
            factors = root.loadings.shape[-1] if isinstance(root, (LowRank, Projected)) else 0
            z = seeds.standard_normal((*shape[:-1], factors + belief.size), rng, belief.mean)
            return belief.mean + root.color(z)
        from covary.kernels import sampling

        count, generator = math.prod(counts), seeds.read_generator(rng)
        if isinstance(root, LowRank):
            return _draw_low_rank(belief.mean, root, count, generator).reshape(shape)
        factor = root.sd if isinstance(root, Diagonal) else root.factor
        return sampling.draw(belief.mean, factor, count, generator).reshape(shape)

    def colorize(self, belief: Belief, z: Array) -> Array:
        """The point with each of these standard normal coordinates."""
        triangle = belief.triangle
        root = triangle if isinstance(triangle, Woodbury) else self._root
        return self._in_blocks(lambda z: belief.mean + root.color(z), z)

    def whiten(self, belief: Belief, x: Array) -> Array:
        """The inverse of ``colorize``."""
        return self._in_blocks(lambda x: self._whiten(belief, x), x)

    def _score(self, belief: Belief, x: Array, log_density: bool, whole: int = 0) -> Array:
        """Scores of some points, which may be part of a job of ``whole`` numbers."""
        if backend.known_finite(x):
            return self._score_complete(belief, x, log_density)
        return backend.choose(
            namespace(x).isfinite(x),
            lambda: self._score_complete(belief, x, log_density),
            lambda: self._score_with_holes(belief, x, log_density, whole),
        )

    def _score_complete(self, belief: Belief, x: Array, log_density: bool) -> Array:
        distance = density.squared_distance(belief, self.belief.triangle, x)
        return self._log_normalizer - distance / 2 if log_density else arrays.root(distance)

    def _score_with_holes(self, belief: Belief, x: Array, log_density: bool, whole: int) -> Array:
        xp = namespace(x)

        def finish(distance: Array, peak: Array) -> Array:
            return peak - distance / 2 if log_density else arrays.root(distance)

        def by_marginals(x: Array) -> Array:
            distance, peak = holes.score(belief, xp.where(infinite := xp.isinf(x), np.nan, x))
            return finish(xp.where(xp.any(infinite, axis=-1), np.inf, distance), peak)

        if self.has_solver:
            rows = x.reshape(-1, belief.size).astype(np.float64, copy=False)
            solver = self.solver(belief, whole or rows.size)
            found = finish(*(solver.score if log_density else solver.distance)(rows))
            return arrays.cast(found, belief.mean).reshape(x.shape[:-1])
        if x.ndim == 2 and x.shape[0] and self._numbers_per_row and not belief.batch_shape:
            return backend.map_rows(by_marginals, x, self._numbers_per_row)
        return by_marginals(x)

    def _fill(self, belief: Belief, x: Array) -> tuple[Array, Array]:
        """``fill`` by the algebra, which can also say what is wrong with ``x``."""
        refuse_infinite(x, self.names)
        try:
            return holes.fill(belief, arrays.cast(x, belief.mean))
        except Contradiction as clash:
            raise explain(clash, self.names, x) from None

    def _fill_in_blocks(self, belief: Belief, x: np.ndarray) -> list[Array]:
        """``_fill``, a few rows at a time, since each row takes a copy of the loadings."""
        rows, step = x.reshape(-1, belief.size), max(2**20 // self._numbers_per_row, 1)
        results = np.empty((2, *rows.shape), belief.mean.dtype)
        for start in range(0, len(rows), step):
            own = slice(start, start + step) if step > 1 else start
            try:
                results[:, own] = self._fill(belief, rows[own])
            except CovaryError:
                for row in range(start, len(rows)):
                    with many.naming_row(row):
                        self._fill(belief, rows[row])
                raise
        return list(results.reshape(2, *x.shape))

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
        """``work(points)``, a block at a time if they are many, so that memory stays bounded."""
        if not self.is_large(points.shape):
            return work(points)
        result = np.empty(points.shape, np.result_type(points, self.belief.mean))
        rows, out = (part.reshape(-1, points.shape[-1]) for part in (points, result))
        step = max(2**18 // rows.shape[1], min(256, 2**22 // rows.shape[1]), 1)
        for start in range(0, len(rows), step):
            out[start : start + step] = work(rows[start : start + step])
        return result

    @property
    def _numbers_per_row(self) -> int:
        """The memory that a row with holes takes in the algebra, beyond O(d)."""
        form, size = self.belief.covariance, self.belief.size
        return size * size if isinstance(form, Dense) else 4 * size * form.width()

    @cached
    def _rotation(self) -> Array | None:
        """From the triangle's ``z`` to that of ``colorize``, if they differ."""
        triangle = self.belief.triangle
        if not isinstance(triangle, Triangle) or triangle.order is None:
            return None
        return density.steady_rotation(triangle, self.belief.eps)

    @property
    def _root(self) -> Covariance:
        """The covariance whose factor gives draws: for a dense one, a square factor."""
        covariance = self.belief.covariance
        return Dense(self._square_factor) if isinstance(covariance, Dense) else covariance

    @cached
    def _square_factor(self) -> Array:
        triangle, rotation = self.belief.triangle, self._rotation
        assert isinstance(triangle, Triangle)
        return triangle.lower if rotation is None else arrays.matmul(triangle.factor(), rotation)

    @cached
    def _log_normalizer(self) -> Array:
        return density.log_normalizer(self.belief.triangle)

    @cached
    def _scorer(self) -> "Scorer | None":
        """The kernel's layout. Low rank has none, since its work is already in BLAS."""
        if isinstance(triangle := self.belief.triangle, Woodbury):
            return None
        from covary.kernels.scoring import Scorer

        return Scorer.of(self.belief, triangle)


def _draw_low_rank(mean: np.ndarray, form: LowRank, count: int, rng: np.random.Generator) -> Array:
    """Many draws: the kernel makes the noise, and the factors are added a block at a time."""
    from covary.kernels import sampling

    size, unit = len(mean), np.ones(8, mean.dtype)
    noise = sampling.draw(0 * unit, unit, -(-count * size // len(unit)), rng)
    draws = noise.ravel()[: count * size].reshape(count, size)
    factors, step = rng.standard_normal((count, form.width()), mean.dtype), max(2**20 // size, 1)
    for block, own in zip(*(arrays.row_blocks(a, step) for a in (draws, factors)), strict=True):
        block *= form.noise
        block += mean
        block += own @ form.loadings.T
    return draws
