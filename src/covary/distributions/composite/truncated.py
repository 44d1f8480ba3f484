"""A Gaussian, given that some of its variables are within ranges."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from covary.algebra import arrays
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array, cached
from covary.algebra.belief import Belief, marginal
from covary.algebra.condition import condition
from covary.algebra.rotate import triangulate
from covary.distributions import flat
from covary.distributions.composite import quantiles
from covary.distributions.composite.base import RTOL, Composite
from covary.distributions.composite.bounds import Bounds
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.distributions.seeds import read_counts, read_generator
from covary.distributions.summary import check_level

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability
    from covary.distributions.box.within import Within


class _Regression(NamedTuple):
    """``x = rest + slopes @ t``, where ``t`` is the bounded variables less their mean."""

    bounded: list[int]  # m positions
    known: Belief  # about them, before the bounds
    slopes: np.ndarray  # (..., d, m)
    rest: Belief


class Truncated(Composite):
    """What ``Gaussian.given`` returns for a range. It is not Gaussian, and works on NumPy.

    Its moments are exact for one range, or for independent ones, and otherwise within 1e-3 sds.
    Its other verbs are the Gaussian's. Every call gives the same answer.

    >>> from covary import below
    >>> g = Gaussian({"market": 0, "fund": 0}, sd=[0.01, 0.02], corr=0.8)
    >>> print(g.given(market=below(-0.03))["fund"].quantile(0.05).round(4))
    -0.0737
    """

    _bounds: Bounds

    @classmethod
    def _around(cls, gaussian: Gaussian) -> Self:
        """The Gaussian, with no bounds yet."""
        named = {"names": gaussian._names, "scalar": gaussian._scalar}
        return cls._of(belief=belief_of(gaussian), bounds=None, log_evidence=0.0, **named)

    @cached
    def batch_shape(self) -> tuple[int, ...]:
        own = () if self._bounds is None else self._bounds.low.shape[:-1]
        return np.broadcast_shapes(self._belief.batch_shape, own, np.shape(self._log_evidence))

    def logpdf(self, x: Any) -> Array:
        """The log density at each point: ``-inf`` outside the ranges. A NaN is not observed.

        >>> from covary import above
        >>> half = Gaussian(0, sd=1).given({0: above(0)})
        >>> print(half.logpdf([-1, 1]).round(4))
        [   -inf -0.7258]
        """
        x, size = self._points(x), len(self._names)
        log = from_belief(self._named, self._names).logpdf(x)
        log = log + self._bounds.take(range(size)).log_indicator(x) - self._mass.log
        seen = arrays.scatter(np.isfinite(x) * 1.0, range(size), self._belief.size, 0.0) > 0
        bounds = self._bounds.opened(seen)
        if unseen := bounds.bounded():  # a point that is impossible anyway is moved to the mean
            values = np.where(np.isinf(log)[..., None] & (x == x), self._named.mean, x)
            after = condition(self._belief, range(size), values, unseen).belief
            log = log + self._probability(after, bounds.take(unseen)).log
        return arrays.plain(log)

    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> Array:
        """``n`` independent draws, of shape ``(n, ..., d)``, however improbable the ranges are.

        >>> from covary import above
        >>> print((Gaussian(0, sd=1).given({0: above(30)}).sample(100, rng=0) >= 30).all())
        True
        """
        counts, generator, size = read_counts(n), read_generator(rng), len(self._names)
        draws = self._rest.sample(count := math.prod(counts), generator)
        draws += arrays.apply(self._regression.slopes, self._within.sample(count, generator))
        draws.clip(*self._bounds.take(range(size)), out=draws)  # which round-off might cross
        return self._unpack(draws.reshape(*counts, *draws.shape[1:]))

    def prob(self, lower: Any = None, upper: Any = None, *, rtol: float = RTOL) -> "Probability":
        """The probability that ``lower <= x <= upper``, as ``Gaussian.prob`` gives it.

        >>> from covary import above
        >>> half = Gaussian(0, sd=1).given({0: above(0)})
        >>> print(half.prob(upper=1).value.round(4))
        0.6827
        """
        from covary.distributions.box.probability import Probability, read_box

        both = self._bounds.narrowed(range(len(self._names)), *read_box(self, lower, upper))
        part, whole = (
            self._probability(self._belief, bounds, check_level(rtol, "rtol") / 2)
            for bounds in (both, self._bounds)
        )
        log = np.minimum(part.log - whole.log, 0) + np.zeros(self.batch_shape)
        return Probability(log, part.relative_error + whole.relative_error)

    def _quantile(self, levels: np.ndarray) -> Array:
        marginals = self._marginals()
        found = quantiles.invert(marginals, np.zeros(marginals.mean.shape), levels)
        found = found.reshape(*levels.shape, *self.batch_shape, len(self._names))
        return self._unpack(found.clip(*self._bounds.take(range(len(self._names)))))

    def _marginals(self, components: int = 1) -> quantiles.Marginals:
        """Each variable of each member. Runs of so many members are a mixture's components."""
        (index, known, slopes, rest), size = self._regression, len(self._names)
        flat.proper(rest, self._names, "quantile")

        def rows(array: np.ndarray, core: int) -> np.ndarray:
            """From ``(..., d, *core)`` to ``(members x d, components, *core)``."""
            tail = array.shape[array.ndim - core :]
            whole = np.broadcast_to(array, (*self.batch_shape, size, *tail))
            return (
                whole.reshape(-1, components, size, *tail)
                .swapaxes(1, 2)
                .reshape(-1, components, *tail)
            )

        # Each variable beside the bounded ones, with one more column for its own noise.
        root = triangulate(known.factor, known.eps).factor()
        own = arrays.join([slopes @ root, rest.sd()[..., None]], -1)[..., None, :]
        others = arrays.widen(root, len(index) + 1)[..., None, :, :]
        factor = rows(arrays.join([own, others], -2), 2)
        mean = rows(arrays.join([rest.mean[..., None], known.mean[..., None, :]], -1, core=1), 1)
        low, high = (rows(side[..., None, :], 1) for side in self._bounds.take(index))
        log_mass = rows(np.asarray(self._mass.log)[..., None], 0)

        def log_tail(which: np.ndarray, x: np.ndarray, above: np.ndarray) -> np.ndarray:
            tail = np.where(above, x, -np.inf), np.where(above, np.inf, x)
            sides = zip(tail, (low[which], high[which]), strict=True)
            bounds = Bounds(*(arrays.join([a[:, None, None], b], -1, core=1) for a, b in sides))
            belief = Belief(mean[which], factor[which], eps=known.eps)
            return np.asarray(self._probability(belief, bounds).log - log_mass[which])

        moments = belief_of(self._moments)
        error = RTOL / 2 if len(index) > 1 else 1e-11
        return quantiles.Marginals(rows(moments.mean, 0), rows(moments.sd(), 0), log_tail, error)

    def _pick(self, index: Any) -> Self:
        def pick(array: np.ndarray, core: int) -> np.ndarray:
            return np.asarray(arrays.pick(np.asarray(array), core, self.batch_shape, index))

        return self._with(
            belief=self._belief.map(pick),
            bounds=Bounds(*(pick(side, 1) for side in self._bounds)),
            log_evidence=pick(self._log_evidence, 0),
        )

    def _title(self) -> str:
        return super()._title().replace("Truncated", "Truncated Gaussian")

    def _weighed(self, log_likelihood: Array, rank: Array | None) -> Self:
        return self._with(log_evidence=log_likelihood)

    @cached
    def _regression(self) -> _Regression:
        """Conditioning is linear, so its answers at the columns of a factor give the slopes."""
        belief, index = self._belief, self._bounded or [0]
        known = marginal(belief, index)
        triangle = triangulate(known.factor, known.eps)
        centered = belief.replace(mean=np.zeros(belief.size), mean_error=None)
        columns = np.moveaxis(arrays.over_batch(triangle.factor(), 2, centered.batch_shape), -1, 0)
        after = condition(centered, index, columns, range(len(self._names))).belief
        slopes = np.moveaxis(after.mean, 0, -1) @ triangle.inverse()
        rest = after.map(lambda array, core: arrays.pick(array, core, after.batch_shape, 0))
        rest = rest.replace(mean=self._named.mean, mean_error=None)
        return _Regression(index, known, slopes, rest)

    @cached
    def _rest(self) -> Gaussian:
        rest = self._regression.rest
        whole = rest.replace(mean=arrays.over_batch(rest.mean, 1, self.batch_shape))
        return from_belief(whole, self._names)

    @cached
    def _within(self) -> "Within":
        from covary.distributions.box.within import Within

        index, known, _, _ = self._regression
        sides = (arrays.over_batch(side, 1, self.batch_shape) for side in self._bounds.take(index))
        return Within(known, *sides)

    @cached
    def _moments(self) -> Gaussian:
        if not self._names:
            return from_belief(self._named)
        (_, _, slopes, rest), (shift, root) = self._regression, self._within.moments()
        moved = beliefs.add(rest, Belief(arrays.apply(slopes, shift), slopes @ root))
        return from_belief(moved, self._names, self._scalar)
