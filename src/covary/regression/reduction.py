"""Any number of rows, reduced to one small triangle that holds all that least squares needs."""

from typing import NamedTuple

import numpy as np

from covary.algebra import arrays
from covary.algebra.backend import Array, detach, namespace, possibly
from covary.algebra.rotate import narrow
from covary.kernels.blas import map_blocks


class Reduced(NamedTuple):
    """``lower @ lower.mT`` is the Gram matrix of the columns ``[1, x, y] - [0, origin]``."""

    lower: Array  # (..., p + 2, at most p + 2)
    origin: Array  # (..., p + 1): the first row, so that an offset costs no digits
    count: Array
    eps: float  # the precision that x came in

    @staticmethod
    def of(x: Array, y: Array, earlier: "Reduced | None" = None) -> "Reduced":
        """These rows, less those without a ``y``, together with any earlier ones."""
        xp, seen = namespace(x), y == y
        if earlier is None:
            first = xp.argmax(arrays.cast(seen, y), axis=-1, keepdims=True)
            row = arrays.permute(x, first, -2) if first.ndim == 1 else x[..., :1, :]
            origin = detach(
                arrays.join([row[..., 0, :], xp.take_along_axis(y, first, axis=-1)], -1, core=1)
            )
        else:
            origin = earlier.origin

        def block(start: int, stop: int) -> Array:
            ones = xp.ones_like(y[..., None, start:stop])
            rows = x[..., start:stop, :] - origin[..., None, :-1]
            columns = arrays.join(
                [ones, rows.mT, y[..., None, start:stop] - origin[..., -1:, None]], -2
            )
            wanted = seen[..., None, start:stop]
            return narrow(arrays.keep(wanted, columns) if possibly(~wanted) else columns)

        count, size = y.shape[-1], x.shape[-1] + 2
        if type(x) is np.ndarray:
            parts = map_blocks(block, count, max(2**16 // size, 32 * size))
        else:
            parts = [block(0, count)]
        parts += [] if earlier is None else [earlier.lower]
        total = arrays.total(arrays.cast(seen, y)) + (0 if earlier is None else earlier.count)
        return Reduced(
            narrow(arrays.join(parts, -1)),
            origin,
            total,
            max(arrays.epsilon(x), earlier.eps if earlier else 0),
        )

    def center(self) -> Array:
        """The mean of ``[x, y]``."""
        return self.origin + self._offset()

    def columns(self, centered: bool) -> Array:
        """A factor of the Gram matrix of ``[x, y]``, about their mean or about zero."""
        ones, rest = self.lower[..., :1, :], self.lower[..., 1:, :]
        return rest + (-self._offset() if centered else self.origin)[..., None] * ones

    def _offset(self) -> Array:
        return arrays.apply(self.lower[..., 1:, :], self.lower[..., 0, :]) / self.count[..., None]
