"""How far from an estimated mean the rows of a Gaussian fall.

Chi-squared holds only if the mean and covariance are known. With ``n`` rows, ``k`` seen cells and
the squared distance ``D`` under the maximum-likelihood fit, the exact laws are

    a row of the fit:   1 - D / (n - 1)        ~ Beta((n - 1 - k) / 2, k / 2)
    a new row:          1 / (1 + D / (n + 1))  ~ Beta((n - k) / 2, k / 2)

Holes and shrinkage keep the form, with constants that are found by matching moments.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from covary.algebra import arrays, tolerances
from covary.distributions.holes import Solver
from covary.models.estimation.uncertainty import Uncertainty

if TYPE_CHECKING:
    from covary.models.model import Model

_KNOTS = 512
_CUBIC = np.linalg.inv(np.vander([-1.0, 0, 1, 2]))  # from four values to the cubic through them
_NULLS: "WeakKeyDictionary[Model, dict[bool, Null]]" = WeakKeyDictionary()


class Law(NamedTuple):
    """``(1 + u / (1 - pull · u)) ** -gain ~ Beta(a, b)``, where ``u = scale · D``.

    The arrays have an entry for each number of cells, from zero.
    """

    scale: np.ndarray
    pull: float  # how hard a row drew the fit toward itself: zero for a new row
    gain: np.ndarray
    a: np.ndarray
    b: np.ndarray

    @classmethod
    def of_new_rows(cls, known: Uncertainty) -> "Law":
        """Each cell, given those before it, is Student's t and adds to ``log(1 + u)``."""
        from scipy.special import digamma

        size = len(known.counts)
        cells, columns = np.arange(size + 1), np.argsort(known.counts)[:: -(-size // 16)]
        given = np.maximum(cells - 1, 0)
        rows = known.rows(given[:, None], columns).mean(axis=1)
        a = np.maximum(known.freedom(given[:, None], columns).mean(axis=1), 1) / 2
        b, leverage = np.maximum(cells, 1) / 2, max(known.leverage, 0.01)
        steps = (digamma(a + 0.5) - digamma(a)) * np.interp(given, known.knots, known.stretch) ** 2
        steps *= leverage * (rows + 1)
        total = np.append(steps[0], np.cumsum(steps[1:])) / (rows + 1)
        gain = (digamma(a + b) - digamma(a)) / total
        return cls(leverage / known.bias / (rows + 1), 0, gain, a, b)

    @classmethod
    def of_fitted_rows(cls, n: float, shares: np.ndarray, scale: float, inflation: float) -> "Law":
        """``shares`` is the part of each principal variance that came from the rows themselves.

        The leverage of a row is then ``Σ shares · v²``, with ``v`` uniform on a sphere of ``n - 1``
        dimensions. ``inflation`` is what the covariance was multiplied by after trimming.
        """
        cells, sphere = np.arange(len(shares) + 1).clip(1), n - 1
        first, second = cells * shares.mean(), cells * (shares**2).mean()
        spread = np.maximum(sphere * second - first**2, arrays.DOUBLE * sphere * second)
        total = np.maximum((sphere + 2) * first * (sphere - first) / (2 * spread) - 1, 0)
        a, b = total * (1 - first / sphere), total * first / sphere
        ones = np.ones(len(cells))
        return cls(ones * scale / sphere, inflation, ones, a, b)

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


class Null(NamedTuple):
    """The p-values of a model's rows. A robust fit kept only those above ``trim``."""

    law: Law
    trim: float = 0
    beyond: Law | None = None  # for the rows that were set aside, which the fit has not seen

    @classmethod
    def of(cls, model: "Model", fitted: bool) -> "Null":
        """For the rows that the model was fitted to, or for new ones."""
        if fitted not in (known := _NULLS.setdefault(model, {})):
            known[fitted] = cls._derive(model, fitted)
        return known[fitted]

    @classmethod
    def _derive(cls, model: "Model", fitted: bool) -> "Null":
        known, robust = model.uncertainty, model.robust or {}
        new = Law.of_new_rows(known)
        if not fitted or known.leverage < 0.01:  # such a fit hardly depends on any one row
            return cls(new)
        shares = np.ones(len(model.names))
        if model.shrink and (live := model.gaussian.sd > 0).any():
            variances = np.linalg.eigvalsh(model.gaussian.corr[live][:, live])
            shares = np.clip(1 - model.shrink / variances, 0, 1)
        scale, inflation = known.leverage / known.bias, robust.get("inflation", 1)
        law = Law.of_fitted_rows(model.n, shares, scale, inflation)
        return cls(law, robust.get("trim", 0), new)

    def p_value(self, distance: np.ndarray, cells: np.ndarray) -> np.ndarray:
        p = self.law.p_value(distance, cells)
        if self.trim and self.beyond is not None:
            aside = np.flatnonzero(p < self.trim)
            p[aside] = self.beyond.p_value(distance[aside], cells[aside]).clip(0, self.trim)
        return p

    def sets_aside(self, distance: np.ndarray, cells: np.ndarray) -> np.ndarray | bool:
        """Which rows a robust fit would not keep."""
        return self.trim > 0 and distance > self.law.quantile(self.trim)[cells]


class Signature(NamedTuple):
    """Sums over rows, by which a model knows the table that it was fitted to, keeping no row."""

    rows: float = 0
    cells: float = 0
    distance: float = 0
    capped: float = 0  # the same, without the outliers' share

    @classmethod
    def of(cls, distance: np.ndarray, cells: np.ndarray, rows: Any) -> "Signature":
        capped = np.minimum(distance, 10 * cells)
        return cls(int(rows), float(cells.sum()), float(distance.sum()), float(capped.sum()))

    @classmethod
    def of_rows(cls, solver: Solver, rows: np.ndarray) -> "Signature":
        distance, cells = solver.distance(rows)
        return cls.of(distance, cells, len(rows) - np.isnan(rows[cells == 0]).all(axis=1).sum())

    def __add__(self, other: "Signature") -> "Signature":  # type: ignore[override]
        return Signature(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def matches(self, model: "Model") -> bool:
        """At the likelihood's maximum, the squared distances add up to the number of cells."""
        known = model.uncertainty
        if model.robust is not None:
            rows, miss = model.robust.get("rows"), self.capped - model.robust.get("distance", 0)
        else:
            lent = (1 - known.cost**0.5 - model.shrink) / max(known.leverage, 0.01)
            total = (self.cells - model.n * model.gaussian.rank * lent) * known.bias
            rows, miss = model.n, self.distance - total
        return self.rows == rows and abs(miss) <= tolerances.SAME_TABLE * self.cells**0.5
