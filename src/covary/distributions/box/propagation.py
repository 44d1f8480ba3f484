"""Many small Gaussians within boxes, by expectation propagation (Cunningham et al., 2011).

Each bound is replaced by a Gaussian *site*, which is chosen so that its variable gets the mean and
variance that the bound gives to the *cavity*: the belief without that site. This is exact for one
bound, and for more it is far quicker than ``within``, and good to about a hundredth of an sd.
"""

from typing import NamedTuple

import numpy as np

from covary.distributions.box.interval import Interval

SWEEPS = 3
_LEAST = 1e-10  # of a cavity's variance: a site that left less could not be taken out again


class Approximation(NamedTuple):
    """The Gaussians that stand for the truncated ones. Their shapes are those of the input."""

    mean: np.ndarray
    cov: np.ndarray
    log_mass: np.ndarray  # (n, k): of each box
    cavity_mean: np.ndarray  # of each variable, given all the bounds but its own
    cavity_variance: np.ndarray


@np.errstate(all="ignore")
def propagate(
    mean: np.ndarray, cov: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Approximation:
    """For means ``(d, n, k)``, covariances ``(d, d, n, k)`` and bounds ``(d, n)``."""
    mean, cov, log_mass = mean.copy(), cov.copy(), np.zeros(mean.shape[1:])
    bounded, prior = (low > -np.inf) | (high < np.inf), np.einsum("ii...->i...", cov).copy()
    # A site's log is a parabola: a point, its value and slope there, and its precision.
    sites, cavities = np.zeros((4, *mean.shape)), np.zeros((2, *mean.shape))
    for sweep in range(SWEEPS):
        for j in range(len(mean)):
            if not len(rows := np.flatnonzero(bounded[j] & (bounded.sum(axis=0) > (sweep > 0)))):
                continue
            column, (point, value, slope, precision) = cov[:, j, rows], sites[:, j, rows]
            now, variance = mean[j, rows], column[j]
            value = value + (now - point) * (slope - precision * (now - point) / 2)
            slope = slope - precision * (now - point)
            wide = 1 / np.maximum(1 / variance - precision, 1 / prior[j, rows])
            center, sd = now - wide * slope, np.sqrt(wide)
            log_mass[rows] -= value + (np.log(variance / wide) - wide * slope**2) / 2

            interval = Interval.in_sds(low[j, rows, None], high[j, rows, None], center, sd)
            own, (shift, spread) = interval.log_mass(), interval.moments()
            point, narrow = center + sd * shift, wide * np.clip(spread**2, _LEAST, 1)
            value = own + (np.log(wide / narrow) + shift**2) / 2
            sites[:, j, rows] = point, value, shift / sd, 1 / narrow - 1 / wide
            cavities[:, j, rows] = center, wide
            log_mass[rows] += own

            gain = column / variance
            mean[:, rows] += gain * (point - now)
            cov[:, :, rows] += gain[:, None] * (gain * (narrow - variance))
            cov[:, j, rows] = cov[j][:, rows] = gain * narrow
    marginals = mean, np.einsum("ii...->i...", cov)
    return Approximation(mean, cov, log_mass, *np.where(bounded[..., None], cavities, marginals))
