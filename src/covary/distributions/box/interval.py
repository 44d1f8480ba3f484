"""A standard normal variable between two bounds, however far out or close together they are."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from covary.algebra.triangle import LOG_2PI

THIN = 0.02  # where the density changes by less, a series replaces the difference of two CDFs
_DECAY = 42  # a log density this far below the peak adds nothing in float64


class Interval(NamedTuple):
    """Bounds, with the width kept apart: a thin one's digits are lost in ``high - low``."""

    low: np.ndarray
    high: np.ndarray
    width: np.ndarray

    @classmethod
    def in_sds(cls, low: Any, high: Any, mean: Any, sd: Any) -> "Interval":
        """The bounds of a normal variable, as those of a standard one."""
        return cls((low - mean) / sd, (high - mean) / sd, (high - low) / sd)

    def pick(self, index: Any) -> "Interval":
        return Interval(self.low[index], self.high[index], self.width[index])

    def less(self, shift: Any) -> "Interval":
        return Interval(self.low - shift, self.high - shift, self.width)

    def over(self, scale: Any) -> "Interval":
        """The interval divided by a number that may be negative."""
        ends = self.low / scale, self.high / scale
        return Interval(np.minimum(*ends), np.maximum(*ends), self.width / abs(scale))

    def overlap(self) -> "Interval":
        """What the intervals along the first axis have in common. Its width may be negative."""
        low, high = self.low.max(axis=0), self.high.min(axis=0)
        innermost = np.where((self.low == low) & (self.high == high), self.width, -np.inf).max(0)
        return Interval(low, high, np.where(innermost > 0, innermost, high - low))

    def log_mass(self) -> np.ndarray:
        """The log probability of each interval."""
        low, high = np.minimum(self.low, -self.high), np.minimum(self.high, -self.low)
        top = log_ndtr(high)
        if (low == -np.inf).all():
            return np.asarray(top)
        mass = top + np.log1p(-np.exp(log_ndtr(low) - top))
        if (thin := self.width * (1 - low) < THIN).any():
            m2, w2 = (high - self.width / 2) ** 2, self.width**2
            series = w2 * ((m2 - 1) / 24 + w2 * (m2 * (m2 - 6) + 3) / 1920)
            mass = np.where(thin, np.log(self.width) - (m2 + LOG_2PI) / 2 + np.log1p(series), mass)
        return np.where((self.width > 0) & (top > -np.inf), mass, -np.inf)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and sd within each interval, to about 12 digits."""
        (low, high), log_mass = np.clip(self[:2], -40, 40), self.log_mass()
        at_low, at_high = (np.exp(-(end * end + LOG_2PI) / 2 - log_mass) for end in (low, high))
        mean = np.asarray(at_low - at_high)
        variance = 1 + (low - mean) * at_low - (high - mean) * at_high
        sd = np.asarray(np.sqrt(variance))
        if (cancelled := ~(variance > 0.02) | (low > 8) | (high < -8)).any():  # far out, or thin
            hard = Interval(*np.broadcast_arrays(*self)).pick(cancelled)
            mean[cancelled], sd[cancelled] = hard._moments_by_quadrature()
        return mean, sd

    def _moments_by_quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Legendre, in distances from the densest point."""
        peak = np.clip(0, self.low, self.high)
        reach = 2 * _DECAY / (np.sqrt(peak * peak + 2 * _DECAY) + abs(peak))
        first = np.maximum(np.where(peak == self.high, -self.width, self.low - peak), -reach)
        last = np.minimum(np.where(peak == self.low, self.width, self.high - peak), reach)
        nodes, weights = _quadrature()
        t = ((first + last) / 2)[..., None] + ((last - first) / 2)[..., None] * nodes
        weights = weights * np.exp(-t * (peak[..., None] + t / 2))
        weights /= weights.sum(axis=-1, keepdims=True)
        shift = np.vecdot(weights, t)
        return peak + shift, np.sqrt(np.vecdot(weights, (t - shift[..., None]) ** 2))

    def quantile(self, u: np.ndarray, log_mass: np.ndarray) -> np.ndarray:
        """The point that has a share ``u`` of the interval's mass below it: zero if it has none."""
        upper = self.low > -self.high
        low, high = np.minimum(self.low, -self.high), np.minimum(self.high, -self.low)
        below = np.logaddexp(log_ndtr(low), np.log(np.where(upper, 1 - u, u)) + log_mass)
        point = np.clip(ndtri_exp(below), low, high)
        return np.where(log_mass > -np.inf, np.where(upper, -point, point), 0.0)

    def draw(self, u: np.ndarray, bounded_below: bool) -> tuple[np.ndarray, np.ndarray]:
        """``quantile`` and ``log_mass``, much faster where plain CDFs keep their digits."""
        mass = top = ndtr(self.high)
        if bounded_below:
            mass = top - (bottom := ndtr(self.low))
        if mass.min() > 1e-280 and not (bounded_below and (mass < 1e-5 * top).any()):
            return ndtri(bottom + u * mass if bounded_below else u * mass), np.log(mass)
        log_mass = self.log_mass()
        return self.quantile(u, log_mass), log_mass


@cache
def _quadrature() -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.legendre.leggauss(48)


def rough_moments(low: float, high: float, width: float) -> tuple[float, float, float]:
    """The log mass, mean and variance of one interval, to a few digits, which is enough to plan."""
    if low + high > 0:
        log_mass, mean, variance = rough_moments(-high, -low, width)
        return log_mass, -mean, variance
    if width * (1 - low) < THIN:
        middle = high - width / 2
        return math.log(width) - (middle * middle + LOG_2PI) / 2, middle, width * width / 12
    if high < -30:  # out here the density is an exponential
        rate = -high - 2 / high
        span = min(rate * width, 700)
        cut = span / math.expm1(span)
        log_mass = math.log(math.expm1(-span) / high) - (high * high + LOG_2PI) / 2
        return log_mass, high - (1 - cut) / rate, (1 - cut * (cut + span)) / (rate * rate)
    low, high = max(low, -40), min(high, 40)
    mass = (math.erfc(-high / math.sqrt(2)) - math.erfc(-low / math.sqrt(2))) / 2
    at_low = math.exp(-(low * low + LOG_2PI) / 2) / mass
    at_high = math.exp(-(high * high + LOG_2PI) / 2) / mass
    mean = at_low - at_high
    return math.log(mass), mean, max(1 + (low - mean) * at_low - (high - mean) * at_high, 1e-9)
