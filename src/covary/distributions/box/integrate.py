"""Carries out a plan on randomised Sobol points, whose copies give the error estimate."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from covary import kernels
from covary.distributions.box.plan import IntegrationPlan
from covary.kernels.threads import map_chunks

COPIES = 12  # independent digital shifts of the same points
CONFIDENCE = 4.0  # standard errors: 99.8% of Student's t for that many copies
BLOCK = 1024  # points of each copy, at a time
BUDGET = 2**29  # points times variables, which take some seconds
COMPILED = 5  # from this many stages on, even the first block is work for the kernel
BITS = 31

Integrand = Callable[[IntegrationPlan, np.ndarray, bool], tuple[np.ndarray, np.ndarray]]


def estimates(plan: IntegrationPlan) -> Iterator[tuple[float, float]]:
    """The log probability and its relative error, from twice the points each time."""
    sums = np.full(COPIES, -np.inf)
    for weights, _, count in weighted_points(plan, keep=False):
        if (top := weights.max()) > -np.inf:
            sums = np.logaddexp(sums, top + np.log(np.exp(weights - top).sum(axis=1)))
        if count.bit_count() == 1:
            yield _estimate(sums, count)


def weighted_points(
    plan: IntegrationPlan, *, keep: bool
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Blocks of log weights ``(COPIES, BLOCK)``, their ``z`` if ``keep``, and the points so far.

    Sobol points are evenly spread only when their number is a power of two.
    """
    size = len(plan.tilts)
    for done, digits in enumerate(_blocks(size), 1):
        work = done * BLOCK * COPIES * len(plan.slopes)
        yield *_weigh_copies(plan, digits, integrand(plan, work), keep), done * BLOCK
        if done.bit_count() == 1 and 2 * work > BUDGET:
            return


def integrand(plan: IntegrationPlan, work: int) -> Integrand:
    """The body of ``log_weights`` for a job of this many points times variables."""
    compiled = kernels.ENABLED and (len(plan.tilts) >= COMPILED or work > 4 * kernels.LARGE)
    return log_weights_compiled if compiled else log_weights


def _estimate(sums: np.ndarray, count: int) -> tuple[float, float]:
    if (top := sums.max()) == -np.inf:
        return -math.inf, math.inf
    copies = np.exp(sums - top)
    scatter = copies / (mean := copies.sum() / COPIES) - 1
    standard_error = math.sqrt(scatter @ scatter / (COPIES * (COPIES - 1)))
    return top + math.log(mean / count), CONFIDENCE * standard_error


def _weigh_copies(
    plan: IntegrationPlan, digits: np.ndarray, weigh: Integrand, keep: bool
) -> tuple[np.ndarray, np.ndarray]:
    size, shifts = len(digits), _sobol(len(digits))[2]
    weights, z = np.empty((COPIES, BLOCK)), np.empty((COPIES * keep, size, BLOCK))

    def work(start: int, stop: int) -> None:
        own = digits[_shuffled_axes(size)[:, start:stop]] if keep else digits[:, None]
        u = (own ^ shifts[:, start:stop]).reshape(size, -1) * 0.5**BITS
        with np.errstate(all="ignore"):
            logs, drawn = weigh(plan, u, keep)
        weights[start:stop] = logs.reshape(-1, BLOCK)
        if keep:
            z[start:stop] = drawn.reshape(size, -1, BLOCK).swapaxes(0, 1)

    map_chunks(work, COPIES, COPIES if size < 10 else COPIES // 4)
    return weights, z


def log_weights(plan: IntegrationPlan, u: np.ndarray, keep: bool) -> tuple[np.ndarray, np.ndarray]:
    """The log of the integrand at each column of ``u``, and the ``z`` that was drawn there.

    ``u`` has a row for each stage. Only with ``keep`` does ``z`` have to be worked out.
    """
    z, weights = np.empty_like(u), np.zeros(u.shape[1])
    for k, tilt in enumerate(plan.tilts):
        own = slice(plan.ends[k], plan.ends[k + 1])
        within = plan.bounds.pick((own, None)).less(plan.slopes[own, :k] @ z[:k])
        within = within.overlap() if len(within.low) > 1 else within.pick(0)
        step, log_mass = within.draw(u[k], plan.bounds.low[own].max() > -np.inf)
        z[k] = tilt + step
        weights += log_mass - tilt * (step + tilt / 2)
    return weights, z


def log_weights_compiled(
    plan: IntegrationPlan, u: np.ndarray, keep: bool
) -> tuple[np.ndarray, np.ndarray]:
    from covary.kernels import boxes

    (masses, weights), z = np.empty((2, u.shape[1])), np.empty((len(u) * keep, u.shape[1]))
    slopes, (low, high, _), ends, tilts, _ = plan
    boxes.weigh(slopes, low, high, ends, tilts, u, *boxes.tables(), masses, weights, z)
    weights += np.log(masses)
    if (beyond := np.isnan(weights)).any():
        weights[beyond], drawn = log_weights(plan, u[:, beyond], keep)
        z[:, beyond] = drawn[: len(z)]
    return weights, z


def _blocks(size: int) -> Iterator[np.ndarray]:
    """The binary digits of Sobol points, ``(size, BLOCK)`` at a time and without end."""
    engine, first, _ = _sobol(size)
    yield first
    engine = copy.deepcopy(engine)
    while True:
        yield _next_digits(engine)


@lru_cache(maxsize=32)
def _sobol(size: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """An engine, the block that it has already given, and each copy's shift."""
    from scipy.stats.qmc import Sobol

    rng = np.random.default_rng(0)
    engine = Sobol(size, bits=BITS - 1, rng=rng)
    # An odd shift of even digits puts each point in the middle of its cell, and never at 0.
    return (
        engine,
        _next_digits(engine),
        rng.integers(2**BITS, size=(size, COPIES, 1), dtype="i4") | 1,
    )


@lru_cache(maxsize=32)
def _shuffled_axes(size: int) -> np.ndarray:
    """For each copy, the axes of the points with near neighbours swapped: ``(size, COPIES)``.

    Some combinations of axes stay uneven however many points there are. Among the many moments of
    ``z`` one would meet such a combination, and with the same axes it would do so in every copy.
    """
    keys = np.arange(size) + np.random.default_rng(1).uniform(0, 4, (COPIES, size))
    return np.argsort(keys).T


def _next_digits(engine: Any) -> np.ndarray:
    return np.ascontiguousarray(engine.random(BLOCK).T * 2**BITS, dtype="i4")
