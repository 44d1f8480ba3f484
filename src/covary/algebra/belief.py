"""The representation of a Gaussian, and the operations on it that learn nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.backend import Array, detach, known_all, namespace, possibly
from covary.algebra.rotate import compress
from covary.algebra.triangle import Triangle


class Belief(NamedTuple):
    """``x = mean + factor @ z + flat @ u``, with ``z`` standard normal and ``u`` unknown.

    The leading axes of the arrays broadcast, so a batch may share one factor.
    """

    mean: Array  # (..., d)
    factor: Array  # (..., d, k), or if diagonal the standard deviations, (..., d)
    flat: Array | None = None  # (..., d, q)
    diagonal: bool = False
    eps: float = arrays.DOUBLE  # the precision of the coarsest input
    margin: Array | None = None  # (..., d): round-off that exact facts have left in the mean

    @property
    def size(self) -> int:
        return int(self.mean.shape[-1])

    @property
    def batch_shape(self) -> tuple[int, ...]:
        shapes = {
            tuple(self.mean.shape)[:-1],
            tuple(self.factor.shape)[: -1 if self.diagonal else -2],
        }
        if self.flat is not None:
            shapes.add(tuple(self.flat.shape)[:-2])
        shapes.discard(())
        return (shapes.pop() if shapes else ()) if len(shapes) < 2 else np.broadcast_shapes(*shapes)

    def sd(self) -> Array:
        """The standard deviations, leaving out the flat part."""
        return self.factor if self.diagonal else arrays.norms(self.factor)

    def round_off(self) -> Array:
        """The error that the mean may carry."""
        error = tolerances.rounding(self.eps) * abs(self.mean)
        return error if self.margin is None else error + self.margin

    def unknown(self) -> Array:
        """Which variables have a flat part."""
        xp = namespace(self.mean)
        if self.flat is None:
            return xp.zeros_like(self.mean, dtype=xp.bool)
        return xp.any(self.flat != 0, axis=-1)

    def dense(self) -> "Belief":
        """The same belief with a matrix for a factor."""
        if not self.diagonal:
            return self
        return self._replace(factor=arrays.diagonal_matrix(self.factor), diagonal=False)

    def split(self) -> "Belief":
        """A diagonal belief as a batch of ``d`` beliefs about one variable each."""
        margin = None if self.margin is None else self.margin[..., None]
        factor = self.factor[..., None, None]
        return Belief(self.mean[..., None], factor, None, False, self.eps, margin)

    def broadcast(self) -> "Belief":
        """The same belief with the whole batch shape on every array."""
        xp, shape = namespace(self.mean), (*self.batch_shape, self.size)

        def spread(array: Array | None, own_axes: int) -> Array:
            if array is None:
                return None
            return xp.broadcast_to(array, (*shape, *array.shape[array.ndim - own_axes :]))

        return self._replace(
            mean=spread(self.mean, 0),
            factor=spread(self.factor, 0 if self.diagonal else 1),
            flat=spread(self.flat, 1),
            margin=spread(self.margin, 0),
        )

    def meet(self, array: Array) -> "Belief":
        """The same belief, ready for arithmetic with an array that may be of another type."""
        if array.dtype == self.mean.dtype:
            return self
        if (eps := arrays.epsilon(array)) > arrays.epsilon(self.mean):
            return self._replace(eps=max(eps, self.eps))
        return Belief._make(arrays.cast(a, array) if hasattr(a, "dtype") else a for a in self)


def unknown(mean: Array) -> Belief:
    """The belief that knows nothing."""
    identity = arrays.eye(mean.shape[-1], mean)
    return Belief(mean, identity[:, :0], identity, eps=arrays.epsilon(mean))


def from_precision(mean: Array, precision: Triangle, eps: float) -> Belief:
    """The belief whose precision has this triangle. Where that is singular, the belief is flat."""
    columns = precision.inverse().mT
    factor = precision.only_live(columns, columns=True)
    if precision.live is None:
        return Belief(mean, factor, eps=eps)
    # Round-off must not make a known variable look flat, so compare entries free of their units.
    scale = arrays.nonzero(arrays.norms(precision.factor()))
    relative = abs(columns) * scale[..., None] / precision.sort(scale)[..., None, :]
    flat = arrays.zero_keep_gradient(relative <= tolerances.validity(eps), columns - factor)
    return Belief(mean, factor, prune(flat), eps=eps)


def prune(flat: Array) -> Array | None:
    """The flat directions, or None once it is known that there are none."""
    return flat if possibly(flat != 0) else None


def marginal(belief: Belief, index: Sequence[int]) -> Belief:
    """The belief about some of the variables."""
    mean, factor, flat, diagonal, eps, margin = belief
    return Belief(
        arrays.take(mean, index, -1),
        arrays.take(factor, index, -1 if diagonal else -2),
        None if flat is None else prune(arrays.take(flat, index, -2)),
        diagonal,
        eps,
        None if margin is None else arrays.take(margin, index, -1),
    )


def shift(belief: Belief, by: Array) -> Belief:
    """The belief about ``x + by``. The sum may cancel, but the round-off in the mean does not."""
    return belief._replace(mean=belief.mean + by, margin=detach(belief.round_off()))


def scale(belief: Belief, by: Array) -> Belief:
    """Each variable times its entry of ``by``, of shape ``(..., d)``."""
    mean, factor, flat, diagonal, eps, margin = belief
    return Belief(
        mean * by,
        factor * (abs(by) if diagonal else by[..., None]),
        None if flat is None else prune(flat * by[..., None]),
        diagonal,
        eps,
        None if margin is None else margin * abs(by),
    )


def transform(belief: Belief, matrix: Array) -> Belief:
    """The belief about ``matrix @ x``. A combination that is known exactly stays so."""
    xp, size, sd = namespace(matrix), abs(detach(matrix)), detach(belief.sd())
    factor = matrix * belief.factor[..., None, :] if belief.diagonal else matrix @ belief.factor
    # With a column for every variable, a small sd is more likely a sharp reading than an exact one.
    filled = belief.diagonal or (
        belief.factor.shape[-1] >= belief.size and known_all(xp.any(belief.factor != 0, axis=-2))
    )
    cut = (tolerances.rounding if filled else tolerances.cancellation)(belief.eps)
    factor = flush(factor, cut * arrays.apply(size, sd))
    flat = move_flat(belief, matrix, size)
    margin = tolerances.rounding(belief.eps) * arrays.apply(size, abs(detach(belief.mean)))
    if belief.margin is not None:
        # Capped, and added in quadrature, so that a long chain of maps does not inflate it.
        inherited = xp.where(sd > 0, xp.minimum(belief.margin, sd), belief.margin)
        margin = xp.maximum(margin, xp.sqrt(arrays.apply(size * size, inherited * inherited)))
    return Belief(arrays.apply(matrix, belief.mean), factor, flat, False, belief.eps, margin)


def move_flat(belief: Belief, matrix: Array, size: Array) -> Array | None:
    """``matrix @ belief.flat``, less round-off. ``size`` bounds the entries of ``matrix``."""
    if belief.flat is None:
        return None
    moved, terms = matrix @ belief.flat, size @ abs(belief.flat)
    return prune(
        arrays.zero_keep_gradient(abs(moved) <= tolerances.cancellation(belief.eps) * terms, moved)
    )


def flush(factor: Array, noise: Array) -> Array:
    """Zero each row that is no longer than its round-off, lest that come back as information."""
    cancelled = arrays.squares(factor) <= noise * noise
    if not possibly(cancelled):
        return factor
    return arrays.zero_keep_gradient(cancelled[..., None], factor)


def add(first: Belief, second: Belief) -> Belief:
    """The belief about the sum of two independent vectors."""
    diagonal = first.diagonal and second.diagonal
    if diagonal:
        factor = arrays.root(first.factor**2 + second.factor**2)
    else:
        factor = compress(arrays.join([first.dense().factor, second.dense().factor], -1))
    flats = [part.flat for part in (first, second) if part.flat is not None]
    eps = max(first.eps, second.eps)
    margin = tolerances.rounding(eps) * (abs(detach(first.mean)) + abs(detach(second.mean)))
    margin = sum((part.margin for part in (first, second) if part.margin is not None), margin)
    flat = arrays.join(flats, -1) if flats else None
    return Belief(first.mean + second.mean, factor, flat, diagonal, eps, margin)


def stack(first: Belief, second: Belief) -> Belief:
    """The belief about two vectors that are written in the same ``z`` and ``u``.

    Either may have further columns, on which the other does not depend.
    """

    def rows(top: Array | None, bottom: Array | None) -> Array:
        width = max(part.shape[-1] for part in (top, bottom) if part is not None)
        parts = [
            arrays.zeros((belief.size, width), first.mean) if part is None else part
            for belief, part in ((first, top), (second, bottom))
        ]
        return arrays.join([arrays.widen(part, width) for part in parts], -2)

    margins = [b.mean * 0 if b.margin is None else b.margin for b in (first, second)]
    return Belief(
        arrays.join([first.mean, second.mean], -1, core=1),
        rows(first.dense().factor, second.dense().factor),
        None if first.flat is None and second.flat is None else rows(first.flat, second.flat),
        False,
        max(first.eps, second.eps),
        arrays.join(margins, -1, core=1),
    )
