"""Where EM starts: each mixture's rows, filled by a Gaussian and partitioned at random."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from covary.data.rows import Block
from covary.distributions.components import CellBounds, Components, Conditioned, Expected
from covary.models.mixture.estimation import residual_variances

_FEW_CELLS = 12  # A residual variance from so few is doubled, for its bias and its own error.


def random_partitions(
    gaussian: Components, latent: Block, starts: np.ndarray, rank: np.ndarray
) -> Expected:
    """The sums of the Voronoi cells of random rows, in a random metric for each mixture.

    ``rank`` numbers the variables' columns in an order that does not depend on the table's.
    """
    assert latent.weights is not None
    rng, (count, size) = np.random.default_rng(0), latent.values.shape
    found = gaussian.condition(latent.values, latent.bounds)
    filled = np.column_stack([latent.values, np.ones(count)])
    filled[found.row, found.column] = found.mean[:, 0]
    if latent.bounds is not None:  # EM would be slow to spread cells that start at their limit
        levels = rng.uniform(0.001, 0.999, (len(filled), len(rank)))[:, rank]
        _draw_bounded_cells(filled, found, latent.bounds, levels)
    sums, spreads = np.zeros((starts[-1], size + 1, size + 1)), np.zeros(starts[-1])
    holes = np.isnan(latent.values)
    # Filled holes lie on a plane, so a row brings some of the overall spread, more for more holes.
    row_spreads = 0.1 + holes.mean(axis=1)
    for m, rows in enumerate(_halves(filled, gaussian, latent)):
        (first, stop), own = starts[m : m + 2], latent.weights[:, m] > 0
        weights = latent.weights[own, m]
        points = rows[:, :-1] * np.sqrt(rng.exponential(size=size))[rank]
        nearest = np.zeros(len(rows), np.intp)
        if len(centres := points[rng.permutation(len(rows))[: stop - first - 1]]):
            # The small term settles a tie between equal rows, whatever the round-off.
            lengths = np.vecdot(centres, centres) + 1e-6 * np.arange(len(centres))
            nearest = 1 + (lengths - 2 * points @ centres.T).argmin(axis=1)
        spreads[first:stop] = np.bincount(nearest, weights * row_spreads[own], stop - first)
        order = np.argsort(nearest, kind="stable")
        rows = rows[order] * np.sqrt(weights[order, None])
        ends = np.searchsorted(nearest[order], np.arange(stop - first + 1)).tolist()
        for k, (low, high) in enumerate(pairwise(ends), first):
            np.dot(rows[low:high].T, rows[low:high], out=sums[k])
    # A sparse column gets back its residual variance, which EM would be slow to restore.
    (cov,), missing = gaussian.covs, holes.mean(axis=0)
    residuals = residual_variances(cov) * (1 + _FEW_CELLS / (1 + count * (1 - missing)))
    sums[:, :-1, :-1] += spreads[:, None, None] * cov
    sums[:, :-1, :-1] += sums[:, -1:, -1:] * np.diag(missing**2 * residuals)
    return Expected(sums, np.empty(0), np.empty(0))


def _halves(filled: np.ndarray, gaussian: Components, latent: Block) -> Iterator[np.ndarray]:
    """Each half's rows, with the holes as a Gaussian of that half would fill them.

    With equal fills, the mixtures would agree about a column that is mostly missing. A half's
    regressions differ from the whole's by the influence of its own residuals less the others',
    which is a wild bootstrap (Wu, 1986) with the halves for signs.
    """
    assert latent.weights is not None
    seen, precision = ~np.isnan(latent.values), np.linalg.inv(gaussian.covs[0])
    unbounded, centred = latent.unbounded, filled[:, :-1] - gaussian.means[0]
    whitened = np.column_stack([centred @ np.linalg.cholesky(precision), filled[:, -1]])
    whole = latent.weights[:, :2].sum(axis=1)  # the first two halves are complementary
    cells = np.maximum(whole @ seen, 1)
    residuals = seen * (centred @ precision) / precision.diagonal()
    # With its leverage, a row's residual is that of a fit without it.
    residuals *= 1 + np.vecdot(whitened, whitened)[:, None] / cells
    influence = residuals * np.sqrt(1 + _FEW_CELLS / cells) / cells
    for weights in latent.weights.T:
        change = (whitened.T * (2 * weights - whole)) @ influence
        rows = filled[own := weights > 0]
        rows[:, :-1] += unbounded[own] * (whitened[own] @ change)
        yield rows


@np.errstate(all="ignore")
def _draw_bounded_cells(
    filled: np.ndarray, found: Conditioned, bounds: CellBounds, levels: np.ndarray
) -> None:
    """Put each bounded cell at its quantile of these ``levels``, within its range."""
    from covary.distributions.box.interval import Interval

    ends = np.array(bounds)[:, found.row, found.column]
    own = np.flatnonzero(np.isfinite(ends).any(axis=0))
    cells, mean, sd = (found.row[own], found.column[own]), found.mean[own, 0], found.sd[own, 0]
    ranges = Interval.in_sds(ends[0, own], ends[1, own], mean, sd)
    filled[cells] = mean + sd * ranges.quantile(levels[cells], ranges.log_mass())
