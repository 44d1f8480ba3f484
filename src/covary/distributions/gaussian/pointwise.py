"""A Gaussian's verbs for points: scoring them, and filling them in."""

from typing import TYPE_CHECKING, Any

import numpy as np

from covary import kernels
from covary.algebra import arrays, backend, density, holes
from covary.algebra.backend import Array, namespace
from covary.algebra.belief import Belief
from covary.algebra.condition import Contradiction
from covary.algebra.triangle import Scales
from covary.data import frames, labelled
from covary.distributions import holes as many
from covary.distributions.gaussian.evidence import explain, refuse_infinite
from covary.distributions.gaussian.state import State, remembered
from covary.errors import CovaryError
from covary.names import is_unnamed

if TYPE_CHECKING:
    from covary.kernels.scoring import Scorer


class Pointwise(State):
    __slots__ = ()

    def logpdf(self, x: Any) -> Array:
        """The log density at each point of ``x``, of shape ``(..., d)``.

        A singular density is taken on its support, and is ``-inf`` off it. A NaN is not observed:
        the density is that of the point's other cells.

        >>> from covary import Gaussian
        >>> g = Gaussian([0, 0], cov=[[1, 2], [2, 4]])
        >>> print(g.logpdf([[1, 2], [3, 1], [1, np.nan]]).round(3))
        [-2.224   -inf -1.419]
        """
        return self._score(x, log_density=True)

    def pdf(self, x: Any) -> Array:
        """The density at each point: ``exp(logpdf(x))``."""
        return namespace(self._belief.mean).exp(self.logpdf(x))

    def mahalanobis(self, x: Any) -> Array:
        """Distance of each point from the mean, in standard deviations.

        This is ``sqrt((x - mean)ᵀ cov⁻¹ (x - mean))``, for ``x`` of shape ``(..., d)``.
        It is infinite off the support.

        >>> from covary import Gaussian
        >>> print(Gaussian([1, 2], cov=[[2, 1.2], [1.2, 1]]).mahalanobis([3, 2]).round(3))
        2.673
        """
        return self._score(x, log_density=False)

    def impute(self, x: Any) -> tuple[Any, Any]:
        """``(filled, sd)``: each row's NaNs given the rest of that row. Seen cells have sd zero.

        >>> from covary import Gaussian
        >>> Gaussian([70, 170], sd=[12, 10], corr=0.6).impute([np.nan, 190])
        (array([ 84.4, 190. ]), array([9.6, 0. ]))
        """
        if self._has_plan() and not backend.library(x) and frames.is_frame(x):
            columns = frames.Columns(x, frames.match(x, self._names))
            filled, sd = (sheet.table() for sheet in self._fill(columns, self._belief))
            return filled, sd
        rows = self._points(x)
        belief = self._belief.meet(rows)
        if self._has_plan():
            columns = frames.Columns(rows.reshape(-1, belief.size), range(belief.size))
            results = [sheet.table().reshape(rows.shape) for sheet in self._fill(columns, belief)]
        else:
            results = list(self._fill_array(belief, rows))
        filled, sd = (self._like(x, result) for result in results)
        return filled, sd

    def _score(self, x: Any, *, log_density: bool) -> Array:
        if (
            not backend.library(x)
            and frames.is_frame(x)
            and hasattr(x, "__len__")
            and self._is_large((len(x), len(self._names)))
        ):
            columns = frames.Columns(x, frames.match(x, self._names))
            belief = self._proper("density")
            for kind in set(map(columns.dtype, range(belief.size))):
                belief = belief.meet(np.empty(0, kind))
            return self._score_many(belief, columns, log_density)
        points = self._points(x)
        belief = self._proper("density").meet(points)
        if not self._is_large(points.shape):
            return arrays.plain(self._score_array(belief, points, log_density))
        columns = frames.Columns(points.reshape(-1, belief.size), range(belief.size))
        return self._score_many(belief, columns, log_density).reshape(points.shape[:-1])

    def _score_array(self, belief: Belief, x: Array, log_density: bool, whole: int = 0) -> Array:
        """Scores of some points, which may be part of a job of ``whole`` numbers."""
        xp = namespace(x)

        def finish(distance: Array, peak: Array) -> Array:
            return peak - distance / 2 if log_density else arrays.root(distance)

        def complete() -> Array:
            distance = density.squared_distance(belief, self._triangle(), x)
            return finish(distance, self._log_normalizer() if log_density else None)

        if backend.known_finite(x):
            return complete()

        def with_holes() -> Array:
            if self._has_plan():
                rows = x.reshape(-1, belief.size).astype(np.float64, copy=False)
                solver = self._solver(belief, whole or rows.size)
                found = finish(*(solver.score if log_density else solver.distance)(rows))
                return arrays.cast(found, belief.mean).reshape(x.shape[:-1])
            if x.ndim == 2 and x.shape[0] and not (belief.diagonal or self.batch_shape):
                return backend.map_rows(by_marginals, x)
            return by_marginals(x)

        def by_marginals(x: Array) -> Array:
            distance, peak = holes.score(belief, xp.where(infinite := xp.isinf(x), np.nan, x))
            return finish(xp.where(xp.any(infinite, axis=-1), np.inf, distance), peak)

        return backend.choose(xp.isfinite(x), complete, with_holes)

    def _score_many(self, belief: Belief, columns: frames.Columns, log_density: bool) -> np.ndarray:
        scores, scorer = np.empty(columns.count), self._scorer()
        peak = self._log_normalizer() if log_density else None

        def work(start: int, block: np.ndarray) -> None:
            own = scores[start : start + len(block)]
            if scorer.score(block, own, peak, belief.eps):
                holed = np.isnan(own)
                # Picking out most of a block takes longer than scoring all of it.
                again = slice(None) if holed.mean() > 0.75 else np.flatnonzero(holed)
                own[again] = self._score_array(belief, block[again], log_density, columns.size)

        columns.map(work)
        return scores.astype(belief.mean.dtype, copy=False)

    def _fill(self, columns: frames.Columns, belief: Belief) -> tuple[frames.Sheet, frames.Sheet]:
        def examine(start: int, block: np.ndarray, suspects: np.ndarray) -> None:
            for row in suspects.tolist():
                self._fill_array(belief, block[row], start + row if columns.count > 1 else None)

        return many.fill(self._solver(belief, columns.size), columns, examine)

    def _fill_array(self, belief: Belief, x: Array, row: int | None = None) -> tuple[Array, Array]:
        """The general way, which can also say what is wrong with ``x``, or with that one row."""
        try:
            refuse_infinite(x, self._names)
            try:
                return holes.fill(belief, arrays.cast(x, belief.mean))
            except Contradiction as clash:
                raise explain(clash, self._names, x) from None
        except CovaryError as refusal:
            raise refusal if row is None else CovaryError(f"In row {row}: {refusal}") from None

    def _has_plan(self) -> bool:
        """Whether rows with holes can share a plan. A long diagonal is better off without one."""
        belief = self._belief
        if type(belief.mean) is not np.ndarray or belief.flat is not None or self.batch_shape:
            return False
        return belief.size > 0 and not (belief.diagonal and belief.size > 256)

    def _solver(self, belief: Belief, numbers: int) -> many.Solver:
        key = f"solver {belief.eps} {numbers >= kernels.LARGE}"
        if key not in self._known:
            triangle = self._triangle()
            known = None if isinstance(triangle, Scales) else triangle
            self._known[key] = many.Solver(belief, numbers, known)
        return self._known[key]  # type: ignore[no-any-return]

    @remembered
    def _scorer(self) -> "Scorer":
        from covary.kernels.scoring import Scorer

        return Scorer.of(self._belief, self._triangle())

    @remembered
    def _log_normalizer(self) -> Array:
        return density.log_normalizer(self._triangle())

    def _like(self, x: Any, rows: Array) -> Any:
        """Rows of results, in the kind of container that ``x`` came in."""
        if not backend.library(x) and frames.is_frame(x):
            return frames.with_columns(
                x, dict(zip(frames.match(x, self._names), rows.T, strict=True))
            )
        if labelled.is_series(x):
            if self._scalar or is_unnamed(tuple(x.index)) or is_unnamed(self._names):
                return type(x)(self._unpack(rows), index=x.index, name=x.name)
            whole = type(x)(rows, index=self.names, name=x.name)
            return whole[[*x.index, *(name for name in self.names if name not in x.index)]]
        if isinstance(x, dict):
            return {name: rows[..., i][()] for i, name in enumerate(self._names)}
        return self._unpack(rows)
