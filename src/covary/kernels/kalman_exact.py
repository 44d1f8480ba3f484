"""What a series of exact readings needs: telling news from round-off, and both from a contradiction.

Only a model with singular noise pays for any of this.
"""

import math

import numpy as np

from covary.algebra import arrays, tolerances
from covary.kernels.kalman import FLOOR, floor
from covary.kernels.kalman_rows import length

ROUNDING = tolerances.rounding(arrays.DOUBLE)
SUPPORT = tolerances.support(arrays.DOUBLE)


def reach(normal: np.ndarray, transition: np.ndarray, out: np.ndarray) -> None:
    """The size of the terms that each variable's next spread will be summed from."""
    for j in range(len(transition)):
        out[0, j] = 0
    for k in range(len(transition)):
        sd = length(normal, k)
        for j in range(len(transition)):
            out[0, j] += sd * abs(transition[k, j])


def raise_floors(
    before: np.ndarray, after: np.ndarray, observation: np.ndarray, sd: np.ndarray, work: np.ndarray
) -> None:
    """Note the round-off that an update leaves in each reading, however small the spread becomes.

    A variable that became known exactly holds none.
    """
    row = len(work) - FLOOR
    for j in range(sd.shape[1]):
        if not math.isnan(sd[0, j]):
            left = 0.0
            for k in range(len(observation)):
                if observation[k, j] != 0 and length(after, k) > 0:
                    left += ROUNDING * abs(observation[k, j]) * length(before, k)
            work[row, j] = max(left, work[row, j]) if sd[0, j] == 0 else left


def raise_peak(
    peak: np.ndarray, mean: np.ndarray, innovations: np.ndarray, gains: np.ndarray
) -> None:
    """Note the terms that each mean is summed from: one that passes through zero keeps their error."""
    for i in range(len(peak)):
        for k in range(peak.shape[1]):
            peak[i, k] = max(peak[i, k], abs(mean[i, k]))
            for j in range(len(gains)):
                peak[i, k] = max(peak[i, k], abs(innovations[i, j] * gains[j, k]))


def find_impossible(
    innovations: np.ndarray,
    sd: np.ndarray,
    peak: np.ndarray,
    observation: np.ndarray,
    noise: np.ndarray,
    work: np.ndarray,
    rounding: float,
) -> tuple[int, int]:
    """The first series and reading that should be old news but is not, or else -1 and -1."""
    for j in range(sd.shape[1]):
        if sd[0, j] == 0:
            slack = floor(work, j) + SUPPORT * length(noise, j)
            for i in range(len(peak)):
                terms = 0.0
                for k in range(len(observation)):
                    terms += abs(observation[k, j]) * peak[i, k]
                if abs(innovations[i, j]) > slack + rounding * terms:
                    return i, j
    return -1, -1
