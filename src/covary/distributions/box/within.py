"""The moments of a Gaussian within a box, and draws from it.

A variable that is correlated with no other has exact moments. Linked variables use the weighted
points of ``integrate``. Results are offsets from the Gaussian's mean.
"""

import math
import warnings
from collections.abc import Iterator

import numpy as np

from covary.algebra import tolerances
from covary.algebra.belief import Belief
from covary.algebra.factorize import factorize
from covary.distributions.box import integrate
from covary.distributions.box.integrate import BLOCK, CONFIDENCE, COPIES
from covary.distributions.box.plan import IntegrationPlan, plan
from covary.distributions.box.standard import linked, standardize
from covary.errors import CovaryError, CovaryWarning

TOLERANCE = 1e-3  # of each mean in sds, and of each covariance in products of sds
LEAST_ACCEPTED = 1e-4  # the share of the proposals, below which drawing would take too long
_PILOT = 4 * BLOCK  # proposals, at the least, from which the largest weight is estimated


class Within:
    """A batch of Gaussians, each within a box that has some probability."""

    def __init__(self, belief: Belief, lower: np.ndarray, upper: np.ndarray) -> None:
        self._shape = np.broadcast_shapes(belief.batch_shape, lower.shape[:-1])
        self._sd = np.broadcast_to(belief.sd(), (*self._shape, belief.size))
        with np.errstate(all="ignore"):  # a constant's bounds are infinitely many sds away
            rows, self._box = standardize(belief, lower, upper, self._shape)
            self._groups = [] if rows is None else list(self._plans(rows, belief.eps))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean ``(..., m)``, and a factor ``(..., m, m)`` of the covariance."""
        with np.errstate(all="ignore"):  # what goes wrong for a linked variable is written over
            mean, sd = self._box.moments()
        factor = sd[..., None] * np.eye(sd.shape[-1])
        for member, group, stages in self._groups:
            center, root = _linked_moments(stages)
            mean[member, group], factor[member, group] = stages.factor @ center, 0
            factor[member, group[:, None], group[: len(root)]] = stages.factor @ root
        shape = self._sd.shape
        return mean.reshape(shape) * self._sd, factor.reshape(*shape, -1) * self._sd[..., None]

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, of shape ``(count, ..., m)``."""
        with np.errstate(all="ignore"):
            u = _uniform((count, *self._box.low.shape), rng)
            draws = self._box.quantile(u, self._box.log_mass())
            for member, group, stages in self._groups:
                draws[:, member, group] = (stages.factor @ _linked_draws(stages, count, rng)).T
        return np.asarray(draws.reshape(count, *self._sd.shape) * self._sd)

    def _plans(
        self, rows: np.ndarray, eps: float
    ) -> Iterator[tuple[int, np.ndarray, IntegrationPlan]]:
        """Each member's groups of linked variables, with a plan for each."""
        everything, floor = np.ones(rows.shape[1], bool), tolerances.cancellation(eps)
        for member in range(len(self._box.low) if list(linked(rows, everything)) else 0):
            own = rows[member % len(rows)]
            for group in linked(own[None], everything):
                yield member, group, plan(own[group], self._box.pick((member, group)), floor)


def _linked_moments(stages: IntegrationPlan) -> tuple[np.ndarray, np.ndarray]:
    """The mean of ``z``, and a factor of its covariance."""
    size = len(stages.tilts)
    if size == 1:
        mean, sd = stages.bounds.overlap().moments()
        return mean.reshape(1), sd.reshape(1, 1)
    sums, top, origin = np.zeros((COPIES, size + 1, size + 1)), -np.inf, None
    for weights, z, count in integrate.weighted_points(stages, keep=True):
        if (largest := weights.max()) == -np.inf:
            continue
        if origin is None:  # a likely point, so that little cancels in the covariance
            copy, point = np.unravel_index(weights.argmax(), weights.shape)
            origin = z[copy, :, point].copy()
        sums *= math.exp(min(top - largest, 0))
        top = max(top, largest)
        roots = np.exp((weights[:, None] - top) / 2)
        terms = np.concatenate([roots, roots * (z - origin[:, None])], axis=1)
        sums += terms @ terms.mT
        if count.bit_count() == 1 and (error := _scatter(sums, stages.factor)) <= TOLERANCE:
            break
    else:
        warnings.warn(
            f"The moments given these ranges are accurate only to about {error:.1g} sds within "
            "the work allowed. Give fewer ranges.",
            CovaryWarning,
            stacklevel=2,
        )
    mean, cov = _mean_and_cov(sums.sum(axis=0))
    return origin + mean, factorize(cov).factor()


def _mean_and_cov(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the weighted sums of products of ``(1, z)``."""
    mean, second = sums[..., 1:, 0] / sums[..., :1, 0], sums[..., 1:, 1:] / sums[..., :1, :1]
    return mean, second - mean[..., None] * mean[..., None, :]


@np.errstate(all="ignore")  # a copy may have had no weight yet
def _scatter(sums: np.ndarray, factor: np.ndarray) -> float:
    """The largest error of the variables' moments, in sds, from how far the copies disagree."""
    mean, cov = _mean_and_cov(sums)
    mean, cov = mean @ factor.T, factor @ cov @ factor.T
    sd = np.sqrt(cov.mean(axis=0).diagonal())
    spread = np.append(mean.std(axis=0, ddof=1) / sd, cov.std(axis=0, ddof=1) / sd / sd[:, None])
    return float(CONFIDENCE * spread.max() / math.sqrt(COPIES))


def _linked_draws(stages: IntegrationPlan, count: int, rng: np.random.Generator) -> np.ndarray:
    """``count`` columns of ``z``: tilted proposals, each kept in proportion to its weight.

    The tilt makes the weights nearly equal however far out the box is (Botev, 2017). Their bound
    is the largest that has been seen, and raising it thins the draws that were kept before.
    """
    size = len(stages.tilts)
    weigh = integrate.integrand(stages, count * size)
    step = _PILOT * int(np.clip(count // _PILOT, 1, max(256 // size, 1)))
    blocks, scores, bound, tried = [np.empty((size, 0))], np.empty(0), -np.inf, 0
    while np.count_nonzero(scores > bound) < count:
        weights, z = weigh(stages, _uniform((size, step), rng), True)
        bound, tried = max(bound, weights.max()), tried + step
        score = weights + rng.standard_exponential(step)
        blocks.append(z[:, score > bound])
        scores = np.append(scores, score[score > bound])
        if len(scores) + 100 < LEAST_ACCEPTED * tried:
            raise CovaryError("These ranges are too many or too tight to draw from. Give fewer.")
    return np.hstack(blocks)[:, scores > bound][:, :count]


def _uniform(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Uniform numbers that are never 0 or 1."""
    return np.asarray((rng.integers(2**52, size=shape) + 0.5) * 2.0**-52)
