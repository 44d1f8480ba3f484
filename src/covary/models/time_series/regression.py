"""The regression of a row's change on its predictors, under a prior learned from the table.

The prior is of the Minnesota kind: a random walk, with every coefficient pulled toward zero.

    coefficients = own + shared

``own`` is the effect of each term on its own column, and the columns are pulled toward a common
value. ``shared`` holds the effect of every predictor on every column, correlated across columns as
the noise is. The variances of both come from MacKay's evidence updates.
"""

from typing import NamedTuple

import numpy as np

_SHARED, _COMMON, _OWN = 0.02, 0.15, 0.05  # first guesses of the prior's variances
_SMALL, _WORTH = 0.005, 0.2  # each update also sees this variance, in so much of one coefficient
_FLAT = 1e4  # the constant's prior variance
_LEAST_NOISE = 1e-10  # of a column's variance. A column that never changes is all but exact.


class MinnesotaPrior(NamedTuple):
    shared: np.ndarray  # the variance for each kind of predictor, relative to the noise
    own: np.ndarray  # (terms, 2) the variances of the columns' mean effect, and of effects about it
    noise: np.ndarray  # (d, d)

    @classmethod
    def initial(cls, groups: np.ndarray, terms: int, noise: np.ndarray) -> "MinnesotaPrior":
        shared = np.r_[_FLAT, np.full(groups.max(), _SHARED)]
        return cls(shared, np.full((terms, 2), [_COMMON, _OWN]), np.diag(noise + _LEAST_NOISE))


class StepFit(NamedTuple):
    coefficients: np.ndarray  # (predictors, d)
    precision: np.ndarray  # of one column of them, in units of its noise
    prior: MinnesotaPrior  # as this fit would have it, with its noise


def regress(
    gram: np.ndarray, n: float, groups: np.ndarray, fixed: int, prior: MinnesotaPrior
) -> StepFit:
    """The fit from the Gram matrix of ``n`` rows of responses and then predictors.

    ``groups`` has the kind of each predictor. After the ``fixed`` ones come the terms.
    """
    d, k = len(prior.noise), len(groups)
    yy, xy, xx = gram[:d, :d], gram[d : d + k, :d], gram[d : d + k, d : d + k]
    size = np.r_[np.ones(fixed), d * (xx.diagonal()[fixed:] / n + _LEAST_NOISE)]
    penalty, weights = size / prior.shared[groups], np.linalg.inv(prior.noise)
    inverse = np.linalg.inv(xx + np.diag(penalty))
    hat = xx @ inverse

    # With the shared effects integrated out, the own effects are a generalised least squares.
    terms, columns = (k - fixed) // d, np.arange(k - fixed) % d
    left = penalty[fixed:, None] * inverse[fixed:]
    information = weights[np.ix_(columns, columns)] * (left @ xx[:, fixed:])
    own_cov = np.linalg.inv(information + _own_precision(prior.own[:terms], d))
    own = np.zeros((k, d))
    own[np.arange(fixed, k), columns] = effects = own_cov @ (left @ xy * weights[columns]).sum(1)
    shared = inverse @ (xy - xx @ own)

    coefficients, used = own + shared, hat.diagonal()
    squares = yy - coefficients.T @ xy - (xy - xx @ coefficients).T @ coefficients
    spent = used.sum() + np.bincount(columns, (own_cov * information).sum(axis=1), d)
    free = np.maximum(n - spent - 2, n / 4)  # less 2, as in the variance of Student's t
    noise = _shrunk_noise((squares + squares.T) / 2 / np.sqrt(np.outer(free, free)), free.mean())

    kinds = len(prior.shared)
    sizes = np.bincount(groups, size * (shared @ weights * shared).sum(axis=1), kinds)
    variances = (sizes + _WORTH * _SHARED) / (d * np.bincount(groups, used, kinds) + _WORTH)
    variances[0] = _FLAT
    spread = _own_variances(effects.reshape(terms, d), own_cov, prior.own[:terms])
    # The own effects are uncertain too, which a weaker penalty on every term stands for.
    own_variance = np.repeat(prior.own[:terms].sum(axis=1), d) / (d * noise.diagonal()[columns])
    penalty[fixed:] = 1 / (1 / penalty[fixed:] + own_variance)
    return StepFit(coefficients, xx + np.diag(penalty), MinnesotaPrior(variances, spread, noise))


def _own_precision(variances: np.ndarray, d: int) -> np.ndarray:
    """For each term down a diagonal, the precision of its effects on the ``d`` columns."""
    term = np.repeat(np.arange(len(variances)), d)
    mean, spread = variances[term].T
    return np.diag(1 / spread) + (term[:, None] == term) * (1 / (d * mean) - 1 / spread) / d  # type: ignore[no-any-return]


def _own_variances(effects: np.ndarray, cov: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """MacKay's update of ``MinnesotaPrior.own``, from the posterior of ``(terms, d)`` effects."""
    terms, d = effects.shape
    cov = np.einsum("titj->tij", cov.reshape(terms, d, terms, d))
    of_mean = cov.sum(axis=(1, 2)) / d**2
    used = [1, d - 1] - np.c_[of_mean, np.einsum("tii->t", cov) - d * of_mean] / prior
    squares = np.c_[effects.mean(axis=1) ** 2, d * effects.var(axis=1)]
    return (squares + _WORTH * _SMALL) / (used + _WORTH)  # type: ignore[no-any-return]


def _shrunk_noise(cov: np.ndarray, n: float) -> np.ndarray:
    """The covariance under the likeliest inverse Wishart prior that is centred on its diagonal."""
    from scipy.special import gammaln

    d, variances = len(cov), cov.diagonal().clip(0) + _LEAST_NOISE
    sd = np.sqrt(variances)
    correlation = cov / np.outer(sd, sd)
    np.fill_diagonal(correlation, 1)
    spectrum, axes = np.linalg.eigh(correlation)
    spectrum = spectrum.clip(0)
    rows = n * np.geomspace(1e-6, 10, 29)[:, None]
    dof, j = rows + d + 1, np.arange(d)
    evidence = gammaln((dof + n - j) / 2) - gammaln((dof - j) / 2)
    evidence += dof / 2 * np.log(rows) - (dof + n) / 2 * np.log(rows + n * spectrum)
    best = rows[evidence.sum(axis=1).argmax(), 0]
    return (axes * (n * spectrum + best) / (n + best)) @ axes.T * np.outer(sd, sd)  # type: ignore[no-any-return]
