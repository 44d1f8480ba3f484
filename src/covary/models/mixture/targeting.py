"""The targeting step (van der Laan and Rubin, 2006), for columns whose holes gather in some rows.

A fit serves the seen cells, so it leans toward the rows that have few holes. Each member is tilted,
by a factor of ``exp(pull y)``, until it is right on average for the other half's seen cells. Those
are weighted by their rows' odds of a hole, so fills then have the right mean if either the mixture
or the odds are right.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from covary.data.rows import Block
from covary.models.mixture.cells import LevelCells
from covary.models.mixture.ensemble import Ensemble
from covary.models.mixture.estimation import residual_variances

# How far off the mean of a column's seen cells could be, in standard errors or else in sds. A fit
# leaves about a tenth of that, so less is not worth the time.
_LEAST_ERRORS, _LEAST_SDS = 5.5, 0.2
_RIDGE_ROWS, _NEWTON_STEPS, _MOST_ODDS = 5, 6, 20  # of the logistic regression
_LOG_ODDS = 4  # of levels and piles, for a tilt of one. That moves a number by about a residual sd.
_MOST_TILT = 1.5  # beyond which one Newton step overshoots, or follows a few huge cells
_TRIAL_TILT, _TRIAL_ROWS = 0.3, 100  # from which the effect of a tilt is found
_LEAST_EFFECT = 0.01  # in sds. A tilt that does less is damped, lest it grow without need.


def targeted(ensemble: Ensemble, block: Block, shares: np.ndarray) -> Ensemble:
    """The block's weights are those in each member, and ``shares`` those in each component."""
    for column, chance in _chances_of_holes(ensemble, block):
        odds = np.minimum(chance / (1 - chance), _MOST_ODDS) * ~np.isnan(block.values[:, column])
        # A systematic sample in proportion to the odds has at most one seen cell for each hole.
        rows = np.flatnonzero(np.diff(np.floor(np.minimum(odds, 1).cumsum()), prepend=0))
        weights = block.row_weights[rows] * np.maximum(odds[rows, None], 1)
        weights = weights[:, np.arange(weights.shape[1]) ^ 1]  # of the other half
        if weights.any(axis=0).all():
            tried = block.take(rows)._replace(weights=weights)
            ensemble = _target(ensemble, tried, column, chance @ shares / shares.sum(axis=0))
    return ensemble


def _chances_of_holes(ensemble: Ensemble, block: Block) -> Iterator[tuple[int, np.ndarray]]:
    """The columns that need targeting, each with a logistic regression of its holes on the rest."""
    encoding, holes = ensemble.encoding, np.isnan(block.values)
    x = np.nan_to_num(encoding.to_latent(block.values)).clip(-3, 3)
    x -= x.mean(axis=0)
    gram, missing = x.T @ x + _RIDGE_ROWS * np.eye(x.shape[1]), holes.mean(axis=0)
    # Rao's score test, which must be four sds above chance as well as large enough to matter.
    scores = holes.T @ x * (encoding.source != np.arange(len(missing))[:, None])
    chi_squared = np.vecdot(scores @ np.linalg.inv(gram), scores)
    chi_squared /= np.maximum(missing * (1 - missing), 1e-9)
    excess, least = chi_squared - len(gram), min(_LEAST_ERRORS**2, _LEAST_SDS**2 * len(x))
    is_biased = (excess * missing > least * (1 - missing)) & (excess > 4 * np.sqrt(2 * len(gram)))
    # Where a limit hides cells, the seen ones are no fair sample.
    if columns := np.flatnonzero(is_biased & ~block.bounded.any(axis=0)).tolist():
        x = np.column_stack([x, *map(_standard_ranks, x.T)])  # odds may follow either
        for column in columns:
            yield column, _logistic(x[:, np.tile(encoding.source, 2) != column], holes[:, column])


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(values) - 0.5)[which] * 12**0.5  # type: ignore[no-any-return]


def _logistic(x: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    x, ridge = np.column_stack([x, np.ones(len(x))]), np.diag([_RIDGE_ROWS] * x.shape[1] + [1e-3])
    slopes, chance = np.zeros(len(ridge)), np.full(len(x), 0.5)
    for _ in range(_NEWTON_STEPS):
        curvature = x.T * (chance * (1 - chance)) @ x + ridge
        slopes += np.linalg.solve(curvature, (outcome - chance) @ x - ridge @ slopes)
        chance = 1 / (1 + np.exp(-(x @ slopes).clip(-30, 30)))
    return chance


def _target(ensemble: Ensemble, tried: Block, column: int, chances: np.ndarray) -> Ensemble:
    """One step of Newton's method. Components are tilted in proportion to their ``chances``."""
    encoding, weights = ensemble.encoding, tried.row_weights
    own = encoding.variables(column)
    centre = np.average(encoding.to_latent(tried.values)[:, own], 0, weights.sum(axis=1))
    variances = residual_variances(ensemble.components.covs)[:, own]
    if column in ensemble.level_shares:
        unit = _LOG_ODDS / np.ptp(encoding.level_scores(column), axis=0).clip(1)
    elif column in ensemble.piles:
        unit = _LOG_ODDS / np.ptp(ensemble.piles[column].mean[:, :1], axis=0).clip(2)
    else:
        unit = np.mean(variances[ensemble.starts[:-1]] ** -0.5, axis=0)

    def tilted(steps: np.ndarray) -> Ensemble:
        pulls = chances[:, None] * unit * steps
        if column in ensemble.level_shares or column in ensemble.piles:
            return _with_tilted_shares(ensemble, column, pulls, centre)
        means = np.array(ensemble.means)
        means[:, own] += pulls * variances
        return replace(ensemble, means=means)

    few = tried._replace(weights=weights.sum(axis=1)).take(slice(_TRIAL_ROWS))
    after = [_mean_residual(tilted(step), few, column) for step in _TRIAL_TILT * np.eye(len(unit))]
    effects = (_mean_residual(ensemble, few, column) - after) / _TRIAL_TILT
    residuals = np.array(
        [
            _mean_residual(ensemble.member(m), tried._replace(weights=own).take(own > 0), column)
            for m, own in enumerate(weights.T)
        ]
    )
    ridged = effects @ effects.T + _LEAST_EFFECT**2 * np.eye(len(unit))
    steps = np.linalg.solve(ridged, effects @ residuals.T).clip(-_MOST_TILT, _MOST_TILT)
    return tilted(ensemble.spread(steps).T)


def _mean_residual(ensemble: Ensemble, block: Block, column: int) -> np.ndarray:
    """Of a column's cells in sds, or of its scores, each predicted from the rest of its row."""
    encoding, seen = ensemble.encoding, block.values[:, column]
    hidden = block._replace(values=np.array(block.values))
    hidden.values[:, column], residuals = np.nan, []
    for run in ensemble.runs(hidden):
        (cells,) = ensemble.cells(hidden.take(run), only=column)
        if isinstance(cells, LevelCells) and not cells.is_numeric:
            misses = (seen[run, None] == cells.levels) - cells.probabilities
            residuals.append(misses @ encoding.scores[column])
        else:
            residuals.append((seen[run] - cells.mean())[:, None] / encoding.margins.scale[column])
    return np.average(np.vstack(residuals), axis=0, weights=block.weights)


def _with_tilted_shares(
    ensemble: Ensemble, column: int, pulls: np.ndarray, centre: np.ndarray
) -> Ensemble:
    """The weights change too, since a component of one level or pile has no other way to move."""
    if column in ensemble.piles:
        parts, (pull,) = ensemble.piles[column], pulls.T
        terms = parts.log_share + pull * (parts.mean - centre + pull * parts.variance / 2)
        totals = np.exp(terms.clip(max=30)).sum(axis=0)
        ensemble = replace(ensemble, piles={**ensemble.piles, column: parts.times(pull)})
    else:
        shares = np.exp(pulls @ (ensemble.encoding.level_scores(column) - centre).T)
        totals = np.vecdot(shares, ensemble.level_shares[column])
        shares *= ensemble.level_shares[column] / totals[:, None]
        ensemble = replace(ensemble, level_shares={**ensemble.level_shares, column: shares})
    return ensemble.reweighted(totals)
