"""Gaussian processes: the same conditioning step, over the values of a function."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from covary.algebra import arrays, backend, condition, conversion, density, linalg, tolerances
from covary.algebra.backend import Array, detach, known_any, namespace
from covary.algebra.belief import Belief
from covary.algebra.covariance import Diagonal
from covary.algebra.factorize import factorize, pivot
from covary.algebra.triangle import Triangle
from covary.errors import CovaryError
from covary.names import Names
from covary.regression.data import read_data, read_inputs, read_sd, row_names
from covary.regression.estimate import RegressionPrediction, check_count, with_noise
from covary.regression.kernel import Kernel


class _Weights(NamedTuple):
    """``f(x) = mean + features(x) @ w + a remainder`` that the data say nothing about.

    The features of a point are its covariances with the data, solved against ``basis``.
    """

    basis: Triangle
    weights: Array
    spread: Array  # the factor of the weights
    log_evidence: Array


class GaussianProcess:
    """A Gaussian over functions, read with independent noise of sd ``noise_sd``.

    ``kernel(A, B)`` gives the covariances between the rows of two arrays, of shapes ``(n, p)`` and
    ``(m, p)``; scikit-learn's kernels do. ``mean`` is the prior mean: a number or ``mean(A)``.

    >>> process = GaussianProcess(lambda a, b: np.exp(-((a - b.T) ** 2) / 2), noise_sd=0.1)
    >>> process.given([0, 1], [0, 1]).predict([0.5, 3]).summary()
    variable  estimate     sd  95% low  95% high
    0            0.546  0.191    0.172     0.920
    1            0.199  0.987   -1.735     2.134
    """

    def __init__(
        self, kernel: Callable[[Any, Any], Any], noise_sd: Any = 0.0, *, mean: Any = 0.0
    ) -> None:
        self._kernel, self._mean, self.noise_sd = Kernel(kernel), mean, noise_sd
        self.x: Array | None = None
        self.y: Array | None = None
        self._columns: Names | None = None
        self._learned: _Weights | None = None
        if isinstance(noise_sd, int | float):
            read_sd(noise_sd, "noise_sd", np.zeros((0, 0)))

    @property
    def log_evidence(self) -> Array:
        """The log density of all the data so far, which is what hyperparameters maximise."""
        return 0.0 if self._learned is None else self._learned.log_evidence

    def given(self, x: Any, y: Any) -> "GaussianProcess":
        """The process after the readings ``y`` at ``x``, and any earlier ones. NaN was not read.

        >>> process = GaussianProcess(lambda a, b: np.exp(-((a - b.T) ** 2) / 2), noise_sd=1)
        >>> print(process.given([0], [4]).predict([0]).mean.round(9))
        [2.]
        """
        x, y, columns = read_data(x, y, self._columns, self._like())
        if not y.shape[-1]:
            return self
        if self.x is not None:
            x, y = arrays.join([self.x, x], -2), arrays.join([self.y, y], -1, core=1)
        check_count(y.shape[-1], "A Gaussian process on", "Thin the data, or use regress.")
        after = copy(self)
        after.x, after.y, after._columns = backend.copy(x), backend.copy(y), columns
        after._learned = after._learn()
        return after

    def predict(self, x: Any, *, noise: bool = False) -> RegressionPrediction:
        """The joint Gaussian of the function at these points, or with ``noise`` of new readings.

        >>> process = GaussianProcess(lambda a, b: np.exp(-((a - b.T) ** 2) / 2), noise_sd=1)
        >>> print(process.predict([0, 1], noise=True).cov.round(2))
        [[2.   0.61]
         [0.61 2.  ]]
        """
        names = row_names(x)
        x = backend.copy(read_inputs(x, self._columns, self._like())[0])
        noise_sd, means, variances = read_sd(self.noise_sd, "noise_sd", x), [], []
        step = max(2**21 // (1 if self.y is None else max(self.y.shape[-1], 1)), 256)
        for points in arrays.row_blocks(x, step):
            (values, features), prior = self._project(points), self._kernel.variances(points)
            remainder, eps = prior - arrays.squares(features), values.eps
            if known_any(remainder < -tolerances.kernel_error(eps) * prior):
                raise self._kernel.indefinite("it gives a point a negative variance")
            floor = tolerances.rank_pivot(eps, 1) * prior
            means.append(values.mean)
            remainder = arrays.keep(remainder > floor, remainder)
            variances.append(remainder + arrays.squares(values.factor))
        mean, variance = (arrays.join(parts, -1, core=1) for parts in (means, variances))

        def joint(index: Sequence[int] | None) -> Belief:
            values = self._joint(x if index is None else arrays.take(x, index, -2))
            return with_noise(values, noise_sd) if noise else values

        sd = arrays.root(variance + noise_sd[..., None] ** 2 if noise else variance)
        return RegressionPrediction._lazily(mean, sd, joint, names)

    def sample(self, x: Any, n: int | None = None, rng: Any = None) -> Array:
        """``n`` draws of the function at these points, of shape ``(n, points)``.

        >>> process = GaussianProcess(lambda a, b: np.exp(-((a - b.T) ** 2) / 2), noise_sd=1)
        >>> process.sample(np.linspace(0, 5, 20), 3, rng=0).shape
        (3, 20)
        """
        return self.predict(x).sample(n, rng)

    def __repr__(self) -> str:
        data = "" if self.y is None else f", given {self.y.shape[-1]} points"
        return f"GaussianProcess({self._kernel.function!r}, noise_sd={self.noise_sd!r}){data}"

    def _like(self) -> Array | None:
        """The array whose library new points follow."""
        if self.x is None and backend.is_differentiable(self.noise_sd):
            return self.noise_sd
        return self.x

    def _prior_mean(self, x: Array) -> Array:
        value = self._mean(x) if callable(self._mean) else self._mean
        mean = conversion.as_floats(value, "The prior mean", x)
        return (mean[..., 0] if mean.shape == (*x.shape[:-1], 1) else mean) + 0 * x[..., 0]

    def _learn(self) -> _Weights:
        x, y = self.x, self.y
        assert x is not None
        assert y is not None
        xp, cov, seen = namespace(x), self._kernel.own(x), y == y
        eps, noise = arrays.epsilon(cov), read_sd(self.noise_sd, "noise_sd", x)[..., None]
        residual = arrays.cast(y - self._prior_mean(x), cov)
        variance = arrays.cast(noise**2 + 0 * x[..., 0], cov)
        if backend.possibly(~seen):  # a hole becomes a reading of nothing, with density one
            cov = arrays.keep(seen[..., None] & seen[..., None, :], cov)
            residual = arrays.keep(seen, residual)
            variance = xp.where(seen, variance, 1 / (2 * np.pi))
        total = cov + arrays.diagonal_matrix(variance)
        lower = linalg.cholesky(detach(total))
        pivots = arrays.diagonal(lower) ** 2
        scale = tolerances.subtractable(eps) * arrays.diagonal(total)

        def from_readings() -> _Weights:
            """The basis is that of the noisy readings, so the weights are known exactly."""
            basis = Triangle(linalg.cholesky(total) if backend.is_differentiable(total) else lower)
            z = basis.solve(residual)
            log_evidence = density.log_normalizer(basis) - arrays.squares(z) / 2
            learned = _Weights(basis, z, cov[..., :0], log_evidence)
            return _with_fixed_shapes(learned) if backend.is_hidden(z) else learned

        def from_values() -> _Weights:
            """Adding so little noise to the kernel would round it away, so observe the values."""
            learned = self._observe(cov, residual, arrays.root(variance), seen)
            return _with_fixed_shapes(learned) if backend.is_hidden(residual + pivots) else learned

        self._kernel.spot_check(cov)
        plain = (pivots > scale) & (pivots > variance - scale) & self._kernel.is_symmetric(cov)
        return backend.choose(plain, from_readings, from_values)

    def _observe(self, cov: Array, residual: Array, sd: Array, seen: Array) -> _Weights:
        xp, eps = namespace(cov), arrays.epsilon(cov)
        try:
            basis = factorize(cov, "kernel(x, x)")
        except CovaryError as cause:
            raise self._kernel.indefinite(str(cause).split(". ")[0]) from None
        if basis.live is not None and backend.possibly(exact := xp.all((sd == 0) | ~seen, axis=-1)):
            # A point that the others determine still has a little variance, below the rank cut.
            z, prior = basis.solve(residual), basis.sort(arrays.root(arrays.diagonal(cov)))
            spread = xp.clip(arrays.norms(basis.only_live(z)), 1, 100)[..., None]
            allowed = 10 * tolerances.rank_pivot(eps, z.shape[-1]) ** 0.5 * spread * prior
            gap = arrays.keep(exact[..., None] & ~basis.live, z)
            if known_any(clash := basis.unsort(abs(gap) > allowed)):
                row = arrays.first_true(clash)[-1]
                raise CovaryError(
                    f"The data contradict each other: with no noise, y[{row}] cannot be what it "
                    "is, given the points at or near its x. Pass noise_sd=."
                )
            residual = residual - basis.unsort(arrays.keep(abs(gap) <= allowed, gap))
        factor = basis.factor()
        if basis.live is not None and linalg.is_single(factor):
            factor = factor[:, : np.count_nonzero(basis.live)]
        zeros = arrays.zeros(factor.shape[-1:], cov)
        prior = Belief(zeros, Diagonal(zeros + 1), eps=eps)
        update = condition.observe(prior, factor, Belief(residual, Diagonal(sd), eps=eps))
        return _Weights(basis, update.belief.mean, update.belief.factor, update.log_evidence)

    def _project(self, x: Array) -> tuple[Belief, Array]:
        """The belief about the part of the function that the data bear on, and its features."""
        mean = self._prior_mean(x)
        if self._learned is None:
            return Belief(mean, x[..., :0], eps=arrays.epsilon(x)), x[..., :0]
        basis, weights, spread, _ = self._learned
        cross = self._kernel.between(x, self.x)
        if backend.possibly(holes := namespace(cross).isnan(self.y)):
            cross = arrays.keep(~holes[..., None, :], cross)
        features = basis.only_live(basis.solve_columns(cross.mT).mT, columns=True)
        features = features[..., : weights.shape[-1]]
        mean = mean + arrays.apply(features, weights)
        return Belief(mean, arrays.matmul(features, spread), eps=arrays.epsilon(cross)), features

    def _joint(self, x: Array) -> Belief:
        check_count(x.shape[-2])
        (values, features), cov = self._project(x), self._kernel.own(x)
        # What is left is judged against the prior, since that is the scale of its round-off.
        unit = arrays.nonzero(arrays.root(abs(detach(arrays.diagonal(cov)))))
        scaled = (cov - arrays.gram(features)) / unit[..., None] / unit[..., None, :]
        remainder, unexplained = pivot((scaled + scaled.mT) / 2, unit, values.eps)
        explained = unexplained <= tolerances.kernel_error(values.eps)
        if known_any(~explained) or known_any(~self._kernel.is_symmetric(cov)):
            raise self._kernel.indefinite("it is not a covariance at these points")
        return values.replace(covariance=arrays.join([values.factor, remainder.factor()], -1))


def _with_fixed_shapes(learned: _Weights) -> _Weights:
    """The weights in shapes that do not depend on the method, as compiled code needs."""
    (lower, order, live), weights, spread, log_evidence = learned
    xp, shape = namespace(lower), lower.shape[:-1]
    order = xp.broadcast_to(arrays.arange(shape[-1], lower), shape) if order is None else order
    basis = Triangle(lower, order, xp.ones_like(order, dtype=xp.bool) if live is None else live)
    spread = arrays.widen(spread, shape[-1]) + 0 * weights[..., None]
    return _Weights(basis, weights, spread, log_evidence)
