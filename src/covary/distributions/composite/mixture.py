"""A discrete joint over Gaussians."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from covary import kernels
from covary.algebra import arrays, backend
from covary.algebra.backend import Array, cached, detach, library, namespace, on_host
from covary.algebra.belief import Belief
from covary.algebra.covariance import ArrayMap, from_parts
from covary.data import frames
from covary.distributions import seeds
from covary.distributions.composite import pytree, quantiles
from covary.distributions.composite import weights as discrete
from covary.distributions.composite.base import RTOL, Composite, Screened
from covary.distributions.composite.bounds import Bounds
from covary.distributions.composite.parameters import read_components, read_weights
from covary.distributions.composite.rows import MixtureRows
from covary.distributions.composite.truncated import Truncated
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.names import Names

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability


class Mixture(Composite):
    """One of several Gaussians, each with a probability. It has the Gaussian's verbs.

    ``components`` is a Gaussian whose last batch axis counts them, or a list of Gaussians.
    ``weights`` are divided by their sum, and are equal by default. Evidence moves them.

    >>> kinds = Gaussian([[0, 0], [4, 2]], sd=1, names=["x", "y"])
    >>> m = Mixture(kinds, [0.75, 0.25])
    >>> m.given(x=3)
    Mixture of 1 variable, with weights 0.052, 0.948
    variable  mean    sd
    y         1.90  1.09
    """

    _log_weights: Array  # (..., k)
    _FIELDS = (*Composite._FIELDS, "log_weights")

    def __init__(self, components: Gaussian | Sequence[Gaussian], weights: Any = None) -> None:
        components = read_components(components)
        belief = components._proper("mixture")
        log_weights = read_weights(weights, components.batch_shape, belief.mean)
        belief = belief.promote(log_weights)
        vars(self).update(_belief=belief, _log_weights=arrays.cast(log_weights, belief.mean))
        vars(self).update(_names=components._names, _scalar=components._scalar)
        vars(self).update(_bounds=None, _log_evidence=0.0)
        if library(belief.mean) == "jax":
            pytree.register(Mixture)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes, which hold many mixtures over the same variables."""
        return self._shape[:-1]

    @property
    def weights(self) -> Array:
        """The probability of each component, of shape ``(..., k)``.

        >>> print(Mixture([Gaussian(0, sd=1), Gaussian(5, sd=2)], [3, 1]).weights)
        [0.75 0.25]
        """
        return namespace(self._log_weights).exp(
            arrays.over_batch(self._log_weights, 0, self._shape)
        )

    @property
    def components(self) -> Any:
        """A Gaussian whose last batch axis counts the components. After a range it is truncated.

        >>> print(Mixture([Gaussian(0, sd=1), Gaussian(5, sd=2)]).components.sd)
        [1. 2.]
        """
        return self._parts[self._names[0]] if self._scalar else self._parts

    def logpdf(self, x: Any) -> Array:
        """The log density at each point of ``x``, of shape ``(..., d)``. A NaN is not observed.

        On the support of a singular component, only the components of the lowest rank count.

        >>> print(Mixture(Gaussian([[-1], [1]], sd=1)).logpdf([0]).round(4))
        -1.4189
        """
        if self._reads_in_place(x):
            return self._rows.score(frames.Columns(x, frames.match(x, self._names)))
        x = self._points(x)
        count, lifted = self._shape[-1], self._lift(x, 1)
        is_little = math.prod(x.shape) * count < kernels.LARGE and backend.known_finite(x)
        if self._has_solver and not is_little:
            rows = frames.Columns(x.reshape(-1, x.shape[-1]), range(x.shape[-1]))
            return arrays.plain(self._rows.score(rows).reshape(x.shape[:-1]))
        if self._has_solver and x.size > 64 * x.shape[-1]:  # LAPACK for each beats a batch
            logs = np.moveaxis(np.array([each.logpdf(x) for each in self._members]), 0, -1)
        else:
            logs = self._parts.logpdf(lifted)
        ranks = discrete.ranks(self._named, lifted)
        return arrays.plain(discrete.reweigh(self._log_weights, logs, ranks)[1])

    def impute(self, x: Any) -> tuple[Any, Any]:
        """``(filled, sd)``: the mean and sd of each row's NaNs, given the rest of that row.

        >>> filled, sd = Mixture(Gaussian([[0, 0], [4, 2]], sd=1)).impute([2, np.nan])
        >>> print(filled, sd.round(3))
        [2. 1.] [0.    1.414]
        """
        if self._reads_in_place(x):
            return self._fill_columns(frames.Columns(x, frames.match(x, self._names)))
        if not self._has_solver:
            return super().impute(x)
        rows = self._points(x)
        columns = frames.Columns(rows.reshape(-1, rows.shape[-1]), range(rows.shape[-1]))
        filled, sd = (self._like(x, a.reshape(rows.shape)) for a in self._fill_columns(columns))
        return filled, sd

    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> Array:
        """``n`` draws, of shape ``(n, ..., d)``. Gradients pass only to the components.

        >>> Mixture(Gaussian([[0, 0], [4, 2]], sd=1)).sample(3, rng=0).shape
        (3, 2)
        """
        counts, like, size = seeds.read_counts(n), self._belief.mean, len(self._names)
        xp, shape = namespace(like), (*counts, *self.batch_shape)
        if library(like) != "numpy":
            # One call for all the noise, since a seed or a key would give the same again.
            z = seeds.standard_normal((*shape, size + 2), rng, like)
            u = xp.exp(-arrays.squares(z[..., size:]) / 2)  # which is uniform
            draws = from_belief(self._parts._belief).colorize(z[..., None, :size])
        else:
            generator = seeds.read_generator(rng)
            if not self.batch_shape:
                return self._unpack(self._draw(math.prod(counts), generator).reshape(*shape, size))
            u, draws = generator.random(shape), self._parts.sample(counts, generator)
        ends = xp.cumulative_sum(detach(self.weights), axis=-1)
        beyond = ends[..., :-1] <= u[..., None] * ends[..., -1:]
        chosen = xp.sum(xp.astype(beyond, arrays.arange(0, like).dtype), axis=-1)
        return self._unpack(xp.take_along_axis(draws, chosen[..., None, None], axis=-2)[..., 0, :])

    def prob(self, lower: Any = None, upper: Any = None, *, rtol: float = RTOL) -> "Probability":
        """The probability that ``lower <= x <= upper``, as ``Gaussian.prob`` gives it.

        >>> print(Mixture([Gaussian(-1, sd=1), Gaussian(1, sd=1)]).prob(upper=0).value.round(6))
        0.5
        """
        from covary.distributions.box.probability import Probability, read_box

        lower, upper = (self._lift(side, 1) for side in read_box(self, lower, upper))
        each = self._parts.prob(lower, upper, rtol=rtol)
        log_shares, log = discrete.reweigh(on_host(self._log_weights), each.log, None)
        error = np.nansum(np.exp(log_shares) * each.relative_error, axis=-1)
        return Probability(np.minimum(log, 0)[()], error[()])

    def _quantile(self, levels: np.ndarray) -> Array:
        size, count = len(self._names), self._shape[-1]
        shape = (*levels.shape, *self.batch_shape, size)
        weights, mean, sd = self.weights[..., None, :], self._parts.mean.mT, self._parts.sd.mT
        log_weights, *moments = (
            np.broadcast_to(on_host(part), mean.shape).reshape(-1, count)
            for part in (self._log_weights[..., None, :], mean, sd)
        )
        if isinstance(self._parts, Truncated):
            marginals = self._parts._marginals(count)
        else:
            marginals = quantiles.normal(*moments)
        found = quantiles.invert(marginals, log_weights, levels).reshape(shape)
        if backend.is_differentiable(mean):
            return self._unpack(quantiles.with_gradient(found, weights, mean, sd))
        return self._unpack(arrays.constant(found, mean))

    def _pick(self, index: Any) -> Self:
        def pick(array: Array, core: int) -> Array:
            whole = arrays.over_batch(array, core, self._shape)
            return arrays.pick(whole, core + 1, self.batch_shape, index)

        log_evidence = arrays.pick(self.log_evidence, 0, self.batch_shape, index)
        return self._map(pick)._with(log_evidence=log_evidence)

    @cached
    def _shape(self) -> tuple[int, ...]:
        """The batch's axes, and then the components'."""
        bounds = () if self._bounds is None else self._bounds.low.shape[:-1]
        return np.broadcast_shapes(self._belief.batch_shape, self._log_weights.shape, bounds)

    @cached
    def _parts(self) -> Gaussian | Truncated:
        """The components, over the whole batch, and never scalar."""
        belief = self._belief.replace(mean=arrays.over_batch(self._belief.mean, 1, self._shape))
        if self._bounds is None:
            return from_belief(belief, self._names)
        return Truncated._of(
            **self._fields() | {"belief": belief, "scalar": False, "log_evidence": 0.0}
        )

    @cached
    def _members(self) -> list[Gaussian | Truncated]:
        """The components of one NumPy mixture, each of which keeps its own factorization."""
        return list(self._parts.batch)

    @cached
    def _moments(self) -> Gaussian:
        """By the law of total variance, with the components' factors side by side."""
        parts, weights = self._parts, self.weights[..., None]
        belief = belief_of(parts._moments if isinstance(parts, Truncated) else parts)
        mean, xp = discrete.average(weights, belief.mean, axis=-2), namespace(weights)
        (loadings, noise), roots = belief.covariance.parts(), xp.exp(self._log_weights / 2)
        each = arrays.join([loadings, (belief.mean - mean[..., None, :])[..., None]], -1)
        each = xp.moveaxis(each * roots[..., None, None], -3, -2)
        loadings = xp.reshape(each, (*each.shape[:-2], each.shape[-2] * each.shape[-1]))
        covariance = from_parts(loadings, arrays.root(xp.sum(weights * noise**2, axis=-2)))
        return from_belief(Belief(mean, covariance, eps=belief.eps), self._names, self._scalar)

    def _lift(self, array: Array, core: int) -> Array:
        return namespace(array).expand_dims(array, axis=-core - 1) if array.ndim > core else array

    def _beside(self, other: Any, task: str) -> tuple[Self, Belief]:
        """With another mixture, there is a component for each pair of theirs."""
        if not isinstance(other, Mixture) or other._bounds is not None:
            return super()._beside(other, task)
        self._check_other(other)
        first, second = np.indices((self._shape[-1], other._shape[-1])).reshape(2, -1)
        ours, theirs = self._take(first), other._take(second)
        return ours._with(log_weights=ours._log_weights + theirs._log_weights), theirs._belief

    def _take(self, components: np.ndarray) -> Self:
        def take(array: Array, core: int) -> Array:
            return arrays.take(arrays.over_batch(array, core, self._shape), components, -1 - core)

        return self._map(take)

    def _map(self, function: ArrayMap) -> Self:
        """The mixture with ``function`` applied to each array that has an axis of components."""
        return self._with(
            belief=self._belief.map(function),
            bounds=self._bounds and Bounds(*(function(side, 1) for side in self._bounds)),
            log_weights=function(self._log_weights, 0),
        )

    def _screen(self, predicted: Belief, values: Array) -> Screened:
        if (off := discrete.off_support(predicted, values)) is None:
            return Screened(values)
        xp, rank = namespace(values), discrete.ranks(predicted, values)
        usable = xp.where(off[..., None] & (values == values), predicted.mean, values)
        return Screened(usable, xp.where(off, -np.inf, xp.zeros_like(rank)), rank)

    def _weighed(self, log_likelihood: Array, rank: Array | None) -> Self:
        log_weights, log_evidence = discrete.reweigh(self._log_weights, log_likelihood, rank)
        return self._with(log_weights=log_weights, log_evidence=log_evidence)

    def _refusal(self, where: tuple[int, ...], about: Names, scope: str = "") -> str:
        return super()._refusal(where, about, " under every component")

    def _on_host(self) -> Self:
        return super()._on_host()._with(log_weights=on_host(self._log_weights))

    def _title(self) -> str:
        if self.batch_shape or backend.is_hidden(self._log_weights) or self._shape[-1] > 8:
            return f"{super()._title()} and {self._shape[-1]} components"
        listed = ", ".join(f"{weight:.3f}" for weight in on_host(self.weights))
        return f"{super()._title()}, with weights {listed}"

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of one NumPy mixture, for which each component draws only its share."""
        weights = on_host(self.weights)
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        draws = np.empty((count, len(self._names)), self._belief.mean.dtype)
        for index in np.flatnonzero(np.bincount(chosen)).tolist():
            rows = np.flatnonzero(chosen == index)
            draws[rows] = self._members[index].sample(len(rows), rng)
        return draws

    # Many rows

    @cached
    def _has_solver(self) -> bool:
        if self._bounds is not None or self.batch_shape or library(self._belief.mean) != "numpy":
            return False
        return bool(from_belief(self._parts._belief).batch[0]._evaluator.has_solver)

    def _reads_in_place(self, x: Any) -> bool:
        return self._has_solver and not library(x) and frames.is_frame(x) and hasattr(x, "__len__")

    @cached
    def _rows(self) -> MixtureRows:
        return MixtureRows([each._belief for each in self._members], on_host(self._log_weights))

    def _fill_columns(self, columns: frames.Columns) -> tuple[Any, Any]:
        general = super().impute  # which says what is wrong with a row
        return self._rows.fill(columns, lambda row: general(self._unpack(row)))
