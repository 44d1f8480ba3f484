"""A Gaussian's verbs for points: scoring them, filling them in, and drawing them."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from covary import kernels
from covary.algebra import arrays, backend, density, holes
from covary.algebra.backend import Array, certainly, namespace, possibly
from covary.algebra.belief import Belief
from covary.algebra.condition import Contradiction
from covary.algebra.triangle import Scales
from covary.distributions import frames, labelled
from covary.distributions import holes as many
from covary.distributions.gaussian.evidence import explain, refuse_infinite
from covary.distributions.gaussian.state import State, remembered
from covary.errors import CovaryError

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
        try:
            if self._is_large(shape):
                generator = np.random.default_rng(rng)
            else:
                z = backend.standard_normal(shape, rng, belief.mean)
                return self._unpack(self._colorize(belief, z))
        except (TypeError, ValueError) as cause:
            raise CovaryError(
                f"rng must be a seed, or a generator or key of {backend.library(belief.mean)}: {cause}"
            ) from None
        from covary.kernels import sampling

        root = belief.factor if belief.diagonal else self._root()[0]
        draws = sampling.draw(belief.mean, root, math.prod(counts), generator)
        return self._unpack(draws.reshape(shape))

    def colorize(self, z: Any) -> Array:
        """``mean + L z``, which turns standard normal ``z`` into draws. ``L`` is the Cholesky factor.

        Near a singular covariance, where that factor jumps about, ``L`` is a steadier square root.

        >>> from covary import Gaussian
        >>> print(Gaussian([70, 170], sd=[12, 10], corr=0.6).colorize([1, 1]))
        [ 82. 184.]
        """
        return self._unpack(self._colorize(self._proper("colorize"), self._points(z, "z")))

    def whiten(self, x: Any) -> Array:
        """The shortest ``z`` with ``colorize(z) = x``. Its length is the Mahalanobis distance."""
        points = self._points(x)
        belief = self._proper("whiten").meet(points)
        if certainly(~namespace(points).isfinite(points)):
            raise CovaryError(
                "Only complete, finite points can be whitened. Fill holes with impute."
            )
        z, outside = density.standardize(belief, self._triangle(), points)
        if outside is not None:
            if certainly(outside):
                raise CovaryError(
                    f"x{list(arrays.first_true(outside)) or ''} is off the support of this singular "
                    "Gaussian, so no z gives it. mahalanobis(x) is infinite for such points."
                )
            z = arrays.poison(outside[..., None], z)
        rotation = None if belief.diagonal else self._root()[1]
        return self._unpack(z if rotation is None else arrays.apply(rotation.mT, z))

    def _score(self, x: Any, *, log_density: bool) -> Array:
        points = self._points(x)
        belief = self._proper("density").meet(points)
        if self._is_large(points.shape):
            peak = self._log_normalizer() if log_density else None
            rows = points.reshape(-1, belief.size)
            scores, odd = self._scorer().score(rows, peak, belief.eps)
            if odd:
                self._score_again(belief, rows, scores, log_density)
            return arrays.cast(scores, belief.mean).reshape(points.shape[:-1])
        scores = self._score_array(belief, points, log_density)
        return scores[()] if type(scores) is np.ndarray else scores

    def _score_array(self, belief: Belief, x: Array, log_density: bool) -> Array:
        xp = namespace(x)
        if not possibly(~xp.isfinite(x)):
            distance = density.squared_distance(belief, self._triangle(), x)
            peak = self._log_normalizer() if log_density else None
        elif self._has_plan():
            rows = x.reshape(-1, belief.size)
            found = self._solver(belief, rows.size).score(rows.astype(np.float64, copy=False))
            distance, peak = (arrays.cast(a, belief.mean).reshape(x.shape[:-1]) for a in found)
        else:
            distance, peak = holes.score(belief, xp.where(infinite := xp.isinf(x), np.nan, x))
            distance = xp.where(xp.any(infinite, axis=-1), np.inf, distance)
        return peak - distance / 2 if log_density else arrays.root(distance)

    def _score_again(self, belief: Belief, rows: Array, scores: Array, log_density: bool) -> None:
        """Replace the scores that are NaN, as those of rows with holes are."""
        solver = self._solver(belief, rows.size) if self._has_plan() else None

        def work(start: int, block: np.ndarray) -> None:
            own = scores[start : start + len(block)]
            again = np.isnan(own)
            # Picking out most of a block takes longer than scoring all of it.
            again = slice(None) if again.mean() > 0.75 else np.flatnonzero(again)
            if solver is None:
                own[again] = self._score_array(belief, block[again], log_density)
            elif log_density:
                distance, peak = solver.score(block[again])
                own[again] = peak - distance / 2
            else:
                own[again] = np.sqrt(solver.distance(block[again])[0])

        frames.Columns(rows, range(belief.size)).map(work)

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

    def _colorize(self, belief: Belief, z: Array) -> Array:
        return belief.mean + (
            belief.factor * z if belief.diagonal else arrays.apply(self._root()[0], z)
        )

    @remembered
    def _scorer(self) -> "Scorer":
        from covary.kernels.scoring import Scorer

        return Scorer.of(self._belief, self._triangle())

    @remembered
    def _log_normalizer(self) -> Array:
        return density.log_normalizer(self._triangle())

    @remembered
    def _root(self) -> tuple[Array, Array | None]:
        """The factor that ``colorize`` uses, and the rotation to it from the triangle's, if any."""
        triangle = self._triangle()
        assert not isinstance(triangle, Scales)
        if triangle.order is None:
            return triangle.lower, None
        rotation = density.steady_rotation(triangle, self._belief.eps)
        return triangle.factor() @ rotation, rotation

    def _is_large(self, shape: tuple[int, ...]) -> bool:
        """Whether rows of this shape are work for a kernel."""
        if math.prod(shape) < kernels.LARGE or type(self._belief.mean) is not np.ndarray:
            return False
        return not self.batch_shape

    def _unpack(self, rows: Array) -> Array:
        if not self._scalar:
            return rows
        return rows[..., 0][()] if type(rows) is np.ndarray else rows[..., 0]

    def _like(self, x: Any, rows: Array) -> Any:
        """Rows of results, in the kind of container that ``x`` came in."""
        if not backend.library(x) and frames.is_frame(x):
            return frames.with_columns(
                x, dict(zip(frames.match(x, self._names), rows.T, strict=True))
            )
        if labelled.is_series(x):
            if self._scalar or labelled.is_unnamed(x.index) or labelled.is_unnamed(self._names):
                return type(x)(self._unpack(rows), index=x.index, name=x.name)
            whole = type(x)(rows, index=self.names, name=x.name)
            return whole[[*x.index, *(name for name in self.names if name not in x.index)]]
        if isinstance(x, dict):
            return {name: rows[..., i][()] for i, name in enumerate(self._names)}
        return self._unpack(rows)
