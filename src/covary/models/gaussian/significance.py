"""How far from an estimated mean the rows of a Gaussian fall.

Chi-squared holds only if the mean and covariance are known. With ``n`` rows, ``k`` seen cells and
the squared distance ``D`` under the maximum-likelihood fit, the exact laws are

    a row of the fit:   1 - D / (n - 1)        ~ Beta((n - 1 - k) / 2, k / 2)
    a new row:          1 / (1 + D / (n + 1))  ~ Beta((n - k) / 2, k / 2)

Holes and shrinkage keep the form, with constants that are found by matching moments.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays
from covary.models.gaussian.posterior import FitPosterior

_FAINT = 1e-9  # the least leverage that a fit is credited with
_KNOTS = 512
_CUBIC = np.linalg.inv(np.vander([-1.0, 0, 1, 2]))  # from four values to the cubic through them


class DistanceLaw(NamedTuple):
    """``(1 + u / (1 - pull · u)) ** -gain ~ Beta(a, b)``, where ``u = scale · D``.

    The arrays have an entry for each number of cells, from zero.
    """

    scale: np.ndarray
    pull: float  # how hard a row drew the fit toward itself: zero for a new row
    gain: np.ndarray
    a: np.ndarray
    b: np.ndarray

    @classmethod
    def of_new_rows(cls, posterior: FitPosterior) -> "DistanceLaw":
        """Each cell, given those before it, is Student's t and adds to ``log(1 + u)``."""
        from scipy.special import digamma

        cells = np.arange(len(posterior.counts) + 1)
        given = np.maximum(cells - 1, 0)
        columns = np.argsort(posterior.counts)[:: -(-len(posterior.counts) // 16)]
        rows = posterior.rows(given[:, None], columns).mean(axis=1)
        freedom = posterior.freedom(given[:, None], columns).mean(axis=1)
        a, b, leverage = (
            np.maximum(freedom, 1) / 2,
            cells.clip(1) / 2,
            max(posterior.leverage, _FAINT),
        )
        # The mean of log(1 + c t² / freedom) is known at c = 1 and near 0, and interpolated.
        c = leverage * posterior.residual_share(given)
        at_one, near_zero = 1 / (digamma(a + 0.5) - digamma(a)), np.maximum(2 * a - 2, a)
        steps = (rows + 1) * c / (near_zero + np.minimum(c, 1) * (at_one - near_zero))
        total = np.append(steps[0], np.cumsum(steps[1:])) / (rows + 1)
        gain = (digamma(a + b) - digamma(a)) / total
        return cls(leverage / posterior.bias / (rows + 1), 0, gain, a, b)

    @classmethod
    def of_fitted_rows(cls, n: float, posterior: FitPosterior, inflation: float) -> "DistanceLaw":
        """``inflation`` is what the covariance was multiplied by after trimming.

        The leverage of a row is ``Σ share · v²``, with ``v`` uniform on a sphere of ``n - 1``
        dimensions, and ``share`` the part of each principal variance that came from the rows.
        """
        cells, sphere = np.arange(len(posterior.counts) + 1).clip(1), n - 1
        first, second = np.multiply.outer(posterior.rows_share, cells)
        spread = np.maximum(sphere * second - first**2, arrays.DOUBLE * sphere * second)
        total = np.maximum((sphere + 2) * first * (sphere - first) / (2 * spread) - 1, 0)
        a, b = total * (1 - first / sphere), total * first / sphere
        ones = np.ones(len(cells))
        return cls(ones * posterior.leverage / posterior.bias / sphere, inflation, ones, a, b)

    def p_value(self, distance: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The chance of a larger squared distance, to six digits. Near 1e-200 it becomes zero.

        It is interpolated, as the incomplete beta function takes longer than the distances do.
        """
        if not len(cells):
            return np.empty(0)
        span = slice(fewest := int(cells.min()), int(cells.max()) + 1)
        which = cells - np.intp(fewest) if span.stop > fewest + 1 else np.intp(0)
        reaches, tables = zip(*map(_cubics, self.a[span], self.b[span]), strict=True)
        u = distance * self.scale[span].take(which)
        if self.pull:
            with np.errstate(divide="ignore"):
                u /= np.maximum(1 - self.pull * u, 0)
        place = np.log1p(u, out=u)
        place *= (self.gain[span] / reaches * _KNOTS**2).take(which)
        np.minimum(np.sqrt(place, out=place), _KNOTS, out=place)
        knot = place.astype(np.intp)
        place -= knot
        knot += which * (_KNOTS + 1)
        cubic, square, line, constant = np.concatenate(tables).take(knot, axis=0).T
        log_p = cubic * place
        for coefficient in square, line:
            log_p += coefficient
            log_p *= place
        log_p += constant
        return np.exp(np.minimum(log_p, 0, out=log_p), out=log_p)  # type: ignore[no-any-return]

    def quantile(self, p_value: float) -> np.ndarray:
        """The squared distance that has this p-value, for each number of cells."""
        from scipy.special import betaincinv

        ratio = betaincinv(self.a, self.b, p_value) ** (-1 / self.gain) - 1
        return ratio / (1 + self.pull * ratio) / self.scale  # type: ignore[no-any-return]


@lru_cache(1024)
def _cubics(a: float, b: float) -> tuple[float, np.ndarray]:
    """For ``x = -log Beta(a, b)``: where its tail counts as zero, and the tail's log by ``√x``."""
    from scipy.special import betainc

    lengths = np.geomspace(1e-14, 700, 200)
    reach = lengths[betainc(a, b, np.exp(-lengths)) > 1e-200].max(initial=lengths[0])
    log_p = np.log(betainc(a, b, np.exp(-reach * (np.arange(_KNOTS + 2) / _KNOTS) ** 2)))
    log_p = np.append(log_p[:4] @ [4, -6, 4, -1], log_p)  # the first cubic, one knot back
    pieces = np.lib.stride_tricks.sliding_window_view(log_p, 4) @ _CUBIC.T
    return reach, np.vstack([pieces, [0, 0, 0, -np.inf]])


class NullLaw(NamedTuple):
    """The p-values of a model's rows. A robust fit kept only those above ``trim``."""

    law: DistanceLaw
    trim: float = 0
    beyond: DistanceLaw | None = (
        None  # for the rows that were set aside, which the fit has not seen
    )

    @classmethod
    def of_new_rows(cls, posterior: FitPosterior) -> "NullLaw":
        return cls(DistanceLaw.of_new_rows(posterior))

    @classmethod
    def of_fitted_rows(
        cls, posterior: FitPosterior, n: float, robust: dict[str, float]
    ) -> "NullLaw":
        if posterior.leverage < _FAINT:  # no one row bears on the fit, so this is chi-squared
            many = np.full(len(posterior.counts), 1e4 * len(posterior.counts))
            return cls.of_new_rows(FitPosterior(many, many, posterior.bias))
        law = DistanceLaw.of_fitted_rows(n, posterior, robust.get("inflation", 1))
        return cls(law, robust.get("trim", 0), DistanceLaw.of_new_rows(posterior))

    def p_value(self, distance: np.ndarray, cells: np.ndarray) -> np.ndarray:
        p = self.law.p_value(distance, cells)
        if self.trim and self.beyond is not None:
            aside = np.flatnonzero(p < self.trim)
            p[aside] = self.beyond.p_value(distance[aside], cells[aside]).clip(0, self.trim)
        return p

    def sets_aside(self, distance: np.ndarray, cells: np.ndarray) -> np.ndarray | bool:
        """Which rows a robust fit would not keep."""
        return self.trim > 0 and distance > self.law.quantile(self.trim)[cells]
