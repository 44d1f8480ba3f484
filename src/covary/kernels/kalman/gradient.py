"""The gradient of the log-likelihood in the two noise covariances, by one pass back in time.

As a function of the mean at some point of the filter, the log-likelihood of the later readings
is quadratic, with a ``slope`` and a ``curvature``. Noise of covariance ``Q`` that enters there has
the gradient ``(slopeᵀ slope - curvature) / 2``. Nothing is inverted, so ``Q`` may be singular.
"""

import math
from typing import NamedTuple

import numpy as np

from covary.kernels.kalman.rows import clear, copy, multiply, transpose


class Score(NamedTuple):
    """Summed over the steps, or one for each. The gradient is half of ``outer - information``."""

    outer: np.ndarray
    information: np.ndarray


def score(
    transition: np.ndarray,
    observation: np.ndarray,
    plans: np.ndarray,
    innovations: np.ndarray,
    scratch: np.ndarray,
    process: Score,
    noise: Score,
) -> None:
    """Add up both scores.

    ``transition`` is a padded stack, not transposed. ``observation`` is likewise the stack of maps
    from the state to all the columns of a plan: the readings, and then the state itself.
    """
    members, count = innovations.shape[1], innovations.shape[3]
    joint = scratch[0]  # a row of slopes for each member, and then the curvature
    ahead = joint.shape[1] - transition.shape[2]
    for group in range(len(plans)):
        clear(joint)
        for t in range(plans.shape[1] - 1, -1, -1):
            plan, white = plans[group, t], innovations[group, :, t]
            for j in range(count - 1, -1, -1):
                _undo_reading(joint, j, plan[j : j + 1], plan[count, j], white, scratch[1])
            _add(noise, t, joint, 0, members)
            if t:
                _pull_back(scratch, 0, observation[min(t, len(observation) - 1)], members)
                _add(process, t - 1, joint, ahead, members)
                _pull_back(scratch, ahead, transition[min(t, len(transition)) - 1], members)


def _pull_back(scratch: np.ndarray, first: int, matrix: np.ndarray, members: int) -> None:
    """Go back to the state, from the columns ``first`` onwards, which are ``matrix`` times it."""
    joint, turned = scratch[0], scratch[2]
    ahead = joint.shape[1] - matrix.shape[1]
    product, size = scratch[1, :, ahead:], first + len(matrix) - ahead
    multiply(product, joint[:, first:], matrix, False)
    clear(joint)
    copy(joint[:members, ahead:], product)
    transpose(turned[:size, : len(matrix)], product[members + first :])
    multiply(joint[members + ahead : members + ahead + size, ahead:], turned, matrix, False)


def _undo_reading(
    joint: np.ndarray, j: int, gain: np.ndarray, sd: float, white: np.ndarray, scratch: np.ndarray
) -> None:
    """Go back through ``mean += (y - mean[j]) * gain``, and that reading's own term."""
    if not sd > 0:
        return
    members = len(white)
    product, curvature = scratch[:1], joint[members:]
    multiply(product, gain, curvature, False)
    for i in range(members):
        slope = white[i, j] / sd if sd < math.inf else 0.0
        for k in range(j + 1, joint.shape[1]):
            slope -= joint[i, k] * gain[0, k]
        joint[i, j] = slope
    own = 1 / (sd * sd)
    for k in range(j + 1, joint.shape[1]):
        own += product[0, k] * gain[0, k]
        curvature[j, k] = curvature[k, j] = -product[0, k]
    curvature[j, j] = own


def _add(total: Score, step: int, joint: np.ndarray, first: int, members: int) -> None:
    slot, size = min(step, len(total.outer) - 1), total.outer.shape[1]
    for j in range(size):
        for k in range(size):
            total.information[slot, j, k] += members * joint[members + first + j, first + k]
            for i in range(members):
                total.outer[slot, j, k] += joint[i, first + j] * joint[i, first + k]
