"""A Gaussian pushed through invertible maps."""

import math
from collections.abc import Hashable
from functools import cache
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from covary import kernels
from covary.algebra import arrays, tolerances
from covary.algebra.backend import Array, certainly, detach, library, namespace, possibly, to_numpy
from covary.distributions import chain
from covary.distributions.chain import Chain, Step
from covary.distributions.gaussian import Gaussian, belief_of, evidence, from_belief
from covary.distributions.maps import Map
from covary.distributions.names import listing, locate
from covary.distributions.summary import Summary, check_level
from covary.errors import CovaryError

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability

STEP = 0.125  # sds between the nodes that give means and sds


class Transformed:
    """The distribution of ``y = f(x)``, for a Gaussian ``x`` and a chain of invertible maps ``f``.

    A map is ``"exp"``, ``"sigmoid"``, ``maps.affine(...)`` or a ``maps.Map``, and acts on every
    variable. A mapping gives variables their own map, or list of maps. They apply in order.

    >>> g = Gaussian({"income": 3, "age": 40}, sd=[0.5, 10], corr=0.4)
    >>> print(Transformed(g, {"income": "exp"}).given(age=50).median.round(2))
    [24.53]
    """

    __slots__ = ("_chain", "_gaussian")
    _gaussian: Gaussian
    _chain: Chain

    def __init__(self, gaussian: "Gaussian | Transformed", *maps: Any) -> None:
        before: Chain = ()
        if isinstance(gaussian, Transformed):
            before, gaussian = gaussian._chain, gaussian._gaussian
        if not isinstance(gaussian, Gaussian):
            raise CovaryError(f"Transformed needs a Gaussian, not {type(gaussian).__name__}.")
        like = belief_of(gaussian).mean
        self._gaussian = gaussian
        self._chain = (*before, *chain.bind(maps, gaussian, range(len(gaussian.names))))
        if library(like) == "jax":
            _register_pytree()
        elif library(like) == "numpy" and not self.batch_shape:
            chain.audit(self._chain, like, belief_of(gaussian).sd())

    @property
    def gaussian(self) -> Gaussian:
        """The distribution before the maps."""
        return self._gaussian

    @property
    def names(self) -> tuple[Hashable, ...]:
        return self._gaussian.names

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self._center().shape[:-1])

    def forward(self, x: Any) -> Array:
        """Points of the Gaussian, sent through the maps."""
        return self._gaussian._unpack(chain.forward(self._chain, self._gaussian._points(x)))

    def inverse(self, y: Any) -> Array:
        """The points of the Gaussian that map to ``y``: not finite where there are none."""
        return self._gaussian._unpack(chain.inverse(self._chain, self._gaussian._points(y, "y")))

    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> Array:
        """The Gaussian's draws, sent through the maps. Gradients pass through them."""
        belief, center = belief_of(self._gaussian), self._center()
        # Maps with a batch of parameters need independent draws for each member.
        whole = belief._replace(mean=namespace(center).broadcast_to(belief.mean, center.shape))
        return self.forward(self._gaussian._with(whole).sample(n, rng))

    def logpdf(self, y: Any) -> Array:
        """The Gaussian's log density at ``inverse(y)``, less the log stretch there.

        It is ``-inf`` where the maps do not reach. With elementwise maps a NaN is not observed.

        >>> print(Transformed(Gaussian(0, sd=1), "exp").logpdf([1, -1]).round(4))
        [-0.9189    -inf]
        """
        y = self._gaussian._points(y, "y")
        if type(y) is not np.ndarray or y.size < 4 * kernels.LARGE or self.batch_shape:
            return self._score(y)
        rows = y.reshape(-1, y.shape[-1])  # a few at a time, lest each map make a copy of them all
        parts = np.array_split(rows, min(y.size // (2 * kernels.LARGE), len(rows)))
        return np.concatenate([self._score(part) for part in parts]).reshape(y.shape[:-1])

    def pdf(self, y: Any) -> Array:
        """The density at each point: ``exp(logpdf(y))``."""
        return namespace(belief_of(self._gaussian).mean).exp(self.logpdf(y))

    def __getitem__(self, key: Any) -> "Transformed":
        """The marginal of one variable or a list of them."""
        self._need_elementwise("marginal")
        return self._part(self._gaussian[key])

    def given(self, facts: Any = None, /, **keywords: Any) -> "Transformed":
        """The other variables, once these are known. Values are in the units after the maps."""
        self._need_elementwise("conditional")
        index, y = evidence.read_facts(self.names, facts, keywords, belief_of(self._gaussian).mean)
        xp, x = namespace(y), chain.inverse(chain.select(self._chain, index), y)
        if certainly(lost := ~xp.isfinite(x) & ~xp.isnan(y)):
            where = arrays.first_true(lost)
            raise CovaryError(
                f"{self.names[index[where[-1]]]!r} cannot be "
                f"{np.broadcast_to(to_numpy(y), x.shape)[where]:g}: its map never gives that "
                "value. Check the value and its units."
            )
        inner = {self.names[i]: x[..., column] for column, i in enumerate(index)}
        return self._part(self._gaussian.given(inner))

    def quantile(self, q: Any) -> Array:
        """The value that each variable is below with probability ``q``: ``(*q.shape, ..., d)``.

        >>> print(Transformed(Gaussian(0, sd=1), "exp").quantile([0.025, 0.975]).round(3))
        [0.141 7.099]
        """
        levels = to_numpy(arrays.as_floats(q, "q"))
        z = [NormalDist().inv_cdf(check_level(level, "q")) for level in levels.ravel().tolist()]
        z_scores = np.reshape(z, levels.shape)
        up, down = (self._at(sign * z_scores, "quantile") for sign in (1, -1))
        xp = namespace(up)  # a map may run downhill, which swaps the tails
        above = _lead(arrays.constant(z_scores, up), up.ndim - levels.ndim) > 0
        return self._gaussian._unpack(xp.where(above == (up > down), up, down))

    @property
    def median(self) -> Array:
        """Each variable's median, which is the image of the Gaussian's mean."""
        return self.quantile(0.5)

    @property
    def mean(self) -> Array:
        """Each variable's mean, by quadrature: NaN if the tails are too heavy for it."""
        return self._gaussian._unpack(self._moments()[0])

    @property
    def sd(self) -> Array:
        """Each variable's standard deviation, by quadrature."""
        return self._gaussian._unpack(self._moments()[1])

    def summary(self, level: float = 0.95) -> Summary:
        """Each variable's median, sd and central interval."""
        tail, shape = (1 - check_level(level)) / 2, (*self.batch_shape, len(self.names))
        parts = self.median, self.sd, self.quantile(tail), self.quantile(1 - tail)
        median, sd, low, high = (to_numpy(part).reshape(shape) for part in parts)
        return Summary(self.names, median, sd, low, high, level, ("Estimates are medians.",))

    def prob(self, lower: Any = None, upper: Any = None, *, rtol: float = 1e-3) -> "Probability":
        """The probability that ``lower <= y <= upper``, as ``Gaussian.prob`` gives it."""
        from covary.distributions.box import probability

        self._need_elementwise("probability of a box")
        like, center = belief_of(self._gaussian).mean, to_numpy(self._center())
        ahead, behind = (
            chain.forward(self._chain, like + side * (1 + abs(like))) for side in (1, -1)
        )
        ends = []
        for y in probability.read_box(self._gaussian, lower, upper):
            x = to_numpy(chain.inverse(self._chain, arrays.constant(y, like)))
            beyond = np.where((y > center) != to_numpy(ahead < behind), np.inf, -np.inf)
            ends.append(np.where(np.isnan(x) | np.isinf(y), beyond, x))
        return probability.of_box(self._gaussian, np.minimum(*ends), np.maximum(*ends), rtol)

    def cdf(self, y: Any, *, rtol: float = 1e-3) -> Array:
        """The probability that no variable is above its value in ``y``."""
        return self.prob(upper=y, rtol=rtol).value

    def __repr__(self) -> str:
        steps = (f"{each!r} of {listing(self.names[i] for i in on)}" for each, on in self._chain)
        return f"Transformed by {', then '.join(steps) or 'no map'}, from this {self._gaussian!r}"

    def _score(self, y: Array) -> Array:
        xp, (x, stretch) = namespace(y), chain.pull_back(self._chain, y)
        if not possibly(lost := ~xp.isfinite(x)):
            return self._log_density(x, stretch)
        holes = xp.isnan(y)
        if certainly(holes):
            self._need_elementwise("density for a point with holes")
        if not self._is_elementwise():
            lost = xp.any(lost, axis=-1, keepdims=True)
        # Go back again from a harmless point, since even an unused NaN would spoil the gradients.
        x, stretch = chain.pull_back(self._chain, xp.where(lost, detach(self._center()), y))
        density = self._log_density(arrays.poison(holes, x), arrays.keep(~holes, stretch))
        return arrays.plain(xp.where(xp.any(lost & ~holes, axis=-1), -np.inf, density))

    def _log_density(self, x: Array, stretch: Array) -> Array:
        gaussian = self._gaussian
        if gaussian._scalar:
            gaussian = from_belief(belief_of(gaussian), self.names)
        singular = arrays.as_floats(gaussian.rank, "rank", x) < len(self.names)
        if not certainly(singular):
            total = stretch @ (arrays.zeros(stretch.shape[-1:], stretch) + 1)  # quicker than a sum
            return arrays.plain(arrays.poison(singular, gaussian.logpdf(x) - total))
        # Only the stretch within the support counts, and the maps' tangent at x has just that.
        self._need_elementwise("density from a singular Gaussian")
        slopes = namespace(x).exp(stretch)
        return (gaussian * slopes).logpdf(x * slopes)

    def _center(self) -> Array:
        return chain.forward(self._chain, belief_of(self._gaussian).broadcast().mean)

    def _at(self, z: np.ndarray, task: str) -> Array:
        """Each variable where its Gaussian is ``z`` sds from the mean: ``(*z.shape, ..., d)``."""
        self._need_elementwise(f"exact {task}")
        belief = self._gaussian._proper(task)
        scores = _lead(arrays.constant(z, belief.mean), len(self.batch_shape) + 1)
        return chain.forward(self._chain, belief.mean + scores * belief.sd())

    def _moments(self) -> tuple[Array, Array]:
        """Means and sds by the trapezoid rule, whose error falls geometrically under a Gaussian."""
        center = self._at(np.zeros(()), "mean or sd")
        xp, eps, first, second = namespace(center), arrays.epsilon(center), 0.0, 0.0
        reach = 38 if eps == arrays.DOUBLE else 13  # sds, at which the density underflows
        nodes = np.arange(-reach, reach + STEP, STEP)

        def terms(z: np.ndarray) -> tuple[Array, Array]:
            roots = np.sqrt(STEP / np.sqrt(2 * np.pi)) * np.exp(-z * z / 4)
            root = _lead(arrays.constant(roots, center), center.ndim)
            rises = root * (self._at(z, "mean or sd") - center)
            return xp.sum(root * rises, axis=0), xp.sum(rises * rises, axis=0)

        with np.errstate(all="ignore"):
            for z in np.array_split(nodes, min(1 + math.prod(center.shape) // 500, len(nodes))):
                first, second = (sum(pair) for pair in zip((first, second), terms(z), strict=True))
            cut_short = terms(nodes[[0, -1]])[1] > tolerances.validity(eps) * second
            moments = center + first, arrays.root(second - first * first)
        return arrays.poison(cut_short, moments[0]), arrays.poison(cut_short, moments[1])

    def _part(self, gaussian: Gaussian) -> "Transformed":
        return _assemble(gaussian, chain.select(self._chain, locate(self.names, gaussian.names)))

    def _is_elementwise(self) -> bool:
        return all(step.map.elementwise for step in self._chain)

    def _need_elementwise(self, task: str) -> None:
        if mixing := [step.map for step in self._chain if not step.map.elementwise]:
            raise CovaryError(
                f"There is no {task}, because the map {mixing[0]!r} mixes variables. Work from "
                "sample(n), or pass elementwise=True to a Map that acts on each variable alone."
            )


def _lead(array: Array, count: int) -> Array:
    """The array ahead of ``count`` new axes."""
    return array[(..., *[None] * count)]


def _assemble(gaussian: Gaussian, steps: Chain) -> Transformed:
    self = object.__new__(Transformed)
    self._gaussian, self._chain = gaussian, steps
    return self


@cache
def _register_pytree() -> None:
    import jax

    def flatten(whole: Transformed) -> tuple[Any, Any]:
        maps = [step.map for step in whole._chain]
        static = [(m.forward, m.inverse, m.log_stretch, m.elementwise) for m in maps]
        indices = [step.places for step in whole._chain]
        # Every leaf needs the batch axes for vmap, but JAX may have put anything in the leaves.
        shape = () if "unflattened" in whole._gaussian._known else whole._gaussian.batch_shape
        parameters = [step.batched(shape) for step in whole._chain]
        return (whole._gaussian, parameters), (tuple(static), tuple(indices))

    def unflatten(static: Any, leaves: Any) -> Transformed:
        steps = (
            Step(Map(*functions, *parameters, elementwise=elementwise), index)
            for (*functions, elementwise), index, parameters in zip(*static, leaves[1], strict=True)
        )
        return _assemble(leaves[0], tuple(steps))

    jax.tree_util.register_pytree_node(Transformed, flatten, unflatten)
