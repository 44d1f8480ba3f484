"""The subset of the rows whose covariance has the least determinant.

This is FAST-MCD (Rousseeuw and Van Driessen, 1999), with all candidates stepping together as one
batch, and for small tables the exchanges of Hawkins (1994), which reach optima that it misses.
"""

from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.holes import inverse_cholesky

_STARTS = 500
_FINALISTS = 16
_EFFORT = 200_000  # starts × rows × columns in one step of the first round
_FEW, _MORE = 300, 1500  # rows in the first round and the second
_SMALL = 120  # rows: up to here, every exchange of two rows is tried
_FAR = 1e8  # robust sds: further out is no more of an outlier, but could overflow


class _Fits(NamedTuple):
    """The Gaussians of a batch of subsets."""

    mean: np.ndarray  # (subsets, d)
    whitener: np.ndarray  # (subsets, d, d)
    log_determinant: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, subsets: np.ndarray) -> "_Fits":
        chosen, (count, size) = points.take(subsets, axis=0), (subsets.shape[1], points.shape[1])
        mean = np.full(count, 1 / count) @ chosen
        chosen -= mean[:, None]
        cov = chosen.mT @ chosen / count
        # A floor lets singular subsets be ranked too. It reaches no estimate, only the choice.
        diagonal = np.einsum("sii->si", cov)
        diagonal += tolerances.cancellation(arrays.DOUBLE) * size * (diagonal + 1)
        whitener = np.ascontiguousarray(inverse_cholesky(np.ascontiguousarray(cov.T)))
        return cls(mean, whitener, -2 * np.log(arrays.diagonal(whitener)).sum(axis=1))

    def whiten(self, points: np.ndarray) -> np.ndarray:
        """The standard coordinates of every point under every fit: ``(subsets, d, n)``."""
        affine = np.concatenate([self.whitener, -self.whitener @ self.mean[..., None]], axis=2)
        extended = np.vstack([points.T, np.ones(len(points))])
        z: np.ndarray = affine.reshape(-1, len(extended)) @ extended
        return z.reshape(*self.mean.shape, -1)

    def nearest(self, points: np.ndarray, share: float) -> np.ndarray:
        """The share of the points nearest to each fit, whose determinant is never higher."""
        z = self.whiten(points)
        return _lowest(np.einsum("sin,sin->sn", z, z), _quota(points, share))

    def best(self, count: int, radius: float) -> "_Fits":
        """The fits of least determinant, without repeats.

        A tight clump of outliers can lower the determinant by joining the subset. It then drags
        the mean further from the median than most rows are, so such fits come last.
        """
        distinct = np.unique(self.log_determinant, return_index=True)[1]
        dragged = arrays.squares(self.mean[distinct]) > radius
        chosen = distinct[np.argsort(dragged, kind="stable")[:count]]
        return _Fits(*(part[chosen] for part in self))


def best_subset(rows: np.ndarray, share: float = 0.5) -> np.ndarray:
    """The indices of the subset, for complete rows in which no column is mostly one value.

    >>> best_subset(np.array([[1.0], [50], [2], [3], [-9]]))
    array([0, 2, 3])
    """
    (count, size), rng = rows.shape, np.random.default_rng(0)
    offsets = rows - np.median(rows, axis=0)
    points = np.clip(offsets / np.median(abs(offsets), axis=0), -_FAR, _FAR)
    radius = float(np.median(arrays.squares(points)))

    shuffled = rng.permutation(count)
    few, more = points[shuffled[: max(_FEW, 10 * size)]], points[shuffled[: max(_MORE, 50 * size)]]
    starts = int(np.clip(_EFFORT / few.size, 1, _STARTS))
    smallest = _lowest(rng.random((starts, len(few))), size + 1)
    subsets = np.vstack([_Fits.of(few, smallest).nearest(few, share), _central(few, share)])
    fits = _concentrate(few, _Fits.of(few, subsets), share, 2).best(_FINALISTS, radius)
    if count > len(few):
        fits = _concentrate(more, fits, share, 2).best(1, radius)
    fits = _concentrate(points, fits, share, 20)
    if count <= _SMALL:
        fits = _exchange(points, fits.nearest(points, share))
    return np.sort(fits.best(1, radius).nearest(points, share)[0])


def _quota(points: np.ndarray, share: float) -> int:
    """The size of a subset. At one half it is that which withstands the most outliers."""
    count, size = points.shape
    least = (count + size + 1) // 2
    return int(least + (2 * share - 1) * (count - least))


def _lowest(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(scores, count - 1, axis=-1)[..., :count]


def _central(points: np.ndarray, share: float) -> np.ndarray:
    """Starts that need no luck, since with many columns no random start is free of outliers."""
    lengths = arrays.squares(points)
    scores = [lengths]
    for bounded in np.tanh(points), points / arrays.nonzero(np.sqrt(lengths))[:, None]:
        along = points @ np.linalg.eigh(bounded.T @ bounded)[1]
        along = abs(along - np.median(along, axis=0))
        scores.append(arrays.squares(along / arrays.nonzero(np.median(along, axis=0))))
    return _lowest(np.array(scores), _quota(points, share))


def _concentrate(points: np.ndarray, fits: _Fits, share: float, steps: int) -> _Fits:
    """Refit each to its nearest rows, until no determinant falls by much against its own error."""
    for _ in range(steps):
        before, fits = fits, _Fits.of(points, fits.nearest(points, share))
        if np.all(abs(before.log_determinant - fits.log_determinant) < 1 / len(points)):
            break
    return fits


def _exchange(points: np.ndarray, subsets: np.ndarray) -> _Fits:
    """Swap one row in and one out of each subset, for as long as that lowers its determinant."""
    count, each = subsets.shape[1], np.arange(len(subsets))
    for _ in range(count):
        fits = _Fits.of(points, subsets)
        z = fits.whiten(points).mT / count**0.5
        outside = np.ones(z.shape[:2], bool)
        outside[each[:, None], subsets] = False
        others = np.nonzero(outside)[1].reshape(len(each), -1)
        leaving, joining = z[each[:, None], subsets], z[each[:, None], others]
        # The scatter changes by a matrix of rank two, so the ratio of determinants is 2 × 2.
        a, b = arrays.squares(leaving)[:, :, None], arrays.squares(joining)[:, None]
        c = leaving @ joining.mT
        ratio = ((1 - a) * (1 + b) + c * c + (2 * c - a - b) / count).reshape(len(each), -1)
        if not (gains := ratio.min(axis=1) < 1 - tolerances.support(arrays.DOUBLE)).any():
            break
        out, into = np.divmod(ratio.argmin(axis=1)[gains], others.shape[1])
        subsets[gains, out] = others[gains, into]
    return fits
