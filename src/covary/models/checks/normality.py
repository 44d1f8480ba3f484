"""Measures of shape, and Mardia's tests of multivariate normality."""

from typing import NamedTuple

import numpy as np

from covary.algebra import arrays


class SkewAndKurtosis(NamedTuple):
    """Of each column's seen cells. A Gaussian has zero for both."""

    skew: np.ndarray
    kurtosis: np.ndarray  # in excess of 3


def shape_of(rows: np.ndarray) -> SkewAndKurtosis:
    """The standardized third and fourth moments, which are NaN for a column that does not vary.

    >>> shape_of(np.array([[1.0], [2], [np.nan], [3]]))
    SkewAndKurtosis(skew=array([0.]), kurtosis=array([-1.5]))
    """
    counts = np.sum(~np.isnan(rows), axis=0)
    with np.errstate(invalid="ignore"):
        offsets = rows - np.fmin.reduce(rows)
        offsets /= np.fmax.reduce(offsets)
        offsets -= np.nansum(offsets, axis=0) / counts
        squares = offsets * offsets
        variance, third, fourth = (
            np.nansum(power, axis=0) / counts for power in (squares, squares * offsets, squares**2)
        )
        return SkewAndKurtosis(third / variance**1.5, fourth / variance**2 - 3)


def mardia(z: np.ndarray) -> tuple[float, float]:
    """The p-values of Mardia's skewness and kurtosis, for rows whitened by their own covariance.

    Both use the exact small-sample means of Mardia (1974). The kurtosis is skewed to the right even
    in thousands of rows, so its upper tail is that of a gamma law with its first three moments.
    """
    from scipy.special import chdtrc, gammaincc, ndtr

    n, d = z.shape
    freedom = d * (d + 1) * (d + 2) / 6
    skew_mean = d * (d + 2) * ((n + 1) * (d + 1) - 6) / ((n + 1) * (n + 3))
    skew = chdtrc(freedom, freedom * _skewness(z) / skew_mean)

    mean = d * (d + 2) * (n - 1) / (n + 1)
    variance = 8 * d * (d + 2) * (n - 3) * (n - d - 1) * (n - d + 1)
    variance /= (n + 1) ** 2 * (n + 3) * (n + 5)
    excess = (np.mean(arrays.squares(z) ** 2) - mean) / variance**0.5
    order = n * d * (d + 2) / (2 * (d + 8) ** 2)
    tail = gammaincc(order, order + excess * order**0.5) if excess > 0 else ndtr(excess)
    return float(skew), float(2 * tail)


def _skewness(z: np.ndarray) -> float:
    """The mean cube of ``zᵢ · zⱼ`` over all pairs of rows, by the cheaper of two ways."""
    count, size = z.shape
    if size**2 < count:
        return float(sum(np.sum((z.T * column @ z) ** 2) for column in z.T) / count**2)
    products = (part @ z.T for part in np.array_split(z, 1 + count**2 // 2**20))
    return float(sum(np.vdot(block * block, block) for block in products) / count**2)
