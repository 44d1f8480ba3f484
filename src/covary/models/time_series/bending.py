"""The margins of a series: those under which a column's steps are of one size at every level."""

import numpy as np

from covary.models.mixture.margins import STRAIGHT, ShiftedLog
from covary.models.time_series.timeline import Timeline

# How far below the least cell the logarithm starts, over the distance from there to the centre.
_OFFSETS = np.array([0.015, 0.05, 0.15, 0.4, 1, 3])
_ROWS = 20_000
_EVIDENCE = 3  # the log likelihood that a bend must gain


def choose_margins(
    values: np.ndarray, timeline: Timeline, logged: np.ndarray, free: np.ndarray
) -> ShiftedLog:
    """For each ``free`` column, the bend that makes a first-order autoregression likeliest."""
    later = np.flatnonzero(np.diff(timeline.series) == 0)[:: 1 + len(values) // _ROWS] + 1
    pairs = values[timeline.rows[[later - 1, later]]]
    rows = values[timeline.rows[:: 1 + len(values) // _ROWS]]
    straight = ShiftedLog.straight(rows, logged)
    depth = -np.fmin.reduce(straight.standardize(rows), initial=-0.1)
    bends = np.r_[[STRAIGHT + 0 * depth], 1 / ((1 + _OFFSETS[:, None]) * depth)]
    seen, scores = ~np.isnan(pairs).any(axis=0), []
    count = seen.sum(axis=0).clip(1)
    for bend in bends:
        margins = straight.fitted(rows, bend)
        latent = np.where(seen, margins.to_latent(pairs), 0)
        before, after = (latent - latent.sum(axis=1, keepdims=True) / count) * seen
        slope = (before * after).sum(axis=0) / (before**2).sum(axis=0).clip(1e-300)
        squares = ((after - slope * before) ** 2).sum(axis=0).clip(1e-12 * count)
        scores.append(margins.log_slope(pairs[1]).sum(0, where=seen) - count / 2 * np.log(squares))
    # Where cells pile up at the least value, as in rain, the likelihood would bend without end.
    piled = (rows == np.fmin.reduce(rows)).sum(axis=0) > 1 + 0.1 * (rows == rows).sum(axis=0)
    scores[0] += np.where(free & ~piled, _EVIDENCE, np.inf)
    margins = straight.fitted(rows, np.choose(np.argmax(scores, axis=0), bends))
    return margins._replace(
        last=4 * margins.last
    )  # so that a forecast of growth goes on compounding
