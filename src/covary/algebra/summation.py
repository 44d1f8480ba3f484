"""The covariance of a sum of independent vectors, in the form that keeps their structure."""

import math

import numpy as np

from covary.algebra import arrays
from covary.algebra.backend import Array
from covary.algebra.covariance import (
    LARGE,
    Covariance,
    Dense,
    Diagonal,
    Explicit,
    LowRank,
    is_low_rank,
    is_on_host,
    keeps_digits,
)
from covary.algebra.projected import Projected
from covary.algebra.rotate import compress


def add(first: Covariance, second: Covariance, size: int, eps: float) -> Covariance:
    """The covariance of the sum of two independent vectors."""
    if isinstance(first, Diagonal) and isinstance(second, Diagonal):
        return Diagonal(arrays.root(first.sd**2 + second.sd**2))
    if isinstance(first, Projected) and type(second) is Dense and is_low_rank(size, second.width()):
        return first.with_loadings(arrays.join([first.loadings, second.factor], -1))
    if is_low_rank(size, first.width() + second.width()):
        loadings, noises = zip(first.parts(), second.parts(), strict=True)
        present = [part for part in loadings if part.shape[-1]]
        joined = present[0] if len(present) == 1 else arrays.join(present, -1)
        return LowRank(joined, arrays.root(noises[0] ** 2 + noises[1] ** 2))
    if size > LARGE and is_on_host(first) and is_on_host(second):
        inflation = max(first.inflation, second.inflation)  # a sum is no worse than its terms
        if not keeps_digits(inflation, eps) and min(first.inflation, second.inflation) < math.inf:
            best = first if first.inflation < second.inflation else second
            inflation = best.inflation * float(((first.sd**2 + second.sd**2) / best.sd**2).max())
        if keeps_digits(inflation, eps):
            return Explicit(plus(first, second), inflation=inflation)
    return Dense(compress(arrays.join([first.factor, second.factor], -1)))


def plus(first: Covariance, second: Covariance) -> Array:
    """The sum of two NumPy covariances, as a new matrix."""
    if isinstance(first, Diagonal):
        first, second = second, first
    if not isinstance(second, Diagonal):
        return first.matrix + second.matrix
    total = first.matrix.copy()
    total[np.diag_indices_from(total)] += second.sd**2
    return total
