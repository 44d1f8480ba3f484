"""Plans the integral over a box: the order of the variables, and the tilt of each one's draws.

With a triangular factor, the bounds on ``z[k]`` depend only on the ``z`` before it (Genz, 1992).
Drawing ``z[k]`` within them, from a normal with mean ``tilt[k]``, leans it towards what the later
bounds need. The tilt that minimises the largest weight keeps the relative error small in any tail
(Botev, 2017). Every plan gives the same integral, so a plan need only be roughly right.
"""

from typing import NamedTuple

import numpy as np

from covary.algebra import arrays
from covary.distributions.box.interval import Interval, rough_moments

MOST_COMBINED = 5  # rows of a stage, whose pairs imply further bounds
SOFTENING = (
    0.05  # to find the tilt, a variable that the others determine gets this much sd of its own
)


class IntegrationPlan(NamedTuple):
    """Stage ``k`` draws ``z[k]`` so that ``z[k] - tilts[k] + slopes @ z[:k]`` is within ``bounds``.

    It has the rows ``ends[k]:ends[k + 1]``: more than one only if the covariance is singular.
    """

    slopes: np.ndarray  # (variables, stages)
    bounds: Interval  # (variables,)
    ends: np.ndarray  # (stages + 1,)
    tilts: np.ndarray  # (stages,)
    factor: np.ndarray  # gives the variables, in their own order, from z


def plan(rows: np.ndarray, box: Interval, floor: float) -> IntegrationPlan:
    """The plan for ``rows @ z`` in the box. Rows have length one; less than ``floor`` is zero."""
    whole, groups, expected = _order(rows, box, floor)
    order, counts = [i for group in groups for i in group], [len(group) for group in groups]
    stage = np.repeat(range(len(groups)), counts)
    pivots = whole[order, stage]
    factor, box = whole[order] / pivots[:, None], box.pick(order).over(pivots)
    tilts = _tilt(factor, box, stage, expected, SOFTENING / abs(pivots))
    if len(stage) > len(tilts):
        factor, box, stage = _add_implied(factor, box, stage, floor)
    ends = np.searchsorted(stage, np.arange(len(tilts) + 1))
    return IntegrationPlan(np.ascontiguousarray(factor), box.less(tilts[stage]), ends, tilts, whole)


def _order(
    rows: np.ndarray, box: Interval, floor: float
) -> tuple[np.ndarray, list[list[int]], np.ndarray]:
    """Gram-Schmidt, taking next the variable that is least likely to be within its bounds.

    Returns the factor, the variables that each column completes, and a typical ``z``.
    """
    low, high, width = (part.tolist() for part in box)
    rest, sds, means = rows.copy(), [1.0] * len(rows), np.zeros(len(rows))
    waiting = list(range(len(rows)))
    columns, groups, expected = [], [], []

    def moments(i: int, shift: float, sd: float) -> tuple[float, float, float]:
        return rough_moments((low[i] - shift) / sd, (high[i] - shift) / sd, width[i] / sd)

    while waiting:
        shifts = means.tolist()
        (_, mean, _), chosen = min((moments(i, shifts[i], sds[i]), i) for i in waiting)
        # Signed so that the interval lies in the lower tail, where CDFs keep their digits.
        axis = rest[chosen] / (-sds[chosen] if mean > 0 else sds[chosen])
        columns.append(column := rest @ axis)
        expected.append(-abs(mean))
        means += column * expected[-1]
        rest -= column[:, None] * axis
        sds = arrays.norms(rest).tolist()
        waiting.remove(chosen)
        groups.append([chosen, *(i for i in waiting if sds[i] <= floor)])
        waiting = [i for i in waiting if sds[i] > floor]
    return np.array(columns).T, groups, np.array(expected)


def _tilt(
    factor: np.ndarray,
    box: Interval,
    stage: np.ndarray,
    expected: np.ndarray,
    softening: np.ndarray,
) -> np.ndarray:
    """The minimax tilt, by Newton's method on the centre ``c`` of each variable's draws.

    With ``m(c)`` the mean of a standard normal within ``box - c``, the saddle point has
    ``c = (F Fᵀ - I) m(c)``, and each ``z`` is tilted by the pull ``Fᵀ m`` of the later variables.
    """
    earlier = np.arange(factor.shape[1]) < stage[:, None]
    leading, identity = np.diff(stage, prepend=-1) > 0, np.eye(len(stage))
    sd = np.where(leading, 1, softening)
    scaled = factor / sd[:, None]
    coupling = scaled @ scaled.T - identity * leading
    low, high, width = (part / sd for part in box)

    def evaluate(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ends = (low - centers).tolist(), (high - centers).tolist(), width.tolist()
        _, means, variances = np.array(list(map(rough_moments, *ends))).T
        return centers - coupling @ means, means, variances

    centers = (scaled * (earlier | ~leading[:, None])) @ expected
    gap, means, variances = evaluate(centers)
    for _ in range(100):
        if (size := gap @ gap) < 1e-3:
            break
        step = np.linalg.solve(identity + coupling * (1 - variances), gap)
        for _ in range(30):
            gap, means, variances = evaluate(centers - step)
            if gap @ gap < size:
                break
            step /= 2
        centers -= step
    return np.asarray(means @ (scaled * earlier))


def _add_implied(
    factor: np.ndarray, box: Interval, stage: np.ndarray, floor: float
) -> tuple[np.ndarray, Interval, np.ndarray]:
    """Add the bounds on earlier ``z`` without which two rows of a stage would leave no room.

    This is Fourier-Motzkin elimination. It keeps draws from missing a narrow corner of the support.
    """
    for k in range(factor.shape[1] - 1, 0, -1):
        own = np.flatnonzero(stage == k)[:MOST_COMBINED]
        first, second = (own[index] for index in np.triu_indices(len(own), 1))
        gaps = factor[first] - factor[second]
        sizes = arrays.norms(factor[first])[:, None]
        real = (abs(gaps) > floor * sizes) & (np.arange(factor.shape[1]) < k)
        low, high = box.low[first] - box.high[second], box.high[first] - box.low[second]
        useful = real.any(axis=1) & ((low > -np.inf) | (high < np.inf))
        last = (real.shape[1] - 1 - real[:, ::-1].argmax(axis=1))[useful]
        pivots = gaps[useful, last]
        implied = Interval(low, high, high - low).pick(useful).over(pivots)
        factor = np.vstack([factor, (gaps * real)[useful] / pivots[:, None]])
        box, stage = Interval(*np.hstack([box, implied])), np.concatenate([stage, last])
    order = np.argsort(stage, kind="stable")
    return factor[order], box.pick(order), stage[order]
