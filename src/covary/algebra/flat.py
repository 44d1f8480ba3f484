"""Eliminating flat directions. A reading that depends on one fixes it, and tells nothing more."""

import numpy as np

from covary.algebra import arrays, backend, linalg
from covary.algebra.backend import Array, namespace
from covary.algebra.rotate import cholesky_of


def eliminate(flat: Array, count: int, sd: Array, cut: float) -> tuple[Array, Array, Array]:
    """Gaussian elimination on ``flat``, whose last ``count`` rows are readings with these ``sd``.

    Returns the flat directions that are left, the multiples of the readings to subtract from each
    row, and the log of the pivots' product. Unlike a rotation, elimination is indifferent to the
    scale of a flat direction, which has none. What cancels to ``cut`` of its terms is zero.
    """
    xp, (height, width) = namespace(flat), flat.shape[-2:]
    own = arrays.join([arrays.zeros((height - count, count), flat), arrays.eye(count, flat)], -2)
    if (
        linalg.is_single(flat)
        and count == width > 16
        and cholesky_of(flat[-count:].T, cut) is not None
    ):
        # The readings clearly settle every direction, so LAPACK can do the same elimination.
        gain = np.linalg.solve(flat[-count:].T, flat[:-count].T).T
        return flat * 0, np.vstack([gain, np.eye(count)]), np.linalg.slogdet(flat[-count:])[1]
    first = height - count
    row_index = arrays.arange(count, flat)
    column_index = arrays.arange(width + count, flat)
    # The sharpest reading is the best pivot; of exact ones, that most about this direction.
    unit = xp.where(sd > 0, sd, cut * arrays.nonzero(arrays.norms(flat[..., first:, :])))

    def step(turn: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        work, size, log_pivots = state
        column = arrays.apply(work, arrays.cast(column_index == turn, work))
        best = xp.argmax(abs(column[..., first:]) / unit, axis=-1, keepdims=True)
        chosen = arrays.cast(row_index == best, work)
        pivot = arrays.total(column[..., first:] * chosen)[..., None]
        multiple = arrays.keep(pivot != 0, column / arrays.nonzero(pivot))
        change = multiple[..., None] * arrays.apply(work[..., first:, :].mT, chosen)[..., None, :]
        work, size = work - change, xp.maximum(size, abs(backend.detach(change)))
        log_pivot = xp.log(abs(arrays.nonzero(pivot[..., 0])))
        return (
            arrays.zero_keep_gradient(abs(work) <= cut * size, work),
            size,
            log_pivots + log_pivot,
        )

    nothing = xp.zeros_like(unit[..., 0])
    work = arrays.join([flat, own], -1) + nothing[..., None, None]
    work, _, log_pivots = backend.repeat(width, step, (work, abs(work), nothing), flat)
    return work[..., :width], own - work[..., width:], log_pivots
