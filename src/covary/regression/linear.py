"""Linear regression: Gaussian weights, conditioned on the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covary.algebra import arrays, backend, condition, tolerances
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array, known_any, namespace
from covary.algebra.belief import Belief
from covary.algebra.covariance import Diagonal
from covary.data import frames
from covary.data.memory import as_table
from covary.distributions.summary import Summary, text_table
from covary.errors import CovaryError, option
from covary.kernels.blas import map_blocks
from covary.names import Names, as_names
from covary.regression import evidence
from covary.regression.data import aligned, read_data, read_inputs, read_sd, row_names
from covary.regression.design import Design
from covary.regression.estimate import (
    RegressionEstimate,
    RegressionPrediction,
    undetermined,
    with_noise,
)
from covary.regression.reduction import Reduced


class Regression:
    """What ``regress`` learned: ``weights``, ``noise_sd``, ``prior_sd``, ``n`` and ``notes``.

    >>> import covary as cv
    >>> fit = cv.regress([0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8])
    >>> print(fit.weights.mean.round(2), fit.n)
    [1.09 1.94] 4
    """

    def __init__(
        self,
        reduced: Reduced,
        columns: Names,
        prior_sd: Any,
        noise_sd: Any,
        intercept: bool,
        design: Design | None = None,
    ) -> None:
        self._reduced, self._columns, self._design = reduced, columns, design
        self.notes = () if design is None else design.schema.notes
        self._options, self._intercept = (prior_sd, noise_sd, intercept, design), intercept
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
        self._degrees_of_freedom = (count - used if noise_sd is None else count + np.inf)[..., None]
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

    @property
    def r_squared(self) -> Array:
        """The explained share of the variance of ``y``, or without an intercept of its squares."""
        y = (table := self._reduced.columns(centered=self._intercept))[..., -1, :]
        residuals = y - arrays.apply(table[..., :-1, :].mT, self._slopes.mean)
        return 1 - arrays.squares(residuals) / arrays.nonzero(arrays.squares(y))

    def summary(self, level: float = 0.95) -> Summary:
        """Each weight's estimate, standard error and interval.

        >>> import covary as cv
        >>> fit = cv.regress([0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8])
        >>> print(fit.summary(0.95).low.round(2))
        [0.36 1.55]
        """
        return self.weights.summary(level)

    def predict(self, X: Any, *, noise: bool = False) -> RegressionPrediction:
        """The joint Gaussian of the fitted line at these rows, or with ``noise`` of new readings.

        >>> import covary as cv
        >>> fit = cv.regress([0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8])
        >>> print(fit.predict([4, 5], noise=True).sd.round(3))
        [0.32  0.389]
        """
        x = read_inputs(self._encoded(X), self._columns, self._center)[0]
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
        """The fit to the earlier rows and these, without needing the earlier rows again.

        >>> import covary as cv
        >>> fit = cv.regress([0, 1, 2], [1.1, 2.9, 5.2])
        >>> print(fit.update([3], [6.8]).weights.mean.round(2))
        [1.09 1.94]
        """
        if self._design is not None:
            y = (
                frames.to_matrix(X := as_table(X), [y])[:, 0]
                if isinstance(y, str)
                else aligned(X, y, None)
            )
        x, y, _ = read_data(self._encoded(X), y, self._columns, self._center)
        return Regression(Reduced.of(x, y, self._reduced), self._columns, *self._options)

    def __repr__(self) -> str:
        if self.noise_sd.ndim or backend.is_hidden(self.noise_sd):
            return f"Regression on {len(self._columns)} columns"
        return describe(self.n, self.noise_sd, self.weights, self.notes)

    def _encoded(self, X: Any) -> Any:
        return X if self._design is None else self._design.read(X)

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


def describe(rows: int, noise_sd: Array, weights: RegressionEstimate, notes: Sequence[str]) -> str:
    """A regression as text."""
    title = f"Regression on {rows} rows, with noise sd {float(backend.to_numpy(noise_sd)):.4g}"
    return "\n".join([title, text_table(weights._display()[1]), *notes])


def _prior(sd: Array | None, like: Array, eps: float) -> Belief:
    zeros = arrays.zeros(like.shape[-1:], like)
    if sd is None:
        return beliefs.unknown(zeros)
    return Belief(zeros, Diagonal(zeros + sd[..., None]), eps=eps)


def _residual_freedom(count: Array, used: Array | int) -> Array:
    """The degrees of freedom that are left to estimate the noise from."""
    if known_any(count - used <= 0):
        way_out = "noise_sd=, and prior_sd= too if there are more columns than rows"
        raise CovaryError(
            "There are too few rows to estimate the noise: the weights can fit them all exactly. "
            f"Pass {option('columns', python=way_out)}."
        )
    return count - used
