"""The representation of a Gaussian, and the operations on it that learn nothing."""

from typing import Any

import numpy as np

from covary.algebra import arrays, summation, tolerances
from covary.algebra.backend import Array, cached, detach, namespace, possibly
from covary.algebra.covariance import ArrayMap, Covariance, Dense, Whitener, from_factor
from covary.algebra.triangle import Triangle


class Belief:
    """``x = mean + factor @ z + flat @ u``, with ``z`` standard normal and ``u`` unknown.

    The leading axes of the arrays broadcast, so a batch may share one covariance. An array in
    place of the ``Covariance`` is a dense factor. A belief is immutable.
    """

    def __init__(
        self,
        mean: Array,
        covariance: Covariance | Array,
        flat: Array | None = None,
        eps: float = arrays.DOUBLE,
        mean_error: Array | None = None,
    ) -> None:
        self.mean = mean  # (..., d)
        self.covariance = covariance if isinstance(covariance, Covariance) else Dense(covariance)
        self.flat = flat  # (..., d, q)
        self.eps = eps  # the precision of the coarsest input
        self.mean_error = mean_error  # (..., d): round-off that exact facts have left in the mean

    def replace(self, **changes: Any) -> "Belief":
        """The belief with some of its constructor's arguments changed."""
        kept = {"flat": self.flat, "eps": self.eps, "mean_error": self.mean_error}
        return Belief(**{"mean": self.mean, "covariance": self.covariance, **kept, **changes})

    def map(self, function: ArrayMap) -> "Belief":
        """The belief with ``function`` applied to each of its arrays."""
        return Belief(
            function(self.mean, 1),
            self.covariance.map(function),
            None if self.flat is None else function(self.flat, 2),
            self.eps,
            None if self.mean_error is None else function(self.mean_error, 1),
        )

    @property
    def size(self) -> int:
        return self.mean.shape[-1]  # type: ignore[no-any-return]

    @property
    def factor(self) -> Array:
        """The factor as a matrix ``(..., d, k)``, whatever the form of the covariance."""
        return self.covariance.factor

    @cached
    def batch_shape(self) -> tuple[int, ...]:
        own, spread = tuple(self.mean.shape)[:-1], self.covariance.batch_shape
        if own == spread and self.flat is None:
            return own
        shapes = {own, spread}
        if self.flat is not None:
            shapes.add(tuple(self.flat.shape)[:-2])
        shapes.discard(())
        return (shapes.pop() if shapes else ()) if len(shapes) < 2 else np.broadcast_shapes(*shapes)

    @cached
    def triangle(self) -> Whitener:
        """The factorization of the covariance, leaving out the flat part."""
        return self.covariance.triangulate(self.eps)

    def sd(self) -> Array:
        """The standard deviations, leaving out the flat part."""
        return self.covariance.sd

    def round_off(self) -> Array:
        """The error that the mean may carry."""
        error = tolerances.rounding(self.eps) * abs(self.mean)
        return error if self.mean_error is None else error + self.mean_error

    def unknown(self) -> Array:
        """Which variables have a flat part."""
        xp = namespace(self.mean)
        if self.flat is None:
            return xp.zeros_like(self.mean, dtype=xp.bool)
        return xp.any(self.flat != 0, axis=-1)

    def broadcast(self) -> "Belief":
        """The same belief with the whole batch shape on every array."""
        return self.map(lambda array, core: arrays.over_batch(array, core, self.batch_shape))

    def promote(self, array: Array) -> "Belief":
        """The belief in the wider of its type and the array's, with the coarser one's ``eps``."""
        if array.dtype == self.mean.dtype:
            return self
        if (eps := arrays.epsilon(array)) > arrays.epsilon(self.mean):
            return self.replace(eps=max(eps, self.eps))
        return self.map(lambda own, _: arrays.cast(own, array))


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
    return Belief(mean, factor, flat_or_none(flat), eps=eps)


def flat_or_none(flat: Array) -> Array | None:
    """The flat directions, or None once it is known that there are none."""
    return flat if possibly(flat != 0) else None


def marginal(belief: Belief, index: Any) -> Belief:
    """The belief about the variables at these positions."""
    if type(index) is range and index == range(belief.size):
        return belief
    index = index if type(index) is range else np.array(index, np.intp)  # once, for all the arrays
    flat, error = belief.flat, belief.mean_error
    return Belief(
        arrays.take(belief.mean, index, -1),
        belief.covariance.take(index),
        None if flat is None else flat_or_none(arrays.take(flat, index, -2)),
        belief.eps,
        None if error is None else arrays.take(error, index, -1),
    )


def shift(belief: Belief, by: Array) -> Belief:
    """The belief about ``x + by``. The sum may cancel, but the round-off in the mean does not."""
    error = detach(belief.round_off())
    return Belief(belief.mean + by, belief.covariance, belief.flat, belief.eps, error)


def scale(belief: Belief, by: Array) -> Belief:
    """Each variable times its entry of ``by``, of shape ``(..., d)``."""
    flat, error = belief.flat, belief.mean_error
    return Belief(
        belief.mean * by,
        belief.covariance.scale(by),
        None if flat is None else flat_or_none(flat * by[..., None]),
        belief.eps,
        None if error is None else error * abs(by),
    )


def only(belief: Belief, seen: Array) -> Belief:
    """The belief with each variable that was not seen replaced by the constant zero."""
    scaled = scale(belief, arrays.cast(seen, belief.mean))
    return scaled.replace(mean=arrays.keep(seen, belief.mean))


def transform(belief: Belief, matrix: Array) -> Belief:
    """The belief about ``matrix @ x``. A combination that is known exactly stays so."""
    xp, size, sd = namespace(matrix), abs(detach(matrix)), detach(belief.sd())
    # With a column for every variable, a small sd is more likely a sharp reading than an exact one.
    full = belief.covariance.has_all_columns()
    cut = (tolerances.rounding if full else tolerances.cancellation)(belief.eps)
    factor = zero_cancelled(
        belief.covariance.transformed_factor(matrix), cut * arrays.apply(size, sd)
    )
    flat = move_flat(belief, matrix, size)
    error = tolerances.rounding(belief.eps) * arrays.apply(size, abs(detach(belief.mean)))
    if belief.mean_error is not None:
        # Capped, and added in quadrature, so that a long chain of maps does not inflate it.
        inherited = xp.where(sd > 0, xp.minimum(belief.mean_error, sd), belief.mean_error)
        error = xp.maximum(error, xp.sqrt(arrays.apply(size * size, inherited * inherited)))
    return Belief(arrays.apply(matrix, belief.mean), from_factor(factor), flat, belief.eps, error)


def move_flat(belief: Belief, matrix: Array, size: Array) -> Array | None:
    """``matrix @ belief.flat``, less round-off. ``size`` bounds the entries of ``matrix``."""
    if belief.flat is None:
        return None
    moved, terms = arrays.matmul(matrix, belief.flat), arrays.matmul(size, abs(belief.flat))
    return flat_or_none(
        arrays.zero_keep_gradient(abs(moved) <= tolerances.cancellation(belief.eps) * terms, moved)
    )


def zero_cancelled(factor: Array, noise: Array) -> Array:
    """Zero each row that is no longer than its round-off, which is not information."""
    cancelled = arrays.squares(factor) <= noise * noise
    if not possibly(cancelled):
        return factor
    return arrays.zero_keep_gradient(cancelled[..., None], factor)


def add(first: Belief, second: Belief) -> Belief:
    """The belief about the sum of two independent vectors."""
    flats = [part.flat for part in (first, second) if part.flat is not None]
    eps = max(first.eps, second.eps)
    error = tolerances.rounding(eps) * detach(abs(first.mean) + abs(second.mean))
    for part in (first, second):
        error = error if part.mean_error is None else error + part.mean_error
    summed = summation.add(first.covariance, second.covariance, first.size, eps)
    flat = arrays.join(flats, -1) if flats else None
    return Belief(first.mean + second.mean, summed, flat, eps, error)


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

    errors = [b.mean * 0 if b.mean_error is None else b.mean_error for b in (first, second)]
    return Belief(
        arrays.join([first.mean, second.mean], -1, core=1),
        rows(first.factor, second.factor),
        None if first.flat is None and second.flat is None else rows(first.flat, second.flat),
        max(first.eps, second.eps),
        arrays.join(errors, -1, core=1),
    )
