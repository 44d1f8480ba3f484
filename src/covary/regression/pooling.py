"""Rubin's rules: one answer from the same analysis of several imputed tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from covary.algebra import arrays
from covary.algebra.belief import Belief
from covary.algebra.rotate import compress
from covary.distributions.gaussian import Gaussian, belief_of
from covary.distributions.summary import Summary
from covary.errors import CovaryError
from covary.names import align
from covary.regression.estimate import RegressionEstimate, RegressionPrediction
from covary.regression.linear import Regression, describe


def pool(fits: Iterable[Any], degrees_of_freedom: float | None = None) -> Any:
    """One estimate from the results on each table of ``impute(draws=)``, by Rubin's rules.

    ``fits`` are regressions, Gaussians, or pairs of an estimate and its standard error. The
    variance is the mean within tables, plus ``1 + 1 / m`` times that between them. Intervals use
    Student's t with Barnard and Rubin's (1999) degrees of freedom. Those of one complete table are
    a regression's own, and otherwise infinite unless given.

    >>> pool([(1.0, 0.3), (1.4, 0.3), (1.2, 0.3)]).summary()
    variable  estimate     sd  95% low  95% high
    0            1.200  0.379    0.390     2.010
    """
    if len(fits := list(fits) if isinstance(fits, Iterable) else [fits]) < 2:
        raise CovaryError(f"Pooling needs the results of 2 tables or more, not {len(fits)}.")
    if degrees_of_freedom is not None and not degrees_of_freedom > 0:
        raise CovaryError(f"degrees_of_freedom is {degrees_of_freedom!r}, but must be above 0.")
    if all(isinstance(fit, Regression | PooledRegression) for fit in fits):
        return PooledRegression(fits, complete=degrees_of_freedom)
    return _pool_estimates(list(map(_as_gaussian, fits)), degrees_of_freedom)


class PooledRegression:
    """Regressions on imputed tables, as one. It has the attributes of a ``Regression``."""

    def __init__(
        self, fits: Sequence[Any], notes: Iterable[str] = (), complete: float | None = None
    ) -> None:
        self._fits, self.n, self.notes = fits, fits[0].n, (*fits[0].notes, *notes)
        self._complete = complete  # the degrees of freedom of one table, if they were given
        self.weights = _pool_estimates([fit.weights for fit in fits], complete)
        self.noise_sd = np.sqrt(np.mean([fit.noise_sd**2 for fit in fits]))
        priors = [fit.prior_sd for fit in fits if fit.prior_sd is not None]
        self.prior_sd = np.mean(priors) if priors else None

    @property
    def mean(self) -> np.ndarray:
        """Of the weights, as for any other result of ``pool``."""
        return self.weights.mean  # type: ignore[no-any-return]

    @property
    def sd(self) -> np.ndarray:
        """The standard errors of the weights."""
        return self.weights.sd  # type: ignore[no-any-return]

    @property
    def r_squared(self) -> float:
        """The mean over the tables."""
        return float(np.mean([fit.r_squared for fit in self._fits]))

    def summary(self, level: float = 0.95) -> Summary:
        """Each weight's estimate, standard error and interval."""
        return self.weights.summary(level)

    def predict(self, X: Any, *, noise: bool = False) -> RegressionPrediction:
        """As ``Regression.predict``."""
        each = [fit.predict(X, noise=noise) for fit in self._fits]

        def joint(index: Sequence[int] | None) -> Belief:
            return _pool_beliefs([one._marginal(index or range(len(one.names))) for one in each])

        means, sds = np.array([[one.mean, one.sd] for one in each]).swapaxes(0, 1)
        sd, freedom = _rubin(means, sds, self._complete or each[0]._degrees_of_freedom)
        return RegressionPrediction._lazily(means.mean(axis=0), sd, joint, each[0].names, freedom)

    def update(self, X: Any, y: Any) -> "PooledRegression":
        """The fit to the earlier rows and these, which must have no holes in ``X``."""
        own_notes = self.notes[len(self._fits[0].notes) :]
        return PooledRegression([fit.update(X, y) for fit in self._fits], own_notes, self._complete)

    def __repr__(self) -> str:
        return describe(self.n, self.noise_sd, self.weights, self.notes)


def _as_gaussian(fit: Any) -> Gaussian:
    if isinstance(fit, Regression | PooledRegression | Gaussian):
        return fit if isinstance(fit, Gaussian) else fit.weights
    try:
        estimate, sd = fit
    except (TypeError, ValueError):
        raise CovaryError(
            f"Cannot pool a {type(fit).__name__}. Pass what regress returns for each table, or a "
            "pair of an estimate and its standard error."
        ) from None
    return Gaussian(estimate, sd=sd)


def _pool_estimates(each: Sequence[Gaussian], complete: Any = None) -> RegressionEstimate:
    first = each[0]
    if any(one.batch_shape for one in each):
        raise CovaryError("A batch cannot be pooled. Pass one result for each table.")
    orders = (align(first.names, one.names, "One of the results") for one in each)
    beliefs = [
        belief_of(one if order is None else one[list(first.names)])
        for one, order in zip(each, orders, strict=True)
    ]
    if complete is None:
        complete = np.mean([getattr(one, "_degrees_of_freedom", np.inf) for one in each])
    means, sds = np.array([[belief.mean, belief.sd()] for belief in beliefs]).swapaxes(0, 1)
    freedom = _rubin(means, sds, complete)[1]
    return RegressionEstimate._of(_pool_beliefs(beliefs), first.names, freedom, first._scalar)


def _pool_beliefs(beliefs: Sequence[Belief]) -> Belief:
    count, means = len(beliefs), np.array([belief.mean for belief in beliefs])
    between = (means - means.mean(axis=0)).T * np.sqrt((1 + 1 / count) / (count - 1))
    factor = np.hstack([between, *(belief.factor / np.sqrt(count) for belief in beliefs)])
    flat = next((belief.flat for belief in beliefs if belief.flat is not None), None)
    return Belief(means.mean(axis=0), compress(factor), flat)


@np.errstate(divide="ignore", invalid="ignore")
def _rubin(means: np.ndarray, sds: np.ndarray, complete: Any) -> tuple[np.ndarray, np.ndarray]:
    """The pooled sds and their degrees of freedom, from arrays with a row for each table."""
    count = len(means)
    between = (1 + 1 / count) * means.var(axis=0, ddof=1)
    total = between + np.mean(sds**2, axis=0)
    missing = np.where(total > 0, between / total, 0)
    observed = (1 - 2 / (complete + 3)) * complete * np.maximum(1 - missing, arrays.DOUBLE)
    observed = np.where(np.isinf(complete), np.inf, observed)
    return np.sqrt(total), 1 / (missing**2 / (count - 1) + 1 / observed)
