"""Measures of shape, and tests of multivariate normality."""

import math
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays
from covary.algebra.factorize import factorize
from covary.data.memory import InMemory
from covary.data.rows import Block, sample_rows
from covary.models.gaussian.fitted import GaussianFit

_MOST_ROWS = 4000
_MOST_COLUMNS = 500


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


def p_value(fit: GaussianFit, rows: np.ndarray) -> float:
    """Mardia's two tests and each column's skew, flatness and curve, as one; NaN for few rows.

    Holes are drawn from the fit, so they never count against it.
    """
    if rows.shape[1] > _MOST_COLUMNS or len(rows) < fit.gaussian.rank + 5:
        return np.nan
    if (holes := np.isnan(rows := rows[sample_rows(len(rows), _MOST_ROWS)])).any():
        fills = next(fit.samplers(InMemory(rows), [0]))(Block(rows), 0)
        rows[fills.row, fills.column] = fills.values[0]
    offsets = rows - np.median(rows, axis=0)
    offsets /= np.where(offsets.any(axis=0), abs(offsets).max(axis=0), 1)
    offsets -= offsets.mean(axis=0)
    triangle = factorize(offsets.T @ offsets / len(rows))
    if not 0 < (rank := int(triangle.rank())) <= len(rows) - 5:
        return np.nan
    skew, kurtosis = shape_of(offsets)
    skewed = rank * _skew_test(np.nanmax(abs(skew)), len(rows))
    flat = rank * _flatness_test(np.nanmin(kurtosis), len(rows))
    curved = rank * _curve_test(offsets, ~holes) if rank == rows.shape[1] > 1 else 1
    return min(5 * min(*mardia(triangle.solve(offsets)[:, :rank]), skewed, flat, curved), 1.0)


def _curve_test(offsets: np.ndarray, seen: np.ndarray) -> float:
    """Ramsey's (1969) test, in the column whose residuals most follow its squared predictions.

    Among many columns, Mardia's skewness would miss one curve.
    """
    from scipy.special import stdtr

    inverse, counts = np.linalg.inv(offsets.T @ offsets), seen.sum(axis=0)
    residuals = offsets @ inverse / inverse.diagonal()
    fitted = offsets - residuals
    line, curve, residuals = (
        seen * (each - np.vecdot(each.T, seen.T) / counts.clip(1))
        for each in (fitted, fitted**2, residuals)
    )
    line /= arrays.nonzero(np.linalg.norm(line, axis=0))
    for each in curve, residuals:
        each -= line * np.vecdot(line.T, each.T)
        each /= arrays.nonzero(np.linalg.norm(each, axis=0))
    r, freedom = abs(np.vecdot(curve.T, residuals.T)), counts - len(inverse) - 1
    t = r * np.sqrt(freedom.clip(0) / np.maximum(1 - r * r, 1e-15))
    return 2 * float(stdtr(freedom.clip(1), -t).min())


def _flatness_test(excess: float, n: int) -> float:
    """Anscombe and Glynn's (1983) test that one column's kurtosis is too low."""
    if n < 20:
        return 1
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    skew *= math.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    order = 6 + 8 / skew * (2 / skew + math.sqrt(1 + 4 / skew**2))
    below = 1 + (excess + 6 / (n + 1)) * math.sqrt(2 / (order - 4) / variance)
    if below <= 0:
        return 0
    z = (1 - 2 / (9 * order) - math.cbrt((1 - 2 / order) / below)) * math.sqrt(4.5 * order)
    return math.erfc(-z / math.sqrt(2)) / 2


def _skew_test(skew: float, n: int) -> float:
    """D'Agostino's (1970) two-sided test of one column."""
    if n < 8:
        return 1
    kurtosis = (
        3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    )
    w2 = math.sqrt(2 * (kurtosis - 1)) - 1
    y = skew * math.sqrt((n + 1) * (n + 3) / (6 * (n - 2)) * (w2 - 1) / 2)
    return math.erfc(math.asinh(y) / math.sqrt(math.log(w2)))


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
