"""One belief at many points, which may have holes: scoring them and filling them in."""

import math
from typing import TYPE_CHECKING

import numpy as np

from covary import kernels
from covary.algebra import arrays, backend, condition, density, holes
from covary.algebra.backend import Array, cached, namespace
from covary.algebra.belief import Belief
from covary.algebra.covariance import LARGE, Dense, Diagonal, LowRank
from covary.algebra.step import Contradiction
from covary.algebra.triangle import Triangle
from covary.algebra.woodbury import Woodbury
from covary.data import frames
from covary.data.frames import Columns, Sheet
from covary.distributions import holes as many
from covary.distributions.gaussian.evidence import explain, refuse_infinite
from covary.errors import CovaryError
from covary.names import Names

if TYPE_CHECKING:
    from covary.kernels.scoring import Scorer


_LONG_ROW = 100_000  # variables


def is_large(belief: Belief, shape: tuple[int, ...]) -> bool:
    """Whether rows of this shape are work for a kernel."""
    on_host = type(belief.mean) is np.ndarray
    return math.prod(shape) >= kernels.LARGE and on_host and not belief.batch_shape


class Evaluator:
    """Chooses between the algebra and the kernels, and keeps what they can use again.

    A method's ``belief`` is this one, made ready for the points' type by ``Belief.promote``.
    """

    def __init__(self, belief: Belief, names: Names) -> None:
        self.belief, self.names = belief, names
        self._solvers: dict[tuple[float, bool], many.Solver] = {}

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
        if not is_large(self.belief, x.shape):
            return arrays.plain(self._score(belief, x, log_density))
        rows, size = x.reshape(-1, belief.size), belief.size
        if size < _LONG_ROW:
            scores = self.score_columns(belief, Columns(rows, range(size)), log_density)
        else:  # one row is a block
            scores = backend.map_rows(lambda row: self._score(belief, row, log_density), rows, 1)
        return arrays.plain(scores.reshape(x.shape[:-1]))

    def score_columns(self, belief: Belief, columns: Columns, log_density: bool) -> np.ndarray:
        """``score`` by the kernel, which leaves the rows with holes for a second pass."""
        if frames.is_frame(columns.table):
            for kind in set(map(columns.dtype, range(belief.size))):
                belief = belief.promote(np.empty(0, kind))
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
            distance, peak = density.of_seen(belief, xp.where(infinite := xp.isinf(x), np.nan, x))
            return finish(xp.where(xp.any(infinite, axis=-1), np.inf, distance), peak)

        if self.has_solver:
            rows = x.reshape(-1, belief.size).astype(np.float64, copy=False)
            solver = self.solver(belief, whole or rows.size)
            found = finish(*(solver.score if log_density else solver.distance)(rows))
            return arrays.cast(found, belief.mean).reshape(x.shape[:-1])
        if x.ndim == 2 and x.shape[0] and self._numbers_per_row and not belief.batch_shape:
            return backend.map_rows(by_marginals, x, 2**20 // self._numbers_per_row)
        return by_marginals(x)

    def _fill(self, belief: Belief, x: Array) -> tuple[Array, Array]:
        """``fill`` by the algebra, which can also say what is wrong with ``x``."""
        refuse_infinite(x, self.names)
        try:
            return condition.fill(belief, arrays.cast(x, belief.mean))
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

    @property
    def _numbers_per_row(self) -> int:
        """The memory that a row with holes takes in the algebra, beyond O(d)."""
        form, size = self.belief.covariance, self.belief.size
        return size * size if isinstance(form, Dense) else 4 * size * form.width()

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
