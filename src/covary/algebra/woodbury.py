"""Whitening low rank plus diagonal in O(d k²), with the verbs of ``Triangle``.

The model is ``x = loadings @ f + noise * e``, with ``k`` standard normal factors ``f``.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from covary.algebra import arrays, backend, linalg, tolerances
from covary.algebra.backend import Array, cached, detach, known_all, known_any, namespace
from covary.algebra.factorize import is_comfortable
from covary.algebra.rotate import log_volume, narrow, separate
from covary.algebra.triangle import Scales, Triangle


def whitener(loadings: Array, noise: Array, eps: float) -> "Woodbury":
    """The cheapest form that is known to be accurate: no pivots, the sharp variables, or any."""
    scales, size = Scales.of(noise), noise.shape[-1]
    if scales.live is None or known_all(scales.live | (arrays.squares(loadings) == 0)):
        plain = Woodbury(loadings, scales)
        if plain.is_accurate(eps):
            return plain
    sharp = noise**2 < tolerances.comfortable_pivot(eps) * arrays.squares(loadings)
    if known_any(sharp) and len(candidates := arrays.true_columns(sharp)) < size / 2:
        pivoted = PivotedWoodbury(loadings, noise, eps, candidates)
        if pivoted.is_accurate(eps):
            return pivoted
    return PivotedWoodbury(loadings, noise, eps, range(size))


class Woodbury:
    """With ``A = loadings / noise``, the factors have precision ``I + Aᵀ A = C Cᵀ`` given ``x``.

    ``I + A (C + I)⁻¹ Aᵀ`` is then a square root of ``I + A Aᵀ`` (Andrews, 1968), which colours
    and whitens. A variable that is not live in ``scales`` takes no part: it is a hole or a
    constant. ``scales`` may hold a batch that shares the loadings, such as rows with holes.
    """

    log_tilt: Array = 0.0  # how much larger the support is than its shadow on the live variables

    def __init__(self, loadings: Array, scales: Scales) -> None:
        self.loadings, self.scales, self.live = loadings, scales, scales.live
        self.weights = scales.only_live(1 / scales.divisor)
        identity = arrays.eye(loadings.shape[-1], loadings)
        self.lower = linalg.cholesky(sum(_grams(loadings, self.weights), identity))
        self._inverse = Triangle(self.lower).inverse()
        self._shifted_inverse = Triangle(self.lower + identity).inverse()
        self.log_core = Triangle(self.lower).log_determinant()  # all but the noise's own part

    def is_accurate(self, eps: float) -> bool:
        """Whether the factors' precision is known to be neither nearly singular nor huge."""
        precision, size = arrays.squares(self.lower), max(self.weights.shape[-1], 1)
        modest = known_all(precision * tolerances.comfortable_pivot(eps) < size)
        return modest and is_comfortable(self.lower, precision, eps)

    def factor_mean(self, offsets: Array) -> Array:
        """The mean of the factors, given these offsets of ``x`` from its mean."""
        return arrays.apply(self._inverse.mT, self._white_factors(offsets * self.weights))

    def factor_root(self) -> Array:
        """A square root of the covariance of the factors, given ``x``."""
        return self._inverse.mT

    def solve(self, offsets: Array) -> Array:
        scaled = self.scales.solve(offsets)
        return scaled - self._spread(self._shifted_inverse.mT, self._white_factors(scaled))

    def solve_columns(self, matrix: Array) -> Array:
        pull = arrays.matmul(self.loadings.mT, matrix * (self.weights**2)[..., None])
        factors = arrays.matmul(self._shifted_inverse.mT, arrays.matmul(self._inverse, pull))
        loadings = self.scales.only_live(self.loadings.mT, columns=True).mT
        return self.scales.solve_columns(arrays.matmul(loadings, -factors) + matrix)

    def quick_distance(self, offsets: Array) -> Array | None:
        """``squares(solve(offsets))`` in half the work, unless its subtraction loses digits."""
        if self.live is not None:
            return None
        whole = arrays.squares(scaled := offsets * self.weights)
        distance = whole - arrays.squares(self._white_factors(scaled))
        return distance if known_all(whole <= tolerances.GRAM_CONDITION * distance) else None

    def color(self, z: Array) -> Array:
        """The inverse of ``solve``."""
        projected = arrays.apply(self.loadings.mT, z * self.weights)
        return (z + self._spread(self._shifted_inverse, projected)) * self.scales.divisor

    def carry(self, errors: Array) -> Array:
        """A bound on the error in the dead entries of ``z``."""
        return self.scales.carry(errors)

    def factor_error(self, errors: Array) -> Array:
        """A bound on the error in ``factor_mean`` that exact variables with these errors cause."""
        return 0 * self.lower[..., 0]

    def relation(self, where: tuple[int, ...], dead: int) -> np.ndarray:
        """The weights on the variables that give a dead entry of ``z``, for one member."""
        return np.eye(1, self.weights.shape[-1], dead).ravel()

    def without_pivot_noise(self, loadings: Array, noise: Array) -> tuple[Array, Array]:
        """Another covariance, restated so that the pivots of this one have no noise."""
        return loadings, noise

    @cached
    def precisions(self) -> Array:
        """The diagonal of the precision, for live variables that are not pivots."""
        leverage = arrays.squares(arrays.matmul(self.loadings, self._inverse.mT)) * self.weights**2
        return self.weights**2 * (1 - leverage)

    def sort(self, array: Array) -> Array:
        return array

    def only_live(self, z: Array, *, columns: bool = False) -> Array:
        return Scales(self.scales.divisor, self.live).only_live(z, columns=columns)

    def rank(self) -> Array | int:
        return Scales(self.scales.divisor, self.live).rank()

    def log_determinant(self) -> Array:
        return self.scales.log_determinant() + self.log_core

    def _white_factors(self, scaled: Array) -> Array:
        """``C⁻¹ Aᵀ scaled``."""
        return arrays.apply(self._inverse, arrays.apply(self.loadings.mT, scaled * self.weights))

    def _spread(self, matrix: Array, vectors: Array) -> Array:
        """``A matrix vectors``."""
        return self.weights * arrays.apply(self.loadings, arrays.apply(matrix, vectors))


class PivotedWoodbury(Woodbury):
    """For variables with little or no noise, which would swamp the precision of the factors.

    The ``k`` candidates that say most about the factors are pivots, and are taken first, as a dense
    triangle. Given them, every other variable is either fixed or mostly noise, so the plain form
    suits the rest.
    """

    def __init__(
        self, loadings: Array, noise: Array, eps: float, candidates: Sequence[int]
    ) -> None:
        xp, cut = namespace(loadings), tolerances.cancellation(eps)
        noisy = noise > cut * arrays.norms(detach(loadings))
        noise = arrays.keep(noisy, noise)
        pick = _pivots(
            arrays.take(detach(loadings), candidates, -2),
            arrays.take(detach(noise), candidates, -1),
            cut,
        )
        self._pick = pick = arrays.scatter(pick, candidates, noise.shape[-1], 0.0)  # (..., k, d)
        is_pivot = xp.any(pick > 0, axis=-2)
        self._others = arrays.cast(~is_pivot, loadings)

        pivot_noise = arrays.apply(pick, noise)
        rows = arrays.join([arrays.matmul(pick, loadings), arrays.diagonal_matrix(pivot_noise)], -1)
        factors = arrays.widen(arrays.eye(loadings.shape[-1], loadings), rows.shape[-1])
        known, cross, left = separate(
            rows, factors, arrays.nonzero(arrays.norms(detach(rows))), cut
        )
        inverse = known.inverse()
        self._known, self._slopes, self._left = known, arrays.matmul(cross, inverse), narrow(left)
        # Applied to the pivots, this gives their own z, and minus what they predict of the others.
        predicted = self._others[..., None] * arrays.matmul(loadings, self._slopes)
        self._mix = arrays.matmul(pick.mT, known.unsort(inverse, -2)) - predicted

        rest = noisy & ~is_pivot
        super().__init__(
            arrays.matmul(loadings, self._left), Scales(xp.where(rest, noise, 1.0), rest)
        )
        live_pivots = known.unsort(known.only_live(xp.ones_like(pivot_noise)))
        self.live = rest | (arrays.apply(pick.mT, live_pivots) > 0)
        self.log_core = self.log_core + known.log_determinant()
        exact = (live_pivots > 0) & (pivot_noise == 0)
        self.log_tilt = _log_tilt(
            arrays.keep(~self.live[..., None] & exact[..., None, :], self._mix)
        )

    def factor_mean(self, offsets: Array) -> Array:
        first = arrays.apply(self._slopes, arrays.apply(self._pick, offsets))
        return first + arrays.apply(self._left, super().factor_mean(self._given_pivots(offsets)))

    def factor_root(self) -> Array:
        return arrays.matmul(self._left, super().factor_root())

    def solve(self, offsets: Array) -> Array:
        return super().solve(self._given_pivots(offsets))

    def solve_columns(self, matrix: Array) -> Array:
        through_pivots = arrays.matmul(self._mix, arrays.matmul(self._pick, matrix))
        return super().solve_columns(self._others[..., None] * matrix + through_pivots)

    def color(self, z: Array) -> Array:
        known, left = self._known, super().color(self.only_live(z))
        pivots = arrays.apply(known.factor(), known.sort(arrays.apply(self._pick, left)))
        others = self._others * (left - arrays.apply(self._mix, pivots))
        return others + arrays.apply(self._pick.mT, pivots)

    def carry(self, errors: Array) -> Array:
        through_pivots = arrays.apply(abs(self._mix), arrays.apply(self._pick, errors))
        return super().carry(self._others * errors + through_pivots)

    def factor_error(self, errors: Array) -> Array:
        return arrays.apply(abs(self._slopes), arrays.apply(self._pick, errors))

    def relation(self, where: tuple[int, ...], dead: int) -> np.ndarray:
        mix, pick = (arrays.member(part, where, 2) for part in (self._mix, self._pick))
        own = super().relation(where, dead) * arrays.member(self._others, where, 1)
        return np.asarray(own + mix[dead] @ pick)

    def without_pivot_noise(self, loadings: Array, noise: Array) -> tuple[Array, Array]:
        return arrays.join([loadings, self._pick.mT * noise[..., None]], -1), self._others * noise

    def _given_pivots(self, offsets: Array) -> Array:
        return self._others * offsets + arrays.apply(self._mix, arrays.apply(self._pick, offsets))


def _grams(loadings: Array, weights: Array) -> Iterator[Array]:
    """``Aᵀ A`` for blocks of the rows of ``A = weights * loadings``, which stay in the cache."""
    (size, width), xp = loadings.shape[-2:], namespace(loadings)
    step = max(2**15 // width, 1) if type(loadings) is np.ndarray else max(size, 1)
    blocks = (arrays.row_blocks(part, step) for part in (loadings, weights[..., None]))
    for rows, own in zip(*blocks, strict=True):
        if rows.ndim == 2 and own.ndim > 2 and own.shape[0] > width:  # one product serves the batch
            outer = xp.reshape(rows[:, :, None] * rows[:, None, :], (-1, width * width))
            yield xp.reshape(
                arrays.matmul(own[..., 0] ** 2, outer), (*own.shape[:-2], width, width)
            )
        else:
            yield arrays.gram((rows * own).mT)


def _pivots(loadings: Array, noise: Array, cut: float) -> Array:
    """A row of zeros and a single one for each pivot, found by Gram-Schmidt on the loadings.

    Exact variables come first, and then those with the most signal left for their noise.
    """
    xp, (size, width) = namespace(loadings), loadings.shape[-2:]
    variables, count = arrays.arange(size, loadings), min(size, width)
    unit = xp.where(noise > 0, noise, arrays.nonzero(arrays.norms(loadings)))

    def step(turn: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, turns = state
        signal, waiting = arrays.norms(rows), turns >= turn
        exact = waiting & (noise == 0) & (signal > cut)
        allowed = xp.where(xp.any(exact, axis=-1, keepdims=True), exact, waiting)
        chosen = variables == xp.argmax(xp.where(allowed, signal, -1.0), axis=-1, keepdims=True)
        row = arrays.apply(rows.mT, arrays.cast(chosen, rows))
        row = row / arrays.nonzero(arrays.norms(row))[..., None]
        rows = rows - arrays.apply(rows, row)[..., None] * row[..., None, :]
        return rows, xp.where(chosen, turn, turns)

    never = xp.broadcast_to(variables * 0 + count, unit.shape)
    turns = backend.repeat(count, step, (loadings / unit[..., None], never), unit)[1]
    return arrays.cast(arrays.arange(count, loadings)[:, None] == turns[..., None, :], loadings)


def _log_tilt(slopes: Array) -> Array:
    """``log det(I + Sᵀ S) / 2``, for the slopes ``S`` of the dead variables on the live ones."""
    rows = arrays.join([slopes.mT, arrays.eye(slopes.shape[-1], slopes)], -1)
    # With gradients, the rotation would be a square matrix over all the variables.
    return log_volume(narrow(rows) if backend.is_differentiable(rows) else rows)
