"""Every tolerance in covary. Each is relative, and follows from the input's precision ``eps``."""

from functools import cache

# A sum of squares stands in for its terms only if that magnifies round-off by less than this.
GRAM_CONDITION = 100
# Round-off may scatter the zero eigenvalues of a correlation matrix this far to both sides.
SCATTER = 1e-3
# EM stops this many standard deviations from the maximum.
CONVERGED = 1e-8
# Beyond this squared distance, the other cells of a row are lost in the round-off of the furthest.
DROWNING_DISTANCE = 1e20
# Other rows would miss a model's sum of distances by about the root of their number of cells.
SAME_TABLE = 1e-3


def rank_pivot(eps: float, size: int) -> float:
    """A pivot of a correlation matrix below this is zero."""
    # Single precision has so few digits that the worst-case growth would swallow real variance.
    return float(eps * (32 * size if eps < 1e-10 else 8 * size**0.5))


@cache
def comfortable_pivot(eps: float) -> float:
    """With every Cholesky pivot of a correlation matrix above this, pivoting is not needed."""
    return float(eps ** (1 / 3))


@cache
def subtractable(eps: float) -> float:
    """A variance this large a part of another keeps half its digits when found by subtraction."""
    return float(eps**0.5)


def validity(eps: float) -> float:
    """The error allowed in an entry of a correlation matrix: 1e-10 in float64."""
    return float(max(eps**0.64, 1024 * eps))


def indefiniteness(eps: float, size: int) -> float:
    """The most negative eigenvalue allowed in a correlation matrix: 4e-10 to 6e-6 in float64."""
    # A large covariance is often a difference, and has lost digits.
    return min(validity(eps) * size**2, comfortable_pivot(eps))


def kernel_error(eps: float) -> float:
    """A variance more negative than this part of the prior's shows that a kernel is not valid."""
    return float(eps**0.25)


def cancellation(eps: float) -> float:
    """A sum this much smaller than its terms is zero: 8e-13 in float64."""
    return float(eps**0.77)


def support(eps: float) -> float:
    """A point within this many standard deviations of the support is on it: 1e-6 in float64."""
    return float(eps**0.383)


def rounding(eps: float) -> float:
    """The error of a difference, relative to the numbers that were subtracted."""
    return eps * (64 if eps < 1e-10 else 8)
