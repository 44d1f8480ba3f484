"""Where EM starts: each mixture's rows, filled by one Gaussian and partitioned at random."""

from itertools import pairwise

import numpy as np

from covary.data.rows import Block
from covary.distributions.components import CellBounds, Components, Conditioned, Expected
from covary.models.mixture.estimation import residual_variances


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
    sums = np.zeros((starts[-1], size + 1, size + 1))
    for first, stop, weights in zip(starts, starts[1:], latent.weights.T, strict=False):
        rows, weights = filled[weights > 0], weights[weights > 0]
        points = rows[:, :-1] * np.sqrt(rng.exponential(size=size))[rank]
        nearest = np.zeros(len(rows), np.intp)
        if len(centres := points[rng.permutation(len(rows))[: stop - first - 1]]):
            # The small term settles a tie between equal rows, whatever the round-off.
            lengths = np.vecdot(centres, centres) + 1e-6 * np.arange(len(centres))
            nearest = 1 + (lengths - 2 * points @ centres.T).argmin(axis=1)
        order = np.argsort(nearest, kind="stable")
        rows = rows[order] * np.sqrt(weights[order, None])
        ends = np.searchsorted(nearest[order], np.arange(stop - first + 1)).tolist()
        for k, (low, high) in enumerate(pairwise(ends), first):
            np.dot(rows[low:high].T, rows[low:high], out=sums[k])
    # Filled holes lie on a plane, so each cell is also given some of the overall spread, and the
    # residual variance of a sparse column, which EM would be slow to restore.
    (cov,), missing = gaussian.covs, np.isnan(latent.values).mean(axis=0)
    spread = 0.1 * cov + np.diag(missing**2 * residual_variances(cov))
    sums[:, :-1, :-1] += sums[:, -1:, -1:] * spread
    return Expected(sums, np.empty(0), np.empty(0))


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
