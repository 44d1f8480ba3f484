"""Keeping low rank when combinations of variables are read, or become variables themselves.

The noise that the combinations involve is *exposed*: it moves among the factors. They then depend
on the factors alone, and the rest of the noise is left as it is.
"""

from collections.abc import Sequence

import numpy as np

from covary.algebra import arrays
from covary.algebra.backend import Array, is_hidden, namespace
from covary.algebra.belief import Belief
from covary.algebra.covariance import HUGE, LARGE, Dense, LowRank, is_low_rank, is_on_host
from covary.algebra.projected import Projected

_MOST_NUMBERS = 2**25  # in the columns that the noise of single variables adds to the loadings


def expose(belief: Belief, through: Array | Sequence[int]) -> LowRank | Projected | None:
    """The covariance with that noise exposed, or None if it is better held dense.

    ``through`` is a matrix, or the positions of variables.
    """
    form, size, listed = belief.covariance, belief.size, isinstance(through, Sequence)
    if size <= LARGE or belief.flat is not None:
        return None
    count = len(through) if listed else np.shape(through)[-2]
    if not isinstance(form, Dense):
        if found := _by_variable(LowRank(*form.parts()), through, size, count):
            return found
    elif not isinstance(form, Projected):
        return None
    if size <= HUGE or 4 * count > size or not is_on_host(form):
        return None
    matrix = arrays.selection(through, size, belief.mean) if listed else through
    return None if np.ndim(matrix) > 2 else Projected.of(form).expose(matrix)


def _by_variable(
    form: LowRank, through: Array | Sequence[int], size: int, count: int
) -> LowRank | None:
    """If few variables are involved, the noise of each becomes one more factor."""
    if isinstance(through, Sequence):
        involved = arrays.scatter(arrays.take(form.noise, through, -1), through, size, 0.0) != 0
    else:
        involved = namespace(through).any(through != 0, axis=-2) & (form.noise != 0)
    if is_hidden(involved):
        return None
    added = max(len(arrays.true_columns(involved)), count)
    if not is_low_rank(size, form.width() + added) or size * (added - count) > _MOST_NUMBERS:
        return None
    return LowRank(*form.with_noise_as_factors(involved))
