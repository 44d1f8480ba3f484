"""The two-part model (Duan and others, 1983) of a column whose cells pile up at a limit."""

from typing import NamedTuple

import numpy as np

from covary.models.mixture.margins import LEAST_NOISE, Encoding

_MEAN_ROWS, _VARIANCE_ROWS = 1, 2  # that the other components' cells are worth in a component
_OUTSIDE, _OUTSIDE_SD = 1, 0.1  # a normal so far past a limit has all its cells put at that limit
_INWARD = np.array([1, -1])  # from the low limit and from the high one


class TwoParts(NamedTuple):
    """A latent variable ``(parts, components)``: a normal off the piles, and then each pile."""

    log_share: np.ndarray
    mean: np.ndarray
    variance: np.ndarray  # zero for a pile

    @classmethod
    def of(
        cls, encoding: Encoding, column: int, cells: np.ndarray, weights: np.ndarray, prior: float
    ) -> "TwoParts":
        """``weights`` has a column for each component, in which all rows are worth ``prior``."""
        piled = encoding.piled[:, column]
        limits, gaps = encoding.limits[piled, column], (encoding.gaps[:, column] * _INWARD)[piled]
        at_pile = cells == limits[:, None]
        off = (cells == cells) & ~at_pile.any(axis=0)
        y = np.where(off, encoding.column_to_latent(column, cells), 0)
        sums = np.vstack([y, y * y, off, at_pile]) @ weights
        (total, squares), counts = sums[:2], sums[2:]
        overall = counts.sum(axis=1, keepdims=True) + 1
        shares = counts + prior * overall / overall.sum()
        centre = total.sum() / overall[0]
        mean = (total + _MEAN_ROWS * centre) / (counts[0] + _MEAN_ROWS)
        scatter = squares + _MEAN_ROWS * centre**2 - (counts[0] + _MEAN_ROWS) * mean**2
        pooled = scatter.clip(0).sum() / overall[0] + LEAST_NOISE
        means, variances = np.zeros((2, *shares.shape))
        means[0], means[1:] = mean, (encoding.column_to_latent(column, limits) - gaps)[:, None]
        variances[0] = (scatter.clip(0) + _VARIANCE_ROWS * pooled) / (counts[0] + _VARIANCE_ROWS)
        return cls(np.log(shares / shares.sum(axis=0)), means, variances)

    def take(self, which: np.ndarray | slice) -> "TwoParts":
        return TwoParts._make(field[:, which] for field in self)

    def times(self, pull: np.ndarray, precision: np.ndarray | float = 0) -> "TwoParts":
        """Bayes' rule, for a likelihood of ``exp(pull y - precision y² / 2)``."""
        shrink = 1 / (1 + precision * self.variance)
        mean = (self.mean + pull * self.variance) * shrink
        exponent = pull * mean + (pull - precision * self.mean) * self.mean * shrink
        log = self.log_share + (exponent + np.log(shrink)) / 2
        return TwoParts(log - np.logaddexp.reduce(log), mean, self.variance * shrink)

    def censored(self, encoding: Encoding, column: int) -> "Normals":
        """Normals whose cells are distributed as these parts, once they are put within limits.

        Some of the first part falls on the piles, so that much of their weight goes to it.
        """
        from scipy.special import ndtr

        inward = _INWARD[piled := encoding.piled[:, column], None]
        limits = encoding.limits[piled, column, None] + inward * encoding.support.whole[column] / 2
        edges = encoding.column_to_latent(column, limits)
        weight, mean, sd = np.exp(self.log_share), np.array(self.mean), np.sqrt(self.variance)
        fallen = ndtr(inward * (edges - mean[0]) / sd[0])
        weight[0] /= np.maximum(1 - fallen.sum(axis=0), 1e-3)
        weight[1:] = (weight[1:] - weight[0] * fallen).clip(0)
        mean[1:], sd[1:] = edges - inward * _OUTSIDE, _OUTSIDE_SD
        return Normals((weight / weight.sum(axis=0)).T, mean.T, sd.T)


class Normals(NamedTuple):
    """Mixtures of latent normals, ``(..., parts)``."""

    weight: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    @np.errstate(all="ignore")
    def log_masses(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The log probability of each part and a range, which is given for each mixture."""
        from covary.distributions.box.interval import Interval

        ranges = Interval.in_sds(low[..., None], high[..., None], self.mean, self.sd)
        return np.log(self.weight) + ranges.log_mass()  # type: ignore[no-any-return]

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.log_masses(low, high), axis=-1)  # type: ignore[no-any-return]

    def within(self, low: np.ndarray, high: np.ndarray) -> "Normals":
        """With the weights that the parts have, given a range."""
        log = self.log_masses(low, high)
        return self._replace(weight=np.exp(log - np.logaddexp.reduce(log, -1, keepdims=True)))

    def normal_scores(self, points: np.ndarray) -> np.ndarray:
        """The standard normal quantile of each mixture's CDF at a point."""
        from scipy.special import ndtri_exp

        far = np.full(points.shape, np.inf)
        below, above = self.log_mass(-far, points), self.log_mass(points, far)
        return np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))  # type: ignore[no-any-return]
