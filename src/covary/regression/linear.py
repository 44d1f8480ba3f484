"""Linear regression: Gaussian weights, conditioned on the data."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from covary.algebra import arrays, backend, condition, tolerances
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array, known_any, namespace
from covary.algebra.belief import Belief
from covary.algebra.covariance import Diagonal
from covary.distributions.summary import Summary, text_table
from covary.errors import CovaryError
from covary.kernels.blas import map_blocks
from covary.names import Names, as_names
from covary.regression import evidence
from covary.regression.data import read_data, read_inputs, read_sd, row_names
from covary.regression.estimate import (
    RegressionEstimate,
    RegressionPrediction,
    undetermined,
    with_noise,
)
from covary.regression.reduction import Reduced

MOST_COLUMNS = 5_000


def regress(
    X: Any,
    y: Any,
    prior_sd: Any | Literal["auto"] = None,
    noise_sd: Any = None,
    intercept: bool = True,
) -> "Regression":
    """The weights ``w`` in ``y = intercept + X w + noise``, given the data.

    ``X`` is an array or a frame, and ``y`` a vector or the name of a column. A NaN in ``y`` was not
    observed. ``prior_sd=None`` is a flat prior and gives least squares; a number gives ridge, with
    penalty ``(noise_sd / prior_sd)²``; ``"auto"`` maximises the evidence. ``noise_sd=None``
    estimates the noise. The intercept always has a flat prior.

    >>> regress({"dose": [0, 1, 2, 3]}, [1.1, 2.9, 5.2, 6.8]).summary()
    variable   estimate      sd  95% low  95% high
    intercept     1.090   0.169    0.361     1.819
    dose         1.9400  0.0906   1.5504    2.3296
    """
    x, y, columns = read_data(X, y)
    if len(columns) > MOST_COLUMNS:
        raise CovaryError(
            f"X has {len(columns):,} columns, and the limit is {MOST_COLUMNS:,}. With few rows, a "
            "GaussianProcess with a linear kernel is the same model."
        )
    if not x.shape[-2] or known_any(namespace(y).all(y != y, axis=-1)):
        raise CovaryError("There are no rows with a value of y to learn from.")
    if isinstance(prior_sd, str) and prior_sd != "auto":
        raise CovaryError(f"prior_sd is {prior_sd!r}, but must be None, a number or 'auto'.")
    return Regression(Reduced.of(x, y), columns, prior_sd, noise_sd, intercept)


class Regression:
    """What ``regress`` learned: ``weights``, ``noise_sd``, ``prior_sd`` and ``n``."""

    def __init__(
        self, reduced: Reduced, columns: Names, prior_sd: Any, noise_sd: Any, intercept: bool
    ) -> None:
        self._reduced, self._columns = reduced, columns
        self._options, self._intercept = (prior_sd, noise_sd, intercept), intercept
        self._names = as_names(["intercept", *columns], "the weights") if intercept else columns
        table = reduced.columns(centered=intercept).mT
        eps, count = arrays.epsilon(table), reduced.count - int(intercept)
        # Centring shrinks a column, but not the round-off that its values came with.
        error = 2 * reduced.eps * arrays.norms(reduced.columns(centered=False))[..., :-1]
        floor = tolerances.cancellation(eps)
        matrix, y, misfit = condition.reduce_readings(table[..., :-1], table[..., -1], floor, error)

        prior = (
            None
            if prior_sd is None or isinstance(prior_sd, str)
            else read_sd(prior_sd, "prior_sd", table)
        )
        noise = None if noise_sd is None else read_sd(noise_sd, "noise_sd", table)
        if prior_sd is None:
            used = arrays.total(arrays.cast(namespace(y).any(matrix != 0, axis=-1), y))
            noise = arrays.root(misfit / _residual_freedom(count, used)) if noise is None else noise
        elif prior is None or noise is None:
            if any(sd is not None and known_any(sd == 0) for sd in (prior, noise)):
                raise CovaryError(
                    "With one of prior_sd and noise_sd zero, the other must be given too."
                )
            _residual_freedom(count, 0)
            prior, noise, used = evidence.maximize(matrix, y, misfit, count, prior, noise)
        if noise_sd is not None and known_any((noise == 0) & (misfit > eps * arrays.squares(y))):
            raise CovaryError(
                "noise_sd is 0, but no weights fit the data exactly. Pass noise_sd=None."
            )

        self.prior_sd, self.noise_sd = prior, noise
        self._degrees_of_freedom = count - used if noise_sd is None else count + np.inf
        reading = Belief(y, Diagonal(noise[..., None] + 0 * y), eps=eps)
        belief = _prior(prior, y, eps)
        self._slopes = condition.observe(belief, matrix, reading).belief
        if prior is None:  # a flat prior has no centre, so starting from the answer refines it
            belief = belief.replace(mean=backend.detach(self._slopes.mean))
            self._slopes = condition.observe(belief, matrix, reading).belief
        # Centred columns say nothing about the level at the centre, so it stays independent.
        self._center = reduced.center() * int(intercept)
        self._level_sd = noise / namespace(y).sqrt(reduced.count) * int(intercept)

    @property
    def n(self) -> Any:
        """The number of rows that were used."""
        count = self._reduced.count
        return count if count.ndim or backend.is_hidden(count) else int(count)

    @property
    def weights(self) -> RegressionEstimate:
        """The Gaussian of the weights, with the intercept first."""
        belief = self._slopes
        if self._intercept:
            belief = beliefs.stack(self._values(0 * self._center[..., None, :-1]), belief)
        return RegressionEstimate._of(belief, self._names, self._degrees_of_freedom)

    def summary(self, level: float = 0.95) -> Summary:
        """Each weight's estimate, standard error and interval."""
        return self.weights.summary(level)

    def predict(self, X: Any, *, noise: bool = False) -> RegressionPrediction:
        """The joint Gaussian of the fitted line at these rows, or with ``noise`` of new readings.

        >>> fit = regress([0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8])
        >>> print(fit.predict([4, 5], noise=True).sd.round(3))
        [0.32  0.389]
        """
        x = read_inputs(X, self._columns, self._center)[0]
        x, count = arrays.cast(x, self._center) if backend.is_differentiable(x) else x, x.shape[-2]

        def block(start: int, stop: int) -> tuple[Array, Array]:
            values = self._values(x[..., start:stop, :])
            if known_any(unknown := values.unknown()):
                raise undetermined(
                    [start + arrays.first_true(unknown)[-1]], "the prediction in row "
                )
            variance = arrays.squares(values.factor) + (
                self.noise_sd[..., None] ** 2 if noise else 0
            )
            return arrays.nan_where(unknown, values.mean), arrays.root(variance)

        def joint(index: Sequence[int] | None) -> Belief:
            values = self._values(rows if index is None else arrays.take(rows, index, -2))
            return with_noise(values, self.noise_sd) if noise else values

        rows = backend.copy(x)
        chunk = max(2**15 // len(self._names), 512)
        parts = (
            map_blocks(block, max(count, 1), chunk) if type(x) is np.ndarray else [block(0, count)]
        )
        mean, sd = (arrays.join(list(column), -1, core=1) for column in zip(*parts, strict=True))
        return RegressionPrediction._lazily(mean, sd, joint, row_names(X), self._degrees_of_freedom)

    def update(self, X: Any, y: Any) -> "Regression":
        """The fit to the earlier rows and these, without needing the earlier rows again."""
        x, y, _ = read_data(X, y, self._columns, self._center)
        return Regression(Reduced.of(x, y, self._reduced), self._columns, *self._options)

    def __repr__(self) -> str:
        if self.noise_sd.ndim or backend.is_hidden(self.noise_sd):
            return f"Regression on {len(self._columns)} columns"
        noise = float(backend.to_numpy(self.noise_sd))
        table = text_table(self.weights._display()[1])
        return f"Regression on {self.n} rows, with noise sd {noise:.4g}\n{table}"

    def _values(self, x: Array) -> Belief:
        """The belief about the line at these rows, in the ``z`` of the slopes and one more."""
        offsets, slopes = x - self._center[..., None, :-1], self._slopes
        mean = self._center[..., -1:] + arrays.apply(offsets, slopes.mean)
        level = self._level_sd[..., None, None] + arrays.zeros((x.shape[-2], 1), mean)
        factor = arrays.join([arrays.matmul(offsets, slopes.factor), level], -1)
        if slopes.flat is None:
            return Belief(mean, factor, eps=slopes.eps)
        terms = abs(x) + (abs(self._center) + abs(self._reduced.origin))[..., None, :-1]
        flat = beliefs.move_flat(slopes, offsets, terms)
        return Belief(mean, factor, flat, eps=slopes.eps)


def _prior(sd: Array | None, like: Array, eps: float) -> Belief:
    zeros = arrays.zeros(like.shape[-1:], like)
    if sd is None:
        return beliefs.unknown(zeros)
    return Belief(zeros, Diagonal(zeros + sd[..., None]), eps=eps)


def _residual_freedom(count: Array, used: Array | int) -> Array:
    """The degrees of freedom that are left to estimate the noise from."""
    if known_any(count - used <= 0):
        raise CovaryError(
            "There are too few rows to estimate the noise: the weights can fit them all exactly. "
            "Pass noise_sd=, and prior_sd= too if there are more columns than rows."
        )
    return count - used
