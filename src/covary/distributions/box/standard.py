"""A box in standard deviations, and its groups of variables that are independent of each other."""

import math
from collections.abc import Iterator

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.belief import Belief
from covary.algebra.covariance import Diagonal
from covary.distributions.box.interval import Interval

FAR = 1e100  # sds: a bound further out would overflow when squared, and is as good as infinite


def is_bounded(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Which variables have a finite bound somewhere in the batch."""
    mask = (lower > -np.inf) | (upper < np.inf)
    return np.asarray(mask.any(axis=tuple(range(mask.ndim - 1))))


def standardize(
    belief: Belief, lower: np.ndarray, upper: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray | None, Interval]:
    """Unit rows ``(n or 1, d, k)``, or None if independent, and the bounds in sds, ``(n, d)``."""
    sd, size = belief.sd(), belief.size
    ends = np.empty((3, *shape, size))
    ends[0], ends[1], ends[2] = lower - belief.mean, upper - belief.mean, upper - lower
    # A constant is within its bounds or it is not, and round-off in its value must not decide.
    slack = np.where(sd == 0, belief.round_off() + np.finfo(float).tiny, 0)
    ends[0] -= slack
    ends[1] += slack
    ends /= sd
    ends = np.where(abs(ends) > FAR, ends * np.inf, ends).reshape(3, -1, size)
    ends[2] = np.where(np.isinf(ends[:2]).any(axis=0), np.fmax(ends[1] - ends[0], 0), ends[2])
    if isinstance(belief.covariance, Diagonal):
        return None, Interval(*ends)
    rows = belief.factor / arrays.nonzero(sd)[..., None]
    if rows.ndim > 2:
        rows = np.broadcast_to(rows, (*shape, *rows.shape[-2:]))
    return rows.reshape(math.prod(rows.shape[:-2]), *rows.shape[-2:]), Interval(*ends)


def linked(rows: np.ndarray, bounded: np.ndarray) -> Iterator[np.ndarray]:
    """The groups of two or more bounded variables that correlations connect."""
    links = (abs(rows @ rows.mT) > tolerances.rounding(arrays.DOUBLE)).any(axis=0) & bounded
    waiting = bounded & (links.sum(axis=1) > 1)
    while waiting.any():
        group = links[waiting.argmax()]
        while (wider := links[group].any(axis=0)).sum() > group.sum():
            group = wider
        waiting &= ~group
        yield np.flatnonzero(group)
