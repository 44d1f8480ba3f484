"""A Gaussian pushed through invertible maps."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from covary import kernels
from covary.algebra import arrays, conversion, information
from covary.algebra.backend import (
    Array,
    detach,
    known_any,
    library,
    map_rows,
    namespace,
    possibly,
    to_numpy,
)
from covary.distributions.distribution import Distribution, normal_scores
from covary.distributions.gaussian import Gaussian, Posterior, belief_of, evidence
from covary.distributions.transformed import chain, marginals, pytree
from covary.distributions.transformed.chain import Chain
from covary.errors import CovaryError
from covary.names import listing, locate

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability


class Transformed(Distribution):
    """The distribution of ``y = f(x)``, for a Gaussian ``x`` and a chain of invertible maps ``f``.

    A map is ``"exp"``, ``"sigmoid"``, ``maps.affine(...)`` or a ``maps.Map``, and acts on every
    variable. A mapping gives variables their own map, or list of maps. They apply in order.

    >>> g = Gaussian({"income": 3, "age": 40}, sd=[0.5, 10], corr=0.4)
    >>> print(Transformed(g, {"income": "exp"}).given(age=50).median.round(2))
    [24.53]
    """

    _gaussian: Gaussian
    _chain: Chain

    def __init__(self, gaussian: "Gaussian | Transformed", *maps: Any) -> None:
        before: Chain = ()
        if isinstance(gaussian, Transformed):
            before, gaussian = gaussian._chain, gaussian._gaussian
        if not isinstance(gaussian, Gaussian):
            raise CovaryError(f"Transformed needs a Gaussian, not {type(gaussian).__name__}.")
        like = belief_of(gaussian).mean
        self._hold(gaussian, (*before, *chain.bind(maps, gaussian, range(len(gaussian.names)))))
        if library(like) == "jax":
            pytree.register(Transformed)
        elif library(like) == "numpy" and not self.batch_shape:
            chain.check_maps(self._chain, like, belief_of(gaussian).sd())

    @property
    def gaussian(self) -> Gaussian:
        """The distribution before the maps."""
        return self._gaussian

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self._center().shape[:-1])

    def forward(self, x: Any) -> Array:
        """Points of the Gaussian, sent through the maps.

        >>> print(Transformed(Gaussian(0, sd=1), "sigmoid").forward(0))
        0.5
        """
        return self._unpack(chain.forward(self._chain, self._gaussian._points(x)))

    def inverse(self, y: Any) -> Array:
        """The points of the Gaussian that map to ``y``: not finite where there are none.

        >>> print(Transformed(Gaussian(0, sd=1), "exp").inverse([1, -1]))
        [ 0. nan]
        """
        return self._unpack(chain.inverse(self._chain, self._gaussian._points(y, "y")))

    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> Array:
        """The Gaussian's draws, sent through the maps. Gradients pass through them.

        >>> print((Transformed(Gaussian(0, sd=1), "exp").sample(100, rng=0) > 0).all())
        True
        """
        return self.forward(self._whole().sample(n, rng))

    def logpdf(self, y: Any) -> Array:
        """The Gaussian's log density at ``inverse(y)``, less the log stretch there.

        It is ``-inf`` where the maps do not reach. With elementwise maps a NaN is not observed.

        >>> print(Transformed(Gaussian(0, sd=1), "exp").logpdf([1, -1]).round(4))
        [-0.9189    -inf]
        """
        y = self._gaussian._points(y, "y")
        if type(y) is not np.ndarray or y.size < 4 * kernels.LARGE or self.batch_shape:
            return self._score(y)
        rows = y.reshape(-1, y.shape[-1])  # a few at a time, so that no map copies them all
        return map_rows(self._score, rows, 2 * kernels.LARGE // y.shape[-1]).reshape(y.shape[:-1])

    def __getitem__(self, key: Any) -> "Transformed":
        """The marginal of one variable or a list of them."""
        self._need_elementwise("marginal")
        return self._part(self._gaussian[key])

    def given(self, facts: Any = None, /, **keywords: Any) -> "Transformed":
        """The other variables, once these are known. Values are in the units after the maps.

        The result has ``log_evidence``, in those units, and ``surprise`` unless a fact is a range.

        >>> both = Transformed(Gaussian({"a": 0, "b": 0}, sd=1, corr=0.5), "exp")
        >>> print(both.given(b=9).median.round(3))
        [3.]
        """
        self._need_elementwise("conditional")
        facts = evidence.merge_facts(facts, keywords)
        if (constraint := evidence.first_constraint(facts)) is not None:
            return constraint.condition(self, dict(facts))  # type: ignore[no-any-return]
        index, y = evidence.read_facts(self.names, facts, {}, belief_of(self._gaussian).mean)
        if not index:
            return self._part(self._gaussian.given())
        known = self[[self.names[i] for i in index]]
        x, stretch = known._undo(y)
        posterior = self._gaussian.given({name: x[..., i] for i, name in enumerate(known.names)})
        if belief_of(known._gaussian).flat is None and known_any(known._is_singular(x)):
            log_evidence = known._score(y)
        else:
            log_evidence = posterior.log_evidence - arrays.total(stretch)
        return self._part(self._with_evidence(posterior, log_evidence))

    @property
    def log_evidence(self) -> Array:
        """After ``given``, the log density that the facts had beforehand."""
        return cast(Posterior, self._gaussian).log_evidence

    @property
    def surprise(self) -> Array:
        """After ``given``, the Mahalanobis distance of the facts before the maps."""
        return cast(Posterior, self._gaussian).surprise

    def impute(self, y: Any) -> tuple[Any, Any]:
        """``(filled, sd)``: each NaN's median given the rest of its row. Seen cells have sd zero.

        >>> both = Transformed(Gaussian([0, 0], sd=1, corr=0.5), "exp")
        >>> print(np.round(both.impute([np.nan, 9]), 3))
        [[3.    9.   ]
         [4.613 0.   ]]
        """
        self._need_elementwise("conditional")
        rows = self._gaussian._points(y, "y")
        mean, sd = self._gaussian._as_vector().impute(self._undo(rows)[0])
        filled = namespace(rows).where(rows == rows, rows, chain.forward(self._chain, mean))
        sd = marginals.sds(self._chain, mean, sd)
        return self._like(y, filled), self._like(y, sd)

    @property
    def mean(self) -> Array:
        """Each variable's mean, by quadrature: NaN if the tails are too heavy for it."""
        return self._unpack(self._moments()[0])

    @property
    def sd(self) -> Array:
        """Each variable's standard deviation, by quadrature."""
        return self._unpack(self._moments()[1])

    def prob(self, lower: Any = None, upper: Any = None, *, rtol: float = 1e-3) -> "Probability":
        """The probability that ``lower <= y <= upper``, as ``Gaussian.prob`` gives it.

        >>> print(Transformed(Gaussian(0, sd=1), "exp").prob(upper=1).value.round(6))
        0.5
        """
        return self._gaussian._as_vector().prob(*self._bounds_before(lower, upper), rtol=rtol)

    def __repr__(self) -> str:
        steps = (f"{each!r} of {listing(self.names[i] for i in on)}" for each, on in self._chain)
        return f"Transformed by {', then '.join(steps) or 'no map'}, from this {self._gaussian!r}"

    @classmethod
    def _of(cls, gaussian: Any, steps: Chain) -> "Transformed":
        return object.__new__(cls)._hold(gaussian, steps)

    def _hold(self, gaussian: Gaussian, steps: Chain) -> "Transformed":
        self._gaussian, self._chain = gaussian, steps
        self._names, self._scalar = gaussian._names, gaussian._scalar
        return self

    def _quantile(self, levels: np.ndarray) -> Array:
        before = self._before("quantile")
        return self._unpack(marginals.quantiles(self._chain, before, normal_scores(levels)))

    def _estimate(self) -> tuple[Array, tuple[str, ...]]:
        return self.median, ("Estimates are medians.",)

    def _bounds_before(self, lower: Any, upper: Any) -> tuple[np.ndarray, np.ndarray]:
        """The box of the Gaussian that the maps send to this box."""
        from covary.distributions.box.probability import read_box

        self._need_elementwise("probability of a box")
        like, center = self._gaussian._named.mean, to_numpy(self._center())
        ahead, behind = (
            chain.forward(self._chain, like + side * (1 + abs(like))) for side in (1, -1)
        )
        ends = []
        for y in read_box(self._gaussian, lower, upper):
            x = to_numpy(chain.inverse(self._chain, arrays.constant(y, like)))
            beyond = np.where((y > center) != to_numpy(ahead < behind), np.inf, -np.inf)
            ends.append(np.where(np.isnan(x) | np.isinf(y), beyond, x))
        return np.minimum(*ends), np.maximum(*ends)

    def _score(self, y: Array) -> Array:
        xp, (x, stretch) = namespace(y), chain.pull_back(self._chain, y)
        if not possibly(lost := ~xp.isfinite(x)):
            return self._log_density(x, stretch)
        holes = xp.isnan(y)
        if known_any(holes):
            self._need_elementwise("density for a point with holes")
        if not self._is_elementwise():
            lost = xp.any(lost, axis=-1, keepdims=True)
        # Go back again from a harmless point, since even an unused NaN would spoil the gradients.
        x, stretch = chain.pull_back(self._chain, xp.where(lost, detach(self._center()), y))
        density = self._log_density(arrays.nan_where(holes, x), arrays.keep(~holes, stretch))
        return arrays.plain(xp.where(xp.any(lost & ~holes, axis=-1), -np.inf, density))

    def _log_density(self, x: Array, stretch: Array) -> Array:
        gaussian, singular = self._gaussian._as_vector(), self._is_singular(x)
        if not known_any(singular):
            total = arrays.matmul(
                stretch, arrays.zeros(stretch.shape[-1:], stretch) + 1
            )  # quicker than a sum
            return arrays.plain(arrays.nan_where(singular, gaussian.logpdf(x) - total))
        # Only the stretch within the support counts, and the maps' tangent at x has just that.
        self._need_elementwise("density from a singular Gaussian")
        slopes = namespace(x).exp(stretch)
        return (gaussian * slopes).logpdf(x * slopes)

    def _is_singular(self, like: Array) -> Array:
        return conversion.as_floats(information.rank(self._gaussian._named), "rank", like) < len(
            self.names
        )

    def _center(self) -> Array:
        mean = arrays.over_batch(self._gaussian._named.mean, 1, self._gaussian.batch_shape)
        return chain.forward(self._chain, mean)

    def _before(self, task: str) -> marginals.AtScores:
        """Each variable's quantiles before the maps."""
        self._need_elementwise(f"exact {task}")
        belief = self._gaussian._proper(task).broadcast()
        return marginals.normal(self._chain, belief.mean, belief.sd())

    def _with_evidence(self, posterior: Any, log_evidence: Array) -> Any:
        update = posterior._update._replace(log_evidence=log_evidence)
        return Posterior._after(update, posterior.names, False)

    def _moments(self) -> tuple[Array, Array]:
        return marginals.moments(self._chain, self._before("mean or sd"))

    def _undo(self, y: Array) -> tuple[Array, Array]:
        """The ``x`` of values that are said to be known, and the log stretch of each."""
        xp, (x, stretch) = namespace(y), chain.pull_back(self._chain, y)
        if known_any(lost := ~xp.isfinite(x) & ~xp.isnan(y)):
            where = arrays.first_true(lost)
            raise CovaryError(
                f"{self.names[where[-1]]!r} cannot be "
                f"{np.broadcast_to(to_numpy(y), x.shape)[where]:g}: its map never gives that "
                "value. Check the value and its units."
            )
        return x, arrays.keep(~xp.isnan(y), stretch)

    def _whole(self) -> Gaussian:
        """The Gaussian with a member for each one that the maps' parameters add to the batch."""
        belief, center = self._gaussian._belief, self._center()
        if tuple(center.shape[:-1]) == self._gaussian.batch_shape:
            return self._gaussian
        return self._gaussian._shifted(belief, namespace(center).zeros_like(center))

    def _pick(self, index: Any) -> "Transformed":
        gaussian, center = self._whole()._pick(index), self._center()
        return self._of(gaussian, tuple(step.pick(index, center) for step in self._chain))

    def _part(self, gaussian: Gaussian) -> "Transformed":
        return self._of(gaussian, chain.select(self._chain, locate(self.names, gaussian.names)))

    def _is_elementwise(self) -> bool:
        return all(step.map.elementwise for step in self._chain)

    def _need_elementwise(self, task: str) -> None:
        if mixing := [step.map for step in self._chain if not step.map.elementwise]:
            raise CovaryError(
                f"There is no {task}, because the map {mixing[0]!r} mixes variables. Work from "
                "sample(n), or pass elementwise=True to a Map that acts on each variable alone."
            )
